//! Hazards and control flow in code objects, bundles, libraries and sources.

use gpuasm_amdgpu_hazards::Kernel;
use gpuasm_hsaco::{Checkers, Function, Hazard};
use gpuasm_ordered::Spare;
use gpuasm_syntax::{Sources, Span};

use super::library::{map, visit};
use super::{assemble_source, failure};
use crate::check::{listing, printable};
use crate::draw::{Note, Picture, Row, require_few};
use crate::info::distinct_targets;
use crate::{CheckOptions, Checked, Cited, Finding, Input, Report, Result, Selection};

/// What `work` makes of each selected function of a binary, given the name of its code object, and a
/// warning if code was left out.
fn each_function<T: Send>(
    input: &Input,
    selection: &Selection,
    work: impl Fn(&str, &Function, &Kernel) -> Result<Vec<T>> + Sync,
) -> Result<(Vec<T>, Option<Report>)> {
    let is_alone = gpuasm_hsaco::is_code_object(input.bytes());
    let idle = Spare::<Checkers>::default();
    let objects = map(input, selection, |found| {
        let (target, mut results) = (found.object.target(), Vec::new());
        if target.generation() < 8 {
            return Ok((target, results));
        }
        let functions = found
            .object
            .functions()
            .map_err(|cause| failure(input, cause))?;
        let file = if is_alone { input.name() } else { &found.name };
        let mut checkers = idle.take().unwrap_or_default();
        for function in functions
            .iter()
            .filter(|function| found.is_chosen(function.name))
        {
            if let Some(kernel) = checkers.read(function) {
                results.extend(work(file, function, &kernel)?);
            }
        }
        idle.keep(checkers);
        Ok((target, results))
    })?;
    let (targets, results): (Vec<_>, Vec<_>) = objects.into_iter().unzip();
    let unknown = targets.iter().filter(|target| target.generation() < 8);
    let unknown: Vec<_> = unknown.map(|target| target.chip().name).collect();
    let left_out = format!(
        "the hazards of {} are not known",
        distinct_targets(&unknown).join(", ")
    );
    if unknown.len() == targets.len() {
        return Err(input.error(format_args!("{left_out}; those of gfx8 and later are")));
    }
    let warning = || input.warning(format_args!("{left_out}, so that code is left out"));
    Ok((
        results.into_iter().flatten().collect(),
        (!unknown.is_empty()).then(warning),
    ))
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
    let (hazards, skipped) = each_function(input, &options.selection, |file, function, kernel| {
        let findings = function.check(kernel);
        if findings.is_empty() {
            return Ok(Vec::new());
        }
        let (sources, offsets) = (Sources::new(), kernel.offsets().iter().enumerate());
        let statements = offsets.map(|(at, &offset)| (offset.into(), kernel.statement(at)));
        let spans = listing(&sources, file, function.name, statements)?;
        let span = |at: Option<usize>| spans.get(at.unwrap_or(0)).copied().unwrap_or(Span::NONE);
        Ok(function.hazards(kernel, &findings, &sources, span))
    })?;
    let mut checked = Checked::default();
    add(&mut checked, hazards);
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
            assembled
                .hazards
                .retain(|hazard| found.is_chosen(&hazard.function));
            Ok(())
        },
    )?;
    add(&mut checked, assembled.hazards);
    Ok(checked)
}

pub(super) fn pictures(input: &Input, options: &CheckOptions) -> Result<Vec<Picture>> {
    if options.selection.kernels.is_empty() {
        let count = visit(input, &options.selection, |_| Ok(()))?;
        require_few(input, count, "code objects")?;
    }
    let (pictures, _) = each_function(input, &options.selection, |file, function, kernel| {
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
        Ok(vec![Picture {
            name: printable(function.name),
            place: format!("{}, {}", printable(file.as_bytes()), function.target),
            graph: kernel.graph().clone(),
            rows,
        }])
    })?;
    Ok(pictures)
}
