//! Prints an instruction as the vendor does.

use crate::control;
use crate::decode::Decoded;
use crate::description::Style;
use crate::framing::Framing;
use crate::operand::{OperandId, Register};
use crate::tables::{Entry, InstructionSet, Item, kind};

/// Text is copied an entry at a time, which is quicker than copying a varying length.
const CHUNK: usize = size_of::<Entry>();

/// Any of these, or a scoreboard in use, makes nvdisasm put a space before the `;` as if it had printed them.
const SPACED: u128 = control::STALL.mask() | control::WAIT.mask() | control::UNNAMED.mask();

/// What printing found out about the text.
pub(crate) struct Printed {
    /// The optional parts that were left out.
    pub omitted: u32,
    /// Whether a spelling was used that may not lead back to the same bits.
    pub inexact: bool,
}

/// Gathers a line on the stack, where whole chunks can be copied with no check of capacity.
struct Buffer<'a> {
    bytes: [u8; 256 + CHUNK],
    length: u8,
    out: &'a mut Vec<u8>,
}

impl Buffer<'_> {
    /// Appends the first `length` bytes of `chunk`.
    #[inline(always)]
    fn chunk(&mut self, chunk: &[u8; CHUNK], length: u8) {
        self.bytes[usize::from(self.length)..][..CHUNK].copy_from_slice(chunk);
        self.length += length;
        if self.length > u8::MAX - CHUNK as u8 {
            self.text(&[]);
        }
    }

    /// Empties the buffer, and then appends text of any length.
    #[inline(always)]
    fn text(&mut self, text: &[u8]) {
        self.out
            .extend_from_slice(&self.bytes[..usize::from(self.length)]);
        self.out.extend_from_slice(text);
        self.length = 0;
    }

    #[inline(always)]
    fn hex(&mut self, negative: bool, magnitude: u64) {
        self.chunk(
            if negative {
                b"-0x             "
            } else {
                b"0x              "
            },
            2 + u8::from(negative),
        );
        let length = (magnitude | 1).ilog2() / 4 + 1;
        let aligned = magnitude << (64 - 4 * length);
        let digits = u128::from(hex_digits((aligned >> 32) as u32)) << 64
            | u128::from(hex_digits(aligned as u32));
        self.chunk(&digits.to_be_bytes(), length as u8);
    }

    /// Returns whether the text is inexact.
    #[inline(always)]
    fn number(&mut self, item: &Item, word: u128, address: u64) -> bool {
        let style = item.style();
        if let Style::Float(format) = style {
            let bits = item.field.get(word) << item.shift;
            let shown = if item.quiet == 0 {
                bits
            } else {
                format.quieted(bits)
            };
            self.text(format.spell(shown).as_bytes());
            return format.hides_payload(bits) || shown != bits;
        }
        let value = item
            .number(word)
            .wrapping_add_unsigned(if style == Style::Branch { address } else { 0 });
        let negative = value < 0 && style != Style::Unsigned;
        self.hex(
            negative,
            if negative {
                value.unsigned_abs()
            } else {
                value as u64
            },
        );
        false
    }
}

/// The eight hexadecimal digits of `value`, one in each byte.
#[inline(always)]
fn hex_digits(value: u32) -> u64 {
    const ONES: u64 = u64::MAX / 255;
    let mut digits = u64::from(value);
    digits = (digits | digits << 16) & 0x0000_ffff_0000_ffff;
    digits = (digits | digits << 8) & 0x00ff_00ff_00ff_00ff;
    digits = (digits | digits << 4) & (15 * ONES);
    let letters = (digits + 6 * ONES) >> 4 & ONES;
    digits + u64::from(b'0') * ONES + letters * u64::from(b'a' - b'0' - 10)
}

impl InstructionSet<'_> {
    /// Appends the text that nvdisasm prints, through the `;`. For a few instructions that is nothing.
    pub fn write_listing(&self, decoded: &Decoded, address: u64, out: &mut Vec<u8>) {
        if self.form(decoded).unlisted != 0 {
            return;
        }
        let mut shown = *decoded;
        let is_maxwell = self.framing() == Framing::Maxwell;
        let spaced = if is_maxwell {
            SPACED | control::NO_YIELD.mask()
        } else {
            SPACED
        };
        if control::NO_YIELD.get(decoded.word) == 0 && !is_maxwell {
            shown.word &= !control::REUSE.mask();
        }
        self.write_text(&shown, address, None, 0, out);
        out.extend_from_slice(
            if decoded.word & spaced == 0 && !decoded.word & self.scoreboards(decoded) == 0 {
                b";"
            } else {
                b" ;"
            },
        );
    }

    /// Appends the guard, the mnemonic and the operands, with `symbol` in place of one number.
    /// The optional parts in `shown` are printed even where they have their default.
    #[inline]
    pub(crate) fn write_text(
        &self,
        decoded: &Decoded,
        address: u64,
        symbol: Option<(OperandId, &str)>,
        shown: u32,
        out: &mut Vec<u8>,
    ) -> Printed {
        let (tables, word) = (self.tables, decoded.word);
        if let Some(guard) = self.guard(decoded) {
            out.extend_from_slice(if guard.negated { b"@!" } else { b"@" });
            out.extend_from_slice(guard.register.file.prefix().as_bytes());
            let index = guard.register.index;
            out.extend_from_slice(&[
                if index == Register::CONSTANT {
                    b'T'
                } else {
                    b'0' + index
                },
                b' ',
            ]);
        }
        let form = self.form(decoded);
        let (steps, ids) = (form.steps.of(tables.steps), form.items.of(tables.ids));
        let mut bytes = [0; 32 + 4];
        bytes[..16].copy_from_slice(&word.to_le_bytes());
        let mut buffer = Buffer {
            bytes: [0; _],
            length: 0,
            out,
        };
        let (replaced, name) = symbol.map_or((usize::MAX, ""), |(id, name)| (id.0.into(), name));
        let (mut index, mut flags, mut optional, mut omitted) = (0, 0, 1, 0);
        while let Some(step) = steps.get(index) {
            if step.quick != 0 {
                let window = bytes[usize::from(step.low / 8)..]
                    .first_chunk()
                    .map_or(0, |window| u32::from_le_bytes(*window));
                let entry = &tables.entries
                    [(step.first + (window >> (step.low % 8) & u32::from(step.mask))) as usize];
                buffer.chunk(bytemuck::cast_ref(entry), entry.length);
                flags |= entry.flags;
                index += 1;
                continue;
            }
            let item = &tables.items[ids[index] as usize];
            if item.kind <= kind::REGISTER {
                let entry = tables.entry(item, item.field.get(word));
                match entry.is_inline() {
                    true => buffer.chunk(bytemuck::cast_ref(entry), entry.length),
                    false => buffer.text(tables.entry_text(entry)),
                }
                flags |= entry.flags;
            } else if item.kind == kind::OPTIONAL {
                if tables.patterns[item.first as usize].matches(word) {
                    let last = index + usize::from(item.class);
                    if shown & optional != 0 || (index..=last).contains(&replaced) {
                        flags |= Entry::SECONDARY;
                    } else {
                        omitted |= optional;
                        index = last;
                    }
                }
                optional <<= 1;
            } else if index == replaced {
                [&b"`("[..], name.as_bytes(), b")"]
                    .into_iter()
                    .for_each(|text| buffer.text(text));
            } else if buffer.number(item, word, address) {
                flags |= Entry::SECONDARY;
            }
            index += 1;
        }
        buffer.text(&[]);
        Printed {
            omitted,
            inexact: flags != 0,
        }
    }
}
