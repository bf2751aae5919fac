//! From the number of such an operand to its notation.

use std::io::Write;

use gpuasm_amdgpu_description::Kind;

use super::{
    DELAY_PARTS, INDEX_MODES, PARAMETERS, VERSIONS, counters, export_target, no_wait, operations,
};
use crate::Target;
use crate::print::{write_decimal, write_hex};
use crate::tables::value_name;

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
