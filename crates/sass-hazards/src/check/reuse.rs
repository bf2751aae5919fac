//! The operand reuse cache, and the register banks behind it.

use gpuasm_sass::File;

use crate::machine::Machine;
use crate::summary::{Op, Summary, Use, register};
use crate::{Finding, Kernel, Rule};

#[derive(Clone, Copy)]
struct Cached {
    used: Use,
    /// The instruction with the flag.
    kept_by: usize,
    overwritten_by: Option<usize>,
}

/// Each operand slot keeps one register of each bank, until that slot reads that bank again.
#[derive(Default)]
struct Cache(Vec<Cached>);

impl Cache {
    fn find(&self, used: &Use) -> Option<&Cached> {
        self.0
            .iter()
            .find(|cached| (cached.used.reuse, cached.used.first) == (used.reuse, used.first))
    }

    fn pass(&mut self, op: &Op, at: usize, uses: &[Use], flags: u8, banks: usize) {
        // A wide multiplication moves its operands between the slots.
        if op.class.class().halves && op.class.class().addend {
            self.0.clear();
        }
        let bank = |used: &Use| usize::from(used.first) % banks;
        for used in uses
            .iter()
            .filter(|used| used.reuse != 0 && used.file == File::General)
        {
            self.0.retain(|cached| {
                cached.used.reuse != used.reuse
                    || bank(&cached.used) != bank(used)
                        && used.slots().len() == 1
                        && !op.class.class().halves
            });
            if flags & used.reuse != 0 {
                self.0.push(Cached {
                    used: *used,
                    kept_by: at,
                    overwritten_by: None,
                });
            }
        }
        for cached in &mut self.0 {
            if uses
                .iter()
                .any(|used| used.written && used.overlaps(&cached.used))
            {
                cached.overwritten_by.get_or_insert(at);
            }
        }
        // A warp that yields loses the cache.
        if op.control.yields {
            self.0.clear();
        }
    }
}

/// Calls `visit` with the cache as each instruction finds it; if `all` is false, only where it holds something.
fn follow(kernel: &Kernel, summary: &Summary, all: bool, mut visit: impl FnMut(usize, &Cache)) {
    let (mut cache, banks) = (Cache::default(), Machine::of(kernel.target).banks);
    for block in 0..summary.graph.block_count() {
        cache.0.clear();
        for at in summary.graph.range(block) {
            let flags = kernel.code[at].map_or(0, |instruction| instruction.reuse());
            if all || flags != 0 || !cache.0.is_empty() {
                visit(at, &cache);
                cache.pass(&summary.ops[at], at, summary.uses(at), flags, banks);
            }
        }
    }
}

pub fn check(kernel: &Kernel, summary: &Summary, findings: &mut Vec<Finding>) {
    follow(kernel, summary, false, |at, cache| {
        for cached in summary.uses(at).iter().filter_map(|used| cache.find(used)) {
            let Some(writer) = cached.overwritten_by else {
                continue;
            };
            let (name, keeper) = (register(cached.used.first), kernel.mnemonic(cached.kept_by));
            let message = format!(
                "{} takes {name} from the reuse cache, but {} has overwritten it since",
                kernel.mnemonic(at),
                kernel.mnemonic(writer)
            );
            let finding = Finding::new(
                Rule::WrongReuse,
                at,
                message,
                format!("remove `.reuse` from {name} in the {keeper}"),
            );
            findings.push(finding.caused_by(
                cached.kept_by,
                format!("the old value of {name} is kept here"),
            ));
        }
    });
}

pub fn bank_conflicts(kernel: &Kernel, summary: &Summary) -> Vec<Finding> {
    let (mut findings, machine) = (Vec::new(), Machine::of(kernel.target));
    let bank = |slot: &u16| usize::from(*slot) % machine.banks;
    follow(kernel, summary, true, |at, cache| {
        let from_file = |used: &&Use| {
            used.reuse != 0
                && used.file == File::General
                && used.slots().len() == 1
                && cache.find(used).is_none()
        };
        let mut read: Vec<u16> = summary
            .uses(at)
            .iter()
            .filter(from_file)
            .map(|used| used.first)
            .collect();
        read.sort_unstable_by_key(|slot| (bank(slot), *slot));
        read.dedup();
        let mut banks = read.chunk_by(|one, other| bank(one) == bank(other));
        if machine.banks > 1
            && let Some([others @ .., last]) = banks.find(|read| read.len() > machine.ports)
        {
            let others: Vec<_> = others
                .iter()
                .map(|&slot| register(slot).to_string())
                .collect();
            let message = format!(
                "{} reads {} and {} from one register bank, which costs a cycle",
                kernel.mnemonic(at),
                others.join(", "),
                register(*last)
            );
            let elsewhere = match (machine.banks, bank(last)) {
                (2, 0) => "an odd register".into(),
                (2, _) => "an even register".into(),
                (banks, bank) => format!("a register whose number modulo {banks} is not {bank}"),
            };
            let help = format!("move one of them to {elsewhere}, or keep one with `.reuse`");
            findings.push(Finding::new(Rule::BankConflict, at, message, help));
        }
    });
    findings
}
