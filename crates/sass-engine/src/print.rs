//! Prints an instruction as the vendor does.

use crate::control;
use crate::decode::Decoded;
use crate::description::Style;
use crate::operand::{OperandId, Register};
use crate::tables::{Entry, InstructionSet, Item, kind};

/// Text is copied this many bytes at a time, which is quicker than copying a varying length.
pub(crate) const CHUNK: usize = 16;

/// Any of these, or a scoreboard in use, makes nvdisasm put a space before the `;` as if it had printed them.
const SPACED: u128 = control::STALL.mask() | control::WAIT.mask() | control::UNNAMED.mask();

/// What printing found out about the text.
pub(crate) struct Printed {
    /// The optional parts that were left out.
    pub omitted: u32,
    /// Whether a spelling was used that may not lead back to the same bits.
    pub inexact: bool,
}

#[inline]
fn push_chunk(out: &mut Vec<u8>, chunk: &[u8; CHUNK], length: usize) {
    let end = out.len() + length;
    out.extend_from_slice(chunk);
    out.truncate(end);
}

#[inline]
fn push_hex(out: &mut Vec<u8>, negative: bool, magnitude: u64) {
    let end = out.len() + 2 + usize::from(negative);
    out.extend_from_slice(if negative { b"-0x" } else { b"0x " });
    out.truncate(end);
    let length = (magnitude | 1).ilog2() / 4 + 1;
    let aligned = magnitude << (64 - 4 * length);
    let digits = std::array::from_fn(|index| match (aligned >> (60 - 4 * index)) as u8 & 15 {
        digit @ 0..10 => b'0' + digit,
        digit => b'a' - 10 + digit,
    });
    push_chunk(out, &digits, length as usize);
}

/// Returns whether the text is inexact.
#[inline]
fn push_number(out: &mut Vec<u8>, item: &Item, word: u128, address: u64) -> bool {
    let value = match item.style() {
        Style::Unsigned => {
            push_hex(out, false, item.number(word) as u64);
            return false;
        }
        Style::Signed => item.number(word),
        Style::Branch => item.number(word).wrapping_add_unsigned(address),
        Style::Float(format) => {
            let bits = item.field.get(word);
            let shown = if item.quiet == 0 {
                bits
            } else {
                format.quieted(bits)
            };
            out.extend_from_slice(format.spell(shown).as_bytes());
            return format.hides_payload(bits) || shown != bits;
        }
    };
    push_hex(out, value < 0, value.unsigned_abs());
    false
}

impl InstructionSet<'_> {
    /// Appends the text that nvdisasm prints, through the `;`.
    pub fn write_listing(&self, decoded: &Decoded, address: u64, out: &mut Vec<u8>) {
        let mut shown = *decoded;
        if control::NO_YIELD.get(decoded.word) == 0 {
            shown.word &= !control::REUSE.mask();
        }
        self.write_text(&shown, address, None, out);
        out.extend_from_slice(
            if decoded.word & SPACED == 0 && !decoded.word & self.scoreboards(decoded) == 0 {
                b";"
            } else {
                b" ;"
            },
        );
    }

    /// Appends the guard, the mnemonic and the operands, with `symbol` in place of one number.
    #[inline]
    pub(crate) fn write_text(
        &self,
        decoded: &Decoded,
        address: u64,
        symbol: Option<(OperandId, &str)>,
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
        let ids = self.form(decoded).items.of(tables.ids);
        let (replaced, name) = symbol.map_or((usize::MAX, ""), |(id, name)| (id.0.into(), name));
        let (mut index, mut flags, mut optional, mut omitted) = (0, 0, 1, 0);
        while let Some(&id) = ids.get(index) {
            let item = &tables.items[id as usize];
            if item.kind <= kind::REGISTER {
                let entry = tables.entry(item, item.field.get(word));
                let (text, length) = (
                    &tables.text[entry.start as usize..],
                    usize::from(entry.length),
                );
                match text.first_chunk() {
                    Some(chunk) if length <= CHUNK => push_chunk(out, chunk, length),
                    _ => out.extend_from_slice(&text[..length]),
                }
                flags |= entry.flags;
            } else if item.kind == kind::OPTIONAL {
                if tables.patterns[item.first as usize].matches(word) {
                    let last = index + usize::from(item.class);
                    if (index..=last).contains(&replaced) {
                        flags |= Entry::SECONDARY;
                    } else {
                        omitted |= optional;
                        index = last;
                    }
                }
                optional <<= 1;
            } else if index == replaced {
                out.extend_from_slice(b"`(");
                out.extend_from_slice(name.as_bytes());
                out.push(b')');
            } else if push_number(out, item, word, address) {
                flags |= Entry::SECONDARY;
            }
            index += 1;
        }
        Printed {
            omitted,
            inexact: flags != 0,
        }
    }
}
