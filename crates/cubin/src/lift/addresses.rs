//! Finds the code addresses that look like plain numbers: return addresses and jump tables.

use gpuasm_elf::Class;

use gpuasm_sass::{Instruction, NumberKind, OperandId, Register};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Lifter, instruction, tables};
use crate::format::words;
use crate::forms::Relative;
use crate::program::LabelName;
use crate::trace::{self, Moved, Paths, RETURN_ADDRESS};
use crate::{Label, Tag};

/// Labels every address in the code and its constants, or pins the function. `entries` are the
/// subroutines that have symbols.
pub(super) fn trace(lifter: &mut Lifter, entries: &[usize], class: Class) {
    let mut jumps = Vec::new();
    let (mut transfers, mut resumed, mut tabled) = (Vec::new(), Vec::new(), Vec::new());
    let mut announced = Vec::new();
    for at in std::mem::take(&mut lifter.branches) {
        let Some(&branch) = lifter.instruction(at) else {
            continue;
        };
        let (mnemonic, address) = (branch.mnemonic(), lifter.address(at));
        if mnemonic == "BRX" && trace::number(&branch, NumberKind::Bank).is_some() {
            tabled.push(at);
            continue;
        }
        if matches!(mnemonic, "BRX" | "BRXU" | "RET" | "CALL")
            && trace::sources(&branch).next().is_some()
        {
            // The register holds a distance from this base, and ptxas makes the start the base.
            match Relative::of(&branch) {
                Some(base) if address + base.distance == 0 => {
                    lifter.refer(at, base.id, Label::START)
                }
                _ => lifter.pin(|| {
                    format!(
                        "the {mnemonic} at {address:#x} does not count from the start of the code"
                    )
                }),
            }
            transfers.push(at);
            continue;
        }
        match lifter.label_branch(at) {
            Some(target) if matches!(mnemonic, "BRA" | "CALL" | "CAL") => jumps.push((at, target)),
            Some(target) if trace::pushes_address(mnemonic) => resumed.push(target),
            Some(_) => {}
            None => lifter.pin(|| {
                format!(
                    "the {mnemonic} at {address:#x} does not lead to an instruction of this function"
                )
            }),
        }
        match mnemonic {
            "CALL" => transfers.push(at),
            "PRET" => announced.push(at),
            _ => {}
        }
    }
    if let Err(at) = tables::tag_relative_tables(lifter, &tabled) {
        return lifter.pin_untraced(at);
    }
    // Before sm_70 a `RET` takes its address from the warp's own stack.
    let has_address = |special: &Instruction| match special.mnemonic() {
        "EXIT" => false,
        mnemonic => mnemonic != "RET" || lifter.target.sm() >= 70,
    };
    let special = lifter.special.iter();
    transfers.extend(special.filter(|&&at| lifter.instruction(at).is_some_and(has_address)));
    if transfers.is_empty() || lifter.pinned.is_some() {
        return;
    }

    let constants = lifter.function.constants.iter();
    let mut tracer = Tracer {
        lifter,
        entries: entries.iter().copied().collect(),
        relocated: FxHashSet::default(),
        indirect_calls: indirect_calls(lifter, &announced, &transfers),
        targets: FxHashMap::default(),
        constants: constants.flat_map(|data| words(&data.bytes)).collect(),
        pointer_words: class.word_size() as usize / 4,
        calls: FxHashSet::default(),
        found: Found::default(),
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
    let code = |at| instruction(&lifter.code, at);
    let mut paths = Paths::new(&code, lifter.code.len());
    entries.iter().for_each(|&at| paths.add_start(at));
    resumed.into_iter().for_each(|at| paths.add_resumption(at));

    for &(from, to) in &jumps {
        paths.add_jump(from, to);
        // ptxas also uses `CALL` as a plain jump, to a place that has no symbol.
        if code(from).is_some_and(|call| call.mnemonic() == "CALL" && call.guard().is_none())
            && !entries.is_empty()
            && !tracer.entries.contains(&to)
        {
            paths.add_start(from + 1);
        }
    }
    tracer.undeclared_targets(&mut paths, &code, &transfers, lifter.code.len());
    let outcome = tracer.run(&mut paths, &code, &transfers);
    let Tracer {
        found, constants, ..
    } = tracer;
    match outcome {
        Ok(()) => found.apply(lifter, &constants),
        Err(at) => lifter.pin_untraced(at),
    }
}

/// Before sm_70 a call through a pointer is the first `BRX` or `JMX` after a `PRET`.
fn indirect_calls(lifter: &Lifter, announced: &[usize], transfers: &[usize]) -> FxHashSet<usize> {
    let is_jump = |jump: &Instruction| matches!(jump.mnemonic(), "BRX" | "JMX");
    let mut jumps = transfers.to_vec();
    jumps.retain(|&at| !announced.is_empty() && lifter.instruction(at).is_some_and(is_jump));
    jumps.sort_unstable();
    let next = |&at: &usize| jumps.get(jumps.partition_point(|&jump| jump < at)).copied();
    announced.iter().filter_map(next).collect()
}

impl Lifter {
    fn pin_untraced(&mut self, at: usize) {
        let address = self.address(at);
        let reason = match self.instruction(at).map_or("", Instruction::mnemonic) {
            "SCHI" => format!("the SCHI at {address:#x} governs the instructions after it"),
            mnemonic => format!(
                "the addresses that the {mnemonic} at {address:#x} uses could not be traced"
            ),
        };
        self.pin(|| reason);
    }
}

pub(super) type Code<'c> = dyn Fn(usize) -> Option<&'c Instruction> + 'c;

pub(super) struct Tracer<'l> {
    pub lifter: &'l Lifter,
    pub entries: FxHashSet<usize>,
    relocated: FxHashSet<usize>,
    /// The jumps that are calls.
    pub indirect_calls: FxHashSet<usize>,
    /// The offsets that each indirect branch is declared to go to.
    pub targets: FxHashMap<usize, Vec<u32>>,
    /// The words of the function's constant bank, and how many of them an address takes.
    pub constants: Vec<u32>,
    pub pointer_words: usize,
    /// The calls whose return address has been found.
    calls: FxHashSet<usize>,
    pub found: Found,
}

/// The addresses that are to become labels.
#[derive(Default)]
pub(super) struct Found {
    /// The instructions that hold an address, with the number that it is and its value.
    numbers: Vec<(usize, OperandId, i64)>,
    /// The words of the constant bank that are addresses.
    pub table_entries: Vec<usize>,
    /// The indirect branches whose targets no attribute lists, with the positions of those.
    pub undeclared: Vec<(usize, Vec<usize>)>,
    /// The `LEPC`s whose own address is among `numbers`.
    counters: FxHashSet<usize>,
    /// The `RET`s that add a distance to the address of a `LEPC`, those `LEPC`s, and that distance.
    returns: Vec<usize>,
    callers: FxHashSet<usize>,
    distance: Option<i64>,
}

impl Tracer<'_> {
    /// Fails with the position of the first instruction whose addresses cannot be traced.
    fn run(&mut self, paths: &mut Paths, code: &Code, transfers: &[usize]) -> Result<(), usize> {
        let transfers = || transfers.iter().filter_map(|&at| Some((at, code(at)?)));
        for (at, transfer) in transfers() {
            let (register, relative) = (trace::sources(transfer).next(), transfer.has_word(".REL"));
            let traced = match (transfer.mnemonic(), register) {
                ("RET", Some(register)) if relative => {
                    self.return_address(paths, code, at, register)
                }
                ("CALL", Some(register)) if relative => self
                    .function_table(paths, code, at, register)
                    .and_then(|()| self.return_address(paths, code, at, RETURN_ADDRESS)),
                ("RET", Some(register)) => self.return_past_counter(paths, code, at, register),
                ("CALL", _) if !relative => self.absolute_return_address(paths, code, at),
                ("BRX", Some(register)) if self.indirect_calls.contains(&at) => {
                    self.function_table(paths, code, at, register)
                }
                // A function pointer is the address of a symbol, which follows its code.
                ("JMX", _) if self.indirect_calls.contains(&at) => Some(()),
                ("JCAL", _) if trace::number(transfer, NumberKind::Bank).is_some() => Some(()),
                ("BRX" | "BRXU", Some(register)) => self.jump_table(paths, code, at, register),
                ("RET" | "CALL" | "LEPC", _) => Some(()),
                ("JMP" | "JCAL", None) if self.relocated.contains(&at) => Some(()),
                _ => None,
            };
            traced.ok_or(at)?;
        }
        for (at, transfer) in transfers() {
            match transfer.mnemonic() {
                "LEPC"
                    if !self.found.counters.contains(&at) && !self.found.callers.contains(&at) =>
                {
                    return Err(at);
                }
                "CALL" if !self.calls.contains(&at) && transfer.has_word(".REL") => {
                    self.unused_return_address(paths, code, at)
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Notes the number that instruction `at` moves, if `is_address` accepts its position.
    pub(super) fn take_number(
        &mut self,
        code: &Code,
        at: usize,
        is_address: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let Moved::Number(number) = trace::moved(code(at)?)? else {
            return None;
        };
        let position = self
            .lifter
            .position(number.value)
            .filter(|&position| is_address(position))?;
        self.found.numbers.push((at, number.id, number.value));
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
        let steps = self
            .lifter
            .layout
            .index(distance)
            .filter(|_| distance == *self.found.distance.get_or_insert(distance))?;
        for counter in origins.definitions {
            let is_bare = |counter: &Instruction| {
                counter.mnemonic() == "LEPC" && counter.branch_target(0).is_none()
            };
            (is_bare(code(counter)?) && follows_call(code, counter + steps))
                .then(|| self.found.callers.insert(counter))?;
        }
        self.calls.extend(origins.calls);
        self.found.returns.push(at);
        Some(())
    }

    /// A subroutine that never returns does not show which register holds its return address, so
    /// any that reaches the call with that value is taken for it.
    fn unused_return_address(&mut self, paths: &Paths, code: &Code, call: usize) {
        let calls_subroutine = code(call)
            .and_then(|instruction| instruction.branch_target(self.lifter.address(call) as u64));
        let entry = calls_subroutine.and_then(|target| self.lifter.position(target as i64));
        if !entry.is_some_and(|entry| self.entries.contains(&entry)) {
            return;
        }
        for at in (0..call)
            .rev()
            .take_while(|&at| !paths.is_jumped_to(at + 1) && !follows_call(code, at + 1))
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
            self.found
                .counters
                .insert(counter.filter(|&counter| offsets == [counter, call + 1])?);
        }
        Some(())
    }
}

impl Found {
    fn apply(mut self, lifter: &mut Lifter, constants: &[u32]) {
        lifter
            .tags
            .extend(self.returns.iter().map(|&at| (at, Tag::Return(None))));
        for &caller in &self.callers {
            let label = lifter.label(lifter.address(caller) + self.distance.unwrap_or(0));
            lifter.tags.push((caller, Tag::Return(label)));
        }
        let is_before_maxwell = lifter.target.sm() < 50;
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
        // From sm_50 on the tag would become an attribute that the file does not have.
        for (branch, targets) in self.undeclared.iter().filter(|_| is_before_maxwell) {
            let label = |&at: &usize| lifter.label(lifter.layout.start(at).into());
            let labels = targets.iter().filter_map(label).collect();
            lifter.tags.push((*branch, Tag::Targets(labels)));
        }
        lifter.undeclared.append(&mut self.undeclared);
        self.table_entries.sort_unstable();
        self.table_entries.dedup();
        let labels = self
            .table_entries
            .iter()
            .filter_map(|&index| Some((4 * index as u32, lifter.label(constants[index].into())?)))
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
