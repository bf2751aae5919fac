//! Inline and literal constants.

use gpuasm_amdgpu_description::Number;

use crate::print::{write_decimal, write_hex};

/// The source code of a literal of 32 bits.
pub const LITERAL: u16 = 255;
/// The source code of a literal of 64 bits, on processors that have them.
pub const LITERAL64: u16 = 254;

const FIRST_FLOAT: u16 = 240;
/// The inline floats, each as text and as a half, a bfloat, a single and a double.
const FLOATS: [(&str, [u64; 4]); 9] = [
    ("0.5", [0x3800, 0x3f00, 0x3f00_0000, 0x3fe0 << 48]),
    ("-0.5", [0xb800, 0xbf00, 0xbf00_0000, 0xbfe0 << 48]),
    ("1.0", [0x3c00, 0x3f80, 0x3f80_0000, 0x3ff0 << 48]),
    ("-1.0", [0xbc00, 0xbf80, 0xbf80_0000, 0xbff0 << 48]),
    ("2.0", [0x4000, 0x4000, 0x4000_0000, 0x4000 << 48]),
    ("-2.0", [0xc000, 0xc000, 0xc000_0000, 0xc000 << 48]),
    ("4.0", [0x4400, 0x4080, 0x4080_0000, 0x4010 << 48]),
    ("-4.0", [0xc400, 0xc080, 0xc080_0000, 0xc010 << 48]),
    (
        "0.15915494",
        [0x3118, 0x3e22, 0x3e22_f983, 0x3fc4_5f30_6dc9_c882],
    ),
];

/// Whether `code` is an inline constant. 1/(2π) came with gfx8.
#[inline]
pub fn is_inline(code: u16, generation: u8) -> bool {
    matches!(code, 128..=208 | 240..=247) || code == 248 && generation >= 8
}

/// The bits in which an integer must fit.
pub fn width(number: Number) -> u32 {
    match number {
        Number::I16 | Number::F16 | Number::Bf16 => 16,
        Number::I64 | Number::F64 => 64,
        _ => 32,
    }
}

/// Whether `value` fits in `bits`, signed or unsigned.
#[inline]
pub fn fits(value: i64, bits: u32) -> bool {
    bits >= 64 || (-1 << (bits - 1)..1 << bits).contains(&value)
}

fn float_pattern(number: Number, patterns: [u64; 4]) -> u64 {
    match number {
        Number::F16 | Number::PackedF16 => patterns[0],
        Number::SplatF16 => patterns[0] << 16 | patterns[0],
        Number::Bf16 | Number::PackedBf16 => patterns[1],
        Number::B32 | Number::I16 => patterns[2],
        Number::I64 | Number::F64 => patterns[3],
    }
}

/// The inline constant that has the bits of `value`.
#[inline]
pub fn inline_code(value: i64, number: Number, generation: u8) -> Option<u16> {
    let (signed, bits) = match number {
        Number::F16 | Number::Bf16 => (i64::from(value as i16), u64::from(value as u16)),
        Number::I64 | Number::F64 => (value, value as u64),
        _ => (i64::from(value as i32), u64::from(value as u32)),
    };
    match signed {
        0..=64 => Some(128 + signed as u16),
        -16..0 => Some((192 - signed) as u16),
        _ => (FIRST_FLOAT..)
            .zip(FLOATS)
            .find(|(code, float)| {
                float_pattern(number, float.1) == bits && is_inline(*code, generation)
            })
            .map(|(code, _)| code),
    }
}

/// The bits of `value` in an operand of this type, unless it overflows or underflows.
pub fn float_bits(value: f64, number: Number) -> Option<i64> {
    match number {
        Number::I64 | Number::F64 => Some(value.to_bits() as i64),
        Number::B32 | Number::I16 => narrow(value, 8, 23),
        Number::F16 | Number::PackedF16 | Number::SplatF16 => narrow(value, 5, 10),
        // The inline 1/(2π) is the single cut short, not rounded.
        Number::Bf16 | Number::PackedBf16 if value.to_bits() == 0x3fc4_5f30_6725_feed => {
            Some(0x3e22)
        }
        Number::Bf16 | Number::PackedBf16 => narrow(value, 8, 7),
    }
}

/// `value` rounded once, to nearest even, to a smaller IEEE format.
fn narrow(value: f64, exponent_bits: u32, mantissa_bits: u32) -> Option<i64> {
    let bias = (1 << (exponent_bits - 1)) - 1;
    let exponent = ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(1 - bias);
    if exponent > bias {
        return None;
    }
    let exact = value.abs() * 2f64.powi(mantissa_bits as i32 - exponent);
    let rounded = exact.round_ties_even();
    let magnitude = (i64::from(exponent + bias - 1) << mantissa_bits) + rounded as i64;
    let underflows = magnitude >> mantissa_bits == 0 && rounded != exact;
    let overflows = magnitude >> mantissa_bits == (1 << exponent_bits) - 1;
    let sign = i64::from(value.is_sign_negative()) << (exponent_bits + mantissa_bits);
    (!underflows && !overflows).then_some(sign | magnitude)
}

/// Writes the inline constant `code`.
///
/// LLVM prints the floats of a 16-bit integer operand as the bits of halves, which it would read
/// back as literals. `plain` asks for a spelling that reads back.
pub fn write_inline(code: u16, number: Number, plain: bool, out: &mut Vec<u8>) {
    match (
        code.checked_sub(FIRST_FLOAT)
            .and_then(|index| FLOATS.get(usize::from(index))),
        number,
    ) {
        (None, _) => write_decimal(
            if code <= 192 {
                i64::from(code) - 128
            } else {
                192 - i64::from(code)
            },
            out,
        ),
        (Some((_, patterns)), Number::I16) if !plain => write_hex(patterns[0], out),
        (Some((_, patterns)), Number::SplatF16) if plain => {
            write_hex(float_pattern(number, *patterns), out)
        }
        (Some(_), Number::I64 | Number::F64) if code == 248 => {
            out.extend_from_slice(b"0.15915494309189532")
        }
        (Some((text, _)), _) => out.extend_from_slice(text.as_bytes()),
    }
}

/// Writes a literal of `size` bytes. `plain` asks for a spelling that keeps all of its bits.
pub fn write_literal(literal: u64, size: usize, number: Number, plain: bool, out: &mut Vec<u8>) {
    let value = if number == Number::F64 && size == 4 {
        literal << 32
    } else {
        literal
    };
    let inline = inline_code(value as i64, number, 8);
    let forced = match size {
        8 => literal >> 32 == 0,
        _ => inline.is_some() && number != Number::F64,
    };
    match inline {
        _ if forced || plain => {
            out.extend_from_slice(if size == 8 { b"lit64(" } else { b"lit(" });
            write_hex(literal, out);
            out.push(b')');
        }
        Some(code) => write_inline(code, number, plain, out),
        None if number == Number::F64 && value as u32 == 0 => write_hex(value >> 32, out),
        None if matches!(number, Number::I16 | Number::F16) => write_hex(literal & 0xffff, out),
        None => write_hex(literal, out),
    }
}
