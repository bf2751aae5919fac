//! Errors in binary input. Errors in source text are [`gpuasm_syntax::Error`]s.

/// Why a cubin cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It is not a sound ELF file.
    #[error(transparent)]
    Elf(#[from] gpuasm_elf::Error),
    /// Its contents make no sense; the text says why.
    #[error("{0}")]
    Invalid(String),
    /// Its code is for a GPU that has no instruction description.
    #[error("{0}")]
    UnknownTarget(String),
    /// A selected kernel is not in it.
    #[error("there is no kernel `{name}`{}", nearest.iter().map(|name| format!("; the nearest is `{name}`")).collect::<String>())]
    NoSuchKernel {
        /// The selector.
        name: String,
        /// The most similar name in the file.
        nearest: Option<String>,
    },
    /// The output could not be written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
