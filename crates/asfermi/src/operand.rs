//! Rewrites an operand in asfermi's notation as gpuasm's.
//!
//! asfermi takes no notice of what follows a register or a number, and sources use that for notes: `R4_sum`.

use gpuasm_syntax::{Diagnostic, Result};

use crate::Notes;
use crate::code::Place;
use crate::number::{self, Number, strip, take};

/// A short immediate holds this many of a float's upper bits.
const SHORT_BITS: u32 = 20;

/// An operand, and how gpuasm spells it.
#[derive(Clone)]
pub struct Operand<'t> {
    pub written: &'t str,
    pub text: String,
    /// A spelling to use if the instruction takes it. For a negative immediate it sets the bit that
    /// negates the operand, as asfermi does where there is one.
    pub preferred: Option<String>,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Predicate,
    Immediate,
    Label,
    Other,
}

/// What an instruction's immediate is.
#[derive(Clone, Copy, PartialEq)]
pub enum Immediate {
    Short,
    /// The upper bits of a double.
    ShortDouble,
    Long,
    /// A byte of `SCHI`.
    Schedule,
}

impl<'t> Operand<'t> {
    pub fn new(written: &'t str, text: impl Into<String>, kind: Kind) -> Self {
        Self {
            written,
            text: text.into(),
            preferred: None,
            kind,
        }
    }

    pub fn read(
        written: &'t str,
        immediate: Immediate,
        place: &Place,
        notes: &mut Notes,
    ) -> Result<Self> {
        let operand = |text, kind| Ok(Self::new(written, text, kind));
        if let Some(name) = written.strip_prefix('!').map(str::trim_start) {
            return match (place.labels.get(name), predicate(name)) {
                (Some(&offset), _) => {
                    operand(format!("{:#x}", place.base + offset as u64), Kind::Label)
                }
                (None, Some(predicate)) => operand(format!("!{predicate}"), Kind::Predicate),
                (None, None) => Err(Diagnostic::error(
                    written,
                    format!("there is no label `{name}`"),
                )
                .with_nearest(name, place.labels.keys())),
            };
        }
        if let Some(predicate) = predicate(written) {
            return operand(predicate, Kind::Predicate);
        }
        if immediate == Immediate::Schedule && strip(written, "0x").is_none() {
            return operand(format!("{:#x}", binary(written)?), Kind::Immediate);
        }

        let (sign, rest) = written.split_at(usize::from(written.starts_with(['-', '~'])));
        let rest = rest.trim_start();
        // asfermi asks for no closing bar.
        let (bar, body) = rest
            .strip_prefix('|')
            .map_or(("", rest), |body| ("|", body.trim_end_matches('|').trim()));
        if let Some(storage) = storage(body)? {
            return operand(format!("{sign}{bar}{storage}{bar}"), Kind::Other);
        }
        // What is left of a number must be a note. In `1.5`, `1e9` and `2D` it is not.
        let is_note = |rest: &str| {
            rest.is_empty()
                || rest.starts_with(['_', ' ', '\t'])
                || !body.starts_with(|digit: char| digit.is_ascii_digit())
                || (strip(body, "0x").is_some() && rest.starts_with(char::is_alphabetic))
        };
        let Some((number, note)) = number::read(body)?.filter(|&(_, rest)| is_note(rest)) else {
            return operand(written.into(), Kind::Other);
        };
        refuse_arithmetic(note)?;
        let value = match (number, immediate) {
            (Number::Integer(_), Immediate::Long) if sign == "-" && bar.is_empty() => {
                // Once more with its sign, for the range.
                number::integer(written, 32)?;
                return operand(
                    format!("{:#x}", number.bits().wrapping_neg()),
                    Kind::Immediate,
                );
            }
            (_, Immediate::Long) => format!("{:#x}", number.bits()),
            (Number::Integer(value), _) if strip(body, "0x").is_none() => value.to_string(),
            (Number::Integer(value), _) => format!("{value:#x}"),
            _ => format!("{:#x}", shorten(number, immediate, body, notes)?),
        };
        let absolute = if bar.is_empty() { "" } else { ".ABS" };
        let suffixed = |suffix| format!("{value}{suffix}{absolute}");
        let (text, preferred) = match (sign, number) {
            ("-", Number::Integer(_)) if bar.is_empty() => {
                (format!("-{value}"), Some(suffixed(".NEG")))
            }
            // A short immediate may be written with its sign extended.
            ("", Number::Integer(0xfff8_0000..))
                if immediate != Immediate::Long && bar.is_empty() =>
            {
                (
                    format!("{:#x}", number.bits() % (1 << SHORT_BITS)),
                    Some(value),
                )
            }
            ("-", _) => (suffixed(".NEG"), None),
            ("~", _) => (suffixed(".INV"), None),
            _ => (suffixed(""), None),
        };
        Ok(Self {
            preferred,
            ..Self::new(written, text, Kind::Immediate)
        })
    }
}

/// The upper bits of a float, with the rest cut off as asfermi does.
fn shorten(number: Number, immediate: Immediate, written: &str, notes: &mut Notes) -> Result<u32> {
    let short = number.bits() >> (32 - SHORT_BITS);
    let stored = match (number, immediate) {
        (Number::Float(_), Immediate::Short) => f32::from_bits(short << (32 - SHORT_BITS)).into(),
        (Number::Float(_) | Number::OfDouble(_), Immediate::ShortDouble) => {
            f64::from_bits(u64::from(short) << (64 - SHORT_BITS))
        }
        _ => {
            return Err(Diagnostic::error(
                written,
                "half of a 64-bit number needs an instruction with a 32-bit immediate",
            ));
        }
    };
    let warning =
        |cause| Diagnostic::warning(written, format!("this becomes {stored:?}, since {cause}"));
    match number {
        Number::Float(value)
            if immediate == Immediate::ShortDouble && f64::from(value) != stored =>
        {
            notes.add(
                warning("asfermi stores the bits of a 32-bit float even here")
                    .with_help("write `FH` in place of `F` for a double"),
            )
        }
        _ if short << (32 - SHORT_BITS) != number.bits() => {
            notes.add(warning("the instruction holds only its upper 20 bits"))
        }
        _ => {}
    }
    Ok(short)
}

/// Up to eight binary digits with the lowest first, perhaps after a `b`.
fn binary(written: &str) -> Result<u8> {
    let digits = strip(written, "b").unwrap_or(written);
    let highest_first: String = digits.chars().rev().collect();
    u8::from_str_radix(&highest_first, 2).map_err(|_| {
        Diagnostic::error(
            written,
            "expected a byte: `0x2f`, or binary digits with the lowest first, as in `11110100`",
        )
    })
}

/// asfermi would drop the second half of `R1+4` or `0x10*4` in silence.
fn refuse_arithmetic(note: &str) -> Result<()> {
    if note
        .trim_start()
        .starts_with(['+', '-', '*', '/', '<', '>', '['])
    {
        return Err(Diagnostic::error(
            note.trim_start(),
            "expected a comma: asfermi's operands hold no expressions",
        ));
    }
    Ok(())
}

/// `P0` to `P6`, or `PT`, which is also written `P7`.
pub fn predicate(text: &str) -> Option<String> {
    match strip(text, "P")?.as_bytes() {
        [_, b'0'..=b'9', ..] => None,
        [digit @ b'0'..=b'6', ..] => Some(format!("P{}", char::from(*digit))),
        [b'7' | b't' | b'T', ..] => Some("PT".into()),
        _ => None,
    }
}

/// The register at the start of `text`, and the rest.
fn register(text: &str) -> Option<(&str, &str)> {
    let rest = strip(text, "R")?;
    let rest = strip(rest, "Z").unwrap_or_else(|| take(rest, |digit| digit.is_ascii_digit()).1);
    Some(text.split_at(text.len() - rest.len())).filter(|(name, _)| name.len() > 1)
}

/// A register, a constant or an address.
fn storage(text: &str) -> Result<Option<String>> {
    if let Some((name, note)) = register(text) {
        // `BRX R4 -0x80` has no comma.
        if matches!(number::integer(note.trim_start(), 32)?, Some((_, ""))) && note.starts_with(' ')
        {
            return Ok(Some(text.into()));
        }
        refuse_arithmetic(note)?;
        let suffix = note.find('.').map_or("", |dot| &note[dot..]);
        let (suffix, _) = take(suffix, |letter| {
            letter == '.' || letter.is_ascii_alphanumeric()
        });
        let is_known = [".CC", ".B1", ".B2", ".B3", ".H1"]
            .iter()
            .any(|known| known.eq_ignore_ascii_case(suffix));
        let suffix = if is_known || note.starts_with('.') {
            suffix
        } else {
            ""
        };
        return Ok(Some(format!("{name}{suffix}")));
    }
    if let Some(inside) = text.strip_prefix('[') {
        return address(inside).map(Some);
    }
    let constant =
        strip(text, "c").and_then(|rest| rest.trim_start().strip_prefix('[')?.split_once(']'));
    let Some((bank, Some(inside))) =
        constant.map(|(bank, rest)| (bank, rest.trim_start().strip_prefix('[')))
    else {
        return Ok(None);
    };
    Ok(Some(format!("c[{bank}]{}", address(inside)?)))
}

/// What follows a `[`: a register, an offset or both. asfermi asks for no `]`.
fn address(text: &str) -> Result<String> {
    let (inside, after) = text.split_once(']').unwrap_or((text, ""));
    refuse_arithmetic(after)?;
    let piece = if after.starts_with('.') { after } else { "" };
    let inside = inside.trim();
    let offset = |text: &str| match number::integer(text.trim_start(), 32)? {
        Some((value, note)) => refuse_arithmetic(note).map(|()| value),
        None => Err(Diagnostic::error(text, "expected an offset, such as 0x10")),
    };
    let hex = |value: i128| format!("{}{:#x}", if value < 0 { "-" } else { "" }, value.abs());
    let Some((base, rest)) = register(inside) else {
        return Ok(format!("[{}]{piece}", hex(offset(inside)?)));
    };
    let offset = match rest.find(['+', '-']).map(|sign| rest.split_at(sign + 1)) {
        Some((note, number)) if note.ends_with('-') => -offset(number)?,
        Some((_, number)) => offset(number)?,
        None => {
            refuse_arithmetic(rest)?;
            return Ok(format!("[{base}]{piece}"));
        }
    };
    // `0xfffffffc` is how asfermi's users write -4.
    Ok(format!("[{base}+{}]{piece}", hex((offset as i32).into())))
}
