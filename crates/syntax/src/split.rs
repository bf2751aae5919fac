//! Cutting text into statements and dropping comments.

use memchr::{memchr, memmem};
use wide::u8x16;

use crate::sources::{Piece, Store};
use crate::strings::{character_length, quoted_length};
use crate::{Diagnostic, Result};

/// What differs between the source languages. All have `//` and `/* */` comments, and end a
/// statement at the end of its line.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    /// `;` starts a comment. Otherwise it ends a statement.
    semicolon_comments: bool,
    /// `#` starts a comment where a statement could start.
    hash_comments: bool,
}

impl Dialect {
    /// NVIDIA SASS.
    pub const SASS: Self = Self {
        semicolon_comments: false,
        hash_comments: false,
    };
    /// AMD source, as LLVM reads it.
    pub const AMD: Self = Self {
        semicolon_comments: true,
        hash_comments: true,
    };

    /// Takes the next statement that is not blank from `rest`, without comments or outer blanks.
    #[inline]
    pub(crate) fn next<'a>(
        self,
        rest: &mut &'a str,
        sources: &'a dyn Store,
    ) -> Result<Option<&'a str>> {
        loop {
            let text = rest.trim_ascii_start();
            *rest = text;
            match text.as_bytes() {
                [] => return Ok(None),
                [b'/', b'*', ..] => skip_block_comment(rest)?,
                [b'#', ..] if self.hash_comments => *rest = from_end_of_line(text),
                _ => {
                    let statement = self.statement(rest, sources)?.trim_ascii_end();
                    if !statement.is_empty() {
                        return Ok(Some(statement));
                    }
                }
            }
        }
    }

    /// The quick way of [`next`](Self::next), for an instruction that is written as `dis` writes it.
    #[inline(always)]
    pub(crate) fn next_with_control_code<'a>(self, rest: &mut &'a str) -> Option<&'a str> {
        const START: &str = "\n  ";
        let text = rest
            .strip_prefix(START)
            .filter(|text| text.starts_with('['))?;
        let end = next_mark(text.as_bytes(), 0)?;
        let [b' ', b';'] = *text.as_bytes()[..=end].last_chunk()? else {
            return None;
        };
        (!self.semicolon_comments).then_some(())?;
        *rest = &text[end + 1..];
        Some(text[..end - 1].trim_ascii_end())
    }

    #[inline]
    fn statement<'a>(self, rest: &mut &'a str, sources: &'a dyn Store) -> Result<&'a str> {
        let (code, after) = rest.split_at(code_length(rest.as_bytes()));
        *rest = after;
        if matches!(after.as_bytes(), [b'/', b'*', ..]) {
            return self.join(code, rest, sources);
        }
        self.skip_ending(rest);
        Ok(code)
    }

    #[inline]
    fn skip_ending(self, rest: &mut &str) {
        match rest.as_bytes() {
            [b';', ..] if !self.semicolon_comments => *rest = &rest[1..],
            [b';' | b'/', ..] => *rest = from_end_of_line(rest),
            _ => {}
        }
    }

    /// Reads the rest of a statement that has a block comment after `first`.
    fn join<'a>(
        self,
        first: &'a str,
        rest: &mut &'a str,
        sources: &'a dyn Store,
    ) -> Result<&'a str> {
        let mut later = Vec::new();
        while rest.starts_with("/*") {
            skip_block_comment(rest)?;
            let (code, after) = rest.split_at(code_length(rest.as_bytes()));
            *rest = after;
            if !code.trim_ascii().is_empty() {
                later.push(code);
            }
        }
        self.skip_ending(rest);
        if later.is_empty() {
            return Ok(first);
        }
        let (mut text, mut pieces) = (String::new(), Vec::new());
        for code in std::iter::once(first).chain(later) {
            pieces.push(Piece {
                offset: text.len(),
                origin: code.into(),
            });
            text.push_str(code);
            pieces.push(Piece {
                offset: text.len(),
                origin: code[code.len()..].into(),
            });
            text.push(' ');
        }
        Ok(sources.derive(&text, &pieces, None))
    }
}

/// The position of the first byte from `at` on that may end a statement or open a quotation.
#[inline(always)]
fn next_mark(text: &[u8], mut at: usize) -> Option<usize> {
    const MARKS: [u8; 5] = [b'\n', b';', b'/', b'"', b'\''];
    // A statement is too short for `memchr` to pay, which also takes only three bytes.
    while let Some(&chunk) = text.get(at..)?.first_chunk() {
        let chunk = u8x16::from_array(chunk);
        let is = |mark: usize| chunk.simd_eq(u8x16::splat(MARKS[mark]));
        let found = (is(0) | is(1) | is(2) | is(3) | is(4)).to_bitmask();
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize);
        }
        at += 16;
    }
    Some(at + text[at..].iter().position(|byte| MARKS.contains(byte))?)
}

/// The length of `text` up to a newline, or a `;` or a comment outside quotes.
#[inline]
fn code_length(text: &[u8]) -> usize {
    let mut at = 0;
    while let Some(mark) = next_mark(text, at) {
        let rest = &text[mark..];
        at = mark
            + match rest {
                [b'\n' | b';', ..] | [b'/', b'/' | b'*', ..] => return mark,
                [b'"', ..] => quoted_length(rest)
                    .or_else(|| memchr(b'\n', rest))
                    .unwrap_or(rest.len()),
                [b'\'', ..] => character_length(rest).unwrap_or(1),
                _ => 1,
            };
    }
    text.len()
}

fn from_end_of_line(text: &str) -> &str {
    &text[memchr(b'\n', text.as_bytes()).unwrap_or(text.len())..]
}

fn skip_block_comment(rest: &mut &str) -> Result<()> {
    let text = *rest;
    let end = memmem::find(&text.as_bytes()[2..], b"*/").map(|at| at + 4);
    *rest = &text[end.unwrap_or(text.len())..];
    end.map(drop)
        .ok_or_else(|| Diagnostic::error(&text[..2], "this comment has no closing `*/`"))
}
