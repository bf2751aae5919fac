//! Shows the forms that a statement comes closest to.

use crate::operand::NumberKind;
use crate::tables::{InstructionSet, NUMBER_KINDS, Variant, kind};
use crate::token::{Class, Token, key};

use super::{Furthest, MOST_LISTED};

impl<'a> InstructionSet<'a> {
    /// The forms that got furthest, those with about as many operands as were written first.
    pub(super) fn usages(&self, furthest: &Furthest<'a>, tokens: &[Token]) -> String {
        let commas = tokens.iter().filter(|token| token.key == key(",")).count();
        let mut usages: Vec<String> = furthest
            .faults
            .iter()
            .map(|(variant, ..)| self.usage(variant, tokens))
            .collect();
        usages.sort_by_cached_key(|usage| {
            (
                usage.matches(',').count().abs_diff(commas),
                usage.len(),
                usage.clone(),
            )
        });
        usages.dedup();
        usages.truncate(MOST_LISTED / 2);
        match &usages[..] {
            [only] => format!("the nearest form is `{only}`"),
            _ => format!("the nearest forms are:\n  {}", usages.join("\n  ")),
        }
    }

    /// A variant with the modifiers that were written or are needed, and the kind of each operand.
    fn usage(&self, variant: &Variant, tokens: &[Token]) -> String {
        let tables = self.tables;
        let (mut text, mut omitted) = (String::new(), variant.omitted);
        let mut items = tables.items(tables.forms[variant.form as usize].items);
        while let Some(item) = items.next() {
            match item.kind {
                kind::OPTIONAL => {
                    items
                        .by_ref()
                        .take(if omitted & 1 != 0 {
                            item.class.into()
                        } else {
                            0
                        })
                        .for_each(drop);
                    omitted >>= 1;
                }
                kind::REGISTER => text += &format!("{}n", item.file().prefix()),
                kind::NUMBER => {
                    text += match NUMBER_KINDS[usize::from(item.role)] {
                        NumberKind::Integer => "integer",
                        NumberKind::Float => "float",
                        NumberKind::Branch => "label",
                        NumberKind::Bank => "bank",
                        NumberKind::ConstantOffset | NumberKind::AddressOffset => "offset",
                    }
                }
                _ => {
                    let alternatives = item.list.of(tables.alternatives);
                    let head = || {
                        tokens
                            .iter()
                            .skip(1)
                            .take_while(|token| token.class == Class::Modifier)
                    };
                    let written = alternatives.iter().find(|alternative| {
                        alternative.length == 1
                            && !text.contains(' ')
                            && head().any(|token| token.key == alternative.first_key)
                    });
                    let shortest = alternatives
                        .iter()
                        .min_by_key(|alternative| alternative.length);
                    text += written.or(shortest).map_or("", |alternative| {
                        tables.spelling(item, alternative.value.into())
                    });
                }
            }
        }
        text
    }
}
