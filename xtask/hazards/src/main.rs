//! The part of `cargo xtask latencies` and `cargo xtask conformance hazards` that decodes cubins.
//!
//! It is a program of its own so that xtask, which learns the descriptions, builds without them.
//! Its arguments are a task and then the paths of cubins.

mod conformance;
mod derive;
mod faults;

use std::{env, fs};

use anyhow::{Context, Result, bail};
use gpuasm_cubin::Cubin;
use gpuasm_sass_hazards::Kernel;
use gpuasm_sass_hazards::model::Model;

/// The most instructions to learn from, for one architecture.
const LEARNED_INSTRUCTIONS: u64 = 2_000_000;

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match &arguments[..] {
        [task, paths @ ..] if task == "derive" => print!("{}", learn(paths)?),
        [task, faults, stride, paths @ ..] if task == "conformance" => {
            conformance::run(paths, faults.parse()?, stride.parse()?)?
        }
        _ => bail!("run this through `cargo xtask`"),
    }
    Ok(())
}

/// Calls `visit` with the number and the name of each kernel of a cubin, and what decodes it.
fn each_kernel(path: &str, mut visit: impl FnMut(usize, &[u8], &dyn Fn() -> Kernel)) -> Result<()> {
    let bytes = fs::read(path).context(path.to_owned())?;
    let cubin = Cubin::parse(&bytes).context(path.to_owned())?;
    for (index, (name, decode)) in cubin.kernels(&[])?.iter().enumerate() {
        visit(index, name, decode);
    }
    Ok(())
}

/// Whether the model may learn from a kernel. The others show how well it holds for code that it has not seen.
fn is_for_learning(name: &[u8]) -> bool {
    name.iter().map(|&byte| u32::from(byte)).sum::<u32>() % 2 == 0
}

/// Learns from all of our own cubins, which stand before a `--`, and from a sample of the others.
fn learn(paths: &[String]) -> Result<String> {
    let (own, libraries) = paths.split_at(
        paths
            .iter()
            .position(|path| path == "--")
            .context("no `--`")?,
    );
    let libraries = &libraries[1..];
    let bytes: u64 = libraries
        .iter()
        .map(|path| Ok(fs::metadata(path)?.len()))
        .sum::<Result<_>>()?;
    let stride = (bytes / 2 / 16).div_ceil(LEARNED_INSTRUCTIONS).max(1);
    let blank: &'static Model = Box::leak(Box::new(Model::parse("")));
    let (mut kernels, mut passed) = (Vec::new(), 0);
    for path in own {
        // A probe is written to make ptxas stall, so it is proof enough on its own.
        let weight = |name: &[u8]| {
            if name.starts_with(b"probe") {
                derive::PROOFS as usize
            } else {
                1
            }
        };
        each_kernel(path, |_, name, decode| {
            kernels.extend(std::iter::repeat_n(
                Kernel {
                    model: blank,
                    ..decode()
                },
                weight(name),
            ))
        })?;
    }
    for path in libraries {
        each_kernel(path, |_, name, decode| {
            passed += u64::from(is_for_learning(name));
            kernels.extend(
                (is_for_learning(name) && passed % stride == 0).then(|| Kernel {
                    model: blank,
                    ..decode()
                }),
            );
        })?;
    }
    let count: usize = kernels.iter().map(|kernel| kernel.code.len()).sum();
    let origin = format!(
        "# Written by `cargo xtask latencies`. Do not edit; docs/hazards.md explains the syntax.\n# Origin: the control codes of {count} instructions in NVIDIA's libraries and from ptxas.\n"
    );
    Ok(origin + &derive::model(&|visit| kernels.iter().cloned().for_each(visit)))
}
