//! PTX that makes ptxas show its latencies.

use std::fmt::Write;

use anyhow::Result;

/// `mma.sync` in each shape and type whose latency can differ: the first target that has it, its
/// modifiers, and the registers of D, A and B. Those that start with `sp` are sparse.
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
    (80, "m16n8k32.row.col.s32.s4.s4.s32", [4, 2, 1]),
    (80, "m16n8k64.row.col.s32.s4.s4.s32", [4, 4, 2]),
    (75, "m8n8k128.row.col.s32.b1.b1.s32.xor.popc", [2, 1, 1]),
    (80, "m16n8k128.row.col.s32.b1.b1.s32.and.popc", [4, 2, 1]),
    (80, "m16n8k256.row.col.s32.b1.b1.s32.and.popc", [4, 4, 2]),
    (80, "sp.m16n8k16.row.col.f32.f16.f16.f32", [4, 2, 2]),
    (80, "sp.m16n8k32.row.col.f32.f16.f16.f32", [4, 4, 4]),
    (80, "sp.m16n8k64.row.col.s32.s8.s8.s32", [4, 4, 4]),
    (89, "m16n8k32.row.col.f32.e4m3.e4m3.f32", [4, 4, 2]),
    (89, "m16n8k32.row.col.f16.e4m3.e4m3.f16", [2, 4, 2]),
    (89, "sp.m16n8k64.row.col.f32.e4m3.e4m3.f32", [4, 4, 4]),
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
    "add.cc.u32 X, X, y; addc.u32 X, z, y;",
    "bfi.b32 X, X, y, 3, 9;",
    "prmt.b32 X, X, y, z;",
    "vabsdiff.u32.u32.u32.add X, X, y, z;",
    "dp4a.u32.u32 X, X, y, z;",
    "ex2.approx.ftz.f32 X, X;",
    "setp.lt.f16x2 p|q, X, y; selp.b32 X, z, X, p;",
    "cvt.rn.f16x2.f32 X, X, y;",
];
/// The steps that are tried before and after a matrix instruction.
const MATRIX_STEPS: [usize; 8] = [0, 1, 2, 3, 4, 9, 11, 12];

/// Kernels that are one chain of dependences, so that ptxas must stall for each link.
pub fn ptx(sm: u32) -> Result<String> {
    let mut ptx = String::from(".version 9.0\n.target sm_75\n.address_size 64\n");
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
        let registers =
            ".reg .b32 x<8>, u<4>, y, z; .reg .b64 a, w; .reg .b16 h, g; .reg .pred p, q;";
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
        let (sparse, modifiers, metadata) = match modifiers.strip_prefix("sp.") {
            Some(rest) => (".sp::ordered_metadata", rest, ", u0, 0"),
            None => ("", modifiers, ""),
        };
        let multiply = |left: String| {
            format!(
                "mma{sparse}.sync.aligned.{modifiers} {{{sums}}}, {{{left}}}, {{{right}}}, {{{sums}}}{metadata};\n"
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
