//! Learns all forms of one opcode: guess, test, mend, until every answer so far is explained.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use gpuasm_sass_engine::bits::positions;
use gpuasm_sass_engine::control;
use gpuasm_sass_engine::description::{Count, Form, Item, Rule};

use super::base::Base;
use super::bit;
use super::guess::Guess;
use super::nvdisasm::{Answer, Printed};
use super::prober::{Evidence, Prober, all};
use super::reading::{Piece, Reading};
use super::refine::{Refiner, Remedy};

const MOST_ROUNDS: u64 = 24;
/// So many unexplained words are looked at to pick the next bases from.
const MOST_CONSIDERED: usize = 3000;

/// The forms of an opcode, in the order in which they are tried.
#[derive(Default)]
pub struct Forms(pub Vec<Guess>);

impl Forms {
    /// Each form that takes `word`, and whether it prints what nvdisasm did. Later forms count too,
    /// since the assembler can use them, but not those behind a special case: that is another spelling of theirs.
    pub fn verdicts<'a>(
        &'a self,
        word: u128,
        answer: &'a Answer,
    ) -> impl Iterator<Item = (usize, bool)> + 'a {
        let mut ended = false;
        let verdicts = self
            .0
            .iter()
            .enumerate()
            .filter_map(move |(index, guess)| Some((index, guess.agrees(word, answer)?)));
        verdicts.take_while(move |&(index, _)| {
            !std::mem::replace(&mut ended, self.0[index].special != 0)
        })
    }

    /// Whether the first form that takes `word` is right about it, and no later one wrong.
    fn settle(&self, word: u128, answer: &Answer) -> bool {
        self.explain(word, answer) && self.verdicts(word, answer).all(|(_, agrees)| agrees)
    }

    fn explain(&self, word: u128, answer: &Answer) -> bool {
        self.verdicts(word, answer)
            .next()
            .is_some_and(|(_, agrees)| agrees)
    }
}

/// What came of one opcode.
pub struct Learned {
    /// Its forms.
    pub forms: Vec<Guess>,
    /// How many words were asked about.
    pub asked: usize,
    /// The answers that the forms do not reproduce.
    pub unexplained: Vec<(u128, Answer)>,
}

/// Learns the opcode of `seeds`. If the `inherited` forms explain all that was asked on the way, they are kept.
pub async fn learn(prober: &Prober, opcode: u64, seeds: Vec<u128>, inherited: &[Form]) -> Learned {
    let mut learner = Learner {
        evidence: &Evidence::new(prober, opcode),
        forms: Forms::default(),
        tried: BTreeSet::new(),
        repaired: BTreeSet::new(),
    };
    learner.evidence.ask(&seeds).await;
    for round in 0..MOST_ROUNDS {
        if !learner.round(round).await {
            break;
        }
    }
    learner.prune();
    learner.inherit(inherited).await;
    learner.finish()
}

struct Learner<'a> {
    evidence: &'a Evidence<'a>,
    forms: Forms,
    tried: BTreeSet<u128>,
    /// The frames for which a valid word is known or has been looked for.
    repaired: BTreeSet<Vec<Piece>>,
}

/// What one line of inquiry found.
enum Finding {
    Remedies(usize, Vec<Remedy>),
    Form(Option<Box<Guess>>),
}

impl Learner<'_> {
    /// Whether nvdisasm may have refused `word` for its control code or reuse flags alone, which forms do not judge.
    fn is_excused(&self, word: u128, answer: &Answer, form: usize) -> bool {
        answer.is_none()
            && (word ^ self.forms.0[form].base) & (control::CODE.mask() | control::REUSE.mask())
                != 0
    }

    /// Returns whether there was anything to do.
    async fn round(&mut self, round: u64) -> bool {
        let mut faults: BTreeMap<usize, Vec<u128>> = BTreeMap::new();
        let mut unexplained = Vec::new();
        for (&word, answer) in self.evidence.samples.borrow().iter() {
            let mut taken = self.evidence.generation.layout.guard.get(word) != 7;
            for (index, agrees) in self.forms.verdicts(word, answer) {
                taken = true;
                if !agrees && !self.is_excused(word, answer, index) {
                    faults.entry(index).or_default().push(word);
                }
            }
            if !taken && answer.is_some() && !self.tried.contains(&word) {
                unexplained.push((word, answer.clone()));
            }
        }
        let (seeds, flawed) = self.pick(unexplained, round);
        if faults.is_empty() && seeds.is_empty() && flawed.is_empty() {
            return false;
        }

        let (evidence, forms) = (self.evidence, &self.forms);
        let mut inquiries: Vec<std::pin::Pin<Box<dyn Future<Output = Finding>>>> = Vec::new();
        for (index, words) in faults {
            inquiries.push(Box::pin(async move {
                Finding::Remedies(
                    index,
                    Refiner {
                        evidence,
                        forms,
                        index,
                    }
                    .remedies(words)
                    .await,
                )
            }));
        }
        for seed in seeds {
            inquiries.push(Box::pin(async move {
                Finding::Form(guess_at(evidence, forms, seed).await.map(Box::new))
            }));
        }
        for word in flawed {
            inquiries.push(Box::pin(async move {
                repair(evidence, word).await;
                Finding::Form(None)
            }));
        }
        let findings = all(inquiries).await;
        let tests = self.adopt(findings, round);
        self.evidence.ask(&tests).await;
        true
    }

    /// Valid words to learn from next, as unlike as can be, and flawed words with a frame that no valid one has.
    fn pick(&mut self, mut unexplained: Vec<(u128, Answer)>, round: u64) -> (Vec<u128>, Vec<u128>) {
        Rng::with_seed(round).shuffle(&mut unexplained);
        unexplained
            .sort_by_cached_key(|(_, answer)| !answer.as_ref().is_some_and(Printed::is_valid));
        unexplained.truncate(MOST_CONSIDERED);
        let mut readings: Vec<(u128, Reading)> = unexplained
            .iter()
            .filter_map(|(word, answer)| Some((*word, Reading::of(answer)?)))
            .collect();
        let is_unusual = |word: u128| {
            word != self.evidence.generation.with_usual_control(word) & !control::REUSE.mask()
        };
        readings.sort_by_cached_key(|(word, reading)| {
            (
                reading.flaws(),
                is_unusual(*word),
                std::cmp::Reverse(reading.values.len()),
            )
        });

        let general = self.forms.0.iter().filter(|guess| guess.special == 0);
        let telling = general.fold(0, |mask, guess| mask | guess.form.fixed.mask);
        let most = [1, 3, 6, 8].get(round as usize).copied().unwrap_or(12);
        let (mut seeds, mut flawed) = (Vec::new(), Vec::new());
        let mut frames: BTreeMap<Vec<Piece>, u64> = BTreeMap::new();
        for (word, reading) in &readings {
            let frame: Vec<Piece> = reading.frame().cloned().collect();
            let is_new = self.repaired.insert(frame.clone());
            if reading.flaws() > 0 {
                flawed.extend(is_new.then_some(*word));
                continue;
            }
            // Words with one frame are mostly of one form, so several are taken only once that has proved false.
            let picked = frames.entry(frame).or_default();
            if seeds.len() < most
                && *picked <= round.saturating_sub(2) / 2
                && seeds.iter().all(|seed| (seed ^ word) & telling != 0)
            {
                *picked += 1;
                seeds.push(*word);
            }
        }
        self.tried.extend(&seeds);
        (seeds, flawed)
    }

    /// Takes in the findings of a round, and returns words that test the changes.
    fn adopt(&mut self, findings: Vec<Finding>, round: u64) -> Vec<u128> {
        let mut tests = Vec::new();
        let mut arrivals: Vec<Guess> = Vec::new();
        for finding in findings {
            match finding {
                Finding::Form(guess) => arrivals.extend(guess.map(|guess| *guess)),
                Finding::Remedies(index, remedies) => {
                    let Guess { base, special, .. } = self.forms.0[index];
                    let mut form = self.forms.0[index].form.clone();
                    for remedy in remedies {
                        match remedy {
                            Remedy::Except(guess) => arrivals.push(*guess),
                            Remedy::Exclude(rule) => exclude(&mut form, rule),
                        }
                    }
                    if form != self.forms.0[index].form
                        && let Some(mended) =
                            Guess::new(self.evidence.generation, form, base, special)
                    {
                        tests.extend(mended.tests(round + 1));
                        self.forms.0[index] = mended;
                    }
                }
            }
        }
        arrivals.sort_by_key(|guess| guess.form.fixed.mask.count_ones());
        let samples = self.evidence.samples.borrow();
        for guess in arrivals {
            let answer = &samples[&guess.base];
            if guess.agrees(guess.base, answer) == Some(true)
                && !self.forms.settle(guess.base, answer)
            {
                let takes = |other: &Guess| guess.special != 0 && other.takes(guess.base);
                let place = self
                    .forms
                    .0
                    .iter()
                    .position(takes)
                    .unwrap_or(self.forms.0.len());
                self.forms.0.insert(place, guess);
            }
        }
        tests
    }

    /// Drops the forms that later ones have made needless.
    fn prune(&mut self) {
        let samples = self.evidence.samples.borrow();
        let mut bases: Vec<(u32, u128)> = self
            .forms
            .0
            .iter()
            .map(|guess| (guess.form.fixed.mask.count_zeros(), guess.base))
            .collect();
        bases.sort_unstable();
        for (_, base) in bases {
            let Some(index) = self.forms.0.iter().position(|guess| guess.base == base) else {
                continue;
            };
            let guess = self.forms.0.remove(index);
            let is_missed = |(&word, answer): (&u128, &Answer)| {
                guess.agrees(word, answer) == Some(true) && !self.forms.settle(word, answer)
            };
            if samples.iter().any(is_missed) {
                self.forms.0.insert(index, guess);
            }
        }
    }

    /// Goes back to the parent's forms, if they do as well, so that the description shows only true differences.
    async fn inherit(&mut self, inherited: &[Form]) {
        let valid: Vec<u128> = self
            .evidence
            .samples
            .borrow()
            .iter()
            .filter(|(word, answer)| self.forms.explain(**word, answer))
            .map(|(&word, _)| word)
            .collect();
        let candidates = self.forms.0.iter().map(|guess| guess.base).chain(valid);
        let mut forms = Forms::default();
        for form in inherited {
            let Some(mut guess) = candidates
                .clone()
                .next()
                .and_then(|word| Guess::new(self.evidence.generation, unassigned(form), word, 0))
            else {
                return;
            };
            let is_own = |&word: &u128| {
                guess.takes(word) && !forms.0.iter().any(|earlier| earlier.takes(word))
            };
            let Some(base) = candidates.clone().find(is_own) else {
                return;
            };
            guess.base = base;
            forms.0.push(guess);
        }
        let own = std::mem::replace(&mut self.forms, forms);
        if self.unexplained().is_empty() {
            self.evidence
                .ask(
                    &self
                        .forms
                        .0
                        .iter()
                        .flat_map(|guess| guess.tests(0))
                        .collect::<Vec<u128>>(),
                )
                .await;
        }
        if !self.unexplained().is_empty() {
            self.forms = own;
        }
    }

    fn unexplained(&self) -> Vec<(u128, Answer)> {
        let is_unexplained =
            |(word, answer): &(&u128, &Answer)| match self.forms.verdicts(**word, answer).next() {
                Some((index, agrees)) => !agrees && !self.is_excused(**word, answer, index),
                None => answer.as_ref().is_some_and(Printed::is_valid),
            };
        self.evidence
            .samples
            .borrow()
            .iter()
            .filter(is_unexplained)
            .map(|(&word, answer)| (word, answer.clone()))
            .collect()
    }

    fn finish(mut self) -> Learned {
        for guess in std::mem::take(&mut self.forms.0) {
            if !self
                .forms
                .0
                .iter()
                .any(|earlier| earlier.form.takes_all_of(&guess.form))
            {
                self.forms.0.push(guess);
            }
        }
        Learned {
            asked: self.evidence.samples.borrow().len(),
            unexplained: self.unexplained(),
            forms: self.forms.0,
        }
    }
}

/// `form` without what later steps add: roles and habits of compilers may differ from the parent's.
fn unassigned(form: &Form) -> Form {
    let mut form = Form {
        descriptor: None,
        default: 0,
        seen: false,
        ..form.clone()
    };
    for item in &mut form.items {
        if let Item::Register(register) = item {
            (register.read, register.written, register.count) = (true, false, Count::always(1));
        }
    }
    form
}

/// Takes the words of `rule` out of `form`: as invalid values of one choice if they are that, else by its `never` rule.
fn exclude(form: &mut Form, rule: Rule) {
    for pattern in rule.patterns {
        let mut absorbed = false;
        for item in &mut form.items {
            if let Item::Choice(choice) = item
                && pattern.mask & !choice.field.mask() == 0
            {
                let excluded = (0..)
                    .zip(&mut choice.spellings)
                    .filter(|(value, _)| pattern.matches(choice.field.place(*value)));
                excluded.for_each(|(_, spelling)| *spelling = None);
                absorbed = true;
            }
        }
        match form.rules.iter_mut().find(|rule| !rule.required) {
            _ if absorbed => {}
            Some(never) => {
                never.patterns.push(pattern);
                never.patterns.sort_unstable();
                never.patterns.dedup();
            }
            None => form.rules.push(Rule {
                required: false,
                patterns: vec![pattern],
            }),
        }
    }
}

/// The most general form that `seed` suggests, or its own if that one is known and leaves it out.
async fn guess_at(evidence: &Evidence<'_>, forms: &Forms, seed: u128) -> Option<Guess> {
    let mut base = Base::near(evidence, seed, None).await?;
    if forms.explain(base.word, &evidence.ask(&[base.word]).await[0]) {
        base = Base::near(
            evidence,
            seed,
            Some(&|word, answer| !forms.explain(word, answer)),
        )
        .await?;
    }
    Guess::learn(evidence, &base, None).await
}

/// Walks from a word with invalid fields towards a valid one. The next round finds it among the answers.
async fn repair(evidence: &Evidence<'_>, mut word: u128) {
    let free: Vec<u128> =
        positions(evidence.generation.free_bits() & evidence.generation.instruction_bits)
            .map(bit)
            .collect();
    loop {
        let mut words = vec![word];
        words.extend(free.iter().map(|flip| word ^ flip));
        let flawed = |answer: &Answer| {
            Reading::of(answer).map(|reading| {
                reading
                    .pieces
                    .into_iter()
                    .filter(|piece| !super::nvdisasm::is_valid(piece.text()))
                    .collect::<Vec<_>>()
            })
        };
        let answers = evidence.ask(&words).await;
        let Some(flaws) = flawed(&answers[0]).filter(|flaws| !flaws.is_empty()) else {
            return;
        };
        // The bits of the invalid fields are those that change them. Every three of those are tried.
        let involved: Vec<u128> = free
            .iter()
            .zip(&answers[1..])
            .filter(|(_, answer)| flawed(answer).is_some_and(|other| other != flaws))
            .map(|(flip, _)| *flip)
            .take(12)
            .collect();
        let triples = involved.iter().flat_map(|a| {
            involved
                .iter()
                .flat_map(|b| involved.iter().map(|c| word ^ (*a | *b | *c)))
        });
        let words: Vec<u128> = triples.collect::<BTreeSet<u128>>().into_iter().collect();
        let answers = evidence.ask(&words).await;
        match words
            .iter()
            .zip(&answers)
            .filter_map(|(&word, answer)| Some((flawed(answer)?.len(), word)))
            .min()
        {
            Some((fewer, better)) if (1..flaws.len()).contains(&fewer) => word = better,
            _ => return,
        }
    }
}
