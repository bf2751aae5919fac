//! The code of one function, and what its container knows of it.

use gpuasm_sass::{Framing, Instruction, Schedule, Target};

use crate::model::Model;

/// A kernel or a device function, with the subroutines that it calls by `CALL.REL`.
#[derive(Clone)]
pub struct Kernel {
    /// The GPU that it is for.
    pub target: Target,
    /// How its instructions lie in bytes.
    pub framing: Framing,
    /// The instructions, with their branches resolved. `None` is a word that is not understood.
    pub code: Vec<Option<Instruction>>,
    /// The position of each indirect branch whose targets are known, and those targets.
    pub indirect: Vec<(usize, Vec<usize>)>,
    /// The number of registers that it declares.
    pub registers: Option<u32>,
    /// Whether the host launches it. Otherwise it follows the calling convention.
    pub is_entry: bool,
    /// The latencies of its target.
    pub model: &'static Model,
}

impl Kernel {
    /// A kernel of which only the code is known.
    pub fn new(
        target: Target,
        code: impl IntoIterator<Item = impl Into<Option<Instruction>>>,
    ) -> Self {
        Self {
            target,
            framing: target.framing(),
            code: code.into_iter().map(Into::into).collect(),
            indirect: Vec::new(),
            registers: None,
            is_entry: true,
            model: Model::of(target),
        }
    }

    /// Decodes bare code. Bytes after the last whole instruction are ignored.
    pub fn decode(target: Target, bytes: &[u8]) -> Self {
        let words = target.framing().words(bytes);
        Self::new(target, words.map(|word| target.decode(word)))
    }

    /// The address of the instruction at position `at`.
    #[inline]
    pub fn address(&self, at: usize) -> u64 {
        self.framing.address(at)
    }

    /// The stall cycles that are written for the instruction at `at`. Fermi has none.
    pub fn stall(&self, at: usize) -> u8 {
        match self.code[at] {
            Some(instruction) if self.framing.has_control_codes() => instruction.control().stall,
            Some(instruction) => instruction
                .schedule()
                .and_then(Schedule::stall)
                .unwrap_or(0),
            None => 0,
        }
    }

    /// The position that the relative operand at `at` names. Past the end of any code if it names no instruction.
    pub(crate) fn branch_target(&self, at: usize) -> Option<usize> {
        let address = self.code[at]?.branch_target(self.address(at))?;
        Some(self.framing.index(address).unwrap_or(usize::MAX))
    }

    pub(crate) fn mnemonic(&self, at: usize) -> &'static str {
        self.code[at].map_or(".inst", |instruction| instruction.mnemonic())
    }
}
