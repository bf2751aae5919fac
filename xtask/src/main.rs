//! Tasks that need the vendors' tools.

mod amd;
mod bench;
mod cache;
mod conformance;
mod corpus;
mod hardware;
mod kernels;
mod latencies;
mod learn;
mod measure;
mod nops;
mod nvidia;
mod package;
mod process;
mod product;
mod ptx;

use anyhow::Result;
use clap::Parser;

/// Tasks that need the vendors' tools, which are fetched into a cache on first use.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Derive the instruction descriptions of targets from the vendor's disassembler
    Learn {
        /// Targets, such as sm_90a, parents first; or such as gfx942, with `gfx` for all of AMD's
        #[arg(required = true)]
        targets: Vec<String>,
    },
    /// Derive the latency models of targets from the control codes that ptxas writes
    Latencies {
        /// Targets that have a model of their own, such as sm_90
        #[arg(required = true)]
        targets: Vec<String>,
    },
    /// Compare gpuasm with the vendors' tools on real binaries
    Conformance(conformance::Options),
    /// Measure CPU time and memory against the vendors' tools
    Bench(bench::Options),
    /// Build a program that runs kernels on an NVIDIA GPU, and run it
    Hardware(hardware::Options),
    /// Learn from ptxas, compare with it, or time the PTX parser
    #[command(subcommand)]
    Ptx(ptx::Task),
    /// Fetch NVIDIA's tools and libraries for a target, and print where they are
    Fetch {
        /// A target, such as sm_90a
        arch: String,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Learn { targets } if targets[0].starts_with("gfx") => amd::learn::learn(&targets),
        Task::Learn { targets } => targets.iter().try_for_each(|target| learn::learn(target)),
        Task::Latencies { targets } => latencies::derive(&targets),
        Task::Conformance(options) => conformance::run(&options),
        Task::Bench(options) => bench::run(&options),
        Task::Hardware(options) => hardware::run(&options),
        Task::Ptx(task) => ptx::run(task),
        Task::Fetch { arch } => fetch(&arch),
    }
}

fn fetch(arch: &str) -> Result<()> {
    let sm = nvidia::sm_number(arch)?;
    for name in ["nvdisasm", "cuobjdump", "ptxas"] {
        println!("{}", nvidia::tool(name, sm)?.display());
    }
    println!("{} cubins hold code for sm_{sm}", corpus::cubins(sm)?.len());
    Ok(())
}
