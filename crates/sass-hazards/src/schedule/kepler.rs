//! Kepler's scheduling bytes. There is no model of its latencies, so each is the longest stall.

use gpuasm_sass::{Instruction, Schedule};

use super::Padding;
use crate::Kernel;
use crate::distances::{Dependence, Visitor, walk};
use crate::summary::{Summary, Use};

/// Finds the typed lines that come too soon after a written one.
struct Needs<'k> {
    kernel: &'k Kernel,
    open: &'k [bool],
    /// The instructions after which a `NOP` must stall.
    padded: Vec<usize>,
}

impl Needs<'_> {
    fn is_open(&self, at: usize) -> bool {
        self.open.get(at) == Some(&true)
    }
}

impl Visitor for Needs<'_> {
    fn horizon(&self, used: &Use) -> u8 {
        Schedule::SAFE.stall().filter(|_| used.written).unwrap_or(0)
    }

    fn stall(&self, at: usize) -> u32 {
        self.kernel.stall(at).into()
    }

    fn visit(&mut self, dependence: &Dependence) -> u32 {
        let at = dependence.second.0;
        // A `NOP` before a label would not be on the way of a branch, which takes time of its own.
        let is_in_line = dependence.entered < at || dependence.last + 1 == at;
        if self.is_open(at) && is_in_line {
            self.padded.push(at - 1);
        }
        0
    }
}

pub fn schedule(kernel: &mut Kernel, open: &[bool]) -> Vec<Padding> {
    for (instruction, _) in kernel.code.iter_mut().zip(open).filter(|(_, open)| **open) {
        *instruction = instruction.and_then(|own| own.with_schedule(Schedule::SAFE));
    }
    if !open.contains(&false) {
        return Vec::new();
    }
    let mut needs = Needs {
        kernel,
        open,
        padded: Vec::new(),
    };
    // Nothing says that a typed line can issue together with the one before it.
    for (at, instruction) in kernel.code.iter().enumerate() {
        let is_paired =
            instruction.as_ref().and_then(Instruction::schedule) == Some(Schedule::DUAL_ISSUE);
        if is_paired
            && at + 1 < kernel.code.len()
            && needs.is_open(at + 1)
            && kernel.mnemonic(at + 1) != "NOP"
        {
            needs.padded.push(at);
        }
    }
    walk(&Summary::new(kernel), &mut needs);
    needs.padded.sort_unstable();
    needs.padded.dedup();
    let nop = kernel.target.parse("NOP", 0, &mut ()).ok();
    let nop = nop.and_then(|nop| nop.instruction.with_schedule(Schedule::SAFE));
    let padding = needs.padded.into_iter().map(|after| Padding {
        after,
        instruction: nop.expect("every target has a NOP"),
    });
    padding.collect()
}
