//! Single nodes from their text, for builders whose callers spell parts of a module.

use std::str::FromStr;

use gpuasm_syntax::{Error, Result, Sources};

use super::{Cursor, Parser};
use crate::ir::{Declaration, Directive, Instruction, Item, Linkage, Operand};

/// Reads all of `text` with `read`. A last `;` may be left out, or be there to spare.
fn fragment<T>(text: &str, read: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T, Error> {
    let sources = Sources::new();
    let text = format!("{};", text.trim_end().trim_end_matches(';'));
    let mut parser = Parser::new(Cursor::new(sources.add("<text>", text.into_bytes())?, 0));
    let node = read(&mut parser).and_then(|node| {
        parser.cursor.eat(b';');
        match parser.cursor.at_end() {
            true => Ok(node),
            false => Err(parser.cursor.expected("nothing more")),
        }
    });
    match node {
        Ok(node) if parser.errors.is_empty() => Ok(node),
        node => Err(sources.error(parser.errors.into_iter().chain(node.err()))),
    }
}

/// `%tid.x`, `[table+16]` or `0f7FC00001`. A name that starts with `%` is taken for a register.
impl FromStr for Operand {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        fragment(text, |parser| parser.operand())
    }
}

/// `@p add.f32 %f1, %f2, %f3`, or with no operands `ld.global.f32`. It is not validated.
impl FromStr for Instruction {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        fragment(text, |parser| {
            let position = parser.cursor.position();
            let guard = parser.cursor.eat(b'@').then(|| parser.guard());
            let (guard, mnemonic) = (guard.transpose()?, parser.mnemonic()?);
            parser.instruction(position, guard, mnemonic)
        })
    }
}

/// `.shared .align 16 .b8 tile[1024]` or `.param .u64 .ptr .global data`.
impl FromStr for Declaration {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        fragment(text, |Parser { cursor, .. }| {
            match cursor.directive(Linkage::from_name) {
                None if cursor.peek_directive() == "param" => cursor.parameter(),
                linkage => cursor.declaration(linkage),
            }
        })
    }
}

/// `.maxntid 256, 1, 1`.
impl FromStr for Directive {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        fragment(text, |Parser { cursor, .. }| {
            let directive = cursor.function_directive(true)?;
            directive.ok_or_else(|| cursor.expected("a directive such as `.maxntid 256`"))
        })
    }
}

/// `.extern .func (.param .b32 length) vprintf(.param .b64 format, .param .b64 values)`.
impl FromStr for Item {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        fragment(text, |parser| parser.item())
    }
}
