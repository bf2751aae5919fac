//! Placing the parts of a file.

use crate::{Elf, Error};

/// `offset` rounded up to `align`, where 0 means no alignment.
fn align_up(offset: u64, align: u64) -> Result<u64, Error> {
    offset
        .checked_next_multiple_of(align.max(1))
        .ok_or_else(too_large)
}

fn too_large() -> Error {
    Error::Invalid("an offset, size or alignment is too large".into())
}

/// A range of the file, before and after a reflow.
#[derive(Clone, Copy)]
struct Move {
    old: (u64, u64),
    new: (u64, u64),
}

impl Elf<'_> {
    /// Places the parts afresh: the header, the sections in order, the section headers and the
    /// program headers. Addresses and the contents of the program headers are left to the caller.
    pub fn lay_out(&mut self) -> Result<(), Error> {
        let class = self.header.class;
        let mut end = class.header_size();
        for section in self.sections.iter_mut().skip(1) {
            section.offset = align_up(end, section.align)?;
            if let Some(data) = &section.data {
                section.size = data.len() as u64;
                end = section
                    .offset
                    .checked_add(section.size)
                    .ok_or_else(too_large)?;
            }
        }
        self.header.section_table = align_up(end, class.word_size())?;
        end = self
            .header
            .section_table
            .checked_add(self.section_table_size())
            .ok_or_else(too_large)?;
        self.header.segment_table = if self.segments.is_empty() { 0 } else { end };
        self.strays.clear();
        self.size = self.content_end();
        Ok(())
    }

    /// Gives each section the size of its contents, and moves what follows it.
    ///
    /// The order of the parts, their alignment and the gaps that alignment does not explain are
    /// kept. Sections that covered the same bytes still do if their contents are still equal.
    /// Program headers keep covering the same parts. Addresses are not changed.
    pub fn reflow(&mut self) -> Result<(), Error> {
        if self
            .sections
            .iter()
            .all(|section| section.bytes().len() as u64 == section.file_size())
        {
            return Ok(());
        }
        let trailing = self.size.saturating_sub(self.content_end());
        let word = self.header.class.word_size();
        let tables = (self.section_table_size(), self.segment_table_size());

        // Each part: its offset, old size, new size, alignment and contents.
        let mut parts: Vec<(&mut u64, u64, u64, u64, &[u8])> = Vec::new();
        for section in self.sections.iter_mut().skip(1) {
            let old_size = section.file_size();
            let data = section.data.as_deref().unwrap_or_default();
            if section.data.is_some() {
                section.size = data.len() as u64;
            }
            parts.push((
                &mut section.offset,
                old_size,
                data.len() as u64,
                section.align,
                data,
            ));
        }
        parts.push((
            &mut self.header.section_table,
            tables.0,
            tables.0,
            word,
            &[],
        ));
        parts.push((
            &mut self.header.segment_table,
            tables.1,
            tables.1,
            word,
            &[],
        ));
        for stray in &mut self.strays {
            let size = stray.data.len() as u64;
            parts.push((&mut stray.offset, size, size, 1, &stray.data));
        }
        parts.retain(|part| *part.0 != 0);
        parts.sort_by_key(|part| (*part.0, part.1));

        let start = self.header.class.header_size();
        let (mut old_end, mut new_end) = (start, start);
        let mut moves: Vec<Move> = Vec::with_capacity(parts.len());
        let mut previous: &[u8] = &[];
        for (offset, old_size, new_size, align, data) in parts {
            let old = (*offset, offset.checked_add(old_size).ok_or_else(too_large)?);
            *offset = match moves.last() {
                Some(twin) if twin.old == old && old_size > 0 && previous == data => twin.new.0,
                _ => {
                    let gap = old.0.saturating_sub(align_up(old_end, align)?);
                    align_up(new_end.checked_add(gap).ok_or_else(too_large)?, align)?
                }
            };
            let new = (*offset, offset.checked_add(new_size).ok_or_else(too_large)?);
            (old_end, new_end) = (old_end.max(old.1), new_end.max(new.1));
            moves.push(Move { old, new });
            previous = data;
        }

        for segment in &mut self.segments {
            let end = segment.offset.saturating_add(segment.file_size);
            let offset = moved_start(&moves, segment.offset);
            let file_size = if segment.file_size == 0 {
                0
            } else {
                moved_end(&moves, end).saturating_sub(offset)
            };
            segment.memory_size = segment
                .memory_size
                .wrapping_add(file_size)
                .wrapping_sub(segment.file_size);
            (segment.offset, segment.file_size) = (offset, file_size);
        }
        self.size = new_end.saturating_add(trailing);
        Ok(())
    }
}

/// Where a range that started at `offset` starts now.
fn moved_start(moves: &[Move], offset: u64) -> u64 {
    match moves[..moves.partition_point(|part| part.old.0 <= offset)].last() {
        Some(part) if offset < part.old.1 || offset == part.old.0 => {
            part.new.0.saturating_add(offset - part.old.0)
        }
        _ => moved_end(moves, offset),
    }
}

/// Where a range that ended at `offset` ends now.
fn moved_end(moves: &[Move], offset: u64) -> u64 {
    match moves[..moves.partition_point(|part| part.old.0 < offset)].last() {
        Some(part) => part.new.1.wrapping_add(offset).wrapping_sub(part.old.1),
        None => offset,
    }
}
