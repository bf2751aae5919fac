//! The native half of the Python package. `gpuasm/__init__.py` gives it defaults and documents it.

mod syntax;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;

use gpuasm::sass::Target;
use gpuasm::sass::syntax::{ListingError, parse_line, parse_listing};
use gpuasm::{
    AssembleOptions, CheckOptions, DisassembleOptions, Error, Format, Input, Report, Selection,
};
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

pyo3::import_exception!(gpuasm, InputError);
pyo3::import_exception!(gpuasm, SourceError);

/// A file to open, or a name with bytes.
#[derive(FromPyObject)]
enum Data {
    Named(String, PyBackedBytes),
    Path(PathBuf),
}

impl Data {
    fn open(&self) -> gpuasm::Result<Input<'_>> {
        match self {
            Self::Named(name, bytes) => Ok(Input::new(name, bytes)),
            Self::Path(path) => Input::open(path),
        }
    }
}

/// The options of `assemble` and `patch`, from a dictionary.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct SourceOptions {
    archs: Vec<String>,
    include_dirs: Vec<PathBuf>,
    symbols: Vec<(String, i64)>,
    check: bool,
}

impl From<SourceOptions> for AssembleOptions {
    fn from(options: SourceOptions) -> Self {
        let SourceOptions {
            archs,
            include_dirs,
            symbols,
            check,
        } = options;
        Self {
            archs,
            include_dirs,
            symbols,
            check,
            ..Self::default()
        }
    }
}

/// The fields of `gpuasm.Report`.
type ReportFields = (
    String,
    String,
    Option<&'static str>,
    Option<String>,
    Option<usize>,
    Option<usize>,
);

fn fields(reports: &[Report]) -> Vec<ReportFields> {
    let fields = |report: &Report| {
        let place = report.location.as_ref();
        let (file, line, column) = (
            place.map(|p| p.file.clone()),
            place.map(|p| p.line),
            place.map(|p| p.column),
        );
        (
            report.to_string(),
            report.message.clone(),
            report.code,
            file,
            line,
            column,
        )
    };
    reports.iter().map(fields).collect()
}

/// Does `work` while other Python threads run.
fn detached<T: Send>(
    python: Python,
    work: impl FnOnce() -> gpuasm::Result<T> + Send,
) -> PyResult<T> {
    python.detach(work).map_err(|error| match error {
        Error::Source(error) => SourceError::new_err((fields(&error.reports),)),
        Error::Usage(message) => PyValueError::new_err(message),
        Error::Write(cause) => PyOSError::new_err(cause.to_string()),
        _ => InputError::new_err(error.to_string()),
    })
}

fn listing_error(error: ListingError) -> PyErr {
    let (text, place) = (error.to_string(), (Some(error.line), Some(error.column)));
    let report: ReportFields = (text, error.message, None, None, place.0, place.1);
    SourceError::new_err((vec![report],))
}

#[pymodule]
mod _native {
    use super::*;

    #[pyfunction]
    fn assemble(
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
    fn disassemble(
        python: Python,
        data: Data,
        arch: Option<String>,
        kernels: Vec<String>,
        listing: bool,
        raw: bool,
    ) -> PyResult<(String, Vec<ReportFields>)> {
        let options = DisassembleOptions {
            selection: Selection { arch, kernels },
            listing,
            raw,
        };
        let mut text = Vec::new();
        let warnings = detached(python, || {
            gpuasm::disassemble(&data.open()?, &options, &mut text)
        })?;
        Ok((String::from_utf8(text)?, fields(&warnings)))
    }

    #[pyfunction]
    fn info(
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
    fn extract(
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
    fn patch(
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
    fn parse(python: Python, text: &str, is_listing: bool) -> PyResult<String> {
        let parse = if is_listing {
            parse_listing
        } else {
            parse_line
        };
        let to_json = || {
            let trees: Vec<_> = parse(text)?
                .iter()
                .map(|one| syntax::statement(one).to_string())
                .collect();
            Ok(format!("[{}]", trees.join(",")))
        };
        python.detach(to_json).map_err(listing_error)
    }

    #[pyfunction]
    fn registers(text: &str, arch: &str) -> PyResult<(Vec<String>, Vec<String>)> {
        let target = arch
            .parse::<Target>()
            .map_err(|cause| PyValueError::new_err(cause.to_string()))?;
        match &parse_line(text).map_err(listing_error)?[..] {
            [statement] => syntax::registers(statement, target).map_err(PyValueError::new_err),
            _ => Err(PyValueError::new_err("the text holds several instructions")),
        }
    }

    #[pyfunction]
    fn check(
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
    fn format_ptx(python: Python, source: Data) -> PyResult<String> {
        let mut text = Vec::new();
        detached(python, || gpuasm::format_ptx(&source.open()?, &mut text))?;
        Ok(String::from_utf8(text)?)
    }

    #[pyfunction]
    fn main(python: Python, arguments: Vec<OsString>) -> u8 {
        python.detach(|| gpuasm::cli::main(arguments))
    }
}
