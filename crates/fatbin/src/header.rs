//! The header of an entry or image, and what it says.

use std::ops::Range;

use gpuasm_elf::Elf;
use object::pod::{self, Pod};
use object::{LittleEndian as LE, U16Bytes as U16, U32Bytes as U32, U64Bytes as U64};

use crate::compression::COMPRESSION_FLAGS;
use crate::{ALIGNMENT, Arch, Result, Variant, pad};

/// The fixed part of a header. An identifier and an extension may follow it.
#[derive(Debug, Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct RawHeader {
    pub kind: U16<LE>,
    pub format_version: U16<LE>,
    /// From the header to the payload; in a group, where the member starts in the unpacked payload.
    pub payload_offset: U32<LE>,
    /// With padding.
    pub payload_size: U64<LE>,
    pub compressed_size: U32<LE>,
    /// Where two 32-bit numbers stand: the offset and size of the extension, or for a group the
    /// number of members and the size of their headers.
    pub extension: U32<LE>,
    pub minor_version: U16<LE>,
    pub major_version: U16<LE>,
    pub sm: U32<LE>,
    pub identifier_offset: U32<LE>,
    pub identifier_size: U32<LE>,
    pub flags: U64<LE>,
    pub reserved: U64<LE>,
    pub unpacked_size: U64<LE>,
}

// SAFETY: the struct is `repr(C)` and all its fields are byte arrays, so it has no padding and no
// invalid values.
unsafe impl Pod for RawHeader {}

pub(crate) const FIXED_SIZE: usize = size_of::<RawHeader>();
/// The kind of an entry that holds several images.
pub(crate) const GROUP_KIND: u16 = 0x100;

const FORMAT_VERSION: u16 = 0x101;
const FLAG_64_BIT: u64 = 0x1;
const FLAG_HOST_LINUX: u64 = 0x10;
const FLAG_SPECIFIC: u64 = 0x10_0000;
const FLAG_FAMILY: u64 = 0x20_0000;
/// Set from sm_100 on, where the header repeats the cubin's `.nv.compat` section.
const FLAG_COMPATIBILITY: u64 = 0x100_0000;

impl RawHeader {
    pub fn read(bytes: &[u8]) -> Option<&Self> {
        Some(pod::from_bytes(bytes).ok()?.0)
    }

    /// Changes the header at the start of `bytes`, which were read as one before.
    pub fn edit(bytes: &mut [u8], change: impl FnOnce(&mut Self)) {
        if let Ok((header, _)) = pod::from_bytes_mut(bytes) {
            change(header);
        }
    }

    /// The two numbers that `extension` points at, in the header's `bytes`.
    pub fn extension_pair(&self, bytes: &[u8]) -> Option<(usize, usize)> {
        let rest = bytes.get(self.extension.get(LE) as usize..)?;
        let ([first, second], _) = pod::from_bytes::<[U32<LE>; 2]>(rest).ok()?;
        Some((first.get(LE) as usize, second.get(LE) as usize))
    }
}

/// What an image holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Machine code.
    Cubin,
    /// PTX text.
    Ptx,
    /// Something else, by its number: 8 is the intermediate form of link-time optimisation.
    Other(u16),
}

impl Kind {
    fn from_number(number: u16) -> Self {
        match number {
            1 => Self::Ptx,
            2 => Self::Cubin,
            _ => Self::Other(number),
        }
    }

    fn number(self) -> u16 {
        match self {
            Self::Ptx => 1,
            Self::Cubin => 2,
            Self::Other(number) => number,
        }
    }
}

/// What a fatbin says about one image.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Attributes {
    /// What the image holds.
    pub kind: Kind,
    /// Its target.
    pub arch: Arch,
    /// Major and minor version of the code: for PTX, its `.version`.
    pub version: (u16, u16),
    /// The flags, less those for compression and for the target's letter.
    pub flags: u64,
    /// Usually the name of the source file, or empty.
    pub identifier: Vec<u8>,
    /// For PTX, the options that the driver compiles it with. For a cubin, its `.nv.compat`.
    pub extension: Option<Vec<u8>>,
}

impl Attributes {
    /// What `fatbinary` says about PTX with this `.target` and `.version`.
    pub fn for_ptx(arch: Arch, version: (u16, u16)) -> Self {
        Self {
            kind: Kind::Ptx,
            arch,
            version,
            flags: FLAG_64_BIT | FLAG_HOST_LINUX,
            identifier: Vec::new(),
            extension: Some(Vec::new()),
        }
    }

    /// What `fatbinary` says about a cubin for `arch`.
    pub fn for_cubin(arch: Arch, cubin: &[u8]) -> Result<Self> {
        let elf = crate::entry::parse_cubin(cubin)?;
        let is_wide = elf.header.class == gpuasm_elf::Class::Elf64;
        let mut flags = FLAG_HOST_LINUX | if is_wide { FLAG_64_BIT } else { 0 };
        let mut extension = None;
        if arch.sm >= 100 {
            flags |= FLAG_COMPATIBILITY;
            extension = compatibility(&elf);
        }
        Ok(Self {
            kind: Kind::Cubin,
            arch,
            version: (1, elf.header.abi_version.into()),
            flags,
            identifier: Vec::new(),
            extension,
        })
    }

    /// Reads the header at the start of `bytes`, and tells how long it is.
    pub(crate) fn read(bytes: &[u8]) -> Option<(Self, usize)> {
        let raw = RawHeader::read(bytes)?;
        let kind = Kind::from_number(raw.kind.get(LE));
        let mut end = FIXED_SIZE;
        // Each part has one more byte than its size tells: a zero.
        let mut part = |range: Range<usize>, zero_is_first: bool| {
            if range.end != 0 {
                end = end.max(range.end + 1);
            }
            let shift = usize::from(zero_is_first && !range.is_empty());
            bytes
                .get(range.start + shift..range.end + shift)
                .map(<[u8]>::to_vec)
        };
        let start = raw.identifier_offset.get(LE) as usize;
        let identifier = part(start..start + raw.identifier_size.get(LE) as usize, false)?;
        let extension = match (raw.extension.get(LE), kind) {
            (0, _) | (_, Kind::Other(_)) => None,
            _ => {
                let (start, size) = raw.extension_pair(bytes)?;
                Some(part(start..start + size, kind == Kind::Cubin)?)
            }
        };
        let flags = raw.flags.get(LE);
        let variant = match (flags & FLAG_SPECIFIC, flags & FLAG_FAMILY) {
            (0, 0) => Variant::Plain,
            (0, _) => Variant::Family,
            _ => Variant::Specific,
        };
        let attributes = Self {
            kind,
            arch: Arch {
                sm: raw.sm.get(LE),
                variant,
            },
            version: (raw.major_version.get(LE), raw.minor_version.get(LE)),
            flags: flags & !(COMPRESSION_FLAGS | FLAG_SPECIFIC | FLAG_FAMILY),
            identifier,
            extension,
        };
        Some((attributes, end.next_multiple_of(ALIGNMENT)))
    }

    /// A header that says all this, and nothing yet about the payload.
    pub(crate) fn to_header(&self) -> Vec<u8> {
        let mut raw = RawHeader::default();
        raw.kind.set(LE, self.kind.number());
        raw.format_version.set(LE, FORMAT_VERSION);
        raw.major_version.set(LE, self.version.0);
        raw.minor_version.set(LE, self.version.1);
        raw.sm.set(LE, self.arch.sm);
        let letter = match self.arch.variant {
            Variant::Plain => 0,
            Variant::Family => FLAG_FAMILY,
            Variant::Specific => FLAG_SPECIFIC,
        };
        raw.flags.set(LE, self.flags | letter);

        let mut bytes = vec![0; FIXED_SIZE];
        if !self.identifier.is_empty() {
            raw.identifier_offset.set(LE, bytes.len() as u32);
            raw.identifier_size.set(LE, self.identifier.len() as u32);
            bytes.extend(self.identifier.iter().chain(&[0]));
            pad(&mut bytes);
        }
        if let Some(extension) = &self.extension {
            let pair_offset = bytes.len() as u32;
            raw.extension.set(LE, pair_offset);
            bytes.extend((pair_offset + 8).to_le_bytes());
            bytes.extend((extension.len() as u32).to_le_bytes());
            match self.kind {
                Kind::Cubin => bytes.extend([0].iter().chain(extension)),
                _ => bytes.extend(extension.iter().chain(&[0])),
            }
            pad(&mut bytes);
        }
        raw.payload_offset.set(LE, bytes.len() as u32);
        bytes[..FIXED_SIZE].copy_from_slice(pod::bytes_of(&raw));
        bytes
    }
}

fn compatibility(cubin: &Elf) -> Option<Vec<u8>> {
    Some(cubin.section_named(".nv.compat")?.1.bytes().to_vec())
}
