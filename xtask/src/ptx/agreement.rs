//! `gpuasm check` against ptxas on generated and mutated instructions.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use gpuasm_ptx::ir::{Instruction, Opcode, Target, Version};
use rayon::prelude::*;

use super::generate::Generator;
use super::mutate::{mutate, probes};
use super::verdicts::Setting;

/// Each target with the newest version, and with older ones from around its own time.
const SETTINGS: &[(Target, &[(u8, u8)])] = &[
    (Target::Sm50, &[(6, 0)]),
    (Target::Sm60, &[(9, 5)]),
    (Target::Sm75, &[(6, 3), (7, 4), (9, 5)]),
    (Target::Sm80, &[(7, 0), (7, 8), (9, 5)]),
    (Target::Sm86, &[(7, 1)]),
    (Target::Sm89, &[(8, 1), (8, 7)]),
    (Target::Sm90, &[(7, 8), (9, 5)]),
    (Target::Sm90a, &[(8, 0), (8, 4), (9, 5)]),
    (Target::Sm100, &[(8, 8)]),
    (Target::Sm100a, &[(8, 6), (9, 1), (9, 5)]),
    (Target::Sm103f, &[(9, 0)]),
    (Target::Sm107a, &[(9, 4), (9, 5)]),
    (Target::Sm110a, &[(9, 3)]),
    (Target::Sm120a, &[(8, 7), (9, 5)]),
    (Target::Sm121f, &[(9, 2)]),
];

fn settings() -> Vec<Setting> {
    let settings = SETTINGS.iter().flat_map(|&(target, versions)| {
        versions.iter().map(move |&(major, minor)| Setting {
            version: Version::new(major, minor),
            target,
        })
    });
    settings.collect()
}

/// Gives ptxas only those of `count` instructions that `check` refuses. Few of them get as far as
/// code generation, so this tries many times as many as [`run`] in the same time.
pub fn refusals(count: usize, seed: u64) -> Result<()> {
    let settings = settings();
    let judge = |(setting, lines): (&Setting, BTreeSet<String>)| -> Result<(usize, usize)> {
        let lines: Vec<&str> = lines.iter().map(String::as_str).collect();
        let (refused, reasons): (Vec<&str>, Vec<_>) = (lines.iter().zip(setting.ours(&lines)?))
            .filter(|(_, ours)| !ours.is_empty())
            .unzip();
        let mut wronged = 0;
        for ((line, ours), theirs) in refused.iter().zip(reasons).zip(setting.compiled(&refused)?) {
            if theirs.is_empty() && setting.compiled(&[line])?[0].is_empty() {
                let Setting { version, target } = setting;
                println!(
                    "  only ptxas accepts {version} {target}: {line}\n    {}",
                    ours[0]
                );
                wronged += 1;
            }
        }
        Ok((refused.len(), wronged))
    };
    let cases = cases(count, seed, &settings);
    let counts = settings.par_iter().zip(cases).map(judge);
    let (refused, wronged) = counts.try_reduce(|| (0, 0), |a, b| Ok((a.0 + b.0, a.1 + b.1)))?;
    println!("{count} instructions, seed {seed}: ptxas accepts {wronged} of the {refused} refused");
    ensure!(wronged == 0, "the goal is no refusal of what ptxas accepts");
    Ok(())
}

/// Tries `count` different instructions, a third of them as generated and the rest mutated.
pub fn run(count: usize, seed: u64, shown: usize) -> Result<()> {
    let settings = settings();
    let cases = cases(count, seed, &settings);
    let judge = |(setting, lines): (&Setting, &BTreeSet<String>)| -> Result<Vec<_>> {
        let lines: Vec<&str> = lines.iter().map(String::as_str).collect();
        let mut verdicts: Vec<_> = setting
            .ours(&lines)?
            .into_iter()
            .zip(setting.compiled(&lines)?)
            .collect();
        // In a batch, ptxas can lay an error inside one instruction's expansion on another line.
        for (&line, (ours, theirs)) in lines.iter().zip(&mut verdicts) {
            if ours.is_empty() != theirs.is_empty() {
                *theirs = setting.compiled(&[line])?.concat();
            }
        }
        let describe = |line| format!("{} {}: {line}", setting.version, setting.target);
        Ok(lines.into_iter().map(describe).zip(verdicts).collect())
    };
    let judged = settings
        .par_iter()
        .zip(&cases)
        .map(judge)
        .collect::<Result<Vec<_>>>()?;

    let mut tally: BTreeMap<(bool, bool), Vec<String>> = BTreeMap::new();
    for (case, (ours, theirs)) in judged.into_iter().flatten() {
        let why = ours.first().or(theirs.first()).cloned().unwrap_or_default();
        tally
            .entry((ours.is_empty(), theirs.is_empty()))
            .or_default()
            .push(format!("{case}\n    {why}"));
    }
    let [accepted, refused, missed, wronged] =
        [(true, true), (false, false), (true, false), (false, true)]
            .map(|key| tally.remove(&key).unwrap_or_default());
    wronged
        .iter()
        .for_each(|case| println!("  only ptxas accepts {case}"));
    missed
        .iter()
        .take(shown)
        .for_each(|case| println!("  only ptxas refuses {case}"));
    let share = 100.0 * (accepted.len() + refused.len()) as f64 / count as f64;
    println!(
        "{count} instructions, {} opcodes, seed {seed}: {share:.2}% agree ({} accepted, {} refused); only ptxas refuses {}, only ptxas accepts {}",
        Opcode::ALL.len(),
        accepted.len(),
        refused.len(),
        missed.len(),
        wronged.len()
    );
    ensure!(
        share >= 99.0 && wronged.is_empty(),
        "the goal is 99%, and no refusal of what ptxas accepts"
    );
    Ok(())
}

/// The instructions to try in each setting.
fn cases(count: usize, seed: u64, settings: &[Setting]) -> Vec<BTreeSet<String>> {
    let (mut generator, probes) = (Generator::new(seed, true), probes());
    let forms: Vec<_> = Opcode::ALL
        .iter()
        .flat_map(|&opcode| opcode.forms().iter().map(move |form| (opcode, form)))
        .collect();
    let mut cases = vec![BTreeSet::new(); settings.len()];
    let mut seen = BTreeSet::new();
    for &(opcode, form) in forms.iter().cycle() {
        let mut instruction = generator.instruction(opcode, form, false);
        // Mostly a setting that has the instruction, so that the mutation is what is judged.
        let anywhere = generator.rng.u8(..5) == 0;
        let fitting: Vec<usize> = (0..settings.len())
            .filter(|&index| anywhere || has(settings[index], &instruction))
            .collect();
        let setting = if fitting.is_empty() {
            0
        } else {
            *generator.pick(&fitting)
        };
        if generator.rng.u8(..3) != 0 {
            mutate(&mut generator, &mut instruction, &probes);
        }
        if seen.insert(instruction.to_string()) {
            cases[setting].insert(instruction.to_string());
        }
        if seen.len() == count {
            break;
        }
    }
    cases
}

fn has(Setting { version, target }: Setting, instruction: &Instruction) -> bool {
    let mut gates = instruction
        .opcode
        .gates()
        .iter()
        .filter(|gate| gate.applies(&instruction.modifiers, &instruction.operands));
    gates.all(|gate| {
        gate.first_version(target)
            .is_some_and(|first| first <= version)
    })
}
