//! `rules/classes.txt`, and the expressions over classes that the other files use.

use gpuasm_amdgpu::Target;
use gpuasm_amdgpu_description::matches;

use super::{mask_of, number, read_lines};
use crate::facts::Facts;

/// A set of instructions.
#[derive(Default)]
pub struct Expression(Vec<Alternative>);

/// What an instruction must be and must not be, all at once.
#[derive(Default)]
struct Alternative {
    wanted: Subject,
    unwanted: Subject,
}

/// All that expressions can ask about an instruction, as sets of bits.
#[derive(Clone, Copy, Default)]
pub struct Subject {
    pub classes: u128,
    patterns: [u128; 2],
    facts: u32,
}

impl Expression {
    pub fn holds(&self, subject: &Subject) -> bool {
        self.0.iter().any(|Alternative { wanted, unwanted }| {
            let agree =
                |has: u128, wanted: u128, unwanted: u128| has & (wanted | unwanted) == wanted;
            agree(subject.classes, wanted.classes, unwanted.classes)
                && agree(
                    subject.facts.into(),
                    wanted.facts.into(),
                    unwanted.facts.into(),
                )
                && (0..2).all(|half| {
                    agree(
                        subject.patterns[half],
                        wanted.patterns[half],
                        unwanted.patterns[half],
                    )
                })
        })
    }
}

/// The classes of one target.
#[derive(Default)]
pub struct Classes {
    names: Vec<&'static str>,
    patterns: Vec<&'static str>,
    definitions: Vec<(usize, Expression)>,
}

impl Classes {
    pub fn new(target: Target) -> Self {
        let mut classes = Self::default();
        read_lines(include_str!("../../rules/classes.txt"), target, |line| {
            let (name, members) = line.text.split_once(':')?;
            let members = classes.expression(members)?;
            let index = number(&mut classes.names, name);
            classes.definitions.push((index, members));
            (index < 128).then_some(())
        });
        classes
    }

    pub fn expression(&mut self, text: &'static str) -> Option<Expression> {
        let alternatives = text.split_whitespace().map(|text| self.alternative(text));
        alternatives.collect::<Option<_>>().map(Expression)
    }

    fn alternative(&mut self, text: &'static str) -> Option<Alternative> {
        let mut alternative = Alternative::default();
        for atom in text.split('&') {
            let (atom, side) = match atom.strip_prefix('!') {
                Some(atom) => (atom, &mut alternative.unwanted),
                None => (atom, &mut alternative.wanted),
            };
            if let Some(fact) = atom.strip_prefix('+') {
                side.facts |= Facts::named(fact)?.0;
            } else if atom.contains(['_', '*']) {
                let index = number(&mut self.patterns, atom);
                *side.patterns.get_mut(index / 128)? |= 1 << (index % 128);
            } else {
                side.classes |= 1 << self.names.iter().position(|name| *name == atom)?;
            }
        }
        Some(alternative)
    }

    /// The classes whose names match `pattern`.
    pub fn named(&self, pattern: &str) -> u128 {
        mask_of(&self.names, |name| matches(pattern, name))
    }

    /// What follows from an encoding and a mnemonic with no suffix.
    pub fn recognise(&self, encoding: &str, mnemonic: &str) -> Subject {
        let mut subject = Subject::default();
        let fits = |pattern: &&str| match pattern.as_bytes() {
            [first @ b'a'..=b'z', ..] if mnemonic.as_bytes().first() != Some(first) => false,
            _ => match pattern.split_once('/') {
                Some((wanted, pattern)) => matches(wanted, encoding) && matches(pattern, mnemonic),
                None => matches(pattern, mnemonic),
            },
        };
        for (half, patterns) in self.patterns.chunks(128).enumerate() {
            subject.patterns[half] = mask_of(patterns, fits);
        }
        subject
    }

    /// Adds `facts` to what [`recognise`](Self::recognise) gave, and the classes that follow.
    pub fn classify(&self, mut subject: Subject, facts: Facts) -> Subject {
        subject.facts = facts.0;
        for (index, members) in &self.definitions {
            subject.classes |= u128::from(members.holds(&subject)) << index;
        }
        subject
    }
}
