//! `dis --listing` prints every instruction as cuobjdump does.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::{Options, show};
use crate::corpus::Cubin;

use crate::{cache, nvidia, process, product};

#[derive(Default)]
struct Outcome {
    instructions: usize,
    differing: usize,
    /// One pair of differing lines for each mnemonic.
    examples: BTreeMap<String, String>,
    is_identical: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let mut failed = 0;
    for (name, mut cubins) in options.cubins(if options.quick { 1.0 } else { 6.0 })? {
        cubins.retain(|cubin| cubin.sm >= nvidia::OLDEST);
        product::command()?;
        let outcomes: Vec<_> = cubins.par_iter().map(compare).collect();
        let (mut total, mut identical) = (Outcome::default(), 0);
        let mut failures = Vec::new();
        for (cubin, outcome) in cubins.iter().zip(outcomes) {
            match outcome {
                Ok(outcome) => {
                    total.instructions += outcome.instructions;
                    total.differing += outcome.differing;
                    total.examples.extend(outcome.examples);
                    identical += usize::from(outcome.is_identical);
                }
                Err(error) => failures.push(format!("{}: {error:#}", cubin.path.display())),
            }
        }
        println!(
            "{name}: {} of {} instructions differ; {identical} of {} listings are the same to the last space",
            total.differing,
            total.instructions,
            cubins.len()
        );
        if total.instructions == 0 {
            failures.push("the sample holds no instruction".into());
        }
        failures.extend(total.examples.into_values());
        failed += show(&failures);
    }
    ensure!(failed == 0, "{failed} kinds of failure");
    Ok(())
}

/// What `cuobjdump -sass` prints. It is slow, so that is kept.
pub(super) fn vendor_listing(cubin: &Cubin) -> Result<String> {
    let mut cuobjdump = nvidia::command("cuobjdump", cubin.sm)?;
    let key = cache::key((fs::read(&cubin.path)?, cuobjdump.get_program()));
    cache::text(&format!("listings/{key}.zst"), || {
        process::output(cuobjdump.arg("-sass").arg(&cubin.path))
    })
}

fn compare(cubin: &Cubin) -> Result<Outcome> {
    let expected = vendor_listing(cubin)?;
    let found = process::text(
        product::command()?
            .args(["dis", "--listing"])
            .arg(&cubin.path),
    )?;
    let mut outcome = Outcome {
        is_identical: expected == found,
        ..Outcome::default()
    };
    let (expected, found) = (code_lines(&expected), code_lines(&found));
    let (wanted, got) = (expected.len(), found.len());
    ensure!(
        wanted == got,
        "cuobjdump prints {wanted} lines of code, and gpuasm {got}"
    );
    for (expected, found) in expected.into_iter().zip(found) {
        outcome.instructions += usize::from(expected.contains(';'));
        if expected != found && !expected.split_whitespace().eq(found.split_whitespace()) {
            outcome.differing += 1;
            let operation = expected
                .split_whitespace()
                .find(|word| word.starts_with(char::is_uppercase));
            let mnemonic = operation
                .unwrap_or_default()
                .split('.')
                .next()
                .unwrap_or_default();
            outcome
                .examples
                .entry(mnemonic.to_owned())
                .or_insert_with(|| {
                    format!(
                        "{}:\n  cuobjdump {expected}\n  gpuasm    {found}",
                        cubin.path.display()
                    )
                });
        }
    }
    Ok(outcome)
}

/// The lines that name a function or hold an instruction or its encoding.
pub fn code_lines(listing: &str) -> Vec<&str> {
    let lines = listing.lines().map(str::trim);
    lines
        .filter(|line| line.starts_with("/*") || line.starts_with("Function :"))
        .collect()
}
