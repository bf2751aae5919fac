//! Where each unit needs a register of its own.

use gpuasm_flow::{Access, LiveRange, TransferKind, tidy};
use gpuasm_sass::File;

use super::Allocator;
use crate::Place;
use crate::registers::{Accesses, Operand, is_scratch};
use crate::summary::{Action, GROUP_SCOREBOARD, SLOTS, register};

impl Allocator<'_> {
    pub(super) fn ranges(&self) -> Vec<LiveRange> {
        let mut accesses = Accesses::new(self.units(), self.operands.len() * 2);
        let mut written: Vec<usize> = self
            .operands
            .iter()
            .filter(|operand| operand.written && operand.first < SLOTS)
            .flat_map(Operand::units)
            .collect();
        written.sort_unstable();
        written.dedup();
        if !self.kernel.is_entry {
            (0..SLOTS).for_each(|slot| accesses.push(slot, Access::ENTRY));
        }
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
                    .for_each(|unit| accesses.push(unit, Access::read(at)));
            }
            accesses.add(self.kernel, at, self.operands(at));
        }
        let mut ranges = accesses.ranges(&self.summary.graph);
        self.reserve(&mut ranges);
        ranges.iter_mut().for_each(tidy);
        ranges
    }

    /// Adds the points at which a unit takes room although it holds nothing that will be read.
    fn reserve(&self, ranges: &mut [LiveRange]) {
        let mut calls = LiveRange::new();
        for (at, op) in self.summary.ops.iter().enumerate() {
            if op.action == Action::Foreign
                && matches!(self.kernel.mnemonic(at), "CALL" | "JCAL" | "JMX" | "BRX")
                && self.returns_after(at)
            {
                calls.push(2 * at + 1..2 * at + 2);
            }
            // An instruction that takes several steps may write before it has read all.
            for operand in self.operands(at) {
                if operand.written && (op.class.class().matrix || op.variable && operand.count > 1)
                {
                    operand
                        .units()
                        .for_each(|unit| ranges[unit].push(2 * at..2 * at + 1));
                }
            }
        }
        for file in File::ALL
            .into_iter()
            .filter(|&file| !calls.is_empty() && self.has_names(file))
        {
            for slot in self
                .slots(file)
                .filter(|&slot| is_scratch(register(slot as u16)))
            {
                ranges[slot].extend_from_slice(&calls);
            }
        }
        // A warpgroup instruction uses its registers until a wait.
        let (mut last_wait, mut earliest) = (0, None);
        for (at, op) in self.summary.ops.iter().enumerate().rev() {
            match op.action {
                Action::Depbar {
                    scoreboard: Some(GROUP_SCOREBOARD),
                    ..
                } => last_wait = last_wait.max(at),
                Action::Gmma { .. } => {
                    let graph = &self.summary.graph;
                    let earliest = earliest.get_or_insert_with(|| graph.earliest_after());
                    let start = earliest[graph.block_at(at)].min(at);
                    for unit in self
                        .operands(at)
                        .iter()
                        .filter(|operand| operand.file == File::General)
                        .flat_map(Operand::units)
                    {
                        ranges[unit].push(2 * start..2 * last_wait.max(at) + 2);
                    }
                }
                _ => {}
            }
        }
    }

    /// Whether code of this kernel can run after the instruction at `at`.
    fn returns_after(&self, at: usize) -> bool {
        let graph = &self.summary.graph;
        let block = graph.block_at(at);
        at + 1 < graph.range(block).end || !graph.successors(block).is_empty()
    }

    /// Longer ranges, to be tried first where a register that is no longer live may yet be in use:
    /// written control codes cannot wait for a late access, and threads that have diverged share
    /// their uniform registers.
    pub(super) fn cautious(&self, ranges: &[LiveRange], open: &[bool]) -> Option<Vec<LiveRange>> {
        let has_codes = self.kernel.framing.has_control_codes();
        let has_written_codes = !has_codes || open.contains(&false);
        let diverges = self.summary.transfers.iter().any(|transfer| {
            let is_exit = transfer.kind == TransferKind::Stop;
            !is_exit
                && self
                    .operands(transfer.at)
                    .iter()
                    .any(|operand| matches!(operand.file, File::Predicate | File::General))
        });
        if !has_written_codes && !diverges {
            return None;
        }
        let mut cautious = None;
        for (at, op) in self.summary.ops.iter().enumerate() {
            // Before sm_50 the hardware waits by itself for all but textures.
            let is_late = if has_codes {
                op.variable
            } else {
                op.class.class().texture
            };
            let is_kept = |operand: &&Operand| {
                has_written_codes && is_late && operand.place != Place::Guard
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
}
