//! One instruction: its guard, names, form and availability.

use std::rc::Rc;

use gpuasm_syntax::{Diagnostic, Result};

use super::operands::{Mismatch, OperandChecker};
use super::{Checker, Symbol};
use crate::description::{Feature, Form, Gate, Shape, TargetSet, first_in};
use crate::ir::{
    DirectiveKind, Instruction, Modifier, Modifiers, Opcode, Operand, SpecialRegister, StateSpace,
    Type,
};
use crate::parse::{InstructionSpans, is_word_byte};

/// What depends only on an instruction's opcode and modifiers.
pub(super) struct Candidates {
    /// The forms that the modifiers fit, each with those of them that count.
    forms: Vec<(&'static Form, Modifiers)>,
    /// The opcode's gates that this module does not pass.
    closed: Vec<&'static Gate>,
}

impl<'a> Checker<'a> {
    pub(super) fn instruction(&mut self, instruction: &'a Instruction) -> Result<()> {
        let candidates = self.candidates(instruction)?;
        let spans = || InstructionSpans::find(self.text, instruction.position);
        if let Some(guard) = &instruction.guard {
            match self.scopes.get(&guard.predicate) {
                Some(Symbol::Variable(declaration, ..)) if declaration.ty == Type::Pred => {}
                None if guard.predicate == SpecialRegister::IsExplicitCluster.name() => {}
                None => return Err(self.undeclared(spans().guard, &guard.predicate, "predicate")),
                Some(_) => {
                    let message = format!("`{}` is not a `.pred` register", guard.predicate);
                    return Err(Diagnostic::error(spans().guard, message));
                }
            }
        }
        let modifiers = self.matching_form(instruction, &candidates)?;
        let applying = candidates
            .closed
            .iter()
            .copied()
            .filter(|gate| gate.applies(modifiers, &instruction.operands));
        if let Some(message) =
            self.closed_gates(applying.clone(), || subject(instruction, applying))
        {
            return Err(Diagnostic::error(spans().mnemonic, message));
        }
        self.each_part(instruction, Self::is_readable)?;
        self.one_cta_group(instruction)
    }

    /// Finds a form that takes the operands, and returns the modifiers that count in it.
    fn matching_form<'c>(
        &self,
        instruction: &'a Instruction,
        candidates: &'c Candidates,
    ) -> Result<&'c [Modifier]> {
        let mut closest = None;
        for (form, modifiers) in &candidates.forms {
            let checker = OperandChecker {
                checker: self,
                instruction,
                modifiers,
            };
            let result = match form.operands {
                [only] if matches!(only.shapes, [Shape::Call]) => checker.call(),
                forms => checker
                    .list(forms, &instruction.operands, None)
                    .or_else(|mismatch| checker.past_sampler(forms).ok_or(mismatch)),
            };
            match result {
                Ok(()) => return Ok(modifiers),
                Err(mismatch) => closest = Some(mismatch.closer(closest)),
            }
        }
        // A name that is not declared is the real cause, whatever it then failed to match.
        self.each_part(instruction, Self::is_declared)?;
        Err(self.mismatch(
            instruction,
            closest.unwrap_or(Mismatch::new(None, "no form has these modifiers")),
        ))
    }

    fn candidates(&mut self, instruction: &'a Instruction) -> Result<Rc<Candidates>> {
        let Instruction {
            opcode,
            ref modifiers,
            ..
        } = *instruction;
        let spelling = (opcode, Modifiers::from_slice(modifiers));
        if let Some(known) = self.mnemonics.get(&spelling) {
            return Ok(known.clone());
        }
        let (version, target) = (self.module.version, self.module.target);
        let fitted = |form: &'static Form| {
            let fit = form.fit(modifiers);
            (fit.is_exact() && form.broken_rule(&fit.placed, version, target).is_none())
                .then_some((form, fit.placed))
        };
        let forms: Vec<_> = opcode.forms().iter().filter_map(fitted).collect();
        if forms.is_empty() {
            return Err(self.illegal_modifiers(instruction));
        }
        let closed = opcode
            .gates()
            .iter()
            .filter(|gate| self.is_closed(gate))
            .collect();
        let candidates = Rc::new(Candidates { forms, closed });
        self.mnemonics.insert(spelling, candidates.clone());
        Ok(candidates)
    }

    fn is_closed(&self, gate: &Gate) -> bool {
        // A version too old for the target has been reported once, at the top.
        let version = self.module.version.max(self.module.target.first_version());
        gate.first_version(self.module.target)
            .is_none_or(|first| first > version)
    }

    /// What `gates`, which are all closed, ask for together.
    fn closed_gates<'g>(
        &self,
        gates: impl Iterator<Item = &'g Gate>,
        what: impl FnOnce() -> String,
    ) -> Option<String> {
        let needs = gates.map(|gate| (gate.first_version(self.module.target), gate.targets()));
        let (first, targets) = needs.reduce(|(one, these), (other, those)| {
            (
                one.zip(other).map(|(one, other)| one.max(other)),
                TargetSet::intersection(these, those),
            )
        })?;
        self.unavailable(&what(), first, targets)
    }

    /// Runs `check` on every operand and all inside it.
    fn each_part(
        &self,
        instruction: &'a Instruction,
        check: impl Fn(&Self, &'a Instruction, &'a Operand) -> Result<()> + Copy,
    ) -> Result<()> {
        fn visit<'a>(
            operands: &'a [Operand],
            check: &impl Fn(&'a Operand) -> Result<()>,
        ) -> Result<()> {
            operands
                .iter()
                .try_for_each(|operand| check(operand).and_then(|()| visit(operand.parts(), check)))
        }
        visit(&instruction.operands, &|operand| {
            check(self, instruction, operand)
        })
    }

    fn is_declared(&self, instruction: &'a Instruction, operand: &'a Operand) -> Result<()> {
        let Some(name) = operand
            .name()
            .filter(|name| self.scopes.get(name).is_none())
        else {
            return Ok(());
        };
        let kind = match (instruction.opcode, operand) {
            (Opcode::Bra, _) => "label",
            (_, Operand::Register(_)) => "register",
            _ => "the name",
        };
        Err(self.undeclared(self.span(instruction, operand), name, kind))
    }

    /// Checks that the module and function have a special register.
    fn is_readable(&self, instruction: &'a Instruction, operand: &'a Operand) -> Result<()> {
        let Operand::Special(register) = *operand else {
            return Ok(());
        };
        let closed = register.gates().iter().filter(|gate| self.is_closed(gate));
        let message = self
            .closed_gates(closed, || format!("`{register}`"))
            .or_else(|| {
                let kernel = self.function.filter(|function| function.is_entry)?;
                let mut directives = kernel.signature.directives.iter();
                let reads = matches!(
                    register,
                    SpecialRegister::Perctamemoryoffset | SpecialRegister::Perctamemorysize
                );
                (reads && !directives.any(|it| it.kind == DirectiveKind::Minperctamemory))
                    .then(|| format!("`{register}` needs `.minperctamemory` on the kernel"))
            });
        message.map_or(Ok(()), |message| {
            Err(Diagnostic::error(self.span(instruction, operand), message))
        })
    }

    fn one_cta_group(&mut self, instruction: &Instruction) -> Result<()> {
        let group = first_in(
            &instruction.modifiers,
            &[Modifier::CtaGroup1, Modifier::CtaGroup2],
        );
        let Some(group) = group.filter(|_| instruction.opcode.name().starts_with("tcgen05")) else {
            return Ok(());
        };
        match *self.cta_group.get_or_insert(group) {
            first if first == group => Ok(()),
            first => Err(Diagnostic::error(
                InstructionSpans::find(self.text, instruction.position).mnemonic,
                format!("`{group}` cannot be used in a function that has used `{first}`"),
            )),
        }
    }

    fn mismatch(&self, instruction: &Instruction, mismatch: Mismatch) -> Diagnostic {
        let Some(operand) = mismatch.operand else {
            return Diagnostic::error(
                InstructionSpans::find(self.text, instruction.position).mnemonic,
                mismatch.message,
            );
        };
        let error = Diagnostic::error(self.span(instruction, operand), mismatch.message);
        match operand.name().and_then(|name| self.scopes.get(name)) {
            Some(Symbol::Variable(declaration, variable, _)) => {
                let space = Some(declaration.space).filter(|space| *space != StateSpace::Reg);
                let space = space.map(|space| format!("{space} ")).unwrap_or_default();
                error.with_label(
                    self.token(variable.position),
                    format!("declared here as `{space}{}`", declaration.ty),
                )
            }
            _ => error,
        }
    }

    /// The text of `part`, which lies somewhere in the operands of `instruction`.
    fn span(&self, instruction: &Instruction, part: &Operand) -> &'a str {
        fn holds(whole: &Operand, part: &Operand) -> bool {
            std::ptr::eq(whole, part) || whole.parts().iter().any(|inner| holds(inner, part))
        }
        let spans = InstructionSpans::find(self.text, instruction.position);
        let mut operands = instruction.operands.iter().zip(spans.operands);
        let Some((_, whole)) = operands.find(|(whole, _)| holds(whole, part)) else {
            return spans.mnemonic;
        };
        let printed = part.to_string();
        let is_whole_word = |(start, found): &(usize, &str)| {
            !whole
                .as_bytes()
                .get(start + found.len())
                .copied()
                .is_some_and(is_word_byte)
        };
        whole
            .match_indices(&printed)
            .find(is_whole_word)
            .map_or(whole, |(_, found)| found)
    }
}

/// The instruction, with what about its operands a closed gate objects to.
fn subject(instruction: &Instruction, closed: impl Iterator<Item = &'static Gate>) -> String {
    let detail = closed
        .flat_map(|gate| gate.features)
        .find_map(|feature| match feature {
            Feature::Operands(count) => Some(format!(" with {count} operands")),
            Feature::Sink => Some(" with `_` as its result".into()),
            Feature::Pair => Some(" with a second result".into()),
            _ => None,
        });
    format!("`{}`{}", instruction.mnemonic(), detail.unwrap_or_default())
}
