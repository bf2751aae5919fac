//! PTX: learning from ptxas, agreement with it, and the parser's speed.

mod agreement;
mod cases;
mod compilers;
mod floats;
mod generate;
mod learn;
mod modules;
mod mutate;
mod sweep;
mod verdicts;

use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpuasm_ptx::ir::Opcode;

use crate::{conformance, corpus, product};
pub use modules::ptx_files;

#[derive(clap::Subcommand)]
pub enum Task {
    /// Learn from ptxas which versions and targets have each instruction
    Learn {
        /// Only these instructions, such as cp.async.bulk
        #[arg(value_parser = opcode)]
        opcodes: Vec<Opcode>,
    },
    /// List where the descriptions differ from ptxas, by trying every small change to each form
    Sweep {
        /// Only these instructions
        #[arg(value_parser = opcode)]
        opcodes: Vec<Opcode>,
        /// Instructions to start from for each form
        #[arg(long, default_value_t = 2)]
        samples: usize,
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
    /// Compare `gpuasm check` with ptxas on generated and mutated instructions
    Agree {
        #[arg(long, default_value_t = 24_000)]
        count: usize,
        #[arg(long, default_value_t = 1)]
        seed: u64,
        /// Look only for instructions that `check` refuses and ptxas accepts, which is quicker
        #[arg(long)]
        refusals: bool,
    },
    /// Time the parser against the ptx-syntax crate, which this builds
    Bench,
}

fn opcode(name: &str) -> Result<Opcode> {
    Opcode::from_name(name).context("not the name of an instruction")
}

pub fn run(task: Task) -> Result<()> {
    let or_all = |opcodes: Vec<Opcode>| {
        if opcodes.is_empty() {
            Opcode::ALL.to_vec()
        } else {
            opcodes
        }
    };
    match task {
        Task::Learn { opcodes } => learn::run(&or_all(opcodes)),
        Task::Sweep {
            opcodes,
            samples,
            seed,
        } => sweep::run(&or_all(opcodes), samples, seed),
        Task::Agree {
            count,
            seed,
            refusals: true,
        } => agreement::refusals(count, seed),
        Task::Agree { count, seed, .. } => agreement::run(count, seed, usize::MAX),
        Task::Bench => bench(),
    }
}

pub fn conformance(options: &conformance::Options) -> Result<()> {
    let results = [
        modules::cases(),
        modules::own(options.quick),
        compilers::clang(options.quick),
        if options.quick {
            Ok(())
        } else {
            compilers::triton()
        },
        compilers::through_ptxas(),
        modules::libraries(options),
        floats::run(),
        agreement::run(if options.quick { 3_000 } else { 24_000 }, 1, 8),
    ];
    let failures: Vec<String> = (results.into_iter())
        .filter_map(|result| Some(format!("{:#}", result.err()?)))
        .collect();
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

/// The peer is slow to build, so its harness is a workspace of its own.
fn bench() -> Result<()> {
    let mut files = modules::ptx_files(&corpus::CURAND)?;
    files.retain(|path| path.to_string_lossy().ends_with(".sm_90.ptx"));
    files.extend(modules::ptx_files(&corpus::CUBLAS)?.into_iter().step_by(8));
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "--release", "--"]).args(files);
    let status = cargo
        .current_dir(product::root().join("crates/ptx/peer-bench"))
        .status()?;
    ensure!(status.success(), "the benchmark failed");
    Ok(())
}
