//! From a modifier as it is written to the value of its field.

use gpuasm_amdgpu_description::{Modifier, Style};
use gpuasm_syntax::{Cursor, Diagnostic, Result, Scope};

use super::{DATA_FORMATS, SYSTEM_SCOPE, controls, hints, holes, number_formats};
use crate::Target;
use crate::symbolic::{call, number_in, one_of};
use crate::tables::{Signature, value_names};

/// A modifier as it is written.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    /// The whole of it.
    pub text: &'a str,
    pub name: &'a str,
    /// What follows the colon.
    pub value: Option<&'a str>,
    /// That as a number, if it is one.
    pub number: Option<i64>,
}

impl Written<'_> {
    /// Whether this is a way to write `modifier`.
    #[inline]
    pub fn means(&self, target: Target, modifier: &Modifier) -> bool {
        let is = |name: &str| self.name.eq_ignore_ascii_case(name);
        match modifier.style {
            Style::Flag if self.value.is_some() => false,
            Style::Flag => {
                is(modifier.name)
                    || self
                        .negated()
                        .is_some_and(|name| name.eq_ignore_ascii_case(modifier.name))
            }
            Style::Omod => is("mul") || is("div"),
            Style::Dpp | Style::DppShare => {
                is("quad_perm") || controls(target).any(|control| is(control.0))
            }
            Style::Format => is("format") || (is("dfmt") || is("nfmt")) && target.generation() < 10,
            _ => is(modifier.name) || is("inst_offset") && modifier.name == "offset",
        }
    }

    /// For `noglc` and its like, the flag that it clears.
    pub fn negated(&self) -> Option<&str> {
        self.name
            .split_at_checked(2)
            .filter(|(no, _)| no.eq_ignore_ascii_case("no"))
            .map(|(_, name)| name)
    }

    fn refuse(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(self.text, message)
    }

    fn in_range(&self, least: i64, most: i64) -> Result<i64> {
        self.number
            .filter(|number| (least..=most).contains(number))
            .ok_or_else(|| match most - least {
                0 => self.refuse(format!("`{}` can only be {most} here", self.name)),
                _ => self.refuse(format!(
                    "`{}` must be a number from {least} to {most}",
                    self.name
                )),
            })
    }
}

/// The value of the field of `modifier`, which holds `before` so far. `all` are the line's modifiers.
pub fn read<'a>(
    (target, signature, modifier): (Target, &Signature, &Modifier),
    (written, all): (&Written<'a>, &[Written<'a>]),
    before: u32,
    scope: Scope<'_, 'a>,
) -> Result<u32> {
    let width = modifier.field.width();
    let most = ((1i64 << width) - 1) & !i64::from(modifier.refuses);
    let text = written.value.unwrap_or(&written.text[written.text.len()..]);
    let mut cursor = Cursor::new(text);
    let is = |name: &str| written.name.eq_ignore_ascii_case(name);
    let value = match modifier.style {
        Style::Flag => return Ok(is(modifier.name).into()),
        Style::Signed | Style::SignedHex if most >> (width - 1) != 0 => {
            return Ok((written.in_range(-(most / 2) - 1, most / 2)? & most) as u32);
        }
        // Before gfx11, `bound_ctrl:0` was how the bit was set.
        Style::Decimal if target.generation() < 11 && modifier.name == "bound_ctrl" => {
            return written.in_range(0, 1).map(|_| 1);
        }
        Style::Dpp8Fi => return Ok(written.in_range(0, 1)? as u32 + 1),
        Style::Omod => {
            return match (is("mul"), written.number) {
                (_, Some(1)) => Ok(0),
                (true, Some(factor @ (2 | 4))) => Ok(factor as u32 / 2),
                (false, Some(2)) => Ok(3),
                _ => Err(written.refuse("the output modifiers are `mul:2`, `mul:4` and `div:2`")),
            };
        }
        Style::List => {
            let value = list(&mut cursor, scope, 1..=4, 1)?;
            let (room, is_ones) = (
                modifier.field.get(u128::MAX),
                holes(signature, modifier) != 0,
            );
            if value & !room != 0 && !is_ones {
                let element = (value & !room).trailing_zeros();
                return Err(written.refuse(format!(
                    "this instruction has no bit for element {element} of `{}`",
                    modifier.name
                )));
            }
            value & room
        }
        Style::Dpp8 => list(&mut cursor, scope, 8..=8, 3)?,
        Style::Dpp if is("quad_perm") => list(&mut cursor, scope, 4..=4, 2)?,
        Style::Dpp | Style::DppShare => return dpp_control(target, modifier, written),
        Style::Swizzle if call(&mut cursor, "swizzle") => swizzle(target, &mut cursor, scope)?,
        Style::Format if is("dfmt") => return Ok(before & !15 | written.in_range(0, 15)? as u32),
        Style::Format if is("nfmt") => {
            return Ok(before & 15 | (written.in_range(0, 7)? as u32) << 4);
        }
        Style::Format if cursor.eat(b'[') => format(target, &mut cursor)?,
        Style::LoadHint | Style::StoreHint | Style::AtomicHint if written.number.is_none() => {
            return hint(modifier, written, all);
        }
        style => {
            let Some((prefix, names)) = style.names() else {
                if written.number.is_none() {
                    scope.constant(text)?;
                }
                return Ok(written.in_range(0, most)? as u32);
            };
            let number = written
                .number
                .filter(|_| style != Style::Dim)
                .and_then(|number| u32::try_from(number).ok());
            let named = style
                .value_named(text)
                .or_else(|| style.value_named(&text.to_ascii_uppercase()));
            return named
                .or(number.filter(|&number| (number as usize) < names.len()))
                .ok_or_else(|| {
                    written.refuse(format!(
                        "`{}` is one of {prefix}{}",
                        modifier.name,
                        names.join(&format!(", {prefix}"))
                    ))
                });
        }
    };
    cursor.end().map(|()| value)
}

/// Takes `[a, b, …]` and packs its elements.
fn list<'a>(
    cursor: &mut Cursor<'a>,
    scope: Scope<'_, 'a>,
    counts: std::ops::RangeInclusive<u32>,
    element_bits: u32,
) -> Result<u32> {
    let (mut value, mut count) = (0, 0);
    while count < *counts.start() || count < *counts.end() && cursor.peek() == Some(b',') {
        cursor.expect(if count == 0 { b'[' } else { b',' })?;
        value |= number_in(cursor, scope, 0, (1 << element_bits) - 1)? << (count * element_bits);
        count += 1;
    }
    cursor.expect(b']').map(|()| value)
}

fn dpp_control(target: Target, modifier: &Modifier, written: &Written) -> Result<u32> {
    let mut refusal =
        written.refuse("a double-precision DPP takes only `row_newbcast` or `row_share`");
    let allowed =
        controls(target).filter(|control| modifier.style == Style::Dpp || control.1 == 0x150);
    for (_, first, numbers) in
        allowed.filter(|control| written.name.eq_ignore_ascii_case(control.0))
    {
        match numbers.map(|(least, most)| {
            written
                .in_range(least.into(), most.into())
                .map(|number| number as u32 - least)
        }) {
            Some(Ok(number)) => return Ok(first + number),
            Some(Err(_)) if first & !1 == 0x142 => {
                refusal = written.refuse("`row_bcast` is 15 or 31")
            }
            Some(Err(error)) => refusal = error,
            None if written.value.is_none() => return Ok(first),
            None => refusal = written.refuse("this control takes no value"),
        }
    }
    Err(refusal)
}

fn hint(modifier: &Modifier, written: &Written, all: &[Written]) -> Result<u32> {
    let text = written.value.unwrap_or_default().to_ascii_uppercase();
    let (prefix, names) = hints(modifier.style);
    let is_atomic = modifier.style == Style::AtomicHint;
    let name = if text == "TH_DEFAULT" {
        "RT"
    } else {
        text.strip_prefix(prefix).unwrap_or_default()
    };
    let value = match name {
        "" => None,
        "RT_RETURN" if is_atomic => Some(1),
        "BYPASS" if !is_atomic => Some(3),
        // Any kind of access may name the default.
        _ => names[..1 << modifier.field.width()]
            .iter()
            .position(|known| *known == name),
    };
    let Some(value) = value.or(["TH_LOAD_RT", "TH_STORE_RT", "TH_ATOMIC_RT"]
        .contains(&&*text)
        .then_some(0))
    else {
        let known: Vec<_> = names[..1 << modifier.field.width()]
            .iter()
            .copied()
            .filter(|name| !name.is_empty())
            .collect();
        return Err(written.refuse(format!(
            "here `th` is one of {prefix}{}",
            known.join(&format!(", {prefix}"))
        )));
    };
    let is_system = all
        .iter()
        .filter(|other| other.name.eq_ignore_ascii_case("scope"))
        .any(|scope| {
            scope.number == Some(SYSTEM_SCOPE.into())
                || scope
                    .value
                    .is_some_and(|name| name.eq_ignore_ascii_case("SCOPE_SYS"))
        });
    if value == 3 && !is_atomic && is_system != (name == "BYPASS") {
        return Err(written.refuse(format!(
            "this hint is {prefix}BYPASS with SCOPE_SYS, and {prefix}{} without",
            names[3]
        )));
    }
    Ok(value as u32)
}

/// Reads the rest of `[BUF_FMT_…]` or `[BUF_DATA_FORMAT_…, BUF_NUM_FORMAT_…]`.
fn format(target: Target, cursor: &mut Cursor) -> Result<u32> {
    // The default is the one name that LLVM never prints.
    let unified = |name: &str| {
        let mut names = value_names("format", target.set).chain([(1, "BUF_FMT_8_UNORM")]);
        names
            .find(|entry| entry.1 == name && target.generation() >= 10)
            .map(|entry| entry.0)
    };
    let (start, numbers) = (*cursor, number_formats(target));
    let mut parts = [None; 2];
    while parts == [None; 2] || cursor.eat(b',') {
        let word = cursor
            .word()
            .ok_or_else(|| cursor.expected("the name of a format"))?;
        let name = word.to_ascii_uppercase();
        if let Some(value) = unified(&name).filter(|_| parts == [None; 2]) {
            return cursor.expect(b']').map(|()| value);
        }
        let find = |prefix, names: &[&str]| {
            names
                .iter()
                .position(|known| name.strip_prefix(prefix) == Some(known))
        };
        match [
            find("BUF_DATA_FORMAT_", &DATA_FORMATS),
            find("BUF_NUM_FORMAT_", &numbers),
        ] {
            [Some(data), _] if parts[0].is_none() => parts[0] = Some(data),
            [_, Some(number)] if parts[1].is_none() => parts[1] = Some(number),
            [None, None] => {
                return Err(Diagnostic::error(
                    word,
                    format!("{} has no such format", target.chip().name),
                ));
            }
            _ => {
                return Err(Diagnostic::error(
                    word,
                    "this part of the format is given twice",
                ));
            }
        }
    }
    let (data, number) = (parts[0].unwrap_or(1), parts[1].unwrap_or(0));
    let value = match target.generation() {
        ..10 => Some((data | number << 4) as u32),
        _ if data + number == 0 => Some(0),
        _ => unified(&format!(
            "BUF_FMT_{}_{}",
            DATA_FORMATS[data], numbers[number]
        )),
    };
    let message = || format!("{} has no such format", target.chip().name);
    let value = value.ok_or_else(|| Diagnostic::error(cursor.since(start), message()))?;
    cursor.expect(b']').map(|()| value)
}

/// Reads the rest of `swizzle(…)`.
fn swizzle<'a>(target: Target, cursor: &mut Cursor<'a>, scope: Scope<'_, 'a>) -> Result<u32> {
    const MODES: [&str; 7] = [
        "QUAD_PERM",
        "BITMASK_PERM",
        "BROADCAST",
        "SWAP",
        "REVERSE",
        "FFT",
        "ROTATE",
    ];
    let modes = if target.generation() >= 9 {
        &MODES[..]
    } else {
        &MODES[..5]
    };
    let number = |cursor: &mut Cursor<'a>, least, most| {
        cursor.expect(b',')?;
        number_in(cursor, scope, least, most)
    };
    let group = |cursor: &mut Cursor<'a>, least, most| {
        let start = *cursor;
        let size = Some(number(cursor, least, most)?).filter(|size| size.is_power_of_two());
        size.ok_or_else(|| {
            Diagnostic::error(cursor.since(start), "the size of a group is a power of two")
        })
    };
    let value = match MODES[one_of(cursor, modes)? as usize] {
        "QUAD_PERM" => (0..4).try_fold(0x8000, |value, lane| {
            number(cursor, 0, 3).map(|from| value | from << (2 * lane))
        })?,
        "BROADCAST" => {
            let size = group(cursor, 2, 32)?;
            (32 - size) | number(cursor, 0, size - 1)? << 5
        }
        "SWAP" => 31 | group(cursor, 1, 16)? << 10,
        "REVERSE" => 31 | (group(cursor, 2, 32)? - 1) << 10,
        "FFT" => 0xe000 | number(cursor, 0, 31)?,
        "ROTATE" => 0xc000 | number(cursor, 0, 1)? << 10 | number(cursor, 0, 31)? << 5,
        _ => {
            cursor.expect(b',')?;
            let letters = cursor.quoted()?;
            let value = letters.bytes().try_fold(0, |value: u32, letter| {
                Some(
                    value << 1
                        | [0, 1 << 5, 1, 1 | 1 << 10]
                            [b"01pi".iter().position(|&known| known == letter)?],
                )
            });
            let value = value.filter(|_| letters.len() == 5);
            value.ok_or_else(|| {
                Diagnostic::error(letters, "a mask is five of the letters 0, 1, p and i")
            })?
        }
    };
    cursor.expect(b')').map(|()| value)
}
