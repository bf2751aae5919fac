//! Mends a form that nvdisasm contradicts, by finding the fewest fields that bring the contradiction about.

use fastrand::Rng;
use gpuasm_sass_engine::bits::{Field, Pattern, positions};
use gpuasm_sass_engine::description::{Item, Rule};

use super::base::Base;
use super::bit;
use super::guess::Guess;
use super::nvdisasm::{Answer, Printed};
use super::opcode::Forms;
use super::prober::{Evidence, all};

/// So many contradictions of one form are followed up at a time.
const MOST_FOLLOWED: usize = 6;
/// A cause of up to so many bits is tried at every value.
const MOST_ENUMERATED: u32 = 10;

/// What to do about a contradiction.
pub enum Remedy {
    /// The form does not have these words.
    Exclude(Rule),
    /// With certain values, the text is that of this form.
    Except(Box<Guess>),
}

/// Works on one of an opcode's forms.
pub struct Refiner<'a> {
    /// Where to ask.
    pub evidence: &'a Evidence<'a>,
    /// All forms of the opcode.
    pub forms: &'a Forms,
    /// The one at fault.
    pub index: usize,
}

impl Refiner<'_> {
    fn guess(&self) -> &Guess {
        &self.forms.0[self.index]
    }

    fn is_wrong(&self, word: u128, answer: &Answer) -> bool {
        self.forms
            .verdicts(word, answer)
            .any(|verdict| verdict == (self.index, false))
    }

    async fn wrong(&self, words: &[u128]) -> Vec<bool> {
        words
            .iter()
            .zip(self.evidence.ask(words).await)
            .map(|(&word, answer)| self.is_wrong(word, &answer))
            .collect()
    }

    /// The fields and hidden bits in which `word` differs from the base.
    fn differences(&self, word: u128) -> Vec<u128> {
        let guess = self.guess();
        let mut masks: Vec<u128> = guess
            .form
            .items
            .iter()
            .map(Item::mask)
            .chain(positions(guess.form.hidden(&self.evidence.generation.layout)).map(bit))
            .collect();
        masks.retain(|mask| (word ^ guess.base) & mask != 0);
        masks.sort_unstable();
        masks.dedup();
        masks
    }

    /// Remedies for some of the words in `faults`.
    pub async fn remedies(&self, mut faults: Vec<u128>) -> Vec<Remedy> {
        faults.sort_by_cached_key(|&word| self.differences(word).len());
        let mut followed: Vec<(u128, u128)> = Vec::new();
        for word in faults {
            let cause: u128 = self.differences(word).iter().sum();
            let is_covered = followed
                .iter()
                .any(|&(earlier, mask)| Pattern::of(earlier, mask).matches(word) || mask == cause);
            if followed.len() < MOST_FOLLOWED && !is_covered {
                followed.push((word, cause));
            }
        }
        let least = all(followed.iter().map(|&(word, _)| self.minimise(word))).await;
        let mut causes: Vec<(u128, u128)> = least
            .into_iter()
            .map(|word| (self.differences(word).iter().sum(), word))
            .collect();
        causes.sort_unstable();
        causes.dedup_by_key(|(cause, _)| *cause);
        all(causes
            .into_iter()
            .map(|(cause, word)| self.remedy(word, cause)))
        .await
        .into_iter()
        .flatten()
        .collect()
    }

    /// A word as near the base as can be that the form still gets wrong.
    async fn minimise(&self, mut word: u128) -> u128 {
        let base = self.guess().base;
        // The fault may have been found under another guard or control code, which a base must not have.
        word = Pattern::of(word, self.differences(word).iter().sum()).force(base);
        let mut needed: Option<u128> = None;
        loop {
            let parts = self.differences(word);
            let whole: u128 = parts.iter().sum();
            let only = |mask: u128| Pattern::of(word, mask).force(base);
            let mut kept: Vec<u128> = parts.iter().map(|part| whole & !part).collect();
            kept.extend(needed);
            if parts.len() <= 6 {
                kept.extend(parts.iter().flat_map(|a| parts.iter().map(move |b| a | b)));
            } else {
                kept.extend(
                    parts
                        .chunks(parts.len().div_ceil(4))
                        .map(|quarter| whole & !quarter.iter().sum::<u128>()),
                );
            }
            let words: Vec<u128> = kept.iter().map(|&mask| only(mask)).collect();
            let wrong = self.wrong(&words).await;
            needed = Some(
                parts
                    .iter()
                    .zip(&wrong)
                    .filter(|(_, wrong)| !**wrong)
                    .map(|(part, _)| part)
                    .sum(),
            );
            let nearer = words
                .iter()
                .zip(&wrong)
                .filter(|(_, wrong)| **wrong)
                .map(|(&word, _)| (self.differences(word).len(), word));
            match nearer.min().filter(|(length, _)| *length < parts.len()) {
                Some((_, nearer)) => word = nearer,
                None => return word,
            }
        }
    }

    async fn remedy(&self, word: u128, cause: u128) -> Option<Remedy> {
        let guess = self.guess();
        let is_value = |item: &&Item| matches!(item, Item::Register(_) | Item::Number(_));
        let values = guess
            .form
            .items
            .iter()
            .filter(is_value)
            .fold(0, |mask, item| mask | item.mask())
            & cause;
        let is_valid = |answer: &Answer| answer.as_ref().is_some_and(Printed::is_valid);
        let answer = &self.evidence.ask(&[word]).await[0];
        if !self.is_wrong(word, answer) {
            return None;
        }
        if values != 0 && is_valid(answer) {
            let base = Base::near(
                self.evidence,
                word,
                Some(&|word, answer| self.is_wrong(word, answer)),
            )
            .await?;
            return Some(Remedy::Except(Box::new(
                Guess::learn(self.evidence, &base, Some((guess, values))).await?,
            )));
        }
        let patterns = match Field::of(positions(cause))
            .filter(|field| (1..=MOST_ENUMERATED).contains(&field.width()))
        {
            Some(field) => {
                let words: Vec<u128> = (0..1 << field.width())
                    .map(|value| field.set(word, value))
                    .collect();
                let answers = self.evidence.ask(&words).await;
                let is_excluded = |word: u128, answer: &Answer| {
                    self.is_wrong(word, answer) && (values == 0 || !is_valid(answer))
                };
                let (mut excluded, mut kept) = (Vec::new(), Vec::new());
                for (&word, answer) in words
                    .iter()
                    .zip(&answers)
                    .filter(|(word, answer)| guess.agrees(**word, answer).is_some())
                {
                    if is_excluded(word, answer) {
                        &mut excluded
                    } else {
                        &mut kept
                    }
                    .push(word);
                }
                cover(&excluded, &kept, cause)
            }
            None if cause == 0 => return None,
            None => vec![self.loosen(word, cause).await],
        };
        Some(Remedy::Exclude(Rule {
            required: false,
            patterns,
        }))
    }

    /// The pattern of `word` in `cause`, without the bits that do not matter to its being wrong.
    async fn loosen(&self, word: u128, cause: u128) -> Pattern {
        let flips: Vec<u128> = positions(cause)
            .map(|position| word ^ bit(position))
            .collect();
        let loose: u128 = positions(cause)
            .zip(self.wrong(&flips).await)
            .filter(|(_, wrong)| *wrong)
            .map(|(position, _)| bit(position))
            .sum();
        let mut random = Rng::with_seed(0);
        let trials: Vec<u128> = (0..32).map(|_| word ^ random.u128(..) & loose).collect();
        let answers = self.evidence.ask(&trials).await;
        let holds = trials
            .iter()
            .zip(&answers)
            .all(|(&word, answer)| self.guess().agrees(word, answer) != Some(true));
        Pattern::of(word, if holds { cause & !loose } else { cause })
    }
}

/// A few patterns within `mask` that match all of `excluded` and none of `kept`.
fn cover(excluded: &[u128], kept: &[u128], mask: u128) -> Vec<Pattern> {
    let mut patterns: Vec<Pattern> = Vec::new();
    for &word in excluded {
        if !patterns.iter().any(|pattern| pattern.matches(word)) {
            let widen = |pattern: Pattern, position| {
                let wider = Pattern::of(word, pattern.mask & !bit(position));
                if kept.iter().any(|&word| wider.matches(word)) {
                    pattern
                } else {
                    wider
                }
            };
            patterns.push(positions(mask).fold(Pattern::of(word, mask), widen));
        }
    }
    patterns
}
