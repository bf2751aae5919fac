//! NVIDIA fatbins and the host files that embed them.
//!
//! A [`Container`] is a fatbin file, or an executable, shared library, object or static archive.
//! It holds [`Fatbin`]s, which hold [`Entry`]s. An entry is the unit of compression, and holds one
//! [`Image`] (a cubin or PTX), or several if it was made with `fatbinary --concat`. Parsing reads
//! headers only: nothing is copied or decompressed before [`Entry::unpack`].
//!
//! The format has no public specification. What stands here was read off the output of NVIDIA's
//! `fatbinary` under each of its options, and is checked against `cuobjdump`.

mod arch;
mod compression;
mod container;
mod entry;
mod header;
mod host;
mod host_object;
mod patch;
mod write;

pub use arch::{Arch, Variant};
pub use compression::Compression;
pub use container::{Container, Fatbin, is_fatbin};
pub use entry::{Entry, Image, Unpacked};
pub use gpuasm_host::Patched;
pub use header::{Attributes, Kind};
pub use host::Format;
pub use host_object::{Machine, host_object};
pub use write::FatbinWriter;

/// Why a container cannot be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input is neither a fatbin nor a kind of host file that can hold one.
    #[error("not a fatbin, nor an ELF, PE or COFF file, nor a static archive")]
    Foreign,
    /// A fatbin is damaged or cut short.
    #[error("the fatbin data at byte {offset} {problem}")]
    Damaged {
        /// Where the damaged part starts in the file.
        offset: usize,
        /// What is wrong with it, as the rest of a sentence.
        problem: String,
    },
    /// An ELF file is damaged or cut short.
    #[error(transparent)]
    Elf(#[from] gpuasm_elf::Error),
    /// A PE or COFF file or an archive is damaged or cut short.
    #[error("the file is truncated or damaged: {0}")]
    Host(#[from] object::Error),
    /// The request cannot be met; the text says why.
    #[error("{0}")]
    Refused(String),
}

type Result<T, E = Error> = std::result::Result<T, E>;

fn damaged(offset: usize, problem: impl Into<String>) -> Error {
    Error::Damaged {
        offset,
        problem: problem.into(),
    }
}

/// Fatbins, their entries and the parts of an entry all start at a multiple of this.
const ALIGNMENT: usize = 8;

fn pad(bytes: &mut Vec<u8>) {
    bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
}
