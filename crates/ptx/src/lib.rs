//! NVIDIA PTX as a typed IR, with a builder, parser, printer and validator that agrees with ptxas.
//!
//! | To | Use |
//! | --- | --- |
//! | write a module | [`ModuleBuilder`], or the types in [`ir`] |
//! | read one | [`parse`], or [`check`] to validate it too |
//! | read a very large one | [`parse_each`], [`validate`] or [`format`](fn@format) |
//! | print any node | `Display` |
//! | ask what an instruction allows | [`description`] |
//!
//! ```
#![doc = include_str!("../examples/vector_add.rs")]
//! ```

mod builder;
mod check;
pub mod description;
pub mod ir;
mod names;
mod parse;
mod print;
mod scopes;

pub use builder::{FunctionBuilder, ModuleBuilder, Operands, Register};
pub use gpuasm_syntax::{Error, Report};

use gpuasm_syntax::{Diagnostic, Sources};
use ir::{Item, Module};

/// Reads a module, comments included. `name` is the file that errors point to.
///
/// # Errors
/// Lists each mistake of syntax, and each instruction or modifier that does not exist.
pub fn parse(name: &str, text: impl AsRef<[u8]>) -> Result<Module, Error> {
    let mut keep = |module: &mut Module, item| module.items.push(item);
    read(name, text.as_ref(), |text| parse::module(text, &mut keep))
}

/// Reads a module and validates it.
///
/// # Errors
/// Lists everything for which ptxas would refuse the text, in the order of the lines.
pub fn check(name: &str, text: impl AsRef<[u8]>) -> Result<Module, Error> {
    read(name, text.as_ref(), |text| check::module(text, true))
}

/// Gives the verdict of [`check`], with the code of one function in memory at a time.
///
/// # Errors
/// As for [`check`].
pub fn validate(name: &str, text: impl AsRef<[u8]>) -> Result<(), Error> {
    read(name, text.as_ref(), |text| check::module(text, false)).map(drop)
}

/// Reads a module in the memory of one function: each item goes to `take`, and none into the result.
///
/// # Errors
/// As for [`parse`]. Some items may have been taken by then.
pub fn parse_each(
    name: &str,
    text: impl AsRef<[u8]>,
    mut take: impl FnMut(Item),
) -> Result<Module, Error> {
    read(name, text.as_ref(), |text| {
        parse::module(text, &mut |_, item| take(item))
    })
}

/// The text that [`parse`]'s module displays as, made one function at a time.
///
/// # Errors
/// As for [`parse`].
pub fn format(name: &str, text: impl AsRef<[u8]>) -> Result<String, Error> {
    let mut printer = print::ItemPrinter::default();
    let mut print = |header: &mut Module, item| printer.item(header, &item);
    let header = read(name, text.as_ref(), |text| parse::module(text, &mut print))?;
    Ok(printer.finish(&header))
}

/// The `.version` of a module, even of one that is too new to be read.
pub fn version_of(text: &str) -> Option<ir::Version> {
    parse::version(text)
}

fn read(
    name: &str,
    bytes: &[u8],
    reader: impl FnOnce(&str) -> (Option<Module>, Vec<Diagnostic>),
) -> Result<Module, Error> {
    let sources = Sources::new();
    let (module, errors) = reader(sources.add(name, bytes)?);
    match module {
        Some(module) if errors.is_empty() => Ok(module),
        _ => {
            let mut error = sources.error(errors);
            let place = |report: &Report| report.location.as_ref().map(|at| (at.line, at.column));
            error.reports.sort_by_key(place);
            Err(error)
        }
    }
}

impl Module {
    /// Validates the text that this module prints as, which is what errors quote.
    ///
    /// # Errors
    /// As for [`check`].
    pub fn validate(&self) -> Result<(), Error> {
        validate("<module>", self.to_string())
    }
}

impl std::str::FromStr for Module {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse("<module>", text)
    }
}
