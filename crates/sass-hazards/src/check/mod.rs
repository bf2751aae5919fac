//! Finds hazards and mistakes.

mod budget;
mod groups;
mod reuse;
mod stalls;
mod waits;

use gpuasm_flow::{EdgeKind, TransferKind};

use crate::summary::{Action, Summary};
use crate::{Finding, Kernel, Rule};

pub(crate) use budget::budgets;

impl Kernel {
    /// The hazards and mistakes, in the order of the code. Before sm_50, only those of registers and of the code's end.
    pub fn check(&self) -> Vec<Finding> {
        let summary = Summary::new(self);
        let mut findings = Vec::new();
        budget::check(self, &summary, &mut findings);
        if self.framing.has_control_codes() {
            for check in [waits::check, stalls::check, reuse::check, groups::check] {
                check(self, &summary, &mut findings);
            }
        }
        check_ends(self, &summary, &mut findings);
        let key = |finding: &Finding| (finding.at, finding.cause.as_ref().map(|cause| cause.0));
        findings.sort_by_key(key);
        findings.dedup_by_key(|finding| {
            (
                key(finding),
                finding.cause.is_none().then_some(finding.rule),
            )
        });
        findings
    }

    /// The instructions that lose a cycle by reading too many registers of one bank.
    pub fn bank_conflicts(&self) -> Vec<Finding> {
        reuse::bank_conflicts(self, &Summary::new(self))
    }
}

/// Reports where execution runs or jumps out of the code.
fn check_ends(kernel: &Kernel, summary: &Summary, findings: &mut Vec<Finding>) {
    let graph = &summary.graph;

    for transfer in &summary.transfers {
        let is_outside = transfer
            .targets()
            .iter()
            .any(|&target| target >= graph.length());
        if is_outside && graph.reaches(transfer.at) {
            let message = format!(
                "{} goes to an address that is no instruction of this code",
                kernel.mnemonic(transfer.at)
            );
            findings.push(Finding::new(
                Rule::RunsOffEnd,
                transfer.at,
                message,
                "give it a label in the same kernel",
            ));
        }
    }

    // What pads a kernel is no part of it: NOPs, and before them a branch to itself.
    let padded = (0..graph.length())
        .rfind(|&at| kernel.mnemonic(at) != "NOP")
        .map_or(0, |at| at + 1);
    let last_transfer = summary
        .transfers
        .last()
        .filter(|transfer| transfer.at + 1 == padded && !transfer.conditional);
    let end = match last_transfer {
        Some(transfer)
            if transfer.kind == TransferKind::Jump(vec![transfer.at]) && transfer.at > 0 =>
        {
            let block = graph.block_at(transfer.at);
            let runs_in = graph.predecessors(block).iter().any(|edge| {
                edge.from != block && edge.kind <= EdgeKind::Jump && graph.is_reachable(edge.from)
            });
            runs_in.then_some(transfer.at)
        }
        Some(_) => (padded < graph.length() && graph.reaches(graph.length() - 1)).then_some(padded),
        None => (graph.length() > 0 && graph.reaches(graph.length() - 1)).then_some(padded.max(1)),
    };
    // A call may never return, and a word that is not understood may be anything.
    if let Some(last) = end
        .map(|end| end - 1)
        .filter(|&last| summary.ops[last].action != Action::Foreign)
    {
        let help = if kernel.is_entry {
            "add `EXIT` after it"
        } else {
            "add `RET` after it"
        };
        findings.push(Finding::new(
            Rule::RunsOffEnd,
            last,
            format!(
                "execution runs off the end of the code after this {}",
                kernel.mnemonic(last)
            ),
            help,
        ));
    }
}
