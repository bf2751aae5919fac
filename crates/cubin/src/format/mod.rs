//! Facts about the cubin format, all read from what ptxas writes and cuobjdump prints.

pub mod attribute;
pub mod index;
pub mod launch;
pub mod relocation;
pub mod strings;

use gpuasm_elf::{Elf, Header, Section, consts};

/// `e_machine` of a cubin.
pub const MACHINE: u16 = 190;
/// `EI_OSABI` from ABI version 8 on.
pub const OS_ABI_8: u8 = 0x41;
/// `EI_OSABI` up to ABI version 7.
pub const OS_ABI_7: u8 = 0x33;
/// In `e_flags` of ABI version 8: the file has a second form. nvlink crashes if that is not true.
pub const HAS_SECOND_FORM: u32 = 2;
/// In the same place: the file has machine code alone.
pub const CODE_ONLY: u32 = 4;
/// In `e_flags` up to ABI version 7: a texture and its sampler are one object.
pub const UNIFIED_TEXTURES: u32 = 0x100;
/// In the same place: addresses have 64 bits.
pub const WIDE_ADDRESSES: u32 = 0x400;
/// The ABI version of the files that CUDA 4 writes for Fermi.
pub const FERMI_ABI: u8 = 4;

/// Section types.
pub mod section {
    pub use gpuasm_elf::cuda::{GLOBAL, LOCAL, SHARED};

    pub const INFO: u32 = 0x7000_0000;
    pub const CALL_GRAPH: u32 = 0x7000_0001;
    pub const PROTOTYPES: u32 = 0x7000_0002;
    pub const GLOBAL_INIT: u32 = 0x7000_0008;
    /// In a relocatable file, constant bank `n` has this type plus `n`.
    pub const CONSTANT: u32 = 0x7000_0064;
    pub const SECOND_FORM_SYMBOLS: u32 = 0x7000_0085;
    pub const COMPAT: u32 = 0x7000_0086;
}

/// Symbol types, and flags in `st_other`.
pub mod symbol {
    /// The type of a variable in a relocatable file.
    pub const VARIABLE: u8 = 13;
    pub const ENTRY: u8 = 0x10;
    pub const GLOBAL: u8 = 0x20;
    pub const SHARED: u8 = 0x40;
    pub const CONSTANT: u8 = 0x80;
}

/// Whether `section` belongs to the second form that files for sm_100 and later carry.
pub fn is_second_form(section: &Section) -> bool {
    section.name.starts_with(b".nv.merc.") || section.name.starts_with(b".nv.capmerc.")
}

/// Whether `section` holds attributes. In ABI version 4 only its name tells.
pub fn is_attributes(section: &Section) -> bool {
    section.kind == section::INFO
        || section.kind == consts::SHT_PROGBITS
            && matches!(
                section.name.strip_prefix(b".nv.info"),
                Some([] | [b'.', ..])
            )
}

/// Whether `section` holds relocations.
pub fn is_relocations(section: &Section) -> bool {
    matches!(section.kind, consts::SHT_REL | consts::SHT_RELA)
}

/// Whether `section` holds symbols whose names are in a string table.
pub fn holds_symbols(elf: &Elf, section: &Section) -> bool {
    let strings = elf.sections.get(section.link as usize);
    matches!(
        section.kind,
        consts::SHT_SYMTAB | section::SECOND_FORM_SYMBOLS
    ) && strings.is_some_and(|strings| strings.kind == consts::SHT_STRTAB)
}

/// A checksum of all that the second form was made from, or `None` if there is no second form.
pub fn first_form_checksum(elf: &Elf) -> Option<u32> {
    elf.sections
        .iter()
        .find(|section| is_second_form(section))?;
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&elf.header.flags.to_le_bytes());
    for section in elf
        .sections
        .iter()
        .filter(|section| !is_second_form(section))
    {
        match &section.data {
            Some(data) => hasher.update(data),
            None => hasher.update(&section.size.to_le_bytes()),
        }
    }
    Some(hasher.finalize())
}

/// The position in `e_flags` of the byte that holds the SM number.
pub fn sm_shift(header: &Header) -> u32 {
    if header.os_abi == OS_ABI_8 { 8 } else { 0 }
}

/// The number in the name of the file's target.
pub fn sm(header: &Header) -> u32 {
    header.flags >> sm_shift(header) & 0xff
}

/// The record of `.nv.compat` that is 1 for a target such as sm_90a.
pub const COMPAT_ACCELERATOR: u8 = 9;

/// Whether the file is for a target such as sm_90a. Nothing marks a target such as sm_100f.
pub fn is_accelerated(elf: &Elf) -> bool {
    let flag = if elf.header.os_abi == OS_ABI_8 {
        0x8
    } else {
        0x800
    };
    let compat = elf
        .section_of_kind(section::COMPAT)
        .and_then(|(_, section)| attribute::read(section.bytes()));
    let marked =
        |record: &attribute::Record| record.id == COMPAT_ACCELERATOR && record.first() == 1;
    sm(&elf.header) >= 90 && (elf.header.flags & flag != 0 || compat.iter().flatten().any(marked))
}

/// The little-endian 32-bit words of `bytes`.
pub fn words(bytes: &[u8]) -> impl ExactSizeIterator<Item = u32> + Clone {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|&word| u32::from_le_bytes(word))
}

/// The bytes of `words`.
pub fn word_bytes(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}
