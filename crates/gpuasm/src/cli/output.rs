//! Output that is written whole or not at all.
//!
//! It goes to a scratch file or folder beside its place, and is renamed once it is complete.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tempfile::Builder;

use crate::{Error, Result, Sink};

const BUFFER_BYTES: usize = 64 << 10;
const SCRATCH_PREFIX: &str = ".gpuasm-";

/// Held from an interrupt to the end of the process.
static INTERRUPTED: Mutex<()> = Mutex::new(());

pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn is_terminal(path: &Path) -> bool {
    is_standard(path) && io::stdout().is_terminal()
}

/// Has `write` write to standard output.
pub fn standard<T>(write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    buffered(io::stdout().lock(), write)
}

/// Has `write` write the file at `path`. A new file gets the permissions of `model`, if there is one.
pub fn file<T>(
    path: &Path,
    model: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    // This name may lead to a file that the shell has opened for appending.
    if is_standard(path) || path == Path::new("/dev/stdout") {
        return standard(write);
    }
    replace(path, model, write).map_err(|error| naming(path, error))
}

fn replace<T>(
    path: &Path,
    model: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    let existing = fs::metadata(path).ok();
    // A device or a pipe cannot be replaced, and a link to a file must stay one.
    let path = match &existing {
        Some(metadata) if !metadata.is_file() => return buffered(File::create(path)?, write),
        Some(_) => fs::canonicalize(path)?,
        None => std::path::absolute(path)?,
    };
    let folder = path.parent().unwrap_or(&path);
    fs::metadata(folder)?;
    let remove_on_interrupt = catch_interrupts()?;
    // Unlike tempfile's own way, this leaves the permissions to the user's mask.
    let mut scratch = Builder::new()
        .prefix(SCRATCH_PREFIX)
        .make_in(folder, |path| File::create_new(path))?;
    remove_on_interrupt(scratch.path().to_owned())?;
    let model = model
        .and_then(|model| fs::metadata(model).ok())
        .filter(fs::Metadata::is_file);
    if let Some(metadata) = existing.or(model) {
        scratch.as_file().set_permissions(metadata.permissions())?;
    }
    let value = buffered(scratch.as_file_mut(), write)?;
    scratch.persist(path).map_err(|failure| failure.error)?;
    Ok(value)
}

/// Has `fill` add files to the folder at `path`. They appear only if it succeeds.
pub fn folder(path: &Path, fill: impl FnOnce(&Sink) -> Result<()>) -> Result<()> {
    let is_new = !path.exists();
    let result = fill_folder(path, fill).map_err(|error| naming(path, error));
    if result.is_err() && is_new {
        // The first failure is the one to report.
        let _ = fs::remove_dir(path);
    }
    result
}

fn fill_folder(path: &Path, fill: impl FnOnce(&Sink) -> Result<()>) -> Result<()> {
    fs::create_dir_all(path)?;
    let remove_on_interrupt = catch_interrupts()?;
    let scratch = Builder::new().prefix(SCRATCH_PREFIX).tempdir_in(path)?;
    remove_on_interrupt(scratch.path().to_owned())?;
    fill(&|name, bytes| Ok(fs::write(scratch.path().join(name), bytes)?))?;
    for entry in fs::read_dir(&scratch)?.collect::<io::Result<Vec<_>>>()? {
        fs::rename(entry.path(), path.join(entry.file_name()))?;
    }
    Ok(())
}

fn buffered<T>(out: impl Write, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
    match write(&mut out) {
        Ok(value) => Ok(out.flush().map(|()| value)?),
        Err(error) => {
            // What is still in the buffer is the start of something that failed.
            drop(out.into_parts());
            Err(error)
        }
    }
}

fn naming(path: &Path, error: Error) -> Error {
    // If the scratch files are gone because of an interrupt, that is how the process is to end.
    drop(INTERRUPTED.lock());
    match error {
        Error::Write(cause) => {
            io::Error::new(cause.kind(), format!("{}: {cause}", path.display())).into()
        }
        other => other,
    }
}

/// Holds interrupts back until the function that it returns is told what they are to remove, so that
/// none comes between making that and telling of it.
#[cfg(unix)]
fn catch_interrupts() -> io::Result<impl FnOnce(PathBuf) -> io::Result<()>> {
    use signal_hook::consts::{SIGINT, SIGTERM};

    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    let mut wait = move |scratch: PathBuf| {
        for signal in &mut signals {
            let _held = INTERRUPTED.lock();
            // Moved aside first, so that no further file is added to a folder while it is emptied.
            let aside = scratch.with_added_extension("interrupted");
            if fs::rename(&scratch, &aside).is_ok() {
                let _ = fs::remove_file(&aside).or_else(|_| fs::remove_dir_all(&aside));
            }
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    };
    Ok(move |scratch| {
        std::thread::Builder::new()
            .spawn(move || wait(scratch))
            .map(drop)
    })
}

#[cfg(not(unix))]
fn catch_interrupts() -> io::Result<impl FnOnce(PathBuf) -> io::Result<()>> {
    Ok(|_| Ok(()))
}
