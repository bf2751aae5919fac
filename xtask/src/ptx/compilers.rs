//! PTX from compilers other than nvcc, and `gpuasm asm` with the real ptxas.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use super::modules::round_trip;
use crate::package::Package;
use crate::{cache, nvidia, process, product};

const TRITON: Package = Package::Pip {
    folder: "triton",
    pins: &["triton==3.9.0"],
};

fn source(name: &str) -> PathBuf {
    product::root()
        .join("crates/ptx/tests/compilers")
        .join(name)
}

pub fn clang(quick: bool) -> Result<()> {
    let builds: [(&str, &[&str]); 3] = [
        ("sm_90a", &["-O2"]),
        ("sm_75", &["-O0", "-g"]),
        ("sm_120", &["-O3", "-g", "-ffast-math"]),
    ];
    let scratch = tempfile::tempdir()?;
    for (arch, flags) in &builds[..if quick { 1 } else { builds.len() }] {
        let mut clang = Command::new("clang++-22");
        clang.args([
            "-x",
            "cuda",
            "--cuda-device-only",
            "-nocudainc",
            "-nocudalib",
        ]);
        clang.args(["--cuda-feature=+ptx88", &format!("--cuda-gpu-arch={arch}")]);
        clang.args(*flags).arg("-S").arg(source("clang.cu"));
        process::output(
            clang
                .arg("-o")
                .arg(scratch.path().join(format!("{arch}.ptx"))),
        )?;
    }
    round_trip("clang", &cache::files_in(scratch.path())?, u64::MAX)
}

pub fn triton() -> Result<()> {
    let (script, packages) = (source("triton_kernels.py"), TRITON.file("")?);
    let key = cache::key((fs::read(&script)?, &packages));
    let folder = cache::folder(&format!("ptx/triton-{key}"), |empty| {
        let (mut python, scratch) = (Command::new("python3"), tempfile::tempdir()?);
        python.env("PYTHONPATH", &packages);
        python.env("TRITON_CACHE_DIR", scratch.path());
        process::output(python.arg(&script).current_dir(empty)).map(drop)
    })?;
    round_trip("Triton", &cache::files_in(&folder)?, u64::MAX)
}

/// `asm k.ptx` makes the cubin that ptxas makes by itself.
pub fn through_ptxas() -> Result<()> {
    let ptxas = nvidia::tool("ptxas", nvidia::NEWEST)?;
    let cases: [(&str, &[&str], &[&str]); 3] = [
        ("hopper.ptx", &[], &["--gpu-name=sm_90a"]),
        ("built.ptx", &["--arch", "sm_120"], &["--gpu-name=sm_120"]),
        (
            "built.ptx",
            &["--arch", "sm_90", "-c"],
            &["--gpu-name=sm_90", "-c"],
        ),
    ];
    for (name, ours, theirs) in cases {
        let file = product::root().join("crates/ptx/tests/kernels").join(name);
        let mut asm = product::command()?;
        asm.env("PTXAS", &ptxas).arg("asm").arg(&file);
        let found = process::output(asm.args(ours).args(["-o", "-"]))?;
        let cubin = tempfile::NamedTempFile::new()?;
        process::output(
            Command::new(&ptxas)
                .args(theirs)
                .arg(&file)
                .arg("-o")
                .arg(cubin.path()),
        )?;
        ensure!(
            found == fs::read(cubin.path())?,
            "`asm {name}` with {ours:?} differs from ptxas with {theirs:?}"
        );
    }
    println!(
        "{} runs of `asm` on PTX give the bytes of ptxas",
        cases.len()
    );
    Ok(())
}
