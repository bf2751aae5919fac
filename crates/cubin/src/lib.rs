//! NVIDIA cubins: read, disassemble, edit and assemble.
//!
//! Text and files meet in one model, [`Program`]:
//!
//! | From | To | By |
//! | --- | --- | --- |
//! | text | program | [`parse`] |
//! | file | program | [`Cubin::to_program`] |
//! | program | file | [`Program::to_cubin`], or [`Cubin::patch`] for a part of one |
//! | file | text | [`Cubin::write_source`], which decodes one function at a time |
//!
//! ```
//! use gpuasm_cubin::{AssembleOptions, Cubin, assemble};
//! use gpuasm_syntax::Sources;
//!
//! let sources = Sources::new();
//! let text = sources.add("k.sass", b".target sm_90\n.kernel k\n.param u64 data\nEXIT ;\n.end")?;
//! let bytes = assemble(&sources, text, &AssembleOptions::default())?.bytes;
//! assert_eq!(Cubin::parse(&bytes)?.info().kernels[0].parameters[0].size, 8);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod analysis;
mod assemble;
pub mod build;
mod complete;
mod debug;
mod encode;
mod error;
mod file;
mod format;
mod forms;
mod info;
mod irregular;
mod layout;
mod lift;
mod link;
mod needs;
mod padding;
mod parse;
mod print;
mod program;
mod returns;
mod threads;
mod trace;
mod words;

pub use analysis::diagnostics;
pub use assemble::{AssembleOptions, Assembled, assemble, assemble_raw, parse};
pub use error::Error;
pub use file::{Cubin, is_cubin};
pub use format::attribute::{Format, id as attribute};
pub use gpuasm_sass::Target;
pub use gpuasm_sass_hazards::{Binding, NamedRegister};
use gpuasm_syntax::demangle;
pub use gpuasm_syntax::demangle::selects;
pub use info::{Info, KernelInfo, VariableInfo};
pub use print::{write_raw_listing, write_raw_source};
pub use program::{
    Addend, Attribute, Data, Function, Item, Label, Line, Memory, Original, Parameter, Program,
    Relocation, Space, SymbolRef, Tag, Value, Variable,
};
pub use words::raw_words;
