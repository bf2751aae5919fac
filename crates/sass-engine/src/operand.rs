//! What instructions operate on, and the names that a source gives to it.

use std::fmt;
use std::ops::Range;

/// An integer as the vendor writes it: `0x1f` or `-0x1f`.
#[derive(Clone, Copy)]
pub struct Hex(pub i128);

impl fmt::Display for Hex {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        write!(f, "{sign}{:#x}", self.0.unsigned_abs())
    }
}

/// A register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "snake_case")
)]
pub enum File {
    /// `R0` to `R254`, and `RZ`.
    General,
    /// `UR0` and up, and `URZ`.
    Uniform,
    /// `P0` to `P6`, and `PT`.
    Predicate,
    /// `UP0` to `UP6`, and `UPT`.
    UniformPredicate,
    /// The convergence barriers `B0` and up.
    Barrier,
}

impl File {
    /// Every file.
    pub const ALL: [Self; 5] = [
        Self::General,
        Self::Uniform,
        Self::Predicate,
        Self::UniformPredicate,
        Self::Barrier,
    ];

    /// What the names of its registers start with.
    pub fn prefix(self) -> &'static str {
        ["R", "UR", "P", "UP", "B"][self as usize]
    }

    /// The index that reads as zero or true in a field that reaches `width` bits. Barriers have none.
    #[inline]
    pub fn constant_index(self, width: u32) -> u32 {
        match self {
            // Fermi and sm_30 have 63 registers.
            Self::General if width == 6 => 63,
            Self::General => 255,
            // Uniform register fields widen from 6 to 8 bits at sm_100.
            Self::Uniform if width < 8 => 63,
            Self::Uniform => 255,
            Self::Predicate | Self::UniformPredicate => 7,
            Self::Barrier => 256,
        }
    }
}

/// One register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Register {
    /// Its file.
    pub file: File,
    /// Its number, or [`Register::CONSTANT`].
    pub index: u8,
}

impl Register {
    /// The index of `RZ`, `URZ`, `PT` and `UPT`, whatever their encoding on a target.
    pub const CONSTANT: u8 = 255;

    /// Whether this is `RZ`, `URZ`, `PT` or `UPT`.
    pub fn is_constant(self) -> bool {
        self.index == Self::CONSTANT
    }

    /// What the index of the first of `count` registers must be a multiple of.
    #[inline]
    pub fn alignment(count: u8) -> u8 {
        match count {
            0 | 1 => 1,
            2 => 2,
            _ => 4,
        }
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let prefix = self.file.prefix();
        match self.file {
            File::General | File::Uniform if self.is_constant() => write!(f, "{prefix}Z"),
            File::Predicate | File::UniformPredicate if self.is_constant() => {
                write!(f, "{prefix}T")
            }
            _ => write!(f, "{prefix}{}", self.index),
        }
    }
}

/// The predicate that an instruction runs under: `@P0`, `@!UP1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Guard {
    /// The predicate.
    pub register: Register,
    /// Whether the instruction runs where it is false.
    pub negated: bool,
}

/// Neighbouring registers that one operand reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegisterUse {
    /// The first of them.
    pub register: Register,
    /// How many there are.
    pub count: u8,
    /// Whether the instruction reads them.
    pub read: bool,
    /// Whether the instruction writes them.
    pub written: bool,
    /// Which operand this is, for changing it.
    pub operand: OperandId,
    /// The lowest bit of the operand's field. It tells operands apart whichever of them the text leaves out.
    pub position: u8,
    /// Which of the four `.reuse` flags belongs to the operand, if any does.
    pub reuse_slot: Option<u8>,
}

/// Names a register or a number within its instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OperandId(pub(crate) u8);

/// What a number in an instruction is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NumberKind {
    /// An integer immediate.
    Integer,
    /// The bits of a floating-point immediate.
    Float,
    /// A distance from the instruction's own address.
    Branch,
    /// The bank in `c[bank][offset]`.
    Bank,
    /// The offset in `c[bank][offset]`.
    ConstantOffset,
    /// The offset in any other address.
    AddressOffset,
}

/// A number in an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Number {
    /// Which operand this is.
    pub id: OperandId,
    /// Its value as the text shows it; see [`NumberKind`] for floats and branches.
    pub value: i64,
    /// What it is for.
    pub kind: NumberKind,
}

/// What a name stands for, where it is not a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Named {
    /// A register.
    Register(Register),
    /// A slot in a constant bank, such as a kernel's parameter.
    Constant {
        /// The bank.
        bank: u8,
        /// The offset in bytes.
        offset: u32,
    },
}

/// Compilers usually keep the memory descriptor in `UR4`.
pub(crate) const DEFAULT_DESCRIPTOR: u8 = 4;

/// Gives meaning to the names in a statement. `()` knows none.
pub trait Names {
    /// The value of a label, symbol or expression that stands where a number may. For a branch it
    /// is the address of the target.
    fn value(&mut self, expression: &str) -> Result<i64, String>;

    /// The register or constant that a name stands for. For `acc[3]` and `p.hi` the whole is asked
    /// for first; if that is unknown, `p.hi` is the name `p` with a modifier.
    fn operand(&mut self, _name: &str) -> Option<Named> {
        None
    }

    /// The uniform register pair with the memory descriptor, for an access that names none.
    fn descriptor(&mut self) -> Result<u8, String> {
        Ok(DEFAULT_DESCRIPTOR)
    }
}

impl Names for () {
    fn value(&mut self, expression: &str) -> Result<i64, String> {
        Err(format!("unknown name `{expression}`"))
    }
}

/// Why a statement is not an instruction of the target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    /// The bytes of the statement at fault.
    pub span: Range<usize>,
    /// What is wrong.
    pub message: String,
    /// The nearest thing that would be right.
    pub help: Option<String>,
}

impl ParseError {
    #[cold]
    pub(crate) fn new(span: Range<usize>, message: impl Into<String>) -> Self {
        Self {
            span,
            message: message.into(),
            help: None,
        }
    }

    #[cold]
    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self {
            help: Some(help.into()),
            ..self
        }
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl std::error::Error for ParseError {}
