//! A hash that the instructions of one stencil share. It only proposes a stencil, so it need not be exact.

use gpuasm_amdgpu_description::{Accepts, Kind, Operand};
use rustc_hash::FxHashMap;

use super::{Guesses, WAVE64, holes};
use crate::Instruction;
use crate::constants::LITERAL;

/// What the words with the same top nine bits share.
#[derive(Clone, Copy, Default)]
struct Group {
    /// The bits of the encoding and of the opcode, or 0 until one such word has been seen.
    opcode: u32,
    /// Where the source lies whose code may announce SDWA or DPP.
    first_source: u8,
    /// The bytes of an instruction without that, and without a literal that a source asks for.
    size: u8,
    /// The sources that can: the bits that are set in the code of a literal, the lowest bit of
    /// each, and the highest.
    literals: u64,
    firsts: u64,
    lasts: u64,
}

/// What to hash of the instructions of one opcode.
///
/// A source code is a vector register if its ninth bit is set, and a numbered scalar register if it
/// is below a limit above 64. The masks have one part for each such field, to test all at once.
#[derive(Clone, Copy, Default)]
struct Opcode {
    key: u64,
    mask: u128,
    /// A number of which it matters only whether it is 0.
    number: u64,
    sevenths: u64,
    eighths: u64,
    ninths: u64,
    /// What carries from six bits into the seventh at that limit.
    bias: u64,
    /// The bits that may change in a vector register.
    free: u64,
}

pub struct Shapes {
    groups: Box<[Group; 1 << 9]>,
    opcodes: Vec<Opcode>,
    /// Indices of `opcodes`, by their keys.
    indices: FxHashMap<u64, u16>,
    guesses: Guesses,
}

impl Default for Shapes {
    fn default() -> Self {
        Self {
            groups: Box::new([Group::default(); _]),
            opcodes: Vec::with_capacity(1 << 8),
            indices: FxHashMap::default(),
            guesses: Guesses::default(),
        }
    }
}

#[inline]
fn mix(low: u64, high: u64) -> u64 {
    let product =
        u128::from(low ^ 0x243f_6a88_85a3_08d3) * u128::from(high ^ 0x1319_8a2e_0370_7344);
    product as u64 ^ (product >> 64) as u64
}

/// A hash that tells apart those with `hash` by their `bits`.
pub fn refine(hash: u64, bits: u128) -> u64 {
    mix(hash, mix(bits as u64, (bits >> 64) as u64))
}

#[inline]
fn spread(key: u64) -> u64 {
    key.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Shapes {
    #[inline]
    fn group(&self, bits: u128) -> &Group {
        &self.groups[bits as u32 as usize >> 23]
    }

    #[inline]
    fn key(&self, bits: u128) -> Option<u64> {
        let (word, group) = (bits as u64, self.group(bits));
        (group.opcode != 0).then_some(word & u64::from(group.opcode) | group.extension(word) << 32)
    }

    /// The likely size of the instruction that `bits` start with.
    #[inline]
    pub fn size(&self, bits: u128) -> u8 {
        let (word, group) = (bits as u64, self.group(bits));
        let agreeing = !(word ^ group.literals);
        let carried = (agreeing & group.literals & !group.lasts).wrapping_add(group.firsts);
        let has_more = (carried & agreeing & group.lasts) | group.extension(word) != 0;
        group.size + 4 * u8::from(has_more)
    }

    /// The hash of the instruction that `bits` start with, if its opcode has been seen lately.
    #[inline(always)]
    pub fn guess(&self, bits: u128) -> Option<u64> {
        let key = self.key(bits)?;
        let opcode = self
            .opcodes
            .get(usize::from(self.guesses.get(spread(key))))?;
        (opcode.key == key).then(|| opcode.hash(bits))
    }

    /// The same, if its opcode has ever been seen.
    pub fn hash(&mut self, bits: u128) -> Option<u64> {
        let key = self.key(bits)?;
        self.guesses.set(spread(key), *self.indices.get(&key)?);
        self.guess(bits)
    }

    /// The hash of `instruction`, whose window is `bits`.
    pub fn learn(&mut self, instruction: &Instruction, bits: u128) -> Option<u64> {
        let group = &mut self.groups[bits as u32 as usize >> 23];
        if group.opcode == 0 {
            *group = Group::of(instruction);
        }
        group.add_sources(instruction);
        let (key, index) = (self.key(bits)?, self.opcodes.len().try_into().ok()?);
        self.indices.entry(key).or_insert_with(|| {
            self.opcodes.push(Opcode::of(instruction, key));
            index
        });
        self.hash(bits)
    }
}

impl Group {
    fn of(instruction: &Instruction) -> Self {
        let layouts = instruction.forms().map(|form| form.signature().layout());
        let mut group = Self {
            opcode: layouts.fold(0, |mask, layout| {
                mask | (layout.fixed.mask & !0x1ff | layout.opcode.mask()) as u32
            }),
            first_source: match instruction.encoding().as_bytes() {
                [b'V', b'O', b'P', b'1' | b'2' | b'C', ..] => 0,
                [b'V', b'O', b'P', b'3', ..] => 32,
                _ => 63,
            },
            ..Self::default()
        };
        let signature = instruction.form.signature();
        let mut operands = signature.operands();
        group.size = match signature.layout().size {
            _ if instruction.partner.is_none()
                && operands.any(|operand| operand.kind == Kind::Literal) =>
            {
                instruction.size
            }
            size if group.extension(instruction.bits() as u64) != 0 => size - 4,
            size => size,
        };
        group
    }

    fn add_sources(&mut self, instruction: &Instruction) {
        for operand in instruction
            .forms()
            .flat_map(|form| form.signature().operands())
        {
            let place = |value| operand.field.place(value) as u64;
            let (width, literal) = (operand.field.width(), place(LITERAL.into()));
            if operand.accepts.has(Accepts::LITERAL)
                && matches!(width, 8 | 9)
                && literal & self.literals == 0
            {
                self.literals |= literal;
                self.firsts |= place(1);
                self.lasts |= place(1 << (width - 1));
            }
        }
    }

    /// The code by which the first source announces SDWA or DPP, or 0.
    #[inline]
    fn extension(&self, word: u64) -> u64 {
        let source = word >> self.first_source & 0x1ff;
        source * u64::from(matches!(source & !0x10, 0xe9 | 0xea))
    }
}

impl Opcode {
    fn of(instruction: &Instruction, key: u64) -> Self {
        let signature = instruction.form.signature();
        let mut opcode = Self {
            key,
            mask: holes::bytes(signature.layout().size) | WAVE64,
            ..Self::default()
        };
        for (_, operand) in holes::operands(instruction) {
            let free = operand
                .field
                .place(holes::free_in_vector(instruction, operand));
            match (
                operand.kind,
                holes::run(operand.field),
                holes::number(operand),
            ) {
                (Kind::Vector | Kind::Paired, Some(_), _) => opcode.mask &= !free,
                (Kind::Coded, Some((start, length @ 7..)), _)
                    if operand.shift == 0 && start + length <= 64 =>
                {
                    opcode.add_source(instruction, operand, free)
                }
                // The base of an address or a resource, which is nearly always numbered.
                (Kind::Coded, Some(_), _) => opcode.mask &= !operand.field.mask(),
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

    fn add_source(&mut self, instruction: &Instruction, operand: &Operand, free: u128) {
        let place = |value| operand.field.place(value) as u64;
        self.sevenths |= place(1 << 6);
        self.eighths |= place(1 << 7);
        self.ninths |= place(1 << 8);
        self.bias |= place(128 - u32::from(instruction.target.scalar_registers()));
        self.free |= free as u64;
    }

    #[inline(always)]
    fn hash(&self, bits: u128) -> u64 {
        let word = bits as u64;
        let vectors = word & self.ninths;
        let past_limit = ((word & (self.sevenths - (self.sevenths >> 6))) + self.bias) & word;
        let numbered = self.sevenths & !(past_limit | (word & self.eighths) >> 1 | vectors >> 2);
        let free =
            (vectors - (vectors >> 8)) & self.free | (numbered << 1).wrapping_sub(numbered >> 6);
        let (kept, is_zero) = (bits & self.mask, word & self.number == 0);
        mix(
            kept as u64 & !free,
            (kept >> 64) as u64 | u64::from(is_zero) << 32,
        )
    }
}
