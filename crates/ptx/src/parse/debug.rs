//! Debug information and metadata.

use gpuasm_syntax::{Diagnostic, Result};

use super::cursor::{Cursor, is_word_byte, starts_name};
use crate::ir::{
    CodeBlock, Inlining, Item, Location, Metadata, MetadataValue, Name, Position, SectionLine,
    SectionValue, SourceFile, Statement, SymbolAddress, Type,
};

/// Each of these starts after its directive.
impl Cursor<'_> {
    pub(super) fn file(&mut self, position: Position) -> Result<Item> {
        let (index, path) = (self.number()?, self.string()?);
        let mut stamps = Vec::new();
        while stamps.len() < 2 && self.eat(b',') {
            stamps.push(self.number()?);
        }
        Ok(Item::File(SourceFile {
            index,
            path,
            stamps,
            position,
        }))
    }

    pub(super) fn location(&mut self) -> Result<Location> {
        Ok(Location {
            file: self.number()?,
            line: self.number()?,
            column: self.number()?,
        })
    }

    pub(super) fn loc(&mut self) -> Result<Statement> {
        let location = self.location()?;
        if !self.eat(b',') {
            return Ok(Statement::Loc(location, None));
        }
        if !self.eat_word("function_name") {
            return Err(self.expected("`function_name`"));
        }
        let (name, offset) = (self.label_or_section()?, self.offset()?);
        if !(self.eat(b',') && self.eat_word("inlined_at")) {
            return Err(self.expected("`, inlined_at`"));
        }
        let function_name = SymbolAddress {
            name,
            generic: false,
            offset,
        };
        let inlining = Inlining {
            function_name,
            at: self.location()?,
        };
        Ok(Statement::Loc(location, Some(Box::new(inlining))))
    }

    fn label_or_section(&mut self) -> Result<Name> {
        let is_section = self.peek() == b'.' && is_word_byte(self.byte(1));
        Ok(if is_section {
            self.word()
        } else {
            self.name()?
        }
        .into())
    }

    pub(super) fn section(&mut self) -> Result<Item> {
        let name = self.label_or_section()?;
        self.expect(b'{')?;
        let mut lines = Vec::new();
        loop {
            let next = self.peek();
            lines.extend(self.trivia.drain(..).flatten().map(SectionLine::Comment));
            if self.eat(b'}') {
                return Ok(Item::Section(name, lines));
            }
            if starts_name(next) {
                lines.push(SectionLine::Label(self.name()?.into()));
                self.expect(b':')?;
                continue;
            }
            let sizes = [Type::B8, Type::B16, Type::B32, Type::B64];
            let ty = self.directive(|name| Type::from_name(name).filter(|ty| sizes.contains(ty)));
            let ty = ty.ok_or_else(|| self.expected("`.b8`, `.b16`, `.b32`, `.b64` or a label"))?;
            lines.push(SectionLine::Data(ty, self.commas(Self::section_value)?));
        }
    }

    fn section_value(&mut self) -> Result<SectionValue> {
        if matches!(self.peek(), b'0'..=b'9' | b'-') {
            return self.constant().map(SectionValue::Number);
        }
        let name = self.label_or_section()?;
        Ok(match self.eat(b'-') {
            true => SectionValue::Difference(name, self.label_or_section()?),
            false => SectionValue::Symbol(name, self.offset()?),
        })
    }

    pub(super) fn metadata(&mut self) -> Result<Item> {
        self.expect(b'{')?;
        let mut lines = Vec::new();
        while !self.eat(b'}') {
            if self.eat_directive("metadata_domain") {
                lines.push(Metadata::Domain(self.number()?));
                continue;
            }
            self.expect_directive("metadata")?;
            let index = self.number()?;
            self.expect(b'{')?;
            lines.push(Metadata::Element(index, self.commas(Self::metadata_value)?));
            self.expect(b'}')?;
        }
        Ok(Item::Metadata(lines))
    }

    fn metadata_value(&mut self) -> Result<MetadataValue> {
        if self.eat_directive("b32") {
            self.number().map(MetadataValue::Number)
        } else if self.eat_directive("metadata_index") {
            self.number().map(MetadataValue::Index)
        } else if self.eat_directive("metadata_label") {
            self.string().map(MetadataValue::Label)
        } else {
            self.string().map(MetadataValue::Text)
        }
    }

    pub(super) fn intermediate_source(&mut self) -> Result<Item> {
        self.expect(b'{')?;
        let mut blocks = Vec::new();
        while !self.eat(b'}') {
            self.expect_directive("code_block")?;
            self.expect(b'{')?;
            self.expect_directive("ir_name")?;
            self.expect(b':')?;
            let language = self.string()?;
            self.expect_directive("sourceFileName")?;
            self.expect(b':')?;
            let file = self.number()?;
            let begin = self.token();
            self.expect_directive("source_begin")?;
            let start = self.at;
            // The text ends at the first line that starts with `.source_end`.
            let mut lines = self.rest().split_inclusive('\n');
            while !self
                .rest()
                .trim_start_matches([' ', '\t'])
                .starts_with(".source_end")
            {
                let unclosed = || Diagnostic::error(begin, "no line starts with `.source_end`");
                self.at += lines.next().ok_or_else(unclosed)?.len();
            }
            blocks.push(CodeBlock {
                language,
                file,
                text: self.since(start).into(),
            });
            self.expect_directive("source_end")?;
            self.expect(b'}')?;
        }
        Ok(Item::IntermediateSource(blocks))
    }
}
