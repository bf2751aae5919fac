//! A first guess at the form of one word, and the words that put it to the test.

use fastrand::Rng;
use gpuasm_sass_engine::bits::{Field, Pattern, positions};
use gpuasm_sass_engine::compile::Compiler;
use gpuasm_sass_engine::control;
use gpuasm_sass_engine::description::{Description, Form, Item, Layout, NumberField, Rule, Style};

use super::base::Base;
use super::generation::Generation;
use super::nvdisasm::Answer;
use super::prober::Evidence;
use super::reading::Reading;
use super::{bit, choices, optional, scheduling, values};

const RANDOM_TESTS: usize = 72;
const MOST_EXPLORING_PAIRS: usize = 80;

/// A form, as far as it is known.
pub struct Guess {
    /// The form. After a change, [`Guess::new`] must compile it again.
    pub form: Form,
    /// The word that it was learned from.
    pub base: u128,
    /// For a special case of another form: the bits of the values that make it one.
    pub special: u128,
    generation: &'static Generation,
    compiled: Compiler,
}

impl Guess {
    /// Compiles `form`, if it is well made.
    pub fn new(
        generation: &'static Generation,
        form: Form,
        base: u128,
        special: u128,
    ) -> Option<Self> {
        let layout = Layout {
            dispatch: Field::default(),
            ..generation.layout
        };
        form.check(&layout).ok()?;
        let mut compiled = Compiler::default();
        compiled.add(&Description {
            layout,
            opcodes: [(layout.opcode.get(base), vec![form.clone()])].into(),
        });
        Some(Self {
            form,
            base,
            special,
            generation,
            compiled,
        })
    }

    /// Whether `word` is of this form.
    pub fn takes(&self, word: u128) -> bool {
        self.agrees(word, &None).is_some()
    }

    /// Whether the form prints what nvdisasm did, if it takes `word` at all.
    pub fn agrees(&self, word: u128, answer: &Answer) -> Option<bool> {
        if !self.form.fixed.matches(word) {
            return None;
        }
        let tables = self.compiled.tables();
        let set = tables.set(0);
        let decoded = set.decode(word)?;
        Some(answer.as_ref().is_some_and(|printed| {
            let mut text = Vec::with_capacity(128);
            set.write_listing(&decoded, printed.address.into(), &mut text);
            text == printed.text.as_bytes()
        }))
    }

    /// The form of `base`. `general` is the form of which it is a special case, with the bits that make it one.
    pub async fn learn(
        evidence: &Evidence<'_>,
        base: &Base,
        general: Option<(&Guess, u128)>,
    ) -> Option<Self> {
        let mut rules = Vec::new();
        let special = general.map_or(0, |(general, cause)| general.special | cause);
        // The `RZ` that makes a special case is part of its text.
        let is_free = |item: &Item| !matches!(item, Item::Register(register) if register.field.mask() & !(special & base.word) == 0);
        let mut fitted: Vec<Option<Item>> = (0..base.relative.len())
            .map(|index| values::fit(base, index).filter(is_free))
            .collect();
        for (index, item) in fitted.iter_mut().enumerate() {
            if let Some(Item::Number(number)) = item
                && let Style::Float(format) = number.style
                && let Ok(nan) = format
                    .parse("SNAN")
                    .and_then(|bits| format.upper(bits, number.shift))
            {
                let signalling = evidence.ask(&[number.field.set(base.word, nan)]).await;
                number.quiet = signalling[0]
                    .as_ref()
                    .is_some_and(|printed| !printed.text.contains("SNAN"));
            }
            if let (None, Some((general, _))) = (&*item, general)
                && let Some((number, rule)) =
                    powers_of_two(evidence, base, index, &general.form).await
            {
                *item = Some(Item::Number(number));
                rules.push(rule);
            }
        }
        let value_bits = fitted
            .iter()
            .flatten()
            .fold(0, |mask, item| mask | item.mask());
        let is_silent = |reading: &Reading| {
            reading.pieces == base.reading.pieces
                && base
                    .changed_values(reading)
                    .is_some_and(|changed| changed.is_empty())
        };
        let silent: u128 = base
            .readable_flips()
            .filter(|(_, reading)| is_silent(reading))
            .map(|(position, _)| bit(position))
            .sum();

        let mut parts: Vec<optional::Part> = Vec::new();
        let mut choices = choices::find(evidence, base, value_bits | special, silent)
            .await
            .into_iter()
            .peekable();
        let mut at = 0;
        while at < base.reading.pieces.len() || choices.peek().is_some() {
            let part = match (
                choices.next_if(|(span, _)| span.start <= at),
                base.reading
                    .values
                    .iter()
                    .position(|value| value.piece == at),
            ) {
                (Some((span, choice)), _) => (span, Item::Choice(choice)),
                (None, Some(value)) => (
                    at..at + 1,
                    fitted[value]
                        .clone()
                        .unwrap_or_else(|| Item::Text(base.reading.values[value].text.clone())),
                ),
                (None, None) => (
                    at..at + 1,
                    Item::Text(base.reading.pieces[at].text().into()),
                ),
            };
            at = part.0.end;
            parts.push(part);
        }
        let mut form = Form {
            items: optional::mark(evidence, base, parts).await,
            guard: base.guard,
            rules,
            ..Form::default()
        };
        // Bit 91 extends the opcode. Two kinds of access can print alike, and must not become one form.
        let is_access = base.reading.pieces.iter().any(|piece| piece.text() == "[");
        let silent = if is_access { silent & !bit(91) } else { silent };
        // Where bit 109 is clear the reuse flags mean something else and print nothing, so no form may fix them.
        let flipped: u128 = base.flips.keys().map(|&position| bit(position)).sum();
        form.fixed = Pattern::of(
            base.word,
            flipped & !(silent | form.printed() | control::REUSE.mask()),
        );

        let mut guess = Self::new(evidence.generation, form, base.word, special)?;
        let tests: Vec<u128> = guess.tests(0);
        let mut words = guess.explorations();
        let control_tests = match evidence.generation.layout.framing.has_control_codes() {
            true => scheduling::tests(base.word, &tests),
            false => Vec::new(),
        };
        words.extend(tests.iter().chain(&control_tests));
        evidence.ask(&words).await;
        scheduling::apply(&mut guess.form, &evidence.ask(&control_tests).await);
        Self::new(evidence.generation, guess.form, base.word, special)
    }

    /// The bits that print nothing and may be tested.
    pub fn hidden(&self) -> u128 {
        self.form.hidden(&self.generation.layout) & !control::REUSE.mask()
    }

    /// The items with a field, but for `.reuse`.
    fn fields(&self) -> impl Iterator<Item = (&Item, Field)> {
        self.form
            .items
            .iter()
            .filter(|item| item.mask() & control::REUSE.mask() == 0)
            .filter_map(|item| Some((item, item.field()?)))
    }

    /// `word` with each field drawn anew, once in `rarity` times.
    fn vary(&self, mut word: u128, rarity: usize, random: &mut Rng) -> u128 {
        for (item, field) in self.fields() {
            let value = match item {
                Item::Choice(choice) => random
                    .choice(
                        (0..)
                            .zip(&choice.spellings)
                            .filter(|(_, spelling)| spelling.is_some())
                            .collect::<Vec<_>>(),
                    )
                    .map_or(0, |(value, _)| value),
                _ if random.usize(..4) == 0 => random.choice(special_values(item)).unwrap_or(0),
                _ => random.u64(..),
            };
            if random.usize(..rarity) == 0 {
                word = field.set(word, value);
            }
        }
        if random.bool() {
            word ^ random.u128(..) & self.hidden()
        } else {
            word
        }
    }

    /// Words of the form that might print otherwise than it says. Each `round` draws others.
    pub fn tests(&self, round: u64) -> Vec<u128> {
        let mut random = Rng::with_seed(round << 32 | self.generation.selector().get(self.base));
        let mut words: Vec<u128> = (0..RANDOM_TESTS)
            .map(|index| self.vary(self.base, 1 + index % 3, &mut random))
            .collect();
        let specials = |(item, field): (&Item, Field)| {
            special_values(item)
                .into_iter()
                .map(move |value| Pattern::of(field.place(value), field.mask()))
        };
        let specials: Vec<Pattern> = self.fields().flat_map(specials).collect();
        for (index, first) in specials.iter().enumerate() {
            words.push(first.force(self.base));
            words.push(first.force(self.vary(self.base, 1, &mut random)));
            let is_common = |pattern: &&Pattern| {
                pattern.value.count_ones() <= 1 || pattern.value == pattern.mask
            };
            let others = specials[..index]
                .iter()
                .filter(|second| second.mask != first.mask)
                .filter(is_common);
            // Aliases come of `RZ` or `PT` beside another special value.
            words.extend(
                others
                    .filter(|second| first.value == first.mask || second.value == second.mask)
                    .map(|second| second.force(first.force(self.base))),
            );
        }
        words.push(self.base ^ self.hidden());
        words
    }

    /// Words just outside the form, which lead to other forms.
    fn explorations(&self) -> Vec<u128> {
        let mut random = Rng::with_seed(self.generation.selector().get(self.base));
        let fixed: Vec<u128> = positions(self.form.fixed.mask & !self.special)
            .map(bit)
            .collect();
        let mut words: Vec<u128> = fixed
            .iter()
            .enumerate()
            .flat_map(|(index, a)| fixed[..index].iter().map(move |b| self.base ^ a ^ b))
            .collect();
        random.shuffle(&mut words);
        words.truncate(MOST_EXPLORING_PAIRS);
        for flip in fixed.iter().cycle().take(4 * fixed.len()) {
            let further = random
                .choice(&fixed)
                .filter(|_| random.usize(..3) == 0)
                .map_or(0, |other| *other);
            words.push(self.vary(self.base, 2, &mut random) ^ (flip | further));
        }
        words
    }
}

/// The values of a register or a number that text may depend on.
fn special_values(item: &Item) -> Vec<u64> {
    match item {
        Item::Register(register) => vec![if register.inverted { 0 } else { u64::MAX }],
        Item::Number(NumberField {
            style: Style::Float(format),
            shift,
            ..
        }) => ["0", "-0.0", "1", "SNAN", "-QNAN"]
            .into_iter()
            .filter_map(|text| format.upper(format.parse(text).ok()?, *shift).ok())
            .collect(),
        Item::Number(number) => vec![0, 1, 2, 1 << (number.field.width() - 1), u64::MAX],
        _ => Vec::new(),
    }
}

/// The number of `general` that value `index` is, if several powers of two share the base's text, as in `IMAD.SHL`.
async fn powers_of_two(
    evidence: &Evidence<'_>,
    base: &Base,
    index: usize,
    general: &Form,
) -> Option<(NumberField, Rule)> {
    let number = general.items.iter().find_map(|item| match item {
        Item::Number(number)
            if number.field.get(base.word).is_power_of_two()
                && i128::from(number.field.get(base.word))
                    == base.reading.values[index].number.abs() =>
        {
            Some(*number)
        }
        _ => None,
    })?;
    let words: Vec<u128> = (0..number.field.width())
        .map(|power| number.field.set(base.word, 1 << power))
        .collect();
    let answers = evidence.ask(&words).await;
    let alike = words.iter().zip(&answers).filter(|(_, answer)| {
        Reading::of(answer).is_some_and(|reading| reading.pieces == base.reading.pieces)
    });
    let patterns: Vec<Pattern> = alike
        .map(|(&word, _)| Pattern::of(word, number.field.mask()))
        .collect();
    (patterns.len() > 2).then_some((
        number,
        Rule {
            required: true,
            patterns,
        },
    ))
}
