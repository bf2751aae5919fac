//! Runs compiled, rebuilt and edited kernels on an NVIDIA GPU, and checks what they compute.
//!
//! `cargo xtask hardware` builds this program. It needs only the driver. Each module runs in a
//! process of its own, since a faulty kernel ends its context and may never return.

mod cases;
mod control_codes;
mod examples;
mod expected;
mod gpu;
mod nops;

use std::io::{self, Read, Write};
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};

use crate::cases::{CASES, Compiled};
use crate::expected::{KERNELS, THREADS};
use crate::gpu::{Argument, Gpu};

const BUILDS: [(&str, &[u8]); 3] = [
    (
        "-O3",
        include_bytes!(concat!(env!("OUT_DIR"), "/OPTIMISED")),
    ),
    ("-G", include_bytes!(concat!(env!("OUT_DIR"), "/DEBUG"))),
    (
        "-lineinfo",
        include_bytes!(concat!(env!("OUT_DIR"), "/LINEINFO")),
    ),
];
const RUN_MODULE: &str = "--run-module";
const RUN_EXAMPLE: &str = "--run-example";
const TIME_LIMIT: Duration = Duration::from_secs(20);

fn main() -> Result<()> {
    match env::args().nth(1).as_deref() {
        None => run_all(),
        Some(RUN_MODULE) => run_module(),
        Some(RUN_EXAMPLE) => {
            limit_time();
            examples::run(&env::args().nth(2).unwrap_or_default())
        }
        Some(_) => bail!("this program takes no arguments"),
    }
}

fn run_all() -> Result<()> {
    let gpu = Gpu::open()?;
    let sm = gpu.sm()?;
    println!("{}, sm_{sm}", gpu.name()?);
    let mut outcomes = Vec::new();
    let mut record = |name: String, outcome: Result<()>| {
        match &outcome {
            Ok(()) => println!("ok      {name}"),
            Err(error) => println!("FAILED  {name}: {error:#}"),
        }
        outcomes.push(outcome.is_ok());
    };
    for (build, fatbin) in BUILDS {
        let compiled = Compiled::for_gpu(fatbin, sm)?;
        for (name, case) in CASES {
            let outcome = case(&compiled)
                .and_then(|(module, mark)| check(&module, &expected::transcript(mark)));
            record(format!("{} {build} {name}", compiled.arch), outcome);
        }
    }
    for name in examples::names_for(sm) {
        record(format!("examples/nvidia/{name}.sass"), check_example(name));
    }
    record(
        "the latency model".into(),
        control_codes::measure_latencies(&gpu),
    );
    record(
        "timed kernels with computed control codes".into(),
        control_codes::compare_times(&gpu),
    );
    let passed = outcomes.iter().filter(|&&is_ok| is_ok).count();
    println!("{passed} of {} passed", outcomes.len());
    ensure!(passed == outcomes.len(), "some kernels failed");
    Ok(())
}

/// Has another process run the kernels of `module`, and compares what that prints.
fn check(module: &[u8], expected: &str) -> Result<()> {
    let mut child = Command::new(env::current_exe()?)
        .arg(RUN_MODULE)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    child.stdin.take().context("no pipe")?.write_all(module)?;
    let output = child.wait_with_output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    // The driver prints through a buffer of its own, so the order of the lines means nothing.
    let is_missing = |line: &&str| !printed.lines().any(|other| other == *line);
    let wrong: Vec<_> = expected
        .lines()
        .filter(is_missing)
        .filter_map(|line| line.split(':').next())
        .collect();
    ensure!(wrong.is_empty(), "wrong or missing: {}", wrong.join(", "));
    ensure!(
        printed.len() == expected.len(),
        "more was printed than expected"
    );
    Ok(())
}

fn check_example(name: &str) -> Result<()> {
    let output = Command::new(env::current_exe()?)
        .args([RUN_EXAMPLE, name])
        .output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}

fn limit_time() {
    thread::spawn(|| {
        thread::sleep(TIME_LIMIT);
        eprintln!("a kernel has not ended in {TIME_LIMIT:?}");
        process::abort();
    });
}

fn run_module() -> Result<()> {
    limit_time();
    let mut binary = Vec::new();
    io::stdin().read_to_end(&mut binary)?;
    let gpu = Gpu::open()?;
    let module = gpu.load(binary)?;
    for (kernel, _) in KERNELS {
        let (mut input, mut output) = (expected::input(), [0; THREADS]);
        let mut arguments = [Argument::Buffer(&mut input), Argument::Buffer(&mut output)];
        gpu.launch(&module, kernel, ([1, 1], THREADS as u32), &mut arguments)
            .context(kernel)?;
        print!("{}", expected::line(kernel, &output));
    }
    Ok(())
}
