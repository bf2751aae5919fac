//! The kernels in `examples/nvidia`, which are written from scratch.
//!
//! Their inputs are small whole numbers, so that every sum is exact in any order.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use gpuasm::AssembleOptions;

use crate::cases::assemble;
use crate::gpu::Argument::{self, Buffer, Matrix, Word};
use crate::gpu::Gpu;

/// Launches the example's kernel with so many blocks and threads.
type Launch<'l> = &'l dyn Fn([u32; 2], u32, &mut [Argument]) -> Result<()>;

struct Example {
    name: &'static str,
    source: &'static str,
    gpus: RangeInclusive<u32>,
    check: fn(Launch) -> Result<()>,
}

macro_rules! example {
    ($name:ident, $gpus:expr) => {
        Example {
            name: stringify!($name),
            source: include_str!(concat!("../sass/", stringify!($name), ".sass")),
            gpus: $gpus,
            check: $name,
        }
    };
}

const EXAMPLES: [Example; 6] = [
    example!(saxpy, 70..=u32::MAX),
    example!(reduction, 70..=u32::MAX),
    example!(sgemm, 70..=u32::MAX),
    example!(latency, 70..=u32::MAX),
    example!(hmma, 80..=u32::MAX),
    example!(hopper, 90..=90),
];

pub fn names_for(sm: u32) -> impl Iterator<Item = &'static str> {
    let suitable = EXAMPLES
        .into_iter()
        .filter(move |example| example.gpus.contains(&sm));
    suitable.map(|example| example.name)
}

pub fn run(name: &str) -> Result<()> {
    let example = EXAMPLES
        .into_iter()
        .find(|example| example.name == name)
        .context("no such example")?;
    let gpu = Gpu::open()?;
    let mut options = AssembleOptions::default();
    if !example.source.contains("\n.target") {
        options.archs.push(format!("sm_{}", gpu.sm()?));
    }
    let module = gpu.load(assemble(example.source, &options)?)?;
    (example.check)(&|blocks, threads, arguments| {
        gpu.launch(&module, name, (blocks, threads), arguments)
    })
}

/// Numbers from 0 to 7 in no pattern that a wrong index would keep.
fn numbers(count: usize, seed: u64) -> Vec<u32> {
    let scatter =
        |index: u64| ((index + seed).pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 61) as u32;
    (0..count as u64).map(scatter).collect()
}

fn floats(numbers: &[u32]) -> Vec<u32> {
    numbers
        .iter()
        .map(|&number| (number as f32).to_bits())
        .collect()
}

fn halves(numbers: &[u32]) -> Vec<u32> {
    const BITS: [u32; 8] = [0, 0x3c00, 0x4000, 0x4200, 0x4400, 0x4500, 0x4600, 0x4700];
    numbers
        .chunks(2)
        .map(|pair| BITS[pair[0] as usize] | BITS[pair[1] as usize] << 16)
        .collect()
}

/// Each row of `a` times each row of `b`, where rows have `depth` elements.
fn products(a: &[u32], b: &[u32], depth: usize) -> Vec<u32> {
    let dot = |left: &[u32], right: &[u32]| left.iter().zip(right).map(|(x, y)| x * y).sum();
    a.chunks(depth)
        .flat_map(|left| b.chunks(depth).map(move |right| dot(left, right)))
        .collect()
}

fn same(found: &[u32], expected: &[u32]) -> Result<()> {
    let wrong: Vec<_> = (0..expected.len())
        .filter(|&index| found[index] != expected[index])
        .collect();
    if let Some(&first) = wrong.first() {
        let (count, found, expected) = (wrong.len(), found[first], expected[first]);
        anyhow::bail!("{count} results are wrong; result {first} is {found:#x}, not {expected:#x}");
    }
    Ok(())
}

fn saxpy(launch: Launch) -> Result<()> {
    let (x, y, count) = (numbers(1024, 1), numbers(1024, 5000), 1000);
    let mut found = floats(&y);
    launch(
        [8, 1],
        128,
        &mut [
            Word(count as u32),
            Word(3_f32.to_bits()),
            Buffer(&mut floats(&x)),
            Buffer(&mut found),
        ],
    )?;
    let expected: Vec<_> = (0..y.len())
        .map(|i| y[i] + if i < count { 3 * x[i] } else { 0 })
        .collect();
    same(&found, &floats(&expected))
}

fn reduction(launch: Launch) -> Result<()> {
    let (mut values, mut found) = (numbers(256 * 500, 1), [0; 500]);
    launch(
        [500, 1],
        256,
        &mut [Buffer(&mut values), Buffer(&mut found)],
    )?;
    same(
        &found,
        &values
            .chunks(256)
            .map(|block| block.iter().sum())
            .collect::<Vec<_>>(),
    )
}

fn sgemm(launch: Launch) -> Result<()> {
    const N: usize = 256;
    let (a, columns, mut found) = (numbers(N * N, 1), numbers(N * N, 1 << 20), vec![0; N * N]);
    let b: Vec<_> = (0..N * N)
        .map(|index| columns[index % N * N + index / N])
        .collect();
    launch(
        [N as u32 / 64; 2],
        256,
        &mut [
            Buffer(&mut floats(&a)),
            Buffer(&mut floats(&b)),
            Buffer(&mut found),
            Word(N as u32),
        ],
    )?;
    same(&found, &floats(&products(&a, &columns, N)))
}

fn latency(launch: Launch) -> Result<()> {
    let mut found = [u32::MAX; 2];
    launch([1, 1], 1, &mut [Buffer(&mut found)])?;
    let cycles = found[0] / 64;
    ensure!(
        (15..100).contains(&cycles),
        "a load from shared memory cannot take {cycles} cycles"
    );
    same(&found[1..], &[0])
}

fn hmma(launch: Launch) -> Result<()> {
    let (a, b, mut found) = (numbers(16 * 16, 1), numbers(8 * 16, 5000), [0; 16 * 8]);
    launch(
        [1, 1],
        32,
        &mut [
            Buffer(&mut halves(&a)),
            Buffer(&mut halves(&b)),
            Buffer(&mut found),
        ],
    )?;
    same(&found, &floats(&products(&a, &b, 16)))
}

fn hopper(launch: Launch) -> Result<()> {
    let (a, b, mut found) = (numbers(64 * 64, 1), numbers(8 * 64, 5000), [0; 64 * 8]);
    launch(
        [1, 1],
        256,
        &mut [Matrix(&halves(&a)), Matrix(&halves(&b)), Buffer(&mut found)],
    )?;
    same(&found, &floats(&products(&a, &b, 64)))
}
