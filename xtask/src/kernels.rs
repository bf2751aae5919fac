//! The project's own kernels in `tests/kernels`, compiled by nvcc.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;

use crate::corpus::Cubin;
use crate::nvidia::OLDEST_FOR_NVCC;
use crate::{cache, nvidia, process, product};

/// A name, nvcc's flag and ptxas's.
type Build = (&'static str, &'static str, &'static str);

/// The builds that change what a cubin holds.
const BUILDS: [Build; 4] = [
    ("plain", "-O3", "-O3"),
    ("debug", "-G", "-g"),
    ("lineinfo", "-lineinfo", "-lineinfo"),
    ("relocatable", "-rdc=true", "-c"),
];

/// The kernels that use nothing that Kepler lacks.
const PORTABLE: [&str; 3] = ["addresses.cu", "control.cu", "saxpy.cu"];

/// Every kernel in every build for a target of each generation, or a quick choice of them.
pub fn cubins(quick: bool) -> Result<Vec<Cubin>> {
    let archs: &[&str] = match quick {
        true => &["sm_35", "sm_52", "sm_75", "sm_90a", "sm_100a"],
        false => &[
            "sm_35", "sm_52", "sm_61", "sm_75", "sm_80", "sm_89", "sm_90a", "sm_100a", "sm_120a",
        ],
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
            let is_possible = match nvidia::sm_number(arch)? {
                ..OLDEST_FOR_NVCC => PORTABLE.into_iter().any(is),
                sm => !is("clusters.cu") || sm >= 90,
            };
            if is_possible && source.extension().is_some_and(|ending| ending == "cu") {
                jobs.extend(builds.iter().map(|&build| (source.clone(), arch, build)));
            }
        }
    }
    jobs.par_iter()
        .map(|(source, arch, build)| compile(source, arch, *build))
        .collect()
}

fn compile(source: &Path, arch: &str, (build, flag, ptxas_flag): Build) -> Result<Cubin> {
    let stem = source
        .file_stem()
        .context("a kernel has no name")?
        .display();
    let (name, sm) = (
        format!("{stem}-{build}.{arch}.cubin"),
        nvidia::sm_number(arch)?,
    );
    if sm >= OLDEST_FOR_NVCC {
        return Cubin::named(nvcc(source, &["-cubin", "-arch", arch, flag], &name)?);
    }
    let ptx = nvcc(
        source,
        &["-ptx", "-arch=sm_75", flag],
        &format!("{stem}-{build}.ptx"),
    )?;
    let ptx = for_kepler(&fs::read_to_string(ptx)?);
    Cubin::named(ptxas(&ptx, sm, &["-arch", arch, ptxas_flag], &name)?)
}

/// `ptx` with the version and the target that every pinned ptxas takes.
pub fn for_kepler(ptx: &str) -> String {
    let line = |line: &str| match line.split_once(' ') {
        Some((".version", _)) => ".version 7.8\n".into(),
        Some((".target", rest)) => format!(
            ".target sm_35{}\n",
            rest.trim_start_matches(|letter| letter != ',')
        ),
        _ => format!("{line}\n"),
    };
    ptx.lines().map(line).collect()
}

/// The cached file `name`, which the ptxas for `sm` makes of `ptx` given `arguments`.
pub fn ptxas(ptx: &str, sm: u32, arguments: &[&str], name: &str) -> Result<PathBuf> {
    let mut ptxas = nvidia::command("ptxas", sm)?;
    let key = cache::key((ptx, arguments, ptxas.get_program()));
    cache::file(&format!("kernels/{key}/{name}"), || {
        let scratch = tempfile::tempdir()?;
        fs::write(scratch.path().join("k.ptx"), ptx)?;
        ptxas.args(arguments).args(["-w", "k.ptx", "-o", name]);
        process::output(ptxas.current_dir(&scratch))?;
        Ok(fs::read(scratch.path().join(name))?)
    })
}

/// The cached file `name`, which nvcc makes of `source` given `arguments`.
pub fn nvcc(source: &Path, arguments: &[&str], name: &str) -> Result<PathBuf> {
    let mut nvcc = nvidia::command("nvcc", nvidia::NEWEST)?;
    let key = cache::key((fs::read(source)?, arguments, nvcc.get_program()));
    cache::file(&format!("kernels/{key}/{name}"), || {
        let scratch = tempfile::tempdir()?;
        let output = scratch.path().join(name);
        process::output(nvcc.args(arguments).arg(source).arg("-o").arg(&output))?;
        Ok(fs::read(output)?)
    })
}
