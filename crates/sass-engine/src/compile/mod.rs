//! Compiles descriptions to tables, storing once whatever architectures share.

mod steps;
mod variants;

use std::hash::BuildHasher;

use bytemuck::Pod;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::bits::{Field, Pattern};
use crate::control;
use crate::description::{
    Choice, Count, Description, Form, Item, Layout, RegisterField, Spelling, Style,
};
use crate::operand::{File, NumberKind, Register};

use crate::tables::{
    self, Alternative, Architecture, Arrays, BUCKET_BITS, Entry, Reading, Slice, Step, Tables,
    Variant, kind,
};
use crate::token::{Class, Token, plain_tokens};

/// Up to so many invalid values of a choice are quicker to compare with than to look up.
const MOST_FORBIDDEN_VALUES: usize = 3;

/// Gathers architectures into one set of tables.
#[derive(Default)]
pub struct Compiler {
    arrays: Arrays,
    /// Where each stretch already stands, by the name of its element type and its bytes.
    stored: FxHashMap<(&'static str, Vec<u8>), Slice>,
    items: FxHashMap<(Item, NumberKind, u16), u32>,
    tables_of_steps: FxHashMap<Vec<u32>, Step>,
    register_names: FxHashMap<(File, u8, u8, u32, bool), u32>,
}

impl Compiler {
    /// Adds an architecture, which must have passed [`Description::check`].
    pub fn add(&mut self, description: &Description) {
        let layout = description.layout;
        let forms: Vec<(u64, &Form)> = description
            .opcodes
            .iter()
            .flat_map(|(&opcode, forms)| forms.iter().map(move |form| (opcode, form)))
            .collect();
        let ids: Vec<u32> = forms
            .iter()
            .map(|&(opcode, form)| self.form(&layout, opcode, form))
            .collect();
        let index = variants::index(&forms);

        let readings: Vec<Reading> = ids
            .iter()
            .zip(index.ambiguous)
            .map(|(&form, ambiguous)| Reading { form, ambiguous })
            .collect();
        let variants: Vec<Variant> = index
            .variants
            .iter()
            .map(|variant| Variant {
                form: ids[variant.form as usize],
                ..*variant
            })
            .collect();
        let dispatch = if layout.dispatch.width() == 0 {
            layout.opcode
        } else {
            layout.dispatch
        };
        let mut candidates = Vec::new();
        for ((reading, &id), _) in (0u32..)
            .zip(&ids)
            .zip(&forms)
            .filter(|(_, (_, form))| !form.alias)
        {
            let fixed = self.arrays.forms[id as usize].fixed;
            candidates.extend(values(dispatch, fixed).map(|value| (value, reading)));
        }
        candidates.sort_unstable();
        let first_candidates = starts(dispatch.width(), &candidates, |&(value, _)| value);
        let candidates: Vec<u32> = candidates
            .iter()
            .flat_map(|&(_, reading)| [reading, ids[reading as usize]])
            .collect();
        let buckets = starts(BUCKET_BITS, &variants, |variant| {
            variant.signature >> (64 - BUCKET_BITS)
        });
        let prefix = layout.framing.prefix_bits();
        let architecture = Architecture {
            ignored: forms
                .iter()
                .fold(prefix, |ignored, (_, form)| ignored & !conditions(form)),
            dispatch,
            guard: layout.guard,
            framing: layout.framing as u32,
            padding: 0,
            identity: FxBuildHasher.hash_one((&forms, &ids, layout)),
            starts: self.store(&first_candidates, |arrays| &mut arrays.ids),
            candidates: self.store(&candidates, |arrays| &mut arrays.ids),
            readings: self.store(&readings, |arrays| &mut arrays.readings),
            buckets: self.store(&buckets, |arrays| &mut arrays.ids),
            variants: self.store(&variants, |arrays| &mut arrays.variants),
            keywords: self.store(&index.keywords, |arrays| &mut arrays.keys),
        };
        self.arrays.architectures.push(architecture);
    }

    /// The tables of all that was added.
    pub fn tables(&self) -> Tables<'_> {
        self.arrays.tables()
    }

    fn store<T: Pod>(&mut self, elements: &[T], array: fn(&mut Arrays) -> &mut Vec<T>) -> Slice {
        let key = (
            std::any::type_name::<T>(),
            bytemuck::cast_slice(elements).to_vec(),
        );
        *self.stored.entry(key).or_insert_with(|| {
            let array = array(&mut self.arrays);
            array.extend(elements);
            Slice {
                start: (array.len() - elements.len()) as u32,
                length: elements.len() as u32,
            }
        })
    }

    fn store_text(&mut self, text: &str) -> Slice {
        *self.stored.entry(("str", text.into())).or_insert_with(|| {
            let start = self.arrays.text.len() as u32;
            self.arrays.text += text;
            Slice {
                start,
                length: text.len() as u32,
            }
        })
    }

    fn form(&mut self, layout: &Layout, opcode: u64, form: &Form) -> u32 {
        let (mut items, mut partial, mut wide) = (Vec::new(), Vec::new(), Vec::new());
        let mut before = String::new();
        let mut branch = 0;
        let never = form.rules.iter().filter(|rule| !rule.required);
        let mut forbidden: Vec<Pattern> = never.flat_map(|rule| &rule.patterns).copied().collect();
        for (index, item) in form.items.iter().enumerate() {
            let id = self.item(
                item,
                number_kind(item, &before),
                reuse_flag(item, &form.items[index + 1..]),
            );
            items.push(id);
            match item {
                Item::Text(text) => before += text,
                Item::Choice(Choice { field, spellings }) => {
                    let invalid = (0..)
                        .zip(spellings)
                        .filter(|(_, spelling)| spelling.is_none());
                    let invalid: Vec<Pattern> = invalid
                        .map(|(value, _)| Pattern::of(field.place(value), field.mask()))
                        .collect();
                    match invalid.len() {
                        ..=MOST_FORBIDDEN_VALUES => forbidden.extend(invalid),
                        _ => partial.push(id),
                    }
                }
                Item::Register(register)
                    if register.count.values.iter().any(|&count| count > 1) =>
                {
                    wide.push(id)
                }
                Item::Number(number) if number.style == Style::Branch => branch = id + 1,
                _ => {}
            }
        }
        let descriptor = form.descriptor.map(|field| {
            let pair = RegisterField {
                field,
                file: File::Uniform,
                shift: 0,
                bias: 0,
                inverted: false,
                read: true,
                written: false,
                count: Count::always(2),
            };
            self.item(&Item::Register(pair), NumberKind::Integer, 0)
        });
        wide.extend(descriptor);
        let rules: Vec<tables::Rule> = (form.rules.iter())
            .map(|rule| tables::Rule {
                patterns: self.store(&rule.patterns, |arrays| &mut arrays.patterns),
                required: rule.required.into(),
            })
            .collect();
        let steps = self.steps(&items);
        let registers: Vec<u32> = (items.iter().chain(&descriptor).zip(0..))
            .filter(|&(&id, _)| self.arrays.items[id as usize].kind == kind::REGISTER)
            .map(|(id, operand)| id << 8 | operand)
            .collect();
        let fixed = Pattern::of(
            layout.opcode.set(form.fixed.value, opcode),
            form.fixed.mask | layout.opcode.mask() | !layout.framing.used_bits(),
        );
        let (mut required, mut is_intricate) = (fixed, !partial.is_empty());
        for rule in form.rules.iter().filter(|rule| rule.required) {
            match rule.patterns[..] {
                [only] if only.mask & required.mask == 0 => {
                    required = Pattern::of(only.force(required.value), required.mask | only.mask)
                }
                _ => is_intricate = true,
            }
        }
        let no_word = Pattern { mask: 0, value: 1 };
        let (&excluded, forbidden) = forbidden.split_first().unwrap_or((&no_word, &[]));
        let compiled = tables::Form {
            fixed,
            required,
            is_intricate: is_intricate.into(),
            excluded,
            forbidden: self.store(forbidden, |arrays| &mut arrays.patterns),
            hidden: Pattern::of(form.default, form.hidden(layout)),
            items: self.store(&items, |arrays| &mut arrays.ids),
            steps: self.store(&steps, |arrays| &mut arrays.steps),
            partial: self.store(&partial, |arrays| &mut arrays.ids),
            wide: self.store(&wide, |arrays| &mut arrays.ids),
            rules: self.store(&rules, |arrays| &mut arrays.rules),
            mnemonic: self.store_text(form.mnemonic()),
            guard: form.guard.map_or(0, |file| file as u32 + 1),
            branch,
            scoreboards: control::CODE.get(form.scoreboards) as u32,
            unlisted: form.unlisted.into(),
            marks: self.store_text(&form.marks.join(" ")),
            registers: self.store(&registers, |arrays| &mut arrays.ids),
            descriptor: descriptor.map_or(0, |id| id + 1),
        };
        self.store(&[compiled], |arrays| &mut arrays.forms).start
    }

    fn item(&mut self, item: &Item, number_kind: NumberKind, reuse: u16) -> u32 {
        let key = (item.clone(), number_kind, reuse);
        if let Some(&id) = self.items.get(&key) {
            return id;
        }
        let compiled = match item {
            Item::Text(text) => self.choice(&Choice {
                field: Field::default(),
                spellings: vec![Some(Spelling {
                    text: text.clone(),
                    secondary: false,
                })],
            }),
            Item::Choice(choice) => self.choice(choice),
            Item::Register(register) => tables::Item {
                reuse,
                ..self.register(register)
            },
            Item::Number(number) => tables::Item {
                class: number.style.index() as u8,
                role: number_kind as u8,
                shift: number.shift,
                bias: number.bias,
                quiet: number.quiet.into(),
                short_hex: number.short_hex.into(),
                ..blank(kind::NUMBER, number.field)
            },
            Item::Optional { length, omitted } => tables::Item {
                class: *length as u8,
                first: self.store(&[*omitted], |arrays| &mut arrays.patterns).start,
                ..blank(kind::OPTIONAL, Field::default())
            },
        };
        let id = self.store(&[compiled], |arrays| &mut arrays.items).start;
        self.items.insert(key, id);
        id
    }

    fn entry(&mut self, text: &str, flags: u8) -> Entry {
        let mut entry = Entry {
            bytes: [0; _],
            length: text.len() as u8,
            flags,
        };
        if entry.is_inline() {
            entry.bytes[..text.len()].copy_from_slice(text.as_bytes());
        } else {
            let start = self.store_text(text).start;
            entry.bytes[..4].copy_from_slice(&start.to_ne_bytes());
        }
        entry
    }

    fn choice(&mut self, choice: &Choice) -> tables::Item {
        let (mut entries, mut alternatives) = (Vec::new(), Vec::new());
        for (value, spelling) in choice.spellings.iter().enumerate() {
            let Some(Spelling { text, secondary }) = spelling else {
                entries.push(self.entry("", Entry::INVALID));
                continue;
            };
            let keys: Vec<u64> = tokens(text).iter().map(|token| token.key).collect();
            let start = self.store(&keys, |arrays| &mut arrays.keys).start;
            let alternative = Alternative {
                bits: choice.field.place(value as u64),
                first_key: keys.first().copied().unwrap_or(0),
                keys: start,
                length: keys.len() as u16,
                value: value as u16,
            };
            alternatives.push((*secondary, alternative));
            entries.push(self.entry(text, if *secondary { Entry::SECONDARY } else { 0 }));
        }
        // The longest spelling is tried first, and the empty one last.
        alternatives.sort_by_key(|&(secondary, alternative)| {
            (std::cmp::Reverse(alternative.length), secondary)
        });
        let alternatives: Vec<Alternative> = alternatives
            .into_iter()
            .map(|(_, alternative)| alternative)
            .collect();
        tables::Item {
            first: self.store(&entries, |arrays| &mut arrays.entries).start,
            list: self.store(&alternatives, |arrays| &mut arrays.alternatives),
            ..blank(kind::CHOICE, choice.field)
        }
    }

    fn register(&mut self, register: &RegisterField) -> tables::Item {
        let &RegisterField {
            field,
            file,
            shift,
            bias,
            ..
        } = register;
        let mut item = tables::Item {
            class: file as u8,
            role: (u8::from(register.read) * tables::READ)
                | (u8::from(register.written) * tables::WRITTEN),
            shift,
            bias: bias.into(),
            count_field: register.count.field,
            list: self.store(&register.count.values, |arrays| &mut arrays.counts),
            constant: file.constant_index(field.width() + u32::from(shift)) as u16,
            inversion: if register.inverted {
                (1 << field.width()) - 1
            } else {
                0
            },
            ..blank(kind::REGISTER, field)
        };
        let key = (file, shift, bias, field.width(), register.inverted);
        if !self.register_names.contains_key(&key) {
            let names = (0..1 << field.width()).map(|value| item.register(field.place(value)));
            let entries: Vec<Entry> = names
                .map(|name: Register| self.entry(&name.to_string(), 0))
                .collect();
            let first = self.store(&entries, |arrays| &mut arrays.entries).start;
            self.register_names.insert(key, first);
        }
        item.first = self.register_names[&key];
        item
    }
}

/// The bits that a form looks at without holding them in a field.
fn conditions(form: &Form) -> u128 {
    let rules = form.rules.iter().flat_map(|rule| &rule.patterns);
    let items = form.items.iter().map(|item| match item {
        Item::Optional { omitted, .. } => omitted.mask,
        Item::Register(register) => register.count.field.mask(),
        _ => 0,
    });
    (rules.map(|pattern| pattern.mask).chain(items)).fold(0, |all, mask| all | mask)
}

fn blank(kind: u8, field: Field) -> tables::Item {
    tables::Item {
        kind,
        field,
        mask: field.mask(),
        width: field.width(),
        ..tables::Item::default()
    }
}

fn tokens(text: &str) -> Vec<Token> {
    plain_tokens(text)
        .expect("the description has been checked")
        .to_vec()
}

fn is_keyword(token: &Token) -> bool {
    token.class == Class::Word
}

/// What a number is for, from the fixed text `before` it.
fn number_kind(item: &Item, before: &str) -> NumberKind {
    let operand = before.rsplit(',').next().unwrap_or_default();
    let in_brackets = operand.matches('[').count() > operand.matches(']').count();
    match item {
        Item::Number(number) if number.style == Style::Branch => NumberKind::Branch,
        Item::Number(number) if matches!(number.style, Style::Float(_)) => NumberKind::Float,
        Item::Number(_) if in_brackets => {
            let name = operand
                .split('[')
                .next()
                .and_then(|start| start.rsplit(|letter: char| !letter.is_alphabetic()).next());
            match name {
                Some("c") if !operand.contains(']') => NumberKind::Bank,
                Some("c" | "cx") => NumberKind::ConstantOffset,
                _ => NumberKind::AddressOffset,
            }
        }
        _ => NumberKind::Integer,
    }
}

/// One more than the `.reuse` flag that follows a register before the next value; 0 for none.
fn reuse_flag(item: &Item, following: &[Item]) -> u16 {
    let suffixes = following
        .iter()
        .take_while(|item| !matches!(item, Item::Register(_) | Item::Number(_)));
    let flag = |suffix: &Item| {
        let Item::Choice(choice) = suffix else {
            return None;
        };
        let value = choice.spellings.iter().position(|spelling| {
            spelling
                .as_ref()
                .is_some_and(|spelling| spelling.text == ".reuse" && !spelling.secondary)
        })?;
        Some(control::REUSE.get(choice.field.place(value as u64)))
    };
    let flags = suffixes.filter_map(flag).next();
    flags
        .filter(|&flags| flags != 0 && matches!(item, Item::Register(_)))
        .map_or(0, |flags| flags.trailing_zeros() as u16 + 1)
}

/// The values that `field` has in the words of `pattern`.
fn values(field: Field, pattern: Pattern) -> impl Iterator<Item = u64> {
    let free = field.get(!pattern.mask);
    let subsets = std::iter::successors(Some(free), move |&bits| {
        (bits != 0).then(|| (bits - 1) & free)
    });
    subsets.map(move |bits| bits | field.get(pattern.value))
}

/// For each key of `bits` bits, and one more, where its elements start in `sorted`.
fn starts<T>(bits: u32, sorted: &[T], key: impl Fn(&T) -> u64) -> Vec<u32> {
    (0..=1 << bits)
        .map(|first| sorted.partition_point(|element| key(element) < first) as u32)
        .collect()
}
