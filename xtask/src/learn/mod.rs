//! `cargo xtask learn`: derives the description of an architecture from what nvdisasm prints.
//!
//! `seeds` finds words for each opcode. For each, `opcode` loops: `base` walks to a telling word,
//! `guess` builds a form from its neighbours (`values`, `choices`, `optional`), and `refine` mends
//! forms that other answers contradict. Then `roles` adds what each register operand does, and `real`
//! adds what compilers put into hidden bits.

mod base;
mod choices;
mod descriptors;
pub mod generation;
mod guess;
mod life_ranges;
pub mod nvdisasm;
mod opcode;
mod optional;
mod prober;
mod reading;
pub mod real;
mod refine;
mod roles;
mod scheduling;
pub mod seeds;
mod synonyms;
mod values;
mod vectors;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};

use gpuasm_sass_engine::description::{self, Architecture, Description};

use prober::Prober;
use real::RealCode;

const HEADER: &str =
    "# Written by `cargo xtask learn`. Do not edit; docs/descriptions.md explains the syntax.\n";

const fn bit(position: u8) -> u128 {
    1 << position
}

fn folder() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../crates/sass/descriptions")
}

/// The text of the hand-kept list of targets.
pub fn target_list() -> Result<String> {
    Ok(fs::read_to_string(folder().join("targets.txt"))?)
}

/// The description called `name`, as it stands on disk.
pub fn load(name: &str) -> Result<Description> {
    let text = |name: &str| {
        fs::read_to_string(folder().join(format!("{name}.isa")))
            .map_err(|error| format!("{name}.isa: {error}"))
    };
    description::read(name, &text).map_err(|fault| anyhow!(fault))
}

/// Learns the architecture of `target`, and writes its description.
pub fn learn(target: &str) -> Result<()> {
    let list = target_list()?;
    let architectures = Architecture::list(&list);
    let architecture = architectures
        .iter()
        .find(|architecture| architecture.targets.contains(&target))
        .with_context(|| format!("add {target} to targets.txt first"))?;
    ensure!(
        crate::nvidia::sm_number(target)? >= crate::nvidia::OLDEST,
        "no nvdisasm knows {target}: its description is kept by hand"
    );
    let parent = architecture.parent.map(load).transpose()?;
    // Children hold only their differences, so they are written again against the new parent.
    let children = architectures
        .iter()
        .filter(|child| child.parent == Some(architecture.name()));
    let children: Vec<(&str, Description)> = children
        .filter_map(|child| Some((child.name(), load(child.name()).ok()?)))
        .collect();

    let others = architectures
        .iter()
        .filter(|other| other.name() != architecture.name());
    let others: Vec<Description> = others.filter_map(|other| load(other.name()).ok()).collect();
    let description = derive(architecture, parent.as_ref(), &others)?;
    description.check().map_err(|fault| anyhow!(fault))?;
    let save = |name: &str, description, parent| {
        fs::write(
            folder().join(format!("{name}.isa")),
            HEADER.to_owned() + &description::write(description, parent),
        )
    };
    save(
        architecture.name(),
        &description,
        architecture.parent.zip(parent.as_ref()),
    )?;
    vectors::write(architecture.name(), &description, parent.as_ref())?;
    for (name, child) in &children {
        save(name, child, Some((architecture.name(), &description)))?;
    }
    Ok(())
}

fn derive(
    architecture: &Architecture,
    parent: Option<&Description>,
    others: &[Description],
) -> Result<Description> {
    let name = architecture.name();
    let real = RealCode::load(&architecture.targets)?;
    let prober = Prober::new(name)?;
    let generation = prober.generation;
    let seeds = prober.run(seeds::find(&prober, others, &real))?;
    let inherited = |opcode| {
        parent
            .and_then(|parent| parent.opcodes.get(&opcode))
            .map_or(&[][..], Vec::as_slice)
    };
    let learned =
        prober.run(prober::all(seeds.into_iter().map(|(opcode, words)| {
            opcode::learn(&prober, opcode, words, inherited(opcode))
        })))?;

    let mut description = Description {
        layout: generation.layout,
        ..Description::default()
    };
    let (mut asked, mut unexplained) = (0, 0);
    let mut guesses = Vec::new();
    for learned in learned {
        asked += learned.asked;
        unexplained += learned.unexplained.len();
        if let Some((word, answer)) = learned.unexplained.first() {
            let text = answer.as_ref().map_or("refused", |printed| &printed.text);
            println!(
                "{name}: {} unexplained like {word:032x} {text}",
                learned.unexplained.len()
            );
        }
        guesses.extend(learned.forms);
    }
    let known_roles = fs::read_to_string(folder().join("roles.txt"))?;
    for (guess, form) in guesses
        .iter()
        .zip(roles::assign(name, &guesses, &known_roles)?)
    {
        description
            .opcodes
            .entry(generation.opcode(guess.base, form.mnemonic()))
            .or_default()
            .push(form);
    }
    description
        .opcodes
        .values_mut()
        .for_each(|forms| descriptors::find_hidden(&generation.layout, forms));
    let mut unknown = real.set_defaults(&mut description, parent);
    let forms: usize = description.opcodes.values().map(Vec::len).sum();
    println!(
        "{name}: {} opcodes, {forms} forms; {unexplained} of {asked} probes unexplained; {} real words unknown",
        description.opcodes.len(),
        unknown.len()
    );
    unknown.sort_by_key(|&word| generation.selector().get(word));
    unknown.dedup_by_key(|word| generation.selector().get(*word));
    for (word, answer) in unknown.iter().zip(prober.run(prober.ask(&unknown))?) {
        println!(
            "{name}: unknown {word:032x} {}",
            answer.as_ref().map_or("refused", |printed| &printed.text)
        );
    }
    Ok(description)
}
