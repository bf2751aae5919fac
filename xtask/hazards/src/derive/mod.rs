//! Turns the control codes that ptxas wrote into a latency model.
//!
//! The shortest distance that ptxas leaves between two accesses is enough. It is also needed if
//! ptxas often stalls for it and for nothing else.

mod classes;
mod rows;

use std::collections::BTreeMap;

use anyhow::Result;
use gpuasm_sass::File;
use gpuasm_sass_hazards::Kernel;
use gpuasm_sass_hazards::model::{ClassId, Hazard, LONGEST_LATENCY, Model, Port};
use gpuasm_sass_hazards::observe::{Dependence, dependences};
use rustc_hash::FxHashMap;

use rows::Seen;

/// Stalls for one dependence alone that make its distance a need.
pub const PROOFS: u64 = 4;
/// A stall of this length is never just a unit's rate of issue.
const TELLING_STALL: u8 = 3;
/// Outside the tensor cores, few results but predicates take longer than this.
const LONG_STALL: u32 = 10;
/// How often each distance was seen.
#[derive(Clone)]
struct Counts([u64; LONGEST_LATENCY as usize]);

impl Default for Counts {
    fn default() -> Self {
        Self([0; _])
    }
}

impl Counts {
    fn shortest(&self) -> usize {
        self.0
            .iter()
            .position(|&count| count > 0)
            .unwrap_or(self.0.len())
    }

    /// The most common distance, or 0 if none is common.
    fn habit(&self) -> usize {
        let common = (0..self.0.len()).filter(|&distance| self.0[distance] >= PROOFS);
        common.max_by_key(|&distance| self.0[distance]).unwrap_or(0)
    }

    /// The shortest distance that is not rare beside the next. A rare one may hold for one operand only.
    fn usual(&self) -> usize {
        let shortest = self.shortest();
        let is_rare = self
            .0
            .get(shortest + 1)
            .is_some_and(|&next| self.0[shortest] * 100 < next);
        shortest + usize::from(is_rare)
    }
}

type Key = (Hazard, File, Port, Port);

fn key(dependence: &Dependence) -> Key {
    (
        dependence.hazard,
        dependence.register.file,
        dependence.first.1,
        dependence.second.1,
    )
}

/// A write after a write shows nothing if a read between them kept them apart. Nor does a distance
/// with a wait in it, as ptxas may count on the time that the wait takes.
fn is_evidence(kernel: &Kernel, dependence: &Dependence) -> bool {
    let waits = || {
        let between = &kernel.code[dependence.first.0 + 1..=dependence.second.0];
        let mut between = between.iter().flatten();
        between.any(|instruction| instruction.control().wait != 0)
    };
    let is_signalled = || {
        kernel.code[dependence.first.0]
            .is_some_and(|first| first.control().write.or(first.control().read).is_some())
    };
    dependence.certain
        && !(dependence.hazard == Hazard::Waw && dependence.was_read)
        && (!waits() || is_signalled())
}

/// The text of the model that `corpus` shows for target `sm`. `rest` visits more kernels, which
/// only keep their distances from being reported.
pub fn model(
    sm: u32,
    corpus: &mut [Kernel],
    rest: impl Fn(&mut dyn FnMut(Kernel)) -> Result<()>,
) -> Result<String> {
    let mut text = classes::text(corpus);
    let model: &'static Model = Box::leak(Box::new(Model::parse(&text)));
    corpus.iter_mut().for_each(|kernel| kernel.model = model);
    let (mut distances, mut nearest) = (
        FxHashMap::<Key, Counts>::default(),
        FxHashMap::<Key, u32>::default(),
    );
    let mut adjacent = FxHashMap::<Key, Counts>::default();
    for kernel in &*corpus {
        let mut neighbours = Vec::new();
        dependences(kernel, |dependence| {
            let near = nearest.entry(key(dependence)).or_insert(u32::MAX);
            *near = dependence.distance.min(*near);
            if is_evidence(kernel, dependence) {
                let is_next = dependence.first.0 + 1 == dependence.second.0;
                neighbours
                    .extend((is_next && dependence.hazard == Hazard::Raw).then_some(*dependence));
                distances.entry(key(dependence)).or_default().0[dependence.distance as usize] += 1;
            }
        });
        for own in neighbours.chunk_by(|one, other| one.first.0 == other.first.0) {
            if own.iter().all(|other| key(other) == key(&own[0])) {
                adjacent.entry(key(&own[0])).or_default().0[own[0].distance as usize] += 1;
            }
        }
    }
    rest(&mut |kernel| {
        dependences(&Kernel { model, ..kernel }, |dependence| {
            let near = nearest.entry(key(dependence)).or_insert(u32::MAX);
            *near = dependence.distance.min(*near);
        })
    })?;
    let proofs = proofs(corpus, &distances);
    let mut rows = BTreeMap::<_, Vec<Seen>>::new();
    for (&(hazard, file, first, second), &shortest) in &nearest {
        let counts = distances
            .remove(&(hazard, file, first, second))
            .unwrap_or_default();
        let proofs = proofs
            .get(&(hazard, file, first, second))
            .copied()
            .unwrap_or(0);
        rows.entry((hazard, file, first)).or_default().push(Seen {
            second,
            shortest: shortest as usize,
            usual: counts.usual(),
            habit: adjacent
                .get(&(hazard, file, first, second))
                .map_or(0, Counts::habit),
            times: counts.0.get(counts.shortest()).copied().unwrap_or(0),
            proofs,
            published: published(sm, (hazard, file, first, second)),
        });
    }
    // A row of which nothing is certain is left to the defaults.
    rows.retain(|_, row| row.iter().any(|seen| seen.times > 0));
    rows::write(model, &rows, &mut text);
    Ok(text)
}

/// The cycles that others have measured on the hardware, and who.
fn published(sm: u32, (hazard, file, first, second): Key) -> Option<(usize, &'static str)> {
    let wanted = format!(
        "sm_{sm} {} {} {first} {second} ",
        hazard.name(),
        file.prefix()
    );
    let lines = include_str!("../../published.txt").lines();
    lines
        .filter_map(|line| line.strip_prefix(&wanted))
        .find_map(|rest| {
            let (cycles, source) = rest.split_once(' ')?;
            Some((cycles.parse().ok()?, source))
        })
}

/// For each kind of dependence, the kernels in which ptxas stalled for it and for nothing else.
fn proofs(corpus: &[Kernel], distances: &FxHashMap<Key, Counts>) -> FxHashMap<Key, u64> {
    let mut proofs = FxHashMap::<Key, u64>::default();
    for kernel in corpus {
        let mut tight = Vec::new();
        dependences(kernel, |dependence| {
            if distances
                .get(&key(dependence))
                .is_some_and(|counts| dependence.distance as usize <= counts.usual())
            {
                tight.push(*dependence);
            }
        });
        tight.sort_by_key(|dependence| dependence.second.0);
        let mut proved = Vec::new();
        for reasons in tight.chunk_by(|one, other| one.second.0 == other.second.0) {
            // A result explains a stall better than an overwrite does, and a predicate a long one.
            let rank = |reason: &Dependence| {
                (
                    reason.hazard,
                    reason.distance > LONG_STALL && reason.register.file == File::General,
                )
            };
            let best = reasons.iter().map(rank).min();
            let reasons = || reasons.iter().filter(|reason| Some(rank(reason)) == best);
            let Some(one) = reasons().find(|reason| is_evidence(kernel, reason)) else {
                continue;
            };
            let is_stalled = kernel.code[one.last].is_some_and(|last| {
                ClassId::of(&last).class().stall == 0
                    && last.control().stall >= TELLING_STALL.min(one.distance.max(2) as u8)
            });
            if is_stalled && reasons().all(|other| other.first.0 == one.first.0) {
                proved.extend(
                    reasons()
                        .filter(|reason| is_evidence(kernel, reason))
                        .map(key),
                );
            }
        }
        proved.sort_unstable();
        proved.dedup();
        proved
            .into_iter()
            .for_each(|key| *proofs.entry(key).or_default() += 1);
    }
    proofs
}
