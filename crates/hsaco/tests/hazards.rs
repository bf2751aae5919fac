//! Hazards in sources, and the waits that are inserted for them.

use gpuasm_hsaco::{AssembleOptions, Assembled, Output, Target, assemble};
use gpuasm_syntax::{Error, Sources};

fn build(target: &str, text: &str, output: Output, insert_waits: bool) -> Result<Assembled, Error> {
    let (sources, target) = (Sources::new(), Some(target.parse().unwrap()));
    let options = AssembleOptions {
        target,
        output,
        check: true,
        insert_waits,
        ..AssembleOptions::default()
    };
    assemble(&sources, sources.add("test.s", text.as_bytes())?, &options)
}

/// The line and the code of each finding.
fn findings(assembled: &Assembled) -> Vec<(usize, &'static str)> {
    let reports = assembled
        .hazards
        .iter()
        .filter(|hazard| !hazard.is_advice)
        .map(|hazard| &hazard.report);
    reports
        .map(|report| (report.location.as_ref().unwrap().line, report.code.unwrap()))
        .collect()
}

fn listing(target: &str, code: &[u8]) -> String {
    let mut text = Vec::new();
    gpuasm_hsaco::write_raw_listing(target.parse().unwrap(), code, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

#[test]
fn cases_are_reported_and_mended() {
    let mut failures = Vec::new();
    for case in include_str!("hazards.txt").split("\n== ").skip(1) {
        let (title, body) = case.split_once('\n').unwrap();
        let target = title.split(' ').next().unwrap();
        let (mut given, mut mended, mut reported, mut is_due) =
            (Vec::new(), Vec::new(), Vec::new(), false);
        for (mark, line) in body.lines().filter_map(|line| line.split_at_checked(1)) {
            mended.extend(matches!(mark, " " | "+" | "?").then_some(line));
            given.extend(matches!(mark, " " | "-" | "~").then_some(line));
            is_due |= matches!(mark, "+" | "-");
            if is_due && (mark == "-" || mark == " " && !line.contains("s_clause")) {
                reported.push(given.len());
                is_due = false;
            }
        }
        let run = |lines: &[&str], insert| {
            build(target, &lines.join("\n"), Output::Raw, insert)
                .unwrap_or_else(|error| panic!("{title}: {error}"))
        };
        let mut lines: Vec<_> = findings(&run(&given, false))
            .iter()
            .map(|finding| finding.0)
            .collect();
        lines.dedup();
        let (ours, meant) = (run(&given, true), run(&mended, false));
        if lines != reported
            || ours.bytes != meant.bytes
            || !findings(&ours).is_empty()
            || run(&mended, true).bytes != meant.bytes
        {
            failures.push(format!(
                "{title}: reported {lines:?} for {reported:?}\n{}",
                listing(target, &ours.bytes)
            ));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// A kernel for gfx90a with `code`, 16 vector registers of which 8 are for accumulation, and 16 scalar ones.
fn kernel(code: &str, metadata: (&str, &str)) -> Vec<(usize, &'static str)> {
    let text = format!(
        "k: {code}\n.rodata\n.amdhsa_kernel k\n.amdhsa_next_free_vgpr 16\n.amdhsa_accum_offset 8\n\
         .amdhsa_next_free_sgpr 10\n.amdhsa_group_segment_fixed_size 64\n.end_amdhsa_kernel\n\
         .amdgpu_metadata\namdhsa.version: [1, 2]\namdhsa.kernels:\n  - {{.name: k, .symbol: k.kd, \
         .kernarg_segment_size: 0, .kernarg_segment_align: 4, .group_segment_fixed_size: 64, \
         .private_segment_fixed_size: 0, .wavefront_size: 64, .sgpr_count: 16, .vgpr_count: 16, \
         .max_flat_workgroup_size: 64}}\n.end_amdgpu_metadata\n"
    );
    findings(
        &build(
            "gfx90a:xnack-",
            &text.replace(metadata.0, metadata.1),
            Output::Loadable,
            false,
        )
        .unwrap(),
    )
}

#[test]
fn code_descriptor_and_metadata_must_agree() {
    let with_code = |code: &str| kernel(&format!("{code}\ns_endpgm"), ("", ""));
    assert_eq!(
        with_code("v_accvgpr_write_b32 a7, v7\ns_mov_b32 s13, vcc_lo"),
        []
    );
    for code in [
        "v_mov_b32 v16, 0",
        "v_accvgpr_write_b32 a8, 0",
        "v_accvgpr_write_b32 a0, v8",
        "s_mov_b32 s14, vcc_lo",
    ] {
        assert_eq!(with_code(code), [(1, "register-count")], "{code}");
    }
    let with_metadata = |change| kernel("v_mov_b32 v7, 0\ns_endpgm", change);
    for change in [
        ("size: 64, .private", "size: 32, .private"),
        ("front_size: 64", "front_size: 32"),
        ("vgpr_count: 16", "vgpr_count: 24"),
        ("k.kd", "l.kd"),
    ] {
        assert_eq!(with_metadata(change), [(4, "metadata")], "{change:?}");
    }
    assert_eq!(
        with_metadata(("vgpr_count: 16", "vgpr_count: 7")),
        [(1, "register-count")]
    );
    assert_eq!(kernel("v_mov_b32 v0, 0", ("", "")), [(1, "runs-off-end")]);
}

#[test]
fn a_branch_by_a_number_is_never_led_astray() {
    let text = "ds_read_b32 v1, v0\ns_cbranch_scc1 1\nv_mov_b32 v2, v1\ns_endpgm";
    let error = build("gfx900", text, Output::Raw, true).err().unwrap();
    assert!(
        error.to_string().contains("this would lead elsewhere"),
        "{error}"
    );
}

#[test]
fn a_distance_from_the_program_counter_allows_for_inserted_waits() {
    let text = |wait: &str, low: u32| {
        format!(
            "v_mov_b32 v0, s0\ns_getpc_b64 s[0:1]\n{wait}\ns_add_co_u32 s0, s0, x@rel32@lo+{low}\n\
             s_add_co_ci_u32 s1, s1, x@rel32@hi+{}\ns_endpgm\n.rodata\nx: .long 1",
            low + 8
        )
    };
    let bytes = |text: String, insert| {
        build("gfx1201", &text, Output::Loadable, insert)
            .unwrap()
            .bytes
    };
    assert!(bytes(text("", 4), true) == bytes(text("s_wait_alu depctr_sa_sdst(0)", 8), false));
}

/// Lines for any target from gfx9 on. `V`, `P`, `S` and `L` stand for a register, a pair, a scalar and a label.
#[rustfmt::skip]
const LINES: [&str; 20] = [
    "v_add_f32 V, S, V", "v_rcp_f32 V, V", "v_mov_b32 V, V row_shr:1", "v_readfirstlane_b32 S, V", "v_cmpx_eq_u32 0, V",
    "s_add_u32 S, S, 1", "s_load_dword S, s[0:1], 0", "global_load_dword V, V, s[0:1]", "global_store_dword V, V, s[2:3]",
    "flat_load_dword V, P", "ds_read_b32 V, V", "ds_write_b32 V, V", "s_barrier", "s_cbranch_scc1 L", "s_clause 2",
    "s_delay_alu 0x91", "s_waitcnt vmcnt(1)", "v_mfma_f32_4x4x1f32 a[0:3], V, V, a[2:5]", "v_accvgpr_read_b32 V, a1",
    "v_permlane16_b32 V, V, 0, 0",
];

#[test]
fn random_code_has_no_finding_once_it_is_mended() {
    let mut random = fastrand::Rng::with_seed(7);
    for name in [
        "gfx900",
        "gfx908",
        "gfx90a:xnack+",
        "gfx950",
        "gfx1010",
        "gfx1030",
        "gfx1100",
        "gfx1100:wavefrontsize64+",
        "gfx1201",
        "gfx1250",
    ] {
        let target: Target = name.parse().unwrap();
        for _ in 0..8 {
            let mut text = String::new();
            for number in 0..80 {
                let line = LINES[random.usize(..LINES.len())]
                    .chars()
                    .map(|letter| match letter {
                        'V' => format!("v{}", random.u8(..6)),
                        'P' => "v[2:3]".to_owned(),
                        'S' => format!("s{}", random.u8(..5)),
                        'L' => format!(".L{}", random.u8(..80)),
                        _ => letter.to_string(),
                    });
                let line: String = line.collect();
                let exists = line.contains(".L") || target.assemble(&line).is_ok();
                text += &format!(".L{number}: {}\n", if exists { &line } else { "" });
            }
            text += "s_endpgm";
            assert_ne!(
                findings(&build(name, &text, Output::Raw, false).unwrap()),
                [],
                "{name}\n{text}"
            );
            let mended = build(name, &text, Output::Raw, true)
                .unwrap_or_else(|error| panic!("{name}: {error}\n{text}"));
            assert_eq!(
                findings(&mended),
                [],
                "{name}\n{text}\n{}",
                mended.hazards[0].report
            );
        }
    }
}
