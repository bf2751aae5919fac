//! Text to IR, in one pass and without a list of tokens.

mod constant;
mod cursor;
mod debug;
mod declaration;
mod fragments;
mod function;
mod instruction;

pub(crate) use cursor::{Cursor, is_identifier, is_word_byte};
pub(crate) use instruction::InstructionSpans;

use gpuasm_syntax::{Diagnostic, Result};
use rustc_hash::FxHashMap;

use crate::ir::{
    Comment, Declaration, Item, Linkage, Modifiers, Module, Opcode, StateSpace, Statement, Target,
    TargetOption, Version,
};
use crate::scopes::Scopes;

type Comments = Vec<(usize, Comment)>;

const ITEM_DIRECTIVES: &[&str] = &[
    ".entry", ".func", ".global", ".const", ".shared", ".visible", ".extern", ".weak", ".common",
    ".file", ".section", ".pragma", ".alias",
];

/// Reads a module and hands `take` each item, with the module to add it to. An instruction with an
/// error is left out and the rest is still read; any other error ends the reading, with no module.
pub(crate) fn module(
    text: &str,
    take: &mut dyn FnMut(&mut Module, Item),
) -> (Option<Module>, Vec<Diagnostic>) {
    let mut parser = Parser::new(Cursor::new(text, 0));
    let module = parser
        .module(take)
        .map_err(|error| parser.errors.push(error))
        .ok();
    (module, parser.errors)
}

pub(crate) fn version(text: &str) -> Option<Version> {
    let mut cursor = Cursor::new(text, 0);
    cursor.expect_directive("version").ok()?;
    cursor.version().ok()
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    errors: Vec<Diagnostic>,
    /// Each spelling met so far. A module has few, so most instructions cost one lookup.
    mnemonics: FxHashMap<&'a str, (Opcode, Modifiers)>,
    /// Whether each declared name is a register.
    is_register: Scopes<'a, bool>,
    /// Whether any name with a `%` has been declared that is not a register.
    has_percent_symbols: bool,
    /// The statements of the blocks that are open.
    statements: Vec<Statement>,
}

impl<'a> Parser<'a> {
    fn new(cursor: Cursor<'a>) -> Self {
        Self {
            cursor,
            errors: Vec::new(),
            mnemonics: FxHashMap::default(),
            is_register: Scopes::new(None),
            has_percent_symbols: false,
            statements: Vec::new(),
        }
    }

    fn module(&mut self, take: &mut dyn FnMut(&mut Module, Item)) -> Result<Module> {
        let mut module = self.cursor.header()?;
        loop {
            let at_end = self.cursor.at_end();
            self.cursor.trivia.pop_if(|last| at_end && last.is_none());
            for trivia in self.cursor.trivia.drain(..) {
                take(&mut module, trivia.map_or(Item::Blank, Item::Comment));
            }
            if at_end {
                return Ok(module);
            }
            take(&mut module, self.item()?);
        }
    }

    fn item(&mut self) -> Result<Item> {
        let cursor = &mut self.cursor;
        let position = cursor.position();
        let linkage = cursor.directive(Linkage::from_name);
        let directive = cursor.peek_directive();
        if matches!(directive, "entry" | "func") {
            return Ok(Item::Function(Box::new(self.function(linkage)?)));
        }
        if declaration::starts_declaration(directive) {
            let declaration = cursor.declaration(linkage)?;
            self.remember(&declaration);
            return Ok(Item::Declaration(Box::new(declaration)));
        }
        if linkage.is_some() {
            let error = cursor.expected("`.entry`, `.func` or a state space");
            return Err(error.with_nearest(cursor.token(), ITEM_DIRECTIVES));
        }
        if cursor.eat_directive("file") {
            cursor.file(position)
        } else if cursor.eat_directive("section") {
            cursor.section()
        } else if cursor.eat_directive("pragma") {
            cursor.pragma().map(Item::Pragma)
        } else if cursor.eat_directive("metadata_section") {
            cursor.metadata()
        } else if cursor.eat_directive("nv_intermediate_source_section") {
            cursor.intermediate_source()
        } else if cursor.eat_directive("alias") {
            let alias = cursor.name()?.into();
            cursor.expect(b',')?;
            let function = cursor.name()?.into();
            cursor.expect(b';').map(|()| Item::Alias {
                alias,
                function,
                position,
            })
        } else {
            let error = cursor.expected("a variable or function");
            Err(match directive {
                "version" | "target" | "address_size" => error.with_help(HEADER),
                _ => error.with_nearest(cursor.token(), ITEM_DIRECTIVES),
            })
        }
    }

    /// Notes which of the declared names are registers, so that operands can say so.
    fn remember(&mut self, declaration: &Declaration) {
        let is_register = declaration.space == StateSpace::Reg;
        for variable in &declaration.variables {
            let name = &self.cursor.text[variable.position.0 as usize..][..variable.name.len()];
            self.has_percent_symbols |= !is_register && name.starts_with('%');
            // A symbol that hides nothing is what any unknown name is taken for.
            if is_register || name.starts_with('%') || self.is_register.get(name).is_some() {
                self.is_register.declare(name, variable.count, is_register);
            }
        }
    }

    /// Reads something one level deeper.
    #[inline]
    fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.cursor.enter()?;
        let result = read(self);
        self.cursor.leave();
        result
    }
}

const HEADER: &str =
    "a module starts with `.version`, `.target` and `.address_size`, in this order";

impl Cursor<'_> {
    /// Moves the comments passed so far to `comments`, as coming after `count` things.
    fn take_comments(&mut self, count: usize, comments: &mut Comments) {
        self.peek();
        comments.extend(
            self.trivia
                .drain(..)
                .flatten()
                .map(|comment| (count, comment)),
        );
    }

    fn header(&mut self) -> Result<Module> {
        let mut comments = Vec::new();
        self.take_comments(0, &mut comments);
        let position = self.position();
        self.expect_directive("version")
            .map_err(|error| error.with_help(HEADER))?;
        let version = self.version()?;
        self.take_comments(1, &mut comments);
        self.expect_directive("target")
            .map_err(|error| error.with_help(HEADER))?;
        let (mut target, mut options) = (self.target()?, Vec::new());
        while self.eat(b',') || self.eat_directive("target") {
            match TargetOption::from_name(self.token()) {
                Some(option) => options.push(self.name().map(|_| option)?),
                None => target = self.target()?,
            }
        }
        let mut address_size = None;
        if self.peek_directive() == "address_size" {
            self.take_comments(2, &mut comments);
            self.word();
            address_size = Some(self.number()?);
        }
        Ok(Module {
            options,
            address_size,
            comments,
            position,
            ..Module::new(version, target)
        })
    }

    fn version(&mut self) -> Result<Version> {
        let expected = self.expected("a version such as `8.0`");
        let number = self.peek().is_ascii_digit().then(|| self.dotted_words());
        number
            .and_then(|number| number.parse().ok())
            .ok_or(expected)
    }

    fn target(&mut self) -> Result<Target> {
        let name = self.name()?;
        Target::from_name(&name.replace("compute_", "sm_")).ok_or_else(|| {
            let known = Target::ALL.iter().map(|target| target.name());
            Diagnostic::error(name, format!("`{name}` is not a target architecture"))
                .with_nearest(name, known)
        })
    }
}
