//! What an operand may be.

use super::{first_in, types};
use crate::ir::{Modifier, StateSpace, Type, TypeKind};

/// One operand of a form.
#[derive(Debug)]
pub struct OperandForm {
    /// What may stand there: any one of these.
    pub shapes: &'static [Shape],
    /// Whether it may be left out.
    pub optional: bool,
    /// With which modifiers the operand exists.
    pub presence: Presence,
}

/// With which modifiers an operand exists.
#[derive(Debug)]
pub enum Presence {
    /// With any.
    Always,
    /// With one of these.
    If(&'static [Modifier]),
    /// With none of these.
    Unless(&'static [Modifier]),
}

impl OperandForm {
    /// Whether an instruction with these modifiers has this operand.
    pub fn exists(&self, modifiers: &[Modifier]) -> bool {
        match self.presence {
            Presence::Always => true,
            Presence::If(set) => first_in(modifiers, set).is_some(),
            Presence::Unless(set) => first_in(modifiers, set).is_none(),
        }
    }
}

/// The syntax and type of an operand.
#[derive(Debug)]
pub enum Shape {
    /// A register or constant.
    Scalar(Value),
    /// Values in braces.
    Vector(Value, Length),
    /// As many values as `.v2`, `.v4` or `.v8` says, or one.
    Vectorized(Value),
    /// Equal pieces, in braces, that together are as wide as the value.
    Pack(Value),
    /// A register or variable plus an offset, in square brackets.
    Address(Space, Traits),
    /// Several operands in square brackets, such as a texture and coordinates.
    Tuple(&'static [OperandForm]),
    /// A variable of this opaque type, or a 64-bit register.
    Handle(Type),
    /// Only `_`.
    Sink,
    /// A label.
    Label,
    /// The name of a `.branchtargets` list.
    BranchTable,
    /// All the operands of `call`.
    Call,
}

/// The memory that an address points into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// The instruction's first (0) or second (1) state space; generic if it has none.
    Written(u8),
    /// Any, through a generic address.
    Generic,
    /// Global memory.
    Global,
    /// Shared memory.
    Shared,
    /// Tensor memory.
    Tensor,
}

impl Space {
    /// The state space under these modifiers; `None` for generic addresses and tensor memory.
    pub fn resolve(self, modifiers: &[Modifier]) -> Option<StateSpace> {
        let mut written = modifiers
            .iter()
            .filter_map(|modifier| modifier.as_state_space());
        match self {
            Self::Written(index) => written.nth(index.into()),
            Self::Generic | Self::Tensor => None,
            Self::Global => Some(StateSpace::Global),
            Self::Shared => Some(StateSpace::Shared),
        }
    }
}

/// One value that an instruction reads or writes.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    /// Its type.
    pub ty: TypeOf,
    /// What else is allowed or required.
    pub traits: Traits,
    /// The first and last of each range that a constant may lie in. Empty if any will do.
    pub ranges: &'static [(i64, i64)],
    /// A constant must be a multiple of this.
    pub step: i64,
}

/// Where a value's type comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeOf {
    /// Always this one.
    Fixed(Type),
    /// The instruction's type at this position.
    Written(u8),
    /// The integer type twice as wide as that.
    Doubled(u8),
    /// The register that holds matrix elements of that type.
    Fragment(u8),
    /// An integer constant, never a register.
    Constant,
}

impl TypeOf {
    /// The type under modifiers that fit the form.
    pub fn resolve(self, modifiers: &[Modifier]) -> Type {
        let written = |index: u8| types(modifiers).nth(index.into()).unwrap_or(Type::B32);
        match self {
            Self::Fixed(ty) => ty,
            Self::Constant => Type::S64,
            Self::Written(index) => written(index),
            Self::Doubled(index) => match written(index) {
                Type::U16 => Type::U32,
                Type::S16 => Type::S32,
                Type::U32 => Type::U64,
                _ => Type::S64,
            },
            Self::Fragment(index) => match written(index) {
                Type::F16 => Type::F16x2,
                Type::Bf16 => Type::Bf16x2,
                ty if ty.bits() >= 32 && ty.kind() != TypeKind::Opaque => ty,
                _ => Type::B32,
            },
        }
    }
}

/// A set of properties of a [`Value`] or an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traits(u16);

impl Traits {
    /// A plain source: a register of the type, or a constant.
    pub const NONE: Self = Self(0);
    /// It is written.
    pub const OUT: Self = Self(1);
    /// A wider register will do.
    pub const WIDE: Self = Self(1 << 1);
    /// It may be `_`.
    pub const SINK: Self = Self(1 << 2);
    /// `|` and a predicate may follow.
    pub const PAIR: Self = Self(1 << 3);
    /// `|` and a predicate must follow.
    pub const PAIRED: Self = Self(1 << 4);
    /// It may be a special register.
    pub const SPECIAL: Self = Self(1 << 5);
    /// It may be a variable, standing for its address.
    pub const SYMBOL: Self = Self(1 << 6);
    /// It may not be an integer constant; a vector may not be all constants.
    pub const REGISTER: Self = Self(1 << 7);
    /// ptxas does not look at it: any register or variable will do, or constant unless barred.
    pub const LOOSE: Self = Self(1 << 8);
    /// A minus sign may stand before it.
    pub const NEGATE: Self = Self(1 << 9);
    /// A selector of one byte or half may follow.
    pub const PART: Self = Self(1 << 10);
    /// A selector or mask of two halves may follow.
    pub const HALVES: Self = Self(1 << 11);
    /// A selector or mask of four bytes may follow.
    pub const BYTES: Self = Self(1 << 12);
    /// `.unified` may follow the address.
    pub const UNIFIED: Self = Self(1 << 13);
    /// A generic or global address may not be a 32-bit register.
    pub const LONG: Self = Self(1 << 14);
    /// ptxas also takes a vector of such values, of any length.
    pub const BRACED: Self = Self(1 << 15);

    /// Both sets together.
    pub const fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether this set has any of `other`.
    pub const fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// A vector's length: the product of `factors` over `divisor`, rounded up, minus `less`.
#[derive(Debug)]
pub struct Length {
    /// What is multiplied.
    pub factors: &'static [Factor],
    /// What the product is divided by.
    pub divisor: Factor,
    /// What is subtracted last.
    pub less: usize,
}

/// A term of a [`Length`].
#[derive(Clone, Copy, Debug)]
pub enum Factor {
    /// This number.
    Number(usize),
    /// The bits of the instruction's type at this position.
    Bits(u8),
    /// The number that goes with this letter in a modifier such as `.m16n8k8`, `.x4` or `.3d`.
    Quantity(char),
}

impl Length {
    /// The length under modifiers that fit the form.
    pub fn resolve(&self, modifiers: &[Modifier]) -> usize {
        let product: usize = self
            .factors
            .iter()
            .map(|factor| factor.resolve(modifiers))
            .product();
        product
            .div_ceil(self.divisor.resolve(modifiers))
            .saturating_sub(self.less)
    }
}

impl Factor {
    /// The length of a [`Shape::Vectorized`] operand.
    pub const VECTOR: Self = Self::Quantity('v');

    /// The value under these modifiers. A quantity that none of them gives is 1.
    pub fn resolve(self, modifiers: &[Modifier]) -> usize {
        match self {
            Self::Number(number) => number,
            Self::Bits(index) => match TypeOf::Written(index).resolve(modifiers) {
                // Matrices keep each such element in a byte.
                Type::E2m1 | Type::E2m3 | Type::E3m2 => 8,
                ty => ty.bits().into(),
            },
            Self::Quantity(letter) => {
                let quantity = |modifier: &Modifier| quantity(modifier.name(), letter);
                modifiers.iter().find_map(quantity).unwrap_or(1)
            }
        }
    }
}

fn quantity(name: &str, letter: char) -> Option<usize> {
    let digits = match (letter, name.as_bytes()) {
        ('d', _) => name.strip_suffix('d')?,
        ('m' | 'n' | 'k', [b'm', b'0'..=b'9', ..]) => name
            .split_once(letter)?
            .1
            .split(char::is_alphabetic)
            .next()?,
        _ => name.strip_prefix(letter)?,
    };
    digits.parse().ok()
}
