//! The fatbins of a whole file.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::host::{self, Region};
use crate::{Entry, Error, Format, Image, Result, damaged};

pub(crate) const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
pub(crate) const VERSION: u16 = 1;
/// The magic number, a 16-bit version, this size in 16 bits, and the size of the entries in 64.
pub(crate) const HEADER_SIZE: usize = 16;

/// Whether `bytes` start as a fatbin does.
pub fn is_fatbin(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC)
}

/// The forms of one module, of which the driver picks the one that suits the GPU best.
#[derive(Debug, Clone)]
pub struct Fatbin<'a> {
    /// Its entries, in order.
    pub entries: Vec<Entry<'a>>,
    /// In an archive, the name of the object that holds it.
    pub member: Option<String>,
    /// Where it lies in the file.
    pub range: Range<usize>,
    pub(crate) region: usize,
}

impl Fatbin<'_> {
    /// The images of all its entries.
    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.entries.iter().flat_map(|entry| &entry.images)
    }
}

/// A file that holds fatbins.
#[derive(Debug, Clone)]
pub struct Container<'a> {
    /// What kind of file it is.
    pub format: Format,
    /// Its fatbins, in order. A host file may have none.
    pub fatbins: Vec<Fatbin<'a>>,
    pub(crate) bytes: &'a [u8],
    pub(crate) regions: Vec<Region>,
}

impl<'a> Container<'a> {
    /// Whether a file is a fatbin, or a host file with one in it.
    pub fn holds_fatbins(bytes: &[u8]) -> Result<bool> {
        match Format::of(bytes) {
            Some(format) => Ok(!host::regions(bytes, format)?.is_empty()
                || loose(bytes, &mut |_| {}).next().is_some()),
            None => Ok(false),
        }
    }

    /// Reads the headers of all fatbins in a file.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        Self::parse_with(bytes, |_| {})
    }

    /// Like [`parse`](Self::parse), and tells `passed` of each entry once its header is read, so
    /// that the pages of a mapped file can be given back.
    pub fn parse_with(bytes: &'a [u8], mut passed: impl FnMut(&[u8])) -> Result<Self> {
        let format = Format::of(bytes).ok_or(Error::Foreign)?;
        let mut regions = host::regions(bytes, format)?;
        if regions.is_empty() {
            regions = loose(bytes, &mut passed).collect();
        }
        let mut fatbins = Vec::new();
        for (index, region) in regions.iter().enumerate() {
            let within = &bytes[..region.range.end];
            let mut start = region.range.start;
            // Linkers align with zeros.
            while let Some(zeros) = within[start..].iter().position(|&byte| byte != 0) {
                start += zeros;
                let (entries, end) = parse_fatbin(within, start, &mut passed)?;
                fatbins.push(Fatbin {
                    entries,
                    member: region.member.clone(),
                    range: start..end,
                    region: index,
                });
                start = end;
            }
        }
        number_images(&mut fatbins);
        Ok(Self {
            format,
            fatbins,
            bytes,
            regions,
        })
    }

    /// The entries of all its fatbins.
    pub fn entries(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.fatbins.iter().flat_map(|fatbin| &fatbin.entries)
    }

    /// The images of all its fatbins.
    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.fatbins.iter().flat_map(Fatbin::images)
    }
}

/// The well-formed fatbins that lie anywhere in a file. cuFFT keeps its own among its data.
fn loose(bytes: &[u8], passed: &mut impl FnMut(&[u8])) -> impl Iterator<Item = Region> {
    let signature = [MAGIC, [VERSION as u8, 0, HEADER_SIZE as u8, 0]].concat();
    let finder = memchr::memmem::Finder::new(&signature).into_owned();
    let mut searched = 0;
    std::iter::from_fn(move || {
        loop {
            let start = searched + finder.find(&bytes[searched..])?;
            // What a false start has led through is not searched again, so that time stays linear.
            let mut end = start + signature.len();
            let parsed = parse_fatbin(bytes, start, &mut |entry| end += entry.len());
            passed(&bytes[searched..end]);
            searched = end;
            if let Ok((entries, end)) = parsed
                && !entries.is_empty()
            {
                searched = end;
                return Some(Region {
                    range: start..end,
                    owner: start..end,
                    member: None,
                    is_loose: true,
                });
            }
        }
    })
}

/// The entries of the fatbin at `start`, and where it ends.
fn parse_fatbin<'a>(
    bytes: &'a [u8],
    start: usize,
    passed: &mut impl FnMut(&[u8]),
) -> Result<(Vec<Entry<'a>>, usize)> {
    let rest = &bytes[start..];
    if !is_fatbin(rest) {
        return Err(damaged(
            start,
            "does not start with a fatbin's magic number",
        ));
    }
    let Some(&[_, _, _, _, version, zero, low, high, ref size @ ..]) =
        rest.first_chunk::<HEADER_SIZE>()
    else {
        return Err(damaged(start, "is truncated: its header is cut short"));
    };
    let version = u16::from_le_bytes([version, zero]);
    if version != VERSION {
        return Err(damaged(start, format!("has the unknown version {version}")));
    }
    let header_size = u16::from_le_bytes([low, high]);
    if usize::from(header_size) < HEADER_SIZE {
        return Err(damaged(start, "has a header that is too short"));
    }
    let size = u64::from_le_bytes(*size).saturating_add(header_size.into());
    if size > rest.len() as u64 {
        let left = rest.len();
        let problem = format!("is truncated: a fatbin of {size} bytes has only {left}");
        return Err(damaged(start, problem));
    }
    let end = start + size as usize;
    let mut offset = start + usize::from(header_size);
    let mut entries = Vec::new();
    while offset < end {
        let entry = Entry::parse(&bytes[offset..end], offset)?;
        offset += entry.bytes().len();
        passed(entry.bytes());
        entries.push(entry);
    }
    Ok((entries, end))
}

fn number_images(fatbins: &mut [Fatbin]) {
    let mut counts = BTreeMap::new();
    let entries = fatbins.iter_mut().flat_map(|fatbin| &mut fatbin.entries);
    for image in entries.flat_map(|entry| &mut entry.images) {
        let count = counts.entry(image.attributes.kind).or_insert(0);
        *count += 1;
        image.number = *count;
    }
}
