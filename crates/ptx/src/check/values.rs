//! Registers, constants and vectors of them: which can stand for which type.

use super::operands::{Matched, Mismatch, OperandChecker};
use super::{Role, Symbol};
use crate::description::{Traits, TypeOf, Value};
use crate::ir::{Immediate, Opcode, Operand, SpecialRegister, StateSpace, Type, TypeKind};
use crate::names::alternatives;

/// Whether a register of type `held` can stand for `wanted`.
pub(super) fn holds(held: Type, wanted: Type) -> bool {
    held.bits() == wanted.bits() && same_kind(held, wanted)
}

fn same_kind(held: Type, wanted: Type) -> bool {
    held == wanted
        || held.kind() == TypeKind::Bits && wanted != Type::Pred
        || wanted.kind() == TypeKind::Bits && held != Type::Pred
        || held.is_integer() && wanted.is_integer()
}

fn takes_integers(ty: Type) -> bool {
    ty.is_integer() || ty.kind() == TypeKind::Bits
}

pub(super) fn takes_constant(ty: Type, constant: Immediate) -> bool {
    match constant {
        Immediate::F32(_) => matches!(ty, Type::F32 | Type::F64 | Type::B32),
        Immediate::F64(_) => matches!(ty, Type::F32 | Type::F64 | Type::B64),
        _ => takes_integers(ty) || ty == Type::Pred,
    }
}

/// Whether a register of type `held` will do for `value`, whose type is `ty`.
fn accepts(value: &Value, ty: Type, held: Type) -> bool {
    let is_wider =
        value.traits.has(Traits::WIDE) && held.bits() > ty.bits() && ty.kind() != TypeKind::Packed;
    // ptxas takes a pair of halves for an integer of the instruction's own type.
    let is_pair_for_integer = held == Type::F16x2
        && !matches!(value.ty, TypeOf::Fixed(_) | TypeOf::Fragment(_))
        && (ty.is_integer() || matches!(ty, Type::U16x2 | Type::S16x2 | Type::U8x4 | Type::S8x4));
    // It also counts a predicate as 32 bits.
    let is_predicate_sized = matches!(
        (held, ty, value.ty),
        (Type::F16x2, Type::Pred, TypeOf::Written(_))
            | (
                Type::Pred,
                Type::B32,
                TypeOf::Fixed(_) | TypeOf::Fragment(_)
            )
    );
    is_predicate_sized
        || (is_wider || held.bits() == ty.bits()) && (same_kind(held, ty) || is_pair_for_integer)
}

fn is_component(name: &str) -> bool {
    matches!(name, "x" | "y" | "z" | "w" | "r" | "g" | "b" | "a")
}

/// Whether `name` selects bytes or halves as a video operand with these traits may.
fn is_selector(name: &str, traits: Traits) -> bool {
    let (unit, digits) = name.as_bytes().split_first().unwrap_or((&0, &[]));
    let below = |limit: u8| {
        !digits.is_empty()
            && digits
                .iter()
                .all(|digit| (b'0'..b'0' + limit).contains(digit))
    };
    let lanes = match unit {
        b'b' if !traits.has(Traits::HALVES) => 4,
        b'h' if !traits.has(Traits::BYTES) => 2,
        _ => return false,
    };
    if traits.has(Traits::PART) {
        digits.len() == 1 && below(lanes)
    } else if traits.has(Traits::OUT) {
        below(lanes) && digits.is_sorted_by(|high, low| high > low)
    } else {
        digits.len() == usize::from(lanes) && below(2 * lanes)
    }
}

impl<'a> OperandChecker<'_, 'a> {
    /// The type of a scalar register, or of one component of a vector register.
    pub(super) fn register(&self, operand: &Operand) -> Option<Type> {
        let (whole, is_part) = match operand {
            Operand::Component(whole, name) if is_component(name) => (&**whole, true),
            _ => (operand, false),
        };
        match self.symbol(whole)? {
            Symbol::Variable(it, ..)
                if it.space == StateSpace::Reg && it.vector.is_some() == is_part =>
            {
                Some(it.ty)
            }
            _ => None,
        }
    }

    /// A scalar special register, or the one that this is a component of.
    pub(super) fn special(&self, operand: &Operand) -> Option<SpecialRegister> {
        match (operand, operand.parts()) {
            (Operand::Special(register), _) if !register.is_vector() => Some(*register),
            (Operand::Component(_, name), [Operand::Special(register)])
                if register.is_vector() && is_component(name) =>
            {
                Some(*register)
            }
            _ => None,
        }
    }

    pub(super) fn scalar(&self, value: &Value, operand: &'a Operand) -> Matched<'a> {
        let (ty, traits) = (value.ty.resolve(self.modifiers), value.traits);
        let is_source = !traits.has(Traits::OUT);
        let takes_constants = is_source && !traits.has(Traits::REGISTER);
        let selects = traits.has(Traits::PART.and(Traits::HALVES).and(Traits::BYTES));
        let register = |operand| {
            self.register(operand)
                .is_some_and(|held| accepts(value, ty, held))
        };
        let matches = match operand {
            Operand::Immediate(constant)
                if (takes_constants || is_source && constant.integer().is_none())
                    && takes_constant(ty, *constant) =>
            {
                return self.in_range(value, *constant, operand);
            }
            _ if value.ty == TypeOf::Constant => false,
            Operand::Immediate(_) => takes_constants && traits.has(Traits::LOOSE),
            _ if traits.has(Traits::LOOSE) && self.is_any_value(operand) => true,
            Operand::Vector(parts) if traits.has(Traits::BRACED) => {
                return self.vector(value, parts.len(), operand);
            }
            _ if traits.has(Traits::BRACED) && self.vector_register(operand).is_some() => true,
            Operand::Component(whole, name) if selects && !is_component(name) => {
                if !is_selector(name, traits) {
                    return Err(Mismatch::new(
                        operand,
                        format!("`.{name}` is not a selector that this operand takes"),
                    )
                    .after(1));
                }
                register(whole)
            }
            Operand::Sink => traits.has(Traits::SINK),
            Operand::Not(inner) => {
                is_source
                    && (self.register(inner) == Some(Type::Pred) && register(inner)
                        || self.special(inner).is_some() && ty == Type::Pred)
            }
            Operand::Negated(inner) if traits.has(Traits::NEGATE) => {
                return self.scalar(value, inner);
            }
            _ if register(operand) => true,
            _ => match self.special(operand) {
                Some(special) if is_source && traits.has(Traits::SPECIAL) => {
                    reads_special(value, ty, special)
                }
                Some(special) if is_source => {
                    return Err(Mismatch::new(
                        operand,
                        format!(
                            "`{special}` can only be read by `mov` and `cvt`: move it to a register first"
                        ),
                    ));
                }
                Some(special) => {
                    return Err(Mismatch::new(operand, format!("`{special}` is read-only")));
                }
                None => takes_constants && self.is_address_value(value, ty, operand)?,
            },
        };
        if matches {
            Ok(())
        } else {
            self.expected(operand, &wanted(value, ty))
        }
    }

    /// Whether `operand` is a name, perhaps with an offset, that can stand for a number.
    fn is_address_value(&self, value: &Value, ty: Type, operand: &'a Operand) -> Matched<'a, bool> {
        let (base, has_offset) = match operand {
            Operand::Offset(base, _) => (&**base, true),
            Operand::Element(parts) => (&parts[0], false),
            _ => (operand, false),
        };
        let takes_symbols = value.traits.has(Traits::SYMBOL);
        Ok(match self.symbol(base) {
            Some(Symbol::Variable(declaration, _, role)) => match declaration.space {
                // ptxas does not look at the type of a register that has an offset.
                StateSpace::Reg => has_offset && ty != Type::Pred,
                StateSpace::Param if role == Role::Local => {
                    return Err(Mismatch::new(
                        base,
                        "the address of a call's argument cannot be taken",
                    ));
                }
                space => {
                    let wanted = self.modifiers.iter().find_map(|it| it.as_state_space());
                    let in_space = wanted.is_none_or(|wanted| wanted == space)
                        || self.instruction.opcode == Opcode::Mov;
                    takes_integers(ty)
                        && (has_offset && !takes_symbols
                            || takes_symbols && in_space && self.is_element_or_whole(operand))
                }
            },
            Some(Symbol::Function(_)) => {
                !has_offset
                    && matches!(value.ty, TypeOf::Written(_))
                    && self.instruction.opcode != Opcode::Cvta
            }
            None => has_offset && self.special(base).is_some(),
            Some(_) => false,
        })
    }

    fn in_range(&self, value: &Value, constant: Immediate, operand: &'a Operand) -> Matched<'a> {
        let Some(number) = constant.integer() else {
            return Ok(());
        };
        let allowed = if !value.ranges.is_empty()
            && !value
                .ranges
                .iter()
                .any(|&(first, last)| (first..=last).contains(&number))
        {
            let range = |&(first, last): &(i64, i64)| {
                if first == last {
                    first.to_string()
                } else {
                    format!("{first} to {last}")
                }
            };
            alternatives(value.ranges.iter().map(range))
        } else if number % value.step != 0 {
            format!("a multiple of {}", value.step)
        } else {
            return Ok(());
        };
        let message = format!(
            "`{}` takes {allowed} here, not {constant}",
            self.instruction.mnemonic()
        );
        Err(Mismatch::new(operand, message).after(1))
    }

    /// The vector of a `mov` that packs or unpacks.
    pub(super) fn pack(&self, whole: &Value, operand: &'a Operand) -> Matched<'a> {
        let bits = whole.ty.resolve(self.modifiers).bits();
        match self.vector_length(operand) {
            Some(length @ (1 | 2 | 4)) if bits >= 8 * length as u16 => {
                let piece = Value {
                    ty: TypeOf::Fixed(Type::untyped(bits / length as u16)),
                    ..*whole
                };
                self.vector(&piece, length, operand)
                    .map_err(|mismatch| mismatch.after(1))
            }
            Some(_) => self
                .expected(operand, "two or four pieces of 8 bits or more")
                .map_err(|mismatch| mismatch.after(1)),
            None => self.expected(operand, "a vector"),
        }
    }

    fn vector_length(&self, operand: &Operand) -> Option<usize> {
        match operand {
            Operand::Vector(elements) => Some(elements.len()),
            _ => self.vector_register(operand).map(|(_, length)| length),
        }
    }

    fn vector_register(&self, operand: &Operand) -> Option<(Type, usize)> {
        match (operand, self.symbol(operand)) {
            (_, Some(Symbol::Variable(it, ..))) if it.space == StateSpace::Reg => {
                Some((it.ty, it.vector?.into()))
            }
            (Operand::Special(register), _) if register.is_vector() => Some((register.ty(), 4)),
            _ => None,
        }
    }

    pub(super) fn vector(&self, value: &Value, length: usize, operand: &'a Operand) -> Matched<'a> {
        let ty = value.ty.resolve(self.modifiers);
        // In a vector, outside the matrix instructions, ptxas takes integers for floats of their size.
        let fits = |held: Type| {
            accepts(value, ty, held)
                || matches!(ty, Type::F32 | Type::F64)
                    && held.is_integer()
                    && held.bits() == ty.bits()
                    && !matches!(value.ty, TypeOf::Fragment(_))
        };
        let wanted = || format!("a vector of {length} `{}`", ty.register_type());
        let elements = match operand {
            Operand::Vector(elements) if elements.len() == length => elements,
            Operand::Special(_) if !value.traits.has(Traits::SPECIAL) => {
                return self.expected(operand, &wanted());
            }
            _ if self
                .vector_register(operand)
                .is_some_and(|(held, n)| n == length && fits(held)) =>
            {
                return Ok(());
            }
            _ => return self.expected(operand, &wanted()),
        };
        let blame = |element, what: &str| {
            self.expected(element, what)
                .map_err(|mismatch: Mismatch<'a>| mismatch.after(1))
        };

        // Neighbours must agree in kind and all registers in size. If all have one type the vector
        // has it too; otherwise it is untyped.
        let (mut first, mut previous, mut is_uniform) = (None::<(Type, &Operand)>, None, true);
        for element in elements {
            let held = match element {
                Operand::Sink if value.traits.has(Traits::SINK) => continue,
                Operand::Immediate(_) if value.traits.has(Traits::OUT) => {
                    return blame(element, "registers");
                }
                Operand::Immediate(constant) => {
                    if constant.integer().is_some() {
                        Type::S32
                    } else {
                        Type::F32
                    }
                }
                _ => {
                    let Some(held) = self.element_type(element) else {
                        return blame(element, "registers or constants");
                    };
                    let (model, _) = *first.get_or_insert((held, element));
                    if size_in_vector(held) != size_in_vector(model) {
                        return blame(element, &format!("registers of one size, here `{model}`"));
                    }
                    is_uniform &= held == model;
                    held
                }
            };
            let agree = |one: Type, other: Type| {
                same_kind(one, other)
                    || [one, other].iter().any(|it| it.kind() == TypeKind::Bits)
                    || [one, other]
                        .iter()
                        .all(|it| it.kind() == TypeKind::Float && *it != Type::F16x2)
            };
            if !value.traits.has(Traits::LOOSE)
                && previous
                    .replace(held)
                    .is_some_and(|previous| !agree(previous, held))
            {
                return blame(element, "elements of one kind");
            }
        }
        let constants = || {
            elements.iter().filter_map(|element| match element {
                Operand::Immediate(constant) => Some((*constant, element)),
                _ => None,
            })
        };
        match (first, constants().next()) {
            (Some((held, element)), constant) => {
                let is_typed =
                    is_uniform && constant.is_none_or(|_| held.kind() == TypeKind::Float);
                let held = if is_typed {
                    held
                } else {
                    Type::untyped(size_in_vector(held))
                };
                if fits(held) {
                    Ok(())
                } else {
                    blame(element, &format!("`{}` elements", ty.register_type()))
                }
            }
            (None, Some(_)) if value.traits.has(Traits::REGISTER) => {
                blame(operand, "at least one register")
            }
            (None, Some(_)) if constants().any(|(constant, _)| takes_constant(ty, constant)) => {
                Ok(())
            }
            (None, Some((_, element))) => {
                blame(element, &format!("`{}` elements", ty.register_type()))
            }
            (None, None) => blame(operand, "at least one register"),
        }
    }

    fn element_type(&self, element: &Operand) -> Option<Type> {
        let special = self
            .special(element)
            .map(|register| Type::untyped(register.ty().bits()));
        self.register(element).or(special)
    }
}

/// ptxas counts a predicate in a vector as 32 bits.
fn size_in_vector(ty: Type) -> u16 {
    if ty == Type::Pred { 32 } else { ty.bits() }
}

fn reads_special(value: &Value, ty: Type, register: SpecialRegister) -> bool {
    use SpecialRegister::{Ctaid, Gridid, Nctaid, Ntid, Tid};
    // These were narrower once, and old code may still read them so.
    let was_narrower = matches!(register, Tid | Ntid | Ctaid | Nctaid | Gridid)
        && ty.bits() < register.ty().bits();
    (takes_integers(ty) || ty == Type::Pred)
        && (accepts(value, ty, register.ty()) || was_narrower && ty != Type::Pred)
}

/// What `value`, whose type is `ty`, may be.
fn wanted(value: &Value, ty: Type) -> String {
    if value.ty == TypeOf::Constant {
        return "an integer constant".into();
    }
    let wider = if value.traits.has(Traits::WIDE) && ty.kind() != TypeKind::Packed {
        " or wider"
    } else {
        ""
    };
    let constant = match ty {
        _ if value.traits.has(Traits::OUT.and(Traits::REGISTER)) => "",
        Type::F32 | Type::F64 => " or a float such as 1.0",
        _ if takes_integers(ty) => " or an integer",
        _ => "",
    };
    format!("a `{}`{wider} register{constant}", ty.register_type())
}
