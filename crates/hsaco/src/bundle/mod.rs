//! Clang's offload bundles, plain and compressed, alone or in host files.

mod write;

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use gpuasm_elf::Elf;
use gpuasm_syntax::limits::MAX_DECOMPRESSED_BYTES;
use memchr::memmem::Finder;

pub use self::write::replace;
use crate::{Error, is_code_object};

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const SECTION: &str = ".hip_fatbin";
const COMPRESSED: &[u8] = b"CCOB";

/// One bundle, as it is stored.
#[derive(Clone, Copy)]
pub struct Bundle<'a> {
    /// Where it starts in its file.
    offset: usize,
    /// What comes before `stored`, if that is compressed.
    header: &'a [u8],
    stored: &'a [u8],
    /// `zlib` or `zstd`, if it is compressed.
    pub compression: Option<&'static str>,
    unpacked_size: u64,
}

/// The contents of a bundle.
pub struct Unpacked<'a> {
    bytes: Cow<'a, [u8]>,
    entries: Vec<Range<usize>>,
    /// The indices of those that are code objects.
    code_entries: Vec<usize>,
}

fn number(bytes: &[u8], at: usize, size: usize) -> Option<u64> {
    Some(
        bytes
            .get(at..)?
            .get(..size)?
            .iter()
            .rev()
            .fold(0, |value, &byte| value << 8 | u64::from(byte)),
    )
}

/// Where the entries of the plain bundle at the start of `bytes` lie, and where it ends.
fn entries(bytes: &[u8]) -> Option<(Vec<Range<usize>>, usize)> {
    let count = number(bytes.strip_prefix(PLAIN)?, 0, 8).filter(|&count| count > 0)?;
    let (mut at, mut entries) = (PLAIN.len() + 8, Vec::new());
    for _ in 0..count {
        let [start, size, name_size] =
            [0, 8, 16].map(|field| usize::try_from(number(bytes, at + field, 8)?).ok());
        let name = bytes.get(at + 24..)?.get(..name_size?).filter(|name| {
            name.first().is_some_and(u8::is_ascii_lowercase)
                && name.iter().all(u8::is_ascii_graphic)
        })?;
        entries.push(
            start?
                ..start?
                    .checked_add(size?)
                    .filter(|&end| end <= bytes.len())?,
        );
        at += 24 + name.len();
    }
    let end = entries.iter().fold(at, |end, entry| end.max(entry.end));
    // Entries that share their bytes would multiply the work that a file asks for.
    let total = entries
        .iter()
        .map(Range::len)
        .fold(0, usize::saturating_add);
    (total <= end).then_some((entries, end))
}

fn damaged(cause: &dyn std::fmt::Display) -> Error {
    Error::Invalid(format!("a compressed bundle is damaged: {cause}"))
}

impl<'a> Bundle<'a> {
    /// The bundle that starts `bytes`, and the bytes that it is known to take.
    fn at(bytes: &'a [u8], offset: usize) -> Option<(Self, usize)> {
        if let Some((_, end)) = entries(bytes) {
            return Some((
                Self {
                    offset,
                    header: &[],
                    stored: &bytes[..end],
                    compression: None,
                    unpacked_size: end as u64,
                },
                end,
            ));
        }
        let method =
            *["zlib", "zstd"].get(number(bytes.strip_prefix(COMPRESSED)?, 2, 2)? as usize)?;
        let (total, unpacked_size, header) = match number(bytes, 4, 2)? {
            1 => (None, number(bytes, 8, 4)?, 20),
            2 => (number(bytes, 8, 4), number(bytes, 12, 4)?, 24),
            3 => (number(bytes, 8, 8), number(bytes, 16, 8)?, 32),
            _ => return None,
        };
        let total = total.map(|total| total as usize);
        let stored = bytes.get(header..total.unwrap_or(bytes.len()))?;
        Some((
            Self {
                offset,
                header: &bytes[..header],
                stored,
                compression: Some(method),
                unpacked_size,
            },
            total.unwrap_or(header),
        ))
    }

    /// The bytes that it takes in its file. The first version of the header does not tell.
    fn size(&self) -> Result<usize, Error> {
        let stored = match self
            .compression
            .filter(|_| number(self.header, 4, 2) == Some(1))
        {
            None => self.stored.len(),
            Some("zlib") => {
                let mut stream = flate2::bufread::ZlibDecoder::new(self.stored);
                std::io::copy(&mut stream, &mut std::io::sink())
                    .map_err(|cause| damaged(&cause))?;
                stream.total_in() as usize
            }
            Some(_) => zstd::zstd_safe::find_frame_compressed_size(self.stored)
                .map_err(|_| damaged(&"it is cut short"))?,
        };
        Ok(self.header.len() + stored)
    }

    /// Decompresses it if need be.
    pub fn unpack(&self) -> Result<Unpacked<'a>, Error> {
        let bytes = match self.compression {
            None => Cow::Borrowed(self.stored),
            Some(_) if self.unpacked_size > MAX_DECOMPRESSED_BYTES as u64 => {
                return Err(Error::Invalid(format!(
                    "a bundle expands past the limit of {} MiB",
                    MAX_DECOMPRESSED_BYTES >> 20
                )));
            }
            Some("zlib") => {
                let (stream, mut bytes) =
                    (flate2::bufread::ZlibDecoder::new(self.stored), Vec::new());
                let read = stream.take(self.unpacked_size).read_to_end(&mut bytes);
                read.map(|_| Cow::Owned(bytes))
                    .map_err(|cause| damaged(&cause))?
            }
            // All at once: a stream would keep a second copy as its window, since clang looks far back.
            Some(_) => {
                let (frame, mut bytes) =
                    (&self.stored[..self.size()? - self.header.len()], Vec::new());
                bytes
                    .try_reserve_exact(self.unpacked_size as usize)
                    .map_err(|cause| {
                        Error::Invalid(format!("a bundle cannot be expanded: {cause}"))
                    })?;
                let read = zstd::bulk::Decompressor::new()?.decompress_to_buffer(frame, &mut bytes);
                read.map(|_| Cow::Owned(bytes))
                    .map_err(|cause| damaged(&cause))?
            }
        };
        let (entries, _) =
            entries(&bytes).ok_or_else(|| damaged(&"it does not hold what its header says"))?;
        let code_entries =
            (0..entries.len()).filter(|&index| is_code_object(&bytes[entries[index].clone()]));
        Ok(Unpacked {
            code_entries: code_entries.collect(),
            bytes,
            entries,
        })
    }
}

impl Unpacked<'_> {
    /// Its code objects. The host's entry and bitcode are left out.
    pub fn code_objects(&self) -> impl Iterator<Item = &[u8]> {
        (0..).map_while(|place| self.code_object(place))
    }

    /// The code object with this place among them.
    pub fn code_object(&self, place: usize) -> Option<&[u8]> {
        Some(&self.bytes[self.entries[*self.code_entries.get(place)?].clone()])
    }
}

/// Where an ELF host file has its bundles.
fn section(elf: &Elf) -> Option<Range<usize>> {
    let (_, section) = elf.section_named(SECTION)?;
    Some(section.offset as usize..section.offset as usize + section.bytes().len())
}

/// Whether `bytes` start like a bundle.
pub fn is_bundle(bytes: &[u8]) -> bool {
    bytes.starts_with(PLAIN) || bytes.starts_with(COMPRESSED)
}

/// The bundles in a bundle file, an ELF or Windows host file, or an archive.
pub fn find(bytes: &[u8]) -> Result<Vec<Bundle<'_>>, Error> {
    let range = match bytes {
        [0x7f, b'E', b'L', b'F', ..] => section(&Elf::parse(bytes)?).unwrap_or_default(),
        _ if is_bundle(bytes) || bytes.starts_with(b"!<arch>") || bytes.starts_with(b"MZ") => {
            0..bytes.len()
        }
        _ => 0..0,
    };
    let mut rest = bytes.get(range.clone()).unwrap_or_default();
    let (finders, mut bundles) = ([PLAIN, COMPRESSED].map(Finder::new), Vec::new());
    // Searching a window at a time keeps the kind of bundle that is absent from costing a pass each.
    const WINDOW: usize = 1 << 13;
    let mut follows_bundle = is_bundle(rest);
    while !rest.is_empty() {
        let window = &rest[..rest.len().min(WINDOW + PLAIN.len())];
        let Some(start) = finders
            .iter()
            .filter_map(|finder| finder.find(window))
            .min()
        else {
            follows_bundle &= window.iter().all(|&byte| byte == 0);
            rest = &rest[rest.len().min(WINDOW)..];
            continue;
        };
        let found = Bundle::at(&rest[start..], range.end - rest.len() + start);
        if found.is_none() && follows_bundle && rest[..start].iter().all(|&byte| byte == 0) {
            return Err(Error::Invalid(format!(
                "offload bundle {} is truncated or damaged",
                bundles.len() + 1
            )));
        }
        bundles.extend(found.map(|(bundle, _)| bundle));
        follows_bundle = found.is_some();
        rest = &rest[start + found.map_or(1, |(_, size)| size.max(1))..];
    }
    Ok(bundles)
}
