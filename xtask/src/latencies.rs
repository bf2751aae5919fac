//! Derives the SASS latency model, and runs the conformance step that tests it.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{cache, conformance, corpus, kernels, nvidia, process, product};

/// `mma.sync` in each shape and type whose latency can differ: the first target that has it, its
/// modifiers, and the registers of D, A and B. D is of floats if the modifiers end in `f32`.
const MATRICES: &[(u32, &str, [usize; 3])] = &[
    (70, "m8n8k4.row.col.f32.f16.f16.f32", [8, 2, 2]),
    (70, "m8n8k4.row.col.f16.f16.f16.f16", [4, 2, 2]),
    (75, "m16n8k8.row.col.f32.f16.f16.f32", [4, 2, 1]),
    (75, "m16n8k8.row.col.f16.f16.f16.f16", [2, 2, 1]),
    (75, "m8n8k16.row.col.s32.s8.s8.s32", [2, 1, 1]),
    (75, "m8n8k32.row.col.s32.s4.s4.s32", [2, 1, 1]),
    (80, "m16n8k16.row.col.f32.f16.f16.f32", [4, 4, 2]),
    (80, "m16n8k16.row.col.f16.f16.f16.f16", [2, 4, 2]),
    (80, "m16n8k4.row.col.f32.tf32.tf32.f32", [4, 2, 1]),
    (80, "m16n8k8.row.col.f32.tf32.tf32.f32", [4, 4, 2]),
    (80, "m16n8k16.row.col.s32.s8.s8.s32", [4, 2, 1]),
    (80, "m16n8k32.row.col.s32.s8.s8.s32", [4, 4, 2]),
    (89, "m16n8k32.row.col.f32.e4m3.e4m3.f32", [4, 4, 2]),
];

/// PTX that turns the 32 bits of `X` into others, for each unit that can make or take a value.
const STEPS: &[&str] = &[
    "shf.l.wrap.b32 X, X, y, z;",
    "mad.lo.s32 X, X, y, z;",
    "fma.rn.f32 X, X, y, z;",
    "min.f32 X, X, y;",
    "fma.rn.f16x2 X, X, y, z;",
    "mov.b32 {h, g}, X; cvt.f32.f16 X, h;",
    "mad.wide.u32 w, X, y, w; mov.b64 {X, z}, w;",
    "mul.hi.u32 X, X, y;",
    "mov.b64 w, {X, X}; fma.rn.f64 w, w, w, w; mov.b64 {z, X}, w;",
    "sqrt.approx.ftz.f32 X, X;",
    "shfl.sync.bfly.b32 X, X, 1, 31, -1;",
    "st.volatile.shared.b32 [y], X; ld.volatile.shared.b32 X, [z];",
    "st.volatile.global.b32 [a], X; ld.volatile.global.b32 X, [a];",
    "setp.lt.s32 p, X, y; selp.b32 X, z, X, p;",
    "setp.lt.f32 p, X, y; @p ld.volatile.shared.b32 X, [z];",
    "setp.lt.s32 p, X, z; vote.sync.ballot.b32 X, p, -1;",
];
/// The steps that are tried before and after a matrix instruction.
const MATRIX_STEPS: [usize; 8] = [0, 1, 2, 3, 4, 9, 11, 12];

/// Kernels that are one chain of dependences, so that ptxas must stall for each link.
fn probes(sm: u32) -> Result<String> {
    let mut ptx = format!(
        ".version {}\n.target sm_{sm}\n.address_size 64\n",
        if sm < 75 || sm == 101 { "8.8" } else { "9.5" }
    );
    let list = |name: &str, count: usize| {
        (0..count)
            .map(|index| format!("{name}{index}"))
            .collect::<Vec<_>>()
    };
    let mut count = 0;
    let mut kernel = |body: String| {
        count += 1;
        let all = [list("x", 8), list("u", 4), vec!["y".into(), "z".into()]].concat();
        let loads: String = all
            .iter()
            .map(|name| format!("ld.volatile.global.b32 {name}, [a];\n"))
            .collect();
        let stores: String = all
            .iter()
            .map(|name| format!("st.volatile.global.b32 [a], {name};\n"))
            .collect();
        let registers = ".reg .b32 x<8>, u<4>, y, z; .reg .b64 a, w; .reg .b16 h, g; .reg .pred p;";
        let address =
            "ld.param.u64 a, [data]; mov.u32 y, %tid.x; mad.wide.u32 a, y, 8, a; mov.b64 w, a;";
        writeln!(
            ptx,
            ".visible .entry probe{count}(.param .u64 data) {{\n{registers}\n{address}\n{loads}{body}{stores}ret;\n}}"
        )
    };
    for first in STEPS {
        kernel(
            STEPS
                .iter()
                .map(|second| format!("{first}\n{second}\n").replace('X', "x0"))
                .collect(),
        )?;
    }
    for &(_, modifiers, [results, left, right]) in MATRICES
        .iter()
        .filter(|(first, ..)| *first <= sm && (*first > 70 || sm < 80))
    {
        let (sums, right) = (list("x", results).join(", "), list("u", right).join(", "));
        let multiply = |left: String| {
            format!(
                "mma.sync.aligned.{modifiers} {{{sums}}}, {{{left}}}, {{{right}}}, {{{sums}}};\n"
            )
        };
        let plain = multiply(list("u", left).join(", "));
        let each = |step: usize| {
            list("x", results)
                .iter()
                .map(|name| STEPS[step].replace('X', name) + "\n")
                .collect::<String>()
        };
        let fed = multiply(
            (0..left)
                .map(|index| format!("x{}", index % results))
                .collect::<Vec<_>>()
                .join(", "),
        );
        kernel(plain.repeat(3) + &fed + &MATRIX_STEPS.map(|step| each(step) + &plain).concat())?;
    }
    Ok(ptx)
}

fn compiled_probes(sm: u32) -> Result<PathBuf> {
    let ptx = probes(sm)?;
    let mut ptxas = nvidia::command("ptxas", sm)?;
    cache::file(
        &format!(
            "probes/{}.sm_{sm}.cubin",
            cache::key((&ptx, ptxas.get_program()))
        ),
        || {
            let scratch = tempfile::tempdir()?;
            fs::write(scratch.path().join("probes.ptx"), &ptx)?;
            process::output(
                ptxas
                    .args([
                        "-arch",
                        &format!("sm_{sm}"),
                        "probes.ptx",
                        "-o",
                        "probes.cubin",
                    ])
                    .current_dir(&scratch),
            )?;
            Ok(fs::read(scratch.path().join("probes.cubin"))?)
        },
    )
}

fn tools() -> Result<Command> {
    Ok(Command::new(product::build(
        product::cargo("quick").args(["--package", "gpuasm-hazard-tools"]),
    )?))
}

/// Writes the model of each of `targets`.
pub fn derive(targets: &[String]) -> Result<()> {
    let program = tools()?.get_program().to_owned();
    for target in targets {
        let sm = nvidia::sm_number(target)?;
        let mut command = Command::new(&program);
        command.arg("derive").arg(compiled_probes(sm)?);
        // nvcc no longer compiles for the others.
        if sm >= 75 && sm != 101 {
            let arch = format!("sm_{sm}{}", if sm >= 90 { "a" } else { "" });
            command.args(
                kernels::for_targets(&[&arch], true)?
                    .into_iter()
                    .map(|cubin| cubin.path),
            );
        }
        let model = process::output(command.arg("--").args(corpus::cubins(sm)?))?;
        fs::write(
            product::root().join(format!("crates/sass-hazards/model/sm_{sm}.txt")),
            model,
        )?;
    }
    Ok(())
}

/// No finding in the libraries, planted faults are found, and computed codes are as short as ptxas's.
pub fn conformance(options: &conformance::Options) -> Result<()> {
    let (megabytes, faults, stride) = if options.quick {
        (1.0, "4", "1")
    } else {
        (f64::MAX, "8", "16")
    };
    let cubins = options
        .cubins(megabytes)?
        .into_iter()
        .flat_map(|(_, cubins)| cubins);
    let status = tools()?
        .args(["conformance", faults, stride])
        .args(cubins.map(|cubin| cubin.path))
        .status()?;
    ensure!(status.success(), "a figure falls short");
    Ok(())
}
