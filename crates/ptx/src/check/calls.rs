//! The operands of `call`, against the signature of what it calls.

use super::operands::{Matched, Mismatch, OperandChecker};
use super::values::{holds, takes_constant};
use super::{Role, Symbol};
use crate::ir::{Declaration, Operand, Signature, StateSpace, Type, TypeKind};

impl<'a> OperandChecker<'_, 'a> {
    pub(super) fn call(&self) -> Matched<'a> {
        let list = |operands: &'a [Operand]| match operands {
            [Operand::List(items), rest @ ..] => (&items[..], rest),
            _ => (&[][..], operands),
        };
        let (results, rest) = list(&self.instruction.operands);
        let usage = || {
            Mismatch::new(
                None,
                "a call is written `call (results), function, (arguments);`",
            )
        };
        let (callee, rest) = rest.split_first().ok_or_else(usage)?;
        let (arguments, rest) = list(rest);
        let signature = match (self.symbol(callee), rest) {
            (Some(Symbol::Function(function)), []) if !function.is_entry => {
                Some(&function.signature)
            }
            (Some(Symbol::Function(_)), []) => {
                return Err(Mismatch::new(callee, "a kernel cannot be called"));
            }
            _ if !self
                .register(callee)
                .is_some_and(|held| holds(held, Type::U64) || holds(held, Type::U32)) =>
            {
                return if rest.is_empty() {
                    self.expected(callee, "a function")
                } else {
                    Err(usage())
                };
            }
            (_, [targets]) => self.indirect_signature(targets)?,
            _ => {
                let message = "a call through a register ends with a `.callprototype` or `.calltargets` label";
                return Err(Mismatch::new(callee, message));
            }
        };
        let Some(Signature {
            results: returned,
            parameters,
            ..
        }) = signature
        else {
            return match results
                .iter()
                .chain(arguments)
                .find(|it| it.name().is_some() && self.symbol(it).is_none())
            {
                Some(undeclared) => self.expected(undeclared, "a variable"),
                None => Ok(()),
            };
        };
        // A last parameter that is an array with no length may be left out.
        let is_open = |parameter: &Declaration| {
            parameter
                .variables
                .iter()
                .any(|it| it.dimensions.contains(&None))
        };
        let omitted = usize::from(
            arguments.len() < parameters.len() && parameters.last().is_some_and(is_open),
        );
        let parameters = &parameters[..parameters.len() - omitted];
        for (noun, formal, actual) in [
            ("results", &returned[..], results),
            ("arguments", parameters, arguments),
        ] {
            if formal.len() != actual.len() {
                let message = format!(
                    "the number of {noun} is {}, but the function has {}",
                    actual.len(),
                    formal.len()
                );
                return Err(Mismatch::new(callee, message));
            }
            formal.iter().zip(actual).try_for_each(|(formal, actual)| {
                self.argument(formal, actual, noun == "results")
            })?;
        }
        Ok(())
    }

    /// The signature that an indirect call names; `None` for a table of functions in memory.
    fn indirect_signature(&self, targets: &'a Operand) -> Matched<'a, Option<&'a Signature>> {
        match self.symbol(targets) {
            Some(Symbol::CallPrototype(_, signature)) => Ok(Some(signature)),
            Some(Symbol::CallTargets(position, [first, ..])) => Ok(self
                .checker
                .function_named(first, position)
                .ok()
                .map(|function| &function.signature)),
            Some(Symbol::Variable(_, table, _)) if table.initializer.is_some() => Ok(None),
            _ => self.expected(
                targets,
                "a `.callprototype`, `.calltargets` or table of functions",
            ),
        }
    }

    fn argument(&self, formal: &Declaration, actual: &'a Operand, is_result: bool) -> Matched<'a> {
        let dimensions = formal
            .variables
            .first()
            .map_or(&[][..], |variable| &variable.dimensions);
        let matches = match (actual, self.symbol(actual)) {
            (Operand::Sink, _) => is_result,
            (Operand::Immediate(value), _) => {
                // ptxas lets a float stand where a result is dropped.
                (!is_result || value.integer().is_none())
                    && dimensions.is_empty()
                    && (takes_constant(formal.ty, *value) || formal.ty.kind() == TypeKind::Bits)
            }
            (_, Some(Symbol::Variable(given, _, role)))
                if given.space == StateSpace::Param && role != Role::Local =>
            {
                return Err(Mismatch::new(
                    actual,
                    "a function's own `.param` cannot be passed on: copy it to a new one",
                ));
            }
            (_, Some(Symbol::Variable(given, variable, _))) => {
                let same_size = formal
                    .variables
                    .iter()
                    .all(|it| formal.size_of(it) == given.size_of(variable));
                matches!(given.space, StateSpace::Reg | StateSpace::Param)
                    && holds(given.ty, formal.ty)
                    && given.alignment() == formal.alignment()
                    && dimensions.is_empty() == variable.dimensions.is_empty()
                    && (same_size || dimensions.contains(&None))
            }
            _ => false,
        };
        if matches {
            Ok(())
        } else {
            self.expected(actual, &format!("something like `{formal}`"))
        }
    }
}
