//! Where an instruction goes, and what else it does beyond its operands.

use gpuasm_flow::{Transfer, TransferKind};
use gpuasm_sass::{File, Instruction, RegisterUse};

use super::forms::Facts;
use super::stack::{self, Step};
use super::{Action, GROUP_SCOREBOARD, Op, SCOREBOARDS, integer};
use crate::Kernel;

/// The mnemonics that [`action`] knows.
const SPECIAL: &[&str] = &[
    "BRA",
    "BRX",
    "BRXU",
    "JMP",
    "JMX",
    "JMXU",
    "CALL",
    "CAL",
    "JCAL",
    "RET",
    "EXIT",
    "KILL",
    "KIL",
    "BPT",
    "RTT",
    "DEPBAR",
    "WARPGROUP",
    "LDGDEPBAR",
    "UTMACMDFLUSH",
    "USETMAXREG",
];

pub fn is_special(instruction: &Instruction) -> bool {
    let mnemonic = instruction.mnemonic();
    SPECIAL.contains(&mnemonic) || mnemonic.ends_with("GMMA") || Step::of(instruction).is_some()
}

/// Gathers the transfers of a kernel.
pub struct Transfers<'k> {
    kernel: &'k Kernel,
    indirect: Vec<&'k (usize, Vec<usize>)>,
    found: Vec<Transfer>,
    steps: Vec<(usize, Step)>,
}

impl<'k> Transfers<'k> {
    pub fn new(kernel: &'k Kernel) -> Self {
        let mut indirect: Vec<_> = kernel.indirect.iter().collect();
        indirect.sort_unstable();
        Self {
            kernel,
            indirect,
            found: Vec::new(),
            steps: Vec::new(),
        }
    }

    /// Notes the special instruction at `at`, and returns its action.
    pub fn add(&mut self, at: usize, instruction: &Instruction, facts: Facts) -> Action {
        let listed = self.indirect.binary_search_by_key(&at, |entry| entry.0);
        let targets = listed.ok().map(|index| &self.indirect[index].1);
        let (mut action, mut kind) = action(self.kernel, at, instruction, targets);
        let step = facts.step;
        self.steps.extend(step.map(|step| (at, step)));
        // Of an instruction that only carries a `.S`, the operands do not decide.
        let pops = kind.is_none() && matches!(step, Some(Step::Pop(_)));
        let carries = pops && instruction.has_modifier("S");
        if pops {
            (action, kind) = (Action::Foreign, Some(TransferKind::Jump(Vec::new())));
        }
        if let Some(kind) = kind {
            let is_predicate = |used: RegisterUse| {
                matches!(used.register.file, File::Predicate | File::UniformPredicate)
            };
            let tests = || {
                facts.reads_condition
                    || facts.tests_divergence
                    || instruction.registers().any(is_predicate)
            };
            self.found.push(Transfer {
                at,
                kind,
                conditional: instruction.guard().is_some() || !carries && tests(),
            });
        }
        action
    }

    /// All transfers, with the targets that the stack holds.
    pub fn finish(mut self, ops: &mut [Op]) -> Vec<Transfer> {
        for (index, target) in stack::targets(self.kernel, &self.found, &self.steps) {
            let transfer = &mut self.found[index];
            match &mut transfer.kind {
                TransferKind::Jump(targets) => targets.push(target),
                other => *other = TransferKind::Jump(vec![target]),
            }
            // An indirect call stays foreign, but comes back.
            if self.kernel.code[transfer.at]
                .as_ref()
                .and_then(Step::of)
                .is_some_and(|step| step != Step::Call)
            {
                ops[transfer.at].action = Action::Transfer;
            }
        }
        self.found
    }
}

fn action(
    kernel: &Kernel,
    at: usize,
    instruction: &Instruction,
    targets: Option<&Vec<usize>>,
) -> (Action, Option<TransferKind>) {
    let jump = |targets| (Action::Transfer, Some(TransferKind::Jump(targets)));
    let has_address = || {
        instruction
            .registers()
            .any(|used| matches!(used.register.file, File::General | File::Uniform))
    };
    let action = match instruction.mnemonic() {
        "BRA" if let Some(target) = kernel.branch_target(at) => return jump(vec![target]),
        "BRA" | "BRX" | "BRXU" | "JMP" | "JMX" | "JMXU" => {
            return targets.map_or(
                (Action::Foreign, Some(TransferKind::Jump(Vec::new()))),
                |targets| jump(targets.clone()),
            );
        }
        "JCAL" => Action::Foreign,
        "CALL" | "CAL" => match kernel.branch_target(at).filter(|_| !has_address()) {
            Some(target) if leaves_loop(kernel, at) => return jump(vec![target]),
            Some(target) => return (Action::Subroutine, Some(TransferKind::Call(target))),
            None => Action::Foreign,
        },
        "RET" => return (Action::Subroutine, Some(TransferKind::Return)),
        "BPT" if !instruction.has_modifier("TRAP") => Action::None,
        "EXIT" | "KILL" | "KIL" | "BPT" | "RTT" => {
            return (Action::Transfer, Some(TransferKind::Stop));
        }
        "DEPBAR" => depbar(instruction),
        "WARPGROUP" if instruction.has_modifier("DEPBAR") => Action::Depbar {
            scoreboard: Some(GROUP_SCOREBOARD),
            allowed: integer(instruction).unwrap_or(0) as u8,
            also: 0,
        },
        "WARPGROUP" if instruction.has_modifier("ARRIVE") => Action::Arrive,
        "LDGDEPBAR" | "UTMACMDFLUSH" => Action::Commit,
        "USETMAXREG" => Action::SetBudget(integer(instruction).map(|count| count as u16)),
        mnemonic if mnemonic.ends_with("GMMA") => Action::Gmma {
            commits: instruction.to_string().contains("gsb0"),
        },
        _ => Action::None,
    };
    (action, None)
}

/// ptxas leaves a long loop by a guarded `CALL` that never returns, just before the branch back.
fn leaves_loop(kernel: &Kernel, at: usize) -> bool {
    let (Some(call), Some(Some(next))) = (kernel.code[at], kernel.code.get(at + 1)) else {
        return false;
    };
    next.mnemonic() == "BRA"
        && next.guard().is_none()
        && call.guard().is_some()
        && kernel.branch_target(at) == Some(at + 2)
}

/// Reads `DEPBAR.LE SB0, 0x1, {3,2}`, whose scoreboards are spellings and not numbers.
fn depbar(instruction: &Instruction) -> Action {
    let text = instruction.to_string();
    let scoreboard = text
        .split_once(" SB")
        .and_then(|(_, rest)| rest.get(..1)?.parse().ok())
        .filter(|&scoreboard| scoreboard < SCOREBOARDS);
    let listed = text
        .split_once('{')
        .map_or("", |(_, rest)| rest)
        .chars()
        .filter_map(|digit| digit.to_digit(SCOREBOARDS.into()));
    Action::Depbar {
        scoreboard,
        allowed: integer(instruction).unwrap_or(0) as u8,
        also: listed.fold(0, |mask, scoreboard| mask | 1 << scoreboard),
    }
}
