//! Quoted strings and names, read and written.

use std::borrow::Cow;

use memchr::memchr3;

use crate::{Diagnostic, Result};

/// The length of the quoted string at the start of `text`, quotes included, if it ends on its line.
pub(crate) fn quoted_length(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr3(b'"', b'\n', b'\\', text.get(at..)?)?;
        match text[at..] {
            [b'"', ..] => return Some(at + 1),
            [b'\n', ..] | [_, b'\n', ..] => return None,
            _ => at += 2,
        }
    }
}

/// The length of the character constant, such as `'a'` or `'\n'`, at the start of `text`.
pub(crate) fn character_length(text: &[u8]) -> Option<usize> {
    match text {
        [b'\'', b'\\', b' '..=b'~', b'\'', ..] => Some(4),
        [b'\'', b' '..=b'~', b'\'', ..] => Some(3),
        _ => None,
    }
}

/// The bytes that the inside of a quoted string stands for.
pub(crate) fn unescape(text: &str) -> Result<Cow<'_, [u8]>> {
    if !text.contains('\\') {
        return Ok(text.as_bytes().into());
    }
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text;
    while let Some(at) = rest.find('\\') {
        bytes.extend_from_slice(&rest.as_bytes()[..at]);
        let (byte, length) = escape(&rest[at..])?;
        bytes.push(byte);
        rest = &rest[at + length..];
    }
    bytes.extend_from_slice(rest.as_bytes());
    Ok(bytes.into())
}

/// The value and the length of the escape that starts `text`.
fn escape(text: &str) -> Result<(u8, usize)> {
    let number = |start: usize, radix: u32, most: usize| {
        let digits = text[start..]
            .chars()
            .take(most)
            .take_while(|c| c.is_digit(radix))
            .count();
        let written = &text[..start + digits];
        u8::from_str_radix(&written[start..], radix)
            .map(|byte| (byte, written.len()))
            .map_err(|_| Diagnostic::error(written, "this escape does not stand for one byte"))
    };
    let byte = match text.as_bytes().get(1) {
        Some(b'0'..=b'7') => return number(1, 8, 3),
        Some(b'x' | b'X') => return number(2, 16, usize::MAX),
        Some(b'b') => 8,
        Some(b'f') => 12,
        Some(b'n') => b'\n',
        Some(b'r') => b'\r',
        Some(b't') => b'\t',
        Some(&byte @ (b'"' | b'\'' | b'\\')) => byte,
        _ => {
            return Err(
                Diagnostic::error(&text[..text.ceil_char_boundary(2)], "unknown escape")
                    .with_help(r#"the escapes are \b \f \n \r \t \" \\, octal \101 and hex \x41"#),
            );
        }
    };
    Ok((byte, 2))
}

/// The bytes of a name as [`Cursor::name`](crate::Cursor::name) or a label gave it.
pub fn unescape_name(name: &str) -> Cow<'_, [u8]> {
    // Escapes were checked when the name was read.
    unescape(name).unwrap_or(name.as_bytes().into())
}

/// Writes any bytes as a quoted string of printable ASCII.
pub fn write_string(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    // Mangled names are long, and need no escapes.
    let (plain, rest) = bytes.split_at(if is_all_name(bytes) { bytes.len() } else { 0 });
    out.extend_from_slice(plain);
    for &byte in rest {
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            b'\n' => out.extend(b"\\n"),
            b'\t' => out.extend(b"\\t"),
            b' '..=b'~' => out.push(byte),
            _ => out.extend([
                b'\\',
                b'0' + (byte >> 6),
                b'0' + (byte >> 3 & 7),
                b'0' + (byte & 7),
            ]),
        }
    }
    out.push(b'"');
}

/// Whether every byte may be part of a name that is not quoted.
pub fn is_all_name(bytes: &[u8]) -> bool {
    // With no table and no early end, this takes many bytes at once. Mangled names are long.
    bytes.iter().fold(true, |all, &byte| {
        let is_letter = (byte | 32).wrapping_sub(b'a') < 26;
        all & (is_letter
            | (byte.wrapping_sub(b'0') < 10)
            | (byte == b'_')
            | (byte == b'.')
            | (byte == b'$'))
    })
}

/// Writes a symbol's name, in quotes unless it reads back as one name without them.
pub fn write_name(name: &[u8], out: &mut Vec<u8>) {
    let starts_like_number = matches!(
        name,
        [] | [b'.'] | [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]
    );
    if starts_like_number || !is_all_name(name) {
        write_string(name, out);
    } else {
        out.extend_from_slice(name);
    }
}
