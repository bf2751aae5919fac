//! Registers that have a name, and no number yet.

use std::num::NonZero;

use gpuasm_sass::{File, Instruction, Register};
use smallvec::SmallVec;

/// One or more neighbouring registers with a name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedRegister {
    /// The name, for messages.
    pub name: String,
    /// The file that they are in.
    pub file: File,
    /// How many there are. Their alignment follows from the operands that use them.
    pub count: u8,
}

/// Where an instruction names a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In its guard.
    Guard,
    /// In the operand with this [`RegisterUse::position`](gpuasm_sass::RegisterUse::position).
    Operand(u8),
}

/// Says that a register in an instruction only stands in for a named one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding {
    /// Which register of the instruction.
    pub place: Place,
    /// The index of the [`NamedRegister`].
    pub register: u32,
    /// Which of its registers the operand starts at.
    pub part: u8,
}

/// Lends numbers to the named registers of one instruction, so that it can be parsed or built.
#[derive(Clone, Debug, Default)]
pub struct StandIns<'t> {
    text: &'t str,
    /// For each file, a bit for each of its first registers that is fixed or lent.
    taken: [u64; File::ALL.len()],
    lent: SmallVec<[(Register, u32, u8); 8]>,
}

impl<'t> StandIns<'t> {
    /// For the instruction in `text`, whose fixed registers are not lent.
    #[inline]
    pub fn new(text: &'t str) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }

    /// For an instruction that has these fixed registers.
    pub fn avoiding(fixed: impl IntoIterator<Item = Register>) -> Self {
        let mut stand_ins = Self::default();
        fixed.into_iter().for_each(|fixed| stand_ins.take(fixed));
        stand_ins
    }

    #[inline]
    fn take(&mut self, register: Register) {
        self.taken[register.file as usize] |= 1u64.unbounded_shl(register.index.into());
    }

    /// The stand-in for a part of a named register, aligned as that part is. `None` if the
    /// instruction names more registers than the file has.
    pub fn register(&mut self, file: File, register: u32, part: u8) -> Option<Register> {
        /// Every fourth from 8 to 52: UR4 is what a hidden descriptor is by default.
        const QUADS: u64 = 0x0011_1111_1111_1100;
        for &(lent, own, own_part) in &self.lent {
            if (own, own_part) == (register, part) {
                return Some(lent);
            }
        }
        if !self.text.is_empty() {
            std::mem::take(&mut self.text)
                .as_bytes()
                .split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_')
                .filter_map(fixed_register)
                .for_each(|fixed| self.take(fixed));
        }
        let candidates = match file {
            File::General | File::Uniform => QUADS << (part % 4),
            File::Predicate | File::UniformPredicate | File::Barrier => 0x7f,
        };
        let free = NonZero::new(candidates & !self.taken[file as usize])?;
        let free = Register {
            file,
            index: free.trailing_zeros() as u8,
        };
        self.take(free);
        self.lent.push((free, register, part));
        Some(free)
    }

    /// Where `instruction` holds the stand-ins, each with the number of registers that its operand covers.
    #[inline]
    pub fn operands(&self, instruction: &Instruction) -> SmallVec<[(Binding, u8); 6]> {
        let mut found = SmallVec::new();
        if self.lent.is_empty() {
            return found;
        }
        let mut bind = |place, held, count| {
            if let Some(&(_, register, part)) = self.lent.iter().find(|lent| lent.0 == held) {
                let binding = Binding {
                    place,
                    register,
                    part,
                };
                found.push((binding, count));
            }
        };
        instruction
            .registers()
            .for_each(|used| bind(Place::Operand(used.position), used.register, used.count));
        if let Some(guard) = instruction.guard() {
            bind(Place::Guard, guard.register, 1);
        }
        found
    }
}

#[inline]
fn fixed_register(word: &[u8]) -> Option<Register> {
    let (file, digits) = match word {
        [b'R' | b'r', digits @ ..] => (File::General, digits),
        [b'U' | b'u', b'R' | b'r', digits @ ..] => (File::Uniform, digits),
        [b'P' | b'p', digits @ ..] => (File::Predicate, digits),
        [b'U' | b'u', b'P' | b'p', digits @ ..] => (File::UniformPredicate, digits),
        [b'B' | b'b', digits @ ..] => (File::Barrier, digits),
        _ => return None,
    };
    let index = str::from_utf8(digits).ok()?.parse().ok()?;
    Some(Register { file, index })
}
