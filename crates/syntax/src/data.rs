//! The directives that lay down data or padding, read and written.

use std::io::Write;

use crate::expression::integer;
use crate::limits::{MAX_ALIGNMENT, MAX_OUTPUT_BYTES};
use crate::reader::{LONGEST_DIRECTIVE, lower_case};
use crate::{Cursor, Diagnostic, Moment, Result, Scope, write_string};

/// A datum whose expression was not a number yet. Zeros hold its place.
#[derive(Clone, Copy, Debug)]
pub struct Fixup<'a> {
    /// Where it stands in the output.
    pub offset: usize,
    /// Its size in bytes.
    pub size: u8,
    /// What was written.
    pub expression: &'a str,
    /// When it was written.
    pub moment: Moment,
}

impl Fixup<'_> {
    /// Puts `value` in its place in `out`, if it fits.
    pub fn store(&self, value: i64, out: &mut [u8]) -> Result<()> {
        let size = usize::from(self.size);
        let bytes = fitted(value, size, self.expression)?;
        out[self.offset..][..size].copy_from_slice(&bytes[..size]);
        Ok(())
    }
}

/// The bytes of `value`, which must fit in `size` of them, signed or unsigned.
fn fitted(value: i64, size: usize, written: &str) -> Result<[u8; 8]> {
    let bits = size as u32 * 8;
    if bits > 0 && bits < 64 && !(-1 << (bits - 1)..1 << bits).contains(&value) {
        return Err(Diagnostic::error(
            written,
            format!("{value} does not fit in {bits} bits"),
        ));
    }
    Ok(value.to_le_bytes())
}

/// Carries out a data directive by appending to `out`. Returns `false` if `name` is not one.
pub fn emit<'a>(
    name: &'a str,
    arguments: &'a str,
    scope: Scope<'_, 'a>,
    out: &mut Vec<u8>,
    fixups: &mut Vec<Fixup<'a>>,
) -> Result<bool> {
    let mut buffer = [0; LONGEST_DIRECTIVE];
    let kind = lower_case(name, &mut buffer);
    let start = out.len();
    let mut integers = |size: u8| {
        list(arguments, |cursor| {
            let (before, offset) = (*cursor, out.len());
            if let Some(number) = cursor.plain_number() {
                // A copy of fixed length needs no call.
                out.extend_from_slice(&fitted(number, size.into(), cursor.since(before))?);
                out.truncate(offset + usize::from(size));
                return Ok(());
            }
            let here = scope.dot.map(|dot| crate::Place {
                offset: dot.offset + (offset - start) as u64,
                ..dot
            });
            let value = cursor.value(Scope { dot: here, ..scope })?;
            let fixup = Fixup {
                offset,
                size,
                expression: cursor.since(before),
                moment: scope.moment,
            };
            out.resize(offset + usize::from(size), 0);
            match value.constant() {
                Some(number) => fixup.store(number, out)?,
                None => fixups.push(fixup),
            }
            Ok(())
        })
    };
    match kind {
        ".byte" | ".1byte" => integers(1),
        ".short" | ".hword" | ".2byte" => integers(2),
        ".long" | ".int" | ".word" | ".4byte" => integers(4),
        ".quad" | ".8byte" => integers(8),
        ".octa" => list(arguments, |cursor| {
            let word = cursor.word().ok_or_else(|| cursor.expected("a number"))?;
            integer(word).map(|number| out.extend(number.to_le_bytes()))
        }),
        ".float" | ".single" | ".double" => {
            list(arguments, |cursor| float(cursor, kind == ".double", out))
        }
        ".ascii" | ".asciz" | ".string" => list(arguments, |cursor| {
            out.extend(cursor.string()?);
            while kind == ".ascii" && cursor.peek() == Some(b'"') {
                out.extend(cursor.string()?);
            }
            out.extend((kind != ".ascii").then_some(0));
            Ok(())
        }),
        ".zero" | ".space" | ".skip" => {
            let [count, value] = optional_numbers(arguments, scope)?;
            fill(
                arguments,
                count,
                1,
                fitted(value.unwrap_or(0), 1, arguments)?,
                out,
            )
        }
        ".fill" => {
            let [count, size, value] = optional_numbers(arguments, scope)?;
            let Ok(size @ 0..=8) = usize::try_from(size.unwrap_or(1)) else {
                return Err(Diagnostic::error(
                    arguments,
                    "the size of an item must be 0 to 8",
                ));
            };
            // The GNU assembler takes only four bytes of the value, and extends them with zeros.
            let mut bytes = fitted(value.unwrap_or(0), size.min(4), arguments)?;
            bytes[4..].fill(0);
            fill(arguments, count, size, bytes, out)
        }
        _ => return Ok(false),
    }?;
    Ok(true)
}

fn list<'a>(arguments: &'a str, mut item: impl FnMut(&mut Cursor<'a>) -> Result<()>) -> Result<()> {
    let mut cursor = Cursor::new(arguments);
    if !cursor.is_empty() {
        item(&mut cursor)?;
    }
    while cursor.eat(b',') {
        item(&mut cursor)?;
    }
    cursor.end()
}

fn float(cursor: &mut Cursor, double: bool, out: &mut Vec<u8>) -> Result<()> {
    let text = cursor.argument();
    let (negative, digits) = text
        .strip_prefix('-')
        .map_or((false, text), |rest| (true, rest));
    let mut digits_cursor = Cursor::new(digits);
    let exact = digits_cursor.float().filter(|_| digits_cursor.is_empty());
    let exact = exact.map(|value| if negative { -value } else { value });
    // A decimal is rounded once, straight to its own size.
    let stored = match double {
        true => text
            .parse()
            .ok()
            .or(exact)
            .map(|value: f64| out.extend(value.to_le_bytes())),
        false => (text.parse().ok().or(exact.map(|value| value as f32)))
            .map(|value: f32| out.extend(value.to_le_bytes())),
    };
    stored.ok_or_else(|| Diagnostic::error(text, "expected a floating-point number"))
}

/// Up to `N` numbers, of which all but the first may be left out.
fn optional_numbers<'a, const N: usize>(
    arguments: &'a str,
    scope: Scope<'_, 'a>,
) -> Result<[Option<i64>; N]> {
    let mut cursor = Cursor::new(arguments);
    let mut numbers = [None; N];
    numbers[0] = Some(cursor.constant(scope)?);
    for number in &mut numbers[1..] {
        if cursor.eat(b',') && cursor.peek() != Some(b',') {
            *number = Some(cursor.constant(scope)?);
        }
    }
    cursor.end().map(|()| numbers)
}

fn fill(at: &str, count: Option<i64>, size: usize, item: [u8; 8], out: &mut Vec<u8>) -> Result<()> {
    let count = usize::try_from(count.unwrap_or(0))
        .map_err(|_| Diagnostic::error(at, "the count is negative"))?;
    let length = count.saturating_mul(size);
    if out.len().saturating_add(length) > MAX_OUTPUT_BYTES {
        let limit = MAX_OUTPUT_BYTES >> 20;
        return Err(Diagnostic::error(
            at,
            format!("the output would pass the limit of {limit} MiB"),
        ));
    }
    match item {
        [0, 0, 0, 0, ..] => out.resize(out.len() + length, 0),
        _ => out.extend(item[..size].iter().cycle().take(length)),
    }
    Ok(())
}

/// What an alignment directive asks for.
#[derive(Clone, Copy, Debug)]
pub struct Alignment {
    /// The boundary, a power of two.
    pub bytes: u64,
    /// The value to pad with and its size in bytes, if one was given.
    pub fill: Option<(i64, usize)>,
    /// No padding is added if it would be longer than this.
    pub most: Option<u64>,
}

impl Alignment {
    /// The bytes of padding that follow `length` bytes.
    pub fn padding(&self, length: u64) -> u64 {
        let padding = length.next_multiple_of(self.bytes) - length;
        if self.most.is_some_and(|most| padding > most) {
            0
        } else {
            padding
        }
    }

    /// Pads `out` with the fill value, or with zeros. Zeros also come before a fill value whose
    /// size does not divide the padding.
    pub fn pad(&self, out: &mut Vec<u8>) {
        let padding = self.padding(out.len() as u64) as usize;
        let (value, size) = self.fill.unwrap_or((0, 1));
        out.resize(out.len() + padding % size, 0);
        out.extend(
            value.to_le_bytes()[..size]
                .iter()
                .cycle()
                .take(padding / size * size),
        );
    }
}

/// Reads `.align` and `.balign`, which count bytes, and `.p2align`. `None` if `name` is not one.
pub fn alignment<'a>(
    name: &str,
    arguments: &'a str,
    scope: Scope<'_, 'a>,
) -> Result<Option<Alignment>> {
    let (power, size) = match lower_case(name, &mut [0; LONGEST_DIRECTIVE]) {
        ".align" | ".balign" => (false, 1),
        ".balignw" => (false, 2),
        ".balignl" => (false, 4),
        ".p2align" => (true, 1),
        ".p2alignw" => (true, 2),
        ".p2alignl" => (true, 4),
        _ => return Ok(None),
    };
    let [boundary, fill, most] = optional_numbers(arguments, scope)?;
    let boundary = boundary.unwrap_or(0) as u64;
    let bytes = if power {
        1 << boundary.min(63)
    } else {
        boundary.max(1)
    };
    if !bytes.is_power_of_two() || bytes > MAX_ALIGNMENT {
        let message = format!("an alignment is a power of two, at most {MAX_ALIGNMENT} bytes");
        return Err(Diagnostic::error(arguments, message));
    }
    fitted(fill.unwrap_or(0), size, arguments)?;
    let most = most.filter(|&most| most > 0).map(|most| most as u64);
    Ok(Some(Alignment {
        bytes,
        fill: fill.map(|value| (value, size)),
        most,
    }))
}

/// Writes `bytes` as indented lines of `.zero`, `.asciz`, `.long` and `.byte`.
pub fn write(bytes: &[u8], out: &mut Vec<u8>) {
    const LINE: usize = 32;
    const SHORTEST_STRING: usize = 6;
    let is_text = |byte: &&u8| matches!(byte, b' '..=b'~' | b'\n' | b'\t');
    let could_be_text = |byte: u8| byte.wrapping_sub(b'\t') <= b'~' - b'\t';
    let (mut rest, mut not_string_until) = (bytes, 0);
    while !rest.is_empty() {
        let done = bytes.len() - rest.len();
        // Most lines are dwords. Counting zeros and letters would mispredict a branch or two on each.
        if let Some(line) = rest.first_chunk::<LINE>()
            && done.is_multiple_of(4)
            && *line != [0; LINE]
            && !line[..SHORTEST_STRING]
                .iter()
                .fold(true, |all, &byte| all & could_be_text(byte))
        {
            rest = &rest[write_longs(line, out)..];
            out.push(b'\n');
            continue;
        }

        let zeros = rest.iter().take_while(|&&byte| byte == 0).count();
        let text = if done < not_string_until {
            0
        } else {
            rest.iter().take_while(is_text).count()
        };
        not_string_until = not_string_until.max(done + text);
        let length = if zeros >= LINE || zeros == rest.len() {
            let length = if zeros == rest.len() {
                zeros
            } else {
                zeros - (done + zeros) % 4
            };
            let _ = write!(out, "  .zero {length}");
            length
        } else if text >= SHORTEST_STRING && rest.get(text) == Some(&0) {
            out.extend(b"  .asciz ");
            write_string(&rest[..text], out);
            text + 1
        } else if !done.is_multiple_of(4) || rest.len() < 4 {
            write_bytes(&rest[..rest.len().min(4 - done % 4)], out)
        } else {
            write_longs(rest, out)
        };
        out.push(b'\n');
        rest = &rest[length..];
    }
}

/// The eight hexadecimal digits of `value`, with `letter` for ten.
#[inline]
pub fn hex_digits(value: u32, letter: u8) -> [u8; 8] {
    // Each digit moves to a byte of its own, and all eight become characters at once.
    let spread = (u64::from(value) << 16 | u64::from(value)) & 0x0000_ffff_0000_ffff;
    let spread = (spread << 8 | spread) & 0x00ff_00ff_00ff_00ff;
    let digits = (spread << 4 | spread) & 0x0f0f_0f0f_0f0f_0f0f;
    let above_nine = (digits + 0x0606_0606_0606_0606) >> 4 & 0x0101_0101_0101_0101;
    (digits + 0x3030_3030_3030_3030 + u64::from(letter - b'9' - 1) * above_nine).to_be_bytes()
}

/// Writes `bytes` as one `.byte`, and returns their number.
fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) -> usize {
    for (index, &byte) in bytes.iter().enumerate() {
        out.extend_from_slice(if index == 0 { b"  .byte 0x" } else { b", 0x" });
        out.extend_from_slice(&hex_digits(byte.into(), b'a')[6..]);
    }
    bytes.len()
}

/// Writes up to eight dwords of `bytes` as one `.long`, and returns how many bytes that was.
#[inline(always)]
fn write_longs(bytes: &[u8], out: &mut Vec<u8>) -> usize {
    const ITEMS: [[u8; 12]; 8] = [*b"0x00000000, "; 8];
    out.extend_from_slice(b"  .long ");
    let (start, longs) = (out.len(), bytes.as_chunks().0);
    out.extend_from_slice(ITEMS.as_flattened());
    for (item, long) in out[start..].as_chunks_mut::<12>().0.iter_mut().zip(longs) {
        item[2..10].copy_from_slice(&hex_digits(u32::from_le_bytes(*long), b'a'));
    }
    let count = longs.len().min(ITEMS.len());
    out.truncate(start + 12 * count - ", ".len());
    4 * count
}
