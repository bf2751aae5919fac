//! Puts the kernels of a source into a cubin, fatbin or host file.

use std::collections::{BTreeMap, BTreeSet};

use gpuasm_cubin::Program;
use gpuasm_fatbin::{Arch, Image, Kind, Patched};
use gpuasm_syntax::{Diagnostic, Sources};

use super::assemble::{cubin_options, read_items, targets};
use super::fatbin_source::{Body, Item, starts_with};
use super::library::{Chosen, Library, cubins_of};
use super::{Binary, target_named};
use crate::info::distinct_targets;
use crate::{AssembleOptions, Error, Input, Report, Result, Selection};

pub(super) fn patch<'i>(
    input: &'i Input,
    source: &Input,
    options: &AssembleOptions,
) -> Result<(Patched<'i>, Vec<Report>)> {
    let binary = Binary::open(input, &Selection::default())?;
    let [mut target] = targets(options)?[..] else {
        return Err(Error::usage("a patch is assembled for one target"));
    };
    if let Binary::Cubin(cubin) = &binary {
        let own = target_named(&cubin.arch()).map_err(|cause| input.error(cause))?;
        target = target.or(Some(own));
    }
    let sources = Sources::new();
    let text = sources.add(source.name(), source.bytes())?;
    let mut warnings = Vec::new();
    let mut programs = Vec::new();
    for (text, number) in parts(&sources, text, options)? {
        let (program, more) = gpuasm_cubin::parse(&sources, text, &cubin_options(options, target))?;
        warnings.extend(more);
        programs.push((program, number));
    }
    if programs
        .iter()
        .all(|(program, _)| program.kernel_names().next().is_none())
    {
        return Err(source.error("there is no kernel in it"));
    }
    let patched = match (binary, &programs[..]) {
        (Binary::Cubin(cubin), [(program, _)]) => cubin.patch_in(program, &sources)?.into(),
        (Binary::Cubin(_), _) => {
            return Err(source.error("it describes several cubins, and the file to patch is one"));
        }
        (Binary::Library(library), _) => {
            patch_library(&library, &sources, &programs, &mut warnings)?
        }
    };
    Ok((patched, warnings))
}

/// The text of each cubin in the source, with the number of the cubin that it is meant for.
fn parts<'s>(
    sources: &'s Sources,
    text: &'s str,
    options: &AssembleOptions,
) -> Result<Vec<(&'s str, Option<usize>)>> {
    if !starts_with(text, ".fatbin") {
        return Ok(vec![(text, None)]);
    }
    let mut parts = Vec::new();
    for item in read_items(sources, text, options)? {
        if let Item::Image(image) = item
            && let Body::Sass(text) = image.body
        {
            if image
                .properties
                .number
                .is_some_and(|number| parts.iter().any(|&(_, n)| n == Some(number)))
            {
                let error = Diagnostic::error(image.at, "an earlier image has the same number");
                return Err(sources.error([error]).into());
            }
            parts.push((text, image.properties.number));
        }
    }
    Ok(parts)
}

fn patch_library<'i>(
    library: &Library<'i>,
    sources: &Sources,
    programs: &[(Program, Option<usize>)],
    warnings: &mut Vec<Report>,
) -> Result<Patched<'i>> {
    let cubins = cubins_of(&library.all());
    let mut replacements: BTreeMap<usize, Vec<u8>> = BTreeMap::new();
    for (program, number) in programs {
        let homes = homes(library, &cubins, program, *number)?;
        let mut patched = Vec::new();
        let patch = |item: &Chosen, content: &[u8]| {
            let content = replacements
                .get(&item.image.number)
                .map_or(content, Vec::as_slice);
            let bytes = library.cubin(item, content)?.patch_in(program, sources)?;
            Ok((bytes != content).then_some(bytes))
        };
        library.visit(&homes, patch, |item, bytes| {
            patched.extend(bytes.map(|bytes| (item.image.number, bytes)));
            Ok(())
        })?;
        replacements.extend(patched);
    }
    let is_patched = |image: &Image| {
        image.attributes.kind == Kind::Cubin && replacements.contains_key(&image.number)
    };
    let mut notes = BTreeSet::new();
    for fatbin in &library.container.fatbins {
        let others: Vec<_> = fatbin.images().filter(|image| !is_patched(image)).collect();
        for image in fatbin.images().filter(|image| is_patched(image)) {
            notes.extend(rivals(image.attributes.arch, &others));
        }
    }
    warnings.extend(notes.into_iter().map(|note| library.input.warning(note)));
    library
        .container
        .replace_cubins(&replacements)
        .map_err(|cause| library.input.error(cause))
}

/// The cubins that the kernels of `program` go into.
fn homes<'l>(
    library: &'l Library,
    cubins: &[Chosen<'l>],
    program: &Program,
    number: Option<usize>,
) -> Result<Vec<Chosen<'l>>> {
    let arch: Arch = program.target.name().parse().map_err(Error::Usage)?;
    let is_for_target = |item: &Chosen| item.arch().without_family() == arch.without_family();
    if let Some(number) = number {
        let home = cubins
            .get(number.wrapping_sub(1))
            .filter(|item| is_for_target(item));
        let missing = || {
            library
                .input
                .error(format_args!("it has no cubin {number} for {arch}"))
        };
        return Ok(vec![home.ok_or_else(missing)?.clone()]);
    }
    let kernels = program
        .kernel_names()
        .map(|name| String::from_utf8_lossy(name).into_owned());
    let selection = Selection {
        arch: Some(arch.to_string()),
        kernels: kernels.collect(),
    };
    let mut homes = library.select(&selection)?;
    homes.retain(|item| is_for_target(item) && item.kernels.len() == selection.kernels.len());

    // Copies of one kernel are all replaced, but kernels that share only their name are not.
    let mut versions = BTreeSet::new();
    let write = |item: &Chosen, content: &[u8]| {
        let mut text = Vec::new();
        let written = library
            .cubin(item, content)?
            .write_source(&item.kernels, &mut text);
        written
            .map(|()| text)
            .map_err(|cause| library.error_in(item.image, cause))
    };
    if homes.len() > 1 {
        library.visit(&homes, write, |_, text| {
            versions.insert(text);
            Ok(())
        })?;
    }
    let problem = match versions.len() {
        _ if homes.is_empty() => format!("no one cubin for {arch} holds all kernels of the source"),
        0 | 1 => return Ok(homes),
        _ => format!(
            "{} cubins for {arch} hold kernels of this name, and they differ",
            homes.len()
        ),
    };
    let advice = "start from `gpuasm dis --arch A --kernel K` of this file, which says where each kernel belongs";
    Err(library.input.error(format_args!("{problem}; {advice}")))
}

/// Says what the driver may run in place of a cubin for `patched`, of the `others` in its fatbin.
fn rivals(patched: Arch, others: &[&Image]) -> Vec<String> {
    let archs = |kind: Kind, test: &dyn Fn(Arch) -> bool| {
        let of_kind = others
            .iter()
            .map(|image| &image.attributes)
            .filter(|other| other.kind == kind);
        let names = distinct_targets(of_kind.map(|other| other.arch).filter(|&arch| test(arch)));
        (!names.is_empty()).then(|| names.join(", "))
    };
    let same = archs(Kind::Cubin, &|other| other.sm == patched.sm);
    let closer = archs(Kind::Cubin, &|other| {
        other.sm > patched.sm && patched.cubin_runs_on(other.sm)
    });
    let ptx = archs(Kind::Ptx, &|_| true);
    let notes = [
        same.map(|names| format!("an unpatched cubin for {names}, which the driver may choose on the same GPU")),
        closer.map(|names| format!("unpatched cubins for {names}, which the driver chooses on those GPUs")),
        ptx.map(|names| {
            format!("unpatched PTX for {names}, which the driver may compile instead: on a later GPU, or under CUDA_FORCE_PTX_JIT=1")
        }),
    ];
    notes
        .into_iter()
        .flatten()
        .map(|note| format!("the fatbin with the patched {patched} code also holds {note}"))
        .collect()
}
