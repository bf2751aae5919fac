//! CPU time and peak memory against the vendors' tools, in one run.

mod builder;
mod check;
mod commands;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;

use crate::corpus::{Cubin, Library};
use crate::measure::{Usage, median};
use crate::{corpus, kernels, nvidia, process, product};

/// Each part prints its table. It is given the path of the program to measure.
type Part = fn(&Options, &Path) -> Result<()>;

const PARTS: &[(&str, Part)] = &[
    ("cubins", cubins),
    ("library", library),
    ("commands", commands::run),
    ("builder", builder::run),
    ("check", check::run),
    ("amd", crate::amd::bench::run),
];

#[derive(clap::Args)]
pub struct Options {
    /// Run only these parts
    #[arg(value_parser = PossibleValuesParser::new(PARTS.iter().map(|(name, _)| name)))]
    parts: Vec<String>,
    /// The Cargo profile to build gpuasm in
    #[arg(long, default_value = "release")]
    profile: String,
}

pub fn run(options: &Options) -> Result<()> {
    let gpuasm = product::build(product::cargo(&options.profile).args(["--package", "gpuasm"]))?;
    for (name, part) in PARTS {
        if options.parts.is_empty() || options.parts.iter().any(|chosen| chosen == name) {
            part(options, &gpuasm)?;
        }
    }
    Ok(())
}

pub fn heading(title: &str) {
    println!("\n{title}\n\n| Command | CPU ms | Wall ms | Peak MB | Times faster (CPU) | Goal |");
    println!("| --- | ---: | ---: | ---: | ---: | ---: |");
}

pub fn row(label: &str, usage: Usage, peer: Usage, goal: Option<u32>) {
    let Usage { cpu, wall, peak } = usage;
    let goal = goal.map(|goal| goal.to_string()).unwrap_or_default();
    let ratio = peer.cpu / cpu;
    println!(
        "| `{label}` | {:.2} | {:.2} | {peak:.0} | {ratio:.1} | {goal} |",
        cpu * 1e3,
        wall * 1e3
    );
}

/// One small kernel, and the largest cubin of a library for each generation that nvdisasm knows.
fn cubins(options: &Options, gpuasm: &Path) -> Result<()> {
    let saxpy = product::root().join("tests/kernels/saxpy.cu");
    let small = kernels::nvcc(&saxpy, &["-cubin", "-arch=sm_90"], "saxpy.sm_90.cubin")?;
    let mut cargo = product::cargo(&options.profile);
    let repeat = product::build(cargo.args(["--package", "gpuasm", "--example", "repeat"]))?;
    cubin(gpuasm, &repeat, &Cubin::named(small)?, false)?;
    for (library, sm) in [
        (&corpus::CURAND_9, 35),
        (&corpus::CURAND_12, 50),
        (&corpus::CUBLAS_9, 60),
        (&corpus::CUBLAS_9, 70),
        (&corpus::CUBLAS, 75),
        (&corpus::CUBLAS, 80),
        (&corpus::CUBLAS, 90),
        (&corpus::CUBLAS, 120),
    ] {
        cubin(gpuasm, &repeat, &largest(library, sm)?, true)?;
    }
    Ok(())
}

fn largest(library: &Library, sm: u32) -> Result<Cubin> {
    let cubins = library.cubins()?.into_iter().filter(|cubin| cubin.sm == sm);
    let size = |cubin: &Cubin| fs::metadata(&cubin.path).map_or(0, |metadata| metadata.len());
    cubins.max_by_key(size).context("no cubin")
}

fn cubin(
    gpuasm: &Path,
    repeat: &Path,
    Cubin { path: cubin, sm }: &Cubin,
    is_large: bool,
) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let source = scratch.path().join("source.sass");
    process::output(
        Command::new(gpuasm)
            .arg("dis")
            .arg(cubin)
            .arg("-o")
            .arg(&source),
    )?;
    let count = process::text(Command::new("grep").args(["-c", r"^ *\["]).arg(&source))?;
    heading(&format!(
        "{}: {} instructions",
        cubin.file_name().unwrap_or_default().display(),
        count.trim()
    ));

    let (peer_runs, runs, calls) = if is_large { (3, 9, 10) } else { (5, 51, 2000) };
    let peer = median(
        nvidia::command("nvdisasm", *sm)?
            .arg("-c")
            .arg(cubin)
            .stderr(Stdio::null()),
        peer_runs,
    )?;
    row("nvdisasm -c", peer, peer, None);
    let commands = [
        ("dis", cubin, Some(if is_large { 100 } else { 50 })),
        ("dis --listing", cubin, None),
        (
            "asm --no-check -o -",
            &source,
            Some(if is_large { 40 } else { 50 }),
        ),
        ("asm -o -", &source, None),
    ];
    for (words, file, goal) in commands {
        let usage = median(Command::new(gpuasm).args(words.split(' ')).arg(file), runs)?;
        row(
            &format!("gpuasm {}", words.trim_end_matches(" -o -")),
            usage,
            peer,
            goal,
        );
    }
    for (function, file) in [("disassemble", cubin), ("assemble", &source)] {
        let usage = median(
            Command::new(repeat)
                .arg(function)
                .arg(file)
                .arg(calls.to_string()),
            1,
        )?;
        let (cpu, wall) = (usage.cpu / f64::from(calls), usage.wall / f64::from(calls));
        row(
            &format!("gpuasm::{function}"),
            Usage { cpu, wall, ..usage },
            peer,
            None,
        );
    }
    Ok(())
}

/// The time on the clock for a whole library, on one thread and on two.
pub fn threads(gpuasm: &Path, name: &str, library: &Path) -> Result<()> {
    heading(&format!(
        "All of {name}: {} MB",
        fs::metadata(library)?.len() / 1_000_000
    ));
    let [one, two] = ["1", "2"].map(|threads| {
        median(
            Command::new(gpuasm)
                .env("RAYON_NUM_THREADS", threads)
                .arg("dis")
                .arg(library)
                .stderr(Stdio::null()),
            3,
        )
    });
    let (one, two) = (one?, two?);
    row("gpuasm dis, one thread", one, one, None);
    row("gpuasm dis, two threads", two, one, None);
    println!(
        "\nTwo threads are {:.2} times as fast as one; the goal is 1.7.",
        one.wall / two.wall
    );
    Ok(())
}

fn library(_: &Options, gpuasm: &Path) -> Result<()> {
    let library = corpus::CUBLAS_LT.path()?;
    heading(&format!(
        "{}: {} MB",
        corpus::CUBLAS_LT.name,
        fs::metadata(&library)?.len() / 1_000_000
    ));
    let in_empty_folder =
        |command: &mut Command| median(command.arg(&library).current_dir(&tempfile::tempdir()?), 1);
    let cuobjdump = || nvidia::command("cuobjdump", nvidia::NEWEST);
    // The first pass brings the library into memory for all.
    in_empty_folder(Command::new(gpuasm).arg("info"))?;

    let peer = in_empty_folder(cuobjdump()?.args(["-xelf", "all"]))?;
    row("cuobjdump -xelf all", peer, peer, None);
    row(
        "gpuasm extract",
        in_empty_folder(Command::new(gpuasm).args(["extract", "-o", "."]))?,
        peer,
        Some(1),
    );
    let peer = in_empty_folder(cuobjdump()?.arg("-res-usage"))?;
    row("cuobjdump -res-usage", peer, peer, None);
    row(
        "gpuasm info",
        in_empty_folder(Command::new(gpuasm).arg("info"))?,
        peer,
        None,
    );
    threads(gpuasm, corpus::CUBLAS_LT.name, &library)
}
