//! From sections, symbols and relocations to a relocatable or a loadable file.

mod addresses;
mod relocations;
pub mod tables;

use std::borrow::Cow;

use gpuasm_elf::consts::{self, SHF_ALLOC, SHF_WRITE};
use gpuasm_elf::{Elf, Section, Symbol};
use gpuasm_syntax::limits::MAX_OUTPUT_BYTES;
use gpuasm_syntax::{Diagnostic, Result, Span};

use tables::Strings;

const NONE: u32 = 0;
const ABS32_LO: u32 = 1;
const ABS32_HI: u32 = 2;
pub const ABS64: u32 = 3;
pub const REL32: u32 = 4;
pub const REL64: u32 = 5;
pub const ABS32: u32 = 6;
const GOTPCREL: u32 = 7;
const GOTPCREL32_LO: u32 = 8;
const GOTPCREL32_HI: u32 = 9;
const REL32_LO: u32 = 10;
const REL32_HI: u32 = 11;
const GOTPCREL64: u32 = 12;
pub const RELATIVE64: u32 = 13;
pub const REL16: u32 = 14;

/// Each kind of relocation: its name after `R_AMDGPU_`, its spelling after `@`, and its bytes.
pub const KINDS: [(&str, &str, usize); 15] = [
    ("NONE", "", 0),
    ("ABS32_LO", "abs32@lo", 4),
    ("ABS32_HI", "abs32@hi", 4),
    ("ABS64", "abs64", 8),
    ("REL32", "", 4),
    ("REL64", "rel64", 8),
    ("ABS32", "", 4),
    ("GOTPCREL", "gotpcrel", 4),
    ("GOTPCREL32_LO", "gotpcrel32@lo", 4),
    ("GOTPCREL32_HI", "gotpcrel32@hi", 4),
    ("REL32_LO", "rel32@lo", 4),
    ("REL32_HI", "rel32@hi", 4),
    ("GOTPCREL64", "gotpcrel64", 8),
    ("RELATIVE64", "", 8),
    ("REL16", "", 2),
];

/// A symbol. Its name is here and not in `fields`.
#[derive(Clone)]
pub struct Entry<'a> {
    pub name: Cow<'a, [u8]>,
    pub fields: Symbol<'static>,
    /// Its place among the local or the global symbols. The list itself is in the order of names.
    pub rank: u32,
}

impl Entry<'_> {
    pub fn is_local(&self) -> bool {
        self.fields.binding == consts::STB_LOCAL
    }
}

/// A relocation.
#[derive(Clone, Copy)]
pub struct Link {
    pub section: usize,
    pub offset: u64,
    pub kind: u32,
    /// An index into the list of symbols.
    pub symbol: Option<usize>,
    pub addend: i64,
}

/// What a relocation refers to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Referent {
    Symbol(usize),
    Section(usize),
    Nothing,
}

/// A relocation as the source asks for it.
pub struct Request {
    pub section: usize,
    pub offset: u64,
    pub kind: u32,
    pub referent: Referent,
    pub addend: i64,
    pub at: Span,
}

/// What an assembler hands over. The values of symbols are offsets in their sections.
pub struct Unit<'a> {
    /// Its sections have their contents. Those of a disassembled file also have their old places
    /// and sizes, which are kept if all still fits.
    pub elf: Elf<'a>,
    /// The sections, from the first, that have old places.
    pub placed: usize,
    /// The size of each section that has no contents.
    pub empty_sizes: Vec<(usize, u64)>,
    pub symbols: Vec<Entry<'a>>,
    pub requests: Vec<Request>,
    pub strings: Strings,
    /// The sections that the linker would make are given as they are.
    pub has_tables: bool,
}

fn failure(cause: impl ToString) -> Diagnostic {
    Diagnostic::error(Span::NONE, cause.to_string())
}

impl Unit<'_> {
    /// The bytes of the file, and whether its sections have moved from their old places.
    pub fn link(mut self) -> Result<(Vec<u8>, bool)> {
        let is_loadable = self.elf.header.kind != consts::ET_REL;
        let (links, direct) = if is_loadable {
            self.dynamic_links()?
        } else {
            (self.static_links(), Vec::new())
        };
        if !self.has_tables {
            self.add_tables(is_loadable, &links);
            // The sizes of the tables do not depend on addresses.
            tables::fill(
                &mut self.elf,
                &self.symbols,
                &Vec::from_iter(links.iter().map(|link| link.0)),
                self.strings,
            )
            .map_err(failure)?;
        }
        let mut has_moved = self.elf.sections.len() != self.placed;
        let sizes = self
            .elf
            .sections
            .iter()
            .enumerate()
            .filter_map(|(index, section)| Some((index, section.data.as_ref()?.len() as u64)));
        for (index, size) in Vec::from_iter(sizes)
            .into_iter()
            .chain(self.empty_sizes.iter().copied())
            .filter(|(index, _)| *index > 0)
        {
            has_moved |= std::mem::replace(&mut self.elf.sections[index].size, size) != size;
        }
        if self.elf.sections.len() >= consts::SHN_LORESERVE.into() {
            return Err(failure(format!(
                "a file can have at most {} sections",
                consts::SHN_LORESERVE - 1
            )));
        }
        match (has_moved, is_loadable) {
            (false, _) => {}
            (true, true) => addresses::place(&mut self.elf),
            (true, false) => self.elf.lay_out().map_err(failure)?,
        }
        if self.elf.size.max(self.elf.content_end()) > MAX_OUTPUT_BYTES as u64 {
            return Err(failure(format!(
                "the output would pass the limit of {} MiB",
                MAX_OUTPUT_BYTES >> 20
            )));
        }

        for symbol in self.symbols.iter_mut().filter(|_| is_loadable) {
            let section = self.elf.sections.get(usize::from(symbol.fields.section));
            symbol.fields.value = symbol
                .fields
                .value
                .wrapping_add(section.map_or(0, |section| section.address));
        }
        direct.iter().try_for_each(|request| self.apply(request))?;
        if !self.has_tables {
            let links = links.iter().map(|&(link, base)| Link {
                addend: link.addend.wrapping_add(self.address(base) as i64),
                ..link
            });
            let links: Vec<_> = links.collect();
            tables::fill(&mut self.elf, &self.symbols, &links, self.strings).map_err(failure)?;
        }
        Ok((self.elf.to_bytes().map_err(failure)?, has_moved))
    }

    fn address(&self, referent: Referent) -> u64 {
        match referent {
            Referent::Symbol(index) => self.symbols[index].fields.value,
            Referent::Section(index) => self.elf.sections[index].address,
            Referent::Nothing => 0,
        }
    }

    /// The index of the section `name`, which is added if there is none.
    fn section(
        &mut self,
        name: impl AsRef<[u8]>,
        kind: u32,
        flags: u32,
        align: u64,
        entry_size: u64,
    ) -> usize {
        self.elf
            .section_named(name.as_ref())
            .map(|(index, _)| index)
            .unwrap_or_else(|| {
                let (name, data) = (name.as_ref().to_vec().into(), Some(Cow::default()));
                self.elf.sections.push(Section {
                    name,
                    kind,
                    flags: flags.into(),
                    align,
                    entry_size,
                    data,
                    ..Section::default()
                });
                self.elf.sections.len() - 1
            })
    }

    /// Adds the tables that the file needs and lacks.
    fn add_tables(&mut self, is_loadable: bool, links: &[(Link, Referent)]) {
        let table = |unit: &mut Self, name: &str, kind, flags, entry_size, link: usize| {
            let align = if kind == consts::SHT_STRTAB { 1 } else { 8 };
            let index = unit.section(name, kind, flags, align, entry_size);
            if index >= unit.placed {
                unit.elf.sections[index].link = link as u32;
            }
            index
        };
        if self.placed == 0 {
            if is_loadable {
                let names = table(self, ".dynstr", consts::SHT_STRTAB, SHF_ALLOC, 0, 0);
                let symbols = table(self, ".dynsym", consts::SHT_DYNSYM, SHF_ALLOC, 24, names);
                table(
                    self,
                    ".gnu.hash",
                    consts::SHT_GNU_HASH,
                    SHF_ALLOC,
                    0,
                    symbols,
                );
                table(self, ".hash", consts::SHT_HASH, SHF_ALLOC, 4, symbols);
                table(
                    self,
                    ".dynamic",
                    consts::SHT_DYNAMIC,
                    SHF_ALLOC | SHF_WRITE,
                    16,
                    names,
                );
            }
            let names = table(self, ".strtab", consts::SHT_STRTAB, 0, 0, 0);
            table(self, ".symtab", consts::SHT_SYMTAB, 0, 24, names);
            self.elf.header.names_section =
                table(self, ".shstrtab", consts::SHT_STRTAB, 0, 0, 0) as u32;
        }
        let symbols = self
            .elf
            .section_of_kind(if is_loadable {
                consts::SHT_DYNSYM
            } else {
                consts::SHT_SYMTAB
            })
            .map_or(0, |found| found.0);
        let tables = self
            .elf
            .sections
            .iter()
            .filter(|section| section.kind == consts::SHT_RELA);
        let mut served: rustc_hash::FxHashSet<_> =
            tables.map(|table| table.info as usize).collect();
        for target in links
            .iter()
            .map(|link| if is_loadable { 0 } else { link.0.section })
            .filter(|target| served.insert(*target))
        {
            let name = [
                &b".rela"[..],
                if is_loadable {
                    &b".dyn"[..]
                } else {
                    &*self.elf.sections[target].name
                },
            ]
            .concat();
            self.elf.sections.push(Section {
                name: name.into(),
                kind: consts::SHT_RELA,
                flags: if is_loadable {
                    SHF_ALLOC
                } else {
                    consts::SHF_INFO_LINK
                }
                .into(),
                link: symbols as u32,
                info: target as u32,
                align: 8,
                entry_size: 24,
                data: Some(Cow::default()),
                ..Section::default()
            });
        }
    }
}

/// The field of a branch whose target lies `distance` bytes from its start.
pub fn branch(distance: i64, at: impl Into<Span>) -> Result<i64> {
    let dwords = (distance >> 2) - 1;
    match i16::try_from(dwords) {
        _ if distance % 4 != 0 => Err(Diagnostic::error(
            at,
            "the target of a branch must be a multiple of 4 bytes away",
        )),
        Ok(_) => Ok(dwords),
        Err(_) => Err(Diagnostic::error(
            at,
            format!("this is {distance} bytes away, and a branch reaches only 128 KiB"),
        )
        .with_help("use `s_getpc_b64` and `s_setpc_b64`, or branch in steps")),
    }
}
