//! The cache of vendor tools, vendor libraries and what is derived from them.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The cache's folder: `$GPUASM_CACHE`, or else `~/.cache/gpuasm`.
pub fn root() -> Result<PathBuf> {
    match std::env::var_os("GPUASM_CACHE") {
        Some(folder) => Ok(std::path::absolute(folder)?),
        None => {
            let home = std::env::home_dir().context("no home folder: set GPUASM_CACHE")?;
            Ok(home.join(".cache").join("gpuasm"))
        }
    }
}

/// The cached folder `name`. If it is missing, `fill` is given an empty folder, which takes that
/// name only once it is complete.
pub fn folder(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let path = root()?.join(name);
    if path.exists() {
        return Ok(path);
    }
    let parent = path.parent().context("the cache has no parent folder")?;
    fs::create_dir_all(parent)?;
    // Another task may be filling the same folder.
    let lock = File::create(path.with_added_extension("lock"))?;
    lock.lock()?;
    if !path.exists() {
        let scratch = tempfile::tempdir_in(parent)?;
        let partial = scratch.path().join("partial");
        fs::create_dir(&partial)?;
        fill(&partial).with_context(|| format!("cannot make {}", path.display()))?;
        fs::rename(&partial, &path)?;
    }
    Ok(path)
}

/// The cached file `name`, which `make` supplies if it is missing.
pub fn file(name: &str, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<PathBuf> {
    let path = root()?.join(name);
    if !path.exists() {
        let parent = path.parent().context("the cache has no parent folder")?;
        fs::create_dir_all(parent)?;
        let scratch = tempfile::NamedTempFile::new_in(parent)?;
        fs::write(&scratch, make()?)?;
        scratch.persist(&path)?;
    }
    Ok(path)
}

/// The text that `make` supplies, which is kept compressed as the cached file `name`.
pub fn text(name: &str, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<String> {
    let path = file(name, || Ok(zstd::encode_all(&make()?[..], 3)?))?;
    Ok(String::from_utf8_lossy(&zstd::decode_all(File::open(path)?)?).into())
}

/// A name for what is derived from `inputs`. It changes when they do.
pub fn key(inputs: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    inputs.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// The files directly in `folder`, sorted by name.
pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
    let mut files = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    files.retain(|path| path.is_file());
    files.sort();
    Ok(files)
}
