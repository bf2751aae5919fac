//! Writes modules from Rust, declaring registers as they are used.

mod function;
mod operands;

pub use function::FunctionBuilder;
pub use operands::{Operands, Register};

use gpuasm_syntax::Error;

use crate::ir::{Comment, Declaration, Item, Module, Name, Operand, Target, Version};
use crate::parse::is_identifier;

/// Builds a [`Module`]. Mistakes are gathered by [`finish`](Self::finish), so no other call fails.
#[derive(Clone, Debug)]
pub struct ModuleBuilder {
    module: Module,
    names: Names,
}

/// Takes in the caller's names, and remembers the first that is not an identifier: printed, it
/// could be read as other PTX.
#[derive(Clone, Debug, Default)]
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
        let mut kernel = FunctionBuilder::kernel(name);
        build(&mut kernel);
        self.add(kernel);
    }

    /// Adds a visible device function, and returns its name as an operand.
    pub fn function(&mut self, name: &str, build: impl FnOnce(&mut FunctionBuilder)) -> Operand {
        let mut function = FunctionBuilder::device_function(name);
        build(&mut function);
        self.add(function)
    }

    /// Adds a visible kernel or device function that was built by itself, and returns its name as
    /// an operand.
    pub fn add(&mut self, function: FunctionBuilder) -> Operand {
        let (function, names) = function.finish();
        self.names.invalid = self.names.invalid.take().or(names.invalid);
        let name = Operand::Symbol(function.name.clone());
        self.item(Item::Blank);
        self.item(Item::Function(Box::new(function)));
        name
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
