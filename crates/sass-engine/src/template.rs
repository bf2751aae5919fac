//! Encodes a line from an earlier one that differs only in its registers, hexadecimal numbers and label.
//!
//! A program has thousands of lines for each combination of mnemonic, modifiers and kinds of operand.
//! The first goes through the lexer and the matcher with its values left open, which gives the first
//! form that any such line can have. The others only fill in its fields. If one does not fit, the line
//! takes the long way, which finds a later form or says what is wrong.

use std::cell::Cell;
use std::ops::Range;

use arrayvec::ArrayVec;
use rustc_hash::FxHashMap;

use crate::description::Style;
use crate::encode::{Observer, Partial, field_range, number_bits, register_bits};

use crate::operand::{File, Named, Names, Register};
use crate::skeleton::{MOST_VALUES, Skeleton, closing_label};
use crate::tables::{Form, InstructionSet, Item, kind};
use crate::token::{Class, Notation, Token, Tokens};

/// The table starts afresh when it has so many.
const MOST_TEMPLATES: usize = 1 << 13;

thread_local! {
    static TEMPLATES: Cell<Option<Box<Templates>>> = const { Cell::new(None) };
}

/// By the hash of a skeleton. `None` for lines that always take the long way.
type Templates = FxHashMap<u64, Option<Template>>;

struct Template {
    form: u32,
    /// The word before the values are put in.
    partial: Partial,
    /// The bits that the guard and the control code set.
    prefix: u128,
    /// One for each value, and one more for a closing label.
    slots: Box<[Slot]>,
    keywords: Box<[Keyword]>,
}

/// A word such as `B0` that a source may give a meaning of its own. Its place counts from the end of a value.
struct Keyword {
    values_before: usize,
    place: Range<usize>,
}

/// The line that a template is made from or filled in for.
struct Line<'t> {
    text: &'t str,
    /// Where the mnemonic starts.
    at: usize,
    skeleton: Skeleton,
    label: Option<&'t str>,
}

impl Line<'_> {
    /// Where the first `count` values end.
    fn after(&self, count: usize) -> Option<usize> {
        match count {
            0 => Some(self.at),
            _ => Some(self.skeleton.values.get(count - 1)?.1),
        }
    }

    /// Where its tokens end.
    fn end(&self) -> usize {
        self.label.map_or(self.skeleton.end, |_| self.text.len())
    }
}

/// What becomes of one value.
#[derive(Clone, Copy, Default)]
struct Slot {
    /// The item that holds it. With none, the form has a fixed value there.
    item: Option<u32>,
    /// The key of that fixed value's token.
    fixed: u64,
    /// The file of a register.
    file: Option<File>,
    negative: bool,
    /// A value below this, and a multiple of `1 << shift`, is just shifted to bit `low`.
    limit: u64,
    shift: u8,
    low: u8,
}

impl Slot {
    /// The token of a value whose digits say `magnitude`.
    #[inline]
    fn token(&self, magnitude: u64) -> Option<Token> {
        Some(match self.file {
            Some(file) => {
                let index = u8::try_from(magnitude)
                    .ok()
                    .filter(|&index| index != Register::CONSTANT)?;
                Token::register(Register { file, index }, 0..0)
            }
            None if self.negative => Token::integer(-i128::from(magnitude), Notation::Hex, 0..0),
            None => Token::integer(magnitude.into(), Notation::Hex, 0..0),
        })
    }

    /// Sets the limit, if `item` takes small values as they are and shares no bits with others.
    fn open(&mut self, item: &Item, others: u128) {
        let greatest = match item.kind {
            kind::REGISTER => item
                .constant
                .min(Register::CONSTANT.into())
                .saturating_sub(1)
                .into(),
            _ if matches!(item.style(), Style::Unsigned | Style::Signed) => {
                field_range(item).1 << item.shift
            }
            _ => return,
        };
        let first = item.field.place(1).trailing_zeros();
        let run = (0..item.width.min(32))
            .take_while(|&bit| item.field.place(1 << bit) == 1u128.unbounded_shl(first + bit))
            .count();
        if item.bias == 0 && item.inversion == 0 && !self.negative && item.mask & others == 0 {
            self.limit = (greatest + 1).min(1 << run << item.shift) as u64;
            (self.shift, self.low) = (item.shift, first as u8);
        }
    }
}

/// Knows only the closing label of a line, and notes what else it is asked for.
struct Questions<'l> {
    line: &'l Line<'l>,
    keywords: Vec<Keyword>,
    /// Whether one of them has a value in it, and so no fixed length.
    is_irregular: bool,
}

impl Names for Questions<'_> {
    fn value(&mut self, expression: &str) -> Result<i64, String> {
        let is_label = self
            .line
            .label
            .is_some_and(|label| std::ptr::eq(label, expression));
        is_label.then_some(0).ok_or_else(String::new)
    }

    fn operand(&mut self, name: &str) -> Option<Named> {
        let start = name.as_ptr().addr() - self.line.text.as_ptr().addr();
        let values = &self.line.skeleton.values;
        let before = |place: usize| values.partition_point(|&(_, end)| end <= place);
        let (values_before, end) = (before(start), start + name.len());
        let origin = self.line.after(values_before)?;
        self.is_irregular |= before(end) != values_before;
        self.keywords.push(Keyword {
            values_before,
            place: start - origin..end - origin,
        });
        None
    }
}

/// Takes the values of a line out of the matcher's hands, and notes where they belong.
struct Opening {
    /// For each token, its value's position.
    positions: ArrayVec<Option<usize>, 80>,
    slots: ArrayVec<Slot, MOST_VALUES>,
}

impl Observer<'_> for Opening {
    const CHECKS_RULES: bool = false;

    fn defers(&mut self, token: usize, item: Option<u32>, fixed: u64) -> bool {
        let slot = self
            .positions
            .get(token)
            .copied()
            .flatten()
            .map(|position| &mut self.slots[position]);
        slot.map(|slot| (slot.item, slot.fixed) = (item, fixed))
            .is_some()
    }
}

impl<'a> InstructionSet<'a> {
    /// What [`Self::encode`] would make of the tokens from `at` on, and where they end, if a template tells.
    #[inline]
    pub(crate) fn encode_by_template(
        &self,
        text: &str,
        at: usize,
        address: u64,
        start: u128,
        names: &mut dyn Names,
    ) -> Option<(&'a Form, u128, usize)> {
        let label = closing_label(text.as_bytes());
        let end = label.as_ref().map_or(text.len(), |label| label.start);
        let mut line = Line {
            text,
            at,
            skeleton: Skeleton {
                hash: self.architecture.identity ^ u64::from(label.is_some()) << 63,
                ..Skeleton::default()
            },
            label: label.map(|label| &text[label]),
        };
        line.skeleton.read(&text.as_bytes()[..end], at)?;
        (line.label.is_none() || line.skeleton.end == end).then_some(())?;
        let mut templates = TEMPLATES.take().unwrap_or_default();
        if templates.len() == MOST_TEMPLATES {
            templates.clear();
        }
        let template = templates
            .entry(line.skeleton.hash)
            .or_insert_with(|| self.template(&line));
        let filled = template
            .as_ref()
            .and_then(|template| self.fill(template, &line, address, start, names));
        TEMPLATES.set(Some(templates));
        filled.map(|(form, word)| (form, word, line.end()))
    }

    #[inline(always)]
    fn fill(
        &self,
        template: &Template,
        line: &Line,
        address: u64,
        start: u128,
        names: &mut dyn Names,
    ) -> Option<(&'a Form, u128)> {
        for Keyword {
            values_before,
            place,
        } in &template.keywords
        {
            let word = line
                .text
                .get(line.after(*values_before)?..)?
                .get(place.clone())?;
            names.operand(word).is_none().then_some(())?;
        }
        let mut partial = template.partial;
        for (slot, &(magnitude, _)) in template.slots.iter().zip(&line.skeleton.values) {
            if magnitude < slot.limit && magnitude.trailing_zeros() >= slot.shift.into() {
                partial.word |= u128::from(magnitude >> (slot.shift & 63)) << (slot.low & 127);
            } else {
                partial = self.fill_slot(slot, &slot.token(magnitude)?, address, partial)?;
            }
        }
        if let Some(label) = line.label {
            let token = Token::integer(names.value(label).ok()?.into(), Notation::Computed, 0..0);
            partial = self.fill_slot(template.slots.last()?, &token, address, partial)?;
        }
        let (form, word) = (
            &self.tables.forms[template.form as usize],
            partial.word | start & template.prefix,
        );
        self.tables.takes(form, word).then_some((form, word))
    }

    fn fill_slot(
        &self,
        slot: &Slot,
        token: &Token,
        address: u64,
        partial: Partial,
    ) -> Option<Partial> {
        let Some(item) = slot.item.map(|id| &self.tables.items[id as usize]) else {
            return (token.key == slot.fixed).then_some(partial);
        };
        let value = match item.kind {
            kind::REGISTER => register_bits(item, token.magnitude as u8),
            _ => number_bits(item, token, "", address),
        };
        partial.with(item.mask, item.field.place(value.ok()?))
    }

    #[cold]
    fn template(&self, line: &Line) -> Option<Template> {
        let (text, mut tokens) = (line.text, Tokens::new());
        let mut questions = Questions {
            line,
            keywords: Vec::new(),
            is_irregular: false,
        };
        let end = self.lex(text, line.at, &mut questions, &mut tokens).ok()?;
        (end == line.end() && !questions.is_irregular).then_some(())?;
        let mut opening = Opening {
            positions: tokens.iter().map(|_| None).collect(),
            slots: ArrayVec::new(),
        };
        let ends = line.skeleton.values.iter().map(|&(_, end)| end);
        for (position, end) in ends.chain(line.label.map(|_| end)).enumerate() {
            let index = tokens.iter().position(|token| token.end as usize == end)?;
            let token = &tokens[index];
            let file = match (token.class, token.notation) {
                (Class::Register(file), _) => Some(file),
                (Class::Number, Notation::Hex | Notation::Computed) => None,
                _ => return None,
            };
            opening.positions[index] = Some(position);
            let slot = Slot {
                file,
                negative: text[token.span()].starts_with('-'),
                ..Slot::default()
            };
            opening.slots.try_push(slot).ok()?;
        }
        let (id, partial) = self.first_match(&tokens, text, 0, 0, |_| true, &mut opening)?;
        let form = &self.tables.forms[id as usize];
        // A target that is not left open would count from the wrong address.
        let is_target = |slot: &Slot| slot.item == Some(form.branch - 1);
        (form.branch == 0 || opening.slots.iter().any(is_target)).then_some(())?;
        let items: Vec<Option<&Item>> = opening
            .slots
            .iter()
            .map(|slot| Some(&self.tables.items[slot.item? as usize]))
            .collect();
        for (position, (slot, item)) in opening.slots.iter_mut().zip(&items).enumerate() {
            let others = items[..position]
                .iter()
                .chain(&items[position + 1..])
                .flatten();
            item.inspect(|item| {
                slot.open(
                    item,
                    others.fold(partial.settled, |mask, other| mask | other.mask),
                )
            });
        }
        Some(Template {
            form: id,
            partial,
            prefix: !(form.fixed.mask
                | form.hidden.mask
                | self
                    .tables
                    .items(form.items)
                    .fold(0, |mask, item| mask | item.mask)),
            slots: opening.slots.as_slice().into(),
            keywords: questions.keywords.into(),
        })
    }
}
