//! Which modifiers go together.

use std::fmt;

use super::tables::REPEATABLE;
use super::{OperandForm, first_in, types};
use crate::ir::{Modifier, Modifiers, Target, Version};

/// One way to write an instruction.
#[derive(Debug)]
pub struct Form {
    /// The modifiers, in their usual order.
    pub slots: &'static [Slot],
    /// The operands.
    pub operands: &'static [OperandForm],
    /// Modifiers that need or exclude one another.
    pub rules: &'static [Rule],
    /// Sets of modifiers that mean nothing here, and that ptxas passes over.
    pub ignored: &'static [&'static [Modifier]],
}

/// A place for one modifier.
#[derive(Debug)]
pub struct Slot {
    /// The modifiers that can fill it.
    pub choices: &'static [Modifier],
    /// Whether it may stay empty.
    pub optional: bool,
}

/// Under a condition, one of a set of modifiers is needed, or none of them is allowed.
#[derive(Debug)]
pub struct Rule {
    /// When the rule applies.
    pub condition: Condition,
    /// Whether one of `set` must be present. Otherwise none may be.
    pub needed: bool,
    /// The modifiers in question.
    pub set: &'static [Modifier],
}

/// When a [`Rule`] applies.
#[derive(Debug)]
pub enum Condition {
    /// One modifier of each set is present.
    With(&'static [&'static [Modifier]]),
    /// The first type is in the first set, the second in the second, and so on.
    Types(&'static [&'static [Modifier]]),
    /// The module's version and target are at least these.
    From(Version, Target),
}

/// How a list of modifiers fills a form's slots.
#[derive(Debug, Default)]
pub struct Fit {
    /// The modifiers that found a slot. These alone decide the operands, rules and gates.
    pub placed: Modifiers,
    /// The positions of modifiers that found no slot.
    pub unplaced: Vec<usize>,
    /// Slots that must be filled and are not.
    pub missing: Vec<&'static Slot>,
}

impl Fit {
    /// Whether nothing is left over or missing.
    pub fn is_exact(&self) -> bool {
        self.unplaced.is_empty() && self.missing.is_empty()
    }
}

/// ptxas takes modifiers in any order, but for these kinds, whose position is their meaning.
fn ordered_kind(modifier: Modifier) -> Option<usize> {
    match modifier {
        Modifier::Row | Modifier::Col => Some(0),
        Modifier::And | Modifier::Xor | Modifier::Popc => Some(3),
        _ if modifier.as_type().is_some() => Some(1),
        _ => modifier.as_state_space().map(|_| 2),
    }
}

impl Form {
    /// Puts each modifier into a slot.
    pub fn fit(&self, modifiers: &[Modifier]) -> Fit {
        let mut fit = Fit::default();
        let mut filled = 0_u32;
        let mut next_of_kind = [0; 4];
        for (position, &modifier) in modifiers.iter().enumerate() {
            let kind = ordered_kind(modifier);
            let takes = |index: &usize| self.slots[*index].choices.contains(&modifier);
            // An ordered modifier cannot pass a slot of its kind that must be filled.
            let blocks = |Slot { choices, optional }: &Slot| {
                kind.is_some() && !optional && choices.iter().all(|it| ordered_kind(*it) == kind)
            };
            let first = kind.map_or(0, |kind| next_of_kind[kind]);
            let mut open = (first..self.slots.len()).filter(|index| filled >> index & 1 == 0);
            let slot = open.find(|index| takes(index) || blocks(&self.slots[*index]));
            if let Some(index) = slot.filter(takes) {
                filled |= 1 << index;
                fit.placed.push(modifier);
            } else if self.ignored.iter().any(|set| set.contains(&modifier))
                || REPEATABLE.contains(&modifier) && fit.placed.contains(&modifier)
            {
                continue;
            } else {
                fit.unplaced.push(position);
            }
            if let (Some(kind), Some(index)) = (kind, slot) {
                next_of_kind[kind] = index + 1;
            }
        }
        let empty = |(index, slot): &(usize, &Slot)| !slot.optional && filled >> index & 1 == 0;
        fit.missing.extend(
            self.slots
                .iter()
                .enumerate()
                .filter(empty)
                .map(|(_, slot)| slot),
        );
        fit
    }

    /// The first rule that `modifiers` break in a module of this version and target.
    pub fn broken_rule(
        &self,
        modifiers: &[Modifier],
        version: Version,
        target: Target,
    ) -> Option<&'static Rule> {
        self.rules.iter().find(|rule| {
            let applies = match rule.condition {
                Condition::With(sets) => sets.iter().all(|set| first_in(modifiers, set).is_some()),
                Condition::Types(sets) => {
                    let mut written = types(modifiers);
                    sets.iter()
                        .all(|set| written.next().is_some_and(|ty| set.contains(&ty.into())))
                }
                Condition::From(first, least) => version >= first && target.sm() >= least.sm(),
            };
            applies && first_in(modifiers, rule.set).is_some() != rule.needed
        })
    }
}

/// `.f32`, `.{rn,rz}`, or with square brackets if it may stay empty.
impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names: Vec<&str> = self.choices.iter().map(|choice| choice.name()).collect();
        if names.len() > 16 {
            names.splice(2..names.len() - 1, ["..."]);
        }
        let (open, close) = if self.optional { ("[", "]") } else { ("", "") };
        match names[..] {
            [only] => write!(f, "{open}.{only}{close}"),
            _ => write!(f, "{open}.{{{}}}{close}", names.join(",")),
        }
    }
}
