//! Source and listings of cubins, fatbins and host files.

use std::io::Write;

use gpuasm_cubin::Cubin;
use gpuasm_fatbin::{Format, Kind};

use super::library::{Chosen, Library, cubins_of};
use super::{Binary, cubin_error, fatbin_text, target_named};
use crate::info::distinct_targets;
use crate::{DisassembleOptions, Input, Report, Result};

pub(super) fn disassemble(
    input: &Input,
    options: &DisassembleOptions,
    out: &mut dyn Write,
) -> Result<Vec<Report>> {
    let selection = &options.selection;
    let written = if let (true, Some(arch)) = (options.raw, &selection.arch) {
        let target = target_named(arch)?;
        match options.listing {
            true => gpuasm_cubin::write_raw_listing(target, input.bytes(), out),
            false => gpuasm_cubin::write_raw_source(target, input.bytes(), out),
        }
    } else {
        match Binary::open(input, selection)? {
            Binary::Cubin(cubin) => write_cubin(&cubin, &selection.kernels, options, out),
            Binary::Library(library) => return write_library(&library, options, out),
        }
    };
    written.map_err(|cause| cubin_error(input, "", cause))?;
    Ok(Vec::new())
}

fn write_cubin(
    cubin: &Cubin,
    kernels: &[String],
    options: &DisassembleOptions,
    out: &mut dyn Write,
) -> Result<(), gpuasm_cubin::Error> {
    match options.listing {
        true => cubin.write_listing(kernels, out),
        false => cubin.write_source(kernels, out),
    }
}

fn write_library(
    library: &Library,
    options: &DisassembleOptions,
    out: &mut dyn Write,
) -> Result<Vec<Report>> {
    let selection = &options.selection;
    let selected = library.select(selection)?;
    let (known, unknown): (Vec<_>, Vec<_>) = cubins_of(&selected)
        .into_iter()
        .partition(|item| fatbin_text::is_known(item.arch()));
    let unknown = distinct_targets(unknown.iter().map(Chosen::arch)).join(", ");
    let is_whole = selection.arch.is_none() && selection.kernels.is_empty();
    let is_lossless = is_whole && !options.listing && library.container.format == Format::Fatbin;

    // One cubin by itself is written bare, as `patch` takes it. Otherwise PTX is written too.
    let has_ptx = !options.listing && known.len() != 1 && selected.iter().any(Chosen::is_ptx);

    if is_lossless {
        fatbin_text::write_whole(library, out)?;
    } else if has_ptx {
        let is_written =
            |item: &Chosen| item.is_ptx() || item.is_cubin() && fatbin_text::is_known(item.arch());
        let images: Vec<_> = selected.into_iter().filter(is_written).collect();
        write_cubins(library, &images, options, out)?;
    } else if known.is_empty() && unknown.is_empty() {
        return Err(library
            .input
            .error("there is no machine code in it; `gpuasm extract` writes out PTX"));
    } else if known.is_empty() {
        return Err(library
            .input
            .error(format_args!("the instructions of {unknown} are not known")));
    } else {
        write_cubins(library, &known, options, out)?;
    }
    let fate = if is_lossless {
        "written as data"
    } else {
        "left out"
    };
    let warning =
        format_args!("the instructions of {unknown} are not known, so that code is {fate}");
    Ok(Vec::from_iter(
        (!unknown.is_empty()).then(|| library.input.warning(warning)),
    ))
}

fn write_cubins(
    library: &Library,
    cubins: &[Chosen],
    options: &DisassembleOptions,
    out: &mut dyn Write,
) -> Result<()> {
    // A single cubin is written as if it had been extracted.
    let is_wrapped = cubins.len() > 1 && !options.listing;
    library.write_each(cubins, out, |index, content, out| {
        let (item, fatbins) = (&cubins[index], &library.container.fatbins);
        let last = index.checked_sub(1).map(|last| cubins[last].fatbin);
        let member = |index: usize| fatbins[index].member.as_ref();
        if is_wrapped && last != Some(item.fatbin) {
            fatbin_text::write_fatbin_line(&fatbins[item.fatbin], out)?;
        } else if let Some(name) = member(item.fatbin)
            .filter(|&name| options.listing && last.and_then(member) != Some(name))
        {
            writeln!(
                out,
                "\nmember {}:{}:",
                library.input.name(),
                name.escape_debug()
            )?;
        }
        if item.is_ptx() && is_wrapped {
            return fatbin_text::write_image(library, item.entry, item.image, content, out);
        } else if item.is_ptx() {
            return Ok(out.write_all(content)?);
        }
        let cubin = library.cubin(item, content)?;
        if options.listing {
            write_listing_heading(item, out)?;
        } else if is_wrapped {
            fatbin_text::write_image_line("sass", item.entry, item.image, content, out)?;
        }
        write_cubin(&cubin, &item.kernels, options, out)
            .map_err(|cause| library.error_in(item.image, cause))?;
        if is_wrapped {
            out.write_all(fatbin_text::END_IMAGE)?;
        }
        Ok(())
    })
}

/// What cuobjdump prints before each cubin of a fatbin.
fn write_listing_heading(item: &Chosen, out: &mut dyn Write) -> Result<()> {
    let attributes = &item.image.attributes;
    debug_assert_eq!(attributes.kind, Kind::Cubin);
    let has = |flag: u64| attributes.flags & flag != 0;
    let (major, minor) = attributes.version;
    let hosts = [(0x10, "linux"), (0x20, "mac"), (0x40, "windows")];
    let host = hosts
        .iter()
        .find(|(flag, _)| has(*flag))
        .map_or("unknown", |(_, name)| name);
    writeln!(
        out,
        "\nFatbin elf code:\n================\narch = {}",
        attributes.arch
    )?;
    writeln!(out, "code version = [{major},{minor}]\nhost = {host}")?;
    writeln!(out, "compile_size = {}bit", if has(0x1) { 64 } else { 32 })?;
    if has(0x2) {
        writeln!(out, "has debug info")?;
    }
    if item.entry.compression() != Some(gpuasm_fatbin::Compression::None) {
        writeln!(out, "compressed")?;
    }
    if !attributes.identifier.is_empty() {
        writeln!(out, "identifier = {}", attributes.identifier.escape_ascii())?;
    }
    Ok(())
}
