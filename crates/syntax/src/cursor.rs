//! Reading the arguments of one statement from left to right.

use crate::strings::{character_length, quoted_length, unescape};
use crate::{Diagnostic, Result, Scope, Value};

const NAME_BYTES: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$');
        byte += 1;
    }
    table
};

/// The value of each hexadecimal digit, and 16 for any other byte. A table needs no branch for letters.
const DIGITS: [u8; 256] = {
    let mut table = [16; 256];
    let mut byte = 0u8;
    while byte < 128 {
        if let Some(digit) = (byte as char).to_digit(16) {
            table[byte as usize] = digit as u8;
        }
        byte += 1;
    }
    table
};

/// Whether `byte` may be part of a name that is not quoted.
#[inline]
pub fn is_name_byte(byte: u8) -> bool {
    NAME_BYTES[usize::from(byte)]
}

/// The bytes at the start of `text` that can be part of a name.
#[inline]
pub(crate) fn name_length(text: &str) -> usize {
    text.bytes()
        .position(|byte| !is_name_byte(byte))
        .unwrap_or(text.len())
}

/// A position in a statement. It never rests on a blank. Copy it to look ahead.
#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a> {
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    /// At the start of `text`.
    #[inline]
    pub fn new(text: &'a str) -> Self {
        Self {
            rest: text.trim_ascii_start(),
        }
    }

    /// What has not been read.
    #[inline]
    pub fn rest(&self) -> &'a str {
        self.rest
    }

    /// Whether all has been read.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// The next byte.
    #[inline]
    pub fn peek(&self) -> Option<u8> {
        self.rest.as_bytes().first().copied()
    }

    /// Takes the next `length` bytes, which must be whole characters of [`rest`](Self::rest).
    #[inline]
    pub fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest.trim_ascii_start();
        taken
    }

    /// What was read between the earlier position `start` and this one.
    #[inline]
    pub fn since(&self, start: Self) -> &'a str {
        start.rest[..start.rest.len() - self.rest.len()].trim_ascii_end()
    }

    /// Takes the ASCII character `byte` if it is next.
    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        if found {
            self.take(1);
        }
        found
    }

    /// Takes the ASCII character `byte`, which must be next.
    #[inline]
    pub fn expect(&mut self, byte: u8) -> Result<()> {
        if self.eat(byte) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{}`", byte as char)))
        }
    }

    /// Requires that all has been read.
    pub fn end(&self) -> Result<()> {
        if self.is_empty() {
            Ok(())
        } else {
            Err(self.expected("the end of the statement"))
        }
    }

    /// The next word or character, to point at in a diagnostic.
    pub fn token(&self) -> &'a str {
        &self.rest[..self.rest.ceil_char_boundary(name_length(self.rest).max(1))]
    }

    /// An error that says that `what` should have come next.
    #[cold]
    pub fn expected(&self, what: &str) -> Diagnostic {
        let token = self.token();
        let message = match token.chars().next() {
            None => format!("expected {what}"),
            Some(first) if first.is_ascii_graphic() => {
                format!("expected {what}, found `{}`", &token[..token.len().min(80)])
            }
            Some(first) => format!(
                "expected {what}, found the character U+{:04X}",
                first as u32
            ),
        };
        Diagnostic::error(token, message)
    }

    /// Takes a run of letters, digits, `_`, `.` and `$`.
    #[inline]
    pub fn word(&mut self) -> Option<&'a str> {
        let length = name_length(self.rest);
        (length > 0).then(|| self.take(length))
    }

    /// Takes a bare or a quoted name. A quoted one is returned as written between its quotes:
    /// [`unescape_name`](crate::unescape_name) gives its bytes.
    pub fn name(&mut self) -> Result<&'a str> {
        match self.peek() {
            Some(b'"') => {
                let inside = self.quoted()?;
                unescape(inside).map(|_| inside)
            }
            Some(b'0'..=b'9') => Err(self.expected("a name")),
            _ => self.word().ok_or_else(|| self.expected("a name")),
        }
    }

    /// Takes a quoted string and returns the bytes that it stands for.
    pub fn string(&mut self) -> Result<Vec<u8>> {
        Ok(unescape(self.quoted()?)?.into_owned())
    }

    /// Takes a quoted string and returns what is written between its quotes.
    pub fn quoted(&mut self) -> Result<&'a str> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a string in double quotes"));
        }
        let length = quoted_length(self.rest.as_bytes())
            .ok_or_else(|| Diagnostic::error(self.rest, "this string has no closing quote"))?;
        Ok(&self.take(length)[1..length - 1])
    }

    /// Takes all up to the next comma outside brackets and quotes. The comma stays.
    pub fn argument(&mut self) -> &'a str {
        let bytes = self.rest.as_bytes();
        let (mut at, mut depth) = (0, 0usize);
        while let Some(byte) = bytes.get(at) {
            match byte {
                b',' if depth == 0 => break,
                b'(' | b'[' => depth += 1,
                b')' | b']' => depth = depth.saturating_sub(1),
                b'"' => at += quoted_length(&bytes[at..]).unwrap_or(1) - 1,
                b'\'' => at += character_length(&bytes[at..]).unwrap_or(1) - 1,
                _ => {}
            }
            at += 1;
        }
        self.take(at).trim_ascii_end()
    }

    /// Takes a short decimal or hexadecimal number that no operator follows. This is only the quick way.
    #[inline]
    pub fn plain_number(&mut self) -> Option<i64> {
        let bytes = self.rest.as_bytes();
        let (start, radix) = match bytes {
            [b'0', b'x', ..] => (2, 16),
            [b'0', b'0'..=b'9', ..] => return None,
            _ => (0, 10),
        };
        let digits = bytes[start..].iter().take(15);
        let digits = digits
            .map_while(|&byte| Some(DIGITS[usize::from(byte)]).filter(|&digit| digit < radix));
        let (value, length) = digits.fold((0, start), |(value, length), digit| {
            (value * i64::from(radix) + i64::from(digit), length + 1)
        });
        let is_whole =
            length > start && matches!(bytes[length..], [] | [b',', ..] | [b' ', b'a'..=b'z', ..]);
        is_whole.then(|| (self.take(length), value).1)
    }

    /// Takes an expression.
    pub fn value(&mut self, scope: Scope<'_, 'a>) -> Result<Value<'a>> {
        crate::expression::read(self, scope, false)
    }

    /// Takes an expression that has no binary operator outside parentheses.
    pub fn primary(&mut self, scope: Scope<'_, 'a>) -> Result<Value<'a>> {
        crate::expression::read(self, scope, true)
    }

    /// Takes an expression whose value must be a number by now.
    pub fn constant(&mut self, scope: Scope<'_, 'a>) -> Result<i64> {
        let start = *self;
        let value = self.value(scope)?;
        value
            .constant()
            .ok_or_else(|| scope.not_constant(value, self.since(start)))
    }
}
