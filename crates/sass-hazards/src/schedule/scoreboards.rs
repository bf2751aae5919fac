//! Chooses the scoreboards that instructions signal.
//!
//! Any choice is correct, as the waits follow from it. A good one does not make a result that is
//! needed soon share a scoreboard with one that comes late.

use gpuasm_sass::{Control, File};

use crate::Kernel;
use crate::model::Signal;
use crate::summary::{Action, EVERY_SCOREBOARD, SCOREBOARDS, SLOTS, Summary, signals};

/// A position that is never reached.
const NEVER: usize = u32::MAX as usize;
/// Guesses: the cycles of an instruction, and those until a shared unit has read its operands.
const ISSUE_CYCLES: u64 = 2;
const READ_CYCLES: u64 = 16;

/// The first later positions that need an instruction to have read, and to have written.
#[derive(Clone, Copy)]
struct Needs {
    read: usize,
    write: usize,
}

#[derive(Clone, Copy)]
struct Board {
    /// Where it will be waited for.
    needed: usize,
    /// When all that signals it will be done.
    done: u64,
}

struct Boards {
    each: [Option<Board>; SCOREBOARDS as usize],
    now: u64,
    /// None of them is needed before this position.
    soonest: usize,
}

impl Boards {
    fn pass(&mut self, at: usize, waits: u8) {
        self.now += ISSUE_CYCLES;
        if waits == 0 && at < self.soonest {
            return;
        }
        for (index, board) in self.each.iter_mut().enumerate() {
            if let Some(waited) =
                board.take_if(|board| board.needed <= at || waits >> index & 1 != 0)
            {
                self.now = self.now.max(waited.done);
            }
        }
        let needed = self.each.iter().flatten().map(|board| board.needed);
        self.soonest = needed.fold(NEVER, usize::min);
    }

    /// The scoreboard among `allowed` that delays the code least.
    fn choose(&self, at: usize, new: Board, allowed: u8) -> u8 {
        let end = |board: Board| {
            board
                .done
                .max(self.now + ISSUE_CYCLES * (board.needed - at) as u64)
        };
        let taken = self.each.iter().flatten().count() as u64;
        let cost = |&index: &u8| match self.each[usize::from(index)] {
            None => (2 * taken + (new.done - self.now) / 16, 0),
            Some(old) if old.needed < new.needed => {
                (new.done.saturating_sub(end(old)), new.needed - old.needed)
            }
            Some(old) => (old.done.saturating_sub(end(new)), old.needed - new.needed),
        };
        (0..SCOREBOARDS)
            .filter(|index| allowed >> index & 1 != 0)
            .min_by_key(cost)
            .unwrap_or(0)
    }

    fn signal(&mut self, index: Option<u8>, new: Board) {
        if let Some(board) = index.and_then(|index| self.each.get_mut(usize::from(index))) {
            *board = Some(board.map_or(new, |old| Board {
                needed: old.needed.min(new.needed),
                done: old.done.max(new.done),
            }));
            self.soonest = self.soonest.min(new.needed);
        }
    }
}

/// `control` with the scoreboard by which the instruction at `at` ends a group of copies.
pub fn committing(kernel: &Kernel, at: usize, control: Control, scoreboard: u8) -> Control {
    match kernel.mnemonic(at) {
        "LDGDEPBAR" => Control {
            write: Some(scoreboard),
            ..control
        },
        _ => Control {
            read: Some(scoreboard),
            ..control
        },
    }
}

/// The needs of each instruction, as if the code ran straight through.
fn needs(summary: &Summary) -> Vec<Needs> {
    let mut needs = vec![
        Needs {
            read: NEVER,
            write: NEVER
        };
        summary.ops.len()
    ];
    let (mut written, mut touched) = ([NEVER; SLOTS], [NEVER; SLOTS]);
    for (at, op) in summary.ops.iter().enumerate().rev() {
        for used in summary
            .uses(at)
            .iter()
            .filter(|used| op.variable && summary.is_late(op, used))
        {
            let (need, next) = if used.written {
                (&mut needs[at].write, &touched)
            } else {
                (&mut needs[at].read, &written)
            };
            *need = used
                .slots()
                .map(|slot| next[usize::from(slot)])
                .fold(*need, usize::min);
        }
        for used in summary.uses(at) {
            for slot in used.slots().map(usize::from) {
                touched[slot] = at;
                if used.written {
                    written[slot] = at;
                }
            }
        }
    }
    needs
}

/// Binds the groups of copies to the scoreboard that their `DEPBAR` names. Returns the scoreboards
/// whose signals are counted, which nothing else may use.
fn bind_groups(kernel: &Kernel, summary: &mut Summary) -> u8 {
    let named = summary.ops.iter().fold(0u8, |named, op| match op.action {
        Action::Depbar {
            scoreboard: Some(index),
            ..
        } => named | 1 << index,
        _ => named,
    }) & EVERY_SCOREBOARD;
    let commits = || summary.ops.iter().filter(|op| op.action == Action::Commit);
    let written = commits()
        .find_map(|op| op.control.write.or(op.control.read))
        .filter(|&index| index < SCOREBOARDS);
    let group = commits().next().map(|_| {
        written.unwrap_or(if named == 0 {
            0
        } else {
            named.trailing_zeros() as u8
        })
    });
    let mut reserved = group.map_or(0, |index| 1 << index);
    for (at, op) in summary.ops.iter_mut().enumerate() {
        match group {
            Some(index) if op.open && op.action == Action::Commit => {
                op.control = committing(kernel, at, op.control, index)
            }
            _ => reserved |= signals(op.control) & named,
        }
    }
    reserved
}

/// The scoreboards that an instruction at `at` can use if written codes stand where it is needed.
fn waited_before(summary: &Summary, at: usize, needed: usize) -> u8 {
    /// Past this, waits are too far off to matter, and the search would not stay linear.
    const REACH: usize = 4096;
    if summary.ops.get(needed).is_some_and(|op| op.open) {
        return EVERY_SCOREBOARD;
    }
    let between = summary.ops[at + 1..].iter().take((needed - at).min(REACH));
    match summary.ops.get(needed).map_or(0, |op| op.control.wait) {
        0 => between.fold(0, |mask, op| mask | op.control.wait),
        own => own,
    }
}

pub fn assign(kernel: &Kernel, summary: &mut Summary) {
    let reserved = bind_groups(kernel, summary);
    let free = if reserved == EVERY_SCOREBOARD {
        reserved
    } else {
        !reserved
    };
    let is_mixed = summary.ops.iter().any(|op| !op.open);
    let mut boards = Boards {
        each: Default::default(),
        now: 0,
        soonest: NEVER,
    };
    for (at, Needs { read, write }) in needs(summary).into_iter().enumerate() {
        let mut op = summary.ops[at];
        boards.pass(at, op.control.wait);
        let (true, Some(instruction)) = (op.variable, kernel.code[at]) else {
            continue;
        };
        let class = op.class.class();
        let needed = |signal, position: usize| {
            if class.signals == Some(signal) {
                at + 1
            } else {
                position
            }
        };
        let reading = Board {
            needed: needed(Signal::Read, read),
            done: boards.now + READ_CYCLES,
        };
        let writing = Board {
            needed: needed(Signal::Write, write),
            done: boards.now + u64::from(class.usual),
        };
        let chooses = op.open && !matches!(op.action, Action::Commit | Action::Gmma { .. });
        let choose = |boards: &Boards, new: Board| {
            let waited = if is_mixed {
                waited_before(summary, at, new.needed)
            } else {
                free
            };
            let allowed = [waited & free, waited]
                .into_iter()
                .find(|&allowed| allowed != 0)
                .unwrap_or(free);
            Some(boards.choose(at, new, allowed))
        };
        let is_late = |written: bool| {
            summary.uses(at).iter().any(|used| {
                if used.file == File::Barrier {
                    !written
                } else {
                    used.written == written && summary.is_late(&op, used)
                }
            })
        };
        let (reads, writes) = (is_late(false), is_late(true));
        let can_have = |control: &Control| instruction.with_control(*control).is_some();

        if chooses && (writes || class.signals == Some(Signal::Write)) {
            op.control = Some(Control {
                write: choose(&boards, writing),
                ..op.control
            })
            .filter(can_have)
            .unwrap_or(op.control);
        }
        boards.signal(op.control.write, writing);
        // A wait for the result covers the operands too.
        let is_covered = op.control.write.is_some() && write != NEVER && write <= read;
        if chooses && (reads && !is_covered || class.signals == Some(Signal::Read)) {
            op.control = Some(Control {
                read: choose(&boards, reading),
                ..op.control
            })
            .filter(can_have)
            .unwrap_or(op.control);
        }
        boards.signal(op.control.read, reading);
        summary.ops[at] = op;
    }
    feed_counting_waits(summary, reserved);
}

/// ptxas also waits for ordinary loads by `DEPBAR`. Computed waits stand in for such a one, but it
/// keeps a producer: the nearest instruction before it that signals anything.
fn feed_counting_waits(summary: &mut Summary, reserved: u8) {
    const REACH: usize = 4096;
    let mut fed = vec![false; summary.ops.len()];
    for at in 0..summary.ops.len() {
        let Action::Depbar {
            scoreboard: Some(index @ ..SCOREBOARDS),
            ..
        } = summary.ops[at].action
        else {
            continue;
        };
        if reserved >> index & 1 != 0 {
            continue;
        }
        let graph = &summary.graph;
        let earlier = |&block: &usize| {
            graph
                .predecessors(block)
                .iter()
                .map(|edge| edge.from)
                .filter(|&from| from < block)
                .max()
        };
        let path = std::iter::successors(Some(graph.block_at(at)), earlier)
            .flat_map(|block| (graph.range(block).start..graph.range(block).end.min(at)).rev())
            .take(REACH);
        let signals = |&before: &usize| {
            [
                summary.ops[before].control.read,
                summary.ops[before].control.write,
            ]
            .contains(&Some(index))
        };
        let can_signal = |&before: &usize| {
            let op = &summary.ops[before];
            op.open
                && !fed[before]
                && op.action != Action::Commit
                && op.control.write.or(op.control.read).is_some()
        };
        if let Some(producer) = path
            .clone()
            .find(signals)
            .or_else(|| path.clone().find(can_signal))
        {
            let control = &mut summary.ops[producer].control;
            if ![control.read, control.write].contains(&Some(index)) {
                *(if control.write.is_some() {
                    &mut control.write
                } else {
                    &mut control.read
                }) = Some(index);
            }
            fed[producer] = true;
        }
    }
}
