//! The one error type of the API.

use std::fmt::Display;
use std::io;

use gpuasm_syntax::{Diagnostic, Report, Sources, Span};

use crate::Input;
use crate::info::distinct_targets;

/// The result of a call to this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Mistakes in source text. Each report has its place, and displays with the line and a caret.
    #[error(transparent)]
    Source(#[from] gpuasm_syntax::Error),
    /// A file that cannot be read, is damaged, is of another kind or lacks what was asked for.
    #[error("{file}: {message}")]
    Input {
        /// The name of the file.
        file: String,
        /// What is wrong.
        message: String,
    },
    /// Options that make no sense together.
    #[error("{0}")]
    Usage(String),
    /// The output cannot be written.
    #[error("cannot write the output: {0}")]
    Write(#[from] io::Error),
}

impl Error {
    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::Usage(message.into())
    }
}

impl Input<'_> {
    /// An error about this file as a whole.
    pub(crate) fn error(&self, message: impl Display) -> Error {
        Error::Input {
            file: self.name().to_owned(),
            message: message.to_string(),
        }
    }

    /// The error for a file that has code for the `present` targets, and none for `wanted`.
    pub(crate) fn no_code_for(
        &self,
        wanted: impl Display,
        present: impl IntoIterator<Item = impl ToString>,
    ) -> Error {
        let present = distinct_targets(present).join(", ");
        self.error(format_args!(
            "there is no code for {wanted}, only for {present}"
        ))
    }

    /// The error for a file that lacks `kernel`, with the one of `names` that may have been meant.
    pub(crate) fn no_such_kernel<'n>(
        &self,
        kernel: &str,
        names: impl Iterator<Item = &'n [u8]>,
    ) -> Error {
        let names: Vec<_> = names.map(String::from_utf8_lossy).collect();
        let longer = || {
            let holders = names.iter().filter(|name| name.contains(kernel));
            holders.min_by_key(|name| name.len())
        };
        let advice = match gpuasm_syntax::nearest(kernel, &names).or_else(longer) {
            Some(name) => format!("did you mean `{}`?", name.escape_debug()),
            None => "`gpuasm info` lists the kernels".into(),
        };
        self.error(format_args!("there is no kernel `{kernel}`; {advice}"))
    }

    /// A warning about this file as a whole.
    pub(crate) fn warning(&self, message: impl Display) -> Report {
        let message = format!("{}: {message}", self.name());
        Sources::new().report(&Diagnostic::warning(Span::NONE, message))
    }
}
