//! The syntax tree of SASS listings, as JSON in which each node also has its text.

use gpuasm::sass::syntax::{Operand, Statement, Value};
use gpuasm::sass::{File, Register, Target};
use serde_json::{Value as Json, json};

pub fn statement(statement: &Statement) -> Json {
    json!({
        "text": statement.to_string(),
        "function": statement.function,
        "labels": statement.labels,
        "address": statement.address,
        "control": statement.control.map(|control| control.to_string()),
        "guard": statement.guard.map(|guard| (guard.register.to_string(), guard.negated)),
        "opcode": statement.opcode,
        "modifiers": statement.modifiers,
        "operands": Json::from_iter(statement.operands.iter().map(operand)),
        "paired": statement.paired,
    })
}

fn operand(node: &Operand) -> Json {
    let none = &[][..];
    let (kind, value, base, terms) = match &node.value {
        Value::Register(register) => (
            register_kind(register.file),
            json!(register.to_string()),
            None,
            none,
        ),
        Value::Special(name) => ("special", json!(name), None, none),
        Value::Keyword(word) => ("keyword", json!(word), None, none),
        Value::Integer(number) => ("integer", json!(number.to_string()), None, none),
        Value::Float(text) => ("float", json!(text), None, none),
        Value::Label(name) => ("label", json!(name), None, none),
        Value::Constant { bank, terms } => ("constant", Json::Null, Some(&**bank), &terms[..]),
        Value::Memory {
            space,
            descriptor,
            terms,
        } => ("memory", json!(space), descriptor.as_deref(), &terms[..]),
    };
    json!({
        "text": node.to_string(),
        "kind": kind,
        "value": value,
        "negated": node.negated,
        "absolute": node.absolute,
        "inverted": node.inverted,
        "modifiers": node.modifiers,
        "base": base.map(operand),
        "terms": Json::from_iter(terms.iter().map(operand)),
    })
}

fn register_kind(file: File) -> &'static str {
    match file {
        File::General => "register",
        File::Uniform => "uniform",
        File::Predicate => "predicate",
        File::UniformPredicate => "uniform_predicate",
        File::Barrier => "barrier",
    }
}

/// The registers that a statement reads on `target`, and those that it writes.
pub fn registers(
    statement: &Statement,
    target: Target,
) -> Result<(Vec<String>, Vec<String>), String> {
    let instruction = statement
        .instruction(target)
        .map_err(|cause| cause.message)?;
    let (mut read, mut written) = (Vec::new(), Vec::new());
    read.extend(instruction.guard().map(|guard| guard.register.to_string()));
    for used in instruction.registers() {
        for part in 0..used.count {
            let index = used.register.index.saturating_add(part);
            let name = Register {
                index,
                ..used.register
            }
            .to_string();
            read.extend(used.read.then(|| name.clone()));
            written.extend(used.written.then_some(name));
        }
    }
    Ok((read, written))
}
