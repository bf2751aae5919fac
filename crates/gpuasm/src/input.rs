//! A file to work on.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use gpuasm_syntax::limits::MAX_STREAM_BYTES;
use memmap2::Mmap;

use crate::{Error, Result};

/// Smaller files are read sooner than they are mapped.
const MAP_FROM_BYTES: u64 = 128 << 10;

/// A binary or a source: its bytes, and a name for messages.
pub struct Input<'a> {
    name: String,
    bytes: Bytes<'a>,
    on_progress: Option<Box<dyn Fn(u64, u64) + Send + Sync + 'a>>,
}

enum Bytes<'a> {
    Borrowed(&'a [u8]),
    Owned(Vec<u8>),
    Mapped(Mmap),
}

impl<'a> Input<'a> {
    /// Bytes or text in memory. `.include` looks for files beside `name`.
    pub fn new(name: impl Into<String>, bytes: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self::with(name.into(), Bytes::Borrowed(bytes.as_ref()))
    }

    /// Opens a file. A large one is mapped, and must not be changed while this value lives.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        let failed = |cause| unreadable(&name, cause);
        let file = File::open(path).map_err(failed)?;
        let metadata = file.metadata().map_err(failed)?;
        if !metadata.is_file() || metadata.len() < MAP_FROM_BYTES {
            return Self::read(name, file);
        }
        // SAFETY: the mapping is read-only, and the documentation rules out changes to the file.
        let map = unsafe { Mmap::map(&file) }.map_err(failed)?;
        Ok(Self::with(name, Bytes::Mapped(map)))
    }

    /// Reads a stream to its end.
    pub fn read(name: impl Into<String>, stream: impl Read) -> Result<Self> {
        let name = name.into();
        let mut bytes = Vec::new();
        let read = stream.take(MAX_STREAM_BYTES as u64).read_to_end(&mut bytes);
        if read.map_err(|cause| unreadable(&name, cause))? == MAX_STREAM_BYTES {
            let limit = format!(
                "a stream must be under {} MiB: name a file",
                MAX_STREAM_BYTES >> 20
            );
            return Err(unreadable(&name, io::Error::other(limit)));
        }
        Ok(Self::with(name, Bytes::Owned(bytes)))
    }

    fn with(name: String, bytes: Bytes<'a>) -> Self {
        Self {
            name,
            bytes,
            on_progress: None,
        }
    }

    /// Has `callback` told, during a pass over a library, how much is done and how much there is.
    pub fn on_progress(mut self, callback: impl Fn(u64, u64) + Send + Sync + 'a) -> Self {
        self.on_progress = Some(Box::new(callback));
        self
    }

    /// The name in messages.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The contents.
    pub fn bytes(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Borrowed(bytes) => bytes,
            Bytes::Owned(bytes) => bytes,
            Bytes::Mapped(map) => map,
        }
    }

    /// The name less its folders and its last ending: what extracted files are named after.
    pub(crate) fn stem(&self) -> String {
        let stem = Path::new(&self.name).file_stem().unwrap_or_default();
        stem.to_string_lossy().replace(['<', '>'], "")
    }

    pub(crate) fn report_progress(&self, done: u64, total: u64) {
        if let Some(callback) = &self.on_progress {
            callback(done, total);
        }
    }

    /// Gives back the memory that reading a mapped file took. Its bytes stay valid.
    pub(crate) fn release_pages(&self) {
        #[cfg(unix)]
        if let Bytes::Mapped(map) = &self.bytes {
            // SAFETY: pages of a read-only mapping of a file come back as they were.
            // A refusal costs only memory.
            let _ = unsafe { map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        }
    }
}

fn unreadable(name: &str, cause: io::Error) -> Error {
    Error::Input {
        file: name.to_owned(),
        message: format!("cannot read it: {cause}"),
    }
}
