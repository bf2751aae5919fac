//! The code addresses outside a function's own sections: relocations and debug information.
//!
//! One walk serves two ends. The disassembler uses it to learn which addresses need a label, and
//! the assembler to rewrite them once it knows where those labels went.

mod frame;
mod lines;
mod units;

use gpuasm_elf::{Elf, Relocation, Symbol, consts};
use rustc_hash::FxHashMap;

use crate::format::index::Parts;
use crate::format::{is_relocations, is_second_form};

/// An offset in a code section.
#[derive(Debug, Clone, Copy)]
pub struct Address {
    pub section: usize,
    pub offset: u64,
}

/// Is shown each code address.
pub trait Visitor {
    /// The offset that takes the place of `address`.
    fn moved(&mut self, address: Address) -> u64;

    /// Says that the code from `address` on was compiled from this line.
    fn source_line(&mut self, _address: Address, _file: &[u8], _line: u64) {}
}

/// The code addresses that relocations put into a section, by position.
type Addresses = FxHashMap<usize, Address>;

/// Shows each code address to `visitor`. Returns the sections whose contents change as a result,
/// or says what could not be understood.
pub fn walk(
    elf: &Elf,
    symbols: &[Symbol],
    functions: &[Parts],
    visitor: &mut impl Visitor,
) -> Result<Vec<(usize, Vec<u8>)>, String> {
    let is_code = |section: usize| {
        functions
            .binary_search_by_key(&section, |parts| parts.code)
            .is_ok()
    };
    let mut tables: FxHashMap<usize, Vec<(usize, Vec<Relocation>)>> = FxHashMap::default();
    for (index, section) in elf.sections.iter().enumerate() {
        if is_relocations(section) && !is_code(section.info as usize) {
            let relocations = elf
                .relocations(section)
                .map_err(|error| error.to_string())?;
            tables
                .entry(section.info as usize)
                .or_default()
                .push((index, relocations));
        }
    }
    let code_symbol = |relocation: &Relocation| {
        symbols
            .get(relocation.symbol as usize)
            .filter(|symbol| is_code(symbol.section.into()))
    };

    let (mut changed, mut moved_lines) = (Vec::new(), None);
    for (index, section) in elf
        .sections
        .iter()
        .enumerate()
        .filter(|(_, section)| !is_second_form(section))
    {
        let mut tables = tables.remove(&index).unwrap_or_default();
        let holds_ranges = *section.name == *b".nv_debug_info_reg_sass";
        if !holds_ranges
            && !tables
                .iter()
                .flat_map(|table| &table.1)
                .any(|entry| code_symbol(entry).is_some())
        {
            continue;
        }
        let unreadable = || {
            format!(
                "{} is in a form that gpuasm cannot update",
                section.name.escape_ascii()
            )
        };
        let mut data = section.bytes().to_vec();
        let mut addresses = Addresses::default();
        for relocation in tables.iter_mut().flat_map(|table| &mut table.1) {
            if let Some(symbol) = code_symbol(relocation) {
                relocate(relocation, symbol, &mut data, &mut addresses, visitor)
                    .ok_or_else(unreadable)?;
            }
        }
        match &*section.name {
            b".debug_frame" => frame::walk(&mut data, &addresses, elf.header.class, visitor)
                .ok_or_else(unreadable)?,
            b".debug_line" | b".nv_debug_line_sass" => {
                let is_source = *section.name == *b".debug_line";
                let mut rewritten =
                    lines::walk(&data, &addresses, is_source, visitor).ok_or_else(unreadable)?;
                for relocation in tables.iter_mut().flat_map(|table| &mut table.1) {
                    relocation.offset = rewritten.position(relocation.offset);
                }
                let units_moved = rewritten
                    .units
                    .iter()
                    .any(|&unit| rewritten.position(unit) != unit);
                data = std::mem::take(&mut rewritten.data);
                if is_source && units_moved {
                    moved_lines = Some(rewritten);
                }
            }
            _ if holds_ranges => {
                register_ranges(&mut data, symbols, visitor).ok_or_else(unreadable)?
            }
            _ => {}
        }
        for (table, relocations) in tables {
            let mut bytes = Vec::new();
            relocations
                .iter()
                .try_for_each(|entry| entry.write(elf.header.class, &mut bytes))
                .map_err(|error| error.to_string())?;
            changed.push((table, bytes));
        }
        changed.push((index, data));
    }
    // A file that was linked from several has a line table for each.
    if let (Some(lines), Some((index, info))) = (moved_lines, elf.section_named(".debug_info")) {
        let relocated = changed.iter().position(|entry| entry.0 == index);
        let mut data =
            relocated.map_or_else(|| info.bytes().to_vec(), |at| changed.swap_remove(at).1);
        let abbreviations = elf
            .section_named(".debug_abbrev")
            .map_or(&[][..], |(_, section)| section.bytes());
        units::follow_lines(&mut data, abbreviations, &lines)
            .ok_or(".debug_info is in a form that gpuasm cannot update")?;
        changed.push((index, data));
    }
    changed.retain(|(index, data)| elf.sections[*index].bytes() != data);
    Ok(changed)
}

/// Moves the target of one relocation against a symbol in code.
fn relocate(
    relocation: &mut Relocation,
    symbol: &Symbol,
    data: &mut [u8],
    addresses: &mut Addresses,
    visitor: &mut impl Visitor,
) -> Option<()> {
    /// Makes the linker zero the field if it drops the symbol; the field holds no address.
    const CLEAR_IF_UNUSED: [u32; 2] = [72, 73];
    if CLEAR_IF_UNUSED.contains(&relocation.kind) {
        return Some(());
    }
    // Code is smaller than 4 GiB, so only the low word of the field matters.
    let position = usize::try_from(relocation.offset).ok()?;
    let field = data.get_mut(position..)?.first_chunk_mut::<4>()?;
    let in_place = i64::from(u32::from_le_bytes(*field));
    let addend = relocation.addend.unwrap_or(in_place);
    let section = symbol.section.into();
    let address = Address {
        section,
        offset: symbol.value.wrapping_add_signed(addend),
    };
    addresses.insert(position, address);
    let new = visitor.moved(address).wrapping_sub(visitor.moved(Address {
        section,
        offset: symbol.value,
    })) as i64;
    if in_place == addend {
        *field = (new as u32).to_le_bytes();
    }
    relocation.addend = relocation.addend.and(Some(new));
    Some(())
}

/// `.nv_debug_info_reg_sass`: for each function, where each PTX register lives over which code.
fn register_ranges(data: &mut [u8], symbols: &[Symbol], visitor: &mut impl Visitor) -> Option<()> {
    let functions: FxHashMap<_, _> = symbols
        .iter()
        .filter(|symbol| symbol.kind == consts::STT_FUNC)
        .map(|symbol| (symbol.name, symbol))
        .collect();
    let original = data.to_vec();
    let mut reader = Reader::new(&original);
    while reader.at < original.len() {
        let function = functions.get(reader.string()?);
        for _ in 0..reader.number(4)? {
            reader.number(4)?;
            reader.string()?;
            reader.number(4)?;
            for _ in ["start", "end"] {
                let (at, offset) = (reader.at, reader.number(4)?);
                if let Some(function) = function {
                    store(
                        data,
                        at,
                        4,
                        visitor.moved(Address {
                            section: function.section.into(),
                            offset,
                        }),
                    )?;
                }
            }
        }
    }
    Some(())
}

/// Overwrites the little-endian number of `size` bytes at `at`, if `value` fits.
fn store(data: &mut [u8], at: usize, size: usize, value: u64) -> Option<()> {
    let bytes = value.to_le_bytes();
    data.get_mut(at..at + size)?.copy_from_slice(&bytes[..size]);
    bytes[size..].iter().all(|&byte| byte == 0).then_some(())
}

/// Reads the primitives of DWARF.
struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Reader<'a> {
    fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    fn take(&mut self, size: u64) -> Option<&'a [u8]> {
        let bytes = self
            .bytes
            .get(self.at..)?
            .get(..usize::try_from(size).ok()?)?;
        self.at += bytes.len();
        Some(bytes)
    }

    fn number(&mut self, size: usize) -> Option<u64> {
        Some(
            self.take(size as u64)?
                .iter()
                .rev()
                .fold(0, |value, &byte| value << 8 | u64::from(byte)),
        )
    }

    fn byte(&mut self) -> Option<u8> {
        Some(self.take(1)?[0])
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        let string = gpuasm_elf::string_at(self.bytes.get(self.at..)?, 0)?;
        self.at += string.len() + 1;
        Some(string)
    }

    /// A LEB128 number and how many bits it had.
    fn leb(&mut self) -> Option<(u64, u32)> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some((value, shift + 7));
            }
        }
        None
    }

    fn unsigned(&mut self) -> Option<u64> {
        Some(self.leb()?.0)
    }

    fn signed(&mut self) -> Option<i64> {
        let (value, bits) = self.leb()?;
        let unused = 64u32.saturating_sub(bits);
        Some((value as i64) << unused >> unused)
    }

    /// Passes a unit that starts with its length. Returns the size of offsets in it, and a reader of the rest of it.
    fn unit(&mut self) -> Option<(usize, Self)> {
        let (size, length) = match self.number(4)? {
            0xffff_ffff => (8, self.number(8)?),
            length => (4, length),
        };
        let at = self.at;
        self.take(length)?;
        let bytes = &self.bytes[..self.at];
        Some((size, Self { bytes, at }))
    }
}

/// A position in code that a table advances, before and after the move.
struct Position {
    old: Address,
    new: u64,
}

impl Position {
    fn new(old: Address, visitor: &mut impl Visitor) -> Self {
        Position {
            old,
            new: visitor.moved(old),
        }
    }

    /// Advances by `steps` of `unit` bytes and returns the steps that take their place. Tables
    /// cannot go back, so code that was moved up gets none.
    fn advance(&mut self, steps: u64, unit: u64, visitor: &mut impl Visitor) -> Option<u64> {
        self.old.offset = self.old.offset.checked_add(steps.checked_mul(unit)?)?;
        let steps = visitor
            .moved(self.old)
            .saturating_sub(self.new)
            .checked_div(unit)?;
        self.new += steps * unit;
        Some(steps)
    }
}
