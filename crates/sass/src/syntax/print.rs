//! Prints the syntax tree.

use std::fmt::{Display, Formatter, Result};

use gpuasm_sass_engine::operand::Hex;

use super::{Operand, Paired, Statement, Value};
use crate::File;

fn modifiers(f: &mut Formatter, modifiers: &[String]) -> Result {
    modifiers
        .iter()
        .try_for_each(|modifier| write!(f, ".{modifier}"))
}

fn bracketed(f: &mut Formatter, terms: &[Operand]) -> Result {
    write!(
        f,
        "[{}]",
        terms
            .iter()
            .map(Operand::to_string)
            .collect::<Vec<_>>()
            .join("+")
    )
}

/// Without its labels and its address.
impl Display for Statement {
    fn fmt(&self, f: &mut Formatter) -> Result {
        if self.paired == Some(Paired::First) {
            f.write_str("{ ")?;
        }
        self.control
            .iter()
            .try_for_each(|control| write!(f, "{control} "))?;
        self.schedule
            .iter()
            .try_for_each(|schedule| write!(f, "{schedule} "))?;
        self.guard.iter().try_for_each(|guard| {
            write!(
                f,
                "@{}{} ",
                if guard.negated { "!" } else { "" },
                guard.register
            )
        })?;
        f.write_str(&self.opcode)?;
        modifiers(f, &self.modifiers)?;
        for (index, operand) in self.operands.iter().enumerate() {
            write!(
                f,
                "{} {operand}",
                if index == 0 || operand.is_juxtaposed {
                    ""
                } else {
                    ","
                }
            )?;
        }
        if !self.trailer.is_empty() {
            write!(f, " {}", self.trailer)?;
        }
        f.write_str(if self.paired == Some(Paired::Second) {
            " }"
        } else {
            " ;"
        })
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter) -> Result {
        // Before a word or a number, `~` would start an expression.
        let is_complemented = match self.value {
            Value::Register(register) => {
                !matches!(register.file, File::Predicate | File::UniformPredicate)
            }
            Value::Constant { .. } => true,
            _ => false,
        };
        let signs = [
            (self.inverted, if is_complemented { "~" } else { "!" }),
            (self.negated, "-"),
            (self.absolute, "|"),
        ];
        signs
            .iter()
            .filter(|(has, _)| *has)
            .try_for_each(|(_, sign)| f.write_str(sign))?;
        self.value.fmt(f)?;
        let (inside, after) = self
            .modifiers
            .split_at(self.modifiers_in_bars.min(self.modifiers.len()));
        modifiers(f, inside)?;
        f.write_str(if self.absolute { "|" } else { "" })?;
        modifiers(f, after)
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Self::Register(register) => register.fmt(f),
            Self::Special(text) | Self::Keyword(text) | Self::Float(text) => f.write_str(text),
            Self::Integer(value) => Hex(*value).fmt(f),
            Self::Label(text) => write!(f, "`({text})"),
            Self::Constant { bank, terms } => {
                write!(
                    f,
                    "{}[{bank}]",
                    if matches!(bank.value, Value::Register(_)) {
                        "cx"
                    } else {
                        "c"
                    }
                )?;
                bracketed(f, terms)
            }
            Self::Memory {
                space,
                descriptor,
                terms,
            } => {
                f.write_str(space.as_deref().unwrap_or_default())?;
                descriptor
                    .iter()
                    .try_for_each(|descriptor| write!(f, "[{descriptor}]"))?;
                bracketed(f, terms)
            }
        }
    }
}
