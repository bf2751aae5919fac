//! CPU time and memory against llvm-objdump and llvm-mc.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::corpus;
use super::llvm::tool;
use crate::bench::{Options, heading, row, threads};
use crate::measure::median;
use crate::{cache, process, product};

pub fn run(_: &Options, gpuasm: &Path) -> Result<()> {
    one_kernel(gpuasm)?;
    for (name, library, processor) in [
        (
            "CuPy's generators",
            corpus::cupy("random", "_generator_api")?,
            "gfx1030",
        ),
        ("rocRAND", corpus::rocrand()?, "gfx900"),
    ] {
        let (_folder, object) = extracted(gpuasm, &library, processor)?;
        heading(&format!(
            "{name} for {processor}: {} KB",
            fs::metadata(&object)?.len() / 1000
        ));
        disassembly(gpuasm, &object, 15)?;
    }
    code_objects(gpuasm, &corpus::cupy("cuda", "thrust")?)?;
    threads(gpuasm, "rocSPARSE", &corpus::rocsparse()?)
}

/// A folder, and in it the code object of `library` for `processor`.
fn extracted(gpuasm: &Path, library: &Path, processor: &str) -> Result<(TempDir, PathBuf)> {
    let folder = tempfile::tempdir()?;
    let mut extract = Command::new(gpuasm);
    process::output(
        extract
            .args(["extract", "--arch", processor, "-o"])
            .arg(folder.path())
            .arg(library),
    )?;
    let object = cache::files_in(folder.path())?
        .pop()
        .context("nothing was extracted")?;
    Ok((folder, object))
}

/// `runs` is how often gpuasm runs. llvm-objdump runs a fifth as often.
fn disassembly(gpuasm: &Path, object: &Path, runs: usize) -> Result<()> {
    let peer = median(tool("llvm-objdump")?.arg("-d").arg(object), runs / 5)?;
    row("llvm-objdump -d", peer, peer, None);
    for words in ["dis", "dis --listing"] {
        let usage = median(
            Command::new(gpuasm).args(words.split(' ')).arg(object),
            runs,
        )?;
        row(&format!("gpuasm {words}"), usage, peer, Some(15));
    }
    Ok(())
}

/// llvm-mc, set to make an object of `source`.
fn mc(processor: &str, source: &Path) -> Result<Command> {
    let mut mc = tool("llvm-mc")?;
    mc.args([
        "-triple=amdgcn-amd-amdhsa",
        "-filetype=obj",
        &format!("-mcpu={processor}"),
    ])
    .arg(source);
    Ok(mc)
}

fn one_kernel(gpuasm: &Path) -> Result<()> {
    let source = product::root().join("examples/amd/scale.s");
    heading("One kernel for gfx942");
    let peer = median(&mut mc("gfx942", &source)?, 15)?;
    row("llvm-mc -filetype=obj", peer, peer, None);
    for words in ["asm --no-check", "asm"] {
        let usage = median(
            Command::new(gpuasm)
                .args(words.split(' '))
                .args(["-o", "-"])
                .arg(&source),
            15,
        )?;
        row(&format!("gpuasm {words}"), usage, peer, Some(5));
    }
    Ok(())
}

fn code_objects(gpuasm: &Path, library: &Path) -> Result<()> {
    for processor in ["gfx942", "gfx1201"] {
        let (folder, object) = extracted(gpuasm, library, processor)?;
        let run = |words: &str, file: &Path| {
            let mut command = Command::new(gpuasm);
            command
                .args(words.split(' '))
                .arg(file)
                .current_dir(&folder);
            command
        };

        // Both assemblers get the same text: the instructions, with nothing that only gpuasm reads.
        // It is streamed, because a child's peak memory starts at its parent's.
        process::output(&mut run("dis --listing -o listing", &object))?;
        let source = folder.path().join("code.s");
        let (mut text, mut count) = (BufWriter::new(File::create(&source)?), 0);
        for line in BufReader::new(File::open(folder.path().join("listing"))?).lines() {
            // llvm-mc takes only one syntax for 16-bit registers, and refuses zero padding.
            if let Some((line, _)) = line?.split_once("//")
                && [".l", ".h", "s0, v0, vcc"]
                    .iter()
                    .all(|part| !line.contains(part))
            {
                writeln!(text, "{}", line.trim_end())?;
                count += 1;
            }
        }
        text.flush()?;
        heading(&format!("Thrust for {processor}: {count} instructions"));

        disassembly(gpuasm, &object, 5)?;
        let peer = median(&mut mc(processor, &source)?, 1)?;
        row("llvm-mc -filetype=obj", peer, peer, None);
        let usage = median(
            &mut run(&format!("asm --no-check -o - --arch {processor}"), &source),
            5,
        )?;
        row("gpuasm asm --no-check", usage, peer, Some(10));

        // The same with labels, descriptors and metadata. llvm-mc refuses some of gfx1201's.
        if processor == "gfx942" {
            process::output(&mut run("dis -o whole.s", &object))?;
            let mut text = BufWriter::new(File::create(&source)?);
            let lines = BufReader::new(File::open(folder.path().join("whole.s"))?).lines();
            for line in lines.take_while(|line| {
                !line
                    .as_ref()
                    .is_ok_and(|line| line.starts_with(".elf_layout"))
            }) {
                writeln!(
                    text,
                    "{}",
                    line?.split(" hidden1:").next().unwrap_or_default()
                )?;
            }
            text.flush()?;
            let peer = median(&mut mc(processor, &source)?, 1)?;
            row("llvm-mc, whole source", peer, peer, None);
            let usage = median(&mut run("asm --no-check -c -o -", &source), 5)?;
            row("gpuasm asm --no-check, whole source", usage, peer, Some(10));
        }
    }
    Ok(())
}
