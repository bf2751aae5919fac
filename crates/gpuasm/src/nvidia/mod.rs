//! NVIDIA's files: cubins, fatbins and the host files that embed them.

mod assemble;
mod check;
mod disassemble;
mod draw;
mod embedded_ptx;
mod fatbin_source;
mod fatbin_text;
mod info;
mod library;
mod patch;
mod tree;

use std::io::Write;

use gpuasm_cubin::Cubin;
use gpuasm_fatbin::{Arch, Container, Format, Patched};
use gpuasm_sass::Target;

pub(crate) use self::info::describe;
use self::library::{Chosen, Library, cubins_of};
use crate::draw::Picture;
use crate::info::distinct_targets;
use crate::tree::Tree;
use crate::vendor::Vendor;
use crate::{
    AssembleOptions, CheckOptions, Checked, DisassembleOptions, Error, Info, Input, Output, Report,
    Result, Selection, Sink,
};

pub(crate) struct Nvidia;

impl Vendor for Nvidia {
    fn target_prefix(&self) -> &'static str {
        "sm_"
    }

    fn target_directives(&self) -> &'static [&'static str] {
        &[".target", ".fatbin"]
    }

    fn source_endings(&self) -> &'static [&'static str] {
        &["sass"]
    }

    fn recognises(&self, input: &Input) -> Result<bool> {
        let bytes = input.bytes();
        if gpuasm_cubin::is_cubin(bytes) {
            return Ok(true);
        }
        Container::holds_fatbins(bytes).map_err(|cause| input.error(cause))
    }

    fn disassemble(
        &self,
        input: &Input,
        options: &DisassembleOptions,
        out: &mut dyn Write,
    ) -> Result<Vec<Report>> {
        disassemble::disassemble(input, options, out)
    }

    fn write_trees(
        &self,
        input: &Input,
        options: &DisassembleOptions,
        out: &mut dyn Write,
    ) -> Result<Vec<Report>> {
        tree::write(input, options, out)
    }

    fn tree_of(&self, line: &str, arch: &str) -> Result<Tree> {
        tree::of_line(line, arch)
    }

    fn are_independent(&self, lines: [&str; 2], arch: &str) -> Result<bool> {
        let target = target_named(arch)?;
        // A tag ties its instruction to something outside the line.
        let instruction = |line: &str| match &gpuasm_sass::syntax::parse_line(line).ok()?[..] {
            [statement] if !line.contains("; .") => statement.instruction(target).ok(),
            _ => None,
        };
        let both = instruction(lines[0]).zip(instruction(lines[1]));
        Ok(both.is_some_and(|(first, second)| gpuasm_sass_hazards::are_independent(first, second)))
    }

    fn assemble(&self, sources: &[Input], options: &AssembleOptions) -> Result<Output> {
        assemble::assemble(sources, options)
    }

    fn info(&self, input: &Input, selection: &Selection) -> Result<Info> {
        info::info(input, selection)
    }

    fn extract(&self, input: &Input, selection: &Selection, sink: &Sink) -> Result<()> {
        match Binary::open(input, selection)? {
            Binary::Cubin(cubin) => sink(&cubin_name(input, &cubin), input.bytes()),
            Binary::Library(library) => {
                let mut chosen = library.select(selection)?;
                chosen.retain(|item| item.is_readable());
                let write = |item: &_, content: &_| sink(&library.file_name(item), content);
                library.visit(&chosen, write, |_, ()| Ok(()))
            }
        }
    }

    fn patch<'i>(
        &self,
        input: &'i Input,
        source: &Input,
        options: &AssembleOptions,
    ) -> Result<(Patched<'i>, Vec<Report>)> {
        patch::patch(input, source, options)
    }

    fn check_source(&self, input: &Input, options: &CheckOptions) -> Result<Checked> {
        embedded_ptx::check_source(input, options)
    }

    fn check_binary(&self, input: &Input, options: &CheckOptions) -> Result<Checked> {
        embedded_ptx::check_binary(input, options)
    }

    fn pictures(&self, input: &Input, options: &CheckOptions) -> Result<Vec<Picture>> {
        draw::pictures(input, options)
    }
}

/// A file with NVIDIA's code in it.
enum Binary<'i> {
    Cubin(Box<Cubin<'i>>),
    Library(Library<'i>),
}

impl<'i> Binary<'i> {
    /// Reads the headers. A lone cubin must hold what `selection` asks for.
    fn open(input: &'i Input<'i>, selection: &Selection) -> Result<Self> {
        if Format::of(input.bytes()).is_some() && !gpuasm_cubin::is_cubin(input.bytes()) {
            return Library::open(input).map(Self::Library);
        }
        let cubin = Cubin::parse(input.bytes()).map_err(|cause| input.error(cause))?;
        if let Some(name) = &selection.arch {
            library::matching_archs(input, name, &[arch_of(&cubin)?])?;
        }
        if let Some(missing) = selection
            .kernels
            .iter()
            .find(|name| !cubin.has_kernel(name))
        {
            return Err(input.no_such_kernel(missing, cubin.function_names()));
        }
        Ok(Self::Cubin(cubin.into()))
    }
}

/// The selected cubins whose instructions are known, and a warning if others are left out.
fn known_cubins<'l>(
    library: &'l Library,
    selection: &Selection,
) -> Result<(Vec<Chosen<'l>>, Option<Report>)> {
    let (known, unknown): (Vec<_>, Vec<_>) = cubins_of(&library.select(selection)?)
        .into_iter()
        .partition(|item| fatbin_text::is_known(item.arch()));
    let targets = distinct_targets(unknown.iter().map(Chosen::arch)).join(", ");
    let (input, left_out) = (
        library.input,
        format!("the instructions of {targets} are not known"),
    );
    match (known.is_empty(), unknown.is_empty()) {
        (true, true) => Err(input.error("there is no machine code in it")),
        (true, false) => Err(input.error(left_out)),
        (false, true) => Ok((known, None)),
        (false, false) => {
            let warning = input.warning(format_args!("{left_out}, so that code is left out"));
            Ok((known, Some(warning)))
        }
    }
}

fn arch_of(cubin: &Cubin) -> Result<Arch> {
    cubin.arch().parse().map_err(Error::Usage)
}

fn target_named(name: &str) -> Result<Target> {
    name.parse::<Target>()
        .map_err(|cause| Error::usage(cause.to_string()))
}

/// The name that a lone cubin is extracted under.
fn cubin_name(input: &Input, cubin: &Cubin) -> String {
    format!("{}.1.{}.cubin", input.stem(), cubin.arch())
}

/// Keeps a failure to write apart from what is wrong with the cubin at `place`.
fn cubin_error(input: &Input, place: &str, cause: gpuasm_cubin::Error) -> Error {
    match cause {
        gpuasm_cubin::Error::Io(cause) => Error::Write(cause),
        _ => input.error(format_args!("{place}{cause}")),
    }
}
