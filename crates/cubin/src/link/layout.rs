//! The last steps: the second form, and the order and places of the sections.

use gpuasm_elf::{Elf, consts};
use gpuasm_syntax::Result;
use gpuasm_syntax::limits::MAX_OUTPUT_BYTES;

use super::editor::{Editor, INFO_LINK};
use super::error;
use super::segments::{self, has, owner};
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
        order.sort_by_key(|&index| rank(&editor.elf, index));
    }
    if !order.iter().copied().eq(0..count) {
        renumber(&mut editor, &order)?;
    }
    let mut elf = editor.elf;
    if editor.is_reshaped {
        let has_segments = !std::mem::take(&mut elf.segments).is_empty();
        elf.lay_out().map_err(error)?;
        if has_segments {
            segments::add(&mut elf);
        }
    } else {
        elf.reflow().map_err(error)?;
    }
    if elf.size.max(elf.content_end()) > MAX_OUTPUT_BYTES as u64 {
        return Err(error("the output would pass the limit of 1 GiB"));
    }
    elf.to_bytes().map_err(error)
}

/// Where ptxas puts a section, which keeps those that one program header covers together. CUDA 4
/// puts those of each function together, and the file's own last.
fn rank(elf: &Elf, index: usize) -> (usize, u8) {
    let (section, is_fermi) = (
        &elf.sections[index],
        elf.header.abi_version <= format::FERMI_ABI,
    );
    let rank = match section {
        _ if !has(section, consts::SHF_ALLOC) => return (0, 0),
        _ if has(section, consts::SHF_EXECINSTR) => {
            if is_fermi {
                0
            } else {
                2
            }
        }
        _ if has(section, consts::SHF_WRITE) => 3 + u8::from(section.data.is_none()),
        _ if format::is_attributes(section) => {
            if section.info == 0 {
                5
            } else {
                2
            }
        }
        _ if format::sm(&elf.header) >= 90 && section.name.starts_with(b".nv.constant0.") => 5,
        _ => 1,
    };
    (owner(elf, index).unwrap_or(usize::MAX), rank)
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
