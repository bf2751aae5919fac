//! The registers that an instruction reads and writes, numbered in one row.

use std::ops::Range;

use gpuasm_sass::{File, Instruction, Register, RegisterUse};

use super::forms::Facts;
use super::integer;
use crate::model::{ClassId, Port, Role};

/// The first slot of each file: all registers are numbered in one row.
const FIRST_SLOTS: [u16; 6] = [0, 256, 512, 520, 528, SLOTS as u16];
/// The number of slots.
pub const SLOTS: usize = 576;
/// The condition code has the place of a predicate that does not exist.
const CONDITION_CODE: Register = Register {
    file: File::Predicate,
    index: 7,
};
/// Where the third source of an instruction is encoded.
const ADDEND_POSITION: u8 = 64;

#[inline]
pub fn slot(register: Register) -> u16 {
    FIRST_SLOTS[register.file as usize] + u16::from(register.index)
}

pub fn slots_of(file: File) -> Range<usize> {
    FIRST_SLOTS[file as usize].into()..FIRST_SLOTS[file as usize + 1].into()
}

#[inline]
pub fn register(slot: u16) -> Register {
    let file = FIRST_SLOTS[1..]
        .iter()
        .take_while(|&&first| first <= slot)
        .count();
    Register {
        file: File::ALL[file],
        index: (slot - FIRST_SLOTS[file]) as u8,
    }
}

/// How a message calls `register`.
pub fn name(register: Register) -> String {
    match register {
        CONDITION_CODE => "CC".into(),
        _ => register.to_string(),
    }
}

/// Neighbouring registers that an instruction reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    pub first: u16,
    pub end: u16,
    pub port: Port,
    pub file: File,
    pub written: bool,
    /// The bit of its `.reuse` flag, or 0.
    pub reuse: u8,
}

impl Use {
    /// No register: it stands for an effect that must be waited for.
    pub fn effect(class: ClassId) -> Self {
        Self {
            first: 0,
            end: 0,
            port: Port::new(class, Role::Plain),
            file: File::General,
            written: false,
            reuse: 0,
        }
    }

    #[inline]
    pub fn is_predicate(&self) -> bool {
        matches!(self.file, File::Predicate | File::UniformPredicate)
    }

    #[inline]
    pub fn overlaps(&self, other: &Self) -> bool {
        (self.first < other.end) & (other.first < self.end)
    }

    #[inline]
    pub fn slots(&self) -> Range<u16> {
        self.first..self.end
    }

    /// The first register that both have.
    pub fn shared(&self, other: &Self) -> Register {
        register(self.first.max(other.first))
    }
}

/// A guard as twice its slot, plus 1 if negated. 0 is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GuardCode(u16);

impl GuardCode {
    pub const NONE: Self = Self(0);

    #[inline]
    pub fn excludes(self, other: Self) -> bool {
        self.0 ^ other.0 == 1
    }

    /// The guard that holds where this one fails, if there is one.
    pub fn opposite(self) -> Self {
        if self == Self::NONE {
            self
        } else {
            Self(self.0 ^ 1)
        }
    }

    /// Whether all threads that pass `other` pass this too.
    #[inline]
    pub fn includes(self, other: Self) -> bool {
        self == Self::NONE || self == other
    }

    #[inline]
    pub fn is_changed_by(self, used: &Use) -> bool {
        used.written && used.slots().contains(&(self.0 / 2))
    }
}

/// Appends the guard and the operands, and returns the guard.
#[inline]
pub fn push_uses(instruction: &Instruction, facts: Facts, uses: &mut Vec<Use>) -> GuardCode {
    let class = facts.class;
    let mut push = |register: Register, count: u8, role, written, reuse_slot: Option<u8>| {
        let first = slot(register);
        let end = (first + u16::from(count)).min(FIRST_SLOTS[register.file as usize + 1]);
        uses.push(Use {
            first,
            end,
            port: Port::new(class, role),
            file: register.file,
            written,
            reuse: reuse_slot.map_or(0, |slot| 1u8.unbounded_shl(slot.into())),
        });
    };
    let guard = match instruction.guard() {
        // `@!PT`: it never runs.
        Some(guard) if guard.register.is_constant() => return GuardCode::NONE,
        Some(guard) => {
            push(guard.register, 1, Role::Guard, false, None);
            GuardCode(2 * slot(guard.register) + u16::from(guard.negated))
        }
        None => GuardCode::NONE,
    };
    let traits = class.class();
    for RegisterUse {
        register,
        count,
        read,
        written,
        position,
        reuse_slot,
        ..
    } in instruction.registers()
    {
        let is_addend = traits.addend
            && !written
            && (position == ADDEND_POSITION && count > 1 || traits.halves && count == 2);
        let is_upper_half = traits.halves
            && traits.addend
            && written
            && count == 1
            && register.file == File::General;
        let role = if is_addend {
            Role::Addend
        } else if is_upper_half {
            Role::High
        } else {
            Role::Plain
        };
        if traits.halves && count == 2 {
            push(register, 1, role, written, reuse_slot);
            push(
                Register {
                    index: register.index.saturating_add(1),
                    ..register
                },
                1,
                Role::High,
                written,
                None,
            );
            continue;
        }
        if read {
            push(register, count, role, false, reuse_slot);
        }
        if written {
            push(register, count, role, true, None);
        }
    }
    if facts.reads_condition {
        push(CONDITION_CODE, 1, Role::ConditionCode, false, None);
    }
    if facts.writes_condition {
        push(CONDITION_CODE, 1, Role::ConditionCode, true, None);
    }
    if facts.has_predicate_set {
        // `@!P2 R2P PR, RZ` clears P2 only where it is clear.
        let is_zero = instruction.registers().next().is_none();
        let kept = instruction.guard().filter(|guard| guard.negated && is_zero);
        for (register, written) in predicate_set(instruction) {
            if !written || kept.is_none_or(|guard| guard.register != register) {
                push(register, 1, Role::Plain, written, None);
            }
        }
    }
    guard
}

/// The predicates that `PR` or `UPR` stands for, and whether they are written.
pub fn predicate_set(instruction: &Instruction) -> impl Iterator<Item = (Register, bool)> + use<> {
    let access = match instruction.mnemonic() {
        "P2R" => Some((File::Predicate, false)),
        "R2P" => Some((File::Predicate, true)),
        "UP2UR" => Some((File::UniformPredicate, false)),
        "UR2UP" => Some((File::UniformPredicate, true)),
        _ => None,
    };
    let mask = access.map_or(0, |_| integer(instruction).unwrap_or(-1));
    let indexes = (0..7).filter(move |index| mask >> index & 1 != 0);
    indexes
        .filter_map(move |index| access.map(|(file, written)| (Register { file, index }, written)))
}
