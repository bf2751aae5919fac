//! nvdisasm's text, cut into pieces that can be compared.

use std::ops::Range;

use gpuasm_sass_engine::operand::File;
use gpuasm_sass_engine::token::{Class, Notation, plain_tokens};

use super::nvdisasm::{Answer, is_valid};

/// A token, a space, or the place of a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Piece {
    /// A word, a modifier, a mark or a space. A comma keeps the space after it.
    Text(String),
    /// A register.
    Register(File),
    /// A hexadecimal number.
    Integer,
    /// A decimal number.
    Float,
}

impl Piece {
    /// The text, or nothing for a value.
    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            _ => "",
        }
    }

    /// Whether it is a register or a number.
    pub fn is_value(&self) -> bool {
        !matches!(self, Self::Text(_))
    }

    /// Whether it is part of an instruction's frame, which no choice may hold.
    pub fn is_frame(&self) -> bool {
        self.is_value() || matches!(self.text(), "[" | "]")
    }
}

/// A register or a number.
#[derive(Clone, Debug)]
pub struct Value {
    /// The position of its piece.
    pub piece: usize,
    /// The index or the integer.
    pub number: i128,
    /// As it was printed.
    pub text: String,
}

/// One instruction, without its guard.
#[derive(Clone, Debug)]
pub struct Reading {
    /// The whole text.
    pub pieces: Vec<Piece>,
    /// The values, in order.
    pub values: Vec<Value>,
    /// Where the word stood.
    pub address: u32,
}

impl Reading {
    /// Cuts up an answer.
    pub fn of(answer: &Answer) -> Option<Self> {
        let printed = answer.as_ref()?;
        let text = printed.text.strip_suffix(';')?;
        let (mut pieces, mut values, mut end) = (Vec::new(), Vec::new(), 0);
        for token in plain_tokens(text).ok()? {
            let Range {
                start,
                end: mut token_end,
            } = token.span();
            let written = &text[start..token_end];
            let keeps_space = written == ","
                || written == "-0.0"
                || (token.class == Class::Number && written.ends_with(['F', 'N']));
            token_end += usize::from(keeps_space && text[token_end..].starts_with(' '));
            if end < start {
                pieces.push(Piece::Text(text[end..start].into()));
            }
            end = token_end;
            let piece = match token.class {
                Class::Register(file) => Piece::Register(file),
                Class::Number if token.notation == Notation::Hex => Piece::Integer,
                Class::Number => Piece::Float,
                _ => Piece::Text(text[start..end].into()),
            };
            if piece.is_value() {
                values.push(Value {
                    piece: pieces.len(),
                    number: token.value(),
                    text: text[start..end].into(),
                });
            }
            pieces.push(piece);
        }
        Some(Self {
            pieces,
            values,
            address: printed.address,
        })
    }

    /// How many pieces stand for a value with no name.
    pub fn flaws(&self) -> usize {
        self.pieces
            .iter()
            .filter(|piece| !is_valid(piece.text()))
            .count()
    }

    /// The mnemonic, the values and the brackets.
    pub fn frame(&self) -> impl Iterator<Item = &Piece> {
        self.pieces
            .iter()
            .take(1)
            .chain(self.pieces.iter().filter(|piece| piece.is_frame()))
    }
}

/// The one stretch of a text that was replaced to make another.
#[derive(Clone, Debug)]
pub struct Edit {
    /// The pieces that went.
    pub span: Range<usize>,
    /// The pieces that came.
    pub replacement: Vec<Piece>,
}

impl Edit {
    /// The shortest edit from `old` to `new`.
    pub fn between(old: &[Piece], new: &[Piece]) -> Self {
        let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
        let tail = old[start..]
            .iter()
            .rev()
            .zip(new[start..].iter().rev())
            .take_while(|(a, b)| a == b)
            .count();
        Self {
            span: start..old.len() - tail,
            replacement: new[start..new.len() - tail].to_vec(),
        }
    }
}
