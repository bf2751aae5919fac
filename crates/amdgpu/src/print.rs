//! From a decoded instruction to LLVM's text.

use std::fmt;
use std::ops::Range;

use gpuasm_amdgpu_description::{Accepts, Kind, Modifier, Number, Operand};
use gpuasm_syntax::data::hex_digits;

use crate::decode::{Source, is_set};
use crate::tables::{Form, Signature};
use crate::{Instruction, constants, modifiers, symbolic};

/// How to spell what LLVM's text would not give back.
#[derive(Clone, Copy, Default)]
pub(crate) struct Spelling<'s> {
    /// Numbers stand for counters, messages and the like, and `lit()` marks every literal.
    pub plain: bool,
    /// What stands for the branch target or the literal.
    pub symbol: Option<&'s [u8]>,
}

/// An operand or a modifier of one half of an instruction.
#[derive(Clone, Copy)]
pub(crate) enum Item {
    Operand(&'static Operand),
    Modifier(&'static Modifier),
}

impl Item {
    pub fn is(self, other: Self) -> bool {
        match (self, other) {
            (Self::Operand(ours), Self::Operand(theirs)) => std::ptr::eq(ours, theirs),
            (Self::Modifier(ours), Self::Modifier(theirs)) => std::ptr::eq(ours, theirs),
            _ => false,
        }
    }
}

/// Appends `value` in decimal.
#[inline]
pub fn write_decimal(value: i64, out: &mut Vec<u8>) {
    let digit = |value: u64| b'0' + (value % 10) as u8;
    if value < 0 {
        out.push(b'-');
    }
    match value.unsigned_abs() {
        value @ ..10 => out.push(digit(value)),
        value @ ..100 => out.extend_from_slice(&[digit(value / 10), digit(value)]),
        value => {
            write_decimal((value / 100) as i64, out);
            out.extend_from_slice(&[digit(value / 10), digit(value)]);
        }
    }
}

/// Appends `value` as `0x` and as few digits as it needs.
pub fn write_hex(value: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(b"0x");
    write_digits(value, out);
}

/// Appends as few hexadecimal digits as `value` needs.
#[inline]
pub fn write_digits(value: u64, out: &mut Vec<u8>) {
    let zeros = (value | 1).leading_zeros() / 4;
    let (value, end) = (value << (4 * zeros), out.len() + 16 - zeros as usize);
    let halves = [(value >> 32) as u32, value as u32].map(|half| hex_digits(half, b'a'));
    // A copy of fixed length needs no call.
    out.extend_from_slice(halves.as_flattened());
    out.truncate(end);
}

pub(crate) fn write_signed_hex(value: i64, out: &mut Vec<u8>) {
    out.extend((value < 0).then_some(b'-'));
    write_hex(value.unsigned_abs(), out);
}

/// `value`, whose sign is its bit `width - 1`.
pub(crate) fn sign_extend(value: u32, width: u32) -> i64 {
    i64::from(value) << (64 - width.max(1)) >> (64 - width.max(1))
}

impl fmt::Display for Instruction {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut text = Vec::new();
        self.write(Spelling::default(), &mut text);
        out.write_str(&String::from_utf8_lossy(&text))
    }
}

impl fmt::Debug for Instruction {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl Instruction {
    pub(crate) fn write(&self, spelling: Spelling, out: &mut Vec<u8>) {
        self.write_noting(spelling, out, &mut |_, _| {});
    }

    /// Tells `note` where in `out` each operand and each modifier stands.
    pub(crate) fn write_noting(
        &self,
        spelling: Spelling,
        out: &mut Vec<u8>,
        note: &mut dyn FnMut(Item, Range<usize>),
    ) {
        self.write_half(self.form, spelling, out, note);
        if let Some(partner) = self.partner {
            out.extend_from_slice(b" :: ");
            self.write_half(partner, spelling, out, note);
        }
    }

    pub(crate) fn write_half(
        &self,
        form: Form,
        spelling: Spelling,
        out: &mut Vec<u8>,
        note: &mut dyn FnMut(Item, Range<usize>),
    ) {
        let (signature, bits) = (form.signature(), self.bits());
        out.extend_from_slice(form.mnemonic().as_bytes());
        let mut comma = false;
        for operand in signature.operands() {
            if operand.kind != Kind::Optional || operand.field.get(bits) != 0 {
                if comma {
                    out.push(b',');
                }
                out.push(b' ');
                let start = out.len();
                self.write_operand(signature, operand, spelling, out);
                note(Item::Operand(operand), start..out.len());
            }
            comma = operand.kind != Kind::ExportTarget;
        }
        for modifier in signature.modifiers() {
            let start = out.len();
            modifiers::write(self.target, signature, modifier, bits, spelling.plain, out);
            note(Item::Modifier(modifier), start..out.len());
        }
    }

    pub(crate) fn write_operand(
        &self,
        signature: &Signature,
        operand: &Operand,
        spelling: Spelling,
        out: &mut Vec<u8>,
    ) {
        let bits = self.bits();
        let Some(source) = self.target.source(signature, operand, bits) else {
            return self.write_number(operand, spelling, out);
        };
        let (neg, abs, sext) = (
            is_set(operand.neg, bits),
            is_set(operand.abs, bits),
            is_set(operand.sext, bits),
        );
        let (open, close) = match (neg, abs, source) {
            _ if sext => ("sext(", ")"),
            (false, false, _) => ("", ""),
            (false, true, _) => ("|", "|"),
            (true, true, _) => ("-|", "|"),
            (true, false, Source::Register(_)) => ("-", ""),
            // `-1` would be another constant.
            (true, false, _) => ("neg(", ")"),
        };
        out.extend_from_slice(open.as_bytes());
        match (source, spelling.symbol) {
            (Source::Register(register), _) => self.target.write_register(register, out),
            (Source::Off, _) => out.extend_from_slice(b"off"),
            (Source::Inline(code), _) => {
                constants::write_inline(code, operand.number, spelling.plain, out)
            }
            (Source::Literal(_), Some(symbol)) => out.extend_from_slice(symbol),
            (Source::Literal(size), None) => self.write_literal(operand, size, spelling.plain, out),
        }
        out.extend_from_slice(close.as_bytes());
    }

    fn write_literal(&self, operand: &Operand, size: usize, plain: bool, out: &mut Vec<u8>) {
        let literal = self.literal().unwrap_or(0);
        let inline =
            constants::inline_code(literal as i64, operand.number, self.target.generation());
        match (operand.kind, inline) {
            (Kind::Literal, Some(code)) if operand.accepts.has(Accepts::INLINE) => {
                constants::write_inline(code, operand.number, plain, out);
            }
            (Kind::Literal, _)
                if operand.number == Number::F64
                    && literal as u32 == 0
                    && literal != 0
                    && !plain =>
            {
                write_hex(literal >> 32, out);
            }
            (Kind::Literal, _) if operand.number != Number::F64 && !plain => {
                write_hex(literal, out)
            }
            (Kind::Coded, Some(_)) if !operand.accepts.has(Accepts::INLINE) && !plain => {
                write_hex(literal, out)
            }
            _ => constants::write_literal(literal, size, operand.number, plain, out),
        }
    }

    fn write_number(&self, operand: &Operand, spelling: Spelling, out: &mut Vec<u8>) {
        let value = operand.field.get(self.bits());
        match (operand.kind, spelling.symbol) {
            (Kind::Branch, Some(symbol)) => out.extend_from_slice(symbol),
            (Kind::Branch | Kind::Optional, _) => write_decimal(value.into(), out),
            (Kind::Integer, _) if value <= 64 => write_decimal(value.into(), out),
            (Kind::Integer | Kind::Hex, _) => write_hex(value.into(), out),
            (Kind::Offset, _) => write_signed_hex(sign_extend(value, operand.field.width()), out),
            (Kind::ImageAddress, _) => {
                let parts = self.address(operand);
                out.extend((parts.len() > 1).then_some(b'['));
                for (index, &part) in parts.iter().enumerate() {
                    out.extend_from_slice(if index > 0 { b", " } else { b"" });
                    self.target.write_register(part, out);
                }
                out.extend((parts.len() > 1).then_some(b']'));
            }
            (kind, _) => symbolic::write(self.target, kind, value, spelling.plain, out),
        }
    }
}
