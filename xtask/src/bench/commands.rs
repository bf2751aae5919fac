//! Every command on NVIDIA code of growing size, from a library that nothing was tuned on for speed.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::Options;
use crate::measure::median;
use crate::{corpus, process};

/// `FILE` is the binary, and `KERNEL` the first of its kernels.
const COMMANDS: [&str; 10] = [
    "dis FILE",
    "dis --listing FILE",
    "dis --json FILE",
    "asm --no-check whole.sass -o -",
    "asm whole.sass -o -",
    "check FILE",
    "info FILE",
    "extract FILE -o extracted",
    "cfg FILE --kernel KERNEL",
    "patch FILE kernel.sass -o -",
];

pub fn run(_: &Options, gpuasm: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let command = |words: &str, file: &Path, kernel: &str| {
        let mut command = Command::new(gpuasm);
        command.current_dir(&scratch).stderr(Stdio::null());
        for word in words.split(' ') {
            match word {
                "FILE" => command.arg(file),
                "KERNEL" => command.arg(kernel),
                _ => command.arg(word),
            };
        }
        command
    };
    let one = scratch.path().join("one.cubin");
    let source = scratch.path().join("whole.sass");
    fs::write(&source, ".target sm_90\n.kernel k\nEXIT\n.end\n")?;
    process::output(&mut command("asm whole.sass -o FILE", &one, ""))?;

    let cubins = corpus::CUSPARSE_LT.cubins()?;
    let size = |path: &Path| fs::metadata(path).map_or(0, |metadata| metadata.len());
    let nearest = |bytes: u64| {
        let paths = cubins.iter().map(|cubin| cubin.path.clone());
        paths.min_by_key(|path| size(path).abs_diff(bytes))
    };
    let names = COMMANDS.map(|words| words.split(' ').take_while(|word| is_name(word)));
    let names = names.map(|words| Vec::from_iter(words).join(" "));
    println!("\nCPU ms (peak MB) of each command\n");
    println!("| Input | `{}` |", names.join("` | `"));
    println!("| --- |{}", " ---: |".repeat(COMMANDS.len()));

    let mut kernel = String::new();
    let sized = [30_000, 430_000, 4_300_000].into_iter().filter_map(nearest);
    for file in [one].into_iter().chain(sized) {
        process::output(&mut command("dis FILE -o whole.sass", &file, ""))?;
        let count;
        (kernel, count) = first_kernel_and_instructions(&source)?;
        let extracting = "dis FILE --kernel KERNEL -o kernel.sass";
        process::output(&mut command(extracting, &file, &kernel))?;
        print!("| {count} instructions |");
        for words in COMMANDS {
            let usage = median(&mut command(words, &file, &kernel), 5)?;
            print!(" {:.1} ({:.0}) |", usage.cpu * 1e3, usage.peak);
        }
        println!();
    }

    // The kernel of the last cubin goes into the library that it came from.
    let library = corpus::CUSPARSE_LT.path()?;
    print!("| {} MB library |", size(&library) / 1_000_000);
    for words in COMMANDS {
        if !words.contains("FILE") || words.contains("--json") {
            print!(" |");
            continue;
        }
        let usage = median(&mut command(words, &library, &kernel), 1)?;
        print!(" {:.0} ({:.0}) |", usage.cpu * 1e3, usage.peak);
    }
    println!();
    Ok(())
}

/// Whether a word of a command is no file.
fn is_name(word: &str) -> bool {
    word != "FILE" && !word.contains('.')
}

/// The source is streamed, because a child's peak memory starts at its parent's.
fn first_kernel_and_instructions(source: &Path) -> Result<(String, usize)> {
    let (mut kernel, mut count) = (None, 0);
    for line in BufReader::new(File::open(source)?).lines() {
        let line = line?;
        count += usize::from(line.starts_with("  ["));
        kernel = kernel.or_else(|| line.strip_prefix(".kernel ").map(String::from));
    }
    Ok((kernel.context("the cubin has no kernel")?, count))
}
