//! The learned descriptions: one file for each generation.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use crate::chips::{parse_sets, set_names};
use crate::{Field, Modifier, Operand, number, read_lines};

/// A form holds only in wave32.
pub const WAVE32: u8 = 1;
/// A form holds only in wave64.
pub const WAVE64: u8 = 2;
/// A form writes 16-bit registers with `.l` and `.h`.
pub const HALVES: u8 = 4;
/// A form writes 16-bit registers as whole ones.
pub const WHOLE: u8 = 8;
/// LLVM's disassembler prints a form, but its assembler never makes it.
pub const LISTING: u8 = 16;

const MODES: [&str; 5] = ["wave32", "wave64", "halves", "whole", "listing"];

/// All of a form but its opcode and its mnemonic. Many forms share one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Signature {
    /// The name of its encoding.
    pub encoding: &'static str,
    /// The modes to which it is limited.
    pub modes: u8,
    /// Its operands, in order.
    pub operands: Vec<Operand>,
    /// Its modifiers, in the order of printing.
    pub modifiers: Vec<Modifier>,
    /// The bits that are set when no operand or modifier is, besides those of the encoding.
    pub default: u128,
    /// The bits that change nothing in the text. The other unused bits must be as by default.
    pub ignored: u128,
    /// The bits of modifiers that must be as by default.
    pub held: u128,
    /// For an image address: its registers for each `dim`, without and then with `a16`. Where
    /// there is no `dim`: the widths that it may have, of which the first is printed.
    pub address_widths: Vec<u8>,
}

/// One thing that is known about an instruction set.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    /// A table (`hwreg`, `message` or `format`), a value, and its name.
    Name(&'static str, u32, String),
    /// Another spelling, and the mnemonic that it stands for.
    Alias(String, String),
    /// A signature, an opcode and a mnemonic as it is printed.
    Form(Signature, u32, String),
}

/// Facts, each with the mask of the instruction sets for which it holds.
pub type Facts = BTreeMap<Fact, u32>;

/// Reads a learned file.
pub fn parse(text: &'static str) -> Result<Facts, String> {
    let mut facts = Facts::new();
    let (mut heading, mut sets, mut signature) = ("", 0, Signature::default());
    read_lines(text, |line| {
        let (keyword, rest) = line.split_once(' ')?;
        let fact = match (keyword, heading) {
            ("names" | "aliases" | "forms", _) => {
                let (title, targets) = line.split_once(" on ")?;
                sets = targets
                    .split(' ')
                    .try_fold(0, |sets, name| Some(sets | parse_sets(name)?))?;
                let mut words = title.split(' ').skip(1);
                heading = keyword;
                signature = Signature {
                    encoding: words.next().unwrap_or_default(),
                    ..Signature::default()
                };
                return words.try_for_each(|word| {
                    MODES
                        .iter()
                        .position(|mode| *mode == word)
                        .map(|bit| signature.modes |= 1 << bit)
                });
            }
            (_, "names") => {
                Fact::Name(signature.encoding, number(keyword)? as u32, rest.to_owned())
            }
            (_, "aliases") => Fact::Alias(keyword.to_owned(), rest.to_owned()),
            _ if keyword.starts_with("0x") => {
                Fact::Form(signature.clone(), number(keyword)? as u32, rest.to_owned())
            }
            _ => return signature.read(keyword, rest),
        };
        *facts.entry(fact).or_default() |= sets;
        Some(())
    })?;
    Ok(facts)
}

impl Signature {
    fn read(&mut self, keyword: &str, rest: &'static str) -> Option<()> {
        let bits = || {
            rest.split(' ')
                .try_fold(0, |bits, run| Some(bits | Field::parse(run)?.mask()))
        };
        match keyword {
            "operand" => self.operands.push(Operand::parse(rest)?),
            "modifiers" => {
                self.modifiers = rest
                    .split("; ")
                    .map(Modifier::parse)
                    .collect::<Option<_>>()?
            }
            "set" => self.default = bits()?,
            "held" => self.held = bits()?,
            "ignored" => self.ignored = bits()?,
            "address_widths" => {
                self.address_widths = rest
                    .split(' ')
                    .map(|width| width.parse().ok())
                    .collect::<Option<_>>()?;
            }
            _ => return None,
        }
        Some(())
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for operand in &self.operands {
            writeln!(out, "  operand {operand}")?;
        }
        let modifiers: Vec<_> = self.modifiers.iter().map(Modifier::to_string).collect();
        let widths: Vec<_> = self.address_widths.iter().map(u8::to_string).collect();
        for (keyword, text) in [
            ("modifiers", modifiers.join("; ")),
            ("set", runs(self.default)),
            ("held", runs(self.held)),
            ("ignored", runs(self.ignored)),
            ("address_widths", widths.join(" ")),
        ] {
            if !text.is_empty() {
                writeln!(out, "  {keyword} {text}")?;
            }
        }
        Ok(())
    }
}

fn runs(mut bits: u128) -> String {
    let mut runs = Vec::new();
    while bits != 0 {
        let start = bits.trailing_zeros();
        let length = (bits >> start).trailing_ones();
        runs.push(Field::new(start as u8, length as u8).to_string());
        bits &= u128::MAX.unbounded_shl(start + length);
    }
    runs.join(" ")
}

/// Writes a learned file. Facts that share a heading stand together, sorted by their first.
pub fn write(facts: &Facts) -> String {
    let mut blocks: BTreeMap<String, Vec<(&str, u32, String)>> = BTreeMap::new();
    for (fact, &sets) in facts {
        let on = set_names(sets).join(" ");
        let (heading, entry) = match fact {
            Fact::Name(table, value, name) => (
                format!("names {table} on {on}\n"),
                (*table, *value, format!("{value} {name}")),
            ),
            Fact::Alias(alias, name) => (
                format!("aliases on {on}\n"),
                ("~", 0, format!("{alias} {name}")),
            ),
            Fact::Form(signature, opcode, mnemonic) => {
                let modes = (0..)
                    .zip(MODES)
                    .filter(|(bit, _)| signature.modes >> bit & 1 != 0);
                let title: Vec<_> = [signature.encoding]
                    .into_iter()
                    .chain(modes.map(|mode| mode.1))
                    .collect();
                let heading = format!("forms {} on {on}\n{signature}", title.join(" "));
                (
                    heading,
                    (
                        signature.encoding,
                        *opcode,
                        format!("{opcode:#x} {mnemonic}"),
                    ),
                )
            }
        };
        blocks.entry(heading).or_default().push(entry);
    }
    let mut blocks: Vec<_> = blocks
        .into_iter()
        .map(|(heading, entries)| (entries, heading))
        .collect();
    blocks.sort();
    let mut text =
        "# Written by `cargo xtask learn` from what LLVM 22 prints. Do not edit.\n".to_owned();
    for (entries, heading) in blocks {
        text.extend(["\n", &heading]);
        for (_, _, line) in entries {
            let _ = writeln!(text, "  {line}");
        }
    }
    text
}
