//! Gives named registers their numbers.

mod ranges;
mod shortage;

use std::ops::Range;

use gpuasm_flow::{Allocation, LiveRange, Variable};
use gpuasm_sass::{File, Instruction, Register};
use smallvec::SmallVec;

use crate::machine::Machine;
use crate::registers::{Operand, is_scratch, push_operands};
use crate::summary::{Action, SLOTS, Summary, register, slots_of};
use crate::{Binding, Kernel, NamedRegister};

/// The slot of R1.
const STACK_POINTER: usize = 1;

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
    machine: &'static Machine,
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
            .filter(|&file| allocator.has_names(file))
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
        let Allocator {
            firsts,
            operands,
            starts,
            ..
        } = allocator;
        for (at, instruction) in self.code.iter_mut().enumerate() {
            let Some(instruction) = instruction else {
                continue;
            };
            let own = &operands[starts[at]..starts[at + 1]];
            let own = || own.iter().filter(|operand| operand.first >= SLOTS);
            let unfit =
                |operand: &&Operand| renumbered(*instruction, [*operand], &numbers).is_none();
            if let Some(changed) = renumbered(*instruction, own(), &numbers) {
                *instruction = changed;
            } else if let Some(operand) = own().find(unfit).or(own().next()) {
                let NamedRegister { name, file, .. } = owner(named, &firsts, operand.first);
                let (file, index) = (*file, numbers[operand.first]);
                return Err(AllocationError {
                    at,
                    message: format!(
                        "`{name}` was given {}, which {} cannot have there",
                        Register { file, index },
                        instruction.mnemonic()
                    ),
                    help: "write a fixed register".into(),
                });
            }
        }
        Ok(())
    }
}

/// `instruction` with the numbers of their units in `operands`.
fn renumbered<'o>(
    mut instruction: Instruction,
    operands: impl IntoIterator<Item = &'o Operand>,
    numbers: &[u8],
) -> Option<Instruction> {
    let mut changes = SmallVec::<[_; 8]>::new();
    for operand in operands {
        let index = numbers[operand.first];
        if let Some(id) = operand.id {
            changes.push((id, index));
        } else {
            let mut guard = instruction.guard()?;
            guard.register.index = index;
            instruction = instruction.with_guard(Some(guard))?;
        }
    }
    instruction.with_registers(&changes)
}

/// The named register that `unit` is a part of.
fn owner<'n>(named: &'n [NamedRegister], firsts: &[usize], unit: usize) -> &'n NamedRegister {
    &named[firsts.partition_point(|&first| first <= unit) - 1]
}

impl<'a> Allocator<'a> {
    fn new(
        kernel: &'a Kernel,
        named: &'a [NamedRegister],
        mut bindings: &[(usize, Binding)],
    ) -> Result<Self, AllocationError> {
        let mut firsts = vec![SLOTS];
        for (index, named) in named.iter().enumerate() {
            firsts.push(firsts[index] + usize::from(named.count));
        }
        let (mut operands, mut starts) = (Vec::with_capacity(4 * kernel.code.len()), vec![0]);
        let summary = Summary::without_uses(kernel);
        for (at, op) in summary.ops.iter().enumerate() {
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
                op,
                own,
                |binding| {
                    firsts[named.len().min(binding.register as usize)] + usize::from(binding.part)
                },
                &mut operands,
            );
            for (_, binding) in own {
                let operand = operands[starts[at]..]
                    .iter()
                    .find(|operand| operand.place == binding.place);
                let fits = |named: &&NamedRegister| {
                    operand.is_none_or(|operand| operand.file == named.file)
                };
                let Some(NamedRegister { name, count, .. }) =
                    named.get(binding.register as usize).filter(fits)
                else {
                    return Err(AllocationError {
                        at,
                        message: "this is bound to no named register of its file".into(),
                        help: "use a register that this function declares".into(),
                    });
                };
                let width = operand.map_or(1, |operand| usize::from(operand.count));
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
            machine: Machine::of(kernel.target),
            summary,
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
        owner(self.named, &self.firsts, unit)
    }

    fn has_names(&self, file: File) -> bool {
        self.named.iter().any(|named| named.file == file)
    }

    /// The units of the named registers of `file`.
    fn named_units(&self, file: File) -> impl Iterator<Item = usize> + Clone {
        let each = self.named.iter().zip(self.firsts.windows(2));
        each.filter(move |(named, _)| named.file == file)
            .flat_map(|(_, ends)| ends[0]..ends[1])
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
        for unit in self
            .named_units(file)
            .filter(|&unit| !ranges[unit].is_empty())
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
                    Register::alignment(operand.count).into()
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

    /// The slots of the registers of `file` that the code can name.
    fn slots(&self, file: File) -> impl Iterator<Item = usize> + Clone + use<> {
        let budgets = self.summary.ops.iter().filter_map(|op| {
            if let Action::SetBudget(count) = op.action {
                count
            } else {
                None
            }
        });
        let size = match file {
            File::General => {
                let count = budgets
                    .map(u32::from)
                    .chain(self.kernel.registers)
                    .max()
                    .unwrap_or(u32::MAX);
                count
                    .min(self.machine.max_registers)
                    .saturating_sub(self.machine.hidden_registers) as usize
            }
            File::Uniform => 63,
            File::Predicate | File::UniformPredicate => 7,
            File::Barrier => 16,
        };
        slots_of(file).take(size)
    }

    fn is_available(&self, slot: usize) -> bool {
        let register = register(slot as u16);
        // ptxas leaves UR0 to UR3 alone.
        let is_reserved =
            slot == STACK_POINTER || register.file == File::Uniform && register.index < 4;
        !is_reserved && (self.kernel.is_entry || is_scratch(register))
    }

    fn problem<'r>(&self, file: File, groups: &[Group], ranges: &'r [LiveRange]) -> Allocation<'r> {
        let mut taken: Vec<_> = self
            .slots(file)
            .map(|slot| {
                if self.is_available(slot) {
                    ranges[slot].clone()
                } else {
                    std::iter::once(0..2 * self.summary.ops.len()).collect()
                }
            })
            .collect();
        let mut read_together = Vec::new();
        if file == File::General {
            for (stretch, budget) in crate::check::budgets(self.kernel, &self.summary) {
                let named = budget.saturating_sub(self.machine.hidden_registers);
                for range in taken.iter_mut().skip(named as usize) {
                    range.push(2 * stretch.start..2 * stretch.end);
                }
            }
            read_together = self.read_together(groups);
        }
        let variables = groups.iter().map(|group| Variable {
            parts: &ranges[group.units.clone()],
            alignment: group.alignment,
            remainder: group.remainder,
        });
        Allocation {
            taken,
            variables: variables.collect(),
            banks: self.machine.banks,
            ports: self.machine.ports,
            read_together,
        }
    }

    /// The sources that one bank cannot give at once.
    fn read_together(&self, groups: &[Group]) -> Vec<gpuasm_flow::Operand> {
        let mut operands: Vec<_> = (0..self.units()).map(gpuasm_flow::Operand::Fixed).collect();
        for (index, group) in groups.iter().enumerate() {
            for (part, unit) in group.units.clone().enumerate() {
                operands[unit] = gpuasm_flow::Operand::Part(index, part);
            }
        }
        let (mut together, mut sources) = (Vec::new(), Vec::new());
        for at in 0..self.summary.ops.len() {
            sources.clear();
            for operand in self.operands(at) {
                let is_source = operand.read && operand.file == File::General && operand.count == 1;
                if is_source && !sources.contains(&operands[operand.first]) {
                    sources.push(operands[operand.first]);
                }
            }
            match (self.machine.ports, &sources[..]) {
                (1, &[one, two]) => together.extend([one, two]),
                (1, &[one, two, three, ..]) => together.extend([one, two, two, three, three, one]),
                (_, &[one, two, three, ..]) => together.extend([one, two, three]),
                _ => {}
            }
        }
        together
    }
}
