//! Code that ptxas writes for any target, also for those that no library holds.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail};
use rayon::prelude::*;

use crate::{cache, corpus, kernels, nvidia, product};

/// The sizes of the modules that are taken from cuBLAS's PTX.
const MODULE_BYTES: std::ops::Range<u64> = 8 << 10..320 << 10;
/// One module in this many is kept from the model, to test it.
const HELD_OUT: usize = 4;

/// The target of this number that has the most instructions.
fn richest(sm: u32) -> String {
    format!("sm_{sm}{}", if sm >= 90 { "a" } else { "" })
}

/// The cubin of `ptx` for `sm`, less the lines that ptxas refuses there.
fn compile(ptx: &str, sm: u32) -> Result<PathBuf> {
    let mut ptxas = nvidia::command("ptxas", sm)?;
    let key = cache::key((ptx, ptxas.get_program()));
    let arch = richest(sm);
    let version = if sm < 75 || sm == 101 { "8.8" } else { "9.5" };
    cache::file(&format!("probes/{key}.sm_{sm}.cubin"), || {
        let retarget = |line: &str| match line.split(' ').next() {
            Some(".version") => format!(".version {version}"),
            Some(".target") => format!(".target {arch}"),
            _ => line.into(),
        };
        let mut lines: Vec<String> = ptx.lines().map(retarget).collect();
        let scratch = tempfile::tempdir()?;
        ptxas
            .args(["-arch", &arch, "k.ptx", "-o", "k.cubin"])
            .current_dir(&scratch);
        loop {
            fs::write(scratch.path().join("k.ptx"), lines.join("\n"))?;
            let output = ptxas.output()?;
            if output.status.success() {
                return Ok(fs::read(scratch.path().join("k.cubin"))?);
            }
            let errors = String::from_utf8_lossy(&output.stderr);
            let refused = errors.lines().filter_map(|error| {
                let (number, _) = error.split_once(", line ")?.1.split_once("; error")?;
                let line = lines.get_mut(number.parse::<usize>().ok()? - 1)?;
                // A block may start or end on it.
                let [opened, closed] = ['{', '}'].map(|brace| line.matches(brace).count());
                let braces = "{".repeat(opened.saturating_sub(closed))
                    + &"}".repeat(closed.saturating_sub(opened));
                (std::mem::replace(line, braces) != *line).then_some(())
            });
            if refused.count() == 0 {
                bail!("ptxas fails for {arch}:\n{errors}");
            }
        }
    })
}

/// The probes and `tests/kernels`.
pub fn own(sm: u32) -> Result<Vec<PathBuf>> {
    let mut cubins = vec![compile(&super::probes::ptx(sm)?, sm)?];
    if sm >= nvidia::OLDEST_FOR_NVCC && sm != 101 {
        let compiled = kernels::for_targets(&[&richest(sm)], true)?;
        cubins.extend(compiled.into_iter().map(|cubin| cubin.path));
        return Ok(cubins);
    }
    // nvcc no longer compiles for this target, and some of these hold lines that it lacks.
    for name in ["arithmetic", "control", "memory", "textures"] {
        let source = product::root().join(format!("tests/kernels/{name}.cu"));
        let ptx = kernels::nvcc(&source, &["-ptx", "-arch=sm_75"], &format!("{name}.ptx"))?;
        cubins.push(compile(&fs::read_to_string(ptx)?, sm)?);
    }
    Ok(cubins)
}

/// Modules of cuBLAS's PTX: those to learn from, or those that are `held_out`.
pub fn library(sm: u32, held_out: bool) -> Result<Vec<PathBuf>> {
    let mut modules = crate::ptx::ptx_files(&corpus::CUBLAS)?;
    modules.retain(|path| fs::metadata(path).is_ok_and(|file| MODULE_BYTES.contains(&file.len())));
    modules
        .par_iter()
        .enumerate()
        .filter(|(index, _)| (index % HELD_OUT == 0) == held_out)
        .map(|(_, path)| compile(&fs::read_to_string(path)?, sm))
        .collect()
}
