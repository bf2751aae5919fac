//! What the driver sets up for a kernel on each target.

use super::attribute::id;
use crate::Parameter;

/// The most bytes of parameters that a kernel can have.
pub const MAX_PARAMETER_BYTES: u32 = 32764;
/// Above this many bytes, parameters are described by `kparam_info_v2`.
const MAX_SHORT_PARAMETER_BYTES: u32 = 4352;
/// The size of a constant bank.
pub const BANK_SIZE: u32 = 0x10000;

/// The most bytes of shared memory or of stack: what an address offset can reach.
pub const MAX_MEMORY: u32 = 1 << 23;
/// Each variable in a stack frame is rounded up to this, which keeps the stack pointer aligned.
pub const STACK_ALIGNMENT: u32 = 16;

/// The most bytes of parameters on one target.
pub fn max_parameter_bytes(sm: u32) -> u32 {
    match sm {
        ..30 => 4096,
        30..70 => MAX_SHORT_PARAMETER_BYTES,
        70.. => MAX_PARAMETER_BYTES,
    }
}

/// The constant bank of a function's own constants and jump tables.
pub fn function_bank(sm: u32) -> u32 {
    if sm < 30 { 16 } else { 2 }
}

/// The constant bank of `__constant__` variables.
pub fn variable_bank(sm: u32) -> u32 {
    if sm < 30 { 2 } else { 3 }
}

/// The constant bank that holds the addresses of a file's global variables.
pub fn address_bank(sm: u32) -> u32 {
    if sm < 30 { 14 } else { 4 }
}

/// The most registers that a thread can have.
pub fn max_registers(sm: u32) -> u32 {
    if sm < 35 { 63 } else { 255 }
}

/// The most registers that a thread can have in a block of `threads`, as ptxas states it.
pub fn max_registers_in_block(sm: u32, threads: u32) -> u32 {
    let in_block = if matches!(sm, ..30 | 53 | 62) {
        1 << 15
    } else {
        1 << 16
    };
    // Registers are given out eight at a time, to four warps at a time.
    (in_block / threads.clamp(1, 1024).next_multiple_of(128) / 8 * 8).min(max_registers(sm))
}

/// Where parameters of `size` bytes in all start in constant bank 0.
pub fn parameter_base(sm: u32, size: u32) -> u32 {
    match sm {
        100.. => 0x380,
        90.. => 0x210,
        ..30 => 0x20,
        30..70 => 0x140,
        _ if size > MAX_SHORT_PARAMETER_BYTES => 0x1a80,
        _ => 0x160,
    }
}

/// Where constant bank 0 holds the default memory descriptor, on targets that have one.
pub fn descriptor_offset(sm: u32) -> Option<u32> {
    match sm {
        100.. => Some(0x358),
        90.. => Some(0x208),
        80.. => Some(0x118),
        _ => None,
    }
}

/// The bank and the offset of the initial stack pointer.
pub fn stack_slot(sm: u32) -> (u32, u32) {
    match sm {
        ..30 => (1, 0x100),
        30..50 => (0, 0x44),
        50..70 => (0, 0x20),
        70..100 => (0, 0x28),
        100.. => (0, 0x37c),
    }
}

/// Where constant bank 0 holds `block_dim.x` to `grid_dim.z`, if `name` is one of them.
pub fn dimension_offset(sm: u32, name: &str) -> Option<u32> {
    let (block, grid) = match sm {
        ..30 | 50..70 => (0x8, 0x14),
        30..50 => (0x28, 0x34),
        70..100 => (0, 0xc),
        100.. => (0x360, 0x370),
    };
    let [vector @ .., b'.', axis @ b'x'..=b'z'] = name.as_bytes() else {
        return None;
    };
    let offset = 4 * u32::from(axis - b'x');
    match vector {
        b"block_dim" => Some(block + offset),
        b"grid_dim" => Some(grid + offset),
        _ => None,
    }
}

/// The bytes at the start of a kernel's shared memory that belong to the driver.
pub fn reserved_shared(sm: u32) -> u32 {
    if sm >= 90 { 0x400 } else { 0 }
}

/// Where the last of `parameters` ends.
pub fn parameter_size(parameters: &[Parameter]) -> u32 {
    parameters
        .last()
        .map_or(0, |last| last.offset.saturating_add(last.size))
}

/// The attribute that describes `parameters`.
pub fn parameter_attribute(parameters: &[Parameter]) -> u8 {
    if parameter_size(parameters) > MAX_SHORT_PARAMETER_BYTES {
        id::KPARAM_INFO_V2
    } else {
        id::KPARAM_INFO
    }
}

/// Marks a parameter in `kparam_info` as lying in the constant bank.
const IN_BANK: u32 = 0x1f000;

/// The values of the attributes of type `kind` that describe `parameters`: the last one first,
/// unless the file is `linked`. Where `cbank_param_offsets` lists them too, as up to CUDA 4.0,
/// each starts with all ones.
pub fn describe(
    kind: u8,
    parameters: &[Parameter],
    linked: bool,
    is_listed: bool,
) -> impl Iterator<Item = [u32; 3]> {
    (0..parameters.len()).map(move |index| {
        let ordinal = if linked {
            index
        } else {
            parameters.len() - 1 - index
        };
        let parameter = &parameters[ordinal];
        let size = match kind {
            id::KPARAM_INFO => parameter.size << 18 | (IN_BANK ^ parameter.flags),
            _ => parameter.flags << 16 | parameter.size,
        };
        [
            if is_listed { u32::MAX } else { 0 },
            parameter.offset << 16 | ordinal as u32,
            size,
        ]
    })
}

/// The parameters that `records` describe, in order.
pub fn parameters(records: &[super::attribute::Record]) -> Vec<Parameter> {
    let mut found: Vec<_> = records
        .iter()
        .filter_map(|record| {
            let (place, size) = (record.word(1)?, record.word(2)?);
            let (size, flags) = match record.id {
                id::KPARAM_INFO => (size >> 18, size & 0x3ffff ^ IN_BANK),
                id::KPARAM_INFO_V2 => (size & 0xffff, size >> 16),
                _ => return None,
            };
            Some((place & 0xffff, place >> 16, size, flags))
        })
        .collect();
    found.sort_unstable();
    let parameter = |(index, (_, offset, size, flags))| Parameter {
        name: format!("param{index}"),
        offset,
        size,
        flags,
    };
    found.into_iter().enumerate().map(parameter).collect()
}
