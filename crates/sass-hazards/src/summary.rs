//! What the analyses need of each instruction, worked out once.

use std::ops::Range;

use gpuasm_flow::{EdgeKind, Graph, Transfer, TransferKind};
use gpuasm_sass::{Control, File, Instruction, NumberKind, Register, RegisterUse, Target};

use crate::Kernel;
use crate::model::{Candidates, ClassId, Model, Port, Role};

/// The first slot of each file: all registers are numbered in one row.
const FIRST_SLOTS: [u16; 6] = [0, 256, 512, 520, 528, SLOTS as u16];
/// The number of slots.
pub const SLOTS: usize = 576;
/// The scoreboards that a control code can name.
pub const SCOREBOARDS: u8 = 6;
/// The mask of them all.
pub const EVERY_SCOREBOARD: u8 = (1 << SCOREBOARDS) - 1;
/// The number that we give to `gsb0`, the scoreboard of warpgroup matrix instructions.
pub const GROUP_SCOREBOARD: u8 = 6;
/// Where the third source of an instruction is encoded.
const ADDEND_POSITION: u8 = 64;

#[inline]
pub fn slot(register: Register) -> u16 {
    FIRST_SLOTS[register.file as usize] + u16::from(register.index)
}

/// The scoreboards that `control` signals.
#[inline]
pub fn signals(control: Control) -> u8 {
    [control.read, control.write]
        .into_iter()
        .flatten()
        .fold(0, |mask, index| mask | 1 << index)
        & EVERY_SCOREBOARD
}

pub fn slots_of(file: File) -> Range<usize> {
    FIRST_SLOTS[file as usize].into()..FIRST_SLOTS[file as usize + 1].into()
}

#[inline]
pub fn register(slot: u16) -> Register {
    let file = FIRST_SLOTS[1..]
        .iter()
        .take_while(|&&first| first <= slot)
        .count();
    Register {
        file: File::ALL[file],
        index: (slot - FIRST_SLOTS[file]) as u8,
    }
}

/// Neighbouring registers that an instruction reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    pub first: u16,
    pub end: u16,
    pub port: Port,
    pub file: File,
    pub written: bool,
    /// The bit of its `.reuse` flag, or 0.
    pub reuse: u8,
}

impl Use {
    /// No register: it stands for an effect that must be waited for.
    pub fn effect(class: ClassId) -> Self {
        Self {
            first: 0,
            end: 0,
            port: Port::new(class, Role::Plain),
            file: File::General,
            written: false,
            reuse: 0,
        }
    }

    #[inline]
    pub fn is_predicate(&self) -> bool {
        matches!(self.file, File::Predicate | File::UniformPredicate)
    }

    #[inline]
    pub fn overlaps(&self, other: &Self) -> bool {
        (self.first < other.end) & (other.first < self.end)
    }

    #[inline]
    pub fn slots(&self) -> Range<u16> {
        self.first..self.end
    }

    /// The first register that both have.
    pub fn shared(&self, other: &Self) -> Register {
        register(self.first.max(other.first))
    }
}

/// A guard as twice its slot, plus 1 if negated. 0 is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GuardCode(u16);

impl GuardCode {
    pub const NONE: Self = Self(0);

    #[inline]
    pub fn excludes(self, other: Self) -> bool {
        self.0 ^ other.0 == 1
    }

    /// Whether all threads that pass `other` pass this too.
    #[inline]
    pub fn includes(self, other: Self) -> bool {
        self == Self::NONE || self == other
    }

    #[inline]
    pub fn is_changed_by(self, used: &Use) -> bool {
        used.written && used.slots().contains(&(self.0 / 2))
    }
}

/// What an instruction does beyond its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    None,
    /// It goes elsewhere in this code, or ends the thread.
    Transfer,
    /// It calls or returns from a subroutine in this code.
    Subroutine,
    /// It passes control to code that is not known, or is not understood itself.
    Foreign,
    /// It waits until at most `allowed` signals are left on `scoreboard`, and none on those of `also`.
    Depbar {
        scoreboard: Option<u8>,
        allowed: u8,
        also: u8,
    },
    /// It gathers asynchronous copies into a group that a `DEPBAR` waits for.
    Commit,
    /// A warpgroup matrix instruction, which may end a group.
    Gmma {
        commits: bool,
    },
    /// `WARPGROUP.ARRIVE`.
    Arrive,
    /// `USETMAXREG`, with the new budget if that is a number.
    SetBudget(Option<u16>),
}

#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub control: Control,
    pub class: ClassId,
    pub guard: GuardCode,
    pub action: Action,
    /// Whether it needs scoreboards.
    pub variable: bool,
    /// Whether its control code is being computed.
    pub open: bool,
    /// The scoreboards whose wait takes the place of its fixed latency.
    pub timed_until: u8,
    /// Whether `PR` or `UPR` is among its operands.
    pub has_predicate_set: bool,
    uses: (u32, u32),
}

/// A kernel, ready for analysis.
pub struct Summary {
    target: Target,
    pub model: &'static Model,
    pub ops: Vec<Op>,
    pub graph: Graph,
    pub transfers: Vec<Transfer>,
    uses: Vec<Use>,
}

/// What follows from an instruction's form.
#[derive(Clone, Copy)]
struct Form {
    candidates: Candidates,
    is_special: bool,
    has_predicate_set: bool,
}

impl Form {
    fn of(instruction: &Instruction) -> Self {
        const SPECIAL: &[&str] = &[
            "BRA",
            "BRX",
            "BRXU",
            "JMP",
            "JMX",
            "JMXU",
            "CALL",
            "RET",
            "EXIT",
            "KILL",
            "BPT",
            "RTT",
            "DEPBAR",
            "WARPGROUP",
            "LDGDEPBAR",
            "UTMACMDFLUSH",
            "USETMAXREG",
        ];
        let mnemonic = instruction.mnemonic();
        Self {
            candidates: Candidates::of(instruction),
            is_special: SPECIAL.contains(&mnemonic) || mnemonic.ends_with("GMMA"),
            has_predicate_set: matches!(mnemonic, "P2R" | "R2P" | "UP2UR" | "UR2UP"),
        }
    }
}

impl Summary {
    pub fn new(kernel: &Kernel) -> Self {
        Self::of(kernel, true)
    }

    /// For analyses that look at the operands themselves.
    pub fn without_uses(kernel: &Kernel) -> Self {
        Self::of(kernel, false)
    }

    fn of(kernel: &Kernel, has_uses: bool) -> Self {
        let model = kernel.model;
        let mut ops = Vec::with_capacity(kernel.code.len());
        let mut uses = Vec::with_capacity(if has_uses { kernel.code.len() * 4 } else { 0 });
        let (mut forms, mut transfers) = (Vec::new(), Vec::new());
        let mut indirect: Vec<_> = kernel.indirect.iter().collect();
        indirect.sort_unstable();
        for (at, instruction) in kernel.code.iter().enumerate() {
            let first = uses.len() as u32;
            let mut op = Op {
                control: Control::UNSCHEDULED,
                class: ClassId::UNKNOWN,
                guard: GuardCode::NONE,
                action: Action::Foreign,
                variable: false,
                open: false,
                timed_until: 0,
                has_predicate_set: false,
                uses: (first, first),
            };
            if let Some(instruction) = instruction {
                if forms.len() <= instruction.form() {
                    forms.resize(instruction.form() + 1, None);
                }
                let form = *forms[instruction.form()].get_or_insert_with(|| Form::of(instruction));
                op.class = form.candidates.class(instruction);
                (op.control, op.variable, op.action) = (
                    instruction.control(),
                    model.is_variable(op.class),
                    Action::None,
                );
                // Where the model has not seen a class, it is given both stalls and scoreboards.
                op.variable |= !model.timing(op.class).known && instruction.signals_write();
                op.has_predicate_set = form.has_predicate_set;
                if has_uses {
                    op.guard = push_uses(instruction, &op, &mut uses);
                    op.uses.1 = uses.len() as u32;
                }
                if form.is_special {
                    let targets = indirect
                        .binary_search_by_key(&at, |entry| entry.0)
                        .ok()
                        .map(|index| &indirect[index].1);
                    let kind;
                    (op.action, kind) = action(kernel, at, instruction, targets);
                    let is_predicate = |used: RegisterUse| {
                        matches!(used.register.file, File::Predicate | File::UniformPredicate)
                    };
                    let conditional = || {
                        instruction.guard().is_some()
                            || instruction.registers().any(is_predicate)
                            || instruction
                                .modifiers()
                                .any(|modifier| matches!(modifier, "DIV" | "CONV"))
                    };
                    transfers.extend(kind.map(|kind| Transfer {
                        at,
                        kind,
                        conditional: conditional(),
                    }));
                }
            }
            ops.push(op);
        }
        let mut summary = Self {
            target: kernel.target,
            model,
            graph: Graph::new(ops.len(), &transfers),
            ops,
            transfers,
            uses,
        };
        summary.settle_optional();
        summary
    }

    /// Where scoreboards are optional for a class, its instructions follow the written codes of
    /// their queue: all have them if one does.
    pub fn settle_optional(&mut self) {
        if !self
            .ops
            .iter()
            .any(|op| self.model.timing(op.class).optional)
        {
            return;
        }
        let mut signalled = [0u8; 256];
        let (mut has_written, mut needs_them) = ([false; 256], [false; 256]);
        for op in &self.ops {
            let (queue, timing) = (
                usize::from(op.class.class().results),
                self.model.timing(op.class),
            );
            signalled[queue] |= signals(op.control);
            has_written[queue] |= !op.open;
            needs_them[queue] |= timing.variable;
        }
        for op in self
            .ops
            .iter_mut()
            .filter(|op| self.model.timing(op.class).optional)
        {
            let queue = usize::from(op.class.class().results);
            op.variable = signalled[queue] != 0
                || op.open
                    && (needs_them[queue]
                        || !has_written[queue] && Model::is_variable_later(self.target, op.class));
            op.timed_until = if op.open { 0 } else { signalled[queue] };
        }
    }

    /// Whether code that is not known may run after the instruction at `at`.
    #[inline]
    pub fn leaves(&self, at: usize) -> bool {
        match self.ops[at].action {
            Action::Foreign => true,
            Action::Subroutine => {
                self.graph.routine(self.graph.block_at(at)) == 0
                    && self
                        .graph
                        .successors(self.graph.block_at(at))
                        .iter()
                        .all(|edge| edge.kind != EdgeKind::Call)
            }
            _ => false,
        }
    }

    /// Whether an instruction of variable latency makes this access at an unknown time after its issue.
    #[inline]
    pub fn is_late(&self, op: &Op, used: &Use) -> bool {
        match used.file {
            File::General => true,
            File::Uniform => used.written || op.class.class().late_uniform,
            File::Predicate | File::UniformPredicate => used.written,
            File::Barrier => false,
        }
    }

    /// What the instruction at `at` reads and writes.
    #[inline]
    pub fn uses(&self, at: usize) -> &[Use] {
        let (first, end) = self.ops[at].uses;
        &self.uses[first as usize..end as usize]
    }
}

/// Appends the guard and the operands, and returns the guard.
#[inline]
fn push_uses(instruction: &Instruction, op: &Op, uses: &mut Vec<Use>) -> GuardCode {
    let class = op.class;
    let mut push = |register: Register, count: u8, role, written, reuse_slot: Option<u8>| {
        let first = slot(register);
        let end = (first + u16::from(count)).min(FIRST_SLOTS[register.file as usize + 1]);
        uses.push(Use {
            first,
            end,
            port: Port::new(class, role),
            file: register.file,
            written,
            reuse: reuse_slot.map_or(0, |slot| 1 << slot),
        });
    };
    let guard = match instruction.guard() {
        // `@!PT`: it never runs.
        Some(guard) if guard.register.is_constant() => return GuardCode::NONE,
        Some(guard) => {
            push(guard.register, 1, Role::Guard, false, None);
            GuardCode(2 * slot(guard.register) + u16::from(guard.negated))
        }
        None => GuardCode::NONE,
    };
    let traits = class.class();
    for RegisterUse {
        register,
        count,
        read,
        written,
        position,
        reuse_slot,
        ..
    } in instruction.registers()
    {
        let is_addend = traits.addend
            && !written
            && (position == ADDEND_POSITION && count > 1 || traits.halves && count == 2);
        let is_upper_half = traits.halves
            && traits.addend
            && written
            && count == 1
            && register.file == File::General;
        let role = if is_addend {
            Role::Addend
        } else if is_upper_half {
            Role::High
        } else {
            Role::Plain
        };
        if traits.halves && count == 2 {
            push(register, 1, role, written, reuse_slot);
            push(
                Register {
                    index: register.index.saturating_add(1),
                    ..register
                },
                1,
                Role::High,
                written,
                None,
            );
            continue;
        }
        if read {
            push(register, count, role, false, reuse_slot);
        }
        if written {
            push(register, count, role, true, None);
        }
    }
    if op.has_predicate_set {
        for (register, written) in predicate_set(instruction) {
            push(register, 1, Role::Plain, written, None);
        }
    }
    guard
}

/// The predicates that `PR` or `UPR` stands for, and whether they are written.
pub fn predicate_set(instruction: &Instruction) -> impl Iterator<Item = (Register, bool)> + use<> {
    let access = match instruction.mnemonic() {
        "P2R" => Some((File::Predicate, false)),
        "R2P" => Some((File::Predicate, true)),
        "UP2UR" => Some((File::UniformPredicate, false)),
        "UR2UP" => Some((File::UniformPredicate, true)),
        _ => None,
    };
    let mask = access.map_or(0, |_| integer(instruction).unwrap_or(-1));
    let indexes = (0..7).filter(move |index| mask >> index & 1 != 0);
    indexes
        .filter_map(move |index| access.map(|(file, written)| (Register { file, index }, written)))
}

fn integer(instruction: &Instruction) -> Option<i64> {
    instruction
        .numbers()
        .find(|number| number.kind == NumberKind::Integer)
        .map(|number| number.value)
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
        "BRA" => return jump(kernel.branch_target(at).into_iter().collect()),
        "BRX" | "BRXU" | "JMP" | "JMX" | "JMXU" => {
            return targets.map_or(
                (Action::Foreign, Some(TransferKind::Jump(Vec::new()))),
                |targets| jump(targets.clone()),
            );
        }
        "CALL" => match kernel.branch_target(at).filter(|_| !has_address()) {
            Some(target) if leaves_loop(kernel, at) => return jump(vec![target]),
            Some(target) => return (Action::Subroutine, Some(TransferKind::Call(target))),
            None => Action::Foreign,
        },
        "RET" => return (Action::Subroutine, Some(TransferKind::Return)),
        "BPT" if !instruction.has_modifier("TRAP") => Action::None,
        "EXIT" | "KILL" | "BPT" | "RTT" => return (Action::Transfer, Some(TransferKind::Stop)),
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
