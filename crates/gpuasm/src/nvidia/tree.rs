//! SASS as [`Tree`]s.

use std::io::Write;

use gpuasm_cubin::Cubin;
use gpuasm_sass::syntax::{self, Operand, Paired, Statement};
use gpuasm_sass::{File, Instruction, Register, Target};

use super::{Binary, cubin_error, known_cubins, target_named};

use crate::tree::{Node, Tree, Value};
use crate::{DisassembleOptions, Error, Input, Report, Result};

impl From<&Statement> for Tree {
    fn from(statement: &Statement) -> Self {
        let guard = statement.guard.map(|guard| Node {
            text: format!("{}{}", if guard.negated { "!" } else { "" }, guard.register),
            kind: kind_of(guard.register.file),
            value: Some(Value::Text(guard.register.to_string())),
            inverted: guard.negated,
            ..Node::default()
        });
        let control = statement.control.map(|control| control.to_string());
        Self {
            function: statement.function.clone(),
            address: statement.address,
            text: statement.to_string(),
            control: control.or(statement.schedule.map(|schedule| schedule.to_string())),
            guard,
            opcode: statement.opcode.clone(),
            modifiers: statement.modifiers.clone(),
            operands: statement.operands.iter().map(node).collect(),
            paired: statement.paired.map(|paired| match paired {
                Paired::First => "first",
                Paired::Second => "second",
            }),
            ..Self::default()
        }
    }
}

fn kind_of(file: File) -> &'static str {
    match file {
        File::General => "register",
        File::Uniform => "uniform",
        File::Predicate => "predicate",
        File::UniformPredicate => "uniform_predicate",
        File::Barrier => "barrier",
    }
}

fn node(operand: &Operand) -> Node {
    use syntax::Value::*;
    let text = |text: &String| Some(Value::Text(text.clone()));
    let (kind, value) = match &operand.value {
        Register(register) => (kind_of(register.file), text(&register.to_string())),
        Special(name) => ("special", text(name)),
        Keyword(word) => ("keyword", text(word)),
        Integer(number) => ("integer", Some(Value::Integer(*number))),
        Float(number) => ("float", text(number)),
        Label(name) => ("label", text(name)),
        Constant { .. } => ("constant", None),
        Memory { space, .. } => ("memory", space.as_ref().and_then(text)),
    };
    let (base, terms) = match &operand.value {
        Constant { bank, terms } => (Some(bank), &terms[..]),
        Memory {
            descriptor, terms, ..
        } => (descriptor.as_ref(), &terms[..]),
        _ => (None, &[][..]),
    };
    Node {
        text: operand.to_string(),
        kind,
        value,
        negated: operand.negated,
        absolute: operand.absolute,
        inverted: operand.inverted,
        modifiers: operand.modifiers.clone(),
        base: base.map(|base| node(base).into()),
        terms: terms.iter().map(node).collect(),
    }
}

impl Tree {
    /// The tree of a SASS statement, with the registers that it reads and writes on a target.
    pub fn of_sass(statement: &Statement, arch: &str) -> Result<Self> {
        let instruction = statement.instruction(target_named(arch)?);
        let instruction = instruction.map_err(|cause| Error::usage(cause.message))?;
        Ok(Self {
            arch: Some(arch.into()),
            ..Self::from(statement).touching(&instruction)
        })
    }

    fn touching(mut self, instruction: &Instruction) -> Self {
        let guard = instruction.guard().map(|guard| guard.register);
        if let Some(guard) = guard.filter(|guard| !guard.is_constant()) {
            self.touch(guard.to_string(), true, false);
        }
        for used in instruction.registers() {
            for part in 0..used.count {
                let index = used.register.index.saturating_add(part);
                let register = Register {
                    index,
                    ..used.register
                };
                self.touch(register.to_string(), used.read, used.written);
            }
        }
        self
    }
}

pub(super) fn of_line(line: &str, arch: &str) -> Result<Tree> {
    let statements = syntax::parse_line(line).map_err(|cause| Error::usage(cause.to_string()))?;
    Tree::of_sass(&statements[0], arch)
}

pub(super) fn write(
    input: &Input,
    options: &DisassembleOptions,
    out: &mut dyn Write,
) -> Result<Vec<Report>> {
    let selection = &options.selection;
    if let (true, Some(arch)) = (options.raw, &selection.arch) {
        let target = target_named(arch)?;
        let words = gpuasm_cubin::raw_words(target, input.bytes());
        let words = words.map_err(|cause| cubin_error(input, "", cause))?;
        return write_words(target, None, words, out).map(|()| Vec::new());
    }
    let write_cubin = |cubin: &Cubin, kernels: &[String], place: &str, out: &mut dyn Write| {
        let failed = |cause| cubin_error(input, place, cause);
        let target = cubin.target().map_err(failed)?;
        let mut functions = cubin.words(kernels).map_err(failed)?.into_iter();
        functions.try_for_each(|(name, words)| write_words(target, Some(name), words, out))
    };
    let library = match Binary::open(input, selection)? {
        Binary::Library(library) => library,
        Binary::Cubin(cubin) => {
            return write_cubin(&cubin, &selection.kernels, "", out).map(|()| Vec::new());
        }
    };
    let (known, left_out) = known_cubins(&library, selection)?;
    library.write_each(&known, out, |index, content, out| {
        let item = &known[index];
        let place = format!("{}: ", library.file_name(item));
        write_cubin(&library.cubin(item, content)?, &item.kernels, &place, out)
    })?;
    Ok(Vec::from_iter(left_out))
}

fn write_words(
    target: Target,
    function: Option<&[u8]>,
    words: impl Iterator<Item = (u64, u128)>,
    out: &mut dyn Write,
) -> Result<()> {
    let (framing, mut paired) = (target.framing(), None);
    for (address, word) in words {
        let instruction = target.decode(word);
        paired = match paired {
            Some(Paired::First) => Some(Paired::Second),
            _ => (instruction.filter(syntax::issues_with_next)).map(|_| Paired::First),
        };
        let statement = instruction
            .and_then(|instruction| Some((Statement::of(&instruction, address)?, instruction)));
        let tree = match statement {
            Some((statement, instruction)) => Tree::from(&Statement {
                paired,
                ..statement
            })
            .touching(&instruction),
            None => {
                let mut text = Vec::new();
                framing.write_inst(word, &mut text);
                Tree::data(String::from_utf8_lossy(&text).into())
            }
        };
        let bytes = &word.to_le_bytes()[..framing.word_size()];
        tree.write((target.name(), function, address), bytes, out)?;
    }
    Ok(())
}
