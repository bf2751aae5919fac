//! The operations that the counters count, from their issue to the wait that covers them.

mod state;

use gpuasm_flow::{ByBlock, Edge, EdgeKind, Forward, solve};

use self::state::{Pending, State};
use crate::catalog::{Kind, Op};
use crate::code::{Exit, Purpose, View};
use crate::facts::{SETTINGS, Tags, Use};
use crate::model::{Event, Holds, When, bits, class};
use crate::waits::{Counter, Waits};
use crate::{Entry, Finding, Rule};

/// Once a subroutine starts with this many events, further callers are not told apart.
const MOST_TOLD_APART: usize = 1024;

/// Why a wait is needed.
#[derive(Clone, Copy)]
enum Reason {
    Register(Use),
    /// LDS is read while all that was loaded into it is on its way.
    EmptyLds,
    Fence,
}

/// A wait that is missing.
pub struct Gap {
    pub at: usize,
    pub waits: Waits,
    first: (Pending, Reason),
}

impl Gap {
    pub fn finding(&self, view: View) -> Finding {
        let (target, (pending, reason)) = (view.catalog.target, self.first);
        let event = &view.catalog.model.events.events[usize::from(pending.event)];
        let other = view.kind(pending.cause as usize).mnemonic;
        let (rule, message, how) = match reason {
            Reason::Register(used) => {
                let name = used
                    .shared_with(Use {
                        first: pending.first,
                        end: pending.end,
                        ..used
                    })
                    .name(target);
                let verb = if used.tags.has(Tags::READ) {
                    "read"
                } else {
                    "overwritten"
                };
                match event.holds {
                    Holds::Results => (
                        Rule::MissingWait,
                        format!("`{name}` is {verb} before `{other}` has written it"),
                        "writes it",
                    ),
                    _ => (
                        Rule::OperandOverwritten,
                        format!("`{name}` is overwritten before `{other}` has read it"),
                        "reads it",
                    ),
                }
            }
            Reason::EmptyLds => (
                Rule::MissingWait,
                format!("LDS is read before `{other}` has written it"),
                "writes it",
            ),
            Reason::Fence => (
                Rule::UnfinishedAtBarrier,
                format!("`{other}` may not have written LDS when this wave reaches the barrier"),
                "writes it",
            ),
        };
        let order = if event.in_order_with == 0 {
            ", out of order"
        } else {
            ""
        };
        let how = format!(
            "this {how}, and counts on {}{order}",
            event.counter.name(target)
        );
        Finding::mended_by(
            rule,
            self.at,
            message,
            &self.waits.statements(target),
            event.source.as_str(),
        )
        .caused_by(pending.cause as usize, how)
    }
}

/// What stays the same throughout one kernel.
struct Rules<'r> {
    view: View<'r>,
    events: &'r [Event],
    purpose: Purpose,
    /// The events that can happen here.
    possible: u32,
    is_split: bool,
    into_lds: u32,
    /// The stores, if they have a counter of their own. They stay unfinished across calls.
    stores: u32,
}

struct Analysis<'a> {
    rules: Rules<'a>,
    gaps: ByBlock<Gap>,
}

/// The waits that are missing, in the order of the code.
pub fn find(view: View, purpose: Purpose) -> Vec<Gap> {
    let (all, target) = (&view.catalog.model.events, view.catalog.target);
    let (is_split, knows_aperture) = match view.code.entry {
        Entry::Kernel {
            tg_split,
            knows_aperture,
        } => (tg_split, knows_aperture),
        Entry::Unknown => (false, true),
    };
    // gfx8 has only flat instructions for global memory, and its compilers wait as they know the address to be.
    let reaches_lds = match target.generation() {
        8 => purpose == Purpose::Mend && knows_aperture,
        _ => !is_split,
    };
    let rules = Rules {
        view,
        events: &all.events,
        purpose,
        possible: all.such_that(|event| event.needs_lds.is_none_or(|needed| needed == reaches_lds)),
        is_split,
        into_lds: all.named("into-lds"),
        stores: all.such_that(|event| event.counter == Counter::Store),
    };
    let mut entry = State {
        has_lds_data: view.is_function(),
        ..State::default()
    };
    if purpose == Purpose::Mend && view.is_function() {
        let holding = all.such_that(|event| matches!(event.holds, Holds::Results | Holds::Sources));
        rules.start_unknown(holding & rules.possible, SETTINGS, 0, &mut entry);
        rules.start_unknown(rules.stores & all.named("store"), 0, 0, &mut entry);
    }
    let mut analysis = Analysis {
        rules,
        gaps: ByBlock::new(&view.code.graph),
    };
    solve(&view.code.graph, &mut analysis, entry);
    analysis.gaps.into_list()
}

impl Forward for Analysis<'_> {
    type State = State;

    fn run(&mut self, block: usize, state: &mut State) {
        let (rules, gaps) = (&self.rules, self.gaps.visit(block));
        let View { catalog, code } = rules.view;
        let fills_lds = class::LDS_WRITE | class::BARRIER;
        state.has_lds_data |= !code.graph.is_reachable(block);
        for at in code.graph.range(block) {
            let op = catalog.op(code.ops[at]);
            let kind = catalog.kind(op);
            if kind.is_wait {
                rules.wait(kind.waits, state);
            }
            if kind.retires & state.events != 0 {
                state.retire(|pending| kind.retires >> pending.event & 1 != 0);
            }
            let exit = code.exit(at, kind);
            let may_need = op.footprint & state.footprint != 0
                || kind.events != 0
                || kind.fenced[When::Advised as usize] != 0;
            if (may_need || rules.purpose == Purpose::Mend) && state.events != 0 {
                gaps.extend(rules.need(at, op, kind, exit, state));
            }
            if kind.events != 0 {
                rules.start(at, op, kind.events & rules.possible, state);
            }
            state.has_lds_data |= kind.classes & fills_lds != 0;
            if let Some(Exit::Call | Exit::LocalCall) = exit {
                state.retire(|_| true);
                state.has_lds_data = true;
                rules.start_unknown(
                    rules.stores & catalog.model.events.named("store"),
                    0,
                    at,
                    state,
                );
            }
        }
    }

    fn join(&mut self, edge: &Edge, from: &State, into: &mut State) -> bool {
        if edge.kind == EdgeKind::Resume {
            return false;
        }
        let mut has_grown = from.has_lds_data && !into.has_lds_data;
        let is_plain = !matches!(edge.kind, EdgeKind::Call | EdgeKind::Return);
        if into.pending.is_empty() && is_plain {
            has_grown |= !from.pending.is_empty();
            let has_lds_data = into.has_lds_data;
            into.clone_from(from);
            into.has_lds_data |= has_lds_data;
            return has_grown;
        }
        into.has_lds_data |= from.has_lds_data;
        if is_plain {
            return into.merge(from) || has_grown;
        }
        let (mut rest, has_room) = (&from.pending[..], into.pending.len() < MOST_TOLD_APART);
        while let Some(&Pending { resumes_at, .. }) = rest.first() {
            let (group, later) =
                rest.split_at(rest.partition_point(|pending| pending.resumes_at == resumes_at));
            rest = later;
            if let Some(resumes_at) = self.across(edge, resumes_at as usize, has_room) {
                for &pending in group {
                    has_grown |= into.add(Pending {
                        resumes_at: resumes_at as u32,
                        ..pending
                    });
                }
            }
        }
        has_grown
    }
}

impl Analysis<'_> {
    /// What becomes of [`Pending::resumes_at`] along `edge`. An event goes back only to the caller that it came from.
    fn across(&self, edge: &Edge, own: usize, has_room: bool) -> Option<usize> {
        let graph = &self.rules.view.code.graph;
        match edge.kind {
            EdgeKind::Call if own == 0 && has_room => Some(edge.from + 1),
            EdgeKind::Return if own == edge.to => Some(0),
            EdgeKind::Return if own != 0 && graph.range(edge.from).is_empty() => {
                let mut entries = graph.predecessors(own.min(graph.block_count() - 1)).iter();
                entries.all(|entry| entry.from != edge.from).then_some(own)
            }
            _ => Some(own),
        }
    }
}

impl Rules<'_> {
    #[inline]
    fn event(&self, pending: &Pending) -> &Event {
        &self.events[usize::from(pending.event)]
    }

    /// An event that is followed by `count` others of its order has ended once no more than `count` are left.
    fn wait(&self, mut waits: Waits, state: &mut State) {
        if state.pending.is_empty() {
            return;
        }
        if let Some(count) = waits.get(Counter::Load) {
            state.has_lds_data |= state.events & self.into_lds != 0
                && count < Counter::Load.most(self.view.catalog.target);
            // A load that has ended has had its address translated.
            if state.events & self.stores == 0 {
                waits.add(Counter::X, count);
            }
        }
        state.retire(|pending| {
            let event = self.event(pending);
            let is_translation = event.counter == Counter::X && event.in_order_with == 0;
            waits
                .get(event.counter)
                .is_some_and(|count| pending.younger >= count && (!is_translation || count == 0))
        });
    }

    fn start_unknown(&self, events: u32, end: u16, at: usize, state: &mut State) {
        for event in bits(events) {
            state.add(Pending {
                event: event as u8,
                first: 0,
                end,
                younger: 0,
                cause: at as u32,
                resumes_at: 0,
            });
        }
    }

    fn start(&self, at: usize, op: &Op, events: u32, state: &mut State) {
        let aged = bits(events).fold(0, |aged, event| aged | self.events[event].in_order_with);
        if aged & state.events != 0 {
            for pending in &mut state.pending {
                pending.younger = (pending.younger + (aged >> pending.event & 1) as u8).min(64);
            }
        }
        for index in bits(events) {
            let event = &self.events[index];
            let holds = |used: &&Use| match event.holds {
                Holds::Nothing => false,
                Holds::Results => used.tags.has(Tags::WRITTEN),
                Holds::Sources => {
                    used.tags.has(Tags::READ) && used.tags.has(Tags(Tags::VECTOR.0 | Tags::EXEC.0))
                }
                Holds::Addresses => used.tags.has(Tags::READ),
            };
            let mut held = self
                .view
                .catalog
                .uses(op)
                .iter()
                .filter(holds)
                .map(|used| (used.first, used.end));
            for (first, end) in [held.next().unwrap_or_default()].into_iter().chain(held) {
                state.add(Pending {
                    event: index as u8,
                    first,
                    end,
                    younger: 0,
                    cause: at as u32,
                    resumes_at: 0,
                });
            }
            // The hardware holds back an export until the counter has room for it.
            if event.counter == Counter::Export {
                let most = event.counter.most(self.view.catalog.target);
                state.retire(|pending| {
                    self.event(pending).counter == event.counter && pending.younger >= most
                });
            }
        }
    }

    /// The events that must be over before an instruction, whatever registers they hold.
    fn fenced(&self, at: usize, kind: &Kind, exit: Option<Exit>) -> u32 {
        let events = &self.view.catalog.model.events;
        let mut fenced = kind.fenced[When::Always as usize] | kind.fenced[When::Advised as usize];
        if at == 0 || !self.view.kind(at - 1).is_wait {
            fenced |= kind.fenced[When::UnlessWritten as usize];
        }
        if self.is_split {
            fenced |= kind.fenced[When::IfSplit as usize];
        }
        if kind.classes & class::INDEXED != 0 {
            fenced |= events.such_that(|event| event.holds == Holds::Results);
        }
        if exit.is_some_and(|exit| exit != Exit::Call) {
            let outlasts = |counter| {
                matches!(
                    counter,
                    Counter::Store | Counter::X | Counter::Async | Counter::Tensor
                )
            };
            fenced |=
                events.such_that(|event| !outlasts(event.counter)) & !events.named("invalidate");
        }
        fenced
    }

    /// The wait that the instruction at `at` lacks. Unless that is only advised, `state` is then as if it were there.
    fn need(
        &self,
        at: usize,
        op: &Op,
        kind: &Kind,
        exit: Option<Exit>,
        state: &mut State,
    ) -> Option<Gap> {
        let catalog = self.view.catalog;
        let (fenced, why) = match self.purpose {
            Purpose::Mend => (self.fenced(at, kind, exit), Reason::Fence),
            Purpose::Check if kind.classes & class::LDS_READ != 0 && !state.has_lds_data => {
                (self.into_lds, Reason::EmptyLds)
            }
            Purpose::Check => (kind.fenced[When::Advised as usize], Reason::Fence),
        };
        if op.footprint & state.footprint == 0 && fenced & state.events == 0 {
            return None;
        }
        let overwrites = bits(kind.events & self.possible)
            .filter(|&event| self.events[event].holds != Holds::Nothing);
        let overwrites = overwrites.fold(0, |events, event| events | self.events[event].overwrites);
        let (mut waits, mut first, mut implied) = (Waits::NONE, None, None);
        for pending in &state.pending {
            let event = self.event(pending);
            let may_overwrite = overwrites >> pending.event & 1 != 0;
            let clashes = |used: &&Use| {
                used.first < pending.end
                    && pending.first < used.end
                    && match event.holds {
                        Holds::Results => used.tags.has(Tags::READ) || !may_overwrite,
                        _ => used.tags.has(Tags::WRITTEN),
                    }
            };
            let reason = match catalog
                .uses(op)
                .iter()
                .filter(clashes)
                .max_by_key(|used| used.tags.has(Tags::READ))
            {
                // Addresses are translated in order.
                Some(_) if may_overwrite && event.holds == Holds::Addresses => {
                    implied = Some(pending.younger.min(implied.unwrap_or(u8::MAX)));
                    continue;
                }
                Some(&used) => Reason::Register(used),
                None if fenced >> pending.event & 1 != 0 => why,
                None => continue,
            };
            // The manuals allow no count but 0 while a counter has events of several orders.
            let is_mixed = bits(state.events & !event.in_order_with)
                .any(|other| self.events[other].counter == event.counter);
            let count = if is_mixed {
                0
            } else {
                pending.younger.min(event.counter.most(catalog.target) - 1)
            };
            let says_more = first.is_none() || event.holds != Holds::Addresses;
            if says_more && waits.get(event.counter).is_none_or(|known| count < known) {
                first = Some((*pending, reason));
            }
            waits.add(event.counter, count);
        }
        if let Some(count) = implied {
            state.retire(|pending| {
                self.event(pending).counter == Counter::X && pending.younger >= count
            });
        }
        let first = first?;
        // LLVM's release names both counters in its one instruction, which costs nothing if LDS is idle.
        let is_release = self.purpose == Purpose::Mend && kind.classes & class::BARRIER != 0;
        let is_idle = || bits(state.events).all(|event| self.events[event].counter != Counter::Ds);
        if is_release
            && catalog.target.generation() < 12
            && waits.get(Counter::Load).is_some()
            && is_idle()
        {
            waits.add(Counter::Ds, 0);
        }
        if self.purpose == Purpose::Mend || !matches!(first.1, Reason::Fence) {
            self.wait(waits, state);
        }
        Some(Gap { at, waits, first })
    }
}
