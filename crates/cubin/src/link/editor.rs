//! A file whose sections and symbols can be added to.

use std::borrow::Cow;

use gpuasm_elf::{Elf, Header, Section, Symbol, consts};
use gpuasm_sass::Target;
use gpuasm_syntax::{Diagnostic, Result, Span};
use rustc_hash::FxHashMap;

use super::error;
use crate::SymbolRef;
use crate::format::attribute::{self, Format, Record};
use crate::format::{self, index, section};

/// `SHF_INFO_LINK`: `sh_info` is a section.
pub const INFO_LINK: u64 = consts::SHF_INFO_LINK as u64;

/// That flag, in a file that is late enough to use it.
pub fn info_link(header: &Header) -> u64 {
    if format::sm(header) < 50 {
        0
    } else {
        INFO_LINK
    }
}

/// An empty section of attributes, for the code in section `owner` or, with 0, for the file.
pub fn attribute_section(header: &Header, symbol_table: u32, owner: u32) -> Section<'static> {
    let section = Section {
        kind: section::INFO,
        flags: if owner == 0 { 0 } else { info_link(header) },
        link: symbol_table,
        info: owner,
        align: 4,
        data: Some(Cow::default()),
        ..Section::default()
    };
    if header.abi_version > format::FERMI_ABI {
        return section;
    }
    Section {
        kind: consts::SHT_PROGBITS,
        flags: consts::SHF_ALLOC.into(),
        link: 0,
        align: 1,
        ..section
    }
}

pub struct Editor<'b> {
    /// The file as it was.
    pub base: &'b Elf<'b>,
    pub elf: Elf<'b>,
    pub target: Target,
    pub symbols: Vec<Symbol<'b>>,
    pub symbol_table: usize,
    /// Whether the file has to be laid out afresh.
    pub is_reshaped: bool,
    first_of_name: FxHashMap<Cow<'b, [u8]>, usize>,
    /// The records of the file's own `.nv.info`, and where the one about each symbol is.
    records: Option<Vec<Record<'b>>>,
    counts: FxHashMap<(u8, usize), usize>,
}

impl<'b> Editor<'b> {
    pub fn new(base: &'b Elf<'b>, symbols: &[Symbol<'b>], target: Target) -> Self {
        let borrowed = |section: &'b Section| Section {
            name: Cow::Borrowed(&section.name),
            data: section.data.as_deref().map(Cow::Borrowed),
            ..section.header()
        };
        let elf = Elf {
            header: base.header.clone(),
            sections: base.sections.iter().map(borrowed).collect(),
            segments: base.segments.clone(),
            strays: base.strays.clone(),
            size: base.size,
        };
        let records = attribute::read(
            index::file_attributes(base).map_or(&[], |index| base.sections[index].bytes()),
        );
        let pairs = records
            .iter()
            .flatten()
            .enumerate()
            .filter(|(_, record)| record.bytes.len() == 8);
        let mut counts = FxHashMap::default();
        for (index, record) in pairs {
            counts
                .entry((record.id, record.first() as usize))
                .or_insert(index);
        }
        Editor {
            base,
            elf,
            target,
            symbols: symbols.to_vec(),
            symbol_table: base
                .section_of_kind(consts::SHT_SYMTAB)
                .map_or(0, |(index, _)| index),
            is_reshaped: false,
            first_of_name: symbols
                .iter()
                .enumerate()
                .rev()
                .map(|(index, symbol)| (symbol.name.into(), index))
                .collect(),
            records,
            counts,
        }
    }

    pub fn is_relocatable(&self) -> bool {
        self.elf.header.kind == consts::ET_REL
    }

    pub fn set(&mut self, section: usize, bytes: Vec<u8>) {
        self.elf.sections[section].data = Some(bytes.into());
    }

    /// The contents of a section that has some.
    pub fn contents(&mut self, section: usize) -> &mut Vec<u8> {
        self.elf.sections[section]
            .data
            .get_or_insert_default()
            .to_mut()
    }

    fn add_string(&mut self, table: usize, string: &[u8]) -> Result<u32> {
        if self
            .elf
            .sections
            .get(table)
            .is_none_or(|table| table.kind != consts::SHT_STRTAB)
            || string.contains(&0)
        {
            return Err(error(format!(
                "the name `{}` cannot be added to the file's string table",
                string.escape_ascii()
            )));
        }
        let bytes = self.contents(table);
        let offset = bytes.len() as u32;
        bytes.extend(string.iter().chain(&[0]));
        Ok(offset)
    }

    /// Appends a section called `prefix` and `name`, and returns its index.
    pub fn add_section(
        &mut self,
        prefix: &str,
        name: &[u8],
        section: Section<'b>,
    ) -> Result<usize> {
        if self.elf.sections.len() >= consts::SHN_LORESERVE.into() {
            return Err(error(format!(
                "the file would pass the limit of {} sections",
                consts::SHN_LORESERVE
            )));
        }
        let name = [prefix.as_bytes(), name].concat();
        let name_offset = self.add_string(self.elf.header.names_section as usize, &name)?;
        self.elf.sections.push(Section {
            name: name.into(),
            name_offset,
            ..section
        });
        self.is_reshaped = true;
        Ok(self.elf.sections.len() - 1)
    }

    /// Appends a symbol and returns its index.
    pub fn add_symbol(&mut self, name: &[u8], symbol: Symbol<'b>) -> Result<usize> {
        let strings = self
            .elf
            .sections
            .get(self.symbol_table)
            .map_or(0, |table| table.link as usize);
        let name_offset = self.add_string(strings, name)?;
        self.first_of_name
            .entry(name.to_vec().into())
            .or_insert(self.symbols.len());
        self.symbols.push(Symbol {
            name_offset,
            ..symbol
        });
        Ok(self.symbols.len() - 1)
    }

    /// Appends the symbol of a section.
    pub fn add_section_symbol(&mut self, section: usize) -> Result<usize> {
        let name = self.elf.sections[section].name.clone();
        self.add_symbol(
            &name,
            Symbol {
                kind: consts::STT_SECTION,
                section: section as u16,
                ..Symbol::default()
            },
        )
    }

    pub fn find_symbol(&self, name: &[u8]) -> Option<usize> {
        self.first_of_name.get(name).copied()
    }

    /// The index of a symbol that `user` needs.
    pub fn symbol(&self, symbol: &SymbolRef, user: Span) -> Result<usize> {
        match symbol {
            SymbolRef::Index(index) if (*index as usize) < self.symbols.len() => {
                Ok(*index as usize)
            }
            SymbolRef::Index(index) => Err(Diagnostic::error(
                user,
                format!("the file has no symbol {index}"),
            )),
            SymbolRef::Name(name) => self.find_symbol(name).ok_or_else(|| {
                let name = name.escape_ascii();
                Diagnostic::error(user, format!("`{name}` is not defined")).with_help(format!(
                    "if another file or the driver defines it, declare `.extern {name}`"
                ))
            }),
        }
    }

    /// A count that the file's `.nv.info` has for a symbol.
    pub fn count(&self, id: u8, symbol: usize) -> Option<u32> {
        self.records.as_ref()?[*self.counts.get(&(id, symbol))?].word(1)
    }

    /// Sets such a count. One that the file does not have is added only if it `is_needed`.
    pub fn set_count(&mut self, id: u8, symbol: usize, count: u32, is_needed: bool) {
        let Some(records) = &mut self.records else {
            return;
        };
        let record = Record::new(id, Format::Words, [symbol as u32, count]);
        match self.counts.get(&(id, symbol)) {
            Some(&index) => records[index].bytes = record.bytes,
            None if is_needed => {
                self.counts.insert((id, symbol), records.len());
                records.push(record);
            }
            None => {}
        }
    }

    /// A section of attributes, for the code in section `owner` or for the file.
    pub fn attribute_section(&self, owner: usize) -> Section<'b> {
        attribute_section(&self.elf.header, self.symbol_table as u32, owner as u32)
    }

    /// A table of relocations for section `owner`.
    pub fn add_relocation_section(&mut self, owner: usize, with_addends: bool) -> Result<usize> {
        let class = self.elf.header.class;
        let section = Section {
            kind: if with_addends {
                consts::SHT_RELA
            } else {
                consts::SHT_REL
            },
            flags: info_link(&self.elf.header),
            link: self.symbol_table as u32,
            info: owner as u32,
            align: class.word_size(),
            entry_size: class.relocation_size(with_addends),
            data: Some(Cow::default()),
            ..Section::default()
        };
        let name = self.elf.sections[owner].name.clone();
        self.add_section(if with_addends { ".rela" } else { ".rel" }, &name, section)
    }

    /// Stores the symbols and the counts in their sections.
    pub fn write_tables(&mut self) -> Result<()> {
        if let Some(records) = self.records.take().filter(|records| !records.is_empty()) {
            let section = match index::file_attributes(&self.elf) {
                Some(section) => section,
                None => self.add_section(".nv.info", b"", self.attribute_section(0))?,
            };
            self.set(section, attribute::write(&records).unwrap_or_default());
        }
        if self.symbol_table != 0 {
            let mut bytes = Vec::new();
            self.symbols
                .iter()
                .try_for_each(|symbol| symbol.write(self.elf.header.class, &mut bytes))
                .map_err(error)?;
            self.set(self.symbol_table, bytes);
        }
        Ok(())
    }
}
