//! The parser's index of an architecture, and which spellings might stand for more than one word.
//!
//! The disassembler must know whether its text leads back to the word. Parsing every line again would
//! halve its speed, so only the variants found here to be in doubt pay for that.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{is_keyword, tokens};
use crate::description::{Form, Item};
use crate::tables::Variant;
use crate::token::{Class, Token, key, shape, signature};

pub(super) struct Index {
    /// Sorted by signature, then in the order in which to try them. `form` counts the given forms.
    pub variants: Vec<Variant>,
    /// For each form; see `Reading::ambiguous`.
    pub ambiguous: Vec<u32>,
    pub keywords: Vec<u64>,
}

/// The ways in which one item can be spelled.
type Spellings = Vec<Vec<Token>>;

pub(super) fn index(forms: &[(u64, &Form)]) -> Index {
    let mut spelled: FxHashMap<&Item, Spellings> = FxHashMap::default();
    for item in forms.iter().flat_map(|(_, form)| &form.items) {
        spelled.entry(item).or_insert_with(|| match item {
            Item::Text(text) => vec![tokens(text)],
            Item::Choice(choice) => choice
                .spellings
                .iter()
                .flatten()
                .map(|spelling| tokens(&spelling.text))
                .collect(),
            _ => Vec::new(),
        });
    }

    let mut keywords = Vec::new();
    let mut variants = Vec::new();
    for (index, (_, form)) in forms.iter().enumerate() {
        let items: Vec<(&Item, &Spellings)> = form
            .items
            .iter()
            .map(|item| (item, &spelled[item]))
            .collect();
        let all_tokens = items
            .iter()
            .flat_map(|(_, spellings)| spellings.iter().flatten());
        keywords.extend(
            all_tokens
                .skip(1)
                .filter(|token| is_keyword(token))
                .map(|token| token.key),
        );
        let optionals = form
            .items
            .iter()
            .filter(|item| matches!(item, Item::Optional { .. }))
            .count();
        // Of two like operands the first is the one that is written.
        for omitted in (0..1u32 << optionals).rev() {
            let language = Language::of(&items, omitted);
            let signature = signature(key(form.mnemonic()), language.shapes.iter().copied());
            variants.push((
                Variant {
                    signature,
                    form: index as u32,
                    omitted,
                },
                language,
            ));
        }
    }
    keywords.sort_unstable();
    keywords.dedup();
    variants.sort_by_key(|(variant, _)| {
        let (_, form) = forms[variant.form as usize];
        // An access through a 64-bit address gets a descriptor if it can. Others get one only if the line names it.
        let is_global = || {
            form.items
                .iter()
                .any(|item| matches!(item, Item::Text(text) if text.starts_with(".64")))
        };
        let descriptor = form
            .descriptor
            .map_or(1, |_| if is_global() { 0 } else { 2 });
        (
            variant.signature,
            descriptor,
            form.marks.is_empty(),
            form.alias,
            !form.seen,
            variant.omitted.count_ones(),
        )
    });

    let mut ambiguous = vec![0; forms.len()];
    for rivals in variants.chunk_by(|(a, _), (b, _)| a.signature == b.signature) {
        for (position, (variant, language)) in rivals.iter().enumerate() {
            let taken = rivals[..position]
                .iter()
                .filter(|(earlier, _)| forms[earlier.form as usize].1.marks.is_empty())
                .any(|(_, earlier)| earlier.may_spell(language) && language.may_spell(earlier));
            if taken || language.repeats_itself() {
                ambiguous[variant.form as usize] |= 1 << variant.omitted;
            }
        }
    }
    Index {
        variants: variants.into_iter().map(|(variant, _)| variant).collect(),
        ambiguous,
        keywords,
    }
}

/// The texts of one variant.
#[derive(Default)]
struct Language<'a> {
    shapes: Vec<u64>,
    /// Each text and choice, with the number of values before it.
    parts: Vec<(usize, &'a Spellings)>,
    /// Each token that is not a value, with the number of values before it.
    vocabulary: FxHashSet<(usize, u64)>,
}

/// The tokens of one spelling that are not values, each with the number of values before it.
fn placed(mut place: usize, tokens: &[Token]) -> impl Iterator<Item = (usize, u64)> {
    tokens.iter().filter_map(move |token| {
        place += usize::from(token.shape().is_some());
        token.shape().is_none().then_some((place, token.key))
    })
}

impl<'a> Language<'a> {
    fn of(items: &[(&Item, &'a Spellings)], mut omitted: u32) -> Self {
        let mut language = Self::default();
        let mut items = items.iter();
        while let Some(&(item, spellings)) = items.next() {
            match item {
                Item::Optional { length, .. } => {
                    items
                        .by_ref()
                        .take(if omitted & 1 != 0 { *length } else { 0 })
                        .for_each(drop);
                    omitted >>= 1;
                }
                Item::Register(register) => language
                    .shapes
                    .extend(shape(Class::Register(register.file))),
                Item::Number(_) => language.shapes.extend(shape(Class::Number)),
                Item::Text(_) | Item::Choice(_) => {
                    let place = language.shapes.len();
                    language.parts.push((place, spellings));
                    language
                        .vocabulary
                        .extend(spellings.iter().flat_map(|tokens| placed(place, tokens)));
                    language
                        .shapes
                        .extend(spellings.iter().flatten().filter_map(Token::shape));
                }
            }
        }
        language
    }

    /// False if some part of `other` cannot be written with this variant's tokens.
    fn may_spell(&self, other: &Self) -> bool {
        let knows =
            |place, tokens| placed(place, tokens).all(|token| self.vocabulary.contains(&token));
        other
            .parts
            .iter()
            .all(|&(place, spellings)| spellings.iter().any(|tokens| knows(place, tokens)))
    }

    /// Whether a token could come from either of two choices, with nothing that must stand between them.
    fn repeats_itself(&self) -> bool {
        let keys = |spellings: &Spellings| {
            spellings
                .iter()
                .flatten()
                .map(|token| token.key)
                .collect::<FxHashSet<u64>>()
        };
        self.parts
            .iter()
            .enumerate()
            .any(|(index, &(place, first))| {
                let varies = first.iter().any(|tokens| tokens.len() != first[0].len());
                varies && {
                    let own = keys(first);
                    let is_wall = |spellings: &Spellings| {
                        spellings.iter().all(|tokens| !tokens.is_empty())
                            && own.is_disjoint(&keys(spellings))
                    };
                    let later = self.parts[index + 1..]
                        .iter()
                        .take_while(|(later, spellings)| *later == place && !is_wall(spellings));
                    later
                        .filter(|(_, spellings)| spellings.len() > 1)
                        .any(|(_, spellings)| !own.is_disjoint(&keys(spellings)))
                }
            })
    }
}
