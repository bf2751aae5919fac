//! What the builder takes as operands.

use crate::ir::{Guard, Name, Operand, Type};

/// A virtual register of the function that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register {
    pub(super) ty: Type,
    pub(super) index: u32,
}

impl Register {
    /// The type that it is declared with.
    pub fn ty(self) -> Type {
        self.ty
    }

    /// Its name: that of its type and a number, as in `%f32_7`.
    pub fn name(self) -> Name {
        ecow::eco_format!("{}{}", stem(self.ty), self.index)
    }

    /// The address `[self+offset]`.
    pub fn at(self, offset: i64) -> Operand {
        Operand::address(self, offset)
    }
}

pub(super) fn stem(ty: Type) -> Name {
    ecow::eco_format!("%{}_", ty.name())
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register.name())
    }
}

impl From<Register> for Guard {
    fn from(register: Register) -> Self {
        Self {
            predicate: register.name(),
            negated: false,
        }
    }
}

/// `!p` is the guard `@!p`.
impl std::ops::Not for Register {
    type Output = Guard;

    fn not(self) -> Guard {
        Guard {
            predicate: self.name(),
            negated: true,
        }
    }
}

/// A list of operands: a tuple of things that convert to [`Operand`], or an array or vector of one such thing.
pub trait Operands {
    /// Converts each.
    fn into_operands(self) -> Vec<Operand>;
}

impl<T: Into<Operand>> Operands for Vec<T> {
    fn into_operands(self) -> Vec<Operand> {
        self.into_iter().map(Into::into).collect()
    }
}

impl<T: Into<Operand>, const N: usize> Operands for [T; N] {
    fn into_operands(self) -> Vec<Operand> {
        Vec::from(self).into_operands()
    }
}

/// Implements [`Operands`] for the tuple of these types and for every shorter one.
macro_rules! tuples {
    (@one $($ty:ident)*) => {
        impl<$($ty: Into<Operand>),*> Operands for ($($ty,)*) {
            #[allow(non_snake_case)]
            fn into_operands(self) -> Vec<Operand> {
                let ($($ty,)*) = self;
                vec![$($ty.into()),*]
            }
        }
    };
    () => { tuples!(@one); };
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J);
