//! The few facts about an instruction that every pass over the code asks for.

use gpuasm_sass::{Instruction, NumberKind};

use crate::trace;

/// What an instruction means to the code around it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// It reads a constant bank.
    Constant,
    Exit,
    /// It holds a distance to other code.
    Relative,
    /// It uses a code address in some other way, or must stay where it is.
    Absolute,
}

const SLOTS: usize = 256;

/// Remembers the role of the forms that it has seen: a kernel has few, and each of them often.
pub struct Roles([(usize, Role); SLOTS]);

impl Roles {
    pub fn new() -> Self {
        Roles([(usize::MAX, Role::Plain); SLOTS])
    }

    /// The role of `instruction`. All must be of one target.
    #[inline]
    pub fn of(&mut self, instruction: &Instruction) -> Role {
        let form = instruction.form();
        let slot = &mut self.0[form % SLOTS];
        if slot.0 != form {
            *slot = (form, role(instruction));
        }
        slot.1
    }
}

#[inline(never)]
fn role(instruction: &Instruction) -> Role {
    match instruction.mnemonic() {
        "EXIT" => Role::Exit,
        "BRX" | "BRXU" => Role::Relative,
        _ if instruction.branch_target(0).is_some() => Role::Relative,
        "CALL" | "RET" | "LEPC" | "ULEPC" | "JMP" | "JMX" | "JMXU" | "JCAL" | "SCHI" => {
            Role::Absolute
        }
        // These take their target from a constant.
        "BRA" | "CAL" => Role::Absolute,
        mnemonic if trace::pushes_address(mnemonic) => Role::Absolute,
        _ if trace::number(instruction, NumberKind::Bank).is_some() => Role::Constant,
        _ => Role::Plain,
    }
}
