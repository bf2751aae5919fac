//! Text that is known to assemble to the same bytes.

use std::ops::Range;

use gpuasm_syntax::Symbols;

use crate::print::{Item, Spelling, write_hex};
use crate::{Instruction, Target};

/// Writes instructions as source or as a listing, one at a time. For many, [`Stencils`](crate::Stencils) are quicker.
///
/// Each line of source is assembled again before it is written.
pub struct Printer {
    symbols: Symbols<'static>,
    pub(crate) is_listing: bool,
}

impl Printer {
    /// A printer for the processor of `target`: of source, or of llvm-objdump's text, which may
    /// leave bits out.
    pub fn new(target: Target, is_listing: bool) -> Self {
        let mut symbols = Symbols::default();
        target.define_symbols(&mut symbols);
        Self {
            symbols,
            is_listing,
        }
    }

    /// Appends `instruction`. Returns `false`, and appends nothing, if no source gives its bytes.
    pub fn write(&self, instruction: &Instruction, out: &mut Vec<u8>) -> bool {
        self.write_afresh(instruction, None, out)
    }

    /// Appends `instruction` in LLVM's own spelling, and tells `note` where its parts stand. Returns
    /// whether that spelling gives its bytes.
    pub(crate) fn write_noting(
        &self,
        instruction: &Instruction,
        out: &mut Vec<u8>,
        mut note: impl FnMut(Item, Range<usize>),
    ) -> bool {
        let start = out.len();
        instruction.write_noting(Spelling::default(), out, &mut note);
        self.is_listing
            || self
                .hidden_bits(instruction, false, &out[start..])
                .map(|hidden| write_hidden(hidden, out))
                .is_some()
    }

    /// Like [`write`](Self::write), with the expression `symbol` for the branch target or the literal.
    pub fn write_with_symbol(
        &self,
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
    pub fn symbol_size(&self, instruction: &Instruction) -> Option<usize> {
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
        let mut hidden = self.hidden_bits(instruction, symbol.is_some(), &out[start..]);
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

/// One modifier for each dword keeps the numbers short.
fn write_hidden(hidden: u128, out: &mut Vec<u8>) {
    for (dword, bits) in (b'0'..).zip(hidden.to_le_bytes().as_chunks().0) {
        if *bits != [0; 4] {
            out.extend(b" hidden".iter().chain(&[dword, b':']));
            write_hex(u32::from_le_bytes(*bits).into(), out);
        }
    }
}
