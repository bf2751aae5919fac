//! Derives the SASS latency model, and runs the conformance step that tests it.

mod compiled;
mod probes;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{conformance, corpus, nvidia, process, product};

/// The targets that cuBLAS holds no code for. Its PTX is compiled for them.
const WITHOUT_CUBLAS: [u32; 11] = [52, 53, 62, 72, 87, 88, 101, 103, 107, 110, 121];
/// Targets that share a model, as ptxas writes the same code for both.
const TWINS: [(u32, u32); 2] = [(88, 86), (121, 120)];

fn tools() -> Result<PathBuf> {
    product::build(product::cargo("quick").args(["--package", "gpuasm-hazard-tools"]))
}

/// Writes the model of each of `targets`.
pub fn derive(targets: &[String]) -> Result<()> {
    let program = tools()?;
    for target in targets {
        let sm = nvidia::sm_number(target)?;
        let mut command = Command::new(&program);
        let file = product::root().join(format!("crates/sass-hazards/model/sm_{sm}.txt"));
        if let Some(&(_, twin)) = TWINS.iter().find(|twin| twin.0 == sm) {
            let pairs = compiled::own(sm)?.into_iter().zip(compiled::own(twin)?);
            process::output(command.arg("same").args(pairs.flat_map(<[_; 2]>::from)))?;
            let origin = "# Written by `cargo xtask latencies`, which found that ptxas writes the same code for both.";
            fs::write(file, format!("{origin}\nlike sm_{twin}\n"))?;
            continue;
        }
        // Each `--` starts a set that is sampled on its own.
        command.arg("derive").args(compiled::own(sm)?);
        if WITHOUT_CUBLAS.contains(&sm) {
            command.args(compiled::library(sm, false)?);
        }
        for library in corpus::LIBRARIES.iter().chain(&corpus::FOR_LATENCIES) {
            let mut cubins = library.cubins()?;
            cubins.retain(|cubin| cubin.sm == sm || TWINS.contains(&(cubin.sm, sm)));
            command
                .arg("--")
                .args(cubins.into_iter().map(|cubin| cubin.path));
        }
        fs::write(file, process::output(&mut command)?)?;
    }
    Ok(())
}

/// No finding in the libraries, planted faults are found, and computed codes are as short as ptxas's.
pub fn conformance(options: &conformance::Options) -> Result<()> {
    let (megabytes, faults, stride) = if options.quick {
        (1.0, "4", "1")
    } else {
        (f64::MAX, "8", "16")
    };
    let sets = options.cubins(megabytes)?;
    let mut command = Command::new(tools()?);
    command.args(["conformance", faults, stride]);
    let cubins = sets.iter().flat_map(|(_, cubins)| cubins);
    command.args(cubins.map(|cubin| &cubin.path));
    // No stride is applied to what follows.
    command.arg("--");
    for sm in WITHOUT_CUBLAS
        .into_iter()
        .filter(|&sm| !options.quick && options.takes(sm))
    {
        command.args(compiled::library(sm, true)?);
    }
    ensure!(command.status()?.success(), "a figure falls short");
    Ok(())
}
