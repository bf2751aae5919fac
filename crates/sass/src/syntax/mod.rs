//! A syntax tree for listings of cuobjdump and nvdisasm, of any generation and with no target named.
//!
//! It is built on the assembler's own tokens, and prints back to equivalent text.
//!
//! ```
//! use gpuasm_sass::syntax::{Value, parse_line};
//!
//! let add = &parse_line("/*0048*/ @!P0 IADD R2.CC, -R0, c[0x0][0x140] ; /* 0x4c10800005070002 */")?[0];
//! assert_eq!((add.address, add.opcode.as_str()), (Some(0x48), "IADD"));
//! assert!(add.operands[1].negated && matches!(add.operands[2].value, Value::Constant { .. }));
//! assert_eq!(add.to_string(), "@!P0 IADD R2.CC, -R0, c[0x0][0x140] ;");
//! # Ok::<(), gpuasm_sass::syntax::ListingError>(())
//! ```

mod listing;
mod operands;
mod print;

pub use listing::{ListingError, parse_line, parse_listing, statements};
use serde::Serialize;

use crate::{Control, Guard, Instruction, Names, ParseError, Register, Schedule, Target};

/// One instruction of a listing.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Statement {
    /// The function that it stands in, if the listing says.
    pub function: Option<String>,
    /// The labels just before it.
    pub labels: Vec<String>,
    /// The offset in the comment before it.
    pub address: Option<u64>,
    /// Its control code, in gpuasm's notation.
    pub control: Option<Control>,
    /// Its scheduling byte, in gpuasm's notation.
    pub schedule: Option<Schedule>,
    /// The predicate that it runs under.
    pub guard: Option<Guard>,
    /// The mnemonic, in upper case.
    pub opcode: String,
    /// The modifiers, without their dots.
    pub modifiers: Vec<String>,
    /// The operands.
    pub operands: Vec<Operand>,
    /// What stands between the operands and the `;`: suffixes, or the vendor's annotations.
    pub trailer: String,
    /// Its place in a pair that issues together, written `{ first ; second }`.
    pub paired: Option<Paired>,
}

/// A place in a dual-issue pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Paired {
    /// It issues with the next statement.
    First,
    /// It issues with the one before.
    Second,
}

/// An operand, or a term of an address.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Operand {
    /// What it is.
    pub value: Value,
    /// `-R0`.
    pub negated: bool,
    /// `|R0|`.
    pub absolute: bool,
    /// `~R0` or `!P0`.
    pub inverted: bool,
    /// Selectors and flags without their dots: `H0_H0`, `64`, `CC`, `reuse`.
    pub modifiers: Vec<String>,
    /// How many of the modifiers stand inside the bars.
    #[serde(skip)]
    pub modifiers_in_bars: usize,
    /// Whether a space parts it from the operand before, and no comma: `RET.REL R20 0x0`.
    pub is_juxtaposed: bool,
}

/// The kinds of operand.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    /// A general, uniform, predicate or barrier register.
    Register(Register),
    /// A special register, such as `SR_TID.X`.
    Special(String),
    /// Any other word: `PR`, `SB0`, `2D`, `{3,1}`.
    Keyword(String),
    /// An integer written in hexadecimal.
    Integer(i128),
    /// A number written in decimal, as floats are, or `+INF` or `-QNAN`. The text keeps what a double would lose.
    Float(String),
    /// A label or a relocated expression.
    Label(String),
    /// `c[bank][terms]`, or `cx[UR4][terms]`.
    Constant {
        /// The bank, or the register that names it.
        bank: Box<Operand>,
        /// The terms of the offset.
        terms: Vec<Operand>,
    },
    /// `[terms]`, `tmem[terms]` or `desc[UR4][terms]`.
    Memory {
        /// The word before the brackets.
        space: Option<String>,
        /// What stands in a first pair of brackets.
        descriptor: Option<Box<Operand>>,
        /// The terms of the address.
        terms: Vec<Operand>,
    },
}

/// Puts every label at address 0.
struct Anywhere;

impl Names for Anywhere {
    fn value(&mut self, _: &str) -> Result<i64, String> {
        Ok(0)
    }
}

/// Whether the control code or the scheduling byte of `instruction` pairs it with the next.
pub fn issues_with_next(instruction: &Instruction) -> bool {
    let control = instruction.control();
    instruction.schedule() == Some(Schedule::DUAL_ISSUE)
        || (50..70).contains(&instruction.target().sm()) && control.stall == 0 && !control.yields
}

impl Statement {
    /// The tree of what `dis` writes for `instruction` at `address`, if that has a spelling.
    pub fn of(instruction: &Instruction, address: u64) -> Option<Self> {
        let mut text = Vec::new();
        instruction.write_source(address, None, &mut text);
        let statement = parse_line(str::from_utf8(&text).ok()?).ok()?.pop()?;
        Some(Self {
            address: Some(address),
            ..statement
        })
    }

    /// The instruction that it is on `target`, which tells the registers that it reads and writes. Labels count as 0.
    pub fn instruction(&self, target: Target) -> Result<Instruction, ParseError> {
        // The vendor's annotations say nothing about the operands.
        let is_ours = |suffix: &&str| {
            ["?desc=", "?bits[", "?unaligned"]
                .iter()
                .any(|start| suffix.starts_with(start))
        };
        let trailer = self
            .trailer
            .split_whitespace()
            .filter(is_ours)
            .collect::<Vec<_>>()
            .join(" ");
        let text = Self {
            trailer,
            paired: None,
            ..self.clone()
        }
        .to_string();
        Ok(target
            .parse(&text, self.address.unwrap_or(0), &mut Anywhere)?
            .instruction)
    }
}
