//! Functions and their statements.

use gpuasm_syntax::limits::MAX_PTX_ERRORS;
use gpuasm_syntax::{Diagnostic, Result};

use super::Parser;
use super::cursor::{Cursor, MISSING_SEMICOLON, is_identifier};
use super::declaration::starts_declaration;
use crate::ir::{
    Argument, Declaration, Directive, DirectiveKind, Function, Label, Linkage, Name, Position,
    Signature, Statement,
};

const STATEMENT_DIRECTIVES: &[&str] = &[
    ".reg", ".local", ".shared", ".param", ".const", ".global", ".loc", ".pragma",
];

impl Parser<'_> {
    /// A function, from its `.entry` or `.func`.
    pub(super) fn function(&mut self, linkage: Option<Linkage>) -> Result<Function> {
        let cursor = &mut self.cursor;
        let is_entry = cursor.word() == ".entry";
        let attributes = cursor.attributes()?;
        let mut signature = Signature::default();
        if !is_entry {
            signature.results = cursor.parameters(&mut signature.comments, false)?;
        }
        let position = cursor.position();
        let name = cursor.name()?.into();
        cursor.rest_of_signature(&mut signature, is_entry)?;
        let mut body = None;
        if cursor.peek() == b'{' {
            self.is_register.open();
            let parameters = signature.results.iter().chain(&signature.parameters);
            parameters.for_each(|parameter| self.remember(parameter));
            body = Some(self.block()?);
            self.is_register.close();
        } else if !cursor.eat(b';') && cursor.peek() != b'.' && !cursor.at_end() {
            return Err(cursor.expected("`{` or `;`"));
        }
        Ok(Function {
            linkage,
            is_entry,
            attributes,
            name,
            signature,
            body,
            position,
        })
    }

    /// The statements between the brace at the cursor and its partner.
    fn block(&mut self) -> Result<Vec<Statement>> {
        let open = self.cursor.token();
        self.cursor.enter()?;
        self.cursor.at += 1;
        self.is_register.open();
        // Statements gather on one stack, so that each block's vector is allocated once.
        let first = self.statements.len();
        loop {
            let next = self.cursor.peek();
            if !self.cursor.trivia.is_empty() {
                let trivia = self.cursor.trivia.drain(..);
                self.statements
                    .extend(trivia.map(|it| it.map_or(Statement::Blank, Statement::Comment)));
            }
            let start = self.cursor.at;
            let statement = match next {
                b'}' => break,
                b'{' => Statement::Block(self.block()?),
                b'.' => self.directive_statement()?,
                0 if self.cursor.at_end() => {
                    return Err(Diagnostic::error(open, "this `{` is never closed"));
                }
                _ => match self.label_or_instruction() {
                    Ok(statement) => statement,
                    Err(error) => {
                        self.recover(start, error)?;
                        continue;
                    }
                },
            };
            self.statements.push(statement);
        }
        self.cursor.at += 1;
        self.cursor.leave();
        self.is_register.close();
        Ok(self.statements.drain(first..).collect())
    }

    /// Notes an error in the statement that began at `start`, and goes on after it.
    #[cold]
    fn recover(&mut self, start: usize, error: Diagnostic) -> Result<()> {
        if self.errors.len() >= MAX_PTX_ERRORS {
            return Err(error);
        }
        if error.message() != MISSING_SEMICOLON {
            self.cursor.at = start;
            let mut depth = 0;
            while !self.cursor.eat(b';') {
                match self.cursor.peek() {
                    b'}' if depth == 0 => break,
                    b'}' => depth -= 1,
                    b'{' => depth += 1,
                    _ if self.cursor.at_end() || self.cursor.rest().starts_with("/*") => {
                        return Err(error);
                    }
                    _ => {}
                }
                self.cursor.at += self.cursor.token().len();
            }
        }
        self.errors.push(error);
        Ok(())
    }

    #[inline]
    fn label_or_instruction(&mut self) -> Result<Statement> {
        let start = self.cursor.at;
        let position = Position(start as u32);
        let guard = self.cursor.eat(b'@').then(|| self.guard()).transpose()?;
        let words = self.mnemonic()?;
        if guard.is_none() {
            // The only colons in a mnemonic come after a dot.
            let name = &words[..words
                .bytes()
                .position(|b| b == b'.' || b == b':')
                .unwrap_or(words.len())];
            if words.as_bytes().get(name.len()) != Some(&b'.') && is_identifier(name) {
                self.cursor.at = start + name.len();
                if self.cursor.eat(b':') {
                    return self.labelled(Label {
                        name: name.into(),
                        position,
                    });
                }
            }
        }
        self.instruction(position, guard, words)
            .map(Statement::Instruction)
    }

    /// A label, or the list or prototype that it names.
    fn labelled(&mut self, label: Label) -> Result<Statement> {
        let cursor = &mut self.cursor;
        let statement = if cursor.eat_directive("branchtargets") {
            Statement::BranchTargets(label, cursor.commas(Cursor::counted_name)?)
        } else if cursor.eat_directive("calltargets") {
            Statement::CallTargets(
                label,
                cursor.commas(|cursor| cursor.name().map(Name::from))?,
            )
        } else if cursor.eat_directive("callprototype") {
            let mut signature = Signature::default();
            signature.results = cursor.parameters(&mut signature.comments, false)?;
            if !cursor.eat_word("_") {
                cursor.name()?;
            }
            cursor.rest_of_signature(&mut signature, false)?;
            cursor.trivia.extend(
                signature
                    .comments
                    .drain(..)
                    .map(|(_, comment)| Some(comment)),
            );
            Statement::CallPrototype(label, Box::new(signature))
        } else {
            return Ok(Statement::Label(label));
        };
        cursor.expect(b';').map(|()| statement)
    }

    fn directive_statement(&mut self) -> Result<Statement> {
        let cursor = &mut self.cursor;
        if cursor.eat_directive("loc") {
            cursor.loc()
        } else if cursor.eat_directive("loc_intermediate") {
            cursor.location().map(Statement::LocIntermediate)
        } else if cursor.eat_directive("pragma") {
            cursor.pragma().map(Statement::Pragma)
        } else if starts_declaration(cursor.peek_directive()) {
            let declaration = cursor.declaration(None)?;
            self.remember(&declaration);
            Ok(Statement::Declaration(Box::new(declaration)))
        } else {
            let token = cursor.token();
            let linkage = cursor.directive(Linkage::from_name);
            if cursor.peek_directive() != "func" {
                let error =
                    Diagnostic::error(token, format!("`{token}` cannot stand in a function"));
                return Err(error.with_nearest(token, STATEMENT_DIRECTIVES));
            }
            match self.deeper(|parser| parser.function(linkage))? {
                function if function.body.is_none() => Ok(Statement::Function(Box::new(function))),
                _ => Err(Diagnostic::error(
                    token,
                    "a function cannot be defined inside another",
                )),
            }
        }
    }
}

impl Cursor<'_> {
    /// The strings of `.pragma`, through the `;`.
    pub(super) fn pragma(&mut self) -> Result<Vec<Name>> {
        let strings = self.commas(Self::string)?;
        self.expect(b';').map(|()| strings)
    }

    /// Parameters in parentheses, if any come next. Comments are numbered if `counted`.
    fn parameters(
        &mut self,
        comments: &mut super::Comments,
        counted: bool,
    ) -> Result<Vec<Declaration>> {
        let mut parameters = Vec::new();
        if !self.eat(b'(') || self.eat(b')') {
            return Ok(parameters);
        }
        loop {
            self.take_comments(if counted { parameters.len() } else { 0 }, comments);
            parameters.push(self.parameter()?);
            if !self.eat(b',') {
                return self.expect(b')').map(|()| parameters);
            }
        }
    }

    /// What follows a function's name.
    fn rest_of_signature(&mut self, signature: &mut Signature, is_entry: bool) -> Result<()> {
        signature.parameters = self.parameters(&mut signature.comments, true)?;
        loop {
            let count = signature.parameters.len() + signature.directives.len();
            self.take_comments(count, &mut signature.comments);
            match self.function_directive(is_entry)? {
                Some(directive) => signature.directives.push(directive),
                None => return Ok(()),
            }
        }
    }

    /// A directive between a function's parameters and its body, if one comes next.
    pub(super) fn function_directive(&mut self, is_entry: bool) -> Result<Option<Directive>> {
        let position = self.position();
        let known = |name| DirectiveKind::from_name(name).filter(|_| is_entry || name != "pragma");
        let Some(kind) = self.directive(known) else {
            return Ok(None);
        };
        let arguments = match self.peek() {
            _ if kind == DirectiveKind::Pragma => {
                self.pragma()?.into_iter().map(Argument::Text).collect()
            }
            b'0'..=b'9' | b'"' | b'W' => self.commas(|cursor| match cursor.peek() {
                b'"' => cursor.string().map(Argument::Text),
                _ => cursor.number().map(Argument::Number),
            })?,
            _ => Vec::new(),
        };
        Ok(Some(Directive {
            kind,
            arguments,
            position,
        }))
    }
}
