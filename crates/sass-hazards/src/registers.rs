//! The register files, the calling convention, and where registers are live.

use gpuasm_flow::{Access, Condition, Graph, Lists, LiveRange, live_ranges, pressure};
use gpuasm_sass::{File, OperandId, Register};

use crate::summary::{Op, SLOTS, Summary, predicate_set, slot, slots_of};
use crate::{Binding, Kernel, Place};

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
    pub count: u8,
    pub file: File,
    pub read: bool,
    pub written: bool,
    pub place: Place,
    /// Which operand it is, unless it is the guard or one of a set.
    pub id: Option<OperandId>,
}

impl Operand {
    pub fn units(&self) -> std::ops::Range<usize> {
        self.first..self.first + usize::from(self.count)
    }
}

/// Appends the guard and the operands at `at`. `unit` gives the first unit of one of `bindings`.
pub fn push_operands(
    kernel: &Kernel,
    at: usize,
    op: &Op,
    bindings: &[(usize, Binding)],
    unit: impl Fn(&Binding) -> usize,
    out: &mut Vec<Operand>,
) {
    let Some(instruction) = &kernel.code[at] else {
        return;
    };
    let mut push = |register: Register, count: u8, (read, written), place, id| {
        let (first, count) = match bindings.iter().find(|(_, binding)| binding.place == place) {
            Some((_, binding)) => (unit(binding), count),
            None => (
                slot(register).into(),
                count.min(Register::CONSTANT - register.index),
            ),
        };
        out.push(Operand {
            first,
            count,
            file: register.file,
            read,
            written,
            place,
            id,
        });
    };
    if let Some(guard) = instruction.guard()
        && !guard.register.is_constant()
    {
        push(guard.register, 1, (true, false), Place::Guard, None);
    }
    instruction.registers().for_each(|used| {
        let (access, place) = ((used.read, used.written), Place::Operand(used.position));
        push(used.register, used.count, access, place, Some(used.operand));
    });
    if op.has_predicate_set {
        for (register, written) in predicate_set(instruction) {
            push(
                register,
                1,
                (!written, written),
                Place::Operand(u8::MAX),
                None,
            );
        }
    }
}

/// Gathers the accesses of each unit, instruction by instruction.
pub struct Accesses {
    /// Each with its unit.
    all: Vec<(u32, Access)>,
    /// For each unit, a number that no other has, and that changes when it is written.
    versions: Vec<u32>,
}

impl Accesses {
    pub fn new(units: usize, expected: usize) -> Self {
        Self {
            all: Vec::with_capacity(expected),
            versions: (0..units as u32).collect(),
        }
    }

    #[inline]
    pub fn push(&mut self, unit: usize, access: Access) {
        self.all.push((unit as u32, access));
    }

    pub fn add(&mut self, kernel: &Kernel, at: usize, operands: &[Operand]) {
        let guard = kernel.code[at].and_then(|instruction| instruction.guard());
        let tested = operands
            .first()
            .filter(|operand| operand.place == Place::Guard);
        let condition = guard.map(|guard| Condition {
            value: tested.map_or(u32::MAX, |tested| self.versions[tested.first]),
            negated: guard.negated,
        });
        // A shuffle also reads the threads that fail its guard.
        let reading = condition.filter(|_| kernel.mnemonic(at) != "SHFL");
        for operand in operands.iter().filter(|operand| operand.read) {
            let access = Access::read(at).under(reading.filter(|_| operand.place != Place::Guard));
            operand.units().for_each(|unit| self.push(unit, access));
        }
        for operand in operands.iter().filter(|operand| operand.written) {
            for unit in operand.units() {
                self.push(unit, Access::write(at).under(condition));
                self.versions[unit] = (self.versions.len() + self.all.len()) as u32;
            }
        }
    }

    /// Where each unit is live.
    pub fn ranges(self, graph: &Graph) -> Vec<LiveRange> {
        let all = self
            .all
            .iter()
            .map(|&(unit, access)| (unit as usize, access));
        let lists = Lists::new(self.versions.len(), all);
        drop(self);
        live_ranges(graph, lists.iter())
    }
}

impl Kernel {
    /// The control-flow graph.
    pub fn graph(&self) -> Graph {
        Summary::without_uses(self).graph
    }

    /// For each file, in the order of [`File::ALL`], the registers that are live at each instruction.
    pub fn pressure(&self) -> [Vec<usize>; File::ALL.len()] {
        let summary = Summary::without_uses(self);
        let (mut accesses, mut operands) = (Accesses::new(SLOTS, 4 * self.code.len()), Vec::new());
        for (at, op) in summary.ops.iter().enumerate() {
            operands.clear();
            push_operands(self, at, op, &[], |_| 0, &mut operands);
            accesses.add(self, at, &operands);
        }
        let ranges = accesses.ranges(&summary.graph);
        File::ALL.map(|file| pressure(self.code.len(), &ranges[slots_of(file)]))
    }
}
