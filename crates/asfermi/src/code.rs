//! The statements of one kernel, and their bytes.

use std::collections::HashMap;

use gpuasm_sass::Target;
use gpuasm_syntax::{Diagnostic, Result, limits};

use crate::{Notes, instruction};

/// An instruction, or four bytes that are given as they are.
struct Statement<'t> {
    text: &'t str,
    word: Option<u32>,
}

/// Statements and the labels between them.
#[derive(Default)]
pub struct Code<'t> {
    statements: Vec<Statement<'t>>,
    /// The offset of each label.
    labels: HashMap<&'t str, usize>,
    size: usize,
}

/// Where an instruction stands.
pub struct Place<'c, 't> {
    pub target: Target,
    /// The address at which the code is put.
    pub base: u64,
    /// Bytes from there.
    pub offset: u64,
    pub labels: &'c HashMap<&'t str, usize>,
}

impl<'t> Code<'t> {
    pub fn add_instruction(&mut self, text: &'t str) -> Result<()> {
        self.add(Statement { text, word: None }, 8)
    }

    pub fn add_word(&mut self, word: u32, text: &'t str) -> Result<()> {
        self.add(
            Statement {
                text,
                word: Some(word),
            },
            4,
        )
    }

    fn add(&mut self, statement: Statement<'t>, size: usize) -> Result<()> {
        if self.size + size > limits::MAX_OUTPUT_BYTES {
            return Err(Diagnostic::error(
                statement.text,
                "the code would pass the limit of 1 GiB",
            ));
        }
        self.statements.push(statement);
        self.size += size;
        Ok(())
    }

    pub fn add_label(&mut self, name: &'t str) -> Result<()> {
        if let Some((&first, _)) = self.labels.get_key_value(name) {
            return Err(
                Diagnostic::error(name, format!("the label `{name}` is defined twice"))
                    .with_label(first, "first here"),
            );
        }
        self.labels.insert(name, self.size);
        Ok(())
    }

    /// Adds a `NOP` unless the next offset leaves `remainder` when divided by 16.
    pub fn align(&mut self, remainder: usize, line: &str) -> Result<()> {
        match (self.size + remainder) % 16 {
            0 => Ok(()),
            8 => self.add_instruction("NOP"),
            _ => Err(Diagnostic::error(
                line,
                "no `NOP` can align code after an odd number of four-byte words",
            )),
        }
    }

    /// The text of the statement at each offset.
    pub fn places(&self) -> impl Iterator<Item = (usize, &'t str)> {
        self.statements.iter().scan(0, |next, statement| {
            let offset = *next;
            *next += if statement.word.is_some() { 4 } else { 8 };
            Some((offset, statement.text))
        })
    }

    /// The bytes, for code that is put at the address `base`.
    pub fn encode(&self, target: Target, base: u64, notes: &mut Notes) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.size);
        for statement in &self.statements {
            if notes.is_full() {
                break;
            }
            if let Some(word) = statement.word {
                bytes.extend(word.to_le_bytes());
                continue;
            }
            let place = Place {
                target,
                base,
                offset: bytes.len() as u64,
                labels: &self.labels,
            };
            let word = instruction::encode(statement.text, &place, notes);
            bytes.extend(notes.keep(word).unwrap_or(0).to_le_bytes());
        }
        bytes
    }
}
