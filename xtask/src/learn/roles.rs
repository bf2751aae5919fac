//! Finds whether each register operand is read or written, and how many registers it covers.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use fastrand::Rng;
use gpuasm_sass_engine::bits::{Field, Pattern, Run, positions};
use gpuasm_sass_engine::control;
use gpuasm_sass_engine::description::{Count, Form, Item, RegisterField, Style};
use gpuasm_sass_engine::operand::File;
use rustc_hash::FxHashMap;

use super::bit;
use super::guess::Guess;
use super::life_ranges::{LifeRanges, Marks};

/// A count may depend on this many bits.
const MOST_BITS: u32 = 12;
/// A number this narrow can be a mask of components.
const NARROW: u32 = 4;
/// Each field is varied in this many settings of the others.
const SETTINGS: usize = 3;
/// Further settings are picked from this many.
const DRAWN: usize = 40;
const MOST_REFITS: usize = 4;
/// Where most modifiers are.
const MODIFIERS: Run = Run { low: 72, width: 20 };

/// What one operand does in one word.
#[derive(Clone, Copy, Default, PartialEq)]
struct Role {
    read: usize,
    written: usize,
}

/// A form, with its register operands set far enough apart to tell whose marks are whose.
struct Spread<'a> {
    guess: &'a Guess,
    /// The position of each operand among the items, its file and its index.
    operands: Vec<(usize, File, usize)>,
    /// The words around which each field is varied.
    settings: Vec<u128>,
}

impl<'a> Spread<'a> {
    fn of(guess: &'a Guess) -> Self {
        let mut registers: Vec<(usize, &RegisterField)> = registers(&guess.form)
            .filter(|(_, register)| register.file != File::Barrier)
            .collect();
        // An accumulator can be 128 registers, so it goes last. A result that wide has other marks than the sources.
        registers.sort_by_key(|(_, register)| register.field.mask() & bit(64) != 0);
        let uniform = registers
            .iter()
            .filter(|(_, register)| register.file == File::Uniform)
            .count();
        let (mut word, mut operands) = (guess.base, Vec::<(usize, File, usize)>::new());
        for (position, register) in registers {
            let earlier = operands
                .iter()
                .filter(|(_, file, _)| *file == register.file)
                .count();
            let index = match register.file {
                File::General => 4 + 20 * earlier,
                File::Uniform if uniform > 4 && register.field.width() < 8 => 4 + 8 * earlier,
                File::Uniform => 4 + 12 * earlier,
                _ => earlier,
            };
            let value = (index >> register.shift) as u64;
            word = register
                .field
                .set(word, if register.inverted { !value } else { value });
            operands.push((position, register.file, 0));
        }
        for (position, _, index) in &mut operands {
            if let Item::Register(register) = &guess.form.items[*position] {
                let value = register
                    .field
                    .get(if register.inverted { !word } else { word });
                *index = (value << register.shift) as usize + usize::from(register.bias);
            }
        }
        // A wide mask that the text can leave out, as that of `LDG.256`, covers the most registers then.
        for pair in guess.form.items.windows(3) {
            if let [Item::Optional { length: 2, omitted }, _, Item::Number(_)] = pair
                && guess.takes(omitted.force(word))
            {
                word = omitted.force(word);
            }
        }
        let mut spread = Self {
            guess,
            operands,
            settings: Vec::new(),
        };
        spread.settings = spread.drawn(word).take(SETTINGS).collect();
        spread
    }

    /// The fields that a count might depend on.
    fn selectors(&self) -> Vec<Field> {
        let is_selector = |item: &&Item| match item {
            Item::Choice(choice) => choice.spellings.iter().flatten().any(|spelling| {
                spelling
                    .text
                    .contains(|letter: char| letter.is_alphanumeric())
            }),
            Item::Number(number) => number.field.width() <= NARROW,
            _ => false,
        };
        self.guess
            .form
            .items
            .iter()
            .filter(is_selector)
            .filter_map(Item::field)
            .filter(|field| field.mask() & control::REUSE.mask() == 0)
            .collect()
    }

    /// In a memory access, a bit that prints nothing can still add a descriptor to an operand.
    fn hidden_selectors(&self) -> impl Iterator<Item = Field> + use<> {
        let is_access = self
            .guess
            .form
            .items
            .iter()
            .any(|item| matches!(item, Item::Text(text) if text.contains(".64")));
        positions(if is_access {
            self.guess.hidden() & MODIFIERS.mask()
        } else {
            0
        })
        .filter_map(|position| Field::of([position]))
    }

    /// `word`, and words of the form with other selectors. Hidden bits vary too, as rules can tie them to those.
    fn drawn(&self, word: u128) -> impl Iterator<Item = u128> {
        let mut random = Rng::with_seed(0);
        let selectors = self.selectors();
        let draw = move |index: usize| {
            let hidden = [word, u128::MAX, 0][index % 3];
            let word = Pattern::of(hidden, self.guess.hidden()).force(word);
            selectors.iter().fold(word, |word, field| {
                field.set(
                    word,
                    if random.usize(..4) == 0 {
                        u64::MAX
                    } else {
                        random.u64(..)
                    },
                )
            })
        };
        std::iter::once(word)
            .chain((1..20 * DRAWN).map(draw))
            .filter(|&word| self.guess.takes(word))
    }

    /// Words among which to look for the settings with the widest operands.
    fn trials(&self) -> impl Iterator<Item = u128> {
        let bits: u32 = self.selectors().iter().map(Field::width).sum();
        self.settings
            .iter()
            .take(1)
            .flat_map(|&word| self.drawn(word))
            .take(DRAWN.min(2 << bits.min(8)))
    }

    /// The words of the form that differ from `word` only in `field`.
    fn values(&self, word: u128, field: Field) -> impl Iterator<Item = u128> {
        (0..1 << field.width())
            .map(move |value| field.set(word, value))
            .filter(|&word| self.guess.takes(word))
    }

    fn role(&self, operand: usize, marks: &Marks) -> Role {
        let (_, file, index) = self.operands[operand];
        let is_predicate = matches!(file, File::Predicate | File::UniformPredicate);
        let run = |read| match marks.run(file, index, read) {
            run if is_predicate => run.min(1),
            // Marks that start earlier are another operand's.
            _ if index > 0 && marks.run(file, index - 1, read) > 0 => 0,
            run => run,
        };
        Role {
            read: run(true),
            written: run(false),
        }
    }
}

fn registers(form: &Form) -> impl Iterator<Item = (usize, &RegisterField)> {
    form.items
        .iter()
        .enumerate()
        .filter_map(|(position, item)| {
            if let Item::Register(register) = item {
                Some((position, register))
            } else {
                None
            }
        })
}

struct Answers(FxHashMap<u128, Option<Marks>>);

impl Answers {
    fn ask(&mut self, life_ranges: &LifeRanges, words: impl Iterator<Item = u128>) -> Result<()> {
        let mut words: Vec<u128> = words.filter(|word| !self.0.contains_key(word)).collect();
        words.sort_unstable();
        words.dedup();
        let marks = life_ranges.read(&words)?;
        self.0.extend(words.into_iter().zip(marks));
        Ok(())
    }

    /// Whether nvdisasm marks another number of registers in `word` than `form` says.
    fn contradict(&self, spread: &Spread, form: &Form, word: u128) -> bool {
        spread
            .operands
            .iter()
            .enumerate()
            .any(|(operand, &(position, ..))| {
                let (Item::Register(register), Some(role)) =
                    (&form.items[position], self.role(spread, operand, word))
                else {
                    return false;
                };
                let marked = role.read.max(role.written);
                marked != 0
                    && marked
                        != usize::from(
                            register.count.values[register.count.field.get(word) as usize],
                        )
            })
    }

    fn role(&self, spread: &Spread, operand: usize, word: u128) -> Option<Role> {
        Some(spread.role(operand, self.0.get(&word)?.as_ref()?))
    }
}

/// The forms of `guesses` with their roles. `known` is the hand-kept list of those that probing cannot tell.
pub fn assign(target: &str, guesses: &[Guess], known: &str) -> Result<Vec<Form>> {
    let known = Known::list(known)?;
    let is_branch =
        |item: &Item| matches!(item, Item::Number(number) if number.style == Style::Branch);
    let is_probed = |form: &Form| {
        !form.items.iter().any(is_branch)
            && !known
                .iter()
                .any(|known| known.mnemonic == form.mnemonic() && known.operand.is_none())
    };
    let mut spreads: Vec<(usize, Spread)> = guesses
        .iter()
        .map(Spread::of)
        .enumerate()
        .filter(|(_, spread)| is_probed(&spread.guess.form) && !spread.operands.is_empty())
        .collect();
    let life_ranges = LifeRanges::new(target)?;
    let mut answers = Answers(FxHashMap::default());

    answers.ask(
        &life_ranges,
        spreads.iter().flat_map(|(_, spread)| spread.trials()),
    )?;
    // One field can mask another, as `.F16` does a texture's components. The widest settings mask the least.
    for (_, spread) in &mut spreads {
        let words: Vec<u128> = spread.trials().collect();
        let width = |operand, word| {
            answers
                .role(spread, operand, word)
                .map(|role| role.read.max(role.written))
        };
        let widest = |operand| {
            words
                .iter()
                .copied()
                .chain(spread.settings.first().copied())
                .max_by_key(|&word| width(operand, word))
        };
        let widest: Vec<u128> = (0..spread.operands.len())
            .filter_map(widest)
            .filter(|word| !spread.settings.contains(word))
            .collect();
        spread.settings.extend(widest);
    }
    let mut forms = fit(guesses, &spreads, &life_ranges, &mut answers)?;
    // A field may matter only in settings that were not tried. Trials that the fit gets wrong are such settings.
    for _ in 0..MOST_REFITS {
        for (index, spread) in &mut spreads {
            let wrong = spread.trials().find(|word| {
                !spread.settings.contains(word) && answers.contradict(spread, &forms[*index], *word)
            });
            spread.settings.extend(wrong);
        }
        forms = fit(guesses, &spreads, &life_ranges, &mut answers)?;
    }
    for form in &mut forms {
        known.iter().for_each(|known| known.apply(form));
    }
    Ok(forms)
}

/// The forms with the roles that the settings of `spreads` show: each field alone, to see which matter, and
/// then all values of those together.
fn fit(
    guesses: &[Guess],
    spreads: &[(usize, Spread)],
    life_ranges: &LifeRanges,
    answers: &mut Answers,
) -> Result<Vec<Form>> {
    let lines = |spread: &Spread| -> Vec<(Field, Vec<u128>)> {
        let fields = spread
            .selectors()
            .into_iter()
            .chain(spread.hidden_selectors())
            .chain([Field::default()]);
        fields
            .flat_map(|field| {
                spread
                    .settings
                    .iter()
                    .map(move |&word| (field, spread.values(word, field).collect()))
            })
            .collect()
    };
    answers.ask(
        life_ranges,
        spreads
            .iter()
            .flat_map(|(_, spread)| lines(spread))
            .flat_map(|(_, words)| words),
    )?;
    let mut causes = Vec::new();
    for (index, spread) in spreads {
        let lines = lines(spread);
        for operand in 0..spread.operands.len() {
            let matters = |words: &[u128]| {
                let mut roles = words
                    .iter()
                    .filter_map(|&word| answers.role(spread, operand, word));
                roles
                    .next()
                    .is_some_and(|first| roles.any(|role| role != first))
            };
            let mask = lines
                .iter()
                .filter(|(_, words)| matters(words))
                .fold(0, |mask, (field, _)| mask | field.mask());
            let field = Field::of(positions(mask)).filter(|field| field.width() <= MOST_BITS);
            let field = field.with_context(|| {
                format!(
                    "a count of {} depends on too many bits",
                    spread.guess.form.mnemonic()
                )
            })?;
            // A combination that one setting of the other fields forbids may be valid in another.
            let settings = &spread.settings;
            let words: Vec<Option<u128>> = (0..1 << field.width())
                .map(|value| {
                    settings
                        .iter()
                        .map(|&word| field.set(word, value))
                        .find(|&word| spread.guess.takes(word))
                })
                .collect();
            causes.push((*index, spread, operand, field, words));
        }
    }
    answers.ask(
        life_ranges,
        causes
            .iter()
            .flat_map(|(.., words)| words.iter().flatten().copied()),
    )?;

    let mut forms: Vec<Form> = guesses.iter().map(|guess| guess.form.clone()).collect();
    for (index, spread, operand, field, words) in causes {
        let roles: Vec<Option<Role>> = words
            .iter()
            .map(|word| answers.role(spread, operand, (*word)?))
            .collect();
        let (read, written) = (
            roles.iter().flatten().any(|role| role.read > 0),
            roles.iter().flatten().any(|role| role.written > 0),
        );
        // An operand that is never marked keeps the safe guess: one register, read.
        if let (Item::Register(register), true) = (
            &mut forms[index].items[spread.operands[operand].0],
            read || written,
        ) {
            let counts = (0..).zip(&roles).filter_map(|(value, role)| {
                Some((
                    field.place(value),
                    role.map(|role| role.read.max(role.written) as u8)?,
                ))
            });
            (register.read, register.written, register.count) =
                (read, written, simplest(field.mask(), counts.collect()));
        }
    }
    Ok(forms)
}

/// The table for `counts`, without the bits that make no difference. Invalid values count one.
fn simplest(mut mask: u128, mut counts: BTreeMap<u128, u8>) -> Count {
    for position in positions(mask) {
        if counts.iter().all(|(word, count)| {
            counts
                .get(&(word ^ bit(position)))
                .is_none_or(|other| other == count)
        }) {
            mask &= !bit(position);
            counts = counts
                .into_iter()
                .map(|(word, count)| (word & mask, count))
                .collect();
        }
    }
    let field = Field::of(positions(mask)).unwrap_or_default();
    Count {
        field,
        values: (0..1 << field.width())
            .map(|value| counts.get(&field.place(value)).copied().unwrap_or(1))
            .collect(),
    }
}

/// One line of the hand-kept list.
struct Known<'a> {
    mnemonic: &'a str,
    /// The file, the lowest bit of the field, the access and the count. With none, the mnemonic is not probed.
    operand: Option<(&'a str, u32, &'a str, u8)>,
}

impl<'a> Known<'a> {
    fn list(text: &'a str) -> Result<Vec<Self>> {
        let line = |line: &'a str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [mnemonic] => Some(Self {
                mnemonic,
                operand: None,
            }),
            [mnemonic, file, low, access, count] => Some(Self {
                mnemonic,
                operand: Some((file, low.parse().ok()?, access, count.parse().ok()?)),
            }),
            _ => None,
        };
        let lines = text
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        lines
            .map(|text| {
                line(text).with_context(|| format!("roles.txt: `{text}` is not understood"))
            })
            .collect()
    }

    fn apply(&self, form: &mut Form) {
        let Some((file, low, access, count)) =
            self.operand.filter(|_| form.mnemonic() == self.mnemonic)
        else {
            return;
        };
        for item in &mut form.items {
            if let Item::Register(register) = item
                && register.file.prefix() == file
                && register.field.mask().trailing_zeros() == low
            {
                (register.read, register.written, register.count) = (
                    access.contains('r'),
                    access.contains('w'),
                    Count::always(count),
                );
            }
        }
    }
}
