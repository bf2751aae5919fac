//! Line tables: `.debug_line` for the source, `.nv_debug_line_sass` for the PTX.

use super::{Addresses, Position, Reader, Visitor, store};

const EXTENDED: u8 = 0;
const COPY: u8 = 1;
const ADVANCE_PC: u8 = 2;
const ADVANCE_LINE: u8 = 3;
const SET_FILE: u8 = 4;
const CONST_ADD_PC: u8 = 8;
const FIXED_ADVANCE_PC: u8 = 9;
const END_SEQUENCE: u8 = 1;
const SET_ADDRESS: u8 = 2;

/// A section of line tables after the move. Its instructions may have changed their length.
#[derive(Default)]
pub struct Rewritten {
    pub data: Vec<u8>,
    /// Where each unit used to start.
    pub units: Vec<u64>,
    /// Old and new positions, after each instruction that was replaced.
    shifts: Vec<(u64, u64)>,
}

impl Rewritten {
    /// Where the byte that was at `old` is now.
    pub fn position(&self, old: u64) -> u64 {
        let before = self.shifts[..self.shifts.partition_point(|shift| shift.0 <= old)].last();
        before.map_or(old, |shift| shift.1.wrapping_add(old - shift.0))
    }
}

struct Header<'a> {
    code_unit: u64,
    line_base: i8,
    line_range: u8,
    /// The operand counts of the standard opcodes, from 1 on.
    operands: &'a [u8],
    files: Vec<&'a [u8]>,
}

/// Reads the header of a unit and leaves `reader` at its first instruction.
fn header<'a>(reader: &mut Reader<'a>, offset_size: usize) -> Option<Header<'a>> {
    let version = reader.number(2)?;
    reader.take(if version >= 5 { 2 } else { 0 })?;
    let length = reader.number(offset_size)?;
    let mut reader = Reader::new(reader.take(length)?);
    let code_unit = reader.number(1)?;
    reader.take(if version >= 4 { 2 } else { 1 })?;
    let (line_base, line_range) = (
        reader.byte()? as i8,
        reader.byte().filter(|&range| range > 0)?,
    );
    let opcodes = reader.byte()?.checked_sub(1)?;
    let operands = reader.take(opcodes.into())?;
    let mut files = vec![&[][..]];
    if version < 5 {
        while !reader.string()?.is_empty() {}
        while let file @ [_, ..] = reader.string()? {
            files.push(file);
            (0..3).try_for_each(|_| reader.unsigned().map(drop))?;
        }
    }
    Some(Header {
        code_unit,
        line_base,
        line_range,
        operands,
        files,
    })
}

/// Rewrites a section. Rows are shown to the visitor if the section `is_source`.
pub fn walk(
    data: &[u8],
    addresses: &Addresses,
    is_source: bool,
    visitor: &mut impl Visitor,
) -> Option<Rewritten> {
    let mut out = Rewritten::default();
    let mut units = Reader::new(data);
    while units.at < data.len() {
        let start = units.at;
        out.units.push(start as u64);
        let (offset_size, mut reader) = units.unit()?;
        let contents = out.data.len() + reader.at - start;
        let mut header = header(&mut reader, offset_size)?;
        if !is_source {
            header.files.clear();
        }
        out.data.extend_from_slice(&data[start..reader.at]);
        program(&mut reader, &header, addresses, visitor, &mut out)?;
        let length = out.data.len() - contents;
        store(
            &mut out.data,
            contents - offset_size,
            offset_size,
            length as u64,
        )?;
    }
    Some(out)
}

fn program(
    reader: &mut Reader,
    header: &Header,
    addresses: &Addresses,
    visitor: &mut impl Visitor,
    out: &mut Rewritten,
) -> Option<()> {
    let first_special = header.operands.len() as u8 + 1;
    let (mut position, mut file, mut line) = (None::<Position>, 1, 1u64);
    while let Some(opcode) = reader.byte() {
        let start = reader.at - 1;
        let (mut steps, unit) = (0, header.code_unit);
        // A special opcode does what this one does, after it has advanced.
        let mut row_alone = None;
        match opcode {
            _ if opcode >= first_special => {
                let special = opcode - first_special;
                steps = (special / header.line_range).into();
                line = line.wrapping_add_signed(
                    i64::from(header.line_base) + i64::from(special % header.line_range),
                );
                row_alone = Some(first_special + special % header.line_range);
            }
            EXTENDED => {
                let length = reader.unsigned()?;
                let operand = reader.at + 1;
                match reader.take(length)?.first() {
                    Some(&END_SEQUENCE) => (position, file, line) = (None, 1, 1),
                    Some(&SET_ADDRESS) => {
                        position = addresses
                            .get(&operand)
                            .map(|&address| Position::new(address, visitor))
                    }
                    _ => {}
                }
            }
            ADVANCE_PC => steps = reader.unsigned()?,
            CONST_ADD_PC => steps = ((u8::MAX - first_special) / header.line_range).into(),
            FIXED_ADVANCE_PC if unit == 1 => steps = reader.number(2)?,
            FIXED_ADVANCE_PC => return None,
            ADVANCE_LINE => line = line.wrapping_add_signed(reader.signed()?),
            SET_FILE => file = reader.unsigned()?,
            _ => (0..header.operands[usize::from(opcode) - 1])
                .try_for_each(|_| reader.unsigned().map(drop))?,
        }
        let new_steps = match &mut position {
            Some(position) if steps > 0 => position.advance(steps, unit, visitor)?,
            _ => steps,
        };
        if new_steps == steps {
            out.data.extend_from_slice(&reader.bytes[start..reader.at]);
        } else {
            out.data.push(ADVANCE_PC);
            push_unsigned(new_steps, &mut out.data);
            out.data.extend(row_alone);
            out.shifts.push((reader.at as u64, out.data.len() as u64));
        }
        if let (true, Some(position), Some(file)) = (
            opcode == COPY || row_alone.is_some(),
            &position,
            header.files.get(file as usize),
        ) {
            visitor.source_line(position.old, file, line);
        }
    }
    Some(())
}

fn push_unsigned(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}
