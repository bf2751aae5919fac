//! The checker and the insertion of waits on compiled code, and the roles that both rest on.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::amd::corpus;
use crate::amd::llvm::tool;
use crate::conformance::Options;
use crate::{cache, process, product};

const KERNELS: &str = "tests/kernels/amd/hazards.cl";
/// One of each set of rules.
#[rustfmt::skip]
const PROCESSORS: [&str; 14] = [
    "gfx803", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx90a:xnack+", "gfx942", "gfx950", "gfx1010",
    "gfx1030", "gfx1100", "gfx1150", "gfx1201", "gfx1250",
];

fn run(command: &mut Command) -> Result<()> {
    ensure!(command.status()?.success(), "see above");
    Ok(())
}

fn program(task: &str) -> Result<Command> {
    let mut cargo = product::cargo("quick");
    let mut command = Command::new(product::build(
        cargo.args(["--package", "gpuasm-amd-hazard-tools"]),
    )?);
    command.arg(task);
    Ok(command)
}

pub fn hazards(options: &Options) -> Result<()> {
    let mut files = corpus::libraries(options.quick)?;
    for processor in PROCESSORS {
        files.push(corpus::compiled_from(KERNELS, processor, &[])?);
        if !options.quick {
            files.push(corpus::compiled(processor, &[])?);
            files.push(corpus::compiled_from(KERNELS, processor, &["-O0"])?);
        }
    }
    let (faults, megabytes) = if options.quick {
        ("1000", "2")
    } else {
        ("10000", "12")
    };
    run(program("hazards")?.args([faults, megabytes]).args(files))
}

/// The program that asks LLVM's library for roles.
fn oracle() -> Result<PathBuf> {
    let headers = corpus::unpacked("llvm-22-dev", "llvm-22-dev")?.join("usr/include");
    let source = product::root().join("xtask/amd-hazards/roles.cpp");
    let folder = cache::folder(
        &format!("amd-roles/{}", cache::key(fs::read(&source)?)),
        |empty| {
            let mut clang = tool("clang++")?;
            clang
                .args(["-std=c++17", "-fno-rtti", "-o"])
                .arg(empty.join("roles"))
                .arg(&source);
            for folder in ["llvm-22", "llvm-c-22"] {
                clang.arg("-I").arg(headers.join(folder));
            }
            process::output(clang.arg("-l:libLLVM.so.22.1")).map(drop)
        },
    )?;
    Ok(folder.join("roles"))
}

pub fn roles(options: &Options) -> Result<()> {
    if options.quick {
        println!("left to the full run, which fetches LLVM's headers");
        return Ok(());
    }
    run(program("roles")?
        .arg(oracle()?)
        .arg(super::cases::test_folder()?))
}
