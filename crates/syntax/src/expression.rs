//! Expressions, with the operators and the precedence of the GNU assembler as LLVM has them.

use crate::cursor::name_length;
use crate::limits::{MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_STEPS};
use crate::strings::{character_length, unescape};
use crate::symbols::Definition;
use crate::{Cursor, Diagnostic, LabelId, Place, Result, Scope};

/// An address in an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term<'a> {
    /// A label.
    Label(LabelId),
    /// A name that nothing has defined so far.
    Undefined(&'a str),
    /// The value that `.` had.
    Here(Place),
}

/// The value `symbol - minus + number`.
///
/// An expression that needs a number where it has an address, such as `later / 4`, keeps that
/// address in both `symbol` and `minus`. So it is neither a number nor an address, and can be
/// evaluated again once more is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Value<'a> {
    /// The constant part.
    pub number: i64,
    /// The address that is added.
    pub symbol: Option<Term<'a>>,
    /// The address that is subtracted.
    pub minus: Option<Term<'a>>,
    /// What followed the symbol after `@`, such as `rel32@lo`.
    pub modifier: Option<&'a str>,
}

impl<'a> Value<'a> {
    /// The number, if that is all that the value is.
    #[inline]
    pub fn constant(&self) -> Option<i64> {
        (self.symbol.is_none() && self.minus.is_none()).then_some(self.number)
    }

    fn number(number: i64) -> Self {
        Self {
            number,
            ..Self::default()
        }
    }

    fn term(term: Term<'a>) -> Self {
        Self {
            symbol: Some(term),
            ..Self::default()
        }
    }

    /// The result of arithmetic that cannot be done yet. An undefined name is the best culprit.
    fn unknown(left: Self, right: Self) -> Self {
        let mut terms = [left.symbol, left.minus, right.symbol, right.minus]
            .into_iter()
            .flatten();
        let term = terms
            .clone()
            .find(|term| matches!(term, Term::Undefined(_)))
            .or(terms.next());
        Self {
            number: 0,
            symbol: term,
            minus: term,
            modifier: None,
        }
    }

    fn is_unknown(&self) -> bool {
        self.symbol.is_some() && self.symbol == self.minus
    }

    fn negated(self) -> Self {
        Self {
            number: self.number.wrapping_neg(),
            symbol: self.minus,
            minus: self.symbol,
            ..self
        }
    }
}

/// Longer spellings come first. A higher number binds tighter.
#[rustfmt::skip]
const OPERATORS: [(&str, u8); 20] = [
    ("||", 1), ("&&", 2), ("==", 3), ("!=", 3), ("<>", 3), ("<=", 3), (">=", 3), ("<<", 6),
    (">>", 6), ("+", 4), ("-", 4), ("*", 6), ("<", 3), (">", 3), ("|", 5), ("^", 5), ("&", 5),
    ("!", 5), ("/", 6), ("%", 6),
];

pub(crate) fn read<'a>(
    cursor: &mut Cursor<'a>,
    scope: Scope<'_, 'a>,
    primary: bool,
) -> Result<Value<'a>> {
    if let Some(number) = cursor.plain_number() {
        return Ok(Value::number(number));
    }
    let mut evaluator = Evaluator {
        scope,
        depth: 0,
        steps: 0,
    };
    if primary {
        evaluator.primary(cursor)
    } else {
        evaluator.binary(cursor, 1)
    }
}

struct Evaluator<'s, 'a> {
    scope: Scope<'s, 'a>,
    depth: usize,
    steps: usize,
}

impl<'a> Evaluator<'_, 'a> {
    fn binary(&mut self, cursor: &mut Cursor<'a>, weakest: u8) -> Result<Value<'a>> {
        let mut left = self.primary(cursor)?;
        while matches!(
            cursor.peek(),
            Some(b'!' | b'%' | b'&' | b'*' | b'+' | b'-' | b'/' | b'<'..=b'>' | b'^' | b'|')
        ) && let Some(&(spelling, precedence)) = OPERATORS
            .iter()
            .find(|(spelling, _)| cursor.rest().starts_with(spelling))
            && precedence >= weakest
        {
            let operator = cursor.take(spelling.len());
            let right = self.binary(cursor, precedence + 1)?;
            left = match (left.constant(), right.constant(), operator) {
                (Some(left), Some(right), _) => Value::number(apply(operator, left, right)?),
                (_, _, "+") => self.add(left, right),
                (_, _, "-") if right.modifier.is_none() => self.add(left, right.negated()),
                _ => Value::unknown(left, right),
            };
        }
        Ok(left)
    }

    fn add(&self, left: Value<'a>, right: Value<'a>) -> Value<'a> {
        let modifier = left.modifier.or(right.modifier);
        let mut number = left.number.wrapping_add(right.number);
        let (mut added, mut subtracted) = ([left.symbol, right.symbol], [left.minus, right.minus]);
        if left.is_unknown() || right.is_unknown() {
            return Value::unknown(left, right);
        }
        for (plus, minus) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            let place = |term: Option<Term>| self.scope.place(term?);
            if let (Some(to), Some(from), None) =
                (place(added[plus]), place(subtracted[minus]), modifier)
                && to.section == from.section
                && self.scope.folds
            {
                number = number.wrapping_add(to.offset.wrapping_sub(from.offset) as i64);
                (added[plus], subtracted[minus]) = (None, None);
            }
        }
        match (added, subtracted) {
            ([Some(_), Some(_)], _) | (_, [Some(_), Some(_)]) => Value::unknown(left, right),
            ([a, b], [c, d]) => Value {
                number,
                symbol: a.or(b),
                minus: c.or(d),
                modifier,
            },
        }
    }

    fn primary(&mut self, cursor: &mut Cursor<'a>) -> Result<Value<'a>> {
        self.depth += 1;
        if self.depth > MAX_EXPRESSION_DEPTH {
            let message = format!("this expression nests more than {MAX_EXPRESSION_DEPTH} deep");
            return Err(Diagnostic::error(cursor.token(), message)
                .with_help("a symbol may be defined in terms of itself"));
        }
        let value = match cursor.rest().as_bytes() {
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number(cursor)?,
            [open @ (b'(' | b'['), ..] => {
                cursor.take(1);
                let value = self.binary(cursor, 1)?;
                cursor.expect(if *open == b'(' { b')' } else { b']' })?;
                value
            }
            [sign @ (b'+' | b'-' | b'~' | b'!'), ..] => {
                cursor.take(1);
                let value = self.primary(cursor)?;
                match (sign, value.constant()) {
                    (b'+', _) => value,
                    (b'-', _) if value.modifier.is_none() => value.negated(),
                    (b'~', Some(number)) => Value::number(!number),
                    (b'!', Some(number)) => Value::number((number == 0).into()),
                    _ => Value::unknown(value, value),
                }
            }
            bytes @ [b'\'', ..] => {
                let length = character_length(bytes).ok_or_else(|| cursor.expected("a value"))?;
                Value::number(unescape(&cursor.take(length)[1..length - 1])?[0].into())
            }
            [b'"', ..] => {
                let name = cursor.name()?;
                self.symbol(name, cursor)?
            }
            _ => match cursor.word().ok_or_else(|| cursor.expected("a value"))? {
                dot @ "." => Value::term(self.scope.dot.map_or(Term::Undefined(dot), Term::Here)),
                name if cursor.eat(b'(') => self.call(name, cursor)?,
                name => self.symbol(name, cursor)?,
            },
        };
        self.depth -= 1;
        Ok(value)
    }

    fn number(&self, cursor: &mut Cursor<'a>) -> Result<Value<'a>> {
        let start = *cursor;
        if let Some(float) = cursor.float() {
            return Ok(Value::number(float.to_bits() as i64));
        }
        let word = cursor.take(name_length(start.rest()));
        if let Some(digits) = word.strip_suffix(['b', 'f'])
            && digits.bytes().all(|byte| byte.is_ascii_digit())
        {
            let label = self.scope.local_label(digits, word.ends_with('f'));
            return Ok(Value::term(
                label.map_or(Term::Undefined(word), Term::Label),
            ));
        }
        let number = u64::try_from(integer(word)?)
            .map_err(|_| Diagnostic::error(word, "this number does not fit in 64 bits"))?;
        Ok(Value::number(number as i64))
    }

    fn symbol(&mut self, name: &'a str, cursor: &mut Cursor<'a>) -> Result<Value<'a>> {
        let mut value = match self.scope.definition(name) {
            // A function of no arguments is a default that `.ifdef` does not see.
            None => (self.scope.symbols.call(name, &[]))
                .map_or(Value::term(Term::Undefined(name)), Value::number),
            Some(Definition::Number(number)) => Value::number(number),
            Some(Definition::Label(id)) => Value::term(Term::Label(id)),
            Some(Definition::Deferred { text, moment, dot }) => {
                self.steps += 1;
                if self.steps > MAX_EXPRESSION_STEPS {
                    let message = format!("this leads through over {MAX_EXPRESSION_STEPS} symbols");
                    return Err(Diagnostic::error(name, message));
                }
                let outer = self.scope;
                self.scope = Scope {
                    moment,
                    dot,
                    ..outer
                };
                let value = self.binary(&mut Cursor::new(text), 1)?;
                self.scope = outer;
                value
            }
        };
        if cursor.eat(b'@') {
            let rest = cursor.rest();
            let length = rest
                .bytes()
                .take_while(|&c| c.is_ascii_alphanumeric() || c == b'@')
                .count();
            if length == 0 {
                return Err(cursor.expected("a kind of relocation"));
            }
            value.modifier = Some(cursor.take(length));
        }
        Ok(value)
    }

    fn call(&mut self, name: &'a str, cursor: &mut Cursor<'a>) -> Result<Value<'a>> {
        let (mut numbers, mut unknown) = (Vec::new(), None);
        loop {
            let value = self.binary(cursor, 1)?;
            numbers.push(value.number);
            if value.constant().is_none() {
                unknown = Some(Value::unknown(value, value));
            }
            if !cursor.eat(b',') {
                break;
            }
        }
        cursor.expect(b')')?;
        let result = match name {
            "max" => numbers.iter().copied().max(),
            "min" => numbers.iter().copied().min(),
            "or" => numbers.iter().copied().reduce(|left, right| left | right),
            _ => self.scope.symbols.call(name, &numbers),
        };
        let message = || {
            format!(
                "there is no function `{name}` of {} arguments",
                numbers.len()
            )
        };
        let number = result.ok_or_else(|| Diagnostic::error(name, message()))?;
        Ok(unknown.unwrap_or(Value::number(number)))
    }
}

fn apply(operator: &str, left: i64, right: i64) -> Result<i64> {
    // A comparison that holds gives all ones, as in the GNU assembler.
    let truth = |holds: bool| -i64::from(holds);
    Ok(match operator {
        "/" | "%" if right == 0 => return Err(Diagnostic::error(operator, "division by zero")),
        "<<" | ">>" if !(0..64).contains(&right) => {
            return Err(Diagnostic::error(
                operator,
                format!("a shift by {right} is not 0 to 63"),
            ));
        }
        "+" => left.wrapping_add(right),
        "-" => left.wrapping_sub(right),
        "*" => left.wrapping_mul(right),
        "/" => left.wrapping_div(right),
        "%" => left.wrapping_rem(right),
        "<<" => left << right,
        ">>" => (left as u64 >> right) as i64,
        "|" => left | right,
        "^" => left ^ right,
        "&" => left & right,
        "!" => left | !right,
        "||" => (left != 0 || right != 0).into(),
        "&&" => (left != 0 && right != 0).into(),
        "==" => truth(left == right),
        "<" => truth(left < right),
        "<=" => truth(left <= right),
        ">" => truth(left > right),
        ">=" => truth(left >= right),
        _ => truth(left != right),
    })
}

/// The value of a decimal, hexadecimal, binary or octal number, with or without a C suffix.
pub(crate) fn integer(word: &str) -> Result<u128> {
    let digits = word.trim_end_matches(['u', 'U', 'l', 'L']);
    let (digits, radix) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&digits[2..], 16),
        [b'0', b'b' | b'B', ..] => (&digits[2..], 2),
        [b'0', _, ..] => (&digits[1..], 8),
        _ => (digits, 10),
    };
    u128::from_str_radix(digits, radix).map_err(|cause| match cause.kind() {
        std::num::IntErrorKind::PosOverflow => Diagnostic::error(word, "this number is too large"),
        _ => Diagnostic::error(word, format!("this is not a number in base {radix}")),
    })
}

impl Cursor<'_> {
    /// Takes a number with a point or an exponent, such as `1.`, `.5`, `1e-3` or `0x1.8p1`.
    pub fn float(&mut self) -> Option<f64> {
        let text = self.rest();
        let bytes = text.as_bytes();
        let hex = matches!(bytes, [b'0', b'x' | b'X', ..]);
        let (start, radix, marker) = if hex { (2, 16, b'p') } else { (0, 10, b'e') };
        let skip = |at: usize, radix: u32| {
            at + bytes[at..]
                .iter()
                .take_while(|&&byte| char::from(byte).is_digit(radix))
                .count()
        };
        let whole = skip(start, radix);
        let fraction = if bytes.get(whole) == Some(&b'.') {
            skip(whole + 1, radix)
        } else {
            whole
        };
        let mut end = fraction;
        if bytes
            .get(end)
            .is_some_and(|byte| byte.to_ascii_lowercase() == marker)
        {
            end = skip(
                end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-'))),
                10,
            );
        }
        if end == whole || name_length(&text[end..]) > 0 {
            return None;
        }
        let value = if hex {
            let digits = text[start..fraction].replace('.', "");
            let exponent = text.get(fraction + 1..end)?.parse::<i16>().ok()?;
            let exponent =
                i32::from(exponent) - 4 * (fraction - whole).saturating_sub(1).min(32) as i32;
            // Two steps, because a subnormal's power of two alone may be out of range.
            let mantissa = u128::from_str_radix(&digits, 16).ok()? as f64;
            mantissa * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
        } else {
            text[..end].parse().ok()?
        };
        self.take(end);
        Some(value)
    }
}
