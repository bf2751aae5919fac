//! The code of one function, and what its container knows of it.

use gpuasm_sass::{Instruction, Target};

use crate::model::Model;

/// The bytes from one instruction to the next.
pub const INSTRUCTION_SIZE: usize = 16;

/// A kernel or a device function, with the subroutines that it calls by `CALL.REL`.
#[derive(Clone)]
pub struct Kernel {
    /// The GPU that it is for.
    pub target: Target,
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
            code: code.into_iter().map(Into::into).collect(),
            indirect: Vec::new(),
            registers: None,
            is_entry: true,
            model: Model::of(target),
        }
    }

    /// Decodes bare code. Bytes after the last whole instruction are ignored.
    pub fn decode(target: Target, bytes: &[u8]) -> Self {
        let (words, _) = bytes.as_chunks::<INSTRUCTION_SIZE>();
        Self::new(
            target,
            words
                .iter()
                .map(|&word| target.decode(u128::from_le_bytes(word))),
        )
    }

    pub(crate) fn mnemonic(&self, at: usize) -> &'static str {
        self.code[at].map_or(".inst", |instruction| instruction.mnemonic())
    }
}
