//! A mnemonic with its modifiers, guard and control code.

use gpuasm_sass::build::{Mnemonic, Modifier};
use gpuasm_sass::{Control, Schedule};

use super::Operand;

/// All of an instruction but its operands: `LDG.with(E).with(_128).when(!done)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    pub(super) mnemonic: Mnemonic,
    pub(super) modifiers: Vec<Modifier>,
    pub(super) guard: Option<Operand>,
    pub(super) control: Option<Control>,
    pub(super) schedule: Option<Schedule>,
}

impl From<Mnemonic> for Operation {
    fn from(mnemonic: Mnemonic) -> Self {
        Self {
            mnemonic,
            modifiers: Vec::new(),
            guard: None,
            control: None,
            schedule: None,
        }
    }
}

/// What can be added to a mnemonic.
pub trait Operate: Into<Operation> {
    /// With one more modifier, in the order of the vendor's text.
    fn with(self, modifier: Modifier) -> Operation {
        let mut operation = self.into();
        operation.modifiers.push(modifier);
        operation
    }

    /// Only where a predicate, or `!predicate`, holds.
    fn when(self, predicate: impl Into<Operand>) -> Operation {
        Operation {
            guard: Some(predicate.into()),
            ..self.into()
        }
    }

    /// With this control code in place of a computed one.
    fn control(self, control: Control) -> Operation {
        Operation {
            control: Some(control),
            ..self.into()
        }
    }

    /// For Kepler, with this scheduling byte in place of a safe one.
    fn schedule(self, schedule: Schedule) -> Operation {
        Operation {
            schedule: Some(schedule),
            ..self.into()
        }
    }
}

impl<T: Into<Operation>> Operate for T {}
