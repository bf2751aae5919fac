//! The few facts about an instruction that every pass over the code asks for.

use std::cell::Cell;

use gpuasm_sass::{Instruction, NumberKind, OperandId, Target};

use crate::trace;

/// What an instruction means to the code around it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// It reads a constant: the bank, and the offset in it.
    Constant(OperandId, OperandId),
    Exit,
    /// It ends the thread, and no attribute lists it.
    Kill,
    /// This number is a branch target.
    Branch(OperandId),
    /// It goes to the sum of a register and this number, if it has one, counted from the next instruction.
    Indirect(Option<OperandId>),
    /// It uses a code address in some other way, or must stay where it is.
    Absolute,
}

/// The role of one form of one target.
type Known = Option<(u32, Target, Role)>;

const SLOTS: usize = 4096;

thread_local! {
    /// A file has few forms, and each of them often.
    static KNOWN: [Cell<Known>; SLOTS] = const { [const { Cell::new(None) }; SLOTS] };
}

impl Role {
    #[inline(always)]
    pub fn of(instruction: &Instruction) -> Role {
        let (form, target) = (instruction.form() as u32, instruction.target());
        KNOWN.with(|known| {
            let slot = &known[form as usize % SLOTS];
            match slot.get() {
                Some((own, owner, role)) if own == form && owner == target => role,
                _ => {
                    let role = Role::find(instruction);
                    slot.set(Some((form, target, role)));
                    role
                }
            }
        })
    }

    #[inline(never)]
    fn find(instruction: &Instruction) -> Role {
        let id = |kind| trace::number(instruction, kind).map(|number| number.id);
        match instruction.mnemonic() {
            "EXIT" => Role::Exit,
            "KILL" => Role::Kill,
            "BRX" | "BRXU" => Role::Indirect(id(NumberKind::Integer)),
            _ if let Some(target) = id(NumberKind::Branch) => Role::Branch(target),
            "CALL" | "RET" | "LEPC" | "ULEPC" | "JMP" | "JMX" | "JMXU" | "JCAL" | "SCHI" => {
                Role::Absolute
            }
            // These take their target from a constant.
            "BRA" | "CAL" => Role::Absolute,
            mnemonic if trace::pushes_address(mnemonic) => Role::Absolute,
            _ => (id(NumberKind::Bank).zip(id(NumberKind::ConstantOffset)))
                .map_or(Role::Plain, |(bank, offset)| Role::Constant(bank, offset)),
        }
    }
}

/// The number in an instruction that is a distance to other code.
#[derive(Clone, Copy)]
pub struct Relative {
    pub id: OperandId,
    /// Where it counts from, in bytes from its instruction. nvdisasm prints the base of an indirect
    /// branch as it is stored, counting from the next one.
    pub origin: i64,
    /// Where it leads, in bytes from its instruction.
    pub distance: i64,
}

impl Relative {
    /// The branch target of `instruction`, or its base if it is an indirect branch.
    #[inline]
    pub fn of(instruction: &Instruction) -> Option<Self> {
        let (id, origin, value) = match Role::of(instruction) {
            Role::Branch(id) => (id, 0, instruction.branch_target(0)? as i64),
            Role::Indirect(Some(id)) => {
                let next = instruction.target().framing().word_size() as i64;
                (id, next, instruction.number(id)?)
            }
            _ => return None,
        };
        Some(Relative {
            id,
            origin,
            distance: origin + value,
        })
    }

    /// `instruction` with this number leading `distance` bytes away, if it reaches that far.
    #[inline]
    pub fn pointed(self, instruction: Instruction, distance: i64) -> Option<Instruction> {
        if distance == self.distance {
            return Some(instruction);
        }
        instruction.with_number(self.id, distance - self.origin)
    }
}
