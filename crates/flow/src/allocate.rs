//! Gives variables registers of one file. Nothing is spilled or copied.

use std::cmp::Reverse;
use std::ops::Range;

use crate::{Lists, LiveRange};

/// Values that need neighbouring registers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable<'r> {
    /// Where each of them is live.
    pub parts: &'r [LiveRange],
    /// The first register's number, divided by this, must leave `remainder`.
    pub alignment: usize,
    /// See `alignment`.
    pub remainder: usize,
}

/// A register that an instruction reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// This register.
    Fixed(usize),
    /// A variable, and which of its parts.
    Part(usize, usize),
}

/// What is to be allocated in one register file.
#[derive(Clone, Debug, Default)]
pub struct Allocation<'r> {
    /// For each register that may be given out, where it is already taken, in any order.
    pub taken: Vec<LiveRange>,
    /// The variables.
    pub variables: Vec<Variable<'r>>,
    /// The number of banks. A register's bank is its number modulo this.
    pub banks: usize,
    /// How many operands one bank can give an instruction at once.
    pub ports: usize,
    /// Groups of one operand more than `ports`, end to end. A group costs time if all of it is in one bank.
    pub read_together: Vec<Operand>,
}

/// A bit for each point at which one register is taken, as far as there are any.
#[derive(Default)]
struct Taken(Vec<u64>);

/// The bits of `points` in each word that has some.
#[inline]
fn words(points: &Range<usize>) -> impl Iterator<Item = (usize, u64)> + use<> {
    let Range { start, end } = *points;
    let below = |point: usize, word: usize| match point.saturating_sub(64 * word) {
        count @ ..64 => (1u64 << count) - 1,
        _ => u64::MAX,
    };
    (start / 64..end.div_ceil(64)).map(move |word| (word, below(end, word) & !below(start, word)))
}

impl Taken {
    #[inline]
    fn is_free(&self, range: &LiveRange) -> bool {
        range.iter().all(|points| {
            words(points).all(|(word, bits)| self.0.get(word).is_none_or(|taken| taken & bits == 0))
        })
    }

    fn take(&mut self, range: &LiveRange) {
        for (word, bits) in range.iter().flat_map(words) {
            if self.0.len() <= word {
                self.0.resize(word + 1, 0);
            }
            self.0[word] |= bits;
        }
    }
}

impl Allocation<'_> {
    /// The first register of each variable, or a variable for which there is no room.
    pub fn solve(&self) -> Result<Vec<usize>, usize> {
        let start = |variable: &Variable| {
            variable
                .parts
                .iter()
                .filter_map(|part| part.first())
                .map(|points| points.start)
                .min()
        };
        let mut order: Vec<usize> = (0..self.variables.len()).collect();
        // Wide variables are the hardest to fit. Among equals, the order of the code is best for
        // ranges that have no holes.
        order.sort_by_cached_key(|&index| {
            (
                Reverse(self.variables[index].parts.len()),
                start(&self.variables[index]),
            )
        });
        self.place(&order, true)
            .or_else(|_| self.place(&order, false))
            .or_else(|_| {
                order.sort_by_cached_key(|&index| {
                    let parts = self.variables[index].parts;
                    (
                        Reverse(parts.len()),
                        Reverse(
                            parts
                                .iter()
                                .flatten()
                                .map(ExactSizeIterator::len)
                                .sum::<usize>(),
                        ),
                    )
                });
                self.place(&order, false)
            })
    }

    fn place(&self, order: &[usize], mind_banks: bool) -> Result<Vec<usize>, usize> {
        let taken = |range| {
            let mut register = Taken::default();
            register.take(range);
            register
        };
        let mut registers: Vec<_> = self.taken.iter().map(taken).collect();
        let mut members = Vec::new();
        if mind_banks && self.banks > 1 {
            for group in self.read_together.chunks(self.ports + 1) {
                for operand in group {
                    if let Operand::Part(variable, _) = *operand {
                        members.push((variable, group));
                    }
                }
            }
        }
        let groups = Lists::new(self.variables.len(), members.iter().copied());
        let mut places = vec![None; self.variables.len()];
        let mut costs = vec![0; self.banks.max(1)];
        for &index in order {
            let Variable {
                parts,
                alignment,
                remainder,
            } = &self.variables[index];
            for (bank, cost) in costs.iter_mut().enumerate() {
                places[index] = Some(bank);
                let each = groups.of(index).iter();
                *cost = each.map(|group| self.cost(group, &places)).sum::<usize>();
            }
            let firsts =
                (*remainder..(registers.len() + 1).saturating_sub(parts.len())).step_by(*alignment);
            let cost = |first: usize| costs[first % costs.len()];
            let fits = |first: &usize| {
                parts
                    .iter()
                    .zip(&registers[*first..])
                    .all(|(part, register)| register.is_free(part))
            };
            let least = firsts.clone().take(costs.len()).map(cost).min();
            let cheapest = firsts
                .clone()
                .filter(|&first| Some(cost(first)) == least)
                .find(fits);
            let first = cheapest
                .or_else(|| firsts.clone().find(fits))
                .ok_or(index)?;
            for (part, register) in parts.iter().zip(&mut registers[first..]) {
                register.take(part);
            }
            places[index] = Some(first);
        }
        Ok(places.into_iter().flatten().collect())
    }

    /// High if all of `group` are in one bank, and low if they may yet come to be.
    fn cost(&self, group: &[Operand], places: &[Option<usize>]) -> usize {
        const CERTAIN: usize = 4;
        let (mut placed, mut shared) = (0, None);
        for operand in group {
            let register = match *operand {
                Operand::Fixed(register) => register,
                Operand::Part(variable, part) => match places[variable] {
                    Some(first) => first + part,
                    None => continue,
                },
            };
            let bank = register % self.banks;
            if shared.replace(bank).is_some_and(|other| other != bank) {
                return 0;
            }
            placed += 1;
        }
        if placed == group.len() {
            CERTAIN
        } else {
            usize::from(placed > 1)
        }
    }
}
