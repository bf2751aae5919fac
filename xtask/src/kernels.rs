//! The project's own kernels in `tests/kernels`, compiled by nvcc.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;

use crate::corpus::Cubin;
use crate::{cache, nvidia, process, product};

/// The builds that change what a cubin holds, by name and by nvcc's flag.
const BUILDS: [(&str, &str); 4] = [
    ("plain", "-O3"),
    ("debug", "-G"),
    ("lineinfo", "-lineinfo"),
    ("relocatable", "-rdc=true"),
];

/// Every kernel in every build for a target of each generation, or a quick choice of them.
pub fn cubins(quick: bool) -> Result<Vec<Cubin>> {
    let archs: &[&str] = match quick {
        true => &["sm_75", "sm_90a", "sm_100a"],
        false => &["sm_75", "sm_80", "sm_89", "sm_90a", "sm_100a", "sm_120a"],
    };
    for_targets(archs, quick)
}

/// Every kernel for each of `archs`, in every build or, if `quick`, mostly in the plain one.
pub fn for_targets(archs: &[&str], quick: bool) -> Result<Vec<Cubin>> {
    let mut jobs = Vec::new();
    for source in cache::files_in(&product::root().join("tests/kernels"))? {
        let is = |name| source.file_name().is_some_and(|file| file == name);
        let builds = if quick && !is("addresses.cu") {
            &BUILDS[..1]
        } else {
            &BUILDS
        };
        for &arch in archs {
            let is_possible = !is("clusters.cu") || nvidia::sm_number(arch)? >= 90;
            if is_possible && source.extension().is_some_and(|ending| ending == "cu") {
                jobs.extend(builds.iter().map(|&build| (source.clone(), arch, build)));
            }
        }
    }
    jobs.par_iter()
        .map(|(source, arch, build)| compile(source, arch, *build))
        .collect()
}

fn compile(source: &Path, arch: &str, (build, flag): (&str, &str)) -> Result<Cubin> {
    let stem = source
        .file_stem()
        .context("a kernel has no name")?
        .display();
    let arguments = ["-cubin", "-arch", arch, flag];
    Cubin::named(nvcc(
        source,
        &arguments,
        &format!("{stem}-{build}.{arch}.cubin"),
    )?)
}

/// The cached file `name`, which nvcc makes of `source` given `arguments`.
pub fn nvcc(source: &Path, arguments: &[&str], name: &str) -> Result<std::path::PathBuf> {
    let mut nvcc = nvidia::command("nvcc", nvidia::NEWEST)?;
    let key = cache::key((fs::read(source)?, arguments, nvcc.get_program()));
    cache::file(&format!("kernels/{key}/{name}"), || {
        let scratch = tempfile::tempdir()?;
        let output = scratch.path().join(name);
        process::output(nvcc.args(arguments).arg(source).arg("-o").arg(&output))?;
        Ok(fs::read(output)?)
    })
}
