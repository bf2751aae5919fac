//! The native half of the Python package. `gpuasm/__init__.py` gives it defaults and documents it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Mutex;

use gpuasm::sass::{self, Target};
use gpuasm::{AssembleOptions, DisassembleOptions, Error, Format, Input, Report, Selection};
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

/// Lets an instruction be parsed apart from the labels of its kernel.
struct AnyLabel;

impl sass::Names for AnyLabel {
    fn value(&mut self, _: &str) -> Result<i64, String> {
        Ok(0)
    }
}

/// A mnemonic, its modifiers, the registers read and the registers written.
type Facts = (&'static str, Vec<&'static str>, Vec<String>, Vec<String>);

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
    fn describe(statement: &str, arch: &str) -> PyResult<Facts> {
        let target = arch
            .parse::<Target>()
            .map_err(|cause| PyValueError::new_err(cause.to_string()))?;
        let parsed = target.parse(statement, 0, &mut AnyLabel);
        let instruction = parsed
            .map_err(|cause| PyValueError::new_err(cause.message))?
            .instruction;
        let (mut read, mut written) = (Vec::new(), Vec::new());
        for used in instruction.registers() {
            for part in 0..used.count {
                let index = used.register.index.saturating_add(part);
                let name = sass::Register {
                    index,
                    ..used.register
                }
                .to_string();
                read.extend(used.read.then(|| name.clone()));
                written.extend(used.written.then_some(name));
            }
        }
        Ok((
            instruction.mnemonic(),
            instruction.modifiers().collect(),
            read,
            written,
        ))
    }

    #[pyfunction]
    fn main(python: Python, arguments: Vec<OsString>) -> u8 {
        python.detach(|| gpuasm::cli::main(arguments))
    }
}
