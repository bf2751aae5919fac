//! Makes the program of a source.

use gpuasm_cubin::{Function, Item, Label, Line, Program, Target};
use gpuasm_sass::{File, Instruction, NumberKind};

use crate::Notes;
use crate::source::{Kernel, Source};

/// The four-byte `NOP`, which completes the last word after an odd number of raw halves.
const SHORT_NOP: u32 = 0x1c08;
/// The bank that asfermi fills, and the one in which sm_30 keeps a module's constants.
const BANKS: [u32; 2] = [2, 3];

pub fn build(source: Source, notes: &mut Notes) -> Program {
    let target = source.options.target;
    let mut program = Program::new(target);
    program.address_bits = source.options.address_bits;
    program.functions = (source.kernels.into_iter())
        .map(|kernel| function(kernel, target, notes))
        .collect();
    // asfermi's library, unlike its program, fills bank 3 on sm_30. The code tells which it was written for.
    let is_for_library =
        target.sm() == 30 && BANKS.map(|bank| reads_bank(&program, bank)) == [false, true];
    program.constant_bank = BANKS[usize::from(is_for_library)];
    let constants = source
        .constants
        .filter(|constants| !constants.bytes.is_empty());
    program.variables = constants.map_or_else(Vec::new, |constants| constants.into_variables());
    program
}

fn reads_bank(program: &Program, bank: u32) -> bool {
    let lines = program.functions.iter().flat_map(Function::lines);
    let mut numbers = lines.flat_map(|line| line.instruction.numbers());
    numbers.any(|number| number.kind == NumberKind::Bank && number.value == bank.into())
}

fn function(kernel: Kernel, target: Target, notes: &mut Notes) -> Function {
    let mut function = kernel.function;
    function.bare = Some(Label::START);
    function.call_stack = kernel.stack.wrapping_sub(function.local);
    for (index, &size) in kernel.parameter_sizes.iter().enumerate() {
        function.add_parameter(target, format!("param{index}"), size, 4);
    }

    let mut code = kernel.code.encode(target, 0, notes);
    if !code.len().is_multiple_of(8) {
        code.extend(SHORT_NOP.to_le_bytes());
    }
    let item = |&bytes| {
        let word = u64::from_le_bytes(bytes).into();
        target.decode(word).map_or(Item::Word(word), |instruction| {
            Item::Line(Line {
                has_control: true,
                span: function.span,
                ..Line::new(instruction)
            })
        })
    };
    function.body = code.as_chunks().0.iter().map(item).collect();
    let needed = function
        .lines()
        .map(|line| registers_needed(&line.instruction))
        .max();
    function.registers = Some(needed.max(function.registers).unwrap_or(0));
    function
}

/// One more than the highest register that the instruction reads or writes.
pub fn registers_needed(instruction: &Instruction) -> u32 {
    let general = instruction
        .registers()
        .filter(|used| used.register.file == File::General);
    general
        .map(|used| u32::from(used.register.index) + u32::from(used.count))
        .max()
        .unwrap_or(0)
}
