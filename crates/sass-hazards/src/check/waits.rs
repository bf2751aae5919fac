//! Accesses that overtake one of variable latency.

use gpuasm_flow::{ByBlock, Edge, EdgeKind, Forward, solve};
use gpuasm_sass::Control;

use crate::distances::cycles;
use crate::flight::{Flight, Pending, Rules, SIGNAL_CYCLES};
use crate::model::Hazard;
use crate::summary::{Action, GROUP_SCOREBOARD, GuardCode, Op, SCOREBOARDS, Summary, Use, name};
use crate::{Finding, Kernel, Rule};

/// How far a wait is looked for, which keeps the search linear.
const REACH: usize = 2048;

struct Conflict {
    pending: Pending,
    at: usize,
    used: Use,
    hazard: Hazard,
    /// The scoreboards that something else is pending on.
    busy: u8,
}

struct Waits<'s> {
    summary: &'s Summary,
    rules: Rules,
    conflicts: ByBlock<Conflict>,
}

/// Where scoreboards may not be needed, only an instruction that has its own is held to them.
fn is_certain(summary: &Summary, pending: &Pending) -> bool {
    let op = &summary.ops[pending.at as usize];
    let (timing, own) = (
        summary.model.timing(op.class),
        if pending.used.written {
            op.control.write
        } else {
            op.control.read
        },
    );
    // An older ptxas gives tensor instructions no scoreboard where the present one does.
    let is_bare_matrix =
        op.class.class().matrix && !op.class.class().variable && pending.covers == 0;
    timing.known && !timing.optional && !is_bare_matrix || own.is_some()
}

/// Whether `pending` is a load whose value is a default where its guard fails, and a wait for it
/// stands in code that was jumped over on the way to `here`. Such a jump can be one that is taken
/// only with the default, as in cuBLASLt's hand-scheduled kernels. That cannot be told.
fn is_conditional(summary: &Summary, pending: &Pending, here: usize) -> bool {
    let load = pending.at as usize;
    let is_default = |next: &Op| {
        next.guard.excludes(summary.ops[load].guard)
            && summary
                .uses(load + 1)
                .iter()
                .any(|used| used.written && used.overlaps(&pending.used))
    };
    summary.ops.get(load + 1).is_some_and(is_default)
        && (load + 1..here)
            .take(REACH)
            .any(|at| summary.ops[at].control.wait & pending.covers != 0)
}

/// Whether `pending` is a guarded load for the next round of a loop that has ended before `here`.
/// Its guard may fail in the last round, as in cuBLAS's hand-scheduled kernels. That cannot be told.
fn is_prefetch(summary: &Summary, pending: &Pending, here: usize) -> bool {
    let (graph, load) = (&summary.graph, pending.at as usize);
    let block = graph.block_at(load);
    let mut before = summary.ops[graph.range(block).start..load]
        .iter()
        .rev()
        .take(REACH);
    summary.ops[load].guard != GuardCode::NONE
        && graph.range(block).end <= here
        && graph.successors(block).iter().any(|edge| edge.to == block)
        && before.any(|op| op.control.wait & pending.covers != 0)
}

impl Forward for Waits<'_> {
    type State = Flight;

    fn run(&mut self, block: usize, flight: &mut Flight) {
        let (summary, conflicts) = (self.summary, self.conflicts.visit(block));
        let range = summary.graph.range(block);
        let first = match summary.graph.is_entered_in_line(block) {
            true => range.start.saturating_sub(1),
            false => range.start,
        };
        for at in range.clone() {
            let op = &summary.ops[at];
            if op.control.wait != 0 {
                // With dual issue, up to three instructions are too near for their signals to count.
                let mut distance = 0;
                let near = summary.ops[first..at]
                    .iter()
                    .rev()
                    .take(3)
                    .take_while(|before| {
                        distance += cycles(before.control);
                        distance < SIGNAL_CYCLES
                    });
                let too_soon = at - near.count()..at;
                flight.retain(|pending| {
                    pending.covers & op.control.wait == 0
                        || too_soon.contains(&(pending.at as usize))
                });
            }
            let (known, mut skipped) = (conflicts.len(), Vec::new());
            flight.conflicts(summary, at, |&pending, &used, hazard| {
                // nvdisasm gives some sources of texture instructions more registers than ptxas does.
                let is_doubtful = hazard == Hazard::War
                    && used.first > pending.used.first
                    && pending.used.port.class().class().texture;
                // In a loop, a load of a constant writes what it wrote before.
                let is_repeated = hazard == Hazard::Waw
                    && pending.at as usize == at
                    && summary.uses(at).len() == 1
                    && op.class.class().name == "ldc";
                if is_doubtful
                    || is_repeated
                    || !is_certain(summary, &pending)
                    || is_conditional(summary, &pending, range.start)
                {
                    return;
                }
                if hazard == Hazard::Waw && is_prefetch(summary, &pending, at) {
                    return skipped.push(pending.at);
                }
                let busy = flight
                    .pending
                    .iter()
                    .fold(0, |busy, other| busy | other.covers);
                conflicts.push(Conflict {
                    pending,
                    at,
                    used,
                    hazard,
                    busy,
                });
            });
            if !skipped.is_empty() {
                flight.retain(|pending| !skipped.contains(&pending.at));
            }
            // One mend serves all that follows from it.
            if let new @ [_, ..] = &conflicts[known..] {
                let mended = new.iter().fold(0, |mask, conflict| {
                    mask | conflict.pending.covers & conflict.pending.covers.wrapping_neg()
                });
                flight.retain(|pending| {
                    pending.covers & mended == 0
                        && new.iter().all(|conflict| conflict.pending.at != pending.at)
                });
            }
            flight.issue(summary, &self.rules, at, op);
        }
    }

    fn join(&mut self, edge: &Edge, from: &Flight, into: &mut Flight) -> bool {
        let branch = self.summary.graph.range(edge.from).last();
        let branch = branch.filter(|&at| self.summary.ops[at].action == Action::Transfer);
        // Threads take a branch only where its guard holds, and pass one that tests nothing else
        // only where it fails.
        let failed = match (branch, edge.kind) {
            (Some(at), EdgeKind::Jump) => self.summary.ops[at].guard.opposite(),
            (Some(at), EdgeKind::Next) if self.summary.uses(at).len() == 1 => {
                self.summary.ops[at].guard
            }
            _ => GuardCode::NONE,
        };
        into.join(&self.rules, edge, from, failed)
    }
}

pub fn check(kernel: &Kernel, summary: &Summary, findings: &mut Vec<Finding>) {
    let mut waits = Waits {
        summary,
        rules: Rules::new(summary),
        conflicts: ByBlock::new(&summary.graph),
    };
    solve(&summary.graph, &mut waits, Flight::default());
    let mut conflicts = waits.conflicts.into_list();
    conflicts.sort_by_key(|conflict| (conflict.at, conflict.hazard));
    findings.extend(
        conflicts
            .iter()
            .map(|conflict| describe(kernel, summary, conflict)),
    );
}

fn describe(kernel: &Kernel, summary: &Summary, conflict: &Conflict) -> Finding {
    let &Conflict {
        pending,
        at,
        used,
        hazard,
        busy,
    } = conflict;
    let from = pending.at as usize;
    let (first, second, register) = (
        kernel.mnemonic(from),
        kernel.mnemonic(at),
        name(used.shared(&pending.used)),
    );
    let (rule, message, cause) = match hazard {
        Hazard::Raw => (
            Rule::MissingWait,
            format!("{second} reads {register} before {first} is known to have written it"),
            "written",
        ),
        Hazard::Waw => (
            Rule::MissingWait,
            format!("{second} overwrites {register} before {first} is known to have written it"),
            "written",
        ),
        Hazard::War => (
            Rule::OperandOverwritten,
            format!("{second} overwrites {register} before {first} is known to have read it"),
            "read",
        ),
    };
    let finding = |rule, help: String, mend| Finding {
        mend,
        ..Finding::new(rule, at, &message, help)
            .caused_by(from, format!("{register} is {cause} some time after this"))
    };
    let (producer, consumer) = (summary.ops[from].control, summary.ops[at].control);

    if matches!(summary.ops[from].action, Action::Gmma { .. }) {
        let commit = if pending.covers >> GROUP_SCOREBOARD == 0 {
            format!("end the last {first} of the group with `gsb0`, and ")
        } else {
            String::new()
        };
        return finding(
            Rule::MatrixInFlight,
            format!("{commit}put `WARPGROUP.DEPBAR.LE gsb0, 0x0` before the {second}"),
            Vec::new(),
        );
    }
    if pending.covers & consumer.wait != 0 {
        let mended = Control {
            stall: SIGNAL_CYCLES as u8,
            ..producer
        };
        let help = format!(
            "a scoreboard can be waited for only {SIGNAL_CYCLES} cycles after it is set: change the code of the {first} to `{mended}`"
        );
        return finding(Rule::ShortStall, help, vec![(from, mended)]);
    }
    let own = if hazard == Hazard::War {
        producer.read.or(producer.write)
    } else {
        producer.write
    }
    .filter(|&own| own < SCOREBOARDS);
    let first_of = |mask: u8| (0..SCOREBOARDS).find(|scoreboard| mask >> scoreboard & 1 != 0);
    let signalled = own.or(first_of(pending.covers));
    let scoreboard = signalled
        .or(first_of(consumer.wait))
        .or(first_of(!busy))
        .unwrap_or(SCOREBOARDS - 1);
    let mut mended = match (signalled, hazard) {
        (Some(_), _) => producer,
        (None, Hazard::War) => Control {
            read: Some(scoreboard),
            ..producer
        },
        (None, _) => Control {
            write: Some(scoreboard),
            ..producer
        },
    };
    if from + 1 == at && cycles(producer) < SIGNAL_CYCLES {
        mended.stall = SIGNAL_CYCLES as u8;
    }
    let waiting = |control: Control| Control {
        wait: control.wait | 1 << scoreboard,
        ..control
    };
    let changes = if from == at {
        vec![(at, waiting(mended))]
    } else {
        vec![(from, mended), (at, waiting(consumer))]
    };
    let mend: Vec<_> = changes
        .into_iter()
        .filter(|&(at, control)| control != summary.ops[at].control)
        .collect();
    let steps: Vec<_> = mend
        .iter()
        .map(|&(at, control)| format!("of the {} to `{control}`", kernel.mnemonic(at)))
        .collect();
    let verb = if signalled.is_some() {
        "wait for"
    } else {
        "signal and wait for"
    };
    finding(
        rule,
        format!(
            "{verb} scoreboard {scoreboard}: change the code {}",
            steps.join(" and that ")
        ),
        mend,
    )
}
