//! Splits an instruction's text into tokens. Of a target it knows only the keywords.

use std::ops::Range;

use crate::operand::{File, Named, Names, ParseError, Register};
use crate::tables::InstructionSet;
use crate::token::{Class, Notation, Token, Tokens, key, mix};

/// The upper case of each byte that can be part of a word, and 0 for the others.
static WORD_BYTES: [u8; 256] = {
    let mut table = [0; 256];
    let mut byte = 0u8;
    while byte < 128 {
        if byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'?') {
            table[byte as usize] = byte.to_ascii_uppercase();
        }
        byte += 1;
    }
    table
};

/// Reads the register that `word` names.
#[inline]
pub(crate) fn register(word: &[u8]) -> Option<Register> {
    let (file, constant, rest) = match word {
        [b'R' | b'r', rest @ ..] => (File::General, b'Z', rest),
        [b'P' | b'p', rest @ ..] => (File::Predicate, b'T', rest),
        [b'U' | b'u', b'R' | b'r', rest @ ..] => (File::Uniform, b'Z', rest),
        [b'U' | b'u', b'P' | b'p', rest @ ..] => (File::UniformPredicate, b'T', rest),
        [b'B' | b'b', rest @ ..] => (File::Barrier, 0, rest),
        _ => return None,
    };
    let digit = |byte: &u8| u32::from(byte - b'0');
    let index = match rest {
        [a @ b'0'..=b'9'] => digit(a),
        [a @ b'0'..=b'9', b @ b'0'..=b'9'] => digit(a) * 10 + digit(b),
        [a @ b'0'..=b'9', b @ b'0'..=b'9', c @ b'0'..=b'9'] => {
            digit(a) * 100 + digit(b) * 10 + digit(c)
        }
        [letter] if letter.to_ascii_uppercase() == constant => {
            return Some(Register {
                file,
                index: Register::CONSTANT,
            });
        }
        _ => return None,
    };
    (index < Register::CONSTANT.into()).then_some(Register {
        file,
        index: index as u8,
    })
}

/// Splits text that holds no names, such as the vendor's, into tokens.
pub fn plain_tokens(text: &str) -> Result<Tokens, ParseError> {
    let (tokens, end) = untargeted_tokens(text, 0, &mut ())?;
    if end < text.len() {
        return Err(ParseError::new(end..text.len(), "unexpected text"));
    }
    Ok(tokens)
}

/// The tokens from `at` on, and where they end, with every word taken for a keyword. `names` is asked only for expressions.
pub fn untargeted_tokens(
    text: &str,
    at: usize,
    names: &mut dyn Names,
) -> Result<(Tokens, usize), ParseError> {
    let mut tokens = Tokens::new();
    let end = Lexer {
        text,
        at,
        tokens: &mut tokens,
        names,
        keywords: None,
    }
    .run()?;
    Ok((tokens, end))
}

impl InstructionSet<'_> {
    /// Appends the tokens from `at` on, and returns where they end.
    pub(crate) fn lex(
        &self,
        text: &str,
        at: usize,
        names: &mut dyn Names,
        tokens: &mut Tokens,
    ) -> Result<usize, ParseError> {
        let keywords = Some(self.architecture.keywords.of(self.tables.keys));
        Lexer {
            text,
            at,
            tokens,
            names,
            keywords,
        }
        .run()
    }
}

/// Reads tokens from `at` up to a `;`, a `?suffix` or the end.
struct Lexer<'a> {
    text: &'a str,
    at: usize,
    tokens: &'a mut Tokens,
    names: &'a mut dyn Names,
    /// The sorted keys of the words that operands can be. Without them no word is a name.
    keywords: Option<&'a [u64]>,
}

impl Lexer<'_> {
    /// Returns where the tokens end.
    fn run(&mut self) -> Result<usize, ParseError> {
        let mut brackets = 0;
        loop {
            let start = self.at;
            let Some(&byte) = self.text.as_bytes().get(start) else {
                return Ok(start);
            };
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                b',' | b'|' | b'!' => self.mark(byte)?,
                b'[' | b']' => {
                    brackets += if byte == b'[' { 1 } else { -1 };
                    self.mark(byte)?;
                }
                b';' => return Ok(start),
                // The end of a dual-issue pair, and the vendor's annotations.
                b'}' | b'&' => return Ok(start),
                b'(' if self.byte(start + 1) == b'*' => return Ok(start),
                b'?' if self.byte(start + 1).is_ascii_alphabetic() => return Ok(start),
                b'.' if self.takes_modifier() => {
                    let (key, end) = self.word(start + 1, const { key(".") });
                    self.push(Token::new(Class::Modifier, key, start..end))?;
                }
                b'A'..=b'Z' | b'a'..=b'z' | b'_' | b'$' | b'?' => self.name()?,
                b'+' if brackets > 0 => self.mark(byte)?,
                // A description's text may stop in the middle of an address.
                b'+' if self.keywords.is_none()
                    && !is_special_float(&self.text[start + 1..self.word(start + 1, 0).1]) =>
                {
                    self.mark(byte)?
                }
                // `[R2-0x10]` is `[R2+-0x10]`.
                b'-' if brackets > 0
                    && self
                        .tokens
                        .last()
                        .is_some_and(|last| last.class != Class::Mark) =>
                {
                    self.push(Token::spelled("+", start..start))?;
                }
                b'-' | b'~' if self.is_operand(start + 1) => self.mark(byte)?,
                b'0'..=b'9' | b'-' | b'+' | b'.' => self.number()?,
                b'{' => self.set()?,
                b'`' | b'(' | b'~' | b'\'' => self.expression()?,
                _ => {
                    let found = self.text[start..].chars().next().unwrap_or_default();
                    return Err(ParseError::new(
                        start..start + found.len_utf8(),
                        format!("unexpected character {found:?}"),
                    ));
                }
            }
        }
    }

    #[inline]
    fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(0)
    }

    #[inline]
    fn after_blanks(&self, mut at: usize) -> usize {
        while matches!(self.byte(at), b' ' | b'\t') {
            at += 1;
        }
        at
    }

    #[inline]
    fn push(&mut self, token: Token) -> Result<(), ParseError> {
        self.at = token.end as usize;
        self.tokens
            .try_push(token)
            .map_err(|_| ParseError::new(token.span(), "too many operands for any instruction"))
    }

    #[inline]
    fn mark(&mut self, byte: u8) -> Result<(), ParseError> {
        self.push(Token::new(
            Class::Mark,
            mix(0, byte.into()),
            self.at..self.at + 1,
        ))
    }

    /// The key and the end of the word at `at`.
    #[inline]
    fn word(&self, mut at: usize, mut key: u64) -> (u64, usize) {
        loop {
            match WORD_BYTES[usize::from(self.byte(at))] {
                0 => return (key, at),
                upper => key = mix(key, upper.into()),
            }
            at += 1;
        }
    }

    /// Whether a dot here starts a modifier, and not a label such as `.L1` or a float such as `.5`.
    #[inline]
    fn takes_modifier(&self) -> bool {
        self.keywords.is_none()
            || self
                .tokens
                .last()
                .is_some_and(|last| last.notation == Notation::Float)
            || !matches!(
                self.byte(self.at.wrapping_sub(1)),
                b' ' | b'\t' | b',' | b'[' | b'+'
            )
    }

    fn is_keyword(&self, key: u64) -> bool {
        self.keywords
            .is_none_or(|keywords| keywords.binary_search(&key).is_ok())
    }

    /// Whether what starts at `at` is a register or a constant, so that a sign before it is its own token.
    fn is_operand(&mut self, at: usize) -> bool {
        let at = self.after_blanks(at);
        let (_, end) = self.word(at, 0);
        let word = &self.text[at..end];
        match self.byte(at) {
            b'|' => true,
            b'0'..=b'9' => false,
            0 => self.keywords.is_none(),
            _ => {
                register(word.as_bytes()).is_some()
                    || self.byte(self.after_blanks(end)) == b'['
                    || self.named(at, end).is_some()
            }
        }
    }

    /// What the source's own name at `start..end` stands for, and where it ends with its part.
    fn named(&mut self, start: usize, end: usize) -> Option<(Named, usize)> {
        let part_end = match self.byte(end) {
            b'[' => {
                return self.text[end..]
                    .find(']')
                    .and_then(|close| self.lookup(start, end + close + 1));
            }
            b'.' => self.word(end + 1, 0).1,
            _ => return self.lookup(start, end),
        };
        self.lookup(start, part_end)
            .or_else(|| self.lookup(start, end))
    }

    fn lookup(&mut self, start: usize, end: usize) -> Option<(Named, usize)> {
        Some((self.names.operand(&self.text[start..end])?, end))
    }

    #[inline]
    fn name(&mut self) -> Result<(), ParseError> {
        let start = self.at;
        let (key, end) = self.word(start, 0);
        let word = Token::new(Class::Word, key, start..end);
        if self.tokens.is_empty() && self.keywords.is_some() {
            return self.push(word);
        }
        match register(&self.text.as_bytes()[start..end]) {
            // `b0` is a likelier name for a value than for a barrier, so the source's names come first.
            Some(register) if register.file != File::Barrier => {
                self.push(Token::register(register, start..end))
            }
            barrier => self.other_name(word, barrier),
        }
    }

    fn other_name(&mut self, word: Token, barrier: Option<Register>) -> Result<(), ParseError> {
        let Range { start, end } = word.span();
        // `c[0x0][0x10]` and `desc[UR4][R2]`, whatever else `c` and `desc` may name.
        if matches!(word.key, CONSTANT | DESCRIPTOR)
            && self.byte(self.after_blanks(end)) == b'['
            && self.text[end..]
                .split_once(']')
                .is_some_and(|(_, rest)| rest.trim_start().starts_with('['))
        {
            return self.push(word);
        }
        match (self.named(start, end), barrier) {
            (Some((Named::Register(register), end)), _) => {
                self.push(Token::register(register, start..end))
            }
            (Some((Named::Constant { bank, offset }, end)), _) => {
                self.constant(bank, offset, start..end)
            }
            (None, Some(barrier)) => self.push(Token::register(barrier, start..end)),
            _ if is_special_float(&self.text[start..end]) => self.number(),
            _ if self.is_keyword(word.key) => self.push(word),
            _ => self.expression(),
        }
    }

    /// A named constant, perhaps with a distance added, as `c[bank][offset]`.
    fn constant(
        &mut self,
        bank: u8,
        offset: u32,
        mut span: Range<usize>,
    ) -> Result<(), ParseError> {
        let mut offset = i128::from(offset);
        self.at = self.after_blanks(span.end);
        if matches!(self.byte(self.at), b'+' | b'-') {
            self.number()?;
            let distance = self
                .tokens
                .pop()
                .filter(|token| token.class == Class::Number && token.notation != Notation::Float);
            let distance = distance.ok_or_else(|| {
                ParseError::new(span.end..self.at, "expected a whole number of bytes")
            })?;
            offset += distance.value();
            span.end = distance.end as usize;
        }
        self.push(Token::spelled("c", span.clone()))?;
        for value in [bank.into(), offset] {
            self.push(Token::spelled("[", span.clone()))?;
            self.push(Token::integer(value, Notation::Hex, span.clone()))?;
            self.push(Token::spelled("]", span.clone()))?;
        }
        Ok(())
    }

    /// The scoreboards of a `DEPBAR`, such as `{3,1}`, as one word.
    fn set(&mut self) -> Result<(), ParseError> {
        let start = self.at;
        let Some(length) = self.text[start..].find('}') else {
            return Err(ParseError::new(start..start + 1, "this `{` is not closed"));
        };
        let span = start..start + length + 1;
        let mut members: Vec<&str> = self.text[start + 1..start + length]
            .split(',')
            .map(str::trim)
            .collect();
        members.sort_unstable();
        self.push(Token::new(
            Class::Word,
            key(&format!("{{{}}}", members.join(","))),
            span,
        ))
    }

    fn number(&mut self) -> Result<(), ParseError> {
        let start = self.at;
        let negative = self.byte(start) == b'-';
        let first = self.after_blanks(start + usize::from(negative || self.byte(start) == b'+'));
        let signed = |magnitude: u64| {
            if negative {
                -i128::from(magnitude)
            } else {
                magnitude.into()
            }
        };
        let (word_key, mut end) = self.word(first, 0);
        let word = &self.text[first..end];
        // In `1.H1` the dot starts a modifier.
        let has_point = self.byte(end) == b'.'
            && (word.is_empty() || !self.byte(end + 1).is_ascii_alphabetic());
        let token = match word.as_bytes() {
            [b'0', b'x' | b'X', ..] => u64::from_str_radix(&word[2..], 16)
                .ok()
                .map(|value| Token::integer(signed(value), Notation::Hex, start..end)),
            [b'0', b'0'..=b'9', ..] => None,
            bytes if bytes.iter().all(u8::is_ascii_digit) && !has_point => word
                .parse()
                .ok()
                .map(|value| Token::integer(signed(value), Notation::Decimal, start..end)),
            _ => {
                if has_point {
                    end = self.word(end + 1, 0).1;
                }
                if end > first
                    && self.byte(end - 1).eq_ignore_ascii_case(&b'e')
                    && matches!(self.byte(end), b'+' | b'-')
                {
                    end = self.word(end + 1, 0).1;
                }
                let text = &self.text[first..end];
                if is_special_float(text)
                    || (!self.byte(first).is_ascii_alphabetic() && text.parse::<f64>().is_ok())
                {
                    Some(Token {
                        notation: Notation::Float,
                        ..Token::new(Class::Number, key(&self.text[start..end]), start..end)
                    })
                } else if first == start && self.is_keyword(word_key) {
                    return self.push(Token::new(Class::Word, word_key, start..start + word.len()));
                } else {
                    None
                }
            }
        };
        let continues = matches!(
            self.byte(self.after_blanks(end)),
            b'+' | b'-' | b'*' | b'/' | b'%' | b'<' | b'>' | b'&' | b'^' | b'@'
        );
        match token {
            Some(token) if !continues || (self.keywords.is_none() && self.byte(end) != b'@') => {
                self.push(token)
            }
            _ => self.expression(),
        }
    }

    /// Asks for the value of all that is left of this operand.
    fn expression(&mut self) -> Result<(), ParseError> {
        let start = self.at;
        let (mut end, mut depth, mut quoted) = (start, 0, false);
        while let Some(&byte) = self.text.as_bytes().get(end) {
            match byte {
                b'"' => quoted = !quoted,
                b'\\' if quoted && matches!(self.byte(end + 1), b'"' | b'\\') => end += 1,
                _ if quoted => {}
                b'(' if depth == 0 && end > start && self.byte(end + 1) == b'*' => break,
                b'(' | b'[' => depth += 1,
                b')' | b']' if depth > 0 => depth -= 1,
                b',' | b']' | b';' | b'?' | b'}' if depth == 0 && end > start => break,
                _ => {}
            }
            end += 1;
        }
        let text = self.text[start..end].trim_end();
        let span = start..start + text.len();
        match self.names.value(unquoted(text)) {
            Ok(value) => self.push(Token::integer(value.into(), Notation::Computed, span)),
            Err(message) => Err(ParseError::new(span, message)),
        }
    }
}

/// An expression without the `` `( ) `` that nvdisasm puts around labels.
pub fn unquoted(text: &str) -> &str {
    let Some(rest) = text.strip_prefix('`') else {
        return text;
    };
    let inner = rest
        .strip_prefix('(')
        .and_then(|rest| rest.strip_suffix(')'));
    inner
        .filter(|inner| {
            inner
                .find(')')
                .is_none_or(|close| inner[..close].contains('('))
        })
        .unwrap_or(rest)
}

const CONSTANT: u64 = key("c");
const DESCRIPTOR: u64 = key("desc");

fn is_special_float(word: &str) -> bool {
    ["INF", "QNAN", "SNAN"]
        .iter()
        .any(|name| word.eq_ignore_ascii_case(name))
}
