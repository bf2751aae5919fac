//! Where each register of one file must keep its value.

use gpuasm_amdgpu::{File, Mention, Role};
use gpuasm_flow::{Access, Condition, LiveRange, live_ranges, tidy};
use rustc_hash::FxHashSet;

use super::body::{Body, Unit};

/// The instructions after a memory or a matrix instruction that should leave its operands alone.
const MEMORY_SHADOW: usize = 3;
const MATRIX_SHADOW: usize = 20;

/// The registers of one file as one row: first the numbered ones, then the parts of each name.
pub struct Row {
    pub file: File,
    pub numbered: usize,
    /// Where the parts of each name start, if it is allocated in this file.
    pub starts: Vec<Option<usize>>,
    pub length: usize,
}

impl Row {
    pub fn slots(&self, used: &Mention) -> std::ops::Range<usize> {
        let start = match used.tuple.name {
            _ if used.tuple.file != self.file => return 0..0,
            Some(name) => self.starts[name as usize].unwrap_or(0),
            None => 0,
        };
        let (first, limit) = (
            start + usize::from(used.tuple.index),
            if used.tuple.name.is_some() {
                self.length
            } else {
                self.numbered
            },
        );
        first..limit.min(first + usize::from(used.tuple.count))
    }

    /// The accesses to each register, in order. A numbered register is written by the launch.
    pub fn accesses(&self, body: &Body) -> Vec<Vec<Access>> {
        let mut all = vec![Vec::new(); self.length];
        all[..self.numbered].fill(vec![Access::write(0)]);
        let is_masked =
            self.file != File::Scalar && body.steps.last().is_some_and(|last| last.mask > 0);
        for (position, step) in body.steps.iter().enumerate() {
            // A write under one mask leaves the other lanes to readers under another.
            let mask = is_masked.then_some(Condition {
                value: step.mask as u32,
                negated: false,
            });
            let read = Access::read(position).under(mask.filter(|_| !step.reads_other_lanes));
            let write = Access::write(position).under(mask);
            for (access, excluded) in [(read, Role::Written), (write, Role::Read)] {
                let uses = body.uses[step.uses.clone()]
                    .iter()
                    .filter(|used| used.role != excluded);
                uses.flat_map(|used| self.slots(used))
                    .for_each(|slot| all[slot].push(access));
            }
        }
        all
    }

    /// The live ranges, made longer where the hardware holds on to a register. If `is_cautious`,
    /// they also cover the instructions that would need a wait state to reuse one.
    pub fn lifetimes(
        &self,
        body: &Body,
        accesses: &[Vec<Access>],
        is_cautious: bool,
    ) -> Vec<LiveRange> {
        let live = live_ranges(&body.graph, accesses);
        let (mut ranges, mut tied) = (live.clone(), FxHashSet::default());
        let (length, mut clause_end) = (body.steps.len(), 0);
        for (position, step) in body.steps.iter().enumerate().rev() {
            let uses = &body.uses[step.uses.clone()];
            let is_wide = |used: &Mention| used.role != Role::Read && used.tuple.count > 1;
            if body
                .steps
                .get(position + 1)
                .is_none_or(|next| next.unit != Unit::Memory)
            {
                clause_end = position;
            }
            let last = match step.unit {
                // After a page fault, a run of memory instructions starts again.
                Unit::Memory if is_cautious => clause_end + MEMORY_SHADOW,
                Unit::Matrix if is_cautious => position + MATRIX_SHADOW,
                Unit::Alu if !uses.iter().any(is_wide) => continue,
                // A result that is written in pieces must not overlap the sources.
                _ => position,
            };
            for slot in uses.iter().flat_map(|used| self.slots(used)) {
                ranges[slot].push(2 * position + 1..2 * length.min(last + 1));
            }
            // A load writes even those registers that nothing reads, at a time that no wait may cover.
            for loaded in uses
                .iter()
                .filter(|used| step.unit == Unit::Memory && used.role != Role::Read)
            {
                let is_dead = |&slot: &usize| {
                    let stretch =
                        live[slot].partition_point(|points| points.end <= 2 * position + 1);
                    live[slot]
                        .get(stretch)
                        .is_none_or(|points| points.end == 2 * position + 2)
                };
                let read = self.slots(loaded).find(|slot| !is_dead(slot));
                for dead in self
                    .slots(loaded)
                    .filter(is_dead)
                    .filter(|&dead| tied.insert((dead, read)))
                {
                    match read {
                        Some(read) => ranges[dead].extend_from_slice(&live[read]),
                        None => ranges[dead].push(0..2 * length),
                    }
                }
            }
        }
        ranges.iter_mut().for_each(tidy);
        ranges
    }
}
