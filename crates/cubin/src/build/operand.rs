//! The operands of a built instruction.

use std::ops::{Add, Neg, Not};

use gpuasm_sass::build::{Keyword, Mark, Modifier, Part, keyword};
use gpuasm_sass::{File, Register};
use smallvec::SmallVec;

use super::{Bits, Param};
use crate::Label;

/// A register of the file numbered `FILE`: a fixed one, or a part of a named one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterOf<const FILE: usize>(pub(super) Slot);

/// A general register.
pub type Reg = RegisterOf<{ File::General as usize }>;
/// A uniform register.
pub type UReg = RegisterOf<{ File::Uniform as usize }>;
/// A predicate.
pub type Pred = RegisterOf<{ File::Predicate as usize }>;
/// A uniform predicate.
pub type UPred = RegisterOf<{ File::UniformPredicate as usize }>;
/// A convergence barrier.
pub type Barrier = RegisterOf<{ File::Barrier as usize }>;

/// Reads as zero.
pub const RZ: Reg = Reg::fixed(Register::CONSTANT);
/// Reads as zero.
pub const URZ: UReg = UReg::fixed(Register::CONSTANT);
/// Always true.
pub const PT: Pred = Pred::fixed(Register::CONSTANT);
/// Always true.
pub const UPT: UPred = UPred::fixed(Register::CONSTANT);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot {
    pub file: File,
    /// The position among the function's named registers.
    pub named: Option<u32>,
    /// The index of a fixed register.
    pub index: u8,
    /// How many registers further on this one is.
    pub part: u32,
}

impl<const FILE: usize> RegisterOf<FILE> {
    /// The register with this index, which the allocator keeps clear of.
    pub const fn fixed(index: u8) -> Self {
        Self(Slot {
            file: File::ALL[FILE],
            named: None,
            index,
            part: 0,
        })
    }

    /// The register `part` places further on: one of a pair, a quad or an array.
    pub fn part(self, part: u8) -> Self {
        Self(Slot {
            part: self.0.part.saturating_add(part.into()),
            ..self.0
        })
    }
}

/// An address that the linker or the driver fills in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Symbol {
    /// The lower half of the address of a variable or a function.
    Low(String),
    /// The upper half.
    High(String),
    /// A function, as the target of `CALL.ABS`.
    Callee(String),
    /// The lower half of the address of a label, to return to.
    LowOf(Label),
    /// The upper half.
    HighOf(Label),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Piece {
    Part(Part),
    Register(Slot),
    Label(Label),
    Param(Param),
    Symbol(Symbol),
}

/// Any operand. Registers, numbers, keywords, addresses, parameters and labels convert to one.
#[derive(Clone, Debug, PartialEq)]
pub struct Operand(pub(super) SmallVec<[Piece; 1]>);

impl Operand {
    fn before(mut self, mark: Mark) -> Self {
        self.0.insert(0, Piece::Part(Part::Mark(mark)));
        self
    }

    fn then(mut self, part: Part) -> Self {
        self.0.push(Piece::Part(part));
        self
    }

    fn bracketed(self) -> Self {
        self.before(Mark::Open).then(Part::Mark(Mark::Close))
    }

    fn join(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }
}

macro_rules! operands {
    ($($type:ty => $piece:expr,)*) => {$(
        impl From<$type> for Operand {
            #[inline]
            fn from(value: $type) -> Self {
                Self(SmallVec::from_buf([$piece(value)]))
            }
        }
    )*};
}

operands! {
    i32 => |value| Piece::Part(Part::Integer(i64::from(value))),
    u32 => |value| Piece::Part(Part::Integer(i64::from(value))),
    i64 => |value| Piece::Part(Part::Integer(value)),
    f32 => |value| Piece::Part(Part::Float(f64::from(value))),
    f64 => |value| Piece::Part(Part::Float(value)),
    Bits => |Bits(bits)| Piece::Part(Part::Bits(bits)),
    Keyword => |keyword| Piece::Part(Part::Keyword(keyword)),
    Label => Piece::Label,
    Param => Piece::Param,
    Symbol => Piece::Symbol,
}

impl<const FILE: usize> From<RegisterOf<FILE>> for Operand {
    fn from(register: RegisterOf<FILE>) -> Self {
        Self(SmallVec::from_buf([Piece::Register(register.0)]))
    }
}

/// What can be added to any operand, in the order of the vendor's text: `-x.magnitude().dot(H0_H0)`.
pub trait Decorate: Into<Operand> {
    /// With a modifier: `p.dot(_64)`, `SR_TID.dot(X)`.
    fn dot(self, modifier: Modifier) -> Operand {
        self.into().then(Part::Modifier(modifier))
    }

    /// Between bars: its absolute value.
    fn magnitude(self) -> Operand {
        self.into().before(Mark::Bar).then(Part::Mark(Mark::Bar))
    }
}

impl<T: Into<Operand>> Decorate for T {}

impl Neg for Operand {
    type Output = Self;

    fn neg(self) -> Self {
        self.before(Mark::Minus)
    }
}

/// `!P0` for a predicate, `~R0` for anything else.
impl Not for Operand {
    type Output = Self;

    fn not(self) -> Self {
        let is_predicate = matches!(
            self.0.first(),
            Some(Piece::Register(Slot {
                file: File::Predicate | File::UniformPredicate,
                ..
            }))
        );
        self.before(if is_predicate {
            Mark::Not
        } else {
            Mark::Complement
        })
    }
}

impl<const FILE: usize> Neg for RegisterOf<FILE> {
    type Output = Operand;

    fn neg(self) -> Operand {
        -Operand::from(self)
    }
}

impl<const FILE: usize> Not for RegisterOf<FILE> {
    type Output = Operand;

    fn not(self) -> Operand {
        !Operand::from(self)
    }
}

/// A sum between brackets: `at(p.dot(_64)) + 16` is `[p.64+0x10]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Address(Operand);

/// The address that starts with a register or a number.
pub fn at(base: impl Into<Operand>) -> Address {
    Address(base.into())
}

/// `c[bank][address]`.
pub fn constant(bank: u32, address: Address) -> Operand {
    address.indexed(keyword::C, bank)
}

impl Address {
    /// After a keyword: `tmem[UR4]`, `gdesc[UR8]`.
    pub fn within(self, space: Keyword) -> Operand {
        Operand::from(space).join(self.into())
    }

    /// After a keyword and an index: `desc[UR4][R2.64]`, `cx[UR4][0x10]`.
    pub fn indexed(self, space: Keyword, index: impl Into<Operand>) -> Operand {
        at(index).within(space).join(self.into())
    }
}

impl<T: Into<Operand>> Add<T> for Address {
    type Output = Self;

    fn add(self, term: T) -> Self {
        Self(self.0.then(Part::Mark(Mark::Plus)).join(term.into()))
    }
}

impl From<Address> for Operand {
    fn from(address: Address) -> Self {
        address.0.bracketed()
    }
}

/// The operands of one instruction: a tuple of anything that converts to an [`Operand`], or a vector of them.
pub trait Operands {
    /// In order.
    fn into_vec(self) -> Vec<Operand>;

    /// Shows them to `visit`, with no vector if they need none.
    fn with_slice<T>(self, visit: impl FnOnce(&[Operand]) -> T) -> T
    where
        Self: Sized,
    {
        visit(&self.into_vec())
    }
}

impl Operands for Vec<Operand> {
    fn into_vec(self) -> Vec<Operand> {
        self
    }
}

macro_rules! tuples {
    () => {
        impl Operands for () {
            fn into_vec(self) -> Vec<Operand> {
                Vec::new()
            }
        }
    };
    ($first:ident $first_value:ident $($rest:ident $rest_value:ident)*) => {
        impl<$first: Into<Operand>, $($rest: Into<Operand>),*> Operands for ($first, $($rest),*) {
            fn into_vec(self) -> Vec<Operand> {
                let ($first_value, $($rest_value),*) = self;
                vec![$first_value.into(), $($rest_value.into()),*]
            }

            fn with_slice<T>(self, visit: impl FnOnce(&[Operand]) -> T) -> T {
                let ($first_value, $($rest_value),*) = self;
                visit(&[$first_value.into(), $($rest_value.into()),*])
            }
        }
        tuples!($($rest $rest_value)*);
    };
}

tuples!(A a B b C c D d E e F f G g H h I i J j);
