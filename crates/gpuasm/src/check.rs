//! What `check` and `cfg` take and give.

use std::fmt;
use std::path::PathBuf;

use gpuasm_syntax::{Sources, Span};
use serde::Serialize;

use crate::{AssembleOptions, Report, Result, Selection};

/// Options of [`check`](crate::check) and [`draw`](crate::draw).
#[derive(Debug, Clone, Default)]
pub struct CheckOptions {
    /// Which code to look at. Its `arch` is also the target of a source that names none.
    pub selection: Selection,
    /// Where `.include` looks, after the working directory and before the folder of its own file.
    pub include_dirs: Vec<PathBuf>,
    /// Symbols that are defined before the first line.
    pub symbols: Vec<(String, i64)>,
    /// Whether to give advice on register bank conflicts too.
    pub banks: bool,
}

impl CheckOptions {
    pub(crate) fn for_assembly(&self) -> AssembleOptions {
        AssembleOptions {
            archs: self.selection.arch.iter().cloned().collect(),
            include_dirs: self.include_dirs.clone(),
            symbols: self.symbols.clone(),
            ..AssembleOptions::default()
        }
    }
}

/// The result of [`check`](crate::check).
#[derive(Debug, Clone, Default, Serialize)]
pub struct Checked {
    /// Hazards and mistakes.
    pub findings: Vec<Finding>,
    /// What only costs time, or may be as it was meant.
    pub advice: Vec<Finding>,
    /// What could not be looked at.
    pub skipped: Vec<Report>,
}

/// A hazard or a mistake. It displays as its report.
#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    /// What is wrong, where, and how to mend it. In a binary, a line is an instruction of its kernel.
    #[serde(flatten)]
    pub report: Report,
    /// The kernel, if the code is machine code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// The instruction that goes wrong, and then the one that causes it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub instructions: Vec<Cited>,
}

/// An instruction that a [`Finding`] is about.
#[derive(Debug, Clone, Serialize)]
pub struct Cited {
    /// Bytes from the start of its kernel.
    pub offset: usize,
    /// Its text.
    pub text: String,
}

impl From<Report> for Finding {
    fn from(report: Report) -> Self {
        Self {
            report,
            kernel: None,
            instructions: Vec::new(),
        }
    }
}

impl FromIterator<Report> for Checked {
    fn from_iter<Reports: IntoIterator<Item = Report>>(reports: Reports) -> Self {
        Self {
            findings: reports.into_iter().map(Finding::from).collect(),
            ..Self::default()
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.report.fmt(out)
    }
}

/// A kernel's name with nothing in it that a terminal would act on.
pub(crate) fn printable(name: &[u8]) -> String {
    let escape = |letter: char| {
        if letter.is_control() {
            letter.escape_debug().to_string()
        } else {
            letter.to_string()
        }
    };
    String::from_utf8_lossy(name).chars().map(escape).collect()
}

/// Adds the listing of a kernel in `file` to `sources`, for reports to quote. `statements` have their
/// offsets. Returns the place of each.
pub(crate) fn listing(
    sources: &Sources,
    file: &str,
    kernel: &[u8],
    statements: impl Iterator<Item = (u64, String)>,
) -> Result<Vec<Span>> {
    let lines = statements.map(|(offset, statement)| format!("/*{offset:04x}*/ {statement}\n"));
    let name = format!("{file}({})", printable(kernel));
    let text = sources.add(&name, lines.collect::<String>().into_bytes())?;
    let statements = text.lines().map(|line| {
        line.split_once(' ')
            .map_or(line, |(_, statement)| statement)
    });
    Ok(statements.map(Span::from).collect())
}
