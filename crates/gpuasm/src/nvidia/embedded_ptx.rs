//! Checks the PTX in a fatbin or a library, along with its machine code.

use gpuasm_ptx::ir::Version;

use super::library::Chosen;
use super::{Binary, assemble, check};
use crate::{AssembleOptions, CheckOptions, Checked, Finding, Input, Result, ptx_file, vendor};

/// The findings in the machine code, and then in the PTX.
pub(super) fn check_binary(input: &Input, options: &CheckOptions) -> Result<Checked> {
    let (ptx, is_alone) = check_ptx(input, options)?;
    if is_alone {
        return Ok(ptx);
    }
    let mut checked = check::binary(input, options)?;
    checked.findings.extend(ptx.findings);
    checked.skipped.extend(ptx.skipped);
    Ok(checked)
}

/// The same for a source, which can hold PTX only if it is that of a fatbin.
pub(super) fn check_source(input: &Input, options: &CheckOptions) -> Result<Checked> {
    let mut checked = check::source(input, options)?;
    let first = vendor::directives(input.bytes()).next();
    if first.is_some_and(|directive| directive.eq_ignore_ascii_case(b".fatbin")) {
        let unchecked = AssembleOptions {
            check: false,
            ..options.for_assembly()
        };
        let fatbin = assemble::assemble(std::slice::from_ref(input), &unchecked)?;
        let (ptx, _) = check_ptx(&Input::new(input.name(), &fatbin.bytes), options)?;
        checked.findings.extend(ptx.findings);
        checked.skipped.extend(ptx.skipped);
    }
    Ok(checked)
}

/// The findings in the selected PTX, and whether PTX is all the code there is.
/// A choice of kernels is a choice of machine code.
fn check_ptx(input: &Input, options: &CheckOptions) -> Result<(Checked, bool)> {
    let mut checked = Checked::default();
    let library = match Binary::open(input, &options.selection)? {
        Binary::Library(library) if options.selection.kernels.is_empty() => library,
        _ => return Ok((checked, false)),
    };
    let mut chosen = library.select(&options.selection)?;
    let has_cubins = chosen.iter().any(Chosen::is_cubin);
    chosen.retain(Chosen::is_ptx);
    let look = |item: &Chosen, content: &[u8]| {
        let module = Input::new(library.file_name(item), content);
        let version = str::from_utf8(content)
            .ok()
            .and_then(gpuasm_ptx::version_of);
        Ok(match version.filter(|&version| version > Version::LATEST) {
            Some(version) => Err(module.warning(format_args!(
                "PTX {version} is newer than {}, so it is left out",
                Version::LATEST
            ))),
            None => Ok(ptx_file::check(&module)),
        })
    };
    library.visit(&chosen, look, |_, reports| {
        match reports {
            Ok(reports) => checked
                .findings
                .extend(reports.into_iter().map(Finding::from)),
            Err(warning) => checked.skipped.push(warning),
        }
        Ok(())
    })?;
    Ok((checked, !has_cubins && !chosen.is_empty()))
}
