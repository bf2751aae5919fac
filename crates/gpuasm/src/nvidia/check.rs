//! Hazards in cubins, libraries and sources.

use gpuasm_cubin::{Cubin, selects};
use gpuasm_sass_hazards::Kernel;
use gpuasm_syntax::{Sources, Span};
use rayon::prelude::*;

use super::assemble::{cubin_options, targets};
use super::fatbin_source::starts_with;
use super::library::Chosen;
use super::{Binary, cubin_error, known_cubins};
use crate::check::listing;

use crate::{CheckOptions, Checked, Cited, Finding, Input, Report, Result, Selection};

/// The statement at `at`, as `dis` would write it but for labels.
pub(super) fn statement(kernel: &Kernel, at: usize) -> String {
    let mut text = Vec::new();
    match kernel.code[at] {
        Some(instruction) => instruction.write_source(kernel.address(at), None, &mut text),
        None => text.extend(b".inst"),
    }
    String::from_utf8_lossy(&text).into_owned()
}

/// Does `work` on each selected kernel of a binary, in parallel. It is given the name of the
/// kernel's cubin and its own. Returns the results in order, and a warning if code was left out.
pub(super) fn each_kernel<T: Send>(
    input: &Input,
    selection: &Selection,
    work: impl Fn(&str, &[u8], &Kernel) -> Result<T> + Sync,
) -> Result<(Vec<T>, Option<Report>)> {
    let in_cubin = |cubin: &Cubin, file: &str, place: &str, names: &[String]| -> Result<Vec<T>> {
        let kernels = cubin
            .kernels(names)
            .map_err(|cause| cubin_error(input, place, cause))?;
        kernels
            .par_iter()
            .map(|(name, decode)| work(file, name, &decode()))
            .collect()
    };
    let library = match Binary::open(input, selection)? {
        Binary::Cubin(cubin) => {
            return Ok((
                in_cubin(&cubin, input.name(), "", &selection.kernels)?,
                None,
            ));
        }
        Binary::Library(library) => library,
    };
    let (known, left_out) = known_cubins(&library, selection)?;
    let mut results = Vec::new();
    let work = |item: &Chosen, content: &[u8]| {
        let file = library.file_name(item);
        in_cubin(
            &library.cubin(item, content)?,
            &file,
            &format!("{file}: "),
            &item.kernels,
        )
    };
    library.visit(&known, work, |_, more| {
        results.extend(more);
        Ok(())
    })?;
    Ok((results, left_out))
}

pub(super) fn binary(input: &Input, options: &CheckOptions) -> Result<Checked> {
    let (results, skipped) = each_kernel(input, &options.selection, |file, name, kernel| {
        let found = inspect(kernel, options);
        if found.iter().all(Vec::is_empty) {
            return Ok(Default::default());
        }
        let sources = Sources::new();
        let statements =
            (0..kernel.code.len()).map(|at| (kernel.address(at), statement(kernel, at)));
        let spans = listing(&sources, file, name, statements)?;
        Ok(found.map(|found| cite(&sources, name, kernel, &found, &spans)))
    })?;
    Ok(gather(results, skipped))
}

pub(super) fn source(input: &Input, options: &CheckOptions) -> Result<Checked> {
    let (sources, mut assembly) = (Sources::new(), options.for_assembly());
    let text = sources.add(input.name(), input.bytes())?;
    if starts_with(text, ".fatbin") {
        let fatbin = super::assemble::assemble(std::slice::from_ref(input), &assembly)?;
        let narrows = options.banks || !options.selection.kernels.is_empty();
        return if narrows {
            binary(&Input::new(input.name(), &fatbin.bytes), options)
        } else {
            Ok(fatbin.warnings.into_iter().collect())
        };
    }
    assembly.check = false;
    let (program, _) = gpuasm_cubin::parse(
        &sources,
        text,
        &cubin_options(&assembly, targets(&assembly)?[0]),
    )?;

    let selectors = &options.selection.kernels;
    if let Some(missing) = selectors
        .iter()
        .find(|selector| !program.kernel_names().any(|name| selects(selector, name)))
    {
        return Err(input.no_such_kernel(missing, program.kernel_names()));
    }
    let selected = program.functions.par_iter().filter(|function| {
        selectors.is_empty()
            || selectors
                .iter()
                .any(|selector| selects(selector, &function.name))
    });
    let results = selected.map(|function| {
        let kernel = function
            .to_kernel(program.target)
            .map_err(|error| sources.error([error]))?;
        let cite = |found: Vec<_>| {
            if found.is_empty() {
                Vec::new()
            } else {
                cite(&sources, &function.name, &kernel, &found, &function.spans())
            }
        };
        Ok(inspect(&kernel, options).map(cite))
    });
    Ok(gather(results.collect::<Result<_>>()?, None))
}

/// The findings and the advice.
pub(super) fn inspect(
    kernel: &Kernel,
    options: &CheckOptions,
) -> [Vec<gpuasm_sass_hazards::Finding>; 2] {
    [
        kernel.check(),
        if options.banks {
            kernel.bank_conflicts()
        } else {
            Vec::new()
        },
    ]
}

fn cite(
    sources: &Sources,
    name: &[u8],
    kernel: &Kernel,
    found: &[gpuasm_sass_hazards::Finding],
    spans: &[Span],
) -> Vec<Finding> {
    let cited = |at: usize| Cited {
        offset: kernel.address(at) as usize,
        text: statement(kernel, at),
    };
    let each = gpuasm_cubin::diagnostics(found, spans)
        .into_iter()
        .zip(found)
        .map(|(diagnostic, found)| Finding {
            report: sources.report(&diagnostic),
            kernel: Some(String::from_utf8_lossy(name).into_owned()),
            instructions: [found.at]
                .into_iter()
                .chain(found.cause.as_ref().map(|cause| cause.0))
                .map(cited)
                .collect(),
        });
    each.collect()
}

fn gather(results: Vec<[Vec<Finding>; 2]>, skipped: Option<Report>) -> Checked {
    let mut checked = Checked {
        skipped: skipped.into_iter().collect(),
        ..Checked::default()
    };
    for [findings, advice] in results {
        checked.findings.extend(findings);
        checked.advice.extend(advice);
    }
    checked
}
