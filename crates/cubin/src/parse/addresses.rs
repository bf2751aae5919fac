//! Operands that are addresses: they become references to labels, or relocations.

use gpuasm_sass::NumberKind;
use gpuasm_syntax::{Diagnostic, Result, Scope, Value};

use super::body::Body;
use crate::format::relocation::{self, Half};
use crate::forms::Relative;
use crate::{Addend, Label, Line, Relocation, Space, SymbolRef, trace};

/// Stands for an address that is filled in later. It fits every field that can hold one, and shows
/// which field that is.
pub const PLACEHOLDER: i64 = 0x7ab0;

/// An operand whose meaning is settled once the instruction is known.
pub enum Pending<'t> {
    /// An address in this function, with the offset that the parser was given.
    Code(Value<'t>, i64),
    /// The offset of a parameter or a constant, which needs a constant bank around it.
    InBank,
    /// The address of a symbol, or one half of it.
    Symbol {
        name: Vec<u8>,
        addend: i64,
        half: Option<Half>,
    },
    /// One half of the address of a label of this function.
    CodeHalf(Value<'t>, Half),
}

/// Ties the operand `text` of `line` to its label, or returns its relocation.
pub fn settle(
    body: &mut Body,
    line: &mut Line,
    text: &str,
    pending: Pending,
    undefined: Option<Diagnostic>,
    scope: Scope,
) -> Result<Option<Relocation>> {
    let instruction = line.instruction;
    let branch = Relative::of(&instruction);
    let holding = |value| {
        let number = instruction
            .numbers()
            .filter(|number| number.value == value && number.kind != NumberKind::Float)
            .last();
        number.ok_or_else(|| Diagnostic::error(text, "an address cannot stand here"))
    };
    let (name, addend, half) = match pending {
        Pending::InBank
            if instruction
                .numbers()
                .any(|number| number.kind == NumberKind::Bank) =>
        {
            return Ok(None);
        }
        Pending::InBank => {
            let help = format!(
                "write `c[BANK][{text}]` for what is stored there, or `offset({text})` for where that is"
            );
            return Err(
                Diagnostic::error(text, "this is a place in a constant bank").with_help(help),
            );
        }
        Pending::Code(value, offset) => {
            match body.label(value, scope, text) {
                Ok(label) => match branch {
                    Some(branch) => point(line, branch, label, offset - i64::from(body.offset)),
                    None => line.reference = Some((holding(offset)?.id, label)),
                },
                Err(_) if body.globals.raw && branch.is_none_or(|branch| branch.origin == 0) => {}
                Err(error) => return Err(error),
            }
            return Ok(None);
        }
        Pending::CodeHalf(value, half) => (
            body.draft.function.name.clone(),
            Some(Addend::Label(body.label(value, scope, text)?)),
            Some(half),
        ),
        Pending::Symbol { name, addend, half } => {
            (name, (addend != 0).then_some(Addend::Number(addend)), half)
        }
    };
    if let Some(branch) = branch {
        if name != body.draft.function.name || addend.is_some() || half.is_some() {
            return Err(undefined.unwrap_or_else(|| {
                Diagnostic::error(text, "a relative branch cannot leave its function").with_help(
                    match body.draft.target.sm() {
                        ..70 => "call another function with JCAL",
                        _ => "call another function with CALL.ABS",
                    },
                )
            }));
        }
        point(line, branch, Label::START, -i64::from(body.offset));
        return Ok(None);
    }
    let is_call = trace::takes_function(&instruction);
    // A function of the file that is being patched need not be in the source.
    if let Some(error) = undefined.filter(|_| !is_call) {
        return Err(error);
    }
    let space = body.globals.space(&name);
    // The instruction parser itself adds the 8 of `table+8` to a constant.
    let in_bank = trace::number(&instruction, NumberKind::ConstantOffset)
        .filter(|_| space == Some(Space::Constant) && addend.is_none());
    let number = holding(PLACEHOLDER).or_else(|error| in_bank.ok_or(error))?;
    let addend = addend
        .or((number.value != PLACEHOLDER).then_some(Addend::Number(number.value - PLACEHOLDER)));
    let instruction = instruction
        .with_number(number.id, PLACEHOLDER)
        .unwrap_or(instruction);
    let cleared = instruction.with_number(number.id, 0);
    let kind = match (half, space) {
        (None, _) if is_call => Some(relocation::call(body.draft.target.sm())),
        (Some(_), Some(Space::Constant | Space::Shared)) => None,
        (None, Some(Space::Global | Space::Code)) if body.globals.address_bits > 32 => {
            return Err(
                Diagnostic::error(text, "this address has 64 bits").with_help(format!(
                    "move `32@lo({text})` and `32@hi({text})` into a pair of registers"
                )),
            );
        }
        _ => relocation::for_operand(&instruction, number, half),
    };
    let kind = kind.ok_or_else(|| {
        Diagnostic::error(text, "no relocation can put this address into this operand")
    })?;
    line.instruction = cleared.unwrap_or(instruction);
    // The linker puts in the bank as well.
    if let Some(bank) = instruction
        .numbers()
        .find(|bank| bank.kind == NumberKind::Bank && number.kind == NumberKind::ConstantOffset)
    {
        line.instruction = line
            .instruction
            .with_number(bank.id, 0)
            .unwrap_or(line.instruction);
    }
    Ok(Some(Relocation {
        kind,
        offset: 0,
        symbol: SymbolRef::Name(name),
        addend,
    }))
}

/// Makes the relative `number` of `line` refer to `label`, which is `distance` bytes away.
fn point(line: &mut Line, number: Relative, label: Label, distance: i64) {
    line.reference = Some((number.id, label));
    let pointed = number.pointed(line.instruction, distance);
    // Keeps the form, and so the meaning of the id, where a zero would be left out of the text.
    line.instruction = pointed
        .filter(|pointed| pointed.form() == line.instruction.form())
        .unwrap_or(line.instruction);
}
