//! How instructions lie in code, and how a 64-bit one is widened to hold its share of a control word.
//!
//! | Targets | In code | In a widened word |
//! | --- | --- | --- |
//! | sm_20, sm_21 | 64-bit instructions | Bits 0 to 63 |
//! | sm_30 to sm_37 | A control word before every seven | And the scheduling byte in 64 to 71, with bit 72 set |
//! | sm_50 to sm_62 | A control word before every three | And 21 control bits in 105 to 125, as on sm_70 |
//! | sm_70 and later | 128-bit instructions | All bits |

use std::io::Write;

use crate::bits::Run;
use crate::control::{self, Control};
use crate::schedule::{self, Schedule};

/// The control code and the `.reuse` flags.
const CONTROL_BITS: Run = Run {
    low: control::CODE.low,
    width: control::CODE.width + control::REUSE.width,
};

/// The layout of one generation's code. Addresses count bytes from the start of a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Framing {
    /// 64-bit words and no control words: Fermi, and Kepler code that has none.
    Bare,
    /// sm_30, whose control word is the instruction `SCHI`.
    Schi,
    /// sm_35 and sm_37.
    Kepler,
    /// Maxwell and Pascal.
    Maxwell,
    /// 128-bit words.
    #[default]
    Volta,
}

/// Where a control word keeps the shares of its instructions.
struct Shares {
    first: u32,
    width: u32,
    /// All its other bits.
    mark: u64,
    /// The share of an instruction that a last group lacks.
    absent: u64,
}

impl Framing {
    /// [`Framing::Bare`].
    pub const BARE: Self = Self::Bare;

    /// Every framing, with its name in a description.
    pub(crate) const ALL: [(Self, &'static str); 5] = [
        (Self::Bare, "none"),
        (Self::Schi, "schi"),
        (Self::Kepler, "kepler"),
        (Self::Maxwell, "maxwell"),
        (Self::Volta, "volta"),
    ];

    /// Whether instructions have a [`Control`].
    #[inline]
    pub fn has_control_codes(self) -> bool {
        matches!(self, Self::Maxwell | Self::Volta)
    }

    /// Whether instructions can have a [`Schedule`].
    #[inline]
    pub fn has_schedules(self) -> bool {
        matches!(self, Self::Schi | Self::Kepler)
    }

    /// The bits of a widened word that are written between the brackets in front of a statement.
    #[inline]
    pub fn prefix_bits(self) -> u128 {
        match self {
            Self::Bare => 0,
            Self::Schi | Self::Kepler => schedule::BITS.mask(),
            Self::Maxwell | Self::Volta => control::CODE.mask(),
        }
    }

    /// The bits that a widened word can have.
    #[inline]
    pub fn used_bits(self) -> u128 {
        match self {
            Self::Volta => u128::MAX,
            Self::Maxwell => CONTROL_BITS.mask() | u128::from(u64::MAX),
            _ => self.prefix_bits() | u128::from(u64::MAX),
        }
    }

    /// The bytes of one instruction.
    #[inline]
    pub fn word_size(self) -> usize {
        if self == Self::Volta { 16 } else { 8 }
    }

    /// How many instructions one control word governs; 0 where there are none.
    #[inline]
    pub fn group(self) -> usize {
        match self {
            Self::Bare | Self::Volta => 0,
            Self::Schi | Self::Kepler => 7,
            Self::Maxwell => 3,
        }
    }

    /// The bytes of a control word and its instructions, or else of one instruction.
    #[inline]
    pub fn group_size(self) -> usize {
        (self.group() + 1) * self.word_size()
    }

    /// The bytes that `count` instructions take, with no padding.
    #[inline]
    pub fn size(self, count: usize) -> usize {
        match self {
            Self::Volta => 16 * count,
            Self::Bare => 8 * count,
            Self::Schi | Self::Kepler => 8 * (count + count.div_ceil(7)),
            Self::Maxwell => 8 * (count + count.div_ceil(3)),
        }
    }

    /// How many whole instructions `bytes` bytes hold.
    #[inline]
    pub fn count(self, bytes: usize) -> usize {
        let words = bytes / 8;
        match self {
            Self::Volta => words / 2,
            Self::Bare => words,
            Self::Schi | Self::Kepler => words - words.div_ceil(8),
            Self::Maxwell => words - words.div_ceil(4),
        }
    }

    /// The address of the `index`th instruction.
    #[inline]
    pub fn address(self, index: usize) -> u64 {
        (self.size(index + 1) - self.word_size()) as u64
    }

    /// The same, but for the first of a group that of its control word.
    #[inline]
    pub fn start(self, index: usize) -> u64 {
        self.size(index) as u64
    }

    /// The instruction at `address`, or after the control word there.
    #[inline]
    pub fn index(self, address: u64) -> Option<usize> {
        let address = usize::try_from(address).ok()?;
        (address & (self.word_size() - 1) == 0).then(|| self.count(address))
    }

    #[inline]
    fn shares(self) -> Shares {
        let (first, width, mark, absent) = match self {
            Self::Schi => (4, 8, 2 << 60 | 7, 0),
            Self::Kepler => (2, 8, 2 << 58, 0),
            _ => (0, 21, 0, 0x7e0),
        };
        Shares {
            first,
            width,
            mark,
            absent,
        }
    }

    /// The widened word of a 64-bit instruction and its share of a control word.
    #[inline]
    pub fn widen(self, instruction: u64, share: u32) -> u128 {
        match self {
            Self::Bare | Self::Volta => instruction.into(),
            Self::Schi | Self::Kepler => Schedule(share as u8).apply(instruction.into()),
            Self::Maxwell => u128::from(instruction) | CONTROL_BITS.place(share.into()),
        }
    }

    /// The opposite of [`Self::widen`]. A word with no scheduling byte gets [`Schedule::SAFE`].
    #[inline]
    pub fn split(self, word: u128) -> (u64, u32) {
        let share = match self {
            Self::Bare | Self::Volta => 0,
            Self::Schi | Self::Kepler => Schedule::of(word).unwrap_or(Schedule::SAFE).0.into(),
            Self::Maxwell => CONTROL_BITS.get(word) as u32,
        };
        (word as u64, share)
    }

    /// The widened word of a 64-bit instruction for which no control code was written.
    pub fn unscheduled(self, instruction: u64) -> u128 {
        match self {
            Self::Maxwell => Control::UNSCHEDULED.apply(instruction.into()),
            _ => instruction.into(),
        }
    }

    /// Appends the directive that stands for a word that is not understood.
    pub fn write_inst(self, word: u128, out: &mut Vec<u8>) {
        let (instruction, share) = self.split(word);
        match self {
            Self::Volta => write!(out, ".inst {word:#034x}"),
            _ if word >> 64 == 0 && self != Self::Maxwell => {
                write!(out, ".inst {instruction:#018x}")
            }
            _ => write!(out, ".inst {instruction:#018x}, {share:#x}"),
        }
        .expect("a vector takes any write");
    }

    /// The `index`th instruction of `code`, widened.
    #[inline(always)]
    pub fn word(self, code: &[u8], index: usize) -> Option<u128> {
        // Each arm is compiled for its own constants.
        match self {
            Self::Volta => Some(u128::from_le_bytes(*code.as_chunks().0.get(index)?)),
            Self::Bare => Some(u64::from_le_bytes(*code.as_chunks().0.get(index)?).into()),
            Self::Schi => Self::Schi.word_of_group(code, index),
            Self::Kepler => Self::Kepler.word_of_group(code, index),
            Self::Maxwell => Self::Maxwell.word_of_group(code, index),
        }
    }

    #[inline(always)]
    fn word_of_group(self, code: &[u8], index: usize) -> Option<u128> {
        let at = |position: usize| Some(u64::from_le_bytes(*code.as_chunks().0.get(position)?));
        let (groups, slot, shares) = (index / self.group(), index % self.group(), self.shares());
        let instruction = at(index.checked_add(groups + 1)?)?;
        let share = at(groups * (self.group() + 1))? >> (shares.first + shares.width * slot as u32);
        Some(self.widen(instruction, share as u32))
    }

    /// The whole instructions of `code`, widened.
    #[inline]
    pub fn words(
        self,
        code: &[u8],
    ) -> impl ExactSizeIterator<Item = u128> + DoubleEndedIterator + Clone {
        (0..self.count(code.len())).map(
            #[inline(always)]
            move |index| self.word(code, index).unwrap_or_default(),
        )
    }

    /// Appends widened words as code that starts a group, with no padding.
    pub fn write(self, words: impl IntoIterator<Item = u128>, out: &mut Vec<u8>) {
        let words = words.into_iter();
        out.reserve(self.size(words.size_hint().0));
        match self {
            Self::Volta => words.for_each(|word| out.extend_from_slice(&word.to_le_bytes())),
            Self::Bare => {
                words.for_each(|word| out.extend_from_slice(&(word as u64).to_le_bytes()))
            }
            _ => self.write_groups(words, out),
        }
    }

    fn write_groups(self, words: impl Iterator<Item = u128>, out: &mut Vec<u8>) {
        let shares = self.shares();
        let shifts = (0..self.group() as u32).map(|slot| shares.first + shares.width * slot);
        let blank = shifts
            .clone()
            .fold(shares.mark, |word, shift| word | shares.absent << shift);
        let (mut place, mut control) = (0, blank);
        for (word, shift) in words.zip(shifts.cycle()) {
            if shift == shares.first {
                (place, control) = (out.len(), blank);
                out.extend_from_slice(&[0; 8]);
            }
            let (instruction, share) = self.split(word);
            control ^= (shares.absent ^ u64::from(share)) << shift;
            out[place..][..8].copy_from_slice(&control.to_le_bytes());
            out.extend_from_slice(&instruction.to_le_bytes());
        }
    }

    /// Whether writing the [`words`](Self::words) of `code` gives it back.
    pub fn is_exact(self, code: &[u8]) -> bool {
        if self.size(self.count(code.len())) != code.len() {
            return false;
        }
        let mut written = Vec::new();
        self.group() == 0
            || code.chunks(self.group_size()).all(|group| {
                written.clear();
                self.write(self.words(group), &mut written);
                written == group
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    #[test]
    fn a_maxwell_control_word_is_shared_among_three() {
        // ptxas's `LDG`, `LDG`, `IADD32I`.
        let code = bytes(&[0x001f_c400_1660_00b1, 1, 2, 3]);
        let controls: Vec<String> = Framing::Maxwell
            .words(&code)
            .map(|word| Control::of(word).to_string())
            .collect();
        assert_eq!(
            controls,
            [
                "[B------:R0:W5:-:S01]",
                "[B------:R0:W5:-:S03]",
                "[B------:R-:W-:-:S01]"
            ]
        );
        assert!(Framing::Maxwell.is_exact(&code));
        assert!(!Framing::Maxwell.is_exact(&code[..24]));
        assert!(!Framing::Maxwell.is_exact(&bytes(&[1 << 63, 1, 2, 3])));
    }

    #[test]
    fn a_kepler_control_word_is_shared_among_seven() {
        let code = bytes(&[0x088c_a0b0_10a0_10c0, 1, 2, 3, 4, 5, 6, 7]);
        let shares: Vec<(u64, u32)> = Framing::Kepler
            .words(&code)
            .map(|word| Framing::Kepler.split(word))
            .collect();
        assert_eq!(
            shares,
            [
                (1, 0x30),
                (2, 4),
                (3, 0x28),
                (4, 4),
                (5, 0x2c),
                (6, 0x28),
                (7, 0x23)
            ]
        );
        assert!(Framing::Kepler.is_exact(&code));
        assert!(!Framing::Schi.is_exact(&code));
    }

    #[test]
    fn words_are_found_where_they_were_written() {
        for (framing, _) in Framing::ALL {
            for count in 0..20 {
                let words: Vec<u128> = (0..count)
                    .map(|index| framing.widen(index + 100, index as u32))
                    .collect();
                let mut code = Vec::new();
                framing.write(words.iter().copied(), &mut code);
                assert_eq!(code.len(), framing.size(words.len()));
                assert_eq!(framing.words(&code).collect::<Vec<_>>(), words);
                assert!(framing.is_exact(&code));
                assert_eq!(framing.word(&code, usize::MAX), None);
                for (index, &word) in words.iter().enumerate() {
                    assert_eq!(code[framing.address(index) as usize], word as u8);
                    assert_eq!(framing.index(framing.address(index)), Some(index));
                    assert_eq!(framing.index(framing.start(index)), Some(index));
                }
            }
        }
    }
}
