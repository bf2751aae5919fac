//! Where several values of a field print alike, lets the text stand for the one that compilers use.

use std::collections::HashSet;

use gpuasm_sass_engine::description::{Choice, Form, Item};
use rustc_hash::FxHashMap;

/// A choice, the bits of the operand before it, and the bits of the opcode that count.
type Context = (Choice, u128, Option<u64>);

/// How often each value of each such choice occurs.
#[derive(Default)]
pub struct Uses(FxHashMap<Context, Vec<usize>>);

/// The choices of `form` that have synonyms, each with its contexts from the narrowest to the widest.
/// They differ: to nvdisasm 12.9 two flags are `.reuse`, and which is right depends on the operand's place.
fn contexts(opcode: u64, form: &Form) -> Vec<(usize, [Context; 3])> {
    let mut operand = 0;
    let mut found = Vec::new();
    for (index, item) in form.items.iter().enumerate() {
        match item {
            Item::Register(_) | Item::Number(_) => operand = item.mask(),
            Item::Choice(choice)
                if choice
                    .spellings
                    .iter()
                    .flatten()
                    .any(|spelling| spelling.secondary) =>
            {
                let mut choice = choice.clone();
                choice
                    .spellings
                    .iter_mut()
                    .flatten()
                    .for_each(|spelling| spelling.secondary = false);
                // The top three bits of an opcode say which operands are registers.
                let places = [
                    (operand, Some(opcode)),
                    (operand, Some(opcode | 0x1ff)),
                    (0, None),
                ];
                found.push((
                    index,
                    places.map(|(operand, opcode)| (choice.clone(), operand, opcode)),
                ));
            }
            _ => {}
        }
    }
    found
}

impl Uses {
    fn add(&mut self, opcode: u64, form: &Form, weights: impl Fn(&Choice) -> Vec<usize>) {
        for (index, contexts) in contexts(opcode, form) {
            let Item::Choice(choice) = &form.items[index] else {
                continue;
            };
            let weights = weights(choice);
            for context in contexts {
                let counts = self
                    .0
                    .entry(context)
                    .or_insert_with(|| vec![0; weights.len()]);
                counts
                    .iter_mut()
                    .zip(&weights)
                    .for_each(|(count, weight)| *count += weight);
            }
        }
    }

    /// Counts a parent's preferences, which any real use outweighs.
    pub fn inherit(&mut self, opcode: u64, form: &Form) {
        self.add(opcode, form, |choice| {
            choice
                .spellings
                .iter()
                .map(|spelling| {
                    spelling
                        .as_ref()
                        .is_some_and(|spelling| !spelling.secondary)
                        .into()
                })
                .collect()
        });
    }

    /// Counts real words of `form`.
    pub fn count(&mut self, opcode: u64, form: &Form, words: &[u128]) {
        self.add(opcode, form, |choice| {
            let mut counts = vec![0; choice.spellings.len()];
            words
                .iter()
                .for_each(|&word| counts[choice.field.get(word) as usize] += 1000);
            counts
        });
    }

    /// Lets each text stand for the most used of its values, or else the lowest.
    pub fn rank(&self, opcode: u64, form: &mut Form) {
        for (index, contexts) in contexts(opcode, form) {
            let Item::Choice(choice) = &mut form.items[index] else {
                continue;
            };
            let mut values: Vec<usize> = (0..choice.spellings.len()).collect();
            values.sort_by_cached_key(|&value| {
                std::cmp::Reverse(
                    contexts
                        .each_ref()
                        .map(|context| self.0.get(context).map_or(0, |counts| counts[value])),
                )
            });
            let mut taken = HashSet::new();
            for value in values {
                if let Some(spelling) = &mut choice.spellings[value] {
                    spelling.secondary = !taken.insert(spelling.text.clone());
                }
            }
        }
    }
}
