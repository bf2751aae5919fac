//! Gives named registers their numbers.

use std::ops::Range;

use gpuasm_flow::{Access, Allocation, LiveRange, Variable, live_ranges, pressure};
use gpuasm_sass::{File, Guard, Register};

use crate::registers::{
    Accesses, BANKS, HIDDEN_REGISTERS, MAX_REGISTERS, Operand, is_scratch, push_operands,
};
use crate::summary::{Action, SLOTS, Summary, register, slots_of};
use crate::{Binding, Kernel, NamedRegister, Place};

/// The slot of R1.
const STACK_POINTER: usize = 1;
/// The names that an error lists.
const LISTED_NAMES: usize = 12;

/// Why named registers cannot be allocated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllocationError {
    /// The position of the instruction at fault, or of that where most registers are live.
    pub at: usize,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub help: String,
}

struct Allocator<'a> {
    kernel: &'a Kernel,
    summary: Summary,
    named: &'a [NamedRegister],
    /// The first unit of each named register, and then the number of units.
    firsts: Vec<usize>,
    operands: Vec<Operand>,
    /// Where the operands of each instruction start, and then their number.
    starts: Vec<usize>,
}

/// Named units that operands tie together.
struct Group {
    units: Range<usize>,
    alignment: usize,
    remainder: usize,
}

impl Kernel {
    /// Replaces the stand-ins by registers, within the declared count if there is one.
    ///
    /// `bindings` are in the order of their positions. `open` is as for [`schedule`](Self::schedule).
    pub fn allocate(
        &mut self,
        named: &[NamedRegister],
        bindings: &[(usize, Binding)],
        open: &[bool],
    ) -> Result<(), AllocationError> {
        let allocator = Allocator::new(self, named, bindings)?;
        let ranges = allocator.ranges();
        let cautious = allocator.cautious(&ranges, open);
        let mut numbers = vec![0; ranges.len()];
        for file in File::ALL
            .into_iter()
            .filter(|&file| named.iter().any(|named| named.file == file))
        {
            let groups = allocator.groups(file, &ranges)?;
            let solve = |ranges| allocator.problem(file, &groups, ranges).solve();
            let firsts = cautious
                .as_deref()
                .and_then(|cautious| solve(cautious).ok())
                .map_or_else(|| solve(&ranges), Ok);
            let firsts = firsts
                .map_err(|group| allocator.out_of_registers(file, &groups[group], &ranges))?;
            for (group, first) in groups.iter().zip(firsts) {
                group
                    .units
                    .clone()
                    .zip(first..)
                    .for_each(|(unit, number)| numbers[unit] = number as u8);
            }
        }
        let firsts = allocator.firsts;
        for &(at, binding) in bindings {
            let Some(instruction) = self.code[at] else {
                continue;
            };
            let index = numbers[firsts[binding.register as usize] + usize::from(binding.part)];
            let changed = match binding.place {
                Place::Guard => instruction.with_guard(instruction.guard().map(|guard| Guard {
                    register: Register {
                        index,
                        ..guard.register
                    },
                    ..guard
                })),
                Place::Operand(position) => instruction
                    .registers()
                    .find(|used| used.position == position)
                    .and_then(|used| instruction.with_register(&used, index)),
            };
            let NamedRegister { name, file, .. } = &named[binding.register as usize];
            self.code[at] = Some(changed.ok_or_else(|| AllocationError {
                at,
                message: format!(
                    "`{name}` was given {}, which {} cannot have there",
                    Register { file: *file, index },
                    instruction.mnemonic()
                ),
                help: "write a fixed register".into(),
            })?);
        }
        Ok(())
    }
}

impl<'a> Allocator<'a> {
    fn new(
        kernel: &'a Kernel,
        named: &'a [NamedRegister],
        mut bindings: &[(usize, Binding)],
    ) -> Result<Self, AllocationError> {
        let mut firsts = vec![SLOTS];
        firsts.extend(named.iter().scan(SLOTS, |end, named| {
            Some(*end + usize::from(named.count)).inspect(|&next| *end = next)
        }));
        let (mut operands, mut starts) = (Vec::with_capacity(4 * kernel.code.len()), vec![0]);
        for at in 0..kernel.code.len() {
            let own;
            (own, bindings) = bindings.split_at(
                bindings
                    .iter()
                    .take_while(|binding| binding.0 == at)
                    .count(),
            );
            push_operands(
                kernel,
                at,
                own,
                |binding| firsts[binding.register as usize] + usize::from(binding.part),
                &mut operands,
            );
            for (_, binding) in own {
                let NamedRegister { name, count, .. } = &named[binding.register as usize];
                let width = operands[starts[at]..]
                    .iter()
                    .find(|operand| operand.place == binding.place)
                    .map_or(1, |operand| operand.count);
                let end = usize::from(binding.part) + width;
                if end > usize::from(*count) {
                    let left = count.saturating_sub(binding.part);
                    let message = format!(
                        "this operand of {} is {width} registers wide, but `{name}` has {left} from there on",
                        kernel.mnemonic(at)
                    );
                    return Err(AllocationError {
                        at,
                        message,
                        help: format!("declare `{name}` with {end} registers"),
                    });
                }
            }
            starts.push(operands.len());
        }
        Ok(Self {
            kernel,
            summary: Summary::new(kernel),
            named,
            firsts,
            operands,
            starts,
        })
    }

    fn operands(&self, at: usize) -> &[Operand] {
        &self.operands[self.starts[at]..self.starts[at + 1]]
    }

    fn units(&self) -> usize {
        self.firsts[self.named.len()]
    }

    fn name(&self, unit: usize) -> &NamedRegister {
        &self.named[self.firsts.partition_point(|&first| first <= unit) - 1]
    }

    fn ranges(&self) -> Vec<LiveRange> {
        let mut accesses = Accesses::new(self.units());
        let mut written: Vec<usize> = self
            .operands
            .iter()
            .filter(|operand| operand.written && operand.first < SLOTS)
            .flat_map(Operand::units)
            .collect();
        written.sort_unstable();
        written.dedup();
        if !self.kernel.is_entry {
            accesses.of[..SLOTS].iter_mut().for_each(|accesses| {
                accesses.push(Access {
                    point: 0,
                    ..Access::write(0)
                })
            });
        }
        // Points at which a unit takes room although it holds nothing that will be read.
        let mut reserved = vec![LiveRange::new(); self.units()];
        for (at, op) in self.summary.ops.iter().enumerate() {
            // Code that is not known may read any fixed register that this code writes, and a function's arguments.
            if self.summary.leaves(at) {
                let arguments = (4..16)
                    .chain(20..22)
                    .filter(|_| !self.kernel.is_entry && op.action == Action::Foreign);
                written
                    .iter()
                    .copied()
                    .chain(arguments)
                    .for_each(|unit| accesses.of[unit].push(Access::read(at)));
            }
            accesses.add(self.kernel, at, self.operands(at));
            if self.kernel.mnemonic(at) == "CALL" && op.action == Action::Foreign {
                (0..SLOTS)
                    .filter(|&slot| is_scratch(register(slot as u16)))
                    .for_each(|slot| reserved[slot].push(2 * at + 1..2 * at + 2));
            }
            // An instruction that takes several steps may write before it has read all.
            let is_early = |operand: &&Operand| {
                operand.written && (op.class.class().matrix || op.variable && operand.count > 1)
            };
            for unit in self
                .operands(at)
                .iter()
                .filter(is_early)
                .flat_map(Operand::units)
            {
                reserved[unit].push(2 * at..2 * at + 1);
            }
        }
        // A warpgroup instruction uses its registers until a wait.
        let (mut last_wait, mut earliest) = (0, None);
        for (at, op) in self.summary.ops.iter().enumerate().rev() {
            match op.action {
                Action::Depbar {
                    scoreboard: Some(crate::summary::GROUP_SCOREBOARD),
                    ..
                } => last_wait = last_wait.max(at),
                Action::Gmma { .. } => {
                    let graph = &self.summary.graph;
                    let earliest = earliest.get_or_insert_with(|| graph.earliest_reached());
                    let start = graph
                        .successors(graph.block_at(at))
                        .iter()
                        .map(|edge| graph.range(earliest[edge.to]).start)
                        .fold(at, usize::min);
                    for unit in self
                        .operands(at)
                        .iter()
                        .filter(|operand| operand.file == File::General)
                        .flat_map(Operand::units)
                    {
                        reserved[unit].push(2 * start..2 * last_wait.max(at) + 2);
                    }
                }
                _ => {}
            }
        }
        live_ranges(&self.summary.graph, &accesses.of)
            .into_iter()
            .zip(reserved)
            .map(|(live, reserved)| union(live, reserved))
            .collect()
    }

    /// Longer ranges, to be tried first where a register that is no longer live may yet be in use:
    /// written control codes cannot wait for a late access, and threads that have diverged share
    /// their uniform registers.
    fn cautious(&self, ranges: &[LiveRange], open: &[bool]) -> Option<Vec<LiveRange>> {
        let has_written_codes = open.contains(&false);
        let diverges = self.summary.transfers.iter().any(|transfer| {
            let is_exit = transfer.kind == gpuasm_flow::TransferKind::Stop;
            !is_exit
                && self
                    .operands(transfer.at)
                    .iter()
                    .any(|operand| matches!(operand.file, File::Predicate | File::General))
        });
        let mut cautious = None;
        for (at, op) in self.summary.ops.iter().enumerate() {
            let is_kept = |operand: &&Operand| {
                has_written_codes && op.variable && operand.place != Place::Guard
                    || diverges
                        && matches!(
                            operand.file,
                            File::Uniform | File::UniformPredicate | File::Barrier
                        )
            };
            for unit in self
                .operands(at)
                .iter()
                .filter(is_kept)
                .flat_map(Operand::units)
            {
                let whole = &mut cautious.get_or_insert_with(|| ranges.to_vec())[unit];
                whole.clear();
                whole.push(0..2 * self.summary.ops.len());
            }
        }
        cautious
    }

    fn groups(&self, file: File, ranges: &[LiveRange]) -> Result<Vec<Group>, AllocationError> {
        let mut ends: Vec<usize> = (1..=self.units()).collect();
        for operand in self
            .operands
            .iter()
            .filter(|operand| operand.first >= SLOTS)
        {
            ends[operand.first] = ends[operand.first].max(operand.units().end);
        }
        let mut groups: Vec<Group> = Vec::new();
        for unit in (SLOTS..self.units())
            .filter(|&unit| !ranges[unit].is_empty() && self.name(unit).file == file)
        {
            match groups
                .last_mut()
                .filter(|group| group.units.contains(&unit))
            {
                Some(group) => group.units.end = group.units.end.max(ends[unit]),
                None => groups.push(Group {
                    units: unit..ends[unit],
                    alignment: 1,
                    remainder: 0,
                }),
            }
        }
        for at in 0..self.summary.ops.len() {
            for operand in self.operands(at).iter().filter(|operand| {
                operand.first >= SLOTS && operand.file == file && operand.count > 1
            }) {
                let index = groups.partition_point(|group| group.units.end <= operand.first);
                let group = &mut groups[index];
                // ptxas starts the accumulators of warpgroup instructions at multiples of 8.
                let is_accumulator = operand.written
                    && file == File::General
                    && matches!(self.summary.ops[at].action, Action::Gmma { .. });
                let alignment = if is_accumulator {
                    8
                } else {
                    Register::alignment(operand.count as u8).into()
                };
                let remainder =
                    (alignment - (operand.first - group.units.start) % alignment) % alignment;
                if remainder % group.alignment.min(alignment)
                    != group.remainder % group.alignment.min(alignment)
                {
                    let message = format!(
                        "`{}` cannot be aligned for this operand and for its other uses",
                        self.name(operand.first).name
                    );
                    return Err(AllocationError {
                        at,
                        message,
                        help: format!(
                            "start the operand at a part whose number is a multiple of {alignment}"
                        ),
                    });
                }
                if alignment > group.alignment {
                    (group.alignment, group.remainder) = (alignment, remainder);
                }
            }
        }
        Ok(groups)
    }

    /// The number of registers of `file` that the code can name.
    fn size(&self, file: File) -> usize {
        let budgets = self.summary.ops.iter().filter_map(|op| {
            if let Action::SetBudget(count) = op.action {
                count
            } else {
                None
            }
        });
        match file {
            File::General => {
                let count = budgets
                    .map(u32::from)
                    .chain(self.kernel.registers)
                    .max()
                    .unwrap_or(MAX_REGISTERS);
                count.min(MAX_REGISTERS).saturating_sub(HIDDEN_REGISTERS) as usize
            }
            File::Uniform => 63,
            File::Predicate | File::UniformPredicate => 7,
            File::Barrier => 16,
        }
    }

    fn is_available(&self, slot: usize) -> bool {
        let register = register(slot as u16);
        // ptxas leaves UR0 to UR3 alone.
        let is_reserved =
            slot == STACK_POINTER || register.file == File::Uniform && register.index < 4;
        !is_reserved && (self.kernel.is_entry || is_scratch(register))
    }

    fn problem(&self, file: File, groups: &[Group], ranges: &[LiveRange]) -> Allocation {
        let slots = slots_of(file).take(self.size(file));
        let mut taken: Vec<_> = slots
            .map(|slot| {
                if self.is_available(slot) {
                    ranges[slot].clone()
                } else {
                    std::iter::once(0..usize::MAX).collect()
                }
            })
            .collect();
        if file == File::General {
            for (stretch, budget) in crate::check::budgets(self.kernel, &self.summary) {
                for range in taken
                    .iter_mut()
                    .skip(budget.saturating_sub(HIDDEN_REGISTERS) as usize)
                {
                    range.push(2 * stretch.start..2 * stretch.end);
                }
            }
            taken = taken
                .into_iter()
                .map(|range| union(range, Vec::new()))
                .collect();
        }
        let variables = groups.iter().map(|group| Variable {
            parts: ranges[group.units.clone()].to_vec(),
            alignment: group.alignment,
            remainder: group.remainder,
        });
        let operand = |unit: usize| match groups.partition_point(|group| group.units.end <= unit) {
            _ if unit < SLOTS => gpuasm_flow::Operand::Fixed(unit),
            group => gpuasm_flow::Operand::Part(group, unit - groups[group].units.start),
        };
        let read_together = (0..self.summary.ops.len())
            .filter(|_| file == File::General)
            .filter_map(|at| {
                let mut sources = self
                    .operands(at)
                    .iter()
                    .filter(|operand| operand.read && operand.file == file && operand.count == 1)
                    .map(|operand| operand.first);
                let [one, two, three] = [sources.next()?, sources.next()?, sources.next()?];
                (one != two && two != three && one != three)
                    .then(|| [one, two, three].map(operand).to_vec())
            });
        Allocation {
            taken,
            variables: variables.collect(),
            banks: BANKS,
            read_together: read_together.collect(),
        }
    }

    fn out_of_registers(&self, file: File, group: &Group, ranges: &[LiveRange]) -> AllocationError {
        let fixed = slots_of(file)
            .take(self.size(file))
            .filter(|&slot| self.is_available(slot));
        let named = (SLOTS..self.units()).filter(|&unit| self.name(unit).file == file);
        let live = pressure(
            self.summary.ops.len(),
            fixed.clone().chain(named.clone()).map(|unit| &ranges[unit]),
        );
        let is_live = |unit: usize, at: usize| {
            let range = &ranges[unit];
            range
                .get(range.partition_point(|points| points.end <= 2 * at))
                .is_some_and(|points| points.start <= 2 * at + 1)
        };
        let available = fixed.count();
        let candidates = (0..live.len()).rev().filter(|&at| {
            live[at] > available || group.units.clone().any(|unit| is_live(unit, at))
        });
        let at = candidates.max_by_key(|&at| live[at]).unwrap_or(0);
        let mut names: Vec<_> = named
            .filter(|&unit| is_live(unit, at))
            .map(|unit| format!("`{}`", self.name(unit).name))
            .collect();
        names.dedup();
        if names.len() > LISTED_NAMES {
            let more = format!("and {} more", names.split_off(LISTED_NAMES).len());
            names.push(more);
        }
        let kind = [
            "registers",
            "uniform registers",
            "predicates",
            "uniform predicates",
            "convergence barriers",
        ][file as usize];
        let message = match live[at] {
            peak if peak > available => {
                format!("out of {kind}: {peak} are live here, and there are {available}")
            }
            peak => format!(
                "out of {kind}: {peak} of {available} are live here, and `{}` fits nowhere among them",
                self.name(group.units.start).name
            ),
        };
        AllocationError {
            at,
            message,
            help: format!(
                "nothing is spilled, so keep fewer values at once; live here: {}",
                names.join(", ")
            ),
        }
    }
}

fn union(mut range: LiveRange, more: LiveRange) -> LiveRange {
    range.extend(more);
    range.sort_unstable_by_key(|points| points.start);
    range.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    range
}
