//! Once the whole source is read: numbering the sections, listing the symbols, and turning each
//! expression that was left into a number or a relocation.

use std::borrow::Cow;

use gpuasm_elf::{Elf, Section, Symbol, consts};
use gpuasm_syntax::limits::MAX_ERRORS;
use gpuasm_syntax::{Diagnostic, LabelId, Result, Scope, Span, Term, data, unescape_name};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Assembler, Fixup, Later, Output, Use};
use crate::disassemble::is_code;
use crate::header::header_for;
use crate::link::tables::{Strings, is_generated};
use crate::link::{self, ABS32, ABS64, Entry, KINDS, REL16, REL32, REL64, Referent, Request, Unit};

/// The section of a variable in LDS that the linker is to place.
const SHN_AMDGPU_LDS: u16 = 0xff00;

/// Whether a label is left out of the symbol table.
pub fn is_temporary(name: &str) -> bool {
    name.starts_with(".L") || name.starts_with(|first: char| first.is_ascii_digit())
}

/// The symbol table under construction.
#[derive(Default)]
struct Table<'a> {
    entries: Vec<Entry<'a>>,
    indices: FxHashMap<&'a str, usize>,
    /// The index in the file of each section of the source.
    sections: Vec<usize>,
}

impl<'a> Table<'a> {
    fn add(&mut self, name: &'a str, fields: Symbol<'static>, rank: u32) -> usize {
        self.entries.push(Entry {
            name: unescape_name(name),
            fields,
            rank,
        });
        *self.indices.entry(name).or_insert(self.entries.len() - 1)
    }
}

impl<'a> Assembler<'a> {
    pub(super) fn scope(&self, later: Later<'a>) -> Scope<'_, 'a> {
        self.reader.symbols().at(later.moment).with_dot(later.dot)
    }

    /// The bytes of the file, and the warnings.
    pub(super) fn finish(
        mut self,
    ) -> std::result::Result<(Vec<u8>, Vec<Diagnostic>), Vec<Diagnostic>> {
        let target = self.target(Span::NONE).map_err(|error| vec![error])?;
        let output = self.output;
        self.finish_short_kernels().map_err(|error| vec![error])?;
        let kernels = std::mem::take(&mut self.kernels);
        let mut errors: Vec<_> = kernels
            .iter()
            .filter_map(|kernel| self.finish_kernel(kernel).err())
            .collect();
        let (mut elf, mut table) = (Elf::default(), Table::default());
        match &mut self.layout {
            Some(layout) => elf = std::mem::take(&mut layout.elf),
            None => {
                (elf.header, elf.sections) = (
                    header_for(target, self.version, output == Output::Loadable),
                    vec![Section::default()],
                )
            }
        }
        let placed = if self.layout.is_some() {
            elf.sections.len()
        } else {
            0
        };
        let is_loadable = elf.header.kind != consts::ET_REL;
        table.sections = self.number_sections(&mut elf);
        errors.extend(self.list_symbols(&mut table, is_loadable).err());
        let mut requests = Vec::new();
        for fixup in std::mem::take(&mut self.fixups) {
            match self.resolve(&fixup, &mut table, output) {
                Ok(request) => requests.extend(request),
                Err(error) if errors.len() < MAX_ERRORS => errors.push(error),
                Err(_) => break,
            }
        }
        let mut warnings = self.reader.take_warnings();
        warnings.append(&mut self.warnings);
        let refuse = |at: Span, message: &str| Err(vec![Diagnostic::error(at, message)]);
        match &self.layout {
            _ if !errors.is_empty() => return Err(errors),
            _ if output == Output::Raw => {
                let code = self.sections.iter().filter(|section| is_code(section));
                return Ok((Vec::from_iter(code.map(Section::bytes)).concat(), warnings));
            }
            Some(layout) if is_loadable && output == Output::Relocatable => {
                return refuse(
                    layout.opener.into(),
                    "this lays out a loadable file: remove it to make a relocatable one",
                );
            }
            None if self.version < 6 && target.chip().name.ends_with("generic") => {
                return refuse(Span::NONE, "a generic target needs code object version 6");
            }
            _ => {}
        }

        let mut empty_sizes = Vec::new();
        let has_tables = self.layout.as_ref().is_some_and(|layout| layout.has_tables);
        for section in elf
            .sections
            .iter_mut()
            .skip(1)
            .filter(|section| section.kind != consts::SHT_NOBITS)
        {
            section.data = Some(Cow::default());
        }
        for (section, &index) in std::mem::take(&mut self.sections)
            .into_iter()
            .zip(&table.sections)
            .filter(|(_, index)| **index > 0)
        {
            match &mut elf.sections[index] {
                placed if placed.kind != consts::SHT_NOBITS => {
                    placed.data = section
                        .data
                        .filter(|_| has_tables || !is_generated(placed))
                        .or(Some(Cow::default()))
                }
                _ if section.bytes().iter().all(|&byte| byte == 0) => {
                    empty_sizes.push((index, section.bytes().len() as u64))
                }
                placed => {
                    return refuse(
                        Span::NONE,
                        &format!(
                            "the section {} can hold only zeros",
                            placed.name.escape_ascii()
                        ),
                    );
                }
            }
        }
        let has_debug_information = elf
            .sections
            .iter()
            .any(|section| section.name.starts_with(b".debug_") || *section.name == *b".eh_frame");
        let strings = self
            .layout
            .as_ref()
            .map_or(Strings::Plain, |layout| layout.strings);
        let unit = Unit {
            elf,
            placed,
            empty_sizes,
            symbols: table.entries,
            requests,
            strings,
            has_tables,
        };
        let (bytes, has_moved) = unit.link().map_err(|error| vec![error])?;
        match self.layout.filter(|_| has_moved) {
            Some(layout) if layout.is_fixed => {
                return refuse(
                    layout.opener.into(),
                    "the file holds an address that could not be traced, so no section may change its size",
                );
            }
            Some(layout) if has_debug_information => {
                warnings.push(Diagnostic::warning(
                    layout.opener,
                    "the debug information still describes the code as it was",
                ));
            }
            _ => {}
        }
        Ok((bytes, warnings))
    }

    /// Adds the headers of the source's sections that `elf` lacks. Returns the index of each.
    fn number_sections(&self, elf: &mut Elf<'static>) -> Vec<usize> {
        let mut indices = vec![0; self.sections.len()];
        for (index, source) in self
            .layout
            .iter()
            .flat_map(|layout| layout.contents.iter().enumerate())
        {
            source.iter().for_each(|&source| indices[source] = index);
        }
        for (section, index) in self.sections.iter().zip(&mut indices) {
            if *index == 0 && (self.layout.is_none() || !section.bytes().is_empty()) {
                *index = elf.sections.len();
                elf.sections.push(Section {
                    name: section.name.clone(),
                    ..section.header()
                });
            }
        }
        indices
    }

    /// The name of a label, unless only its own kernel sees it.
    pub(super) fn symbol_name(&self, label: LabelId) -> Option<&'a str> {
        let symbols = self.reader.symbols();
        Some(symbols.label_name(label)).filter(|name| symbols.label(name) == Some(label))
    }

    fn list_symbols(&self, table: &mut Table<'a>, is_loadable: bool) -> Result<()> {
        for listed in self.layout.iter().flat_map(|layout| &layout.symbols) {
            let fields = match listed.own {
                Some((fields, value)) => Symbol {
                    value: self.scope(value).address(value.text)?.1 as u64,
                    ..fields
                },
                // The source may have dropped it.
                None if !self.reader.symbols().is_defined(listed.name) => continue,
                None => self.symbol(listed.name, table, is_loadable)?,
            };
            table.add(listed.name, fields, listed.rank);
        }
        if self.layout.as_ref().is_some_and(|layout| layout.has_tables) {
            return Ok(());
        }
        let symbols = self.reader.symbols();
        let labels = symbols
            .labels()
            .filter(|&label| !is_temporary(symbols.label_name(label)))
            .filter_map(|label| self.symbol_name(label));
        let declared = self.attributes.iter().filter(|(name, attributes)| {
            attributes.lds.is_some()
                || attributes.binding.is_some() && (symbols.is_defined(name) || !is_loadable)
        });
        let mut seen: FxHashSet<_> = table.indices.keys().copied().collect();
        for name in labels
            .chain(declared.map(|(name, _)| *name))
            .filter(|name| seen.insert(name))
        {
            table.add(name, self.symbol(name, table, is_loadable)?, u32::MAX);
        }
        Ok(())
    }

    fn symbol(&self, name: &'a str, table: &Table, is_loadable: bool) -> Result<Symbol<'static>> {
        let attributes = self
            .attribute_indices
            .get(name)
            .map(|&index| self.attributes[index].1)
            .unwrap_or_default();
        let size = attributes
            .size
            .map_or(Ok(0), |size| self.scope(size).constant(size.text))? as u64;
        let mut symbol = Symbol {
            kind: attributes.kind,
            other: attributes.visibility.unwrap_or(0),
            size,
            ..Symbol::default()
        };
        let symbols = self.reader.symbols();
        let address = match symbols
            .label(name)
            .and_then(|label| symbols.place_of(label))
        {
            Some(place) => Some((Some(place.section), place.offset as i64)),
            None => symbols
                .is_defined(name)
                .then(|| self.reader.scope().address(name))
                .transpose()?,
        };
        match (address, attributes.lds) {
            (Some((section, value)), _) => {
                symbol.section = section.map_or(consts::SHN_ABS, |section| {
                    table.sections[section as usize] as u16
                });
                symbol.value = value as u64;
            }
            (None, Some(_)) if is_loadable => {
                return Err(
                    Diagnostic::error(name, "only a linker can place this in LDS")
                        .with_help("give it an offset with `.set`, or use `-c`"),
                );
            }
            (None, Some((size, alignment))) => {
                (symbol.section, symbol.size, symbol.value) = (SHN_AMDGPU_LDS, size, alignment)
            }
            (None, None) => {}
        }
        // Linking is over once a file is loadable, and what was hidden from other files is local.
        let is_hidden = is_loadable
            && address.is_some()
            && matches!(symbol.other, consts::STV_HIDDEN | consts::STV_INTERNAL);
        let default = if address.is_some() {
            consts::STB_LOCAL
        } else {
            consts::STB_GLOBAL
        };
        symbol.binding = attributes.binding.filter(|_| !is_hidden).unwrap_or(default);
        Ok(symbol)
    }

    /// Stores the value of `fixup`, or returns the relocation that will.
    fn resolve(
        &mut self,
        fixup: &Fixup<'a>,
        table: &mut Table<'a>,
        output: Output,
    ) -> Result<Option<Request>> {
        let Fixup {
            place,
            size,
            used_as,
            value: later,
        } = *fixup;
        let scope = self.scope(later);
        let value = scope.evaluate(later.text)?;
        let in_this_section = |term: Option<Term>| {
            scope
                .place(term?)
                .filter(|other| other.section == place.section)
        };
        let distance = in_this_section(value.symbol).filter(|_| value.minus.is_none());
        let distance = distance.map(|to| {
            value
                .number
                .wrapping_add(to.offset.wrapping_sub(place.offset) as i64)
        });
        let modifier = value.modifier.map(str::to_ascii_lowercase);
        let number = match (used_as, modifier.as_deref(), value.constant()) {
            (Use::Relocation(_), ..) => None,
            (_, None, Some(number)) => Some(number),
            (Use::Branch, None, _) => distance
                .map(|distance| link::branch(distance, later.text))
                .transpose()?,
            (Use::Literal, None, _) => distance,
            (_, Some("abs32@lo"), Some(number)) => Some(number & 0xffff_ffff),
            (_, Some("abs32@hi"), Some(number)) => Some(number >> 32),
            (_, Some("rel32@lo"), _) if output == Output::Raw => distance,
            (_, Some("rel32@hi"), _) if output == Output::Raw => {
                distance.map(|distance| distance >> 32)
            }
            _ => None,
        };
        if let Some(number) = number {
            let bytes = self.sections[place.section as usize]
                .data
                .get_or_insert_default()
                .to_mut();
            let fixup = data::Fixup {
                offset: place.offset as usize,
                size: size as u8,
                expression: later.text,
                moment: later.moment,
            };
            return fixup.store(number, bytes).map(|()| None);
        }

        let mut addend = value.number;
        let from = in_this_section(value.minus)
            .filter(|_| value.symbol.is_some() && value.symbol != value.minus);
        let kind = match (used_as, value.modifier, size) {
            _ if output == Output::Raw || value.minus.is_some() && from.is_none() => {
                return Err(scope.not_constant(value, later.text));
            }
            (Use::Relocation(kind), ..) => kind,
            (_, Some(modifier), _) => {
                let kind = KINDS
                    .iter()
                    .position(|kind| kind.1.eq_ignore_ascii_case(modifier) && kind.2 <= size);
                let spellings = KINDS
                    .iter()
                    .map(|kind| kind.1)
                    .filter(|spelling| !spelling.is_empty());
                kind.ok_or_else(|| {
                    Diagnostic::error(modifier, "this is no relocation that fits here")
                        .with_nearest(modifier, spellings)
                })? as u32
            }
            (Use::Branch, ..) => REL16,
            (_, _, 4 | 8) if used_as == Use::Literal || from.is_some() => {
                if size == 4 {
                    REL32
                } else {
                    REL64
                }
            }
            (_, _, 4 | 8) => {
                if size == 4 {
                    ABS32
                } else {
                    ABS64
                }
            }
            _ => return Err(scope.not_constant(value, later.text)),
        };
        addend = addend
            .wrapping_add(from.map_or(0, |from| place.offset.wrapping_sub(from.offset) as i64));
        let name = match value.symbol {
            Some(Term::Label(label)) => self
                .symbol_name(label)
                .filter(|name| table.indices.contains_key(name)),
            Some(Term::Undefined(name)) if is_temporary(name) => {
                return Err(scope.not_constant(value, later.text));
            }
            Some(Term::Undefined(name)) => Some(name),
            _ => None,
        };
        let referent = match (name, value.symbol.and_then(|term| scope.place(term))) {
            (Some(name), _) => Referent::Symbol(match table.indices.get(name) {
                Some(&index) => index,
                None => table.add(name, self.symbol(name, table, false)?, u32::MAX),
            }),
            (None, Some(target)) => {
                addend = addend.wrapping_add(target.offset as i64);
                Referent::Section(table.sections[target.section as usize])
            }
            (None, None) => Referent::Nothing,
        };
        let section = table.sections[place.section as usize];
        Ok(Some(Request {
            section,
            offset: place.offset,
            kind,
            referent,
            addend,
            at: later.text.into(),
        }))
    }
}
