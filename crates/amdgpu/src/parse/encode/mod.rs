//! Fitting a line to one form.

mod constants;
mod registers;

use arrayvec::ArrayVec;
use gpuasm_amdgpu_description::{Accepts, Field, Kind, Operand, Style};
use gpuasm_syntax::{Diagnostic, Scope};

use super::explain::{Refusal, Why};
use super::line::{Argument, Line, Value};
use super::{Encoded, Reference, lower_case, rules};
use crate::decode::{LONGEST, is_set, width};
use crate::registers::{Register, VCC};
use crate::tables::{Form, Signature};
use crate::{File, Target, image, modifiers, symbolic};

pub type Fit<'a, T = ()> = Result<T, (&'a str, Why)>;

/// The literal of an instruction.
#[derive(Clone, Copy)]
pub struct Literal<'a> {
    value: u64,
    size: u8,
    pub text: &'a str,
    /// Whether operands of 32 and of 64 bits use it.
    pub used_as: [bool; 2],
}

/// An instruction under construction.
pub struct Encoder<'s, 'a> {
    pub target: Target,
    scope: Scope<'s, 'a>,
    pub bits: u128,
    /// The bits that the text has set so far.
    written: u128,
    free: u128,
    pub literal: Option<Literal<'a>>,
    /// The scalar registers that it reads.
    pub scalars: ArrayVec<(Register, &'a str), 16>,
    /// The bytes of an image address that follow the encoding.
    address: ArrayVec<u8, 12>,
    reference: Option<Reference<'a>>,
    highest: [u16; 2],
    warning: Option<Diagnostic>,
    /// How well the line has fitted so far.
    progress: u32,
}

impl<'s, 'a> Encoder<'s, 'a> {
    #[inline]
    pub fn new(target: Target, scope: Scope<'s, 'a>) -> Self {
        Self {
            target,
            scope,
            bits: 0,
            written: 0,
            free: 0,
            literal: None,
            scalars: ArrayVec::new(),
            address: ArrayVec::new(),
            reference: None,
            highest: [0; 2],
            warning: None,
            progress: 0,
        }
    }

    #[inline]
    pub fn single(&mut self, form: Form, line: &Line<'a>) -> Result<Encoded<'a>, Refusal<'a>> {
        let signature = form.signature();
        (self.bits, self.free) = (form.blank(), signature.ignored);
        let fit = self
            .fit(signature, line)
            .and_then(|()| rules::check(self, signature, line));
        fit.and_then(|()| self.finish(signature, line))
            .map_err(|cause| self.refusal(form, cause))
    }

    pub fn pair(
        &mut self,
        forms: [Form; 2],
        lines: [&Line<'a>; 2],
    ) -> Result<Encoded<'a>, Refusal<'a>> {
        let signatures = forms.map(Form::signature);
        (self.bits, self.free) = (
            forms[0].blank() | forms[1].blank(),
            signatures[0].ignored & signatures[1].ignored,
        );
        self.fit(signatures[0], lines[0])
            .map_err(|cause| self.refusal(forms[0], cause))?;
        let fit = self
            .fit(signatures[1], lines[1])
            .and_then(|()| rules::check_pair(self, signatures, lines));
        fit.and_then(|()| self.finish(signatures[1], lines[1]))
            .map_err(|cause| self.refusal(forms[1], cause))
    }

    fn refusal(&self, form: Form, (at, why): (&'a str, Why)) -> Refusal<'a> {
        Refusal {
            form,
            at,
            why,
            progress: self.progress,
        }
    }

    #[inline]
    fn fit(&mut self, signature: &Signature, line: &Line<'a>) -> Fit<'a> {
        // The widths of some operands depend on the modifiers.
        self.modifiers(signature, line)?;
        self.progress += 100;
        let (wanted, given) = (signature.operands().len(), line.arguments.len());
        let is_omitted = |operand: &&Operand| line.omits(signature, operand);
        if given != wanted
            && given
                != signature
                    .operands()
                    .filter(|operand| !is_omitted(operand))
                    .count()
        {
            let extra = line.arguments.get(wanted);
            return Err(match extra {
                Some(extra) if extra.value == Value::Later => (extra.text, Why::NoSuchModifier),
                _ => (
                    extra.map_or(line.end, |extra| extra.text),
                    Why::Count(wanted),
                ),
            });
        }
        let mut arguments = line.arguments.iter();
        for operand in signature.operands() {
            self.progress += 10;
            if is_omitted(&operand) {
                self.note_implied(operand, line.mnemonic);
            } else if let Some(argument) = arguments.next() {
                self.operand(signature, operand, argument, line)
                    .map_err(|why| (argument.text, why))?;
            }
        }
        self.progress += 100;
        if (self.bits ^ signature.default) & signature.fixed != 0 {
            return Err((
                line.mnemonic,
                Why::Said("the modifiers of this instruction do not fit its operands"),
            ));
        }
        Ok(())
    }

    #[inline]
    fn modifiers(&mut self, signature: &Signature, line: &Line<'a>) -> Fit<'a> {
        let mut seen = 0u32;
        for written in &line.modifiers {
            let Some((index, modifier)) = (0..)
                .zip(signature.modifiers())
                .find(|(_, modifier)| written.means(self.target, modifier))
            else {
                // What is off by default may be turned off where it does not exist.
                let is_zero = written.number == Some(0)
                    && matches!(&*lower_case(written.name), "offset" | "inst_offset");
                if is_zero && signature.layout().name == "FLAT"
                    || written.value.is_none() && written.negated().is_some()
                {
                    continue;
                }
                return Err((written.text, Why::NoSuchModifier));
            };
            self.progress += 2;
            let said = |diagnostic| (written.text, Why::Diagnosed(diagnostic));
            let before = modifier.field.get(self.bits);
            let value = modifiers::read(
                (self.target, signature, modifier),
                (written, &line.modifiers),
                before,
                self.scope,
            );
            let value = value.map_err(said)?;
            let same = line.modifiers.iter().filter(|other| {
                let [other, own] = [other.name, written.name].map(lower_case);
                other == own || own == "format" && other.ends_with("fmt") || other == "format"
            });
            if seen >> index & 1 != 0 && (modifier.style != Style::Format || same.count() > 1) {
                return Err(said(symbolic::twice(written.name)));
            }
            if (value ^ modifier.field.get(signature.default)) & modifier.refuses != 0 {
                return Err((
                    written.text,
                    Why::Said("this instruction cannot have that on this processor"),
                ));
            }
            if modifier.field.width() == 0 && !modifier.required {
                self.warning = Some(Diagnostic::warning(
                    written.text,
                    "this encoding has no bit for that, so it does nothing",
                ));
            }
            seen |= u32::from(value != 0 || modifier.style != Style::Flag || !modifier.required)
                << index;
            self.bits = modifier.field.set(self.bits, value);
            // An `op_sel` of all zeros leaves the choice to `.l` and `.h`.
            if value != 0 {
                self.written |= modifier.field.mask();
            }
        }
        match (0..)
            .zip(signature.modifiers())
            .find(|(index, modifier)| modifier.required && seen >> index & 1 == 0)
        {
            Some((_, modifier)) => Err((line.end, Why::Missing(modifier))),
            None => Ok(()),
        }
    }

    #[inline]
    fn put(&mut self, field: Field, value: u32) {
        // The fields of operands are zero until then.
        self.bits |= field.place(value);
    }

    /// Sets a bit that another operand or a modifier may have set too.
    #[inline]
    fn switch(&mut self, bit: Option<u8>, on: bool, otherwise: &'static str) -> Result<(), Why> {
        let Some(bit) = bit else {
            return if on {
                Err(Why::Said(otherwise))
            } else {
                Ok(())
            };
        };
        let mask = 1u128 << (bit & 127);
        if self.written & mask != 0 && is_set(Some(bit), self.bits) != on {
            return Err(Why::Said(
                "this disagrees with `op_sel`, or is not in the same register file as the other data",
            ));
        }
        self.written |= mask;
        self.bits = self.bits & !mask | if on { mask } else { 0 };
        Ok(())
    }

    fn note_implied(&mut self, operand: &Operand, text: &'a str) {
        if operand.kind == Kind::Vcc && operand.role == crate::Role::Read {
            let width = width(self.target, operand, 0);
            self.scalars.push((
                Register {
                    file: File::Scalar,
                    index: VCC,
                    width,
                    half: None,
                    name: None,
                },
                text,
            ));
        }
    }

    #[inline]
    fn operand(
        &mut self,
        signature: &Signature,
        operand: &'static Operand,
        argument: &Argument<'a>,
        line: &Line<'a>,
    ) -> Result<(), Why> {
        let mut argument = *argument;
        let is_constant = matches!(argument.value, Value::Integer(_) | Value::Float(_));
        if argument.neg | argument.abs | argument.sext {
            if is_constant
                && operand.neg.is_none()
                && !argument.sext
                && operand.accepts.has(Accepts::LITERAL)
            {
                constants::fold_sign(&mut argument, operand.number)?;
            }
            self.switch(
                operand.neg,
                argument.neg,
                "this operand cannot be negated in this encoding",
            )?;
            self.switch(
                operand.abs,
                argument.abs,
                "this operand cannot be made absolute in this encoding",
            )?;
            self.switch(
                operand.sext,
                argument.sext,
                "this operand cannot be sign-extended in this encoding",
            )?;
        }
        match (operand.kind, argument.value) {
            (Kind::Vector, _) if operand.enable.is_some() => self.export_source(operand, &argument),
            (Kind::Vector | Kind::Coded | Kind::Paired, Value::Register(register)) => self
                .register(
                    operand,
                    register,
                    width(self.target, operand, self.bits),
                    argument.text,
                ),
            (Kind::ImageData, Value::Register(register)) => self.register(
                operand,
                register,
                image::data_width(self.target, signature, operand, self.bits),
                argument.text,
            ),
            (Kind::ImageAddress, Value::Register(register)) => {
                self.image_address(signature, operand, &[register])
            }
            (Kind::ImageAddress, Value::Address) => {
                self.image_address(signature, operand, &line.address)
            }
            (
                Kind::Vcc,
                Value::Register(Register {
                    file: File::Scalar,
                    index: VCC,
                    width: given,
                    ..
                }),
            ) => {
                self.note_implied(operand, argument.text);
                if given == width(self.target, operand, 0) {
                    Ok(())
                } else {
                    Err(Why::Expected(operand))
                }
            }
            (
                Kind::Null,
                Value::Register(Register {
                    file: File::Scalar,
                    index,
                    ..
                }),
            ) if index == self.target.null() => Ok(()),
            (Kind::Off, Value::Off) => Ok(()),
            (
                Kind::Vector | Kind::Coded | Kind::Literal,
                Value::Integer(_) | Value::Float(_) | Value::Later,
            ) => {
                let code = self.constant(signature, operand, &argument)?;
                self.put(operand.field, code.into());
                self.switch(operand.scalar, operand.scalar.is_some(), "")
            }
            (Kind::Branch, Value::Later) => {
                self.reference = Some(Reference {
                    expression: argument.text,
                    offset: 0,
                    size: 2,
                });
                Ok(())
            }
            (
                Kind::Paired
                | Kind::Vcc
                | Kind::Off
                | Kind::Null
                | Kind::ImageData
                | Kind::ImageAddress,
                _,
            ) => Err(Why::Expected(operand)),
            (_, Value::Integer(value)) => self.number(operand, value),
            (_, Value::Later) => self
                .scope
                .constant(argument.text)
                .map(drop)
                .map_err(Why::Diagnosed),
            _ => Err(Why::Expected(operand)),
        }
    }

    fn number(&mut self, operand: &Operand, value: i64) -> Result<(), Why> {
        let top = 1i64 << (operand.field.width() - 1);
        let is_index = matches!(
            operand.kind,
            Kind::Attribute | Kind::Parameter | Kind::ExportTarget
        );
        let least = if operand.accepts.has(Accepts::NEGATIVE) {
            -top
        } else {
            0
        };
        let most = match operand.kind {
            Kind::GprIdx => 15,
            Kind::Offset => top - 1,
            _ if is_index || operand.accepts.has(Accepts::HIGH) => 2 * top - 1,
            _ => top - 1,
        };
        self.progress += 5;
        if !(least..=most).contains(&value) {
            return Err(Why::Range(least, most));
        }
        self.put(operand.field, value as u32);
        Ok(())
    }

    #[inline]
    fn finish(&mut self, signature: &Signature, line: &Line<'a>) -> Fit<'a, Encoded<'a>> {
        let mut bytes = [0; LONGEST + 4];
        let mut size = usize::from(signature.layout().size);
        bytes[..16].copy_from_slice(&self.bits.to_le_bytes());
        if let Some(literal) = self.literal {
            bytes[size..size + 8].copy_from_slice(&literal.value.to_le_bytes());
            size += usize::from(literal.size);
        } else if !self.address.is_empty() {
            bytes[size..size + self.address.len()].copy_from_slice(&self.address);
            size += self.address.len();
        }
        let free_bits = self.free & !u128::MAX.unbounded_shl(8 * size as u32);
        if let Some((hidden, text)) = line.hidden {
            if hidden & !free_bits != 0 {
                return Err((
                    text,
                    Why::Said("this instruction uses some of these bits, or does not have them"),
                ));
            }
            bytes
                .iter_mut()
                .zip(hidden.to_le_bytes())
                .for_each(|(byte, flipped)| *byte ^= flipped);
        }
        let ([vector_registers, scalar_registers], warning) = (self.highest, self.warning.take());
        Ok(Encoded {
            bytes,
            size: size as u8,
            free_bits,
            reference: self.reference,
            vector_registers,
            scalar_registers,
            warning,
        })
    }
}
