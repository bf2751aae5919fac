//! Reading one register, constant or value of a modifier.

use arrayvec::ArrayVec;
use gpuasm_syntax::{Cursor, Diagnostic, Result, Scope, is_name_byte};

use super::line::{Argument, Value};
use super::lower_case;
use crate::registers::{Register, aligned};
use crate::symbolic::{call, number_in};
use crate::{File, Names, Target};

/// All that decides what an operand means.
#[derive(Clone, Copy)]
pub struct Reader<'s, 'a> {
    pub target: Target,
    pub scope: Scope<'s, 'a>,
    pub names: Option<&'s Names>,
}

/// The value and the length of the decimal digits that start `bytes`, if there are one to three.
#[inline]
fn small_number(bytes: &[u8]) -> Option<(u16, usize)> {
    let digit = |at: usize| {
        bytes
            .get(at)
            .filter(|byte| byte.is_ascii_digit())
            .map(|byte| u16::from(byte - b'0'))
    };
    let first = digit(0)?;
    let Some(second) = digit(1) else {
        return Some((first, 1));
    };
    // A leading zero means octal in an expression.
    (first != 0).then(|| {
        digit(2).map_or((first * 10 + second, 2), |third| {
            (first * 100 + second * 10 + third, 3)
        })
    })
}

impl<'a> Reader<'_, 'a> {
    /// Takes a register like `v7` or `s[4:7]` that is valid. This is only the quick way.
    #[inline]
    pub fn simple_register(self, cursor: &mut Cursor<'a>) -> Option<Register> {
        let bytes = cursor.rest().as_bytes();
        let (file, count) = match bytes.first()? {
            b'v' => (File::Vector, 256),
            b's' => (File::Scalar, self.target.scalar_registers()),
            _ => return None,
        };
        let (index, last, length) = if bytes.get(1) == Some(&b'[') {
            let (first, digits) = small_number(&bytes[2..])?;
            let (last, more) = small_number(bytes[2 + digits..].strip_prefix(b":")?)?;
            (bytes.get(3 + digits + more) == Some(&b']')).then_some((
                first,
                last,
                4 + digits + more,
            ))?
        } else {
            small_number(&bytes[1..]).map(|(index, digits)| (index, index, 1 + digits))?
        };
        let register = Register {
            file,
            index,
            width: last.wrapping_sub(index).wrapping_add(1) as u8,
            half: None,
            name: None,
        };
        let is_valid = index <= last
            && last < count
            && last - index < 32
            && !bytes.get(length).is_some_and(|&byte| is_name_byte(byte));
        (is_valid && (file == File::Vector || aligned(register) == index))
            .then(|| (cursor.take(length), register).1)
    }

    /// Takes a register, if one is next.
    pub fn register(self, cursor: &mut Cursor<'a>) -> Result<Option<Register>> {
        if cursor.peek() == Some(b'[') {
            return self.list(cursor).map(Some);
        }
        let (start, mut ahead) = (*cursor, *cursor);
        if let Some(names) = self.names
            && let Some(register) = names.read(cursor, self.scope)?
        {
            return self
                .check_alignment(register, cursor.since(start))
                .map(Some);
        }
        let Some(word) = ahead.word() else {
            return Ok(None);
        };
        let lower = lower_case(word);
        // Only lower case can be meant where a symbol has the same spelling.
        if *lower != *word && self.scope.is_defined(word) {
            return Ok(None);
        }
        let (prefix, rest) =
            lower.split_at(lower.bytes().take_while(u8::is_ascii_alphabetic).count());
        let traps = self.target.trap_registers();
        let (file, codes) = match prefix {
            "v" => (File::Vector, 0..256),
            "a" | "acc" => (File::Accumulation, 0..256),
            "s" => (File::Scalar, 0..self.target.scalar_registers()),
            "ttmp" => (File::Scalar, traps),
            _ => (File::Scalar, 0..0),
        };
        let (digits, mut suffix) =
            rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let (first, last) = match (digits, suffix) {
            ("", "") if !codes.is_empty() && ahead.eat(b'[') => {
                let first = number_in(&mut ahead, self.scope, 0, u32::MAX)?;
                let last = if ahead.eat(b':') {
                    number_in(&mut ahead, self.scope, first, u32::MAX)?
                } else {
                    first
                };
                ahead.expect(b']')?;
                if first == last && matches!(ahead.token(), ".l" | ".h" | ".L" | ".H") {
                    suffix = ahead.take(2);
                }
                (first, last)
            }
            (_, "" | ".l" | ".h") if !codes.is_empty() && !digits.is_empty() => digits
                .parse()
                .map_or((u32::MAX, u32::MAX), |index| (index, index)),
            _ => {
                let Some(register) = self.target.special_register(&lower) else {
                    return Ok(None);
                };
                *cursor = ahead;
                let message = || format!("{} has no register `{word}`", self.target.chip().name);
                return register
                    .map(Some)
                    .ok_or_else(|| Diagnostic::error(word, message()));
            }
        };
        *cursor = ahead;
        let text = ahead.since(start);
        let half = (!suffix.is_empty()).then(|| suffix.eq_ignore_ascii_case(".h"));
        let index = u16::try_from(first)
            .ok()
            .and_then(|first| first.checked_add(codes.start));
        let register = index
            .filter(|index| codes.contains(index) && last - first < 32)
            .map(|index| Register {
                file,
                index,
                width: (last - first + 1) as u8,
                half,
                name: None,
            });
        let fits = |register: &Register| match file {
            File::Scalar => last < codes.len() as u32,
            _ => self.target.has_register(*register),
        };
        let Some(register) = register.filter(fits) else {
            let (chip, last) = (self.target.chip().name, codes.len() - 1);
            let message = format!(
                "out of range: {chip} has {prefix}0 to {prefix}{last}, in tuples of at most 32"
            );
            return Err(Diagnostic::error(text, message));
        };
        self.check_alignment(register, text).map(Some)
    }

    fn check_alignment(self, register: Register, text: &str) -> Result<Register> {
        if register.file == File::Scalar && aligned(register) != register.index {
            let multiple = register.width.next_power_of_two().min(4);
            return Err(Diagnostic::error(
                text,
                format!("this tuple of scalar registers must start at a multiple of {multiple}"),
            ));
        }
        Ok(register)
    }

    /// Takes `[s4, s5]`.
    fn list(self, cursor: &mut Cursor<'a>) -> Result<Register> {
        let start = *cursor;
        let mut all: Option<Register> = None;
        while cursor.eat(if all.is_none() { b'[' } else { b',' }) {
            let before = *cursor;
            let next = if cursor.peek() == Some(b'[') {
                None
            } else {
                self.register(cursor)?
            };
            let next = next.ok_or_else(|| cursor.expected("a register"))?;
            let follows = |all: Register| {
                (all.file, all.name) == (next.file, next.name)
                    && all.index + u16::from(all.width) == next.index
                    && all.width < 32
            };
            if next.width > 1 || all.is_some_and(|all| !follows(all)) {
                return Err(Diagnostic::error(
                    cursor.since(before),
                    "a list holds single registers, each after the one before",
                ));
            }
            all = Some(all.map_or(next, |all| Register {
                width: all.width + 1,
                ..all
            }));
        }
        cursor.expect(b']')?;
        let all = all.filter(|all| self.target.has_register(*all));
        let all = all.ok_or_else(|| {
            Diagnostic::error(cursor.since(start), "these registers do not form a tuple")
        })?;
        self.check_alignment(all, cursor.since(start))
    }

    /// Takes a register or a constant, with `-`, `|…|`, `neg()`, `abs()`, `sext()` and `lit()`.
    pub fn source(self, cursor: &mut Cursor<'a>, argument: &mut Argument) -> Result<()> {
        let mut closers = ArrayVec::<u8, 4>::new();
        let mut ahead = *cursor;
        if ahead.eat(b'-') {
            if ahead.peek() == Some(b'-') {
                return Err(Diagnostic::error(
                    cursor.token(),
                    "`--` is ambiguous: write `neg(-…)`",
                ));
            }
            // Before a number, `-` is part of the number.
            argument.neg = ahead.peek() == Some(b'|')
                || call(&mut { ahead }, "abs")
                || self.register(&mut { ahead })?.is_some();
            if argument.neg {
                *cursor = ahead;
            }
        }
        let mut opens = |cursor: &mut Cursor, name: &str| {
            let found = if name == "|" {
                cursor.eat(b'|')
            } else {
                cursor
                    .peek()
                    .is_some_and(|byte| byte | 32 == name.as_bytes()[0])
                    && call(cursor, name)
            };
            closers.extend(found.then_some(if name == "|" { b'|' } else { b')' }));
            found
        };
        argument.sext = !argument.neg && opens(cursor, "sext");
        if !argument.sext {
            argument.neg = argument.neg || opens(cursor, "neg");
            argument.abs = opens(cursor, "abs") || opens(cursor, "|");
        }
        argument.literal = if opens(cursor, "lit") {
            4
        } else {
            8 * u8::from(opens(cursor, "lit64"))
        };
        argument.abs = argument.abs || argument.literal != 0 && opens(cursor, "|");
        let start = *cursor;
        argument.value = match self.register(cursor)? {
            Some(register) => Value::Register(register),
            None => self.constant(cursor, closers.last() == Some(&b'|'))?,
        };
        match argument.value {
            Value::Later if argument.neg || !closers.is_empty() => {
                self.scope.constant(cursor.since(start))?;
            }
            Value::Register(_) | Value::Off if argument.literal != 0 => {
                return Err(start.expected("a constant"));
            }
            _ => {}
        }
        closers
            .iter()
            .rev()
            .try_for_each(|&closer| cursor.expect(closer))
    }

    fn constant(self, cursor: &mut Cursor<'a>, in_bars: bool) -> Result<Value> {
        if let Some(number) = cursor.plain_number() {
            return Ok(Value::Integer(number));
        }
        let mut ahead = *cursor;
        let negative = ahead.eat(b'-');
        if let Some(float) = ahead
            .peek()
            .filter(|&byte| byte.is_ascii_digit() || byte == b'.')
            .and_then(|_| ahead.float())
        {
            *cursor = ahead;
            return Ok(Value::Float(if negative { -float } else { float }));
        }
        if cursor.token().eq_ignore_ascii_case("off")
            && (cursor.token() == "off" || !self.scope.is_defined(cursor.token()))
        {
            return Ok((cursor.take(3), Value::Off).1);
        }
        let value = if in_bars {
            cursor.primary(self.scope)?
        } else {
            cursor.value(self.scope)?
        };
        Ok(value.constant().map_or(Value::Later, Value::Integer))
    }

    /// Takes what follows the colon of the modifier `name`. Returns it if it is a number.
    pub fn modifier_value(self, name: &str, cursor: &mut Cursor<'a>) -> Result<Option<i64>> {
        if let Some(number) = cursor.plain_number() {
            return Ok(Some(number));
        }
        if cursor.peek() == Some(b'[') || call(&mut { *cursor }, "swizzle") {
            let mut depth = 0;
            let closes = |byte| {
                depth += i32::from(b"([".contains(&byte)) - i32::from(b")]".contains(&byte));
                depth == 0 && b")]".contains(&byte)
            };
            let rest = cursor.rest();
            cursor.take(
                rest.bytes()
                    .position(closes)
                    .map_or(rest.len(), |at| at + 1),
            );
            return Ok(None);
        }
        if name.eq_ignore_ascii_case("dim") {
            return Ok((cursor.word(), None).1);
        }
        let start = *cursor;
        let value = cursor.value(self.scope)?;
        // A single word may be the name of a value.
        match value.constant() {
            None if cursor.since(start) != start.token() => {
                Err(self.scope.not_constant(value, cursor.since(start)))
            }
            number => Ok(number),
        }
    }
}
