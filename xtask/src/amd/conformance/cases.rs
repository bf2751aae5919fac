//! LLVM's own assembler and disassembler cases, judged by what LLVM 22 makes of each.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpuasm_amdgpu::{Printer, Stencils, Target};
use gpuasm_syntax::{Cursor, Symbols};

use crate::amd::llvm::{Answer, Assembler, Disassembler, Processor, to_hex};
use crate::{cache, process};

const SOURCE: &str = "llvm-toolchain-22_22.1.8.orig.tar.xz";
const SOURCE_HASH: &str = "SHA256:b49b9277aef97616320b2da259e1f8174c65b0ce2fbe2e8629644a97693402fe";

/// The folder `llvm/test/MC` of Debian's source package, which lies beside the binary one.
pub fn test_folder() -> Result<PathBuf> {
    let folder = cache::folder("llvm-22-cases", |empty| {
        let uris =
            process::output(Command::new("apt-get").args(["download", "--print-uris", "llvm-22"]))?;
        let uris = String::from_utf8(uris)?;
        let (pool, _) = uris
            .split('\'')
            .nth(1)
            .and_then(|uri| uri.rsplit_once('/'))
            .context("apt knows no llvm-22")?;
        let archive = empty.join(SOURCE);
        let mut download = Command::new("/usr/lib/apt/apt-helper");
        process::output(
            download
                .args(["download-file", &format!("{pool}/{SOURCE}")])
                .arg(&archive)
                .arg(SOURCE_HASH),
        )?;
        let wanted = [
            "--strip-components=1",
            "--wildcards",
            "*/llvm/test/MC/AMDGPU",
            "*/llvm/test/MC/Disassembler/AMDGPU",
        ];
        process::output(
            Command::new("tar")
                .current_dir(empty)
                .args(["xf", SOURCE])
                .args(wanted),
        )?;
        Ok(fs::remove_file(archive)?)
    })?;
    Ok(folder.join("llvm/test/MC"))
}

#[rustfmt::skip]
const OLD_NAMES: [(&str, &str); 12] = [
    ("tahiti", "gfx600"), ("pitcairn", "gfx601"), ("verde", "gfx601"), ("kaveri", "gfx700"), ("hawaii", "gfx701"),
    ("bonaire", "gfx704"), ("carrizo", "gfx801"), ("tonga", "gfx802"), ("iceland", "gfx802"), ("fiji", "gfx803"),
    ("polaris10", "gfx803"), ("stoney", "gfx810"),
];

/// The processors of a file's `RUN:` lines, but for settings that no processor has.
fn processors(text: &str) -> BTreeMap<Processor, Target> {
    let mut found = BTreeMap::new();
    for line in text.lines().filter(|line| line.contains("RUN:")) {
        let option = |name: &str| {
            Some(
                line.split_once(name)?
                    .1
                    .split(' ')
                    .next()?
                    .to_ascii_lowercase(),
            )
        };
        let name = option("-mcpu=").unwrap_or_default();
        let name = OLD_NAMES
            .iter()
            .find(|old| old.0 == name)
            .map_or(name.clone(), |old| old.1.to_owned());
        let features = option("-mattr=").unwrap_or_default();
        let settings = features
            .split(',')
            .filter(|feature| feature.contains("true16") || feature.starts_with("+wave"));
        let settings: BTreeSet<_> = settings.collect();
        let target = settings.iter().fold(name.clone(), |target, feature| {
            format!("{target}:{}{}", &feature[1..], &feature[..1])
        });
        if let (Ok(target), false) = (
            target.parse(),
            settings.contains("+wavefrontsize32") && settings.contains("+wavefrontsize64"),
        ) {
            found.insert(
                Processor {
                    name,
                    features: Vec::from_iter(settings).join(","),
                },
                target,
            );
        }
    }
    found
}

/// The same processor with the other syntax for 16-bit registers, which gpuasm takes too.
fn other_syntax(processor: &Processor, target: Target) -> Processor {
    let uses_halves = processor.features.contains("+real")
        || target.generation() == 11 && !processor.features.contains("-real");
    let wave = if target.wave_size() == 64 {
        "+wavefrontsize64"
    } else {
        "+wavefrontsize32"
    };
    Processor {
        name: processor.name.clone(),
        features: format!("{wave},{}real-true16", if uses_halves { '-' } else { '+' }),
    }
}

/// For each generation and kind of case: those that agree, and all.
#[derive(Default)]
struct Tally {
    counts: BTreeMap<(u8, &'static str), (u32, u32)>,
    failures: String,
}

const VALID: &str = "valid";
const INVALID: &str = "invalid";

impl Tally {
    fn count(&mut self, target: Target, kind: &'static str, failure: Option<String>) {
        let (agreed, all) = self.counts.entry((target.generation(), kind)).or_default();
        *all += 1;
        match failure {
            Some(failure) => drop(writeln!(self.failures, "{kind}\t{target}\t{failure}")),
            None => *agreed += 1,
        }
    }
}

/// The name and the expression of `name = expression` or `.set name, expression`.
fn assignment(line: &str) -> Option<(&str, &str)> {
    let mut cursor = Cursor::new(line.strip_prefix(".set ").unwrap_or(line));
    let name = cursor.word()?;
    cursor
        .eat(if line.starts_with(".set ") {
            b','
        } else {
            b'='
        })
        .then_some((name, cursor.rest()))
}

/// The instructions and assignments of a file. One with blocks is not a list of cases.
fn statements(text: &str) -> Vec<&str> {
    if [
        ".macro",
        ".amdhsa_kernel",
        "_metadata",
        ".amd_kernel_code_t",
        ".if",
    ]
    .iter()
    .any(|block| text.contains(block))
    {
        return Vec::new();
    }
    let lines = text
        .lines()
        .filter_map(|line| line.split("//").next()?.split([';', '#']).next())
        .map(str::trim);
    lines
        .filter(|line| {
            assignment(line).is_some()
                || line.starts_with(char::is_alphabetic) && !line.ends_with(':')
        })
        .collect()
}

fn assembler_cases(files: &[String], stride: usize, tally: &mut Tally) -> Result<()> {
    // Files without symbols are pooled, so that each line is judged once for each processor.
    let mut pooled: BTreeMap<Processor, (Target, BTreeSet<&str>)> = BTreeMap::new();
    let mut runs = Vec::new();
    for text in files {
        let lines = statements(text);
        for (processor, target) in processors(text) {
            if lines.iter().any(|line| assignment(line).is_some()) {
                runs.push((
                    processor.assemble(&lines)?,
                    processor,
                    target,
                    lines.clone(),
                ));
            } else {
                pooled
                    .entry(processor)
                    .or_insert((target, BTreeSet::new()))
                    .1
                    .extend(&lines);
            }
        }
    }
    for (processor, (target, lines)) in pooled {
        let lines: Vec<_> = lines.into_iter().step_by(stride).collect();
        runs.push((answers(&processor, &lines)?, processor, target, lines));
    }
    for (expected, processor, target, lines) in runs {
        let (mut symbols, mut accepted) = (Symbols::default(), Vec::new());
        target.define_symbols(&mut symbols);
        for (line, expected) in lines.into_iter().zip(expected) {
            let scope = symbols.at(symbols.moment());
            if let Some((name, expression)) = assignment(line) {
                scope
                    .constant(expression)
                    .into_iter()
                    .for_each(|value| symbols.set(name, value));
                continue;
            }
            match (expected, target.parse(line, scope)) {
                (Ok((_, bytes)), Ok(ours)) if ours.bytes() == bytes => {
                    tally.count(target, VALID, None)
                }
                (Ok((_, bytes)), ours) => {
                    let ours = ours.map_or_else(
                        |error| error.message().to_owned(),
                        |ours| to_hex(ours.bytes()),
                    );
                    tally.count(
                        target,
                        VALID,
                        Some(format!("{line}\t{}\t{ours}", to_hex(&bytes))),
                    );
                }
                (Err(_), Err(_)) => tally.count(target, INVALID, None),
                (Err(message), Ok(ours)) => accepted.push((line, message, ours.bytes().to_vec())),
            }
        }
        let lines: Vec<_> = accepted.iter().map(|case| case.0).collect();
        let others = if target.generation() >= 11 {
            answers(&other_syntax(&processor, target), &lines)?
        } else {
            Vec::new()
        };
        for (index, (line, message, bytes)) in accepted.into_iter().enumerate() {
            match others.get(index) {
                Some(Ok((_, other))) if *other == bytes => tally.count(target, VALID, None),
                _ => tally.count(target, INVALID, Some(format!("{line}\t{message}"))),
            }
        }
    }
    Ok(())
}

fn answers(processor: &Processor, lines: &[&str]) -> Result<Vec<Answer>> {
    // A tab would end the line's record in the cache.
    let ask = |assembler: &mut Assembler| {
        lines
            .iter()
            .filter_map(|line| assembler.ask(&line.replace('\t', " ")))
            .collect()
    };
    if lines.is_empty() {
        Ok(Vec::new())
    } else {
        Assembler::new(processor)?.settle(ask)
    }
}

fn disassembler_cases(files: &[String], stride: usize, tally: &mut Tally) -> Result<()> {
    let mut pooled: BTreeMap<Processor, (Target, BTreeSet<Vec<u8>>)> = BTreeMap::new();
    for text in files {
        let words = text.lines().filter_map(|line| {
            let bytes = line
                .split('#')
                .next()?
                .split([' ', ',', '[', ']', '\t'])
                .filter(|byte| !byte.is_empty());
            bytes
                .map(|byte| u8::from_str_radix(byte.strip_prefix("0x")?, 16).ok())
                .collect::<Option<Vec<_>>>()
        });
        let words: Vec<_> = words.filter(|bytes| bytes.len() >= 4).collect();
        for (processor, target) in processors(text)
            .into_iter()
            .filter(|(_, target)| target.generation() >= 8)
        {
            pooled
                .entry(processor)
                .or_insert((target, BTreeSet::new()))
                .1
                .extend(words.iter().cloned());
        }
    }
    for (processor, (target, words)) in pooled {
        let (theirs, other) = (
            Disassembler::new(&processor)?,
            Disassembler::new(&other_syntax(&processor, target))?,
        );
        Stencils::with(target, false, |stencils| {
            let mut chosen = words.iter().step_by(stride);
            chosen.try_for_each(|bytes| vary(stencils, target, bytes))
        })?;
        let (printer, mut source) = (Printer::new(target, false), Vec::new());
        for bytes in words.iter().step_by(stride) {
            // LLVM remarks on what it knows to be invalid.
            let valid = |disassembler: &Disassembler| {
                disassembler
                    .decode(bytes)
                    .filter(|(text, _)| !text.contains("/*"))
            };
            let expected =
                valid(&theirs).or_else(|| valid(&other).filter(|_| target.generation() >= 11));
            let instruction = target.decode(bytes);
            let ours =
                instruction.map(|instruction| (instruction.to_string(), instruction.bytes().len()));
            source.clear();
            let has_source =
                instruction.is_some_and(|instruction| printer.write(&instruction, &mut source));
            let failure = || format!("{}\t{expected:?}\t{ours:?}", to_hex(bytes));
            match expected {
                Some(_) => tally.count(target, VALID, (ours != expected).then(failure)),
                // llvm-mc prints a v_cmpx with another destination field, but the C interface fails.
                None if source.starts_with(b"v_cmpx")
                    && String::from_utf8_lossy(&source).contains("hidden0") => {}
                None => tally.count(target, INVALID, has_source.then(failure)),
            }
        }
    }
    Ok(())
}

/// Requires that stencils write `bytes`, and words near them, as the printer does.
fn vary(stencils: &mut Stencils, target: Target, bytes: &[u8]) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(
        bytes
            .iter()
            .fold(0, |seed: u64, &byte| seed.rotate_left(8) ^ u64::from(byte)),
    );
    let (mut code, mut ours, mut theirs) = ([bytes, &[0x55; 16]].concat(), Vec::new(), Vec::new());
    for _ in 0..8 {
        ours.clear();
        theirs.clear();
        if stencils
            .find(&code)
            .is_some_and(|found| stencils.write(found.id, &code, &mut ours))
        {
            target
                .decode(&code)
                .map(|instruction| stencils.printer().write(&instruction, &mut theirs));
            ensure!(
                ours == theirs,
                "on {target}, a stencil writes {} as `{}`",
                to_hex(&code),
                ours.escape_ascii()
            );
        }
        code[random.usize(..bytes.len())] ^= 1 << random.u8(..8);
    }
    Ok(())
}

fn read_all(folder: &Path) -> Result<Vec<String>> {
    cache::files_in(folder)?
        .iter()
        .map(|file| Ok(fs::read_to_string(file)?))
        .collect()
}

/// Prints the share of cases that agree on each generation. `quick` takes every tenth.
pub fn run(quick: bool) -> Result<()> {
    let (folder, stride, mut tally) =
        (test_folder()?, if quick { 10 } else { 1 }, Tally::default());
    assembler_cases(&read_all(&folder.join("AMDGPU"))?, stride, &mut tally)?;
    disassembler_cases(
        &read_all(&folder.join("Disassembler/AMDGPU"))?,
        stride,
        &mut tally,
    )?;
    let report = cache::root()?.join("amd-disagreements.txt");
    fs::write(&report, &tally.failures)?;
    let mut short = tally.counts.len() != 14;
    for ((generation, kind), (agreed, all)) in tally.counts {
        let share = 100.0 * f64::from(agreed) / f64::from(all);
        println!("gfx{generation}: {agreed} of LLVM's {all} {kind} cases agree ({share:.3}%)");
        short |= share < if kind == VALID { 99.9 } else { 99.0 };
    }
    ensure!(
        !short,
        "too few of LLVM's cases agree: see {}",
        report.display()
    );
    Ok(())
}
