//! Follows the accesses of variable latency from their issue to the wait that ends them.

use gpuasm_flow::{Edge, EdgeKind};
use gpuasm_sass::File;

use crate::distances::drains;
use crate::model::{Barrier, ClassId, Hazard, Role};
use crate::summary::{Action, GROUP_SCOREBOARD, GuardCode, Op, RegisterSet, Summary, Use};

/// A scoreboard can be waited for this long after the instruction that signals it, and no sooner.
pub const SIGNAL_CYCLES: u32 = 2;
const ALL_SCOREBOARDS: usize = GROUP_SCOREBOARD as usize + 1;

/// A read or a write that may not have happened yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pending {
    pub used: Use,
    /// The position of its instruction.
    pub at: u32,
    /// The scoreboards whose wait ends it: its own, and those of later instructions of its queue.
    pub covers: u8,
    /// For each of those, the signals of its queue that came after the one that covers it.
    later: [u8; ALL_SCOREBOARDS],
    queues: Queues,
    guard: GuardCode,
    /// Whether it was issued before the call of the current subroutine.
    inherited: bool,
    /// Whether a barrier of its queue has followed it.
    barred: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Queues {
    results: u8,
    reads: u8,
}

impl Queues {
    const NONE: Self = Self {
        results: 0,
        reads: 0,
    };

    /// An instruction of which nothing is known may be in any queue.
    const ANY: u8 = u8::MAX;

    #[inline]
    fn of(op: &Op) -> Self {
        if op.class == ClassId::UNKNOWN && !op.open {
            return Self {
                results: Self::ANY,
                reads: Self::ANY,
            };
        }
        let class = op.class.class();
        Self {
            results: class.results,
            reads: class.reads,
        }
    }
}

impl Pending {
    /// Whether this is over by the time that a later instruction in `queues` has written, or else read.
    #[inline]
    fn precedes(&self, queues: Queues, written: bool) -> bool {
        let same = |one: u8, other: u8| one != 0 && (one == other || other == Queues::ANY);
        written && same(self.queues.results, queues.results)
            || !self.used.written && same(self.queues.reads, queues.reads)
    }

    /// Whether every hazard of `other` is one of this too.
    #[inline]
    fn outlasts(&self, other: &Self) -> bool {
        self.used == other.used
            && self.covers & !other.covers == 0
            && self.guard.includes(other.guard)
            && self.inherited <= other.inherited
            && self.barred <= other.barred
            && (0..ALL_SCOREBOARDS).all(|index| {
                self.covers >> index & 1 == 0 || self.later[index] <= other.later[index]
            })
    }
}

/// All that is pending at one place.
#[derive(Default)]
pub struct Flight {
    pub pending: Vec<Pending>,
    /// These hold at least the registers of `pending`, to spare most instructions a search.
    written: RegisterSet,
    touched: RegisterSet,
    /// Unless this is set, none of `pending` has a guard.
    has_guards: bool,
}

impl Clone for Flight {
    fn clone(&self) -> Self {
        Self {
            pending: self.pending.clone(),
            ..*self
        }
    }

    fn clone_from(&mut self, other: &Self) {
        self.pending.clone_from(&other.pending);
        (self.written, self.touched, self.has_guards) =
            (other.written, other.touched, other.has_guards);
    }
}

/// What stays the same while flights are followed through a kernel.
pub struct Rules {
    /// The most signals that a `DEPBAR` lets stay. To count further is of no use.
    deepest: u8,
    /// The scoreboards that some subroutine waits for.
    subroutine_waits: u8,
}

impl Rules {
    pub fn new(summary: &Summary) -> Self {
        let mut rules = Self {
            deepest: 0,
            subroutine_waits: 0,
        };
        for block in 0..summary.graph.block_count() {
            for op in &summary.ops[summary.graph.range(block)] {
                if let Action::Depbar { allowed, .. } = op.action {
                    rules.deepest = rules.deepest.max(allowed);
                }
                if summary.graph.routine(block) != 0 {
                    rules.subroutine_waits |= op.control.wait;
                }
            }
        }
        rules
    }
}

impl Flight {
    /// Ends what a wait for the scoreboards of `mask` ends.
    #[inline]
    pub fn wait(&mut self, mask: u8) {
        if mask != 0 {
            self.retain(|pending| pending.covers & mask == 0);
        }
    }

    pub fn retain(&mut self, keep: impl FnMut(&Pending) -> bool) {
        let before = self.pending.len();
        self.pending.retain(keep);
        if self.pending.len() < before {
            (self.written, self.touched, self.has_guards) = Default::default();
            for index in 0..self.pending.len() {
                self.mark(self.pending[index]);
            }
        }
    }

    #[inline]
    fn mark(&mut self, Pending { used, guard, .. }: Pending) {
        self.has_guards |= guard != GuardCode::NONE;
        self.touched.insert(&used);
        if used.written {
            self.written.insert(&used);
        }
    }

    /// Adds `new` unless it tells nothing new, and tells whether it did.
    fn add(&mut self, new: Pending) -> bool {
        if self.touched.meets(&new.used) || new.used.slots().is_empty() {
            let mut replaces = false;
            for old in self.pending.iter().filter(|old| old.used == new.used) {
                if old.outlasts(&new) {
                    return false;
                }
                replaces |= new.outlasts(old);
            }
            if replaces {
                self.pending.retain(|old| !new.outlasts(old));
            }
        }
        self.mark(new);
        self.pending.push(new);
        true
    }

    /// Calls `found` for each pending access that the instruction at `at` must not overtake.
    #[inline]
    pub fn conflicts(
        &self,
        summary: &Summary,
        at: usize,
        mut found: impl FnMut(&Pending, &Use, Hazard),
    ) {
        if self.pending.is_empty() {
            return;
        }
        let op = &summary.ops[at];
        for used in summary.uses(at).iter().filter(|used| {
            if used.written {
                &self.touched
            } else {
                &self.written
            }
            .meets(used)
        }) {
            for pending in self
                .pending
                .iter()
                .filter(|pending| pending.used.overlaps(used))
            {
                let Some(hazard) = Hazard::between(pending.used.written, used.written) else {
                    continue;
                };
                let is_in_order = op.variable
                    && (used.written || summary.model.timing(op.class).forwards)
                    && pending.precedes(Queues::of(op), true);
                let accumulates = matches!(op.action, Action::Gmma { .. })
                    && used.port.role() == Role::Addend
                    && pending.precedes(Queues::of(op), true);
                let is_excluded =
                    pending.guard.excludes(op.guard) && used.port.role() != Role::Guard;
                if !is_in_order && !accumulates && !is_excluded {
                    found(pending, used, hazard);
                }
            }
        }
    }

    /// Issues the instruction at `at`, whose waits have been made, with the scoreboards of `op`.
    #[inline]
    pub fn issue(&mut self, summary: &Summary, rules: &Rules, at: usize, op: &Op) {
        match op.action {
            Action::Foreign => *self = Self::default(),
            Action::Depbar {
                scoreboard,
                allowed,
                also,
            } => {
                self.wait(also);
                if let Some(index) = scoreboard {
                    self.retain(|pending| {
                        pending.covers >> index & 1 == 0
                            || pending.later[usize::from(index)] < allowed
                    });
                }
            }
            _ if op.class.class().barrier != Barrier::None && op.guard == GuardCode::NONE => {
                self.pass_barrier(summary, op)
            }
            _ => {}
        }
        if drains(op.control) && !op.open {
            self.retain(|pending| summary.ops[pending.at as usize].open);
        } else if op.variable {
            self.start(summary, rules, at, op);
        }
        if !self.has_guards {
            return;
        }
        for used in summary
            .uses(at)
            .iter()
            .filter(|used| used.written && used.is_predicate())
        {
            for pending in self
                .pending
                .iter_mut()
                .filter(|pending| pending.guard.is_changed_by(used))
            {
                pending.guard = GuardCode::NONE;
            }
        }
    }

    /// A barrier goes through the queue of shared memory, and the warp goes on only after that.
    ///
    /// Hand-scheduled kernels in cuBLASLt count on this. ptxas does so only for operands, and only
    /// at a barrier that blocks at once. So what has a scoreboard is held to it until its block ends.
    fn pass_barrier(&mut self, summary: &Summary, op: &Op) {
        let (queues, blocks) = (
            Queues::of(op),
            op.class.class().barrier == Barrier::Blocking,
        );
        self.retain(|pending| {
            let is_unsignalled = || summary.ops[pending.at as usize].control.read.is_none();
            !(pending.precedes(queues, false) && (blocks || is_unsignalled()))
        });
        for pending in &mut self.pending {
            // ptxas takes a warp's own tensor instructions to be over too.
            let class = pending.used.port.class().class();
            let is_tensor =
                class.matrix && !class.variable && pending.queues != Queues::NONE && !op.open;
            pending.barred |= is_tensor || pending.precedes(queues, true);
        }
    }

    fn start(&mut self, summary: &Summary, rules: &Rules, at: usize, op: &Op) {
        let queues = Queues::of(op);
        let write = if op.action == (Action::Gmma { commits: true }) {
            Some(GROUP_SCOREBOARD)
        } else {
            op.control.write
        };
        let is_prompt = !op.open && write.is_none() && op.class.class().prompt;
        for (scoreboard, written) in [(op.control.read, is_prompt), (write, true)] {
            let Some(index) = scoreboard else { continue };
            for pending in self
                .pending
                .iter_mut()
                .filter(|pending| pending.precedes(queues, written))
            {
                let later = &mut pending.later[usize::from(index)];
                *later = (*later + (pending.covers >> index & 1)).min(rules.deepest);
                pending.covers |= 1 << index;
            }
        }
        let bit = |scoreboard: Option<u8>| scoreboard.map_or(0, |index| 1 << index);
        // Computed codes do not count on the order of queues, except where there is no other way.
        let queues = if op.open
            && !matches!(op.action, Action::Gmma { .. })
            && !summary.model.timing(op.class).forwards
        {
            Queues::NONE
        } else {
            queues
        };
        let effect = (op.open && op.class.class().signals.is_some()).then(|| Use::effect(op.class));
        let barriers = summary
            .uses(at)
            .iter()
            .filter(|used| op.open && used.file == File::Barrier)
            .map(|&used| Use {
                written: false,
                ..used
            });
        for used in summary
            .uses(at)
            .iter()
            .copied()
            .filter(|used| summary.is_late(op, used))
            .chain(barriers)
            .chain(effect)
        {
            // The predicate of a memory access is known with its address, and ptxas waits for it so.
            let is_early = !used.written
                || !op.open && used.is_predicate() && op.class.class().memory.is_some()
                || is_prompt;
            let covers = bit(write) | if is_early { bit(op.control.read) } else { 0 };
            let used = Use { reuse: 0, ..used };
            self.add(Pending {
                used,
                at: at as u32,
                covers,
                later: [0; ALL_SCOREBOARDS],
                queues,
                guard: op.guard,
                inherited: false,
                barred: false,
            });
        }
    }

    /// Adds what reaches this place along `edge`, and tells whether anything was new.
    ///
    /// What was pending at a call comes back by the edge that resumes after it, and not by those
    /// that return, which would take it to every other caller too.
    ///
    /// An access under the guard `failed` has not happened on this way.
    pub fn join(&mut self, rules: &Rules, edge: &Edge, from: &Self, failed: GuardCode) -> bool {
        let is_over = |pending: &Pending| {
            pending.barred || failed != GuardCode::NONE && pending.guard == failed
        };
        if self.pending.is_empty()
            && edge.kind <= EdgeKind::Jump
            && !from.pending.iter().any(is_over)
        {
            self.clone_from(from);
            return !from.pending.is_empty();
        }
        let arriving = from
            .pending
            .iter()
            .filter(|pending| !is_over(pending))
            .filter_map(|&pending| match edge.kind {
                EdgeKind::Next | EdgeKind::Jump => Some(pending),
                EdgeKind::Call => Some(Pending {
                    inherited: true,
                    ..pending
                }),
                EdgeKind::Return => (!pending.inherited).then_some(pending),
                EdgeKind::Resume => (pending.covers & rules.subroutine_waits == 0
                    && pending.covers != 0)
                    .then_some(pending),
            });
        arriving.fold(false, |grew, pending| self.add(pending) | grew)
    }
}
