//! AMD code objects: from source to a loadable or relocatable file and back, with no LLVM.
//!
//! [`assemble`] reads LLVM's syntax and links the result. [`CodeObject::write_source`] gives text
//! from which it makes the same file again. [`bundle`] finds code objects in host libraries.

mod assemble;
pub mod build;
pub mod bundle;
mod descriptor;
mod disassemble;
mod frame;
mod hazards;
mod header;
mod link;
mod metadata;
mod object;

pub use assemble::{AssembleOptions, Assembled, Output, Survey, assemble, survey};
pub use disassemble::{write_raw_listing, write_raw_source};
pub use gpuasm_amdgpu::Target;
pub use hazards::{Checkers, Function, Hazard};
pub use object::{Argument, CodeObject, Info, KernelInfo, is_code_object};

/// Why a binary cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Its ELF structure is damaged.
    #[error(transparent)]
    Elf(#[from] gpuasm_elf::Error),
    /// Anything else about the input; the text says what.
    #[error("{0}")]
    Invalid(String),
    /// The output cannot be written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
