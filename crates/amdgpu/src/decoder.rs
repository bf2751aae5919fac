//! Decoding long runs of code, in which most words have been seen before.

use crate::decode::LONGEST;
use crate::tables::Form;
use crate::{Instruction, Target};

/// Decodes as [`Target::decode`] does, and remembers the forms of recent words.
pub struct Decoder {
    target: Target,
    /// The bits that decided a form, that form, and the size of the instruction.
    recent: Vec<(u64, Option<Form>, u8)>,
}

impl Decoder {
    /// A decoder for about `code_bytes` of code.
    pub fn new(target: Target, code_bytes: usize) -> Self {
        Self {
            target,
            recent: vec![(0, None, 0); (code_bytes / 64).clamp(1, 1 << 13).next_power_of_two()],
        }
    }

    /// Decodes for `target` from now on.
    pub fn set_target(&mut self, target: Target) {
        if std::mem::replace(&mut self.target, target) != target {
            self.recent.fill((0, None, 0));
        }
    }

    /// The instruction that `bytes` start with, if they start with one.
    #[inline]
    pub fn decode(&mut self, bytes: &[u8]) -> Option<Instruction> {
        let Some(window) = bytes.first_chunk::<{ LONGEST + 4 }>() else {
            return self.target.decode(bytes);
        };
        let word = u64::from_le_bytes(*window.first_chunk()?);
        // The long encodings start with two ones; SDWA and DPP put their own codes in the first source.
        let is_long = word as u32 >> 30 == 3 || matches!(word & 0x8000_01ef, 0xe9 | 0xea);
        let (key, key_bytes) = if is_long {
            (word, 8)
        } else {
            (word & 0xffff_ffff, 4)
        };
        let slot =
            (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize & (self.recent.len() - 1);
        match self.recent[slot] {
            (known, Some(form), size) if known == key => Some(Instruction {
                target: self.target,
                form,
                partner: None,
                bytes: *window,
                size,
            }),
            _ => self.decode_afresh(bytes, (key, key_bytes), slot),
        }
    }

    fn decode_afresh(
        &mut self,
        bytes: &[u8],
        (key, key_bytes): (u64, u8),
        slot: usize,
    ) -> Option<Instruction> {
        let instruction = self.target.decode(bytes)?;
        // A load of scales is a different instruction when a matrix instruction follows it.
        let stands_alone = instruction.partner.is_none()
            && (instruction.encoding() != "VOP3P" || !instruction.mnemonic().contains("_ld_"));
        if instruction.form.signature().layout().size <= key_bytes && stands_alone {
            self.recent[slot] = (key, Some(instruction.form), instruction.size);
        }
        Some(instruction)
    }
}
