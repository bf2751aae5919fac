//! AMD's files: code objects, offload bundles and the host files that embed them.

use std::fmt;
use std::io::Write;

use gpuasm_hsaco::{self as hsaco, CodeObject, Target, bundle};
use gpuasm_syntax::demangle::{demangle, selects};
use gpuasm_syntax::{Sources, nearest};

use crate::info::distinct_targets;
use crate::vendor::Vendor;
use crate::{
    AssembleOptions, Contents, DisassembleOptions, Error, Format, Info, Input, Module, Output,
    Report, Result, Selection, Sink,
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
        let count = visit(input, &options.selection, |found| {
            let name = if is_alone { input.name() } else { &found.name };
            let written = if options.listing {
                writeln!(out, "\n{}:\tfile format elf64-amdgpu", name.escape_debug())?;
                found.object.write_listing(&found.functions, out)
            } else {
                if !is_alone {
                    writeln!(out, "// {}", name.escape_debug())?;
                }
                found.object.write_source(&found.functions, out)
            };
            written.map_err(|cause| failure(input, cause))
        })?;
        let advice = format_args!(
            "this is the source of {count} code objects, and `asm` takes one: choose with --arch, or use `gpuasm extract`"
        );
        Ok(Vec::from_iter(
            (count > 1 && !options.listing).then(|| input.warning(advice)),
        ))
    }

    fn assemble(&self, inputs: &[Input], options: &AssembleOptions) -> Result<Output> {
        let ([input], [] | [_]) = (inputs, &options.archs[..]) else {
            return Err(Error::usage(
                "an AMD code object is made from one source, for one target",
            ));
        };
        let output = match options.format {
            Format::Natural if options.relocatable => hsaco::Output::Relocatable,
            Format::Natural => hsaco::Output::Loadable,
            Format::Object => hsaco::Output::Relocatable,
            Format::Raw => hsaco::Output::Raw,
            Format::Fatbin => return Err(Error::usage("a fatbin cannot hold AMD code")),
        };
        let target = options
            .archs
            .first()
            .map(|arch| target_named(arch))
            .transpose()?;
        if !crate::vendor::is_text(input.bytes()) {
            return Err(
                input.error("this is a binary, not a source; `gpuasm dis` makes one from it")
            );
        }
        let sources = Sources::new();
        let text = sources.add(input.name(), input.bytes())?;
        let assembled = hsaco::assemble(
            &sources,
            text,
            &hsaco::AssembleOptions {
                target,
                syntax: options.syntax(),
                output,
            },
        )?;
        Ok(Output {
            bytes: assembled.bytes,
            warnings: assembled.warnings,
        })
    }

    fn info(&self, input: &Input, selection: &Selection) -> Result<Info> {
        let mut modules = Vec::new();
        visit(input, selection, |found| {
            let mut info = found.object.info().map_err(|cause| failure(input, cause))?;
            info.kernels.retain(|kernel| {
                found.functions.is_empty() || found.functions.contains(&kernel.name.as_bytes())
            });
            modules.push(Module {
                name: found.name,
                kind: "code object",
                target: found.object.target().id(),
                size: found.bytes.len() as u64,
                compression: found.compression,
                member: None,
                contents: Some(Contents::CodeObject(info)),
            });
            Ok(())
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
        visit(input, selection, |found| sink(&found.name, found.bytes)).map(drop)
    }

    fn patch(&self, input: &Input, _: &Input, _: &AssembleOptions) -> Result<Output> {
        Err(input.error("AMD code cannot be patched in place: edit what `gpuasm dis` gives for the code object, and assemble that"))
    }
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

/// A code object that was asked for.
struct Found<'f> {
    /// The name that it is extracted under.
    name: String,
    bytes: &'f [u8],
    object: &'f CodeObject<'f>,
    compression: Option<&'static str>,
    /// Its functions that were asked for, or none if all are.
    functions: Vec<&'f [u8]>,
}

/// Calls `each` on the selected code objects, one bundle at a time. Returns their number.
fn visit(
    input: &Input,
    selection: &Selection,
    mut each: impl FnMut(Found) -> Result<()>,
) -> Result<usize> {
    let wanted = selection.arch.as_deref().map(target_named).transpose()?;
    let (mut targets, mut names, mut count) = (Vec::new(), Vec::new(), 0);
    let mut missing: Vec<_> = selection.kernels.iter().collect();
    let mut look = |number: usize, bytes: &[u8], compression| {
        let object = CodeObject::parse(bytes).map_err(|cause| failure(input, cause))?;
        let target = object.target();
        targets.push(target.id());
        if wanted.is_some_and(|wanted| !target.serves(wanted)) {
            return Ok(());
        }
        let mut functions = Vec::new();
        if !selection.kernels.is_empty() {
            functions = object
                .function_names()
                .map_err(|cause| failure(input, cause))?;
            missing.retain(|kernel| !functions.iter().any(|name| selects(kernel, name)));
            names.extend(missing.first().and_then(|kernel| {
                nearest(
                    kernel,
                    functions.iter().map(|name| name.escape_ascii().to_string()),
                )
            }));
            functions.retain(|name| selection.kernels.iter().any(|kernel| selects(kernel, name)));
            if functions.is_empty() {
                return Ok(());
            }
        }
        count += 1;
        let name = format!(
            "{}.{number}.{}.co",
            input.stem(),
            target.id().replace(':', ".")
        );
        each(Found {
            name,
            bytes,
            object: &object,
            compression,
            functions,
        })
    };
    if hsaco::is_code_object(input.bytes()) {
        look(1, input.bytes(), None)?;
    } else {
        let bundles = bundle::find(input.bytes()).map_err(|cause| failure(input, cause))?;
        for (number, bundle) in (1..).zip(&bundles) {
            let unpacked = bundle.unpack().map_err(|cause| failure(input, cause))?;
            unpacked
                .code_objects()
                .try_for_each(|bytes| look(number, bytes, bundle.compression))?;
            input.report_progress(number as u64, bundles.len() as u64);
            input.release_pages();
        }
    }
    let has_target = |wanted: Target| {
        targets
            .iter()
            .filter_map(|id| id.parse::<Target>().ok())
            .any(|target| target.serves(wanted))
    };
    match (
        wanted.filter(|&wanted| !has_target(wanted)),
        missing.first(),
    ) {
        _ if targets.is_empty() => Err(input.error("its offload bundles hold no code objects")),
        (Some(wanted), _) => Err(input.error(format_args!(
            "there is no code for {wanted}, only for {}",
            distinct_targets(&targets).join(", ")
        ))),
        (_, Some(kernel)) => {
            let advice = nearest(kernel, &names)
                .map_or("`gpuasm info` lists the kernels".into(), |name| {
                    format!("did you mean `{name}`?")
                });
            Err(input.error(format_args!("there is no kernel `{kernel}`; {advice}")))
        }
        _ => Ok(count),
    }
}

/// Prints a code object's part of `gpuasm info`.
pub(crate) fn describe(info: &hsaco::Info, out: &mut fmt::Formatter) -> fmt::Result {
    writeln!(
        out,
        "  version {}{}",
        info.code_object_version,
        if info.relocatable {
            ", relocatable"
        } else {
            ""
        }
    )?;
    for kernel in &info.kernels {
        writeln!(out, "  kernel {}", kernel.name.escape_debug())?;
        if let Some(declaration) = demangle(kernel.name.as_bytes()) {
            writeln!(out, "    {}", declaration.escape_debug())?;
        }
        let hsaco::KernelInfo {
            code_size,
            vgprs,
            agprs,
            sgprs,
            wave_size,
            max_threads,
            ..
        } = kernel;
        writeln!(
            out,
            "    {code_size} bytes of code, {vgprs} VGPRs, {agprs} AGPRs, {sgprs} SGPRs, wave{wave_size}"
        )?;
        writeln!(
            out,
            "    {} bytes of LDS, {} of scratch, at most {max_threads} work-items",
            kernel.shared_memory, kernel.local_memory
        )?;
        for parameter in kernel
            .parameters
            .iter()
            .filter(|parameter| !parameter.kind.starts_with("hidden_"))
        {
            writeln!(
                out,
                "    parameter at {}: {} bytes, {}",
                parameter.offset,
                parameter.size,
                parameter.kind.escape_debug()
            )?;
        }
    }
    Ok(())
}
