//! Learns from ptxas which versions and targets have each instruction.
//!
//! Samples of every form are tried on every target. A gate is a set of features, with the least
//! that any sample having them all needs, so no gate refuses a sample that ptxas takes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::Result;
use gpuasm_ptx::description::{Feature, TargetSet, types};
use gpuasm_ptx::ir::{Instruction, Modifier, Opcode, Operand, SpecialRegister, Target, Version};

use super::generate::{Generator, register};
use super::mutate::vocabulary;
use super::verdicts::Setting;
use crate::product;

const FILE: &str = "crates/ptx/descriptions/learned/availability.txt";
const HEADING: &str = "\
# Written by `cargo xtask ptx learn` from what ptxas 13.5 accepts. Do not edit.
# An instruction with all the features before the colon needs one of the clauses after it.
";
/// Random samples of one form.
const SAMPLES: usize = 400;
/// The most features in one gate.
const FEATURES: usize = 3;
const NEVER: Version = Version::new(u8::MAX, 0);

/// For each of `Target::ALL`, the first version that has something.
type Needs = Vec<Version>;

fn no_needs() -> Needs {
    Target::ALL
        .iter()
        .map(|target| target.first_version())
        .collect()
}

/// Learns `opcodes` and the special registers again, and keeps what is known of the rest.
pub fn run(opcodes: &[Opcode]) -> Result<()> {
    let mut subjects: Vec<(&str, Vec<Instruction>)> = opcodes
        .iter()
        .map(|&opcode| (opcode.name(), samples(opcode)))
        .collect();
    for &special in SpecialRegister::ALL {
        let source = if special.is_vector() {
            special.x()
        } else {
            special.into()
        };
        let read = Instruction::new(
            Opcode::Mov,
            [special.ty().into()],
            [register(special.ty(), 0), source],
        );
        subjects.push((special.name(), vec![read]));
    }
    let lines: Vec<String> = subjects
        .iter()
        .flat_map(|(_, samples)| samples)
        .map(ToString::to_string)
        .collect();
    println!(
        "trying {} instructions on {} targets",
        lines.len(),
        Target::ALL.len()
    );
    // The targets before sm_20 are taken to have what it has.
    let oldest = first_versions(Target::Sm20, &lines)?;
    let versions = |&target: &Target| match target.sm() {
        ..=20 => {
            let as_old = |version| {
                if version == Target::Sm20.first_version() {
                    target.first_version()
                } else {
                    version
                }
            };
            Ok(oldest.iter().copied().map(as_old).collect())
        }
        _ => first_versions(target, &lines),
    };
    let by_target: Vec<Vec<Version>> = Target::ALL.iter().map(versions).collect::<Result<_>>()?;
    let mut needs = (0..lines.len()).map(|index| {
        by_target
            .iter()
            .map(|versions| versions[index])
            .collect::<Needs>()
    });

    let path = product::root().join(FILE);
    let known = fs::read_to_string(&path)?;
    let mut learned: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for line in known.lines().filter(|line| !line.starts_with('#')) {
        learned
            .entry(line.split(' ').next().unwrap_or_default())
            .or_default()
            .push(line.into());
    }
    for (name, samples) in subjects {
        let mut samples: Vec<(Instruction, Needs)> = samples.into_iter().zip(&mut needs).collect();
        let is_valid =
            |(_, needs): &(Instruction, Needs)| needs.iter().any(|&version| version != NEVER);
        if let Some((invalid, _)) = samples.iter().find(|sample| !is_valid(sample)) {
            println!("described, but on no target: {invalid}");
        }
        samples.retain(is_valid);
        learned.insert(
            name,
            gates(&samples)
                .iter()
                .map(|(features, needs)| line(name, features, needs))
                .collect(),
        );
    }
    let text: String = learned
        .into_values()
        .flatten()
        .map(|line| line + "\n")
        .collect();
    Ok(fs::write(path, format!("{HEADING}{text}"))?)
}

fn samples(opcode: Opcode) -> Vec<Instruction> {
    let mut generator = Generator::new(1, false);
    let mut samples = BTreeMap::new();
    for form in opcode.forms() {
        let random: Vec<_> = (0..SAMPLES)
            .map(|_| generator.instruction(opcode, form, false))
            .collect();
        // With each pair of modifiers also seen by itself, no gate blames it for a third's needs.
        let choices = form
            .slots
            .iter()
            .enumerate()
            .flat_map(|(index, slot)| slot.choices.iter().map(move |&choice| (index, choice)));
        let pairs = choices.clone().flat_map(|one| {
            choices
                .clone()
                .filter(move |other| other.0 > one.0)
                .map(move |other| [one, other])
        });
        let least: Vec<_> = pairs
            .filter_map(|pair| generator.least_with(opcode, form, pair))
            .collect();
        // The long operand lists of wgmma are slow to check, and its shapes are all alike.
        let count = if opcode == Opcode::WgmmaMmaAsync {
            40
        } else {
            usize::MAX
        };
        samples.extend(
            random
                .into_iter()
                .chain(least)
                .take(count)
                .map(|sample| (sample.to_string(), sample)),
        );
    }
    samples.into_values().collect()
}

/// The first version in which `target` has each line.
fn first_versions(target: Target, lines: &[String]) -> Result<Vec<Version>> {
    let mut first = vec![NEVER; lines.len()];
    let all: Vec<&str> = lines.iter().map(String::as_str).collect();
    // The lines that the target has or once had, each with the next version worth trying.
    let latest = Setting::latest(target).front_end(&all)?;
    let mut open: Vec<(usize, Version)> = (0..lines.len())
        .filter(|&index| {
            latest[index]
                .iter()
                .all(|message| message.contains("from PTX ISA version"))
        })
        .map(|index| (index, target.first_version()))
        .collect();
    for version in Version::all() {
        let due: Vec<usize> = open
            .extract_if(.., |(_, next)| *next <= version)
            .map(|(index, _)| index)
            .collect();
        let batch: Vec<&str> = due.iter().map(|&index| all[index]).collect();
        for (index, verdict) in due
            .into_iter()
            .zip(Setting { version, target }.front_end(&batch)?)
        {
            let asked = |message: &String| {
                let (major, minor) = message
                    .split_once("requires PTX ISA .version ")?
                    .1
                    .split(' ')
                    .next()?
                    .split_once('.')?;
                Some(Version::new(major.parse().ok()?, minor.parse().ok()?))
            };
            match verdict.is_empty() {
                true => first[index] = version,
                false => open.push((
                    index,
                    verdict.iter().filter_map(asked).max().unwrap_or(version),
                )),
            }
        }
    }
    Ok(first)
}

fn features(sample: &Instruction) -> Vec<Feature> {
    let untyped = sample
        .modifiers
        .iter()
        .filter(|modifier| modifier.as_type().is_none());
    let mut features: Vec<Feature> = untyped.map(|&modifier| Feature::With(modifier)).collect();
    features.extend(
        types(&sample.modifiers)
            .zip(0..)
            .map(|(ty, position)| Feature::Type(position, ty)),
    );
    features.push(Feature::Operands(sample.operands.len()));
    features.extend(match sample.operands.first() {
        Some(Operand::Sink) => Some(Feature::Sink),
        Some(Operand::Pair(_)) => Some(Feature::Pair),
        _ => None,
    });
    features
}

fn exceeds(needs: &Needs, known: &Needs) -> bool {
    needs
        .iter()
        .zip(known)
        .any(|(needed, known)| needed > known)
}

/// Adds gates until every sample's needs follow from them, each time the one that explains most.
fn gates(samples: &[(Instruction, Needs)]) -> Vec<(Vec<Feature>, Needs)> {
    let mut gates = Vec::new();
    let mut known = vec![no_needs(); samples.len()];
    let everything: Vec<usize> = (0..samples.len()).collect();
    let mut by_simplicity = everything.clone();
    by_simplicity.sort_by_key(|&index| samples[index].0.modifiers.len());
    for index in by_simplicity {
        let (sample, needs) = &samples[index];
        while exceeds(needs, &known[index]) {
            let mut search = Search {
                samples,
                known: &known,
                index,
                chosen: Vec::new(),
                best: None,
            };
            search.extend(&features(sample), &everything);
            if search.best.is_none() {
                // As a last resort, what the sample lacks.
                let absent = vocabulary(sample.opcode)
                    .into_iter()
                    .filter(|it| !sample.modifiers.contains(it) && it.as_type().is_none());
                for feature in absent.map(Feature::Without) {
                    search.chosen = vec![feature];
                    search.extend(&features(sample), &search.having(feature, &everything));
                }
            }
            let Some(Gate {
                features,
                needs,
                members,
                ..
            }) = search.best
            else {
                break;
            };
            for member in members {
                known[member]
                    .iter_mut()
                    .zip(&needs)
                    .for_each(|(known, needed)| *known = (*known).max(*needed));
            }
            gates.push((features, needs));
        }
    }
    let unexplained = samples
        .iter()
        .zip(&known)
        .filter(|((_, needs), known)| exceeds(needs, known));
    if let Some(((sample, _), _)) = unexplained.clone().next() {
        println!(
            "{} samples need more than their gates say, such as: {sample}",
            unexplained.count()
        );
    }
    gates
}

struct Gate {
    features: Vec<Feature>,
    needs: Needs,
    /// The samples that it applies to, and how many of them it tells something new about.
    members: Vec<usize>,
    helped: usize,
}

/// The search for the best gate that tells something new about the sample at `index`.
struct Search<'a> {
    samples: &'a [(Instruction, Needs)],
    known: &'a [Needs],
    index: usize,
    chosen: Vec<Feature>,
    best: Option<Gate>,
}

impl Search<'_> {
    fn having(&self, feature: Feature, members: &[usize]) -> Vec<usize> {
        members
            .iter()
            .copied()
            .filter(|&member| {
                let sample = &self.samples[member].0;
                feature.is_in(&sample.modifiers, &sample.operands)
            })
            .collect()
    }

    /// Tries the chosen features, which `members` have, and then each with one more of `others`.
    fn extend(&mut self, others: &[Feature], members: &[usize]) {
        let mut needs = vec![NEVER; Target::ALL.len()];
        for &member in members {
            needs
                .iter_mut()
                .zip(&self.samples[member].1)
                .for_each(|(least, needed)| *least = (*least).min(*needed));
        }
        if exceeds(&needs, &self.known[self.index]) {
            let helped = members
                .iter()
                .filter(|&&member| exceeds(&needs, &self.known[member]))
                .count();
            let rank = |helped, features: &[Feature]| (helped, std::cmp::Reverse(features.len()));
            if self
                .best
                .as_ref()
                .is_none_or(|best| rank(helped, &self.chosen) > rank(best.helped, &best.features))
            {
                self.best = Some(Gate {
                    features: self.chosen.clone(),
                    needs,
                    members: members.to_vec(),
                    helped,
                });
            }
        } else if self.chosen.len() < FEATURES {
            for (position, &feature) in others.iter().enumerate() {
                self.chosen.push(feature);
                self.extend(&others[position + 1..], &self.having(feature, members));
                self.chosen.pop();
            }
        }
    }
}

fn line(name: &str, features: &[Feature], needs: &Needs) -> String {
    let word = |feature: &Feature| match *feature {
        Feature::With(modifier) => format!(" {}", Modifier::name(modifier)),
        Feature::Without(modifier) => format!(" !{}", modifier.name()),
        Feature::Type(position, ty) => format!(" T{position}={}", ty.name()),
        Feature::Operands(count) => format!(" operands={count}"),
        Feature::Sink => " _".into(),
        Feature::Pair => " |".into(),
    };
    let mut clauses = Vec::new();
    let mut covered = TargetSet::default();
    for version in needs
        .iter()
        .copied()
        .filter(|&version| version != NEVER)
        .collect::<BTreeSet<_>>()
    {
        // A target that came later has the feature from its own first version.
        let has =
            |target: &&Target| needs[**target as usize] <= version.max(target.first_version());
        let targets: TargetSet = Target::ALL.iter().filter(has).copied().collect();
        if std::mem::replace(&mut covered, targets) != targets {
            clauses.push(format!("{version} {}", targets.names().join(" ")));
        }
    }
    format!(
        "{name}{} : {}",
        features.iter().map(word).collect::<String>(),
        clauses.join(", ")
    )
}
