//! AMD instructions as [`Tree`]s.

use std::io::Write;

use gpuasm_amdgpu::syntax::{self, Operand, Statement};
use gpuasm_amdgpu::{File, Instruction, Role, Target};

use super::library::write_each;
use super::{failure, target_named};
use crate::tree::{Node, Tree, Value};
use crate::{DisassembleOptions, Input, Report, Result};

pub(super) fn of_line(line: &str, arch: &str) -> Result<Tree> {
    let (instruction, statements) = target_named(arch)?.read_line(line)?;
    Ok(Tree {
        arch: Some(arch.into()),
        ..trees(&instruction, statements).next().unwrap_or_default()
    })
}

/// Each half of a pair has the registers of both.
fn trees(instruction: &Instruction, statements: Vec<Statement>) -> impl Iterator<Item = Tree> {
    let mut shared = Tree::default();
    for used in instruction.accesses().map(|access| access.registers) {
        for index in (used.index..).take(used.count.max(1).into()) {
            let name = instruction.target().register_name(used.file, index);
            if name != "null" {
                shared.touch(name, used.role != Role::Written, used.role != Role::Read);
            }
        }
    }
    let is_pair = statements.len() == 2;
    let places = ["first", "second"].map(|place| is_pair.then_some(place));
    statements
        .into_iter()
        .zip(places)
        .map(move |(statement, paired)| Tree {
            text: statement.text,
            opcode: statement.mnemonic.into(),
            modifiers: statement.modifiers,
            operands: statement.operands.into_iter().map(node).collect(),
            paired,
            ..shared.clone()
        })
}

fn node(operand: Operand) -> Node {
    use syntax::Value::*;
    let named = |kind, name| Node {
        kind,
        value: Some(Value::Text(name)),
        ..Node::default()
    };
    let bare = match operand.value {
        Register(File::Vector, name) => named("register", name),
        Register(File::Accumulation, name) => named("accumulation", name),
        Register(File::Scalar, name) => named("uniform", name),
        Float(text) => named("float", text),
        Label(text) => named("label", text),
        Keyword(text) => named("keyword", text),
        Integer(number) => Node {
            kind: "integer",
            value: Some(Value::Integer(number)),
            ..Node::default()
        },
        List(names) => {
            let term = |text: String| Node {
                text: text.clone(),
                ..named("register", text)
            };
            Node {
                kind: "list",
                terms: names.into_iter().map(term).collect(),
                ..Node::default()
            }
        }
    };
    Node {
        text: operand.text,
        negated: operand.negated,
        absolute: operand.absolute,
        modifiers: Vec::from_iter(operand.sign_extended.then(|| "sext".into())),
        ..bare
    }
}

pub(super) fn write(
    input: &Input,
    options: &DisassembleOptions,
    out: &mut dyn Write,
) -> Result<Vec<Report>> {
    if let (true, Some(arch)) = (options.raw, &options.selection.arch) {
        return write_code(target_named(arch)?, None, 0, input.bytes(), out).map(|()| Vec::new());
    }
    write_each(input, &options.selection, out, |found, out| {
        let functions = found
            .object
            .functions()
            .map_err(|cause| failure(input, cause))?;

        for function in functions
            .iter()
            .filter(|function| found.is_chosen(function.name))
        {
            write_code(
                function.target,
                Some(function.name),
                function.address,
                function.code,
                out,
            )?;
        }
        Ok(())
    })?;
    Ok(Vec::new())
}

fn write_code(
    target: Target,
    function: Option<&[u8]>,
    mut address: u64,
    mut code: &[u8],
    out: &mut dyn Write,
) -> Result<()> {
    let arch = target.id();
    while !code.is_empty() {
        let instruction = target.decode(code);
        let size = instruction.map_or(code.len().min(4), |it| it.bytes().len());
        let (place, bytes) = ((&*arch, function, address), &code[..size]);
        match instruction {
            Some(it) => {
                trees(&it, it.statements()).try_for_each(|tree| tree.write(place, bytes, out))?
            }
            None => {
                let values: Vec<_> = bytes.iter().map(|byte| format!("{byte:#04x}")).collect();
                Tree::data(format!(".byte {}", values.join(", "))).write(place, bytes, out)?;
            }
        }
        (code, address) = (&code[size..], address.wrapping_add(size as u64));
    }
    Ok(())
}
