//! Which neighbours can change places.

use gpuasm_sass::Target;
use gpuasm_sass_hazards::are_independent;

fn can_swap(first: &str, second: &str) -> bool {
    let target: Target = "sm_90".parse().unwrap();
    let [first, second] =
        [first, second].map(|it| target.parse(it, 0, &mut ()).unwrap().instruction);
    assert_eq!(
        are_independent(first, second),
        are_independent(second, first)
    );
    are_independent(first, second)
}

#[test]
fn arithmetic_passes_what_shares_no_written_register() {
    for other in [
        "FMUL R3, R1, R2",
        "LDS R4, [R1]",
        "STS [R1], R2",
        "@P0 MUFU.RCP R5, R2",
    ] {
        assert!(can_swap("FADD R0, R1, R2", other), "{other}");
    }
}

#[test]
fn a_register_a_predicate_memory_or_control_keeps_the_order() {
    for [first, second] in [
        ["FADD R0, R1, R2", "FMUL R3, R0, R2"],
        ["FADD R0, R1, R2", "FMUL R0, R4, R5"],
        ["FADD R7, R1, R2", "LDS.128 R4, [R8]"],
        ["ISETP.GE.AND P0, PT, R1, R2, PT", "@P0 MOV R3, R4"],
        ["ISETP.GE.AND P3, PT, R1, R2, PT", "P2R R3, PR, RZ, 0x7f"],
        ["LDS R4, [R1]", "STS [R2], R3"],
        ["FADD R0, R1, R2", "@P0 EXIT"],
        ["FADD R0, R1, R2", "BAR.SYNC.DEFER_BLOCKING 0x0"],
        ["FADD R0, R1, R2", "WARPGROUP.DEPBAR.LE gsb0, 0x0"],
        ["FADD R0, R1, R2", "BSYNC B0"],
        ["FADD R0, R1, R2", "LEPC R4, 0x20"],
    ] {
        assert!(!can_swap(first, second), "{first}; {second}");
    }
}
