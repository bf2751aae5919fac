//! The hand-kept facts of `rules.txt` and `roles.txt`, which probing cannot tell.

use crate::learned::Signature;
use crate::{Kind, Role, matches, read_lines, split_suffix};

/// It runs on the vector unit, whose constant bus limits its scalar sources.
pub const CONSTANT_BUS: u16 = 1;
/// It reads `vcc` without naming it.
pub const READS_VCC: u16 = 1 << 1;
/// It reads `m0` without naming it.
pub const READS_M0: u16 = 1 << 2;
/// It has one scalar source at most, even where others have two.
pub const ONE_SCALAR: u16 = 1 << 3;
/// `m0` as its lane number does not use the constant bus.
pub const FREE_M0: u16 = 1 << 4;
/// Its accumulator is its destination or lies wholly apart from it.
pub const WHOLE_ACCUMULATOR: u16 = 1 << 5;
/// From gfx12 on, a scalar source has only a low half to select.
pub const PACKED_F32: u16 = 1 << 6;
/// Its `dmask` covers one value.
pub const ATOMIC: u16 = 1 << 7;
/// Its `dmask` covers two values.
pub const SWAP: u16 = 1 << 8;
/// Its `dim` is multisampled.
pub const MULTISAMPLED: u16 = 1 << 9;
/// From gfx12 on, two of these in a pair may read the same bank.
pub const MOVE: u16 = 1 << 10;

#[rustfmt::skip]
const TRAITS: [&str; 11] = [
    "constant_bus", "reads_vcc", "reads_m0", "one_scalar", "free_m0", "whole_accumulator",
    "packed_f32", "atomic", "swap", "multisampled", "move",
];

/// What an instruction does that its text does not show.
pub mod implied {
    /// It reads `exec`.
    pub const READS_EXEC: u16 = 1;
    /// It writes `exec`.
    pub const WRITES_EXEC: u16 = 1 << 1;
    /// It reads `vcc`.
    pub const READS_VCC: u16 = 1 << 2;
    /// It reads the scalar condition code.
    pub const READS_SCC: u16 = 1 << 3;
    /// It writes the scalar condition code.
    pub const WRITES_SCC: u16 = 1 << 4;
    /// It reads `m0`.
    pub const READS_M0: u16 = 1 << 5;
    /// It writes `m0`.
    pub const WRITES_M0: u16 = 1 << 6;
    /// It reads `m0` before gfx9.
    pub const BOUNDED_BY_M0: u16 = 1 << 7;
    /// It writes its data only if a modifier asks for that.
    pub const OPTIONAL_RESULT: u16 = 1 << 8;
    /// It may leave bits or lanes of its destination as they were.
    pub const PARTIAL_RESULT: u16 = 1 << 9;
    /// Its result has 16 bits.
    pub const HALF_RESULT: u16 = 1 << 10;
    /// The next instruction never follows it.
    pub const LEAVES: u16 = 1 << 11;
    /// It jumps to a computed address.
    pub const JUMPS: u16 = 1 << 12;
    /// It calls a subroutine.
    pub const CALLS: u16 = 1 << 13;

    pub(super) fn named(name: &str) -> Option<u16> {
        #[rustfmt::skip]
        const NAMES: [&str; 14] = [
            "reads_exec", "writes_exec", "reads_vcc", "reads_scc", "writes_scc", "reads_m0", "writes_m0",
            "bounded_by_m0", "optional_result", "partial_result", "half_result", "leaves", "jumps", "calls",
        ];
        Some(1 << NAMES.iter().position(|known| *known == name)?)
    }
}

enum Effect {
    Implies(u16),
    Lacks(u16),
    Trait(u16),
    Role(&'static str, Role),
    Immediate(Kind),
    Groups(Vec<u8>),
}

/// What the rules add to a signature.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Extras {
    /// The constants of this module that hold for it.
    pub traits: u16,
    /// The constants of [`implied`] that hold for it.
    pub implied: u16,
    /// The widths of the parts in which its image address is named, if they are not all 1.
    pub groups: Vec<u8>,
}

/// The rules, in order.
pub struct Rules(Vec<(Effect, Vec<&'static str>)>);

impl Rules {
    /// Reads `rules.txt` or `roles.txt`.
    pub fn parse(text: &'static str) -> Result<Self, String> {
        let mut rules = Vec::new();
        read_lines(text, |line| {
            let (effect, patterns) = line.split_once(':')?;
            let effect = match effect.split_once(' ') {
                None => Effect::Trait(1 << TRAITS.iter().position(|name| *name == effect)?),
                Some(("implies", fact)) => Effect::Implies(implied::named(fact)?),
                Some(("lacks", fact)) => Effect::Lacks(implied::named(fact)?),
                Some(("immediate", kind)) => Effect::Immediate(Kind::named(kind)?),
                Some(("groups", widths)) => Effect::Groups(
                    widths
                        .split(' ')
                        .map(|width| width.parse().ok())
                        .collect::<Option<_>>()?,
                ),
                Some((operand, role)) => Effect::Role(operand, Role::named(role)?),
            };
            rules.push((effect, patterns.split_whitespace().collect()));
            Some(())
        })?;
        Ok(Self(rules))
    }

    /// These rules, and then `later`.
    pub fn and(mut self, later: Self) -> Self {
        self.0.extend(later.0);
        self
    }

    /// Applies the rules for `mnemonic` to its signature.
    pub fn apply(&self, mnemonic: &str, signature: &mut Signature) -> Extras {
        let (name, encoding) = (split_suffix(mnemonic).0, signature.encoding);
        let applies = |pattern: &&str| match pattern.split_once('/') {
            Some((wanted, pattern)) => matches(wanted, encoding) && matches(pattern, name),
            None => matches(pattern, name),
        };
        let mut extras = Extras::default();
        for (effect, _) in self
            .0
            .iter()
            .filter(|(_, patterns)| patterns.iter().any(applies))
        {
            let operands = signature.operands.iter_mut();
            match effect {
                Effect::Trait(bit) => extras.traits |= bit,
                Effect::Implies(bit) => extras.implied |= bit,
                Effect::Lacks(bit) => extras.implied &= !bit,
                Effect::Groups(widths) => extras.groups.clone_from(widths),
                Effect::Role(name, role) => {
                    operands
                        .filter(|operand| operand.name == *name)
                        .for_each(|operand| operand.role = *role);
                }
                Effect::Immediate(kind) => operands
                    .filter(|operand| matches!(operand.kind, Kind::Integer | Kind::Hex))
                    .for_each(|operand| operand.kind = *kind),
            }
        }
        extras
    }
}
