//! The work of `cargo xtask conformance amd-hazards` and `amd-roles`, as a program of its own so
//! that xtask need not be rebuilt for it. Its arguments are a task and what that needs.

mod faults;
mod roles;
mod source;
mod strip;

use std::collections::BTreeMap;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use gpuasm_hsaco::{Checkers, CodeObject, bundle, is_code_object};
use rayon::prelude::*;

use crate::source::Source;

/// The share of planted faults that must be found.
const FOUND: f64 = 0.99;
/// The most waits to insert for each that the compiler wrote.
const MOST_WAITS: f64 = 1.1;
/// For each code object. The small ones have the matrix instructions.
const FEWEST_FAULTS: usize = 30;
const SHOWN: usize = 12;

/// What has been counted for one processor.
#[derive(Default)]
struct Tally {
    instructions: usize,
    findings: usize,
    stripped: strip::Tally,
}

/// A code object that was chosen for editing.
struct Chosen {
    name: String,
    bytes: Vec<u8>,
}

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match &arguments[..] {
        [task, oracle, folder] if task == "roles" => roles::run(oracle, folder),
        [task, faults, megabytes, paths @ ..] if task == "hazards" => {
            hazards(faults.parse()?, megabytes.parse()?, paths)
        }
        _ => bail!("run this through `cargo xtask`"),
    }
}

/// Checks the code objects and libraries at `paths`. For each target of each, `megabytes` of code
/// objects are also stripped of their waits, and get their share of `faults`.
fn hazards(faults: usize, megabytes: f64, paths: &[String]) -> Result<()> {
    let (mut tallies, mut failures) = (BTreeMap::new(), Vec::new());
    let mut chosen = Vec::new();
    for path in paths {
        chosen.extend(
            check(path, megabytes * 1e6, &mut tallies, &mut failures).context(path.clone())?,
        );
    }

    let all_bytes: usize = chosen.iter().map(|object| object.bytes.len()).sum();
    let results = chosen
        .par_iter()
        .enumerate()
        .map(|(seed, Chosen { name, bytes })| {
            let source = Source::of(bytes).context(name.clone())?;
            let share = (faults * bytes.len())
                .div_ceil(all_bytes)
                .max(FEWEST_FAULTS);
            let planted = faults::plant(&source, share, seed as u64).context(name.clone())?;
            Ok((
                name,
                source.target,
                planted,
                strip::run(&source).context(name.clone())?,
            ))
        });
    let mut kinds = BTreeMap::<_, (usize, usize)>::new();
    for (name, target, planted, (stripped, wrong)) in results.collect::<Result<Vec<_>>>()? {
        for fault in planted {
            let (all, found) = kinds.entry(fault.kind).or_default();
            (*all, *found) = (*all + 1, *found + usize::from(fault.missed.is_none()));
            if let Some(missed) = fault.missed.filter(|_| *all - *found <= 2) {
                println!("not found in {name}: {}: {missed}", fault.kind);
            }
        }
        tallies
            .entry(target.chip().name)
            .or_default()
            .stripped
            .add(&stripped);
        failures.extend(wrong.into_iter().map(|wrong| format!("{name}: {wrong}")));
    }

    println!(
        "target    instructions findings | waits: compiler inserted ratio | barriers weaker | NOPs: compiler inserted"
    );
    for (
        name,
        Tally {
            instructions,
            findings,
            stripped,
        },
    ) in &tallies
    {
        let strip::Tally {
            waits,
            barriers,
            weaker,
            states,
        } = stripped;
        let ratio = waits[1] as f64 / waits[0].max(1) as f64;
        println!(
            "{name:<15} {instructions:>9} {findings:>5} | {:>14} {:>8} {ratio:>6.3} | {barriers:>8} {weaker:>6} | {:>14} {:>8}",
            waits[0], waits[1], states[0], states[1]
        );
        failures.extend(
            (ratio > MOST_WAITS)
                .then(|| format!("{name} has {ratio:.3} times the compiler's waits")),
        );
    }
    for (kind, (all, found)) in &kinds {
        println!("{found:>6} of {all:>6} found: {kind}");
    }
    let (all, found) = kinds
        .values()
        .fold((0, 0), |sum, kind| (sum.0 + kind.0, sum.1 + kind.1));
    println!("{found:>6} of {all:>6} planted faults found");
    failures
        .iter()
        .take(SHOWN)
        .for_each(|failure| println!("{failure}"));
    ensure!(
        all >= faults,
        "only {all} of {faults} faults could be planted"
    );
    ensure!(
        found as f64 >= FOUND * all as f64,
        "too few faults were found"
    );
    ensure!(failures.is_empty(), "{} failures", failures.len());
    Ok(())
}

/// Checks every code object in a file. Returns some of them: for each target, those that fit into `budget` bytes.
fn check(
    path: &str,
    budget: f64,
    tallies: &mut BTreeMap<&'static str, Tally>,
    failures: &mut Vec<String>,
) -> Result<Vec<Chosen>> {
    let (file, mut checkers) = (fs::read(path)?, Checkers::default());
    let (mut chosen, mut taken) = (Vec::new(), BTreeMap::<_, usize>::new());
    let mut look = |bytes: &[u8], odds: f64| {
        let object = CodeObject::parse(bytes)?;
        let name = format!("{path}, {}", object.target());
        let tally = tallies.entry(object.target().chip().name).or_default();
        for function in object.functions()? {
            let kernel = checkers
                .read(&function)
                .context("its target is not known")?;
            tally.instructions += kernel.offsets().len();
            for finding in function
                .check(&kernel)
                .iter()
                .filter(|finding| !finding.rule.is_advice())
            {
                tally.findings += 1;
                let offset = kernel.offsets().get(finding.at).unwrap_or(&0);
                failures.push(format!(
                    "{name}: {}+{offset:#x}: {}",
                    function.name.escape_ascii(),
                    finding.message
                ));
            }
        }
        let taken = taken.entry(object.target().id()).or_default();
        if (*taken + bytes.len()) as f64 <= budget * odds {
            *taken += bytes.len();
            chosen.push(Chosen {
                name,
                bytes: bytes.to_vec(),
            });
        }
        anyhow::Ok(())
    };
    if is_code_object(&file) {
        look(&file, 1.0)?;
    } else {
        // The budget opens bit by bit, so that the sample is spread over the library.
        let bundles = bundle::find(&file)?;
        for (index, bundle) in bundles.iter().enumerate() {
            let share = (index + 1) as f64 / bundles.len() as f64;
            bundle
                .unpack()?
                .code_objects()
                .try_for_each(|bytes| look(bytes, share))?;
        }
    }
    Ok(chosen)
}
