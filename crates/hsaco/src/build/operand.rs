//! The operands of a built instruction.

use std::ops::Neg;

use super::register::Slot;
use super::{Bits, Label, Param, RegisterOf};

/// An operand that is a word, such as a register with a purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keyword(pub(super) &'static str);

macro_rules! keywords {
    ($($name:ident $text:literal)*) => {
        $(#[doc = concat!("`", $text, "`")] pub const $name: Keyword = Keyword($text);)*

        impl Keyword {
            /// The keyword of that spelling, in either letter case.
            pub fn named(name: &str) -> Option<Self> {
                [$($name),*].into_iter().find(|keyword| keyword.0.eq_ignore_ascii_case(name))
            }
        }
    };
}

keywords! {
    VCC "vcc" VCC_LO "vcc_lo" VCC_HI "vcc_hi" EXEC "exec" EXEC_LO "exec_lo" EXEC_HI "exec_hi"
    M0 "m0" NULL "null" OFF "off" SRC_SCC "src_scc" SRC_VCCZ "src_vccz" SRC_EXECZ "src_execz"
    SRC_SHARED_BASE "src_shared_base" SRC_SHARED_LIMIT "src_shared_limit"
    SRC_PRIVATE_BASE "src_private_base" SRC_PRIVATE_LIMIT "src_private_limit"
    FLAT_SCRATCH "flat_scratch" FLAT_SCRATCH_LO "flat_scratch_lo" FLAT_SCRATCH_HI "flat_scratch_hi"
}

/// The distance to a variable or a function, for the two additions that follow `s_getpc_b64`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Symbol {
    /// The lower half, for `s_add_u32`.
    Low(String),
    /// The upper half, for the `s_addc_u32` after that.
    High(String),
}

/// An operand with a notation of its own, as LLVM writes it: `hwreg(HW_REG_MODE, 0, 4)`,
/// `instid0(VALU_DEP_1)`, `mrt0`, `ttmp7`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbolic(pub String);

/// The vector memory operations that `s_waitcnt` lets stay outstanding.
pub fn vmcnt(count: u32) -> Operand {
    Core::Counter("vmcnt", count).into()
}

/// The same for LDS, GDS, scalar memory and messages.
pub fn lgkmcnt(count: u32) -> Operand {
    Core::Counter("lgkmcnt", count).into()
}

/// The same for exports.
pub fn expcnt(count: u32) -> Operand {
    Core::Counter("expcnt", count).into()
}

/// An image address whose parts are named one by one: `[v4, v9, v2]`.
pub fn address(parts: &[super::Reg]) -> Operand {
    Core::Address(parts.iter().map(|part| part.0).collect()).into()
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Core {
    Register(Slot),
    Address(Vec<Slot>),
    Integer(i64),
    Single(f32),
    Double(f64),
    Bits(u64),
    Keyword(Keyword),
    Counter(&'static str, u32),
    Label(Label),
    Param(Param),
    Symbol(Symbol),
    Symbolic(String),
}

/// Any operand. Registers, numbers, keywords, parameters and labels convert to one.
#[derive(Clone, Debug, PartialEq)]
pub struct Operand {
    pub(super) core: Core,
    pub(super) is_negated: bool,
    pub(super) is_absolute: bool,
    pub(super) is_extended: bool,
    /// `.l`, `.h` or nothing.
    pub(super) half: &'static str,
}

impl Operand {
    pub(super) fn is_parameter(&self) -> bool {
        matches!(self.core, Core::Param(_))
    }
}

impl From<Core> for Operand {
    fn from(core: Core) -> Self {
        Self {
            core,
            is_negated: false,
            is_absolute: false,
            is_extended: false,
            half: "",
        }
    }
}

macro_rules! operands {
    ($($type:ty => $core:expr,)*) => {$(
        impl From<$type> for Operand {
            fn from(value: $type) -> Self {
                $core(value).into()
            }
        }
    )*};
}

operands! {
    i32 => |value| Core::Integer(i64::from(value)),
    u32 => |value| Core::Integer(i64::from(value)),
    i64 => Core::Integer,
    f32 => Core::Single,
    f64 => Core::Double,
    Bits => |Bits(bits)| Core::Bits(bits),
    Keyword => Core::Keyword,
    Label => Core::Label,
    Param => Core::Param,
    Symbol => Core::Symbol,
    Symbolic => |Symbolic(text)| Core::Symbolic(text),
}

impl<const FILE: usize> From<RegisterOf<FILE>> for Operand {
    fn from(register: RegisterOf<FILE>) -> Self {
        Core::Register(register.0).into()
    }
}

/// What can be added to any operand: `-x.high().magnitude()`.
pub trait Decorate: Into<Operand> {
    /// Between bars: its absolute value.
    fn magnitude(self) -> Operand {
        Operand {
            is_absolute: true,
            is_negated: false,
            ..self.into()
        }
    }

    /// In `sext()`, for SDWA.
    fn sign_extended(self) -> Operand {
        Operand {
            is_extended: true,
            ..self.into()
        }
    }

    /// Its lower 16 bits: `.l`.
    fn low(self) -> Operand {
        Operand {
            half: ".l",
            ..self.into()
        }
    }

    /// Its upper 16 bits: `.h`.
    fn high(self) -> Operand {
        Operand {
            half: ".h",
            ..self.into()
        }
    }
}

impl<T: Into<Operand>> Decorate for T {}

impl Neg for Operand {
    type Output = Self;

    fn neg(self) -> Self {
        Self {
            is_negated: !self.is_negated,
            ..self
        }
    }
}

impl<const FILE: usize> Neg for RegisterOf<FILE> {
    type Output = Operand;

    fn neg(self) -> Operand {
        -Operand::from(self)
    }
}

/// The operands of one instruction: a tuple of anything that converts to an [`Operand`], or a vector of them.
pub trait Operands {
    /// In order.
    fn into_vec(self) -> Vec<Operand>;
}

impl Operands for Vec<Operand> {
    fn into_vec(self) -> Vec<Operand> {
        self
    }
}

macro_rules! tuples {
    ($(($($type:ident $index:tt),*))*) => {$(
        impl<$($type: Into<Operand>),*> Operands for ($($type,)*) {
            fn into_vec(self) -> Vec<Operand> {
                vec![$(self.$index.into()),*]
            }
        }
    )*};
}

tuples! {
    () (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}
