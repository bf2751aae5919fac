//! Builds the program in `xtask/hardware`, and runs it.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::{kernels, product};

#[derive(clap::Args)]
pub struct Options {
    /// Only build the program, to copy it to a machine with a GPU
    #[arg(long)]
    no_run: bool,
    /// The targets to compile the kernels for
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "sm_75,sm_80,sm_86,sm_89,sm_90,sm_100,sm_110,sm_120"
    )]
    arch: Vec<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let folder = product::root().join("xtask/hardware");
    let gencode = |arch: &String| {
        format!(
            "-gencode=arch={},code={arch}",
            arch.replace("sm_", "compute_")
        )
    };
    let targets: Vec<_> = options.arch.iter().map(gencode).collect();
    let mut cargo = product::cargo("quick");
    for (build, source, flag) in [
        ("OPTIMISED", "kernels.cu", "-O3"),
        ("DEBUG", "kernels.cu", "-G"),
        ("LINEINFO", "kernels.cu", "-lineinfo"),
        ("TIMED", "timed.cu", "-O3"),
    ] {
        let mut arguments = vec!["-fatbin", flag];
        arguments.extend(targets.iter().map(String::as_str));
        cargo.env(
            format!("GPUASM_FATBIN_{build}"),
            kernels::nvcc(&folder.join(source), &arguments, "kernels.fatbin")?,
        );
    }
    let program = product::build(cargo.args(["--package", "gpuasm-hardware"]))?;
    println!(
        "{} runs on any Linux machine with an NVIDIA GPU and its driver",
        program.display()
    );
    ensure!(
        options.no_run || Command::new(program).status()?.success(),
        "the run on hardware failed"
    );
    Ok(())
}
