//! The typed representation of a module. Every node implements `Display`, which writes it as PTX.

mod function;
mod instruction;
mod module;
mod operand;
mod types;
mod variable;

pub use function::*;
pub use instruction::*;
pub use module::*;
pub use operand::*;
pub use types::*;
pub use variable::*;

pub use crate::description::tables::{Modifier, Opcode, SpecialRegister, Target, Type};

/// An identifier, string or comment. Short ones need no allocation, and all are cheap to clone.
pub type Name = ecow::EcoString;

/// The byte offset at which the parser found a node; zero in nodes made otherwise.
///
/// All positions are equal, so that nodes compare by what they say and not by where.
#[derive(Clone, Copy, Debug, Default, Eq)]
pub struct Position(pub u32);

impl PartialEq for Position {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
