//! Registers that have a name, and no number yet.

use gpuasm_sass::{File, Instruction, Register};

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
    fixed: Vec<Register>,
    lent: Vec<(Register, u32, u8)>,
}

impl<'t> StandIns<'t> {
    /// For the instruction in `text`, whose fixed registers are not lent.
    pub fn new(text: &'t str) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }

    /// For an instruction that has these fixed registers.
    pub fn avoiding(fixed: impl IntoIterator<Item = Register>) -> Self {
        Self {
            fixed: fixed.into_iter().collect(),
            ..Self::default()
        }
    }

    /// The stand-in for a part of a named register, aligned as that part is. `None` if the
    /// instruction names more registers than the file has.
    pub fn register(&mut self, file: File, register: u32, part: u8) -> Option<Register> {
        if let Some(&(lent, ..)) = self
            .lent
            .iter()
            .find(|lent| (lent.1, lent.2) == (register, part))
        {
            return Some(lent);
        }
        let words = std::mem::take(&mut self.text)
            .split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        self.fixed.extend(words.filter_map(fixed_register));
        let mut indexes = match file {
            // From 8 up, as UR4 is what a hidden descriptor is by default.
            File::General | File::Uniform => (8 + part % 4..56).step_by(4),
            File::Predicate | File::UniformPredicate | File::Barrier => (0..7).step_by(1),
        }
        .map(|index| Register { file, index });
        let free = indexes.find(|free| {
            !self.fixed.contains(free) && self.lent.iter().all(|lent| lent.0 != *free)
        })?;
        self.lent.push((free, register, part));
        Some(free)
    }

    /// Where `instruction` holds the stand-ins.
    pub fn bindings(&self, instruction: &Instruction) -> impl Iterator<Item = Binding> {
        let places = (!self.lent.is_empty()).then(|| {
            let operands = instruction
                .registers()
                .map(|used| (Place::Operand(used.position), used.register));
            operands.chain(
                instruction
                    .guard()
                    .map(|guard| (Place::Guard, guard.register)),
            )
        });
        places.into_iter().flatten().filter_map(|(place, held)| {
            let &(_, register, part) = self.lent.iter().find(|lent| lent.0 == held)?;
            Some(Binding {
                place,
                register,
                part,
            })
        })
    }
}

fn fixed_register(word: &str) -> Option<Register> {
    let (prefix, digits) = word.split_at(word.find(|letter: char| letter.is_ascii_digit())?);
    let file = File::ALL
        .into_iter()
        .find(|file| file.prefix().eq_ignore_ascii_case(prefix))?;
    Some(Register {
        file,
        index: digits.parse().ok()?,
    })
}
