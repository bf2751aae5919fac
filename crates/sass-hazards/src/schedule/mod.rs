//! Computes the control codes that were not written.

mod kepler;
mod scoreboards;
mod stalls;
mod waits;

use gpuasm_sass::{Control, File, Instruction};

use crate::Kernel;
use crate::distances::{LONGEST_STALL, stalling};
use crate::summary::{Summary, Use};

pub(crate) use scoreboards::committing;

/// A `NOP` that must be added, because a latency is longer than the stalls around it can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Padding {
    /// The position of the instruction that it follows.
    pub after: usize,
    /// The `NOP`, with its control code.
    pub instruction: Instruction,
}

impl Kernel {
    /// Gives a control code and `.reuse` flags to each instruction that is `open`, and returns the
    /// padding that the caller must add. No other instruction changes: where one would have to,
    /// [`check`](Self::check) says so. Kepler's instructions get scheduling bytes, and Fermi's nothing.
    pub fn schedule(&mut self, open: &[bool]) -> Vec<Padding> {
        if self.framing.has_schedules() {
            return kepler::schedule(self, open);
        } else if !self.framing.has_control_codes() {
            return Vec::new();
        }
        let mut summary = Summary::new(self);
        for ((op, &open), instruction) in summary.ops.iter_mut().zip(open).zip(&self.code) {
            if open && instruction.is_some() {
                let class = op.class.class();
                let stall = if class.drains {
                    0
                } else {
                    summary.model.timing(op.class).stall.max(class.stall).max(1)
                };
                (op.open, op.control) = (
                    true,
                    Control {
                        wait: 0,
                        read: None,
                        write: None,
                        yields: class.drains,
                        stall,
                    },
                );
            }
        }
        summary.settle_optional();
        scoreboards::assign(self, &mut summary);
        waits::place(self, &mut summary);
        let stalls = stalls::compute(self, &summary);

        let mut padding = Vec::new();
        for (at, op) in summary
            .ops
            .iter_mut()
            .enumerate()
            .filter(|(_, op)| op.open && !op.class.class().drains)
        {
            op.control = stalling(op.control, stalls[at].min(LONGEST_STALL));
            for passed in (LONGEST_STALL..stalls[at]).step_by(LONGEST_STALL as usize) {
                let control = stalling(
                    Control {
                        wait: 0,
                        ..Control::UNSCHEDULED
                    },
                    (stalls[at] - passed).min(LONGEST_STALL),
                );
                let nop = self
                    .target
                    .parse(&format!("{control} NOP"), 0, &mut ())
                    .expect("every target has a NOP");
                padding.push(Padding {
                    after: at,
                    instruction: nop.instruction,
                });
            }
        }
        // What pads the code is never run, and gets the code that ptxas gives it.
        for at in (0..self.code.len()).rev() {
            let is_padding = self.mnemonic(at) == "NOP" || self.branch_target(at) == Some(at);
            if !is_padding || summary.graph.reaches(at) {
                break;
            }
            summary.ops[at].control = Control {
                stall: 0,
                ..Control::UNSCHEDULED
            };
        }
        for block in 0..summary.graph.block_count() {
            let range = summary.graph.range(block);
            for at in range.clone().filter(|&at| summary.ops[at].open) {
                let flags = if at + 1 < range.end {
                    reuse_flags(&summary, at)
                } else {
                    0
                };
                let scheduled = self.code[at]
                    .and_then(|instruction| instruction.with_control(summary.ops[at].control));
                let with_flags = scheduled
                    .filter(|instruction| instruction.reuse() != flags)
                    .and_then(|instruction| instruction.with_reuse(flags));
                self.code[at] = with_flags.or(scheduled).or(self.code[at]);
            }
        }
        padding
    }
}

/// The operands that the next instruction reads again in the same slot.
fn reuse_flags(summary: &Summary, at: usize) -> u8 {
    let (op, next) = (&summary.ops[at], &summary.ops[at + 1]);
    let shares_cache = op.class == next.class && op.class.class().reuse && !op.variable;
    if !shares_cache
        || op.control.yields
        || op.control.stall == 0
        || next.control.wait != 0
        || !op.guard.includes(next.guard)
    {
        return 0;
    }
    let uses = summary.uses(at);
    if uses.iter().any(|used| op.guard.is_changed_by(used)) {
        return 0;
    }
    // The slot of a pair that is split into halves holds both.
    let reach = |used: &Use| Use {
        end: used.end + u16::from(op.class.class().halves),
        ..*used
    };
    let is_kept = |used: &&Use| {
        used.file == File::General
            && summary.uses(at + 1).contains(used)
            && !uses
                .iter()
                .any(|other| other.written && other.overlaps(&reach(used)))
    };
    uses.iter()
        .filter(|used| used.reuse != 0)
        .filter(is_kept)
        .fold(0, |flags, used| flags | used.reuse)
}
