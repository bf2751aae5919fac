//! The stream of statements.

mod expand;

use std::path::PathBuf;

use rustc_hash::FxHashMap;

use crate::conditions::Conditions;
use crate::cursor::name_length;
use crate::limits::MAX_FINDINGS;
use crate::macros::{Expansion, Macro};
use crate::sources::{Piece, Store};
use crate::symbols::Definition;
use crate::{Cursor, Diagnostic, Dialect, LabelId, Moment, Place, Result, Scope, Sources, Symbols};

/// What the command line adds to a source.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Where `.include` looks, after the working directory and before the folder of its own file.
    pub include_dirs: Vec<PathBuf>,
    /// Symbols that are defined before the first line.
    pub symbols: Vec<(String, i64)>,
}

/// Reads the `NAME=VALUE` of `--defsym`.
pub fn parse_defsym(text: &str) -> Result<(String, i64), String> {
    let read = || {
        let mut cursor = Cursor::new(text);
        let name = cursor.name()?;
        cursor.expect(b'=')?;
        let value = Symbols::default()
            .at(Moment::default())
            .constant(cursor.rest())?;
        Ok((name.to_owned(), value))
    };
    read().map_err(|error: Diagnostic| format!("not NAME=VALUE: {}", error.message()))
}

/// What is left for an assembler to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statement<'a> {
    /// `name:`, to be given its address with [`Symbols::place`].
    Label {
        /// As written, without quotes.
        name: &'a str,
        /// What expressions call it.
        id: LabelId,
    },
    /// A directive that the reader does not carry out itself.
    Directive {
        /// As written, with its dot.
        name: &'a str,
        /// The rest of the statement.
        arguments: &'a str,
    },
    /// Anything else, without labels, comments, outer blanks or a closing `;`.
    Instruction(&'a str),
}

#[derive(Clone, Copy, PartialEq)]
enum FrameKind {
    File,
    Expansion,
}

/// Text that is being read: a file, or the expansion of a macro or a repetition.
#[derive(Clone, Copy)]
struct Frame<'a> {
    kind: FrameKind,
    text: &'a str,
    rest: &'a str,
    /// How many more times `text` is read.
    repeats: u64,
    /// The conditions that were open at its start.
    conditions: usize,
}

/// Reads statements, and carries out macros, repetitions, conditions, inclusions and assignments.
pub struct Reader<'a> {
    sources: &'a dyn Store,
    dialect: Dialect,
    include_dirs: Vec<PathBuf>,
    included: FxHashMap<PathBuf, &'a str>,
    frame: Frame<'a>,
    outer_frames: Vec<Frame<'a>>,
    /// What followed a label in its statement.
    after_label: &'a str,
    conditions: Conditions<'a>,
    symbols: Symbols<'a>,
    dot: Option<Place>,
    macros: FxHashMap<&'a str, Macro<'a>>,
    altmacro: bool,
    macro_calls: u64,
    expansions: u64,
    expanded_bytes: u64,
    expanded_statements: u64,
    scratch: Expansion,
    warnings: Vec<Diagnostic>,
}

impl<'a> Reader<'a> {
    /// At the start of `text`, which `sources` holds.
    pub fn new(sources: &'a Sources, text: &'a str, dialect: Dialect, options: &Options) -> Self {
        let mut symbols = Symbols::default();
        for (name, value) in &options.symbols {
            symbols.set(sources.derive(name, &[], None), *value);
        }
        Self {
            sources,
            dialect,
            include_dirs: options.include_dirs.clone(),
            included: FxHashMap::default(),
            frame: Frame {
                kind: FrameKind::File,
                text,
                rest: text,
                repeats: 0,
                conditions: 0,
            },
            outer_frames: Vec::new(),
            after_label: "",
            conditions: Conditions::default(),
            symbols,
            dot: None,
            macros: FxHashMap::default(),
            altmacro: false,
            macro_calls: 0,
            expansions: 0,
            expanded_bytes: 0,
            expanded_statements: 0,
            scratch: Expansion::default(),
            warnings: Vec::new(),
        }
    }

    /// The next statement, or `None` at the end. After an error, reading can go on.
    #[inline(always)]
    pub fn next_statement(&mut self) -> Result<Option<Statement<'a>>> {
        if self.after_label.is_empty()
            && self.outer_frames.is_empty()
            && !self.conditions.skipping()
            && let Some(text) = self.dialect.next_with_control_code(&mut self.frame.rest)
        {
            return Ok(Some(Statement::Instruction(text)));
        }
        self.any_statement()
    }

    fn any_statement(&mut self) -> Result<Option<Statement<'a>>> {
        loop {
            let text = match std::mem::take(&mut self.after_label) {
                "" => match self.dialect.next(&mut self.frame.rest, self.sources)? {
                    Some(text) => text,
                    None if self.next_frame() => continue,
                    None => return self.conditions.finish().map(|()| None),
                },
                text => text,
            };
            if !self.outer_frames.is_empty() {
                self.charge_statement(text)?;
            }
            // Only an instruction starts with a control code.
            if matches!(text.as_bytes(), [b'[', ..]) && !self.conditions.skipping() {
                return Ok(Some(Statement::Instruction(text)));
            }
            if let Some(statement) = self.statement(text)? {
                return Ok(Some(statement));
            }
        }
    }

    /// The lines after the present statement up to the directive `end`, as they are written.
    /// `opener` is the directive that needs them.
    pub fn raw_until(&mut self, opener: &'a str, end: &str) -> Result<&'a str> {
        let text = self.frame.rest;
        let mut length = 0;
        for line in text.split_inclusive('\n') {
            let mut cursor = Cursor::new(line);
            if cursor
                .word()
                .is_some_and(|word| word.eq_ignore_ascii_case(end))
            {
                self.frame.rest = &text[length + line.len()..];
                return Ok(&text[..length]);
            }
            length += line.len();
        }
        self.frame.rest = "";
        Err(Diagnostic::error(opener, format!("this has no `{end}`")))
    }

    /// From now on, labels are seen only until the scope is closed or another is opened.
    pub fn open_label_scope(&mut self) {
        self.symbols.open_scope();
    }

    /// From now on, labels belong to the file again.
    pub fn close_label_scope(&mut self) {
        self.symbols.close_scope();
    }

    /// Defines a label as `name:` does: in the open label scope, if there is one.
    pub fn define_label(&mut self, name: &'a str) -> Result<LabelId> {
        self.symbols.define_scoped_label(name)
    }

    /// Keeps `text`, which a directive made from `origin`, so that it can serve as a name or an
    /// expression. Diagnostics about it point at `origin`.
    pub fn derive(&self, text: &str, origin: &str) -> &'a str {
        self.sources.derive(
            text,
            &[Piece {
                offset: 0,
                origin: origin.into(),
            }],
            None,
        )
    }

    /// Skips all that is left.
    pub fn stop(&mut self) {
        self.outer_frames.clear();
        self.frame = Frame {
            rest: "",
            repeats: 0,
            ..self.frame
        };
        self.after_label = "";
        self.conditions.truncate(0);
    }

    /// The moment of the statement that was read last.
    #[inline]
    pub fn moment(&self) -> Moment {
        self.symbols.moment()
    }

    /// The symbols as the statement that was read last sees them.
    #[inline]
    pub fn scope(&self) -> Scope<'_, 'a> {
        Scope {
            dot: self.dot,
            ..self.symbols.at(self.moment())
        }
    }

    /// Says what `.` stands for from now on.
    #[inline]
    pub fn set_dot(&mut self, place: Place) {
        self.dot = Some(place);
    }

    /// The symbols so far.
    pub fn symbols(&self) -> &Symbols<'a> {
        &self.symbols
    }

    /// The symbols so far, to place labels or to add to.
    pub fn symbols_mut(&mut self) -> &mut Symbols<'a> {
        &mut self.symbols
    }

    /// The symbols, once reading is over.
    pub fn into_symbols(self) -> Symbols<'a> {
        self.symbols
    }

    /// What `.warning` and `.print` have said so far.
    pub fn take_warnings(&mut self) -> Vec<Diagnostic> {
        std::mem::take(&mut self.warnings)
    }

    #[inline]
    fn statement(&mut self, text: &'a str) -> Result<Option<Statement<'a>>> {
        let (name, rest) = text.split_at(name_length(text));
        let arguments = rest.trim_ascii_start();
        let is_directive = name.starts_with('.');
        let mut buffer = [0; LONGEST_DIRECTIVE];
        let kind = if is_directive {
            lower_case(name, &mut buffer)
        } else {
            ""
        };
        if is_directive && !arguments.starts_with(':') {
            let scope = Scope {
                dot: self.dot,
                ..self.symbols.at(self.moment())
            };
            if self.conditions.directive(kind, name, arguments, scope)? {
                return Ok(None);
            }
        }
        if self.conditions.skipping() {
            return Ok(None);
        }
        match arguments.as_bytes() {
            [b'"', ..] if name.is_empty() => return self.quoted_name(text),
            _ if name.is_empty() => return Ok(Some(Statement::Instruction(text))),
            [b':', ..] => {
                let id = match name.bytes().all(|byte| byte.is_ascii_digit()) {
                    true => Ok(self.symbols.define_local_label(name)),
                    false => self.define_label(name),
                };
                return self.label(name, id, &arguments[1..]);
            }
            [b'=', ..] if !arguments.starts_with("==") => self.assign(name, &arguments[1..])?,
            _ if !self.macros.is_empty() && self.macros.contains_key(name) => {
                self.call_macro(name, arguments)?;
            }
            _ if !is_directive => return Ok(Some(Statement::Instruction(text))),
            _ => return self.directive(kind, name, arguments),
        }
        Ok(None)
    }

    fn quoted_name(&mut self, text: &'a str) -> Result<Option<Statement<'a>>> {
        let mut cursor = Cursor::new(text);
        let name = cursor.name()?;
        if cursor.eat(b'=') {
            return self.assign(name, cursor.rest()).map(|()| None);
        }
        cursor.expect(b':')?;
        let id = self.define_label(name);
        self.label(name, id, cursor.rest())
    }

    fn label(
        &mut self,
        name: &'a str,
        id: Result<LabelId>,
        after: &'a str,
    ) -> Result<Option<Statement<'a>>> {
        let mut after = after;
        self.after_label = self
            .dialect
            .next(&mut after, self.sources)?
            .unwrap_or_default();
        Ok(Some(Statement::Label { name, id: id? }))
    }

    fn assign(&mut self, name: &'a str, text: &'a str) -> Result<()> {
        if name == "." {
            return Err(Diagnostic::error(name, "`.` cannot be assigned")
                .with_help("use `.zero` or `.p2align` to move forward"));
        }
        if let Some(label) = self.symbols.label(name) {
            return Err(Diagnostic::error(
                name,
                format!("`{name}` is a label, and cannot be assigned"),
            )
            .with_label(self.symbols.label_name(label), "defined here"));
        }
        let definition = match self.scope().evaluate(text)?.constant() {
            Some(number) => Definition::Number(number),
            None => Definition::Deferred {
                text,
                moment: self.moment(),
                dot: self.dot,
            },
        };
        self.symbols.define(name, definition);
        Ok(())
    }

    fn directive(
        &mut self,
        kind: &str,
        name: &'a str,
        arguments: &'a str,
    ) -> Result<Option<Statement<'a>>> {
        let mut cursor = Cursor::new(arguments);
        match kind {
            ".set" | ".equ" | ".equiv" => {
                let symbol = cursor.name()?;
                cursor.expect(b',')?;
                if kind == ".equiv" {
                    self.symbols.require_new(symbol)?;
                }
                self.assign(symbol, cursor.rest())?;
            }
            ".macro" => self.define_macro(name, arguments)?,
            ".purgem" => {
                let purged = cursor.name()?;
                cursor.end()?;
                if self.macros.remove(purged).is_none() {
                    return Err(Diagnostic::error(
                        purged,
                        format!("there is no macro `{purged}`"),
                    ));
                }
            }
            ".exitm" => self.exit_macro(name)?,
            ".altmacro" | ".noaltmacro" => self.altmacro = kind == ".altmacro",
            ".rept" | ".rep" => self.repeat(name, arguments)?,
            ".irp" | ".irpc" => self.iterate(name, arguments, kind == ".irpc")?,
            ".include" => self.include(arguments)?,
            ".endm" | ".endmacro" | ".endr" => {
                return Err(Diagnostic::error(
                    name,
                    format!("this `{kind}` closes nothing"),
                ));
            }
            ".err" | ".error" | ".warning" | ".print" => {
                let message = match cursor.is_empty() {
                    true => format!("`{kind}` was reached"),
                    false => String::from_utf8_lossy(&cursor.string()?).into_owned(),
                };
                if kind.starts_with(".err") {
                    return Err(Diagnostic::error(name, message));
                }
                if self.warnings.len() < MAX_FINDINGS {
                    self.warnings.push(Diagnostic::warning(name, message));
                }
            }
            _ => return Ok(Some(Statement::Directive { name, arguments })),
        }
        Ok(None)
    }
}

/// No directive that this crate knows is longer.
pub(crate) const LONGEST_DIRECTIVE: usize = 16;

/// `name` in lower case, or nothing if it is too long to be a directive of this crate.
pub(crate) fn lower_case<'b>(name: &str, buffer: &'b mut [u8; LONGEST_DIRECTIVE]) -> &'b str {
    let Some(buffer) = buffer.get_mut(..name.len()) else {
        return "";
    };
    buffer.copy_from_slice(name.as_bytes());
    buffer.make_ascii_lowercase();
    str::from_utf8(buffer).unwrap_or_default()
}
