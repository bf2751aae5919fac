//! From the errors and reports of the library to those of the package.

use gpuasm::{Error, Report};
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;

pyo3::import_exception!(gpuasm, BuildError);
pyo3::import_exception!(gpuasm, InputError);
pyo3::import_exception!(gpuasm, SourceError);

/// The fields of `gpuasm.Report`.
pub type ReportFields = (
    String,
    String,
    Option<&'static str>,
    Option<String>,
    Option<usize>,
    Option<usize>,
);

pub fn fields(reports: &[Report]) -> Vec<ReportFields> {
    let fields = |report: &Report| {
        let place = report.location.as_ref();
        (
            report.to_string(),
            report.message.clone(),
            report.code,
            place.map(|place| place.file.clone()),
            place.map(|place| place.line),
            place.map(|place| place.column),
        )
    };
    reports.iter().map(fields).collect()
}

pub fn exception(error: impl Into<Error>) -> PyErr {
    match error.into() {
        Error::Source(error) => SourceError::new_err((fields(&error.reports),)),
        Error::Usage(message) => PyValueError::new_err(message),
        Error::Write(cause) => PyOSError::new_err(cause.to_string()),
        other => InputError::new_err(other.to_string()),
    }
}

pub fn unbuildable(cause: impl ToString) -> PyErr {
    BuildError::new_err(cause.to_string())
}

pub fn bad_value(cause: impl ToString) -> PyErr {
    PyValueError::new_err(cause.to_string())
}

/// Does `work` while other Python threads run.
pub fn detached<T: Send>(
    python: Python,
    work: impl FnOnce() -> gpuasm::Result<T> + Send,
) -> PyResult<T> {
    python.detach(work).map_err(exception)
}

/// Issues each report as a `GpuasmWarning`.
pub fn warn(python: Python, reports: &[Report]) -> PyResult<()> {
    let commands = python.import("gpuasm._commands")?;
    commands
        .call_method1("_warn", (fields(reports), 2))
        .map(drop)
}
