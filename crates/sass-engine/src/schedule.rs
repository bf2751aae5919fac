//! Kepler's scheduling byte: when the next instruction may issue.
//!
//! The hardware keeps its own scoreboard for results whose latency varies, so the byte has no waits.

use std::fmt;

use crate::bits::{Run, unsigned};
use crate::print::HEX_DIGITS;

/// The byte in a widened word, and above it a bit that says that there is one.
pub const BITS: Run = Run { low: 64, width: 9 };
const PRESENT: u64 = 0x100;
/// The bytes from here to [`Schedule::SAFE`] are stalls.
const FIRST_STALL: u8 = 0x20;

/// See [`Schedule::text`].
static TEXTS: [([u8; 8], u8); 256] = {
    let (mut table, mut byte) = ([(*b"[0x00]  ", 6); 256], 0);
    while byte < table.len() {
        let (text, length) = &mut table[byte];
        let cycles = byte.wrapping_sub(FIRST_STALL as usize);
        if cycles < FIRST_STALL as usize {
            (*text, *length) = (*b"[S00]   ", 5);
            (text[2], text[3]) = (HEX_DIGITS[cycles / 10], HEX_DIGITS[cycles % 10]);
        } else if byte == Schedule::DUAL_ISSUE.0 as usize {
            (*text, *length) = (*b"[D]     ", 3);
        } else {
            (text[3], text[4]) = (HEX_DIGITS[byte >> 4], HEX_DIGITS[byte & 15]);
        }
        byte += 1;
    }
    table
};

/// A scheduling byte of sm_30 to sm_37, written `[S03]` for a stall, `[D]` for dual issue, and else as `[0xc2]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Schedule(pub u8);

impl Schedule {
    /// The instruction issues together with the next.
    pub const DUAL_ISSUE: Self = Self(0x04);
    /// The longest stall, which outlasts every fixed latency.
    pub const SAFE: Self = Self(0x3f);

    /// The next instruction waits `cycles` more cycles, if that is at most 31.
    pub fn stalling(cycles: u8) -> Option<Self> {
        (cycles < FIRST_STALL).then(|| Self(FIRST_STALL + cycles))
    }

    /// The cycles of a stall, if it is one.
    #[inline]
    pub fn stall(self) -> Option<u8> {
        self.0
            .checked_sub(FIRST_STALL)
            .filter(|&cycles| cycles < FIRST_STALL)
    }

    /// The byte in a widened word, if it has one.
    #[inline]
    pub fn of(word: u128) -> Option<Self> {
        (BITS.get(word) & PRESENT != 0).then_some(Self(BITS.get(word) as u8))
    }

    /// `word` with this byte.
    #[inline]
    pub fn apply(self, word: u128) -> u128 {
        word & !BITS.mask() | BITS.place(PRESENT | u64::from(self.0))
    }

    /// Its text followed by spaces, and its length.
    #[inline]
    pub(crate) fn text(self) -> ([u8; 8], u8) {
        TEXTS[usize::from(self.0)]
    }

    /// The byte at the start of `text` and its length, if it and its space are just as they are printed.
    #[inline(always)]
    pub(crate) fn read_printed(text: &[u8]) -> Option<(Self, usize)> {
        let text: [u8; 8] = *text.first_chunk()?;
        let digit = |at: usize| (text[at] & 15) + 9 * (text[at] >> 6 & 1);
        let schedule = match text[1] {
            b'S' => Self((digit(2) * 10).wrapping_add(digit(3) + FIRST_STALL)),
            b'D' => Self::DUAL_ISSUE,
            _ => Self(digit(3) << 4 | digit(4)),
        };
        let (own, length) = schedule.text();
        let differing = u64::from_le_bytes(text) ^ u64::from_le_bytes(own);
        (differing.trailing_zeros() / 8 > length.into()).then_some((schedule, length.into()))
    }

    /// Reads what stands between the brackets.
    #[inline]
    pub(crate) fn read(text: &str) -> Option<Self> {
        match text.as_bytes() {
            [b'D' | b'd'] => Some(Self::DUAL_ISSUE),
            [b'S' | b's', b'0'..=b'9', ..] => Self::stalling(text[1..].parse().ok()?),
            [b'0', b'x' | b'X', ..] => unsigned(text)?.try_into().ok().map(Self),
            _ => None,
        }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (text, length) = self.text();
        f.write_str(&String::from_utf8_lossy(&text[..length.into()]))
    }
}
