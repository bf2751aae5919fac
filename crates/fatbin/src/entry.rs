//! Entries, and the images in them.

use std::borrow::Cow;
use std::ops::Range;

use gpuasm_elf::{Elf, cuda};
use object::LittleEndian as LE;

use crate::header::{FIXED_SIZE, GROUP_KIND, RawHeader};
use crate::{Attributes, Compression, Kind, Result, damaged};

/// One cubin, PTX module or other piece of code in a fatbin.
#[derive(Debug, Clone)]
pub struct Image {
    /// Its place among the file's images of the same kind, from 1, as cuobjdump counts.
    pub number: usize,
    /// What its header says.
    pub attributes: Attributes,
    /// Where its header starts in the entry.
    pub(crate) header_offset: usize,
    /// Its place in the unpacked payload, if it shares that with others.
    share: Option<Range<usize>>,
}

/// A header and a payload, which may be compressed.
#[derive(Debug, Clone)]
pub struct Entry<'a> {
    /// The images in the payload: one, unless the entry was made with `fatbinary --concat`.
    pub images: Vec<Image>,
    offset: usize,
    bytes: &'a [u8],
    raw: &'a RawHeader,
}

/// The payload of an entry, decompressed.
pub struct Unpacked<'a> {
    pub(crate) payload: Cow<'a, [u8]>,
    offset: usize,
}

impl<'a> Entry<'a> {
    /// Reads the entry at the start of `bytes`, which lie at `offset` in their file.
    pub fn parse(bytes: &'a [u8], offset: usize) -> Result<Self> {
        let raw = RawHeader::read(bytes).ok_or_else(|| damaged(offset, "is truncated"))?;
        let header_size = raw.payload_offset.get(LE) as usize;
        if header_size < FIXED_SIZE {
            return Err(damaged(offset, "has a header that is too short"));
        }
        let size = raw.payload_size.get(LE).saturating_add(header_size as u64);
        if size > bytes.len() as u64 {
            let left = bytes.len();
            let problem = format!("is truncated: an entry of {size} bytes has only {left}");
            return Err(damaged(offset, problem));
        }
        let header = &bytes[..header_size];
        let images = match raw.kind.get(LE) {
            GROUP_KIND => members(raw, header),
            _ => Attributes::read(header).map(|(attributes, _)| {
                vec![Image {
                    number: 0,
                    attributes,
                    header_offset: 0,
                    share: None,
                }]
            }),
        };
        Ok(Self {
            images: images
                .ok_or_else(|| damaged(offset, "has a header that points outside itself"))?,
            offset,
            bytes: &bytes[..size as usize],
            raw,
        })
    }

    /// The entry as it stands in the file.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    pub(crate) fn header(&self) -> &'a [u8] {
        &self.bytes[..self.raw.payload_offset.get(LE) as usize]
    }

    /// Whether the images have headers of their own, inside that of the entry.
    pub fn is_group(&self) -> bool {
        self.raw.kind.get(LE) == GROUP_KIND
    }

    /// How the payload is stored, or `None` if that is in an unknown way.
    pub fn compression(&self) -> Option<Compression> {
        Compression::from_flags(self.raw.flags.get(LE))
    }

    /// The size of the payload once it is decompressed.
    pub fn unpacked_size(&self) -> u64 {
        match self.compression() {
            Some(Compression::None) => self.raw.payload_size.get(LE),
            _ => self.raw.unpacked_size.get(LE),
        }
    }

    /// Decompresses the payload.
    pub fn unpack(&self) -> Result<Unpacked<'a>> {
        let offset = self.offset;
        let compression = self
            .compression()
            .ok_or_else(|| damaged(offset, "is compressed in an unknown way"))?;
        let mut payload = &self.bytes[self.header().len()..];
        // A zlib stream tells its own end, and the header may not.
        if !matches!(compression, Compression::None | Compression::Zlib) {
            payload = payload
                .get(..self.raw.compressed_size.get(LE) as usize)
                .ok_or_else(|| damaged(offset, "has more compressed bytes than room for them"))?;
        }
        let payload = compression
            .decompress(payload, self.unpacked_size())
            .map_err(|problem| damaged(offset, problem))?;
        Ok(Unpacked { payload, offset })
    }
}

/// The images whose headers follow each other in the header of a group.
fn members(group: &RawHeader, header: &[u8]) -> Option<Vec<Image>> {
    let (count, _) = group.extension_pair(header)?;
    let mut header_offset = group.extension.get(LE) as usize + 8;
    let mut images = Vec::new();
    for _ in 0..count {
        let rest = header.get(header_offset..)?;
        let (attributes, header_size) = Attributes::read(rest)?;
        let raw = RawHeader::read(rest)?;
        let start = raw.payload_offset.get(LE) as usize;
        let size = usize::try_from(raw.payload_size.get(LE)).ok()?;
        images.push(Image {
            number: 0,
            attributes,
            header_offset,
            share: Some(start..start.checked_add(size)?),
        });
        header_offset += header_size;
    }
    Some(images)
}

impl Unpacked<'_> {
    /// The file that one of the entry's images was made from: its bytes less the padding.
    pub fn content(&self, image: &Image) -> Result<&[u8]> {
        let padded = self.padded(image)?;
        let size = match image.attributes.kind {
            Kind::Cubin => parse_cubin(padded)
                .ok()
                .map(|elf| elf.content_end() as usize),
            Kind::Ptx => padded
                .iter()
                .rposition(|&byte| byte != 0)
                .map(|last| last + 1),
            Kind::Other(_) => None,
        };
        Ok(size.and_then(|size| padded.get(..size)).unwrap_or(padded))
    }

    pub(crate) fn padded(&self, image: &Image) -> Result<&[u8]> {
        let share = image.share.clone().unwrap_or(0..self.payload.len());
        self.payload
            .get(share)
            .ok_or_else(|| damaged(self.offset, "names an image that lies outside it"))
    }
}

/// Reads a cubin as far as a fatbin cares: some of NVIDIA's section types take no room in the file.
pub(crate) fn parse_cubin(bytes: &[u8]) -> Result<Elf<'_>> {
    Ok(Elf::parse_with(bytes, cuda::is_nobits)?)
}
