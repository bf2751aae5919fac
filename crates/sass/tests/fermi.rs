//! The hand-kept descriptions of sm_20, sm_21 and sm_30.

use fastrand::Rng;
use gpuasm_sass::{Instruction, Target};

fn target(name: &str) -> Target {
    name.parse().unwrap()
}

fn parse(name: &str, text: &str) -> Instruction {
    let parsed = target(name).parse(text, 0, &mut ());
    parsed
        .unwrap_or_else(|error| panic!("{name} {text}: {error}"))
        .instruction
}

fn word(name: &str, text: &str) -> u64 {
    parse(name, text).word() as u64
}

#[test]
fn every_instruction_comes_back_from_its_text() {
    for target in [target("sm_20"), target("sm_30")] {
        let mut random = Rng::with_seed(target.sm().into());
        let mut mnemonics = target.mnemonics();
        for _ in 0..60_000 {
            let mut word = (0..random.usize(1..4)).fold(u64::MAX, |word, _| word & random.u64(..));
            // Fields of all zeros or all ones are where the special forms are.
            for (low, width) in [(5, 5), (14, 6), (20, 6), (26, 6), (26, 20), (49, 6)] {
                let mask = ((1 << width) - 1) << low;
                match random.usize(..6) {
                    0 => word &= !mask,
                    1 => word |= mask,
                    _ => {}
                }
            }
            let word = word << 6 >> 6 & !15 | random.u64(..64) << 58 | random.u64(..8);
            let Some(instruction) = target.decode(word.into()) else {
                continue;
            };
            let mut text = Vec::new();
            instruction.write_source(0x1000, None, &mut text);
            let text = String::from_utf8(text).unwrap();
            let parsed = target.parse(&text, 0x1000, &mut ());
            let parsed = parsed.map(|parsed| parsed.instruction.word() as u64);
            assert_eq!(parsed, Ok(word), "{target} {text} {word:016x}");
            mnemonics.retain(|&mnemonic| mnemonic != instruction.mnemonic());
        }
        assert_eq!(mnemonics, [""; 0], "{target} never decoded these");
    }
}

/// Words of CUDA 9.2's libraries, with the text that nvdisasm prints for the same instruction on sm_35.
#[test]
fn sm_30_words_read_as_their_sm_35_twins() {
    for (expected, text) in [
        (0x081e00000c41dcc0, "FMNMX R7, |R4|, |R3|, !PT"),
        (
            0x130e400661411ca0,
            "FSET.BF.GE.AND R4, |R20|, c[0x0][0x198], PT",
        ),
        (0x5802400760e3dc00, "FMUL.D2 R15, R14, c[0x0][0x1d8]"),
        (0x600000002c091c00, "RRO.SINCOS R36, R11"),
        (
            0x30e8020204d35c22,
            "FMUL32I.SAT R13, R13, 0.0004901961074210703373",
        ),
        (0x40ffc00000e35e82, "ISCADD32I R13, R14, 0x3ff00000, 0x14"),
        (0x20fe000010919c43, "IMAD.U32.U32.HI.X R6, R9, R4, RZ"),
        (0x600000003ca39e03, "SHL.W R14, R10, R15"),
        (0x0c0e00004427dc04, "PSETP.OR.AND P3, PT, P2, P1, PT"),
        (0x1002000099b49c94, "F2F.F64.F64.FLOOR.S R18, R38"),
        (0x148600001121dc04, "F2I.FTZ.U32.F32.TRUNC R7, R4"),
        (0x198000000c20de04, "I2F.F32.S8 R3, R3.B3"),
        (0x3802000003ffdc04, "B2R.RESULT RZ, P0"),
        (0x5000c000000fdd24, "BAR.RED.AND 0x0, P0"),
        (0x500ec000000fec04, "@!P3 BAR.SYNC 0x0"),
        (0x81fe844c1021de84, "VADD4.UD.U8.U8.SAT R7, R2, -R4, RZ"),
        (0xadfe84e0fc619e84, "VSET2.NE.U16.U16 R6, R6, RZ, RZ"),
        (0x540c100001011f25, "ATOM.E.CAS.64 R2, [R16], R4, R6"),
        (0x888080004081dc65, "SHFL.UP P0, R7, R8, 0x10, 0x20"),
        (0xad00000021571da5, "LDSLK.64 P5, R28, [R21+0x8]"),
        (0xbd00000011301685, "@P5 STSCUL P6, [R19+0x4], R0"),
        (0x9800000003f01cc5, "CCTL.IVALL [RZ]"),
        (0x1400080081409c86, "LDC R2, c[0x2][R20+0x20]"),
        (0x9000c05dfc209f06, "TLD.LZ.NODEP.P R2, R2, 0x5d, 1D, 0x3"),
        (0xf000000010001de6, "TEXDEPBAR 0x4"),
    ] {
        let decoded = target("sm_30").decode(expected).unwrap();
        assert_eq!(decoded.to_string(), format!("{text};"));
        assert_eq!(word("sm_30", text), expected as u64, "{text}");
    }
}

#[test]
fn both_spellings_are_read() {
    for (cuda_4, later) in [
        ("MOV R3, c [0x2] [0x14]", "MOV R3, c[0x2][0x14]"),
        ("S2R R3, SR_CTAid_Y", "S2R R3, SR_CTAID.Y"),
        ("SEL R3, R4, 0xffffd, pt", "SEL R3, R4, -0x3, PT"),
        ("FMUL R3, R4, 0x40000", "FMUL R3, R4, 2"),
        ("DMUL R2, R4, 0x3fe00", "DMUL R2, R4, 0.5"),
        ("FFMA R3, R4, -R5, R6", "FFMA R3, -R4, R5, R6"),
        ("IADD R3, R4, -R5", "ISUB R3, R4, R5"),
        ("F2I.TRUNC R3, R4", "F2I.S32.F32.TRUNC R3, R4"),
        ("LDS R3, [0x0]", "LDS R3, [RZ]"),
        ("NOP CC.T", "NOP"),
        ("BAR.RED.POPC RZ, RZ", "BAR.RED.POPC RZ, RZ, RZ, PT"),
        (
            "PSETP.OR.AND P0, pt, P1, P2, !P3",
            "PSETP.OR.AND P0, PT, !P3, P2, P1",
        ),
        ("PSET.OR.AND R3, pt, P2, P1", "pset.or.and r3, p1, p2, pt"),
    ] {
        for name in ["sm_20", "sm_21", "sm_30"] {
            assert_eq!(word(name, cuda_4), word(name, later), "{name} {cuda_4}");
        }
    }
}

#[test]
fn each_target_reads_what_its_vendor_listings_mean() {
    let wraps = |name, text| word(name, text) >> 9 & 1 == 1;
    assert!(wraps("sm_30", "SHR.W R3, R4, R5") && !wraps("sm_20", "SHR.W R3, R4, R5"));
    assert!(wraps("sm_30", "SHR.WRAP R3, R4, R5") && wraps("sm_20", "SHR.WRAP R3, R4, R5"));
    // A count that would wrap to 0 must clear the register.
    assert!(wraps("sm_20", "SHL R3, R4, 0x1f") && !wraps("sm_20", "SHL R3, R4, 0x20"));

    assert_eq!(
        word("sm_20", "IADD R3, R4, -0x5"),
        word("sm_30", "ISUB R3, R4, 0x5")
    );
    assert_eq!(
        word("sm_20", "IADD.X R3, R4, -0x5"),
        word("sm_30", "IADD.X R3, R4, -0x5")
    );
    assert!(target("sm_30").parse("LDU R3, [R4]", 0, &mut ()).is_err());
    assert!(
        target("sm_20")
            .parse("SHFL.IDX PT, R3, R4, R5, R6", 0, &mut ())
            .is_err()
    );
}

#[test]
fn operands_have_their_roles_and_widths() {
    for (name, text, expected) in [
        ("sm_20", "LD.E.128 R4, [R2+0x10]", "w R4 x4, r R2 x2"),
        ("sm_20", "ST.64 [R3], R4", "r R3 x1, r R4 x2"),
        (
            "sm_20",
            "ATOM.E.CAS.64 R2, [R4], R6, R8",
            "w R2 x2, r R4 x2, r R6 x2, r R8 x2",
        ),
        ("sm_20", "F2I.S32.F64 R3, R4", "w R3 x1, r R4 x2"),
        (
            "sm_20",
            "DSET.LT.AND R3, R4, R6, P1",
            "w R3 x1, r R4 x2, r R6 x2, r P1 x1",
        ),
        (
            "sm_20",
            "TEX.LL R0, R4, R6, 0x0, 0x0, 2D, 0x5",
            "w R0 x2, r R4 x2, r R6 x1",
        ),
        ("sm_30", "TEX.LL R0, R4, 0x52, 2D, 0xf", "w R0 x4, r R4 x3"),
        ("sm_30", "STSCUL P1, [R3], R4", "w P1 x1, r R3 x1, r R4 x1"),
    ] {
        let uses: Vec<String> = (parse(name, text).registers())
            .map(|used| {
                format!(
                    "{} {} x{}",
                    if used.written { 'w' } else { 'r' },
                    used.register,
                    used.count
                )
            })
            .collect();
        assert_eq!(uses.join(", "), expected, "{text}");
    }
}
