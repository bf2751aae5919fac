//! The words that learning starts from: a sweep of all opcodes, the forms of other architectures, and real code.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use gpuasm_sass_engine::bits::{Pattern, Run};
use gpuasm_sass_engine::control;
use gpuasm_sass_engine::description::{Description, Item};

use gpuasm_sass_engine::tables::InstructionSet;

use super::prober::Prober;
use super::real::RealCode;
use super::{LAYOUT, USUAL_CONTROL, bit};

/// Fillings for every opcode, and more for those that answer. `F2F` answers to one filling in thirty.
const SWEEPS: usize = 150;
const FILLINGS: usize = 300;
const REAL_WORDS: usize = 150;
const MUTATIONS: usize = 600;
/// The opcodes of one operation differ above these bits.
const OPERATION: Run = Run { low: 0, width: 9 };
/// Where most instructions keep registers and predicates. Some forms exist only with `RZ` or `PT` there.
const USUAL_FIELDS: [(u8, u8); 7] = [
    (16, 8),
    (24, 8),
    (32, 8),
    (64, 8),
    (81, 3),
    (84, 3),
    (87, 3),
];

/// `word` with no guard and the control code that probes have.
pub fn normalise(word: u128) -> u128 {
    let reuse = if control::NO_YIELD.get(word) == 0 {
        0
    } else {
        word & control::REUSE.mask()
    };
    LAYOUT.guard.set(word, 7) & !(control::CODE.mask() | control::REUSE.mask())
        | USUAL_CONTROL
        | reuse
}

/// `word` with one to three bits flipped.
pub fn mutate(word: u128, random: &mut Rng) -> u128 {
    word ^ (0..random.usize(1..=3)).fold(0, |flips, _| flips | bit(random.u8(..128)))
}

/// Words at or near every form, with random fields, whether or not compilers use it.
pub fn drawn_words(set: InstructionSet, count: usize, random: &mut Rng) -> Vec<u128> {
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
            mutate(word, random)
        } else {
            word
        };
        normalise(word) & !control::REUSE.mask()
    };
    patterns.iter().cycle().take(count).map(draw).collect()
}

/// The `index`th filling: from empty to half full, with and without bit 91, which extends the opcode.
fn filling(index: usize, random: &mut Rng) -> u128 {
    let mut word = (0..=index / 2 % 3).fold(if index < 2 { 0 } else { u128::MAX }, |word, _| {
        word & random.u128(..)
    });
    for (low, width) in USUAL_FIELDS {
        if index >= 12 && random.bool() {
            word |= Run { low, width }.mask();
        }
    }
    normalise(Pattern::of((index as u128 & 1) << 91, bit(91)).force(word & (bit(102) - 1)))
}

/// Words for each opcode that nvdisasm knows.
pub async fn find(
    prober: &Prober,
    others: &[Description],
    real: &RealCode,
) -> BTreeMap<u64, Vec<u128>> {
    let mut random = Rng::with_seed(0);
    let fillings: Vec<u128> = (0..FILLINGS)
        .map(|index| filling(index, &mut random))
        .collect();
    let opcodes = 0..1 << LAYOUT.opcode.width();
    let mut words: Vec<u128> = opcodes
        .flat_map(|opcode| {
            fillings[..SWEEPS]
                .iter()
                .map(move |&word| LAYOUT.opcode.set(word, opcode))
        })
        .collect();
    for (&opcode, forms) in others.iter().flat_map(|other| &other.opcodes) {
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
            normalise(
                LAYOUT.opcode.set(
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
                .take(MUTATIONS)
                .map(|&word| normalise(mutate(word, &mut random)) & !control::REUSE.mask()),
        );
        words.extend(examples);
    }
    words.extend(mutations);

    let mut seeds: BTreeMap<u64, Vec<u128>> = BTreeMap::new();
    let mut keep_known = async |words: &[u128]| {
        for (&word, _) in words
            .iter()
            .zip(prober.ask(words).await)
            .filter(|(_, answer)| answer.is_some())
        {
            seeds.entry(LAYOUT.opcode.get(word)).or_default().push(word);
        }
        seeds.clone()
    };
    let known = keep_known(&words).await;
    // What suits one opcode of an operation tends to suit the others.
    let siblings = |word: u128| {
        (0..16u128).map(move |high| {
            word & !(LAYOUT.opcode.mask() & !OPERATION.mask() | bit(91))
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
                .map(|&word| LAYOUT.opcode.set(word, opcode)),
        );
    }
    seeds
}
