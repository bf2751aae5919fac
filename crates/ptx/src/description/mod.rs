//! What each instruction allows, as data: modifiers, operands, least version and targets.
//!
//! The tables are compiled from the text in `descriptions/`. Start from [`Opcode::forms`] and
//! [`Opcode::gates`].

mod availability;
mod form;
mod shape;
pub(crate) mod tables;

pub use availability::{Clause, Feature, Gate, TargetSet};
pub use form::{Condition, Fit, Form, Rule, Slot};
pub use shape::{Factor, Length, OperandForm, Presence, Shape, Space, Traits, TypeOf, Value};

use crate::ir::{Modifier, Opcode, SpecialRegister, Type};

impl Opcode {
    /// The ways to write this instruction.
    pub fn forms(self) -> &'static [Form] {
        tables::FORMS[self as usize]
    }

    /// The opcode that is this one followed by `.word`, as `mul.lo` is for `mul`.
    pub(crate) fn extended_by(self, word: &str) -> Option<Self> {
        Self::from_name(&format!("{self}.{word}"))
    }

    /// What this instruction and its features ask of the version and target.
    pub fn gates(self) -> &'static [Gate] {
        tables::OPCODE_GATES[self as usize]
    }
}

impl SpecialRegister {
    /// What reading this register asks of the version and target.
    pub fn gates(self) -> &'static [Gate] {
        tables::REGISTER_GATES[self as usize]
    }
}

/// The types among `modifiers`, in the order written.
pub fn types(modifiers: &[Modifier]) -> impl Iterator<Item = Type> {
    modifiers.iter().filter_map(|modifier| modifier.as_type())
}

/// The first of `modifiers` that is in `set`.
pub(crate) fn first_in(modifiers: &[Modifier], set: &[Modifier]) -> Option<Modifier> {
    modifiers
        .iter()
        .copied()
        .find(|modifier| set.contains(modifier))
}
