//! `.debug_frame`: the range and the steps of each frame description.

use gpuasm_elf::Class;

use super::{Address, Addresses, Position, Reader, Visitor, store};

/// Rewrites the section in place.
pub fn walk(
    data: &mut [u8],
    addresses: &Addresses,
    class: Class,
    visitor: &mut impl Visitor,
) -> Option<()> {
    let original = data.to_vec();
    let mut reader = Reader::new(&original);
    let address_size = class.word_size() as usize;
    // ptxas writes each common entry right before the description that uses it.
    let mut code_unit = 0;
    while reader.at < original.len() {
        let (offset_size, mut entry) = reader.unit()?;
        let Some(id) = entry.take(offset_size as u64) else {
            continue;
        };
        if id.iter().all(|&byte| byte == 0xff) {
            let version = entry.byte()?;
            entry.string()?;
            entry.take(if version >= 4 { 2 } else { 0 })?;
            code_unit = entry.unsigned()?;
        } else if let Some(&start) = addresses.get(&entry.at) {
            entry.number(address_size)?;
            let mut position = Position::new(start, visitor);
            let (at, size) = (entry.at, entry.number(address_size)?);
            let end = visitor.moved(Address {
                offset: start.offset.checked_add(size)?,
                ..start
            });
            store(data, at, address_size, end.saturating_sub(position.new))?;
            while let Some(opcode) = entry.byte() {
                let at = entry.at;
                match opcode {
                    // DW_CFA_advance_loc, and its forms with an operand of 1, 2 and 4 bytes.
                    0x40..0x80 => {
                        let steps = position.advance((opcode & 0x3f).into(), code_unit, visitor)?;
                        data[at - 1] =
                            0x40 | u8::try_from(steps).ok().filter(|&steps| steps < 0x40)?;
                    }
                    2..=4 => {
                        let size = 1 << (opcode - 2);
                        store(
                            data,
                            at,
                            size,
                            position.advance(entry.number(size)?, code_unit, visitor)?,
                        )?;
                    }
                    _ => skip_operands(opcode, &mut entry)?,
                }
            }
        }
    }
    Some(())
}

/// Skips the operands of an instruction that holds no code address.
fn skip_operands(opcode: u8, entry: &mut Reader) -> Option<()> {
    let (numbers, has_block) = match opcode {
        0x00 | 0x0a | 0x0b | 0xc0.. => (0, false),
        0x06..=0x08 | 0x0d | 0x0e | 0x13 | 0x80.. => (1, false),
        0x05 | 0x09 | 0x0c | 0x11 | 0x12 | 0x14 | 0x15 => (2, false),
        0x0f => (0, true),
        0x10 | 0x16 => (1, true),
        _ => return None,
    };
    for _ in 0..numbers {
        entry.unsigned()?;
    }
    if has_block {
        let size = entry.unsigned()?;
        entry.take(size)?;
    }
    Some(())
}
