//! The rules about operands taken together.

use gpuasm_amdgpu_description::chips::GFX125;
use gpuasm_amdgpu_description::rules::{
    CONSTANT_BUS, FREE_M0, MOVE, ONE_SCALAR, PACKED_F32, READS_M0, READS_VCC, WHOLE_ACCUMULATOR,
};
use gpuasm_amdgpu_description::{Accepts, Role};

use super::encode::{Encoder, Fit};
use super::explain::Why;
use super::line::{Line, Value};
use crate::registers::{Register, VCC};
use crate::tables::Signature;
use crate::{File, Target, image};

/// The register that is operand `index` of `line`, with its text.
fn register<'a>(line: &Line<'a>, index: usize) -> Option<(Register, &'a str)> {
    let argument = line.arguments.get(index)?;
    let Value::Register(register) = argument.value else {
        return None;
    };
    Some((register, argument.text))
}

fn overlap(a: Register, b: Register) -> bool {
    (a.file, a.name) == (b.file, b.name)
        && a.index < b.index + u16::from(b.width)
        && b.index < a.index + u16::from(a.width)
}

#[inline]
pub fn check<'a>(encoder: &Encoder<'_, 'a>, signature: &Signature, line: &Line<'a>) -> Fit<'a> {
    if !signature.has(CONSTANT_BUS) {
        let rule = image::broken_rule(signature, encoder.bits);
        return rule.map_or(Ok(()), |rule| Err((line.mnemonic, Why::Said(rule))));
    }
    constant_bus(encoder, signature.traits, line.mnemonic)?;
    if signature.has(WHOLE_ACCUMULATOR)
        && let (Some((result, _)), Some((accumulator, text))) =
            (register(line, 0), register(line, 3))
        && result.width > 4
        && result != accumulator
        && overlap(result, accumulator)
    {
        return Err((
            text,
            Why::Said("the accumulator must be the destination, or not overlap it"),
        ));
    }
    if signature.has(PACKED_F32) && encoder.target.generation() >= 12 {
        let selected = ["op_sel", "op_sel_hi"]
            .iter()
            .filter_map(|name| signature.modifier(name, encoder.bits));
        let selected = selected.fold(0, |all, value| all | value);
        let mut sources = (0..3)
            .filter(|source| selected >> source & 1 != 0)
            .filter_map(|source| register(line, source + 1));
        if let Some((_, text)) = sources.find(|(register, _)| register.file == File::Scalar) {
            return Err((
                text,
                Why::Said("`op_sel` and `op_sel_hi` must both be 0 for a scalar source"),
            ));
        }
    }
    Ok(())
}

/// Each different scalar register, and the literal, take one place on the constant bus.
#[inline]
fn constant_bus<'a>(encoder: &Encoder<'_, 'a>, traits: u16, mnemonic: &'a str) -> Fit<'a> {
    let target = encoder.target;
    let implied = usize::from(traits & (READS_VCC | READS_M0) != 0);
    let literals = encoder.literal.map_or(0, |literal| {
        literal.used_as.iter().filter(|&&used| used).count()
    });
    let limit = if target.generation() < 10 || traits & ONE_SCALAR != 0 {
        1
    } else {
        2
    };
    if implied + literals + encoder.scalars.len() <= limit {
        return Ok(());
    }
    let is_free = |register: &Register| match target.scalar_class(register.index) {
        Accepts::NULL | Accepts::LDS => true,
        Accepts::M0 => traits & READS_M0 != 0,
        _ => {
            register.index == VCC
                && traits & READS_VCC != 0
                && register.width == target.wave_size() as u8 / 32
        }
    };
    if traits & FREE_M0 != 0
        && target.generation() < 10
        && encoder
            .scalars
            .last()
            .is_some_and(|lane| lane.0.index == target.m0())
    {
        return Ok(());
    }
    let scalars = encoder.scalars.iter().enumerate();
    let mut distinct = scalars.filter(|(index, (register, _))| {
        !is_free(register)
            && !encoder.scalars[..*index].iter().any(|earlier| {
                earlier.0.index == register.index
                    && (earlier.0 == *register || register.index > 127)
            })
    });
    match limit.checked_sub(implied + literals) {
        Some(room) => distinct
            .nth(room)
            .map_or(Ok(()), |(_, (_, text))| Err((*text, Why::Bus(limit)))),
        None => Err((
            encoder.literal.map_or(mnemonic, |literal| literal.text),
            Why::Bus(limit),
        )),
    }
}

/// The two halves of a VOPD read their sources at once, each from another bank.
pub fn check_pair<'a>(
    encoder: &Encoder<'_, 'a>,
    signatures: [&Signature; 2],
    lines: [&Line<'a>; 2],
) -> Fit<'a> {
    let target = encoder.target;
    constant_bus(
        encoder,
        (signatures[0].traits | signatures[1].traits) & READS_VCC,
        lines[0].mnemonic,
    )?;
    let is_long = signatures[0].layout().size == 12;
    for (position, [x, y], banks, text) in paired_registers(target, signatures, lines) {
        let used = |register: Register| {
            (0..register.width.into()).fold(0, |used, dword: u16| {
                used | 1 << ((register.index + dword) % banks)
            })
        };
        let rule = match position {
            // Names are yet to be put into banks.
            _ if x.name != y.name => continue,
            0 if overlap(x, y) && is_long => "the two destinations must not overlap",
            _ if used(x) & used(y) == 0 || position == 0 && is_long => continue,
            0 => "one destination of a pair must be even and the other odd",
            _ if x == y && target.chip().has(GFX125) => continue,
            _ => "this is in the same register bank as the same source of the first half",
        };
        return Err((text, Why::Said(rule)));
    }
    Ok(())
}

/// The vector registers that the halves of a VOPD use at once: the position of their operand, the
/// two of them, the number of banks, and the text of the second.
pub fn paired_registers<'a>(
    target: Target,
    signatures: [&Signature; 2],
    lines: [&Line<'a>; 2],
) -> impl Iterator<Item = (usize, [Register; 2], u16, &'a str)> {
    let is_long = signatures[0].layout().size == 12;
    let are_moves =
        target.generation() >= 12 && signatures.iter().all(|signature| signature.has(MOVE));
    (0..if are_moves { 1 } else { 4 }).filter_map(move |position| {
        let [first, second] = [0, 1].map(|half| {
            // An accumulating instruction's third source is its destination.
            let accumulates = signatures[half]
                .operands()
                .next()
                .is_some_and(|result| result.role == Role::Updated);
            let index = if position == 3 && accumulates {
                0
            } else {
                position
            };
            register(lines[half], index).filter(|(register, _)| register.file == File::Vector)
        });
        let ((x, _), (y, text)) = first.zip(second)?;
        let banks = if position == 0 || position == 3 && !is_long {
            2
        } else {
            4
        };
        Some((position, [x, y], banks, text))
    })
}
