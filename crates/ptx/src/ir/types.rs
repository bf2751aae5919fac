//! Types, state spaces, versions and targets.

use super::{Modifier, SpecialRegister, Target, Type};
use crate::description::tables;
use crate::names::names;

/// A class of types that follow the same rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeKind {
    /// `.pred`
    Predicate,
    /// Untyped bits, which stand for any type of their size.
    Bits,
    /// Unsigned integers.
    Unsigned,
    /// Signed integers.
    Signed,
    /// The floating-point types that a variable can have.
    Float,
    /// Types that only instructions have, such as `.bf16`. Their values live in untyped registers.
    Packed,
    /// References to textures, samplers and surfaces.
    Opaque,
}

impl Type {
    /// The class of this type.
    pub fn kind(self) -> TypeKind {
        tables::TYPES[self as usize].0
    }

    /// The size in bits.
    pub fn bits(self) -> u16 {
        tables::TYPES[self as usize].1
    }

    /// Whether this is a signed or unsigned integer type.
    pub fn is_integer(self) -> bool {
        matches!(self.kind(), TypeKind::Unsigned | TypeKind::Signed)
    }

    /// The untyped type of at least `bits` bits, up to 128.
    pub fn untyped(bits: u16) -> Self {
        match bits {
            ..=8 => Self::B8,
            9..=16 => Self::B16,
            17..=32 => Self::B32,
            33..=64 => Self::B64,
            _ => Self::B128,
        }
    }

    /// The type to declare a register with so that it holds this one: `.b16` for `.bf16`.
    pub fn register_type(self) -> Self {
        match self.kind() {
            TypeKind::Packed | TypeKind::Opaque => Self::untyped(self.bits()),
            _ => self,
        }
    }
}

impl From<Type> for Modifier {
    fn from(ty: Type) -> Self {
        tables::TYPES[ty as usize].2
    }
}

impl Modifier {
    /// The type that this modifier names, if it is one.
    pub fn as_type(self) -> Option<Type> {
        tables::MODIFIER_TYPES[self as usize]
    }

    /// The state space that this modifier names, if it is one.
    pub fn as_state_space(self) -> Option<StateSpace> {
        Some(match self {
            Self::Const => StateSpace::Const,
            Self::Global => StateSpace::Global,
            Self::Local => StateSpace::Local,
            Self::Param | Self::ParamEntry | Self::ParamFunc => StateSpace::Param,
            Self::Shared | Self::SharedCta | Self::SharedCluster => StateSpace::Shared,
            _ => return None,
        })
    }
}

names! {
    "Where a variable lives." StateSpace "."
    Const = "const", Global = "global", Local = "local", Param = "param", Reg = "reg",
    Shared = "shared",
}

impl SpecialRegister {
    /// The type of the register, or of each component.
    pub fn ty(self) -> Type {
        tables::SPECIAL_REGISTERS[self as usize].0
    }

    /// Whether it has the components `.x`, `.y` and `.z`.
    pub fn is_vector(self) -> bool {
        tables::SPECIAL_REGISTERS[self as usize].1
    }
}

/// A version of the PTX language.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    /// The number before the dot.
    pub major: u8,
    /// The number after it.
    pub minor: u8,
}

impl Version {
    /// The newest version described: that of ptxas 13.5.
    pub const LATEST: Self = Self::new(9, 5);

    /// The version `major.minor`.
    pub const fn new(major: u8, minor: u8) -> Self {
        Self { major, minor }
    }

    /// Every version that exists, oldest first.
    pub fn all() -> impl Iterator<Item = Self> {
        let last_minors = [5, 3, 2, 3, 1, 5, 8, 8, Self::LATEST.minor];
        (1..)
            .zip(last_minors)
            .flat_map(|(major, last)| (0..=last).map(move |minor| Self::new(major, minor)))
    }
}

/// Reads `8.7`.
impl std::str::FromStr for Version {
    type Err = crate::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('.');
        numbers
            .and_then(|(major, minor)| Some(Self::new(major.parse().ok()?, minor.parse().ok()?)))
            .ok_or_else(|| crate::Error::message(format!("{text:?} is no version such as 8.0")))
    }
}

impl Target {
    /// The architecture's number: 90 for `sm_90a`.
    pub fn sm(self) -> u32 {
        tables::TARGETS[self as usize].0
    }

    /// The oldest version that knows this target.
    pub fn first_version(self) -> Version {
        tables::TARGETS[self as usize].1
    }
}
