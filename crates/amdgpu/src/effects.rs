//! What an instruction reads and writes, and what runs after it.

use arrayvec::ArrayVec;
use gpuasm_amdgpu_description::rules::implied;
use gpuasm_amdgpu_description::{Kind, Operand, Role};

use crate::decode::Source;
use crate::registers::{self, Register};
use crate::tables::{Form, Signature};
use crate::{File, Instruction, RegisterUse, Target, symbolic};

/// The source code of `vcc_lo`.
pub const VCC: u16 = registers::VCC;
/// The source code of `exec_lo`.
pub const EXEC: u16 = registers::EXEC;
/// The source code of the scalar condition code.
pub const SCC: u16 = 253;

/// An image address has up to 13 parts.
const MOST_ACCESSES: usize = 20;
const UNUSED_PRESERVE: u32 = 2;
const SELECT_DWORD: u32 = 6;

/// Registers that an instruction touches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Which, and how. That a vector write keeps the lanes outside EXEC does not show here.
    pub registers: RegisterUse,
    /// The name of the operand's field in AMD's manuals, or nothing if the text has no such operand.
    pub operand: &'static str,
    /// Whether they are [`Role::Updated`] only because some bits or lanes may stay as they were.
    pub is_partial: bool,
    /// For a 16-bit register, whether it is the high half.
    pub half: Option<bool>,
}

/// What runs after an instruction. Distances are in bytes from its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// The next instruction.
    Next,
    /// The target of a branch.
    Jump {
        /// Where that is.
        distance: i64,
        /// Whether the next instruction may run instead.
        conditional: bool,
    },
    /// A subroutine, and then the next instruction.
    Call {
        /// Where the subroutine is, unless a register says that.
        distance: Option<i64>,
    },
    /// The instruction at a computed address.
    Indirect {
        /// Whether the next instruction may run instead.
        conditional: bool,
    },
    /// Nothing.
    Stop,
}

impl Instruction {
    /// The target that it was decoded for.
    #[inline]
    pub fn target(&self) -> Target {
        self.target
    }

    /// The registers that its text names, in order.
    pub fn registers(&self) -> Vec<RegisterUse> {
        let named = self.accesses().filter(|access| !access.operand.is_empty());
        named.map(|access| access.registers).collect()
    }

    /// The registers that its text names, in order, and then those that it implies.
    #[inline]
    pub fn accesses(&self) -> impl Iterator<Item = Access> + use<> {
        let mut accesses = ArrayVec::<Access, MOST_ACCESSES>::new();
        self.for_each_access(|access| accesses.push(access));
        accesses.into_iter()
    }

    /// Calls `each` on the [`accesses`](Self::accesses), which is quicker than listing them.
    #[inline]
    pub fn for_each_access(&self, mut each: impl FnMut(Access)) {
        let (bits, mut facts) = (self.bits(), 0);
        for signature in self.forms().map(Form::signature) {
            facts |= signature.implied;
            for operand in signature.operands() {
                let mut add = |register: Register| {
                    let (role, is_partial) = self.role(signature, operand, register);
                    each(Access {
                        registers: RegisterUse {
                            file: register.file,
                            index: register.index,
                            count: register.width,
                            role,
                        },
                        operand: operand.name,
                        is_partial,
                        half: register.half,
                    });
                };
                match self.target.source(signature, operand, bits) {
                    Some(Source::Register(register)) => add(register),
                    None if operand.kind == Kind::ImageAddress => {
                        self.address(operand).into_iter().for_each(add)
                    }
                    _ => {}
                }
            }
        }
        // Exports and vector memory have their encodings from here up.
        let is_long = self.bytes[3] >= 0xc4;
        if facts & implied::BOUNDED_BY_M0 != 0 && self.target.generation() < 9
            || is_long && self.has_flag_for_m0()
        {
            facts |= implied::READS_M0;
        }
        let lanes = self.target.wave_size() as u8 / 32;
        // A scalar instruction names the width of the mask that it works on.
        let exec = match self.mnemonic().as_bytes() {
            [b's', b'_', .., b'3', b'2'] => 1,
            [b's', b'_', .., b'6', b'4'] => 2,
            _ => lanes,
        };
        for (index, count, read, written) in [
            (EXEC, exec, implied::READS_EXEC, implied::WRITES_EXEC),
            (VCC, lanes, implied::READS_VCC, 0),
            (SCC, 1, implied::READS_SCC, implied::WRITES_SCC),
            (self.target.m0(), 1, implied::READS_M0, implied::WRITES_M0),
        ] {
            let role = match (facts & read != 0, facts & written != 0) {
                (false, false) => continue,
                (true, false) => Role::Read,
                (false, true) => Role::Written,
                (true, true) => Role::Updated,
            };
            each(Access {
                registers: RegisterUse {
                    file: File::Scalar,
                    index,
                    count,
                    role,
                },
                operand: "",
                is_partial: false,
                half: None,
            });
        }
    }

    fn has_flag_for_m0(&self) -> bool {
        let mut flags = self.form.signature().modifiers();
        flags.any(|flag| {
            matches!(flag.name, "lds" | "gds" | "row_en")
                && (flag.field.width() == 0 || flag.field.get(self.bits()) != 0)
        })
    }

    /// The role of `operand` with these modifiers, and whether it is written in part.
    #[inline]
    fn role(&self, signature: &Signature, operand: &Operand, register: Register) -> (Role, bool) {
        match operand.role {
            Role::Updated if signature.implied & implied::OPTIONAL_RESULT != 0 => {
                let asks = |name| self.modifier(name).is_some_and(|value| value & 1 != 0);
                let returns = ["glc", "sc0", "th"].into_iter().any(asks);
                (if returns { Role::Updated } else { Role::Read }, false)
            }
            Role::Written if self.keeps_part(signature, register) => (Role::Updated, true),
            role => (role, false),
        }
    }

    #[inline]
    fn keeps_part(&self, signature: &Signature, register: Register) -> bool {
        if signature.implied & implied::PARTIAL_RESULT != 0 {
            return true;
        }
        if register.file == File::Scalar {
            return false;
        }
        // From gfx10 on, a result of 16 bits leaves the other half alone. On gfx9 those with op_sel do.
        let is_half = signature.implied & implied::HALF_RESULT != 0
            && (self.target.generation() > 9 || self.modifier("op_sel").is_some());
        is_half
            || register.half.is_some()
            || match signature.layout().name.as_bytes() {
                [.., b'D', b'P', b'P'] => {
                    ["row_mask", "bank_mask", "bound_ctrl"].map(|name| self.modifier(name))
                        != [Some(15), Some(15), Some(1)]
                }
                [.., b'S', b'D', b'W', b'A'] => {
                    self.modifier("dst_unused") == Some(UNUSED_PRESERVE)
                        && self.modifier("dst_sel") != Some(SELECT_DWORD)
                }
                // With `tfe` or `lwe`, a load that fails writes its status alone.
                [b'M', ..] | [b'V', b'B' | b'I' | b'S', ..] => {
                    self.modifier("tfe") == Some(1) || self.modifier("lwe") == Some(1)
                }
                _ => false,
            }
    }

    /// What runs after it.
    #[inline]
    pub fn flow(&self) -> Flow {
        let has = |fact| self.form.signature().implied & fact != 0;
        let conditional = !has(implied::LEAVES);
        match self.branch_distance() {
            distance if has(implied::CALLS) => Flow::Call { distance },
            Some(distance) => Flow::Jump {
                distance,
                conditional,
            },
            None if has(implied::JUMPS) => Flow::Indirect { conditional },
            None if conditional => Flow::Next,
            None => Flow::Stop,
        }
    }

    /// The value of the modifier `name` as it is encoded, if its form has one.
    #[inline]
    pub fn modifier(&self, name: &str) -> Option<u32> {
        self.form.signature().modifier(name, self.bits())
    }

    /// The 16-bit constant of a scalar instruction that has one.
    #[inline]
    pub fn immediate(&self) -> Option<u32> {
        let operand = self.constant_operand()?;
        Some(operand.field.get(self.bits()))
    }

    fn constant_operand(&self) -> Option<&'static Operand> {
        let mut operands = self.form.signature().operands();
        operands.find(|operand| operand.name == "simm16")
    }

    /// For `s_waitcnt`, `s_waitcnt_depctr` and `s_wait_alu`: each counter's name and the value waited for.
    pub fn counts(&self) -> impl Iterator<Item = (&'static str, u32)> + use<> {
        let kind = self.constant_operand().map(|operand| operand.kind);
        let kind = kind.filter(|kind| matches!(kind, Kind::Waitcnt | Kind::Depctr));
        let counters = kind.map_or(&[][..], |kind| symbolic::counters(self.target, kind));
        let value = self.immediate().unwrap_or(0).into();
        counters
            .iter()
            .map(move |(name, field)| (*name, field.get(value)))
    }
}
