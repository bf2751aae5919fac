//! Reading the operands and modifiers of a line, before it is known which form they fit.

use arrayvec::ArrayVec;
use gpuasm_amdgpu_description::{Accepts, Kind, Operand, Style};
use gpuasm_syntax::{Cursor, Diagnostic, Result};

use super::operands::Reader;
use crate::image::MOST_PARTS;
use crate::modifiers::Written;
use crate::registers::Register;
use crate::symbolic::{self, number_in};
use crate::tables::{Form, Signature};

#[derive(Clone, Copy, PartialEq)]
pub enum Value {
    Register(Register),
    /// The registers of [`Line::address`].
    Address,
    Off,
    Integer(i64),
    Float(f64),
    /// An expression that is not a number yet.
    Later,
}

/// An operand as it is written.
#[derive(Clone, Copy)]
pub struct Argument<'a> {
    pub text: &'a str,
    pub value: Value,
    pub neg: bool,
    pub abs: bool,
    pub sext: bool,
    /// The bytes that `lit()` or `lit64()` asks for, or 0.
    pub literal: u8,
}

#[derive(Default)]
pub struct Line<'a> {
    pub mnemonic: &'a str,
    pub arguments: ArrayVec<Argument<'a>, 8>,
    pub modifiers: ArrayVec<Written<'a>, 16>,
    /// The parts of an image address in brackets.
    pub address: ArrayVec<Register, MOST_PARTS>,
    /// What `hidden0:` to `hidden3:` flip, and where the last is written.
    pub hidden: Option<(u128, &'a str)>,
    /// Where it ends.
    pub end: &'a str,
}

impl<'a> Line<'a> {
    /// Reads up to the end of the statement or a `::`.
    #[inline]
    pub fn read(
        &mut self,
        reader: Reader<'_, 'a>,
        forms: impl Iterator<Item = Form> + Clone,
        cursor: &mut Cursor<'a>,
    ) -> Result<()> {
        // All forms of a mnemonic agree on the operands that have a spelling of their own.
        let mut kinds = forms
            .clone()
            .take(1)
            .flat_map(|form| form.signature().operands())
            .map(|operand| operand.kind);
        let mut kind = kinds.next();
        while !cursor.is_empty() && !cursor.rest().starts_with("::") {
            let start = *cursor;
            let is_plain = matches!(kind, Some(Kind::Vector | Kind::Coded));
            let argument = match if is_plain {
                reader.simple_register(cursor)
            } else {
                None
            } {
                Some(register) => Some(Argument::new(
                    cursor.since(start),
                    Value::Register(register),
                )),
                None if self.modifier(reader, forms.clone(), cursor)? => None,
                None => Some(self.argument(reader, kind, cursor)?),
            };
            if let Some(argument) = argument {
                self.arguments
                    .try_push(argument)
                    .map_err(|_| Diagnostic::error(argument.text, "too many operands"))?;
                kind = kinds.next();
            }
            cursor.eat(b',');
        }
        self.end = &cursor.rest()[..0];
        Ok(())
    }

    /// Whether the line leaves out `operand`, as it may.
    #[inline]
    pub fn omits(&self, signature: &Signature, operand: &Operand) -> bool {
        self.arguments.len() < signature.operands().len()
            && (operand.accepts.has(Accepts::OMITTED) || operand.kind == Kind::Optional)
    }

    /// Takes a modifier, if one is next.
    fn modifier(
        &mut self,
        reader: Reader<'_, 'a>,
        forms: impl Iterator<Item = Form>,
        cursor: &mut Cursor<'a>,
    ) -> Result<bool> {
        let (start, mut ahead) = (*cursor, *cursor);
        if !start.peek().is_some_and(|byte| byte.is_ascii_alphabetic()) {
            return Ok(false);
        }
        let name = ahead.word().unwrap_or_default();
        let mut written = Written {
            text: name,
            name,
            value: None,
            number: None,
        };
        if !ahead.rest().starts_with("::") && ahead.eat(b':') {
            let value = ahead;
            written.number = reader.modifier_value(name, &mut ahead)?;
            (written.text, written.value) = (ahead.since(start), Some(ahead.since(value)));
        } else {
            // Any other word is a register or a symbol.
            let is_operand = self.arguments.is_empty() && ahead.peek() == Some(b',')
                || matches!(ahead.peek(), Some(b'[' | b'('));
            let mut modifiers = forms.flat_map(|form| form.signature().modifiers());
            let is_flag = |style| matches!(style, Style::Flag | Style::Dpp);
            if is_operand
                || !modifiers.any(|modifier| {
                    is_flag(modifier.style) && written.means(reader.target, modifier)
                })
            {
                return Ok(false);
            }
        }
        *cursor = ahead;
        if let [b'h', b'i', b'd', b'd', b'e', b'n', dword @ b'0'..=b'3'] =
            super::lower_case(name).as_bytes()
        {
            let bits = number_in(
                &mut Cursor::new(written.value.unwrap_or(name)),
                reader.scope,
                0,
                u32::MAX,
            )?;
            let before = self.hidden.map_or(0, |hidden| hidden.0);
            self.hidden = Some((
                before | u128::from(bits) << (32 * (dword - b'0')),
                written.text,
            ));
            return Ok(true);
        }
        self.modifiers
            .try_push(written)
            .map_err(|_| Diagnostic::error(name, "too many modifiers"))?;
        Ok(true)
    }

    fn argument(
        &mut self,
        reader: Reader<'_, 'a>,
        kind: Option<Kind>,
        cursor: &mut Cursor<'a>,
    ) -> Result<Argument<'a>> {
        let start = *cursor;
        let mut argument = Argument::new("", Value::Off);
        match kind {
            Some(Kind::ImageAddress) if reader.target.generation() >= 10 && cursor.eat(b'[') => {
                while self.address.is_empty() || cursor.eat(b',') {
                    let register = reader
                        .register(cursor)?
                        .ok_or_else(|| cursor.expected("a register"))?;
                    self.address
                        .try_push(register)
                        .map_err(|_| cursor.expected("a shorter address"))?;
                }
                cursor.expect(b']')?;
                argument.value = if let [one] = self.address[..] {
                    Value::Register(one)
                } else {
                    Value::Address
                };
            }
            Some(Kind::Vector | Kind::Coded) | None => reader.source(cursor, &mut argument)?,
            Some(kind) => match symbolic::read(reader.target, kind, cursor, reader.scope)? {
                Some(number) => argument.value = Value::Integer(number.into()),
                None => reader.source(cursor, &mut argument)?,
            },
        }
        argument.text = cursor.since(start);
        Ok(argument)
    }
}

impl<'a> Argument<'a> {
    #[inline]
    fn new(text: &'a str, value: Value) -> Self {
        Self {
            text,
            value,
            neg: false,
            abs: false,
            sext: false,
            literal: 0,
        }
    }
}
