//! The target that an image is for, and which GPUs can run it.

use std::fmt;
use std::str::FromStr;

/// The letter that ends a target's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Variant {
    /// None: also runs on later GPUs of the same major version.
    Plain,
    /// `f`: uses features of one family.
    Family,
    /// `a`: uses features of this very GPU.
    Specific,
}

/// A target such as `sm_90a`. Any number is accepted, whether or not its instructions are known.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    /// The number: 90.
    pub sm: u32,
    /// The letter.
    pub variant: Variant,
}

impl Arch {
    /// The name that a cubin for this target gives itself: only its fatbin entry has the `f`.
    pub fn without_family(self) -> Self {
        match self.variant {
            Variant::Family => Self {
                variant: Variant::Plain,
                ..self
            },
            _ => self,
        }
    }

    /// Whether a cubin for this target runs on a GPU of compute capability `gpu`.
    pub fn cubin_runs_on(self, gpu: u32) -> bool {
        match self.variant {
            Variant::Specific => gpu == self.sm,
            _ => gpu / 10 == self.sm / 10 && gpu >= self.sm,
        }
    }

    /// Whether the driver can compile PTX for this target on a GPU of compute capability `gpu`.
    pub fn ptx_runs_on(self, gpu: u32) -> bool {
        match self.variant {
            Variant::Plain => gpu >= self.sm,
            _ => self.cubin_runs_on(gpu),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let letter = match self.variant {
            Variant::Plain => "",
            Variant::Family => "f",
            Variant::Specific => "a",
        };
        write!(f, "sm_{}{letter}", self.sm)
    }
}

impl FromStr for Arch {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let parse = |name: &str| {
            let rest = name.strip_prefix("sm_")?;
            let digits = rest.find(|c: char| !c.is_ascii_digit());
            let (number, letter) = rest.split_at(digits.unwrap_or(rest.len()));
            let variant = match letter {
                "" => Variant::Plain,
                "f" => Variant::Family,
                "a" => Variant::Specific,
                _ => return None,
            };
            let sm = number.parse().ok()?;
            Some(Self { sm, variant })
        };
        parse(&name.to_ascii_lowercase())
            .ok_or_else(|| format!("`{name}` is not an NVIDIA target such as sm_80 or sm_90a"))
    }
}
