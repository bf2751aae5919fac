//! Puts functions and variables into a file.
//!
//! The file is the rest of a disassembled one, one that is being patched, or a new one. All three
//! take the same way: what is missing is declared, each function's sections are filled, and
//! whatever else refers to its code follows it.

mod attributes;
mod calls;
mod declare;
mod editor;
mod install;
mod layout;
mod moves;
mod segments;
mod skeleton;

use std::borrow::Cow;

use gpuasm_elf::{Elf, consts};
use gpuasm_syntax::{Diagnostic, Result, Span};
use rustc_hash::FxHashMap;

use self::editor::Editor;
use crate::assemble::each;
use crate::encode::{self, Encoded};
use crate::format::index::{self, Parts};
use crate::{Cubin, Function, Program, Space, Variable, complete, format, returns};

/// The symbol of a kernel's static shared memory in a relocatable file.
pub(crate) fn shared_symbol(kernel: &[u8]) -> Vec<u8> {
    [b"$", kernel, b"$shared"].concat()
}

/// The symbol of dynamic shared memory in a relocatable file.
pub(crate) fn dynamic_shared_symbol() -> &'static [u8] {
    b"$dynamic_shared"
}

impl Program {
    /// The constant variables that this program defines, each with its offset in the bank.
    pub fn constant_offsets(&self) -> impl Iterator<Item = (&Variable, u32)> {
        let bank = self.container.as_ref().and_then(|container| {
            container
                .elf
                .section_named(declare::bank_name(self.constant_bank))
        });
        let mut end = bank.map_or(0, |(_, bank)| bank.bytes().len() as u64);
        self.variables
            .iter()
            .filter(|variable| variable.space == Space::Constant)
            .filter_map(move |variable| {
                let start = end.next_multiple_of(variable.align.max(1).into());
                end = start + variable.bytes.as_ref()?.len() as u64;
                Some((variable, start as u32))
            })
    }
}

/// A function on its way into the file.
struct Unit<'p> {
    function: &'p Function,
    encoded: Encoded,
    parts: Parts,
    /// Whether the file had no such function.
    is_new: bool,
}

fn error(message: impl ToString) -> Diagnostic {
    Diagnostic::error(Span::NONE, message.to_string())
}

/// Completes and encodes each function of `program`.
pub(crate) fn encode_all(program: &Program) -> Result<Vec<Encoded>, Vec<Diagnostic>> {
    each(&program.functions, |function| {
        let mut function = Cow::Borrowed(function);
        if complete::is_open(&function) {
            complete::function(program.target, function.to_mut(), false)?;
        }
        if !returns::agree(program.target, &function) {
            returns::equalise(program.target, function.to_mut())?;
        }
        encode::function(program.target, &function)
    })
}

/// The file of a whole program, given the `code` of its functions. Their bodies are not looked at.
pub(crate) fn program(program: &Program, code: Vec<Encoded>) -> Result<Vec<u8>> {
    match &program.container {
        Some(container) => write(program, &container.elf, code, container.second_form, false),
        None => write(program, &skeleton::empty_file(program)?, code, None, false),
    }
}

/// `cubin` with the functions of `program` in place of its own.
pub(crate) fn patch(cubin: &Cubin, program: &Program) -> Result<Vec<u8>, Vec<Diagnostic>> {
    if let Some(variable) = program
        .variables
        .iter()
        .find(|variable| variable.bytes.is_some())
    {
        return Err(vec![
            Diagnostic::error(variable.span, "a patch cannot add a variable")
                .with_help("disassemble the whole cubin and add it there"),
        ]);
    }
    let second_form = format::first_form_checksum(&cubin.elf);
    write(program, &cubin.elf, encode_all(program)?, second_form, true).map_err(|error| vec![error])
}

fn write(
    program: &Program,
    base: &Elf,
    code: Vec<Encoded>,
    second_form: Option<u32>,
    is_patch: bool,
) -> Result<Vec<u8>> {
    require_target(program, base)?;
    let table = base.section_of_kind(consts::SHT_SYMTAB);
    let symbols = table
        .map_or(Ok(Vec::new()), |(_, table)| base.symbols(table))
        .map_err(error)?;
    let existing = index::functions(base, &symbols);
    let mut units = claim(
        base,
        &existing,
        program.functions.iter().zip(code),
        is_patch,
    )?;
    let mut editor = Editor::new(base, &symbols, program.target);

    moves::follow(&mut editor, &existing, &units)?;
    declare::missing(&mut editor, program, &mut units)?;
    let budgets = calls::budgets(&mut editor, program, &units)?;
    for (unit, budget) in units.iter_mut().zip(budgets) {
        install::function(&mut editor, unit, budget)?;
    }
    editor.write_tables()?;
    layout::finish(editor, second_form)
}

fn require_target(program: &Program, base: &Elf) -> Result<()> {
    let (sm, accelerated) = (format::sm(&base.header), format::is_accelerated(base));
    if sm == program.target.sm() && (accelerated || !program.target.name().ends_with('a')) {
        return Ok(());
    }
    Err(error(format!(
        "the code is for {}, but the file is for sm_{sm}{}",
        program.target,
        if accelerated { "a" } else { "" }
    )))
}

/// Gives each function the code section of its name.
fn claim<'p>(
    base: &Elf,
    existing: &[Parts],
    functions: impl Iterator<Item = (&'p Function, Encoded)>,
    is_patch: bool,
) -> Result<Vec<Unit<'p>>> {
    // Linked files can have several functions of one name; they are taken in order.
    let mut free: FxHashMap<&[u8], Vec<&Parts>> = FxHashMap::default();
    for parts in existing.iter().rev() {
        free.entry(parts.name(base)).or_default().push(parts);
    }
    let mut units = Vec::new();
    for (function, encoded) in functions {
        let name = function.name.escape_ascii();
        let parts = match free.get_mut(&*function.name) {
            Some(parts) if parts.is_empty() => {
                return Err(Diagnostic::error(
                    function.span,
                    format!("`{name}` is defined twice"),
                ));
            }
            Some(parts) => {
                let checksum = function.original.as_ref().map(|original| original.checksum);
                let same = |parts: &&Parts| {
                    Some(crc32fast::hash(base.sections[parts.code].bytes())) == checksum
                };
                let index = (is_patch && parts.len() > 1)
                    .then(|| parts.iter().rposition(same))
                    .flatten();
                Some(parts.remove(index.unwrap_or(parts.len() - 1)).clone())
            }
            None if is_patch => {
                let names = existing
                    .iter()
                    .map(|parts| String::from_utf8_lossy(parts.name(base)));
                return Err(Diagnostic::error(
                    function.span,
                    format!("the cubin has no function `{name}`"),
                )
                .with_nearest(&name.to_string(), names));
            }
            None => {
                free.insert(&function.name, Vec::new());
                None
            }
        };
        units.push(Unit {
            function,
            encoded,
            is_new: parts.is_none(),
            parts: parts.unwrap_or_default(),
        });
    }
    let is_unfilled = |parts: &&&Parts| {
        base.sections[parts.code].bytes().len() as u64 != base.sections[parts.code].size
    };
    match free
        .values()
        .flatten()
        .filter(is_unfilled)
        .min_by_key(|parts| parts.code)
    {
        Some(parts) => {
            let message = format!(
                "section {} needs the function `{}`, which the source does not have",
                parts.code,
                parts.name(base).escape_ascii()
            );
            Err(error(message)
                .with_help("to make a cubin of only some kernels, delete all from `.elf` on"))
        }
        None => Ok(units),
    }
}
