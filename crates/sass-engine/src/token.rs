//! The tokens of an instruction's text.

use std::ops::Range;

use arrayvec::ArrayVec;

pub use crate::lexer::{plain_tokens, unquoted, untargeted_tokens};
use crate::operand::{File, Register};

/// The tokens of one instruction. The longest real ones have about 45.
pub type Tokens = ArrayVec<Token, 80>;

/// What kind of token a key belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// A mnemonic or a keyword: `FADD`, `desc`, `SR_TID`, `2D`, `{3,1}`.
    Word,
    /// A word after a dot.
    Modifier,
    /// One of `, [ ] + - ~ ! |`.
    Mark,
    /// An integer or a float.
    Number,
    /// A register.
    Register(File),
}

/// How a number was written, which decides what it means to a floating-point operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// `0x3f800000`: the bits.
    Hex,
    /// `12`: the value.
    Decimal,
    /// `1.5`, `+INF`: the value, to be read from the text.
    Float,
    /// A double that was never text. The token's magnitude is its bits.
    Double,
    /// An expression, which could be either.
    Computed,
}

/// One token.
#[derive(Clone, Copy, Debug)]
pub struct Token {
    /// Equal for tokens that mean the same, in any letter case.
    pub key: u64,
    /// A register's index, or the magnitude of an integer.
    pub magnitude: u64,
    /// Where it starts in the text.
    pub start: u32,
    /// Where it ends.
    pub end: u32,
    /// Its kind.
    pub class: Class,
    /// For a number, how it was written.
    pub notation: Notation,
    /// For an integer, its sign.
    pub negative: bool,
}

#[inline]
pub(crate) const fn mix(key: u64, part: u64) -> u64 {
    (key.rotate_left(23) ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// The key of a word, a modifier with its dot, or a mark.
pub const fn key(text: &str) -> u64 {
    let (mut key, mut at) = (0, 0);
    while at < text.len() {
        key = mix(key, text.as_bytes()[at].to_ascii_uppercase() as u64);
        at += 1;
    }
    key
}

impl Token {
    /// A word, modifier or mark whose key is known.
    #[inline]
    pub fn new(class: Class, key: u64, span: Range<usize>) -> Self {
        let (start, end) = (span.start as u32, span.end as u32);
        Self {
            key,
            magnitude: 0,
            start,
            end,
            class,
            notation: Notation::Computed,
            negative: false,
        }
    }

    /// A word, modifier or mark that is spelled `text`, blamed on `span`.
    pub fn spelled(text: &str, span: Range<usize>) -> Self {
        let class = match text.as_bytes() {
            [b'.', ..] => Class::Modifier,
            [byte] if !byte.is_ascii_alphanumeric() => Class::Mark,
            _ => Class::Word,
        };
        Self::new(class, key(text), span)
    }

    /// A register.
    #[inline]
    pub fn register(Register { file, index }: Register, span: Range<usize>) -> Self {
        let key = 1 << 16 | (file as u64) << 8 | u64::from(index);
        Self {
            magnitude: index.into(),
            ..Self::new(Class::Register(file), key, span)
        }
    }

    /// An integer.
    #[inline]
    pub fn integer(value: i128, notation: Notation, span: Range<usize>) -> Self {
        let key = mix(1 + u64::from(value < 0), value as u64);
        Self {
            magnitude: value.unsigned_abs() as u64,
            negative: value < 0,
            notation,
            ..Self::new(Class::Number, key, span)
        }
    }

    /// A floating-point value.
    pub fn double(value: f64, span: Range<usize>) -> Self {
        Self {
            magnitude: value.to_bits(),
            notation: Notation::Double,
            ..Self::new(Class::Number, 0, span)
        }
    }

    /// An integer's value, or a register's index.
    #[inline]
    pub fn value(&self) -> i128 {
        if self.negative {
            -i128::from(self.magnitude)
        } else {
            self.magnitude.into()
        }
    }

    /// Its place in the text.
    #[inline]
    pub fn span(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// What the token adds to an instruction's [`signature`], if it is a value or opens an address.
    #[inline]
    pub(crate) fn shape(&self) -> Option<u64> {
        shape(self.class).or((self.key == const { key("[") }).then_some(1))
    }
}

#[inline]
pub(crate) fn shape(class: Class) -> Option<u64> {
    match class {
        Class::Number => Some(2),
        Class::Register(file) => Some(3 + file as u64),
        _ => None,
    }
}

/// Sums up a mnemonic and the kinds of its operands, which leave few forms to try.
#[inline]
pub(crate) fn signature(mnemonic: u64, shapes: impl Iterator<Item = u64>) -> u64 {
    mix(
        mnemonic,
        shapes.fold(0u64, |all, shape| all.rotate_left(3) ^ shape),
    )
}
