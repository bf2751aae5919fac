//! Instructions, operands and constants.

use std::fmt::{self, Display, Formatter};

use super::Commas;
use crate::ir::{Guard, Immediate, Instruction, Operand, Version};

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(guard) = &self.guard {
            write!(f, "{guard} ")?;
        }
        self.opcode.fmt(f)?;
        self.modifiers
            .iter()
            .try_for_each(|modifier| modifier.fmt(f))?;
        f.write_str(if self.operands.is_empty() { "" } else { " " })?;
        Commas(&self.operands).fmt(f)?;
        f.write_str(";")
    }
}

impl Display for Guard {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(if self.negated { "@!" } else { "@" })?;
        f.write_str(&self.predicate)
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Register(name) | Self::Symbol(name) => f.write_str(name),
            Self::Special(register) => register.fmt(f),
            Self::Immediate(value) => value.fmt(f),
            Self::Sink => f.write_str("_"),
            Self::Address(base, None) => write!(f, "[{base}]"),
            Self::Address(base, Some(offset)) => write!(f, "[{base}+{offset}]"),
            Self::Offset(base, offset) => write!(f, "{base}+{offset}"),
            Self::Element(parts) => write!(f, "{}[{}]", parts[0], parts[1]),
            Self::Vector(parts) => write!(f, "{{{}}}", Commas(parts)),
            Self::Tuple(parts) => write!(f, "[{}]", Commas(parts)),
            Self::List(parts) => write!(f, "({})", Commas(parts)),
            Self::Pair(parts) => write!(f, "{}|{}", parts[0], parts[1]),
            Self::Not(inner) => write!(f, "!{inner}"),
            Self::Negated(inner) => write!(f, "-{inner}"),
            Self::Component(inner, name) => write!(f, "{inner}.{name}"),
        }
    }
}

impl Display for Immediate {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::S32(value) => write!(f, "{value}"),
            Self::U32(value) => write!(f, "{value}"),
            Self::S64(value) => write!(f, "{value}"),
            Self::U64(value) => write!(f, "{value}"),
            Self::Hex(bits) => write!(f, "{bits:#x}"),
            Self::F32(bits) => write!(f, "0f{bits:08X}"),
            Self::F64(bits) => write!(f, "0d{bits:016X}"),
        }
    }
}

impl Display for Version {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
