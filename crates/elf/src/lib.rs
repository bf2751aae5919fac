//! An ELF model that keeps a file's layout.
//!
//! [`Elf::parse`] followed by [`Elf::to_bytes`] gives the same bytes, whatever the order of the
//! parts, the gaps between them or the sections that share bytes. Section contents are borrowed
//! from the input until they are replaced. After replacing some, [`Elf::reflow`] makes room and
//! leaves all else as it was; [`Elf::lay_out`] places a file built from nothing.
//!
//! Files are little-endian, of either class.

pub mod cuda;
mod layout;
mod read;
mod soundness;
mod tables;
mod write;

use std::borrow::Cow;

pub use object::elf as consts;
pub use tables::{Relocation, StringTable, Symbol, string_at};

/// Why a file cannot be read or written.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The input does not start with ELF's magic number.
    #[error("not an ELF file")]
    NotElf,
    /// A part of the file lies past its end.
    #[error("the file is truncated: {what} ends at byte {end}, but the file has {size} bytes")]
    Truncated {
        /// The part.
        what: String,
        /// Where the part ends.
        end: u128,
        /// The size of the file.
        size: u64,
    },
    /// Anything else; the text says what.
    #[error("{0}")]
    Invalid(String),
}

/// The width of addresses and offsets.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Class {
    /// `ELFCLASS32`.
    Elf32,
    /// `ELFCLASS64`.
    #[default]
    Elf64,
}

impl Class {
    const fn pick(self, narrow: u64, wide: u64) -> u64 {
        match self {
            Class::Elf32 => narrow,
            Class::Elf64 => wide,
        }
    }

    /// The size of an address, which is also the alignment of every table.
    pub const fn word_size(self) -> u64 {
        self.pick(4, 8)
    }

    /// The size of the file header.
    pub const fn header_size(self) -> u64 {
        self.pick(52, 64)
    }

    /// The size of one section header.
    pub const fn section_header_size(self) -> u64 {
        self.pick(40, 64)
    }

    /// The size of one program header.
    pub const fn segment_header_size(self) -> u64 {
        self.pick(32, 56)
    }

    /// The size of one symbol.
    pub const fn symbol_size(self) -> u64 {
        self.pick(16, 24)
    }

    /// The size of one relocation.
    pub const fn relocation_size(self, with_addend: bool) -> u64 {
        self.word_size() * if with_addend { 3 } else { 2 }
    }
}

/// The file header, less the counts that follow from the sections and segments.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Header {
    /// `EI_CLASS`.
    pub class: Class,
    /// `EI_OSABI`.
    pub os_abi: u8,
    /// `EI_ABIVERSION`.
    pub abi_version: u8,
    /// The seven unused bytes that end `e_ident`.
    pub padding: [u8; 7],
    /// `e_type`.
    pub kind: u16,
    /// `e_machine`.
    pub machine: u16,
    /// `e_version`.
    pub version: u32,
    /// `e_entry`.
    pub entry: u64,
    /// `e_flags`.
    pub flags: u32,
    /// `e_phoff`.
    pub segment_table: u64,
    /// `e_phentsize`. Producers differ on it where there are no program headers.
    pub segment_entry_size: u16,
    /// `e_shoff`.
    pub section_table: u64,
    /// `e_shentsize`. Producers differ on it where there are no section headers.
    pub section_entry_size: u16,
    /// The index of the section that holds the section names.
    pub names_section: u32,
}

impl Header {
    /// A header with the standard version and entry sizes, and all else zero.
    pub fn new(class: Class, kind: u16, machine: u16) -> Self {
        Header {
            class,
            kind,
            machine,
            version: consts::EV_CURRENT.into(),
            segment_entry_size: class.segment_header_size() as u16,
            section_entry_size: class.section_header_size() as u16,
            ..Header::default()
        }
    }
}

/// A section header and the section's bytes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Section<'a> {
    /// The name. Writing uses only `name_offset`; [`Elf::name_sections`] derives that from this.
    pub name: Cow<'a, [u8]>,
    /// `sh_name`.
    pub name_offset: u32,
    /// `sh_type`.
    pub kind: u32,
    /// `sh_flags`.
    pub flags: u64,
    /// `sh_addr`.
    pub address: u64,
    /// `sh_offset`.
    pub offset: u64,
    /// `sh_size`. It is the room that the layout gives to `data`, and follows `data` only in
    /// [`Elf::reflow`] and [`Elf::lay_out`].
    pub size: u64,
    /// `sh_link`.
    pub link: u32,
    /// `sh_info`.
    pub info: u32,
    /// `sh_addralign`.
    pub align: u64,
    /// `sh_entsize`.
    pub entry_size: u64,
    /// The contents, or `None` for a section that takes no room in the file.
    pub data: Option<Cow<'a, [u8]>>,
}

impl Section<'_> {
    /// The same header, with no name and no contents.
    pub fn header<'b>(&self) -> Section<'b> {
        Section {
            name: Cow::default(),
            data: None,
            ..*self
        }
    }

    /// The contents; empty for a section that takes no room in the file.
    pub fn bytes(&self) -> &[u8] {
        self.data.as_deref().unwrap_or_default()
    }

    /// The room that the section has in the file.
    pub fn file_size(&self) -> u64 {
        if self.data.is_some() { self.size } else { 0 }
    }
}

/// A program header.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Segment {
    /// `p_type`.
    pub kind: u32,
    /// `p_flags`.
    pub flags: u32,
    /// `p_offset`.
    pub offset: u64,
    /// `p_vaddr`.
    pub address: u64,
    /// `p_paddr`.
    pub physical_address: u64,
    /// `p_filesz`.
    pub file_size: u64,
    /// `p_memsz`.
    pub memory_size: u64,
    /// `p_align`.
    pub align: u64,
}

impl Segment {
    /// What source text calls its fields, in the order of [`values`](Self::values).
    pub const FIELDS: [&str; 8] = [
        "type",
        "flags",
        "offset",
        "address",
        "physical_address",
        "file_size",
        "memory_size",
        "align",
    ];

    /// Its fields as numbers.
    pub fn values(&self) -> [u64; 8] {
        [
            self.kind.into(),
            self.flags.into(),
            self.offset,
            self.address,
            self.physical_address,
            self.file_size,
            self.memory_size,
            self.align,
        ]
    }

    /// The segment with these [`values`](Self::values).
    pub fn from_values(values: [u64; 8]) -> Result<Self, Error> {
        let [
            kind,
            flags,
            offset,
            address,
            physical_address,
            file_size,
            memory_size,
            align,
        ] = values;
        let narrow = |value| {
            u32::try_from(value).map_err(|_| {
                Error::Invalid("the type and the flags of a segment have 32 bits".into())
            })
        };
        Ok(Segment {
            kind: narrow(kind)?,
            flags: narrow(flags)?,
            offset,
            address,
            physical_address,
            file_size,
            memory_size,
            align,
        })
    }
}

/// Bytes, not all zero, that belong to no header, table or section.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stray<'a> {
    /// Where they start in the file.
    pub offset: u64,
    /// The bytes.
    pub data: Cow<'a, [u8]>,
}

/// A whole ELF file.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Elf<'a> {
    /// The file header.
    pub header: Header,
    /// The sections by index, so starting with the null section.
    pub sections: Vec<Section<'a>>,
    /// The program headers.
    pub segments: Vec<Segment>,
    /// What lies in the gaps, where it is not zero.
    pub strays: Vec<Stray<'a>>,
    /// The size of the file, which may end in zeros that belong to nothing.
    pub size: u64,
}

impl<'a> Elf<'a> {
    /// The first section called `name`, with its index.
    pub fn section_named(&self, name: impl AsRef<[u8]>) -> Option<(usize, &Section<'a>)> {
        let name = name.as_ref();
        self.sections
            .iter()
            .enumerate()
            .find(|(_, section)| *section.name == *name)
    }

    /// The first section of type `kind`, with its index.
    pub fn section_of_kind(&self, kind: u32) -> Option<(usize, &Section<'a>)> {
        self.sections
            .iter()
            .enumerate()
            .find(|(_, section)| section.kind == kind)
    }

    /// Rebuilds the table of section names from the sections' `name`s, in order.
    pub fn name_sections(&mut self) {
        let mut names = StringTable::new();
        for section in &mut self.sections {
            section.name_offset = names.add(&section.name);
        }
        if let Some(table) = self.sections.get_mut(self.header.names_section as usize) {
            table.data = Some(names.into_bytes().into());
        }
    }

    /// The size of the section header table.
    pub fn section_table_size(&self) -> u64 {
        self.sections.len() as u64 * self.header.class.section_header_size()
    }

    /// The size of the program header table.
    pub fn segment_table_size(&self) -> u64 {
        self.segments.len() as u64 * self.header.class.segment_header_size()
    }

    /// The offset and size of the header, the tables and each section that has bytes.
    fn extents(&self) -> impl Iterator<Item = (u64, u64)> {
        let header = &self.header;
        [
            (0, header.class.header_size()),
            (header.section_table, self.section_table_size()),
            (header.segment_table, self.segment_table_size()),
        ]
        .into_iter()
        .chain(
            self.sections
                .iter()
                .map(|section| (section.offset, section.file_size())),
        )
        .filter(|&(_, size)| size > 0)
    }

    /// Where the last header, table, section or stray byte ends.
    pub fn content_end(&self) -> u64 {
        let strays = self
            .strays
            .iter()
            .map(|stray| (stray.offset, stray.data.len() as u64));
        let ends = self
            .extents()
            .chain(strays)
            .map(|(offset, size)| offset.saturating_add(size));
        ends.max().unwrap_or(0)
    }
}
