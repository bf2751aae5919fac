//! CPU time and memory against llvm-objdump and llvm-mc.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::corpus;
use super::llvm::tool;
use crate::bench::{Options, heading, row};
use crate::measure::median;
use crate::{cache, process};

/// CuPy's Thrust for gfx942 and gfx1201.
pub fn run(_: &Options, gpuasm: &Path) -> Result<()> {
    let library = corpus::cupy("cuda", "thrust")?;
    for processor in ["gfx942", "gfx1201"] {
        let folder = tempfile::tempdir()?;
        let run = |words: &str, file: &Path| {
            let mut command = Command::new(gpuasm);
            command
                .args(words.split(' '))
                .arg(file)
                .current_dir(&folder);
            command
        };
        process::output(&mut run(
            &format!("extract -o . --arch {processor}"),
            &library,
        ))?;
        let object = cache::files_in(folder.path())?
            .pop()
            .context("nothing was extracted")?;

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

        let peer = median(tool("llvm-objdump")?.arg("-d").arg(&object), 1)?;
        row("llvm-objdump -d", peer, peer, None);
        for words in ["dis", "dis --listing"] {
            row(
                &format!("gpuasm {words}"),
                median(&mut run(words, &object), 5)?,
                peer,
                Some(15),
            );
        }
        let mut mc = tool("llvm-mc")?;
        let peer = median(
            mc.args([
                "-triple=amdgcn-amd-amdhsa",
                "-filetype=obj",
                &format!("-mcpu={processor}"),
            ])
            .arg(&source),
            1,
        )?;
        row("llvm-mc -filetype=obj", peer, peer, None);
        let usage = median(
            &mut run(&format!("asm --no-check -o - --arch {processor}"), &source),
            5,
        )?;
        row("gpuasm asm --no-check", usage, peer, Some(10));
    }
    Ok(())
}
