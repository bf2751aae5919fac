//! Choosing between an inline constant and a literal, as LLVM does.

use gpuasm_amdgpu_description::chips::GFX125;
use gpuasm_amdgpu_description::{Accepts, Kind, Number, Operand};
use gpuasm_syntax::Diagnostic;

use super::{Encoder, Literal};
use crate::constants::{self, LITERAL, LITERAL64, fits};
use crate::parse::Reference;
use crate::parse::explain::Why;
use crate::parse::line::{Argument, Value};
use crate::tables::Signature;

impl<'a> Encoder<'_, 'a> {
    /// The source code of a constant. If it is a literal, that is kept.
    pub(super) fn constant(
        &mut self,
        signature: &Signature,
        operand: &'static Operand,
        argument: &Argument<'a>,
    ) -> Result<u16, Why> {
        let (number, is_mandatory) = (operand.number, operand.kind == Kind::Literal);
        let takes_literal = is_mandatory || operand.accepts.has(Accepts::LITERAL);
        if !takes_literal && !operand.accepts.has(Accepts::INLINE) {
            return Err(Why::Expected(operand));
        }
        self.progress += 3;
        let bits = constants::width(number);
        let may_be_long =
            bits == 64 && self.target.chip().has(GFX125) && signature.layout().size == 4;
        let (value, is_float) = match argument.value {
            Value::Integer(value)
                if fits(value, bits) || argument.literal == 4 && fits(value, 32) =>
            {
                (value, false)
            }
            Value::Integer(_) => return Err(Why::Bits(bits)),
            Value::Float(value) => {
                let pattern = constants::float_bits(value, number);
                (
                    pattern.ok_or(Why::Said(
                        "this number is too large or too small for the operand's type",
                    ))?,
                    true,
                )
            }
            _ if !takes_literal => {
                return Err(Why::Diagnosed(
                    self.scope
                        .constant(argument.text)
                        .err()
                        .ok_or(Why::NoLiteral)?,
                ));
            }
            _ => {
                let size = if may_be_long { 8 } else { 4 };
                let code = self.keep_literal(0, size, bits, argument)?;
                let offset = signature.layout().size.into();
                self.reference = Some(Reference {
                    expression: argument.text,
                    offset,
                    size: size.into(),
                });
                return Ok(code);
            }
        };
        if argument.literal == 0
            && !is_mandatory
            && operand.accepts.has(Accepts::INLINE)
            && let Some(code) = constants::inline_code(value, number, self.target.generation())
        {
            return Ok(code);
        }
        if !takes_literal {
            return Err(Why::NoLiteral);
        }
        if argument.literal == 8 && !may_be_long {
            return Err(Why::Said("a literal of 64 bits is not possible here"));
        }
        let is_short = |value| fits(value, 32);
        let may_choose = may_be_long && argument.literal == 0;
        let must_be_long = argument.literal == 8
            || may_be_long
                && signature
                    .operands()
                    .any(|other| other.kind == Kind::Literal);
        let (stored, size) = match number {
            Number::F16 | Number::Bf16 if fits(value, 16) => (value & 0xffff, 4),
            Number::I64 if is_float => {
                return Err(Why::Said(
                    "a float cannot be the literal of a 64-bit integer",
                ));
            }
            Number::I64 if must_be_long || may_choose && !(0..1 << 31).contains(&value) => {
                (value, 8)
            }
            Number::I64 if !is_short(value) => return Err(Why::Bits(32)),
            Number::F64 => {
                // A short integer stands for the high half.
                let full = if !is_float && is_short(value) && argument.literal != 8 {
                    value << 32
                } else {
                    value
                };
                match full as u32 {
                    _ if must_be_long => (full, 8),
                    0 if is_float || is_short(value) || self.target.chip().has(GFX125) => {
                        (full >> 32, 4)
                    }
                    _ if may_choose => (full, 8),
                    _ if !is_float => return Err(Why::Bits(32)),
                    _ => {
                        let message = "a literal holds only the high 32 bits of this double: the rest become zero";
                        self.warning = Some(Diagnostic::warning(argument.text, message));
                        (full >> 32, 4)
                    }
                }
            }
            _ => (value, 4),
        };
        self.keep_literal(
            if size == 4 {
                u64::from(stored as u32)
            } else {
                stored as u64
            },
            size,
            bits,
            argument,
        )
    }

    fn keep_literal(
        &mut self,
        value: u64,
        size: u8,
        operand_bits: u32,
        argument: &Argument<'a>,
    ) -> Result<u16, Why> {
        let is_later = argument.value == Value::Later;
        let is_same = |old: &Literal| match self.reference {
            Some(_) => old.text == argument.text,
            None => !is_later && (old.value, old.size) == (value, size),
        };
        if self.literal.is_some_and(|old| !is_same(&old)) {
            self.progress += 100;
            return Err(Why::Said("an instruction has room for only one literal"));
        }
        let literal = self.literal.get_or_insert(Literal {
            value,
            size,
            text: argument.text,
            used_as: [false; 2],
        });
        literal.used_as[usize::from(operand_bits == 64)] = true;
        Ok(if size == 8 { LITERAL64 } else { LITERAL })
    }
}

/// Applies `neg` and `abs` to a constant itself, where the encoding has no bits for them.
pub fn fold_sign(argument: &mut Argument, number: Number) -> Result<(), Why> {
    let (neg, abs) = (
        std::mem::take(&mut argument.neg),
        std::mem::take(&mut argument.abs),
    );
    let fold =
        |bits: i64, sign: i64| (if abs { bits & !sign } else { bits }) ^ if neg { sign } else { 0 };
    argument.value = match (argument.value, constants::width(number)) {
        (Value::Float(value), _) => {
            Value::Float(f64::from_bits(fold(value.to_bits() as i64, i64::MIN) as u64))
        }
        (Value::Integer(value), bits @ ..64) if fits(value, bits) => {
            Value::Integer(fold(value & ((1 << bits) - 1), 1 << (bits - 1)))
        }
        _ => {
            return Err(Why::Said(
                "this operand cannot have `neg` or `abs` in this encoding",
            ));
        }
    };
    Ok(())
}
