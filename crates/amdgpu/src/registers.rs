//! Registers, and the source codes that name the scalar ones.

use std::ops::Range;

use gpuasm_amdgpu_description::Accepts;
use gpuasm_amdgpu_description::chips::{GFX125, XNACK};

use crate::Target;
use crate::print::write_decimal;

/// A register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum File {
    /// `v0` to `v255`.
    Vector,
    /// `a0` to `a255`.
    Accumulation,
    /// All that has a scalar source code: `s0` upwards, `vcc`, `ttmp0`, `m0`, `exec` and so on.
    Scalar,
}

impl File {
    /// What the numbered registers of the file start with.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Vector => "v",
            Self::Accumulation => "a",
            Self::Scalar => "s",
        }
    }
}

/// One register or a tuple.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Register {
    pub file: File,
    /// Its number, or its source code if it is scalar.
    pub index: u16,
    /// Its dwords, or 0 for one that fits any operand.
    pub width: u8,
    /// For a 16-bit register, whether it is the high half.
    pub half: Option<bool>,
    /// The number of the name that `index` counts from, until that has a place.
    pub name: Option<u32>,
}

pub(crate) const VCC: u16 = 106;
pub(crate) const EXEC: u16 = 126;

/// A scalar register that has a name.
struct Special {
    name: &'static str,
    code: u16,
    /// 2 for a pair whose halves are `_lo` and `_hi`, 0 for one that fits any operand.
    width: u8,
    generations: Range<u8>,
}

const fn special(name: &'static str, code: u16, width: u8, generations: Range<u8>) -> Special {
    Special {
        name,
        code,
        width,
        generations,
    }
}

const SPECIALS: [Special; 22] = [
    special("vcc", VCC, 2, 6..13),
    special("exec", EXEC, 2, 6..13),
    special("m0", 124, 1, 6..11),
    special("m0", 125, 1, 11..13),
    special("null", 125, 0, 10..11),
    special("null", 124, 0, 11..13),
    special("flat_scratch", 104, 2, 7..8),
    special("flat_scratch", 102, 2, 8..10),
    special("xnack_mask", 104, 2, 8..10),
    special("tba", 108, 2, 6..9),
    special("tma", 110, 2, 6..9),
    special("src_flat_scratch_base_lo", 230, 0, 12..13),
    special("src_flat_scratch_base_hi", 231, 1, 12..13),
    special("src_shared_base", 235, 0, 9..13),
    special("src_shared_limit", 236, 0, 9..13),
    special("src_private_base", 237, 0, 9..13),
    special("src_private_limit", 238, 0, 9..13),
    special("src_pops_exiting_wave_id", 239, 0, 9..11),
    special("src_vccz", 251, 0, 6..11),
    special("src_execz", 252, 0, 6..11),
    special("src_scc", 253, 0, 6..13),
    special("src_lds_direct", 254, 1, 6..11),
];

impl Target {
    /// How many scalar registers have numbers.
    #[inline]
    pub fn scalar_registers(self) -> u16 {
        match self.generation() {
            ..8 => 104,
            8 | 9 => 102,
            _ => 106,
        }
    }

    /// The source codes of the trap handler's registers.
    pub(crate) fn trap_registers(self) -> Range<u16> {
        if self.generation() < 9 {
            112..124
        } else {
            108..124
        }
    }

    /// The source code of `m0`.
    #[inline]
    pub fn m0(self) -> u16 {
        if self.generation() < 11 { 124 } else { 125 }
    }

    /// The source code of `null`, from gfx10 on.
    pub(crate) fn null(self) -> u16 {
        self.m0() ^ 1
    }

    /// The named register `word`: `Some(None)` if only other processors have it.
    pub(crate) fn special_register(self, word: &str) -> Option<Option<Register>> {
        let mut found = None;
        let initial = word.as_bytes().first().copied();
        for special in SPECIALS
            .iter()
            .filter(|special| special.code > 231 || special.name.bytes().next() == initial)
        {
            let short = special
                .name
                .strip_prefix("src_")
                .filter(|_| special.code > 231);
            let (offset, width) = match (word.strip_prefix(special.name), special.width) {
                (Some(""), width) => (0, width),
                (Some("_lo"), 2) => (0, 1),
                (Some("_hi"), 2) => (1, 1),
                (_, width) if short == Some(word) => (0, width),
                _ => continue,
            };
            let exists = special.generations.contains(&self.generation())
                && (special.name != "xnack_mask" || self.chip().has(XNACK))
                && (!matches!(special.code, 230 | 231) || self.chip().has(GFX125));
            if exists {
                return Some(Some(Register {
                    file: File::Scalar,
                    index: special.code + offset,
                    width,
                    half: None,
                    name: None,
                }));
            }
            found = Some(None);
        }
        found
    }

    /// The kind of scalar source that `code` is.
    pub(crate) fn scalar_class(self, code: u16) -> Accepts {
        match code {
            ..124 => Accepts::SGPR,
            EXEC => Accepts::EXEC,
            127 => Accepts::EXEC_HI,
            254 => Accepts::LDS,
            128.. => Accepts::STATE,
            _ if code == self.m0() => Accepts::M0,
            _ => Accepts::NULL,
        }
    }

    /// The name of the scalar source `code` of `width` dwords, if it is not a numbered register.
    fn special_name(self, code: u16, width: u8) -> Option<(&'static str, &'static str)> {
        SPECIALS
            .iter()
            .filter(|special| special.generations.contains(&self.generation()))
            .find_map(|special| {
                let suffix = match (code.checked_sub(special.code)?, special.width, width) {
                    (0, 2, 1) => "_lo",
                    (1, 2, 1) => "_hi",
                    (0, 0, _) if width <= 2 || special.name == "null" => "",
                    (0, own, _) if own == width => "",
                    _ => return None,
                };
                Some((special.name, suffix))
            })
    }

    /// Whether `register` exists.
    #[inline]
    pub(crate) fn has_register(self, register: Register) -> bool {
        let Register {
            file, index, width, ..
        } = register;
        match file {
            File::Scalar if index < self.scalar_registers() => {
                aligned(register) + u16::from(width) <= 106
            }
            File::Scalar if self.trap_registers().contains(&index) => {
                aligned(register) + u16::from(width) <= 124
            }
            File::Scalar => self.special_name(index, width).is_some(),
            // With more than 256 registers, a tuple may run past the last number that a field holds.
            _ => index + u16::from(width) <= 256 || self.chip().has(GFX125),
        }
    }

    pub(crate) fn write_register(self, register: Register, out: &mut Vec<u8>) {
        let traps = self.trap_registers();
        let (prefix, first): (&[u8], _) = match register.file {
            File::Vector => (b"v", register.index),
            File::Accumulation => (b"a", register.index),
            File::Scalar if register.index < self.scalar_registers() => (b"s", aligned(register)),
            File::Scalar if traps.contains(&register.index) => {
                (b"ttmp", aligned(register) - traps.start)
            }
            File::Scalar => {
                let (name, suffix) = self
                    .special_name(register.index, register.width)
                    .unwrap_or_default();
                return out.extend(name.bytes().chain(suffix.bytes()));
            }
        };
        out.extend_from_slice(prefix);
        if register.width > 1 {
            out.push(b'[');
            write_decimal(first.into(), out);
            out.push(b':');
            write_decimal(i64::from(first) + i64::from(register.width) - 1, out);
            out.push(b']');
        } else {
            write_decimal(first.into(), out);
        }
        if let Some(high) = register.half {
            out.extend_from_slice(if high { b".h" } else { b".l" });
        }
    }
}

/// The number at which a scalar tuple really starts: the hardware drops the low bits.
#[inline]
pub(crate) fn aligned(register: Register) -> u16 {
    register.index & !(u16::from(register.width).next_power_of_two().min(4) - 1)
}
