//! Lists what a cubin, fatbin or host file holds.

use std::fmt;

use gpuasm_cubin::{Cubin, KernelInfo};
use gpuasm_fatbin::{Compression, Format};

use super::library::{Chosen, Library, kind_name};
use super::{Binary, cubin_name};
use crate::info::escaped;
use crate::{Contents, Info, Input, Module, PtxInfo, Result, Selection};

pub(super) fn info(input: &Input, selection: &Selection) -> Result<Info> {
    let library = match Binary::open(input, selection)? {
        Binary::Library(library) => library,
        Binary::Cubin(cubin) => {
            let module = Module {
                name: cubin_name(input, &cubin),
                kind: "cubin",
                target: cubin.arch(),
                size: input.bytes().len() as u64,
                compression: None,
                member: None,
                contents: Some(contents(&cubin, &selection.kernels)),
            };
            return Ok(Info::new("cubin", vec![module]));
        }
    };
    let chosen = library.select(selection)?;
    let readable: Vec<_> = chosen
        .iter()
        .filter(|item| item.is_readable())
        .cloned()
        .collect();
    let mut read = Vec::new();
    let look = |item: &Chosen, content: &[u8]| {
        let cubin = item
            .is_cubin()
            .then(|| library.cubin(item, content))
            .transpose()?;
        // PTX that cannot be read is still listed.
        let ptx = || {
            Some(Contents::Ptx(
                PtxInfo::read("", content, &item.kernels).ok()?.0,
            ))
        };
        let found = cubin.map(|cubin| contents(&cubin, &item.kernels));
        Ok((content.len() as u64, found.or_else(ptx)))
    };
    library.visit(&readable, look, |_, found| {
        read.push(found);
        Ok(())
    })?;
    let mut read = read.into_iter();
    let modules = chosen.iter().map(|item| {
        let found = item.is_readable().then(|| read.next()).flatten();
        let (size, contents) = found.unwrap_or((item.entry.unpacked_size(), None));
        module(&library, item, size, contents)
    });
    let format = match library.container.format {
        Format::Fatbin => "fatbin",
        Format::Elf => "ELF host file",
        Format::Pe => "Windows host file",
        Format::Archive => "static archive",
    };
    Ok(Info::new(format, modules.collect()))
}

fn module(library: &Library, item: &Chosen, size: u64, contents: Option<Contents>) -> Module {
    let compression = item
        .entry
        .compression()
        .filter(|&method| method != Compression::None);
    Module {
        name: library.file_name(item),
        kind: kind_name(item.image.attributes.kind),
        target: item.arch().to_string(),
        size,
        compression: compression.map(Compression::name),
        member: library.container.fatbins[item.fatbin].member.clone(),
        contents,
    }
}

fn contents(cubin: &Cubin, kernels: &[String]) -> Contents {
    let mut info = cubin.info();
    if !kernels.is_empty() {
        info.kernels.retain(|kernel| {
            kernels
                .iter()
                .any(|name| gpuasm_cubin::selects(name, kernel.name.as_bytes()))
        });
    }
    Contents::Cubin(info)
}

/// Writes a cubin's kernels and variables for people to read.
pub(crate) fn describe(cubin: &gpuasm_cubin::Info, out: &mut fmt::Formatter) -> fmt::Result {
    cubin
        .kernels
        .iter()
        .try_for_each(|kernel| describe_kernel(kernel, out))?;
    for variable in &cubin.variables {
        let name = escaped(&variable.name);
        writeln!(
            out,
            "  variable {name}: {}, {} bytes",
            variable.space, variable.size
        )?;
    }
    Ok(())
}

fn describe_kernel(kernel: &KernelInfo, out: &mut fmt::Formatter) -> fmt::Result {
    let kind = if kernel.is_entry {
        "kernel"
    } else {
        "function"
    };
    writeln!(out, "  {kind} {}", escaped(&kernel.name))?;
    if let Some(demangled) = &kernel.demangled {
        writeln!(out, "    demangled   {}", escaped(demangled))?;
    }
    writeln!(out, "    code        {} bytes", kernel.code_size)?;
    writeln!(out, "    registers   {}", kernel.registers)?;
    writeln!(out, "    barriers    {}", kernel.barriers)?;
    let (shared, local, constant) = (
        kernel.shared_memory,
        kernel.local_memory,
        kernel.constant_memory,
    );
    writeln!(
        out,
        "    memory      {shared} bytes shared, {local} local, {constant} constant"
    )?;
    if !kernel.parameters.is_empty() {
        let slots = kernel
            .parameters
            .iter()
            .map(|slot| format!("{} bytes at {:#x}", slot.size, slot.offset));
        writeln!(
            out,
            "    parameters  {}",
            slots.collect::<Vec<_>>().join(", ")
        )?;
    }
    let shapes = [
        ("max threads", kernel.max_threads),
        ("threads", kernel.required_threads),
        ("cluster", kernel.cluster),
    ];
    for (label, shape) in shapes {
        if let Some([x, y, z]) = shape {
            writeln!(out, "    {label:<11} {x} x {y} x {z}")?;
        }
    }
    Ok(())
}
