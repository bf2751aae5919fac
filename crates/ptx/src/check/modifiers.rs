//! Explains why modifiers fit none of an instruction's forms.

use gpuasm_syntax::Diagnostic;

use super::Checker;
use crate::description::{Condition, Fit, Form, Rule, first_in};
use crate::ir::{Instruction, Modifier, Opcode, Type};
use crate::names::alternatives;
use crate::parse::InstructionSpans;

fn quoted(modifiers: &[Modifier]) -> String {
    alternatives(modifiers.iter().map(|modifier| format!("`{modifier}`")))
}

fn syntax(opcode: Opcode, form: &Form) -> String {
    form.slots
        .iter()
        .fold(opcode.to_string(), |text, slot| text + &slot.to_string())
}

impl Checker<'_> {
    pub(super) fn illegal_modifiers(&self, instruction: &Instruction) -> Diagnostic {
        let Instruction {
            opcode,
            ref modifiers,
            ..
        } = *instruction;
        let mnemonic = InstructionSpans::find(self.text, instruction.position).mnemonic;
        let span_of = |position: usize| {
            mnemonic
                .rsplit('.')
                .nth(modifiers.len() - 1 - position)
                .unwrap_or(mnemonic)
        };
        // The types say best which form was meant.
        let distance = |fit: &Fit| {
            let missing = fit.missing.iter().map(|slot| slot.choices[0]);
            let wrong = fit
                .unplaced
                .iter()
                .map(|&position| modifiers[position])
                .chain(missing);
            wrong
                .map(|modifier| if modifier.as_type().is_some() { 3 } else { 1 })
                .sum::<usize>()
        };
        let fits = opcode
            .forms()
            .iter()
            .map(|form| (form, form.fit(modifiers)));
        let Some((form, fit)) = fits.min_by_key(|(_, fit)| distance(fit)) else {
            return Diagnostic::error(mnemonic, "this instruction has no form");
        };
        if let Some(error) = self.incomplete_name(instruction, mnemonic) {
            return error;
        }
        let error = match (fit.unplaced.first(), fit.missing.first()) {
            (Some(&position), _) => Diagnostic::error(
                span_of(position),
                unplaced(instruction, form, &fit, position),
            ),
            (None, Some(slot)) => Diagnostic::error(
                mnemonic,
                format!(
                    "`{}` needs {}",
                    instruction.mnemonic(),
                    quoted(slot.choices)
                ),
            ),
            (None, None) => {
                let rule = form.broken_rule(&fit.placed, self.module.version, self.module.target);
                return Diagnostic::error(
                    mnemonic,
                    rule.map(|rule| broken(instruction, rule))
                        .unwrap_or_default(),
                );
            }
        };
        error.with_help(
            self.untyped_spelling(instruction)
                .unwrap_or(format!("the nearest form is `{}`", syntax(opcode, form))),
        )
    }

    /// The error for `mul.u32` and `mul.u32.lo`, whose name lacks a word.
    fn incomplete_name(&self, instruction: &Instruction, mnemonic: &str) -> Option<Diagnostic> {
        let Instruction {
            opcode,
            ref modifiers,
            ..
        } = *instruction;
        let fits = |other: Opcode, modifiers: &[Modifier]| {
            other
                .forms()
                .iter()
                .any(|form| form.fit(modifiers).is_exact())
        };
        if fits(opcode, modifiers) {
            return None;
        }
        if let Some(longer) = modifiers
            .iter()
            .find_map(|modifier| opcode.extended_by(modifier.name()))
        {
            return Some(Diagnostic::error(
                mnemonic,
                format!("the words of `{longer}` must stand together"),
            ));
        }
        let prefix = format!("{opcode}.");
        let longer = Opcode::ALL
            .iter()
            .filter(|other| other.name().starts_with(&prefix) && fits(**other, modifiers));
        let longer: Vec<String> = longer.map(|other| format!("`{other}`")).collect();
        let message = format!(
            "`{}` is incomplete: it must start with {}",
            instruction.mnemonic(),
            alternatives(&longer)
        );
        (longer.len() > 1).then(|| Diagnostic::error(mnemonic, message))
    }

    /// Advice for `ld.f16` and its like, which are written with the untyped type of their size.
    fn untyped_spelling(&self, instruction: &Instruction) -> Option<String> {
        let mut untyped = instruction.clone();
        for modifier in &mut untyped.modifiers {
            *modifier = modifier
                .as_type()
                .map_or(*modifier, |ty| Type::untyped(ty.bits()).into());
        }
        let fits = |form: &Form| form.fit(&untyped.modifiers).is_exact();
        untyped
            .opcode
            .forms()
            .iter()
            .any(fits)
            .then(|| format!("use the untyped `{}`", untyped.mnemonic()))
    }
}

fn unplaced(instruction: &Instruction, form: &Form, fit: &Fit, position: usize) -> String {
    let (earlier, modifier) = (
        &instruction.modifiers[..position],
        instruction.modifiers[position],
    );
    let is_type = |modifier: Modifier| modifier.as_type().is_some();
    if let Some(slot) = fit
        .missing
        .iter()
        .find(|slot| is_type(slot.choices[0]) == is_type(modifier))
    {
        return format!("expected {} in place of `{modifier}`", quoted(slot.choices));
    }
    let slots = form
        .slots
        .iter()
        .filter(|slot| slot.choices.contains(&modifier));
    match slots
        .filter_map(|slot| first_in(earlier, slot.choices))
        .next()
    {
        Some(rival) if rival == modifier => format!("`{modifier}` is written once too often"),
        Some(rival) => format!("`{modifier}` cannot be combined with `{rival}`"),
        None => {
            let mut rest = instruction.clone();
            rest.modifiers.remove(position);
            format!("`{modifier}` is not allowed on `{}`", rest.mnemonic())
        }
    }
}

fn broken(instruction: &Instruction, rule: &Rule) -> String {
    let present = |set: &[Modifier]| {
        first_in(&instruction.modifiers, set).map(|modifier| format!("`{modifier}`"))
    };
    let subject = match rule.condition {
        Condition::With(sets @ [_, ..]) => sets
            .iter()
            .filter_map(|set| present(set))
            .collect::<Vec<_>>()
            .join(" with "),
        Condition::With(_) => format!("`{}`", instruction.opcode),
        Condition::Types(_) => {
            let types: String = crate::description::types(&instruction.modifiers)
                .map(|ty| ty.to_string())
                .collect();
            format!("`{}{types}`", instruction.opcode)
        }
        Condition::From(version, target) if target.sm() > 13 => {
            format!(
                "from version {version} and {target} on, `{}`",
                instruction.opcode
            )
        }
        Condition::From(version, _) => {
            format!("from version {version} on, `{}`", instruction.opcode)
        }
    };
    match present(rule.set) {
        Some(excluded) => format!("{subject} cannot be combined with {excluded}"),
        None => format!("{subject} needs {}", quoted(rule.set)),
    }
}
