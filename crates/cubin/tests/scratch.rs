//! Kernels that were written by hand.

mod common;

use common::*;
use gpuasm_cubin::{AssembleOptions, Cubin, Target, attribute as id};

fn source(target: &str, body: &str) -> String {
    format!(".target {target}\n.kernel k\n{body}\nEXIT\n.end\n")
}

#[test]
fn parameters_lie_where_ptxas_puts_them() {
    // From ptxas for `(.param .u8, .param .align 64 .b8 [128], .param .u64)`.
    for (target, base, offsets) in [
        ("sm_70", 0x160, [0, 0x20, 0xa0]),
        ("sm_90", 0x210, [0, 0x30, 0xb0]),
        ("sm_120", 0x380, [0, 0x40, 0xc0]),
    ] {
        let bytes = asm(&source(
            target,
            ".param u8 flag\n.param b8 map[128], align=64\n.param u64 out\nLDC.64 R2, out",
        ));
        let info = Cubin::parse(&bytes).unwrap().info();
        assert_eq!(
            info.kernels[0]
                .parameters
                .iter()
                .map(|parameter| parameter.offset)
                .collect::<Vec<_>>(),
            offsets
        );
        assert_eq!(
            attribute(&bytes, "k", id::PARAM_CBANK).unwrap()[1],
            (offsets[2] + 8) << 16 | base
        );
        assert_eq!(
            listing(&bytes, "k")[0],
            format!("LDC.64 R2, c[0x0][{:#x}]", base + offsets[2])
        );
    }
    let large = asm(&source("sm_80", ".param b8 table[4353]"));
    assert_eq!(
        attribute(&large, "k", id::PARAM_CBANK).unwrap()[1],
        0x1101_1a80
    );
    assert_eq!(
        attribute(&large, "k", id::KPARAM_INFO_V2).unwrap(),
        [0, 0, 0x1101]
    );
}

#[test]
fn memory_is_laid_out() {
    let body = ".shared first, 100\n.shared second, 8, align=8\n.dynamic_shared rest\n.local spill, 20\n\
                STS [R0+second], R0\nMOV R0, rest\nMOV R0, (second - first) / 8\nSTL [R1+spill+4], R0\nLDC R0, primes\nLDC R0, c[0x3][R0+primes]";
    let text = source("sm_90", body)
        + ".variable pad, constant\n.long 1\n.end\n.variable primes, constant\n.long 2, 3\n.end";
    let bytes = asm(&text);
    let expected = [
        "LDC R1, c[0x0][0x28]",
        "IADD3 R1, R1, -0x20, RZ",
        "STS [R0+0x468], R0",
        "MOV R0, 0x470",
        "MOV R0, 0xd",
        "STL [R1+0x4], R0",
        "LDC R0, c[0x3][0x8]",
        "LDC R0, c[0x3][R0+0x8]",
    ];
    assert_eq!(listing(&bytes, "k")[..8], expected);
    let kernel = Cubin::parse(&bytes).unwrap().info().kernels.remove(0);
    assert_eq!((kernel.shared_memory, kernel.local_memory), (0x470, 32));
    assert_eq!(words(&bytes, ".nv.constant3"), [1, 0, 2, 3]);
}

#[test]
fn a_kernel_gets_what_its_callees_need() {
    let call = |name: &str| {
        format!("MOV R20, 32@lo(1f)\nMOV R21, 32@hi(1f)\nCALL.ABS.NOINC `({name})\n1:")
    };
    let functions = format!(
        ".function outer\n.local 16\n{}\nRET.ABS.NODEC R20 0x0\n.end\n\
        .function inner\n.local 32\nMOV R60, RZ\nBAR.SYNC 0x2\nRET.ABS.NODEC R20 0x0\n.end",
        call("inner")
    );
    let bytes = asm(&(source("sm_90", &call("outer")) + &functions));
    let kernel = Cubin::parse(&bytes).unwrap().info().kernels.remove(0);
    assert_eq!(
        (kernel.registers, kernel.barriers, kernel.local_memory),
        (63, 3, 48)
    );
    // The call at 0x30, after the load of the stack pointer; then the halves of its return address.
    let relocations = words(&bytes, ".rela.text.k");
    assert_eq!(
        relocations
            .chunks(6)
            .map(|entry| [entry[0], entry[2], entry[4]])
            .collect::<Vec<_>>(),
        [[0x30, 75, 0], [0x20, 57, 0x40], [0x10, 56, 0x40]]
    );
    assert!(asm(&dis(&bytes)) == bytes);
}

#[test]
fn a_relocatable_file_leaves_addresses_to_the_linker() {
    let body =
        ".shared tile, 64\nMOV R0, tile\nSTS [tile+4], R0\nLDC R0, table+8\nMOV R2, 32@lo(counter)";
    let text = source("sm_90", body) + ".extern table, constant\n.extern counter, global";
    assert_refused(&text, "only a relocatable cubin");
    let (bytes, _) = try_asm_with(
        &text,
        &AssembleOptions {
            relocatable: true,
            ..AssembleOptions::default()
        },
    )
    .unwrap();
    assert_eq!(
        words(&bytes, ".rela.text.k")
            .chunks(6)
            .map(|entry| [entry[2], entry[4]])
            .collect::<Vec<_>>(),
        [[56, 0], [66, 8], [74, 0x404], [55, 0x400]]
    );
    assert!(asm(&dis(&bytes)) == bytes);
}

#[test]
fn mistakes_are_named() {
    for (body, message) in [
        ("BRA nowhere", "`nowhere` is not defined"),
        ("b4:\nBRA b4", "write `(b4)` for the label"),
        (
            ".reg total\nFADD total, totl, total",
            "`totl` is not defined",
        ),
        (
            ".reg x\n.param u64 p\nLDC.64 x, p",
            "2 registers wide, but `x` has 1",
        ),
        (".reg v[4]\nMOV v[4], RZ", "an index of `v` must be 0 to 3"),
        (".reg x, x", "`x` is already declared"),
        (".reg R5", "the name of a register"),
        (".param u65 p", "not a parameter type"),
        (".param u64 p\nMOV R0, 4+p", "a place in a constant bank"),
        (
            ".param b8 p[32000]\n.param b8 q[32000]",
            "the parameters pass the limit",
        ),
        (".reqntid 2048", "1 to 1024 threads"),
        (".maxnreg 16\nMOV R40, RZ", "more than `.maxnreg` allows"),
        (".regcount 256", "at most 255 registers"),
        (".regcont 16", "`.regcount`"),
        (".tag syscall", "must follow the instruction"),
        ("CALL.ABS.NOINC `(missing)", "declare `.extern missing`"),
        (".inst 0x1", "state it with `.regcount`"),
        (".kernel inner", "has no `.end`"),
    ] {
        assert_refused(&source("sm_90", body), message);
    }
    assert_refused(&source("sm_80", ".cluster 2"), "has no clusters");
    assert_refused(
        &(source("sm_90", "") + &source("sm_90", "")),
        "defined twice",
    );
    assert_refused(".kernel k\nEXIT\n.end", "the target is not known");
    assert_refused(".target sm_90\nEXIT", "outside any function");
}

#[test]
fn the_gaps_between_variables_count_towards_the_limit() {
    let variable = |name| format!(".variable {name}, global, align=0x1000000\n.byte 1\n.end\n");
    let variables: String = (0..66).map(|index| variable(format!("v{index}"))).collect();
    assert_refused(
        &(source("sm_90", "") + &variables),
        "pass the limit of 1 GiB",
    );
}

#[test]
fn the_examples_assemble_with_no_finding() {
    let later = ["sm_70", "sm_75", "sm_80", "sm_90", "sm_100", "sm_120"];
    for (name, targets) in [
        ("kepler", &["sm_20", "sm_30", "sm_35"][..]),
        ("maxwell", &["sm_50", "sm_61"]),
        ("saxpy", &later),
        ("reduction", &later),
        ("sgemm", &later),
        ("latency", &later),
        ("hmma", &later[2..]),
        ("hopper", &["sm_90a"]),
    ] {
        let text = String::from_utf8(read(&format!("../../examples/nvidia/{name}.sass"))).unwrap();
        for target in targets.iter().map(|name| name.parse::<Target>().unwrap()) {
            let result = try_asm_with(
                &text,
                &AssembleOptions {
                    target: Some(target),
                    ..AssembleOptions::default()
                },
            );
            let (bytes, warnings) =
                result.unwrap_or_else(|error| panic!("{name} for {target}: {error}"));
            assert_eq!(warnings, "", "{name} for {target}");
            assert!(asm(&dis(&bytes)) == bytes, "{name} for {target}");
        }
    }
}
