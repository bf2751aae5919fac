//! What the builders of both vendors have in common.

use std::fmt;

use crate::Diagnostic;

/// A kernel parameter. As an operand it is its slot in the constant bank for NVIDIA, and its offset
/// from `KERNARG` for AMD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Param {
    /// Its position among the parameters.
    pub index: usize,
    /// The bytes from its start.
    pub offset: u32,
}

impl Param {
    /// The place `bytes` further into the parameter.
    pub fn offset(self, bytes: u32) -> Self {
        Self {
            offset: self.offset.saturating_add(bytes),
            ..self
        }
    }
}

/// The exact bits of a constant, such as a NaN, two halves, or a float that a move loads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits(pub u64);

/// Why an instruction cannot be built.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildError {
    /// The instruction or the declaration, as it would be written.
    pub instruction: String,
    /// What is wrong with it.
    pub message: String,
    /// The nearest thing that would be right.
    pub help: Option<String>,
}

impl BuildError {
    /// One with no help.
    pub fn new(instruction: &str, message: impl Into<String>) -> Self {
        Self {
            instruction: instruction.into(),
            message: message.into(),
            help: None,
        }
    }

    /// What the assembler says of `instruction`.
    pub fn diagnosed(instruction: &str, error: &Diagnostic) -> Self {
        Self {
            help: error.help().map(Into::into),
            ..Self::new(instruction, error.message())
        }
    }
}

impl fmt::Display for BuildError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "`{}`: {}", self.instruction, self.message)?;
        self.help
            .iter()
            .try_for_each(|help| write!(out, "; {help}"))
    }
}

impl std::error::Error for BuildError {}
