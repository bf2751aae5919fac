//! A cubin as it was read.

use std::sync::OnceLock;

use gpuasm_elf::{Elf, Symbol, consts, cuda, string_at};
use gpuasm_sass::Target;
use rustc_hash::FxHashMap;

use crate::format::attribute::{self, Record, id};
use crate::format::index::{self, Parts};
use crate::{Error, demangle, format};

/// Whether `bytes` start like a cubin.
pub fn is_cubin(bytes: &[u8]) -> bool {
    bytes.starts_with(&consts::ELFMAG) && bytes.get(18..20) == Some(&format::MACHINE.to_le_bytes())
}

/// A cubin whose headers and symbols have been read. Its code is decoded only when asked for.
#[derive(Debug)]
pub struct Cubin<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) elf: Elf<'a>,
    pub(crate) symbols: Vec<Symbol<'a>>,
    pub(crate) functions: Vec<Parts>,
    /// What the file's `.nv.info` says of each symbol, by attribute and symbol.
    counts: FxHashMap<(u8, usize), u32>,
    first_of_name: OnceLock<FxHashMap<&'a [u8], usize>>,
}

/// The attributes of the file's `.nv.info` that hold a symbol and a count.
pub(crate) const COUNTS: [u8; 3] = [id::REGCOUNT, id::FRAME_SIZE, id::MIN_STACK_SIZE];

impl<'a> Cubin<'a> {
    /// Reads a cubin for any target.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let elf = Elf::parse_with(bytes, cuda::is_nobits)?;
        if elf.header.machine != format::MACHINE {
            let machine = elf.header.machine;
            return Err(Error::Invalid(format!(
                "not a cubin: this ELF file is for machine {machine}"
            )));
        }
        let mut symbols = Vec::new();
        if let Some((_, table)) = elf.section_of_kind(consts::SHT_SYMTAB) {
            let strings = elf
                .sections
                .get(table.link as usize)
                .filter(|strings| strings.file_size() > 0);
            let strings = strings.map_or(&[][..], |strings| {
                &bytes[strings.offset as usize..][..strings.size as usize]
            });
            let named = |symbol: Symbol| {
                symbol.with_name(string_at(strings, symbol.name_offset).unwrap_or_default())
            };
            symbols = elf.symbols(table)?.into_iter().map(named).collect();
        }
        let mut counts = FxHashMap::default();
        let records = index::file_attributes(&elf)
            .and_then(|index| attribute::read(elf.sections[index].bytes()));
        for record in records
            .iter()
            .flatten()
            .filter(|record| COUNTS.contains(&record.id) && record.bytes.len() == 8)
        {
            counts
                .entry((record.id, record.first() as usize))
                .or_insert(record.word(1).unwrap_or(0));
        }
        let functions = index::functions(&elf, &symbols);
        Ok(Cubin {
            bytes,
            elf,
            symbols,
            functions,
            counts,
            first_of_name: OnceLock::new(),
        })
    }

    /// The number in the name of the target.
    pub fn sm(&self) -> u32 {
        format::sm(&self.elf.header)
    }

    /// The name of the target, such as `sm_90a`.
    pub fn arch(&self) -> String {
        format!(
            "sm_{}{}",
            self.sm(),
            if format::is_accelerated(&self.elf) {
                "a"
            } else {
                ""
            }
        )
    }

    /// The target, if its instructions are known.
    pub fn target(&self) -> Result<Target, Error> {
        self.arch()
            .parse()
            .map_err(|error| Error::UnknownTarget(format!("{error}")))
    }

    /// Whether the file still has to be linked.
    pub fn is_relocatable(&self) -> bool {
        self.elf.header.kind == consts::ET_REL
    }

    /// The names of the kernels, and of the device functions that have a section of their own.
    pub fn function_names(&self) -> impl Iterator<Item = &[u8]> {
        self.functions.iter().map(|parts| parts.name(&self.elf))
    }

    /// Whether `selector` is the name of one of these: mangled, or demangled with or without its
    /// return type and parameters.
    pub fn has_kernel(&self, selector: &str) -> bool {
        self.function_names()
            .any(|name| demangle::selects(selector, name))
    }

    /// The functions that `selectors` name; all if there are none.
    pub(crate) fn select(&self, selectors: &[String]) -> Result<Vec<&Parts>, Error> {
        if let Some(name) = selectors.iter().find(|selector| !self.has_kernel(selector)) {
            let nearest =
                gpuasm_syntax::nearest(name, self.function_names().map(String::from_utf8_lossy));
            return Err(Error::NoSuchKernel {
                name: name.clone(),
                nearest: nearest.map(Into::into),
            });
        }
        let selected = |parts: &&Parts| {
            selectors.is_empty()
                || selectors
                    .iter()
                    .any(|selector| demangle::selects(selector, parts.name(&self.elf)))
        };
        Ok(self.functions.iter().filter(selected).collect())
    }

    /// The code of a function, which must be whole instructions.
    pub(crate) fn code(&self, target: Target, parts: &Parts) -> Result<&[u8], Error> {
        let section = &self.elf.sections[parts.code];
        whole_instructions(target, section.bytes(), &section.name)
    }

    pub(crate) fn is_kernel(&self, parts: &Parts) -> bool {
        parts
            .symbol
            .is_some_and(|index| self.symbols[index].other & format::symbol::ENTRY != 0)
    }

    /// A function's attributes, or `None` if they cannot be read.
    pub(crate) fn attributes(&self, parts: &Parts) -> Option<Vec<Record<'_>>> {
        attribute::read(
            parts
                .attributes
                .map_or(&[], |index| self.elf.sections[index].bytes()),
        )
    }

    /// The value of one of the [`COUNTS`] for a function.
    pub(crate) fn count(&self, parts: &Parts, attribute: u8) -> Option<u32> {
        self.counts.get(&(attribute, parts.symbol?)).copied()
    }

    pub(crate) fn registers(&self, parts: &Parts) -> Option<u32> {
        let in_header = self.elf.sections[parts.code].info >> index::SYMBOL_BITS;
        self.count(parts, id::REGCOUNT)
            .or((in_header != 0).then_some(in_header))
    }

    /// The name of a symbol, if it leads back to that symbol.
    pub(crate) fn unique_name(&self, symbol: usize) -> Option<&'a [u8]> {
        let first = self.first_of_name.get_or_init(|| {
            self.symbols
                .iter()
                .enumerate()
                .rev()
                .map(|(index, symbol)| (symbol.name, index))
                .collect()
        });
        let name = self.symbols.get(symbol)?.name;
        (!name.is_empty() && first[name] == symbol).then_some(name)
    }
}

/// `code`, if it is whole instructions and not too many of them. `what` names it.
pub(crate) fn whole_instructions<'c>(
    target: Target,
    code: &'c [u8],
    what: &[u8],
) -> Result<&'c [u8], Error> {
    let (what, size) = (what.escape_ascii(), code.len());
    if size > gpuasm_syntax::limits::MAX_OUTPUT_BYTES {
        return Err(Error::Invalid(format!(
            "{what} has {size} bytes; the limit is 1 GiB"
        )));
    }
    let word = target.framing().word_size();
    if !size.is_multiple_of(word) {
        return Err(Error::Invalid(format!(
            "{what} has {size} bytes, which is not a whole number of {word}-byte instructions"
        )));
    }
    Ok(code)
}
