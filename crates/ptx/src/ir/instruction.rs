//! Instructions.

use super::{Modifier, Name, Opcode, Operand, Position};

/// The modifiers of an instruction, in the order written.
pub type Modifiers = smallvec::SmallVec<[Modifier; 8]>;

/// One instruction.
#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    /// The predicate that decides whether it runs.
    pub guard: Option<Guard>,
    /// Its name.
    pub opcode: Opcode,
    /// The words after its name, types included.
    pub modifiers: Modifiers,
    /// Its operands, results first.
    pub operands: Vec<Operand>,
    /// Where it starts.
    pub position: Position,
}

/// `@p` or `@!p`.
#[derive(Clone, Debug, PartialEq)]
pub struct Guard {
    /// The predicate register.
    pub predicate: Name,
    /// Whether the instruction runs when the predicate is false.
    pub negated: bool,
}

impl Instruction {
    /// An instruction that always runs.
    pub fn new(
        opcode: Opcode,
        modifiers: impl IntoIterator<Item = Modifier>,
        operands: impl IntoIterator<Item = Operand>,
    ) -> Self {
        Self {
            guard: None,
            opcode,
            modifiers: modifiers.into_iter().collect(),
            operands: operands.into_iter().collect(),
            position: Position::default(),
        }
    }

    /// The opcode with its modifiers: `ld.global.f32`.
    pub fn mnemonic(&self) -> String {
        let words = self
            .modifiers
            .iter()
            .flat_map(|modifier| [".", modifier.name()]);
        [self.opcode.name()].into_iter().chain(words).collect()
    }
}
