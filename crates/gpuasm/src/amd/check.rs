//! Hazards and control flow in code objects, bundles, libraries and sources.

use gpuasm_amdgpu_hazards::Kernel;
use gpuasm_hsaco::{Checkers, Function, Hazard};
use gpuasm_syntax::Sources;

use super::library::visit;
use super::{assemble_source, failure};
use crate::check::{listing, printable};
use crate::draw::{Note, Picture, Row};
use crate::info::distinct_targets;
use crate::{CheckOptions, Checked, Cited, Error, Finding, Input, Report, Result, Selection};

/// Without a kernel's name, a file with more code objects than this is a library, and too much to draw.
const MOST_OBJECTS: usize = 16;

/// Does `work` on each selected function of a binary, given the name of its code object. Returns a
/// warning if code was left out.
fn each_function(
    input: &Input,
    selection: &Selection,
    mut work: impl FnMut(&str, &Function, &Kernel) -> Result<()>,
) -> Result<Option<Report>> {
    let is_alone = gpuasm_hsaco::is_code_object(input.bytes());
    let (mut checkers, mut unknown) = (Checkers::default(), Vec::new());
    let count = visit(input, selection, |found| {
        let target = found.object.target();
        if target.generation() < 8 {
            unknown.push(target.chip().name);
            return Ok(());
        }
        let functions = found
            .object
            .functions()
            .map_err(|cause| failure(input, cause))?;
        let selected = |function: &&Function| {
            found.functions.is_empty() || found.functions.contains(&function.name)
        };
        for function in functions.iter().filter(selected) {
            if let Some(kernel) = checkers.read(function) {
                work(
                    if is_alone { input.name() } else { &found.name },
                    function,
                    &kernel,
                )?;
            }
        }
        Ok(())
    })?;
    let left_out = format!(
        "the hazards of {} are not known",
        distinct_targets(&unknown).join(", ")
    );
    match unknown.len() {
        0 => Ok(None),
        all if all == count => {
            Err(input.error(format_args!("{left_out}; those of gfx8 and later are")))
        }
        _ => Ok(Some(
            input.warning(format_args!("{left_out}, so that code is left out")),
        )),
    }
}

fn add(checked: &mut Checked, hazards: impl IntoIterator<Item = Hazard>) {
    for hazard in hazards {
        let list = if hazard.is_advice {
            &mut checked.advice
        } else {
            &mut checked.findings
        };
        list.push(Finding {
            report: hazard.report,
            kernel: Some(String::from_utf8_lossy(&hazard.function).into_owned()),
            instructions: Vec::from_iter(
                hazard
                    .instructions
                    .into_iter()
                    .map(|(offset, text)| Cited { offset, text }),
            ),
        });
    }
}

pub(super) fn binary(input: &Input, options: &CheckOptions) -> Result<Checked> {
    let mut checked = Checked::default();
    let skipped = each_function(input, &options.selection, |file, function, kernel| {
        let findings = function.check(kernel);
        if !findings.is_empty() {
            let sources = Sources::new();
            let statements = kernel
                .offsets()
                .iter()
                .enumerate()
                .map(|(at, &offset)| (offset.into(), kernel.statement(at)));
            let spans = listing(&sources, file, function.name, statements)?;
            let span = |at: Option<usize>| {
                spans
                    .get(at.unwrap_or(0))
                    .copied()
                    .unwrap_or(gpuasm_syntax::Span::NONE)
            };
            add(
                &mut checked,
                function.hazards(kernel, &findings, &sources, span),
            );
        }
        Ok(())
    })?;
    checked.skipped.extend(skipped);
    Ok(checked)
}

pub(super) fn source(input: &Input, options: &CheckOptions) -> Result<Checked> {
    let mut assembled = assemble_source(input, &options.for_assembly())?;
    let mut checked: Checked = assembled.warnings.into_iter().collect();
    let selection = Selection {
        arch: None,
        ..options.selection.clone()
    };
    visit(
        &Input::new(input.name(), &assembled.bytes),
        &selection,
        |found| {
            let target = found.object.target();
            if target.generation() < 8 {
                checked.skipped.push(input.warning(format_args!(
                    "the hazards of {} are not known",
                    target.chip().name
                )));
            }
            assembled.hazards.retain(|hazard| {
                found.functions.is_empty() || found.functions.contains(&&hazard.function[..])
            });
            Ok(())
        },
    )?;
    add(&mut checked, assembled.hazards);
    Ok(checked)
}

pub(super) fn pictures(input: &Input, options: &CheckOptions) -> Result<Vec<Picture>> {
    if options.selection.kernels.is_empty() {
        let count = visit(input, &options.selection, |_| Ok(()))?;
        if count > MOST_OBJECTS {
            return Err(Error::usage(format!(
                "{} holds {count} code objects: choose what to draw with --kernel",
                input.name()
            )));
        }
    }
    let mut pictures = Vec::new();
    each_function(input, &options.selection, |file, function, kernel| {
        let row = |(at, live): (usize, usize)| Row {
            offset: kernel.offsets()[at] as usize,
            text: kernel.statement(at),
            stall: kernel.idle_states(at),
            live,
            notes: Vec::new(),
        };
        let mut rows: Vec<_> = kernel.pressure().into_iter().enumerate().map(row).collect();
        for finding in function.check(kernel) {
            if let Some(row) = rows.get_mut(finding.at) {
                row.notes.push(Note {
                    message: finding.message,
                    help: finding.help,
                    cause: finding.cause.map(|cause| cause.0),
                });
            }
        }
        pictures.push(Picture {
            name: printable(function.name),
            place: format!("{}, {}", printable(file.as_bytes()), function.target),
            graph: kernel.graph().clone(),
            rows,
        });
        Ok(())
    })?;
    if pictures.is_empty() {
        return Err(input.error("there is no kernel in it"));
    }
    Ok(pictures)
}
