//! Tasks that need the vendors' tools.

mod cache;
mod corpus;
mod nvidia;
mod package;
mod process;

use anyhow::Result;
use clap::Parser;

/// Tasks that need the vendors' tools, which are fetched into a cache on first use.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Fetch NVIDIA's tools and libraries for a target, and print where they are
    Fetch {
        /// A target, such as sm_90a
        arch: String,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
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
