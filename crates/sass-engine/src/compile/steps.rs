//! The printer's plan for a form: as few table lookups as give its text.

use super::Compiler;
use crate::tables::{Entry, Step, kind, step};

/// Neighbouring choices share a table if their bits lie within so many.
const MOST_SHARED_BITS: u32 = 6;
/// The widest field with a table of its own.
const MOST_BITS: u32 = 10;
/// A register's table takes in fixed text up to this long, such as `, `. More would make many large tables.
const LONGEST_SEPARATOR: u8 = 3;

impl Compiler {
    /// The steps for the items `ids`.
    pub(super) fn steps(&mut self, ids: &[u32]) -> Vec<Step> {
        self.steps_from(ids, 0)
    }

    fn steps_from(&mut self, ids: &[u32], first_position: usize) -> Vec<Step> {
        let (mut steps, mut at) = (Vec::new(), 0);
        while let Some(&id) = ids.get(at) {
            let (item, position) = (self.arrays.items[id as usize], (first_position + at) as u16);
            if item.kind == kind::OPTIONAL {
                let inner =
                    self.steps_from(&ids[at + 1..][..item.class.into()], first_position + at + 1);
                steps.push(Step {
                    first: id,
                    mask: position,
                    low: inner.len() as u8,
                    kind: step::OPTIONAL,
                });
                steps.extend(inner);
                at += 1 + usize::from(item.class);
                continue;
            }
            let length = (1..=ids.len() - at)
                .take_while(|&length| self.share_table(&ids[at..][..length]))
                .count();
            steps.push(match length {
                0 => Step {
                    first: id,
                    mask: position,
                    low: 0,
                    kind: if item.kind == kind::NUMBER {
                        step::NUMBER
                    } else {
                        step::SPELLING
                    },
                },
                _ => self.table(&ids[at..][..length]),
            });
            at += length.max(1);
        }
        steps
    }

    /// The lowest bit of the items' fields, and the number of bits up to their highest.
    fn span(&self, ids: &[u32]) -> (u32, u32) {
        match ids
            .iter()
            .fold(0, |mask, &id| mask | self.arrays.items[id as usize].mask)
        {
            0 => (0, 0),
            mask => (
                mask.trailing_zeros(),
                mask.ilog2() + 1 - mask.trailing_zeros(),
            ),
        }
    }

    fn share_table(&self, ids: &[u32]) -> bool {
        let items = || ids.iter().map(|&id| &self.arrays.items[id as usize]);
        if items().any(|item| item.kind > kind::REGISTER) {
            return false;
        }
        let longest = |item: &crate::tables::Item| {
            let entries = &self.arrays.entries[item.first as usize..][..1 << item.width];
            entries.iter().map(|entry| entry.length).max().unwrap_or(0)
        };
        let is_separator = |item| longest(item) <= LONGEST_SEPARATOR && item.mask == 0;
        let (_, width) = self.span(ids);
        (width <= MOST_SHARED_BITS || (width <= MOST_BITS && items().skip(1).all(is_separator)))
            && items()
                .map(|item| usize::from(longest(item)))
                .sum::<usize>()
                <= Entry::INLINE
    }

    fn table(&mut self, ids: &[u32]) -> Step {
        if let Some(&step) = self.tables_of_steps.get(ids) {
            return step;
        }
        let (low, width) = self.span(ids);
        let tables = self.arrays.tables();
        let joined = |value: u128| {
            let mut joined = Entry {
                bytes: [0; _],
                length: 0,
                flags: 0,
            };
            for item in ids.iter().map(|&id| &tables.items[id as usize]) {
                let entry = tables.entry(item, item.field.get(value << low));
                joined.bytes[joined.length.into()..][..entry.length.into()]
                    .copy_from_slice(tables.entry_text(entry));
                joined.length += entry.length;
                joined.flags |= entry.flags;
            }
            joined
        };
        let entries: Vec<Entry> = (0..1 << width).map(joined).collect();
        let step = Step {
            first: self.store(&entries, |arrays| &mut arrays.entries).start,
            mask: (1 << width) - 1,
            low: low as u8 / 8,
            kind: low as u8 % 8,
        };
        self.tables_of_steps.insert(ids.to_vec(), step);
        step
    }
}
