//! `s_delay_alu` and `s_clause`, which count instructions and so go stale when lines are added or removed.
//!
//! The facts are from AMD's RDNA manuals, "Instruction Clauses" and "ALU Instruction Software Scheduling".

use std::ops::Range;

use gpuasm_flow::EdgeKind;

use crate::catalog::Special;
use crate::code::{Purpose, View};
use crate::facts::Tags;
use crate::model::class;
use crate::{Finding, Rule};

/// The instructions that a search for a dependency looks at before it gives up.
const MOST_STEPS: u32 = 96;
/// The codes of `VALU_DEP_1` to `VALU_DEP_4`, `TRANS32_DEP_1` to `TRANS32_DEP_3`, and `SALU_CYCLE_1` to `SALU_CYCLE_3`.
const VALU: u16 = 0b1_1110;
const TRANS: u16 = 0b1110_0000;
const SALU: u16 = 0b1110_0000_0000;
/// A scalar result is ready after this many instructions. NOPs do not count, since alignment adds them.
const SALU_REACH: u8 = 4;
const MOST_SKIPPED: usize = 5;
const LONGEST_CLAUSE: usize = 63;

/// How far back a search has come.
#[derive(Clone, Copy, Default)]
struct Behind {
    valu: u8,
    trans: u8,
    all: u8,
}

/// A search for the results that one instruction reads.
struct Search<'s> {
    view: View<'s>,
    reader: usize,
    /// The codes of `s_delay_alu` that are looked for, and those that have been found.
    wanted: u16,
    found: u16,
    steps: u32,
}

impl Search<'_> {
    fn feeds(&self, at: usize) -> bool {
        let writes = self
            .view
            .uses(at)
            .iter()
            .filter(|used| used.tags.has(Tags::WRITTEN));
        let mut reads = self.view.uses(self.reader).iter();
        // Compilers count the old value of a DPP result as read, whether or not a lane keeps it.
        let is_dpp = self.view.kind(self.reader).classes & class::DPP != 0;
        reads.any(|read| {
            (is_dpp || read.tags.has(Tags(Tags::READ.0 | Tags::KEPT.0)))
                && writes.clone().any(|written| read.overlaps(*written))
        })
    }

    /// Looks at the instructions of `block` before `end`, and at those before them.
    fn go(&mut self, block: usize, end: usize, mut behind: Behind) {
        let graph = &self.view.code.graph;
        for at in (graph.range(block).start..end).rev() {
            let left = VALU << behind.valu & VALU
                | TRANS << behind.trans & TRANS
                | if behind.all < SALU_REACH { SALU } else { 0 };
            if self.wanted & left & !self.found == 0 || self.steps == 0 {
                return;
            }
            self.steps -= 1;
            let kind = self.view.kind(at);
            let codes = if kind.classes & class::COUNTED_APART != 0 {
                behind.trans = (behind.trans + 1).min(4);
                16 << behind.trans & TRANS
            } else if kind.classes & class::VALU != 0 {
                behind.valu = (behind.valu + 1).min(5);
                1 << behind.valu & VALU
            } else {
                left & SALU
            };
            behind.all = behind.all.saturating_add(u8::from(!matches!(
                kind.special,
                Special::Delay | Special::Nop
            )));
            if codes & self.wanted != 0 && self.feeds(at) {
                self.found |= codes;
            }
        }
        for edge in graph.predecessors(block) {
            if self.steps > 0 && self.wanted & !self.found != 0 && edge.kind != EdgeKind::Return {
                self.steps -= 1;
                self.go(edge.from, graph.range(edge.from).end, behind);
            }
        }
    }
}

/// Those of the `wanted` codes that name a result which the instruction at `at` reads, and whether the search gave up.
fn dependencies(view: View, at: usize, wanted: u16) -> (u16, bool) {
    let mut search = Search {
        view,
        reader: at,
        wanted,
        found: 0,
        steps: MOST_STEPS,
    };
    search.go(view.code.graph.block_at(at), at, Behind::default());
    (search.found & wanted, search.steps == 0)
}

/// Whether `code` is right for the instruction at `at`, as far as can be told.
fn fits(view: View, at: Option<usize>, code: u16) -> bool {
    let wanted = 1 << code & (VALU | TRANS | SALU);
    wanted == 0 || at.is_some_and(|at| dependencies(view, at, wanted) != (0, false))
}

/// The code for the nearest result that the instruction at `at` reads, or 0.
fn nearest(view: View, at: Option<usize>) -> u16 {
    let (found, _) = at.map_or((0, false), |at| dependencies(view, at, VALU | TRANS | SALU));
    let code = [VALU, TRANS, SALU]
        .into_iter()
        .map(|codes| found & codes)
        .find(|&found| found != 0);
    code.map_or(0, |found| found.trailing_zeros() as u16)
}

/// The instruction that the `s_delay_alu` at `at` reaches after `skipped` others.
fn delayed(view: View, at: usize, skipped: usize) -> Option<usize> {
    let later = (at + 1..view.code.ops.len()).take(4 * MOST_SKIPPED);
    let later = later.take_while(|&at| view.kind(at).special != Special::Delay);
    later
        .filter(|&at| view.kind(at).special != Special::Clause || skipped > 0)
        .nth(skipped)
}

/// Whether the second half of the delay at `at` is off in one of the ways that LLVM's are. It counts
/// a statement of inline assembly as one instruction, and takes `null` for a register.
fn is_compilers_slip(view: View, at: usize, skipped: usize, code: u16) -> bool {
    // After an empty statement, the next delay may come first and replace this one.
    let Some(target) = delayed(view, at, skipped) else {
        return fits(view, delayed(view, at, skipped.saturating_sub(1)), code);
    };
    // Libraries write an access and its wait as one statement.
    let is_inline =
        |at: usize| view.kind(at).is_wait && view.kind(at - 1).classes & class::ACCESS != 0;
    let meant = delayed(view, at, skipped + 1).filter(|&meant| (at + 2..meant).any(is_inline));
    fits(view, meant, code) || view.kind(target).mnemonic == "s_waitcnt_vscnt"
}

/// The operand that the `s_delay_alu` at `at` should have, if it is stale, and the first instruction that it is wrong for.
fn renewed_delay(view: View, at: usize, purpose: Purpose) -> Option<(u16, Option<usize>)> {
    let operand = view.op(at).immediate;
    let (mut first, skipped, mut second) = (
        operand & 15,
        usize::from(operand >> 4 & 7),
        operand >> 7 & 15,
    );
    let target = |skipped| delayed(view, at, skipped);
    let (first_fits, second_fits) = (
        fits(view, target(0), first),
        second == 0
            || fits(view, target(skipped), second)
            || purpose == Purpose::Check && is_compilers_slip(view, at, skipped, second),
    );
    if first_fits && second_fits {
        return None;
    }
    if !first_fits {
        first = nearest(view, target(0));
    }
    let mut skip = skipped;
    if !second_fits {
        // Lines are added more often than removed.
        let others =
            || (skipped + 1..=MOST_SKIPPED).chain((1..skipped.min(MOST_SKIPPED + 1)).rev());
        let moved = others()
            .find(|&skip| fits(view, target(skip), second))
            .map(|skip| (skip, second));
        let mut changed =
            (skipped.max(1)..=MOST_SKIPPED).map(|skip| (skip, nearest(view, target(skip))));
        (skip, second) = moved
            .or_else(|| changed.find(|&(_, code)| code != 0))
            .unwrap_or((0, 0));
    }
    Some((
        first | (skip as u16) << 4 | second << 7,
        target(if first_fits { skipped } else { 0 }),
    ))
}

/// If the span of the `s_clause` at `at` is not one clause: the clauses that it falls into, and the
/// first instruction that does not belong.
fn renewed_clause(view: View, at: usize) -> Option<(Vec<Range<usize>>, Option<usize>)> {
    let graph = &view.code.graph;
    let length = usize::from(view.op(at).immediate & 63) + 1;
    let end = graph
        .range(graph.block_at(at))
        .end
        .min(at + 1 + length.min(LONGEST_CLAUSE));
    let type_of = |at: usize| view.kind(at).classes & class::CLAUSE_TYPES;
    let is_within = |at: usize| view.kind(at).classes & class::WITHIN_CLAUSE != 0;
    // From gfx11 on, the very first instruction gives the type.
    let gives_type = |&at: &usize| view.catalog.target.generation() > 10 || !is_within(at);
    let own = (at + 1..end).find(gives_type).map_or(0, type_of);
    let stranger =
        (at + 1..end).find(|&other| own == 0 || type_of(other) != own && !is_within(other));
    if stranger.is_none() && end == at + 1 + length {
        return None;
    }
    // What an edit has pushed out of the span belonged to it.
    let block_end = graph.range(graph.block_at(at)).end;
    let members = (at + 1..block_end)
        .take(2 * LONGEST_CLAUSE)
        .take_while(|&at| view.kind(at).special != Special::Clause);
    let members: Vec<_> = members.filter(|&at| !is_within(at)).collect();
    let own = members
        .iter()
        .take(length)
        .map(|&at| type_of(at))
        .find(|&own| own != 0);
    let (mut clauses, mut left) = (Vec::new(), length);
    for run in members.chunk_by(|&first, &second| type_of(first) == type_of(second)) {
        if Some(type_of(run[0])) == own
            && (clauses.is_empty() && run[0] < end || view.kind(run[0] - 1).is_wait)
        {
            let run = &run[..run
                .partition_point(|&last| last - run[0] < LONGEST_CLAUSE)
                .min(left)];
            left -= run.len();
            if let [first, .., last] = *run {
                clauses.push(first..last + 1);
            }
        }
    }
    Some((
        clauses,
        stranger.or((end < view.code.ops.len()).then_some(end)),
    ))
}

/// If the span at `at` is stale: the statements that replace it, each with the position that it goes before.
pub fn renewal(view: View, at: usize) -> Option<Vec<(usize, String)>> {
    Some(match view.kind(at).special {
        Special::Delay => {
            let (operand, _) = renewed_delay(view, at, Purpose::Mend)?;
            Vec::from_iter((operand != 0).then(|| (at, format!("s_delay_alu {operand:#x}"))))
        }
        Special::Clause => {
            let breaks = view.op(at).immediate & 0xf00;
            let statement = |span: Range<usize>| {
                (
                    span.start,
                    format!("s_clause {:#x}", breaks | (span.len() as u16 - 1)),
                )
            };
            renewed_clause(view, at)?
                .0
                .into_iter()
                .map(statement)
                .collect()
        }
        _ => return None,
    })
}

/// What is wrong with the span at `at`.
pub fn finding(view: View, at: usize) -> Option<Finding> {
    const RENEW: &str = "`asm --insert-waits` renews it";
    let (finding, culprit, how) = if view.kind(at).special == Special::Delay {
        let (operand, culprit) = renewed_delay(view, at, Purpose::Check)?;
        let target = view.catalog.target;
        let renewed = target
            .assemble(&format!("s_delay_alu {operand:#x}"))
            .ok()
            .filter(|_| operand != 0);
        let help = match renewed.and_then(|encoded| target.decode(encoded.bytes())) {
            Some(renewed) => format!("write `{renewed}`; {RENEW}"),
            None => "remove it, as `asm --insert-waits` does".to_owned(),
        };
        let message = "this delay names a result that the delayed instruction does not read";
        (
            Finding::new(Rule::StaleDelay, at, message, help),
            culprit,
            "this is delayed",
        )
    } else {
        let (_, culprit) = renewed_clause(view, at)?;
        let length = (view.op(at).immediate & 63) + 1;
        let message = format!("the next {length} instructions are not one clause");
        let help =
            format!("a clause is of one type, with no wait, branch or label inside; {RENEW}");
        (
            Finding::new(Rule::StaleClause, at, message, help),
            culprit,
            "the clause ends before this",
        )
    };
    Some(match culprit {
        Some(culprit) => finding.caused_by(culprit, how),
        None => finding,
    })
}
