//! `rules/classes.txt`, and the expressions over classes that the other files use.

use gpuasm_amdgpu::Target;
use gpuasm_amdgpu_description::matches;

use super::chosen;
use super::compiled::{ALTERNATIVES, CLASSES, PATTERNS};
use super::rule::{Alternative, Expression, Subject};
use crate::facts::Facts;

impl Expression {
    pub fn holds(self, subject: &Subject) -> bool {
        let agree = |[has, wanted, unwanted]: [u128; 3]| has & (wanted | unwanted) == wanted;
        let mut alternatives = ALTERNATIVES[self.0.into()..self.1.into()].iter();
        alternatives.any(|Alternative { wanted, unwanted }| {
            let sides = [subject, wanted, unwanted];
            agree(sides.map(|side| side.classes))
                && agree(sides.map(|side| side.facts.into()))
                && (0..subject.patterns.len())
                    .all(|word| agree(sides.map(|side| side.patterns[word].into())))
        })
    }
}

impl Subject {
    /// What follows from an encoding and a mnemonic with no suffix.
    pub fn new(encoding: &str, mnemonic: &str) -> Self {
        let mut subject = Self::default();
        for (index, (wanted, pattern)) in PATTERNS.iter().enumerate() {
            let fits = wanted.is_none_or(|wanted| matches(wanted.as_str(), encoding))
                && matches(pattern.as_str(), mnemonic);
            subject.patterns[index / 64] |= u64::from(fits) << (index % 64);
        }
        subject
    }
}

/// The lines that define the classes of one target: the number of a class, and some of its members.
pub struct Classes(Vec<(u8, Expression)>);

impl Classes {
    pub fn new(target: Target) -> Self {
        Self(chosen(&CLASSES, target).collect())
    }

    /// Adds `facts` to a [new](Subject::new) subject, and the classes that follow.
    pub fn classify(&self, mut subject: Subject, facts: Facts) -> Subject {
        subject.facts = facts.0;
        for (index, members) in &self.0 {
            subject.classes |= u128::from(members.holds(&subject)) << index;
        }
        subject
    }
}
