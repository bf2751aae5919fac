//! What only the generations before Volta have.

mod common;

use common::{parse, rules};
use gpuasm_flow::EdgeKind;
use gpuasm_sass::{File, Schedule, Target};
use gpuasm_sass_hazards::{Kernel, Rule};

fn target(name: &str) -> Target {
    name.parse().unwrap()
}

/// In `lines`, `#N` is the address of the Nth instruction.
fn scheduled(name: &str, lines: &str) -> Kernel {
    let lines = (0..10).fold(lines.to_owned(), |lines, at| {
        let address = target(name).framing().address(at);
        lines.replace(&format!("#{at}"), &format!("{address:#x}"))
    });
    let (mut kernel, open) = parse(target(name), &lines);
    assert_eq!(kernel.schedule(&open), []);
    kernel
}

/// From which instruction to which each jump goes.
fn jumps(kernel: &Kernel) -> Vec<(usize, usize)> {
    let graph = kernel.graph();
    let edges = (0..graph.block_count()).flat_map(|block| graph.successors(block));
    edges
        .filter(|edge| edge.kind == EdgeKind::Jump)
        .map(|edge| (graph.range(edge.from).end - 1, graph.range(edge.to).start))
        .collect()
}

#[test]
fn the_stack_says_where_threads_go() {
    for (name, sync) in [
        ("sm_20", "NOP.S"),
        ("sm_30", "MOV.S R0, RZ"),
        ("sm_35", "NOP.S"),
        ("sm_50", "SYNC"),
    ] {
        let lines =
            format!("PBK #8; PCNT #1; SSY #6; @P0 BRK; @P1 {sync}; {sync}; @P2 CONT; BRK; EXIT");
        let kernel = scheduled(name, &lines);
        assert_eq!(
            jumps(&kernel),
            [(3, 8), (4, 6), (5, 6), (6, 1), (7, 8)],
            "{name}"
        );
        assert_eq!(rules(&kernel), [], "{name}");
    }
}

#[test]
fn a_loop_that_only_pushes_ends() {
    let kernel = scheduled("sm_50", "SSY #3; @P0 BRA #0; SYNC; EXIT");
    assert_eq!(jumps(&kernel), [(1, 0), (2, 3)]);
}

#[test]
fn a_value_lives_across_a_join() {
    let lines = "MOV R4, RZ; SSY #5; @P0 NOP.S; MOV R5, RZ; NOP.S; STS [RZ], R4; EXIT";
    let pressure = scheduled("sm_35", lines).pressure();
    assert_eq!(pressure[File::General as usize], [1, 1, 1, 2, 1, 1, 0]);
}

#[test]
fn hazards_are_followed_through_joins_and_calls() {
    let (load, read) = (
        "[B------:R-:W0:-:S02] LDS R0, [R2]",
        "[B------:R-:W-:Y:S06] MOV R3, R0",
    );
    let go = "[B------:R-:W-:Y:S13]";
    for lines in [
        format!("{go} SSY #4; {load}; {go} SYNC; EXIT; {read}; EXIT"),
        format!("{go} CAL #3; {read}; EXIT; {load}; {go} RET"),
    ] {
        assert_eq!(
            rules(&scheduled("sm_52", &lines)),
            [Rule::MissingWait],
            "{lines}"
        );
    }
}

#[test]
fn the_carry_takes_six_cycles() {
    let lines =
        |code| format!("{code} IADD R0.CC, R2, R4; [B------:R-:W-:Y:S06] IADD.X R1, R3, R5; EXIT");
    let short = scheduled("sm_61", &lines("[B------:R-:W-:Y:S05]")).check();
    assert_eq!(
        short[0].message,
        "IADD reads CC 5 cycles after IADD writes it, but needs 6"
    );
    let computed = scheduled("sm_61", &lines(""));
    assert_eq!((computed.stall(0), rules(&computed)), (6, vec![]));
}

#[test]
fn dual_issue_takes_no_cycle() {
    let is_paired = |second| {
        scheduled(
            "sm_50",
            &format!("FFMA R0, R1, R2, R3; {second}; NOP; EXIT"),
        )
        .stall(0)
            == 0
    };
    let seconds = ["LDS R4, [R5]", "LDS R4, [R0]", "FFMA R4, R1, R2, R3"];
    assert_eq!(seconds.map(is_paired), [true, false, false]);
    let lines = "[B------:R-:W-:-:S00] FADD R0, R2, R2; [B------:R-:W-:Y:S05] STS [R6], R7; [B------:R-:W-:Y:S06] FADD R3, R0, R0; EXIT";
    assert_eq!(rules(&scheduled("sm_50", lines)), [Rule::ShortStall]);
}

#[test]
fn maxwell_has_four_banks_of_one_port() {
    let conflicts = |line| {
        scheduled("sm_50", &format!("{line}; EXIT"))
            .bank_conflicts()
            .len()
    };
    assert_eq!(
        ["FADD R0, R2, R6", "FFMA R0, R2, R4, R5"].map(conflicts),
        [1, 0]
    );
}

#[test]
fn kepler_keeps_a_typed_line_away_from_written_ones() {
    for name in ["sm_30", "sm_35"] {
        for (first, typed, padded) in [
            ("[D] MOV R0, RZ", "MOV R2, RZ", true),
            ("[D] MOV R0, RZ", "NOP", false),
            ("[S00] MOV R0, RZ", "MOV R2, R0", true),
            ("[S00] MOV R0, RZ", "MOV R2, R3", false),
            ("MOV R0, RZ", "MOV R2, R0", false),
        ] {
            let (mut kernel, open) = parse(target(name), &format!("{first}; {typed}; [S15] EXIT"));
            let written = kernel.code[0];
            let padding: Vec<_> = kernel.schedule(&open).iter().map(|nop| nop.after).collect();
            assert_eq!(padding, [0][..padded.into()], "{first}; {typed}");
            assert_eq!(kernel.code[1].unwrap().schedule(), Some(Schedule::SAFE));
            assert!(open[0] || kernel.code[0] == written);
        }
    }
}

#[test]
fn old_targets_have_no_hidden_registers_but_an_end() {
    for name in ["sm_20", "sm_30", "sm_35", "sm_50"] {
        let found = |count| {
            rules(&Kernel {
                registers: Some(count),
                ..scheduled(name, "MOV R9, RZ; EXIT")
            })
        };
        assert_eq!(
            [9, 10].map(found),
            [vec![Rule::RegisterCount], vec![]],
            "{name}"
        );
        for last in ["@P0 EXIT", "EXIT CC.EQ"] {
            assert_eq!(rules(&scheduled(name, last)), [Rule::RunsOffEnd], "{name}");
        }
    }
}
