//! What follows from an instruction's mnemonic and modifiers. A kernel has few of those, and each often.

use gpuasm_sass::Instruction;

use super::transfers;
use crate::machine::Machine;
use crate::model::{Candidates, ClassId};

const SLOTS: usize = 256;

/// What instructions have in common if they are spelled alike, registers and numbers aside.
#[derive(Clone, Copy)]
pub struct Facts {
    pub class: ClassId,
    /// Whether it may have an action or change the flow.
    pub is_special: bool,
    /// Whether `PR` or `UPR` is among its operands.
    pub has_predicate_set: bool,
    pub reads_condition: bool,
    pub writes_condition: bool,
}

impl Facts {
    fn of(instruction: &Instruction, machine: &Machine) -> Self {
        let mnemonic = instruction.mnemonic();
        let has = |word| machine.has_flow_stack && instruction.has_word(word);
        let (names_condition, is_extended) = (
            has("CC"),
            machine.has_flow_stack
                && instruction
                    .modifiers()
                    .any(|modifier| matches!(modifier, "X" | "XLO" | "XMED")),
        );
        Self {
            class: ClassId::of(instruction),
            is_special: transfers::is_special(instruction),
            has_predicate_set: matches!(mnemonic, "P2R" | "R2P" | "UP2UR" | "UR2UP")
                && !names_condition,
            reads_condition: is_extended || names_condition && mnemonic != "R2P",
            writes_condition: has(".CC") || names_condition && mnemonic == "R2P",
        }
    }
}

/// Remembers the facts of the instructions that it has seen, which must be of one target.
pub struct Forms {
    machine: &'static Machine,
    /// A form, and the bits that its facts depend on.
    masks: Vec<(usize, u128)>,
    /// A form, the value of those bits, and the facts.
    facts: Vec<Option<(usize, u128, Facts)>>,
}

impl Forms {
    pub fn new(machine: &'static Machine) -> Self {
        Self {
            machine,
            masks: vec![(usize::MAX, 0); SLOTS],
            facts: vec![None; SLOTS],
        }
    }

    #[inline]
    pub fn facts(&mut self, instruction: &Instruction) -> Facts {
        let form = instruction.form();
        let mask = &mut self.masks[form % SLOTS];
        if mask.0 != form {
            let is_fixed =
                !self.machine.has_flow_stack && Candidates::of(instruction).only().is_some();
            *mask = (
                form,
                if is_fixed {
                    0
                } else {
                    instruction.spelling_bits()
                },
            );
        }
        let bits = instruction.word() & mask.1;
        let mixed = (bits as u64 ^ (bits >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = &mut self.facts[(form + (mixed >> 56) as usize) % SLOTS];
        match *slot {
            Some((own_form, own_bits, facts)) if (own_form, own_bits) == (form, bits) => facts,
            _ => {
                slot.insert((form, bits, Facts::of(instruction, self.machine)))
                    .2
            }
        }
    }
}
