//! Growing a member of a static archive.

use std::ops::Range;

use object::archive::{Header, MAGIC};
use object::pod;
use object::read::archive::{ArchiveFile, ArchiveKind};

use crate::{Patched, Result, no_room};

const HEADER_SIZE: usize = size_of::<Header>();

/// Puts `data` in the place of the member whose bytes are `old`.
pub(super) fn replace_member(
    out: &mut Patched,
    old: Range<usize>,
    mut data: Vec<u8>,
) -> Result<()> {
    let archive = out.old();
    // The width of the offsets in the table of symbols, which is the first member.
    let width = match ArchiveFile::parse(archive)?.kind() {
        ArchiveKind::Gnu | ArchiveKind::Unknown => 4,
        ArchiveKind::Gnu64 => 8,
        _ => return Err(no_room("that is done only in GNU archives")),
    };
    let start = old.start - HEADER_SIZE;
    let mut header_bytes = archive[start..old.start].to_vec();
    let header = pod::from_bytes_mut::<Header>(&mut header_bytes);
    let (header, _) = header.map_err(|()| no_room("the archive is damaged"))?;
    let size = format!("{:<10}", data.len()).into_bytes();
    header.size = size
        .try_into()
        .map_err(|_| no_room("the object would be too large"))?;

    // Members start at even offsets.
    data.resize(data.len().next_multiple_of(2), b'\n');
    let old_end = old.end.next_multiple_of(2).min(archive.len());
    let new_end = old.start + data.len();
    out.replace(start..old.start, header_bytes)?;
    out.replace(old.start..old_end, data)?;

    let first = &archive[MAGIC.len()..start];
    if !first.starts_with(b"/ ") && !first.starts_with(b"/SYM64/") {
        return Ok(());
    }
    let read = |field: &[u8]| {
        field
            .iter()
            .fold(0, |sum, &byte| sum << 8 | u64::from(byte))
    };
    let fields = first.get(HEADER_SIZE..).unwrap_or_default();
    let count = fields.get(..width).map_or(0, read);
    let room = fields.len().saturating_sub(width);
    let size = (count as usize).saturating_mul(width).min(room);
    if size == 0 {
        return Ok(());
    }
    let table_start = MAGIC.len() + HEADER_SIZE + width;
    let mut table = out.take(table_start..table_start + size);
    for field in table.chunks_exact_mut(width) {
        if let Some(past) = read(field).checked_sub(old_end as u64) {
            let offset = past.saturating_add(new_end as u64).to_be_bytes();
            let (excess, offset) = offset.split_at(8 - width);
            if read(excess) != 0 {
                return Err(no_room("the archive would be too large"));
            }
            field.copy_from_slice(offset);
        }
    }
    out.replace(table_start..table_start + size, table)
}
