//! `.kernel` to `.end`. Where a kernel's values arrive is as clang 22 compiles it.

mod common;

use common::{lines_of, load, make, section, source};
use gpuasm_hsaco::{CodeObject, KernelInfo, Output};

fn kernel(target: &str, body: &str) -> String {
    format!(".target {target}\n.kernel k\n{body}\ns_endpgm\n.end\n")
}

fn lines(target: &str, body: &str) -> Vec<String> {
    lines_of(&load(&kernel(target, body)), "k")
}

fn info(text: &str) -> Vec<KernelInfo> {
    CodeObject::parse(&load(text))
        .unwrap()
        .info()
        .unwrap()
        .kernels
}

fn assert_has(lines: &[String], wanted: &[&str]) {
    for line in wanted {
        assert!(
            lines.iter().any(|own| own == line),
            "no `{line}` in {lines:#?}"
        );
    }
}

#[test]
fn the_examples_come_back_from_their_source() {
    for target in ["gfx906", "gfx942", "gfx1100"] {
        for name in ["vector_add", "reduction", "matrix_tile"] {
            let path = format!(
                "{}/../../examples/amd/{target}/{name}.s",
                env!("CARGO_MANIFEST_DIR")
            );
            let text = std::fs::read_to_string(path).unwrap();
            assert_eq!(info(&text)[0].name, name);
            assert!(
                load(&source(&load(&text)).unwrap()) == load(&text),
                "{target} {name}"
            );
            assert!(load(&text.replace('\n', "\r\n")) == load(&text));
            let words = [
                "kernarg",
                "workitem_id.x",
                ".reg",
                ".target gfx",
                ".end\n",
                "ptr",
                "s_load",
            ];
            let upper = words.iter().fold(text.clone(), |text, word| {
                text.replace(word, &word.to_uppercase())
            });
            assert!(load(&upper) == load(&text));
        }
    }
}

#[test]
fn every_target_has_a_smallest_kernel() {
    for target in gpuasm_hsaco::Target::all() {
        let kernels = info(&kernel(&target.to_string(), ""));
        assert_eq!(
            (kernels[0].code_size, kernels[0].max_threads),
            (4, 1024),
            "{target}"
        );
    }
}

#[test]
fn parameters_and_memory_are_offsets_and_reach_the_metadata() {
    let body = ".param u8 flag\n.param ptr data\n.param f32 scale[3], align=16\n.implicit_params
        .shared first, 6\n.shared tile, 256, align=16\n.dynamic_shared rest\n.local spill, 24\n.maxntid 64, 2
        s_load_dwordx2 s[4:5], kernarg, data\ns_load_dword s6, kernarg, scale+4
        s_load_dword s7, kernarg, hidden_group_size_x\nds_read_b32 v1, v0 offset:tile\nv_mov_b32 v2, rest";
    let wanted = [
        "s_load_dwordx2 s[4:5], s[0:1], 0x8",
        "s_load_dword s6, s[0:1], 0x14",
        "s_load_dword s7, s[0:1], 0x2c",
        "ds_read_b32 v1, v0 offset:16",
        "v_mov_b32_e32 v2, 0x110",
        ".amdhsa_kernarg_size 288",
        ".amdhsa_group_segment_fixed_size 272",
        ".amdhsa_enable_private_segment 1",
    ];
    assert_has(&lines("gfx942", body), &wanted);
    let found = &info(&kernel("gfx942", body))[0];
    let parameters = found
        .parameters
        .iter()
        .map(|own| (own.offset, own.size, &*own.kind));
    let wanted = [
        (0, 1, "by_value"),
        (8, 8, "global_buffer"),
        (16, 12, "by_value"),
        (32, 4, "hidden_block_count_x"),
    ];
    assert!(parameters.take(4).eq(wanted));
    let sizes = [
        found.vgprs,
        found.sgprs,
        found.shared_memory,
        found.local_memory,
        found.max_threads,
    ];
    assert_eq!(sizes, [3, 14, 272, 24, 128]);
    let old = lines(
        "gfx700",
        ".param u64 x\n.param u32 y\ns_load_dword s4, kernarg, y",
    );
    assert_has(&old, &["s_load_dword s4, s[0:1], 0x2"]);
}

#[test]
fn ids_have_registers_of_their_own_everywhere() {
    let body = "v_mad_u32_u24 v9, workgroup_id.y, workitem_id.y, workitem_id.x";
    let unpacked = ["v_bfe_u32 v1, v0, 10, 10", "v_bfe_u32 v0, v0, 0, 10"];
    for (target, scalar, entry) in [
        ("gfx906", "s3", &[][..]),
        ("gfx1030", "s3", &[]),
        ("gfx90a", "s3", &unpacked),
        ("gfx1101", "s3", &unpacked),
        ("gfx1100", "s15", &unpacked),
        ("gfx1100:wavefrontsize64+", "s3", &unpacked),
        (
            "gfx1201",
            "s3",
            &[unpacked[0], unpacked[1], "s_and_b32 s3, ttmp7, 0xffff"],
        ),
    ] {
        let lines = lines(target, body);
        assert_eq!(lines[..entry.len()], *entry, "{target}");
        assert_eq!(
            lines[entry.len()],
            format!("v_mad_u32_u24 v9, {scalar}, v1, v0")
        );
        assert_has(
            &lines,
            &[
                ".amdhsa_system_vgpr_workitem_id 1",
                ".amdhsa_system_sgpr_workgroup_id_y 1",
            ],
        );
    }
    let moved = lines(
        "gfx942",
        "s_load_dword s9, dispatch_ptr, 4\ns_load_dword s8, kernarg, workgroup_id.x",
    );
    assert_has(
        &moved,
        &[
            "s_load_dword s9, s[0:1], 0x4",
            "s_load_dword s8, s[2:3], s4",
        ],
    );
}

#[test]
fn scratch_memory_is_set_up_where_the_hardware_does_not() {
    let buffer = lines(
        "gfx906",
        ".local x, 8\nbuffer_store_dword v0, off, scratch_buffer, 0 offset:x+4",
    );
    assert_eq!(
        buffer[..2],
        ["s_add_u32 s0, s0, s7", "s_addc_u32 s1, s1, 0"]
    );
    let flat = lines("gfx906", ".local x, 8\nscratch_store_dword v0, v0, off");
    assert_eq!(
        flat[..2],
        [
            "s_add_u32 flat_scratch_lo, s6, s9",
            "s_addc_u32 flat_scratch_hi, s7, 0"
        ]
    );
    let set = lines("gfx1030", ".local x, 8\nscratch_store_dword v0, v0, off");
    assert_eq!(set[3], "s_setreg_b32 hwreg(HW_REG_FLAT_SCR_HI), s7");
}

#[test]
fn parts_are_aligned_and_keep_clear_of_fixed_registers() {
    let body = ".reg x\n.reg64 p\n.reg128 q[2]\n.ureg128 d\n.areg acc[16]
        v_mov_b32 v2, v0\nv_mov_b32 x, -1\nv_lshlrev_b64 p, x, 1\nglobal_load_dwordx4 q[1], p, off
        v_add_f32 q[0].w, -|p.hi|, v2\ns_load_dwordx2 d.hi, kernarg, 0\nv_accvgpr_write_b32 acc[15], q[1].y
        buffer_store_dwordx2 acc[14:15], x, d, 0 offen";
    let wanted = [
        "v_mov_b32_e32 v1, -1",
        "v_lshlrev_b64 v[12:13], v1, 1",
        "global_load_dwordx4 v[8:11], v[12:13], off",
        "v_add_f32_e64 v7, -|v13|, v2",
        "s_load_dwordx2 s[6:7], s[0:1], 0x0",
        "v_accvgpr_write_b32 a15, v9",
        "buffer_store_dwordx2 a[14:15], v1, s[4:7], 0 offen",
        ".amdhsa_accum_offset 16",
        ".amdhsa_next_free_vgpr 32",
    ];
    assert_has(&lines("gfx90a", body), &wanted);
}

#[test]
fn the_names_of_pairs_get_banks_that_encode() {
    let mut body =
        String::from(".reg a, b, c, d, e, f\n.irp n, a, b, c, d, e, f\nv_mov_b32 \\n, 0\n.endr\n");
    body += "v_dual_add_f32 a, b, c :: v_dual_mul_f32 d, e, f\nv_dual_add_f32 b, a, d :: v_dual_mul_f32 c, v0, a
        v_dual_fmac_f32 e, c, b :: v_dual_add_f32 f, d, a";
    assert_eq!(
        lines("gfx1100", &body)
            .iter()
            .filter(|line| line.contains("::"))
            .count(),
        3
    );
    let odd_cycle =
        "v_dual_mov_b32 a, 0 :: v_dual_mov_b32 b, 0\nv_dual_mov_b32 b, 0 :: v_dual_mov_b32 c, 0
        v_dual_mov_b32 c, 0 :: v_dual_mov_b32 a, 0";
    let error = make(
        &kernel("gfx1100", &format!(".reg a, b, c\n{odd_cycle}")),
        Output::Loadable,
    );
    assert!(error.unwrap_err().contains("no register bank"));
}

#[test]
fn a_load_keeps_the_registers_that_nothing_reads() {
    let body = ".maxnreg 4\n.reg64 loaded\n.reg early[2], late\nv_mov_b32 early[0], 0\nds_write_b32 v0, early[0]
        ds_read_b64 loaded, v0\n.rept 8\ns_nop 0\n.endr\nv_mov_b32 late, 1\ns_waitcnt lgkmcnt(0)\nds_write_b32 late, loaded.lo";
    let lines = lines("gfx906", body);
    let operand = |start: &str| {
        lines
            .iter()
            .rfind(|line| line.starts_with(start))
            .unwrap()
            .split([' ', ','])
            .nth(1)
            .unwrap()
    };
    let late = operand("v_mov_b32").trim_start_matches('v');
    assert!(!operand("ds_read_b64").contains(late), "{lines:#?}");
}

#[test]
fn names_keep_clear_of_the_functions_that_a_kernel_calls() {
    let body =
        ".reg x\n.ureg64 back\nv_mov_b32 x, 7\ns_call_b64 s[30:31], helper\nds_write_b32 x, x";
    let text = kernel("gfx906", body)
        + "helper:\nv_mov_b32 v0, 0\nv_mov_b32 v1, 0\nv_mov_b32 v40, 0\ns_setpc_b64 s[30:31]";
    assert_has(&lines_of(&load(&text), "k"), &["v_mov_b32_e32 v2, 7"]);
    assert_eq!(info(&text)[0].vgprs, 41);
}

#[test]
fn kernels_have_their_own_names_and_join_the_metadata_of_others() {
    let one = |name: &str| {
        format!(".kernel {name}\n.param u32 scale\nloop: s_cbranch_scc0 loop\ns_endpgm\n.end\n")
    };
    let text = include_str!("../../../examples/amd/scale.s").to_owned()
        + &one("first")
        + &one("\"two words\"");
    let names: Vec<_> = info(&text).into_iter().map(|kernel| kernel.name).collect();
    assert_eq!(names, ["scale", "first", "two words"]);
    assert!(
        !section(&load(&text), ".strtab")
            .1
            .windows(4)
            .any(|name| name == b"loop")
    );
    let grown = source(&load(&text)).unwrap() + &one("added");
    assert_eq!(info(&grown).len(), 4);
    assert_eq!(
        make(&kernel("gfx1100", ""), Output::Raw).unwrap(),
        [0, 0, 0xb0, 0xbf]
    );
}

#[test]
fn many_registers_shrink_the_largest_work_group() {
    for (target, registers, items) in [
        ("gfx906", 64, 1024),
        ("gfx906", 65, 768),
        ("gfx942", 256, 512),
        ("gfx1030", 129, 896),
    ] {
        let found = info(&kernel(target, &format!(".regcount {registers}")));
        assert_eq!(found[0].max_threads, items, "{target} {registers}");
    }
}

#[test]
fn mistakes_are_named() {
    for (body, message) in [
        (".reg count\nv_mov_b32 coutn, 0", "did you mean `count`"),
        (".reg x\nv_add_f32 x, y, s0", "this is not declared"),
        (".reg64 p\nv_mov_b32 p, 0", "this operand is one register"),
        (
            ".reg x[4]\nv_mov_b32 x[4], 0",
            "an index of `x` must be 0 to 3",
        ),
        (
            ".reg x[4]\nv_lshlrev_b64 x[1:2], 0, 0",
            "must start at an even register",
        ),
        (".reg x\nv_mov_b32 x.hi, 0", "no part `hi`"),
        (".reg v1", "the name of a register"),
        (".param u32 vcc", "the name of a register"),
        (".param u32 x\n.reg x", "already declared"),
        (
            ".ureg x, y\nv_add_f32_e64 v0, x, y",
            "the constant bus is full",
        ),
        (".shared big, 65537", "limit of 65536 bytes of LDS"),
        (
            ".dynamic_shared rest\n.shared more, 4",
            "can follow the dynamic part",
        ),
        (
            ".reqntid 1024\nv_mov_b32 v200, 0",
            "the size of its work-groups allows 128",
        ),
        (
            ".maxnreg 2\n.reg x[4]\nv_mov_b32 x[0], 0",
            "no room for `x` in 2 vector registers",
        ),
        (".amdhsa_next_free_vgpr 4", "derived"),
        (
            ".amdhsa_user_sgpr_kernarg_segment_ptr 0\ns_load_dword s0, kernarg, 0",
            "turns off",
        ),
        (".kernel inner", "has no `.end`"),
        (".end\n.reg x", "has no instructions"),
        (".rodata", "not in the section of its kernel"),
    ] {
        let error = make(&kernel("gfx942", body), Output::Loadable).unwrap_err();
        assert!(error.contains(message), "{body}: {error}");
    }
    let error = make(".target gfx942\n.kernel k\ns_endpgm", Output::Loadable).unwrap_err();
    assert!(error.contains("has no `.end`"), "{error}");
}
