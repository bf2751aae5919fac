//! AMD's files: code objects, offload bundles and the host files that embed them.

mod check;
mod info;
mod library;
mod patch;
mod tree;

use std::io::Write;

use gpuasm_host::Patched;
use gpuasm_hsaco::{self as hsaco, Target, bundle};
use gpuasm_syntax::Sources;

pub(crate) use self::info::describe;
use self::library::{map, write_each};
use crate::draw::Picture;
use crate::tree::Tree;
use crate::vendor::Vendor;
use crate::{
    AssembleOptions, CheckOptions, Checked, Contents, DisassembleOptions, Error, Format, Info,
    Input, Module, Output, Report, Result, Selection, Sink,
};

pub(crate) struct Amd;

impl Vendor for Amd {
    fn target_prefix(&self) -> &'static str {
        "gfx"
    }

    fn target_directives(&self) -> &'static [&'static str] {
        &[
            ".amdgcn_target",
            ".amdhsa_kernel",
            ".amdhsa_code_object_version",
        ]
    }

    fn source_endings(&self) -> &'static [&'static str] {
        &["s"]
    }

    fn recognises(&self, input: &Input) -> Result<bool> {
        let bundles = || bundle::find(input.bytes()).map_err(|cause| input.error(cause));
        Ok(hsaco::is_code_object(input.bytes()) || !bundles()?.is_empty())
    }

    fn disassemble(
        &self,
        input: &Input,
        options: &DisassembleOptions,
        out: &mut dyn Write,
    ) -> Result<Vec<Report>> {
        if let (true, Some(arch)) = (options.raw, &options.selection.arch) {
            let write = if options.listing {
                hsaco::write_raw_listing
            } else {
                hsaco::write_raw_source
            };
            write(target_named(arch)?, input.bytes(), out)
                .map_err(|cause| failure(input, cause))?;
            return Ok(Vec::new());
        }
        let is_alone = hsaco::is_code_object(input.bytes());
        let count = write_each(input, &options.selection, out, |found, out| {
            let name = if is_alone { input.name() } else { &found.name };
            let written = if options.listing {
                writeln!(out, "\n{}:\tfile format elf64-amdgpu", name.escape_debug())?;
                found.object.write_listing(&found.functions, out)
            } else {
                if !is_alone {
                    writeln!(
                        out,
                        "// {}\n.bundle {}",
                        name.escape_debug(),
                        found.home.bundle + 1
                    )?;
                }
                found.object.write_source(&found.functions, out)
            };
            written.map_err(|cause| failure(input, cause))
        })?;
        let advice = format_args!(
            "this is the source of {count} code objects, and `asm` takes one: choose with --arch, or use `gpuasm extract`"
        );
        Ok(Vec::from_iter(
            (count > 1 && !options.listing && options.selection.kernels.is_empty())
                .then(|| input.warning(advice)),
        ))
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

    fn assemble(&self, inputs: &[Input], options: &AssembleOptions) -> Result<Output> {
        let ([input], [] | [_]) = (inputs, &options.archs[..]) else {
            return Err(Error::usage(
                "an AMD code object is made from one source, for one target",
            ));
        };
        let mut assembled = assemble_source(input, options)?;
        Ok(Output {
            warnings: assembled.take_reports(),
            bytes: assembled.bytes,
        })
    }

    fn info(&self, input: &Input, selection: &Selection) -> Result<Info> {
        let modules = map(input, selection, |found| {
            let mut info = found.object.info().map_err(|cause| failure(input, cause))?;
            info.kernels
                .retain(|kernel| found.is_chosen(kernel.name.as_bytes()));
            Ok(Module {
                name: found.name,
                kind: "code object",
                target: found.object.target().id(),
                size: found.bytes.len() as u64,
                compression: found.compression,
                member: None,
                contents: Some(Contents::CodeObject(info)),
            })
        })?;
        let format = match input.bytes() {
            bytes if hsaco::is_code_object(bytes) => "code object",
            bytes if bundle::is_bundle(bytes) => "offload bundle",
            [b'!', ..] => "static archive",
            [b'M', ..] => "Windows host file",
            _ => "ELF host file",
        };
        Ok(Info::new(format, modules))
    }

    fn extract(&self, input: &Input, selection: &Selection, sink: &Sink) -> Result<()> {
        map(input, selection, |found| sink(&found.name, found.bytes)).map(drop)
    }

    fn check_source(&self, input: &Input, options: &CheckOptions) -> Result<Checked> {
        check::source(input, options)
    }

    fn check_binary(&self, input: &Input, options: &CheckOptions) -> Result<Checked> {
        check::binary(input, options)
    }

    fn pictures(&self, input: &Input, options: &CheckOptions) -> Result<Vec<Picture>> {
        check::pictures(input, options)
    }

    fn patch<'i>(
        &self,
        input: &'i Input,
        source: &Input,
        options: &AssembleOptions,
    ) -> Result<(Patched<'i>, Vec<Report>)> {
        patch::patch(input, source, options)
    }
}

fn assemble_source(input: &Input, options: &AssembleOptions) -> Result<hsaco::Assembled> {
    let (sources, options) = (Sources::new(), own_options(options)?);
    Ok(hsaco::assemble(
        &sources,
        source_text(&sources, input)?,
        &options,
    )?)
}

fn source_text<'s, 'i>(sources: &'s Sources<'i>, input: &'i Input) -> Result<&'s str> {
    if !crate::vendor::is_text(input.bytes()) {
        return Err(input.error("this is a binary, not a source; `gpuasm dis` makes one from it"));
    }
    Ok(sources.add(input.name(), input.bytes())?)
}

fn own_options(options: &AssembleOptions) -> Result<hsaco::AssembleOptions> {
    let output = match options.format {
        Format::Natural if options.relocatable => hsaco::Output::Relocatable,
        Format::Natural => hsaco::Output::Loadable,
        Format::Object => hsaco::Output::Relocatable,
        Format::Raw => hsaco::Output::Raw,
        Format::Fatbin => return Err(Error::usage("a fatbin cannot hold AMD code")),
    };
    let target = options.archs.first().map(|arch| target_named(arch));
    Ok(hsaco::AssembleOptions {
        target: target.transpose()?,
        syntax: options.syntax(),
        output,
        check: options.check,
        insert_waits: options.insert_waits,
    })
}

fn target_named(name: &str) -> Result<Target> {
    name.parse::<Target>()
        .map_err(|cause| Error::usage(cause.to_string()))
}

/// Keeps a failure to write apart from what is wrong with the input.
fn failure(input: &Input, cause: hsaco::Error) -> Error {
    match cause {
        hsaco::Error::Io(cause) => Error::Write(cause),
        _ => input.error(cause),
    }
}
