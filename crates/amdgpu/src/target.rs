//! A processor and its settings.

use std::fmt;
use std::str::FromStr;

use gpuasm_amdgpu_description::chips::{CHIPS, Chip, GFX125, SRAMECC, XNACK};
use gpuasm_amdgpu_description::learned::{HALVES, WAVE32, WAVE64, WHOLE};
use gpuasm_syntax::Symbols;

/// What code is written for: `gfx90a`, or with settings, `gfx90a:sramecc+:xnack-`.
///
/// Besides the two of AMD's target IDs there are `wavefrontsize64`, `cumode` and `real-true16`,
/// which LLVM takes with `-mattr`. The last only chooses how 16-bit registers are printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    chip: &'static Chip,
    pub(crate) set: u32,
    /// Whether the code needs XNACK replay on or off. `None` is either.
    pub xnack: Option<bool>,
    /// Whether the code needs SRAM error correction on or off. `None` is either.
    pub sramecc: Option<bool>,
    /// Whether a work-group keeps to one compute unit, from gfx10 on.
    pub cu_mode: bool,
    wave64: bool,
    halves: bool,
}

/// Why a text is not a target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TargetError(String);

impl fmt::Display for TargetError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for TargetError {}

impl Target {
    /// A processor with its default settings.
    pub fn new(chip: &'static Chip) -> Self {
        let (wave64, halves) = (chip.generation < 10, chip.generation == 11);
        Self {
            chip,
            set: chip.set_mask(),
            xnack: None,
            sramecc: None,
            cu_mode: false,
            wave64,
            halves,
        }
    }

    /// Every processor, with its default settings.
    pub fn all() -> impl Iterator<Item = Self> {
        CHIPS.iter().map(Self::new)
    }

    /// The processor.
    #[inline]
    pub fn chip(self) -> &'static Chip {
        self.chip
    }

    /// The major version: 6 to 12.
    #[inline]
    pub fn generation(self) -> u8 {
        self.chip.generation
    }

    /// The lanes of a wave: 32 or 64.
    #[inline]
    pub fn wave_size(self) -> u32 {
        if self.wave64 { 64 } else { 32 }
    }

    /// The same target with waves of `lanes`, if the processor has them.
    pub fn with_wave_size(self, lanes: u32) -> Option<Self> {
        let exists =
            lanes == 32 && self.generation() >= 10 || lanes == 64 && !self.chip.has(GFX125);
        exists.then_some(Self {
            wave64: lanes == 64,
            ..self
        })
    }

    /// The same target with the wave size and the modes that `other` has changed from its processor's.
    pub fn with_settings_of(self, other: Self) -> Self {
        let plain = Self::new(other.chip);
        let choose = |ours, theirs, usual| if theirs == usual { ours } else { theirs };
        Self {
            wave64: choose(self.wave64, other.wave64, plain.wave64),
            cu_mode: choose(self.cu_mode, other.cu_mode, plain.cu_mode),
            halves: choose(self.halves, other.halves, plain.halves),
            ..self
        }
    }

    /// AMD's target ID: the processor, `sramecc` and `xnack`.
    pub fn id(self) -> String {
        Self {
            xnack: self.xnack,
            sramecc: self.sramecc,
            ..Self::new(self.chip)
        }
        .to_string()
    }

    /// Whether code for this target runs on `wanted`, as far as `wanted` has settings.
    pub fn serves(self, wanted: Self) -> bool {
        let agree = |ours: Option<bool>, theirs: Option<bool>| {
            ours.zip(theirs).is_none_or(|(ours, theirs)| ours == theirs)
        };
        self.chip == wanted.chip
            && agree(self.xnack, wanted.xnack)
            && agree(self.sramecc, wanted.sramecc)
    }

    /// The major and minor version and the stepping. A generic target has those of its first processor.
    pub fn version(self) -> [u32; 3] {
        let name = match self.chip.name {
            "gfx9-generic" => "gfx900",
            "gfx9-4-generic" => "gfx940",
            "gfx11-generic" => "gfx1103",
            name if name.ends_with("generic") => self.chip.instruction_set,
            name => name,
        };
        let digit = |from_end| {
            name.chars()
                .nth_back(from_end)
                .and_then(|digit| digit.to_digit(16))
                .unwrap_or(0)
        };
        [self.generation().into(), digit(1), digit(0)]
    }

    /// Defines the symbols that every source for this target may use.
    pub fn define_symbols(self, symbols: &mut Symbols) {
        let names = [
            ".amdgcn.gfx_generation_number",
            ".amdgcn.gfx_generation_minor",
            ".amdgcn.gfx_generation_stepping",
        ];
        for (name, value) in names.into_iter().zip(self.version()) {
            symbols.set(name, value.into());
        }
        for (name, value) in crate::symbolic::VERSIONS {
            symbols.set(name, value.into());
        }
    }

    /// The modes of the forms that do not exist with this wave size.
    #[inline]
    pub(crate) fn other_wave(self) -> u8 {
        if self.wave64 { WAVE32 } else { WAVE64 }
    }

    /// The mode of the forms that are printed only where no other fits.
    #[inline]
    pub(crate) fn other_syntax(self) -> u8 {
        if self.halves { WHOLE } else { HALVES }
    }

    fn set(&mut self, setting: &str) -> Result<(), String> {
        let (name, on) = match (setting.strip_suffix('+'), setting.strip_suffix('-')) {
            (Some(name), _) => (name, true),
            (_, Some(name)) => (name, false),
            _ => return Err(format!("the setting `{setting}` must end in + or -")),
        };
        let chip = self.chip;
        let lacks = || format!("{} has no setting `{setting}`", chip.name);
        match name {
            "xnack" if chip.has(XNACK) => self.xnack = Some(on),
            "sramecc" if chip.has(SRAMECC) => self.sramecc = Some(on),
            "cumode" if chip.generation >= 10 => self.cu_mode = on,
            "real-true16" if chip.generation >= 11 => self.halves = on,
            "wavefrontsize32" | "wavefrontsize64" => {
                let lanes = if name.ends_with("64") == on { 64 } else { 32 };
                *self = self.with_wave_size(lanes).ok_or_else(lacks)?;
            }
            _ => return Err(lacks()),
        }
        Ok(())
    }
}

impl FromStr for Target {
    type Err = TargetError;

    /// Reads a target, which may start with a triple such as `amdgcn-amd-amdhsa--`.
    fn from_str(text: &str) -> Result<Self, TargetError> {
        let lower = text.to_ascii_lowercase();
        let start = if lower.starts_with("amdgcn-") {
            lower.find("gfx").unwrap_or(0)
        } else {
            0
        };
        let mut parts = lower[start..].split(':');
        let name = parts.next().unwrap_or_default();
        let chip = Chip::named(name).ok_or_else(|| {
            let known: Vec<_> = CHIPS.iter().map(|chip| chip.name).collect();
            TargetError(format!(
                "unknown AMD target `{name}`; the known ones are {}",
                known.join(", ")
            ))
        })?;
        let mut target = Self::new(chip);
        parts
            .try_for_each(|setting| target.set(setting))
            .map_err(TargetError)?;
        Ok(target)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let plain = Self::new(self.chip);
        let changed = |value, default| (value != default).then_some(value);
        out.write_str(self.chip.name)?;
        for (name, setting) in [
            ("sramecc", self.sramecc),
            ("xnack", self.xnack),
            ("wavefrontsize64", changed(self.wave64, plain.wave64)),
            ("cumode", changed(self.cu_mode, plain.cu_mode)),
            ("real-true16", changed(self.halves, plain.halves)),
        ] {
            if let Some(on) = setting {
                write!(out, ":{name}{}", if on { '+' } else { '-' })?;
            }
        }
        Ok(())
    }
}
