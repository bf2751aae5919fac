//! The checker and the scheduler on code that is known to be right.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpuasm_sass::Instruction;
use gpuasm_sass_hazards::{Finding, Kernel};
use rayon::prelude::*;

use crate::{each_kernel, faults, is_for_learning};

const LEAST_FOUND: f64 = 0.99;
const MOST_STALLS: f64 = 1.05;
/// Places that are tried for each fault, and failures that are shown.
const TRIES: usize = 60;
const SHOWN: usize = 40;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Count {
    Instructions,
    Findings,
    /// Those of the two above that are in kernels which the model cannot have learned from.
    UnseenInstructions,
    UnseenFindings,
    Planted {
        is_straight: bool,
    },
    Found {
        is_straight: bool,
    },
    /// In libraries, or else in PTX that was compiled for the test.
    WrittenStalls {
        is_library: bool,
    },
    ComputedStalls {
        is_library: bool,
    },
    ComputedFindings,
}

#[derive(Default)]
struct Tally {
    counts: BTreeMap<(u32, Count), u64>,
    failures: Vec<String>,
}

impl Tally {
    fn add(&mut self, kernel: &Kernel, count: Count, amount: usize) {
        *self.counts.entry((kernel.target.sm(), count)).or_default() += amount as u64;
    }

    fn fail(&mut self, place: &str, what: &str, kernel: &Kernel, findings: &[Finding]) {
        self.failures.extend(findings.first().map(|finding| {
            format!(
                "{place} at {:#x}{what}: {}",
                kernel.address(finding.at),
                finding.message
            )
        }));
    }

    fn check(&mut self, place: &str, kernel: &Kernel, is_unseen: bool) -> bool {
        let findings = kernel.check();
        self.add(kernel, Count::Instructions, kernel.code.len());
        self.add(kernel, Count::Findings, findings.len());
        if is_unseen {
            self.add(kernel, Count::UnseenInstructions, kernel.code.len());
            self.add(kernel, Count::UnseenFindings, findings.len());
        }
        self.fail(place, "", kernel, &findings);
        findings.is_empty()
    }

    fn plant(&mut self, place: &str, kernel: &mut Kernel, count: usize) {
        let (graph, mut rng) = (kernel.graph(), Rng::with_seed(kernel.code.len() as u64));
        for number in 0..count {
            let fault = (0..TRIES).find_map(|_| match rng.usize(..kernel.code.len()) {
                at if number % 2 == 0 => faults::missing_wait(kernel, &graph, at, &mut rng),
                at => faults::short_stall(kernel, at),
            });
            let Some(fault) = fault else { continue };
            let original = kernel.code[fault.changed];
            kernel.code[fault.changed] =
                original.and_then(|instruction| instruction.with_control(fault.control));
            let is_found = kernel
                .check()
                .iter()
                .any(|finding| finding.at == fault.victim);
            kernel.code[fault.changed] = original;
            self.add(
                kernel,
                Count::Planted {
                    is_straight: fault.is_straight,
                },
                1,
            );
            self.add(
                kernel,
                Count::Found {
                    is_straight: fault.is_straight,
                },
                is_found.into(),
            );
            if !is_found {
                self.failures.push(format!(
                    "{place} at {:#x}: missed {} on {} before {}",
                    kernel.address(fault.changed),
                    fault.control,
                    kernel.code[fault.changed].map_or("", |changed| changed.mnemonic()),
                    kernel.code[fault.victim].map_or("", |victim| victim.mnemonic())
                ));
            }
        }
    }

    fn schedule(&mut self, place: &str, mut kernel: Kernel, is_library: bool) {
        let stall = |instruction: &Instruction| usize::from(instruction.control().stall);
        let written: usize = kernel.code.iter().flatten().map(stall).sum();
        let padding = kernel.schedule(&vec![true; kernel.code.len()]);
        // Code built with -G has no stalls to compare with.
        if written > 0 {
            self.add(&kernel, Count::WrittenStalls { is_library }, written);
            self.add(
                &kernel,
                Count::ComputedStalls { is_library },
                kernel
                    .code
                    .iter()
                    .flatten()
                    .chain(padding.iter().map(|nop| &nop.instruction))
                    .map(stall)
                    .sum(),
            );
        }
        // The padding is not in this code, so what it is there for is no finding.
        let mut findings = kernel.check();
        findings.retain(|finding| {
            !finding
                .cause
                .as_ref()
                .is_some_and(|cause| padding.iter().any(|nop| nop.after == cause.0))
        });
        self.add(&kernel, Count::ComputedFindings, findings.len());
        self.fail(place, ", with computed codes", &kernel, &findings);
    }
}

/// Checks every kernel, and gives one in `stride` up to `faults` faults. Four times as many, and all
/// after a `--`, are scheduled anew.
pub fn run(paths: &[String], faults: usize, stride: usize) -> Result<()> {
    let sampled = paths.iter().take_while(|&path| path != "--").count();
    let tallies = paths
        .par_iter()
        .enumerate()
        .filter(|&(number, _)| number != sampled)
        .map(|(number, path)| {
            let mut tally = Tally::default();
            each_kernel(path, |index, name, decode| {
                let (place, mut kernel) = (format!("{path} {}", name.escape_ascii()), decode());
                if tally.check(&place, &kernel, !is_for_learning(name))
                    && ((number + index) % stride.div_ceil(4) == 0 || number > sampled)
                    && kernel.framing.has_control_codes()
                    && !kernel.code.is_empty()
                {
                    if (number + index) % stride == 0 {
                        tally.plant(&place, &mut kernel, faults);
                    }
                    tally.schedule(&place, kernel, number < sampled);
                }
            })?;
            Ok(tally)
        });
    let mut all = Tally::default();
    for tally in tallies.collect::<Result<Vec<_>>>()? {
        tally
            .counts
            .into_iter()
            .for_each(|(key, count)| *all.counts.entry(key).or_default() += count);
        all.failures.extend(tally.failures);
    }
    for failure in all
        .failures
        .iter()
        .step_by(all.failures.len().div_ceil(SHOWN).max(1))
    {
        println!("  {failure}");
    }

    let mut worst_ratio = 0.0f64;
    for (&(sm, _), instructions) in all
        .counts
        .iter()
        .filter(|(key, _)| key.1 == Count::Instructions)
    {
        let of = |count| all.counts.get(&(sm, count)).copied().unwrap_or(0);
        print!(
            "sm_{sm}: {} findings in {instructions} instructions",
            of(Count::Findings)
        );
        print!(", {} with computed codes", of(Count::ComputedFindings));
        for (is_library, place) in [(true, "libraries"), (false, "compiled PTX")] {
            let written = of(Count::WrittenStalls { is_library });
            if written > 0 {
                let ratio = of(Count::ComputedStalls { is_library }) as f64 / written as f64;
                worst_ratio = worst_ratio.max(ratio);
                print!("; {ratio:.3} times the {written} stall cycles in {place}");
            }
        }
        println!();
    }
    let total = |count| {
        all.counts
            .iter()
            .filter(|(key, _)| key.1 == count)
            .map(|(_, amount)| amount)
            .sum::<u64>()
    };
    println!(
        "in kernels that the model was not derived from: {} findings in {} instructions",
        total(Count::UnseenFindings),
        total(Count::UnseenInstructions)
    );
    let [(found_straight, straight), (found_across, across)] = [true, false].map(|is_straight| {
        (
            total(Count::Found { is_straight }),
            total(Count::Planted { is_straight }),
        )
    });
    println!(
        "planted faults found: {found_straight} of {straight} in straight-line code, {found_across} of {across} across branches"
    );
    ensure!(
        total(Count::Findings) + total(Count::ComputedFindings) == 0,
        "there are findings in code that is right"
    );
    ensure!(
        straight > 0
            && found_straight == straight
            && (found_straight + found_across) as f64 >= LEAST_FOUND * (straight + across) as f64,
        "planted faults were missed"
    );
    ensure!(
        worst_ratio <= MOST_STALLS,
        "computed codes stall more than {MOST_STALLS} times as long"
    );
    Ok(())
}
