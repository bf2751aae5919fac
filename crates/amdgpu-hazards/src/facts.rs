//! What the rules can ask about an instruction besides its name: its operands and its modifiers.

use gpuasm_amdgpu::effects::{EXEC, SCC, VCC};
use gpuasm_amdgpu::{Access, File, Instruction, Role, Target};

pub use crate::vocabulary::{Facts, Tags};
use crate::waits::{Counter, Waits};

/// The number of `v0`. Below it are the scalar source codes.
pub const V0: u16 = 256;
/// The number of `a0`.
pub const A0: u16 = V0 + 1024;
/// The number of the first hardware register.
pub const SETTINGS: u16 = A0 + 256;

const VCCZ: u16 = 251;
const EXECZ: u16 = 252;
const LDS_DIRECT: u16 = 254;
const BYTE_0: u32 = 0;
const WORD_0: u32 = 4;
const DWORD: u32 = 6;
const DEALLOC_VGPRS: u32 = 3;
const MODE: u32 = 1;
const STATUS: u32 = 2;
const STATE_PRIV: u32 = 4;
const TRAP_STATUS: u32 = 3;
const VSKIP_BIT: u32 = 28;

/// Registers that an instruction touches, in one numbering for all files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    pub first: u16,
    pub end: u16,
    pub tags: Tags,
}

impl Use {
    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        self.first < other.end && other.first < self.end
    }

    /// Whether they are the two halves of a register, if they overlap.
    #[inline]
    pub fn is_other_half(self, other: Self) -> bool {
        let tags = Tags(self.tags.0 | other.tags.0);
        tags.has(Tags::LOW) && tags.has(Tags::HIGH)
    }

    /// The registers that both have.
    pub fn shared_with(self, other: Self) -> Self {
        Self {
            first: self.first.max(other.first),
            end: self.end.min(other.end),
            ..self
        }
    }

    /// As the text of `target` names them.
    pub fn name(self, target: Target) -> String {
        let (prefix, base) = match (self.first, self.end - self.first) {
            (SETTINGS.., _) => return format!("hwreg({})", self.first - SETTINGS),
            (A0.., _) => ("a", A0),
            (V0.., _) => ("v", V0),
            (VCC, 2) => return "vcc".into(),
            (EXEC, 2) => return "exec".into(),
            (VCC, 1) => return "vcc_lo".into(),
            (EXEC, 1) => return "exec_lo".into(),
            (107, _) => return "vcc_hi".into(),
            (127, _) => return "exec_hi".into(),
            (SCC, _) => return "scc".into(),
            (first, _) if first == target.m0() => return "m0".into(),
            (108.., _) => (
                "ttmp",
                if target.generation() < 9 {
                    112.min(self.first)
                } else {
                    108
                },
            ),
            _ => ("s", 0),
        };
        match (self.first - base, self.end - 1 - base) {
            (first, last) if first == last => format!("{prefix}{first}"),
            (first, last) => format!("{prefix}[{first}:{last}]"),
        }
    }
}

/// The bits that `s_set_vgpr_msb` puts above the number of a vector register.
fn high_bits(instruction: &Instruction, operand: &str, mode: u8) -> u16 {
    let slot = match operand {
        "vdst" => 3,
        "vdata" if instruction.encoding() == "VBUFFER" => 3,
        "src1" if instruction.mnemonic().contains("fmamk") => 2,
        "src0" | "addr" | "vaddr" => 0,
        "src1" | "data0" | "vdata" => 1,
        "src2" | "data1" => 2,
        _ => return 0,
    };
    u16::from(mode >> (2 * slot) & 3) << 8
}

/// Appends the operands of `instruction` to `uses`. `mode` is that of `s_set_vgpr_msb`.
#[inline]
pub fn list_uses(instruction: &Instruction, mode: u8, uses: &mut Vec<Use>, facts: &mut Facts) {
    let (m0, mut accumulates) = (instruction.target().m0(), false);
    instruction.for_each_access(
        |Access {
             registers,
             operand,
             is_partial,
             half,
         }| {
            let (mut tags, mut first, mut count) =
                (Tags::default(), registers.index, registers.count.into());
            tags.add(Tags::READ, registers.role != Role::Written && !is_partial);
            tags.add(Tags::WRITTEN, registers.role != Role::Read);
            tags.add(Tags::KEPT, is_partial);
            tags.add(Tags::LOW, half == Some(false));
            tags.add(Tags::HIGH, half == Some(true));
            tags.add(Tags::NAMED, !operand.is_empty());
            let is_scalar = registers.file == File::Scalar;
            match operand {
                "vdst" => {
                    accumulates = tags.has(Tags::READ);
                    tags |= Tags::DST;
                    tags.add(Tags::ACCUMULATOR, accumulates);
                }
                "src0" => tags |= Tags::SRC0,
                "src1" => tags |= Tags::SRC1,
                "src2" if is_scalar => tags |= Tags::MASK,
                "src2" => tags.add(Tags::ACCUMULATOR, !accumulates),
                "implied" | "" => tags.add(Tags::MASK, first == VCC && tags.has(Tags::READ)),
                "vdata" => tags.add(Tags::DATA, tags.has(Tags::READ)),
                "soffset" => *facts |= Facts::REGISTER_OFFSET,
                "scale0" | "scale1" => tags |= Tags::SCALE,
                _ => {}
            }
            match (registers.file, first) {
                (File::Vector, _) => {
                    tags |= Tags(Tags::VECTOR.0 | Tags::VGPR.0);
                    first += V0
                        + if mode == 0 {
                            0
                        } else {
                            high_bits(instruction, operand, mode)
                        };
                }
                (File::Accumulation, _) => {
                    tags |= Tags(Tags::VECTOR.0 | Tags::AGPR.0);
                    first += A0;
                }
                (_, SCC) => count = 1,
                (_, VCCZ | EXECZ) => {
                    tags |= Tags::ZERO_FLAG;
                    (first, count) = (if first == VCCZ { VCC } else { EXEC }, 2);
                }
                (_, LDS_DIRECT) => {
                    *facts |= Facts::LDS_OPERAND;
                    tags |= Tags::M0;
                    (first, count) = (m0, 1);
                }
                (_, 128..) => return,
                _ if first == m0 ^ 1 => return,
                _ => {
                    tags.add(Tags::EXEC, first >= EXEC);
                    tags.add(Tags::VCC, first & !1 == VCC);
                    tags.add(Tags::M0, first == m0);
                    tags.add(
                        Tags::SCALAR,
                        first < EXEC || tags.has(Tags(Tags::NAMED.0 | Tags::WRITTEN.0)),
                    );
                }
            }
            uses.push(Use {
                first,
                end: first + count,
                tags,
            });
        },
    );
}

/// The hardware register that `instruction` sets or gets.
pub fn setting(instruction: &Instruction, facts: &mut Facts) -> Option<Use> {
    let field = instruction.immediate().unwrap_or(0);
    let (number, tags) = match instruction.mnemonic() {
        "s_getreg_b32" => {
            facts.add(
                Facts::GETS_STATUS,
                matches!(field & 63, STATUS | STATE_PRIV),
            );
            (field & 63, Tags::READ)
        }
        "s_setreg_b32" | "s_setreg_imm32_b32" => {
            let (offset, size) = (field >> 6 & 31, (field >> 11) + 1);
            let sets_vskip = size < 32 && (offset..offset + size).contains(&VSKIP_BIT);
            facts.add(Facts::SETS_MODE, field & 63 == MODE);
            facts.add(Facts::SETS_VSKIP, field & 63 == MODE && sets_vskip);
            (field & 63, Tags::WRITTEN)
        }
        "s_setvskip" => (MODE, Tags::WRITTEN),
        "s_rfe_b64" | "s_rfe_restore_b64" => (TRAP_STATUS, Tags::READ),
        _ => return None,
    };
    let first = SETTINGS + number as u16;
    Some(Use {
        first,
        end: first + 1,
        tags: Tags(tags.0 | Tags::SETTING.0),
    })
}

impl Facts {
    /// Adds what follows from the operands.
    #[inline]
    pub fn add_operands(&mut self, uses: &[Use]) {
        for used in uses {
            let has = |tags: Tags| used.tags.has(tags);
            self.add(Self::RETURNS, has(Tags::WRITTEN) && has(Tags::NAMED));
            self.add(
                Self::WIDE_DATA,
                has(Tags::DATA) && used.end - used.first > 2,
            );
            self.add(
                Self::WRITES_SCALAR,
                has(Tags::SCALAR) && has(Tags::WRITTEN) && has(Tags::NAMED),
            );
        }
    }

    /// Adds what follows from the modifiers.
    #[inline]
    pub fn add_modifiers(&mut self, instruction: &Instruction, uses: &[Use]) {
        let value = |name| instruction.modifier(name).unwrap_or(0);
        let is_narrow = |name| instruction.modifier(name).is_some_and(|format| format < 2);
        let target = instruction.target();
        match instruction.encoding() {
            "DS" => self.add(Self::GDS, value("gds") != 0),
            "EXP" => {
                let [low, high, ..] = *instruction.bytes() else {
                    return;
                };
                let destination = u16::from_le_bytes([low, high]) >> 4 & 63;
                self.add(Self::POSITION, (12..=16).contains(&destination));
                self.add(Self::PARAMETER, destination >= 32);
            }
            "LDSDIR" => {
                self.add(
                    Self::NO_VALU_WAIT,
                    value("wait_vdst").max(value("wait_va_vdst")) == 15,
                );
                self.add(
                    Self::VM_VSRC,
                    instruction.modifier("wait_vm_vsrc") == Some(0),
                );
            }
            "SOPP" => {
                let is_message = instruction.mnemonic() == "s_sendmsg";
                self.add(
                    Self::FREES_REGISTERS,
                    is_message && instruction.immediate() == Some(DEALLOC_VGPRS),
                );
                for (name, _) in instruction.counts().filter(|(_, count)| *count == 0) {
                    let name = name.trim_start_matches("depctr_").replace('_', "-");
                    *self |= Self::named(&name).unwrap_or_default();
                }
            }
            "SMEM" | "FLAT" | "MUBUF" | "MTBUF" | "MIMG" | "VBUFFER" | "VIMAGE" => {
                self.add(Self::LDS, value("lds") != 0);
                self.add(
                    Self::SCOPED,
                    value(if target.generation() < 12 {
                        "sc1"
                    } else {
                        "scope"
                    }) != 0,
                );
                self.add(Self::LONG, instruction.bytes().len() >= 16);
                self.add(
                    Self::ODD_OFFSET,
                    target.generation() == 10 && value("offset") & 6 != 0,
                );
                if let [result, sources @ ..] = uses
                    && result.tags.has(Tags::WRITTEN)
                {
                    self.add(
                        Self::OWN_SOURCE,
                        sources.iter().any(|source| source.overlaps(*result)),
                    );
                }
            }
            "VOP3P" | "MFMA_SCALE" | "WMMA_SCALE" | "WMMA_SCALE16" => {
                let formats = ["cbsz", "blgp", "matrix_a_fmt", "matrix_b_fmt"];
                let has_formats = instruction.mnemonic().ends_with("f8f6f4");
                self.add(
                    Self::WIDE_FORMAT,
                    has_formats && formats.into_iter().any(is_narrow),
                );
            }
            "VOP1_SDWA" | "VOP2_SDWA" => {
                let part = instruction.modifier("dst_sel").unwrap_or(DWORD);
                self.add(Self::NARROWED, part != DWORD);
                self.add(Self::SHIFTED, !matches!(part, BYTE_0 | WORD_0 | DWORD));
            }
            "VOP3" if target.generation() == 9 => {
                // Bit 14 selects the half of the result. With bit 13, a conversion to 8 bits selects a byte.
                let selects = instruction.bytes()[1] >> 5 & 3;
                let to_byte = || {
                    ["_sr_fp8", "_sr_bf8", "_pk_fp4_f32"]
                        .iter()
                        .any(|part| instruction.mnemonic().contains(part))
                };
                let is_shifted = selects > 1 || selects == 1 && to_byte();
                self.add(
                    Self::SHIFTED,
                    is_shifted && instruction.modifier("op_sel").is_some(),
                );
            }
            _ => {}
        }
    }

    /// Adds what follows from the counts that it waits for.
    pub fn add_waits(&mut self, waits: Waits) {
        let is_zero = |counter| waits.get(counter) == Some(0);
        self.add(
            Self::IDLE,
            [Counter::Load, Counter::Ds, Counter::Export]
                .into_iter()
                .all(is_zero),
        );
        self.add(Self::NO_LGKM, is_zero(Counter::Ds));
        self.add(Self::NO_KM, is_zero(Counter::Km));
        self.add(Self::NO_STORES, is_zero(Counter::Store));
    }
}
