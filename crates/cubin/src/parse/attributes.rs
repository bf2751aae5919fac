//! `.attribute`, and the directives that stand for one.

use gpuasm_syntax::{Diagnostic, Result};

use super::arguments::{Arguments, lookup};
use crate::format::attribute::{self, DIRECTIVES, Format, id};
use crate::{Attribute, Value};

/// Reads `NAME, FORMAT, VALUE, ...`, with `value` for each value of a list of words.
pub fn attribute<'s, 'a>(
    arguments: &mut Arguments<'s, 'a>,
    mut value: impl FnMut(&mut Arguments<'s, 'a>) -> Result<Value>,
) -> Result<Attribute> {
    let name = arguments.cursor.token();
    let id = match arguments.cursor.peek() {
        Some(b'0'..=b'9') => arguments.number()?,
        _ => {
            let word = arguments
                .cursor
                .word()
                .ok_or_else(|| arguments.cursor.expected("an attribute"))?;
            let known = attribute::names().find(|(_, known)| known.eq_ignore_ascii_case(word));
            let lower = || attribute::names().map(|(_, known)| known.to_ascii_lowercase());
            known
                .ok_or_else(|| {
                    Diagnostic::error(word, format!("`{word}` is not an attribute"))
                        .with_nearest(word, lower())
                })?
                .0
        }
    };
    let mut ahead = arguments.cursor;
    let stated = ahead
        .eat(b',')
        .then(|| lookup(Format::NAMES, ahead.word()?))
        .flatten();
    if stated.is_some() {
        arguments.cursor = ahead;
    }
    let usual = attribute::describe(id).map(|(_, format)| format);
    let format = stated.or(usual).ok_or_else(|| {
        Diagnostic::error(
            name,
            "this attribute needs a format: flag, byte, half or words",
        )
    })?;
    let mut values = Vec::new();
    while (format == Format::Words || values.is_empty()) && arguments.cursor.eat(b',') {
        values.push(match format {
            Format::Words => value(arguments)?,
            _ => Value::Number(arguments.number::<u16>()?.into()),
        });
    }
    arguments.cursor.end()?;
    let is_derived = values.is_empty() && stated.is_none() && format != Format::Flag;
    if is_derived && !attribute::is_derivable(id) {
        return Err(Diagnostic::error(name, "this attribute needs a value"));
    }
    Ok(Attribute {
        id,
        format,
        values: (!is_derived).then_some(values),
    })
}

/// Reads the arguments of the directive of attribute `id`. Dimensions that are left out are 1.
pub fn own_directive(id: u8, sm: u32, arguments: &mut Arguments) -> Result<Attribute> {
    let text = arguments.cursor.rest();
    let count = DIRECTIVES
        .iter()
        .find(|entry| entry.0 == id)
        .map_or(1, |entry| entry.2);
    let number = |arguments: &mut Arguments| {
        if id == id::MAXREG_COUNT {
            arguments.number::<u16>().map(u32::from)
        } else {
            arguments.number()
        }
    };
    let mut values = vec![number(arguments)?];
    while values.len() < count {
        values.push(if arguments.cursor.eat(b',') {
            number(arguments)?
        } else {
            1
        });
    }
    arguments.cursor.end()?;
    let attribute = Attribute::new(id, values);
    match attribute::directive_problem(id, sm, attribute.values.as_deref().unwrap_or_default()) {
        Some(problem) => Err(Diagnostic::error(text, problem)),
        None => Ok(attribute),
    }
}
