//! The register files, the calling convention, and where registers are live.

use gpuasm_flow::{Access, Condition, Graph, live_ranges, pressure};
use gpuasm_sass::{File, Register};

use crate::summary::{SLOTS, Summary, predicate_set, slot, slots_of};
use crate::{Binding, Kernel, Place};

/// A general register's bank is its number modulo this.
pub const BANKS: usize = 2;
/// A thread's register count includes this many that it cannot name.
pub const HIDDEN_REGISTERS: u32 = 2;
/// The highest register count.
pub const MAX_REGISTERS: u32 = 255;

/// Whether a function may change `register`. nvdisasm's life ranges show these written by a call.
pub fn is_scratch(register: Register) -> bool {
    let index = register.index;
    match register.file {
        File::General => index == 0 || (3..16).contains(&index) || index >= 32 && index % 8 < 4,
        File::Uniform => !(36..64).contains(&index),
        File::Barrier => index < 6,
        File::Predicate | File::UniformPredicate => true,
    }
}

/// Neighbouring units that one operand reads or writes. Units are the slots of the fixed
/// registers, and after them the parts of the named ones.
#[derive(Clone, Copy)]
pub struct Operand {
    pub first: usize,
    pub count: usize,
    pub file: File,
    pub read: bool,
    pub written: bool,
    pub place: Place,
}

impl Operand {
    pub fn units(&self) -> std::ops::Range<usize> {
        self.first..self.first + self.count
    }
}

/// Appends the guard and the operands at `at`. `unit` gives the first unit of one of `bindings`.
pub fn push_operands(
    kernel: &Kernel,
    at: usize,
    bindings: &[(usize, Binding)],
    unit: impl Fn(&Binding) -> usize,
    out: &mut Vec<Operand>,
) {
    let Some(instruction) = kernel.code[at] else {
        return;
    };
    let operand = |register: Register, count: u8, read, written, place| {
        let bound = bindings
            .iter()
            .find(|(_, binding)| binding.place == place)
            .map(|(_, binding)| unit(binding));
        let count = if bound.is_some() {
            count
        } else {
            count.min(Register::CONSTANT - register.index)
        };
        Operand {
            first: bound.unwrap_or(slot(register).into()),
            count: count.into(),
            file: register.file,
            read,
            written,
            place,
        }
    };
    let guard = instruction
        .guard()
        .filter(|guard| !guard.register.is_constant());
    out.extend(guard.map(|guard| operand(guard.register, 1, true, false, Place::Guard)));
    out.extend(instruction.registers().map(|used| {
        operand(
            used.register,
            used.count,
            used.read,
            used.written,
            Place::Operand(used.position),
        )
    }));
    out.extend(predicate_set(&instruction).map(|(register, written)| {
        operand(register, 1, !written, written, Place::Operand(u8::MAX))
    }));
}

/// Gathers the accesses of each unit, instruction by instruction.
pub struct Accesses {
    pub of: Vec<Vec<Access>>,
    /// For each unit, a number that changes when it is written.
    versions: Vec<usize>,
}

impl Accesses {
    pub fn new(units: usize) -> Self {
        Self {
            of: vec![Vec::new(); units],
            versions: (0..units).collect(),
        }
    }

    pub fn add(&mut self, kernel: &Kernel, at: usize, operands: &[Operand]) {
        let guard = kernel.code[at].and_then(|instruction| instruction.guard());
        let tested = operands
            .first()
            .filter(|operand| operand.place == Place::Guard);
        let condition = guard.map(|guard| Condition {
            value: tested.map_or(usize::MAX, |tested| self.versions[tested.first]),
            negated: guard.negated,
        });
        for operand in operands.iter().filter(|operand| operand.read) {
            // A shuffle also reads the threads that fail its guard.
            let condition = condition
                .filter(|_| operand.place != Place::Guard && kernel.mnemonic(at) != "SHFL");
            self.of[operand.units()].iter_mut().for_each(|accesses| {
                accesses.push(Access {
                    condition,
                    ..Access::read(at)
                })
            });
        }
        for unit in operands
            .iter()
            .filter(|operand| operand.written)
            .flat_map(Operand::units)
        {
            self.of[unit].push(Access {
                condition,
                ..Access::write(at)
            });
            self.versions[unit] = self.of.len() * (at + 1) + unit;
        }
    }
}

impl Kernel {
    /// The control-flow graph.
    pub fn graph(&self) -> Graph {
        Summary::new(self).graph
    }

    /// For each file, in the order of [`File::ALL`], the registers that are live at each instruction.
    pub fn pressure(&self) -> [Vec<usize>; File::ALL.len()] {
        let (mut accesses, mut operands) = (Accesses::new(SLOTS), Vec::new());
        for at in 0..self.code.len() {
            operands.clear();
            push_operands(self, at, &[], |_| 0, &mut operands);
            accesses.add(self, at, &operands);
        }
        let ranges = live_ranges(&self.graph(), &accesses.of);
        File::ALL.map(|file| pressure(self.code.len(), &ranges[slots_of(file)]))
    }
}
