//! Files of PTX.

mod info;
mod ptxas;

use std::io::Write;
use std::path::Path;

pub(crate) use self::info::info;
pub use self::info::{PtxInfo, PtxKernel, PtxParameter};
pub(crate) use self::ptxas::compile;
use crate::{Input, Report, Result, vendor};

/// Whether this is a file of PTX: its name says so, or its first directive is `.version`.
pub(crate) fn recognises(input: &Input) -> bool {
    let ending = Path::new(input.name()).extension();
    let is_named_so = ending.is_some_and(|ending| ending.eq_ignore_ascii_case("ptx"));
    let first_directive = || vendor::directives(input.bytes()).next();
    vendor::is_text(text(input.bytes())) && (is_named_so || first_directive() == Some(b".version"))
}

/// A fatbin or a C string ends its PTX with zeros.
fn text(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes
        .iter()
        .rposition(|&byte| byte != 0)
        .map_or(0, |last| last + 1)]
}

pub(crate) fn format(input: &Input, out: &mut dyn Write) -> Result<()> {
    let formatted = gpuasm_ptx::format(input.name(), text(input.bytes()))?;
    Ok(out.write_all(formatted.as_bytes())?)
}

/// What ptxas would refuse in the module.
pub(crate) fn check(input: &Input) -> Vec<Report> {
    gpuasm_ptx::validate(input.name(), text(input.bytes()))
        .err()
        .map_or(Vec::new(), |error| error.reports)
}
