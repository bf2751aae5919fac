//! The directives that make the reader read other text: macros, repetitions and inclusions.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::{Frame, FrameKind, Reader};
use crate::cursor::name_length;
use crate::limits::{
    MAX_EXPANDED_BYTES, MAX_EXPANDED_STATEMENTS, MAX_EXPANSION_DEPTH, MAX_EXPANSIONS,
    MAX_INCLUDE_DEPTH,
};
use crate::macros::{Macro, Parameter, Substitution, argument};
use crate::{Cursor, Diagnostic, Result};

const REPETITIONS: [&str; 4] = [".rept", ".rep", ".irp", ".irpc"];

impl<'a> Reader<'a> {
    /// Moves on from text that has been read. Returns whether there is more.
    pub(super) fn next_frame(&mut self) -> bool {
        if self.frame.repeats > 0 {
            self.frame.repeats -= 1;
            self.frame.rest = self.frame.text;
            return true;
        }
        self.outer_frames
            .pop()
            .map(|frame| self.frame = frame)
            .is_some()
    }

    pub(super) fn define_macro(&mut self, opener: &'a str, header: &'a str) -> Result<()> {
        let (body, _) = self.body(opener, &[".macro"], &[".endm", ".endmacro"])?;
        let new = Macro::define(header, body)?;
        if let Some(old) = self.macros.get(new.name) {
            return Err(Diagnostic::error(
                new.name,
                format!("the macro `{}` is already defined", new.name),
            )
            .with_label(old.name, "first defined here")
            .with_help("remove a macro with `.purgem` before defining it again"));
        }
        self.macros.insert(new.name, new);
        Ok(())
    }

    pub(super) fn call_macro(&mut self, name: &'a str, arguments: &'a str) -> Result<()> {
        let called = &self.macros[name];
        let values = called.bind(name, arguments, self.altmacro.then(|| self.scope()))?;
        let substitution = Substitution {
            parameters: &called.parameters,
            values: &values,
            macro_number: Some(self.macro_calls),
            iteration: called.calls,
            bare_names: self.altmacro,
        };
        self.scratch.clear();
        self.scratch.append(called.body, &substitution);
        let cost = size_of_val(&*values) as u64;
        self.macro_calls += 1;
        self.macros
            .entry(name)
            .and_modify(|called| called.calls += 1);
        self.charge(name, 0, cost)?;
        self.enter_scratch(name)
    }

    pub(super) fn exit_macro(&mut self, name: &'a str) -> Result<()> {
        if self.frame.kind == FrameKind::File {
            return Err(Diagnostic::error(name, "this `.exitm` is not in a macro"));
        }
        self.conditions.truncate(self.frame.conditions);
        self.frame = Frame {
            rest: "",
            repeats: 0,
            ..self.frame
        };
        Ok(())
    }

    pub(super) fn repeat(&mut self, opener: &'a str, arguments: &'a str) -> Result<()> {
        let (body, statements) = self.body(opener, &REPETITIONS, &[".endr"])?;
        let count = self.scope().constant(arguments)?;
        let count = u64::try_from(count)
            .map_err(|_| Diagnostic::error(arguments, format!("cannot repeat {count} times")))?;
        self.charge(opener, count, count.saturating_mul(body.len() as u64))?;
        // They are counted as they are read, but a count that is bound to pass the limit need not wait.
        if count.saturating_mul(statements) > MAX_EXPANDED_STATEMENTS {
            self.expanded_statements = count.saturating_mul(statements);
            return self.charge(opener, 0, 0);
        }
        if body.contains("\\+") {
            self.scratch.clear();
            for iteration in 0..count {
                let (macro_number, bare_names) = (None, false);
                let with = Substitution {
                    parameters: &[],
                    values: &[],
                    macro_number,
                    iteration,
                    bare_names,
                };
                self.scratch.append(body, &with);
            }
            return self.enter_scratch(opener);
        }
        match count.checked_sub(1) {
            Some(repeats) => self.enter(opener, FrameKind::Expansion, body, repeats),
            None => Ok(()),
        }
    }

    pub(super) fn iterate(
        &mut self,
        opener: &'a str,
        arguments: &'a str,
        by_character: bool,
    ) -> Result<()> {
        let (body, _) = self.body(opener, &REPETITIONS, &[".endr"])?;
        let mut cursor = Cursor::new(arguments);
        let parameters = [Parameter::named(cursor.name()?)];
        cursor.expect(b',')?;
        let mut values: Vec<Cow<str>> = Vec::new();
        while !cursor.is_empty() {
            values.push(argument(&mut cursor, self.altmacro.then(|| self.scope()))?);
            if by_character {
                cursor.end()?;
                values = values[0]
                    .chars()
                    .map(|character| character.to_string().into())
                    .collect();
            }
            cursor.eat(b',');
        }
        let count = values.len() as u64;
        self.charge(opener, count, count.saturating_mul(body.len() as u64))?;
        self.scratch.clear();
        for (iteration, values) in (0..).zip(values.chunks(1)) {
            let (macro_number, bare_names) = (Some(self.macro_calls), self.altmacro);
            let with = Substitution {
                parameters: &parameters,
                values,
                macro_number,
                iteration,
                bare_names,
            };
            self.scratch.append(body, &with);
        }
        self.enter_scratch(opener)
    }

    pub(super) fn include(&mut self, arguments: &'a str) -> Result<()> {
        let open_files = self
            .outer_frames
            .iter()
            .filter(|frame| frame.kind == FrameKind::File);
        if open_files.count() >= MAX_INCLUDE_DEPTH {
            self.stop();
            let message = format!("files include one another more than {MAX_INCLUDE_DEPTH} deep");
            return Err(Diagnostic::error(arguments, message));
        }
        // What follows would only fail for want of the file's definitions.
        let text = self.included_text(arguments).inspect_err(|_| self.stop())?;
        self.charge(arguments, 1, text.len() as u64)?;
        self.enter(arguments, FrameKind::File, text, 0)
    }

    fn included_text(&mut self, arguments: &'a str) -> Result<&'a str> {
        let mut cursor = Cursor::new(arguments);
        let name = String::from_utf8_lossy(&cursor.string()?).into_owned();
        cursor.end()?;
        let mut folders = vec![PathBuf::new()];
        folders.extend_from_slice(&self.include_dirs);
        let file = self.frame_file();
        folders.extend(
            file.and_then(|file| Path::new(file).parent())
                .map(Path::to_owned),
        );
        let Some(path) = folders
            .iter()
            .map(|folder| folder.join(&name))
            .find(|path| path.is_file())
        else {
            return Err(
                Diagnostic::error(arguments, format!("cannot find the file `{name}`"))
                    .with_help("name its folder with `-I`"),
            );
        };
        if let Some(text) = self.included.get(&path) {
            return Ok(text);
        }
        let text = self
            .sources
            .read_file(&path, Some(arguments.into()))
            .map_err(|error| Diagnostic::error(arguments, error.reports[0].message.as_str()))?;
        self.included.insert(path, text);
        Ok(text)
    }

    /// The name of the innermost file that is being read.
    fn frame_file(&self) -> Option<&'a str> {
        let mut frames = std::iter::once(&self.frame).chain(self.outer_frames.iter().rev());
        let frame = frames.find(|frame| frame.kind == FrameKind::File)?;
        self.sources.file_name(frame.text.into())
    }

    /// Takes the text up to the directive that closes `opener`, and counts its statements.
    fn body(
        &mut self,
        opener: &'a str,
        openers: &[&str],
        closers: &[&str],
    ) -> Result<(&'a str, u64)> {
        let text = self.frame.rest;
        let (mut depth, mut statements) = (0usize, 0);
        loop {
            let length = text.len() - self.frame.rest.len();
            let Some(statement) = self.dialect.next(&mut self.frame.rest, self.sources)? else {
                return Err(Diagnostic::error(
                    opener,
                    format!("this has no `{}`", closers[0]),
                ));
            };
            let name = &statement[..name_length(statement)];
            let is_one_of =
                |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
            if is_one_of(openers) {
                depth += 1;
            } else if is_one_of(closers) {
                match depth.checked_sub(1) {
                    Some(outer) => depth = outer,
                    None => return Ok((&text[..length], statements)),
                }
            }
            statements += 1;
        }
    }

    fn enter_scratch(&mut self, call: &'a str) -> Result<()> {
        self.charge(call, 1, self.scratch.cost())?;
        let text = self
            .sources
            .derive(&self.scratch.text, &self.scratch.pieces, Some(call.into()));
        self.enter(call, FrameKind::Expansion, text, 0)
    }

    fn enter(&mut self, call: &'a str, kind: FrameKind, text: &'a str, repeats: u64) -> Result<()> {
        if self.outer_frames.len() >= MAX_EXPANSION_DEPTH {
            self.stop();
            let message = format!("macros expand more than {MAX_EXPANSION_DEPTH} deep");
            return Err(Diagnostic::error(call, message)
                .with_help("a macro that calls itself needs an `.if` that ends the recursion"));
        }
        let frame = Frame {
            kind,
            text,
            rest: text,
            repeats,
            conditions: self.conditions.depth(),
        };
        self.outer_frames
            .push(std::mem::replace(&mut self.frame, frame));
        Ok(())
    }

    /// A statement of three bytes can cost an assembler a hundred, so the text alone is no measure.
    #[inline]
    pub(super) fn charge_statement(&mut self, text: &'a str) -> Result<()> {
        self.expanded_statements += 1;
        if self.expanded_statements > MAX_EXPANDED_STATEMENTS {
            return self.charge(text, 0, 0);
        }
        Ok(())
    }

    /// Counts work against the limits before it is done.
    fn charge(&mut self, at: &'a str, expansions: u64, bytes: u64) -> Result<()> {
        self.expansions = self.expansions.saturating_add(expansions);
        self.expanded_bytes = self.expanded_bytes.saturating_add(bytes);
        let limit = if self.expansions > MAX_EXPANSIONS {
            format!("{MAX_EXPANSIONS} expansions")
        } else if self.expanded_bytes > MAX_EXPANDED_BYTES {
            format!("{} MiB of text", MAX_EXPANDED_BYTES >> 20)
        } else if self.expanded_statements > MAX_EXPANDED_STATEMENTS {
            format!("{MAX_EXPANDED_STATEMENTS} statements")
        } else {
            return Ok(());
        };
        self.stop();
        Err(Diagnostic::error(
            at,
            format!("macros and repetitions pass the limit of {limit}"),
        ))
    }
}
