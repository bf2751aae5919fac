//! Matches tokens against the forms of an architecture and fills in their fields.

use crate::description::Style;
use crate::float::Unfit;
use crate::operand::{NumberKind, Register};
use crate::tables::{BUCKET_BITS, Form, InstructionSet, Item, Tables, kind};
use crate::token::{Class, Notation, Token, signature};

/// Why tokens are not an instance of a form.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// The token is not what the item, or the end of the form, calls for.
    Unexpected,
    /// A field that the text shows twice has two values.
    Inconsistent,
    /// A number is no integer.
    NotInteger,
    /// An expression stands for a float.
    ComputedFloat,
    /// A float has no bits in the format.
    Float(Unfit),
    /// A register or an integer is outside the range of its field, or between its steps.
    Range,
    /// The word that the tokens make breaks a rule.
    Rule(u128),
}

/// Hears of each dead end, and may leave values open. `()` does neither, and costs nothing.
pub(crate) trait Observer<'a> {
    /// Whether a word must keep the form's rules, which one with open values cannot show.
    const CHECKS_RULES: bool = true;

    /// Whether the value at `token` is left open. It belongs to `item`, or else must have the key `fixed`.
    fn defers(&mut self, _token: usize, _item: Option<u32>, _fixed: u64) -> bool {
        false
    }

    fn fault(&mut self, _token: usize, _item: Option<&'a Item>, _fault: Fault) {}
}

impl Observer<'_> for () {}

/// One attempt to read tokens as one variant of a form.
pub(crate) struct Matcher<'a, 't, O> {
    pub tables: &'a Tables<'a>,
    pub form: &'a Form,
    pub tokens: &'t [Token],
    pub text: &'t str,
    pub address: u64,
    pub observer: &'t mut O,
}

/// The part of a word that is settled so far.
#[derive(Clone, Copy)]
pub(crate) struct Partial {
    pub word: u128,
    pub settled: u128,
}

impl Partial {
    #[inline]
    pub fn with(self, mask: u128, bits: u128) -> Option<Self> {
        ((self.word ^ bits) & self.settled & mask == 0).then_some(Self {
            word: self.word & !mask | bits,
            settled: self.settled | mask,
        })
    }
}

impl<'a, O: Observer<'a>> Matcher<'a, '_, O> {
    /// The word, built on the guard and control code in `start`.
    #[inline]
    pub fn run(&mut self, omitted: u32, start: u128) -> Option<Partial> {
        let word = self.form.fixed.force(self.form.hidden.force(start));
        self.rest(
            self.form.items.of(self.tables.ids),
            0,
            omitted,
            Partial { word, settled: 0 },
        )
    }

    #[inline]
    fn fail<T>(&mut self, token: usize, item: Option<&'a Item>, fault: Fault) -> Option<T> {
        self.observer.fault(token, item, fault);
        None
    }

    /// Matches the items `ids` from token `at` on. Recurses only where two spellings of a choice fit.
    fn rest(
        &mut self,
        mut ids: &[u32],
        mut at: usize,
        mut omitted: u32,
        mut partial: Partial,
    ) -> Option<Partial> {
        let tables = self.tables;
        while let Some(&id) = ids.split_off_first() {
            let item = &tables.items[id as usize];
            match item.kind {
                kind::CHOICE => {
                    let next_key = self.tokens.get(at).map_or(0, |token| token.key);
                    let mut chosen = None;
                    for alternative in item.list.of(tables.alternatives) {
                        let length = usize::from(alternative.length);
                        // Only fixed text can hold a value.
                        let mut is = |at: usize, written: u64, key: u64| {
                            (item.mask == 0 && self.observer.defers(at, None, key))
                                || written == key
                        };
                        if length != 0 && !is(at, next_key, alternative.first_key) {
                            continue;
                        }
                        if length > 1 {
                            let keys = &tables.keys[alternative.keys as usize..][..length];
                            let same = keys
                                .iter()
                                .zip(&self.tokens[at..])
                                .zip(at..)
                                .take_while(|((key, token), at)| is(*at, token.key, **key))
                                .count();
                            if same < length {
                                self.observer
                                    .fault(at + same, Some(item), Fault::Unexpected);
                                continue;
                            }
                        }
                        let Some(next) = partial.with(item.mask, alternative.bits) else {
                            self.observer.fault(at, Some(item), Fault::Unexpected);
                            continue;
                        };
                        if let Some((earlier, at)) = chosen.replace((next, at + length))
                            && let Some(word) = self.rest(ids, at, omitted, earlier)
                        {
                            return Some(word);
                        }
                    }
                    // Even a choice that may be empty is worth naming as what could have come here.
                    self.observer.fault(at, Some(item), Fault::Unexpected);
                    (partial, at) = chosen?;
                }
                kind::OPTIONAL => {
                    if omitted & 1 != 0 {
                        let pattern = &tables.patterns[item.first as usize];
                        partial = partial.with(pattern.mask, pattern.value)?;
                        ids = &ids[usize::from(item.class)..];
                    }
                    omitted >>= 1;
                }
                _ if self.tokens.get(at).is_some_and(|token| item.is_for(token))
                    && self.observer.defers(at, Some(id), 0) =>
                {
                    at += 1
                }
                _ => {
                    let value = match self.tokens.get(at).filter(|token| item.is_for(token)) {
                        Some(token) if item.kind == kind::REGISTER => {
                            register_bits(item, token.magnitude as u8)
                        }
                        Some(token) => number_bits(item, token, self.text, self.address),
                        _ => Err(Fault::Unexpected),
                    };
                    match value.and_then(|value| {
                        partial
                            .with(item.mask, item.field.place(value))
                            .ok_or(Fault::Inconsistent)
                    }) {
                        Ok(next) => partial = next,
                        Err(fault) => return self.fail(at, Some(item), fault),
                    }
                    at += 1;
                }
            }
        }
        if at < self.tokens.len() {
            return self.fail(at, None, Fault::Unexpected);
        }
        if O::CHECKS_RULES && tables.broken_rule(self.form, partial.word).is_some() {
            return self.fail(at, None, Fault::Rule(partial.word));
        }
        Some(partial)
    }
}

impl Item {
    /// Whether `token` is the kind of value that this register or number holds.
    #[inline]
    fn is_for(&self, token: &Token) -> bool {
        token.class
            == match self.kind {
                kind::REGISTER => Class::Register(self.file()),
                _ => Class::Number,
            }
    }
}

/// The value of a register's field.
#[inline]
pub(crate) fn register_bits(item: &Item, index: u8) -> Result<u64, Fault> {
    let index = match index {
        Register::CONSTANT => item.constant,
        index if u16::from(index) >= item.constant => return Err(Fault::Range),
        index => index.into(),
    };
    let value = index
        .wrapping_sub(item.bias as u16)
        .rotate_right(item.shift.into());
    if value >> item.width == 0 {
        Ok((value ^ item.inversion).into())
    } else {
        Err(Fault::Range)
    }
}

/// The least and the greatest value of an integer's field.
pub(crate) fn field_range(item: &Item) -> (i128, i128) {
    let (half, whole) = (1i128 << (item.width - 1), 1i128 << item.width);
    match item.style() {
        // A register holds the same bits whichever sign they were written with.
        _ if item.role == NumberKind::Integer as u8
            && item.shift == 0
            && matches!(item.width, 32 | 64) =>
        {
            (-half, whole - 1)
        }
        Style::Signed | Style::Branch => (-half, half - 1),
        Style::Negative => (1 - whole, 0),
        _ => (0, whole - 1),
    }
}

/// What an integer's field is counted from.
#[inline]
pub(crate) fn origin(item: &Item, address: u64) -> i128 {
    i128::from(item.bias)
        + if item.style() == Style::Branch {
            (address as i64).into()
        } else {
            0
        }
}

/// The value of a number's field.
#[inline]
pub(crate) fn number_bits(
    item: &Item,
    token: &Token,
    text: &str,
    address: u64,
) -> Result<u64, Fault> {
    match (item.style(), token.notation) {
        (Style::Float(format), Notation::Decimal | Notation::Float) => {
            let bits = format.parse(&text[token.span()]);
            bits.and_then(|bits| format.upper(bits, item.shift))
                .map_err(Fault::Float)
        }
        (Style::Float(format), Notation::Double) => format
            .round(f64::from_bits(token.magnitude))
            .and_then(|bits| format.upper(bits, item.shift))
            .map_err(Fault::Float),
        (Style::Float(_), Notation::Computed) => Err(Fault::ComputedFloat),
        (Style::Float(_), Notation::Hex)
            if item.short_hex != 0 && token.value() >> item.width == 0 =>
        {
            Ok(token.magnitude)
        }
        (_, Notation::Float | Notation::Double) => Err(Fault::NotInteger),
        _ => {
            let distance = token.value() - origin(item, address);
            let (value, (least, greatest)) = (distance >> item.shift, field_range(item));
            if value << item.shift == distance && (least..=greatest).contains(&value) {
                Ok(if item.style() == Style::Negative {
                    -value
                } else {
                    value
                } as u64)
            } else {
                Err(Fault::Range)
            }
        }
    }
}

impl<'a> InstructionSet<'a> {
    /// The first form that `tokens` spell, and the word.
    #[inline]
    pub(crate) fn encode(
        &self,
        tokens: &[Token],
        text: &str,
        address: u64,
        start: u128,
    ) -> Option<(&'a Form, u128)> {
        self.encode_among(tokens, text, address, start, |_| true)
    }

    /// The same, among the forms that `admits` accepts.
    #[inline]
    pub(crate) fn encode_among(
        &self,
        tokens: &[Token],
        text: &str,
        address: u64,
        start: u128,
        admits: impl Fn(&Form) -> bool,
    ) -> Option<(&'a Form, u128)> {
        let (form, partial) = self.first_match(tokens, text, address, start, admits, &mut ())?;
        Some((&self.tables.forms[form as usize], partial.word))
    }

    #[inline]
    pub(crate) fn first_match(
        &self,
        tokens: &[Token],
        text: &str,
        address: u64,
        start: u128,
        admits: impl Fn(&Form) -> bool,
        observer: &mut impl Observer<'a>,
    ) -> Option<(u32, Partial)> {
        let (tables, architecture) = (self.tables, self.architecture);
        let signature = signature(tokens.first()?.key, tokens.iter().filter_map(Token::shape));
        let starts =
            &architecture.buckets.of(tables.ids)[(signature >> (64 - BUCKET_BITS)) as usize..];
        let variants =
            &architecture.variants.of(tables.variants)[starts[0] as usize..starts[1] as usize];
        variants
            .iter()
            .filter(|variant| variant.signature == signature)
            .find_map(|variant| {
                let form =
                    Some(&tables.forms[variant.form as usize]).filter(|form| admits(form))?;
                let is_written = |mark| {
                    tokens
                        .iter()
                        .any(|token| text.get(token.span()) == Some(mark))
                };
                if form.marks.length != 0 && !tables.str(form.marks).split(' ').all(is_written) {
                    return None;
                }
                let partial = Matcher {
                    tables,
                    form,
                    tokens,
                    text,
                    address,
                    observer,
                }
                .run(variant.omitted, start)?;
                Some((variant.form, partial))
            })
    }
}
