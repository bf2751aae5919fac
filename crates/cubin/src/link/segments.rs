//! The program headers of a file that is laid out afresh.

use gpuasm_elf::{Elf, Section, Segment, consts};

use crate::format::index::SYMBOL_BITS;
use crate::format::{self, is_second_form};

/// In ABI version 4, a segment of one function. Its flags hold the function's symbol.
const OF_FUNCTION: u32 = 0x6000_0000;
const SYMBOL_SHIFT: u32 = 8;

pub(super) fn has(section: &Section, flag: u32) -> bool {
    section.flags & u64::from(flag) != 0
}

/// In ABI version 4, the code section that section `index` is loaded with.
pub(super) fn owner(elf: &Elf, index: usize) -> Option<usize> {
    let is_code = |index: &usize| {
        elf.sections
            .get(*index)
            .is_some_and(|code| has(code, consts::SHF_EXECINSTR))
    };
    let section = &elf.sections[index];
    let is_grouped = elf.header.abi_version <= format::FERMI_ABI && has(section, consts::SHF_ALLOC);
    [index, section.info as usize]
        .into_iter()
        .find(is_code)
        .filter(|_| is_grouped)
}

/// A segment that covers `run`.
fn covering(run: &[&Section], kind: u32, flags: u32, align: u64) -> Segment {
    let start = run[0].offset;
    let stored = run.iter().filter(|section| section.data.is_some());
    let end = stored.map(|section| section.offset + section.size).max();
    let file_size = end.map_or(0, |end| end.saturating_sub(start));
    let append = |size: u64, section: &&Section| {
        size.checked_next_multiple_of(section.align.max(1))
            .unwrap_or(size)
            .saturating_add(section.size)
    };
    let empty = run.iter().filter(|section| section.data.is_none());
    Segment {
        kind,
        flags,
        offset: start,
        file_size,
        memory_size: empty.fold(file_size, append),
        align,
        ..Segment::default()
    }
}

/// Covers the sections of a file that has no program headers yet, and puts those at its end.
pub(super) fn add(elf: &mut Elf) {
    let (sm, class) = (format::sm(&elf.header), elf.header.class);
    let is_fermi = elf.header.abi_version <= format::FERMI_ABI;
    let align = if is_fermi { 4 } else { class.word_size() };
    // Before sm_90 constants share a segment with the code.
    let read_only = consts::PF_R | if sm < 90 { consts::PF_X } else { 0 };
    let kind_and_flags = |index: usize| {
        let rights = match &elf.sections[index] {
            section if !has(section, consts::SHF_ALLOC) || is_second_form(section) => return None,
            section if format::is_attributes(section) && section.info == 0 => return None,
            section if has(section, consts::SHF_WRITE) => consts::PF_R | consts::PF_W,
            section if has(section, consts::SHF_EXECINSTR) => consts::PF_R | consts::PF_X,
            _ => read_only,
        };
        Some(owner(elf, index).map_or((consts::PT_LOAD, rights), |code| {
            let symbol = elf.sections[code].info & ((1 << SYMBOL_BITS) - 1);
            (OF_FUNCTION, symbol << SYMBOL_SHIFT | rights)
        }))
    };
    let indices: Vec<_> = (0..elf.sections.len()).collect();
    let runs = indices.chunk_by(|&a, &b| kind_and_flags(a) == kind_and_flags(b));
    let mut segments: Vec<_> = runs
        .filter_map(|run| {
            let (kind, flags) = kind_and_flags(run[0])?;
            let run: Vec<_> = run.iter().map(|&index| &elf.sections[index]).collect();
            Some(covering(&run, kind, flags, align))
        })
        .collect();

    let count = segments.len() as u64 + if is_fermi { 1 } else { 2 };
    let size = count * class.segment_header_size();
    let table = |kind| Segment {
        kind,
        flags: read_only,
        offset: elf.size,
        file_size: size,
        memory_size: size,
        align,
        ..Segment::default()
    };
    if !is_fermi {
        segments.insert(
            if sm < 90 { segments.len() } else { 0 },
            table(consts::PT_LOAD),
        );
    }
    segments.insert(0, table(consts::PT_PHDR));
    elf.segments = segments;
    elf.header.segment_table = elf.size;
    elf.header.segment_entry_size = class.segment_header_size() as u16;
}
