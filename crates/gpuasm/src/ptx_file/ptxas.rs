//! Compiling PTX with NVIDIA's ptxas.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use super::text;
use crate::{AssembleOptions, Error, Input, Output, Result};

/// Has ptxas make a cubin. If it fails, our own errors are given in place of its.
pub(crate) fn compile(input: &Input, options: &AssembleOptions) -> Result<Output> {
    let text = text(input.bytes());
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let arch = match &options.archs[..] {
        [] => target_of(input)?,
        [arch] => arch.to_ascii_lowercase(),
        _ => return Err(Error::usage("ptxas compiles for one target at a time")),
    };
    let scratch = tempfile::tempdir()?;
    fs::write(scratch.path().join(SCRATCH_NAME), text)?;
    let mut ptxas = Command::new(ptxas());
    ptxas.args([
        &format!("--gpu-name={arch}"),
        SCRATCH_NAME,
        "-o",
        "out.cubin",
    ]);
    ptxas.args(options.relocatable.then_some("--compile-only"));
    let ran = match ptxas.current_dir(&scratch).stdin(Stdio::null()).output() {
        Ok(ran) => ran,
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            return Err(input.error(HOW_TO_GET_PTXAS));
        }
        Err(cause) => {
            return Err(input.error(format_args!(
                "cannot run {}: {cause}",
                ptxas.get_program().display()
            )));
        }
    };
    let said = String::from_utf8_lossy(&ran.stderr).replace(SCRATCH_NAME, input.name());
    if !ran.status.success() {
        gpuasm_ptx::validate(input.name(), text)?;
        return Err(input.error(format_args!(
            "ptxas failed ({})\n{}",
            ran.status,
            said.trim_end()
        )));
    }
    let warnings = said.lines().map(|line| input.warning(line)).collect();
    Ok(Output {
        bytes: fs::read(scratch.path().join("out.cubin"))?,
        warnings,
    })
}

const SCRATCH_NAME: &str = "gpuasm-input.ptx";

const HOW_TO_GET_PTXAS: &str = "\
PTX is compiled by NVIDIA's ptxas, and none was found. It comes with the CUDA toolkit, and by itself with
  pip install nvidia-cuda-nvcc
which puts it in nvidia/cu13/bin under site-packages. Add its folder to PATH, or set PTXAS to its path.
With `-o OUT.fatbin` the PTX is stored as it is, for the driver to compile.";

/// The architecture after `.target`, found without parsing: ptxas may know PTX that we do not.
fn target_of(input: &Input) -> Result<String> {
    let text = String::from_utf8_lossy(input.bytes());
    let after = text
        .lines()
        .find_map(|line| line.trim_start().strip_prefix(".target"));
    let mut words = after
        .into_iter()
        .flat_map(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    match words.find(|word| word.starts_with("sm_")) {
        Some(arch) => Ok(arch.into()),
        None => Ok(gpuasm_ptx::parse(input.name(), input.bytes())?
            .target
            .to_string()),
    }
}

/// `$PTXAS`, or else the first ptxas on `PATH` or in the CUDA toolkit.
fn ptxas() -> PathBuf {
    let name = format!("ptxas{}", env::consts::EXE_SUFFIX);
    let path = env::var_os("PATH").unwrap_or_default();
    let toolkits = ["CUDA_HOME", "CUDA_PATH"]
        .into_iter()
        .filter_map(env::var_os)
        .chain(["/usr/local/cuda".into()]);
    let folders =
        env::split_paths(&path).chain(toolkits.map(|toolkit| Path::new(&toolkit).join("bin")));
    let installed = || {
        folders
            .map(|folder| folder.join(&name))
            .find(|file| file.is_file())
    };
    // It is run in another folder.
    let found = env::var_os("PTXAS").map(PathBuf::from).or_else(installed);
    found
        .and_then(|file| std::path::absolute(file).ok())
        .unwrap_or(name.into())
}
