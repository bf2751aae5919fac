//! The instructions that stand too near to each other, by `rules/pairs.txt`.

use gpuasm_flow::{ByBlock, Edge, EdgeKind, Forward, solve};

use crate::code::{Exit, View};
use crate::facts::{Tags, Use};
use crate::model::{Pair, Pairs, Relation, Selector, bits, mask_of};
use crate::{Finding, Rule};

/// Of more first instructions than this, the oldest are forgotten. No rule with a distance has as many.
const MOST_OPEN: usize = 256;

/// A first instruction that is still near.
#[derive(Clone, Copy)]
struct Open {
    pairs: u128,
    at: u32,
    op: u32,
    distances: [u8; 3],
}

#[derive(Default)]
struct State(Vec<Open>);

impl Clone for State {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }

    fn clone_from(&mut self, other: &Self) {
        self.0.clone_from(&other.0);
    }
}

/// What is missing before one instruction.
pub struct Gap {
    pub at: usize,
    /// Wait states, and vector instructions.
    missing: [u8; 2],
    /// The pairs whose cure is needed.
    cured: u128,
    /// The pair that lacks most, how much, its first instruction, and the registers that they share.
    worst: (usize, u8, Open, Option<Use>),
}

impl Gap {
    /// The instructions that close it.
    pub fn statements(&self, view: View) -> Vec<String> {
        let catalog = view.catalog;
        let mut cures: Vec<_> = bits(self.cured)
            .filter_map(|pair| Some(catalog.model.pairs.pairs[pair].cure?.as_str()))
            .collect();
        // Scalar instructions first: a vector one may need them itself.
        cures.sort_unstable();
        cures.dedup();
        let source = view
            .uses(self.at)
            .iter()
            .find(|used| used.tags.has(Tags::SRC0));
        let source = source.map(|&used| {
            Use {
                end: used.first + 1,
                ..used
            }
            .name(catalog.target)
        });
        let mut statements: Vec<_> = cures
            .iter()
            .map(|cure| cure.replace("SRC0", source.as_deref().unwrap_or("v0")))
            .collect();
        statements.extend((0..self.missing[1]).map(|_| "v_nop".to_owned()));
        let mut states = self.missing[0].saturating_sub(statements.len() as u8);
        while states > 0 {
            let some = states.min(catalog.longest_nop());
            statements.push(format!("s_nop {}", some - 1));
            states -= some;
        }
        statements
    }

    pub fn finding(&self, view: View) -> Finding {
        let (index, _, open, shared) = self.worst;
        let pair = &view.catalog.model.pairs.pairs[index];
        let (first, second) = (
            view.kind(open.at as usize).mnemonic,
            view.kind(self.at).mnemonic,
        );
        let verb = |used: Option<Use>| match used {
            Some(used) if used.tags.has(Tags::READ) => "reads",
            _ => "writes",
        };
        let subject = match shared {
            Some(used) => format!(
                "`{second}` {} `{}`",
                verb(shared),
                used.name(view.catalog.target)
            ),
            None => format!("`{second}` comes"),
        };
        let (rule, message) = match (pair.cure, pair.distance) {
            (None, [Some(needed), ..] | [_, Some(needed), _]) => {
                let (unit, name) = if pair.distance[0].is_some() {
                    (0, "wait state")
                } else {
                    (1, "vector instruction")
                };
                let count =
                    |count: u8| format!("{count} {name}{}", if count == 1 { "" } else { "s" });
                (
                    Rule::WaitStates,
                    format!(
                        "{subject} {} after `{first}`, and needs {needed}",
                        count(open.distances[unit])
                    ),
                )
            }
            _ => (
                Rule::MissingSeparator,
                format!("{subject} after `{first}`, with nothing between that makes it safe"),
            ),
        };
        let how = match pair.first.operands.filter(|_| shared.is_some()) {
            Some(selector) if selector.wanted.has(Tags::WRITTEN) => "this writes it",
            Some(_) => "this uses it",
            None => "it must keep away from this",
        };
        Finding::mended_by(
            rule,
            self.at,
            message,
            &self.statements(view),
            pair.source.as_str(),
        )
        .caused_by(open.at as usize, how)
    }
}

struct Analysis<'a> {
    view: View<'a>,
    rules: &'a Pairs,
    wanted: u128,
    gaps: ByBlock<Gap>,
}

/// Where the `wanted` pairs stand too near, in the order of the code.
pub fn find(view: View, wanted: u128) -> Vec<Gap> {
    if wanted == 0 {
        return Vec::new();
    }
    let (rules, graph) = (&view.catalog.model.pairs, &view.code.graph);
    let mut analysis = Analysis {
        view,
        rules,
        wanted,
        gaps: ByBlock::new(graph),
    };
    solve(graph, &mut analysis, State::default());
    analysis.gaps.into_list()
}

/// Whether `pair` holds for two instructions of its classes, and if so for which registers of the second.
fn meet(view: View, pair: &Pair, open: &Open, at: usize) -> Option<Option<Use>> {
    let first = view.catalog.op(open.op);
    if pair.apart && open.distances[0] == 0
        || pair.other_opcode && view.catalog.kind(first).mnemonic == view.kind(at).mnemonic
    {
        return None;
    }
    let Some((earlier, later)) = pair.first.operands.zip(pair.second.operands) else {
        let has = |uses: &[Use], operands: Option<Selector>| {
            operands.is_none_or(|selector| uses.iter().any(|used| selector.selects(used.tags)))
        };
        let holds = has(view.catalog.uses(first), pair.first.operands)
            && has(view.uses(at), pair.second.operands);
        return holds.then_some(None);
    };
    for used in view.uses(at).iter().filter(|used| later.selects(used.tags)) {
        let meets = |other: &&Use| {
            let is_same = (other.first, other.end) == (used.first, used.end);
            earlier.selects(other.tags)
                && match pair.relation {
                    Relation::Overlapping => other.overlaps(*used) && !other.is_other_half(*used),
                    Relation::Same => is_same,
                    Relation::Partly => other.overlaps(*used) && !is_same,
                }
        };
        if let Some(&other) = view.catalog.uses(first).iter().find(meets) {
            return Some(Some(used.shared_with(other)));
        }
    }
    None
}

impl Analysis<'_> {
    /// What the instruction at `at` lacks as one of `seconds`, and the pairs that it leads to.
    fn gap(&self, at: usize, seconds: u128, state: &State) -> (Option<Gap>, u128) {
        let (mut gap, mut led) = (None::<Gap>, 0);
        let footprint = self.view.op(at).footprint;
        for open in &state.0 {
            let shares = self.view.catalog.op(open.op).footprint & footprint != 0;
            let candidates = open.pairs
                & seconds
                & if shares {
                    u128::MAX
                } else {
                    self.rules.unmarked
                };
            for index in bits(candidates) {
                let pair = &self.rules.pairs[index];
                let Some(shared) = meet(self.view, pair, open, at) else {
                    continue;
                };
                if pair.leads {
                    led |= 2 << index;
                    continue;
                }
                let gap = gap.get_or_insert(Gap {
                    at,
                    missing: [0; 2],
                    cured: 0,
                    worst: (index, 0, *open, shared),
                });
                if pair.cure.is_some() {
                    gap.cured |= 1 << index;
                    continue;
                }
                let unit = usize::from(pair.distance[0].is_none());
                let missing = pair.distance[unit]
                    .unwrap_or(0)
                    .saturating_sub(open.distances[unit]);
                gap.missing[unit] = gap.missing[unit].max(missing);
                if missing > gap.worst.1 {
                    gap.worst = (index, missing, *open, shared);
                }
            }
        }
        (gap, led)
    }

    #[inline]
    fn advance(&self, steps: [u8; 3], ended: u128, state: &mut State) {
        state.0.retain_mut(|open| {
            open.distances =
                std::array::from_fn(|unit| open.distances[unit].saturating_add(steps[unit]));
            open.pairs &= self.rules.too_near(open.distances) & !ended;
            open.pairs != 0
        });
    }
}

impl Forward for Analysis<'_> {
    type State = State;

    fn run(&mut self, block: usize, state: &mut State) {
        let code = self.view.code;
        let mut gaps = std::mem::take(self.gaps.visit(block));
        for at in code.graph.range(block) {
            let kind = self.view.kind(at);
            let mut opened = kind.first & self.wanted;
            if !state.0.is_empty() {
                if kind.second & self.wanted != 0 {
                    let (gap, led) = self.gap(at, kind.second, state);
                    opened |= led & self.wanted;
                    if let Some(gap) = gap {
                        let cures = || bits(gap.cured).map(|pair| self.rules.pairs[pair].cure);
                        let cured = mask_of(&self.rules.pairs, |pair| {
                            cures().any(|cure| cure == pair.cure)
                        });
                        let states = gap.missing[0].max(gap.missing[1] + u8::from(cured != 0));
                        self.advance([states, gap.missing[1], 0], cured, state);
                        gaps.push(gap);
                    }
                }
                let is_call = code.exit(at, kind) == Some(Exit::Call);
                self.advance(
                    kind.steps,
                    if is_call { u128::MAX } else { kind.ends },
                    state,
                );
            }
            if opened != 0 {
                if state.0.len() >= MOST_OPEN {
                    state.0.remove(0);
                }
                state.0.push(Open {
                    pairs: opened,
                    at: at as u32,
                    op: code.ops[at],
                    distances: [0; 3],
                });
            }
        }
        *self.gaps.visit(block) = gaps;
    }

    fn join(&mut self, edge: &Edge, from: &State, into: &mut State) -> bool {
        let mut has_grown = false;
        for open in from.0.iter().filter(|_| edge.kind != EdgeKind::Resume) {
            let is_full = into.0.len() >= MOST_OPEN;
            match into.0.iter_mut().find(|known| known.op == open.op) {
                Some(known) => {
                    let distances =
                        std::array::from_fn(|unit| known.distances[unit].min(open.distances[unit]));
                    let pairs = known.pairs | open.pairs;
                    if (pairs, distances) != (known.pairs, known.distances) {
                        *known = Open {
                            pairs,
                            distances,
                            ..*open
                        };
                        has_grown = true;
                    }
                }
                None if is_full => {}
                None => {
                    into.0.push(*open);
                    has_grown = true;
                }
            }
        }
        has_grown
    }
}
