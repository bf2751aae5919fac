//! The text of stencils: cutting it at the holes, and filling those.

use arrayvec::ArrayVec;
use gpuasm_amdgpu_description::Number;
use gpuasm_syntax::data::hex_digits;
use rustc_hash::FxHashMap;

use super::holes::{Filling, Hole};
use super::{USUAL_STENCILS, WINDOW};
use crate::constants::inline_code;
use crate::print::Item;
use crate::registers::{Register, aligned};
use crate::{File, Instruction, Printer, Target};

const PIECE_BYTES: usize = 24;
/// The text of a register, and in the last byte its length or [`INVALID`].
type Spelling = [u8; 16];
const INVALID: u8 = 0x80;
/// The most text around the holes of one stencil. With them it stays below 256 bytes.
const MOST_TEXT: usize = 150;
const MOST_HOLES: usize = 7;
/// The room that filling a stencil needs: any offset of 8 bits, and a piece after it.
pub const LONGEST_LINE: usize = 256 + PIECE_BYTES;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// From a table. A piece with no hole after it has the first, whose only entry is empty.
    Spelled,
    /// The text is the name of a modifier, and is left out with the number if that is 0.
    Offset,
    SignedOffset,
    Hex,
    Literal,
    Decimal,
}

/// Some text, and the hole after it.
#[derive(Clone, Copy)]
struct Piece {
    text: [u8; PIECE_BYTES],
    length: u8,
    kind: Kind,
    /// The byte in which the hole starts, its first bit in that, and its length.
    byte: u8,
    shift: u8,
    bits: u8,
    mask: u32,
    table: u16,
}

pub struct Pieces {
    pieces: Vec<Piece>,
    tables: Vec<[Spelling; 256]>,
    /// The index of the table for a register file, a width, a shift and the bits shifted in.
    indices: FxHashMap<(File, u8, u8, u16), u16>,
    text: Vec<u8>,
}

impl Default for Pieces {
    fn default() -> Self {
        Self {
            pieces: Vec::with_capacity(4 * USUAL_STENCILS),
            tables: vec![[[0; _]; _]],
            indices: FxHashMap::default(),
            text: Vec::new(),
        }
    }
}

/// Writes `value` at the start of `out`, and returns its length.
#[inline]
fn decimal(value: u32, out: &mut [u8]) -> usize {
    let length = value.checked_ilog10().unwrap_or(0) as usize + 1;
    out[..length].iter_mut().rfold(value, |rest, digit| {
        *digit = b'0' + (rest % 10) as u8;
        rest / 10
    });
    length
}

#[inline]
fn hex(value: u32, out: &mut [u8]) -> usize {
    let zeros = (value | 1).leading_zeros() / 4;
    out[..2].copy_from_slice(b"0x");
    out[2..10].copy_from_slice(&hex_digits(value << (4 * zeros), b'a'));
    10 - zeros as usize
}

impl Pieces {
    /// Writes the text of `code` and returns its length, unless a hole has a value that it cannot write.
    #[inline(always)]
    pub fn fill(
        &self,
        (first, end): (u32, u32),
        code: &[u8; WINDOW],
        line: &mut [u8; LONGEST_LINE],
    ) -> Option<usize> {
        let (mut length, mut flags) = (0u8, 0);
        for piece in &self.pieces[first as usize..end as usize] {
            line[length.into()..][..PIECE_BYTES].copy_from_slice(&piece.text);
            let (start, word) = (
                length.wrapping_add(piece.length),
                *code[usize::from(piece.byte).min(WINDOW - 4)..].first_chunk()?,
            );
            let value = u32::from_le_bytes(word) >> piece.shift & piece.mask;
            let out = &mut line[start.into()..][..PIECE_BYTES];
            let added = if piece.kind == Kind::Spelled {
                let spelling = &self.tables[usize::from(piece.table)][value as usize & 0xff];
                out[..size_of::<Spelling>()].copy_from_slice(spelling);
                flags |= spelling[15];
                spelling[15].into()
            } else {
                match piece.kind {
                    Kind::Offset | Kind::SignedOffset if value == 0 => continue,
                    Kind::SignedOffset if value >> (piece.bits - 1) != 0 => {
                        out[0] = b'-';
                        1 + decimal((1 << piece.bits) - value, &mut out[1..])
                    }
                    Kind::Hex if value == 0 => return None,
                    Kind::Literal if inline_code(value.into(), Number::B32, 8).is_some() => {
                        return None;
                    }
                    Kind::Hex | Kind::Literal => hex(value, out),
                    _ => decimal(value, out),
                }
            };
            length = start.wrapping_add(added as u8);
        }
        (flags & INVALID == 0).then_some(length.into())
    }

    /// Appends the text before the first hole.
    #[inline]
    pub fn write_start(&self, (first, end): (u32, u32), out: &mut Vec<u8>) {
        for piece in &self.pieces[first as usize..end as usize] {
            let length = out.len() + usize::from(piece.length);
            // A copy of fixed length needs no call.
            out.extend_from_slice(&piece.text);
            out.truncate(length);
            if piece.bits > 0 {
                return;
            }
        }
    }

    /// Adds the pieces of `instruction`. Returns their range and the bits of its holes, if its text
    /// is as they would write it.
    pub fn cut(
        &mut self,
        printer: &Printer,
        instruction: &Instruction,
        holes: &[Hole],
    ) -> Option<((u32, u32), u128)> {
        let (mut text, first) = (std::mem::take(&mut self.text), self.pieces.len());
        text.clear();
        let mut found = ArrayVec::<_, MOST_HOLES>::new();
        let mut is_complete = true;
        let is_written = printer.write_noting(instruction, &mut text, |item: Item, range| {
            let hole = holes.iter().find(|hole| hole.item.is(item));
            is_complete &= hole.is_none_or(|hole| found.try_push((*hole, range)).is_ok());
        });
        let mut cut = |found: &[(Hole, std::ops::Range<usize>)]| {
            let (mut done, mut free) = (0, 0);
            for (hole, range) in found {
                let own = self.add_hole(instruction, hole, &text, done, range.clone())?;
                (done, free) = (own, free | hole.free);
            }
            self.add_text(&text[done..]);
            let (mut line, range) = ([0; LONGEST_LINE], (first as u32, self.pieces.len() as u32));
            let length = self.fill(range, instruction.bytes.first_chunk()?, &mut line)?;
            (line[..length] == text[..]).then_some((range, free))
        };
        let is_usable =
            is_written && is_complete && text.len() <= MOST_TEXT && found.len() == holes.len();
        let made = is_usable.then(|| cut(&found)).flatten();
        if made.is_none() {
            self.pieces.truncate(first);
        }
        self.text = text;
        made
    }

    fn add_text(&mut self, text: &[u8]) {
        self.pieces.extend(text.chunks(PIECE_BYTES).map(Piece::new));
    }

    /// Adds the `text` from `done` on up to `hole`, which lies in the `item`, and the hole. Returns where that ends.
    fn add_hole(
        &mut self,
        instruction: &Instruction,
        hole: &Hole,
        text: &[u8],
        done: usize,
        item: std::ops::Range<usize>,
    ) -> Option<usize> {
        let blank = Piece {
            byte: hole.start / 8,
            shift: hole.start % 8,
            bits: hole.length,
            mask: !u32::MAX.unbounded_shl(hole.length.into()),
            ..Piece::new(b"")
        };
        (blank.shift + blank.bits <= 32).then_some(())?;
        let (kind, table) = match hole.filling {
            Filling::Offset { name, is_signed } => {
                self.add_text(&text[done..item.start]);
                let Piece { text, length, .. } =
                    Piece::new(&[b" ", name.as_bytes(), b":"].concat());
                self.pieces.push(Piece {
                    text,
                    length,
                    kind: if is_signed {
                        Kind::SignedOffset
                    } else {
                        Kind::Offset
                    },
                    ..blank
                });
                return Some(item.end);
            }
            Filling::Register(register, shift) => (
                Kind::Spelled,
                self.table(instruction.target, register, shift),
            ),
            Filling::Hex => (Kind::Hex, 0),
            Filling::Literal => (Kind::Literal, 0),
            Filling::Decimal => (Kind::Decimal, 0),
        };
        // The operand may have `-`, `|…|`, `neg(…)`, `sext(…)` or a half around the hole.
        let own = &text[item.clone()];
        let start = own
            .iter()
            .rposition(|byte| b"(-".contains(byte))
            .map_or(0, |at| at + 1);
        let start = start + usize::from(own.get(start) == Some(&b'|'));
        let length = own[start..]
            .iter()
            .take_while(|byte| !b"|).".contains(byte))
            .count();
        // A negative number, or a literal that needs `lit()`, says nothing of others.
        (kind == Kind::Spelled || start == 0 || kind == Kind::Literal && !own.ends_with(b")"))
            .then_some(())?;
        let before = &text[done..item.start + start];
        let (whole, last) =
            before.split_at(before.len().saturating_sub(1) / PIECE_BYTES * PIECE_BYTES);
        self.add_text(whole);
        let Piece {
            text, length: last, ..
        } = Piece::new(last);
        self.pieces.push(Piece {
            text,
            length: last,
            kind,
            table,
            ..blank
        });
        Some(item.start + start + length)
    }

    /// The index of the table of registers like `register`.
    fn table(&mut self, target: Target, register: Register, shift: u8) -> u16 {
        let low = if register.file == File::Scalar {
            0
        } else {
            register.index & ((1 << shift) - 1)
        };
        *self
            .indices
            .entry((register.file, register.width, shift, low))
            .or_insert_with(|| {
                let count = if register.file == File::Scalar {
                    target.scalar_registers()
                } else {
                    256
                };
                let mut text = Vec::new();
                self.tables.push(std::array::from_fn(|value| {
                    let register = Register {
                        index: (value as u16) << shift | low,
                        half: None,
                        ..register
                    };
                    let is_aligned =
                        register.file != File::Scalar || aligned(register) == register.index;
                    let mut spelling = [INVALID; 16];
                    if is_aligned && register.index + u16::from(register.width) <= count {
                        text.clear();
                        target.write_register(register, &mut text);
                        spelling[..text.len()].copy_from_slice(&text);
                        spelling[15] = text.len() as u8;
                    }
                    spelling
                }));
                self.tables.len() as u16 - 1
            })
    }
}

impl Piece {
    fn new(own: &[u8]) -> Self {
        let mut text = [0; PIECE_BYTES];
        text[..own.len()].copy_from_slice(own);
        Self {
            text,
            length: own.len() as u8,
            kind: Kind::Spelled,
            byte: 0,
            shift: 0,
            bits: 0,
            mask: 0,
            table: 0,
        }
    }
}
