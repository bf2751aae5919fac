//! The draft of a kernel as instructions: what each reads and writes, and where control goes.

use std::ops::Range;

use gpuasm_amdgpu::effects::{EXEC, Flow};
use gpuasm_amdgpu::{File, Instruction, Mention, Role, Target, Tuple};
use gpuasm_flow::{Graph, Transfer, TransferKind};

use super::Short;

/// How long an instruction goes on using its registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Alu,
    Matrix,
    Memory,
}

/// One instruction.
pub struct Step<'a> {
    /// Its line, or the kernel's name if it was written as data.
    pub text: &'a str,
    /// Its share of [`Body::uses`].
    pub uses: Range<usize>,
    pub unit: Unit,
    /// How many instructions before it write EXEC.
    pub mask: usize,
    /// Whether it may read lanes that EXEC leaves out.
    pub reads_other_lanes: bool,
}

/// Position 0 stands for the launch, which writes the registers that the kernel starts with.
pub struct Body<'a> {
    pub steps: Vec<Step<'a>>,
    /// Operands that are names or numbered registers.
    pub uses: Vec<Mention>,
    pub graph: Graph,
    /// Whether it may touch registers that no operand names, or go where no label says.
    pub is_opaque: bool,
    pub has_calls: bool,
    pub has_scratch_instructions: bool,
}

/// Whether `tuple` is in the part of its file that can be allocated.
pub fn is_allocatable(target: Target, tuple: Tuple) -> bool {
    tuple.file != File::Scalar || tuple.index < target.scalar_registers()
}

/// The operands of an instruction that is known only by its bytes.
pub fn mentions(instruction: &Instruction) -> impl Iterator<Item = Mention> {
    instruction.accesses().map(|access| Mention {
        tuple: Tuple {
            name: None,
            file: access.registers.file,
            index: access.registers.index,
            count: access.registers.count,
        },
        operand: access.operand,
        role: access.registers.role,
        alignment: 1,
    })
}

fn unit(instruction: &Instruction) -> Unit {
    let mnemonic = instruction.mnemonic();
    match instruction.encoding().as_bytes() {
        [b'V', b'O', b'P', ..] if mnemonic.contains("mfma") || mnemonic.contains("wmma") => {
            Unit::Matrix
        }
        [b'V' | b'S', b'O', b'P', ..] => Unit::Alu,
        _ => Unit::Memory,
    }
}

impl<'a> Body<'a> {
    /// `code` is the kernel's section, and `branch_at` gives the target of the branch at an offset
    /// if an expression names it.
    pub fn new(short: &Short<'a>, code: &[u8], branch_at: impl Fn(u64) -> Option<u64>) -> Self {
        let (target, name) = (short.target(), short.descriptor.name);
        let step = |text, uses, mask| Step {
            text,
            uses,
            unit: Unit::Alu,
            mask,
            reads_other_lanes: false,
        };
        let mut body = Self {
            steps: vec![step(name, 0..0, 0)],
            uses: Vec::new(),
            graph: Graph::new(0, &[]),
            is_opaque: false,
            has_calls: false,
            has_scratch_instructions: false,
        };
        let (mut lines, mut offset, mut mask) =
            (short.lines.iter().peekable(), short.start.offset, 0);
        let (mut offsets, mut exits) = (Vec::new(), Vec::new());
        while offset < short.end {
            let line = lines.next_if(|line| line.bytes.start == offset);
            let room = lines.peek().map_or(short.end, |next| next.bytes.start);
            let end = line.map_or(room, |line| line.bytes.end);
            let instruction = target.decode(&code[offset as usize..end as usize]);
            let (first, position) = (body.uses.len(), body.steps.len());
            match line {
                Some(line) => body
                    .uses
                    .extend(&short.demands.mentions[line.mentions.clone()]),
                None => body.uses.extend(instruction.iter().flat_map(mentions)),
            }
            let allocatable = |used: &mut Mention| !is_allocatable(target, used.tuple);
            body.uses.extract_if(first.., allocatable).for_each(drop);
            body.steps.push(step(
                line.map_or(name, |line| line.text),
                first..body.uses.len(),
                mask,
            ));
            offsets.push(offset);
            let Some(instruction) = instruction else {
                body.is_opaque = true;
                offset = if line.is_some() {
                    end
                } else {
                    end.min(offset + 4)
                };
                continue;
            };
            mask += usize::from(body.refine(&instruction));
            match instruction.flow() {
                Flow::Next => {}
                Flow::Stop => exits.push((position, None, false)),
                Flow::Jump {
                    distance,
                    conditional,
                } => {
                    let to = branch_at(offset).unwrap_or(offset.wrapping_add_signed(distance));
                    exits.push((position, Some(to), conditional));
                }
                Flow::Call { .. } | Flow::Indirect { .. } => body.has_calls = true,
            }
            offset = line.map_or(offset + instruction.bytes().len() as u64, |_| end);
        }
        let transfers = exits.into_iter().map(|(at, to, conditional)| {
            let found = to.map(|to| offsets.binary_search(&to));
            body.has_calls |= matches!(found, Some(Err(_)));
            let kind = match found {
                Some(Ok(index)) => TransferKind::Jump(vec![index + 1]),
                _ => TransferKind::Stop,
            };
            Transfer {
                at,
                kind,
                conditional,
            }
        });
        body.graph = Graph::new(offsets.len() + 1, &transfers.collect::<Vec<_>>());
        body.is_opaque |= body.has_calls;
        body
    }

    /// Adds what only its bytes tell to the last step. Returns whether it writes EXEC.
    fn refine(&mut self, instruction: &Instruction) -> bool {
        let (mnemonic, last) = (instruction.mnemonic(), self.steps.len() - 1);
        let step = &mut self.steps[last];
        step.unit = unit(instruction);
        step.reads_other_lanes = step.unit == Unit::Matrix
            || instruction.encoding().contains("DPP")
            || ["lane", "permute", "swizzle"]
                .iter()
                .any(|word| mnemonic.contains(word));
        self.is_opaque |= mnemonic.contains("rel")
            || mnemonic.starts_with("s_set_gpr_idx")
            || mnemonic == "s_set_vgpr_msb";
        self.has_scratch_instructions |= mnemonic.starts_with("scratch_");
        let mut writes_mask = false;
        for access in instruction.accesses() {
            let registers = access.registers;
            writes_mask |= (registers.file, registers.index & !1) == (File::Scalar, EXEC)
                && registers.role != Role::Read;
            let same = self.uses[step.uses.clone()]
                .iter_mut()
                .filter(|used| used.operand == access.operand);
            for used in same.filter(|used| used.role != registers.role) {
                // The two halves of a pair have operands of one name.
                used.role = if instruction.encoding().starts_with("VOPD") {
                    used.role
                } else {
                    registers.role
                };
            }
        }
        writes_mask
    }
}
