//! The arguments that directives have in common.

use std::fmt::Display;

use crate::limits::MAX_ALIGNMENT;
use crate::{Cursor, Diagnostic, Result, Scope, unescape_name};

/// The types of `.param`, each with its size.
pub const PARAMETER_TYPES: &[(u32, &str)] = &[
    (1, "u8"),
    (1, "s8"),
    (1, "b8"),
    (2, "u16"),
    (2, "s16"),
    (2, "b16"),
    (2, "f16"),
    (2, "bf16"),
    (4, "u32"),
    (4, "s32"),
    (4, "b32"),
    (4, "f32"),
    (8, "u64"),
    (8, "s64"),
    (8, "b64"),
    (8, "f64"),
    (16, "b128"),
];

const PAIR_PARTS: &[(u8, &str)] = &[(0, "lo"), (1, "hi"), (0, "x"), (1, "y")];
const QUAD_PARTS: &[(u8, &str)] = &[(0, "lo"), (2, "hi"), (0, "x"), (1, "y"), (2, "z"), (3, "w")];

/// The first register of the part `name`, such as `hi`, of a named pair or quad.
pub fn register_part(registers: u8, name: &str) -> Option<u8> {
    match registers {
        2 => lookup(PAIR_PARTS, name),
        4 => lookup(QUAD_PARTS, name),
        _ => None,
    }
}

/// The arguments of one directive, read from left to right.
pub struct Arguments<'s, 'a> {
    /// What has not been read.
    pub cursor: Cursor<'a>,
    /// The symbols that the directive sees.
    pub scope: Scope<'s, 'a>,
}

/// The name of `entry` in `names`, whatever its letter case.
pub fn lookup<T: Copy>(names: &[(T, &str)], word: &str) -> Option<T> {
    names
        .iter()
        .find(|entry| entry.1.eq_ignore_ascii_case(word))
        .map(|entry| entry.0)
}

/// `value`, which was written as `text`, if it fits a `T`.
pub fn fitted<T: TryFrom<u64>>(value: i64, text: &str) -> Result<T> {
    T::try_from(value as u64).map_err(|_| {
        Diagnostic::error(
            text,
            format!(
                "{value} is not an unsigned number of {} bits",
                8 * size_of::<T>()
            ),
        )
    })
}

impl<'s, 'a> Arguments<'s, 'a> {
    /// At the start of `text`.
    pub fn new(text: &'a str, scope: Scope<'s, 'a>) -> Self {
        Arguments {
            cursor: Cursor::new(text),
            scope,
        }
    }

    /// An unsigned number that fits a `T`.
    pub fn number<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let start = self.cursor;
        let value = self.cursor.constant(self.scope)?;
        fitted(value, self.cursor.since(start))
    }

    /// A number in `range`; `what` names it.
    pub fn within(
        &mut self,
        range: std::ops::RangeInclusive<u32>,
        what: impl Display,
    ) -> Result<u32> {
        let start = self.cursor;
        let value = self.cursor.constant(self.scope)?;
        let error = || {
            Diagnostic::error(
                self.cursor.since(start),
                format!(
                    "{what} must be {} to {}, not {value}",
                    range.start(),
                    range.end()
                ),
            )
        };
        u32::try_from(value)
            .ok()
            .filter(|value| range.contains(value))
            .ok_or_else(error)
    }

    /// The comma before the next argument.
    pub fn comma(&mut self) -> Result<&mut Self> {
        self.cursor.expect(b',')?;
        Ok(self)
    }

    /// A name as bytes.
    pub fn name(&mut self) -> Result<Vec<u8>> {
        Ok(unescape_name(self.cursor.name()?).into())
    }

    /// One of `names`; `what` says what they are.
    pub fn keyword<T: Copy>(&mut self, names: &[(T, &str)], what: &str) -> Result<T> {
        let word = self
            .cursor
            .word()
            .ok_or_else(|| self.cursor.expected(what))?;
        lookup(names, word).ok_or_else(|| {
            let known = names
                .iter()
                .map(|entry| entry.1)
                .collect::<Vec<_>>()
                .join(", ");
            Diagnostic::error(word, format!("`{word}` is not {what}"))
                .with_help(format!("the choices are {known}"))
        })
    }

    /// One of `names`, or a number.
    pub fn keyword_or_number<T: Copy + TryFrom<u64>>(
        &mut self,
        names: &[(T, &str)],
        what: &str,
    ) -> Result<T> {
        match self.cursor.peek() {
            Some(b'0'..=b'9') => self.number(),
            _ => self.keyword(names, what),
        }
    }

    /// All that is left, as `, key=expression` in any order.
    pub fn options<const N: usize>(&mut self, keys: [&str; N]) -> Result<[Setting<'s, 'a>; N]> {
        if !self.cursor.is_empty() {
            self.comma()?;
        }
        self.bare_options(keys)
    }

    /// The same, with no comma before the first.
    pub fn bare_options<const N: usize>(
        &mut self,
        keys: [&str; N],
    ) -> Result<[Setting<'s, 'a>; N]> {
        let mut settings = [Setting {
            text: None,
            scope: self.scope,
        }; N];
        while !self.cursor.is_empty() {
            let key = self.cursor.word().ok_or_else(|| {
                self.cursor
                    .expected(&format!("one of {}", keys.join("=, ") + "="))
            })?;
            let Some(index) = keys
                .iter()
                .position(|known| known.eq_ignore_ascii_case(key))
            else {
                return Err(
                    Diagnostic::error(key, format!("`{key}` is not an option here"))
                        .with_help(format!("the options are {}", keys.join("=, ") + "=")),
                );
            };
            self.cursor.expect(b'=')?;
            if settings[index]
                .text
                .replace(self.cursor.argument())
                .is_some()
            {
                return Err(Diagnostic::error(key, format!("`{key}` is given twice")));
            }
            self.cursor.eat(b',');
        }
        Ok(settings)
    }
}

/// The value of one `key=expression`, if it was given.
#[derive(Clone, Copy)]
pub struct Setting<'s, 'a> {
    /// The expression.
    pub text: Option<&'a str>,
    scope: Scope<'s, 'a>,
}

impl Setting<'_, '_> {
    /// The value, which must fit a `T`.
    pub fn get<T: TryFrom<u64>>(self) -> Result<Option<T>> {
        self.text
            .map(|text| fitted(self.scope.constant(text)?, text))
            .transpose()
    }

    /// The value, or zero.
    pub fn value<T: TryFrom<u64> + Default>(self) -> Result<T> {
        Ok(self.get()?.unwrap_or_default())
    }

    /// The value as an alignment.
    pub fn alignment(self) -> Result<Option<u32>> {
        match (self.get::<u32>()?, self.text) {
            (Some(align), Some(text))
                if !align.is_power_of_two() || u64::from(align) > MAX_ALIGNMENT =>
            {
                Err(Diagnostic::error(
                    text,
                    "an alignment is a power of two, at most 16 MiB",
                ))
            }
            (align, _) => Ok(align),
        }
    }
}
