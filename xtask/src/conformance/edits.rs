//! With a NOP after every third instruction, every code address still names its instruction.
//!
//! nvdisasm reads the file before and after. From its first reading this works out, without any
//! help from gpuasm, what the second one must say.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use super::{Options, show};
use crate::corpus::Cubin;
use crate::{cache, nops, nvidia, process, product};

/// The share of library kernels that must be editable.
const EDITABLE: f64 = 0.999;
/// How many instructions before a call its return address may be set.
const REACH: usize = 400;

pub fn run(options: &Options) -> Result<()> {
    let mut failed = 0;
    product::command()?;
    let (mut kernels, mut refused) = (0, 0);
    for (name, cubins) in options.cubins(if options.quick { 1.5 } else { f64::INFINITY })? {
        let outcomes = cubins.par_iter().map(|cubin| {
            edit(cubin)
                .map(|edit| (edit.functions, edit.pinned))
                .with_context(|| cubin.path.display().to_string())
        });
        let (mut total, mut pinned, mut failures) = (0, Vec::new(), Vec::new());
        for outcome in outcomes.collect::<Vec<_>>() {
            match outcome {
                Ok((functions, reasons)) => {
                    total += functions;
                    pinned.extend(reasons);
                }
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        println!(
            "{name}: {} of {total} functions can be edited",
            total - pinned.len()
        );
        (kernels, refused) = (kernels + total, refused + show(&pinned));
        failed += show(&failures);
    }
    for (name, mut cubins) in options.cubins(if options.quick { 0.2 } else { 2.0 })? {
        cubins.retain(|cubin| {
            fs::read(&cubin.path)
                .map_or(true, |bytes| has_section(&bytes, ".text.").unwrap_or(true))
        });
        if options.quick {
            let has_addresses = |cubin: &Cubin| {
                ["addresses", "control"]
                    .iter()
                    .any(|name| cubin.path.to_string_lossy().contains(name))
            };
            cubins.retain(|cubin| {
                has_addresses(cubin)
                    || (name != "tests/kernels" && matches!(cubin.sm, 75 | 80 | 90 | 120))
            });
        }
        let outcomes: Vec<_> = cubins
            .par_iter()
            .map(|cubin| read_back(cubin).with_context(|| cubin.path.display().to_string()))
            .collect();
        let addresses: usize = outcomes.iter().flatten().sum();
        let failures: Vec<_> = outcomes
            .into_iter()
            .filter_map(Result::err)
            .map(|error| format!("{error:#}"))
            .collect();
        println!(
            "{name}: {} of {} cubins read back right, with {addresses} addresses",
            cubins.len() - failures.len(),
            cubins.len()
        );
        failed += show(&failures);
    }
    ensure!(failed == 0, "{failed} failures");
    ensure!(
        (kernels - refused) as f64 >= EDITABLE * kernels as f64,
        "{refused} of {kernels} functions are refused"
    );
    Ok(())
}

struct Edit {
    functions: usize,
    pinned: Vec<String>,
    /// The edited cubin, unless the edit was refused as it must be.
    bytes: Option<Vec<u8>>,
}

fn edit(cubin: &Cubin) -> Result<Edit> {
    let text = process::text(product::command()?.arg("dis").arg(&cubin.path))?;
    let pinned: Vec<_> = text
        .lines()
        .filter_map(|line| line.strip_prefix("  .pinned "))
        .map(|reason| format!("{}: {reason}", cubin.path.display()))
        .collect();
    let source = tempfile::NamedTempFile::new()?;
    fs::write(&source, nops::insert(&text))?;
    let bytes = match (
        process::output(
            product::command()?
                .args(["asm", "--no-check", "-o", "-"])
                .arg(source.path()),
        ),
        pinned.is_empty(),
    ) {
        (bytes, true) => Some(bytes?),
        (Err(error), false) if format!("{error:#}").contains("cannot move") => None,
        _ => bail!("an edit of a pinned function was not refused"),
    };
    Ok(Edit {
        functions: text.lines().filter(|line| *line == ".end").count(),
        pinned,
        bytes,
    })
}

/// What a vendor's tool prints for a cubin. It is slow, so that is kept.
fn vendor(tool: &str, flag: &str, sm: u32, path: &Path) -> Result<String> {
    let mut command = nvidia::command(tool, sm)?;
    let key = cache::key((fs::read(path)?, command.get_program(), flag));
    let kept = cache::file(&format!("readings/{key}.zst"), || {
        Ok(zstd::encode_all(
            &process::output(command.arg(flag).arg(path))?[..],
            3,
        )?)
    })?;
    Ok(String::from_utf8_lossy(&zstd::decode_all(fs::File::open(kept)?)?).into())
}

/// Returns how many addresses were compared.
fn read_back(cubin: &Cubin) -> Result<usize> {
    let Some(bytes) = edit(cubin)?.bytes else {
        return Ok(0);
    };
    let edited = tempfile::NamedTempFile::new()?;
    fs::write(&edited, &bytes)?;
    ensure!(
        !has_section(&bytes, "merc.")?,
        "a stale second form is left"
    );
    let [old, new] =
        [&cubin.path, edited.path()].map(|path| vendor("nvdisasm", "-g", cubin.sm, path));
    let (old, new) = (old?, new?);
    let (mut old, new) = (Reading::new(&old), Reading::new(&new));
    old.functions.iter_mut().for_each(Function::pad_calls);
    let mut check = Check {
        old: &old,
        new: &new,
        addresses: 0,
    };
    ensure!(
        old.functions.len() == new.functions.len(),
        "the number of functions differs"
    );
    for (before, after) in old.functions.iter().zip(&new.functions) {
        check
            .function(before, after)
            .with_context(|| format!("in {}", before.name))?;
    }
    check.data()?;
    let [old_frames, new_frames] =
        [&cubin.path, edited.path()].map(|path| vendor("cuobjdump", "-elf", cubin.sm, path));
    check.frames(&old_frames?, &new_frames?)?;
    Ok(check.addresses)
}

/// Whether the name of some section has `part` in it.
fn has_section(bytes: &[u8], part: &str) -> Result<bool> {
    use object::{Object, ObjectSection};
    let file = object::File::parse(bytes)?;
    Ok(file
        .sections()
        .any(|section| section.name().is_ok_and(|name| name.contains(part))))
}

#[derive(Default)]
struct Function<'t> {
    name: &'t str,
    /// How many instructions of the file come before it.
    first: u64,
    /// Each with the line of source that it is said to come from.
    code: Vec<(&'t str, &'t str)>,
    /// The positions after which gpuasm must add NOPs of its own, and how many.
    padding: Vec<(u64, u64)>,
}

impl Function<'_> {
    /// Where the instruction at `offset` is once the NOPs are in.
    fn moved(&self, offset: u64) -> u64 {
        let padding: u64 = self
            .padding
            .iter()
            .filter(|(at, _)| 16 * at < offset)
            .map(|(_, count)| count)
            .sum();
        offset + 16 * ((self.first + offset / 16) / 3 - self.first / 3 + padding)
    }

    /// The distance that a `RET.ABS` adds to the address of a `LEPC`, if one does, and those `LEPC`s.
    fn fixed_returns(&self) -> Option<(u64, impl Iterator<Item = u64>)> {
        let offset = |(text, _): &(&str, &str)| {
            text.split([' ', ';'])
                .find_map(hex)
                .filter(|&offset| offset > 0 && text.contains("RET.ABS"))
        };
        Some((
            self.code.iter().find_map(offset)?,
            (0..self.code.len() as u64).filter(|&at| self.mnemonic(at as usize) == "LEPC"),
        ))
    }

    /// One such distance serves all calls, so they must all be made as long as the longest.
    fn pad_calls(&mut self) {
        let Some((distance, calls)) = self.fixed_returns() else {
            return;
        };
        let lengths: Vec<_> = calls
            .map(|at| (at, self.moved(16 * at + distance) - self.moved(16 * at)))
            .collect();
        let longest = lengths.iter().map(|call| call.1).max().unwrap_or(0);
        self.padding = lengths
            .into_iter()
            .map(|(at, length)| (at, (longest - length) / 16))
            .collect();
    }

    fn size(&self) -> u64 {
        16 * self.code.len() as u64
    }

    fn mnemonic(&self, at: usize) -> &str {
        self.code
            .get(at)
            .and_then(|(text, _)| text.split([' ', ';']).find(|word| !word.starts_with('@')))
            .unwrap_or_default()
    }

    /// Whether the `value` that the `MOV` at `at` holds is an address: that after a call to come,
    /// or that of a `LEPC` just before.
    fn holds_address(&self, at: usize, value: u64) -> bool {
        let position = (value / 16) as usize;
        let after_lepc =
            |lepc: usize| self.mnemonic(lepc) == "LEPC" && !self.code[lepc].0.contains(',');
        let returns = position > at
            && position <= at + REACH
            && (at..position - 1).all(|between| !self.mnemonic(between).starts_with("CALL.ABS"));
        let call = if returns {
            self.mnemonic(position - 1)
        } else {
            ""
        };
        let follows_lepc = (at.saturating_sub(8)..at).any(after_lepc);
        value.is_multiple_of(16)
            && (call.starts_with("CALL.REL")
                || (follows_lepc
                    && (call.starts_with("CALL.ABS") || (position < at && after_lepc(position)))))
    }
}

/// The output of nvdisasm.
#[derive(Default)]
struct Reading<'t> {
    functions: Vec<Function<'t>>,
    /// The function and the offset of each label in code.
    labels: HashMap<&'t str, (usize, u64)>,
    /// Attributes, relocated data and symbol sizes.
    data: Vec<&'t str>,
    /// The constant bank of each function.
    constants: HashMap<&'t str, Vec<u8>>,
}

impl<'t> Reading<'t> {
    fn new(text: &'t str) -> Self {
        let (mut reading, mut section, mut source, mut count) = (Reading::default(), "", "", 0);
        for line in text.lines().map(str::trim) {
            let contents = line
                .strip_prefix("/*")
                .and_then(|line| line.split_once("*/"));
            let address = contents.and_then(|(address, _)| usize::from_str_radix(address, 16).ok());
            let contents = contents.map(|(_, contents)| contents.trim());
            if let Some(header) = line.strip_prefix(".section\t") {
                (section, source) = (header.split(',').next().unwrap_or_default(), "");
                reading
                    .functions
                    .extend(section.strip_prefix(".text.").map(|name| Function {
                        name,
                        first: count,
                        ..Function::default()
                    }));
                continue;
            }
            let last = reading.functions.len().wrapping_sub(1);
            match (
                reading
                    .functions
                    .last_mut()
                    .filter(|_| section.starts_with(".text.")),
                contents,
            ) {
                (Some(function), Some(instruction)) => {
                    // nvdisasm has no line for some undocumented instructions.
                    let at = address.unwrap_or(0) / 16;
                    function.code.resize(at, ("", source));
                    function.code.push((instruction, source));
                    count = function.first + at as u64 + 1;
                }
                (Some(_), None) if line.starts_with("//## File") => source = line,
                (Some(_), None) if line.starts_with(".size") => reading.data.push(line),
                (Some(function), None) => reading.labels.extend(
                    line.strip_suffix(':')
                        .map(|label| (label, (last, function.size()))),
                ),
                (None, Some(contents)) if section.starts_with(".nv.constant2.") => {
                    let bytes = contents
                        .split([' ', '\t', ','])
                        .filter_map(hex)
                        .map(|byte| byte as u8);
                    reading
                        .constants
                        .entry(&section[".nv.constant2.".len()..])
                        .or_default()
                        .extend(bytes);
                }
                (None, Some(contents))
                    if section.starts_with(".nv.info") || contents.starts_with(".dword") =>
                {
                    reading
                        .data
                        .extend((!section.contains("merc.")).then_some(contents));
                }
                _ => {}
            }
        }
        reading
    }

    /// `text` with each label in code replaced by its place, after the edit if it is to be `moved`.
    fn resolve(&self, text: &str, moved: bool, count: &mut usize) -> String {
        let is_name = |letter: char| letter.is_ascii_alphanumeric() || "_.$".contains(letter);
        let words = text
            .split_inclusive(|letter| !is_name(letter))
            .map(|piece| {
                let word = piece.trim_end_matches(|letter| !is_name(letter));
                let rest = piece[word.len()..].trim();
                match self
                    .labels
                    .get(word)
                    .map(|&(function, offset)| (function, offset, &self.functions[function]))
                {
                    Some((index, offset, function)) if offset == function.size() => {
                        format!("<{index}:end>{rest}")
                    }
                    Some((index, offset, function)) => {
                        *count += usize::from(moved);
                        format!(
                            "<{index}:{:#x}>{rest}",
                            if moved {
                                function.moved(offset)
                            } else {
                                offset
                            }
                        )
                    }
                    // Other labels only give the lengths of attributes, and are numbered afresh.
                    None if word.starts_with(".L_") => rest.into(),
                    None => format!("{word}{rest}"),
                }
            });
        words.collect()
    }
}

fn hex(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()
}

struct Check<'r> {
    old: &'r Reading<'r>,
    new: &'r Reading<'r>,
    addresses: usize,
}

impl Check<'_> {
    fn same(&mut self, old: &str, new: &str) -> Result<()> {
        let (expected, found) = (
            self.old.resolve(old, true, &mut self.addresses),
            self.new.resolve(new, false, &mut 0),
        );
        ensure!(expected == found, "expected `{expected}`, found `{found}`");
        Ok(())
    }

    fn function(&mut self, old: &Function, new: &Function) -> Result<()> {
        ensure!(new.size().is_multiple_of(128), "the code is not padded");
        let mut stored = Vec::new();
        for (at, &(text, source)) in old.code.iter().enumerate() {
            let offset = old.moved(16 * at as u64);
            let &(found, found_source) = new
                .code
                .get(offset as usize / 16)
                .context("the code is too short")?;
            let number = text
                .split([' ', ';'])
                .rfind(|word| word.contains("0x"))
                .unwrap_or_default();
            let value = match old.mnemonic(at) {
                "MOV" => hex(number)
                    .filter(|&value| old.holds_address(at, value))
                    .map(|value| format!("{:#x}", old.moved(value))),
                "RET.ABS" => old.fixed_returns().and_then(|(distance, mut calls)| {
                    calls.next().map(|at| {
                        format!("{:#x}", old.moved(16 * at + distance) - old.moved(16 * at))
                    })
                }),
                "BRX" | "BRXU" if number.starts_with('-') => Some(format!("-{:#x}", offset + 16)),
                _ => None,
            };
            self.addresses += usize::from(value.is_some());
            let expected = value.map_or(text.into(), |value| {
                text.replacen(&format!(" {number}"), &format!(" {value}"), 1)
            });
            self.same(&expected, found)
                .with_context(|| format!("at {:#x}", 16 * at))?;
            ensure!(
                source == found_source,
                "{:#x} was at `{source}` and is at `{found_source}`",
                16 * at
            );
            let targets = text
                .split_once("BRANCH_TARGETS")
                .map_or("", |(_, targets)| targets);
            stored.extend(
                targets
                    .split([' ', ',', '"'])
                    .filter_map(|label| Some(self.old.labels.get(label)?.1)),
            );
            if old.mnemonic(at).starts_with("CALL.REL") && text.contains(" R") {
                let subroutines = self.old.labels.iter().filter(|(name, place)| {
                    name.starts_with('$') && self.old.functions[place.0].name == old.name
                });
                stored.extend(subroutines.map(|(_, place)| place.1));
            }
        }
        let words = |reading: &Reading| {
            reading.constants.get(old.name).map_or(Vec::new(), |bytes| {
                bytes
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&word| u32::from_le_bytes(word).into())
                    .collect()
            })
        };
        let expected: Vec<u64> = words(self.old)
            .into_iter()
            .map(|word| {
                if stored.contains(&word) {
                    old.moved(word)
                } else {
                    word
                }
            })
            .collect();
        self.addresses += words(self.old)
            .iter()
            .filter(|word| stored.contains(word))
            .count();
        ensure!(
            expected == words(self.new),
            "the constants are {:x?}, not {expected:x?}",
            words(self.new)
        );
        Ok(())
    }

    fn data(&mut self) -> Result<()> {
        ensure!(
            self.old.data.len() == self.new.data.len(),
            "there are {} attribute lines, not {}",
            self.new.data.len(),
            self.old.data.len()
        );
        self.old
            .data
            .iter()
            .zip(&self.new.data)
            .try_for_each(|(old, new)| self.same(old, new))
    }

    /// The length and the steps of each frame description. [`data`](Self::data) has seen where it starts.
    fn frames(&mut self, old: &str, new: &str) -> Result<()> {
        let descriptions = |text| {
            let own = str::split(text, ".section .debug_frame")
                .nth(1)
                .unwrap_or_default()
                .split("\n.section")
                .next()
                .unwrap_or_default();
            own.split("Debug Frame Description Entry").skip(1)
        };
        let values = |text: &str, key: &str| {
            text.lines()
                .filter_map(|line| Some(line.trim().strip_prefix(key)?.trim().to_owned()))
                .collect::<Vec<_>>()
        };

        let mut functions: HashMap<String, u64> = HashMap::new();
        for (old, new) in descriptions(old).zip(descriptions(new)) {
            let name = values(old, "function:").pop().unwrap_or_default();
            let Some(function) = self
                .old
                .functions
                .iter()
                .find(|function| function.name == name)
            else {
                continue;
            };
            // The descriptions of a function's subroutines follow its own, one after the other.
            let start = functions.entry(name.clone()).or_default();
            let size = |text| {
                values(text, "address_range:")
                    .pop()
                    .as_deref()
                    .and_then(hex)
                    .context("a frame has no range")
            };
            let end = *start + size(old)?;
            ensure!(
                end >= function.size()
                    || size(new)? == function.moved(end) - function.moved(*start),
                "a frame of {name} has the wrong range"
            );
            let (mut before, mut after) = (*start, function.moved(*start));
            for (old, new) in values(old, "DW_CFA_advance_loc4 delta")
                .into_iter()
                .zip(values(new, "DW_CFA_advance_loc4 delta"))
            {
                (before, after) = (
                    before + 4 * old.parse::<u64>()?,
                    after + 4 * new.parse::<u64>()?,
                );
                ensure!(
                    before >= function.size() || after == function.moved(before),
                    "a frame of {name} steps to {after:#x}, which was {before:#x}"
                );
                self.addresses += 1;
            }
            *start = end;
        }
        Ok(())
    }
}
