//! The versions and targets that have an instruction, learned from ptxas.

use std::fmt;

use super::types;
use crate::ir::{Modifier, Operand, Target, Type, Version};

/// What an instruction with certain features asks of the module's version and target.
#[derive(Debug)]
pub struct Gate {
    /// The gate applies to instructions that have all of these.
    pub features: &'static [Feature],
    /// One of these must hold. They are sorted by version.
    pub clauses: &'static [Clause],
}

/// Targets that have a feature from a version on.
#[derive(Debug)]
pub struct Clause {
    /// The first version.
    pub version: Version,
    /// The targets.
    pub targets: TargetSet,
}

impl Gate {
    /// Whether the gate applies to an instruction with these parts.
    pub fn applies(&self, modifiers: &[Modifier], operands: &[Operand]) -> bool {
        self.features
            .iter()
            .all(|feature| feature.is_in(modifiers, operands))
    }

    /// The first version in which `target` passes, if it ever does.
    pub fn first_version(&self, target: Target) -> Option<Version> {
        let clause = self
            .clauses
            .iter()
            .find(|clause| clause.targets.contains(target))?;
        Some(clause.version.max(target.first_version()))
    }

    /// The targets that pass in some version.
    pub fn targets(&self) -> TargetSet {
        TargetSet(
            self.clauses
                .iter()
                .fold(0, |all, clause| all | clause.targets.0),
        )
    }
}

/// Something about an instruction that can make it need a newer version or target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Feature {
    /// It has this modifier.
    With(Modifier),
    /// It lacks this modifier.
    Without(Modifier),
    /// Its type at this position is this one.
    Type(u8, Type),
    /// It has this many operands.
    Operands(usize),
    /// Its first operand is `_`.
    Sink,
    /// Its first operand is two joined by `|`.
    Pair,
}

impl Feature {
    /// Whether an instruction with these parts has this feature.
    pub fn is_in(self, modifiers: &[Modifier], operands: &[Operand]) -> bool {
        match self {
            Self::With(modifier) => modifiers.contains(&modifier),
            Self::Without(modifier) => !modifiers.contains(&modifier),
            Self::Type(position, ty) => types(modifiers).nth(position.into()) == Some(ty),
            Self::Operands(count) => operands.len() == count,
            Self::Sink => matches!(operands.first(), Some(Operand::Sink)),
            Self::Pair => matches!(operands.first(), Some(Operand::Pair(_))),
        }
    }
}

/// A set of targets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TargetSet(pub(super) u64);

impl TargetSet {
    /// Whether `target` is in the set.
    pub fn contains(self, target: Target) -> bool {
        self.0 >> target as u32 & 1 != 0
    }

    /// The targets that are in both sets.
    pub fn intersection(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// `first` and every target with a higher number.
    pub fn starting_at(first: Target) -> Self {
        Target::ALL
            .iter()
            .copied()
            .filter(|target| target.sm() >= first.sm())
            .collect()
    }

    /// The members in rising order. `sm_80+` stands for sm_80 and every later target.
    pub fn names(self) -> Vec<String> {
        let mut members: Vec<Target> = Target::ALL.to_vec();
        members.retain(|&target| self.contains(target));
        members.sort_by_key(|target| target.sm());
        let mut names = Vec::new();
        for target in members {
            if Self::starting_at(target).0 & !self.0 == 0 {
                names.push(format!("{target}+"));
                break;
            }
            names.push(target.to_string());
        }
        names
    }
}

impl FromIterator<Target> for TargetSet {
    fn from_iter<I: IntoIterator<Item = Target>>(targets: I) -> Self {
        Self(
            targets
                .into_iter()
                .fold(0, |mask, target| mask | 1 << target as u32),
        )
    }
}

/// `sm_90a, sm_100a or sm_103a`; `sm_80 or later`.
impl fmt::Display for TargetSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::names::alternatives(self.names()).replace('+', " or later"))
    }
}
