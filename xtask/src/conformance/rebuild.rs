//! Every cubin rebuilds byte for byte from its text alone, with no `.inst` in it.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::{Options, show};
use crate::{nops, process, product};

struct Outcome {
    instructions: usize,
    unknown_words: Vec<String>,
    is_identical: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let mut failed = 0;
    for (name, cubins) in options.cubins(if options.quick { 4.0 } else { f64::INFINITY })? {
        product::command()?;
        let outcomes: Vec<_> = cubins
            .par_iter()
            .map(|cubin| rebuild(&cubin.path))
            .collect();
        let (mut identical, mut instructions, mut unknown) = (0, 0, 0);
        let mut failures = Vec::new();
        for (cubin, outcome) in cubins.iter().zip(outcomes) {
            let mut fail =
                |cause: String| failures.push(format!("{}: {cause}", cubin.path.display()));
            let Ok(outcome) = outcome.map_err(|error| fail(format!("{error:#}"))) else {
                continue;
            };
            identical += usize::from(outcome.is_identical);
            instructions += outcome.instructions;
            unknown += outcome.unknown_words.len();
            if !outcome.is_identical {
                fail("the rebuilt file differs".into());
            }
            if let Some(first) = outcome.unknown_words.first() {
                fail(format!(
                    "{} words like {first}",
                    outcome.unknown_words.len()
                ));
            }
        }
        println!(
            "{name}: {identical} of {} cubins rebuilt; {instructions} instructions, {unknown} left as .inst",
            cubins.len()
        );
        failed += show(&failures);
    }
    ensure!(failed == 0, "{failed} failures");
    Ok(())
}

fn rebuild(cubin: &Path) -> Result<Outcome> {
    let text = process::text(product::command()?.arg("dis").arg(cubin))?;
    let source = tempfile::NamedTempFile::new()?;
    fs::write(&source, &text)?;
    let rebuilt = process::output(
        product::command()?
            .args(["asm", "--no-check", "-o", "-"])
            .arg(source.path()),
    )?;
    let unknown = text
        .lines()
        .map(str::trim)
        .filter(|line| line.starts_with(".inst "));
    Ok(Outcome {
        instructions: text
            .lines()
            .filter(|line| nops::is_instruction(line))
            .count(),
        unknown_words: unknown.map(str::to_owned).collect(),
        is_identical: rebuilt == fs::read(cubin)?,
    })
}
