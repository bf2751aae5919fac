//! From builder calls to cubin bytes, against ptxas on the same kernel in PTX.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{Options, heading, row};
use crate::measure::{Usage, median};
use crate::{nvidia, product};

const DEGREE: u32 = 1000;
const CALLS: u32 = 200;

/// What `examples/polynomial.rs` builds.
fn ptx() -> String {
    let step = |term: u32| {
        format!(
            "fma.rn.f32 %f{term}, %f{}, %f0, 0f{:08X};\n",
            term - 1,
            (term as f32).to_bits()
        )
    };
    let steps: String = (1..=DEGREE).map(step).collect();
    format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry polynomial(.param .u64 data) {{\n\
         .reg .u32 %i; .reg .u64 %p; .reg .f32 %f<{}>;\n\
         mov.u32 %i, %tid.x; ld.param.u64 %p, [data]; mad.wide.u32 %p, %i, 4, %p; ld.global.f32 %f0, [%p];\n\
         {steps}st.global.f32 [%p], %f{DEGREE}; ret;\n}}\n",
        DEGREE + 1
    )
}

pub fn run(options: &Options, _: &Path) -> Result<()> {
    let example = product::build(product::cargo(&options.profile).args([
        "--package",
        "gpuasm",
        "--example",
        "polynomial",
    ]))?;
    let scratch = tempfile::tempdir()?;
    fs::write(scratch.path().join("k.ptx"), ptx())?;
    heading(&format!(
        "A kernel of {DEGREE} FFMAs with named registers and computed control codes"
    ));
    let mut ptxas = nvidia::command("ptxas", nvidia::NEWEST)?;
    let peer = median(
        ptxas.current_dir(&scratch).args(["-arch=sm_90", "k.ptx"]),
        9,
    )?;
    row("ptxas", peer, peer, None);
    let usage = median(
        Command::new(example).args([DEGREE, CALLS].map(|number| number.to_string())),
        3,
    )?;
    let (cpu, wall) = (usage.cpu / f64::from(CALLS), usage.wall / f64::from(CALLS));
    row(
        "Builder, then to_cubin",
        Usage { cpu, wall, ..usage },
        peer,
        Some(20),
    );
    Ok(())
}
