//! Each rule on a kernel that breaks it, and on the same kernel mended.

mod common;

use common::{parse, rules};
use gpuasm_sass::{Control, Target};
use gpuasm_sass_hazards::{Kernel, Rule};

fn scheduled(lines: &str) -> Kernel {
    let (mut kernel, open) = parse("sm_90a".parse().unwrap(), lines);
    assert_eq!(kernel.schedule(&open), []);
    kernel
}

const HGMMA: &str = "HGMMA.64x8x16.F32 R24, gdesc[UR4], R24, gsb0";

#[test]
fn the_help_mends_each_wrong_control_code() {
    for (rule, lines) in [
        (
            Rule::MissingWait,
            "[B------:R-:W0:-:S02] LDS R0, [R2]; [B------:R-:W-:Y:S05] FADD R3, R0, R0; EXIT",
        ),
        (
            Rule::MissingWait,
            "[B------:R-:W-:-:S01] LDS R0, [R2]; [B------:R-:W-:Y:S05] MOV R0, RZ; EXIT",
        ),
        (
            Rule::MissingWait,
            "[B------:R-:W-:Y:S05] FADD R3, R0, R0; [B------:R-:W1:-:S02] LDS R0, [R2]; [B------:R-:W-:Y:S05] @P0 BRA 0x0; EXIT",
        ),
        (
            Rule::OperandOverwritten,
            "[B------:R0:W-:-:S02] STS [R2], R0; [B------:R-:W-:Y:S05] MOV R0, RZ; EXIT",
        ),
        (
            Rule::ShortStall,
            "[B------:R-:W-:-:S01] FADD R0, R2, R2; [B------:R-:W-:Y:S05] FADD R3, R0, R0; EXIT",
        ),
        (
            Rule::ShortStall,
            "[B------:R-:W-:Y:S05] ISETP.NE.AND P0, PT, R0, RZ, PT; [B------:R-:W-:Y:S05] @P0 EXIT; EXIT",
        ),
        (
            Rule::ShortStall,
            "[B------:R-:W0:-:S01] LDS R0, [R2]; [B0-----:R-:W-:Y:S05] FADD R3, R0, R0; EXIT",
        ),
        (
            Rule::IdleDepbar,
            "[B------:R-:W-:-:S02] LDGDEPBAR; DEPBAR.LE SB0, 0x0; EXIT",
        ),
    ] {
        let mut kernel = scheduled(lines);
        assert_eq!(rules(&kernel), [rule], "{lines}");
        for &(at, control) in &kernel.check()[0].mend {
            kernel.code[at] = kernel.code[at].unwrap().with_control(control);
        }
        assert_eq!(rules(&kernel), [], "{lines}");
    }
}

#[test]
fn other_mistakes_are_found() {
    let wait = "WARPGROUP.DEPBAR.LE gsb0, 0x0";
    for (rule, lines) in [
        (
            Rule::WrongReuse,
            "[B------:R-:W-:-:S04] FADD R0, R0.reuse, R2; FADD R3, R0, R2; EXIT".into(),
        ),
        (
            Rule::RegisterBudget,
            "USETMAXREG.DEALLOC.CTAPOOL 0x28; MOV R40, RZ; EXIT".into(),
        ),
        (
            Rule::MatrixInFlight,
            format!("WARPGROUP.ARRIVE; {HGMMA}; MOV R0, R25; {wait}; EXIT"),
        ),
        (
            Rule::MissingArrive,
            format!("WARPGROUP.ARRIVE; MOV R24, RZ; {HGMMA}; {wait}; EXIT"),
        ),
        (Rule::RunsOffEnd, "@P0 EXIT".into()),
    ] {
        assert_eq!(rules(&scheduled(&lines)), [rule], "{lines}");
    }
    let kernel = |count| Kernel {
        registers: Some(count),
        ..scheduled("MOV R9, RZ; EXIT")
    };
    assert_eq!(
        (rules(&kernel(11)), rules(&kernel(12))),
        (vec![Rule::RegisterCount], vec![])
    );
    assert_eq!(
        scheduled("FFMA R0, R2, R4, R6; EXIT")
            .bank_conflicts()
            .len(),
        1
    );
    assert_eq!(scheduled("FFMA R0, R2, R5, R6; EXIT").bank_conflicts(), []);
}

#[test]
fn a_queue_finishes_in_order() {
    let loads = "[B------:R-:W5:-:S01] LDS R0, [R2]; [B------:R-:W5:-:S02] LDS R3, [R2+0x4]; [B------:R-:W-:Y:S04] DEPBAR.LE SB5, 0x1";
    assert_eq!(
        rules(&scheduled(&format!(
            "{loads}; [B------:R-:W-:Y:S05] MOV R4, R0; EXIT"
        ))),
        []
    );
    assert_eq!(
        rules(&scheduled(&format!(
            "{loads}; [B------:R-:W-:Y:S05] MOV R4, R3; EXIT"
        ))),
        [Rule::MissingWait]
    );
}

#[test]
fn a_typed_line_takes_the_scoreboard_that_its_reader_waits_for() {
    let kernel = scheduled("LDS R0, [R2]; [B---3--:R-:W-:Y:S05] MOV R4, R0; EXIT");
    assert_eq!(
        (kernel.code[0].unwrap().control().write, rules(&kernel)),
        (Some(3), vec![])
    );
}

#[test]
fn groups_keep_their_scoreboard_and_barriers_wait() {
    let kernel =
        scheduled("LDGDEPBAR; LDS R0, [R2]; DEPBAR.LE SB0, 0x0; BAR.SYNC.DEFER_BLOCKING 0x0; EXIT");
    let control = |at: usize| kernel.code[at].unwrap().control();
    let load = control(1).write.unwrap();
    assert_eq!(
        (control(0).write, load != 0, control(3).wait >> load & 1),
        (Some(0), true, 1)
    );
}

#[test]
fn computed_codes_pass_the_check_on_every_target() {
    for target in Target::all() {
        let lines = format!(
            "S2R R0, SR_TID.X; LDS R2, [R0]; FFMA R3, R2, R2, R0; DADD R4, R2, R2; STS [R0], R4; FSETP.NE.AND P0, PT, R3, RZ, PT; @P0 BRA {:#x}; EXIT",
            target.framing().address(1)
        );
        let (mut kernel, open) = parse(target, &lines);
        let padding = kernel.schedule(&open);
        assert_eq!((padding, rules(&kernel)), (vec![], vec![]), "{target}");
    }
}

/// Each of these is the core of a kernel in NVIDIA's libraries.
#[test]
fn what_the_vendor_counts_on_is_no_finding() {
    for (target, lines) in [
        (
            "sm_75",
            "[B------:R-:W-:-:S01] FCHK P0, R3, R0; [B------:R-:W0:-:S02] MUFU.RCP R5, R0; [B0-----:R-:W-:Y:S13] NOP; [B------:R-:W-:-:S05] @!P0 EXIT; EXIT",
        ),
        (
            "sm_90",
            "[B------:R-:W0:-:S02] LDC R1, c[0x0][0x28]; [B------:R-:W-:Y:S05] @P0 BRA 0x0; EXIT",
        ),
        (
            "sm_90",
            "[B------:R-:W5:-:S04] LDL R8, [R6]; [B------:R0:W2:-:S02] LDGMC.E.MIN.64.STRONG.SYS R10, [R4.64+URZ]; [B0-----:R-:W-:Y:S05] MOV R6, RZ; EXIT",
        ),
        (
            "sm_70",
            "[B------:R-:W4:-:S01] LDS.U R8, [R6]; [B------:R-:W-:-:S05] BAR.SYNC.DEFER_BLOCKING 0x0; [B------:R-:W-:Y:S05] MOV R6, RZ; EXIT",
        ),
        (
            "sm_50",
            "[B------:R-:W-:-:S01] LD.E R4, [R2]; [B------:R-:W5:-:S02] LDG.E R5, [R2]; [B-----5:R-:W-:Y:S06] MOV R6, R4; EXIT",
        ),
        (
            "sm_50",
            "[B------:R-:W2:-:S02] @P1 LDG.E R4, [R2]; [B------:R-:W-:Y:S05] @!P1 BRA 0x28; [B--2---:R-:W-:Y:S06] MOV R6, R4; [B------:R-:W-:Y:S06] MOV R4, RZ; EXIT",
        ),
    ] {
        let (mut kernel, open) = parse(target.parse().unwrap(), lines);
        kernel.schedule(&open);
        assert_eq!(kernel.check(), [], "{lines}");
    }
}

/// Random words name every odd operand, branch and control code.
#[test]
fn any_code_can_be_scheduled() {
    let mut rng = fastrand::Rng::with_seed(1);
    for target in Target::all() {
        let framing = target.framing();
        let words = std::iter::repeat_with(|| {
            let word = rng.u128(..) & rng.u128(..) | u128::from(rng.u16(..)) << 48;
            Control::UNSCHEDULED.apply(word | u128::from(rng.u16(..))) & framing.used_bits()
        });
        let code: Vec<_> = words
            .take(20_000)
            .filter_map(|word| target.decode(word))
            .take(200)
            .collect();
        assert!(code.len() > 50, "{target}");
        let mut kernel = Kernel::new(target, code);
        let open: Vec<_> = kernel.code.iter().map(|_| rng.u8(..4) != 0).collect();
        let before = kernel.clone();
        kernel.schedule(&open);
        for (at, _) in open.iter().enumerate().filter(|(_, open)| !**open) {
            assert_eq!(kernel.code[at], before.code[at], "{target}");
        }
        for finding in [kernel.check(), kernel.bank_conflicts()].concat() {
            assert!(
                finding.at < open.len() && !finding.help.is_empty(),
                "{finding:?}"
            );
        }
        assert_eq!(kernel.pressure()[0].len(), open.len());
    }
}
