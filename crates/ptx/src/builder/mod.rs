//! Writes modules from Rust, declaring registers as they are used.

mod function;
mod operands;

pub use function::FunctionBuilder;
pub use operands::{Operands, Register};

use gpuasm_syntax::Error;

use crate::ir::{
    Comment, Declaration, Function, Item, Linkage, Module, Name, Operand, Target, Version,
};
use crate::parse::is_identifier;

/// Builds a [`Module`]. Mistakes are gathered by [`finish`](Self::finish), so no other call fails.
#[derive(Debug)]
pub struct ModuleBuilder {
    module: Module,
    names: Names,
}

/// Takes in the caller's names, and remembers the first that is not an identifier: printed, it
/// could be read as other PTX.
#[derive(Debug, Default)]
struct Names {
    invalid: Option<Name>,
}

impl Names {
    fn take(&mut self, name: &str) -> Name {
        if !is_identifier(name) {
            self.invalid.get_or_insert(name.into());
        }
        name.into()
    }

    /// The operand for the first variable of `declaration`.
    fn declared(&mut self, declaration: &Declaration) -> Operand {
        let names: Vec<Name> = declaration
            .variables
            .iter()
            .map(|variable| self.take(&variable.name))
            .collect();
        names
            .into_iter()
            .next()
            .map_or(Operand::Sink, Operand::Symbol)
    }
}

impl ModuleBuilder {
    /// Starts a module with 64-bit addresses.
    pub fn new(version: Version, target: Target) -> Self {
        Self {
            module: Module::new(version, target),
            names: Names::default(),
        }
    }

    /// Declares a variable at module scope, and returns its name as an operand.
    pub fn variable(&mut self, declaration: Declaration) -> Operand {
        let operand = self.names.declared(&declaration);
        self.item(Item::Declaration(Box::new(declaration)));
        operand
    }

    /// Adds a comment.
    pub fn comment(&mut self, text: &str) {
        self.item(Item::Comment(Comment::new(text)));
    }

    /// Adds any other item, such as `.file` or the declaration of an external function.
    pub fn item(&mut self, item: Item) {
        self.module.items.push(item);
    }

    /// Adds a visible kernel, whose parameters and code `build` writes.
    pub fn kernel(&mut self, name: &str, build: impl FnOnce(&mut FunctionBuilder)) {
        self.define(name, true, build);
    }

    /// Adds a visible device function, and returns its name as an operand.
    pub fn function(&mut self, name: &str, build: impl FnOnce(&mut FunctionBuilder)) -> Operand {
        self.define(name, false, build);
        Operand::Symbol(name.into())
    }

    fn define(&mut self, name: &str, is_entry: bool, build: impl FnOnce(&mut FunctionBuilder)) {
        let name = self.names.take(name);
        let mut builder = FunctionBuilder::new(&mut self.names);
        build(&mut builder);
        let (signature, body) = builder.finish();
        let (attributes, position) = Default::default();
        let (linkage, body) = (Some(Linkage::Visible), Some(body));
        self.item(Item::Blank);
        self.item(Item::Function(Box::new(Function {
            linkage,
            is_entry,
            attributes,
            name,
            signature,
            body,
            position,
        })));
    }

    /// Validates the module and returns it.
    ///
    /// # Errors
    /// A name that is not an identifier, or whatever [`Module::validate`] finds.
    pub fn finish(self) -> Result<Module, Error> {
        match self.names.invalid {
            Some(name) => Err(Error::message(format!("{name:?} is not a PTX identifier"))),
            None => self.module.validate().map(|()| self.module),
        }
    }

    /// Returns the module as it is.
    pub fn finish_unchecked(self) -> Module {
        self.module
    }
}
