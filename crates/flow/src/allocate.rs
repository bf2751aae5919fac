//! Gives variables registers of one file. Nothing is spilled or copied.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::LiveRange;

/// Values that need neighbouring registers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Where each of them is live.
    pub parts: Vec<LiveRange>,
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
pub struct Allocation {
    /// For each register that may be given out, where it is already taken.
    pub taken: Vec<LiveRange>,
    /// The variables.
    pub variables: Vec<Variable>,
    /// The number of banks. A register's bank is its number modulo this.
    pub banks: usize,
    /// Operands that are read together, and cost time if all are in one bank.
    pub read_together: Vec<Vec<Operand>>,
}

/// The points at which one register is taken: the end of each stretch, by its start.
#[derive(Clone, Default)]
struct Taken(BTreeMap<usize, usize>);

impl Taken {
    fn is_free(&self, range: &LiveRange) -> bool {
        range.iter().all(|points| {
            self.0
                .range(..points.end)
                .next_back()
                .is_none_or(|(_, &end)| end <= points.start)
        })
    }

    fn take(&mut self, range: &LiveRange) {
        self.0
            .extend(range.iter().map(|points| (points.start, points.end)));
    }
}

impl Allocation {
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
                    let parts = &self.variables[index].parts;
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
        let mut registers = vec![Taken::default(); self.taken.len()];
        for (register, range) in registers.iter_mut().zip(&self.taken) {
            register.take(range);
        }
        let mut groups = vec![Vec::new(); self.variables.len()];
        for group in self
            .read_together
            .iter()
            .filter(|_| mind_banks && self.banks > 1)
        {
            for operand in group {
                if let Operand::Part(variable, _) = *operand {
                    groups[variable].push(&group[..]);
                }
            }
        }
        let mut places = vec![None; self.variables.len()];
        for &index in order {
            let Variable {
                parts,
                alignment,
                remainder,
            } = &self.variables[index];
            let costs: Vec<usize> = (0..self.banks.max(1))
                .map(|bank| {
                    places[index] = Some(bank);
                    groups[index]
                        .iter()
                        .map(|group| self.cost(group, &places))
                        .sum()
                })
                .collect();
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
        let mut banks = group.iter().filter_map(|operand| match *operand {
            Operand::Fixed(register) => Some(register % self.banks),
            Operand::Part(variable, part) => Some((places[variable]? + part) % self.banks),
        });
        let (placed, first) = (banks.clone().count(), banks.next());
        match placed {
            _ if banks.any(|bank| Some(bank) != first) => 0,
            _ if placed == group.len() => CERTAIN,
            _ => usize::from(placed > 1),
        }
    }
}
