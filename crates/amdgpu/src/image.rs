//! The widths of an image instruction's operands, which follow from its modifiers.

use arrayvec::ArrayVec;
use gpuasm_amdgpu_description::chips::UNPACKED_D16;
use gpuasm_amdgpu_description::rules::{ATOMIC, MULTISAMPLED, SWAP};
use gpuasm_amdgpu_description::{Kind, Operand};

use crate::Target;
use crate::tables::Signature;

/// The most registers that an address names one by one.
pub const MOST_PARTS: usize = 13;

pub fn data_width(target: Target, signature: &Signature, operand: &Operand, bits: u128) -> u8 {
    let value = |name| signature.modifier(name, bits).unwrap_or(0);
    let values = value("dmask").count_ones().max(operand.width.into());
    let packed = value("d16") == 1 && !target.chip().has(UNPACKED_D16);
    (if packed { values.div_ceil(2) } else { values } + value("tfe")) as u8
}

/// The dwords of the address. Before gfx10 the encoding does not tell, and this is the fewest.
pub fn address_width(target: Target, signature: &Signature, bits: u128) -> u8 {
    let value = |name| signature.modifier(name, bits).unwrap_or(0) as usize;
    let case = if target.generation() < 10 {
        0
    } else {
        value("dim") + 8 * value("a16")
    };
    signature.address_shape().0.get(case).copied().unwrap_or(1)
}

/// Where the instruction keeps the first register of each part of the address, in bytes.
pub fn address_bytes(operand: &Operand) -> impl Iterator<Item = usize> {
    operand
        .field
        .positions()
        .step_by(8)
        .map(|bit| usize::from(bit / 8))
}

/// The widths of the parts of an address of `width` dwords whose registers are named one by one.
pub fn address_parts(
    operand: &Operand,
    signature: &Signature,
    width: u8,
) -> ArrayVec<u8, MOST_PARTS> {
    let room = operand.field.width() as usize / 8;
    // gfx10 has room for every register, and so names no groups.
    let groups = if room < MOST_PARTS {
        signature.address_shape().1
    } else {
        &[]
    };
    let (mut parts, mut left) = (ArrayVec::new(), width);
    while left > 0 {
        let is_last = parts.len() + 1 >= room.min(MOST_PARTS);
        let part = if is_last {
            left
        } else {
            groups.get(parts.len()).map_or(1, |&group| group.min(left))
        };
        parts.push(part);
        left -= part;
    }
    parts
}

/// The rule that `dmask` or `dim` breaks, if any.
pub fn broken_rule(signature: &Signature, bits: u128) -> Option<&'static str> {
    let data = signature
        .operands()
        .next()
        .filter(|operand| operand.kind == Kind::ImageData)?;
    let dmask = signature.modifier("dmask", bits)?;
    if data.width == 4 && !dmask.is_power_of_two() {
        Some("a gather's `dmask` has exactly one bit set")
    } else if signature.has(SWAP) && !matches!(dmask, 3 | 15) {
        Some("the `dmask` of a compare-and-swap is 0x3 or 0xf")
    } else if signature.has(ATOMIC) && !signature.has(SWAP) && !matches!(dmask, 1 | 3) {
        Some("an atomic's `dmask` is 0x1 or 0x3")
    } else if signature.has(MULTISAMPLED) && signature.modifier("dim", bits) < Some(6) {
        Some("`dim` must be 2D_MSAA or 2D_MSAA_ARRAY")
    } else {
        None
    }
}
