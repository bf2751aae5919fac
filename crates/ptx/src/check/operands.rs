//! Matches operands to the shapes of a form.

use super::{Checker, Symbol};
use crate::description::{Factor, OperandForm, Shape, Traits, Value};
use crate::ir::{Instruction, Modifier, Opcode, Operand, StateSpace, Type};
use crate::names::alternatives;

/// Why operands do not match a form.
pub(super) struct Mismatch<'a> {
    /// The part at fault; `None` for the instruction as a whole.
    pub operand: Option<&'a Operand>,
    pub message: String,
    /// How far the match got. Of several forms, the one that got furthest is reported.
    progress: usize,
}

pub(super) type Matched<'a, T = ()> = Result<T, Mismatch<'a>>;

impl<'a> Mismatch<'a> {
    pub fn new(operand: impl Into<Option<&'a Operand>>, message: impl Into<String>) -> Self {
        Self {
            operand: operand.into(),
            message: message.into(),
            progress: 0,
        }
    }

    /// Marks this as found after `steps` things did match.
    pub fn after(mut self, steps: usize) -> Self {
        self.progress += steps;
        self
    }

    /// Whichever got further; `earlier` if they are level.
    pub fn closer(self, earlier: Option<Self>) -> Self {
        earlier
            .filter(|earlier| earlier.progress >= self.progress)
            .unwrap_or(self)
    }
}

/// What one matching operand counts for in a mismatch's progress: more than anything inside it.
const OPERAND: usize = 1 << 8;

pub(super) struct OperandChecker<'c, 'a> {
    pub checker: &'c Checker<'a>,
    pub instruction: &'a Instruction,
    /// Those of its modifiers that count in the form.
    pub modifiers: &'c [Modifier],
}

impl<'a> OperandChecker<'_, 'a> {
    pub(super) fn symbol(&self, operand: &Operand) -> Option<Symbol<'a>> {
        self.checker.scopes.get(operand.name()?)
    }

    /// Whether `operand` is a register, variable or constant of any type.
    pub(super) fn is_any_value(&self, operand: &Operand) -> bool {
        match operand {
            Operand::Not(inner) => self.is_any_value(inner),
            Operand::Immediate(_) => true,
            _ => {
                matches!(self.symbol(operand), Some(Symbol::Variable(..)))
                    || self.special(operand).is_some()
            }
        }
    }

    pub(super) fn expected<T>(&self, operand: &'a Operand, what: &str) -> Matched<'a, T> {
        let message = format!(
            "`{}` takes {what} here, not {}",
            self.instruction.mnemonic(),
            self.describe(operand)
        );
        Err(Mismatch::new(operand, message))
    }

    fn describe(&self, operand: &Operand) -> String {
        match (operand, self.symbol(operand)) {
            (_, Some(Symbol::Variable(declaration, ..))) => {
                match (declaration.space, declaration.vector) {
                    (StateSpace::Reg, None) => {
                        format!("the `{}` register `{operand}`", declaration.ty)
                    }
                    (StateSpace::Reg, Some(n)) => {
                        format!("the `.v{n} {}` register `{operand}`", declaration.ty)
                    }
                    (space, _) => format!("the `{space}` variable `{operand}`"),
                }
            }
            (_, Some(Symbol::Function(_))) => format!("the function `{operand}`"),
            (_, Some(_)) => format!("the label `{operand}`"),
            (Operand::Immediate(value), _) if value.integer().is_some() => {
                format!("the integer {value}")
            }
            (Operand::Immediate(value), _) => format!("the float {value}"),
            (Operand::Vector(parts), _) => format!("a vector of {}", parts.len()),
            _ => format!("`{operand}`"),
        }
    }

    /// Matches the operands of the instruction, or those inside `tuple`.
    pub(super) fn list(
        &self,
        forms: &[OperandForm],
        operands: &'a [Operand],
        tuple: Option<&'a Operand>,
    ) -> Matched<'a> {
        let forms = forms.iter().filter(|form| form.exists(self.modifiers));
        let (most, optional) = forms.clone().fold((0, 0), |(all, optional), form| {
            (all + 1, optional + usize::from(form.optional))
        });
        let mut closest = None;
        // Each bit of `omitted` leaves out one optional operand.
        for omitted in (0..1_u32 << optional)
            .filter(|omitted| most - omitted.count_ones() as usize == operands.len())
        {
            let mut bits = (0..).map(|bit| omitted >> bit & 1 != 0);
            let written = forms
                .clone()
                .filter(|form| !form.optional || bits.next() == Some(false));
            let result = written
                .zip(operands)
                .zip(1..)
                .try_for_each(|((form, operand), step)| {
                    self.any_of(form.shapes, operand).map_err(|mismatch| {
                        mismatch.after(if tuple.is_some() {
                            step
                        } else {
                            step * OPERAND
                        })
                    })
                });
            match result {
                Ok(()) => return Ok(()),
                Err(mismatch) => closest = Some(mismatch.closer(closest)),
            }
        }
        Err(closest.unwrap_or_else(|| {
            let (counts, given) = (alternatives(most - optional..=most), operands.len());
            let noun = match (tuple, most) {
                (Some(_), _) => "parts in these brackets",
                (None, 1) => "operand",
                (None, _) => "operands",
            };
            Mismatch::new(
                tuple,
                format!(
                    "`{}` takes {counts} {noun}, not {given}",
                    self.instruction.mnemonic()
                ),
            )
        }))
    }

    /// In a texture's `[handle, x]`, ptxas takes a 64-bit `x` for a sampler if there is an operand
    /// too many, and then reads the coordinates from after the brackets.
    pub(super) fn past_sampler(&self, forms: &[OperandForm]) -> Option<()> {
        let (_, operands) = self.instruction.operands.split_last()?;
        let [Shape::Tuple([_, sampler, ..])] = forms.get(1)?.shapes else {
            return None;
        };
        let ([Shape::Handle(_)], [_, second]) = (sampler.shapes, operands.get(1)?.parts()) else {
            return None;
        };
        self.any_of(sampler.shapes, second).ok()?;
        self.list(forms, operands, None).ok()
    }

    fn any_of(&self, shapes: &[Shape], operand: &'a Operand) -> Matched<'a> {
        let mut closest = None;
        for shape in shapes {
            match self.shape(shape, operand) {
                Ok(()) => return Ok(()),
                Err(mismatch) => closest = Some(mismatch.closer(closest)),
            }
        }
        closest.map_or(Ok(()), Err)
    }

    fn shape(&self, shape: &Shape, operand: &'a Operand) -> Matched<'a> {
        let modifiers = self.modifiers;
        match (shape, operand, self.symbol_unless_value(shape, operand)) {
            (Shape::Scalar(value), ..) => self.scalar(value, self.first_of_pair(value, operand)?),
            (Shape::Vector(value, _), Operand::Vector(only), _)
                if value.traits.has(Traits::SINK) && only[..] == [Operand::Sink] =>
            {
                Ok(())
            }
            (Shape::Vectorized(value), Operand::Sink, _)
                if value.traits.has(Traits::SINK) && self.instruction.opcode == Opcode::Atom =>
            {
                Ok(())
            }
            (Shape::Vector(value, length), ..) => {
                self.vector(value, length.resolve(modifiers), operand)
            }
            (Shape::Vectorized(value), ..) => match (
                Factor::VECTOR.resolve(modifiers),
                self.first_of_pair(value, operand)?,
            ) {
                (length, operand @ Operand::Vector(_)) | (length @ 2.., operand) => {
                    self.vector(value, length, operand)
                }
                (_, operand @ Operand::Sink) => self.expected(operand, "a register"),
                (_, operand) => self.scalar(value, operand),
            },
            (Shape::Pack(whole), ..) => self.pack(whole, operand),
            (Shape::Address(space, traits), ..) => self.address(*space, *traits, operand),
            (Shape::Tuple(forms), Operand::Tuple(parts), _) => {
                self.list(forms, parts, Some(operand))
            }
            (Shape::Tuple(forms), Operand::Address(_, None | Some(0)), _) => {
                self.list(forms, operand.parts(), Some(operand))
            }
            (Shape::Tuple(_), ..) => self.expected(operand, "operands in square brackets"),
            (Shape::Handle(ty), _, Some(Symbol::Variable(declaration, ..)))
                if declaration.ty == *ty =>
            {
                Ok(())
            }
            (Shape::Handle(ty), ..) => match self.register(operand) {
                Some(held) if super::values::holds(held, Type::U64) => Ok(()),
                _ => self.expected(operand, &format!("a `{ty}` or a 64-bit register")),
            },
            (Shape::Sink, Operand::Sink, _)
            | (Shape::Label, _, Some(Symbol::Label(_)))
            | (Shape::BranchTable, _, Some(Symbol::BranchTargets(_))) => Ok(()),
            (Shape::Sink, ..) => self.expected(operand, "`_`"),
            (Shape::Label, ..) => self.expected(operand, "a label"),
            (Shape::BranchTable | Shape::Call, ..) => {
                self.expected(operand, "the name of a `.branchtargets` list")
            }
        }
    }

    /// Spares the lookup for shapes that do their own.
    fn symbol_unless_value(&self, shape: &Shape, operand: &Operand) -> Option<Symbol<'a>> {
        matches!(shape, Shape::Handle(_) | Shape::Label | Shape::BranchTable)
            .then(|| self.symbol(operand))
            .flatten()
    }

    /// Checks the `|predicate` after a result, and returns the result.
    fn first_of_pair(&self, value: &Value, operand: &'a Operand) -> Matched<'a, &'a Operand> {
        match operand {
            Operand::Pair(parts) if value.traits.has(Traits::PAIR.and(Traits::PAIRED)) => {
                match &**parts {
                    [Operand::Sink, Operand::Sink] => {
                        self.expected(operand, "at least one register")
                    }
                    [first, second] if self.register(second) == Some(Type::Pred) => Ok(first),
                    [first, Operand::Sink] if !value.traits.has(Traits::PAIRED) => Ok(first),
                    [_, second] => self.expected(second, "a `.pred` register"),
                }
            }
            _ if value.traits.has(Traits::PAIRED) => {
                self.expected(operand, "two results, as in `d|p`")
            }
            _ => Ok(operand),
        }
    }
}
