//! Groups the tokens of one instruction into its opcode and operands.

use gpuasm_sass_engine::token::{Class, Notation, Token, unquoted};

use super::{Operand, Statement, Value};
use crate::{ParseError, Register};

pub(super) struct Cursor<'a> {
    pub text: &'a str,
    pub tokens: &'a [Token],
}

/// Whether `text` would end where it does if it stood in parentheses.
fn is_balanced(text: &str) -> bool {
    let (mut depth, mut is_quoted, mut bytes) = (0, false, text.bytes());
    while let (Some(byte), 0..) = (bytes.next(), depth) {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' if is_quoted => _ = bytes.next(),
            b'(' | b'[' if !is_quoted => depth += 1,
            b')' | b']' if !is_quoted => depth -= 1,
            _ => {}
        }
    }
    depth == 0 && !is_quoted
}

/// A label is an expression, which would take in all that followed it in its operand.
fn ends_in_label(operands: &[Operand]) -> bool {
    matches!(
        operands.last().map(|last| &last.value),
        Some(Value::Label(_))
    )
}

impl<'a> Cursor<'a> {
    fn spelling(&self, token: &Token) -> &'a str {
        &self.text[token.span()]
    }

    fn expected(&self, what: &str) -> ParseError {
        let span = self
            .tokens
            .first()
            .map_or(self.text.len()..self.text.len(), Token::span);
        ParseError {
            span,
            message: format!("expected {what}"),
            help: None,
        }
    }

    fn take(&mut self, is_wanted: impl Fn(&Token) -> bool) -> Option<&'a Token> {
        let (first, rest) = self
            .tokens
            .split_first()
            .filter(|(first, _)| is_wanted(first))?;
        self.tokens = rest;
        Some(first)
    }

    fn mark(&mut self, mark: &str) -> bool {
        self.take(|token| token.key == gpuasm_sass_engine::token::key(mark))
            .is_some()
    }

    fn modifiers(&mut self) -> Vec<String> {
        std::iter::from_fn(|| {
            self.take(|token| token.class == Class::Modifier)
                .map(|token| self.spelling(token)[1..].into())
        })
        .collect()
    }

    /// Fills in the opcode, the modifiers and the operands.
    pub fn instruction(&mut self, statement: &mut Statement) -> Result<(), ParseError> {
        let opcode = self
            .take(|token| token.class == Class::Word)
            .ok_or_else(|| self.expected("an instruction"))?;
        statement.opcode = self.spelling(opcode).to_ascii_uppercase();
        // After a space, a dot starts a label.
        let mut end = opcode.end;
        while let Some(modifier) =
            self.take(|token| token.class == Class::Modifier && token.start == end)
        {
            statement
                .modifiers
                .push(self.spelling(modifier)[1..].into());
            end = modifier.end;
        }
        while !self.tokens.is_empty() {
            let is_juxtaposed = !statement.operands.is_empty() && !self.mark(",");
            if is_juxtaposed && ends_in_label(&statement.operands) {
                return Err(self.expected("`,`"));
            }
            statement.operands.push(Operand {
                is_juxtaposed,
                ..self.operand(true)?
            });
        }
        if statement.trailer.starts_with('&') && ends_in_label(&statement.operands) {
            return Err(self.expected("`,` or `;`"));
        }
        Ok(())
    }

    fn operand(&mut self, may_be_address: bool) -> Result<Operand, ParseError> {
        let inverted = self.mark("!") || self.mark("~");
        let (negated, absolute) = (!inverted && self.mark("-"), self.mark("|"));
        let mut value = self.value(may_be_address)?;
        let next = self
            .tokens
            .first()
            .filter(|next| next.class == Class::Modifier);
        let is_ambiguous = match value {
            Value::Label(_) => absolute || next.is_some(),
            // `2 .5` would print as `2.5`.
            Value::Float(_) | Value::Integer(_) => next.is_some_and(|modifier| {
                !self.spelling(modifier)[1..].starts_with(char::is_alphabetic)
            }),
            _ => false,
        };
        if is_ambiguous {
            return Err(self.expected("`,` or `;`"));
        }
        let mut modifiers = self.modifiers();
        if absolute && !self.mark("|") {
            return Err(self.expected("`|`"));
        }
        let modifiers_in_bars = if absolute { modifiers.len() } else { 0 };
        modifiers.extend(self.modifiers());
        if let Value::Special(name) = &mut value {
            name.extend(modifiers.drain(..).map(|part| format!(".{part}")));
        }
        Ok(Operand {
            value,
            negated,
            absolute,
            inverted,
            modifiers,
            modifiers_in_bars,
            is_juxtaposed: false,
        })
    }

    fn value(&mut self, may_be_address: bool) -> Result<Value, ParseError> {
        if may_be_address && self.mark("[") {
            return self.address(None);
        }
        let token = self
            .take(|token| token.class != Class::Mark)
            .ok_or_else(|| self.expected("an operand"))?;
        let text = self.spelling(token);
        Ok(match (token.class, token.notation) {
            (Class::Register(file), _) => Value::Register(Register {
                file,
                index: token.magnitude as u8,
            }),
            (Class::Word, _) if may_be_address && self.mark("[") => {
                return self.address(Some(text));
            }
            (Class::Word, _)
                if text
                    .get(..2)
                    .is_some_and(|start| start.eq_ignore_ascii_case("SR")) =>
            {
                Value::Special(text.into())
            }
            (Class::Word, _) => Value::Keyword(text.into()),
            (Class::Number, Notation::Hex) => Value::Integer(token.value()),
            (Class::Number, Notation::Decimal | Notation::Float) => Value::Float(text.into()),
            _ if is_balanced(unquoted(text)) => Value::Label(unquoted(text).into()),
            _ => {
                return Err(ParseError {
                    span: token.span(),
                    ..self.expected("a label or an expression whose brackets and quotes are closed")
                });
            }
        })
    }

    /// The terms up to a `]`.
    fn terms(&mut self) -> Result<Vec<Operand>, ParseError> {
        let mut terms = vec![self.operand(false)?];
        while !ends_in_label(&terms) && self.mark("+") {
            terms.push(self.operand(false)?);
        }
        if self.mark("]") {
            Ok(terms)
        } else {
            Err(self.expected(if ends_in_label(&terms) {
                "`]`"
            } else {
                "`+` or `]`"
            }))
        }
    }

    /// What follows the first `[`.
    fn address(&mut self, space: Option<&str>) -> Result<Value, ParseError> {
        let mut terms = self.terms()?;
        let mut index = None;
        if terms.len() == 1 && space.is_some() && self.mark("[") {
            index = terms.pop().map(Box::new);
            terms = self.terms()?;
        }
        Ok(match (space.map(str::to_ascii_lowercase), index) {
            (Some(space), Some(bank)) if space == "c" || space == "cx" => {
                Value::Constant { bank, terms }
            }
            (space, descriptor) => Value::Memory {
                space,
                descriptor,
                terms,
            },
        })
    }
}
