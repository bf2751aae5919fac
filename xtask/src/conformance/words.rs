//! Words that no compiler wrote read as nvdisasm reads them, and any word survives its text.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Result, ensure};
use fastrand::Rng;
use gpuasm_sass_engine::compile::Compiler;
use gpuasm_sass_engine::control;
use gpuasm_sass_engine::framing::Framing;
use gpuasm_sass_engine::tables::InstructionSet;

use super::{Options, show};
use crate::learn::generation::Generation;
use crate::learn::nvdisasm::{Nvdisasm, Printed};
use crate::learn::{self, real, seeds};
use crate::{nvidia, process, product};

/// The share of valid mutated words that must read the same.
const REQUIRED: f64 = 0.99;
const QUICK_TARGETS: [&str; 6] = ["sm_35", "sm_52", "sm_75", "sm_86", "sm_90a", "sm_120a"];
/// Not a seed that learning uses.
const SEED: u64 = 0x5a55_0001;

#[derive(Default)]
struct Tally {
    /// Words that nvdisasm prints with no `INVALID` or `???`.
    valid: usize,
    /// Those among them that gpuasm prints alike.
    same: usize,
    /// Words that gpuasm decodes and nvdisasm does not.
    extra: usize,
    /// Valid words whose vendor text does not assemble to a word with that text.
    misassembled: usize,
    examples: BTreeMap<String, String>,
}

pub fn run(options: &Options) -> Result<()> {
    let list = learn::target_list()?;
    let count = if options.quick { 20_000 } else { 100_000 };
    let mut failed = Vec::new();
    for architecture in gpuasm_sass_engine::description::Architecture::list(&list) {
        let is_chosen = |target: &str| {
            (!options.quick || QUICK_TARGETS.contains(&target))
                && nvidia::sm_number(target).is_ok_and(|sm| options.takes(sm))
        };
        let targets: Vec<&str> = architecture
            .targets
            .iter()
            .copied()
            .filter(|target| is_chosen(target))
            .collect();
        let sm = nvidia::sm_number(architecture.name())?;
        let generation = Generation::of(sm);
        if targets.is_empty() || sm < nvidia::OLDEST {
            continue;
        }
        let mut compiler = Compiler::default();
        compiler.add(&learn::load(architecture.name())?);
        let tables = compiler.tables();
        let set = tables.set(0);
        let mut random = Rng::with_seed(SEED);
        // No library has code for the embedded GPUs, so their parents' stands in.
        let sources: Vec<&str> = architecture
            .targets
            .iter()
            .copied()
            .chain(architecture.parent.filter(|_| matches!(sm, 53 | 62 | 72)))
            .collect();
        let real = real_words(generation, &sources, &mut random)?;
        for target in &targets {
            let count = count / targets.len();
            let mutated: Vec<u128> = (0..count)
                .map(|index| generation.mutate(real[index % real.len()], &mut random))
                .collect();
            let drawn = seeds::drawn_words(generation, set, count, &mut random);
            for (kind, words) in [("mutated", &mutated), ("drawn", &drawn)] {
                let tally = compare(set, words, &Nvdisasm::new(target)?)?;
                let share = tally.same as f64 / tally.valid as f64;
                println!(
                    "{target} {kind}: {} of {} valid words read the same ({:.3}%), {} misassembled; {} that nvdisasm refuses are read",
                    tally.same,
                    tally.valid,
                    100.0 * share,
                    tally.misassembled,
                    tally.extra
                );
                show(&Vec::from_iter(tally.examples.into_values()));
                if share.is_nan() || share < REQUIRED || tally.misassembled > 0 {
                    failed.push(format!("{target} {kind}"));
                }
            }
            let arbitrary = (0..count).map(|_| random.u128(..)).collect();
            survives(target, set.framing(), &[mutated, drawn, arbitrary].concat())?;
        }
    }
    ensure!(
        failed.is_empty(),
        "misassembled, or below {REQUIRED}: {}",
        failed.join(", ")
    );
    Ok(())
}

/// Real words, half of them as often as they occur and half with every opcode as likely as another.
fn real_words(generation: &Generation, targets: &[&str], random: &mut Rng) -> Result<Vec<u128>> {
    let mut paths = real::cubins(targets)?;
    random.shuffle(&mut paths);
    let mut words = Vec::new();
    for path in paths.iter().take(150) {
        let mut own = real::words_of(path, generation.layout.framing)?;
        if generation.layout.framing == Framing::Maxwell {
            // A dual-issue pair is printed as one, and these words have no neighbours.
            own.iter_mut()
                .for_each(|word| *word |= control::STALL.place(1));
        }
        words.extend((0..own.len().min(20_000)).map(|_| own[random.usize(..own.len())]));
    }
    let mut by_opcode: BTreeMap<u64, Vec<u128>> = BTreeMap::new();
    words.iter().for_each(|&word| {
        by_opcode
            .entry(generation.selector().get(word))
            .or_default()
            .push(word)
    });
    let groups: Vec<Vec<u128>> = by_opcode.into_values().collect();
    ensure!(
        !groups.is_empty(),
        "there is no real code for {}",
        targets[0]
    );
    let draw = |index: usize| {
        let group = if index.is_multiple_of(2) {
            &words
        } else {
            &groups[random.usize(..groups.len())]
        };
        group[random.usize(..group.len())]
    };
    Ok((0..100_000).map(draw).collect())
}

fn compare(set: InstructionSet, words: &[u128], nvdisasm: &Nvdisasm) -> Result<Tally> {
    let listing = |word, address: u32| {
        let mut text = Vec::new();
        set.write_listing(&set.decode(word)?, address.into(), &mut text);
        String::from_utf8(text).ok()
    };
    let mut tally = Tally::default();
    for (&word, answer) in words.iter().zip(nvdisasm.read(words)?) {
        let mut note = |theirs: &str, ours: &str| {
            let mnemonic = theirs
                .split([' ', '.'])
                .find(|word| !word.starts_with('@'))
                .unwrap_or_default();
            tally
                .examples
                .entry(mnemonic.into())
                .or_insert_with(|| format!("{word:032x}\n  nvdisasm {theirs}\n  gpuasm   {ours}"));
        };
        let Some(Printed { text, address }) = answer.filter(Printed::is_valid) else {
            // Forms do not judge stall counts and reuse flags, so ask only about words whose code is surely legal.
            let is_plain = nvdisasm.generation.normalise(word) & !control::REUSE.mask() == word;
            tally.extra += usize::from(is_plain && set.decode(word).is_some());
            continue;
        };
        tally.valid += 1;
        let ours = listing(word, address);
        if ours.as_deref() != Some(&text) {
            note(&text, ours.as_deref().unwrap_or(".inst"));
            continue;
        }
        tally.same += 1;
        let statement = text.trim_end_matches([' ', ';']);
        // The vendor's text does not say whether there is a hidden descriptor.
        let mut source = Vec::new();
        set.decode(word)
            .inspect(|decoded| set.write_source(decoded, 0, None, &mut source));
        let descriptor = if String::from_utf8(source)?.contains("?desc=") {
            "?desc=UR4"
        } else {
            ""
        };
        let prefix = if set.framing().has_control_codes() {
            "[B------:R-:W-:-:S01]"
        } else {
            ""
        };
        let again = set.parse(
            &format!("{prefix} {statement} {descriptor} ?unaligned"),
            address.into(),
            &mut (),
        );
        let again = again.map_or_else(
            |error| error.to_string(),
            |parsed| listing(parsed.decoded.word, address).unwrap_or_default(),
        );
        if again.trim_end_matches([' ', ';']) != statement {
            tally.misassembled += 1;
            note(&text, &format!("assembles it to {again}"));
        }
    }
    Ok(tally)
}

/// `dis --raw` and then `asm --raw` give back the words.
fn survives(target: &str, framing: Framing, words: &[u128]) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut code = Vec::new();
    framing.write(words.iter().copied(), &mut code);
    fs::write(folder.path().join("first"), &code)?;
    for arguments in [
        &["dis", "first", "-o", "text.sass"][..],
        &["asm", "--no-check", "text.sass", "-o", "second"],
    ] {
        process::output(
            product::command()?
                .current_dir(folder.path())
                .args(arguments)
                .args(["--raw", "--arch", target]),
        )?;
    }
    ensure!(
        fs::read(folder.path().join("second"))? == code,
        "{target}: words change on their way through text"
    );
    Ok(())
}
