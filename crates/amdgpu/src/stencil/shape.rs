//! A hash that the instructions of one stencil share. It only proposes a stencil, so it need not be exact.

use gpuasm_amdgpu_description::Kind;
use rustc_hash::FxHashMap;

use super::{WAVE64, holes};
use crate::Instruction;
use crate::constants::{LITERAL, LITERAL64};
use crate::tables::Form;

/// A field that holds a source code.
#[derive(Clone, Copy, Default)]
struct Coded {
    start: u8,
    /// Below this value it names a numbered scalar register.
    scalars: u8,
    mask: u16,
    /// The bits that stay while it names a vector register.
    kept: u16,
}

/// What to hash of the instructions of one opcode.
#[derive(Clone, Copy)]
struct Opcode {
    mask: u128,
    coded: [Coded; 4],
    /// A number of which it matters only whether it is 0.
    number: u64,
    /// Where a literal starts, if it is no hole.
    literal: Option<u8>,
}

#[derive(Default)]
pub struct Shapes {
    /// For each value of a word's top nine bits: where its encoding has the opcode, once known.
    opcode_masks: Vec<u32>,
    opcodes: FxHashMap<u64, Opcode>,
}

#[inline]
fn mix(low: u64, high: u64) -> u64 {
    let product =
        u128::from(low ^ 0x243f_6a88_85a3_08d3) * u128::from(high ^ 0x1319_8a2e_0370_7344);
    product as u64 ^ (product >> 64) as u64
}

/// The hash of one instruction alone.
pub fn exact_hash(bits: u128) -> u64 {
    !mix(bits as u64, (bits >> 64) as u64)
}

/// The code by which the first source of a vector instruction announces SDWA or DPP, or 0.
#[inline]
fn extension(word: u64) -> u64 {
    let source = if word as u32 >> 31 == 0 {
        word
    } else {
        (word >> 32) * u64::from(word as u32 >> 26 == 0x35)
    };
    if matches!(source & 0x1ef, 0xe9 | 0xea) {
        source & 0x1ff
    } else {
        0
    }
}

impl Shapes {
    #[inline]
    fn key(&self, bits: u128) -> Option<u64> {
        let mask = *self.opcode_masks.get(bits as u32 as usize >> 23)?;
        Some(u64::from(bits as u32 & mask) | extension(bits as u64) << 32).filter(|_| mask != 0)
    }

    /// The hash of the instruction that `bits` start with, if its opcode has been seen.
    #[inline]
    pub fn hash(&self, bits: u128) -> Option<u64> {
        Some(self.opcodes.get(&self.key(bits)?)?.hash(bits))
    }

    /// The hash of `instruction`, whose window is `bits`.
    pub fn learn(&mut self, instruction: &Instruction, bits: u128) -> u64 {
        self.opcode_masks.resize(1 << 9, 0);
        let mask = &mut self.opcode_masks[bits as u32 as usize >> 23];
        if *mask == 0 {
            let layouts = instruction.forms().map(|form| form.signature().layout());
            *mask = layouts.fold(0, |mask, layout| {
                mask | (layout.fixed.mask & !0x1ff | layout.opcode.mask()) as u32
            });
        }
        let key = self.key(bits).unwrap_or(0);
        self.opcodes
            .entry(key)
            .or_insert_with(|| Opcode::of(instruction))
            .hash(bits)
    }
}

impl Opcode {
    fn of(instruction: &Instruction) -> Self {
        let (signature, mut count) = (instruction.form.signature(), 0);
        let (size, is_plain) = (
            signature.layout().size,
            holes::has_plain_literals(instruction),
        );
        let mut operands = instruction
            .forms()
            .flat_map(|form: Form| form.signature().operands());
        let is_in_text = !is_plain && operands.any(|operand| operand.kind == Kind::Literal);
        let mut opcode = Self {
            mask: holes::bytes(if is_in_text { instruction.size } else { size }) | WAVE64,
            coded: Default::default(),
            number: 0,
            literal: (!is_plain).then_some(8 * size),
        };
        for (_, operand) in holes::operands(instruction) {
            let free = holes::free_in_vector(instruction, operand);
            match (
                operand.kind,
                holes::run(operand.field),
                holes::number(operand),
            ) {
                (Kind::Vector | Kind::Paired, Some(_), _) => {
                    opcode.mask &= !operand.field.place(free)
                }
                (Kind::Coded, Some((start @ ..64, length)), _) if count < opcode.coded.len() => {
                    let scalars = (instruction.target.scalar_registers() >> operand.shift) as u8;
                    opcode.coded[count] = Coded {
                        start,
                        scalars,
                        mask: (1 << length) - 1,
                        kept: !free as u16,
                    };
                    (opcode.mask, count) = (opcode.mask & !operand.field.mask(), count + 1);
                }
                (.., Some(hole)) => {
                    (opcode.mask, opcode.number) = (opcode.mask & !hole.free, hole.free as u64)
                }
                _ => {}
            }
        }
        for hole in signature
            .modifiers()
            .filter_map(|modifier| holes::offset(signature, modifier))
        {
            opcode.mask &= !hole.free;
        }
        opcode
    }

    #[inline]
    fn hash(&self, bits: u128) -> u64 {
        let (word, mut has_literal) = (bits as u64, false);
        let mut classes = u64::from(word & self.number == 0);
        for coded in self.coded {
            let code = (word >> coded.start) as u16 & coded.mask;
            let class = std::hint::select_unpredictable(code >= 256, code & coded.kept, code);
            classes = classes << 9
                | u64::from(std::hint::select_unpredictable(
                    code < coded.scalars.into(),
                    0,
                    class,
                ));
            has_literal |= code | 1 == LITERAL | LITERAL64;
        }
        let kept = bits & self.mask;
        let literal = self
            .literal
            .filter(|_| has_literal)
            .map_or(0, |start| bits.unbounded_shr(start.into()) as u32);
        mix(
            kept as u64,
            (kept >> 64) as u64 ^ classes << 24 ^ u64::from(literal),
        )
    }
}
