//! The metadata of a code object, as LLVM's reader and AMD's own see it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::amd::llvm::tool;
use crate::package::Package;
use crate::{cache, process, product};

const COMGR: Package = Package::Conda {
    folder: "rocm-comgr-6.3.3",
    pins: &["rocm-comgr=6.3.3"],
};

/// Each scalar with the nearest key before it, in the order of the note.
pub type Metadata = Vec<(String, String)>;

/// `comgr.cpp` as a program.
pub fn comgr() -> Result<Command> {
    let source = product::root().join("xtask/src/amd/conformance/comgr.cpp");
    let (include, lib): (PathBuf, PathBuf) = (COMGR.file("include")?, COMGR.file("lib")?);
    let name = format!(
        "comgr-reader/{}",
        cache::key((std::fs::read(&source)?, &lib))
    );
    let folder = cache::folder(&name, |empty| {
        let mut compiler = Command::new("c++");
        compiler
            .arg("-std=c++17")
            .arg(&source)
            .arg("-I")
            .arg(&include)
            .arg("-L")
            .arg(&lib);
        compiler.args([
            "-lamd_comgr",
            "-Wl,--allow-shlib-undefined",
            &format!("-Wl,-rpath,{}", lib.display()),
            "-o",
        ]);
        process::output(compiler.arg(empty.join("comgr"))).map(drop)
    })?;
    Ok(Command::new(folder.join("comgr")))
}

/// What llvm-readelf reads, which must not complain of any part of the file.
pub fn by_llvm(file: &Path) -> Result<Metadata> {
    let output = tool("llvm-readelf")?
        .args(["--all", "--hash-symbols"])
        .arg(file)
        .output()?;
    let (text, complaint) = (
        String::from_utf8(output.stdout)?,
        String::from_utf8(output.stderr)?,
    );
    ensure!(
        output.status.success() && complaint.is_empty(),
        "llvm-readelf says {complaint}"
    );
    ensure!(
        !text.contains("Invalid AMDGPU Metadata"),
        "llvm-readelf finds the metadata invalid"
    );
    let (_, yaml) = text
        .split_once("---\n")
        .context("llvm-readelf finds no metadata")?;
    let (mut key, mut scalars) = ("", Metadata::new());
    for line in yaml.lines().take_while(|line| *line != "...") {
        let mut value = line.trim_start_matches([' ', '-']);
        if let Some((own, rest)) = value.split_once(':') {
            (key, value) = (own, rest.trim());
        }
        let value = match value.trim_start_matches("!str ").trim_matches('\'') {
            "" | "[]" => continue,
            "false" => "0",
            "true" => "1",
            value => value,
        };
        scalars.push((key.into(), value.into()));
    }
    Ok(scalars)
}

/// Requires that both readers read the same. Returns that, and whether AMD's knows the target.
pub fn by_both(file: &Path) -> Result<(Metadata, bool)> {
    let (theirs, text) = (by_llvm(file)?, process::text(comgr()?.arg(file))?);
    let mut lines = text.lines();
    let isa = lines.next().unwrap_or_default();
    let scalars = lines
        .filter_map(|line| line.split_once(' '))
        .map(|(key, value)| (key.into(), value.into()));
    let scalars: Metadata = scalars.collect();
    ensure!(
        scalars == theirs,
        "comgr reads {scalars:?}\nand llvm-readelf {theirs:?}"
    );
    let is_known = isa != "unknown";
    let target = ("amdhsa.target".to_owned(), isa.to_owned());
    ensure!(
        !is_known || scalars.contains(&target),
        "comgr takes the file for {isa}"
    );
    Ok((scalars, is_known))
}
