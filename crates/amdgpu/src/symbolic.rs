//! Operands that are numbers with a spelling of their own, written and read.

use std::io::Write;

use gpuasm_amdgpu_description::chips::RDNA2;
use gpuasm_amdgpu_description::{Field, Kind};
use gpuasm_syntax::{Cursor, Diagnostic, Result, Scope};

use crate::Target;
use crate::print::{write_decimal, write_hex};
use crate::tables::{value_name, value_names};

pub const VERSIONS: [(&str, u32); 7] = [
    ("UC_VERSION_GFX7", 0),
    ("UC_VERSION_GFX10", 4),
    ("UC_VERSION_GFX11", 6),
    ("UC_VERSION_GFX12", 9),
    ("UC_VERSION_W64_BIT", 0x2000),
    ("UC_VERSION_W32_BIT", 0x4000),
    ("UC_VERSION_MDP_BIT", 0x8000),
];

/// `depctr_hold_cnt` came with gfx1030.
const DEPENDENCIES: [(&str, Field); 7] = [
    ("depctr_hold_cnt", Field::new(7, 1)),
    ("depctr_sa_sdst", Field::new(0, 1)),
    ("depctr_va_vdst", Field::new(12, 4)),
    ("depctr_va_sdst", Field::new(9, 3)),
    ("depctr_va_ssrc", Field::new(8, 1)),
    ("depctr_va_vcc", Field::new(1, 1)),
    ("depctr_vm_vsrc", Field::new(2, 3)),
];

#[rustfmt::skip]
const DELAYS: &[&str] = &[
    "NO_DEP", "VALU_DEP_1", "VALU_DEP_2", "VALU_DEP_3", "VALU_DEP_4", "TRANS32_DEP_1", "TRANS32_DEP_2",
    "TRANS32_DEP_3", "FMA_ACCUM_CYCLE_1", "SALU_CYCLE_1", "SALU_CYCLE_2", "SALU_CYCLE_3",
];
const DELAY_PARTS: [(&str, Field, &[&str]); 3] = [
    ("instid0", Field::new(0, 4), DELAYS),
    (
        "instskip",
        Field::new(4, 3),
        &["SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4"],
    ),
    ("instid1", Field::new(7, 4), DELAYS),
];
const INDEX_MODES: [&str; 4] = ["SRC0", "SRC1", "SRC2", "DST"];
const PARAMETERS: [&str; 3] = ["p10", "p20", "p0"];

/// The counters that `s_waitcnt` or `s_waitcnt_depctr` waits for.
pub fn counters(target: Target, kind: Kind) -> &'static [(&'static str, Field)] {
    const fn waits(vm: Field, exp: Field, lgkm: Field) -> [(&'static str, Field); 3] {
        [("vmcnt", vm), ("expcnt", exp), ("lgkmcnt", lgkm)]
    }
    const SPLIT: Field = Field([(0, 4), (14, 2), (0, 0), (0, 0)]);
    match target.generation() {
        _ if kind == Kind::Depctr => &DEPENDENCIES[usize::from(!target.chip().has(RDNA2))..],
        ..9 => const { &waits(Field::new(0, 4), Field::new(4, 3), Field::new(8, 4)) },
        9 => const { &waits(SPLIT, Field::new(4, 3), Field::new(8, 4)) },
        10 => const { &waits(SPLIT, Field::new(4, 3), Field::new(8, 6)) },
        _ => const { &waits(Field::new(10, 6), Field::new(0, 3), Field::new(4, 6)) },
    }
}

/// The value that waits for nothing.
fn no_wait(counters: &[(&str, Field)]) -> u128 {
    counters
        .iter()
        .fold(0, |bits, (_, field)| bits | field.mask())
}

/// The names of the operations of a message. It needs one if it has any.
fn operations(target: Target, message: &str) -> &'static [&'static str] {
    match message {
        "MSG_GS" => &["", "GS_OP_CUT", "GS_OP_EMIT", "GS_OP_EMIT_CUT"],
        "MSG_GS_DONE" => &["GS_OP_NOP", "GS_OP_CUT", "GS_OP_EMIT", "GS_OP_EMIT_CUT"],
        "MSG_SYSMSG" if target.generation() < 9 => &[
            "",
            "SYSMSG_OP_ECC_ERR_INTERRUPT",
            "SYSMSG_OP_REG_RD",
            "SYSMSG_OP_HOST_TRAP_ACK",
            "SYSMSG_OP_TTRACE_PC",
        ],
        "MSG_SYSMSG" => &[
            "",
            "SYSMSG_OP_ECC_ERR_INTERRUPT",
            "SYSMSG_OP_REG_RD",
            "",
            "SYSMSG_OP_TTRACE_PC",
        ],
        _ => &[],
    }
}

fn export_target(target: Target, value: u32) -> Option<String> {
    let generation = target.generation();
    Some(match value {
        0..8 => format!("mrt{value}"),
        8 => "mrtz".to_owned(),
        9 if generation < 11 => "null".to_owned(),
        12..=16 if value < 16 || generation >= 10 => format!("pos{}", value - 12),
        20 if generation >= 10 => "prim".to_owned(),
        21 | 22 if generation >= 11 => format!("dual_src_blend{}", value - 21),
        32.. if generation < 11 => format!("param{}", value - 32),
        _ => return None,
    })
}

fn write_joined(
    parts: impl Iterator<Item = impl std::fmt::Display>,
    separator: &str,
    out: &mut Vec<u8>,
) {
    for (index, part) in parts.enumerate() {
        let _ = write!(out, "{}{part}", if index > 0 { separator } else { "" });
    }
}

/// Writes `value`. If `plain`, a number stands for a spelling that could lose bits.
pub fn write(target: Target, kind: Kind, value: u32, plain: bool, out: &mut Vec<u8>) {
    let bits = u128::from(value);
    match kind {
        Kind::Attribute => drop(write!(
            out,
            "attr{}.{}",
            value >> 2,
            char::from(b"xyzw"[value as usize & 3])
        )),
        Kind::Parameter => match PARAMETERS.get(value as usize) {
            Some(name) => out.extend(name.bytes()),
            None => drop(write!(out, "invalid_param_{value}")),
        },
        Kind::ExportTarget => {
            out.extend(
                export_target(target, value)
                    .unwrap_or(format!("invalid_target_{value}"))
                    .bytes(),
            );
        }
        _ if plain => write_hex(value.into(), out),
        Kind::Waitcnt | Kind::Depctr => {
            let counters = counters(target, kind);
            let all = no_wait(counters);
            if kind == Kind::Depctr && bits & !all != 0 {
                return write_hex(value.into(), out);
            }
            let shown = counters
                .iter()
                .filter(|(_, field)| !bits & field.mask() != 0 || !bits & all == 0);
            for (index, (name, field)) in shown.enumerate() {
                out.extend(
                    (index > 0)
                        .then_some(b' ')
                        .into_iter()
                        .chain(name.bytes())
                        .chain([b'(']),
                );
                write_decimal(field.get(bits).into(), out);
                out.push(b')');
            }
        }
        Kind::Delay if value & 0x7ff == 0 => out.push(b'0'),
        Kind::Delay => {
            let parts = DELAY_PARTS.iter().filter(|part| part.1.get(bits) != 0).map(
                |(name, field, names)| {
                    let invalid = if *name == "instskip" {
                        "/* invalid instskip value */"
                    } else {
                        "/* invalid instid value */"
                    };
                    format!(
                        "{name}({})",
                        names.get(field.get(bits) as usize).unwrap_or(&invalid)
                    )
                },
            );
            write_joined(parts, " | ", out);
        }
        Kind::Hwreg => {
            let name = value_name("hwreg", target.set, value & 63)
                .map_or((value & 63).to_string(), str::to_owned);
            let _ = match (value >> 6 & 31, (value >> 11) + 1) {
                (0, 32) => write!(out, "hwreg({name})"),
                (offset, size) => write!(out, "hwreg({name}, {offset}, {size})"),
            };
        }
        Kind::Message => write_message(target, value, out),
        Kind::GprIdx if value < 16 => {
            out.extend(b"gpr_idx(");
            write_joined(
                (0..4)
                    .filter(|bit| value >> bit & 1 != 0)
                    .map(|bit| INDEX_MODES[bit]),
                ",",
                out,
            );
            out.push(b')');
        }
        Kind::Version if value & 0x1f00 != 0 && value <= 64 => write_decimal(value.into(), out),
        Kind::Version if value & 0x1f00 == 0 => {
            let version = VERSIONS[..4]
                .iter()
                .find(|version| version.1 == value & 0xff);
            let mut text =
                version.map_or((value & 0xff).to_string(), |version| version.0.to_owned());
            for (index, (flag, _)) in VERSIONS[4..]
                .iter()
                .filter(|flag| value & flag.1 != 0)
                .enumerate()
            {
                text = if index == 0 {
                    format!("{text}|{flag}")
                } else {
                    format!("({text})|{flag}")
                };
            }
            out.extend(text.bytes());
        }
        _ => write_hex(value.into(), out),
    }
}

fn write_message(target: Target, value: u32, out: &mut Vec<u8>) {
    let (id, operation, stream) = match target.generation() {
        ..11 => (value & 15, value >> 4 & 7, value >> 8 & 3),
        _ => (value & 255, 0, 0),
    };
    let name = value_name("message", target.set, id).unwrap_or_default();
    let operations = operations(target, name);
    let has_stream = name.starts_with("MSG_GS") && operation != 0;
    let _ = match operations
        .get(operation as usize)
        .filter(|name| !name.is_empty())
    {
        Some(operation) if has_stream => write!(out, "sendmsg({name}, {operation}, {stream})"),
        Some(operation) if stream == 0 => write!(out, "sendmsg({name}, {operation})"),
        _ if !name.is_empty() && operations.is_empty() && operation + stream == 0 => {
            write!(out, "sendmsg({name})")
        }
        _ if id | operation << 4 | stream << 8 == value => {
            write!(out, "sendmsg({id}, {operation}, {stream})")
        }
        _ => write!(out, "{value}"),
    };
}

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
        let saturating = word.strip_suffix("_sat").filter(|_| kind == Kind::Waitcnt);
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
