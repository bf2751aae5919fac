//! What each instruction reads and writes, compared with LLVM's descriptions.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use gpuasm_amdgpu::effects::{EXEC, SCC, VCC};
use gpuasm_amdgpu::{File as Registers, Instruction, Role, Target};
use gpuasm_amdgpu_description::matches;

#[rustfmt::skip]
const PROCESSORS: [&str; 13] = [
    "gfx803", "gfx810", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1011", "gfx1030",
    "gfx1150", "gfx1201", "gfx1250",
];
/// Where gpuasm is meant to differ: lines of `DIFFERENCE: PATTERN ...`.
const MEANT: &str = include_str!("../roles-differ.txt");

const SHOWN: usize = 3;

/// Registers by their names here: `v1`, `a1`, `s1`, `vcc`, `exec`, `m0` and `scc`.
type Names = BTreeSet<String>;

/// The bytes in every line of LLVM's tests that shows an encoding.
fn words(folder: &Path, all: &mut BTreeSet<Vec<u8>>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            words(&path, all)?;
            continue;
        }
        for line in String::from_utf8_lossy(&fs::read(&path)?).lines() {
            let list = line
                .split_once("encoding: [")
                .and_then(|(_, rest)| rest.split(']').next());
            let bytes = list.map(|list| {
                list.split(',')
                    .map(|byte| u8::from_str_radix(byte.strip_prefix("0x")?, 16).ok())
            });
            all.extend(bytes.and_then(Iterator::collect::<Option<Vec<u8>>>));
        }
    }
    Ok(())
}

/// What `instruction` reads, what it may keep, and what it writes.
fn ours(instruction: &Instruction) -> [Names; 3] {
    let (target, mut sets) = (instruction.target(), <[Names; 3]>::default());
    for access in instruction.accesses() {
        let used = access.registers;
        // The hardware drops the low bits of a scalar tuple's number.
        let step = if used.file == Registers::Scalar {
            u16::from(used.count).next_power_of_two().min(4)
        } else {
            1
        };
        let names = (used.index / step * step..)
            .take(used.count.into())
            .filter_map(|index| match (used.file, index) {
                (Registers::Vector, _) => Some(format!("v{index}")),
                (Registers::Accumulation, _) => Some(format!("a{index}")),
                _ if used.index < target.scalar_registers() => Some(format!("s{index}")),
                _ if used.index & !1 == VCC => Some("vcc".into()),
                _ if used.index & !1 == EXEC => Some("exec".into()),
                _ if used.index == SCC && access.operand.is_empty() => Some("scc".into()),
                _ => (used.index == 124 + u16::from(target.generation() > 10)).then(|| "m0".into()),
            });
        let roles = [
            used.role != Role::Written && !access.is_partial,
            access.is_partial,
            used.role != Role::Read,
        ];
        let names: Vec<_> = names.collect();
        sets.iter_mut()
            .zip(roles)
            .filter(|(_, has)| *has)
            .for_each(|(set, _)| set.extend(names.clone()));
    }
    sets
}

/// What a line of the oracle says is read, and what written.
fn theirs(line: &str) -> [Names; 2] {
    let mut sets = <[Names; 2]>::default();
    for (role, name) in line
        .split_whitespace()
        .filter_map(|item| item.split_once(':'))
        .filter(|(_, name)| !name.starts_with("SRC_"))
    {
        let names = name
            .split('_')
            .filter_map(|part| match part.split_once("GPR") {
                Some((file, number)) => number
                    .parse::<u16>()
                    .ok()
                    .map(|number| format!("{}{number}", file.to_lowercase())),
                None => ["VCC", "EXEC", "M0", "SCC"]
                    .contains(&part)
                    .then(|| part.to_lowercase()),
            });
        sets[usize::from(role == "w")].extend(names);
    }
    sets
}

fn differences(instruction: &Instruction, line: &str) -> BTreeSet<String> {
    let ([read, kept, written], [their_read, their_written]) = (ours(instruction), theirs(line));
    let sides = [
        ("we read", &read - &their_read),
        ("LLVM reads", &(&their_read - &read) - &kept),
        ("we write", &written - &their_written),
        ("LLVM writes", &their_written - &written),
    ];
    let file = |name: &str| {
        if name == "m0" {
            "m0".to_owned()
        } else {
            name.replace(|digit: char| digit.is_ascii_digit(), "")
        }
    };
    sides
        .iter()
        .flat_map(|(side, names)| {
            names
                .iter()
                .map(move |name| format!("{side} {}", file(name)))
        })
        .collect()
}

fn is_meant(difference: &str, instruction: &Instruction) -> bool {
    let lines = MEANT
        .lines()
        .filter_map(|line| line.strip_prefix(difference)?.strip_prefix(':'));
    let full = format!("{}/{}", instruction.encoding(), instruction.mnemonic());
    lines
        .flat_map(str::split_whitespace)
        .any(|pattern| matches(pattern, instruction.mnemonic()) || matches(pattern, &full))
}

/// Compares a few words of each form, from the tests in `folder`, with what the program `oracle` says.
pub fn run(oracle: &str, folder: &str) -> Result<()> {
    let mut all = BTreeSet::new();
    words(Path::new(folder), &mut all)?;
    let (mut compared, mut meant, mut unmeant) = (0, 0, BTreeMap::<_, BTreeMap<_, _>>::new());
    for processor in PROCESSORS {
        let target: Target = processor.parse()?;
        let mut forms = HashMap::new();
        for instruction in all
            .iter()
            .filter_map(|bytes| target.decode(bytes).filter(|found| found.bytes() == bytes))
        {
            // Where two operands share a register, a wrong role can hide.
            let uses = instruction.registers();
            let is_apart = uses.iter().enumerate().all(|(index, used)| {
                !uses[..index]
                    .iter()
                    .any(|other| crate::faults::overlap(used, other))
            });
            let is_plain = uses.iter().all(|used| {
                used.file != Registers::Scalar || used.index < 100 || used.index == VCC
            });
            let roles: Vec<_> = instruction
                .accesses()
                .map(|access| (access.operand, access.registers.role))
                .collect();
            let known = forms
                .entry((instruction.mnemonic(), instruction.encoding(), roles))
                .or_insert((false, instruction));
            if is_apart && is_plain && !known.0 {
                *known = (true, instruction);
            }
        }
        let chosen: Vec<_> = forms
            .into_values()
            .map(|(_, instruction)| instruction)
            .collect();
        let (mut text, mut input): (_, File) = (String::new(), tempfile::tempfile()?);
        for instruction in &chosen {
            instruction
                .bytes()
                .iter()
                .try_for_each(|byte| write!(text, "{byte:02x}"))?;
            text.push('\n');
        }
        input.write_all(text.as_bytes())?;
        input.rewind()?;
        let output = Command::new(oracle).arg(processor).stdin(input).output()?;
        ensure!(
            output.status.success(),
            "LLVM failed on {processor}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        for (instruction, line) in chosen
            .iter()
            .zip(String::from_utf8(output.stdout)?.lines())
            .filter(|(_, line)| *line != "?")
        {
            let differences = differences(instruction, line);
            compared += 1;
            meant += usize::from(!differences.is_empty());
            for difference in differences
                .into_iter()
                .filter(|difference| !is_meant(difference, instruction))
            {
                unmeant.entry(difference).or_default().insert(
                    instruction.mnemonic(),
                    format!("{processor} {instruction}: {line}"),
                );
            }
        }
    }
    for (difference, cases) in &unmeant {
        let names: Vec<_> = cases.keys().copied().collect();
        println!(
            "{difference}: {}\n  as in {}",
            names.join(" "),
            Vec::from_iter(cases.values().take(SHOWN).cloned()).join("\n        ")
        );
    }
    ensure!(
        unmeant.is_empty() && compared > 0,
        "some roles differ from LLVM's"
    );
    println!(
        "{compared} forms on {} processors: {} agree with LLVM, and {meant} differ as roles-differ.txt says",
        PROCESSORS.len(),
        compared - meant
    );
    Ok(())
}
