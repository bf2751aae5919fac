//! From bytes to a form and the values of its operands.

use gpuasm_amdgpu_description::chips::GFX125;
use gpuasm_amdgpu_description::{Accepts, Kind, Number, Operand, Role};

use crate::constants::{self, LITERAL, LITERAL64};
use crate::registers::{Register, VCC};
use crate::tables::{Form, LAYOUTS, Layout, Signature};
use crate::{File, Target, image, modifiers};

/// No instruction has more bytes.
pub(crate) const LONGEST: usize = 20;

/// A decoded instruction. It displays as llvm-objdump prints it.
#[derive(Clone, Copy)]
pub struct Instruction {
    pub(crate) target: Target,
    pub(crate) form: Form,
    /// The second half of a VOPD pair.
    pub(crate) partner: Option<Form>,
    /// Its bytes, and then zeros or what followed them.
    pub(crate) bytes: [u8; LONGEST + 4],
    pub(crate) size: u8,
}

/// A register operand of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterUse {
    /// The register file.
    pub file: File,
    /// The first register's number, or its source code if it is scalar.
    pub index: u16,
    /// The number of registers.
    pub count: u8,
    /// Whether they are read or written.
    pub role: Role,
}

/// What an operand that can be a register holds.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    Register(Register),
    Inline(u16),
    /// A literal of this many bytes.
    Literal(usize),
    Off,
}

#[inline]
pub(crate) fn is_set(bit: Option<u8>, bits: u128) -> bool {
    bit.is_some_and(|bit| bits >> (bit & 127) & 1 != 0)
}

/// The dwords of an operand whose width does not depend on image modifiers.
#[inline]
pub(crate) fn width(target: Target, operand: &Operand, bits: u128) -> u8 {
    match (operand.width, operand.sized_by.0[0].1) {
        (0, _) => target.wave_size() as u8 / 32,
        (width, 0) => width,
        // Matrices of 8, 6 and 4 bits an element.
        (width, _) => width / 4 * [4, 4, 3, 3, 2, 4, 4, 4][operand.sized_by.get(bits) as usize & 7],
    }
}

impl Target {
    /// The instruction that `bytes` start with, if they start with one.
    pub fn decode(self, bytes: &[u8]) -> Option<Instruction> {
        let window = bytes.first_chunk().copied().unwrap_or_else(|| {
            let mut window = [0; LONGEST + 4];
            window[..bytes.len()].copy_from_slice(bytes);
            window
        });
        let bits = u128::from_le_bytes(*window.first_chunk()?);
        for layout in Layout::matching(self.generation(), bits) {
            let Some((form, mut size)) = self.form(layout, bits) else {
                continue;
            };
            let mut partner = None;
            if let Some(second) = layout.partner {
                let (form, second_size) = self.form(&LAYOUTS[second], bits)?;
                (partner, size) = (Some(form), size.max(second_size));
            }
            if usize::from(size) <= bytes.len() {
                return Some(Instruction {
                    target: self,
                    form,
                    partner,
                    bytes: window,
                    size,
                });
            }
        }
        None
    }

    /// The form that `bits` have in `layout`, and the size of the instruction.
    #[inline]
    fn form(self, layout: &Layout, bits: u128) -> Option<(Form, u8)> {
        let mut second_choice = None;
        for form in layout.forms(self.set, bits) {
            let signature = form.signature();
            if (bits ^ signature.default) & signature.fixed == 0
                && signature.modes & self.other_wave() == 0
                && let Some(more) = self.trailing_bytes(signature, bits)
            {
                if signature.modes & self.other_syntax() == 0 {
                    return Some((form, layout.size + more));
                }
                second_choice = second_choice.or(Some((form, layout.size + more)));
            }
        }
        second_choice
    }

    /// The bytes of literal or address after the encoding, unless a field has no meaning.
    #[inline]
    fn trailing_bytes(self, signature: &Signature, bits: u128) -> Option<u8> {
        let mut bytes = 0;
        for operand in signature.operands() {
            bytes = bytes.max(match operand.kind {
                Kind::Vector | Kind::Coded | Kind::Literal | Kind::ImageData => {
                    match self.source(signature, operand, bits)? {
                        Source::Literal(size) => size as u8,
                        _ => 0,
                    }
                }
                Kind::ImageAddress => 4 * operand.sized_by.get(bits) as u8,
                _ => 0,
            });
        }
        signature
            .modifiers()
            .all(|modifier| modifiers::has_meaning(self, modifier, bits))
            .then_some(bytes)
    }

    /// What `operand` holds, if it can be a register and holds something that exists.
    #[inline]
    pub(crate) fn source(
        self,
        signature: &Signature,
        operand: &Operand,
        bits: u128,
    ) -> Option<Source> {
        let value = (operand.field.get(bits) << operand.shift) as u16;
        let width = width(self, operand, bits);
        let scalar = |index| Register {
            file: File::Scalar,
            index,
            width,
            half: None,
            name: None,
        };
        let (code, width) = match operand.kind {
            Kind::Coded => (value, width),
            Kind::Vector if operand.enable.is_some() && !is_set(operand.enable, bits) => {
                return Some(Source::Off);
            }
            Kind::Vector if is_set(operand.scalar, bits) => (value, width),
            Kind::Vector => (256 + value, width),
            Kind::Paired => (256 + (value | !(bits >> 56) as u16 & 1), width),
            Kind::ImageData => (
                256 + value,
                image::data_width(self, signature, operand, bits),
            ),
            Kind::Vcc => return Some(Source::Register(scalar(VCC))),
            Kind::Null => return Some(Source::Register(scalar(self.null()))),
            Kind::Off => return Some(Source::Off),
            Kind::Literal => {
                return Some(Source::Literal(if operand.number == Number::F64 {
                    8
                } else {
                    4
                }));
            }
            _ => return None,
        };
        let register = match code {
            256.. => vector_register(operand, code - 256, width, bits)?,
            LITERAL => {
                return operand
                    .accepts
                    .has(Accepts::LITERAL)
                    .then_some(Source::Literal(4));
            }
            LITERAL64 if self.chip().has(GFX125) => {
                return operand
                    .accepts
                    .has(Accepts::LITERAL)
                    .then_some(Source::Literal(8));
            }
            _ if constants::is_inline(code, self.generation()) => {
                return Some(Source::Inline(code));
            }
            _ => scalar(code),
        };
        self.has_register(register)
            .then_some(Source::Register(register))
    }
}

#[inline]
fn vector_register(operand: &Operand, mut index: u16, width: u8, bits: u128) -> Option<Register> {
    if index >= 128 && !operand.accepts.has(Accepts::HIGH) {
        // The eighth bit of the number selects the half.
        operand.half?;
        index -= 128;
    }
    let only_accumulation = operand.accepts.has(Accepts::AGPR) && operand.acc.is_none();
    let file = if only_accumulation || is_set(operand.acc, bits) {
        File::Accumulation
    } else {
        File::Vector
    };
    Some(Register {
        file,
        index,
        width,
        half: operand.half.map(|_| is_set(operand.half, bits)),
        name: None,
    })
}

impl Instruction {
    /// Its bytes, with any literal.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.size.into()]
    }

    /// Its mnemonic with any suffix. Of a pair, that of the first half.
    pub fn mnemonic(&self) -> &'static str {
        self.form.mnemonic()
    }

    /// The name of its encoding, such as `VOP3` or `SOPP`.
    pub fn encoding(&self) -> &'static str {
        self.form.signature().layout().name
    }

    /// Whether it is a load of scales, which is part of a matrix instruction if one follows it.
    pub fn may_be_prefix(&self) -> bool {
        self.encoding() == "VOP3P" && self.mnemonic().contains("_ld_")
    }

    #[inline]
    pub(crate) fn bits(&self) -> u128 {
        self.bytes
            .first_chunk()
            .map_or(0, |bytes| u128::from_le_bytes(*bytes))
    }

    #[inline]
    pub(crate) fn forms(&self) -> impl Iterator<Item = Form> {
        std::iter::once(self.form).chain(self.partner)
    }

    /// The literal that follows it, as stored.
    pub fn literal(&self) -> Option<u64> {
        let signature = self.form.signature();
        let bytes = &self.bytes()[signature.layout().size.into()..];
        let is_address = signature
            .operands()
            .any(|operand| operand.kind == Kind::ImageAddress);
        let value = bytes
            .iter()
            .rev()
            .fold(0, |value, &byte| value << 8 | u64::from(byte));
        (!bytes.is_empty() && !is_address).then_some(value)
    }

    /// For a branch or a call: the bytes from its start to its target.
    #[inline]
    pub fn branch_distance(&self) -> Option<i64> {
        let operand = self
            .form
            .signature()
            .operands()
            .find(|operand| operand.kind == Kind::Branch)?;
        Some(4 + 4 * i64::from(operand.field.get(self.bits()) as i16))
    }

    /// The parts of an image address.
    pub(crate) fn address(
        &self,
        operand: &Operand,
    ) -> arrayvec::ArrayVec<Register, { image::MOST_PARTS }> {
        let signature = self.form.signature();
        let width = image::address_width(self.target, signature, self.bits());
        let parts = match self.target.generation() >= 12 || operand.sized_by.get(self.bits()) != 0 {
            true => image::address_parts(operand, signature, width),
            false => [width].into_iter().collect(),
        };
        let bytes = image::address_bytes(operand).map_while(|at| self.bytes().get(at));
        let register = |(width, &index): (u8, &u8)| Register {
            file: File::Vector,
            index: index.into(),
            width,
            half: None,
            name: None,
        };
        parts.into_iter().zip(bytes).map(register).collect()
    }
}
