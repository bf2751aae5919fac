//! Printing and parsing a whole program's instructions, which is quicker than one at a time.

use gpuasm_sass_engine::recent;

use crate::{Instruction, Names, ParseError, Statement, Target};

/// Does what [`Instruction::write_source`] does, and remembers the text of recent instructions.
pub struct Printer {
    target: Target,
    recent: recent::Printer<'static>,
}

impl Printer {
    /// For about so many `instructions`.
    pub fn new(target: Target, instructions: usize) -> Self {
        let recent = recent::Printer::new(target.set(), instructions);
        Self { target, recent }
    }

    /// Appends the statement of `instruction`. `address` says where it stands, if that is needed.
    #[inline(always)]
    pub fn write_source(
        &mut self,
        instruction: &Instruction,
        address: impl FnOnce() -> u64,
        out: &mut Vec<u8>,
    ) {
        match instruction.target() == self.target {
            true => self
                .recent
                .write_source(&instruction.decoded(), address, out),
            false => instruction.write_source(address(), None, out),
        }
    }
}

/// Does what [`Target::parse`] does, and remembers what recent statements were.
pub struct Parser {
    target: Target,
    recent: recent::Parser<'static>,
}

impl Parser {
    /// For about so many `statements`.
    pub fn new(target: Target, statements: usize) -> Self {
        let recent = recent::Parser::new(target.set(), statements);
        Self { target, recent }
    }

    /// Parses one statement that stands at `address`.
    #[inline(always)]
    pub fn parse(
        &mut self,
        text: &str,
        address: u64,
        names: &mut impl Names,
    ) -> Result<Statement, ParseError> {
        self.target
            .statement(self.recent.parse(text, address, names), text)
    }
}
