//! The control code: what an instruction waits for, signals and stalls.
//!
//! It lies in bits 105 to 125 of a 128-bit word. Maxwell and Pascal keep the same 21 bits in a word
//! of their own, and `framing` widens their 64-bit instructions to this layout.

use std::fmt;

use crate::bits::Run;

/// The stall count.
pub const STALL: Run = Run { low: 105, width: 4 };
/// Clear where the code says `Y`.
pub const NO_YIELD: Run = Run { low: 109, width: 1 };
/// The write scoreboard, 7 for none.
pub const WRITE: Run = Run { low: 110, width: 3 };
/// The read scoreboard, 7 for none.
pub const READ: Run = Run { low: 113, width: 3 };
/// The scoreboards waited for.
pub const WAIT: Run = Run { low: 116, width: 6 };
/// The `.reuse` flags, which are written on the operands.
pub const REUSE: Run = Run { low: 122, width: 4 };
/// Two bits below the code that no text shows, but that nvdisasm counts as scheduling information.
pub const UNNAMED: Run = Run { low: 102, width: 2 };
/// All that is written between the brackets.
pub const CODE: Run = Run {
    low: 105,
    width: 17,
};

const NO_SCOREBOARD: u8 = 7;
const BLANK: &[u8; 21] = b"[B------:R-:W-:-:S00]";

/// A table of eight bytes of text for each value.
macro_rules! chunks {
    ($count:literal, |$value:ident| $text:expr) => {{
        let (mut table, mut $value) = ([0; $count], 0u8);
        while $value < $count {
            table[$value as usize] = u64::from_le_bytes($text);
            $value += 1;
        }
        table
    }};
}

const fn digit_if(is_there: bool, digit: u8) -> u8 {
    if is_there { b'0' + digit } else { b'-' }
}

/// `[B0-2---`
static WAITS: [u64; 64] = chunks!(64, |wait| {
    let (mut text, mut index) = (*b"[B------", 0);
    while index < 6 {
        text[2 + index as usize] = digit_if(wait >> index & 1 != 0, index);
        index += 1;
    }
    text
});
/// `:R-:W3:Y`
static SCOREBOARDS: [u64; 128] = chunks!(128, |bits| {
    let (read, write) = (bits >> 4, bits >> 1 & 7);
    let (read, write) = (
        digit_if(read != NO_SCOREBOARD, read),
        digit_if(write != NO_SCOREBOARD, write),
    );
    [
        b':',
        b'R',
        read,
        b':',
        b'W',
        write,
        b':',
        if bits & 1 == 0 { b'Y' } else { b'-' },
    ]
});
/// `:S05] `
static STALLS: [u64; 16] = chunks!(16, |stall| [
    b':',
    b'S',
    b'0' + stall / 10,
    b'0' + stall % 10,
    b']',
    b' ',
    0,
    0
]);

/// A control code, written `[B--2---:R-:W3:Y:S05]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Control {
    /// Bit `n` waits for scoreboard `n`, 0 to 5.
    pub wait: u8,
    /// The scoreboard released once the operands have been read.
    pub read: Option<u8>,
    /// The scoreboard released once the results have been written.
    pub write: Option<u8>,
    /// Whether the code says `Y`: bit 109 is clear.
    pub yields: bool,
    /// Cycles before the next instruction may issue, 0 to 15.
    pub stall: u8,
}

impl Control {
    /// What a statement with no code holds until it is scheduled. Every instruction can have it.
    pub const UNSCHEDULED: Self = Self {
        wait: 0,
        read: None,
        write: None,
        yields: true,
        stall: 15,
    };

    /// The length of a written code.
    pub(crate) const LENGTH: usize = BLANK.len();

    /// The code in `word`.
    #[inline]
    pub fn of(word: u128) -> Self {
        let scoreboard =
            |run: Run| Some(run.get(word) as u8).filter(|&index| index != NO_SCOREBOARD);
        Self {
            wait: WAIT.get(word) as u8,
            read: scoreboard(READ),
            write: scoreboard(WRITE),
            yields: NO_YIELD.get(word) == 0,
            stall: STALL.get(word) as u8,
        }
    }

    /// Whether every value fits its field.
    #[inline]
    pub fn is_valid(self) -> bool {
        self.wait < 64 && self.stall < 16 && self.read.max(self.write) < Some(NO_SCOREBOARD)
    }

    /// `word` with this code, which must be valid.
    #[inline]
    pub fn apply(self, word: u128) -> u128 {
        word & !CODE.mask()
            | WAIT.place(self.wait.into())
            | READ.place(self.read.unwrap_or(NO_SCOREBOARD).into())
            | WRITE.place(self.write.unwrap_or(NO_SCOREBOARD).into())
            | NO_YIELD.place((!self.yields).into())
            | STALL.place(self.stall.into())
    }

    /// The text of the code in `word` and a space, in three chunks.
    #[inline(always)]
    pub(crate) fn chunks(word: u128) -> [u64; 3] {
        let code = CODE.get(word) as usize;
        [
            WAITS[code >> 11],
            SCOREBOARDS[code >> 4 & 127],
            STALLS[code & 15],
        ]
    }

    /// The bits of the code at the start of `text`, if it and its space are just as they are printed.
    #[inline(always)]
    pub(crate) fn read_printed(text: &[u8]) -> Option<u128> {
        let (chunks, _) = text.first_chunk::<24>()?.as_chunks();
        let [waits, scoreboards, stall] = [0, 1, 2].map(|index| u64::from_le_bytes(chunks[index]));
        // A digit has bit 4 set and `-` has not. The product gathers one bit of each byte.
        let wait = (waits >> 20 & 0x0101_0101_0101).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let scoreboard = |byte: u64| if byte & 0x10 == 0 { 7 } else { byte & 7 };
        let cycles = (stall >> 16 & 1) * 10 + (stall >> 24 & 15);
        let word = WAIT.place(wait)
            | READ.place(scoreboard(scoreboards >> 16))
            | WRITE.place(scoreboard(scoreboards >> 40))
            | NO_YIELD.place(!scoreboards >> 62)
            | STALL.place(cycles);
        let [own_waits, own_scoreboards, own_stall] = Self::chunks(word);
        let code = |stall: u64| stall & 0xffff_ffff_ffff;
        (waits == own_waits && scoreboards == own_scoreboards && code(stall) == code(own_stall))
            .then_some(word)
    }

    /// Reads the code at the start of `text`. An error is the offset of the fault and what belongs there.
    #[cold]
    pub(crate) fn read(text: &[u8]) -> Result<Self, (usize, &'static str)> {
        let at = |index: usize| text.get(index).copied().unwrap_or(0);
        let literal = |index: usize, what| {
            if at(index).to_ascii_uppercase() == BLANK[index] {
                Ok(())
            } else {
                Err((index, what))
            }
        };
        let scoreboard = |index: usize| match at(index) {
            b'-' => Ok(None),
            digit @ b'0'..=b'6' => Ok(Some(digit - b'0')),
            _ => Err((index, "a scoreboard from 0 to 5, or `-`")),
        };
        literal(1, "`B`")?;
        let mut wait = 0;
        for index in 0..6 {
            let waits = at(2 + index) == b'0' + index as u8;
            if !waits & (at(2 + index) != b'-') {
                return Err((
                    2 + index,
                    "six places, each with its own number or `-`, as in `B0-2--5`",
                ));
            }
            wait |= u8::from(waits) << index;
        }
        literal(8, "`:`")?;
        literal(9, "`R`")?;
        let read = scoreboard(10)?;
        literal(11, "`:`")?;
        literal(12, "`W`")?;
        let write = scoreboard(13)?;
        literal(14, "`:`")?;
        let yields = at(15).eq_ignore_ascii_case(&b'Y');
        if !yields & (at(15) != b'-') {
            return Err((15, "`Y` or `-`"));
        }
        literal(16, "`:`")?;
        literal(17, "`S`")?;
        let (tens, units) = (at(18).wrapping_sub(b'0'), at(19).wrapping_sub(b'0'));
        if tens > 1 || units > 9 || tens * 10 + units > 15 {
            return Err((18, "a stall count of two digits, 00 to 15"));
        }
        literal(20, "`]`")?;
        Ok(Self {
            wait,
            read,
            write,
            yields,
            stall: tens * 10 + units,
        })
    }
}

impl fmt::Display for Control {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let chunks = Self::chunks(self.apply(0)).map(u64::to_le_bytes);
        f.write_str(&String::from_utf8_lossy(
            &chunks.as_flattened()[..Self::LENGTH],
        ))
    }
}
