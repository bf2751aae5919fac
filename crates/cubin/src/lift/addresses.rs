//! Finds the code addresses that look like plain numbers: return addresses and jump tables.

use std::collections::BTreeSet;

use gpuasm_sass::{Instruction, NumberKind, OperandId, Register};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Lifter, instruction, offset_of};
use crate::format::{launch, words};
use crate::program::LabelName;
use crate::trace::{self, Moved, Paths, RETURN_ADDRESS};
use crate::{Label, Tag};

/// Labels every address in the code and its constants, or pins the function. `entries` are the
/// subroutines that have symbols.
pub(super) fn trace(lifter: &mut Lifter, entries: &[usize]) {
    let mut jumps = Vec::new();
    let mut transfers = Vec::new();
    for at in std::mem::take(&mut lifter.branches) {
        let Some(&branch) = lifter.instruction(at) else {
            continue;
        };
        let mnemonic = branch.mnemonic();
        if matches!(mnemonic, "BRX" | "BRXU" | "RET" | "CALL")
            && trace::sources(&branch).next().is_some()
        {
            // The register holds a distance from this base, and ptxas makes the start the base.
            match trace::relative_number(&branch) {
                Some(base) if offset_of(at) + trace::origin_of(base) + base.value == 0 => {
                    lifter.refer(at, base.id, Label::START)
                }
                _ => lifter.pin(|| {
                    format!(
                        "the {mnemonic} at {:#x} does not count from the start of the code",
                        offset_of(at)
                    )
                }),
            }
            transfers.push(at);
            continue;
        }
        match lifter.label_branch(at) {
            Some(target) if matches!(mnemonic, "BRA" | "CALL") => jumps.push((at, target)),
            Some(_) => {}
            None => lifter.pin(|| {
                format!(
                    "the {mnemonic} at {:#x} does not lead to an instruction of this function",
                    offset_of(at)
                )
            }),
        }
        if mnemonic == "CALL" {
            transfers.push(at);
        }
    }
    transfers.extend(lifter.special.iter().filter(|&&at| {
        lifter
            .instruction(at)
            .is_some_and(|special| special.mnemonic() != "EXIT")
    }));
    if transfers.is_empty() || lifter.pinned.is_some() {
        return;
    }

    let mut tracer = Tracer {
        entries: entries.iter().copied().collect(),
        ..Tracer::default()
    };
    for (at, tag) in &lifter.tags {
        match tag {
            Tag::Relocation(_) => drop(tracer.relocated.insert(*at)),
            Tag::Targets(targets) => {
                let offsets: Vec<_> = targets
                    .iter()
                    .filter_map(|label| lifter.function.labels[label.index()].origin)
                    .collect();
                jumps.extend(
                    offsets
                        .iter()
                        .filter_map(|&offset| Some((*at, lifter.position(offset.into())?))),
                );
                tracer.targets.insert(*at, offsets);
            }
            _ => {}
        }
    }
    tracer.constants = lifter
        .function
        .constants
        .iter()
        .flat_map(|data| words(&data.bytes))
        .collect();
    let code = |at| instruction(&lifter.code, at);
    let mut paths = Paths::new(&code, lifter.code.len());
    paths.starts.extend(entries);
    for &(from, to) in &jumps {
        paths.jumps.entry(to).or_default().push(from);
        // ptxas also uses `CALL` as a plain jump, to a place that has no symbol.
        if code(from).is_some_and(|call| call.mnemonic() == "CALL" && call.guard().is_none())
            && !entries.is_empty()
            && !tracer.entries.contains(&to)
        {
            paths.starts.insert(from + 1);
        }
    }
    tracer.undeclared_targets(&mut paths, &code, &transfers, lifter.code.len());
    let failed = tracer.run(&mut paths, &code, &transfers).err();
    if let Some(at) = failed {
        let mnemonic = code(at).map_or("", Instruction::mnemonic);
        return lifter.pin(|| {
            format!(
                "the addresses that the {mnemonic} at {:#x} uses could not be traced",
                offset_of(at)
            )
        });
    }
    tracer.apply(lifter);
}

type Code<'c> = dyn Fn(usize) -> Option<&'c Instruction> + 'c;

#[derive(Default)]
struct Tracer {
    entries: FxHashSet<usize>,
    relocated: FxHashSet<usize>,
    /// The offsets that each indirect branch is declared to go to.
    targets: FxHashMap<usize, Vec<u32>>,
    /// The words of the function's constant bank.
    constants: Vec<u32>,

    /// The instructions that hold an address, with the number that it is and its value.
    numbers: Vec<(usize, OperandId, i64)>,
    /// The words of the constant bank that are addresses.
    table_entries: Vec<usize>,
    /// The calls whose return address has been found.
    calls: FxHashSet<usize>,
    /// The `LEPC`s whose own address is among `numbers`.
    counters: FxHashSet<usize>,
    /// The `RET`s that add a distance to the address of a `LEPC`, those `LEPC`s, and that distance.
    returns: Vec<usize>,
    callers: FxHashSet<usize>,
    distance: Option<i64>,
}

impl Tracer {
    /// Fails with the position of the first instruction whose addresses cannot be traced.
    fn run(&mut self, paths: &mut Paths, code: &Code, transfers: &[usize]) -> Result<(), usize> {
        let transfers = || transfers.iter().filter_map(|&at| Some((at, code(at)?)));
        for (at, transfer) in transfers() {
            let (register, relative) = (
                trace::sources(transfer).next(),
                transfer.has_modifier("REL"),
            );
            let traced = match (transfer.mnemonic(), register) {
                ("RET", Some(register)) if relative => {
                    self.return_address(paths, code, at, register)
                }
                ("CALL", Some(register)) if relative => self
                    .function_table(paths, code, at, register)
                    .and_then(|()| self.return_address(paths, code, at, RETURN_ADDRESS)),
                ("RET", Some(register)) => self.return_past_counter(paths, code, at, register),
                ("CALL", _) if !relative => self.absolute_return_address(paths, code, at),
                ("BRX" | "BRXU", Some(register)) => self.jump_table(paths, code, at, register),
                ("RET" | "CALL" | "LEPC", _) => Some(()),
                ("JMP", None) if self.relocated.contains(&at) => Some(()),
                _ => None,
            };
            traced.ok_or(at)?;
        }
        for (at, transfer) in transfers() {
            match transfer.mnemonic() {
                "LEPC" if !self.counters.contains(&at) && !self.callers.contains(&at) => {
                    return Err(at);
                }
                "CALL" if transfer.has_modifier("REL") && !self.calls.contains(&at) => {
                    self.unused_return_address(paths, code, at)
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Finds the targets of indirect branches that the file does not declare: CUDA 11.8 lists only zeros for
    /// sm_90. A table reaches from the offset in its load to the next that any instruction names.
    fn undeclared_targets(
        &mut self,
        paths: &mut Paths,
        code: &Code,
        transfers: &[usize],
        length: usize,
    ) {
        let is_undeclared = |at: &usize| {
            code(*at).is_some_and(|branch| matches!(branch.mnemonic(), "BRX" | "BRXU"))
                && self.targets.get(at).is_none_or(Vec::is_empty)
        };
        let branches: Vec<_> = transfers.iter().copied().filter(is_undeclared).collect();
        if branches.is_empty() {
            return;
        }
        let offset_in_bank = |at: usize| {
            let instruction = code(at)?;
            trace::number(instruction, NumberKind::Bank)
                .filter(|bank| bank.value == launch::FUNCTION_BANK.into())?;
            Some(
                trace::number(instruction, NumberKind::ConstantOffset)
                    .map_or(0, |offset| offset.value as usize / 4),
            )
        };
        let starts: BTreeSet<_> = (0..length).filter_map(offset_in_bank).collect();
        for branch in branches {
            let register = code(branch).and_then(|branch| trace::sources(branch).next());
            let origins = register.and_then(|register| paths.origins(branch, register));
            let Some(&[load]) = origins.as_ref().map(|origins| &origins.definitions[..]) else {
                continue;
            };
            let Some(start) = offset_in_bank(load) else {
                continue;
            };
            let end = starts
                .range(start + 1..)
                .next()
                .copied()
                .unwrap_or(usize::MAX)
                .min(self.constants.len());
            let mut table = self.constants.get(start..end).unwrap_or_default();
            // A wider constant after the table may be aligned with zeros.
            while let [rest @ .., 0] = table {
                table = rest;
            }
            if table
                .iter()
                .all(|&offset| offset > 0 && offset % 16 == 0 && (offset as usize / 16) < length)
            {
                for &offset in table {
                    paths
                        .jumps
                        .entry(offset as usize / 16)
                        .or_default()
                        .push(branch);
                }
                self.targets.insert(branch, table.into());
            }
        }
    }

    /// Notes the number that instruction `at` moves, if `is_address` accepts its position.
    fn take_number(
        &mut self,
        code: &Code,
        at: usize,
        is_address: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let Moved::Number(number) = trace::moved(code(at)?)? else {
            return None;
        };
        let position = usize::try_from(number.value / offset_of(1))
            .ok()
            .filter(|&position| offset_of(position) == number.value && is_address(position))?;
        self.numbers.push((at, number.id, number.value));
        Some(position)
    }

    /// `register` holds, before `at`, the offset of the instruction after some call.
    fn return_address(
        &mut self,
        paths: &mut Paths,
        code: &Code,
        at: usize,
        register: Register,
    ) -> Option<()> {
        let origins = paths.origins(at, register)?;
        for &definition in &origins.definitions {
            self.take_number(code, definition, |position| follows_call(code, position))?;
        }
        self.calls.extend(origins.calls.into_iter().chain([at]));
        Some(())
    }

    /// `RET.ABS` with an offset adds it to the address of a `LEPC` before the call.
    fn return_past_counter(
        &mut self,
        paths: &mut Paths,
        code: &Code,
        at: usize,
        register: Register,
    ) -> Option<()> {
        let distance =
            trace::number(code(at)?, NumberKind::Integer).map_or(0, |number| number.value);
        if distance == 0 {
            return Some(());
        }
        let origins = paths
            .origins(at, register)
            .filter(|origins| !origins.from_entry)?;
        let steps = usize::try_from(distance / offset_of(1))
            .ok()
            .filter(|&steps| offset_of(steps) == *self.distance.get_or_insert(distance))?;
        for counter in origins.definitions {
            let is_bare = |counter: &Instruction| {
                counter.mnemonic() == "LEPC" && counter.branch_target(0).is_none()
            };
            (is_bare(code(counter)?) && follows_call(code, counter + steps))
                .then(|| self.callers.insert(counter))?;
        }
        self.calls.extend(origins.calls);
        self.returns.push(at);
        Some(())
    }

    /// A subroutine that never returns does not show which register holds its return address, so
    /// any that reaches the call with that value is taken for it.
    fn unused_return_address(&mut self, paths: &Paths, code: &Code, call: usize) {
        let calls_subroutine =
            code(call).and_then(|instruction| instruction.branch_target(offset_of(call) as u64));
        if !calls_subroutine.is_some_and(|target| {
            self.entries
                .contains(&((target as i64 / offset_of(1)) as usize))
        }) {
            return;
        }
        for at in (0..call)
            .rev()
            .take_while(|&at| !paths.jumps.contains_key(&(at + 1)) && !follows_call(code, at + 1))
        {
            if self
                .take_number(code, at, |position| position == call + 1)
                .is_some()
            {
                return;
            }
        }
    }

    /// The return address of `CALL.ABS` is relocated, or is that of `LEPC` with a target. Before
    /// sm_90 it may be the sum of a bare `LEPC` and the difference of two offsets.
    fn absolute_return_address(
        &mut self,
        paths: &mut Paths,
        code: &Code,
        call: usize,
    ) -> Option<()> {
        for sum in paths.origins(call, RETURN_ADDRESS)?.definitions {
            let instruction = code(sum)?;
            if self.relocated.contains(&sum) || instruction.branch_target(0).is_some() {
                continue;
            }
            let (mut counter, mut offsets) = (None, Vec::new());
            for term in trace::sources(instruction).filter(|_| instruction.mnemonic() == "IADD3") {
                match paths.origins(sum, term)?.definitions[..] {
                    [definition] if code(definition)?.mnemonic() == "LEPC" => {
                        counter = Some(definition)
                    }
                    [definition] => {
                        offsets.push(
                            self.take_number(code, definition, |position| position <= call + 1)?,
                        )
                    }
                    _ => return None,
                }
            }
            offsets.sort_unstable();
            self.counters
                .insert(counter.filter(|&counter| offsets == [counter, call + 1])?);
        }
        Some(())
    }

    /// The offset in the function's constant bank that `load` adds to its index, if it loads from there.
    fn constant_load(&self, code: &Code, load: usize) -> Option<usize> {
        let instruction = code(load)
            .filter(|load| matches!(load.mnemonic(), "LDC" | "ULDC" | "LDCU" | "MOV" | "IMAD"))?;
        let bank = trace::number(instruction, NumberKind::Bank)?.value;
        let offset =
            trace::number(instruction, NumberKind::ConstantOffset).map_or(0, |number| number.value);
        // In a relocatable file the linker adds the bank to the index.
        (bank == launch::FUNCTION_BANK.into() || (bank == 0 && offset == 0))
            .then_some(offset as usize)
    }

    /// `register` holds one of the declared targets of the branch, loaded from a table of them.
    fn jump_table(
        &mut self,
        paths: &mut Paths,
        code: &Code,
        branch: usize,
        register: Register,
    ) -> Option<()> {
        let targets = self
            .targets
            .get(&branch)
            .filter(|targets| !targets.is_empty())?
            .clone();
        for definition in paths.origins(branch, register)?.definitions {
            if self
                .take_number(code, definition, |position| {
                    targets.contains(&(offset_of(position) as u32))
                })
                .is_some()
            {
                continue;
            }
            let start = self.constant_load(code, definition)? / 4;
            // Where the start of the table is part of the index, its contents give it away.
            let starts: Vec<_> = match self.constants.get(start..) {
                Some(table) if start > 0 && table.starts_with(&targets) => vec![start],
                _ => (0..self.constants.len())
                    .filter(|&start| self.constants[start..].starts_with(&targets))
                    .collect(),
            };
            starts.first()?;
            self.table_entries.extend(
                starts
                    .into_iter()
                    .flat_map(|start| start..start + targets.len()),
            );
        }
        Some(())
    }

    /// A function pointer is an index into a table of 64-bit offsets of subroutines.
    fn function_table(
        &mut self,
        paths: &mut Paths,
        code: &Code,
        call: usize,
        register: Register,
    ) -> Option<()> {
        let entries = self.entries.clone();
        for definition in paths.origins(call, register)?.definitions {
            if self
                .take_number(code, definition, |position| entries.contains(&position))
                .is_none()
            {
                self.constant_load(code, definition)?;
                let is_entry = |pair: &[u32]| matches!(*pair, [offset, 0] if offset % 16 == 0 && entries.contains(&(offset as usize / 16)));
                self.table_entries.extend(
                    self.constants
                        .chunks(2)
                        .enumerate()
                        .filter(|(_, pair)| is_entry(pair))
                        .map(|(index, _)| 2 * index),
                );
            }
        }
        Some(())
    }

    fn apply(mut self, lifter: &mut Lifter) {
        lifter
            .tags
            .extend(self.returns.iter().map(|&at| (at, Tag::Return(None))));
        for &caller in &self.callers {
            let label = lifter.label(offset_of(caller) + self.distance.unwrap_or(0));
            lifter.tags.push((caller, Tag::Return(label)));
        }
        let mut counters = FxHashMap::default();
        for (at, number, offset) in self.numbers {
            let label = match lifter
                .position(offset)
                .filter(|position| self.counters.contains(position))
            {
                // Nothing may come between a `LEPC` and its label, so the label is a tag.
                Some(counter)
                    if !follows_call(&|at| lifter.instruction(at), counter) || at > counter =>
                {
                    Some(*counters.entry(counter).or_insert_with(|| {
                        let label = lifter.function.add_label(LabelName::default());
                        lifter.tags.push((counter, Tag::Label(label)));
                        label
                    }))
                }
                _ => lifter.label(offset),
            };
            label
                .into_iter()
                .for_each(|label| lifter.refer(at, number, label));
        }
        self.table_entries.sort_unstable();
        self.table_entries.dedup();
        let labels = self
            .table_entries
            .iter()
            .filter_map(|&index| {
                Some((
                    4 * index as u32,
                    lifter.label(self.constants[index].into())?,
                ))
            })
            .collect();
        if let Some(constants) = &mut lifter.function.constants {
            constants.labels = labels;
        }
    }
}

fn follows_call(code: &Code, position: usize) -> bool {
    position
        .checked_sub(1)
        .and_then(code)
        .is_some_and(|call| call.mnemonic() == "CALL")
}
