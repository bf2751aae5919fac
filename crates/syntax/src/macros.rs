//! Macro parameters, arguments and substitution.

use std::borrow::Cow;

use crate::cursor::name_length;
use crate::limits::{MAX_EXPANDED_BYTES, MAX_MACRO_PARAMETERS};
use crate::sources::Piece;
use crate::strings::{character_length, quoted_length};
use crate::{Cursor, Diagnostic, Result, Scope, Span, is_name_byte};

pub(crate) struct Macro<'a> {
    pub name: &'a str,
    pub parameters: Vec<Parameter<'a>>,
    pub body: &'a str,
    /// How often it has been expanded: the value of `\+`.
    pub calls: u64,
}

#[derive(Default)]
pub(crate) struct Parameter<'a> {
    pub name: &'a str,
    default: Cow<'a, str>,
    required: bool,
    takes_rest: bool,
}

impl<'a> Parameter<'a> {
    pub fn named(name: &'a str) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }
}

/// How arguments are read: with the symbols for `%expression` if `.altmacro` is in force.
pub(crate) type Alternate<'s, 'a> = Option<Scope<'s, 'a>>;

impl<'a> Macro<'a> {
    /// Reads what follows `.macro`.
    pub fn define(header: &'a str, body: &'a str) -> Result<Self> {
        let mut cursor = Cursor::new(header);
        let name = cursor.name()?;
        let mut parameters: Vec<Parameter> = Vec::new();
        cursor.eat(b',');
        while !cursor.is_empty() {
            let mut parameter = Parameter::named(cursor.name()?);
            if parameters.last().is_some_and(|last| last.takes_rest) {
                return Err(Diagnostic::error(
                    parameter.name,
                    "nothing can follow a `:vararg`",
                ));
            }
            if parameters.len() == MAX_MACRO_PARAMETERS {
                let message =
                    format!("the macro passes the limit of {MAX_MACRO_PARAMETERS} parameters");
                return Err(Diagnostic::error(parameter.name, message));
            }
            if parameters.iter().any(|other| other.name == parameter.name) {
                return Err(Diagnostic::error(
                    parameter.name,
                    "two parameters have this name",
                ));
            }
            if cursor.eat(b':') {
                let before = cursor;
                match cursor.word() {
                    Some("req") => parameter.required = true,
                    Some("vararg") => parameter.takes_rest = true,
                    _ => return Err(before.expected("`req` or `vararg`")),
                }
            }
            if cursor.eat(b'=') {
                parameter.default = argument(&mut cursor, None)?;
            }
            parameters.push(parameter);
            cursor.eat(b',');
        }
        Ok(Self {
            name,
            parameters,
            body,
            calls: 0,
        })
    }

    /// The value of each parameter in the call `name arguments`.
    pub fn bind(
        &self,
        name: &'a str,
        arguments: &'a str,
        alternate: Alternate<'_, 'a>,
    ) -> Result<Vec<Cow<'a, str>>> {
        let refuse = |at: &str, message: String| {
            Diagnostic::error(at, message).with_label(self.name, "the macro is defined here")
        };
        let mut values = vec![Cow::Borrowed(""); self.parameters.len()];
        let mut cursor = Cursor::new(arguments);
        let mut position = 0;
        while !cursor.is_empty() {
            let mut ahead = cursor;
            if let Some(keyword) = ahead.word()
                && !ahead.rest().starts_with("==")
                && ahead.eat(b'=')
            {
                let names = self.parameters.iter().map(|parameter| parameter.name);
                position = names
                    .clone()
                    .position(|name| name == keyword)
                    .ok_or_else(|| {
                        refuse(keyword, format!("`{name}` has no parameter `{keyword}`"))
                            .with_nearest(keyword, names)
                    })?;
                cursor = ahead;
            }
            let Some(parameter) = self.parameters.get(position) else {
                let count = self.parameters.len();
                return Err(refuse(
                    cursor.rest(),
                    format!("too many arguments: `{name}` takes {count}"),
                ));
            };
            values[position] = match parameter.takes_rest {
                true => cursor.take(cursor.rest().len()).into(),
                false => argument(&mut cursor, alternate)?,
            };
            position += 1;
            cursor.eat(b',');
        }
        for (parameter, value) in self.parameters.iter().zip(&mut values) {
            if value.is_empty() && parameter.required {
                return Err(refuse(
                    name,
                    format!("`{name}` needs a value for `{}`", parameter.name),
                ));
            } else if value.is_empty() {
                value.clone_from(&parameter.default);
            }
        }
        Ok(values)
    }
}

/// Takes one argument. It ends at a comma, or at a blank that has no operator beside it, outside
/// parentheses. Blanks beside operators and the quotes of strings are dropped.
pub(crate) fn argument<'a>(
    cursor: &mut Cursor<'a>,
    alternate: Alternate<'_, 'a>,
) -> Result<Cow<'a, str>> {
    if let Some(scope) = alternate {
        if cursor.eat(b'%') {
            return Ok(cursor.constant(scope)?.to_string().into());
        }
        if let Some(text) = angle_string(cursor) {
            return Ok(text.into());
        }
    }
    let is_operator = |byte: &u8| b"+-~/*=|^&!<>".contains(byte);
    let text = cursor.rest();
    let bytes = text.as_bytes();
    let (mut value, mut kept) = (String::new(), 0);
    let (mut at, mut depth) = (0, 0usize);
    while let Some(byte) = bytes.get(at) {
        let mut next = at + 1;
        match byte {
            b',' if depth == 0 => break,
            b' ' | b'\t' if depth == 0 => {
                next = text.len() - text[at..].trim_ascii_start().len();
                if !is_operator(&bytes[at - 1]) && !bytes.get(next).is_some_and(is_operator) {
                    break;
                }
                value.push_str(&text[kept..at]);
                kept = next;
            }
            b'"' => {
                let Some(length) = quoted_length(&bytes[at..]) else {
                    return Err(Diagnostic::error(
                        &text[at..],
                        "this string has no closing quote",
                    ));
                };
                next = at + length;
                value.extend([&text[kept..at], &text[at + 1..next - 1]]);
                kept = next;
            }
            b'\'' => next = at + character_length(&bytes[at..]).unwrap_or(1),
            b'(' => depth += 1,
            b')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        at = next;
    }
    let written = cursor.take(at);
    if depth > 0 {
        return Err(Diagnostic::error(
            written,
            "this argument has no closing `)`",
        ));
    }
    Ok(if kept == 0 {
        written.into()
    } else {
        (value + &written[kept..]).into()
    })
}

/// Takes `<text>`, in which `!` makes the next character plain.
fn angle_string(cursor: &mut Cursor) -> Option<String> {
    let mut characters = cursor.rest().strip_prefix('<')?.chars();
    let mut text = String::new();
    loop {
        match characters.next()? {
            '>' => break,
            '!' => text.push(characters.next()?),
            other => text.push(other),
        }
    }
    cursor.take(cursor.rest().len() - characters.as_str().len());
    Some(text)
}

/// What replaces the names in one copy of a body.
pub(crate) struct Substitution<'s> {
    pub parameters: &'s [Parameter<'s>],
    pub values: &'s [Cow<'s, str>],
    /// The value of `\@`.
    pub macro_number: Option<u64>,
    /// The value of `\+`.
    pub iteration: u64,
    /// Under `.altmacro`, parameters need no backslash.
    pub bare_names: bool,
}

/// Text under construction, and where each piece of it was written.
#[derive(Default)]
pub(crate) struct Expansion {
    pub text: String,
    pub pieces: Vec<Piece>,
}

impl Expansion {
    pub fn clear(&mut self) {
        self.text.clear();
        self.pieces.clear();
    }

    /// The memory that keeping this takes.
    pub fn cost(&self) -> u64 {
        (self.text.len() + size_of_val(&*self.pieces)) as u64
    }

    fn push(&mut self, text: &str, origin: &str) {
        if !text.is_empty() {
            self.pieces.push(Piece {
                offset: self.text.len(),
                origin: Span::from(origin),
            });
            self.text.push_str(text);
        }
    }

    /// Appends a copy of `body`. Stops early once past the limit, which the caller then reports.
    pub fn append(&mut self, body: &str, with: &Substitution) {
        let (mut copied, mut at) = (0, 0);
        while self.cost() <= MAX_EXPANDED_BYTES {
            let rest = &body.as_bytes()[at..];
            let found = match with.bare_names {
                true => rest
                    .iter()
                    .position(|&byte| byte == b'\\' || is_name_byte(byte)),
                false => memchr::memchr(b'\\', rest),
            };
            let Some(start) = found.map(|found| at + found) else {
                break;
            };
            let (length, replacement) = with.replacement(&body[start..]);
            at = start + length;
            if let Some(replacement) = replacement {
                self.push(&body[copied..start], &body[copied..start]);
                self.push(&replacement, &body[start..at]);
                copied = at;
            }
        }
        self.push(&body[copied..], &body[copied..]);
        self.push("\n", &body[body.len()..]);
    }
}

impl Substitution<'_> {
    /// The length of the escape or name that starts `text`, and what replaces it.
    fn replacement(&self, text: &str) -> (usize, Option<Cow<'_, str>>) {
        match text.as_bytes() {
            [b'\\', b'@', ..] => (2, self.macro_number.map(|number| number.to_string().into())),
            [b'\\', b'+', ..] => (2, Some(self.iteration.to_string().into())),
            [b'\\', b'(', b')', ..] if !self.parameters.is_empty() => (3, Some("".into())),
            bytes => {
                let start = usize::from(bytes[0] == b'\\');
                let end = start + name_length(&text[start..]);
                let name = &text[start..end];
                match self
                    .parameters
                    .iter()
                    .position(|parameter| parameter.name == name)
                {
                    Some(index) => {
                        let joined = self.bare_names && bytes.get(end) == Some(&b'&');
                        (
                            end + usize::from(joined),
                            Some(Cow::Borrowed(&self.values[index])),
                        )
                    }
                    None => (end, None),
                }
            }
        }
    }
}
