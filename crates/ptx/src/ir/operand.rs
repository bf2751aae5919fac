//! Operands and constants.

use super::{Name, SpecialRegister};

/// An operand of an instruction.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    /// A virtual register.
    Register(Name),
    /// A special register. `%tid.x` is a [`Component`](Self::Component) of one.
    Special(SpecialRegister),
    /// A variable, parameter, function or label.
    Symbol(Name),
    /// A constant.
    Immediate(Immediate),
    /// `_`: a result that is not wanted.
    Sink,
    /// `[base+offset]`. An absolute address has a constant as its base. A written `+0` is kept,
    /// because in a debug build ptxas makes an addition of it.
    Address(Box<Operand>, Option<i64>),
    /// `base+offset`
    Offset(Box<Operand>, i64),
    /// `array[index]`
    Element(Box<[Operand; 2]>),
    /// `{a, b}`
    Vector(Vec<Operand>),
    /// `[a, b]`: a texture or tensor with its coordinates.
    Tuple(Vec<Operand>),
    /// `(a, b)`: the results or arguments of a call.
    List(Vec<Operand>),
    /// `a|b`: two results.
    Pair(Box<[Operand; 2]>),
    /// `!predicate`
    Not(Box<Operand>),
    /// `-register`, in `vmad`.
    Negated(Box<Operand>),
    /// `operand.name`: a vector's component, a video selector, or `.unified` after an address.
    Component(Box<Operand>, Name),
}

impl Operand {
    /// The address `[base+offset]`.
    pub fn address(base: impl Into<Operand>, offset: i64) -> Self {
        Self::Address(Box::new(base.into()), (offset != 0).then_some(offset))
    }

    /// The vector `{a, b, ...}`.
    pub fn vector(elements: impl IntoIterator<Item = impl Into<Operand>>) -> Self {
        Self::Vector(elements.into_iter().map(Into::into).collect())
    }

    /// The two results `first|second`.
    pub fn pair(first: impl Into<Operand>, second: impl Into<Operand>) -> Self {
        Self::Pair(Box::new([first.into(), second.into()]))
    }

    /// `self.name`
    pub fn component(self, name: &str) -> Self {
        Self::Component(Box::new(self), name.into())
    }

    /// The operands directly inside this one.
    pub fn parts(&self) -> &[Operand] {
        match self {
            Self::Address(inner, _)
            | Self::Offset(inner, _)
            | Self::Not(inner)
            | Self::Negated(inner)
            | Self::Component(inner, _) => std::slice::from_ref(inner),
            Self::Element(parts) | Self::Pair(parts) => &parts[..],
            Self::Vector(parts) | Self::Tuple(parts) | Self::List(parts) => parts,
            _ => &[],
        }
    }

    /// The name of a register or symbol.
    pub fn name(&self) -> Option<&Name> {
        match self {
            Self::Register(name) | Self::Symbol(name) => Some(name),
            _ => None,
        }
    }
}

impl SpecialRegister {
    /// The `.x` component.
    pub fn x(self) -> Operand {
        Operand::Special(self).component("x")
    }

    /// The `.y` component.
    pub fn y(self) -> Operand {
        Operand::Special(self).component("y")
    }

    /// The `.z` component.
    pub fn z(self) -> Operand {
        Operand::Special(self).component("z")
    }
}

impl From<SpecialRegister> for Operand {
    fn from(register: SpecialRegister) -> Self {
        Self::Special(register)
    }
}

impl From<&Operand> for Operand {
    fn from(operand: &Operand) -> Self {
        operand.clone()
    }
}

impl<T: Into<Immediate>> From<T> for Operand {
    fn from(value: T) -> Self {
        Self::Immediate(value.into())
    }
}

/// A constant. Floats are kept and printed as bits, so every value survives, NaN payloads too.
///
/// The parser gives a decimal integer the first of the four integer types that holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Immediate {
    /// A signed 32-bit integer.
    S32(i32),
    /// An unsigned 32-bit integer.
    U32(u32),
    /// A signed 64-bit integer.
    S64(i64),
    /// An unsigned 64-bit integer.
    U64(u64),
    /// An integer that is written in hexadecimal.
    Hex(u64),
    /// The bits of a 32-bit float: `0f3F800000`.
    F32(u32),
    /// The bits of a 64-bit float: `0d3FF0000000000000`. Decimal literals are of this type.
    F64(u64),
}

impl Immediate {
    /// The value as PTX computes with it, in 64 bits, unless it is a float.
    pub fn integer(self) -> Option<i64> {
        match self {
            Self::S32(value) => Some(value.into()),
            Self::U32(value) => Some(value.into()),
            Self::S64(value) => Some(value),
            Self::U64(value) | Self::Hex(value) => Some(value.cast_signed()),
            Self::F32(_) | Self::F64(_) => None,
        }
    }
}

macro_rules! immediate_from {
    ($($ty:ty => $make:expr),*) => {$(
        impl From<$ty> for Immediate {
            fn from(value: $ty) -> Self {
                $make(value)
            }
        }
    )*};
}

immediate_from! {
    i32 => Self::S32, u32 => Self::U32, i64 => Self::S64, u64 => Self::U64,
    f32 => |value: f32| Self::F32(value.to_bits()), f64 => |value: f64| Self::F64(value.to_bits())
}
