//! Prints an instruction as the vendor does.

use crate::control;
use crate::decode::Decoded;
use crate::description::Style;
use crate::framing::Framing;
use crate::operand::{File, Guard, OperandId};

use crate::tables::{Entry, Form, InstructionSet, Item, step};

/// Text is copied an entry at a time, which is quicker than copying a varying length.
const CHUNK: usize = size_of::<Entry>();

pub(crate) const HEX_DIGITS: &[u8; 16] = b"0123456789abcdef";

const ROOM: usize = u8::MAX as usize + CHUNK;

/// Any of these, or a scoreboard in use, makes nvdisasm put a space before the `;` as if it had printed them.
const SPACED: u128 = control::STALL.mask() | control::WAIT.mask() | control::UNNAMED.mask();

/// What printing found out about the text.
pub(crate) struct Printed {
    /// The optional parts that were left out.
    pub omitted: u32,
    /// Whether a spelling was used that may not lead back to the same bits.
    pub inexact: bool,
}

/// Room for a line at the end of the output, where whole chunks can be copied with no check of capacity.
/// No form's text is too long for it.
pub(crate) struct Buffer<'a> {
    bytes: &'a mut [u8; ROOM],
    length: u8,
    /// Where a symbol belongs.
    gap: Option<u8>,
}

impl Buffer<'_> {
    /// Appends what `write` puts into a buffer, with `symbol` in its gap.
    #[inline(always)]
    pub fn append<T>(out: &mut Vec<u8>, symbol: &str, write: impl FnOnce(&mut Buffer) -> T) -> T {
        let start = out.len();
        out.extend_from_slice(&[0; ROOM]);
        let mut buffer = Buffer {
            bytes: out.last_chunk_mut().expect("the room was just added"),
            length: 0,
            gap: None,
        };
        let result = write(&mut buffer);
        let Buffer { length, gap, .. } = buffer;
        out.truncate(start + usize::from(length));
        if let Some(gap) = gap {
            out.extend_from_slice(symbol.as_bytes());
            out[start + usize::from(gap)..].rotate_right(symbol.len());
        }
        result
    }

    /// Appends the first `length` bytes of the little-endian `chunk`.
    #[inline(always)]
    pub fn short(&mut self, chunk: u64, length: u8) {
        self.bytes[usize::from(self.length)..][..8].copy_from_slice(&chunk.to_le_bytes());
        self.length += length;
    }

    /// Drops the last space, which a float such as `+INF ` ends in.
    #[inline(always)]
    pub fn trim(&mut self) {
        self.length -= u8::from(self.bytes[usize::from(self.length.wrapping_sub(1))] == b' ');
    }

    #[inline(always)]
    fn guard(&mut self, Guard { register, negated }: Guard) {
        let digit = if register.is_constant() {
            b'T'
        } else {
            b'0' + register.index
        };
        let name = u64::from_le_bytes([b'U', b'P', digit, b' ', 0, 0, 0, 0]);
        let skipped = u8::from(register.file != File::UniformPredicate);
        self.short(u16::from_le_bytes(*b"@!").into(), 1 + u8::from(negated));
        self.short(name >> (8 * skipped), 4 - skipped);
    }

    #[inline(always)]
    fn entry(&mut self, entry: &Entry) {
        self.bytes[usize::from(self.length)..][..CHUNK].copy_from_slice(bytemuck::bytes_of(entry));
        self.length += entry.length;
    }

    /// Appends `text`.
    #[inline(always)]
    pub fn text(&mut self, text: &[u8]) {
        self.bytes[usize::from(self.length)..][..text.len()].copy_from_slice(text);
        self.length += text.len() as u8;
    }

    #[inline(always)]
    fn hex(&mut self, negative: bool, magnitude: u64) {
        self.short(b'-'.into(), negative.into());
        self.text(b"0x");
        for place in (0..(magnitude | 1).ilog2() / 4 + 1).rev() {
            self.text(&[HEX_DIGITS[(magnitude >> (4 * place)) as usize & 15]]);
        }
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
            self.text(format.spell_again(shown).as_bytes());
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
        self.write_text(&shown, address, out);
        out.extend_from_slice(
            if decoded.word & spaced == 0 && !decoded.word & self.scoreboards(decoded) == 0 {
                b";"
            } else {
                b" ;"
            },
        );
    }

    /// Appends the guard, the mnemonic and the operands.
    pub(crate) fn write_text(&self, decoded: &Decoded, address: u64, out: &mut Vec<u8>) {
        Buffer::append(out, "", |buffer| {
            self.print(self.form(decoded), decoded.word, address, None, 0, buffer)
        });
    }

    /// The same with a gap in place of one number, and with the optional parts in `shown` even where they have their default.
    #[inline(always)]
    pub(crate) fn print(
        &self,
        form: &Form,
        word: u128,
        address: u64,
        replaced: Option<OperandId>,
        shown: u32,
        buffer: &mut Buffer,
    ) -> Printed {
        let tables = self.tables;
        if let Some(guard) = self.guard_in(form, word) {
            buffer.guard(guard);
        }
        let (mut bytes, entries) = ([0; 16 + 4], tables.entries);
        bytes[..16].copy_from_slice(&word.to_le_bytes());
        let replaced = replaced.map_or(u16::MAX, |id| id.0.into());
        let (mut flags, mut optional, mut omitted) = (0, 1, 0);
        let mut steps = form.steps.of(tables.steps).iter();
        while let Some(step) = steps.next() {
            if step.kind < step::NUMBER {
                let window = bytes[usize::from(step.low & 15)..]
                    .first_chunk()
                    .map_or(0, |window| u32::from_le_bytes(*window));
                let entry =
                    &entries[(step.first + (window >> step.kind & u32::from(step.mask))) as usize];
                buffer.entry(entry);
                flags |= entry.flags;
                continue;
            }
            let item = &tables.items[step.first as usize];
            match step.kind {
                step::NUMBER if step.mask == replaced => {
                    buffer.text(b"`()");
                    buffer.gap = Some(buffer.length - 1);
                }
                step::NUMBER => {
                    flags |= u8::from(buffer.number(item, word, address)) * Entry::SECONDARY
                }
                step::OPTIONAL => {
                    if tables.patterns[item.first as usize].matches(word) {
                        if shown & optional != 0
                            || (step.mask..=step.mask + u16::from(item.class)).contains(&replaced)
                        {
                            flags |= Entry::SECONDARY;
                        } else {
                            omitted |= optional;
                            steps.nth(usize::from(step.low) - 1);
                        }
                    }
                    optional <<= 1;
                }
                _ => {
                    let entry = tables.entry(item, item.field.get(word));
                    match entry.is_inline() {
                        true => buffer.entry(entry),
                        false => buffer.text(tables.entry_text(entry)),
                    }
                    flags |= entry.flags;
                }
            }
        }
        Printed {
            omitted,
            inexact: flags != 0,
        }
    }
}
