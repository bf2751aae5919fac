//! The bits of an instruction that can change without changing its form, its other text, or
//! whether the assembler takes it.
//!
//! This mirrors the rules of `parse`, and a test holds it to them. The assembler cares whether a
//! vector register is odd or above 127 where the operand says so, about the banks in a pair, about
//! a matrix's accumulator, and whether two scalar sources are the same.

use arrayvec::ArrayVec;
use gpuasm_amdgpu_description::chips::GFX125;
use gpuasm_amdgpu_description::rules::{CONSTANT_BUS, WHOLE_ACCUMULATOR};
use gpuasm_amdgpu_description::{Accepts, Field, Kind, Modifier, Number, Operand, Role, Style};

use crate::decode::Source;
use crate::print::Item;
use crate::registers::Register;
use crate::tables::Signature;
use crate::{File, Instruction};

/// How the value of a hole is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Filling {
    /// As a register like this one, whose number is the value shifted left by so many bits.
    Register(Register, u8),
    /// As a modifier of this name, unless it is 0.
    Offset {
        name: &'static str,
        is_signed: bool,
    },
    /// In hexadecimal. 0 may make another form.
    Hex,
    /// In hexadecimal, unless it could be an inline constant.
    Literal,
    Decimal,
}

#[derive(Clone, Copy)]
pub struct Hole {
    pub item: Item,
    /// Its first bit, and how many it has.
    pub start: u8,
    pub length: u8,
    /// Those of them that may change.
    pub free: u128,
    pub filling: Filling,
}

/// The bits of the first `size` bytes.
pub fn bytes(size: u8) -> u128 {
    !u128::MAX.unbounded_shl(8 * u32::from(size))
}

/// The first bit and the length of a field that is in one piece.
pub fn run(field: Field) -> Option<(u8, u8)> {
    Some(field.0[0]).filter(|&(start, length)| length > 0 && field.0[1].1 == 0 && start < 96)
}

/// Each operand of `instruction` that can have a hole, with its signature.
pub fn operands(
    instruction: &Instruction,
) -> impl Iterator<Item = (&'static Signature, &'static Operand)> + use<> {
    let is_fixed = instruction.partner.is_some() && instruction.target.chip().has(GFX125);
    let signatures = std::iter::once(instruction.form)
        .chain(instruction.partner)
        .map(|form| form.signature());
    signatures.filter(move |_| !is_fixed).flat_map(|signature| {
        let is_compared = |index| signature.has(WHOLE_ACCUMULATOR) && matches!(index, 0 | 3);
        let free = signature
            .operands()
            .enumerate()
            .filter(move |(index, operand)| !is_compared(*index) && operand.enable.is_none());
        free.map(move |(_, operand)| (signature, operand))
    })
}

/// The bits of the field of `operand` that may change while it names a vector register.
pub fn free_in_vector(instruction: &Instruction, operand: &Operand) -> u32 {
    let numbers = if operand.accepts.has(Accepts::HIGH) {
        0xff
    } else {
        0x7f
    };
    let kept = match (operand.kind, instruction.partner) {
        (Kind::Paired, _) => 0,
        (_, Some(_)) => 3,
        _ => u32::from(!operand.accepts.has(Accepts::ODD)),
    };
    (numbers & !kept) >> operand.shift
}

/// The hole for an operand that is a number in its own field. The sign stays as it is.
pub fn number(operand: &'static Operand) -> Option<Hole> {
    let (start, length) = run(operand.field)?;
    let (filling, length) = match operand.kind {
        Kind::Branch => (Filling::Decimal, length),
        Kind::Hex if operand.accepts.has(Accepts::HIGH) => (Filling::Hex, length),
        Kind::Hex | Kind::Offset => (Filling::Hex, length - 1),
        _ => return None,
    };
    let free = Field::new(start, length).mask();
    Some(Hole {
        item: Item::Operand(operand),
        start,
        length,
        free,
        filling,
    })
}

pub fn offset(signature: &Signature, modifier: &'static Modifier) -> Option<Hole> {
    let is_plain = modifier.name.starts_with("offset") && !modifier.shown && !modifier.required;
    let ((start, length), is_signed) = (run(modifier.field)?, modifier.style == Style::Signed);
    let free = modifier.field.place(!modifier.refuses) & !signature.fixed;
    let filling = Filling::Offset {
        name: modifier.name,
        is_signed,
    };
    let is_number = (is_signed || modifier.style == Style::Decimal)
        && modifier.field.get(signature.default) == 0;
    (is_plain && is_number).then_some(Hole {
        item: Item::Modifier(modifier),
        start,
        length,
        free,
        filling,
    })
}

/// Whether the literals of `instruction` can be holes: they are all written as their 32 bits.
fn has_plain_literals(instruction: &Instruction) -> bool {
    let mut all = instruction
        .forms()
        .flat_map(|form| form.signature().operands());
    all.all(|operand| {
        operand.number == Number::B32
            || operand.kind != Kind::Literal && !operand.accepts.has(Accepts::LITERAL)
    })
}

/// The holes of `instruction`, unless it is too special to stand for others of its shape.
pub fn of(instruction: &Instruction) -> Option<ArrayVec<Hole, 12>> {
    let (target, bits, mut holes) = (instruction.target, instruction.bits(), ArrayVec::new());
    let mut scalars = ArrayVec::<u16, 12>::new();
    for (signature, operand) in operands(instruction) {
        let hole = |(start, length), free, filling| Hole {
            item: Item::Operand(operand),
            start,
            length,
            free,
            filling,
        };
        let in_field = |register, free: u32| {
            let (start, length) = run(operand.field).filter(|_| operand.kind != Kind::ImageData)?;
            let switches = Operand {
                field: Field::default(),
                ..*operand
            }
            .mask();
            let length = length.min(32 - free.leading_zeros() as u8);
            Some(hole(
                (start, length),
                operand.field.place(free) & !switches,
                Filling::Register(register, operand.shift),
            ))
        };
        let found = match target.source(signature, operand, bits) {
            Some(Source::Register(register)) if register.file != File::Scalar => {
                in_field(register, free_in_vector(instruction, operand))
            }
            Some(Source::Register(register)) if register.index < target.scalar_registers() => {
                if signature.has(CONSTANT_BUS) && operand.role != Role::Written {
                    (!scalars.contains(&register.index)).then_some(())?;
                    scalars.try_push(register.index).ok()?;
                }
                in_field(register, 0x7f >> operand.shift)
            }
            Some(Source::Literal(4)) if has_plain_literals(instruction) => {
                let start = 8 * (instruction.size - 4);
                Some(hole(
                    (start, 32),
                    u128::from(u32::MAX) << start,
                    Filling::Literal,
                ))
            }
            Some(_) => None,
            None => {
                number(operand).filter(|hole| hole.filling != Filling::Hex || bits & hole.free != 0)
            }
        };
        holes.try_extend_from_slice(found.as_slice()).ok()?;
    }
    let signature = instruction.form.signature();
    for hole in signature
        .modifiers()
        .filter_map(|modifier| offset(signature, modifier))
    {
        holes.try_push(hole).ok()?;
    }
    Some(holes)
}
