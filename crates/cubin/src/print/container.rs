//! The source text of all that the functions do not hold: headers, symbols and other sections.

use std::io::Write;

use gpuasm_elf::{Class, Elf, Section, Segment, Symbol, consts};
use gpuasm_syntax::{data, write_name, write_string};
use rustc_hash::{FxHashMap, FxHashSet};

use super::function::attribute_head;
use super::{TEXT_AT_A_TIME, push_decimal, push_named, push_short_hex, put};
use crate::file::COUNTS;
use crate::format::attribute::{self, Format};
use crate::format::strings::Strings;
use crate::format::{self, index, section, words};
use crate::{Cubin, Error};

pub const FILE_KINDS: &[(u16, &str)] = &[
    (consts::ET_REL, "relocatable"),
    (consts::ET_EXEC, "executable"),
];
pub const SEGMENT_KINDS: &[(u32, &str)] = &[(consts::PT_LOAD, "load"), (consts::PT_PHDR, "phdr")];
pub const SYMBOL_BINDINGS: &[(u8, &str)] = &[
    (consts::STB_LOCAL, "local"),
    (consts::STB_GLOBAL, "global"),
    (consts::STB_WEAK, "weak"),
];
pub const SYMBOL_KINDS: &[(u8, &str)] = &[
    (consts::STT_NOTYPE, "notype"),
    (consts::STT_OBJECT, "object"),
    (consts::STT_FUNC, "func"),
    (consts::STT_SECTION, "section"),
];
pub const SECTION_KINDS: &[(u32, &str)] = &[
    (consts::SHT_NULL, "null"),
    (consts::SHT_PROGBITS, "progbits"),
    (consts::SHT_SYMTAB, "symtab"),
    (consts::SHT_STRTAB, "strtab"),
    (consts::SHT_RELA, "rela"),
    (consts::SHT_NOTE, "note"),
    (consts::SHT_NOBITS, "nobits"),
    (consts::SHT_REL, "rel"),
    (section::INFO, "info"),
    (section::CALL_GRAPH, "callgraph"),
    (section::COMPAT, "compat"),
];

/// Sections up to this size are written as numbers and strings, and larger ones as `.hex`.
const READABLE_BYTES: usize = 4096;

pub fn write(cubin: &Cubin, out: &mut dyn Write) -> Result<(), Error> {
    let elf = &cubin.elf;
    let supplied = supplied(cubin);
    let tables: FxHashMap<usize, Vec<Symbol>> = (elf.sections.iter().enumerate())
        .filter(|(_, section)| format::holds_symbols(elf, section))
        .filter_map(|(index, section)| Some((index, elf.symbols(section).ok()?)))
        .collect();
    let names = Names::new(elf, &tables);

    let text = &mut Vec::new();
    header(elf, text);
    let mut end = elf.header.class.header_size();
    let mut extents = FxHashMap::default();
    for (index, section) in elf.sections.iter().enumerate() {
        if index == 0 && *section == Section::default() {
            continue;
        }
        push_decimal("\n.section ", index, text);
        text.extend(b", ");
        write_name(&section.name, text);
        text.extend(b", ");
        push_named(section.kind, SECTION_KINDS, text);
        field("flags", section.flags, text);
        for (name, value) in [
            ("link", section.link.into()),
            ("info", section.info.into()),
            ("align", section.align),
            ("entry_size", section.entry_size),
        ] {
            match value {
                0 => {}
                1..0x10000 => {
                    text.extend(b", ");
                    text.extend(name.as_bytes());
                    push_decimal("=", value, text);
                }
                _ => field(name, value, text),
            }
        }
        field("address", section.address, text);
        field("size", section.size, text);
        if end.checked_next_multiple_of(section.align.max(1)) != Some(section.offset) {
            put!(text, ", offset={:#x}", section.offset);
        }
        if section.file_size() > 0 {
            end = end.max(section.offset + section.size);
        }
        names.hint(
            elf.header.names_section,
            &section.name,
            section.name_offset,
            text,
        );

        let is_plain = !supplied.contains(&index)
            && !tables.contains_key(&index)
            && section.kind != consts::SHT_STRTAB
            && !format::is_attributes(section);
        let twin = (is_plain && section.file_size() > 0).then(|| {
            *extents
                .entry((section.offset, section.size))
                .or_insert(index)
        });
        if let Some(twin) = twin.filter(|&twin| twin != index) {
            put!(text, ", same_as={twin}");
        } else if let Some(symbols) = tables.get(&index) {
            symbols
                .iter()
                .enumerate()
                .for_each(|(index, entry)| symbol(index, entry, section, &names, text));
        } else if names.derived.contains(&index) || supplied.contains(&index) {
        } else if section.kind == consts::SHT_STRTAB && section.bytes().ends_with(b"\0") {
            for string in section.bytes()[..section.bytes().len() - 1].split(|&byte| byte == 0) {
                text.extend(b"\n  .asciz ");
                write_string(string, text);
            }
        } else if !format::is_attributes(section) || attributes(cubin, index, text).is_none() {
            contents(section, text, out)?;
        }
        if text.len() >= TEXT_AT_A_TIME {
            out.write_all(text)?;
            text.clear();
        }
    }
    for segment in &elf.segments {
        text.extend(b"\n.segment ");
        push_named(segment.kind, SEGMENT_KINDS, text);
        for (name, value) in Segment::FIELDS.into_iter().zip(segment.values()).skip(1) {
            field(name, value, text);
        }
    }
    for stray in &elf.strays {
        put!(text, "\n.stray {:#x}", stray.offset);
        hex(&stray.data, text, out)?;
    }
    text.push(b'\n');
    Ok(out.write_all(text)?)
}

/// Appends `, name=value` unless the value is zero.
fn field(name: &str, value: u64, text: &mut Vec<u8>) {
    if value != 0 {
        text.extend(b", ");
        text.extend(name.as_bytes());
        text.extend(b"=0x");
        push_short_hex(value, text);
    }
}

fn header(elf: &Elf, text: &mut Vec<u8>) {
    let header = &elf.header;
    text.extend(b"\n// The rest of the file as it was laid out. Sizes and offsets follow the code when it changes.\n.elf ");
    push_named(header.kind, FILE_KINDS, text);
    if header.class == Class::Elf32 {
        text.extend(b", class=32");
    }
    put!(text, ", abi={}", header.abi_version);
    field("os_abi", header.os_abi.into(), text);
    field("version", header.version.into(), text);
    field(
        "flags",
        (header.flags & !(0xff << format::sm_shift(header))).into(),
        text,
    );
    field("entry", header.entry, text);
    field(
        "padding",
        header
            .padding
            .iter()
            .rev()
            .fold(0, |value, &byte| value << 8 | u64::from(byte)),
        text,
    );
    field("names", header.names_section.into(), text);
    field("section_table", header.section_table, text);
    field("segment_table", header.segment_table, text);
    for (name, size, usual) in [
        (
            "section_entry_size",
            header.section_entry_size,
            header.class.section_header_size(),
        ),
        (
            "segment_entry_size",
            header.segment_entry_size,
            header.class.segment_header_size(),
        ),
    ] {
        if u64::from(size) != usual {
            put!(text, ", {name}={size}");
        }
    }
    if elf.size != elf.content_end() {
        field("size", elf.size, text);
    }
    if let Some(checksum) = format::first_form_checksum(elf) {
        put!(
            text,
            "\n.second_form {checksum:#010x}  // dropped if anything else changes"
        );
    }
}

/// The sections whose contents follow from the functions.
fn supplied(cubin: &Cubin) -> FxHashSet<usize> {
    let descends = |&table: &usize| {
        let entries = cubin.elf.relocations(&cubin.elf.sections[table]);
        entries.is_ok_and(|entries| entries.is_sorted_by(|a, b| a.offset >= b.offset))
    };
    let parts = cubin.functions.iter().flat_map(|parts| {
        let attributes = parts
            .attributes
            .filter(|_| cubin.attributes(parts).is_some());
        [Some(parts.code), attributes, parts.constants]
            .into_iter()
            .flatten()
            .chain(parts.relocations.iter().copied().filter(descends))
    });
    parts.collect()
}

/// How the assembler will find the offsets of names.
struct Names<'e> {
    /// The string tables that are just the names in order of use.
    derived: FxHashSet<usize>,
    given: FxHashMap<usize, Strings<'e>>,
}

impl<'e> Names<'e> {
    fn new(elf: &'e Elf, tables: &FxHashMap<usize, Vec<Symbol>>) -> Self {
        let mut names = Names {
            derived: FxHashSet::default(),
            given: FxHashMap::default(),
        };
        let mut uses: FxHashMap<usize, Vec<(&[u8], u32)>> = FxHashMap::default();
        uses.insert(
            elf.header.names_section as usize,
            elf.sections
                .iter()
                .map(|section| (&*section.name, section.name_offset))
                .collect(),
        );
        for (section, symbols) in (0..elf.sections.len())
            .filter_map(|index| Some((&elf.sections[index], tables.get(&index)?)))
        {
            uses.entry(section.link as usize).or_default().extend(
                symbols
                    .iter()
                    .map(|symbol| (symbol.name, symbol.name_offset)),
            );
        }
        for (index, uses) in uses {
            let Some(table) = elf
                .sections
                .get(index)
                .filter(|table| table.kind == consts::SHT_STRTAB)
            else {
                continue;
            };
            let mut strings = Strings::new(&[]);
            let in_order = uses
                .into_iter()
                .all(|(name, offset)| strings.offset(name, None) == offset);
            if in_order
                && table
                    .bytes()
                    .strip_prefix(&*strings.bytes)
                    .is_some_and(|rest| rest.iter().all(|&byte| byte == 0))
            {
                names.derived.insert(index);
            } else {
                names.given.insert(index, Strings::new(table.bytes()));
            }
        }
        names
    }

    /// States the offset of a name where the first entry of its table is not the one.
    fn hint(&self, table: u32, name: &[u8], offset: u32, text: &mut Vec<u8>) {
        let table = table as usize;
        if !self.derived.contains(&table)
            && self
                .given
                .get(&table)
                .and_then(|strings| strings.find(name))
                != Some(offset)
        {
            put!(text, ", name_offset={offset:#x}");
        }
    }
}

fn symbol(index: usize, symbol: &Symbol, table: &Section, names: &Names, text: &mut Vec<u8>) {
    push_decimal("\n  .symbol ", index, text);
    text.extend(b", ");
    write_name(symbol.name, text);
    text.extend(b", ");
    push_named(symbol.kind, SYMBOL_KINDS, text);
    text.extend(b", ");
    push_named(symbol.binding, SYMBOL_BINDINGS, text);
    if symbol.section != 0 {
        push_decimal(", section=", symbol.section, text);
    }
    field("value", symbol.value, text);
    field("size", symbol.size, text);
    field("other", symbol.other.into(), text);
    names.hint(table.link, symbol.name, symbol.name_offset, text);
}

/// Writes an attribute section that no function holds. Counts that functions state are left out.
fn attributes(cubin: &Cubin, section: usize, text: &mut Vec<u8>) -> Option<()> {
    let records = attribute::read(cubin.elf.sections[section].bytes())?;
    let mut stated = FxHashSet::default();
    if index::file_attributes(&cubin.elf) == Some(section) {
        stated.extend(
            cubin
                .functions
                .iter()
                .filter_map(|parts| parts.symbol)
                .flat_map(|symbol| COUNTS.map(|id| (id, symbol as u32))),
        );
    }
    for record in records {
        attribute_head(record.id, record.format, record.bytes.is_empty(), text);
        match record.format {
            Format::Words
                if record.bytes.len() == 8 && stated.remove(&(record.id, record.first())) =>
            {
                push_decimal(", ", record.first(), text)
            }
            Format::Words => words(&record.bytes).for_each(|word| push_decimal(", ", word, text)),
            Format::Flag if record.first() == 0 => {}
            _ => put!(text, ", {:#x}", record.first()),
        }
    }
    Some(())
}

fn contents(section: &Section, text: &mut Vec<u8>, out: &mut dyn Write) -> Result<(), Error> {
    let bytes = section.bytes();
    if bytes.iter().all(|&byte| byte == 0) {
        if !bytes.is_empty() {
            put!(text, "\n  .zero {}", bytes.len());
        }
    } else if bytes.len() <= READABLE_BYTES && !format::is_second_form(section) {
        text.push(b'\n');
        data::write(bytes, text);
        text.pop();
    } else {
        hex(bytes, text, out)?;
    }
    Ok(())
}

fn hex(bytes: &[u8], text: &mut Vec<u8>, out: &mut dyn Write) -> Result<(), Error> {
    const LINE: usize = 48;
    for line in bytes.chunks(LINE) {
        let digit = |nibble: u8| nibble + if nibble < 10 { b'0' } else { b'a' - 10 };
        let mut digits = [[0; 2]; LINE];
        digits
            .iter_mut()
            .zip(line)
            .for_each(|(digits, byte)| *digits = [digit(byte >> 4), digit(byte & 15)]);
        text.extend(b"\n  .hex ");
        text.extend_from_slice(digits[..line.len()].as_flattened());
        if text.len() >= TEXT_AT_A_TIME {
            out.write_all(text)?;
            text.clear();
        }
    }
    Ok(())
}
