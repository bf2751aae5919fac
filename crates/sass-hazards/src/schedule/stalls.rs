//! Computes the stalls.

use gpuasm_sass::{Instruction, NumberKind};

use crate::Kernel;
use crate::distances::{Dependence, LONGEST_STALL, Visitor, cycles, walk};
use crate::flight::SIGNAL_CYCLES;
use crate::model::CLASS_COUNT;
use crate::summary::{Action, Summary, Use, signals};

struct Stalls<'s> {
    summary: &'s Summary,
    /// The cycles that the walk knows of.
    counted: Vec<u32>,
    /// Cycles that were added behind the walk's back, and so are missing from its distances.
    extra: Vec<u32>,
}

impl Stalls<'_> {
    /// Adds up to `missing` cycles to the instruction at `at`, and returns how many.
    fn room(&self, at: usize, missing: u32) -> u32 {
        if self.summary.ops[at].open {
            missing.min(LONGEST_STALL.saturating_sub(self.counted[at] + self.extra[at]))
        } else {
            0
        }
    }

    /// Spreads `missing` cycles over `between`, which starts at the latest. `padded` may be followed by `NOP`s.
    fn spread(&mut self, between: impl Iterator<Item = usize>, mut missing: u32, padded: usize) {
        for at in between {
            let more = self.room(at, missing);
            self.extra[at] += more;
            missing -= more;
        }
        let op = &self.summary.ops[padded];
        if op.open
            && !matches!(
                op.action,
                Action::Transfer | Action::Subroutine | Action::Foreign
            )
        {
            self.extra[padded] += missing;
        }
    }
}

impl Visitor for Stalls<'_> {
    #[inline]
    fn horizon(&self, used: &Use) -> u8 {
        self.summary
            .model
            .longest(used.written, used.file, used.port)
            .safe
    }

    #[inline]
    fn stall(&self, at: usize) -> u32 {
        self.counted[at]
    }

    #[inline]
    fn visit(&mut self, dependence: &Dependence) -> u32 {
        let missing = u32::from(dependence.latency(self.summary.model).safe)
            .saturating_sub(dependence.distance);
        if missing == 0 {
            return 0;
        }
        let &Dependence {
            first: (first, _),
            second: (second, _),
            last,
            entered,
            ..
        } = dependence;
        let between = (entered..second).rev().chain((first..=last).rev());
        let missing = missing.saturating_sub(between.clone().map(|at| self.extra[at]).sum());
        let more = self.room(last, missing);
        self.counted[last] += more;
        self.spread(between, missing - more, first);
        more
    }

    /// No more than two instructions issue together.
    #[inline]
    fn reach(&mut self, at: usize) {
        if self.counted[at] == 0 && at > 0 && self.counted[at - 1] == 0 {
            self.counted[at] += self.room(at, 1);
        }
    }

    fn leave(&mut self, first: usize, last: usize, missing: u32) {
        let missing = missing.saturating_sub(self.extra[first..=last].iter().sum());
        self.spread((first..=last).rev(), missing, first);
    }
}

/// Whether the instruction at `at` may issue together with the next, as far as their units go.
fn can_pair(kernel: &Kernel, summary: &Summary, at: usize) -> bool {
    let (op, next) = (&summary.ops[at], &summary.ops[at + 1]);
    let reads_constant = |instruction: &Option<Instruction>| {
        instruction.is_some_and(|own| own.numbers().any(|number| number.kind == NumberKind::Bank))
    };
    summary.model.pairs(op.class, next.class)
        && op.open
        && next.open
        && op.action == Action::None
        && op.class.class().stall == 0
        && next.control.wait == 0
        && summary
            .graph
            .range(summary.graph.block_at(at))
            .contains(&(at + 1))
        && !kernel.code[at..at + 2].iter().all(reads_constant)
        && !summary.uses(at).iter().any(|used| {
            let meets = |other: &Use| used.overlaps(other) && (used.written || other.written);
            summary.uses(at + 1).iter().any(meets)
        })
}

/// The cycles after each instruction. They pass the longest stall only where `NOP`s can follow.
pub fn compute(kernel: &Kernel, summary: &Summary) -> Vec<u32> {
    let ops = &summary.ops;
    let mut stalls = Stalls {
        summary,
        counted: ops.iter().map(|op| cycles(op.control)).collect(),
        extra: vec![0; ops.len()],
    };
    let (mut now, mut free_from) = (0, [0u64; CLASS_COUNT]);
    // The scoreboards that were signalled in this cycle, and in the one before.
    let mut signalled = [0; SIGNAL_CYCLES as usize];
    for (at, (op, next)) in ops.iter().zip(ops.iter().skip(1)).enumerate() {
        for (class, gap) in summary.model.gaps(op.class) {
            free_from[class.index()] = free_from[class.index()].max(now + u64::from(gap));
        }
        signalled[0] |= signals(op.control);
        let waits = match next.action {
            Action::Depbar { .. } => u8::MAX,
            _ => next.control.wait,
        };
        let youngest = signalled.iter().position(|mask| mask & waits != 0);
        let least = (free_from[next.class.index()].saturating_sub(now) as u32)
            .max(youngest.map_or(0, |age| SIGNAL_CYCLES - age as u32));
        if least == 0 && can_pair(kernel, summary, at) {
            stalls.counted[at] = 0;
        }
        stalls.counted[at] += stalls.room(at, least.saturating_sub(stalls.counted[at]));
        signalled = match stalls.counted[at] {
            0 => signalled,
            1 => [0, signalled[0]],
            _ => [0, 0],
        };
        now += u64::from(stalls.counted[at]);
    }
    walk(summary, &mut stalls);
    stalls
        .counted
        .iter()
        .zip(&stalls.extra)
        .map(|(counted, extra)| counted + extra)
        .collect()
}
