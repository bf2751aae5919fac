//! What a function's code needs of the GPU, and what its attributes must announce.

use gpuasm_sass::{File, Instruction, Target};
use gpuasm_syntax::Span;

use crate::format::attribute::id;
use crate::format::launch;
use crate::{Function, Item, trace};

/// From sm_70 on, the registers that the calling convention gives to every callee.
const CALL_REGISTERS: u32 = 24;
/// The named barriers of a block.
const BARRIERS: u32 = 16;

/// What code needs of the GPU.
#[derive(Default)]
pub struct Needs {
    pub registers: u32,
    /// The instruction that needs them.
    pub highest: Option<Span>,
    pub barriers: u32,
    /// Whether a register picks the barrier, which then may be any.
    pub picks_barrier: bool,
    /// The first instruction that keeps the register count from being derived.
    pub obscure: Option<(Span, &'static str)>,
    pub calls_indirectly: bool,
    /// Before sm_70: the instructions that call, and those that put an address on the warp's stack.
    pub calls: u32,
    pub pushes: u32,
    /// The positions of the instructions that `s2rctaid_instr_offsets` has to list.
    pub block_index_reads: Vec<usize>,
    /// The first `SCHI`.
    pub scheduling_word: Option<Span>,
    /// The attributes that announce an instruction, each with its value.
    pub announced: Vec<(u8, Option<u32>)>,
}

/// How many registers a thread has beyond those that it can name.
fn hidden_registers(sm: u32) -> u32 {
    if sm < 70 { 0 } else { 2 }
}

fn operands(instruction: &Instruction) -> String {
    let text = instruction.to_string();
    text.split_whitespace()
        .skip(1 + usize::from(text.starts_with('@')))
        .collect()
}

/// The barrier that a `BAR` names, unless a register picks it.
fn barrier(instruction: &Instruction) -> Option<u32> {
    let operands = operands(instruction);
    // Before sm_35 the result of a reduction comes first.
    let has_result = instruction.target().sm() < 35 && instruction.has_modifier("RED");
    let mut operands = (operands.split([',', ';']).skip(has_result.into()))
        .filter(|operand| !operand.starts_with(['P', '!']));
    match operands.next().unwrap_or_default() {
        "RZ" => Some(0),
        operand => u32::from_str_radix(operand.strip_prefix("0x")?, 16).ok(),
    }
}

/// Looks at all instructions of `function`.
pub fn of(target: Target, function: &Function) -> Needs {
    let sm = target.sm();
    // The stack pointer counts even in code that never names it.
    let mut needs = Needs {
        registers: 2 + hidden_registers(sm),
        ..Needs::default()
    };
    for (index, item) in function
        .body
        .iter()
        .filter(|item| item.word().is_some())
        .enumerate()
    {
        let line = match item {
            Item::Line(line) => line,
            Item::Word(_) => {
                needs
                    .obscure
                    .get_or_insert((function.span, "holds a word that is not understood"));
                continue;
            }
            _ => continue,
        };
        let instruction = &line.instruction;
        for used in instruction
            .registers()
            .filter(|used| used.register.file == File::General)
        {
            let count =
                (u32::from(used.register.index) + u32::from(used.count) + hidden_registers(sm))
                    .min(launch::max_registers(sm));
            if count > needs.registers {
                (needs.registers, needs.highest) = (count, Some(line.span));
            }
        }
        let mut announce = |id, value| {
            if !needs.announced.contains(&(id, value)) {
                needs.announced.push((id, value));
            }
        };
        match instruction.mnemonic() {
            "BAR" if matches!(&*operands(instruction), "" | ";") => {}
            "BAR" => match barrier(instruction) {
                Some(barrier) => needs.barriers = needs.barriers.max(barrier % BARRIERS + 1),
                None => needs.picks_barrier = true,
            },
            "CALL" if instruction.has_modifier("ABS") => {
                needs.registers = needs.registers.max(CALL_REGISTERS);
                needs.calls_indirectly |= trace::sources(instruction).next().is_some();
            }
            "JMX" => needs.calls_indirectly |= sm < 70,
            "CAL" | "JCAL" => needs.calls += 1,
            mnemonic if trace::pushes_address(mnemonic) => {
                needs.pushes += 1;
                needs.calls += u32::from(mnemonic == "PRET");
            }
            "SCHI" => drop(needs.scheduling_word.get_or_insert(line.span)),
            "USETMAXREG" => {
                needs.obscure = Some((line.span, "changes its register count with USETMAXREG"));
                announce(id::REG_RECONFIG, None);
            }
            "S2R" | "S2UR" | "CS2R" if sm < 90 => {
                let operands = operands(instruction).to_ascii_uppercase();
                if operands.contains("SR_CTAID.Z") {
                    announce(id::CTAIDZ_USED, None);
                }
                if sm < 70 && operands.contains("SR_CTAID.") {
                    needs.block_index_reads.push(index);
                }
            }
            "PREEXIT" => announce(id::PREEXIT_USED, Some(1)),
            "UGETNEXTWORKID" => announce(id::CLUSTER_LAUNCH_CONTROL_USED, None),
            _ => {}
        }
    }
    // Before sm_70 a stated count is taken to cover the barriers that registers pick.
    let is_stated = sm < 70
        && function
            .attributes
            .iter()
            .any(|stated| stated.id == id::NUM_BARRIERS);
    if needs.picks_barrier && function.original.is_none() && !is_stated {
        needs.barriers = BARRIERS;
    }
    needs
}
