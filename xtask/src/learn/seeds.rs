//! The words that learning starts from: a sweep of all opcodes, the forms of other architectures, and real code.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use gpuasm_sass_engine::bits::{Field, Pattern, Run};
use gpuasm_sass_engine::control;
use gpuasm_sass_engine::description::{Description, Item};

use gpuasm_sass_engine::tables::InstructionSet;

use super::bit;
use super::generation::Generation;
use super::prober::Prober;
use super::real::RealCode;

/// Fillings for every opcode, and more for those that answer. `F2F` answers to one filling in thirty.
const SWEEPS: usize = 150;
/// Fewer for 64-bit words, of which most are instructions.
const SHORT_SWEEPS: usize = 24;
const FILLINGS: usize = 300;
const REAL_WORDS: usize = 150;
const MUTATIONS: usize = 600;
/// The opcodes of one operation differ above these bits.
const OPERATION: Run = Run { low: 0, width: 9 };

/// Words at or near every form, with random fields, whether or not compilers use it.
pub fn drawn_words(
    generation: &Generation,
    set: InstructionSet,
    count: usize,
    random: &mut Rng,
) -> Vec<u128> {
    let patterns: Vec<_> = set.patterns().collect();
    let draw = |&(fixed, hidden): &(Pattern, Pattern)| {
        let filling = if random.bool() {
            random.u128(..)
        } else {
            random.u128(..) & random.u128(..)
        };
        let word = fixed.force(if random.bool() {
            hidden.force(filling)
        } else {
            filling
        });
        let word = if random.bool() {
            generation.mutate(word, random)
        } else {
            word
        };
        generation.normalise(word) & !control::REUSE.mask()
    };
    patterns.iter().cycle().take(count).map(draw).collect()
}

/// Gives each mnemonic the words of others that have its selectors, so that its forms leave them out:
/// Kepler's `LDG` is a `TEX` with certain operands.
fn with_neighbours(
    mut seeds: BTreeMap<u64, Vec<u128>>,
    selector: Field,
) -> BTreeMap<u64, Vec<u128>> {
    let mut by_selector: BTreeMap<u64, Vec<u128>> = BTreeMap::new();
    for &word in seeds.values().flatten() {
        by_selector
            .entry(selector.get(word))
            .or_default()
            .push(word);
    }
    for words in seeds.values_mut() {
        let own: BTreeSet<u64> = words.iter().map(|&word| selector.get(word)).collect();
        *words = own
            .iter()
            .flat_map(|value| &by_selector[value])
            .copied()
            .collect();
    }
    seeds
}

/// Words for each opcode that nvdisasm knows.
pub async fn find(
    prober: &Prober,
    others: &[Description],
    real: &RealCode,
) -> BTreeMap<u64, Vec<u128>> {
    let (generation, selector) = (prober.generation, prober.generation.selector());
    let mut random = Rng::with_seed(0);
    let fillings: Vec<u128> = (0..FILLINGS)
        .map(|index| generation.filling(index, &mut random))
        .collect();
    let opcodes = 0..1 << selector.width();
    let sweeps = if generation.goes_by_mnemonic() {
        SHORT_SWEEPS
    } else {
        SWEEPS
    };
    let mut words: Vec<u128> = opcodes
        .flat_map(|opcode| {
            fillings[..sweeps]
                .iter()
                .map(move |&word| selector.set(word, opcode))
        })
        .collect();
    for (&opcode, forms) in others
        .iter()
        .filter(|other| other.layout == generation.layout)
        .flat_map(|other| &other.opcodes)
    {
        words.extend(forms.iter().map(|form| {
            let first_valid = |item: &Item| match item {
                Item::Choice(choice) => choice.field.place(
                    choice
                        .spellings
                        .iter()
                        .position(Option::is_some)
                        .unwrap_or(0) as u64,
                ),
                _ => 0,
            };
            generation.normalise(
                generation.layout.opcode.set(
                    form.items
                        .iter()
                        .fold(form.fixed.value | form.default, |word, item| {
                            word | first_valid(item)
                        }),
                    opcode,
                ),
            )
        }));
    }
    words.sort_unstable();
    words.dedup();
    let mut mutations = Vec::new();
    for (opcode, examples) in real.examples(REAL_WORDS) {
        let mut random = Rng::with_seed(opcode);
        mutations.extend(
            examples
                .iter()
                .cycle()
                .take(if generation.goes_by_mnemonic() {
                    MUTATIONS / 4
                } else {
                    MUTATIONS
                })
                .map(|&word| {
                    generation.normalise(generation.mutate(word, &mut random))
                        & !control::REUSE.mask()
                }),
        );
        words.extend(examples);
    }
    words.extend(mutations);

    let mut seeds: BTreeMap<u64, Vec<u128>> = BTreeMap::new();
    let mut keep_known = async |words: &[u128]| {
        for (&word, answer) in words.iter().zip(prober.ask(words).await) {
            if let Some(printed) = answer {
                seeds
                    .entry(generation.opcode(word, &printed.text))
                    .or_default()
                    .push(word);
            }
        }
        seeds.clone()
    };
    let known = keep_known(&words).await;
    if generation.goes_by_mnemonic() {
        // The bits below the selector can be part of the opcode too, so rare mnemonics get all fillings.
        let rare = known
            .values()
            .filter(|words| words.len() < FILLINGS)
            .flatten();
        let selectors: BTreeSet<u64> = rare.map(|&word| selector.get(word)).collect();
        let filled = selectors
            .into_iter()
            .flat_map(|value| fillings.iter().map(move |&word| selector.set(word, value)));
        return with_neighbours(keep_known(&Vec::from_iter(filled)).await, selector);
    }
    // What suits one opcode of an operation tends to suit the others.
    let siblings = |word: u128| {
        (0..16u128).map(move |high| {
            word & !(selector.mask() & !OPERATION.mask() | bit(91))
                | (high & 7) << OPERATION.width
                | (high >> 3) << 91
        })
    };
    let words: BTreeSet<u128> = known
        .values()
        .flat_map(|words| words.iter().step_by(words.len().div_ceil(6)))
        .flat_map(|&word| siblings(word))
        .collect();
    let mut seeds = keep_known(&Vec::from_iter(words)).await;
    for (&opcode, words) in &mut seeds {
        words.extend(
            fillings[SWEEPS..]
                .iter()
                .map(|&word| selector.set(word, opcode)),
        );
    }
    seeds
}
