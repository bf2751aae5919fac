//! Tells the files that compilers write from those whose source must be tried before it is trusted.
//!
//! Source leaves out what the assembler derives: the string tables, and the sections and counts that
//! belong to functions. That is lossless if each section has one role and each name one meaning.
//! The rules here are stricter than that, and may be: a file that breaks one is only rebuilt on
//! trial, and is refused if that gives other bytes.

use gpuasm_elf::{Section, consts};
use gpuasm_syntax::Sources;
use gpuasm_syntax::limits::{MAX_FUNCTIONS, MAX_OUTPUT_BYTES};

use crate::file::COUNTS;
use crate::format::attribute::{self, Format, Record, id};
use crate::format::index::Parts;
use crate::format::{self, launch, words};
use crate::{AssembleOptions, Cubin, Error};

impl Cubin<'_> {
    /// The first thing in the file that no compiler writes, or that is past a limit of the assembler.
    pub(crate) fn irregularity(&self) -> Option<String> {
        if self.bytes.len() > MAX_OUTPUT_BYTES || self.functions.len() > MAX_FUNCTIONS {
            return Some("it is larger than the assembler's limits".into());
        }
        let in_section = |(index, section): (usize, &Section)| {
            let problem = self.in_attributes(section)?;
            Some(format!("section {index} {problem}"))
        };
        let in_function = |parts: &Parts| {
            let problem = self.in_function(parts)?;
            Some(format!("the code in section {} {problem}", parts.code))
        };
        let in_symbols = || {
            let mut symbols = self.symbols.iter();
            let index = symbols.position(|symbol| is_reserved(symbol.name))?;
            Some(format!("symbol {index} is named like a label or parameter"))
        };
        (self.elf.irregularity())
            .or_else(|| self.elf.sections.iter().enumerate().find_map(in_section))
            .or_else(|| self.functions.iter().find_map(in_function))
            .or_else(in_symbols)
    }

    fn in_attributes(&self, section: &Section) -> Option<String> {
        let records =
            format::is_attributes(section).then(|| attribute::read(section.bytes()))??;
        let is_no_label = |index: u32| {
            let symbol = self.symbols.get(index as usize);
            symbol.is_some_and(|symbol| !symbol.name.starts_with(b"$"))
        };
        let is_usual = |record: &Record| match (record.id, record.format) {
            (id::KPARAM_INFO | id::KPARAM_INFO_V2, _) => record.bytes.len() == 12,
            (id::EXTERNS, Format::Words) => words(&record.bytes).all(is_no_label),
            (id, _) if COUNTS.contains(&id) => record.bytes.len() == 8,
            _ => true,
        };
        let record = records.iter().find(|record| !is_usual(record))?;
        Some(format!("has a malformed attribute {:#x}", record.id))
    }

    fn in_function(&self, parts: &Parts) -> Option<&'static str> {
        let section = |index: usize| &self.elf.sections[index];
        let name = section(parts.code).name.strip_prefix(b".text.");
        let of_symbol = parts.symbol.map(|symbol| self.symbols[symbol].name);
        if name.is_none_or(<[u8]>::is_empty) || name != of_symbol {
            return Some("is not named after a symbol at its start");
        }
        let tables = |kind| {
            let tables = parts.relocations.iter();
            tables.filter(|&&table| section(table).kind == kind).count()
        };
        if tables(consts::SHT_REL).max(tables(consts::SHT_RELA)) > 1 {
            return Some("has two tables of relocations of one type");
        }
        if (parts.constants).is_some_and(|bank| section(bank).size > launch::BANK_SIZE.into()) {
            return Some("has more constants than a bank holds");
        }
        let [frame, stack] = [id::FRAME_SIZE, id::MIN_STACK_SIZE].map(|id| self.count(parts, id));
        // Source has their difference, and -1 there means that the stack is not known.
        let is_short = stack.is_some() && frame.and_then(|frame| frame.checked_sub(1)) == stack;
        is_short.then_some("has a stack that is smaller than its frame")
    }

    /// Fails unless `source` assembles to this file, of which `irregularity` is true.
    pub(crate) fn try_source(&self, source: &[u8], irregularity: &str) -> Result<(), Error> {
        let sources = Sources::new();
        let options = AssembleOptions {
            check: false,
            ..AssembleOptions::default()
        };
        let text = sources.add("", source);
        let rebuilt = text.and_then(|text| crate::assemble(&sources, text, &options));
        self.require_same(rebuilt.ok().map(|rebuilt| rebuilt.bytes), irregularity)
    }

    /// Fails unless this file, of which `irregularity` is true, was `rebuilt`.
    pub(crate) fn require_same(
        &self,
        rebuilt: Option<Vec<u8>>,
        irregularity: &str,
    ) -> Result<(), Error> {
        match rebuilt.is_some_and(|bytes| bytes == self.bytes) {
            true => Ok(()),
            false => Err(Error::Invalid(format!(
                "no source would give this file back: {irregularity}; --listing still shows its code"
            ))),
        }
    }
}

/// Whether source gives this name a meaning of its own.
fn is_reserved(name: &[u8]) -> bool {
    matches!(name, [b'.'] | [b'.', b'L', ..])
        || matches!(name.strip_prefix(b"param"), Some([b'0'..=b'9', ..]))
}

#[cfg(test)]
mod tests {
    use crate::Cubin;

    #[test]
    fn compiled_files_need_no_trial() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
        let files = std::fs::read_dir(folder).unwrap();
        let paths = files.map(|entry| entry.unwrap().path());
        let cubins = Vec::from_iter(paths.filter(|path| path.extension().unwrap() == "cubin"));
        assert!(!cubins.is_empty());
        for path in cubins {
            let bytes = std::fs::read(&path).unwrap();
            let irregularity = Cubin::parse(&bytes).unwrap().irregularity();
            assert_eq!(irregularity, None, "{}", path.display());
        }
    }
}
