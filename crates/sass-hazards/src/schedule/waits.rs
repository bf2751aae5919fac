//! Places the waits for scoreboards.

use gpuasm_flow::{Edge, Forward, solve};
use gpuasm_sass::File;

use crate::Kernel;
use crate::flight::{Flight, Pending, Rules};
use crate::model::Scope;
use crate::summary::{Action, EVERY_SCOREBOARD, GROUP_SCOREBOARD, GuardCode, Op, Summary};

struct Waits<'s> {
    summary: &'s Summary,
    rules: Rules,
    /// The waits of each instruction. They only grow.
    waits: Vec<u8>,
}

/// `WARPGROUP.DEPBAR` has no room for waits. It has no operands either, so it needs none.
fn takes_waits(op: &Op) -> bool {
    op.open
        && !matches!(
            op.action,
            Action::Depbar {
                scoreboard: Some(GROUP_SCOREBOARD),
                ..
            }
        )
}

/// Whether `op` must wait for `pending` although they share no register.
fn relies_on(op: &Op, pending: &Pending) -> bool {
    let (class, earlier) = (op.class.class(), pending.used.port.class().class());
    let leaves = matches!(op.action, Action::Foreign | Action::Subroutine);
    let is_ordered = class
        .orders
        .is_some_and(|scope| scope >= earlier.memory.unwrap_or(Scope::All));
    let follows_effect = pending.used.slots().is_empty()
        && (op.variable || class.switches || class.orders.is_some() || op.action != Action::None);
    // Uniform registers belong to all threads of a warp, also to those that run after a switch.
    let is_shared = class.switches
        && pending.used.file != File::General
        && pending.used.file != File::Predicate;
    leaves || is_ordered || follows_effect || is_shared
}

impl Waits<'_> {
    /// The scoreboard to wait for so that `pending` is over, unless `mask` has one already.
    fn add_to(&self, mask: u8, pending: &Pending) -> u8 {
        let covers = pending.covers & EVERY_SCOREBOARD;
        let sooner = self.summary.ops[pending.at as usize]
            .control
            .read
            .map_or(0, |index| 1 << index)
            & covers;
        match mask & covers {
            0 if sooner != 0 => mask | sooner,
            0 => mask | covers & covers.wrapping_neg(),
            _ => mask,
        }
    }
}

impl Forward for Waits<'_> {
    type State = Flight;

    fn run(&mut self, block: usize, flight: &mut Flight) {
        let summary = self.summary;
        let mut last_open = None;
        for at in summary.graph.range(block) {
            let op = &summary.ops[at];
            flight.wait(self.waits[at]);
            // A written code cannot take a wait, but an open one after the producer can.
            let waiter = if takes_waits(op) { Some(at) } else { last_open };
            if let Some(waiter) = waiter {
                let can_wait =
                    |pending: &&Pending| op.open || !(waiter..at).contains(&(pending.at as usize));
                let mut mask = 0;
                flight.conflicts(summary, at, |pending, _, _| {
                    mask = Some(pending)
                        .filter(can_wait)
                        .map_or(mask, |pending| self.add_to(mask, pending))
                });
                if takes_waits(op)
                    && (op.variable
                        || op.action != Action::None
                        || op.class.class().switches
                        || op.class.class().orders.is_some())
                {
                    mask = flight
                        .pending
                        .iter()
                        .filter(|pending| relies_on(op, pending))
                        .fold(mask, |mask, pending| self.add_to(mask, pending));
                }
                self.waits[waiter] |= mask;
                flight.retain(|pending| pending.covers & mask == 0 || !can_wait(&pending));
            }
            flight.issue(summary, &self.rules, at, op);
            if takes_waits(op) {
                last_open = Some(at);
            }
        }
    }

    fn join(&mut self, edge: &Edge, from: &Flight, into: &mut Flight) -> bool {
        into.join(&self.rules, edge, from, GuardCode::NONE)
    }
}

pub fn place(kernel: &Kernel, summary: &mut Summary) {
    // Code that is not known may leave anything pending.
    let follows_foreign = |at: usize| {
        at.checked_sub(1).map_or(!kernel.is_entry, |before| {
            summary.ops[before].action == Action::Foreign
        })
    };
    let waits = summary
        .ops
        .iter()
        .enumerate()
        .map(|(at, op)| {
            if takes_waits(op) && follows_foreign(at) {
                EVERY_SCOREBOARD
            } else {
                op.control.wait
            }
        })
        .collect();
    let mut analysis = Waits {
        summary,
        rules: Rules::new(summary),
        waits,
    };
    solve(&summary.graph, &mut analysis, Flight::default());
    let waits = analysis.waits;
    for (op, wait) in summary.ops.iter_mut().zip(waits) {
        op.control.wait = wait;
    }
}
