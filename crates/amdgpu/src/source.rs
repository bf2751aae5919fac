//! Text that is known to assemble to the same bytes.

use gpuasm_amdgpu_description::Kind;
use gpuasm_amdgpu_description::rules::WHOLE_ACCUMULATOR;
use gpuasm_syntax::Symbols;

use crate::decode::is_set;
use crate::print::{Spelling, write_hex};
use crate::{Instruction, Target};

/// Writes instructions as source or as a listing.
///
/// Each line of source is assembled again before it is written. Compiled code repeats itself, so
/// the printer remembers its recent lines, and those that differ only in vector registers.
pub struct Printer {
    symbols: Symbols<'static>,
    is_listing: bool,
    /// Each is an instruction's bytes, its size and wave size, a length, and text.
    lines: Vec<[u8; LINE]>,
    /// The [`shape`]s that were found to assemble again, each with its hidden bits.
    shapes: Vec<(u128, u128)>,
}

const LINE: usize = 96;
const KEY: usize = 14;

impl Printer {
    /// A printer of source for about `code_bytes` of code for the processor of `target`.
    pub fn source(target: Target, code_bytes: usize) -> Self {
        let mut symbols = Symbols::default();
        target.define_symbols(&mut symbols);
        let lines = (code_bytes / 64).clamp(1, 1 << 14).next_power_of_two();
        Self {
            symbols,
            is_listing: false,
            lines: vec![[0; LINE]; lines],
            shapes: vec![(0, 0); lines],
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
        let key = key(instruction);
        let (key, slot) = (key.to_le_bytes(), slot_of(key, self.lines.len()));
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
        // All of a plain branch is its opcode and its target, so there is nothing to check.
        if instruction.encoding() == "SOPP" && instruction.branch_distance().is_some() {
            out.extend_from_slice(instruction.mnemonic().as_bytes());
            out.push(b' ');
            out.extend_from_slice(symbol);
            return true;
        }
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
        &mut self,
        instruction: &Instruction,
        symbol: Option<&[u8]>,
        out: &mut Vec<u8>,
    ) -> bool {
        let start = out.len();
        instruction.write(
            Spelling {
                plain: false,
                symbol,
            },
            out,
        );
        if self.is_listing {
            return true;
        }
        let shape = shape(instruction).filter(|_| symbol.is_none());
        let slot = shape.map(|shape| (shape, slot_of(shape, self.shapes.len())));
        let mut hidden = match slot {
            Some((shape, slot)) if self.shapes[slot].0 == shape => Some(self.shapes[slot].1),
            _ => self.hidden_bits(instruction, symbol.is_some(), &out[start..]),
        };
        if let Some(((shape, slot), hidden)) = slot.zip(hidden) {
            self.shapes[slot] = (shape, hidden);
        }
        if hidden.is_none() {
            out.truncate(start);
            instruction.write(
                Spelling {
                    plain: true,
                    symbol,
                },
                out,
            );
            hidden = self.hidden_bits(instruction, symbol.is_some(), &out[start..]);
        }
        match hidden {
            Some(0) => {}
            Some(hidden) => write_hidden(hidden, out),
            None => out.truncate(start),
        }
        hidden.is_some()
    }

    /// Assembles `text`. Returns the bits of `instruction` that it hides, if it lacks no others.
    fn hidden_bits(
        &self,
        instruction: &Instruction,
        has_symbol: bool,
        text: &[u8],
    ) -> Option<u128> {
        let scope = self.symbols.at(self.symbols.moment());
        let encoded = instruction
            .target
            .parse(str::from_utf8(text).ok()?, scope)
            .ok()?;
        let (mut ours, size) = (*encoded.padded_bytes(), instruction.bytes().len());
        if let Some(reference) = encoded.reference {
            let field = reference.offset..reference.offset + reference.size;
            ours[field.clone()].copy_from_slice(&instruction.bytes[field]);
        }
        let differences = u128::from_le_bytes(*ours.first_chunk()?) ^ instruction.bits();
        let hidden = differences & !u128::MAX.unbounded_shl(8 * size as u32);
        let is_complete = encoded.bytes().len() == size
            && has_symbol == encoded.reference.is_some()
            && hidden & !encoded.free_bits() == 0
            && (size <= 16 || ours[16..size] == instruction.bytes[16..size]);
        is_complete.then_some(hidden)
    }
}

/// The bytes of an instruction of at most 12, with its size and its wave size.
#[inline]
fn key(instruction: &Instruction) -> u128 {
    instruction.bits() & !(u128::MAX << (8 * instruction.size))
        | u128::from(instruction.size) << 96
        | u128::from(instruction.target.wave_size()) << 104
}

#[inline]
fn slot_of(key: u128, slots: usize) -> usize {
    let hash =
        (key as u64 ^ ((key >> 64) as u64).rotate_left(23)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (hash >> 44) as usize & (slots - 1)
}

/// The key of `instruction` without the middle bits of its vector registers' numbers.
///
/// The assembler cares only whether such a number is odd or above 127, so what holds for one
/// instruction holds for all of its shape. Pairs, matrices and exports have rules that compare
/// registers, and so no shape.
fn shape(instruction: &Instruction) -> Option<u128> {
    let signature = instruction.form.signature();
    if instruction.size > 12 || instruction.partner.is_some() || signature.has(WHOLE_ACCUMULATOR) {
        return None;
    }
    let (mut shape, bits) = (key(instruction), instruction.bits());
    for operand in signature.operands() {
        let is_vector = match operand.kind {
            _ if operand.enable.is_some() => return None,
            Kind::Vector => !is_set(operand.scalar, bits),
            Kind::Coded => operand.field.get(bits) >= 256,
            _ => false,
        };
        if is_vector {
            shape &= !operand.field.place(0x7e);
        }
    }
    Some(shape)
}

/// One modifier for each dword keeps the numbers short.
fn write_hidden(hidden: u128, out: &mut Vec<u8>) {
    for (dword, bits) in (b'0'..).zip(hidden.to_le_bytes().as_chunks().0) {
        if *bits != [0; 4] {
            out.extend(b" hidden".iter().chain(&[dword, b':']));
            write_hex(u32::from_le_bytes(*bits).into(), out);
        }
    }
}
