//! Faults that are certain whatever the model says, to plant in code that is right.

use fastrand::Rng;
use gpuasm_flow::{EdgeKind, Graph};
use gpuasm_sass::{Control, File, Guard, Instruction, Register};
use gpuasm_sass_hazards::Kernel;

/// The farthest that a wait's producer is looked for.
const REACH: usize = 400;
/// The stall that ptxas leaves between dependent arithmetic instructions, at least.
const SHORTEST_LATENCY: u8 = 4;

/// A change of one control code, and the instruction that then goes wrong.
pub struct Fault {
    pub changed: usize,
    pub control: Control,
    pub victim: usize,
    pub is_straight: bool,
}

fn registers(instruction: &Instruction, written: bool) -> impl Iterator<Item = Register> {
    let chosen = instruction.registers().filter(move |used| if written { used.written } else { used.read } && used.register.file != File::Barrier);
    let each = chosen.flat_map(|used| {
        (0..used.count).map(move |part| Register {
            index: used.register.index.wrapping_add(part),
            ..used.register
        })
    });
    each.chain(
        instruction
            .guard()
            .filter(|guard| !written && !guard.register.is_constant())
            .map(|guard| guard.register),
    )
}

/// Whether `later` surely reads a result of `earlier`.
fn reads(later: &Instruction, earlier: &Instruction) -> bool {
    let runs = |guard: Option<Guard>| guard.is_none_or(|guard| !guard.register.is_constant());
    let together =
        earlier.guard().is_none() || later.guard().is_none() || earlier.guard() == later.guard();
    runs(earlier.guard())
        && runs(later.guard())
        && together
        && registers(earlier, true)
            .any(|result| registers(later, false).any(|source| source == result))
}

/// Whether `later` surely overwrites, at a fixed latency, a register that `earlier` reads from memory's queue.
fn overwrites(later: &Instruction, earlier: &Instruction) -> bool {
    let is_source = |result: Register| {
        result.file == File::General && registers(earlier, false).any(|source| source == result)
    };
    matches!(
        earlier.mnemonic(),
        "LDG" | "LDS" | "STG" | "STS" | "LDL" | "STL"
    ) && earlier.guard().is_none()
        && later.guard().is_none()
        && !later.signals_write()
        && registers(later, true).any(is_source)
}

/// Cuts to one cycle the stall between an arithmetic instruction and the next, which reads its result.
pub fn short_stall(kernel: &Kernel, at: usize) -> Option<Fault> {
    let (earlier, later) = (kernel.code[at]?, (*kernel.code.get(at + 1)?)?);
    let is_vector = registers(&earlier, true)
        .all(|result| matches!(result.file, File::General | File::Predicate));
    let is_certain = earlier.control().stall >= SHORTEST_LATENCY
        && !earlier.signals_write()
        && is_vector
        && later.control().wait == 0
        && reads(&later, &earlier);
    is_certain.then(|| Fault {
        changed: at,
        control: Control {
            stall: 1,
            ..earlier.control()
        },
        victim: at + 1,
        is_straight: true,
    })
}

/// Removes a wait of the instruction at `at`, if on some path nothing else waits for a result that it
/// reads or an operand that it overwrites.
pub fn missing_wait(kernel: &Kernel, graph: &Graph, at: usize, rng: &mut Rng) -> Option<Fault> {
    let later = kernel.code[at]?;
    let scoreboard = rng.choice(
        (0..6)
            .filter(|index| later.control().wait >> index & 1 != 0)
            .collect::<Vec<u8>>(),
    )?;
    let control = Control {
        wait: later.control().wait & !(1 << scoreboard),
        ..later.control()
    };
    let (mut block, mut position, mut waited, mut is_straight) =
        (graph.block_at(at), at, control.wait, true);
    let mut overwritten = Vec::new();
    for _ in 0..REACH {
        if position == graph.range(block).start {
            block = rng
                .choice(graph.predecessors(block))
                .filter(|edge| edge.kind <= EdgeKind::Jump)?
                .from;
            (position, is_straight) = (graph.range(block).end, false);
        }
        position -= 1;
        let earlier = kernel.code[position]?;
        let own = earlier.control();
        // A wait for a later instruction may cover it, as may a barrier or a drain.
        let is_covered = [own.read, own.write]
            .into_iter()
            .flatten()
            .any(|index| waited >> index & 1 != 0);
        if is_covered
            || own.stall == 0 && own.yields
            || matches!(
                earlier.mnemonic(),
                "DEPBAR" | "BAR" | "CALL" | "CAL" | "JCAL"
            )
        {
            return None;
        }
        let needs_result = own.write == Some(scoreboard)
            && reads(&later, &earlier)
            && !registers(&earlier, true).any(|result| overwritten.contains(&result));
        if needs_result || own.read == Some(scoreboard) && overwrites(&later, &earlier) {
            // A branch may skip the reader wherever the guard holds.
            return (is_straight || earlier.guard().is_none()).then_some(Fault {
                changed: at,
                control,
                victim: at,
                is_straight,
            });
        }
        overwritten.extend(registers(&earlier, true));
        waited |= own.wait;
        if waited >> scoreboard & 1 != 0 {
            return None;
        }
    }
    None
}
