//! Finds a word that shows all of its form, and what flipping each of its bits does.
//!
//! Text depends on values: `PT` and zero offsets vanish, `RZ` makes `IMAD` a `MOV`, a NaN hides its
//! payload. A base is at least two flips away from all such values.

use std::collections::BTreeMap;

use gpuasm_sass_engine::bits::{Field, positions};

use gpuasm_sass_engine::operand::File;

use super::bit;
use super::nvdisasm::Answer;
use super::prober::Evidence;
use super::reading::{Piece, Reading};

/// Ordinary as a register, an integer and a float of any width.
const ORDINARY: u64 = 0x45a6_45a6_45a6_45a6;
const MOST_MOVES: usize = 7;
/// So many flips with one text and different values mean that the text was an alias for a special value.
const ALIAS_FLIPS: usize = 6;

/// Whether a walk may go to a word, given its answer.
pub type Bounds<'a> = &'a dyn Fn(u128, &Answer) -> bool;

/// A word and its neighbours.
pub struct Base {
    /// The word.
    pub word: u128,
    /// Its text.
    pub reading: Reading,
    /// The file of its guard.
    pub guard: Option<File>,
    /// For each value, whether it counts from the instruction's address.
    pub relative: Vec<bool>,
    /// The text with each bit flipped, for all bits but those of the opcode, guard and control code.
    pub flips: BTreeMap<u8, Option<Reading>>,
}

impl Base {
    /// Looks at the neighbours of a valid word.
    async fn at(evidence: &Evidence<'_>, word: u128) -> Option<Self> {
        let generation = evidence.generation;
        let (layout, free) = (generation.layout, generation.free_bits());
        // The same instruction at two more addresses shows which numbers are branch targets.
        let mut words = vec![
            word,
            layout.guard.set(word, 1),
            word ^ generation.idle_flips[0],
            word ^ generation.idle_flips[1],
        ];
        words.extend(positions(free).map(|position| word ^ bit(position)));
        let answers = evidence.ask(&words).await;
        let reading = Reading::of(&answers[0]).filter(|reading| reading.flaws() == 0)?;
        let guarded = answers[1].as_ref().map_or("", |printed| &printed.text);
        let guard = [File::Predicate, File::UniformPredicate]
            .into_iter()
            .find(|file| guarded.starts_with(&format!("@{}1 ", file.prefix())));
        let relative = match (Reading::of(&answers[2]), Reading::of(&answers[3])) {
            (Some(a), Some(b)) if a.pieces == reading.pieces => a
                .values
                .iter()
                .zip(&b.values)
                .map(|(a, b)| a.number != b.number)
                .collect(),
            _ => vec![false; reading.values.len()],
        };
        let mut flips: BTreeMap<u8, Option<Reading>> = positions(free)
            .zip(answers[4..].iter().map(Reading::of))
            .collect();
        if guard.is_none() {
            let words: Vec<u128> = positions(layout.guard.mask())
                .map(|position| word ^ bit(position))
                .collect();
            flips.extend(
                positions(layout.guard.mask())
                    .zip(evidence.ask(&words).await.iter().map(Reading::of)),
            );
        }
        Some(Self {
            word,
            reading,
            guard,
            relative,
            flips,
        })
    }

    /// Walks from `word` to a base. With no `bounds`, it also brings back operands that have vanished.
    /// With them, it stays among the words that they accept.
    pub async fn near(
        evidence: &Evidence<'_>,
        word: u128,
        bounds: Option<Bounds<'_>>,
    ) -> Option<Self> {
        let mut base = Self::at(evidence, word).await?;
        let mut visited = vec![word];
        for _ in 0..MOST_MOVES {
            let reveals = if bounds.is_none() {
                base.reveals()
            } else {
                Vec::new()
            };
            let moves = [
                reveals.clone(),
                base.ordinary_values(bounds.is_some()),
                base.bars(),
            ]
            .concat();
            // All moves at once save runs of nvdisasm; single ones are for when they clash.
            let together = moves.iter().fold(0, |all, flips| all | flips);
            let mut candidates: Vec<u128> = std::iter::once(together).chain(moves).collect();
            candidates.retain(|flips| !visited.contains(&(base.word ^ flips)));
            let words: Vec<u128> = candidates.iter().map(|flips| base.word ^ flips).collect();
            let answers = evidence.ask(&words).await;
            let keeps_form = |index: usize, reading: &Reading| {
                let widens = reveals.iter().any(|flips| candidates[index] & flips != 0);
                reading.flaws() == 0
                    && bounds.is_none_or(|accepts| accepts(words[index], &answers[index]))
                    && if widens {
                        reading.values.len() >= base.reading.values.len()
                    } else {
                        unbarred(reading) == unbarred(&base.reading)
                    }
            };
            let Some(index) = (0..words.len()).find(|&index| {
                Reading::of(&answers[index]).is_some_and(|reading| keeps_form(index, &reading))
            }) else {
                break;
            };
            visited.push(words[index]);
            base = Self::at(evidence, words[index]).await?;
        }
        Some(base)
    }

    /// A value of `reading`, which has the frame of the base, as if it stood at address 0.
    pub fn number(&self, reading: &Reading, value: usize) -> i128 {
        reading.values[value].number
            - if self.relative[value] {
                reading.address.into()
            } else {
                0
            }
    }

    /// Which values `reading` has otherwise than the base, if it has the same frame.
    pub fn changed_values(&self, reading: &Reading) -> Option<Vec<usize>> {
        let differs = |&value: &usize| match self.relative[value] {
            true => self.number(reading, value) != self.number(&self.reading, value),
            false => reading.values[value].text != self.reading.values[value].text,
        };
        reading
            .frame()
            .eq(self.reading.frame())
            .then(|| (0..self.relative.len()).filter(differs).collect())
    }

    /// The flips that change this value and nothing but values.
    pub fn flips_of(&self, value: usize) -> impl Iterator<Item = (u8, &Reading)> {
        self.readable_flips().filter(move |(_, reading)| {
            reading.pieces == self.reading.pieces
                && self
                    .changed_values(reading)
                    .is_some_and(|changed| changed.contains(&value))
        })
    }

    /// The flips that nvdisasm does not refuse.
    pub fn readable_flips(&self) -> impl Iterator<Item = (u8, &Reading)> {
        self.flips
            .iter()
            .filter_map(|(&position, reading)| Some((position, reading.as_ref()?)))
    }

    /// Flips that bring back a vanished operand or leave an alias: several give one text with different values.
    fn reveals(&self) -> Vec<u128> {
        let mut groups: BTreeMap<&[Piece], Vec<(u8, &Reading)>> = BTreeMap::new();
        for (position, reading) in self
            .readable_flips()
            .filter(|(_, reading)| reading.pieces != self.reading.pieces && reading.flaws() == 0)
        {
            groups
                .entry(&reading.pieces)
                .or_default()
                .push((position, reading));
        }
        let numbers = |reading: &Reading| {
            reading
                .values
                .iter()
                .map(|value| (value.number, value.text.clone()))
                .collect::<Vec<_>>()
        };
        let reveal = |mut group: Vec<(u8, &Reading)>| {
            group.sort_by_cached_key(|(_, reading)| numbers(reading));
            group.dedup_by_key(|(_, reading)| numbers(reading));
            let (now, then) = (self.reading.values.len(), group[0].1.values.len());
            ((then > now && group.len() >= 2) || (then == now && group.len() >= ALIAS_FLIPS))
                .then(|| bit(group[0].0))
        };
        groups.into_values().filter_map(reveal).collect()
    }

    /// For each value that is near a special one, the flips that make it ordinary.
    fn ordinary_values(&self, keep_signs: bool) -> Vec<u128> {
        let flips_for = |index: usize| {
            let value = &self.reading.values[index];
            let piece = &self.reading.pieces[value.piece];
            if matches!(
                piece,
                Piece::Register(File::Predicate | File::UniformPredicate)
            ) {
                let lowest = self
                    .flips_of(index)
                    .min_by_key(|(_, reading)| reading.values[index].number);
                return lowest
                    .filter(|_| value.number.count_ones() > 1)
                    .map(|(position, _)| bit(position));
            }
            let field = Field::of(self.flips_of(index).map(|(position, _)| position))?;
            let (width, ones) = (field.width(), field.get(self.word).count_ones());
            let ordinary = match width {
                0..=2 => return None,
                3 => 2,
                4..=8 => ORDINARY,
                _ => {
                    let sign = 1 << (width - 1);
                    ORDINARY & !sign
                        | if keep_signs {
                            field.get(self.word) & sign
                        } else {
                            0
                        }
                }
            };
            let fewest = match width {
                3 => 1,
                4..=8 => 2,
                _ => 3,
            };
            let is_ordinary = *piece != Piece::Float && (fewest..=width - 2).contains(&ones);
            (!is_ordinary).then(|| field.set(self.word, ordinary) ^ self.word)
        };
        (0..self.relative.len())
            .filter_map(flips_for)
            .filter(|&flips| flips != 0)
            .collect()
    }

    /// Flips that put bars around an operand. With them in place, other pieces show which side they are on.
    fn bars(&self) -> Vec<u128> {
        let adds_bars = |reading: &Reading| {
            reading.pieces.len() == self.reading.pieces.len() + 2
                && unbarred(reading) == unbarred(&self.reading)
        };
        self.readable_flips()
            .filter(|(_, reading)| adds_bars(reading))
            .map(|(position, _)| bit(position))
            .collect()
    }
}

/// The pieces but for the bars of absolute values.
pub fn unbarred(reading: &Reading) -> Vec<&Piece> {
    reading
        .pieces
        .iter()
        .filter(|piece| piece.text() != "|")
        .collect()
}
