//! Turns the control codes that ptxas wrote into a latency model.
//!
//! The shortest distance that ptxas leaves between two accesses is enough. It is also needed if
//! ptxas often stalls for it and for nothing else.

use std::collections::BTreeMap;

use gpuasm_sass::{File, Instruction};
use gpuasm_sass_hazards::Kernel;
use gpuasm_sass_hazards::model::{
    ClassId, Hazard, LONGEST_LATENCY, Model, Port, Role, SHORTEST_LATENCY,
};
use gpuasm_sass_hazards::observe::{Dependence, dependences};
use rustc_hash::FxHashMap;

/// Stalls for one dependence alone that make its distance a need.
pub const PROOFS: u64 = 4;
const SHARED_UNIT_PROOFS: u64 = 100;
/// A stall of this length is never just a unit's rate of issue.
const TELLING_STALL: u8 = 3;
/// The longest gap that is learned between instructions that share no register.
const LONGEST_GAP: usize = 16;
/// The times that a gap must have been seen.
const GAP_PROOFS: u64 = 50;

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

#[derive(Default)]
struct Signals {
    /// The kernels in which it has results, and those of them in which its queue has scoreboards.
    kernels: u64,
    signalling_kernels: u64,
    signalled: bool,
    /// Whether a result was read by the same class with no wait since.
    forwards: bool,
    /// The same, where that result had a scoreboard.
    forwards_signalled: bool,
    stalls: Counts,
}

fn key(dependence: &Dependence) -> Key {
    (
        dependence.hazard,
        dependence.register.file,
        dependence.first.1,
        dependence.second.1,
    )
}

/// A write after a write shows nothing if a read between them kept them apart.
fn is_evidence(dependence: &Dependence) -> bool {
    dependence.certain && !(dependence.hazard == Hazard::Waw && dependence.was_read)
}

/// Calls its argument with every kernel to learn from.
pub type Corpus<'c> = &'c dyn Fn(&mut dyn FnMut(Kernel));

/// The text of the model that `corpus` shows.
pub fn model(corpus: Corpus) -> String {
    let mut text = classes(corpus);
    let model: &'static Model = Box::leak(Box::new(Model::parse(&text)));
    let (mut distances, mut nearest) = (
        FxHashMap::<Key, Counts>::default(),
        FxHashMap::<Key, u32>::default(),
    );
    corpus(&mut |kernel| {
        dependences(&Kernel { model, ..kernel }, |dependence| {
            let near = nearest.entry(key(dependence)).or_insert(u32::MAX);
            *near = dependence.distance.min(*near);
            if is_evidence(dependence) {
                distances.entry(key(dependence)).or_default().0[dependence.distance as usize] += 1;
            }
        });
    });
    let proofs = proofs(corpus, model, &distances);
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for (&(hazard, file, first, second), counts) in &distances {
        let proofs = proofs
            .get(&(hazard, file, first, second))
            .copied()
            .unwrap_or(0);
        rows.entry((hazard, file, first)).or_default().push(Seen {
            second,
            shortest: nearest[&(hazard, file, first, second)] as usize,
            usual: counts.usual(),
            times: counts.0[counts.shortest()],
            proofs,
        });
    }
    write_rows(model, &rows, &mut text);
    text
}

/// Which classes have a variable latency, their least stalls, and the gaps between them.
fn classes(corpus: Corpus) -> String {
    let mut classes = BTreeMap::<ClassId, Signals>::new();
    let mut gaps = FxHashMap::<(ClassId, ClassId), Counts>::default();
    corpus(&mut |kernel| {
        dependences(&kernel, |dependence| {
            let (class, between) = (
                dependence.first.1.class(),
                dependence.first.0 + 1..=dependence.second.0,
            );
            if dependence.certain
                && dependence.hazard == Hazard::Raw
                && class == dependence.second.1.class()
                && !class.class().variable
            {
                let waits = |instruction: &Instruction| {
                    instruction.control().wait != 0 || instruction.mnemonic() == "DEPBAR"
                };
                let (seen, forwards) = (
                    classes.entry(class).or_default(),
                    !kernel.code[between].iter().flatten().any(waits),
                );
                seen.forwards |= forwards;
                seen.forwards_signalled |= forwards
                    && kernel.code[dependence.first.0]
                        .is_some_and(|first| first.control().write.is_some());
            }
        });
        let (mut recent, mut now) = (Vec::<(ClassId, usize)>::new(), 0);
        let (mut present, mut signalling) = (Vec::new(), [false; 256]);
        for instruction in kernel.code.iter().flatten() {
            let (class, control) = (ClassId::of(instruction), instruction.control());
            // Code built with -G drains after each instruction, and shows nothing.
            if control.stall == 0 {
                recent.clear();
                continue;
            }
            let signals = classes.entry(class).or_default();
            signals.stalls.0[usize::from(control.stall)] += 1;
            signals.signalled |= control.write.is_some();
            signalling[usize::from(class.class().results)] |= control.write.is_some();
            if !class.class().variable
                && !present.contains(&class)
                && instruction.registers().any(|used| used.written)
            {
                present.push(class);
            }
            recent.retain(|&(_, issued)| now - issued <= LONGEST_GAP);
            for &(earlier, issued) in &recent {
                gaps.entry((earlier, class)).or_default().0[now - issued] += 1;
            }
            recent.retain(|&(earlier, _)| earlier != class);
            recent.push((class, now));
            now += usize::from(control.stall);
        }
        for class in present {
            let signals = classes.entry(class).or_default();
            signals.kernels += 1;
            signals.signalling_kernels += u64::from(signalling[usize::from(class.class().results)]);
        }
    });
    let mut text = String::from(
        "\n# fixed|variable CLASS LEAST-STALL [forwards] [optional]  # instructions seen\n",
    );
    for (id, seen) in &classes {
        let is_optional = seen.signalled && seen.signalling_kernels < seen.kernels;
        let is_variable = id.class().variable || seen.signalled && !is_optional;
        let kind = if is_variable { "variable" } else { "fixed" };
        let forwards = if seen.forwards_signalled || is_variable && seen.forwards {
            " forwards"
        } else {
            ""
        };
        let optional = if is_optional { " optional" } else { "" };
        let (name, stall, count) = (
            id.class().name,
            seen.stalls.shortest(),
            seen.stalls.0.iter().sum::<u64>(),
        );
        text += &format!("{kind} {name} {stall}{forwards}{optional}  # {count}\n");
    }
    text.push_str("\n# gap FIRST SECOND CYCLES  # times seen\n");
    for ((first, second), counts) in gaps.into_iter().collect::<BTreeMap<_, _>>() {
        let gap = counts.shortest();
        if gap > classes[&first].stalls.shortest()
            && counts.0[gap] >= GAP_PROOFS
            && counts.0[gap] * 4 >= counts.0[gap + 1]
        {
            text += &format!(
                "gap {} {} {gap}  # {}\n",
                first.class().name,
                second.class().name,
                counts.0[gap]
            );
        }
    }
    text
}

/// For each kind of dependence, the kernels in which ptxas stalled for it and for nothing else.
fn proofs(
    corpus: Corpus,
    model: &'static Model,
    distances: &FxHashMap<Key, Counts>,
) -> FxHashMap<Key, u64> {
    let mut proofs = FxHashMap::<Key, u64>::default();
    corpus(&mut |kernel| {
        let kernel = Kernel { model, ..kernel };
        let mut tight = Vec::new();
        dependences(&kernel, |dependence| {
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
            // A result explains a stall better than an overwrite does.
            let best = reasons.iter().map(|reason| reason.hazard).min();
            let reasons = || reasons.iter().filter(|reason| Some(reason.hazard) == best);
            let Some(one) = reasons().find(|reason| is_evidence(reason)) else {
                continue;
            };
            let is_stalled = kernel.code[one.last].is_some_and(|last| {
                ClassId::of(&last).class().stall == 0
                    && last.control().stall >= TELLING_STALL.min(one.distance.max(2) as u8)
            });
            if is_stalled && reasons().all(|other| other.first.0 == one.first.0) {
                proved.extend(reasons().filter(|reason| is_evidence(reason)).map(key));
            }
        }
        proved.sort_unstable();
        proved.dedup();
        proved
            .into_iter()
            .for_each(|key| *proofs.entry(key).or_default() += 1);
    });
    proofs
}

struct Seen {
    second: Port,
    shortest: usize,
    usual: usize,
    times: u64,
    proofs: u64,
}

impl Seen {
    fn is_proved(&self) -> bool {
        self.proofs >= PROOFS
    }
}

fn write_rows(model: &Model, rows: &BTreeMap<(Hazard, File, Port), Vec<Seen>>, text: &mut String) {
    let longest_proved = |row: &[Seen]| {
        row.iter()
            .filter(|seen| seen.is_proved())
            .map(|seen| seen.usual)
            .max()
    };
    let is_matrix = |port: Port, file| port.class().class().matrix && file == File::General;
    text.push_str("\n# HAZARD FILE FIRST SECOND SAFE LEAST  # times seen at the shortest distance, kernels that stall for it\n");
    for (&(hazard, file, first), row) in rows {
        if !model.is_timed(first.class()) && (hazard != Hazard::War || file == File::General) {
            // A scoreboard does the work here, but ptxas may stall as well.
            let mut stalled: Vec<_> = row
                .iter()
                .filter(|seen| hazard == Hazard::Raw && seen.is_proved() && seen.shortest > 2)
                .collect();
            stalled.sort_by_key(|seen| seen.second);
            text.extend(
                stalled
                    .first()
                    .map(|_| format!("raw {} {first} * 0 0\n", file.prefix())),
            );
            text.extend(stalled.iter().map(|seen| {
                format!(
                    "raw {} {first} {} {} 0  # {} {}\n",
                    file.prefix(),
                    seen.second,
                    seen.shortest,
                    seen.times,
                    seen.proofs
                )
            }));
            continue;
        }
        // For a pair that was never seen: more than any result of this kind was seen to need.
        let results = rows.iter().filter(|((kind, other_file, other), _)| {
            (*kind, *other_file) == (Hazard::Raw, file)
                && !is_matrix(*other, file)
                && model.is_timed(other.class())
        });
        let any_result = results
            .filter_map(|(_, row)| longest_proved(row))
            .max()
            .unwrap_or(15);
        let own_result = rows
            .get(&(Hazard::Raw, file, first))
            .and_then(|row| longest_proved(row));
        let default = match (hazard, is_matrix(first, file)) {
            (Hazard::War, true) => longest_proved(row).unwrap_or(0).max(15),
            (Hazard::War, false) => longest_proved(row).unwrap_or(0).clamp(2, 4),
            (_, true) => own_result.map_or(LONGEST_LATENCY.into(), |cycles| cycles + 8),
            (_, false) => own_result
                .map_or(15, |cycles| cycles + 2)
                .min(15)
                .max(any_result)
                .max(own_result.unwrap_or(0)),
        }
        .min(LONGEST_LATENCY.into());

        // Only a read that comes too soon is reported, and on the tensor cores also a write.
        let is_reported = (hazard == Hazard::Raw
            || hazard == Hazard::Waw && is_matrix(first, file))
            && file != File::Barrier;
        let floor = |role: Option<Role>| {
            let is_alike = |seen: &&Seen| {
                if role == Some(Role::Guard) {
                    seen.second.role() == Role::Guard
                } else {
                    true
                }
            };
            let alike = || row.iter().filter(is_alike);
            let shortest = alike()
                .map(|seen| seen.shortest)
                .min()
                .filter(|_| is_reported && alike().any(Seen::is_proved))
                .unwrap_or(0);
            match role {
                Some(Role::Guard) => shortest.saturating_sub(1),
                Some(Role::High | Role::Addend) if !is_matrix(first, file) => shortest.min(2),
                _ if is_matrix(first, file) => shortest / 2,
                _ => row
                    .iter()
                    .filter(|seen| seen.second.role() != Role::High)
                    .map(|seen| seen.shortest)
                    .min()
                    .unwrap_or(0)
                    .min(if shortest == 0 { 0 } else { 4 }),
            }
        };
        // A rare pair that seems far slower than the common ones was stalled for something else.
        let most_proofs = row.iter().map(|seen| seen.proofs).max().unwrap_or(0);
        let common = row
            .iter()
            .filter(|seen| seen.proofs * 10 >= most_proofs)
            .map(|seen| seen.shortest)
            .max();
        let believable = common
            .filter(|_| file == File::General && !is_matrix(first, file))
            .map_or(usize::MAX, |cycles| cycles + 1);
        let is_vector_result = hazard == Hazard::Raw
            && matches!(file, File::General | File::Predicate)
            && !model.is_variable(first.class());
        let floor = |role| {
            floor(role).max(if is_vector_result {
                SHORTEST_LATENCY.into()
            } else {
                0
            })
        };
        let mut line = |second: &str, safe: usize, least: usize, origin: &str| {
            *text += &format!(
                "{} {} {first} {second} {safe} {least}{origin}\n",
                hazard.name(),
                file.prefix()
            );
        };
        for (second, role) in [
            ("*", None),
            ("*.high", Some(Role::High)),
            ("*.addend", Some(Role::Addend)),
            ("*.guard", Some(Role::Guard)),
        ] {
            if role.is_none()
                || floor(role) != floor(None)
                    && (role == Some(Role::Guard))
                        == matches!(file, File::Predicate | File::UniformPredicate)
            {
                line(second, default, floor(role), "");
            }
        }
        let mut row: Vec<&Seen> = row
            .iter()
            .filter(|seen| {
                seen.is_proved() && is_reported
                    || seen.usual < default
                    || seen.proofs > 0 && seen.usual > default && hazard == Hazard::Raw
            })
            .collect();
        row.sort_by_key(|seen| seen.second);
        for seen in row {
            // A stall before a shared unit or a change of flow often has another reason.
            let is_doubtful = file == File::General
                && !is_matrix(first, file)
                && (seen.second.class().class().stall > 0
                    || model.is_variable(seen.second.class()) && seen.proofs < SHARED_UNIT_PROOFS);
            let least = if seen.is_proved() && is_reported && !is_doubtful {
                seen.shortest.min(believable)
            } else {
                floor(Some(seen.second.role())).min(seen.shortest)
            };
            line(
                &seen.second.to_string(),
                seen.usual,
                least,
                &format!("  # {} {}", seen.times, seen.proofs),
            );
        }
    }
}
