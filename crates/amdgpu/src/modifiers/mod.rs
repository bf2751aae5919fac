//! Modifiers: what their values are called, and how they are printed.

mod read;

use std::io::Write;

use gpuasm_amdgpu_description::chips::UNIFIED_REGISTERS;
use gpuasm_amdgpu_description::{Modifier, Style};

use crate::Target;
use crate::print::{sign_extend, write_decimal, write_hex, write_signed_hex};
use crate::tables::{Signature, value_name};

pub use read::{Written, read};

/// A DPP control: its name, its first value, and the first and last number that it takes.
type Control = (&'static str, u32, Option<(u32, u32)>);

/// The DPP controls besides `quad_perm`.
fn controls(target: Target) -> impl Iterator<Item = Control> {
    const ROWS: [Control; 5] = [
        ("row_shl", 0x101, Some((1, 15))),
        ("row_shr", 0x111, Some((1, 15))),
        ("row_ror", 0x121, Some((1, 15))),
        ("row_mirror", 0x140, None),
        ("row_half_mirror", 0x141, None),
    ];
    const GCN: [Control; 7] = [
        ("wave_shl", 0x130, Some((1, 1))),
        ("wave_rol", 0x134, Some((1, 1))),
        ("wave_shr", 0x138, Some((1, 1))),
        ("wave_ror", 0x13c, Some((1, 1))),
        ("row_bcast", 0x142, Some((15, 15))),
        ("row_bcast", 0x143, Some((31, 31))),
        ("row_newbcast", 0x150, Some((0, 15))),
    ];
    const RDNA: [Control; 2] = [
        ("row_share", 0x150, Some((0, 15))),
        ("row_xmask", 0x160, Some((0, 15))),
    ];
    let own = match target.generation() {
        10.. => &RDNA[..],
        _ if target.chip().has(UNIFIED_REGISTERS) => &GCN,
        _ => &GCN[..6],
    };
    ROWS.iter().chain(own).copied()
}

/// The name of the DPP control `value`, and its number.
fn control(target: Target, value: u32) -> Option<(&'static str, Option<u32>)> {
    controls(target).find_map(|(name, first, numbers)| {
        let (least, most) = numbers.unwrap_or_default();
        let number = value.checked_sub(first)? + least;
        (number <= most).then_some((name, numbers.map(|_| number)))
    })
}

const DEVICE_SCOPE: u32 = 2;
const SYSTEM_SCOPE: u32 = 3;

/// What the names of a temporal hint start with, and how each goes on.
fn hints(style: Style) -> (&'static str, [&'static str; 8]) {
    match style {
        Style::LoadHint => (
            "TH_LOAD_",
            ["RT", "NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT", ""],
        ),
        Style::StoreHint => (
            "TH_STORE_",
            ["RT", "NT", "HT", "WB", "NT_RT", "RT_NT", "NT_HT", "NT_WB"],
        ),
        _ => (
            "TH_ATOMIC_",
            [
                "RT",
                "RETURN",
                "NT",
                "NT_RETURN",
                "CASCADE_RT",
                "",
                "CASCADE_NT",
                "",
            ],
        ),
    }
}

#[rustfmt::skip]
const DATA_FORMATS: [&str; 16] = [
    "INVALID", "8", "16", "8_8", "32", "16_16", "10_11_11", "11_11_10", "10_10_10_2", "2_10_10_10",
    "8_8_8_8", "32_32", "16_16_16_16", "32_32_32", "32_32_32_32", "RESERVED_15",
];

fn number_formats(target: Target) -> [&'static str; 8] {
    let sixth = if target.generation() < 8 {
        "SNORM_OGL"
    } else {
        "RESERVED_6"
    };
    [
        "UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", sixth, "FLOAT",
    ]
}

/// Whether the value that `modifier` has in `bits` means anything.
#[inline]
pub fn has_meaning(target: Target, modifier: &Modifier, bits: u128) -> bool {
    let value = || modifier.field.get(bits);
    match modifier.style {
        Style::Dpp | Style::DppShare => value() < 256 || control(target, value()).is_some(),
        Style::Dpp8Fi => matches!(value(), 1 | 2),
        Style::Select => value() < 7,
        Style::Unused => value() < 3,
        _ => true,
    }
}

/// What the elements of a list that the instruction has no room for are printed as.
fn holes(signature: &Signature, modifier: &Modifier) -> u32 {
    if modifier.field.get(signature.default) == 0 {
        0
    } else {
        !modifier.field.get(u128::MAX)
    }
}

fn write_list(value: u32, count: u32, element_bits: u32, out: &mut Vec<u8>) {
    for index in 0..count {
        let element = value >> (index * element_bits) & ((1 << element_bits) - 1);
        out.extend([if index == 0 { b'[' } else { b',' }, b'0' + element as u8]);
    }
    out.push(b']');
}

/// Writes a blank and `modifier`, unless it has its default. If `plain`, a number stands for a
/// spelling that could lose bits.
#[inline]
pub fn write(
    target: Target,
    signature: &Signature,
    modifier: &Modifier,
    bits: u128,
    plain: bool,
    out: &mut Vec<u8>,
) {
    let value = modifier.field.get(bits);
    if modifier.shown || value != modifier.field.get(signature.default) {
        out.push(b' ');
        write_value(target, signature, modifier, bits, plain, out);
    }
}

fn write_value(
    target: Target,
    signature: &Signature,
    modifier: &Modifier,
    bits: u128,
    plain: bool,
    out: &mut Vec<u8>,
) {
    let (value, width) = (modifier.field.get(bits), modifier.field.width());
    match modifier.style {
        Style::Flag => return out.extend(modifier.name.bytes()),
        Style::Omod => {
            return out.extend(["", "mul:2", "mul:4", "div:2"][value as usize & 3].bytes());
        }
        Style::Dpp | Style::DppShare => {
            let (name, number) = control(target, value).unwrap_or(("quad_perm:", None));
            out.extend(name.bytes());
            return match number {
                Some(number) => drop(write!(out, ":{number}")),
                None if value < 256 => write_list(value, 4, 2, out),
                None => {}
            };
        }
        _ => out.extend(modifier.name.bytes().chain([b':'])),
    }
    match modifier.style {
        Style::Signed => write_decimal(sign_extend(value, width), out),
        Style::SignedHex => write_signed_hex(sign_extend(value, width), out),
        Style::Hex => write_hex(value.into(), out),
        Style::Table if value > 10 => write_hex(value.into(), out),
        Style::List => write_list(value | holes(signature, modifier), width, 1, out),
        Style::Dpp8 => write_list(value, 8, 3, out),
        Style::Dpp8Fi => out.push(b'1'),
        Style::Swizzle if !plain => write_swizzle(target, value, out),
        Style::Format if !plain => write_format(target, value, out),
        Style::LoadHint | Style::StoreHint | Style::AtomicHint => {
            let scope = signature.modifier("scope", bits).unwrap_or(0);
            let (prefix, names) = hints(modifier.style);
            let is_atomic = modifier.style == Style::AtomicHint;
            let name = match value {
                3 if !is_atomic && scope == SYSTEM_SCOPE => "BYPASS",
                4.. if is_atomic && scope >= DEVICE_SCOPE => names[value as usize & 6],
                4.. if is_atomic => "",
                _ => names[value as usize & 7],
            };
            if plain || name.is_empty() {
                out.extend(prefix.bytes().filter(|_| is_atomic && !plain));
                write_hex(value.into(), out);
            } else {
                out.extend(prefix.bytes().chain(name.bytes()));
            }
        }
        style => match style
            .names()
            .and_then(|(prefix, names)| Some((prefix, names.get(value as usize)?)))
        {
            Some((prefix, name)) => out.extend(prefix.bytes().chain(name.bytes())),
            None => write_decimal(value.into(), out),
        },
    }
}

fn write_format(target: Target, value: u32, out: &mut Vec<u8>) {
    let data = DATA_FORMATS[value as usize & 15];
    let number = number_formats(target)[value as usize >> 4 & 7];
    let _ = match value_name("format", target.set, value) {
        Some(name) => write!(out, "[{name}]"),
        None if target.generation() >= 10 => write!(out, "{value}"),
        None if value >> 4 == 0 => write!(out, "[BUF_DATA_FORMAT_{data}]"),
        None if value & 15 == 1 => write!(out, "[BUF_NUM_FORMAT_{number}]"),
        None => write!(out, "[BUF_DATA_FORMAT_{data},BUF_NUM_FORMAT_{number}]"),
    };
}

fn write_swizzle(target: Target, value: u32, out: &mut Vec<u8>) {
    // A lane reads from lane `(lane & and | or) ^ xor`.
    let (and, or, xor) = (value & 31, value >> 5 & 31, value >> 10 & 31);
    let group = 32 - and;
    let _ = match value {
        0xe000.. if target.generation() >= 9 => write!(out, "swizzle(FFT,{and})"),
        0xc000.. if target.generation() >= 9 => write!(out, "swizzle(ROTATE,{},{or})", xor & 1),
        0x8100.. => write!(out, "{value}"),
        0x8000.. => {
            let [a, b, c, d] = [0, 2, 4, 6].map(|shift| value >> shift & 3);
            write!(out, "swizzle(QUAD_PERM,{a},{b},{c},{d})")
        }
        _ if (and, or) == (31, 0) && xor.is_power_of_two() => write!(out, "swizzle(SWAP,{xor})"),
        _ if (and, or) == (31, 0) && xor > 0 && (xor + 1).is_power_of_two() => {
            write!(out, "swizzle(REVERSE,{})", xor + 1)
        }
        _ if group > 1 && group.is_power_of_two() && or < group && xor == 0 => {
            write!(out, "swizzle(BROADCAST,{group},{or})")
        }
        _ => {
            let letter = |bit: u32| {
                ['0', 'p', 'i', '1']
                    [(((or ^ xor) >> bit & 1) << 1 | ((and | or) ^ xor) >> bit & 1) as usize]
            };
            write!(
                out,
                "swizzle(BITMASK_PERM,\"{}\")",
                (0..5).rev().map(letter).collect::<String>()
            )
        }
    };
}
