//! Memory operands.

use super::operands::{Matched, Mismatch, OperandChecker};
use super::{Role, Symbol};
use crate::description::{Space, Traits};
use crate::ir::{Declaration, Opcode, Operand, StateSpace, Type, TypeKind};

impl<'a> OperandChecker<'_, 'a> {
    pub(super) fn address(
        &self,
        space: Space,
        traits: Traits,
        operand: &'a Operand,
    ) -> Matched<'a> {
        let resolved = space.resolve(self.modifiers);
        // An instruction that only reaches shared memory still takes a generic address unless it says `.shared`.
        let named = if space == Space::Shared {
            Space::Written(0).resolve(self.modifiers)
        } else {
            resolved
        };
        let is_wide = space != Space::Tensor && matches!(named, None | Some(StateSpace::Global));
        let is_loose = traits.has(Traits::LOOSE);
        let base = match operand {
            Operand::Address(base, _)
                if is_loose
                    && space == Space::Generic
                    && (self.is_any_value(base) || self.symbol(base).is_some()) =>
            {
                return Ok(());
            }
            Operand::Symbol(_) if is_loose => operand,
            _ if is_loose && self.is_any_value(operand) => return Ok(()),
            Operand::Component(address, name)
                if name == "unified" && traits.has(Traits::UNIFIED) && is_wide =>
            {
                return self.address(space, traits, address);
            }
            Operand::Address(base, _) => &**base,
            Operand::Element(parts) if self.is_element_or_whole(operand) => &parts[0],
            _ => return self.expected(operand, "an address in square brackets"),
        };
        let held = match (base, self.symbol(base)) {
            (_, Some(Symbol::Variable(declaration, _, role)))
                if declaration.space != StateSpace::Reg =>
            {
                return self.variable_address(space, declaration, role, base);
            }
            (Operand::Immediate(value), _) if value.integer().is_some() => {
                return match resolved == Some(StateSpace::Local) {
                    true => Ok(()),
                    false => Err(Mismatch::new(
                        base,
                        "only `.local` memory has constant addresses",
                    )),
                };
            }
            (Operand::Special(_), _) => self.special(base).map(|register| register.ty()),
            (Operand::Component(..), _) => None,
            _ => self.register(base),
        };
        let held = held.map(|held| {
            if held == Type::F16x2 && space == Space::Tensor {
                Type::B32
            } else {
                held
            }
        });
        match held.filter(|held| {
            (held.is_integer() || held.kind() == TypeKind::Bits) && held.bits() <= 64
        }) {
            Some(held) if is_wide && traits.has(Traits::LONG) && held.bits() == 32 => {
                self.expected(base, "a 64-bit address")
            }
            Some(held) if space == Space::Tensor && held.bits() != 32 => {
                self.expected(base, "a 32-bit address")
            }
            Some(_) => Ok(()),
            None => self.expected(base, "a variable or an integer register"),
        }
    }

    fn variable_address(
        &self,
        space: Space,
        variable: &Declaration,
        role: Role,
        base: &'a Operand,
    ) -> Matched<'a> {
        let instruction = self.instruction;
        let reaches = match space.resolve(self.modifiers) {
            _ if variable.ty.kind() == TypeKind::Opaque => false,
            _ if space == Space::Tensor => variable.space == StateSpace::Const,
            Some(wanted) => wanted == variable.space,
            None => matches!(
                variable.space,
                StateSpace::Global | StateSpace::Shared | StateSpace::Local
            ),
        };
        let problem = match (role, instruction.opcode) {
            _ if !reaches => format!(
                "is in `{}` memory, which `{}` does not reach",
                variable.space,
                instruction.mnemonic()
            ),
            (Role::KernelParameter | Role::Parameter, Opcode::St) => {
                "is an input and cannot be written".into()
            }
            (Role::Result, Opcode::Ld) => "is a result and cannot be read".into(),
            (Role::Local, _)
                if variable.space == StateSpace::Param && instruction.guard.is_some() =>
            {
                "is a call's argument, so the access cannot be predicated".into()
            }
            _ => return Ok(()),
        };
        Err(Mismatch::new(base, format!("`{base}` {problem}")).after(1))
    }

    /// Whether `operand`, if it is `array[index]`, has an array and an integer index.
    pub(super) fn is_element_or_whole(&self, operand: &Operand) -> bool {
        let Operand::Element(parts) = operand else {
            return true;
        };
        let is_array = matches!(self.symbol(&parts[0]), Some(Symbol::Variable(_, it, _)) if !it.dimensions.is_empty());
        let index = match &parts[1] {
            Operand::Immediate(value) => value.integer().map(|_| Type::S64),
            Operand::Offset(index, _) => self.register(index),
            index => self.register(index),
        };
        is_array && index.is_some_and(|ty| ty.is_integer() || ty.kind() == TypeKind::Bits)
    }
}
