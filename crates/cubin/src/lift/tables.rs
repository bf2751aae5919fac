//! Finds the tables of code addresses in a function's constants.

use std::collections::BTreeSet;

use gpuasm_sass::{NumberKind, Register};

use super::Lifter;
use super::addresses::{Code, Tracer};
use crate::Tag;
use crate::format::{launch, words};
use crate::trace::{self, Paths, own_constant};

/// The table that starts at word `start`. It reaches to the next of `starts`, which are the words
/// that instructions name.
fn table_from<'c>(constants: &'c [u32], starts: &BTreeSet<usize>, start: usize) -> &'c [u32] {
    let end = starts.range(start + 1..).next().copied();
    let end = end.unwrap_or(usize::MAX).min(constants.len());
    constants.get(start..end).unwrap_or_default()
}

/// Gives each of `branches`, which are like `BRX c[0x10][R4]`, its targets. Their tables hold
/// distances from the instruction after the branch.
pub(super) fn tag_relative_tables(lifter: &mut Lifter, branches: &[usize]) -> Result<(), usize> {
    if branches.is_empty() {
        return Ok(());
    }
    let constants = lifter.function.constants.iter();
    let constants: Vec<_> = constants.flat_map(|data| words(&data.bytes)).collect();
    let named = |at| own_constant(lifter.instruction(at)?);
    let starts = (0..lifter.code.len()).filter_map(named).collect();
    let mut taken = BTreeSet::new();
    for &at in branches {
        let start = lifter.instruction(at).and_then(own_constant);
        let start = start.filter(|&start| taken.insert(start)).ok_or(at)?;
        let table = Some(table_from(&constants, &starts, start));
        let table = table.filter(|table| !table.is_empty()).ok_or(at)?;
        let origin = lifter.address(at) + lifter.layout.framing.word_size() as i64;
        let label = |&distance: &u32| lifter.label(origin + i64::from(distance as i32));
        let targets = table.iter().map(label).collect::<Option<_>>().ok_or(at)?;
        lifter.tags.push((at, Tag::Targets(targets)));
        let position = |&distance: &u32| lifter.position(origin + i64::from(distance as i32));
        lifter
            .undeclared
            .push((at, table.iter().filter_map(position).collect()));
    }
    Ok(())
}

impl Tracer<'_> {
    /// Finds the targets of indirect branches that the file does not declare: none does for Kepler,
    /// nor any of CUDA 9, and CUDA 11.8 lists only zeros for sm_90.
    pub(super) fn undeclared_targets(
        &mut self,
        paths: &mut Paths,
        code: &Code,
        transfers: &[usize],
        length: usize,
    ) {
        let is_undeclared = |at: &usize| {
            code(*at).is_some_and(|branch| matches!(branch.mnemonic(), "BRX" | "BRXU"))
                && self.targets.get(at).is_none_or(Vec::is_empty)
                && !self.indirect_calls.contains(at)
        };
        let branches: Vec<_> = transfers.iter().copied().filter(is_undeclared).collect();
        if branches.is_empty() {
            return;
        }
        let offset_in_bank = |at: usize| own_constant(code(at)?);
        let starts: BTreeSet<_> = (0..length).filter_map(offset_in_bank).collect();
        for branch in branches {
            let register = code(branch).and_then(|branch| trace::sources(branch).next());
            let origins = register.and_then(|register| paths.origins(branch, register));
            let Some(&[load]) = origins.as_ref().map(|origins| &origins.definitions[..]) else {
                continue;
            };
            let mut table = match (
                self.lifter.constant_symbols.get(&load),
                offset_in_bank(load),
            ) {
                (Some(symbol), _) => self.constants.get(symbol.clone()).unwrap_or_default(),
                (None, Some(start)) => table_from(&self.constants, &starts, start),
                (None, None) => continue,
            };
            // A wider constant after the table may be aligned with zeros.
            while let [rest @ .., 0] = table {
                table = rest;
            }
            let position = |&offset: &u32| {
                self.lifter
                    .position(offset.into())
                    .filter(|&at| offset > 0 && at < length)
            };
            if let Some(positions) = table.iter().map(position).collect::<Option<Vec<_>>>() {
                for &at in &positions {
                    paths.add_jump(branch, at);
                }
                self.found.undeclared.push((branch, positions));
                self.targets.insert(branch, table.into());
            }
        }
    }

    /// The offset in the function's constant bank that `load` adds to its index, if it loads from there.
    fn constant_load(&self, code: &Code, load: usize) -> Option<usize> {
        let instruction = code(load)
            .filter(|load| matches!(load.mnemonic(), "LDC" | "ULDC" | "LDCU" | "MOV" | "IMAD"))?;
        let bank = trace::number(instruction, NumberKind::Bank)?.value;
        let offset =
            trace::number(instruction, NumberKind::ConstantOffset).map_or(0, |number| number.value);
        // In a relocatable file the linker adds the bank to the index.
        (bank == launch::function_bank(self.lifter.target.sm()).into()
            || (bank == 0 && offset == 0))
            .then_some(offset as usize)
    }

    /// `register` holds one of the declared targets of the branch, loaded from a table of them.
    pub(super) fn jump_table(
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
        let lifter = self.lifter;
        for definition in paths.origins(branch, register)?.definitions {
            if self
                .take_number(code, definition, |position| {
                    targets
                        .iter()
                        .any(|&target| lifter.position(target.into()) == Some(position))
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
            self.found.table_entries.extend(
                starts
                    .into_iter()
                    .flat_map(|start| start..start + targets.len()),
            );
        }
        Some(())
    }

    /// A function pointer is an index into a table of offsets of subroutines, each as wide as an address.
    pub(super) fn function_table(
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
                let is_entry = |pointer: &[u32]| {
                    let position = self.lifter.position(pointer[0].into());
                    pointer.get(1).is_none_or(|&high| high == 0)
                        && position.is_some_and(|at| entries.contains(&at))
                };
                let pointers = self.constants.chunks_exact(self.pointer_words).enumerate();
                let found = pointers.filter(|(_, pointer)| is_entry(pointer));
                self.found
                    .table_entries
                    .extend(found.map(|(index, _)| self.pointer_words * index));
            }
        }
        Some(())
    }
}
