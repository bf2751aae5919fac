//! The contents of string, symbol and relocation tables.

use std::collections::HashMap;

use object::LittleEndian as LE;
use object::elf;
use object::pod::{self, Pod};
use object::read::elf::{Rel, Rela, Sym};

use crate::write::Fields;
use crate::{Class, Elf, Error, Section};

/// The string that starts at `offset` in a string table, without its terminator.
pub fn string_at(table: &[u8], offset: u32) -> Option<&[u8]> {
    let rest = table.get(offset as usize..)?;
    Some(&rest[..memchr::memchr(0, rest)?])
}

/// Reads the names of a table's entries. Names may share bytes, but not so often that reading them
/// all takes time out of proportion to the file.
pub(crate) struct Names<'a> {
    strings: &'a [u8],
    bytes_left: usize,
}

impl<'a> Names<'a> {
    const MOST_USES_OF_A_BYTE: usize = 64;

    pub fn new(strings: &'a [u8], entries: usize) -> Self {
        Names {
            strings: &strings[..memchr::memrchr(0, strings).map_or(0, |last| last + 1)],
            bytes_left: (strings.len() + entries).saturating_mul(Self::MOST_USES_OF_A_BYTE),
        }
    }

    /// The name at `offset`; empty if there is none.
    pub fn get(&mut self, offset: u32) -> Result<&'a [u8], Error> {
        let name = string_at(self.strings, offset).unwrap_or_default();
        self.bytes_left = self.bytes_left.checked_sub(name.len()).ok_or_else(|| {
            Error::Invalid("the file is damaged: its names overlap many times over".into())
        })?;
        Ok(name)
    }
}

/// A string table under construction.
#[derive(Debug, Clone)]
pub struct StringTable {
    bytes: Vec<u8>,
    offsets: HashMap<Vec<u8>, u32>,
}

impl Default for StringTable {
    fn default() -> Self {
        Self::new()
    }
}

impl StringTable {
    /// A table that holds the empty string.
    pub fn new() -> Self {
        StringTable {
            bytes: vec![0],
            offsets: HashMap::from([(Vec::new(), 0)]),
        }
    }

    /// The offset of `string`, which is appended unless it was added before.
    pub fn add(&mut self, string: &[u8]) -> u32 {
        if let Some(&offset) = self.offsets.get(string) {
            return offset;
        }
        let offset = self.bytes.len() as u32;
        self.bytes.extend_from_slice(string);
        self.bytes.push(0);
        self.offsets.insert(string.to_vec(), offset);
        offset
    }

    /// The section's contents.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

/// An entry of a symbol table.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Symbol<'a> {
    /// The name. Writing uses only `name_offset`.
    pub name: &'a [u8],
    /// `st_name`.
    pub name_offset: u32,
    /// The low half of `st_info`: `STT_*`.
    pub kind: u8,
    /// The high half of `st_info`: `STB_*`.
    pub binding: u8,
    /// `st_other`.
    pub other: u8,
    /// `st_shndx`.
    pub section: u16,
    /// `st_value`.
    pub value: u64,
    /// `st_size`.
    pub size: u64,
}

impl Symbol<'_> {
    /// The same entry with a name that is borrowed from elsewhere.
    pub fn with_name(self, name: &[u8]) -> Symbol<'_> {
        Symbol { name, ..self }
    }

    /// Appends the entry to a table.
    pub fn write(&self, class: Class, out: &mut Vec<u8>) -> Result<(), Error> {
        let info = [self.binding << 4 | self.kind & 0xf, self.other];
        let mut fields = Fields { class, out };
        fields.word(self.name_offset);
        match class {
            Class::Elf32 => fields
                .wide(self.value)?
                .wide(self.size)?
                .bytes(&info)
                .half(self.section),
            Class::Elf64 => fields
                .bytes(&info)
                .half(self.section)
                .wide(self.value)?
                .wide(self.size)?,
        };
        Ok(())
    }
}

/// An entry of a relocation table.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Relocation {
    /// `r_offset`.
    pub offset: u64,
    /// The type in `r_info`.
    pub kind: u32,
    /// The symbol's index in `r_info`.
    pub symbol: u32,
    /// `r_addend`, in a table that has one.
    pub addend: Option<i64>,
}

impl Relocation {
    /// Appends the entry to a table.
    pub fn write(&self, class: Class, out: &mut Vec<u8>) -> Result<(), Error> {
        let (symbol, kind) = (u64::from(self.symbol), u64::from(self.kind));
        let narrow_addend = self.addend.map(i32::try_from).transpose();
        let (info, addend) = match (class, narrow_addend) {
            (Class::Elf64, _) => (symbol << 32 | kind, self.addend.map(|addend| addend as u64)),
            (Class::Elf32, Ok(addend)) if kind <= 0xff => (
                symbol << 8 | kind,
                addend.map(|addend| u64::from(addend as u32)),
            ),
            (Class::Elf32, _) => {
                return Err(Error::Invalid(format!(
                    "the relocation at {:#x} does not fit a 32-bit ELF file",
                    self.offset
                )));
            }
        };
        let mut fields = Fields { class, out };
        fields.wide(self.offset)?.wide(info)?;
        if let Some(addend) = addend {
            fields.wide(addend)?;
        }
        Ok(())
    }
}

fn entries<'s, T: Pod, U>(
    section: &'s Section,
    convert: impl Fn(&'s T) -> U,
) -> Result<Vec<U>, Error> {
    let raw = pod::slice_from_all_bytes::<T>(section.bytes()).map_err(|()| {
        Error::Invalid(format!(
            "{} is not a whole number of {}-byte entries",
            section.name.escape_ascii(),
            size_of::<T>()
        ))
    })?;
    Ok(raw.iter().map(convert).collect())
}

fn symbol<'s>(raw: &impl Sym<Endian = LE>) -> Symbol<'s> {
    Symbol {
        name: &[],
        name_offset: raw.st_name(LE),
        kind: raw.st_type(),
        binding: raw.st_bind(),
        other: raw.st_other(),
        section: raw.st_shndx(LE),
        value: raw.st_value(LE).into(),
        size: raw.st_size(LE).into(),
    }
}

fn rel(raw: &impl Rel<Endian = LE>) -> Relocation {
    Relocation {
        offset: raw.r_offset(LE).into(),
        kind: raw.r_type(LE),
        symbol: raw.r_sym(LE),
        addend: None,
    }
}

fn rela(raw: &impl Rela<Endian = LE>) -> Relocation {
    Relocation {
        offset: raw.r_offset(LE).into(),
        kind: raw.r_type(LE, false),
        symbol: raw.r_sym(LE, false),
        addend: Some(raw.r_addend(LE).into()),
    }
}

impl Elf<'_> {
    /// Reads `table` as symbols, the null one included, with names from the section it links to.
    pub fn symbols<'s>(&'s self, table: &Section) -> Result<Vec<Symbol<'s>>, Error> {
        let strings = self
            .sections
            .get(table.link as usize)
            .map_or(&[][..], Section::bytes);
        let mut symbols = match self.header.class {
            Class::Elf32 => entries::<elf::Sym32<LE>, _>(table, symbol)?,
            Class::Elf64 => entries::<elf::Sym64<LE>, _>(table, symbol)?,
        };
        let mut names = Names::new(strings, symbols.len());
        for symbol in &mut symbols {
            symbol.name = names.get(symbol.name_offset)?;
        }
        Ok(symbols)
    }

    /// Reads `table` as relocations: without addends if its type is `SHT_REL`, else with them.
    pub fn relocations(&self, table: &Section) -> Result<Vec<Relocation>, Error> {
        match (self.header.class, table.kind) {
            (Class::Elf32, elf::SHT_REL) => entries::<elf::Rel32<LE>, _>(table, rel),
            (Class::Elf64, elf::SHT_REL) => entries::<elf::Rel64<LE>, _>(table, rel),
            (Class::Elf32, _) => entries::<elf::Rela32<LE>, _>(table, rela),
            (Class::Elf64, _) => entries::<elf::Rela64<LE>, _>(table, rela),
        }
    }
}
