//! Finds the accesses to one register that lie few cycles apart.
//!
//! The checker, the scheduler and the tool that derives the model all see the code through this walk.

use gpuasm_flow::EdgeKind;
use gpuasm_sass::{Control, Register};

use crate::model::{Hazard, LONGEST_LATENCY, Latency, Model, Port, Role};
use crate::summary::{Action, GuardCode, Summary, Use};

/// The most cycles that one control code can stall.
pub const LONGEST_STALL: u32 = 15;

/// Two accesses to one register, at least one of which is a write.
#[derive(Clone, Copy, Debug)]
pub struct Dependence {
    /// Their order.
    pub hazard: Hazard,
    /// The register.
    pub register: Register,
    /// The position of the earlier instruction, and its operand.
    pub first: (usize, Port),
    /// The position of the later instruction, and its operand.
    pub second: (usize, Port),
    /// The cycles that the stalls put between them.
    pub distance: u32,
    /// The last instruction before the second that is in the block of the first.
    pub last: usize,
    /// Where the second's block starts if an edge lies between them, and else the second.
    pub entered: usize,
    /// Whether they are in one block, and guards cannot keep the second from depending on the first.
    pub certain: bool,
    /// Whether an instruction between them read the register.
    pub was_read: bool,
}

impl Dependence {
    /// The cycles that it needs.
    #[inline]
    pub(crate) fn latency(&self, model: &Model) -> Latency {
        model.latency(self.hazard, self.register.file, self.first.1, self.second.1)
    }
}

pub trait Visitor {
    /// The cycles after an access during which later ones are of interest.
    fn horizon(&self, used: &Use) -> u8;

    /// The cycles from the instruction at `at` to the next.
    fn stall(&self, at: usize) -> u32;

    /// Returns the cycles that it has put in between.
    fn visit(&mut self, dependence: &Dependence) -> u32;

    /// The instruction at `at` has been given its distance from all before it in its block.
    #[inline]
    fn reach(&mut self, _at: usize) {}

    /// Control goes to unknown code while the access at `first` needs `missing` more cycles. `last` is as in a [`Dependence`].
    fn leave(&mut self, _first: usize, _last: usize, _missing: u32) {}
}

/// The cycles that a control code keeps the next instruction back, at least. 0 is dual issue.
#[inline]
pub fn cycles(control: Control) -> u32 {
    if drains(control) {
        LONGEST_LATENCY
    } else {
        control.stall
    }
    .into()
}

/// `control` with another stall. As in ptxas's code, a warp that stalls for long lets others run.
pub fn stalling(control: Control, cycles: u32) -> Control {
    Control {
        stall: cycles as u8,
        yields: control.yields || cycles > 3,
        ..control
    }
}

/// Whether the next instruction waits until all is done. Code built with `-G` has no other code.
#[inline]
pub fn drains(control: Control) -> bool {
    control.stall == 0 && control.yields
}

#[derive(Clone, Copy)]
struct Recent {
    used: Use,
    /// A bit for each of its registers that has not been overwritten since.
    left: u32,
    at: u32,
    issued: u32,
    expires: u32,
    guard: GuardCode,
    certain: bool,
    was_read: bool,
}

/// The accesses that are still within their horizon.
#[derive(Clone, Default)]
struct Window {
    recent: Vec<Recent>,
    now: u32,
}

impl Window {
    /// Passes the instruction at `at`. If the recent accesses have left their block, `edge` holds its
    /// last position and the first of this one.
    #[inline]
    fn pass(
        &mut self,
        summary: &Summary,
        at: usize,
        edge: Option<(usize, usize)>,
        visitor: &mut impl Visitor,
    ) {
        let (op, uses) = (&summary.ops[at], summary.uses(at));
        let waits = if matches!(op.action, Action::Depbar { .. }) {
            u8::MAX
        } else {
            op.control.wait
        };
        if waits != 0 {
            self.recent
                .retain(|recent| summary.ops[recent.at as usize].timed_until & waits == 0);
        }
        for recent in &mut self.recent {
            let (mut overwritten, mut was_read, mut forgets_guard) = (0, false, false);
            for used in uses {
                forgets_guard |= recent.guard.is_changed_by(used);
                if !used.overlaps(&recent.used) {
                    continue;
                }
                let below = |slot: u16| {
                    1u32.unbounded_shl(slot.saturating_sub(recent.used.first).into())
                        .wrapping_sub(1)
                };
                let shared = below(used.end) & !below(used.first) & recent.left;
                let Some(hazard) = Hazard::between(recent.used.written, used.written) else {
                    continue;
                };
                // A guard is read whether or not it holds.
                let is_guard = |used: &Use| used.port.role() == Role::Guard;
                if shared == 0
                    || recent.guard.excludes(op.guard) && !is_guard(used) && !is_guard(&recent.used)
                {
                    continue;
                }
                self.now += visitor.visit(&Dependence {
                    hazard,
                    register: crate::summary::register(
                        recent.used.first + shared.trailing_zeros() as u16,
                    ),
                    first: (recent.at as usize, recent.used.port),
                    second: (at, used.port),
                    distance: self.now - recent.issued,
                    last: edge.map_or_else(|| at - 1, |edge| edge.0),
                    entered: edge.map_or(at, |edge| edge.1),
                    certain: edge.is_none()
                        && recent.certain
                        && (recent.guard.includes(op.guard) || op.guard == GuardCode::NONE),
                    was_read: recent.was_read,
                });
                overwritten |= if used.written { shared } else { 0 };
                was_read |= !used.written;
            }
            recent.was_read |= was_read;
            if op.guard.includes(recent.guard) {
                recent.left &= !overwritten;
            } else if overwritten != 0 {
                recent.certain = false;
            }
            if forgets_guard {
                (recent.guard, recent.certain) = (GuardCode::NONE, false);
            }
        }
    }

    #[inline]
    fn record(&mut self, summary: &Summary, at: usize, visitor: &impl Visitor) {
        let (guard, stall) = (summary.ops[at].guard, visitor.stall(at));
        let uses = summary.uses(at);
        let guard = if guard != GuardCode::NONE && uses.iter().any(|used| guard.is_changed_by(used))
        {
            GuardCode::NONE
        } else {
            guard
        };
        for &used in uses {
            let horizon = u32::from(visitor.horizon(&used));
            if horizon > stall {
                let left = 1u32
                    .unbounded_shl((used.end - used.first).into())
                    .wrapping_sub(1);
                self.recent.push(Recent {
                    used,
                    left,
                    at: at as u32,
                    issued: self.now,
                    expires: self.now + horizon,
                    guard,
                    certain: true,
                    was_read: false,
                });
            }
        }
    }

    #[inline]
    fn advance(&mut self, summary: &Summary, at: usize, exit: usize, visitor: &mut impl Visitor) {
        self.now += visitor.stall(at);
        self.recent
            .retain(|recent| recent.expires > self.now && recent.left != 0);
        if summary.leaves(at) {
            for recent in &self.recent {
                visitor.leave(recent.at as usize, exit, recent.expires - self.now);
            }
            if summary.ops[at].action == Action::Foreign {
                self.recent.clear();
            }
        }
    }
}

/// Shows `visitor` every dependence within its horizon: first those inside blocks, then those across edges.
pub fn walk(summary: &Summary, visitor: &mut impl Visitor) {
    let graph = &summary.graph;
    let (mut window, mut ends) = (Window::default(), Vec::new());
    for block in 0..graph.block_count() {
        window.now = 0;
        for at in graph.range(block) {
            window.pass(summary, at, None, visitor);
            visitor.reach(at);
            window.record(summary, at, visitor);
            window.advance(summary, at, at, visitor);
        }
        if !window.recent.is_empty() {
            ends.push((block, window.clone()));
            window.recent.clear();
        }
    }
    // For each block, the last search that entered it, and how soon.
    let mut entered = vec![(usize::MAX, 0); graph.block_count()];
    let mut stack = Vec::new();
    for (origin, window) in ends {
        let exit = graph.range(origin).end - 1;
        let first_stall = visitor.stall(exit);
        stack.push((origin, window, 0));
        while let Some((from, window, added)) = stack.pop() {
            for edge in graph
                .successors(from)
                .iter()
                .filter(|edge| edge.kind != EdgeKind::Resume)
            {
                let elapsed = window.now - added;
                if entered[edge.to].0 == origin && entered[edge.to].1 <= elapsed {
                    continue;
                }
                entered[edge.to] = (origin, elapsed);
                let mut window = Window {
                    recent: window.recent.clone(),
                    now: elapsed + visitor.stall(exit) - first_stall,
                };
                for at in graph.range(edge.to) {
                    window.pass(
                        summary,
                        at,
                        Some((exit, graph.range(edge.to).start)),
                        visitor,
                    );
                    window.advance(summary, at, exit, visitor);
                    if window.recent.is_empty() {
                        break;
                    }
                }
                if !window.recent.is_empty() {
                    stack.push((edge.to, window, visitor.stall(exit) - first_stall));
                }
            }
        }
    }
}
