//! An assembler and disassembler for GPU machine code.
//!
//! Each command of the `gpuasm` program is a function here. Binaries are recognised by their
//! content and sources by their target, so the same calls serve every vendor.
//!
//! ```
//! use gpuasm::{AssembleOptions, DisassembleOptions, Input};
//!
//! # fn main() -> Result<(), gpuasm::Error> {
//! let source = ".target sm_90\n.kernel nothing\n  EXIT ;\n.end\n";
//! let cubin = gpuasm::assemble(&[Input::new("nothing.sass", source)], &AssembleOptions::default())?;
//!
//! let mut text = Vec::new();
//! let input = Input::new("nothing.cubin", &cubin.bytes);
//! gpuasm::disassemble(&input, &DisassembleOptions::default(), &mut text)?;
//!
//! let again = gpuasm::assemble(&[Input::new("again.sass", &text)], &AssembleOptions::default())?;
//! assert_eq!(again.bytes, cubin.bytes);
//! # Ok(()) }
//! ```
//!
//! The layers below are exported too, for work on single instructions or on one kind of file.
//! Cargo features choose the vendors, and `cli` builds the program. Parallel work runs on the
//! current [rayon](https://docs.rs/rayon) pool.

#[cfg(feature = "amd")]
mod amd;
mod check;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod draw;
pub mod edit;
mod error;
mod info;
mod input;
#[cfg(feature = "nvidia")]
mod nvidia;
mod options;

#[cfg(feature = "nvidia")]
mod ptx_file;
pub mod tree;
mod vendor;

use std::io::Write;

pub use check::{CheckOptions, Checked, Cited, Finding};
pub use draw::Drawing;
pub use error::{Error, Result};
#[cfg(feature = "nvidia")]
pub use gpuasm_asfermi as asfermi;
#[cfg(feature = "nvidia")]
pub use gpuasm_cubin as cubin;
#[cfg(feature = "nvidia")]
pub use gpuasm_fatbin as fatbin;
#[cfg(feature = "nvidia")]
pub use gpuasm_ptx as ptx;
#[cfg(feature = "nvidia")]
pub use gpuasm_sass as sass;
#[cfg(feature = "nvidia")]
pub use gpuasm_sass_hazards as hazards;
pub use gpuasm_syntax::{Location, Report, Severity, limits, parse_defsym};
pub use info::{Contents, Info, Module};
pub use input::Input;
pub use options::{AssembleOptions, Compression, DisassembleOptions, Format, Selection};
#[cfg(feature = "nvidia")]
pub use ptx_file::{PtxInfo, PtxKernel, PtxParameter};
#[cfg(feature = "amd")]
pub use {gpuasm_amdgpu as amdgpu, gpuasm_amdgpu_hazards as amd_hazards, gpuasm_hsaco as hsaco};

/// Makes doctests of the manual's examples.
#[cfg(all(doctest, feature = "amd", feature = "nvidia"))]
#[doc = include_str!("../../../docs/amd-kernels.md")]
#[doc = include_str!("../../../docs/ptx.md")]
#[doc = include_str!("../../../docs/rust.md")]
#[doc = include_str!("../../../docs/sass-builder.md")]
mod manual {}

/// A binary, and what its maker has to say about it.
#[derive(Debug, Clone)]
pub struct Output {
    /// The file's bytes.
    pub bytes: Vec<u8>,
    /// What may not be as it was meant.
    pub warnings: Vec<Report>,
}

/// Receives the name and the bytes of each file that [`extract`] finds, from several threads.
pub type Sink<'s> = dyn Fn(&str, &[u8]) -> Result<()> + Sync + 's;

/// Writes the source of a binary, or the vendor's listing of it. Returns any warnings.
///
/// [`assemble`] turns the source of a whole cubin, fatbin or code object into the same bytes.
pub fn disassemble(
    input: &Input,
    options: &DisassembleOptions,
    out: &mut dyn Write,
) -> Result<Vec<Report>> {
    vendor_to_read(input, options)?.disassemble(input, options, out)
}

/// Writes a line of JSON for each instruction of a binary: its [`Tree`](tree::Tree). Returns any
/// warnings. The option `listing` means nothing here.
pub fn write_trees(
    input: &Input,
    options: &DisassembleOptions,
    out: &mut dyn Write,
) -> Result<Vec<Report>> {
    vendor_to_read(input, options)?.write_trees(input, options, out)
}

fn vendor_to_read(
    input: &Input,
    options: &DisassembleOptions,
) -> Result<&'static dyn vendor::Vendor> {
    let vendor = match &options.selection.arch {
        Some(arch) if options.raw => vendor::of_target(arch)?,
        None if options.raw => {
            return Err(Error::usage(
                "bare code names no target: give one with --arch",
            ));
        }
        _ => vendor::of_binary(input)?,
    };
    if options.raw && !options.selection.kernels.is_empty() {
        return Err(Error::usage("bare code has no kernels to select"));
    }
    Ok(vendor)
}

/// Assembles one source into a binary, or several into one that holds them all.
///
/// A single file of PTX is handed to NVIDIA's ptxas, which must be installed.
pub fn assemble(sources: &[Input], options: &AssembleOptions) -> Result<Output> {
    #[cfg(feature = "nvidia")]
    if let ([source], Format::Natural) = (sources, options.format)
        && ptx_file::recognises(source)
    {
        return ptx_file::compile(source, options);
    }
    vendor::of_sources(sources, options)?.assemble(sources, options)
}

/// Finds the hazards and mistakes in a binary or a source. An error means that the file could not
/// be looked at; what keeps a source from being assembled is a finding.
pub fn check(input: &Input, options: &CheckOptions) -> Result<Checked> {
    #[cfg(feature = "nvidia")]
    if ptx_file::recognises(input) {
        return Ok(ptx_file::check(input).into_iter().collect());
    }
    if !vendor::is_source(input) {
        return vendor::of_binary(input)?.check_binary(input, options);
    }
    let vendor = vendor::of_sources(std::slice::from_ref(input), &options.for_assembly())?;
    match vendor.check_source(input, options) {
        Err(Error::Source(error)) => Ok(error.reports.into_iter().collect()),
        other => other,
    }
}

/// Writes the control-flow graphs of the kernels in a binary or a source.
pub fn draw(
    input: &Input,
    options: &CheckOptions,
    drawing: Drawing,
    out: &mut dyn Write,
) -> Result<()> {
    if vendor::is_source(input) {
        let assembly = AssembleOptions {
            check: false,
            ..options.for_assembly()
        };
        let binary = assemble(std::slice::from_ref(input), &assembly)?;
        let mut options = options.clone();
        options.selection.arch = None;
        return draw(
            &Input::new(input.name(), &binary.bytes),
            &options,
            drawing,
            out,
        );
    }
    let pictures = vendor::of_binary(input)?.pictures(input, options)?;
    if pictures.is_empty() {
        return Err(input.error("there is no kernel in it"));
    }
    Ok(draw::write(&pictures, drawing, out)?)
}

/// Lists the targets, kernels and resources of a binary, without decoding its code.
pub fn info(input: &Input, selection: &Selection) -> Result<Info> {
    #[cfg(feature = "nvidia")]
    if ptx_file::recognises(input) {
        return ptx_file::info(input, selection);
    }
    vendor::of_binary(input)?.info(input, selection)
}

/// Writes a file of PTX in a regular layout, with its comments.
#[cfg(feature = "nvidia")]
pub fn format_ptx(input: &Input, out: &mut dyn Write) -> Result<()> {
    ptx_file::format(input, out)
}

/// Hands each cubin, code object and PTX module in a binary to `sink`.
///
/// The names are plain file names, made of the input's name, a number and the target.
pub fn extract(input: &Input, selection: &Selection, sink: &Sink) -> Result<()> {
    vendor::of_binary(input)?.extract(input, selection, sink)
}

/// The binary with the kernels in `source` replaced, and all else as it was.
pub fn patch(input: &Input, source: &Input, options: &AssembleOptions) -> Result<Output> {
    let (patched, warnings) = vendor::of_binary(input)?.patch(input, source, options)?;
    let bytes = patched.into_bytes();
    Ok(Output { bytes, warnings })
}

/// Writes what [`patch`] gives, and returns any warnings. Of a library that [`Input::open`] has
/// mapped, little is in memory at a time.
pub fn write_patched(
    input: &Input,
    source: &Input,
    options: &AssembleOptions,
    out: &mut dyn Write,
) -> Result<Vec<Report>> {
    let (patched, warnings) = vendor::of_binary(input)?.patch(input, source, options)?;
    for piece in patched.pieces() {
        for chunk in piece.chunks(4 << 20) {
            out.write_all(chunk)?;
            input.release_pages();
        }
    }
    Ok(warnings)
}
