//! Agreement with the vendors' tools on real binaries.

mod containers;
mod edits;
mod listing;
mod rebuild;
mod scratch;
mod syntax;
mod vectors;
mod words;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::corpus::{self, Cubin};
use crate::{cache, kernels};

/// Each step prints its figures, and fails if one falls short.
type Step = fn(&Options) -> Result<()>;

const STEPS: &[(&str, Step)] = &[
    ("amd-cases", crate::amd::conformance::cases),
    ("amd-objects", crate::amd::conformance::objects),
    ("amd-kernels", crate::amd::conformance::kernels),
    ("amd-edits", crate::amd::conformance::edits),
    ("amd-roles", crate::amd::conformance::hazards::roles),
    ("amd-hazards", crate::amd::conformance::hazards::hazards),
    ("rebuild", rebuild::run),
    ("listing", listing::run),
    ("syntax", syntax::run),
    ("words", words::run),
    ("vectors", vectors::run),
    ("edits", edits::run),
    ("scratch", scratch::run),
    ("containers", containers::run),
    ("hazards", crate::latencies::conformance),
    ("ptx", crate::ptx::conformance),
];

const SMALLEST_SAMPLED: u64 = 32 << 10;
/// Failures shown for each set of cubins.
const SHOWN: usize = 8;

#[derive(clap::Args)]
pub struct Options {
    /// Take a sample that runs in a few minutes
    #[arg(long)]
    pub quick: bool,
    /// Run only these steps
    #[arg(value_parser = PossibleValuesParser::new(STEPS.iter().map(|(name, _)| name)))]
    steps: Vec<String>,
    /// Megabytes of cubins to take from each library for each target, in place of a step's own choice
    #[arg(long, value_name = "MB")]
    sample: Option<f64>,
    /// Take only cubins for this number, such as 90
    #[arg(long)]
    sm: Option<u32>,
    /// A folder with sm_20.tsv and sm_30.tsv, which hold words and cuobjdump's text for them
    #[arg(long, value_name = "DIR")]
    vectors: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<()> {
    let mut failed = Vec::new();
    for (name, step) in STEPS {
        if options.steps.is_empty() || options.steps.iter().any(|chosen| chosen == name) {
            println!("== {name}");
            let start = Instant::now();
            match step(options) {
                Ok(()) => println!("{name} passed in {:.0?}", start.elapsed()),
                Err(error) => {
                    println!("{name} FAILED: {error:#}");
                    failed.push(*name);
                }
            }
        }
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

impl Options {
    /// The project's own kernels and a sample of each library, by name.
    ///
    /// A library gives about `megabytes` for each target, unless `--sample` says otherwise.
    pub fn cubins(&self, megabytes: f64) -> Result<Vec<(&'static str, Vec<Cubin>)>> {
        let budget = (self.sample.unwrap_or(megabytes) * 1e6) as u64;
        let mut sets = vec![("tests/kernels", kernels::cubins(self.quick)?)];
        for library in self.libraries() {
            sets.push((
                library.name,
                sample(library.cubins()?, budget, !self.quick)?,
            ));
        }
        for (_, cubins) in &mut sets {
            cubins.retain(|cubin| self.takes(cubin.sm));
        }
        sets.retain(|(_, cubins)| !cubins.is_empty());
        ensure!(!sets.is_empty(), "there is no cubin to check");
        Ok(sets)
    }

    /// Whether `--sm` leaves this target in.
    pub fn takes(&self, sm: u32) -> bool {
        self.sm.is_none_or(|chosen| chosen == sm)
    }

    /// The libraries to check. The quick run leaves out the 500 MB of cuBLASLt.
    pub fn libraries(&self) -> &'static [&'static corpus::Library] {
        &corpus::LIBRARIES[..corpus::LIBRARIES.len() - usize::from(self.quick)]
    }
}

/// For each target, cubins in a fixed shuffled order as far as they fit into `budget` bytes.
fn sample(cubins: Vec<Cubin>, budget: u64, with_largest: bool) -> Result<Vec<Cubin>> {
    let mut by_target = BTreeMap::<_, Vec<_>>::new();
    for cubin in cubins {
        let target = cubin
            .path
            .with_extension("")
            .extension()
            .map(ToOwned::to_owned);
        by_target
            .entry(target)
            .or_default()
            .push((fs::metadata(&cubin.path)?.len(), cubin));
    }
    let mut sample = Vec::new();
    for mut cubins in by_target.into_values() {
        cubins.sort_by_cached_key(|(_, cubin)| cache::key(cubin.path.file_name()));
        // The rarest instructions are in the largest cubins.
        let largest = cubins
            .iter()
            .map(|(size, _)| *size)
            .max()
            .filter(|_| with_largest);
        // A small sample would otherwise be made of the cubins that hold no code.
        cubins.retain(|(size, _)| *size >= SMALLEST_SAMPLED || budget == u64::MAX);
        let mut left = budget;
        for (size, cubin) in cubins {
            if size <= left {
                left -= size;
                sample.push(cubin);
            } else if Some(size) == largest && size / 4 <= budget {
                sample.push(cubin);
            }
        }
    }
    Ok(sample)
}

/// Prints the first few of `failures`, and returns how many there are.
fn show(failures: &[String]) -> usize {
    for failure in failures.iter().take(SHOWN) {
        println!("  {}", failure.replace('\n', "\n  "));
    }
    if failures.len() > SHOWN {
        println!("  and {} more", failures.len() - SHOWN);
    }
    failures.len()
}
