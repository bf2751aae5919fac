//! Where each unit needs a register of its own.

use gpuasm_flow::{Access, LiveRange};
use gpuasm_sass::File;

use super::Allocator;
use crate::Place;
use crate::registers::{Accesses, Operand, is_scratch};
use crate::summary::{Action, SLOTS, register};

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
            let entry = Access {
                point: 0,
                ..Access::write(0)
            };
            accesses.all.extend((0..SLOTS).map(|slot| (slot, entry)));
        }
        // Points at which a unit takes room although it holds nothing that will be read.
        let mut reserved = Vec::new();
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
                    .for_each(|unit| accesses.all.push((unit, Access::read(at))));
            }
            accesses.add(self.kernel, at, self.operands(at));
            if op.action == Action::Foreign
                && matches!(self.kernel.mnemonic(at), "CALL" | "JCAL" | "JMX" | "BRX")
                && self.returns_after(at)
            {
                (0..SLOTS)
                    .filter(|&slot| is_scratch(register(slot as u16)))
                    .for_each(|slot| reserved.push((slot, 2 * at + 1..2 * at + 2)));
            }
            // An instruction that takes several steps may write before it has read all.
            for operand in self.operands(at) {
                if operand.written && (op.class.class().matrix || op.variable && operand.count > 1)
                {
                    reserved.extend(operand.units().map(|unit| (unit, 2 * at..2 * at + 1)));
                }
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
                        reserved.push((unit, 2 * start..2 * last_wait.max(at) + 2));
                    }
                }
                _ => {}
            }
        }
        let mut ranges = accesses.ranges(&self.summary.graph);
        reserved.sort_by_key(|entry| entry.0);
        for own in reserved.chunk_by(|one, other| one.0 == other.0) {
            let range = &mut ranges[own[0].0];
            range.extend(own.iter().map(|entry| entry.1.clone()));
            tidy(range);
        }
        ranges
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
            let is_exit = transfer.kind == gpuasm_flow::TransferKind::Stop;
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

/// Sorts the stretches of `range`, and joins those that touch.
fn tidy(range: &mut LiveRange) {
    range.sort_unstable_by_key(|points| points.start);
    range.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
}
