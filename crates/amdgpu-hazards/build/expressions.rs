//! Reading `classes.txt`, and the expressions over classes that the other files use.

use crate::lines::read_lines;
use crate::rule::{Alternative, Condition, Expression, Text};
use crate::vocabulary::Facts;

/// What the rules refer to by numbers.
#[derive(Default)]
pub struct Pool {
    pub text: String,
    pub classes: Vec<&'static str>,
    /// Each for an encoding, if it names one, and for a mnemonic.
    pub patterns: Vec<(Option<Text>, Text)>,
    pub alternatives: Vec<Alternative>,
}

/// The index of `item` in `items`, to which it is added if it is new.
fn number<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items
        .iter()
        .position(|known| *known == item)
        .unwrap_or_else(|| {
            items.push(item);
            items.len() - 1
        })
}

fn narrow(index: usize) -> u16 {
    index.try_into().expect("the rules fit in 16 bits")
}

impl Pool {
    pub fn read_classes(&mut self) -> Vec<(Condition, (usize, Expression))> {
        let mut definitions = Vec::new();
        read_lines("classes.txt", |line| {
            let (name, members) = line.text.split_once(':')?;
            let members = self.expression(members)?;
            let index = number(&mut self.classes, name);
            definitions.push((line.condition, (index, members)));
            (index < 128).then_some(())
        });
        definitions
    }

    pub fn text(&mut self, text: &str) -> Text {
        let start = self.text.find(text).unwrap_or_else(|| {
            self.text.push_str(text);
            self.text.len() - text.len()
        });
        Text(narrow(start), narrow(start + text.len()))
    }

    pub fn class(&self, name: &str) -> Option<u128> {
        Some(1 << self.classes.iter().position(|known| *known == name)?)
    }

    pub fn expression(&mut self, text: &str) -> Option<Expression> {
        let start = self.alternatives.len();
        for text in text.split_whitespace() {
            let alternative = self.alternative(text)?;
            self.alternatives.push(alternative);
        }
        Some(Expression(narrow(start), narrow(self.alternatives.len())))
    }

    fn alternative(&mut self, text: &str) -> Option<Alternative> {
        let mut alternative = Alternative::default();
        for atom in text.split('&') {
            let (atom, side) = match atom.strip_prefix('!') {
                Some(atom) => (atom, &mut alternative.unwanted),
                None => (atom, &mut alternative.wanted),
            };
            if let Some(fact) = atom.strip_prefix('+') {
                side.facts |= Facts::named(fact)?.0;
            } else if atom.contains(['_', '*']) {
                let (encoding, mnemonic) = atom.split_once('/').unzip();
                let pattern = (
                    encoding.map(|text| self.text(text)),
                    self.text(mnemonic.unwrap_or(atom)),
                );
                let index = number(&mut self.patterns, pattern);
                *side.patterns.get_mut(index / 64)? |= 1 << (index % 64);
            } else {
                side.classes |= self.class(atom)?;
            }
        }
        Some(alternative)
    }
}
