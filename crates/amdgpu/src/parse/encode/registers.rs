//! Putting registers in their fields.

use gpuasm_amdgpu_description::{Accepts, Kind, Operand};

use super::Encoder;
use crate::decode::is_set;
use crate::parse::explain::Why;
use crate::parse::line::{Argument, Value};
use crate::registers::Register;
use crate::tables::Signature;
use crate::{File, image};

impl<'a> Encoder<'_, 'a> {
    #[inline]
    pub(super) fn register(
        &mut self,
        operand: &'static Operand,
        register: Register,
        width: u8,
        text: &'a str,
    ) -> Result<(), Why> {
        let Register {
            file, index, half, ..
        } = register;
        let class = match file {
            File::Vector => Accepts::VGPR,
            File::Accumulation => Accepts::AGPR,
            File::Scalar => self.target.scalar_class(index),
        };
        if !operand.accepts.has(class) {
            return Err(Why::Expected(operand));
        }
        self.progress += 3;
        if register.width != width
            && (register.width != 0 || !self.target.has_register(Register { width, ..register }))
        {
            return Err(Why::Width(width));
        }
        if file == File::Scalar {
            if half.is_some() {
                return Err(Why::Said(
                    "a scalar register has no halves to name: use `op_sel`",
                ));
            }
            return self.scalar_register(operand, Register { width, ..register }, text);
        }
        match (half, operand.half) {
            (None, None) => {}
            (Some(high), Some(_)) => self.switch(operand.half, high, "")?,
            (None, Some(_)) => {
                return Err(Why::Said(
                    "this is a 16-bit operand: add `.l` or `.h` to all of them or to none",
                ));
            }
            (Some(_), None) => {
                return Err(Why::Said(
                    "this operand is a whole register, without `.l` or `.h`",
                ));
            }
        }
        self.progress += 3;
        if index >= 128 && !operand.accepts.has(Accepts::HIGH) {
            return Err(Why::Said(
                "a 16-bit operand of a 32-bit encoding is at most v127",
            ));
        }
        self.check_parity(operand, register)?;
        if operand.acc.is_some() {
            self.switch(operand.acc, file == File::Accumulation, "")?;
        }
        self.note_vector(register);
        let code = if operand.kind == Kind::Coded {
            256 + index
        } else {
            index >> operand.shift
        };
        self.put(operand.field, code.into());
        Ok(())
    }

    #[inline]
    fn check_parity(&self, operand: &Operand, register: Register) -> Result<(), Why> {
        let is_image = matches!(operand.kind, Kind::ImageData | Kind::ImageAddress);
        match register.index.is_multiple_of(2)
            || operand.accepts.has(Accepts::ODD)
            || is_image && register.width == 1
        {
            true => Ok(()),
            false => Err(Why::Said(
                "on this processor, this operand must start at an even register",
            )),
        }
    }

    #[inline]
    fn note_vector(&mut self, register: Register) {
        if register.file == File::Vector && register.name.is_none() {
            self.highest[0] = self.highest[0].max(register.index + u16::from(register.width));
        }
    }

    fn scalar_register(
        &mut self,
        operand: &'static Operand,
        register: Register,
        text: &'a str,
    ) -> Result<(), Why> {
        let value = u32::from(register.index) >> operand.shift;
        if value >> operand.field.width() != 0 || value << operand.shift != register.index.into() {
            return Err(Why::Expected(operand));
        }
        if register.index < self.target.scalar_registers() && register.name.is_none() {
            self.highest[1] = self.highest[1].max(register.index + u16::from(register.width));
        }
        if operand.name.starts_with("src") {
            self.scalars.push((register, text));
        }
        self.put(operand.field, value);
        self.switch(operand.scalar, operand.scalar.is_some(), "")
    }

    /// A compressed export names each register twice, and only the first counts.
    pub(super) fn export_source(
        &mut self,
        operand: &'static Operand,
        argument: &Argument<'a>,
    ) -> Result<(), Why> {
        let (mask, enable) = (operand.field.mask(), operand.enable.unwrap_or(0));
        let is_repeat = self.written & mask != 0;
        self.written |= mask;
        let on = match argument.value {
            Value::Off | Value::Register(_) if is_repeat => {
                is_set(Some(enable.saturating_sub(1)), self.bits)
            }
            Value::Off => (self.free |= mask, false).1,
            Value::Register(register) => self
                .register(operand, register, 1, argument.text)
                .map(|()| true)?,
            _ => return Err(Why::Expected(operand)),
        };
        self.switch(operand.enable, on, "")
    }

    pub(super) fn image_address(
        &mut self,
        signature: &Signature,
        operand: &'static Operand,
        parts: &[Register],
    ) -> Result<(), Why> {
        if parts
            .iter()
            .any(|part| part.file != File::Vector || part.half.is_some())
        {
            return Err(Why::Expected(operand));
        }
        let (generation, width) = (
            self.target.generation(),
            image::address_width(self.target, signature, self.bits),
        );
        let is_right = match parts {
            [one] if generation < 10 => signature.address_shape().0.contains(&one.width),
            // Older assemblers had no tuples of five to seven registers.
            [one] if generation < 12 => {
                one.width == width || one.width == 8 && (5..8).contains(&width)
            }
            _ => parts
                .iter()
                .map(|part| part.width)
                .eq(image::address_parts(operand, signature, width)),
        };
        self.progress += 5;
        if !is_right {
            return Err(Why::Address(
                width,
                image::address_parts(operand, signature, width).to_vec(),
            ));
        }
        let size = usize::from(signature.layout().size);
        if operand.sized_by.width() > 0 {
            let dwords = (parts.len() - 1).div_ceil(4);
            self.put(operand.sized_by, dwords as u32);
            self.address.extend(std::iter::repeat_n(0, 4 * dwords));
        }
        for (index, at) in image::address_bytes(operand).enumerate() {
            let Some(&part) = parts.get(index) else {
                self.free |= 0xffu128.unbounded_shl(8 * at as u32);
                continue;
            };
            self.check_parity(operand, part)?;
            self.note_vector(part);
            match at.checked_sub(size) {
                Some(at) => self.address[at] = part.index as u8,
                None => self.bits |= u128::from(part.index) << (8 * at),
            }
        }
        Ok(())
    }
}
