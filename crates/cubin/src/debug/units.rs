//! `.debug_info`: where each compilation unit says that its line table starts.

use super::lines::Rewritten;
use super::{Reader, store};

const STMT_LIST: u64 = 0x10;

/// Points each unit at the new place of its line table.
pub fn follow_lines(data: &mut [u8], abbreviations: &[u8], lines: &Rewritten) -> Option<()> {
    let original = data.to_vec();
    let mut units = Reader::new(&original);
    while units.at < original.len() {
        let (offset_size, mut unit) = units.unit()?;
        unit.number(2).filter(|version| (2..=4).contains(version))?;
        let mut layout = Reader {
            bytes: abbreviations,
            at: unit.number(offset_size)?.try_into().ok()?,
        };
        let address_size = unit.number(1)?;
        // The unit's own entry comes first, and so does its abbreviation.
        (layout.unsigned()? == unit.unsigned()?).then_some(())?;
        layout.unsigned()?;
        layout.byte()?;
        while let (attribute @ 1.., form) = (layout.unsigned()?, layout.unsigned()?) {
            let at = unit.at;
            let size = match form {
                0x01 => address_size,
                0x0b | 0x0c => 1,
                0x05 => 2,
                0x06 => 4,
                0x07 => 8,
                0x0e | 0x17 => offset_size as u64,
                0x08 => unit.string().map(|_| 0)?,
                0x0d | 0x0f => unit.unsigned().map(|_| 0)?,
                _ => return None,
            };
            let value = unit.number(usize::try_from(size).ok().filter(|&size| size <= 8)?)?;
            if attribute == STMT_LIST {
                store(data, at, size as usize, lines.position(value))?;
                break;
            }
        }
    }
    Some(())
}
