//! Text that is known to assemble to the same bytes.

use gpuasm_syntax::Symbols;

use crate::print::{Spelling, write_hex};
use crate::{Instruction, Target};

/// Writes instructions as source or as a listing.
///
/// Each line of source is assembled again before it is written. Compiled code repeats itself, so
/// the printer remembers its recent lines.
pub struct Printer {
    symbols: Symbols<'static>,
    is_listing: bool,
    /// Each is an instruction's bytes, its size and wave size, a length, and text.
    lines: Vec<[u8; LINE]>,
}

const LINE: usize = 96;
const KEY: usize = 14;

impl Printer {
    /// A printer of source for about `code_bytes` of code for the processor of `target`.
    pub fn source(target: Target, code_bytes: usize) -> Self {
        let mut symbols = Symbols::default();
        target.define_symbols(&mut symbols);
        let lines = (code_bytes / 64).clamp(1, 1 << 16).next_power_of_two();
        Self {
            symbols,
            is_listing: false,
            lines: vec![[0; LINE]; lines],
        }
    }

    /// A printer of llvm-objdump's text, which may leave bits out.
    pub fn listing(target: Target, code_bytes: usize) -> Self {
        Self {
            is_listing: true,
            ..Self::source(target, code_bytes)
        }
    }

    /// Appends `instruction`. Returns `false`, and appends nothing, if no source gives its bytes.
    #[inline]
    pub fn write(&mut self, instruction: &Instruction, out: &mut Vec<u8>) -> bool {
        if instruction.size > 12 {
            return self.write_afresh(instruction, None, out);
        }
        let bits = instruction.bits() & !(u128::MAX << (8 * instruction.size));
        let key = bits
            | u128::from(instruction.size) << 96
            | u128::from(instruction.target.wave_size()) << 104;
        let hash =
            (key as u64 ^ ((key >> 64) as u64).rotate_left(23)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let (key, slot) = (
            key.to_le_bytes(),
            (hash >> 44) as usize & (self.lines.len() - 1),
        );
        let line = &self.lines[slot];
        let start = out.len();
        if line[..KEY] == key[..KEY] {
            // A copy of fixed length needs no call.
            out.extend_from_slice(&line[KEY + 1..]);
            out.truncate(start + usize::from(line[KEY]));
            return true;
        }
        let is_exact = self.write_afresh(instruction, None, out);
        let (line, text) = (&mut self.lines[slot], &out[start..]);
        if is_exact && text.len() < LINE - KEY {
            line[..KEY].copy_from_slice(&key[..KEY]);
            line[KEY] = text.len() as u8;
            line[KEY + 1..][..text.len()].copy_from_slice(text);
        }
        is_exact
    }

    /// Like [`write`](Self::write), with the expression `symbol` for the branch target or the literal.
    pub fn write_with_symbol(
        &mut self,
        instruction: &Instruction,
        symbol: &[u8],
        out: &mut Vec<u8>,
    ) -> bool {
        self.write_afresh(instruction, Some(symbol), out)
    }

    /// The bytes of the branch target or the literal of `instruction`, if an expression can stand for it.
    pub fn symbol_size(&mut self, instruction: &Instruction) -> Option<usize> {
        let mut text = Vec::new();
        self.write_afresh(instruction, Some(b".L"), &mut text)
            .then_some(())?;
        let encoded = instruction.target.parse(
            str::from_utf8(&text).ok()?,
            self.symbols.at(self.symbols.moment()),
        );
        Some(encoded.ok()?.reference?.size)
    }

    fn write_afresh(
        &self,
        instruction: &Instruction,
        symbol: Option<&[u8]>,
        out: &mut Vec<u8>,
    ) -> bool {
        let start = out.len();
        for plain in [false, true] {
            instruction.write(Spelling { plain, symbol }, out);
            if self.is_listing || self.complete(instruction, symbol.is_some(), start, out) {
                return true;
            }
            out.truncate(start);
        }
        false
    }

    /// Assembles the text at `start`, and adds the bits that it hides if that is all that it lacks.
    fn complete(
        &self,
        instruction: &Instruction,
        has_symbol: bool,
        start: usize,
        out: &mut Vec<u8>,
    ) -> bool {
        let Ok(text) = str::from_utf8(&out[start..]) else {
            return false;
        };
        let Ok(encoded) = instruction
            .target
            .parse(text, self.symbols.at(self.symbols.moment()))
        else {
            return false;
        };
        let mut ours = *encoded.padded_bytes();
        if let Some(reference) = encoded.reference.filter(|_| has_symbol) {
            let field = reference.offset..reference.offset + reference.size;
            ours[field.clone()].copy_from_slice(&instruction.bytes[field]);
        }
        if encoded.bytes().len() != instruction.bytes().len()
            || has_symbol != encoded.reference.is_some()
        {
            return false;
        }
        let size = instruction.bytes().len();
        let differences = ours
            .first_chunk()
            .map(|ours| u128::from_le_bytes(*ours) ^ instruction.bits());
        let hidden = differences.map(|bits| bits & !u128::MAX.unbounded_shl(8 * size as u32));
        let hidden = hidden.filter(|_| size <= 16 || ours[16..size] == instruction.bytes[16..size]);
        match hidden {
            Some(0) => true,
            Some(hidden) if hidden & !encoded.free_bits() == 0 => {
                // One modifier for each dword keeps the numbers short.
                for (dword, bits) in (b'0'..).zip(hidden.to_le_bytes().as_chunks().0) {
                    if *bits != [0; 4] {
                        out.extend(b" hidden".iter().chain(&[dword, b':']));
                        write_hex(u32::from_le_bytes(*bits).into(), out);
                    }
                }
                true
            }
            _ => false,
        }
    }
}
