//! Records what nvdisasm prints for words that learning never saw, for the tests that need only Rust.

use std::collections::BTreeMap;
use std::fs;

use anyhow::Result;
use fastrand::Rng;
use gpuasm_sass_engine::compile::Compiler;
use gpuasm_sass_engine::description::Description;

use super::nvdisasm::{Nvdisasm, Printed};
use super::seeds;
use crate::product;

const DRAWN: usize = 6000;

/// Writes one word for each opcode in which `description` differs from its parent.
pub fn write(name: &str, description: &Description, parent: Option<&Description>) -> Result<()> {
    let mut compiler = Compiler::default();
    compiler.add(description);
    let nvdisasm = Nvdisasm::new(name)?;
    let generation = nvdisasm.generation;
    let words = seeds::drawn_words(
        generation,
        compiler.tables().set(0),
        DRAWN,
        &mut Rng::with_seed(1),
    );
    let is_own = |opcode: &u64| {
        description.opcodes.get(opcode) != parent.and_then(|parent| parent.opcodes.get(opcode))
    };
    let valid = words
        .iter()
        .zip(nvdisasm.read(&words)?)
        .filter_map(|(&word, answer)| Some((word, answer.filter(Printed::is_valid)?)));
    let chosen: BTreeMap<u64, u128> = valid
        .map(|(word, printed)| (generation.opcode(word, &printed.text), word))
        .filter(|(opcode, _)| is_own(opcode))
        .collect();
    // Read again by themselves, so that line `n` is the `n`th instruction of its code.
    let words: Vec<u128> = chosen.into_values().collect();
    let lines = words
        .iter()
        .zip(nvdisasm.read(&words)?)
        .filter_map(|(word, answer)| Some(format!("{word:032x} {}\n", answer?.text)));
    let folder = product::root().join("crates/sass/tests/nvdisasm");
    fs::create_dir_all(&folder)?;
    Ok(fs::write(
        folder.join(format!("{name}.txt")),
        lines.collect::<String>(),
    )?)
}
