//! asfermi's notations for numbers.

use gpuasm_syntax::{Diagnostic, Result};

/// A number as it is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// `12`, `-12` or `0xc`.
    Integer(i64),
    /// `F1.5`.
    Float(f32),
    /// `FH1.5` or `FL1.5`: half the bits of a double.
    OfDouble(u32),
    /// `H12` or `L12`: half the bits of a 64-bit integer.
    OfLong(u32),
}

impl Number {
    /// Its 32 bits.
    pub fn bits(self) -> u32 {
        match self {
            Self::Integer(value) => value as u32,
            Self::Float(value) => value.to_bits(),
            Self::OfDouble(bits) | Self::OfLong(bits) => bits,
        }
    }
}

/// `text` without `prefix`, in either letter case.
pub fn strip<'t>(text: &'t str, prefix: &str) -> Option<&'t str> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// Splits `text` after the characters at its start that `belongs` accepts.
pub fn take(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|letter| !belongs(letter)).unwrap_or(text.len()))
}

/// The integer at the start of `text`, if there is one, and what follows it. It has at most `bits` bits, with or without a sign.
pub fn integer(text: &str, bits: u32) -> Result<Option<(i128, &str)>> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (radix, digits) = strip(unsigned, "0x").map_or((10, unsigned), |digits| (16, digits));
    let (digits, rest) = take(digits, |digit| digit.is_digit(radix));
    if digits.is_empty() {
        return Ok(None);
    }
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let value = i128::from_str_radix(digits, radix).ok();
    let value = value
        .map(|magnitude| sign * magnitude)
        .filter(|value| (-1 << (bits - 1)..1 << bits).contains(value));
    let written = &text[..text.len() - rest.len()];
    let too_wide = || Diagnostic::error(written, format!("this does not fit in {bits} bits"));
    Ok(Some((value.ok_or_else(too_wide)?, rest)))
}

/// The decimal float at the start of `text`, if there is one, and what follows it.
pub fn float(text: &str) -> Option<(f64, &str)> {
    let digits = |text| take(text, |digit| digit.is_ascii_digit());
    let signless = |text| <str>::strip_prefix(text, ['-', '+']).unwrap_or(text);
    let unsigned = signless(text);
    let special = ["infinity", "inf", "nan"]
        .iter()
        .find_map(|name| strip(unsigned, name));
    let rest = special.unwrap_or_else(|| {
        let (_, rest) = digits(unsigned);
        let rest = rest.strip_prefix('.').map_or(rest, |rest| digits(rest).1);
        match strip(rest, "e").map(|exponent| digits(signless(exponent))) {
            Some((exponent, rest)) if !exponent.is_empty() => rest,
            _ => rest,
        }
    });
    Some((text[..text.len() - rest.len()].parse().ok()?, rest))
}

/// `value` in single precision, rounded from the double as asfermi does.
pub fn single(value: f64, written: &str) -> Result<f32> {
    if value.is_finite() && (value as f32).is_infinite() {
        return Err(Diagnostic::error(written, "this is too large for a float"));
    }
    Ok(value as f32)
}

/// The number at the start of `text` in any notation, if there is one, and what follows it.
pub fn read(text: &str) -> Result<Option<(Number, &str)>> {
    for (letter, shift) in [("H", 32), ("L", 0)] {
        if let Some((value, rest)) = strip(text, "F").and_then(|text| float(strip(text, letter)?)) {
            return Ok(Some((
                Number::OfDouble((value.to_bits() >> shift) as u32),
                rest,
            )));
        }
        if let Some(text) = strip(text, letter) {
            let half = |(value, rest)| (Number::OfLong((value >> shift) as u32), rest);
            return Ok(integer(text, 64)?.map(half));
        }
    }
    if let Some((value, rest)) = strip(text, "F").and_then(float) {
        return Ok(Some((Number::Float(single(value, text)?), rest)));
    }
    Ok(integer(text, 32)?.map(|(value, rest)| (Number::Integer(value as i64), rest)))
}

/// A directive's argument, from 0 to `most`.
pub fn count(text: &str, most: u32) -> Result<u32> {
    let Some((value, "")) = integer(text, 64)? else {
        return Err(Diagnostic::error(
            text,
            "expected a number, such as 16 or 0x10",
        ));
    };
    let fitting = u32::try_from(value).ok().filter(|&value| value <= most);
    fitting.ok_or_else(|| Diagnostic::error(text, format!("this must be from 0 to {most}")))
}
