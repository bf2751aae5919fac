//! Agreement with LLVM on its own test cases, and on real code objects.

mod cases;
mod edits;
pub mod hazards;
mod kernels;
mod objects;
mod reach;
mod readers;

use std::path::Path;

use anyhow::Result;
use gpuasm_amdgpu::Target;

use crate::conformance::Options;
use crate::{process, product};

pub fn cases(options: &Options) -> Result<()> {
    cases::run(options.quick)
}

pub fn objects(options: &Options) -> Result<()> {
    objects::compiled(options.quick)?;
    objects::libraries(options.quick)
}

pub fn kernels(options: &Options) -> Result<()> {
    kernels::run(options.quick)
}

pub fn edits(options: &Options) -> Result<()> {
    edits::run(options.quick)
}

fn gpuasm(words: &str, file: &Path) -> Result<Vec<u8>> {
    process::output(product::command()?.args(words.split(' ')).arg(file))
}

/// The processors of LLVM 22, which has dropped gfx940 and gfx941, or one for each instruction set.
fn targets(one_of_each: bool) -> impl Iterator<Item = Target> {
    Target::all().filter(move |target| {
        let chip = target.chip();
        !matches!(chip.name, "gfx940" | "gfx941")
            && (!one_of_each || chip.name == chip.instruction_set)
    })
}
