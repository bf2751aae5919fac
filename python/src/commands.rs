//! The commands as functions.

use std::cell::Cell;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;

use gpuasm::{AssembleOptions, CheckOptions, DisassembleOptions, Format, Input, Selection};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyString;

use crate::errors::{ReportFields, detached, fields};

const MOST_SPARE_BYTES: usize = 32 << 20;

thread_local! {
    /// The buffer of the last disassembly. Fresh pages would cost a third of the time of the next.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// A file to open, or a name with bytes.
#[derive(FromPyObject)]
pub enum Data {
    Named(String, PyBackedBytes),
    Path(PathBuf),
}

impl Data {
    pub fn open(&self) -> gpuasm::Result<Input<'_>> {
        match self {
            Self::Named(name, bytes) => Ok(Input::new(name, bytes)),
            Self::Path(path) => Input::open(path),
        }
    }
}

/// The options of `assemble` and `patch`, from a dictionary.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct SourceOptions {
    archs: Vec<String>,
    include_dirs: Vec<PathBuf>,
    symbols: Vec<(String, i64)>,
    check: bool,
    insert_waits: bool,
}

impl From<SourceOptions> for AssembleOptions {
    fn from(options: SourceOptions) -> Self {
        let SourceOptions {
            archs,
            include_dirs,
            symbols,
            check,
            insert_waits,
        } = options;
        Self {
            archs,
            include_dirs,
            symbols,
            check,
            insert_waits,
            ..Self::default()
        }
    }
}

#[pyfunction]
pub fn assemble(
    python: Python,
    sources: Vec<Data>,
    format: &str,
    options: SourceOptions,
) -> PyResult<(Vec<u8>, Vec<ReportFields>)> {
    let format = match format {
        "plain" => Format::Natural,
        "raw" => Format::Raw,
        "fatbin" => Format::Fatbin,
        "object" => Format::Object,
        _ => {
            return Err(PyValueError::new_err(
                "format must be 'plain', 'fatbin' or 'object'",
            ));
        }
    };
    let options = AssembleOptions {
        format,
        ..options.into()
    };
    let output = detached(python, || {
        gpuasm::assemble(
            &sources
                .iter()
                .map(Data::open)
                .collect::<Result<Vec<_>, _>>()?,
            &options,
        )
    })?;
    Ok((output.bytes, fields(&output.warnings)))
}

#[pyfunction]
pub fn disassemble<'py>(
    python: Python<'py>,
    data: Data,
    arch: Option<String>,
    kernels: Vec<String>,
    listing: bool,
    json: bool,
    raw: bool,
) -> PyResult<(Bound<'py, PyString>, Vec<ReportFields>)> {
    let options = DisassembleOptions {
        selection: Selection { arch, kernels },
        listing,
        raw,
    };
    let write = if json {
        gpuasm::write_trees
    } else {
        gpuasm::disassemble
    };
    let mut text = SPARE.take();
    let warnings = detached(python, || write(&data.open()?, &options, &mut text))?;
    let string = PyString::from_bytes(python, &text)?;
    text.clear();
    text.shrink_to(MOST_SPARE_BYTES);
    SPARE.set(text);
    Ok((string, fields(&warnings)))
}

#[pyfunction]
pub fn info(
    python: Python,
    data: Data,
    arch: Option<String>,
    kernels: Vec<String>,
) -> PyResult<String> {
    detached(python, || {
        let info = gpuasm::info(&data.open()?, &Selection { arch, kernels })?;
        Ok(serde_json::to_string(&info).map_err(std::io::Error::from)?)
    })
}

#[pyfunction]
pub fn extract(
    python: Python,
    data: Data,
    arch: Option<String>,
    kernels: Vec<String>,
) -> PyResult<Vec<(String, Vec<u8>)>> {
    let files = Mutex::new(Vec::new());
    let keep = |name: &str, bytes: &[u8]| {
        files
            .lock()
            .unwrap_or_else(|poison| poison.into_inner())
            .push((name.to_owned(), bytes.to_vec()));
        Ok(())
    };
    detached(python, || {
        gpuasm::extract(&data.open()?, &Selection { arch, kernels }, &keep)
    })?;
    Ok(files
        .into_inner()
        .unwrap_or_else(|poison| poison.into_inner()))
}

#[pyfunction]
pub fn patch(
    python: Python,
    data: Data,
    source: Data,
    options: SourceOptions,
) -> PyResult<(Vec<u8>, Vec<ReportFields>)> {
    let output = detached(python, || {
        gpuasm::patch(&data.open()?, &source.open()?, &options.into())
    })?;
    Ok((output.bytes, fields(&output.warnings)))
}

#[pyfunction]
pub fn check(
    python: Python,
    data: Data,
    arch: Option<String>,
    kernels: Vec<String>,
) -> PyResult<(Vec<ReportFields>, Vec<ReportFields>)> {
    let options = CheckOptions {
        selection: Selection { arch, kernels },
        ..CheckOptions::default()
    };
    let checked = detached(python, || gpuasm::check(&data.open()?, &options))?;
    let findings: Vec<_> = checked
        .findings
        .into_iter()
        .map(|finding| finding.report)
        .collect();
    Ok((fields(&findings), fields(&checked.skipped)))
}

#[pyfunction]
pub fn format_ptx(python: Python, source: Data) -> PyResult<String> {
    let mut text = Vec::new();
    detached(python, || gpuasm::format_ptx(&source.open()?, &mut text))?;
    Ok(String::from_utf8(text)?)
}

#[pyfunction]
pub fn main(python: Python, arguments: Vec<OsString>) -> u8 {
    python.detach(|| gpuasm::cli::main(arguments))
}
