//! Growing the GPU code of an executable or shared library.
//!
//! Nothing in a linked file can shift, so the section goes into a new segment after all others,
//! together with the program headers, which have no room for one more where they are. The
//! wrappers are pointed at it. The old bytes stay, for code that reaches them some other way.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use gpuasm_elf::{Class, Elf, Segment, consts};
use gpuasm_syntax::limits::MAX_OUTPUT_BYTES;

use crate::{Embedding, Move, NewSection, Patched, Result, WRAPPER_POINTER, no_room};

/// The largest page size of the systems that CUDA and ROCm run on.
const PAGE_SIZE: u64 = 0x1_0000;

/// The segment that an earlier patch added, if there is one.
pub(super) fn added_segment(elf: &Elf, embedding: &Embedding) -> Option<usize> {
    let (_, modules) = elf.section_named(embedding.section)?;
    elf.segments.iter().position(|segment| {
        segment.kind == consts::PT_LOAD
            && segment.offset == elf.header.segment_table
            && segment.offset.checked_add(table_room(elf, embedding)) == Some(modules.offset)
            && segment.offset.checked_add(segment.file_size) == Some(elf.size)
    })
}

/// The bytes of the added segment before the section.
fn table_room(elf: &Elf, embedding: &Embedding) -> u64 {
    elf.segment_table_size()
        .next_multiple_of(embedding.alignment)
}

pub(super) fn replace_section<'a>(
    file: &'a [u8],
    mut elf: Elf,
    new: NewSection<'a>,
    embedding: &Embedding,
) -> Result<Patched<'a>> {
    if elf.header.class != Class::Elf64 {
        return Err(no_room("that is done only in 64-bit files"));
    }
    let index = new.index_in(&elf)?;
    let old = elf.sections[index].header();
    let segment = match added_segment(&elf, embedding) {
        Some(segment) => segment,
        None => add_segment(&mut elf)?,
    };
    let table_size = table_room(&elf, embedding);
    let segment = &mut elf.segments[segment];
    segment.file_size = table_size + new.size;
    segment.memory_size = segment.file_size;
    let start = segment.offset as usize;
    let (offset, address) = (segment.offset + table_size, segment.address + table_size);

    let old_address = |offset: u64| old.address.wrapping_add(offset);
    let addresses = new
        .moves
        .iter()
        .map(|(&old, new)| (old_address(old), address + new.offset));
    let redirected = redirect_wrappers(&mut elf, &addresses.collect(), embedding)?;
    let is_stranded =
        |(&old, new): (&u64, &Move)| new.is_changed && !redirected.contains(&old_address(old));
    if new.moves.iter().any(is_stranded) {
        return Err(no_room(format!(
            "the program reaches it through no wrapper in {}",
            embedding.wrapper_section
        )));
    }

    let section = &mut elf.sections[index];
    (section.offset, section.address, section.size) = (offset, address, new.size);

    let mut out = Patched::new(file);
    let mut overwrite = |offset: u64, bytes: Vec<u8>| {
        out.replace(offset as usize..offset as usize + bytes.len(), bytes)
    };
    overwrite(0, elf.file_header()?)?;
    overwrite(elf.header.section_table, elf.section_headers()?)?;
    for section in &elf.sections {
        if let Some(Cow::Owned(bytes)) = &section.data
            && !bytes.is_empty()
        {
            overwrite(section.offset, bytes.clone())?;
        }
    }
    let kept = start.min(file.len());
    let mut table = elf.segment_headers()?;
    table.resize(table_size as usize, 0);
    let before = [vec![0; start - kept], table].map(Cow::Owned);
    out.splice(
        kept..file.len(),
        before.into_iter().chain(new.pieces).collect(),
    )?;
    Ok(out)
}

/// Adds an empty read-only segment at the end of the file, and moves the program headers into it.
fn add_segment(elf: &mut Elf) -> Result<usize> {
    let loads = || {
        elf.segments
            .iter()
            .filter(|segment| segment.kind == consts::PT_LOAD)
    };
    let first = loads()
        .next()
        .ok_or_else(|| no_room("the file has no segments"))?;
    let end = loads()
        .map(|load| load.address.saturating_add(load.memory_size))
        .max();
    let end = end.filter(|&end| end < 1 << 47 && first.offset <= first.address);
    let end = end.ok_or_else(|| no_room("the file's segments are damaged"))?;

    let mut offset = elf.size.next_multiple_of(PAGE_SIZE);
    let mut address = end.next_multiple_of(PAGE_SIZE);
    let is_program = elf.header.kind == consts::ET_EXEC
        || elf
            .segments
            .iter()
            .any(|segment| segment.kind == consts::PT_INTERP);
    if is_program {
        // Linux before 5.18 looks for a program's headers at their offset from its first segment.
        let base = first.address - first.offset;
        offset = offset.max(address - base).next_multiple_of(PAGE_SIZE);
        address = base + offset;
        if offset - elf.size > MAX_OUTPUT_BYTES as u64 {
            return Err(no_room(
                "the program's static data would make the file too large",
            ));
        }
    }

    // Loadable segments stand in the order of their addresses.
    let last_load = elf
        .segments
        .iter()
        .rposition(|segment| segment.kind == consts::PT_LOAD);
    let index = last_load.map_or(0, |last| last + 1);
    let segment = Segment {
        kind: consts::PT_LOAD,
        flags: consts::PF_R,
        offset,
        address,
        physical_address: address,
        align: first.align.min(PAGE_SIZE),
        ..Segment::default()
    };
    elf.segments.insert(index, segment);
    elf.header.segment_table = offset;
    let size = elf.segment_table_size();
    for table in elf
        .segments
        .iter_mut()
        .filter(|segment| segment.kind == consts::PT_PHDR)
    {
        (table.offset, table.address, table.physical_address) = (offset, address, address);
        (table.file_size, table.memory_size) = (size, size);
    }
    Ok(index)
}

/// Points the wrappers at the new `addresses`, and returns the old addresses that one pointed at.
///
/// A pointer stands in the wrapper itself, in the addend of a dynamic relocation, or in both.
fn redirect_wrappers(
    elf: &mut Elf,
    addresses: &BTreeMap<u64, u64>,
    embedding: &Embedding,
) -> Result<BTreeSet<u64>> {
    let mut redirected = BTreeSet::new();
    let Some((index, section)) = elf.section_named(embedding.wrapper_section) else {
        return Ok(redirected);
    };
    let mut wrappers = section.bytes().to_vec();
    let mut pointers = BTreeSet::new();
    let (words, _) = wrappers.as_chunks_mut::<WRAPPER_POINTER>();
    for at in 1..words.len() {
        if words[at - 1].starts_with(&embedding.wrapper_magic) {
            pointers.insert(section.address.wrapping_add((at * WRAPPER_POINTER) as u64));
            let old = u64::from_le_bytes(words[at]);
            if let Some(new) = addresses.get(&old) {
                words[at] = new.to_le_bytes();
                redirected.insert(old);
            }
        }
    }
    elf.sections[index].data = Some(wrappers.into());

    for index in 0..elf.sections.len() {
        let section = &elf.sections[index];
        if section.kind != consts::SHT_RELA || section.flags & u64::from(consts::SHF_ALLOC) == 0 {
            continue;
        }
        let mut table = Vec::with_capacity(section.bytes().len());
        for mut relocation in elf.relocations(section)? {
            let old = relocation.addend.unwrap_or_default() as u64;
            if relocation.symbol == 0
                && pointers.contains(&relocation.offset)
                && let Some(&new) = addresses.get(&old)
            {
                relocation.addend = Some(new as i64);
                redirected.insert(old);
            }
            relocation.write(elf.header.class, &mut table)?;
        }
        elf.sections[index].data = Some(table.into());
    }
    Ok(redirected)
}
