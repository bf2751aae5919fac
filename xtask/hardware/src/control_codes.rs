//! Computed control codes against ptxas's, and the latency model against the GPU.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gpuasm::{AssembleOptions, Input};

use crate::cases::{Compiled, assemble, without_control_codes};
use crate::gpu::{Argument, Gpu};

/// The kernels of `timed.cu`, and how they are launched.
const TIMED: [&str; 4] = ["sgemm", "gather", "functions", "halves"];
const FATBIN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/TIMED"));
const BLOCKS: u32 = 4096;
const THREADS: u32 = 256;
const RUNS: usize = 20;

/// An instruction, and one that takes its result and writes R8. All that they read has been set.
const PAIRS: &[(&str, &str)] = &[
    (
        "LOP3.LUT R6, R4, R5, RZ, 0x3c, !PT",
        "LOP3.LUT R8, R6, R4, RZ, 0x3c, !PT",
    ),
    ("LOP3.LUT R6, R4, R5, RZ, 0x3c, !PT", "IMAD R8, R6, R4, R5"),
    ("LOP3.LUT R6, R4, R5, RZ, 0x3c, !PT", "DADD R8, R6, R6"),
    ("IMAD R6, R4, R5, R5", "IMAD R8, R6, R4, R5"),
    ("FFMA R6, R4, R5, R5", "FFMA R8, R6, R4, R5"),
    ("FFMA R6, R4, R5, R5", "LOP3.LUT R8, R6, R4, RZ, 0x3c, !PT"),
    (
        "IMAD.WIDE R6, R4, R5, R4",
        "LOP3.LUT R8, R7, R4, RZ, 0x3c, !PT",
    ),
    ("HADD2 R6, R4, R5", "LOP3.LUT R8, R6, R4, RZ, 0x3c, !PT"),
    ("ISETP.NE.AND P0, PT, R4, R5, PT", "SEL R8, R4, R5, P0"),
    ("ISETP.NE.AND P0, PT, R4, R5, PT", "@P0 MOV R8, R5"),
];

/// Runs the kernels of `timed.cu` with both kinds of codes, and prints their times.
pub fn compare_times(gpu: &Gpu) -> Result<()> {
    let source = Compiled::for_gpu(FATBIN, gpu.sm()?)?.source()?;
    let [written, computed] = [source.clone(), without_control_codes(&source)]
        .map(|source| assemble(&source, &AssembleOptions::default()));
    let (written, computed) = (written?, computed?);
    ensure!(written != computed, "no control code has changed");
    let modules = [gpu.load(written)?, gpu.load(computed)?];
    let input: Vec<u32> = (1..=u64::from(BLOCKS * THREADS))
        .map(|index| (index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 29) as u32)
        .collect();
    for kernel in TIMED {
        let mut results = Vec::new();
        for module in &modules {
            let (mut input, mut output, mut best) =
                (input.clone(), vec![0; input.len()], Duration::MAX);
            for _ in 0..RUNS {
                best = best.min(gpu.time(
                    module,
                    kernel,
                    ([BLOCKS, 1], THREADS),
                    &mut [Argument::Buffer(&mut input), Argument::Buffer(&mut output)],
                )?);
            }
            results.push((output, best));
        }
        println!(
            "        {kernel}: {:.1?} with ptxas's codes, {:.1?} with computed ones",
            results[0].1, results[1].1
        );
        ensure!(
            results[0].0 == results[1].0 && results[0].0.iter().any(|&word| word != 0),
            "{kernel} gives other results"
        );
    }
    Ok(())
}

/// A kernel in which `second` follows `first` after `stall` cycles.
fn pair_source(sm: u32, (first, second): (&str, &str), stall: u8) -> String {
    let slow = "[B------:R-:W-:Y:S15]";
    let start = [
        "MOV R4, 0x3fc03c00",
        "MOV R5, 0x40104200",
        "MOV R6, 0x5",
        "MOV R7, 0x7",
        "MOV R8, RZ",
        "ISETP.NE.AND P0, PT, RZ, RZ, PT",
    ]
    .map(|line| format!("{slow} {line} ;\n"))
    .concat();
    let pair = format!("[B------:R-:W-:Y:S{stall:02}] {first} ;\n{second} ;\n");
    format!(
        ".target sm_{sm}\n.kernel pair\n.param u64 out\n{start}{pair}LDC.64 R2, out ;\nSTG.E [R2.64], R8 ;\nEXIT ;\n.end\n"
    )
}

/// Finds the shortest stall at which each pair computes what it does with a long one. The checker
/// must warn of every stall that gives another result.
pub fn measure_latencies(gpu: &Gpu) -> Result<()> {
    let mut missed = Vec::new();
    for &pair in PAIRS {
        let mut runs = Vec::new();
        for stall in 1..=15 {
            let source = pair_source(gpu.sm()?, pair, stall);
            let built = gpuasm::assemble(
                &[Input::new("pair.sass", &source)],
                &AssembleOptions::default(),
            )?;
            let mut result = [0];
            gpu.launch(
                &gpu.load(built.bytes)?,
                "pair",
                ([1, 1], 32),
                &mut [Argument::Buffer(&mut result)],
            )?;
            runs.push((result[0], built.warnings.is_empty()));
        }
        let right = runs.last().context("nothing has run")?.0;
        let measured = runs
            .iter()
            .rposition(|run| run.0 != right)
            .map_or(1, |wrong| wrong + 2);
        let modelled = runs
            .iter()
            .rposition(|run| !run.1)
            .map_or(1, |warned| warned + 2);
        println!(
            "        {measured:2} cycles measured, {modelled:2} modelled: {} ; {}",
            pair.0, pair.1
        );
        missed.extend((measured > modelled).then_some(pair.1));
    }
    ensure!(
        missed.is_empty(),
        "the model is too short before {}",
        missed.join("; ")
    );
    Ok(())
}
