//! The words of an instruction, as values for a builder. The constants come from the descriptions.

use gpuasm_amdgpu_description::split_suffix;

use crate::tables::Choice;

include!(concat!(env!("OUT_DIR"), "/words.rs"));

/// The name of an instruction, such as `v_add_f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mnemonic {
    name: &'static str,
    suffix: usize,
}

impl Mnemonic {
    const fn new(name: &'static str) -> Self {
        Self { name, suffix: 0 }
    }

    /// The mnemonic of that spelling, in either letter case and with any suffix such as `_e64`.
    pub fn named(name: &str) -> Option<Self> {
        let lower = name.to_ascii_lowercase();
        let (name, suffix) = split_suffix(&lower);
        Some(Self {
            name: Choice::spelling(name)?,
            suffix,
        })
    }

    /// Its spelling without a suffix.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The suffix that asks for an encoding, or nothing.
    pub fn suffix(self) -> &'static str {
        gpuasm_amdgpu_description::SUFFIXES[self.suffix]
    }

    /// In the 32-bit encoding.
    pub fn e32(self) -> Self {
        self.with_suffix("_e32")
    }

    /// In the 64-bit encoding.
    pub fn e64(self) -> Self {
        self.with_suffix("_e64")
    }

    fn with_suffix(self, suffix: &str) -> Self {
        let suffixes = gpuasm_amdgpu_description::SUFFIXES.iter();
        let suffix = suffixes.take_while(|known| **known != suffix).count();
        Self { suffix, ..self }
    }
}

/// The name of what follows the operands, such as `glc` or `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Modifier(&'static str);

impl Modifier {
    /// The modifier of that spelling, in either letter case.
    pub fn named(name: &str) -> Option<Self> {
        let is_it = |known: &&str| known.eq_ignore_ascii_case(name);
        MODIFIER_NAMES.into_iter().find(is_it).map(Self)
    }

    /// Its spelling.
    pub fn name(self) -> &'static str {
        self.0
    }
}
