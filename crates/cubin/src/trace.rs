//! Finding the instructions that gave a register its value.

use gpuasm_sass::{File, Guard, Instruction, NumberKind, Register};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::forms::Role;

/// The register that holds the stack pointer.
pub const STACK_POINTER: Register = general(1);
/// The register that holds the return address under the calling convention.
pub const RETURN_ADDRESS: Register = general(20);

const fn general(index: u8) -> Register {
    Register {
        file: File::General,
        index,
    }
}

/// Whether `register` is a general or a uniform one, as opposed to a predicate or a barrier.
pub fn holds_data(register: Register) -> bool {
    matches!(register.file, File::General | File::Uniform)
}

/// The first register of each data operand that `instruction` reads.
pub fn sources(instruction: &Instruction) -> impl Iterator<Item = Register> {
    instruction
        .registers()
        .filter(|used| used.read && holds_data(used.register))
        .map(|used| used.register)
}

/// The first number of this kind in `instruction`.
pub fn number(instruction: &Instruction, kind: NumberKind) -> Option<gpuasm_sass::Number> {
    instruction.numbers().find(|number| number.kind == kind)
}

/// The word of the function's own constants that `instruction` names, before its index is added.
pub fn own_constant(instruction: &Instruction) -> Option<usize> {
    let own = crate::format::launch::function_bank(instruction.target().sm());
    number(instruction, NumberKind::Bank).filter(|bank| bank.value == own.into())?;
    let offset = number(instruction, NumberKind::ConstantOffset);
    let offset = offset.map_or(0, |offset| offset.value);
    // Code for debugging adds 0x8000 to the index and takes it from the offset, which is signed.
    usize::try_from(if offset < 0 { offset + 0x8000 } else { offset } / 4).ok()
}

/// Whether an instruction for a target before sm_70 puts an address on the warp's own stack, for
/// another to go to.
pub fn pushes_address(mnemonic: &str) -> bool {
    matches!(
        mnemonic,
        "SSY" | "PBK" | "PCNT" | "PRET" | "PLONGJMP" | "PEXIT"
    )
}

/// Whether `instruction` calls another function by its address.
pub fn is_absolute_call(instruction: &Instruction) -> bool {
    match instruction.mnemonic() {
        "CALL" => instruction.has_modifier("ABS"),
        mnemonic => mnemonic == "JCAL",
    }
}

/// Whether an instruction takes the address of a function whole, and not as two halves.
pub fn takes_function(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), "CALL" | "JCAL" | "JMP")
}

/// Whether execution can go on with the instruction after `instruction`.
pub fn falls_through(instruction: &Instruction) -> bool {
    let leaves = !matches!(Role::of(instruction), Role::Plain | Role::Constant(..))
        && matches!(
            instruction.mnemonic(),
            "BRA" | "BRX" | "BRXU" | "JMP" | "JMX" | "JMXU" | "EXIT" | "RET" | "KILL"
        );
    !leaves
        || instruction.guard().is_some()
        || instruction.has_word("CC")
        || instruction
            .registers()
            .any(|used| !holds_data(used.register))
        || instruction.has_word(".DIV")
        || instruction.has_word(".CONV")
}

/// What a move takes its value from.
pub enum Moved {
    Register(Register),
    Number(gpuasm_sass::Number),
}

/// The source of `instruction`, if it only moves a value: `MOV`, or `IMAD` that multiplies zeros.
pub fn moved(instruction: &Instruction) -> Option<Moved> {
    match instruction.mnemonic() {
        "MOV" | "MOV32I" | "UMOV" | "R2UR" => {}
        "IMAD" => {
            let mut text = Vec::new();
            instruction.write_listing(0, &mut text);
            memchr::memmem::find(&text, b", RZ, RZ, ")
                .filter(|_| !text.contains(&b'-') && !text.contains(&b'~'))?;
        }
        _ => return None,
    }
    if number(instruction, NumberKind::Bank).is_some() {
        return None;
    }
    sources(instruction)
        .next()
        .map(Moved::Register)
        .or_else(|| number(instruction, NumberKind::Integer).map(Moved::Number))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Register(Register),
    /// A word at this distance from the stack pointer.
    Stack(i64),
}

/// Instructions whose effect is still to be looked at, each with a guard that is known to hold.
type Pending = SmallVec<[(usize, Holder, Option<Guard>); 8]>;

/// What a search found.
#[derive(Default)]
pub struct Origins {
    /// The instructions that may have computed the value. None of them is a copy.
    pub definitions: Vec<usize>,
    /// The calls into a subroutine that the value went through.
    pub calls: Vec<usize>,
    /// Whether the value may be the one that the function started with.
    pub from_entry: bool,
    /// Whether it may come from a place that is not known.
    is_lost: bool,
}

/// How an instruction is reached.
#[derive(Clone, Copy, Default)]
struct Ways {
    by_jump: bool,
    /// Through the warp's own stack, from places that are not known.
    by_resuming: bool,
    /// The one before it does not lead to it, whatever that is.
    is_start: bool,
}

/// The instructions of a function, and the ways to each of them.
pub struct Paths<'c> {
    code: &'c dyn Fn(usize) -> Option<&'c Instruction>,
    /// How each instruction, and the end, is reached.
    ways: Vec<Ways>,
    /// For an instruction, those that jump to it or call it.
    jumps: FxHashMap<usize, SmallVec<[usize; 2]>>,
    /// Registers before instructions from which a search need not go on, because one already did.
    settled: FxHashSet<(usize, Register)>,
    /// What is left of the work that all searches together may do, which keeps them linear.
    steps: usize,
}

impl<'c> Paths<'c> {
    /// `code` gives each of `length` instructions, or `None` for one that is not understood.
    pub fn new(code: &'c dyn Fn(usize) -> Option<&'c Instruction>, length: usize) -> Self {
        let steps = gpuasm_syntax::limits::MAX_TRACE_STEPS_PER_INSTRUCTION * (length + 1024);
        Paths {
            code,
            jumps: FxHashMap::default(),
            ways: vec![Ways::default(); length + 1],
            settled: FxHashSet::default(),
            steps,
        }
    }

    /// Notes that instruction `from` jumps to `to` or calls it.
    pub fn add_jump(&mut self, from: usize, to: usize) {
        self.ways[to].by_jump = true;
        self.jumps.entry(to).or_default().push(from);
    }

    pub fn is_jumped_to(&self, at: usize) -> bool {
        self.ways[at].by_jump
    }

    /// Notes that the instruction before `at` does not lead to it.
    pub fn add_start(&mut self, at: usize) {
        self.ways[at].is_start = true;
    }

    /// Notes that `at` is reached through the warp's own stack.
    pub fn add_resumption(&mut self, at: usize) {
        self.ways[at].by_resuming = true;
    }

    /// Lets later searches for `register` end before instruction `at`.
    pub fn settle(&mut self, at: usize, register: Register) {
        self.settled.insert((at, register));
    }

    /// Where the value comes from that `register` has before instruction `at`, looking through
    /// copies, spills to the stack, and calls. `None` if that cannot be told.
    pub fn origins(&mut self, at: usize, register: Register) -> Option<Origins> {
        let mut found = Origins::default();
        let mut seen = FxHashSet::default();

        let mut pending = Pending::new();
        self.step_back(
            at,
            Holder::Register(register),
            (self.code)(at)?.guard(),
            &mut pending,
            &mut found,
        );
        while let Some((at, holder, guard)) = pending.pop() {
            self.steps = self.steps.checked_sub(1)?;
            // Only a jump leads to one instruction twice.
            if self.is_jumped_to(at) && !seen.insert((at, holder)) {
                continue;
            }
            let instruction = (self.code)(at)?;

            match effect(instruction, holder) {
                Effect::None => self.step_back(at, holder, guard, &mut pending, &mut found),
                effect => {
                    match effect {
                        Effect::Copies(source) => {
                            self.step_back(at, source, guard, &mut pending, &mut found)
                        }
                        _ => found.definitions.push(at),
                    }
                    if instruction.guard().is_some_and(|own| Some(own) != guard) {
                        self.step_back(
                            at,
                            holder,
                            instruction.guard().map(|guard| Guard {
                                negated: !guard.negated,
                                ..guard
                            }),
                            &mut pending,
                            &mut found,
                        );
                    }
                }
            }
        }
        found.definitions.sort_unstable();
        found.definitions.dedup();
        (!found.is_lost).then_some(found)
    }

    #[inline(always)]
    fn step_back(
        &self,
        at: usize,
        holder: Holder,
        guard: Option<Guard>,
        pending: &mut Pending,
        found: &mut Origins,
    ) {
        if matches!(holder, Holder::Register(register) if self.settled.contains(&(at, register))) {
            return;
        }
        let ways = self.ways[at];
        found.is_lost |= ways.by_resuming;
        match at.checked_sub(1) {
            None => found.from_entry = true,
            Some(before) if !ways.is_start && (self.code)(before).is_none_or(falls_through) => {
                pending.push((before, holder, guard))
            }
            Some(_) => {}
        }
        let jumps = ways.by_jump.then(|| &self.jumps[&at]);
        for &from in jumps.into_iter().flatten() {
            let jump = (self.code)(from);
            if jump.is_some_and(|jump| jump.mnemonic() == "CALL") {
                found.calls.push(from);
            }
            pending.push((from, holder, jump.and_then(Instruction::guard)));
        }
    }
}

enum Effect {
    None,
    Copies(Holder),
    Computes,
}

/// What `instruction` does to the value in `holder`.
fn effect(instruction: &Instruction, holder: Holder) -> Effect {
    let stack_offset = || {
        let offset =
            number(instruction, NumberKind::AddressOffset).map_or(0, |number| number.value);
        (sources(instruction).next() == Some(STACK_POINTER)).then_some(offset)
    };
    let nth = |first: Register, part: i64| {
        Holder::Register(Register {
            index: first.index.wrapping_add(part as u8),
            ..first
        })
    };
    match holder {
        Holder::Register(register) => {
            let part = instruction
                .results()
                .filter(|used| used.register.file == register.file)
                .find_map(|used| {
                    let part = i64::from(register.index) - i64::from(used.register.index);
                    (0..used.count.into()).contains(&part).then_some(part)
                });
            match part {
                None => Effect::None,
                Some(part) if instruction.mnemonic() == "LDL" => stack_offset()
                    .map_or(Effect::Computes, |offset| {
                        Effect::Copies(Holder::Stack(offset + 4 * part))
                    }),
                Some(part) => match moved(instruction) {
                    Some(Moved::Register(source)) => Effect::Copies(nth(source, part)),
                    _ => Effect::Computes,
                },
            }
        }
        Holder::Stack(slot) if instruction.mnemonic() == "STL" => {
            let stored = instruction
                .registers()
                .filter(|used| holds_data(used.register))
                .nth(1);
            match (stack_offset(), stored) {
                (Some(offset), Some(stored))
                    if (offset..offset + 4 * i64::from(stored.count)).contains(&slot) =>
                {
                    Effect::Copies(nth(stored.register, (slot - offset) / 4))
                }
                _ => Effect::None,
            }
        }
        Holder::Stack(_) => Effect::None,
    }
}
