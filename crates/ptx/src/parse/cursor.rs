//! Words, punctuation and what lies between them.

use gpuasm_syntax::limits::MAX_PTX_NESTING;
use gpuasm_syntax::{Diagnostic, Result};

use crate::ir::{Comment, Name, Position};

pub(super) const MISSING_SEMICOLON: &str = "missing `;`";

const WORD: u8 = 1;
const TRIVIA: u8 = 2;
const DOT_OR_COLON: u8 = 4;

static CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0;
    while byte < 128_u8 {
        classes[byte as usize] = match byte {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' => WORD,
            b' ' | b'\t'..=b'\r' | b'/' | b'#' => TRIVIA,
            b'.' | b':' => DOT_OR_COLON,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

pub(crate) fn is_word_byte(byte: u8) -> bool {
    CLASSES[usize::from(byte)] == WORD
}

pub(crate) fn starts_name(byte: u8) -> bool {
    byte == b'%' || is_word_byte(byte) && !byte.is_ascii_digit()
}

/// Whether all of `name` is one identifier.
pub(crate) fn is_identifier(name: &str) -> bool {
    match name.as_bytes() {
        [first] => first.is_ascii_alphabetic(),
        [first, rest @ ..] => {
            starts_name(*first) && rest.iter().all(|&byte| is_word_byte(byte)) && name != "WARP_SZ"
        }
        [] => false,
    }
}

/// A place in the text. It only ever stops at ASCII bytes or the end, so slicing cannot fail.
pub(crate) struct Cursor<'a> {
    pub text: &'a str,
    pub at: usize,
    /// The comments, and as `None` the empty lines, passed since they were last taken.
    pub trivia: Vec<Option<Comment>>,
    /// Where the last blanks and comments that held a line break began.
    before_trivia: usize,
    depth: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, at: usize) -> Self {
        Self {
            text,
            at,
            trivia: Vec::new(),
            before_trivia: 0,
            depth: 0,
        }
    }

    /// The byte `ahead` of the cursor, or zero past the end.
    #[inline]
    pub fn byte(&self, ahead: usize) -> u8 {
        self.text
            .as_bytes()
            .get(self.at + ahead)
            .copied()
            .unwrap_or(0)
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.at]
    }

    /// Moves to the next token and returns its first byte, or zero at the end.
    #[inline]
    pub fn peek(&mut self) -> u8 {
        self.at += usize::from(self.byte(0) == b' ');
        match self.byte(0) {
            byte if CLASSES[usize::from(byte)] == TRIVIA => self.skip_trivia(),
            byte => byte,
        }
    }

    fn skip_trivia(&mut self) -> u8 {
        let start = self.at;
        let mut line_is_empty = false;
        loop {
            let length = match (self.byte(0), self.byte(1)) {
                (b'\n', _) => {
                    if line_is_empty && self.trivia.last() != Some(&None) {
                        self.trivia.push(None);
                    }
                    (line_is_empty, self.before_trivia) = (true, start);
                    self.at += 1;
                    continue;
                }
                (b' ' | b'\t'..=b'\r', _) => {
                    self.at += 1;
                    continue;
                }
                (b'/', b'/') => self.line_length(),
                (b'/', b'*') => match self.rest()[2..].find("*/") {
                    Some(inside) => inside + 4,
                    None => return b'/',
                },
                (b'#', _) if self.at_line_marker() => self.line_length(),
                (byte, _) => return byte,
            };
            let text = self.rest()[..length].trim_ascii_end();
            let text = match self.byte(1) {
                b'*' => text.replace("\r\n", "\n").into(),
                _ => text.into(),
            };
            let trailing = !line_is_empty && self.before_trivia != start && start > 0;
            self.trivia.push(Some(Comment { text, trailing }));
            self.at += length;
            line_is_empty = false;
        }
    }

    fn line_length(&self) -> usize {
        memchr::memchr(b'\n', self.rest().as_bytes()).unwrap_or(self.rest().len())
    }

    /// Whether this is `# 1 "file"` or `#line 1`, which ptxas passes over.
    fn at_line_marker(&self) -> bool {
        let rest = self.rest()[1..]
            .trim_start_matches("line")
            .trim_start_matches([' ', '\t']);
        rest.starts_with(|c: char| c.is_ascii_digit())
    }

    /// The position of the next token.
    pub fn position(&mut self) -> Position {
        self.peek();
        Position(self.at as u32)
    }

    pub fn at_end(&mut self) -> bool {
        self.peek() == 0 && self.at >= self.text.len()
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        // Not `self.at += usize::from(found)`, which rustc 1.95 miscompiles: see docs/testing.md.
        if self.peek() != byte {
            return false;
        }
        self.at += 1;
        true
    }

    #[inline]
    pub fn expect(&mut self, byte: u8) -> Result<()> {
        match self.eat(byte) {
            true => Ok(()),
            false => Err(self.expected(&format!("`{}`", char::from(byte)))),
        }
    }

    /// Takes the byte at the cursor and all that follow it in `classes`.
    #[inline]
    fn run(&mut self, classes: u8) -> &'a str {
        let start = self.at;
        let following = self.text.as_bytes().get(start + 1..).unwrap_or_default();
        let length = following
            .iter()
            .position(|&byte| CLASSES[usize::from(byte)] & classes == 0);
        self.at += 1 + length.unwrap_or(following.len());
        self.since(start)
    }

    /// Takes the name or number that starts at the cursor.
    #[inline]
    pub fn word(&mut self) -> &'a str {
        self.run(WORD)
    }

    /// Takes the word at the cursor and the modifiers joined to it: `ld.shared::cta.u32`.
    #[inline]
    pub fn dotted_words(&mut self) -> &'a str {
        self.run(WORD | DOT_OR_COLON)
    }

    pub fn name(&mut self) -> Result<&'a str> {
        if !starts_name(self.peek()) {
            return Err(self.expected("a name"));
        }
        let name = self.word();
        match is_identifier(name) {
            true => Ok(name),
            false => Err(Diagnostic::error(
                name,
                format!("`{name}` cannot be used as a name"),
            )),
        }
    }

    /// The directive that comes next, without its dot; empty if none does.
    pub fn peek_directive(&mut self) -> &'a str {
        if self.peek() != b'.' {
            return "";
        }
        let start = self.at;
        let word = self.word();
        self.at = start;
        &word[1..]
    }

    /// Takes the next directive if `read` knows it.
    pub fn directive<T>(&mut self, read: impl FnOnce(&'a str) -> Option<T>) -> Option<T> {
        let name = Some(self.peek_directive()).filter(|name| !name.is_empty())?;
        let value = read(name)?;
        self.at += 1 + name.len();
        Some(value)
    }

    pub fn eat_directive(&mut self, wanted: &str) -> bool {
        self.directive(|name| (name == wanted).then_some(()))
            .is_some()
    }

    pub fn expect_directive(&mut self, wanted: &str) -> Result<()> {
        match self.eat_directive(wanted) {
            true => Ok(()),
            false => Err(self.expected(&format!("`.{wanted}`"))),
        }
    }

    /// Takes the next name if it is `wanted`.
    pub fn eat_word(&mut self, wanted: &str) -> bool {
        self.peek();
        let found = self.rest().starts_with(wanted) && !is_word_byte(self.byte(wanted.len()));
        self.at += if found { wanted.len() } else { 0 };
        found
    }

    /// A string without its quotes. PTX has no escapes.
    pub fn string(&mut self) -> Result<Name> {
        if self.peek() != b'"' {
            return Err(self.expected("a string"));
        }
        let Some((inside, _)) = self.rest()[1..].split_once('"') else {
            return Err(Diagnostic::error(
                &self.rest()[..1],
                "this string is never closed",
            ));
        };
        self.at += inside.len() + 2;
        Ok(inside.into())
    }

    /// One or more of `item`, with commas between them.
    #[inline]
    pub fn commas<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(b',') {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Goes one level deeper, unless that is past the limit. [`Self::leave`] undoes it.
    pub fn enter(&mut self) -> Result<()> {
        if self.depth >= MAX_PTX_NESTING {
            let message = format!("nested more than {MAX_PTX_NESTING} levels deep");
            return Err(Diagnostic::error(self.token(), message));
        }
        self.depth += 1;
        Ok(())
    }

    pub fn leave(&mut self) {
        self.depth -= 1;
    }

    /// Reads something one level deeper.
    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.enter()?;
        let result = read(self);
        self.leave();
        result
    }

    /// The next token, which is not taken.
    pub fn token(&mut self) -> &'a str {
        let byte = self.peek();
        let start = self.at;
        if is_word_byte(byte) || matches!(byte, b'%' | b'.' | b'#') {
            let word = self.word();
            self.at = start;
            return word;
        }
        &self.rest()[..self.rest().chars().next().map_or(0, char::len_utf8)]
    }

    /// The error for a next token that is not `what`.
    #[cold]
    pub fn expected(&mut self, what: &str) -> Diagnostic {
        let token = self.token();
        if self.rest().starts_with("/*") {
            return Diagnostic::error(&self.rest()[..2], "this comment is never closed");
        }
        if what.ends_with("`;`") && self.after_line_break() {
            return Diagnostic::error(&self.text[self.before_trivia..][..0], MISSING_SEMICOLON);
        }
        let found = match token.chars().next() {
            None => "the end of the file".into(),
            Some(' '..='~') => format!("`{token}`"),
            Some(other) => format!("the character U+{:04X}", u32::from(other)),
        };
        let error = Diagnostic::error(token, format!("expected {what}, found {found}"));
        match token.starts_with('#') {
            true => error.with_help("PTX has no preprocessor of its own: run the file through cpp"),
            false => error,
        }
    }

    /// Whether the next token is the first on its line.
    pub fn after_line_break(&self) -> bool {
        self.text[..self.at]
            .trim_end_matches([' ', '\t'])
            .ends_with('\n')
    }
}
