//! Sets of registers.

use super::{SLOTS, Use};

/// A set of registers, by their slots.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct RegisterSet([u64; SLOTS / 64]);

/// The word of a set that has all of `used`, and its bits there. Only the widest operands lie in several.
#[inline]
fn in_one_word(used: &Use) -> Option<(usize, u64)> {
    let (first, last) = (used.first, used.end.wrapping_sub(1));
    let bits = (2u64 << (last % 64)).wrapping_sub(1 << (first % 64));
    (first ^ last < 64).then_some(((first / 64).into(), bits))
}

impl RegisterSet {
    #[inline]
    pub fn insert(&mut self, used: &Use) {
        match in_one_word(used) {
            Some((word, bits)) => self.0[word] |= bits,
            None => self.insert_each(used),
        }
    }

    #[cold]
    fn insert_each(&mut self, used: &Use) {
        for slot in used.slots() {
            self.0[usize::from(slot / 64)] |= 1 << (slot % 64);
        }
    }

    pub fn contains(&self, slot: u16) -> bool {
        self.0[usize::from(slot / 64)] >> (slot % 64) & 1 != 0
    }

    /// Adds all of `other`, and tells whether that was anything new.
    pub fn absorb(&mut self, other: &Self) -> bool {
        let before = *self;
        self.0
            .iter_mut()
            .zip(other.0)
            .for_each(|(word, bits)| *word |= bits);
        *self != before
    }

    #[inline]
    pub fn meets(&self, used: &Use) -> bool {
        match in_one_word(used) {
            Some((word, bits)) => self.0[word] & bits != 0,
            None => self.meets_any(used),
        }
    }

    #[cold]
    fn meets_any(&self, used: &Use) -> bool {
        used.slots().any(|slot| self.contains(slot))
    }
}
