//! From source text to the program model.
//!
//! One pass reads the statements in order and gives each label its offset. The instructions of
//! each function are then parsed in parallel.

mod addresses;
mod attributes;
mod body;
mod container;
mod declarations;
mod entries;
mod memory;
mod operands;
mod registers;
mod variables;

use gpuasm_ordered::Spare;
use gpuasm_sass::Target;
use gpuasm_syntax::limits::{MAX_ERRORS, MAX_FUNCTIONS};
use gpuasm_syntax::{Diagnostic, Dialect, Place, Reader, Result, Sources, Span, Statement};
use rayon::prelude::*;

use self::container::ContainerReader;
use self::declarations::Draft;
pub use self::registers::require_room;
use self::variables::{Total, VariableDraft};
use crate::{AssembleOptions, Function, Program};
use gpuasm_syntax::arguments::{self, Arguments};

/// The directives that stand outside functions, for suggestions.
const DIRECTIVES: &[&str] = &[
    ".target",
    ".address_size",
    ".kernel",
    ".function",
    ".variable",
    ".extern",
    ".end",
    ".elf",
    ".section",
    ".macro",
    ".include",
    ".rept",
    ".set",
];

/// Work on a function that has just been parsed.
pub trait Digest<T>: Fn(Target, &mut Function) -> Result<T> + Sync {}
impl<T, F: Fn(Target, &mut Function) -> Result<T> + Sync> Digest<T> for F {}

/// A program, what was made of each function, and the warnings; or the errors.
type Parsed<T> = Result<(Program, Vec<T>, Vec<Diagnostic>), Vec<Diagnostic>>;

/// Parses `text` and completes its functions. In `raw` text, instructions need no `.kernel`.
/// `digest` is given each function as soon as it is complete, and its results are returned too.
pub fn program<T: Send>(
    sources: &Sources,
    text: &str,
    options: &AssembleOptions,
    raw: bool,
    digest: impl Digest<T>,
) -> Parsed<T> {
    let reader = Reader::new(sources, text, Dialect::SASS, &options.syntax);
    let mut parser = Parser {
        reader,
        text,
        options,
        raw,
        target: options.target,
        address_bits: None,
        block: Block::None,
        drafts: Vec::new(),
        variables: Vec::new(),
        variable_data: Total::default(),
        container: None,
    };
    let mut errors = Vec::new();
    loop {
        let outcome = match parser.reader.next_statement() {
            Ok(Some(statement)) => parser.statement(statement),
            Ok(None) => break,
            Err(error) => Err(error),
        };
        if let Err(error) = outcome {
            errors.push(error);
            if errors.len() >= MAX_ERRORS {
                break;
            }
        }
    }
    if !errors.is_empty() {
        return Err(errors);
    }
    parser.finish(digest)
}

/// What `.end` would close.
enum Block<'a> {
    None,
    /// The last draft, opened by this directive. Bare code has none.
    Function(Option<&'a str>),
    /// The last variable, opened by this directive.
    Variable(&'a str),
}

struct Parser<'o, 'a> {
    reader: Reader<'a>,
    text: &'a str,
    options: &'o AssembleOptions,
    raw: bool,
    target: Option<Target>,
    address_bits: Option<(u32, &'a str)>,
    block: Block<'a>,
    drafts: Vec<Draft<'a>>,
    variables: Vec<VariableDraft<'a>>,
    variable_data: Total,
    container: Option<ContainerReader<'a>>,
}

impl<'a> Parser<'_, 'a> {
    fn target(&self, user: &str) -> Result<Target> {
        self.target.ok_or_else(|| {
            Diagnostic::error(user, "the target is not known")
                .with_help("start the source with a line such as `.target sm_90`, or pass --arch")
        })
    }

    /// The function that `user` is part of.
    #[inline(always)]
    fn draft(&mut self, user: &'a str) -> Result<(&mut Draft<'a>, &mut Reader<'a>)> {
        if self.raw && matches!(self.block, Block::None) {
            self.open(Function::kernel(""), None, user)?;
        }
        match (&self.block, self.drafts.last_mut()) {
            (Block::Function(_), Some(draft)) => Ok((draft, &mut self.reader)),
            _ => Err(
                Diagnostic::error(user, "this is outside any function").with_help(
                    "put code between `.kernel NAME` and `.end`, or pass --raw for bare code",
                ),
            ),
        }
    }

    #[inline(always)]
    fn statement(&mut self, statement: Statement<'a>) -> Result<()> {
        match statement {
            Statement::Instruction(text) => {
                let (draft, reader) = self.draft(text)?;
                draft.instruction(text, reader)
            }
            Statement::Label { name, id } => {
                let (draft, reader) = self.draft(name)?;
                draft.label(name, id, reader)
            }
            Statement::Directive { name, arguments } => self.directive(name, arguments),
        }
    }

    fn open(
        &mut self,
        function: Function,
        directive: Option<&'a str>,
        user: &'a str,
    ) -> Result<()> {
        if self.drafts.len() == MAX_FUNCTIONS {
            self.reader.stop();
            let message = format!("the source passes the limit of {MAX_FUNCTIONS} functions");
            return Err(Diagnostic::error(user, message));
        }
        let number = self.drafts.len() as u32;
        if directive.is_some() {
            self.reader.open_label_scope();
        }
        self.reader.set_dot(Place {
            section: number,
            offset: 0,
        });
        self.block = Block::Function(directive);
        // A missing target is reported once, and ends the reading.
        let target = self.target(user).inspect_err(|_| self.reader.stop())?;
        self.drafts.push(Draft::new(
            target,
            function,
            number,
            self.text,
            self.options.relocatable,
            self.raw,
        ));
        Ok(())
    }

    fn require_closed(&self, user: &'a str) -> Result<()> {
        match self.block {
            Block::Function(Some(opener)) | Block::Variable(opener) => {
                Err(Diagnostic::error(opener, "this has no `.end`")
                    .with_label(user, "needed before here"))
            }
            _ => Ok(()),
        }
    }

    #[inline(never)]
    fn directive(&mut self, name: &'a str, text: &'a str) -> Result<()> {
        let lower;
        let kind = if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
            lower = name.to_ascii_lowercase();
            &lower
        } else {
            name
        };
        let mut arguments = Arguments::new(text, self.reader.scope());
        match kind {
            ".target" => {
                let word = arguments
                    .cursor
                    .word()
                    .ok_or_else(|| arguments.cursor.expected("a target such as `sm_90`"))?;
                arguments.cursor.end()?;
                let target: Target = word
                    .parse()
                    .map_err(|error| Diagnostic::error(word, format!("{error}")))
                    .inspect_err(|_| self.reader.stop())?;
                match self.target.replace(target) {
                    Some(other) if other != target => Err(Diagnostic::error(
                        word,
                        format!("the target is already {other}"),
                    )),
                    _ => Ok(()),
                }
            }
            ".address_size" => {
                let bits = arguments.number()?;
                self.address_bits = Some((bits, text));
                arguments.cursor.end()
            }
            ".kernel" | ".function" => {
                let named = arguments
                    .name()
                    .and_then(|name| arguments.cursor.end().map(|()| name));
                let closed = self.require_closed(name);
                let function = Function {
                    is_kernel: kind == ".kernel",
                    span: text.into(),
                    ..Function::kernel(named.as_deref().unwrap_or_default())
                };
                self.open(function, Some(name), name)
                    .and(closed)
                    .and(named.map(drop))
            }
            ".variable" | ".extern" => {
                self.require_closed(name)?;
                self.variables
                    .push(VariableDraft::new(&mut arguments, kind == ".variable")?);
                self.block = if kind == ".variable" {
                    Block::Variable(name)
                } else {
                    Block::None
                };
                Ok(())
            }
            ".end" => {
                arguments.cursor.end()?;
                match std::mem::replace(&mut self.block, Block::None) {
                    Block::Function(Some(_)) => self.reader.close_label_scope(),
                    Block::Variable(_) => {}
                    _ => return Err(Diagnostic::error(name, "there is nothing to end")),
                }
                Ok(())
            }
            ".elf" if self.container.is_none() => {
                self.require_closed(name)?;
                let container = self
                    .target(name)
                    .and_then(|target| ContainerReader::new(target, name, &mut arguments));
                self.container = Some(container.inspect_err(|_| self.reader.stop())?);
                Ok(())
            }
            _ => {
                let known = match (&self.block, self.variables.last_mut(), &mut self.container) {
                    (Block::Variable(_), Some(variable), _) => {
                        variable.directive(name, text, arguments.scope, &mut self.variable_data)?
                    }
                    (Block::None, _, Some(container)) => {
                        container.directive(kind, name, arguments)?
                    }
                    (Block::None, ..) if !declarations::DIRECTIVES.contains(&kind) => false,
                    _ => {
                        let (draft, reader) = self.draft(name)?;
                        draft.directive(kind, name, text, reader)?
                    }
                };
                let message = || format!("`{name}` is not a directive that can stand here");
                known.then_some(()).ok_or_else(|| {
                    Diagnostic::error(name, message()).with_nearest(
                        kind,
                        DIRECTIVES
                            .iter()
                            .chain(declarations::DIRECTIVES)
                            .filter(|known| **known != kind),
                    )
                })
            }
        }
    }

    /// Parses the instructions.
    #[inline(never)]
    fn finish<T: Send>(mut self, digest: impl Digest<T>) -> Parsed<T> {
        let one = |error| vec![error];
        if let Block::Function(Some(opener)) | Block::Variable(opener) = self.block {
            return Err(one(Diagnostic::error(opener, "this has no `.end`")));
        }
        let mut program = Program::new(self.target(&self.text[..0]).map_err(one)?);
        if !self.raw
            && self.drafts.is_empty()
            && self.variables.is_empty()
            && self.container.is_none()
        {
            return Err(one(Diagnostic::error(
                Span::NONE,
                "the source has no `.kernel`, `.function` or `.variable`",
            )));
        }
        let mut warnings = self.reader.take_warnings();
        let symbols = self.reader.into_symbols();
        program.container = self
            .container
            .map(ContainerReader::finish)
            .transpose()
            .map_err(one)?;
        program.relocatable = program
            .container
            .as_ref()
            .is_some_and(|container| container.elf.header.kind == gpuasm_elf::consts::ET_REL);
        if self.options.relocatable
            && !std::mem::replace(&mut program.relocatable, true)
            && program.container.is_some()
        {
            return Err(one(Diagnostic::error(
                Span::NONE,
                "this source is that of an executable cubin, which cannot be made relocatable",
            )));
        }
        let of_file = (program.container.as_ref())
            .map(|container| 8 * container.elf.header.class.word_size() as u32);
        program.address_bits = of_file.unwrap_or(program.address_bits);
        if let Some((bits, text)) = self.address_bits {
            program.address_bits = bits;
            let conflict = of_file
                .filter(|&other| other != bits)
                .map(|other| format!("`.elf` describes a file with {other}-bit addresses"));
            if let Some(message) = program.check_address_bits().err().or(conflict) {
                return Err(one(Diagnostic::error(text, message)));
            }
        }
        program.variables = self
            .variables
            .into_iter()
            .map(|variable| variable.finish(&symbols, program.address_bits))
            .collect::<Result<_>>()
            .map_err(one)?;

        let globals = operands::Globals::new(
            &program,
            self.drafts.iter().map(|draft| &draft.function),
            self.raw,
        );
        let lines: usize = self.drafts.iter().map(|draft| draft.entries.len()).sum();
        // The room of a body that `digest` has emptied, and a parser.
        let spare = Spare::default();
        let fresh = || (Vec::new(), gpuasm_sass::Parser::new(program.target, lines));
        let work = |draft| {
            let (room, mut parser) = spare.take().unwrap_or_else(fresh);
            let (mut function, warnings) = body::function(
                draft,
                room,
                &mut parser,
                &symbols,
                &globals,
                self.options.check,
            )?;
            let digested = digest(program.target, &mut function).map_err(one)?;
            let room = match function.body.is_empty() {
                true => std::mem::take(&mut function.body),
                false => Vec::new(),
            };
            spare.keep((room, parser));
            Ok::<_, Vec<Diagnostic>>((function, digested, warnings))
        };
        let results: Vec<_> = match crate::threads::are_worth_it(lines) {
            true => self.drafts.into_par_iter().map(work).collect(),
            false => self.drafts.into_iter().map(work).collect(),
        };
        let (mut errors, mut digests) = (Vec::new(), Vec::new());
        for result in results {
            match result {
                Ok((function, digested, found)) => {
                    digests.push(digested);
                    program.functions.push(function);
                    warnings.extend(found);
                }
                Err(found) => errors.extend(found),
            }
        }
        errors.truncate(MAX_ERRORS);
        if errors.is_empty() {
            Ok((program, digests, warnings))
        } else {
            Err(errors)
        }
    }
}
