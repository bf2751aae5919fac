//! Runs shell commands with gpuasm on the path, and `$ROOT` set to the checkout.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

pub fn files_in(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(CRATE).join(folder)).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// What `command` prints in `folder`, and then `[exit N]` unless it succeeds.
pub fn run(command: &str, folder: &Path) -> String {
    let programs = Path::new(env!("CARGO_BIN_EXE_gpuasm")).parent().unwrap();
    let output = Command::new("sh")
        .args(["-c", &format!("exec 2>&1; {command}")])
        .current_dir(folder)
        .env(
            "PATH",
            format!("{}:{}", programs.display(), env::var("PATH").unwrap()),
        )
        .env("ROOT", Path::new(CRATE).join("../.."))
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    match output.status.code().unwrap() {
        0 => printed,
        status => format!("{printed}[exit {status}]\n"),
    }
}

/// A new folder with the fixtures in it.
pub fn folder() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for fixture in files_in("../fatbin/tests/fixtures") {
        fs::copy(&fixture, folder.path().join(fixture.file_name().unwrap())).unwrap();
    }
    folder
}
