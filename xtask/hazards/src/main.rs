//! The part of `cargo xtask latencies` and `cargo xtask conformance hazards` that decodes cubins.
//!
//! It is a program of its own so that xtask, which learns the descriptions, builds without them.
//! Its arguments are a task and then the paths of cubins.

mod conformance;
mod derive;
mod faults;

use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use gpuasm_cubin::Cubin;
use gpuasm_sass::Instruction;
use gpuasm_sass_hazards::Kernel;
use gpuasm_sass_hazards::model::Model;

/// The most instructions to learn from, for one architecture and one library.
const LEARNED_INSTRUCTIONS: u64 = 1_000_000;

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match &arguments[..] {
        [task, paths @ ..] if task == "derive" => print!("{}", learn(paths)?),
        [task, faults, stride, paths @ ..] if task == "conformance" => {
            conformance::run(paths, faults.parse()?, stride.parse()?)?
        }
        [task, paths @ ..] if task == "same" => paths.chunks_exact(2).try_for_each(same_code)?,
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

/// Fails unless two cubins hold the same instructions with the same control codes.
fn same_code(paths: &[String]) -> Result<()> {
    let mut words = [Vec::new(), Vec::new()];
    for (path, words) in paths.iter().zip(&mut words) {
        each_kernel(path, |_, _, decode| {
            words.extend(decode().code.iter().flatten().map(Instruction::word))
        })?;
    }
    ensure!(words[0] == words[1], "{} differ", paths.join(" and "));
    Ok(())
}

/// Learns from all of the cubins before the first `--`, and from a sample of those after each.
fn learn(paths: &[String]) -> Result<String> {
    let mut sets = paths.split(|path| path == "--");
    let blank: &'static Model = Box::leak(Box::new(Model::parse("")));
    let mut kernels = Vec::new();
    for path in sets.next().unwrap_or_default() {
        each_kernel(path, |_, name, decode| {
            // A probe is written to make ptxas stall, so it is proof enough on its own.
            let weight = if name.starts_with(b"probe") {
                derive::PROOFS
            } else {
                1
            };
            kernels.extend(std::iter::repeat_n(decode(), weight as usize));
        })?;
    }
    let sm = kernels.first().context("no code of our own")?.target.sm();
    for library in sets.clone() {
        let sizes = library.iter().map(|path| Ok(fs::metadata(path)?.len()));
        let instructions = sizes.sum::<Result<u64>>()? / if sm < 70 { 11 } else { 16 };
        let stride = (instructions / 2).div_ceil(LEARNED_INSTRUCTIONS).max(1);
        let mut passed = 0;
        for path in library {
            each_kernel(path, |_, name, decode| {
                if is_for_learning(name) {
                    passed += 1;
                    kernels.extend((passed % stride == 0).then(decode));
                }
            })?;
        }
    }
    kernels.iter_mut().for_each(|kernel| kernel.model = blank);
    let count: usize = kernels.iter().map(|kernel| kernel.code.len()).sum();
    let origin = format!(
        "# Written by `cargo xtask latencies`. Do not edit; docs/hazards.md explains the syntax.\n# Origin: the control codes of {count} instructions in NVIDIA's libraries and from ptxas.\n"
    );
    let rest = |visit: &mut dyn FnMut(Kernel)| {
        sets.clone().flatten().try_for_each(|path| {
            each_kernel(path, |_, name, decode| {
                is_for_learning(name)
                    .then(decode)
                    .into_iter()
                    .for_each(&mut *visit)
            })
        })
    };
    Ok(origin + &derive::model(sm, &mut kernels, rest)?)
}
