//! Replacing code objects in bundles, and bundles in their files.
//!
//! A changed bundle stays where it is if it fits before the next one, and then no other byte of the
//! file changes. Otherwise its section is written anew, and all that points into it follows.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;

use gpuasm_elf::{Elf, consts};
use gpuasm_host::{Embedding, Module, Patched};

use super::{Bundle, COMPRESSED, PLAIN, SECTION, Unpacked, is_bundle, number};
use crate::Error;

/// What clang aligns the bundles of a host file to, and the code objects in them.
const ALIGNMENT: usize = 4096;
/// Stronger than clang's default, so that code which has grown a little still fits.
const ZSTD_LEVEL: i32 = 9;
const ZSTD_WINDOW_LOG: u32 = 27;

const EMBEDDING: Embedding = Embedding {
    section: SECTION,
    wrapper_section: ".hipFatBinSegment",
    wrapper_magic: *b"FPIH",
    alignment: ALIGNMENT as u64,
};

impl From<gpuasm_host::Error> for Error {
    fn from(error: gpuasm_host::Error) -> Self {
        Self::Invalid(match error {
            gpuasm_host::Error::NoRoom(reason) => format!(
                "the new code does not fit where the old was, and the bundle cannot be moved: {reason}"
            ),
            other => other.to_string(),
        })
    }
}

impl Unpacked<'_> {
    /// The plain bundle with some entries replaced, each given by its index.
    fn with_entries(&self, new: &BTreeMap<usize, Vec<u8>>) -> Vec<u8> {
        let (mut fields, mut end) = (Vec::new(), PLAIN.len() + 8);
        for _ in &self.entries {
            fields.push(end);
            end += 24 + number(&self.bytes, end + 16, 8).unwrap_or(0) as usize;
        }
        let starts = self
            .entries
            .iter()
            .filter(|entry| !entry.is_empty())
            .map(|entry| entry.start);
        let alignment = 1
            << starts
                .fold(ALIGNMENT, |all, start| all | start)
                .trailing_zeros();
        let mut order: Vec<_> = (0..self.entries.len()).collect();
        order.sort_by_key(|&index| (self.entries[index].start, self.entries[index].end));
        let mut out = self.bytes[..end].to_vec();
        for index in order {
            let old = self.entries[index].clone();
            let start = if out.len() <= old.start {
                old.start
            } else {
                out.len().next_multiple_of(alignment)
            };
            let bytes = new.get(&index).map_or(&self.bytes[old], Vec::as_slice);
            out.resize(start, 0);
            out.extend(bytes);
            let place = [start, bytes.len()].map(|field| (field as u64).to_le_bytes());
            out[fields[index]..][..16].copy_from_slice(place.as_flattened());
        }
        out
    }
}

impl Bundle<'_> {
    /// The bundle with other code objects, stored as it was. `new` has them by their places among
    /// its own.
    pub fn with_code_objects(&self, mut new: BTreeMap<usize, Vec<u8>>) -> Result<Vec<u8>, Error> {
        let unpacked = self.unpack()?;
        let indices = unpacked.code_entries.iter().copied().enumerate();
        let plain = unpacked.with_entries(
            &indices
                .filter_map(|(place, index)| Some((index, new.remove(&place)?)))
                .collect(),
        );
        let Some(method) = self.compression else {
            return Ok(plain);
        };
        let packed = match method {
            "zlib" => {
                let mut stream =
                    flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::best());
                stream.write_all(&plain)?;
                stream.finish()?
            }
            _ => {
                let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
                compressor.long_distance_matching(true)?;
                compressor.window_log(ZSTD_WINDOW_LOG)?;
                compressor.compress(&plain)?
            }
        };
        // The sizes after the magic number, the version and the method. Version 1 has no total.
        let (version, total) = (number(self.header, 4, 2), self.header.len() + packed.len());
        let (sizes, width) = (
            &[total, plain.len()][usize::from(version == Some(1))..],
            if version == Some(3) { 8 } else { 4 },
        );
        if width == 4 && u32::try_from(total.max(plain.len())).is_err() {
            return Err(Error::Invalid(
                "the bundle would be too large for its header".into(),
            ));
        }
        let mut out = self.header[..COMPRESSED.len() + 4].to_vec();
        sizes
            .iter()
            .for_each(|&size| out.extend(&(size as u64).to_le_bytes()[..width]));
        out.extend(&md5::compute(&plain).0[..8]);
        out.extend(packed);
        Ok(out)
    }
}

/// `file` with some of its `bundles` replaced, each given by its index.
pub fn replace<'f>(
    file: &'f [u8],
    bundles: &[Bundle],
    new: &BTreeMap<usize, Vec<u8>>,
) -> Result<Patched<'f>, Error> {
    let mut out = Patched::new(file);
    // From the end, as `rewrite` needs.
    for member in gpuasm_host::members(file)?.into_iter().rev() {
        let before = |offset| bundles.partition_point(|bundle| bundle.offset < offset);
        let own = before(member.start)..before(member.end);
        if new.range(own.clone()).next().is_none() {
            continue;
        }
        let section = section_of(file, member.clone())?;
        // A bundle's room is itself and the zeros after it.
        let room = |index: usize| -> Result<Range<usize>, Error> {
            let (start, size) = (bundles[index].offset, bundles[index].size()?);
            let limit = bundles
                .get(index + 1)
                .map_or(file.len(), |next| next.offset);
            let after = section
                .as_ref()
                .and_then(|section| file.get(start + size..limit.min(section.end)));
            Ok(start
                ..start
                    + size
                    + after
                        .unwrap_or_default()
                        .iter()
                        .take_while(|&&byte| byte == 0)
                        .count())
        };
        let mut changed = BTreeMap::new();
        let mut all_fit = !EMBEDDING.was_moved(&file[member.clone()])?;
        for (&index, bytes) in new.range(own.clone()) {
            let (room, mut bytes) = (room(index)?, bytes.clone());
            if section.as_ref() == Some(&member) && room.end == member.end {
                all_fit = false;
            } else if let Some(excess @ 1..) = bytes.len().checked_sub(room.len()) {
                bytes.resize(room.len() + excess.next_multiple_of(ALIGNMENT), 0);
                all_fit = false;
            } else {
                bytes.resize(room.len(), 0);
            }
            changed.insert(index, (room, bytes));
        }
        if all_fit {
            changed
                .into_values()
                .try_for_each(|(room, bytes)| out.replace(room, bytes))?;
            continue;
        }
        let is_inside = |section: &Range<usize>| {
            changed
                .values()
                .all(|(room, _)| section.start <= room.start && room.end <= section.end)
        };
        let section = section.clone().filter(is_inside).ok_or_else(|| {
            gpuasm_host::Error::NoRoom(format!(
                "that is done only in the {SECTION} section of an ELF file"
            ))
        })?;
        let modules = own
            .filter(|&index| section.contains(&bundles[index].offset))
            .map(|index| match changed.get(&index) {
                Some((room, bytes)) => Module {
                    range: room.clone(),
                    new: Some(bytes),
                },
                None => Module {
                    range: bundles[index].offset..bundles[index].offset,
                    new: None,
                },
            });
        EMBEDDING.rewrite([member, section.clone()], modules, &mut out)?;
    }
    Ok(out)
}

/// The bytes of a `member` of `file` that hold only bundles and padding, if that is known.
fn section_of(file: &[u8], member: Range<usize>) -> Result<Option<Range<usize>>, Error> {
    let bytes = &file[member.clone()];
    if !bytes.starts_with(&consts::ELFMAG) {
        return Ok(is_bundle(bytes).then_some(member));
    }
    Ok(super::section(&Elf::parse(bytes)?)
        .map(|own| member.start + own.start..member.start + own.end))
}
