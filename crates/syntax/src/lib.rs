//! The front end that every source language of gpuasm shares.
//!
//! All text lives in [`Sources`], and a place in the text is simply a slice of it. A
//! [`Diagnostic`] points at such a slice, and [`Sources::report`] finds its file, line and column.
//!
//! A [`Reader`] turns text into labels, directives and instructions, and on the way carries out
//! macros, repetitions, conditions, inclusions and assignments.
//!
//! ```
//! use gpuasm_syntax::{Dialect, Options, Reader, Sources, Statement};
//!
//! let sources = Sources::new();
//! let text = sources.add("a.s", b".irp n, 1, 2\n s_nop \\n\n.endr").unwrap();
//! let mut reader = Reader::new(&sources, text, Dialect::AMD, &Options::default());
//! assert_eq!(reader.next_statement().unwrap(), Some(Statement::Instruction("s_nop 1")));
//! ```

pub mod arguments;
pub mod build;
mod conditions;
mod cursor;
pub mod data;
pub mod demangle;
mod diagnostic;
mod expression;
pub mod limits;
mod macros;
mod reader;
mod report;
mod sources;
mod split;
mod strings;
mod symbols;

pub use cursor::{Cursor, is_name_byte};
pub use diagnostic::{Diagnostic, Result, Severity, Span, nearest};
pub use expression::{Term, Value};
pub use reader::{Options, Reader, Statement, parse_defsym};
pub use report::{Error, Location, Report};
pub use sources::Sources;
pub use split::Dialect;
pub use strings::{is_all_name, unescape_name, write_name, write_string};
pub use symbols::{LabelId, Moment, Place, Scope, Symbols};
