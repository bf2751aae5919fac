//! The syntax tree of an instruction, in one shape for both vendors. `dis --json` prints these.

use std::io::Write;

use serde::Serialize;

use crate::Result;

/// One instruction.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Tree {
    /// The target, if it is known.
    pub arch: Option<String>,
    /// The function that it stands in.
    pub function: Option<String>,
    /// Its address, as the vendor's listing gives it.
    pub address: Option<u64>,
    /// Its bytes in the order of the file, in hexadecimal, if it came from one.
    pub encoding: Option<String>,
    /// Text that has this tree.
    pub text: String,
    /// The control code or scheduling byte of SASS, with its brackets.
    pub control: Option<String>,
    /// The predicate that it runs under.
    pub guard: Option<Node>,
    /// The mnemonic, or the directive for bytes that are no instruction.
    pub opcode: String,
    /// For SASS the words after the mnemonic's dots, and for AMD those after the operands.
    pub modifiers: Vec<String>,
    /// The operands.
    pub operands: Vec<Node>,
    /// Its place in a pair that issues together: `first` or `second`.
    pub paired: Option<&'static str>,
    /// The registers that it reads, one by one, if the target is known.
    pub reads: Vec<String>,
    /// The registers that it writes.
    pub writes: Vec<String>,
}

/// An operand, or a part of one.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Node {
    /// All of it as text.
    pub text: String,
    /// `register`, `integer`, `memory` and so on; the manual lists them.
    pub kind: &'static str,
    /// A number, or a name without signs and modifiers.
    pub value: Option<Value>,
    /// `-R0`.
    pub negated: bool,
    /// `|R0|`.
    pub absolute: bool,
    /// `~R0` or `!P0`.
    pub inverted: bool,
    /// Selectors and flags, such as `H0_H0`, `reuse` or `sext`.
    pub modifiers: Vec<String>,
    /// The bank of a constant, or the descriptor of an address.
    pub base: Option<Box<Node>>,
    /// The terms of an address, or the registers of a list.
    pub terms: Vec<Node>,
}

/// The value of a [`Node`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Value {
    /// An integer.
    Integer(i128),
    /// A name, or the text of a float, which keeps what a double would lose.
    Text(String),
}

impl Tree {
    /// What stands for bytes that are no instruction.
    pub(crate) fn data(text: String) -> Self {
        Self {
            opcode: text.split(' ').next().unwrap_or_default().into(),
            text,
            ..Self::default()
        }
    }

    /// Writes one line of JSON for the instruction that `bytes` are, at this place.
    pub(crate) fn write(
        self,
        (arch, function, address): (&str, Option<&[u8]>, u64),
        bytes: &[u8],
        out: &mut dyn Write,
    ) -> Result<()> {
        let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
        let digits = digits.filter_map(|digit| char::from_digit(digit.into(), 16));
        let placed = Self {
            arch: Some(arch.into()),
            function: function.map(|name| String::from_utf8_lossy(name).into()),
            address: Some(address),
            encoding: Some(digits.collect()),
            ..self
        };
        let mut line = serde_json::to_vec(&placed).map_err(std::io::Error::from)?;
        line.push(b'\n');
        Ok(out.write_all(&line)?)
    }

    /// Notes that the instruction touches a register.
    pub(crate) fn touch(&mut self, register: String, is_read: bool, is_written: bool) {
        for (list, is_in) in [(&mut self.reads, is_read), (&mut self.writes, is_written)] {
            if is_in && !list.contains(&register) {
                list.push(register.clone());
            }
        }
    }
}
