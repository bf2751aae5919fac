//! From the notation of such an operand to its number.

use gpuasm_amdgpu_description::Kind;
use gpuasm_syntax::{Cursor, Diagnostic, Result, Scope};

use super::{DELAY_PARTS, INDEX_MODES, PARAMETERS, counters, export_target, no_wait, operations};
use crate::Target;
use crate::tables::{value_name, value_names};

/// Takes a number from `least` to `most`.
pub fn number_in<'a>(
    cursor: &mut Cursor<'a>,
    scope: Scope<'_, 'a>,
    least: u32,
    most: u32,
) -> Result<u32> {
    let start = *cursor;
    let value = cursor.constant(scope)?;
    u32::try_from(value)
        .ok()
        .filter(|value| (least..=most).contains(value))
        .ok_or_else(|| {
            Diagnostic::error(
                cursor.since(start),
                format!("this is {value}, and must be from {least} to {most}"),
            )
        })
}

/// Takes one of `names` and returns its index.
pub fn one_of(cursor: &mut Cursor, names: &[&str]) -> Result<u32> {
    let start = *cursor;
    let word = cursor.word().unwrap_or("?");
    names
        .iter()
        .position(|name| name.eq_ignore_ascii_case(word))
        .map(|index| index as u32)
        .ok_or_else(|| {
            let names: Vec<_> = names
                .iter()
                .copied()
                .filter(|name| !name.is_empty())
                .collect();
            start.expected(&format!("one of {}", names.join(", ")))
        })
}

/// Takes `name(` if that is next.
pub fn call(cursor: &mut Cursor, name: &str) -> bool {
    let mut ahead = *cursor;
    let found = ahead
        .word()
        .is_some_and(|word| word.eq_ignore_ascii_case(name))
        && ahead.eat(b'(');
    if found {
        *cursor = ahead;
    }
    found
}

/// Takes an operand of `kind` in its own spelling. `None` if it is not so written.
pub fn read<'a>(
    target: Target,
    kind: Kind,
    cursor: &mut Cursor<'a>,
    scope: Scope<'_, 'a>,
) -> Result<Option<u32>> {
    let mut ahead = *cursor;
    let word = ahead.word().unwrap_or_default();
    let is_call = word.starts_with(char::is_alphabetic) && ahead.eat(b'(');
    let value = match kind {
        Kind::Waitcnt | Kind::Depctr if is_call => {
            return read_counters(target, kind, cursor, scope).map(Some);
        }
        Kind::Delay if is_call => return read_delay(cursor).map(Some),
        Kind::Hwreg if cursor.eat(b'{') => return read_hwreg_fields(cursor, scope).map(Some),
        Kind::Parameter => return one_of(cursor, &PARAMETERS).map(Some),
        Kind::ExportTarget => {
            let value = (0..64).find(|&value| {
                export_target(target, value).is_some_and(|name| name.eq_ignore_ascii_case(word))
            });
            let value = value.ok_or_else(|| {
                cursor.expected(&format!("an export target of {}", target.chip().name))
            })?;
            cursor.word();
            return Ok(Some(value));
        }
        Kind::Attribute => {
            let lower = word.to_ascii_lowercase();
            let value = lower
                .strip_prefix("attr")
                .and_then(|rest| rest.split_once('.'))
                .and_then(|(number, channel)| {
                    let channel = ["x", "y", "z", "w"]
                        .iter()
                        .position(|name| *name == channel)?;
                    Some(
                        number.parse::<u32>().ok().filter(|&number| number <= 32)? << 2
                            | channel as u32,
                    )
                });
            let value = value
                .ok_or_else(|| cursor.expected("an attribute from `attr0.x` to `attr32.w`"))?;
            cursor.word();
            return Ok(Some(value));
        }
        Kind::Hwreg if call(cursor, "hwreg") => read_hwreg(target, cursor, scope)?,
        Kind::Message if call(cursor, "sendmsg") => read_message(target, cursor, scope)?,
        Kind::GprIdx if call(cursor, "gpr_idx") => {
            let mut modes = 0;
            while if modes == 0 {
                cursor.peek() != Some(b')')
            } else {
                cursor.eat(b',')
            } {
                let (at, mode) = (cursor.token(), 1 << one_of(cursor, &INDEX_MODES)?);
                modes = if modes & mode == 0 {
                    modes | mode
                } else {
                    return Err(twice(at));
                };
            }
            modes
        }
        _ => return Ok(None),
    };
    cursor.expect(b')').map(|()| Some(value))
}

pub fn twice(name: &str) -> Diagnostic {
    Diagnostic::error(name, format!("`{name}` is given twice"))
}

fn read_counters<'a>(
    target: Target,
    kind: Kind,
    cursor: &mut Cursor<'a>,
    scope: Scope<'_, 'a>,
) -> Result<u32> {
    let counters = counters(target, kind);
    let (mut bits, mut seen) = (no_wait(counters), 0);
    loop {
        let word = cursor.word().ok_or_else(|| cursor.expected("a counter"))?;
        let saturating = word
            .rsplit_once('_')
            .filter(|(_, end)| kind == Kind::Waitcnt && end.eq_ignore_ascii_case("sat"))
            .map(|(name, _)| name);
        let named = counters
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(saturating.unwrap_or(word)));
        let (_, field) = named.ok_or_else(|| {
            Diagnostic::error(word, format!("{} has no such counter", target.chip().name))
                .with_nearest(word, counters.iter().map(|counter| counter.0))
        })?;
        if seen & field.mask() != 0 && kind == Kind::Depctr {
            return Err(twice(word));
        }
        cursor.expect(b'(')?;
        let most = field.get(u128::MAX);
        let count = match saturating {
            Some(_) => (cursor.constant(scope)? as u64).min(most.into()) as u32,
            None => number_in(cursor, scope, 0, most)?,
        };
        cursor.expect(b')')?;
        (bits, seen) = (field.set(bits, count), seen | field.mask());
        if !(cursor.eat(b'&') || cursor.eat(b',')) && cursor.is_empty() {
            return Ok(bits as u32);
        }
    }
}

fn read_delay(cursor: &mut Cursor) -> Result<u32> {
    let mut bits = 0;
    loop {
        let (_, field, names) =
            DELAY_PARTS[one_of(cursor, &DELAY_PARTS.map(|part| part.0))? as usize];
        cursor.expect(b'(')?;
        bits |= field.place(one_of(cursor, names)?);
        cursor.expect(b')')?;
        if !cursor.eat(b'|') {
            return Ok(bits as u32);
        }
    }
}

/// Takes a name of `table`, or else a number up to `most`. Returns the name too.
fn named_value<'a>(
    target: Target,
    (table, prefix, most): (&str, &str, u32),
    cursor: &mut Cursor<'a>,
    scope: Scope<'_, 'a>,
) -> Result<(u32, &'static str)> {
    let word = cursor.token();
    let upper = word.to_ascii_uppercase();
    let names = value_names(table, target.set);
    // gfx12 put WAVE into the names of its registers, and gfx10 split HW_ID in two.
    let is_meant = |name: &str| {
        name == upper
            || name.replace("_WAVE_", "_") == upper
            || target.generation() == 10 && name == "HW_REG_HW_ID1" && upper == "HW_REG_HW_ID"
    };
    if let Some(entry) = names.clone().find(|(_, name)| is_meant(name)) {
        cursor.word();
        return Ok(entry);
    }
    if upper.starts_with(prefix) && !scope.is_defined(word) {
        let message = format!("{} has no `{word}`", target.chip().name);
        return Err(
            Diagnostic::error(word, message).with_nearest(word, names.map(|(_, name)| name))
        );
    }
    Ok((number_in(cursor, scope, 0, most)?, ""))
}

fn read_hwreg<'a>(target: Target, cursor: &mut Cursor<'a>, scope: Scope<'_, 'a>) -> Result<u32> {
    let (id, _) = named_value(target, ("hwreg", "HW_REG_", 63), cursor, scope)?;
    if !cursor.eat(b',') {
        return Ok(id | 31 << 11);
    }
    let offset = number_in(cursor, scope, 0, 31)?;
    cursor.expect(b',')?;
    Ok(id | offset << 6 | (number_in(cursor, scope, 1, 32)? - 1) << 11)
}

/// Reads the rest of `{id: 1, offset: 0, size: 32}`.
fn read_hwreg_fields<'a>(cursor: &mut Cursor<'a>, scope: Scope<'_, 'a>) -> Result<u32> {
    let mut values = [None; 3];
    while !cursor.eat(b'}') {
        if values != [None; 3] {
            cursor.expect(b',')?;
        }
        let (at, index) = (
            cursor.token(),
            one_of(cursor, &["id", "offset", "size"])? as usize,
        );
        cursor.expect(b':')?;
        let (least, most) = [(0, 63), (0, 31), (1, 32)][index];
        if values[index]
            .replace(number_in(cursor, scope, least, most)? - least)
            .is_some()
        {
            return Err(twice(at));
        }
    }
    Ok(values[0].unwrap_or(0) | values[1].unwrap_or(0) << 6 | values[2].unwrap_or(31) << 11)
}

fn read_message<'a>(target: Target, cursor: &mut Cursor<'a>, scope: Scope<'_, 'a>) -> Result<u32> {
    let most = if target.generation() < 11 { 15 } else { 255 };
    let (id, written_name) = named_value(target, ("message", "MSG_", most), cursor, scope)?;
    // A message that is given by its number is taken on trust.
    let is_strict = !written_name.is_empty();
    let operations = operations(
        target,
        value_name("message", target.set, id).unwrap_or_default(),
    );
    if is_strict && operations.is_empty() || !is_strict && cursor.peek() != Some(b',') {
        return Ok(id);
    }
    cursor.expect(b',')?;
    let at = cursor.token();
    let operation = match operations
        .iter()
        .position(|name| !at.is_empty() && name.eq_ignore_ascii_case(at))
    {
        Some(operation) => (cursor.word(), operation as u32).1,
        None => number_in(cursor, scope, 0, 7)?,
    };
    if is_strict
        && operations
            .get(operation as usize)
            .is_none_or(|name| name.is_empty())
    {
        return Err(Diagnostic::error(
            at,
            format!("{written_name} has no such operation"),
        ));
    }
    let may_have_stream = !is_strict || written_name.starts_with("MSG_GS") && operation != 0;
    let stream = if may_have_stream && cursor.eat(b',') {
        number_in(cursor, scope, 0, 3)?
    } else {
        0
    };
    Ok(id | operation << 4 | stream << 8)
}
