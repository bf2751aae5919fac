//! Choosing code objects in a bundle or a host file, and going over them in little memory.

use gpuasm_hsaco::{self as hsaco, CodeObject, Target, bundle};
use gpuasm_syntax::demangle::selects;
use gpuasm_syntax::nearest;

use super::{failure, target_named};
use crate::info::distinct_targets;
use crate::{Input, Result, Selection};

/// A code object that was asked for.
pub(super) struct Found<'f> {
    /// The name that it is extracted under.
    pub name: String,
    pub bytes: &'f [u8],
    pub object: &'f CodeObject<'f>,
    pub compression: Option<&'static str>,
    /// Its functions that were asked for, or none if all are.
    pub functions: Vec<&'f [u8]>,
}

/// Calls `each` on the selected code objects, one bundle at a time. Returns their number.
pub(super) fn visit(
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
