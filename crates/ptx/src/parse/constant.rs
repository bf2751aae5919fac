//! Literals and constant expressions, which are folded as ptxas folds them.

use std::cmp::Ordering;

use gpuasm_syntax::{Diagnostic, Result};

use super::cursor::{Cursor, is_word_byte};
use crate::ir::Immediate;

#[derive(Clone, Copy)]
enum Constant {
    Integer {
        bits: u64,
        unsigned: bool,
        hex: bool,
    },
    Double(f64),
    Single(u32),
}

impl Constant {
    fn integer(bits: u64, unsigned: bool) -> Self {
        Self::Integer {
            bits,
            unsigned,
            hex: false,
        }
    }

    fn truth(value: bool) -> Self {
        Self::integer(value.into(), false)
    }

    #[inline]
    fn immediate(self) -> Immediate {
        match self {
            Self::Single(bits) => Immediate::F32(bits),
            Self::Double(value) => Immediate::F64(value.to_bits()),
            Self::Integer {
                bits, hex: true, ..
            } => Immediate::Hex(bits),
            Self::Integer {
                bits,
                unsigned: true,
                ..
            } if bits >> 63 != 0 => Immediate::U64(bits),
            // Read back, the least signed value is the negative of an unsigned literal.
            Self::Integer { bits, .. } if bits == 1 << 63 => Immediate::U64(bits),
            Self::Integer { bits, .. } => {
                let value = bits.cast_signed();
                (i32::try_from(value).map(Immediate::S32))
                    .or(u32::try_from(value).map(Immediate::U32))
                    .unwrap_or(Immediate::S64(value))
            }
        }
    }
}

/// Binary operators and how tightly they bind. Each stands before any that is a prefix of it.
const OPERATORS: &[(&str, u8)] = &[
    ("||", 1),
    ("&&", 2),
    ("|", 3),
    ("^", 4),
    ("&", 5),
    ("==", 6),
    ("!=", 6),
    ("<<", 8),
    (">>", 8),
    ("<=", 7),
    (">=", 7),
    ("<", 7),
    (">", 7),
    ("+", 9),
    ("-", 9),
    ("*", 10),
    ("/", 10),
    ("%", 10),
];

impl Cursor<'_> {
    /// A constant expression.
    #[inline]
    pub fn constant(&mut self) -> Result<Immediate> {
        self.conditional().map(Constant::immediate)
    }

    /// A constant expression that is an integer.
    pub fn integer(&mut self) -> Result<i64> {
        let start = self.position().0 as usize;
        let value = self.constant()?.integer();
        value.ok_or_else(|| {
            Diagnostic::error(self.since(start), "expected an integer, found a float")
        })
    }

    /// An integer literal, as directives take: no sign and no operators.
    pub fn number<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let start = self.position().0 as usize;
        if !self.byte(0).is_ascii_digit() && self.token() != "WARP_SZ" {
            return Err(self.expected("a number"));
        }
        let message = match self.unary()? {
            Constant::Integer { bits, .. } => match T::try_from(bits) {
                Ok(number) => return Ok(number),
                Err(_) => "this number is too large",
            },
            _ => "expected an integer, found a float",
        };
        Err(Diagnostic::error(self.since(start), message))
    }

    #[inline]
    fn conditional(&mut self) -> Result<Constant> {
        let first = self.unary()?;
        match self.byte(0) {
            b',' | b';' | b']' | b'}' => Ok(first),
            _ => self.rest_of_conditional(first),
        }
    }

    fn rest_of_conditional(&mut self, first: Constant) -> Result<Constant> {
        let condition = self.operators(first, 0)?;
        if !self.eat(b'?') {
            return Ok(condition);
        }
        let mark = self.since(self.at - 1);
        let then = self.nested(Self::conditional)?;
        self.expect(b':')?;
        let otherwise = self.nested(Self::conditional)?;
        // Unlike the manual, ptxas takes only integers, and the result keeps its own signedness.
        use Constant::Integer;
        match (condition, then, otherwise) {
            (Integer { bits: 0, .. }, Integer { .. }, Integer { .. }) => Ok(otherwise),
            (Integer { .. }, Integer { .. }, Integer { .. }) => Ok(then),
            _ => Err(Diagnostic::error(mark, "`?` takes integers")),
        }
    }

    /// Applies the operators after `left` that bind more tightly than `floor`.
    fn operators(&mut self, mut left: Constant, floor: u8) -> Result<Constant> {
        loop {
            // `%2` is a name.
            if self.peek() == b'%' && is_word_byte(self.byte(1)) || self.rest().starts_with("/*") {
                return Ok(left);
            }
            let found = OPERATORS
                .iter()
                .find(|(text, _)| self.rest().starts_with(text));
            let Some(&(text, strength)) = found.filter(|(_, strength)| *strength > floor) else {
                return Ok(left);
            };
            self.at += text.len();
            let operator = self.since(self.at - text.len());
            let right = self.unary()?;
            let right = self.operators(right, strength)?;
            left = apply(operator, left, right).map_err(|why| Diagnostic::error(operator, why))?;
        }
    }

    #[inline]
    fn unary(&mut self) -> Result<Constant> {
        match self.peek() {
            b'0'..=b'9' => self.literal(),
            _ => self.prefixed(),
        }
    }

    fn prefixed(&mut self) -> Result<Constant> {
        let start = self.at;
        let operator = match self.byte(0) {
            b'.' if self.byte(1).is_ascii_digit() => return self.decimal_float(),
            b'(' => {
                self.at += 1;
                let cast = self.directive(|name| ["s64", "u64"].contains(&name).then_some(name));
                let Some(cast) = cast else {
                    let inside = self.nested(Self::conditional)?;
                    return self.expect(b')').map(|()| inside);
                };
                self.expect(b')')?;
                cast
            }
            b'+' | b'-' | b'!' | b'~' => {
                self.at += 1;
                self.since(start)
            }
            _ if self.eat_word("WARP_SZ") => return Ok(Constant::integer(32, false)),
            _ => return Err(self.expected("a constant")),
        };
        Ok(match (operator, self.nested(Self::unary)?) {
            ("-", Constant::Double(value)) => Constant::Double(-value),
            ("+", Constant::Double(value)) => Constant::Double(value),
            (_, Constant::Integer { bits, unsigned, .. }) => match operator {
                "-" => Constant::integer(bits.wrapping_neg(), unsigned),
                "!" => Constant::truth(bits == 0),
                "~" => Constant::Integer {
                    bits: !bits,
                    unsigned: true,
                    hex: true,
                },
                "+" => Constant::integer(bits, unsigned),
                cast => Constant::integer(bits, cast == "u64"),
            },
            (_, Constant::Single(_)) => {
                return Err(Diagnostic::error(self.since(start), SINGLE_ALONE));
            }
            _ => {
                return Err(Diagnostic::error(
                    self.since(start),
                    "this operator takes an integer",
                ));
            }
        })
    }

    #[inline]
    fn literal(&mut self) -> Result<Constant> {
        let start = self.at;
        let (radix, prefix) = match (self.byte(0), self.byte(1).to_ascii_lowercase()) {
            (b'0', b'f' | b'd') => return self.float_bits(),
            (b'0', b'x') => (16, 2),
            (b'0', b'b') => (2, 2),
            (b'0', _) => (8, 0),
            _ => (10, 0),
        };
        let word = self.word();
        let digits = word.strip_suffix('U').unwrap_or(word);
        match u64::from_str_radix(digits.get(prefix..).unwrap_or_default(), radix) {
            Ok(bits) if self.byte(0) != b'.' || prefix > 0 => {
                let unsigned = digits.len() < word.len() || bits >> 63 != 0;
                Ok(Constant::Integer {
                    bits,
                    unsigned,
                    hex: radix == 16,
                })
            }
            _ if prefix == 0 && (self.byte(0) == b'.' || word.contains(['e', 'E'])) => {
                self.at = start;
                self.decimal_float()
            }
            Err(error) if *error.kind() == std::num::IntErrorKind::PosOverflow => Err(
                Diagnostic::error(word, "this number does not fit in 64 bits"),
            ),
            _ => Err(Diagnostic::error(word, format!("`{word}` is not a number"))
                .with_help("integers are written 42, 42U, 0x2A, 0b101010 or, in octal, 052")),
        }
    }

    fn float_bits(&mut self) -> Result<Constant> {
        let is_single = self.byte(1).eq_ignore_ascii_case(&b'f');
        let word = self.word();
        let digits = if is_single { 8 } else { 16 };
        match u64::from_str_radix(&word[2..], 16) {
            Ok(bits) if word.len() == 2 + digits && is_single => Ok(Constant::Single(bits as u32)),
            Ok(bits) if word.len() == 2 + digits => Ok(Constant::Double(f64::from_bits(bits))),
            _ => {
                let message = format!("`{}` takes exactly {digits} hexadecimal digits", &word[..2]);
                Err(Diagnostic::error(word, message))
            }
        }
    }

    fn decimal_float(&mut self) -> Result<Constant> {
        let start = self.at;
        while is_word_byte(self.byte(0)) || self.byte(0) == b'.' {
            let signed = matches!((self.byte(0), self.byte(1)), (b'e' | b'E', b'+' | b'-'));
            self.at += 1 + usize::from(signed);
        }
        let word = self.since(start);
        let is_zero = word
            .trim_start_matches(['0', '.'])
            .bytes()
            .next()
            .is_none_or(|b| !b.is_ascii_digit());
        match word.parse::<f64>() {
            Ok(value) if value.is_normal() || is_zero => Ok(Constant::Double(value)),
            Ok(value) => Err(
                Diagnostic::error(word, "ptxas reads only normal numbers in decimal")
                    .with_help(format!("write its bits: {}", Immediate::from(value))),
            ),
            Err(_) => Err(Diagnostic::error(word, format!("`{word}` is not a number"))
                .with_help("floats take no suffix: 1.5, 1e-3, or as bits 0f3FC00000")),
        }
    }
}

const SINGLE_ALONE: &str = "a `0f` constant must stand alone: put the sign or sum into its bits";

fn apply(operator: &str, left: Constant, right: Constant) -> Result<Constant, &'static str> {
    use Constant::{Double, Integer, Single};
    let order = match (left, right) {
        (Single(_), _) | (_, Single(_)) => return Err(SINGLE_ALONE),
        (Double(a), Double(b)) => match operator {
            "+" => return Ok(Double(a + b)),
            "-" => return Ok(Double(a - b)),
            "*" => return Ok(Double(a * b)),
            "/" if b == 0.0 => return Err("division by zero"),
            "/" => return Ok(Double(a / b)),
            _ => a.partial_cmp(&b),
        },
        (
            Integer {
                bits: a,
                unsigned: left,
                ..
            },
            Integer {
                bits: b,
                unsigned: right,
                ..
            },
        ) => {
            if let Some(result) = arithmetic(operator, (a, left), (b, right)) {
                return result;
            }
            Some(if left || right {
                a.cmp(&b)
            } else {
                a.cast_signed().cmp(&b.cast_signed())
            })
        }
        _ => return Err("an expression cannot mix integers and floats"),
    };
    Ok(Constant::truth(match operator {
        "==" => order.is_some_and(Ordering::is_eq),
        "!=" => !order.is_some_and(Ordering::is_eq),
        "<" => order.is_some_and(Ordering::is_lt),
        "<=" => order.is_some_and(Ordering::is_le),
        ">" => order.is_some_and(Ordering::is_gt),
        ">=" => order.is_some_and(Ordering::is_ge),
        _ => return Err("this operator takes integers"),
    }))
}

/// Integers are given as bits and whether they are unsigned. `None` if the operator compares.
fn arithmetic(
    operator: &str,
    (a, a_unsigned): (u64, bool),
    (b, b_unsigned): (u64, bool),
) -> Option<Result<Constant, &'static str>> {
    let unsigned = a_unsigned || b_unsigned;
    let (bits, unsigned) = match operator {
        "/" | "%" if b == 0 => return Some(Err("division by zero")),
        "+" => (a.wrapping_add(b), unsigned),
        "-" => (a.wrapping_sub(b), unsigned),
        "*" => (a.wrapping_mul(b), unsigned),
        "/" if unsigned => (a / b, true),
        "/" => (
            a.cast_signed()
                .wrapping_div(b.cast_signed())
                .cast_unsigned(),
            false,
        ),
        "%" => (a % b, true),
        "<<" => (a.wrapping_shl(b as u32), a_unsigned),
        ">>" if a_unsigned => (a.wrapping_shr(b as u32), true),
        ">>" => (
            a.cast_signed().wrapping_shr(b as u32).cast_unsigned(),
            false,
        ),
        "&" => (a & b, unsigned),
        "|" => (a | b, unsigned),
        "^" => (a ^ b, unsigned),
        "&&" => (u64::from(a != 0 && b != 0), false),
        "||" => (u64::from(a != 0 || b != 0), false),
        _ => return None,
    };
    Some(Ok(Constant::integer(bits, unsigned)))
}
