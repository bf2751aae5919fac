//! Kepler's scheduling byte: when the next instruction may issue.
//!
//! The hardware keeps its own scoreboard for results whose latency varies, so the byte has no waits.

use std::fmt;

use crate::bits::{Run, unsigned};

/// The byte in a widened word, and above it a bit that says that there is one.
pub const BITS: Run = Run { low: 64, width: 9 };
const PRESENT: u64 = 0x100;
/// The bytes from here to [`Schedule::SAFE`] are stalls.
const FIRST_STALL: u8 = 0x20;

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
        let digit = |value: u8| b"0123456789abcdef"[usize::from(value)];
        match self.stall() {
            Some(cycles) => (
                [
                    b'[',
                    b'S',
                    digit(cycles / 10),
                    digit(cycles % 10),
                    b']',
                    b' ',
                    b' ',
                    b' ',
                ],
                5,
            ),
            None if self == Self::DUAL_ISSUE => (*b"[D]     ", 3),
            None => (
                [
                    b'[',
                    b'0',
                    b'x',
                    digit(self.0 >> 4),
                    digit(self.0 & 15),
                    b']',
                    b' ',
                    b' ',
                ],
                6,
            ),
        }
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
