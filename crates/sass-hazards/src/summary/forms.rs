//! What follows from an instruction's mnemonic and modifiers. A kernel has few of those, and each often.

use std::cell::RefCell;

use gpuasm_sass::{Instruction, Target};

use super::stack::Step;
use super::transfers;
use crate::machine::Machine;
use crate::model::{Candidates, ClassId};

const SLOTS: usize = 1024;

/// What instructions have in common if they are spelled alike, registers and numbers aside.
#[derive(Clone, Copy)]
pub struct Facts {
    pub class: ClassId,
    /// Whether it may have an action or change the flow.
    pub is_special: bool,
    pub step: Option<Step>,
    /// Whether it has `.DIV` or `.CONV`, and so asks whether the warp has diverged.
    pub tests_divergence: bool,
    /// Whether `PR` or `UPR` is among its operands.
    pub has_predicate_set: bool,
    pub reads_condition: bool,
    pub writes_condition: bool,
}

impl Facts {
    /// The bits that the facts of an instruction of this form depend on.
    fn bits(instruction: &Instruction) -> u128 {
        let is_told_by_form = Candidates::of(instruction).only().is_some()
            && !Machine::of(instruction.target()).has_flow_stack
            && !transfers::is_special(instruction);
        if is_told_by_form {
            0
        } else {
            instruction.spelling_bits()
        }
    }

    fn of(instruction: &Instruction) -> Self {
        let (mnemonic, machine) = (instruction.mnemonic(), Machine::of(instruction.target()));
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
            step: Step::of(instruction),
            tests_divergence: instruction
                .modifiers()
                .any(|modifier| matches!(modifier, "DIV" | "CONV")),
            has_predicate_set: matches!(mnemonic, "P2R" | "R2P" | "UP2UR" | "UR2UP")
                && !names_condition,
            reads_condition: is_extended || names_condition && mnemonic != "R2P",
            writes_condition: has(".CC") || names_condition && mnemonic == "R2P",
        }
    }
}

/// A form of some target.
type Form = (Target, usize);

/// Remembers the facts of the instructions that it has seen.
pub struct Forms {
    /// A form, and the bits that its facts depend on.
    masks: Vec<Option<(Form, u128)>>,
    /// A form, the value of those bits, and the facts.
    facts: Vec<Option<(Form, u128, Facts)>>,
}

thread_local! {
    /// Most kernels are too short to fill a memory of their own.
    pub static FORMS: RefCell<Forms> = RefCell::new(Forms {
        masks: vec![None; SLOTS],
        facts: vec![None; SLOTS],
    });
}

impl Forms {
    #[inline]
    pub fn facts(&mut self, instruction: &Instruction) -> Facts {
        let form = (instruction.target(), instruction.form());
        let mask = match &mut self.masks[form.1 % SLOTS] {
            Some((own, mask)) if *own == form => *mask,
            slot => slot.insert((form, Facts::bits(instruction))).1,
        };
        let bits = instruction.word() & mask;
        let mixed = (bits as u64 ^ (bits >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        match &mut self.facts[(form.1 + (mixed >> 48) as usize) % SLOTS] {
            Some((own, own_bits, facts)) if (*own, *own_bits) == (form, bits) => *facts,
            slot => slot.insert((form, bits, Facts::of(instruction))).2,
        }
    }
}
