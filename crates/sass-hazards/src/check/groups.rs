//! What groups of asynchronous instructions need before them.

use std::cell::LazyCell;

use gpuasm_flow::{Edge, Forward, solve};
use gpuasm_sass::File;

use crate::model::Barrier;
use crate::summary::{Action, GROUP_SCOREBOARD, RegisterSet, Summary, register, signals};
use crate::{Finding, Kernel, Rule};

/// What may have happened on some path to one place.
#[derive(Clone, Default)]
struct Past {
    /// The scoreboards that were signalled.
    signalled: u8,
    /// Whether there was no `WARPGROUP.ARRIVE` yet.
    unfenced: bool,
    /// The registers that ordinary instructions wrote since the last one.
    dirty: RegisterSet,
}

impl Past {
    fn pass(&mut self, summary: &Summary, at: usize) {
        let op = &summary.ops[at];
        self.signalled |= signals(op.control);
        match op.action {
            Action::Foreign => {
                *self = Self {
                    signalled: u8::MAX,
                    ..Self::default()
                }
            }
            Action::Arrive => (self.unfenced, self.dirty) = Default::default(),
            // One report is enough for a run of them.
            Action::Gmma { commits } => {
                self.signalled |= u8::from(commits) << GROUP_SCOREBOARD;
                if self.unfenced || self.first_dirty(summary, at).is_some() {
                    (self.unfenced, self.dirty) = Default::default();
                }
            }
            // Where there is no matrix instruction, nothing asks what was written.
            _ if !summary.has_gmma => {}
            _ => summary
                .uses(at)
                .iter()
                .filter(|used| used.written && used.file == File::General)
                .for_each(|used| self.dirty.insert(used)),
        }
    }

    fn first_dirty(&self, summary: &Summary, at: usize) -> Option<u16> {
        let read = summary
            .uses(at)
            .iter()
            .filter(|used| !used.written && self.dirty.meets(used));
        read.flat_map(|used| used.slots())
            .find(|&slot| self.dirty.contains(slot))
    }
}

struct Pasts<'s>(&'s Summary);

impl Forward for Pasts<'_> {
    type State = Past;

    fn run(&mut self, block: usize, past: &mut Past) {
        self.0
            .graph
            .range(block)
            .for_each(|at| past.pass(self.0, at));
    }

    fn join(&mut self, _: &Edge, from: &Past, into: &mut Past) -> bool {
        let before = (into.signalled, into.unfenced);
        (into.signalled, into.unfenced) = (
            into.signalled | from.signalled,
            into.unfenced | from.unfenced,
        );
        into.dirty.absorb(&from.dirty) | (before != (into.signalled, into.unfenced))
    }
}

pub fn check(kernel: &Kernel, summary: &Summary, findings: &mut Vec<Finding>) {
    let is_checked = |at: usize| {
        matches!(
            summary.ops[at].action,
            Action::Depbar { .. } | Action::Gmma { .. }
        )
    };
    if !(0..summary.ops.len()).any(is_checked) {
        return;
    }
    let graph = &summary.graph;
    // ptxas keeps scoreboard 0 for copies, and writes `cp.async.wait_group` even where there is none.
    // With nothing to wait for and a barrier at hand, that is no mistake.
    let has_copies = LazyCell::new(|| {
        (0..summary.ops.len()).any(|at| {
            summary.ops[at].action == Action::Commit
                || matches!(kernel.mnemonic(at), "LDGSTS" | "UTMASTG" | "UBLKCP")
        })
    });
    let entry = Past {
        signalled: if kernel.is_entry { 0 } else { u8::MAX },
        unfenced: kernel.is_entry,
        ..Past::default()
    };
    for (block, mut past) in solve(graph, &mut Pasts(summary), entry)
        .into_iter()
        .enumerate()
    {
        if !graph.is_reachable(block) || !graph.range(block).any(is_checked) {
            continue;
        }
        let last_barrier = graph
            .range(block)
            .rfind(|&at| summary.ops[at].class.class().barrier != Barrier::None);
        for at in graph.range(block) {
            match summary.ops[at].action {
                Action::Depbar {
                    scoreboard: Some(scoreboard),
                    ..
                } if past.signalled >> scoreboard & 1 == 0
                    && !(scoreboard == 0 && last_barrier > Some(at) && !*has_copies) =>
                {
                    findings.push(idle(kernel, summary, at, scoreboard))
                }
                Action::Gmma { .. } => findings.extend(missing_arrive(kernel, summary, at, &past)),
                _ => {}
            }
            past.pass(summary, at);
        }
    }
}

/// How far back the other instruction of a finding is looked for, which keeps the search linear.
const LOOK_BACK: usize = 2048;

fn idle(kernel: &Kernel, summary: &Summary, at: usize, scoreboard: u8) -> Finding {
    if scoreboard == GROUP_SCOREBOARD {
        let message = "WARPGROUP.DEPBAR waits for `gsb0`, which no instruction before it signals";
        return Finding::new(
            Rule::IdleDepbar,
            at,
            message,
            "end the last matrix instruction of the group with `gsb0`",
        );
    }
    let message =
        format!("DEPBAR waits for scoreboard {scoreboard}, which no instruction before it signals");
    let Some(commit) = (0..at)
        .rev()
        .take(LOOK_BACK)
        .find(|&before| summary.ops[before].action == Action::Commit)
    else {
        return Finding::new(
            Rule::IdleDepbar,
            at,
            message,
            format!(
                "put `LDGDEPBAR` with `W{scoreboard}` after the copies that it is for, or remove it"
            ),
        );
    };
    let mended =
        crate::schedule::committing(kernel, commit, summary.ops[commit].control, scoreboard);
    let finding = Finding::new(
        Rule::IdleDepbar,
        at,
        message,
        format!(
            "change the code of the {} to `{mended}`",
            kernel.mnemonic(commit)
        ),
    );
    Finding {
        mend: vec![(commit, mended)],
        ..finding.caused_by(commit, "this ends a group of copies")
    }
}

fn missing_arrive(kernel: &Kernel, summary: &Summary, at: usize, past: &Past) -> Option<Finding> {
    let mnemonic = kernel.mnemonic(at);
    let finding = |message| {
        Finding::new(
            Rule::MissingArrive,
            at,
            message,
            format!("put `WARPGROUP.ARRIVE` before the {mnemonic}"),
        )
    };
    let Some(slot) = past.first_dirty(summary, at) else {
        return past
            .unfenced
            .then(|| finding(format!("{mnemonic} can run before any WARPGROUP.ARRIVE")));
    };
    let finding = finding(format!(
        "{mnemonic} reads {} with no WARPGROUP.ARRIVE since it was written",
        register(slot)
    ));
    let writes = |&before: &usize| {
        !matches!(summary.ops[before].action, Action::Gmma { .. })
            && summary
                .uses(before)
                .iter()
                .any(|used| used.written && used.slots().contains(&slot))
    };
    let writer = (0..at)
        .rev()
        .take(LOOK_BACK)
        .chain((at..summary.ops.len()).take(LOOK_BACK))
        .find(writes);
    Some(writer.into_iter().fold(finding, |finding, writer| {
        finding.caused_by(writer, format!("{} is written here", register(slot)))
    }))
}
