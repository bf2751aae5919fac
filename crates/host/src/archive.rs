//! Growing a member of a static archive.

use std::ops::Range;

use object::archive::{Header, MAGIC};
use object::pod;
use object::read::archive::{ArchiveFile, ArchiveKind};

use crate::{Result, no_room};

const HEADER_SIZE: usize = size_of::<Header>();

/// Puts `data` in the place of the member whose bytes are `old`.
pub(super) fn replace_member(
    archive: &mut Vec<u8>,
    old: Range<usize>,
    mut data: Vec<u8>,
) -> Result<()> {
    // The width of the offsets in the table of symbols, which is the first member.
    let width = match ArchiveFile::parse(&archive[..])?.kind() {
        ArchiveKind::Gnu | ArchiveKind::Unknown => 4,
        ArchiveKind::Gnu64 => 8,
        _ => return Err(no_room("that is done only in GNU archives")),
    };
    let header = pod::from_bytes_mut::<Header>(&mut archive[old.start - HEADER_SIZE..]);
    let (header, _) = header.map_err(|()| no_room("the archive is damaged"))?;
    let size = format!("{:<10}", data.len()).into_bytes();
    header.size = size
        .try_into()
        .map_err(|_| no_room("the object would be too large"))?;

    // Members start at even offsets.
    data.resize(data.len().next_multiple_of(2), b'\n');
    let old_end = old.end.next_multiple_of(2).min(archive.len());
    let new_end = old.start + data.len();
    archive.splice(old.start..old_end, data);

    let first = &mut archive[MAGIC.len()..];
    if !first.starts_with(b"/ ") && !first.starts_with(b"/SYM64/") {
        return Ok(());
    }
    let read = |field: &[u8]| {
        field
            .iter()
            .fold(0, |sum, &byte| sum << 8 | u64::from(byte))
    };
    let mut fields = first[HEADER_SIZE..].chunks_exact_mut(width);
    let count = fields.next().map_or(0, |field| read(field));
    for field in fields.take(count as usize) {
        if let Some(past) = read(field).checked_sub(old_end as u64) {
            let offset = past.saturating_add(new_end as u64).to_be_bytes();
            let (excess, offset) = offset.split_at(8 - width);
            if read(excess) != 0 {
                return Err(no_room("the archive would be too large"));
            }
            field.copy_from_slice(offset);
        }
    }
    Ok(())
}
