//! Instructions and their operands.

use gpuasm_syntax::{Diagnostic, Result, nearest};

use super::Parser;
use super::cursor::{Cursor, is_word_byte, starts_name};
use crate::ir::{
    Guard, Instruction, Modifier, Modifiers, Opcode, Operand, Position, SpecialRegister,
};
use crate::names::alternatives;

impl<'a> Parser<'a> {
    pub(super) fn guard(&mut self) -> Result<Guard> {
        let negated = self.cursor.eat(b'!');
        Ok(Guard {
            predicate: self.cursor.name()?.into(),
            negated,
        })
    }

    #[inline]
    pub(super) fn mnemonic(&mut self) -> Result<&'a str> {
        if !starts_name(self.cursor.peek()) {
            return Err(self.cursor.expected("an instruction"));
        }
        Ok(self.cursor.dotted_words())
    }

    /// The rest of an instruction whose `mnemonic` has been taken.
    #[inline]
    pub(super) fn instruction(
        &mut self,
        position: Position,
        guard: Option<Guard>,
        mnemonic: &'a str,
    ) -> Result<Instruction> {
        let (opcode, mut modifiers) = match self.mnemonics.get(mnemonic) {
            Some((opcode, modifiers)) => (*opcode, Modifiers::from_slice(modifiers)),
            None => {
                let known = split_mnemonic(mnemonic)?;
                self.mnemonics.insert(mnemonic, known.clone());
                known
            }
        };
        while self.cursor.peek() == b'.' && !self.starts_fraction() {
            push_modifiers(opcode, self.cursor.dotted_words(), &mut modifiers)?;
        }
        let mut operands = Vec::new();
        if !self.cursor.eat(b';') {
            if self.cursor.byte(0) == b'}' {
                return Err(self.cursor.expected("an operand or `;`"));
            }
            // Most instructions have three operands or fewer.
            operands.reserve_exact(3);
            loop {
                operands.push(match self.cursor.peek() {
                    b'(' if opcode == Opcode::Call => Operand::List(self.enclosed(b')')?),
                    _ => self.operand()?,
                });
                if !self.cursor.eat(b',') {
                    break;
                }
            }
            if !self.cursor.eat(b';') {
                return Err(self.expected_after_operand("`,` or `;`"));
            }
        }
        Ok(Instruction {
            guard,
            opcode,
            modifiers,
            operands,
            position,
        })
    }

    /// Whether the dot at the cursor starts `.5`, and not `.2d`.
    fn starts_fraction(&mut self) -> bool {
        self.cursor.byte(1).is_ascii_digit()
            && Modifier::from_name(self.cursor.peek_directive()).is_none()
    }

    #[inline]
    pub(super) fn operand(&mut self) -> Result<Operand> {
        let operand = match self.cursor.peek() {
            byte if starts_name(byte) => self.named()?,
            b'[' => self.bracketed()?,
            b'{' => Operand::Vector(self.enclosed(b'}')?),
            sign @ (b'!' | b'-') => self.signed(sign)?,
            b'0'..=b'9' | b'.' | b'(' | b'+' | b'~' => return Ok(self.cursor.constant()?.into()),
            _ => return Err(self.cursor.expected("an operand")),
        };
        match self.cursor.byte(0) {
            b',' | b';' => Ok(operand),
            _ => self.suffixes(operand),
        }
    }

    #[inline]
    fn named(&mut self) -> Result<Operand> {
        let name = self.cursor.word();
        Ok(match name.as_bytes() {
            // What compilers call registers; only `%pm0` and its like are special.
            [b'%', _, b'0'..=b'9', ..] | [b'%', _, b'd' | b's', b'0'..=b'9', ..]
                if !self.has_percent_symbols =>
            {
                Operand::Register(name.into())
            }
            b"_" => Operand::Sink,
            b"WARP_SZ" => {
                self.cursor.at -= name.len();
                self.cursor.constant()?.into()
            }
            _ => match (self.is_register.get(name), name.starts_with('%')) {
                (Some(true), _) => Operand::Register(name.into()),
                (Some(false), _) | (None, false) => Operand::Symbol(name.into()),
                (None, true) => SpecialRegister::from_name(name)
                    .map_or_else(|| Operand::Register(name.into()), Operand::Special),
            },
        })
    }

    /// What starts with `!` or `-`: a register so marked, or a constant.
    fn signed(&mut self, sign: u8) -> Result<Operand> {
        let after = self.cursor.rest()[1..].trim_ascii_start();
        if !after.bytes().next().is_some_and(starts_name) || after.starts_with("WARP_SZ") {
            return Ok(self.cursor.constant()?.into());
        }
        self.cursor.at += 1;
        let inner = Box::new(self.operand()?);
        Ok(if sign == b'!' {
            Operand::Not(inner)
        } else {
            Operand::Negated(inner)
        })
    }

    fn suffixes(&mut self, mut operand: Operand) -> Result<Operand> {
        let is_name = operand.name().is_some() || matches!(operand, Operand::Special(_));
        match self.cursor.peek() {
            // At the start of a line this is the next directive, after a missing `;`.
            b'.' if is_word_byte(self.cursor.byte(1)) && !self.cursor.after_line_break() => {
                operand = operand.component(&self.cursor.word()[1..]);
            }
            b'+' if is_name => {
                self.cursor.at += 1;
                if starts_name(self.cursor.peek()) && self.cursor.token() != "WARP_SZ" {
                    let help = "only a constant can be added here; add registers with `add` first";
                    return Err(self.cursor.expected("a constant").with_help(help));
                }
                return Ok(Operand::Offset(Box::new(operand), self.cursor.integer()?));
            }
            b'[' if is_name => {
                self.cursor.at += 1;
                let index = self.deeper(Self::operand)?;
                self.cursor.expect(b']')?;
                return Ok(Operand::Element(Box::new([operand, index])));
            }
            _ => {}
        }
        if !self.cursor.eat(b'|') {
            return Ok(operand);
        }
        match starts_name(self.cursor.peek()) {
            true => Ok(Operand::pair(operand, self.named()?)),
            false => Err(self.cursor.expected("a predicate")),
        }
    }

    /// An address, or several operands in square brackets.
    fn bracketed(&mut self) -> Result<Operand> {
        self.cursor.at += 1;
        let first = self.deeper(Self::operand)?;
        if self.cursor.eat(b']') {
            return Ok(match first {
                Operand::Offset(base, offset) => Operand::Address(base, Some(offset)),
                base => Operand::address(base, 0),
            });
        }
        if self.cursor.peek() != b',' {
            return Err(self.expected_after_operand("`]`"));
        }
        let mut parts = self.enclosed(b']')?;
        parts.insert(0, first);
        Ok(Operand::Tuple(parts))
    }

    /// Passes the byte at the cursor, then reads operands up to `close`.
    fn enclosed(&mut self, close: u8) -> Result<Vec<Operand>> {
        self.cursor.at += 1;
        let mut parts = Vec::new();
        if close == b')' && self.cursor.eat(close) {
            return Ok(parts);
        }
        loop {
            parts.push(self.deeper(Self::operand)?);
            if !self.cursor.eat(b',') {
                return self.cursor.expect(close).map(|()| parts);
            }
        }
    }

    fn expected_after_operand(&mut self, what: &str) -> Diagnostic {
        let error = self.cursor.expected(what);
        match self.cursor.peek() {
            b'-' => error.with_help("a negative offset is written `+-`, as in `[%rd1+-4]`"),
            _ => error,
        }
    }
}

/// The longest opcode that `mnemonic` starts with, and the modifiers after it.
fn split_mnemonic(mnemonic: &str) -> Result<(Opcode, Modifiers)> {
    let ends = mnemonic
        .match_indices('.')
        .map(|(index, _)| index)
        .chain([mnemonic.len()]);
    let opcode_to = |end: usize| Some((Opcode::from_name(&mnemonic[..end])?, end));
    let Some((opcode, end)) = ends.take(8).filter_map(opcode_to).last() else {
        return Err(unknown_instruction(mnemonic));
    };
    let mut modifiers = Modifiers::new();
    push_modifiers(opcode, &mnemonic[end..], &mut modifiers)?;
    Ok((opcode, modifiers))
}

fn push_modifiers(opcode: Opcode, text: &str, modifiers: &mut Modifiers) -> Result<()> {
    for word in text.split('.').skip(1) {
        modifiers.push(Modifier::from_name(word).ok_or_else(|| unknown_modifier(opcode, word))?);
    }
    Ok(())
}

fn unknown_instruction(mnemonic: &str) -> Diagnostic {
    let first = mnemonic.split('.').next().unwrap_or_default();
    let names = Opcode::ALL.iter().map(|opcode| opcode.name());
    let family: Vec<&str> = names
        .clone()
        .filter(|name| name.split('.').next() == Some(first))
        .collect();
    if !family.is_empty() {
        let help = format!(
            "it starts with {}",
            alternatives(family.iter().map(|name| format!("`{name}`")))
        );
        return Diagnostic::error(mnemonic, format!("`{mnemonic}` is not an instruction"))
            .with_help(help);
    }
    let error = Diagnostic::error(first, format!("`{first}` is not an instruction"));
    match split_mnemonic_in_lower_case(mnemonic) {
        Some(lower) => error.with_help(format!("PTX is case-sensitive: write `{lower}`")),
        None => error.with_nearest(first, names.filter_map(|name| name.split('.').next())),
    }
}

fn split_mnemonic_in_lower_case(mnemonic: &str) -> Option<String> {
    let lower = mnemonic.to_ascii_lowercase();
    (lower != mnemonic && split_mnemonic(&lower).is_ok()).then_some(lower)
}

fn unknown_modifier(opcode: Opcode, word: &str) -> Diagnostic {
    let error = Diagnostic::error(word, format!("`{opcode}` has no modifier `.{word}`"));
    if let Some(longer) = opcode.extended_by(word) {
        return error.with_help(format!(
            "it is part of the name, so it comes first: `{longer}`"
        ));
    }
    let slots = opcode.forms().iter().flat_map(|form| form.slots);
    match nearest(
        word,
        slots
            .flat_map(|slot| slot.choices)
            .map(|choice| choice.name()),
    ) {
        Some(near) => error.with_help(format!("did you mean `.{near}`?")),
        None => error,
    }
}

/// Where the parts of an instruction stand. Found again when an error needs them, so that the IR
/// keeps one position for each instruction.
pub(crate) struct InstructionSpans<'a> {
    pub guard: &'a str,
    pub mnemonic: &'a str,
    pub operands: Vec<&'a str>,
}

impl<'a> InstructionSpans<'a> {
    /// `position` is that of an instruction that was parsed from `text`.
    pub fn find(text: &'a str, position: Position) -> Self {
        let mut parser = Parser::new(Cursor::new(text, position.0 as usize));
        let cursor = &mut parser.cursor;
        let mut guard = cursor.since(cursor.at);
        if cursor.eat(b'@') {
            cursor.eat(b'!');
            guard = cursor.name().unwrap_or(guard);
        }
        let start = cursor.position().0 as usize;
        let is_call = cursor.dotted_words().split('.').next() == Some("call");
        let mut mnemonic = cursor.since(start);
        while parser.cursor.peek() == b'.' && !parser.starts_fraction() {
            parser.cursor.dotted_words();
            mnemonic = parser.cursor.since(start);
        }
        let mut operands = Vec::new();
        while parser.cursor.peek() != b';' {
            let start = parser.cursor.at;
            let parsed = match parser.cursor.peek() {
                b'(' if is_call => parser.enclosed(b')').is_ok(),
                _ => parser.operand().is_ok(),
            };
            operands.push(parser.cursor.since(start).trim_ascii_end());
            if !parsed || !parser.cursor.eat(b',') {
                break;
            }
        }
        Self {
            guard,
            mnemonic,
            operands,
        }
    }
}
