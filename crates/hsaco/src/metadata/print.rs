//! From the metadata note to YAML, in one pass. The note of a library has megabytes.

use std::io::Write;

use gpuasm_syntax::limits::MAX_EXPRESSION_DEPTH;
use gpuasm_syntax::{is_all_name, is_name_byte};
use rmp::Marker;

use super::{TEXT_KEYS, scalar};

/// Appends the YAML for the `contents` of the note `whole`. Returns `false`, and appends nothing,
/// unless that gives the note back: keys are sorted, and each value has its shortest encoding.
pub fn write_yaml(whole: &[u8], contents: &[u8], out: &mut Vec<u8>) -> bool {
    let (start, padding) = (
        out.len(),
        contents.len().next_multiple_of(4) - contents.len(),
    );
    let is_padded =
        whole.len() == 20 + contents.len() + padding && whole.ends_with(&[0; 3][..padding]);
    let mut printer = Printer {
        rest: contents,
        out,
    };
    printer.out.extend_from_slice(b"---\n");
    let root = printer.head().filter(|root| matches!(root, Head::Map(1..)));
    let is_exact = root.and_then(|root| printer.value(root, 0)).is_some()
        && printer.rest.is_empty()
        && is_padded;
    out.extend_from_slice(b"...\n");
    out.truncate(if is_exact { out.len() } else { start });
    is_exact
}

/// A scalar, or the number of items in a collection.
#[derive(Clone, Copy)]
enum Head<'n> {
    Text(&'n [u8]),
    Boolean(bool),
    Unsigned(u64),
    Negative(i64),
    List(u64),
    Map(u64),
}

struct Printer<'n, 'o> {
    rest: &'n [u8],
    out: &'o mut Vec<u8>,
}

impl<'n> Printer<'n, '_> {
    /// Takes a number of `size` bytes, if it is at least `least`, which fewer bytes cannot hold.
    fn number(&mut self, size: usize, least: u64) -> Option<u64> {
        let bytes = self.rest.split_off(..size)?;
        Some(
            bytes
                .iter()
                .fold(0, |value, &byte| value << 8 | u64::from(byte)),
        )
        .filter(|&value| value >= least)
    }

    fn negative(&mut self, size: usize, most: i64) -> Option<Head<'n>> {
        let unused = 64 - 8 * size;
        let value = (self.number(size, 0)? << unused) as i64 >> unused;
        (value <= most).then_some(Head::Negative(value))
    }

    #[inline]
    fn head(&mut self) -> Option<Head<'n>> {
        let length = match Marker::from_u8(*self.rest.split_off_first()?) {
            Marker::FixStr(length) => length.into(),
            Marker::Str8 => self.number(1, 32)?,
            Marker::Str16 => self.number(2, 1 << 8)?,
            Marker::Str32 => self.number(4, 1 << 16)?,
            Marker::FixPos(value) => return Some(Head::Unsigned(value.into())),
            Marker::U8 => return self.number(1, 1 << 7).map(Head::Unsigned),
            Marker::U16 => return self.number(2, 1 << 8).map(Head::Unsigned),
            Marker::U32 => return self.number(4, 1 << 16).map(Head::Unsigned),
            Marker::U64 => return self.number(8, 1 << 32).map(Head::Unsigned),
            Marker::FixNeg(value) => return Some(Head::Negative(value.into())),
            Marker::I8 => return self.negative(1, -33),
            Marker::I16 => return self.negative(2, -129),
            Marker::I32 => return self.negative(4, -32769),
            Marker::I64 => return self.negative(8, i64::from(i32::MIN) - 1),
            Marker::True => return Some(Head::Boolean(true)),
            Marker::False => return Some(Head::Boolean(false)),
            Marker::FixArray(count) => return Some(Head::List(count.into())),
            Marker::Array16 => return self.number(2, 16).map(Head::List),
            Marker::Array32 => return self.number(4, 1 << 16).map(Head::List),
            Marker::FixMap(count) => return Some(Head::Map(count.into())),
            Marker::Map16 => return self.number(2, 16).map(Head::Map),
            Marker::Map32 => return self.number(4, 1 << 16).map(Head::Map),
            _ => return None,
        };
        self.rest.split_off(..length as usize).map(Head::Text)
    }

    fn indent(&mut self, depth: usize) {
        for _ in 0..depth {
            self.out.extend_from_slice(b"  ");
        }
    }

    /// Writes the value that starts with `head`, on a line that has been started.
    fn value(&mut self, head: Head, depth: usize) -> Option<()> {
        match head {
            // The parser has one collection open before the first.
            Head::List(_) | Head::Map(_) if depth + 1 >= MAX_EXPRESSION_DEPTH => return None,
            Head::Text(text) => write_text(text, false, self.out)?,
            Head::Boolean(value) => {
                self.out
                    .extend_from_slice(if value { b"true" } else { b"false" })
            }
            Head::Unsigned(value) if let Ok(value) = value.try_into() => {
                gpuasm_amdgpu::write_decimal(value, self.out)
            }
            Head::Unsigned(value) => write!(self.out, "{value}").ok()?,
            Head::Negative(value) => gpuasm_amdgpu::write_decimal(value, self.out),
            Head::List(0) => self.out.extend_from_slice(b"[]"),
            Head::Map(0) => self.out.extend_from_slice(b"{}"),
            Head::List(count) => {
                return (0..count).try_for_each(|index| {
                    self.indent(if index > 0 { depth } else { 0 });
                    self.out.extend_from_slice(b"- ");
                    self.head().and_then(|item| self.value(item, depth + 1))
                });
            }
            Head::Map(count) => return self.map(count, depth),
        }
        self.out.push(b'\n');
        Some(())
    }

    fn map(&mut self, count: u64, depth: usize) -> Option<()> {
        let mut previous = None;
        for _ in 0..count {
            let (Head::Text(key), value) = (self.head()?, self.head()?) else {
                return None;
            };
            (key.len() < 128 && previous < Some(key)).then_some(())?;
            self.indent(previous.replace(key).map_or(0, |_| depth));
            write_text(key, true, self.out)?;
            let is_block = matches!(value, Head::List(1..) | Head::Map(1..));
            self.out
                .extend_from_slice(if is_block { b":\n" } else { b": " });
            self.indent(if is_block { depth + 1 } else { 0 });
            match (TEXT_KEYS.iter().any(|known| known.as_bytes() == key), value) {
                (true, Head::Text(text)) => {
                    write_text(text, true, self.out)?;
                    self.out.push(b'\n');
                }
                (true, _) => return None,
                (false, _) => self.value(value, depth + 1)?,
            }
        }
        Some(())
    }
}

/// Returns `None` unless `text` is UTF-8.
#[inline]
fn write_text(text: &[u8], is_always_text: bool, out: &mut Vec<u8>) -> Option<()> {
    if !is_always_text
        && matches!(text, [b'-' | b't' | b'f' | b'0'..=b'9', ..])
        && !scalar(str::from_utf8(text).ok()?).is_str()
    {
        out.extend(b"!str ");
    }
    // The first test is quicker for long names, and the second for keys.
    let is_word = text.len() > 32 && is_all_name(text)
        || text.iter().all(|&byte| is_name_byte(byte) || byte == b'-');
    let is_marker = matches!(text, [] | [b'-', ..] | [b'.', b'.', ..])
        || text
            .first_chunk::<5>()
            .is_some_and(|start| start.eq_ignore_ascii_case(b".end_"));
    if is_word && !is_marker {
        out.extend_from_slice(text);
    } else {
        write_quoted(str::from_utf8(text).ok()?, out);
    }
    Some(())
}

fn write_quoted(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    for character in text.chars() {
        let _ = match character {
            '"' | '\\' => write!(out, "\\{character}"),
            ' '..='~' => write!(out, "{character}"),
            _ => write!(out, "\\U{:08x}", u32::from(character)),
        };
    }
    out.push(b'"');
}
