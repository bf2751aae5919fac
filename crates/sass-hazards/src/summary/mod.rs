//! What the analyses need of each instruction, worked out once.

mod forms;
mod set;
mod stack;
mod transfers;
mod uses;

use std::ops::Range;

use gpuasm_flow::{EdgeKind, Graph, Transfer};
use gpuasm_sass::{Control, File, Instruction, NumberKind, Target};

use crate::Kernel;
use crate::model::{ClassId, Model};
use forms::{FORMS, Forms};
pub use set::RegisterSet;
use transfers::Transfers;
pub use uses::{GuardCode, SLOTS, Use, name, predicate_set, register, slot, slots_of};

/// The scoreboards that a control code can name.
pub const SCOREBOARDS: u8 = 6;
/// The mask of them all.
pub const EVERY_SCOREBOARD: u8 = (1 << SCOREBOARDS) - 1;
/// The number that we give to `gsb0`, the scoreboard of warpgroup matrix instructions.
pub const GROUP_SCOREBOARD: u8 = 6;
/// The scoreboards that `control` signals.
#[inline]
pub fn signals(control: Control) -> u8 {
    [control.read, control.write]
        .into_iter()
        .flatten()
        .fold(0, |mask, index| mask | 1 << index)
        & EVERY_SCOREBOARD
}

/// What an instruction does beyond its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    None,
    /// It goes elsewhere in this code, or ends the thread.
    Transfer,
    /// It calls or returns from a subroutine in this code.
    Subroutine,
    /// It passes control to code that is not known, or is not understood itself.
    Foreign,
    /// It waits until at most `allowed` signals are left on `scoreboard`, and none on those of `also`.
    Depbar {
        scoreboard: Option<u8>,
        allowed: u8,
        also: u8,
    },
    /// It gathers asynchronous copies into a group that a `DEPBAR` waits for.
    Commit,
    /// A warpgroup matrix instruction, which may end a group.
    Gmma {
        commits: bool,
    },
    /// `WARPGROUP.ARRIVE`.
    Arrive,
    /// `USETMAXREG`, with the new budget if that is a number.
    SetBudget(Option<u16>),
}

#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub control: Control,
    pub class: ClassId,
    pub guard: GuardCode,
    pub action: Action,
    /// Whether it needs scoreboards.
    pub variable: bool,
    /// Whether its control code is being computed.
    pub open: bool,
    /// The scoreboards whose wait takes the place of its fixed latency.
    pub timed_until: u8,
    /// Whether `PR` or `UPR` is among its operands.
    pub has_predicate_set: bool,
    uses: (u32, u32),
}

/// A kernel, ready for analysis.
pub struct Summary {
    target: Target,
    pub model: &'static Model,
    pub ops: Vec<Op>,
    pub graph: Graph,
    pub transfers: Vec<Transfer>,
    /// Whether it has a warpgroup matrix instruction.
    pub has_gmma: bool,
    uses: Vec<Use>,
}

impl Summary {
    pub fn new(kernel: &Kernel) -> Self {
        FORMS.with_borrow_mut(|forms| Self::of(kernel, forms, true))
    }

    /// For analyses that look at the operands themselves.
    pub fn without_uses(kernel: &Kernel) -> Self {
        FORMS.with_borrow_mut(|forms| Self::of(kernel, forms, false))
    }

    fn of(kernel: &Kernel, forms: &mut Forms, has_uses: bool) -> Self {
        let model = kernel.model;
        let mut ops = Vec::with_capacity(kernel.code.len());
        let mut uses = Vec::with_capacity(if has_uses { kernel.code.len() * 4 } else { 0 });
        let (mut transfers, mut has_gmma) = (Transfers::new(kernel), false);
        for (at, instruction) in kernel.code.iter().enumerate() {
            let first = uses.len() as u32;
            let mut op = Op {
                control: Control::UNSCHEDULED,
                class: ClassId::UNKNOWN,
                guard: GuardCode::NONE,
                action: Action::Foreign,
                variable: false,
                open: false,
                timed_until: 0,
                has_predicate_set: false,
                uses: (first, first),
            };
            if let Some(instruction) = instruction {
                let facts = forms.facts(instruction);
                op.class = facts.class;
                (op.control, op.variable, op.action) = (
                    instruction.control(),
                    model.is_variable(op.class),
                    Action::None,
                );
                // Where the model has not seen a class, it is given both stalls and scoreboards.
                op.variable |= !model.timing(op.class).known && instruction.signals_write();
                op.has_predicate_set = facts.has_predicate_set;
                if has_uses {
                    op.guard = uses::push_uses(instruction, facts, &mut uses);
                    op.uses.1 = uses.len() as u32;
                }
                if facts.is_special {
                    op.action = transfers.add(at, instruction, facts);
                    has_gmma |= matches!(op.action, Action::Gmma { .. });
                }
            }
            ops.push(op);
        }
        let transfers = transfers.finish(&mut ops);
        let mut summary = Self {
            target: kernel.target,
            model,
            graph: Graph::new(ops.len(), &transfers),
            ops,
            transfers,
            has_gmma,
            uses,
        };
        summary.settle_optional();
        summary
    }

    /// Where scoreboards are optional for a class, its instructions follow the written codes of
    /// their queue: all have them if one does.
    pub fn settle_optional(&mut self) {
        if !self
            .ops
            .iter()
            .any(|op| self.model.timing(op.class).optional)
        {
            return;
        }
        let mut signalled = [0u8; 256];
        let (mut has_written, mut needs_them) = ([false; 256], [false; 256]);
        for op in &self.ops {
            let (queue, timing) = (
                usize::from(op.class.class().results),
                self.model.timing(op.class),
            );
            signalled[queue] |= signals(op.control);
            has_written[queue] |= !op.open;
            needs_them[queue] |= timing.variable;
        }
        for op in self
            .ops
            .iter_mut()
            .filter(|op| self.model.timing(op.class).optional)
        {
            let queue = usize::from(op.class.class().results);
            op.variable = signalled[queue] != 0
                || op.open
                    && (needs_them[queue]
                        || !has_written[queue] && Model::is_variable_later(self.target, op.class));
            op.timed_until = if op.open { 0 } else { signalled[queue] };
        }
    }

    /// Whether code that is not known may run after the instruction at `at`.
    #[inline]
    pub fn leaves(&self, at: usize) -> bool {
        match self.ops[at].action {
            Action::Foreign => true,
            Action::Subroutine => self.returns_to_caller(self.graph.block_at(at)),
            _ => false,
        }
    }

    /// Whether a block that ends with a call or a return leaves this code by it.
    #[cold]
    fn returns_to_caller(&self, block: usize) -> bool {
        let mut edges = self.graph.successors(block).iter();
        self.graph.routine(block) == 0 && edges.all(|edge| edge.kind != EdgeKind::Call)
    }

    /// Whether an instruction of variable latency makes this access at an unknown time after its issue.
    #[inline]
    pub fn is_late(&self, op: &Op, used: &Use) -> bool {
        match used.file {
            File::General => true,
            File::Uniform => used.written || op.class.class().late_uniform,
            File::Predicate | File::UniformPredicate => used.written,
            File::Barrier => false,
        }
    }

    /// What the instruction at `at` reads and writes.
    #[inline]
    pub fn uses(&self, at: usize) -> &[Use] {
        let (first, end) = self.ops[at].uses;
        &self.uses[first as usize..end as usize]
    }

    /// What all the instructions of `stretch` read and write.
    pub fn uses_within(&self, stretch: Range<usize>) -> &[Use] {
        let start = |at| {
            self.ops
                .get(at)
                .map_or(self.uses.len(), |op: &Op| op.uses.0 as usize)
        };
        &self.uses[start(stretch.start)..start(stretch.end)]
    }
}

fn integer(instruction: &Instruction) -> Option<i64> {
    instruction
        .numbers()
        .find(|number| number.kind == NumberKind::Integer)
        .map(|number| number.value)
}
