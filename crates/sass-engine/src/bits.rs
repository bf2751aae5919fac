//! Places in an instruction word.

use std::fmt;
use std::str::FromStr;

use bytemuck::{Pod, Zeroable};

/// The positions of the set bits, lowest first.
pub fn positions(mut mask: u128) -> impl Iterator<Item = u8> + Clone {
    std::iter::from_fn(move || {
        let position = (mask != 0).then(|| mask.trailing_zeros() as u8);
        mask &= mask.wrapping_sub(1);
        position
    })
}

/// The runs of neighbouring set bits, lowest first.
pub fn runs(mut mask: u128) -> impl Iterator<Item = Run> {
    std::iter::from_fn(move || {
        let low = positions(mask).next()?;
        let width = (mask >> low).trailing_ones().min(64) as u8;
        let run = Run { low, width };
        mask &= !run.mask();
        Some(run)
    })
}

/// The largest value of each width. A load is quicker than a shift that may pass 63.
const MAXIMA: &[u64; 256] = &{
    let (mut table, mut width) = ([u64::MAX; 256], 0);
    while width < 64 {
        table[width] = (1 << width) - 1;
        width += 1;
    }
    table
};

/// At most 64 neighbouring bits, written `16:23`, or `72` for one.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Run {
    /// The lowest bit.
    pub low: u8,
    /// The number of bits.
    pub width: u8,
}

impl Run {
    /// The largest value that the run holds.
    #[inline]
    pub const fn max(self) -> u64 {
        MAXIMA[self.width as usize]
    }

    /// The run's bits, in place.
    #[inline]
    pub const fn mask(self) -> u128 {
        self.place(u64::MAX)
    }

    /// The run's value in `word`.
    #[inline]
    pub const fn get(self, word: u128) -> u64 {
        (word >> (self.low & 127)) as u64 & self.max()
    }

    /// A word that holds the low bits of `value` in this run.
    #[inline]
    pub const fn place(self, value: u64) -> u128 {
        ((value & self.max()) as u128) << (self.low & 127)
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.width {
            1 => write!(f, "{}", self.low),
            width => write!(f, "{}:{}", self.low, self.low + width - 1),
        }
    }
}

impl FromStr for Run {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (low, high) = text.split_once(':').unwrap_or((text, text));
        match (low.parse::<u8>(), high.parse::<u8>()) {
            (Ok(low), Ok(high)) if low <= high && high < 128 && high - low < 64 => Ok(Run {
                low,
                width: high - low + 1,
            }),
            _ => Err(format!(
                "`{text}` is not a range of at most 64 bits from 0 to 127, such as `16:23`"
            )),
        }
    }
}

/// A value of at most 64 bits, stored in runs from its low end up: `16:23,34:81`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Field([Run; 8]);

impl Field {
    /// The field made of these bits, least significant first, unless they are too many or too scattered.
    pub fn of(bits: impl IntoIterator<Item = u8>) -> Option<Self> {
        let mut field = Self::default();
        let mut used = 0usize;
        for bit in bits {
            match field.0[..used].last_mut() {
                Some(run) if run.low + run.width == bit => run.width += 1,
                _ => {
                    *field.0.get_mut(used)? = Run { low: bit, width: 1 };
                    used += 1;
                }
            }
        }
        (field.width() <= 64).then_some(field)
    }

    #[inline]
    fn runs(&self) -> impl Iterator<Item = &Run> {
        self.0.iter().take_while(|run| run.width != 0)
    }

    /// The number of bits.
    #[inline]
    pub fn width(&self) -> u32 {
        self.runs().map(|run| u32::from(run.width)).sum()
    }

    /// The field's bits, in place.
    #[inline]
    pub fn mask(&self) -> u128 {
        self.place(u64::MAX)
    }

    /// The field's value in `word`.
    #[inline(always)]
    pub fn get(&self, word: u128) -> u64 {
        let [low, high, third, ..] = self.0;
        if high.width == 0 {
            low.get(word)
        } else if third.width == 0 {
            low.get(word) | high.get(word) << low.width
        } else {
            self.gather(word)
        }
    }

    fn gather(&self, word: u128) -> u64 {
        let (mut value, mut done) = (0, 0);
        for run in self.runs() {
            value |= run.get(word) << done;
            done += run.width;
        }
        value
    }

    /// A word that holds the low bits of `value` in this field.
    #[inline(always)]
    pub fn place(&self, value: u64) -> u128 {
        if self.0[1].width == 0 {
            self.0[0].place(value)
        } else {
            self.scatter(value)
        }
    }

    fn scatter(&self, value: u64) -> u128 {
        let (mut word, mut done) = (0, 0);
        for run in self.runs() {
            word |= run.place(value >> done);
            done += run.width;
        }
        word
    }

    /// `word` with `value` in this field.
    pub fn set(&self, word: u128, value: u64) -> u128 {
        word & !self.mask() | self.place(value)
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(
            &self
                .runs()
                .map(Run::to_string)
                .collect::<Vec<_>>()
                .join(","),
        )
    }
}

impl FromStr for Field {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let runs: Vec<Run> = text.split(',').map(str::parse).collect::<Result<_, _>>()?;
        Field::of(runs.iter().flat_map(|run| positions(run.mask())))
            .filter(|field| field.mask().count_ones() == field.width())
            .ok_or_else(|| {
                format!("the field `{text}` is too wide, too scattered or overlaps itself")
            })
    }
}

/// The words that have certain values in certain bits: `74=0,87:89=0x7`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
pub struct Pattern {
    /// The bits that matter.
    pub mask: u128,
    /// Their values.
    pub value: u128,
}

impl Pattern {
    /// The words that agree with `word` in the bits of `mask`.
    pub fn of(word: u128, mask: u128) -> Self {
        Self {
            mask,
            value: word & mask,
        }
    }

    /// Whether `word` is one of them.
    #[inline]
    pub fn matches(&self, word: u128) -> bool {
        word & self.mask == self.value
    }

    /// `word`, changed so that it matches.
    pub fn force(&self, word: u128) -> u128 {
        word & !self.mask | self.value
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let part = |run: Run| match run.get(self.value) {
            value @ 0..=9 => format!("{run}={value}"),
            value => format!("{run}={value:#x}"),
        };
        f.write_str(&runs(self.mask).map(part).collect::<Vec<_>>().join(","))
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut pattern = Self::default();
        for part in text.split(',') {
            let (run, value) = part
                .split_once('=')
                .ok_or_else(|| format!("expected `BITS=VALUE`, found `{part}`"))?;
            let part = assignment(run, value)?;
            pattern = Self {
                mask: pattern.mask | part.mask,
                value: part.force(pattern.value),
            };
        }
        Ok(pattern)
    }
}

/// The words in which the run written `run` holds the number written `value`.
pub fn assignment(run: &str, value: &str) -> Result<Pattern, String> {
    let run: Run = run.parse()?;
    match unsigned(value) {
        Some(value) if value <= run.max() => Ok(Pattern {
            mask: run.mask(),
            value: run.place(value),
        }),
        _ => Err(format!(
            "`{value}` is not a number that fits in {} bits",
            run.width
        )),
    }
}

/// A decimal number, or a hexadecimal one after `0x`.
pub fn unsigned(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}
