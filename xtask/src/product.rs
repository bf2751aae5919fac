//! The gpuasm program, built from this checkout.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result};

use crate::process;

/// The root of the checkout.
pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// A command that runs gpuasm, optimised and quick to rebuild.
pub fn command() -> Result<Command> {
    static PATH: Mutex<Option<PathBuf>> = Mutex::new(None);
    let mut cached = PATH.lock().ok().context("the build of gpuasm panicked")?;
    let path = match &mut *cached {
        Some(path) => path,
        none => none.insert(build(cargo("quick").args(["--package", "gpuasm"]))?),
    };
    Ok(Command::new(path))
}

/// `cargo build` in a profile.
pub fn cargo(profile: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(root())
        .args(["build", "--quiet", "--profile", profile]);
    cargo
}

/// Runs a [`cargo`] command, and returns the path of the last program that it built.
pub fn build(cargo: &mut Command) -> Result<PathBuf> {
    cargo
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit());
    let messages = process::text(cargo)?;
    let program = messages.lines().rev().find_map(|line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    });
    program.context("cargo built no program")
}
