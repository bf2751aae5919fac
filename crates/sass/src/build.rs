//! Makes an instruction from typed parts, with no text in between.
//!
//! The constants in [`mnemonic`], [`modifier`] and [`keyword`] come from the descriptions. A name is
//! the vendor's in upper case, with `_` before a leading digit: `.64` is `_64`, and `{3,1}` is `SET_3_1`.
//! Whole kernels are easier to make with the builder of `gpuasm-cubin`.

use std::fmt::{self, Write};

use gpuasm_sass_engine::Extras;
use gpuasm_sass_engine::operand::Hex;
use gpuasm_sass_engine::token::{Class, Notation, Token, Tokens};

use crate::{Control, Guard, Instruction, Names, ParseError, Register, Target};

include!(concat!(env!("OUT_DIR"), "/words.rs"));

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Word {
    text: &'static str,
    key: u64,
}

/// The name of an instruction, such as `FADD`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mnemonic(Word);

/// What follows a dot after a mnemonic or an operand, such as `.FTZ`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Modifier(Word);

/// An operand that is a word, such as `SR_LANEID`, or the `desc` before an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Keyword(Word);

macro_rules! named {
    ($($type:ident $dot:literal),*) => {$(
        impl $type {
            /// The one that is spelled `name`, in either letter case and with no dot before it.
            pub fn named(name: &str) -> Option<Self> {
                let is_it = |it: &&Self| it.0.text[$dot.len()..].eq_ignore_ascii_case(name);
                Self::EVERY.iter().find(is_it).copied()
            }
        }
    )*};
}

named!(Mnemonic "", Modifier ".", Keyword "");

impl Mnemonic {
    /// Its spelling, as [`Instruction::mnemonic`] gives it.
    pub fn name(self) -> &'static str {
        self.0.text
    }
}

/// Punctuation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mark {
    /// `,`
    Comma,
    /// `[`
    Open,
    /// `]`
    Close,
    /// `+`
    Plus,
    /// `-`
    Minus,
    /// `~`
    Complement,
    /// `!`
    Not,
    /// `|`
    Bar,
}

impl Mark {
    fn text(self) -> &'static str {
        [",", "[", "]", "+", "-", "~", "!", "|"][self as usize]
    }
}

/// One part of an instruction, in the order of its text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    /// The first part.
    Mnemonic(Mnemonic),
    /// A modifier of what stands before it.
    Modifier(Modifier),
    /// A keyword.
    Keyword(Keyword),
    /// Punctuation.
    Mark(Mark),
    /// A register.
    Register(Register),
    /// An integer, or the address of a branch target.
    Integer(i64),
    /// The bits of an integer or a float.
    Bits(u64),
    /// A float, to be rounded to the operand's format.
    Float(f64),
}

impl Part {
    fn token(self, span: std::ops::Range<usize>) -> Token {
        match self {
            Self::Mnemonic(Mnemonic(word)) | Self::Keyword(Keyword(word)) => {
                Token::new(Class::Word, word.key, span)
            }
            Self::Modifier(Modifier(word)) => Token::new(Class::Modifier, word.key, span),
            Self::Mark(mark) => Token::spelled(mark.text(), span),
            Self::Register(register) => Token::register(register, span),
            Self::Integer(value) => Token::integer(value.into(), Notation::Computed, span),
            Self::Bits(bits) => Token::integer(bits.into(), Notation::Hex, span),
            Self::Float(value) => Token::double(value, span),
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Mnemonic(Mnemonic(word))
            | Self::Keyword(Keyword(word))
            | Self::Modifier(Modifier(word)) => f.write_str(word.text),
            Self::Mark(mark) => f.write_str(mark.text()),
            Self::Register(register) => register.fmt(f),
            Self::Integer(value) => Hex((*value).into()).fmt(f),
            Self::Bits(bits) => write!(f, "{bits:#x}"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

impl Target {
    /// The instruction that `parts` make at `address`. `names` is asked only for a memory descriptor.
    /// The span of an error counts parts.
    pub fn build(
        self,
        parts: &[Part],
        guard: Option<Guard>,
        control: Control,
        address: u64,
        names: &mut impl Names,
    ) -> Result<Instruction, ParseError> {
        let error = |message: &str| ParseError {
            span: 0..parts.len(),
            message: message.into(),
            help: None,
        };
        if !control.is_valid() {
            return Err(error("a value of the control code is out of range"));
        } else if guard
            .is_some_and(|guard| guard.register.index > 6 && !guard.register.is_constant())
        {
            return Err(error("the guard's predicate does not exist"));
        } else if parts.len() > Tokens::new().capacity() {
            return Err(error("too many operands for any instruction"));
        }
        let extras = Extras {
            control: Some(control).filter(|&control| control != Control::UNSCHEDULED),
            guard: guard.map(|guard| (guard, 0..0)),
            ..Extras::default()
        };
        let tokens: Tokens = parts.iter().map(|part| part.token(0..0)).collect();
        if let Ok(decoded) = self.set().assemble(&tokens, "", address, &extras, names) {
            return Ok(Instruction::new(self, decoded));
        }
        // Only messages need the parts spelled out.
        let mut text = String::new();
        let mut spell = |part: &Part| {
            let start = text.len();
            write!(text, "{part}").expect("a string takes any write");
            text.push(' ');
            part.token(start..text.len() - 1)
        };
        let tokens: Tokens = parts.iter().map(&mut spell).collect();
        let decoded = self
            .set()
            .assemble(&tokens, &text, address, &extras, names)
            .map_err(|error| {
                let part = |offset| tokens.partition_point(|token| token.span().start < offset);
                let span = part(error.span.start)..part(error.span.end);
                ParseError {
                    span,
                    ..self.name_other_targets(error, &text.replace(" .", "."))
                }
            });
        Ok(Instruction::new(self, decoded?))
    }
}
