//! The stack of addresses by which threads meet again before sm_70.
//!
//! `SSY` pushes an address and `SYNC` goes there, and so do `PBK` and `BRK` and their kin. To know
//! where such an instruction goes, the stack is followed along every path.

use std::collections::HashMap;

use gpuasm_flow::{Transfer, TransferKind};
use gpuasm_sass::Instruction;

use crate::Kernel;
use crate::machine::Machine;

/// The mnemonics that push an entry of each kind, and that go to the last one.
const KINDS: [(&str, &str); 5] = [
    ("SSY", "SYNC"),
    ("PRET", "RET"),
    ("PBK", "BRK"),
    ("PCNT", "CONT"),
    ("PLONGJMP", "LONGJMP"),
];
const SYNC: u8 = 0;
const RETURN: u8 = 1;
/// The different stacks with which one instruction is followed. A loop that pushes has no end of them.
const MOST_STACKS: usize = 4;

/// What an instruction does to the stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Push(u8),
    Pop(u8),
    /// It jumps to a register's address. After a `PRET` that is a call.
    Call,
}

impl Step {
    pub fn of(instruction: &Instruction) -> Option<Self> {
        if !Machine::of(instruction.target()).has_flow_stack {
            return None;
        }
        let mnemonic = instruction.mnemonic();
        let own = KINDS.iter().zip(0..).find_map(|(&(push, pop), kind)| {
            (push == mnemonic)
                .then_some(Self::Push(kind))
                .or((pop == mnemonic).then_some(Self::Pop(kind)))
        });
        // Before sm_50 there is no `SYNC`, and any instruction can carry a `.S` in its place.
        let joins = || instruction.target().sm() < 50 && instruction.has_modifier("S");
        own.or(matches!(mnemonic, "BRX" | "JMX").then_some(Self::Call))
            .or_else(|| joins().then_some(Self::Pop(SYNC)))
    }
}

/// A stack: 0 if it is empty, and else one more than the index of its last entry.
type Stack = usize;

struct Entry {
    target: usize,
    below: Stack,
    /// For each kind, the stack that ends with the last entry of that kind.
    last: [Stack; KINDS.len()],
}

#[derive(Default)]
struct Stacks {
    entries: Vec<Entry>,
    known: HashMap<(Stack, u8, usize), Stack>,
}

impl Stacks {
    fn push(&mut self, below: Stack, kind: u8, target: usize) -> Stack {
        *self.known.entry((below, kind, target)).or_insert_with(|| {
            let mut last = below
                .checked_sub(1)
                .map_or_else(Default::default, |top| self.entries[top].last);
            last[usize::from(kind)] = self.entries.len() + 1;
            self.entries.push(Entry {
                target,
                below,
                last,
            });
            self.entries.len()
        })
    }

    fn last(&self, stack: Stack, kind: u8) -> Option<&Entry> {
        let last = self.entries[stack.checked_sub(1)?].last[usize::from(kind)];
        Some(&self.entries[last.checked_sub(1)?])
    }
}

/// The index of each of `transfers` that takes its target from the stack, with each such target.
/// `steps` are in the order of the code.
pub fn targets(
    kernel: &Kernel,
    transfers: &[Transfer],
    steps: &[(usize, Step)],
) -> Vec<(usize, usize)> {
    if !steps.iter().any(|step| matches!(step.1, Step::Push(_))) {
        return Vec::new();
    }
    let mut events = vec![(None, None); kernel.code.len()];
    for &(at, step) in steps {
        events[at].0 = Some(step);
    }
    for (index, transfer) in transfers.iter().enumerate() {
        events[transfer.at].1 = Some(index);
    }
    let (mut stacks, mut found) = (Stacks::default(), Vec::new());
    let mut seen = vec![[Stack::MAX; MOST_STACKS]; events.len()];
    let mut work = vec![(0, 0)];
    // Code that no known path reaches is entered with an empty stack.
    let mut rest = 0..events.len();
    while let Some((at, mut stack)) = work
        .pop()
        .or_else(|| Some((rest.find(|&at| seen[at][0] == Stack::MAX)?, 0)))
    {
        let slot = seen.get_mut(at).and_then(|seen| {
            seen.iter_mut()
                .find(|slot| **slot == stack || **slot == Stack::MAX)
        });
        if slot.is_none_or(|slot| std::mem::replace(slot, stack) == stack) {
            continue;
        }
        let (step, index) = events[at];
        if let (Some(Step::Push(kind)), Some(target)) = (step, kernel.branch_target(at)) {
            stack = stacks.push(stack, kind, target);
        }
        let Some(index) = index else {
            work.push((at + 1, stack));
            continue;
        };
        let transfer = &transfers[index];
        let popped = match (step, &transfer.kind) {
            (Some(Step::Call), TransferKind::Jump(targets)) if targets.is_empty() => {
                stacks.last(stack, RETURN)
            }
            (Some(Step::Pop(kind)), _) => stacks.last(stack, kind),
            _ => None,
        };
        if let Some(entry) = popped {
            found.push((index, entry.target));
            work.push((entry.target, entry.below));
        }
        match &transfer.kind {
            TransferKind::Jump(targets) => {
                work.extend(targets.iter().map(|&target| (target, stack)))
            }
            TransferKind::Call(target) => work.extend([(*target, 0), (at + 1, stack)]),
            TransferKind::Return | TransferKind::Stop => {}
        }
        work.extend(transfer.conditional.then_some((at + 1, stack)));
    }
    found.sort_unstable();
    found.dedup();
    found
}
