//! Registers past those that a thread has.

use std::collections::BTreeMap;
use std::ops::Range;

use gpuasm_flow::{Edge, Forward, solve};
use gpuasm_sass::File;

use crate::machine::Machine;
use crate::summary::{Action, Summary, Use, register};
use crate::{Finding, Kernel, Rule};

/// The most registers that a thread can have here, and the instruction that gave them.
type Budget = (u32, Option<usize>);

struct Budgets<'s>(&'s Summary);

fn after(summary: &Summary, at: usize, budget: Budget) -> Budget {
    match summary.ops[at].action {
        Action::SetBudget(count) => (count.map_or(u32::MAX, u32::from), Some(at)),
        _ => budget,
    }
}

impl Forward for Budgets<'_> {
    type State = Option<Budget>;

    fn run(&mut self, block: usize, state: &mut Option<Budget>) {
        *state = state.map(|budget| {
            self.0
                .graph
                .range(block)
                .fold(budget, |budget, at| after(self.0, at, budget))
        });
    }

    fn join(&mut self, _: &Edge, from: &Option<Budget>, into: &mut Option<Budget>) -> bool {
        let grows = from.map(|budget| budget.0) > into.map(|budget| budget.0);
        if grows {
            *into = *from;
        }
        grows
    }
}

/// Stretches of code, each with the budget in force there.
fn stretches(kernel: &Kernel, summary: &Summary) -> Vec<(Range<usize>, Budget)> {
    let declared = (kernel.registers.unwrap_or(u32::MAX), None);
    if !summary
        .ops
        .iter()
        .any(|op| matches!(op.action, Action::SetBudget(_)))
    {
        return vec![(0..summary.ops.len(), declared)];
    }
    let mut stretches: Vec<(Range<usize>, Budget)> = Vec::new();
    for (block, budget) in solve(&summary.graph, &mut Budgets(summary), Some(declared))
        .into_iter()
        .enumerate()
    {
        let Some(mut budget) = budget else { continue };
        for at in summary.graph.range(block) {
            match stretches.last_mut() {
                Some((stretch, same)) if stretch.end == at && *same == budget => stretch.end += 1,
                _ => stretches.push((at..at + 1, budget)),
            }
            budget = after(summary, at, budget);
        }
    }
    stretches
}

/// Stretches of code, each with the register count that a thread has there.
pub fn budgets(kernel: &Kernel, summary: &Summary) -> impl Iterator<Item = (Range<usize>, u32)> {
    stretches(kernel, summary)
        .into_iter()
        .map(|(stretch, budget)| (stretch, budget.0))
}

/// One more than the highest general register among `uses`.
fn general_end(uses: &[Use]) -> u32 {
    let end = |used: &Use| {
        if used.file == File::General {
            used.end
        } else {
            0
        }
    };
    uses.iter().map(end).fold(0, u16::max).into()
}

pub fn check(kernel: &Kernel, summary: &Summary, findings: &mut Vec<Finding>) {
    let machine = Machine::of(kernel.target);
    let needed = |end: u32| (end + machine.hidden_registers).min(machine.max_registers);
    // For each budget, the first instruction that needs the most.
    let mut worst = BTreeMap::<Budget, (u32, usize)>::new();
    for (stretch, budget) in stretches(kernel, summary) {
        let end = general_end(summary.uses_within(stretch.clone()));
        if end > 0 && needed(end) > budget.0 && worst.get(&budget).is_none_or(|known| end > known.0)
        {
            let at = stretch
                .into_iter()
                .find(|&at| general_end(summary.uses(at)) == end);
            worst.extend(at.map(|at| (budget, (end, at))));
        }
    }
    for ((count, set_by), (end, at)) in worst {
        let needed = needed(end);
        let message = |limit| {
            format!(
                "{} uses {}, which needs {needed} registers, but {limit} {count}",
                kernel.mnemonic(at),
                register(end as u16 - 1)
            )
        };
        findings.push(match set_by {
            None => Finding::new(
                Rule::RegisterCount,
                at,
                message("the kernel declares"),
                format!("declare `.regcount {needed}`, or use a lower register"),
            ),
            Some(setter) => {
                let help = format!(
                    "set the budget to {:#x}, or use a lower register",
                    needed.next_multiple_of(8)
                );
                Finding::new(
                    Rule::RegisterBudget,
                    at,
                    message("the budget here is"),
                    help,
                )
                .caused_by(setter, "the budget is set here")
            }
        });
    }
}
