//! Operations and operands from the vendor's spelling, for callers that choose them at run time.

use std::str::FromStr;

use gpuasm_sass::build::{Keyword, Mnemonic, Modifier, keyword};
use gpuasm_sass::syntax::{self, Statement, Value, parse_line};
use gpuasm_sass::{File, Register};

use super::{
    Address, Barrier, Bits, BuildError, Decorate, Operand, Operate, Operation, Pred, Reg, UPred,
    UReg, at,
};

/// Reads `line` with the assembler's own parser, and has `convert` make something of it.
fn read<T>(
    text: &str,
    line: &str,
    convert: impl FnOnce(&Statement) -> Result<T, String>,
) -> Result<T, BuildError> {
    let converted = match parse_line(line).as_deref() {
        Ok([one]) if one.trailer.is_empty() && one.labels.is_empty() => convert(one),
        Ok(_) => Err("there is more here than was asked for".into()),
        Err(error) => Err(error.message.clone()),
    };
    converted.map_err(|message| BuildError::new(text, message))
}

fn modifier(name: &str) -> Result<Modifier, String> {
    Modifier::named(name).ok_or_else(|| format!("no target has the modifier `.{name}`"))
}

fn word(name: &str) -> Result<Keyword, String> {
    Keyword::named(name).ok_or_else(|| format!("`{name}` is no register or keyword of any target"))
}

fn fixed(Register { file, index }: Register) -> Operand {
    match file {
        File::General => Reg::fixed(index).into(),
        File::Uniform => UReg::fixed(index).into(),
        File::Predicate => Pred::fixed(index).into(),
        File::UniformPredicate => UPred::fixed(index).into(),
        File::Barrier => Barrier::fixed(index).into(),
    }
}

/// `LDG.E.64`, perhaps after a control code and a guard: `[B------:R-:W2:-:S01] @!P0 LDG.E.64`.
impl FromStr for Operation {
    type Err = BuildError;

    fn from_str(text: &str) -> Result<Self, BuildError> {
        read(text, text, |statement| {
            if !statement.operands.is_empty() || statement.schedule.is_some() {
                return Err("expected only a mnemonic with its modifiers".into());
            }
            let mnemonic = Mnemonic::named(&statement.opcode);
            let mut operation = Self::from(mnemonic.ok_or("no target has this instruction")?);
            for name in &statement.modifiers {
                operation = operation.with(modifier(name)?);
            }
            if let Some(guard) = statement.guard {
                let predicate = fixed(guard.register);
                operation = operation.when(if guard.negated { !predicate } else { predicate });
            }
            Ok(statement
                .control
                .into_iter()
                .fold(operation, Operate::control))
        })
    }
}

/// An operand with no names in it: `-|R4|.H0_H0`, `SR_TID.X`, `c[0x0][0x28]`.
/// As in the vendor's text, integers are hexadecimal and a decimal number is a float.
impl FromStr for Operand {
    type Err = BuildError;

    fn from_str(text: &str) -> Result<Self, BuildError> {
        read(text, &format!("NOP {text}"), |statement| {
            match &statement.operands[..] {
                [only] => operand(only),
                _ => Err("expected one operand".into()),
            }
        })
    }
}

fn operand(node: &syntax::Operand) -> Result<Operand, String> {
    let dotted = |operand: Operand, name: &str| modifier(name).map(|it| operand.dot(it));
    let mut operand = match &node.value {
        Value::Register(register) => fixed(*register),
        Value::Special(name) | Value::Keyword(name) => {
            let mut words = name.split('.');
            let first = word(words.next().unwrap_or_default())?;
            words.try_fold(first.into(), dotted)?
        }
        Value::Integer(value) => match u64::try_from(*value) {
            Ok(bits) => Bits(bits).into(),
            Err(_) => i64::try_from(*value)
                .map_err(|error| error.to_string())?
                .into(),
        },
        Value::Float(text) => text
            .parse::<f64>()
            .map_err(|_| "give a NaN as its bits")?
            .into(),
        Value::Label(_) => return Err("a label comes from the builder, not from text".into()),
        Value::Constant { bank, terms } => {
            let is_indirect = matches!(bank.value, Value::Register(_));
            let space = if is_indirect { keyword::CX } else { keyword::C };
            address(terms)?.indexed(space, operand(bank)?)
        }
        Value::Memory {
            space,
            descriptor,
            terms,
        } => match (space, descriptor) {
            (Some(space), Some(index)) => address(terms)?.indexed(word(space)?, operand(index)?),
            (Some(space), None) => address(terms)?.within(word(space)?),
            (None, _) => address(terms)?.into(),
        },
    };
    let (inside, after) = node.modifiers.split_at(node.modifiers_in_bars);
    operand = inside
        .iter()
        .map(String::as_str)
        .try_fold(operand, dotted)?;
    if node.absolute {
        operand = operand.magnitude();
    }
    operand = after.iter().map(String::as_str).try_fold(operand, dotted)?;
    if node.negated {
        operand = -operand;
    }
    Ok(if node.inverted { !operand } else { operand })
}

fn address(terms: &[syntax::Operand]) -> Result<Address, String> {
    let mut terms = terms.iter().map(operand);
    let base = at(terms.next().ok_or("an address needs a term")??);
    terms.try_fold(base, |address, term| Ok(address + term?))
}
