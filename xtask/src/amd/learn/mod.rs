//! `cargo xtask learn gfxNNN`: derives the description of an instruction set from LLVM.
//!
//! For each opcode of each hand-kept encoding, [`explore`] asks the disassembler which fields are
//! operands and what every other bit does, and [`finish`] asks the assembler what each operand and
//! modifier takes.

mod borrow;
mod draft;
mod explore;
mod finish;
mod names;
mod text;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use gpuasm_amdgpu_description::chips::{Chip, GFX125, INSTRUCTION_SETS};
use gpuasm_amdgpu_description::encodings::{self, Encoding};
use gpuasm_amdgpu_description::learned::{self, Fact, Facts, HALVES, WAVE32, WAVE64, WHOLE};
use gpuasm_amdgpu_description::split_suffix;

use super::llvm::{Assembler, Processor};
use draft::Draft;

/// One setting of the wave size and of the syntax of 16-bit registers.
struct Mode {
    limits: u8,
    processor: Processor,
}

fn modes(chip: &Chip) -> Vec<Mode> {
    let waves: &[(u8, &str)] = match chip.generation {
        ..10 => &[(0, "")],
        _ if chip.has(GFX125) => &[(WAVE32, "+wavefrontsize32")],
        _ => &[(WAVE32, "+wavefrontsize32"), (WAVE64, "+wavefrontsize64")],
    };
    let halves: &[(u8, &str)] = match chip.generation {
        ..11 => &[(0, "")],
        _ => &[(HALVES, ",+real-true16"), (WHOLE, ",-real-true16")],
    };
    let pairs = waves
        .iter()
        .flat_map(|wave| halves.iter().map(move |half| (wave, half)));
    pairs
        .map(|(wave, half)| Mode {
            limits: wave.0 | half.0,
            processor: Processor {
                name: chip.instruction_set.to_owned(),
                features: [wave.1, half.1].concat(),
            },
        })
        .collect()
}

/// The first 16 bytes of an instruction.
fn word_of(bytes: &[u8]) -> u128 {
    bytes
        .iter()
        .take(16)
        .rev()
        .fold(0, |word, &byte| word << 8 | u128::from(byte))
}

fn descriptions() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/amdgpu/descriptions")
}

fn read(name: &str) -> Result<&'static str> {
    let path = descriptions().join(name);
    Ok(fs::read_to_string(&path)
        .with_context(|| format!("cannot read {}", path.display()))?
        .leak())
}

/// Learns the instruction sets of the processors `names`, of which `gfx` stands for all.
pub fn learn(names: &[String]) -> Result<()> {
    let encodings = encodings::parse(read("encodings.txt")?).map_err(|error| anyhow!(error))?;
    let probes = read("probes.txt")?;
    let listed = |keyword| {
        probes
            .lines()
            .filter_map(move |line| line.strip_prefix(keyword))
    };
    let rewrites: Vec<_> = listed("rewrite ")
        .filter_map(|line| line.split_once(" => "))
        .collect();
    let mut files: Vec<Facts> = Vec::new();
    for generation in 6..=12 {
        let text = read(&format!("learned/gfx{generation}.txt")).unwrap_or_default();
        files.push(learned::parse(text).map_err(|error| anyhow!(error))?);
    }

    let mut sets = Vec::new();
    for name in names {
        for name in if name == "gfx" {
            INSTRUCTION_SETS.to_vec()
        } else {
            vec![name.as_str()]
        } {
            let chip = Chip::named(name).with_context(|| format!("{name} is not in chips.rs"))?;
            let drafts = drafts(chip, &encodings, &rewrites)?;
            let facts = &mut files[usize::from(chip.generation) - 6];
            facts
                .values_mut()
                .for_each(|sets| *sets &= !chip.set_mask());
            add(facts, chip, forms(chip, &drafts)?);
            println!("{}: {} forms", chip.instruction_set, drafts.len());
            sets.push((chip, drafts));
        }
    }

    // A mnemonic of one instruction set is the likeliest alias in another.
    let mut candidates: BTreeSet<_> = listed("aliases ")
        .flat_map(str::split_whitespace)
        .map(str::to_owned)
        .collect();
    for fact in files.iter().flat_map(Facts::keys) {
        if let Fact::Form(_, _, mnemonic) = fact {
            candidates.insert(split_suffix(mnemonic).0.to_owned());
        }
    }
    for (chip, drafts) in &sets {
        let found = Assembler::new(&modes(chip)[0].processor)?.settle(|assembler| {
            let aliases = names::aliases(
                &candidates,
                drafts.iter().map(|(_, draft)| draft),
                assembler,
            );
            [names::names(chip.generation, assembler), aliases].concat()
        })?;
        add(&mut files[usize::from(chip.generation) - 6], chip, found);
    }

    fs::create_dir_all(descriptions().join("learned"))?;
    for (generation, mut facts) in (6..).zip(files) {
        facts.retain(|_, sets| *sets != 0);
        fs::write(
            descriptions().join(format!("learned/gfx{generation}.txt")),
            learned::write(&facts),
        )?;
    }
    Ok(())
}

fn add(facts: &mut Facts, chip: &Chip, new: Vec<Fact>) {
    for fact in new {
        *facts.entry(fact).or_default() |= chip.set_mask();
    }
}

fn drafts<'e>(
    chip: &Chip,
    all: &'e [Encoding],
    rewrites: &[(&str, &str)],
) -> Result<Vec<(usize, Draft<'e>)>> {
    let encodings: Vec<_> = all
        .iter()
        .filter(|encoding| encoding.generations.contains(&chip.generation))
        .collect();
    if chip.generation >= 8 {
        return explore::explore(&encodings, &modes(chip));
    }
    let donors = drafts(
        Chip::named("gfx803").context("gfx803 is not in chips.rs")?,
        all,
        rewrites,
    )?;
    Assembler::new(&modes(chip)[0].processor)?
        .settle(|assembler| borrow::borrow(&encodings, &donors, rewrites, assembler))
}

fn forms(chip: &Chip, drafts: &[(usize, Draft)]) -> Result<Vec<Fact>> {
    let mut facts = Vec::new();
    for (index, mode) in modes(chip).iter().enumerate() {
        facts.extend(Assembler::new(&mode.processor)?.settle(|assembler| {
            let drafts = drafts.iter().filter(|(mode, _)| *mode == index);
            let forms = drafts.map(|(_, draft)| {
                let mnemonic = draft.text.split(' ').next().unwrap_or_default().to_owned();
                Fact::Form(
                    finish::finish(draft, chip, assembler),
                    draft.encoding.opcode.get(draft.word),
                    mnemonic,
                )
            });
            forms.collect::<Vec<_>>()
        })?);
    }
    Ok(facts)
}
