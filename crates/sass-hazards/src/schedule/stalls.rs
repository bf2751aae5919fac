//! Computes the stalls.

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

    fn leave(&mut self, first: usize, last: usize, missing: u32) {
        let missing = missing.saturating_sub(self.extra[first..=last].iter().sum());
        self.spread((first..=last).rev(), missing, first);
    }
}

/// The cycles after each instruction. They pass the longest stall only where `NOP`s can follow.
pub fn compute(summary: &Summary) -> Vec<u32> {
    let ops = &summary.ops;
    let mut stalls = Stalls {
        summary,
        counted: ops.iter().map(|op| cycles(op.control)).collect(),
        extra: vec![0; ops.len()],
    };
    let (mut now, mut free_from) = (0, [0u64; CLASS_COUNT]);
    for (at, op) in ops.iter().enumerate() {
        for (class, gap) in summary.model.gaps(op.class) {
            free_from[class.index()] = free_from[class.index()].max(now + u64::from(gap));
        }
        if let Some(next) = ops.get(at + 1) {
            let signalled = signals(op.control);
            let is_waited_for = signalled & next.control.wait != 0
                || signalled != 0 && matches!(next.action, Action::Depbar { .. });
            let least = free_from[next.class.index()]
                .saturating_sub(now)
                .max(if is_waited_for {
                    SIGNAL_CYCLES.into()
                } else {
                    0
                });
            stalls.counted[at] +=
                stalls.room(at, (least as u32).saturating_sub(stalls.counted[at]));
        }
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
