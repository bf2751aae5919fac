//! The last steps: the second form, the order of the sections, and the program headers.

use gpuasm_elf::{Elf, Section, Segment, consts};
use gpuasm_syntax::Result;

use super::editor::{Editor, INFO_LINK};
use super::error;
use crate::format::{self, is_relocations, is_second_form};

/// The bytes of the file. `second_form` is the checksum under which its second form is valid.
pub(super) fn finish(mut editor: Editor, second_form: Option<u32>) -> Result<Vec<u8>> {
    let count = editor.elf.sections.len();
    let mut order: Vec<usize> = (0..count).collect();
    if format::first_form_checksum(&editor.elf)
        .is_some_and(|checksum| Some(checksum) != second_form)
    {
        order.retain(|&index| !is_second_form(&editor.elf.sections[index]));
        let header = &mut editor.elf.header;
        if header.os_abi == format::OS_ABI_8 {
            header.flags = header.flags & !format::HAS_SECOND_FORM | format::CODE_ONLY;
        }
    }
    if count > editor.base.sections.len() {
        order.sort_by_key(|&index| rank(&editor.elf.sections[index], editor.target.sm()));
    }
    if !order.iter().copied().eq(0..count) {
        renumber(&mut editor, &order)?;
    }
    let mut elf = editor.elf;
    if editor.is_reshaped {
        lay_out(&mut elf, editor.target.sm())?;
    } else {
        elf.reflow().map_err(error)?;
    }
    elf.to_bytes().map_err(error)
}

fn has(section: &Section, flag: u32) -> bool {
    section.flags & u64::from(flag) != 0
}

/// Where ptxas puts a section, which keeps those that one program header covers together.
fn rank(section: &Section, sm: u32) -> u8 {
    match section {
        _ if !has(section, consts::SHF_ALLOC) => 0,
        _ if has(section, consts::SHF_EXECINSTR) => 2,
        _ if has(section, consts::SHF_WRITE) => 3 + u8::from(section.data.is_none()),
        _ if sm >= 90 && section.name.starts_with(b".nv.constant0.") => 5,
        _ => 1,
    }
}

/// Keeps the sections of `order`, in that order, and updates all that holds their numbers.
fn renumber(editor: &mut Editor, order: &[usize]) -> Result<()> {
    let mut numbers = vec![0; editor.elf.sections.len()];
    order
        .iter()
        .zip(0..)
        .for_each(|(&old, new)| numbers[old] = new);
    let moved = |old: u32| numbers.get(old as usize).copied().unwrap_or(old);
    for symbol in &mut editor.symbols {
        symbol.section = moved(symbol.section.into()) as u16;
    }
    editor.write_tables()?;

    let elf = &mut editor.elf;
    elf.sections = order
        .iter()
        .map(|&old| std::mem::take(&mut elf.sections[old]))
        .collect();
    for section in &mut elf.sections {
        section.link = moved(section.link);
        let belongs_to_code =
            section.name.starts_with(b".nv.") && !has(section, consts::SHF_EXECINSTR);
        if section.flags & INFO_LINK != 0 || is_relocations(section) || belongs_to_code {
            section.info = moved(section.info);
        }
    }
    let header = &mut elf.header;
    header.names_section = moved(header.names_section);
    // The top byte of the flags is the section of the note about the file, or all ones.
    if header.os_abi == format::OS_ABI_8 && header.flags >> 24 != 0xff {
        header.flags = moved(header.flags >> 24).min(0xff) << 24 | header.flags & 0xff_ffff;
    }
    editor.is_reshaped = true;
    Ok(())
}

/// Places all sections afresh, and covers them with program headers if the file has any.
fn lay_out(elf: &mut Elf, sm: u32) -> Result<()> {
    let has_segments = !std::mem::take(&mut elf.segments).is_empty();
    elf.lay_out().map_err(error)?;
    if !has_segments {
        return Ok(());
    }
    // Before sm_90 constants share a segment with the code.
    let read_only = if sm < 90 {
        consts::PF_R | consts::PF_X
    } else {
        consts::PF_R
    };
    let rights = |section: &Section| match section {
        _ if !has(section, consts::SHF_ALLOC) || is_second_form(section) => 0,
        _ if has(section, consts::SHF_WRITE) => consts::PF_R | consts::PF_W,
        _ if has(section, consts::SHF_EXECINSTR) => consts::PF_R | consts::PF_X,
        _ => read_only,
    };
    let segment = |kind, flags, offset, file_size, memory_size| Segment {
        kind,
        flags,
        offset,
        file_size,
        memory_size,
        align: 8,
        ..Segment::default()
    };
    let mut segments = Vec::new();
    for run in elf
        .sections
        .chunk_by(|a, b| rights(a) == rights(b))
        .filter(|run| rights(&run[0]) != 0)
    {
        let start = run[0].offset;
        let end = run
            .iter()
            .filter(|section| section.data.is_some())
            .map(|section| section.offset + section.size)
            .max()
            .unwrap_or(start);
        let append = |size: u64, section: &Section| {
            size.checked_next_multiple_of(section.align.max(1))
                .unwrap_or(size)
                .saturating_add(section.size)
        };
        let memory_size = run
            .iter()
            .filter(|section| section.data.is_none())
            .fold(end.saturating_sub(start), append);
        segments.push(segment(
            consts::PT_LOAD,
            rights(&run[0]),
            start,
            end.saturating_sub(start),
            memory_size,
        ));
    }
    let class = elf.header.class;
    let (table, size) = (
        elf.size,
        (segments.len() as u64 + 2) * class.segment_header_size(),
    );
    segments.insert(
        if sm < 90 { segments.len() } else { 0 },
        segment(consts::PT_LOAD, read_only, table, size, size),
    );
    segments.insert(0, segment(consts::PT_PHDR, read_only, table, size, size));
    (
        elf.segments,
        elf.header.segment_table,
        elf.header.segment_entry_size,
    ) = (segments, table, class.segment_header_size() as u16);
    Ok(())
}
