//! Bytes to model.

use std::borrow::Cow;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader32, FileHeader64};
use object::pod::{self, Pod};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

use crate::tables::Names;
use crate::{Class, Elf, Error, Header, Section, Segment, Stray};

impl<'a> Elf<'a> {
    /// Reads a file. All of `bytes` counts as the file.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        Self::parse_with(bytes, |_| false)
    }

    /// Reads a file in which `is_nobits` names further section types that, like `SHT_NOBITS`,
    /// take no room.
    pub fn parse_with(bytes: &'a [u8], is_nobits: fn(u32) -> bool) -> Result<Self, Error> {
        if !bytes.starts_with(&elf::ELFMAG) {
            return Err(Error::NotElf);
        }
        let ident: &[u8] = table(bytes, 0, 16, || "the ELF header".into())?;
        let mut file = match (ident[4], ident[5], ident[6]) {
            (elf::ELFCLASS32, elf::ELFDATA2LSB, elf::EV_CURRENT) => {
                parse::<FileHeader32<LE>>(bytes, Class::Elf32, is_nobits)?
            }
            (elf::ELFCLASS64, elf::ELFDATA2LSB, elf::EV_CURRENT) => {
                parse::<FileHeader64<LE>>(bytes, Class::Elf64, is_nobits)?
            }
            (_, elf::ELFDATA2MSB, _) => {
                return Err(Error::Invalid(
                    "big-endian ELF files are not supported".into(),
                ));
            }
            (class, data, version) => {
                return Err(Error::Invalid(format!(
                    "the ELF header is damaged: class {class}, encoding {data}, version {version}"
                )));
            }
        };
        // A number stands in the null section if, and only if, the file header has no room for it.
        if !bytes.starts_with(&file.file_header()?) {
            return Err(Error::Invalid(
                "the ELF header is damaged: its number of sections, or of the section with their names".into(),
            ));
        }
        file.strays = strays(&file, bytes);
        Ok(file)
    }
}

/// `count` values at `offset`.
fn table<T: Pod>(
    bytes: &[u8],
    offset: u64,
    count: u64,
    what: impl Fn() -> String,
) -> Result<&[T], Error> {
    if count == 0 {
        return Ok(&[]);
    }
    let end = u128::from(offset) + u128::from(count) * size_of::<T>() as u128;
    let size = bytes.len() as u64;
    (end <= size.into())
        .then(|| pod::slice_from_all_bytes(&bytes[offset as usize..end as usize]).ok())
        .flatten()
        .ok_or_else(|| Error::Truncated {
            what: what(),
            end,
            size,
        })
}

fn expect_size(what: &str, found: u16, expected: u64) -> Result<(), Error> {
    if u64::from(found) == expected {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "the ELF header is damaged: it gives {what} {found} bytes, not {expected}"
    )))
}

fn parse<H: FileHeader<Endian = LE>>(
    bytes: &[u8],
    class: Class,
    is_nobits: fn(u32) -> bool,
) -> Result<Elf<'_>, Error> {
    let raw: &H = &table(bytes, 0, 1, || "the ELF header".into())?[0];
    let ident = raw.e_ident();
    let mut header = Header {
        class,
        os_abi: ident.os_abi,
        abi_version: ident.abi_version,
        padding: ident.padding,
        kind: raw.e_type(LE),
        machine: raw.e_machine(LE),
        version: raw.e_version(LE),
        entry: raw.e_entry(LE).into(),
        flags: raw.e_flags(LE),
        segment_table: raw.e_phoff(LE).into(),
        segment_entry_size: raw.e_phentsize(LE),
        section_table: raw.e_shoff(LE).into(),
        section_entry_size: raw.e_shentsize(LE),
        names_section: raw.e_shstrndx(LE).into(),
    };
    expect_size("itself", raw.e_ehsize(LE), class.header_size())?;

    let section_headers = |count| {
        table::<H::SectionHeader>(bytes, header.section_table, count, || {
            "the section header table".into()
        })
    };
    let mut count = u64::from(raw.e_shnum(LE));
    // Numbers too large for the file header stand in the null section.
    if count == 0 && header.section_table != 0 {
        count = section_headers(1)?[0].sh_size(LE).into();
    }
    if count > 0 {
        expect_size(
            "a section header",
            header.section_entry_size,
            class.section_header_size(),
        )?;
    }
    let mut sections: Vec<_> = section_headers(count)?.iter().map(section).collect();
    if let (elf::SHN_XINDEX, Some(null)) = (raw.e_shstrndx(LE), sections.first()) {
        header.names_section = null.link;
    }

    let mut names: &[u8] = &[];
    if let Some(section) = sections
        .get(header.names_section as usize)
        .filter(|s| s.kind == elf::SHT_STRTAB)
    {
        names = table(bytes, section.offset, section.size, || {
            "the table of section names".into()
        })?;
    }
    let mut names = Names::new(names, sections.len());
    for (index, section) in sections.iter_mut().enumerate() {
        section.name = names.get(section.name_offset)?.into();
        if !matches!(section.kind, elf::SHT_NULL | elf::SHT_NOBITS) && !is_nobits(section.kind) {
            let what = || format!("section {index} ({})", section.name.escape_ascii());
            section.data = Some(Cow::Borrowed(table(
                bytes,
                section.offset,
                section.size,
                what,
            )?));
        }
    }

    let count = raw.e_phnum(LE).into();
    if count > 0 {
        expect_size(
            "a program header",
            header.segment_entry_size,
            class.segment_header_size(),
        )?;
    }
    let segments = table::<H::ProgramHeader>(bytes, header.segment_table, count, || {
        "the program header table".into()
    })?;
    Ok(Elf {
        header,
        sections,
        segments: segments.iter().map(segment).collect(),
        strays: Vec::new(),
        size: bytes.len() as u64,
    })
}

fn section<'a>(raw: &impl SectionHeader<Endian = LE>) -> Section<'a> {
    Section {
        name: Cow::default(),
        name_offset: raw.sh_name(LE),
        kind: raw.sh_type(LE),
        flags: raw.sh_flags(LE).into(),
        address: raw.sh_addr(LE).into(),
        offset: raw.sh_offset(LE).into(),
        size: raw.sh_size(LE).into(),
        link: raw.sh_link(LE),
        info: raw.sh_info(LE),
        align: raw.sh_addralign(LE).into(),
        entry_size: raw.sh_entsize(LE).into(),
        data: None,
    }
}

fn segment(raw: &impl ProgramHeader<Endian = LE>) -> Segment {
    Segment {
        kind: raw.p_type(LE),
        flags: raw.p_flags(LE),
        offset: raw.p_offset(LE).into(),
        address: raw.p_vaddr(LE).into(),
        physical_address: raw.p_paddr(LE).into(),
        file_size: raw.p_filesz(LE).into(),
        memory_size: raw.p_memsz(LE).into(),
        align: raw.p_align(LE).into(),
    }
}

/// The gaps of `file` that are not zero, less the zeros at their ends.
fn strays<'a>(file: &Elf, bytes: &'a [u8]) -> Vec<Stray<'a>> {
    let mut extents: Vec<_> = file.extents().chain([(file.size, 0)]).collect();
    extents.sort_unstable();
    let mut strays = Vec::new();
    let mut covered = 0;
    for (offset, size) in extents {
        let gap = bytes
            .get(covered as usize..offset as usize)
            .unwrap_or_default();
        if let Some(first) = gap.iter().position(|&byte| byte != 0) {
            let last = gap.iter().rposition(|&byte| byte != 0).unwrap_or(first);
            strays.push(Stray {
                offset: covered + first as u64,
                data: gap[first..=last].into(),
            });
        }
        covered = covered.max(offset + size);
    }
    strays
}
