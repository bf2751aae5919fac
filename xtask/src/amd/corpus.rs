//! Real code objects: those of AMD's libraries, and what clang makes of our own kernels.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::llvm::tool;
use crate::package::{Package, unpack_debian};
use crate::{cache, process, product};

const CUPY: Package = Package::Pip {
    folder: "cupy-rocm-7-0",
    pins: &["cupy-rocm-7-0==14.2.0"],
};

/// One of CuPy's extension modules, whose file name also has the version of Python.
pub fn cupy(folder: &str, module: &str) -> Result<PathBuf> {
    let files = cache::files_in(&CUPY.file(&format!("cupy/{folder}"))?)?;
    let is_meant = |file: &PathBuf| {
        file.file_prefix().is_some_and(|name| name == module)
            && file.extension().is_some_and(|ending| ending == "so")
    };
    files
        .into_iter()
        .find(is_meant)
        .with_context(|| format!("CuPy has no {module}"))
}

/// 25 MB, in 7 code objects.
pub fn rocrand() -> Result<PathBuf> {
    debian("librocrand1", "5.3.3-4")
}

/// 1.3 GB, in 777 code objects.
pub fn rocsparse() -> Result<PathBuf> {
    debian("librocsparse0", "5.3.0+dfsg-2")
}

/// The libraries to check. The quick run takes two small ones.
pub fn libraries(quick: bool) -> Result<Vec<PathBuf>> {
    let mut libraries = vec![rocrand()?, cupy("random", "_generator_api")?];
    if !quick {
        libraries.extend([cupy("cuda", "thrust")?, cupy("cuda", "cub")?, rocsparse()?]);
    }
    Ok(libraries)
}

/// The files of the Debian package that apt knows as `request`, in the cached folder `name`.
pub fn unpacked(name: &str, request: &str) -> Result<PathBuf> {
    cache::folder(name, |empty| {
        unpack_debian(Command::new("apt-get"), &[request], empty)
    })
}

/// The library in a Debian package.
fn debian(package: &str, version: &str) -> Result<PathBuf> {
    let folder = unpacked(package, &format!("{package}={version}"))?;
    let files = cache::files_in(&folder.join("usr/lib/x86_64-linux-gnu"))?;
    files
        .into_iter()
        .find(|file| !file.is_symlink())
        .with_context(|| format!("{package} has no library"))
}

/// `tests/kernels/amd/kernels.cl`, compiled with `flags`.
pub fn compiled(processor: &str, flags: &[&str]) -> Result<PathBuf> {
    compiled_from("tests/kernels/amd/kernels.cl", processor, flags)
}

/// An OpenCL file of the checkout, compiled with `flags`.
pub fn compiled_from(path: &str, processor: &str, flags: &[&str]) -> Result<PathBuf> {
    let source = product::root().join(path);
    let name = format!(
        "amd-kernels/{processor}.{}",
        cache::key((fs::read(&source)?, flags))
    );
    cache::file(&name, || {
        let mut clang = tool("clang")?;
        clang.args([
            "--target=amdgcn-amd-amdhsa",
            "-nogpulib",
            "-cl-std=CL2.0",
            "-O2",
            "-o",
            "-",
        ]);
        process::output(
            clang
                .arg(format!("-mcpu={processor}"))
                .args(flags)
                .arg(&source),
        )
    })
}
