//! The native half of the Python package. The files in `gpuasm/` give it defaults and types.

mod amd;
mod commands;
mod editing;
mod errors;
mod ptx;
mod sass;
mod syntax;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        amd::amd,
        commands::{assemble, check, disassemble, extract, format_ptx, info, main, patch},
        editing::{Binary, control, statement},
        ptx::ptx,
        sass::sass,
        syntax::{Statement, parse_listing},
    };
}
