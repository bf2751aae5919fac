//! Statements as people write them. Every expected word is one that nvdisasm prints as the text beside it.

use gpuasm_sass::{Instruction, Named, Names, ParseError, Target};

fn target(name: &str) -> Target {
    name.parse().unwrap()
}

fn parse(name: &str, text: &str) -> Result<Instruction, ParseError> {
    Ok(target(name).parse(text, 0, &mut ())?.instruction)
}

/// The word and the source are each other's, and the listing is the source without its additions.
fn check(name: &str, word: u128, source: &str) {
    assert_eq!(
        parse(name, source).map(|parsed| parsed.word()),
        Ok(word),
        "{source}"
    );
    let decoded = target(name).decode(word).unwrap();
    assert_eq!(format!("{decoded:#}"), source);
    let vendor_text = source[22..].split(['?', ';']).next().unwrap();
    assert_eq!(
        decoded.to_string().trim_end_matches([' ', ';']),
        vendor_text.trim_end()
    );
}

#[test]
fn funnel_shift_by_an_immediate() {
    check(
        "sm_75",
        0x000fe20000010e02_0000000502047819,
        "[B------:R-:W-:-:S01] SHF.L.W.U32.HI R4, R2, 0x5, R2 ;",
    );
    check(
        "sm_120",
        0x000fe20000010e03_0000001f02047819,
        "[B------:R-:W-:-:S01] SHF.L.W.U32.HI R4, R2, 0x1f, R3 ;",
    );
}

#[test]
fn predicated_add_with_two_carries() {
    check(
        "sm_86",
        0x000fe200007e24ff_000000070305a210,
        "[B------:R-:W-:-:S01] @!P2 IADD3.X R5, R3, R7, RZ, P0, P1 ;",
    );
    check(
        "sm_120",
        0x000fe200007f24ff_8000000703052210,
        "[B------:R-:W-:-:S01] @P2 IADD3.X R5, PT, PT, R3, ~R7, RZ, P0, !P1 ;",
    );
}

#[test]
fn load_with_another_descriptor() {
    check(
        "sm_86",
        0x000ea2000c1e1900_0000000602027981,
        "[B------:R-:W2:-:S01] LDG.E R2, [R2.64] ?desc=UR6 ;",
    );
    check(
        "sm_86",
        0x000ea2200c1e1900_0000000602027981,
        "[B------:R-:W2:-:S01] LDG.E R2, desc[UR6][R2.64] ;",
    );
}

#[test]
fn wide_load_with_an_eviction_hint() {
    check(
        "sm_80",
        0x000ea2000c2e1d00_0000100402047981,
        "[B------:R-:W2:-:S01] LDG.E.EL.128 R4, [R2.64+0x10] ?desc=UR4 ;",
    );
    check(
        "sm_90",
        0x000ea2000c2e1d00_0000100402047981,
        "[B------:R-:W2:-:S01] LDG.E.EL.128 R4, desc[UR4][R2.64+0x10] ;",
    );
}

#[test]
fn generic_load_with_a_uniform_base_and_a_negative_offset() {
    check(
        "sm_75",
        0x000ea2000c10e900_fffff40602017980,
        "[B------:R-:W2:-:S01] LD.E.SYS R1, [R2.64+UR6+-0xc] ;",
    );
}

#[test]
fn logic_with_a_predicate_result_and_reuse() {
    check(
        "sm_75",
        0x140fe2000780c005_0000001f02037812,
        "[B------:R-:W-:-:S01] LOP3.LUT P0, R3, R2.reuse, 0x1f, R5.reuse, 0xc0, !PT ;",
    );
    check(
        "sm_70",
        0x140fe2000782c005_0000001f02ff7812,
        "[B------:R-:W-:-:S01] LOP3.LUT P1, RZ, R2.reuse, 0x1f, R5.reuse, 0xc0, !PT ;",
    );
}

#[test]
fn select_of_a_nan() {
    check(
        "sm_86",
        0x000fe20000000000_7fffffff01007808,
        "[B------:R-:W-:-:S01] FSEL R0, R1, +QNAN , P0 ;",
    );
    check(
        "sm_86",
        0x000fe20000000000_fff0000001007808,
        "[B------:R-:W-:-:S01] FSEL R0, R1, -QNAN , P0 ?bits[32:63]=0xfff00000 ;",
    );
    check(
        "sm_86",
        0x000fe20000000000_7f81234501007808,
        "[B------:R-:W-:-:S01] FSEL R0, R1, +SNAN , P0 ?bits[32:63]=0x7f812345 ;",
    );
}

#[test]
fn every_nan_payload_survives() {
    let word = parse("sm_86", "FSEL R0, R1, +QNAN, P0").unwrap().word() & !(0xffff_ffff << 32);
    for bits in (0..23)
        .map(|bit| 1 << bit)
        .chain([0x7f_ffff, 0x12_3456])
        .flat_map(|payload| [0x7f80_0000u128 | payload, 0xff80_0000 | payload])
    {
        let text = format!("{:#}", target("sm_86").decode(word | bits << 32).unwrap());
        assert!(text.contains("NAN"), "{text}");
        assert_eq!(
            parse("sm_86", &text).unwrap().word(),
            word | bits << 32,
            "{text}"
        );
    }
}

#[test]
fn other_spellings_give_the_same_word() {
    for (name, written, vendor) in [
        (
            "sm_90",
            "\tfadd.ftz\tr0 , -|r1|.REUSE,-inf\r",
            "FADD.FTZ R0, -|R1|.reuse, -INF ;",
        ),
        ("sm_90", "LDS R0, [R2 - 16]", "LDS R0, [R2+-0x10]"),
        ("sm_90", "LDS R0, [R2+0]", "LDS R0, [R2]"),
        ("sm_90", "LDG.E R0, [R2.64]", "LDG.E R0, desc[UR4][R2.64]"),
        (
            "sm_90",
            "LDG.E R0, [R2.64] ?desc=UR6",
            "LDG.E R0, desc[UR6][R2.64]",
        ),
        (
            "sm_70",
            "LDG.E.64 R0, [R2.64+8]",
            "LDG.E.64.SYS R0, [R2+0x8]",
        ),
        ("sm_75", "STG.E [R2.64], R0", "STG.E.SYS [R2], R0"),
        (
            "sm_75",
            "RED.E.ADD.STRONG.GPU [R2.64], R0",
            "RED.E.ADD.STRONG.GPU [R2], R0",
        ),
        ("sm_86", "LDG.E R0, [R2.64]", "LDG.E R0, [R2.64] ?desc=UR4"),
        (
            "sm_90",
            "IADD3 R0, PT, PT, R1, 0xffffffff, RZ",
            "IADD3 R0, R1, -0x1, RZ",
        ),
        (
            "sm_90",
            "IMAD.U32 R0, RZ, RZ, R1",
            "IMAD.MOV.U32 R0, RZ, RZ, R1",
        ),
        (
            "sm_90",
            "FMUL R0, R1, 0.1",
            "FMUL R0, R1, 0.10000000149011611938",
        ),
        ("sm_90", "FMUL R0, R1, 0x3f800000", "FMUL R0, R1, 1"),
        (
            "sm_90",
            "HADD2 R0, R1, 1.00048828125001, .5",
            "HADD2 R0, R1, 1.0009765625, 0.5",
        ),
        (
            "sm_90",
            "DEPBAR.LE SB0, 1, {1, 3}",
            "DEPBAR.LE SB0, 0x1, {3,1}",
        ),
        ("sm_75", "MOV R0, c [0] [352]", "MOV R0, c[0x0][0x160]"),
    ] {
        assert_eq!(
            parse(name, written),
            Ok(parse(name, vendor).unwrap()),
            "{written}"
        );
    }
}

struct Source;

impl Names for Source {
    fn value(&mut self, expression: &str) -> Result<i64, String> {
        match expression {
            ".L_loop" => Ok(0x40),
            "4*(N+1)" => Ok(12),
            _ => ().value(expression),
        }
    }

    fn operand(&mut self, name: &str) -> Option<Named> {
        let register = |index| {
            Named::Register(gpuasm_sass::Register {
                file: gpuasm_sass::File::General,
                index,
            })
        };
        match name {
            "c" | "b0" => Some(register(2)),
            "acc[1]" | "c.hi" => Some(register(3)),
            "data" => Some(Named::Constant {
                bank: 0,
                offset: 0x160,
            }),
            _ => None,
        }
    }
}

#[test]
fn names_stand_for_registers_constants_and_numbers() {
    for (written, vendor) in [
        ("BRA `(.L_loop)", "BRA 0x40"),
        ("BRA .L_loop", "BRA 0x40"),
        ("LDG.E acc[1], [c.64+4*(N+1)]", "LDG.E R3, [R2.64+0xc]"),
        (
            "FFMA c, -c.hi, c[0x0][0x10], |b0|",
            "FFMA R2, -R3, c[0x0][0x10], |R2|",
        ),
        ("FADD R0, R1, -data+4", "FADD R0, R1, -c[0x0][0x164]"),
    ] {
        assert_eq!(
            target("sm_80").parse(written, 0x100, &mut Source),
            Ok(target("sm_80").parse(vendor, 0x100, &mut ()).unwrap()),
            "{written}"
        );
    }
}

#[test]
fn mistakes_name_their_place_and_the_nearest_valid_form() {
    for (written, place, says) in [
        ("FADDD R0, R1, R2", "FADDD", "did you mean `FADD`?"),
        ("FADD.FZT R0, R1, R2", ".FZT", "did you mean `.FTZ`?"),
        ("FADD.RM.FTZ R0, R1, R2", ".RM.FTZ", "write `.FTZ.RM`"),
        ("FADD R0, R1, P0", "P0", "FADD Rn, Rn, float"),
        ("FADD R0, R1", "R1", "FADD Rn, Rn, Rn"),
        (
            "FADD R0, R1, 1e40",
            "1e40",
            "out of the range of a 32-bit float",
        ),
        (
            "FADD R0, R1, 1e-50",
            "1e-50",
            "out of the range of a 32-bit float",
        ),
        (
            "DADD R0, R2, 0.1",
            "0.1",
            "the nearest that fits is 0.10000002384185791016",
        ),
        ("DADD R0, R3, R4", "R3", "the nearest that fits is `R2`"),
        (
            "LDG.E.128 R252, [R4.64]",
            "R252",
            "the nearest that fits is `R248`",
        ),
        (
            "LDG.E R2, [R4.64+0x800000]",
            "0x800000",
            "-0x800000 to 0x7fffff",
        ),
        (
            "LOP3.LUT R0, R1, R2, R3, 0x100, !PT",
            "0x100",
            "0x0 to 0xff",
        ),
        ("MOV R0, 0x100000000", "0x100000000", "out of range"),
        (
            "MOV R0, c[0x0][0x161]",
            "0x161",
            "the nearest that fits is 0x160",
        ),
        ("MOV R0, 1.5", "1.5", "0x3fc00000"),
        ("MOV R255, R1", "R255", "`R0` to `R254`"),
        ("MOV R0, UR63", "UR63", "`UR0` to `UR62`"),
        ("S2R R0, SR_TDI.X", "SR_TDI.X", "did you mean `SR_TID`?"),
        (
            "HGMMA.64x8x16.F32 R24, gdesc[UR4], RZ",
            "HGMMA",
            "of sm_90, but not of sm_80",
        ),
        ("@UP0 FADD R0, R1, R2", "@UP0", "`@P0` to `@P6`"),
        (
            "[B------:R-:W2:-:S01] STG.E [R2.64], R0",
            "STG.E [R2.64], R0",
            "write `W-`",
        ),
        ("[B------:R-:W-:-:S16] NOP", "1", "00 to 15"),
        (
            "FSEL R0, R1, 1, P0 ?bits[32:63]=0xfff00000",
            "?bits[32:63]=0xfff00000",
            "not hidden",
        ),
        ("NOP ; NOP ;", "NOP ;", "one instruction a line"),
    ] {
        let error = parse("sm_80", written).unwrap_err();
        assert_eq!(&written[error.span.clone()], place, "{written}: {error}");
        assert!(error.to_string().contains(says), "{written}: {error}");
    }
}

/// The expected roles are the marks of `nvdisasm --print-life-ranges` on compiled code.
#[test]
fn operands_know_their_role_and_width() {
    for (text, expected) in [
        ("IMAD.WIDE R2, R7, 0x4, R4", "w:R2x2 r:R7x1 r:R4x2"),
        ("STS.128 [R0], R32", "r:R0x1 r:R32x4"),
        ("LDG.E R7, desc[UR4][R4.64]", "w:R7x1 r:UR4x2 r:R4x2"),
        (
            "HGMMA.64x16x16.F32.BF16 R24, R32, gdesc[UR4].negB.tnspB, R24, gsb0",
            "w:R24x8 r:R32x4 r:UR4x4 r:R24x8",
        ),
        (
            "TEX.LL RZ, R17, R16, R11, UR4, 0x0, 2D, 0x1",
            "w:R17x1 r:R16x2 r:R11x1 r:UR4x2",
        ),
        (
            "TEX.LL R2, R8, R26, R11, UR4, 0x0, 2D",
            "w:R2x2 w:R8x2 r:R26x2 r:R11x1 r:UR4x2",
        ),
    ] {
        let role = |used: gpuasm_sass::RegisterUse| {
            format!(
                "{}{}:{}x{}",
                if used.read { "r" } else { "" },
                if used.written { "w" } else { "" },
                used.register,
                used.count
            )
        };
        assert_eq!(
            parse("sm_90", text)
                .unwrap()
                .registers()
                .map(role)
                .collect::<Vec<_>>()
                .join(" "),
            expected
        );
    }
}

/// Lines that differ only in their values are encoded from the first of them, which must not show.
#[test]
fn a_line_does_not_depend_on_those_before_it() {
    let lines = [
        ("sm_90", "IMAD.SHL.U32 R1, R2, 0x4, RZ"),
        ("sm_90", "IMAD.SHL.U32 R1, R2, 0x5, RZ"),
        ("sm_90", "IMAD.IADD R1, R2, 0x1, R3"),
        ("sm_90", "IMAD.IADD R1, R2, 0x2, R3"),
        ("sm_90", "LDS.64 R2, [R4+0x10]"),
        ("sm_90", "LDS.64 R3, [R4+0x10]"),
        ("sm_90", "LDS.64 R2, [R255+0x10]"),
        ("sm_90", "LDS.64 R2, [R4+0x800000]"),
        ("sm_90", "@!P1 ISETP.GT.AND P6, PT, R1, -0x1, PT"),
        ("sm_90", "ISETP.GT.AND P7, PT, R1, -0x0, PT"),
        ("sm_80", "MOV R1, c[0x0][0x28]"),
        ("sm_80", "MOV R1, c[0x0][0x29]"),
        ("sm_52", "MOV R1, c[0x0][0x28]"),
        ("sm_52", "IADD R1, R2, 0x7ffff"),
        ("sm_52", "IADD R1, R2, 0x80000"),
        ("sm_52", "ATOM.CAS R0, [R2], R4, R5"),
        ("sm_52", "ATOM.CAS R0, [R2], R4, R6"),
        ("sm_52", "BRA 0x48"),
        ("sm_52", "BRA 72"),
        ("sm_20", "MOV R62, R1"),
        ("sm_20", "MOV R63, R1"),
    ];
    let parse = |index: usize, address: u64| {
        let (target, text) = lines[index];
        target
            .parse::<Target>()
            .unwrap()
            .parse(text, address, &mut ())
    };
    let mut refused = Vec::new();
    for index in (0..lines.len()).chain((0..lines.len()).rev()) {
        let address = 8 * refused.len() as u64;
        let alone = std::thread::scope(|scope| scope.spawn(|| parse(index, address)).join());
        assert_eq!(parse(index, address), alone.unwrap(), "{:?}", lines[index]);
        refused.extend(parse(index, address).is_err().then_some(index));
    }
    assert_eq!(
        refused[..refused.len() / 2],
        [1, 3, 5, 6, 7, 9, 11, 14, 16, 20]
    );
}

#[test]
fn a_line_sees_its_own_names_whatever_those_before_it_saw() {
    let target = target("sm_80");
    for _ in 0..2 {
        for (labelled, vendor) in [
            ("@P1 BRA `(.L_loop)", "@P1 BRA 0x40"),
            ("BSSY B1, `(.L_loop)", "BSSY B1, 0x40"),
            ("MOV R20, `(.L_loop)", "MOV R20, 0x40"),
        ] {
            for address in [0, 0x100] {
                let parse = |text| target.parse(text, address, &mut Source).unwrap();
                assert_eq!(parse(labelled), parse(vendor));
                assert!(target.parse(labelled, address, &mut ()).is_err());
            }
        }
        assert!(
            target
                .parse("FADD R0, R1, `(.L_loop)", 0, &mut Source)
                .is_err()
        );
        // To `Source`, `b0` is no barrier.
        let mut parser = gpuasm_sass::Parser::new(target, 64);
        let line = "[B------:R-:W-:-:S05] BSYNC b0";
        assert!(parser.parse(line, 0, &mut ()).is_ok());
        assert!(parser.parse(line, 0, &mut Source).is_err());
    }
}

#[test]
fn kepler_shows_its_scheduling_byte() {
    let kepler = target("sm_35");
    for (byte, prefix) in [(0x23, "[S03] "), (0x04, "[D] "), (0xc2, "[0xc2] ")] {
        let word = kepler.framing().widen(0xcc00_0000_029c_1416, byte);
        let source = format!("{prefix}FFMA R5, R5, R5, R0 ;");
        assert_eq!(format!("{:#}", kepler.decode(word).unwrap()), source);
        assert_eq!(parse("sm_35", &source.to_lowercase()).unwrap().word(), word);
    }
    assert_eq!(
        parse("sm_35", "FFMA R5, R5, R5, R0").unwrap().word(),
        0xcc00_0000_029c_1416
    );
    for (name, prefix, help) in [
        ("sm_35", "[S32]", "`[S00]` to `[S31]`"),
        ("sm_35", "[B------:R-:W-:-:S01]", "`[S00]` to `[S31]`"),
        ("sm_52", "[D]", "a control code looks like"),
        ("sm_20", "[S01]", "Fermi needs none"),
    ] {
        let error = parse(name, &format!("{prefix} NOP")).unwrap_err();
        assert!(error.to_string().contains(help), "{error}");
    }
}

#[test]
fn a_float_of_twenty_bits_is_never_rounded() {
    let word = parse("sm_52", "@P4 FMUL R3, R0, 2.5484717525827193173e-35.NEG")
        .unwrap()
        .word();
    assert_eq!(word as u64, 0x3869_0006_0784_0003);
    assert_eq!(
        parse("sm_52", "FMUL R0, R1, 0x3f800000"),
        parse("sm_52", "FMUL R0, R1, 1")
    );
    let error = parse("sm_52", "FMUL R0, R1, 0.1").unwrap_err().to_string();
    assert!(
        error.contains("upper 20 bits") && error.contains("0.100006103515625"),
        "{error}"
    );
    assert!(parse("sm_52", "FMUL R0, R1, 0x3f800001").is_err());
}

#[test]
fn braces_of_a_dual_issue_pair_are_read_where_they_agree_with_the_code() {
    let plain = parse("sm_52", "[B------:R-:W-:-:S00] @P0 MOV R0, R1");
    for text in [
        "{ [B------:R-:W-:-:S00] @P0 MOV R0, R1 ;",
        "[B------:R-:W-:-:S00] { @P0 MOV R0, R1",
        "[B------:R-:W-:-:S00] @P0 MOV R0, R1  }",
        "[B------:R-:W-:-:S00] @P0 MOV R0, R1; }",
    ] {
        assert_eq!(parse("sm_52", text), plain, "{text}");
    }
    assert!(parse("sm_52", "{ MOV R0, R1").is_ok());
    for (name, text) in [
        ("sm_52", "[B------:R-:W-:-:S01] { MOV R0, R1"),
        ("sm_35", "[S01] { MOV R0, R1"),
        ("sm_90", "{ MOV R0, R1"),
    ] {
        assert!(
            parse(name, text)
                .unwrap_err()
                .message
                .contains("dual-issue"),
            "{text}"
        );
    }
}

#[test]
fn a_pair_as_an_address_needs_no_other_spelling_before_sm_70() {
    for (name, mnemonic) in [("sm_20", "LD"), ("sm_35", "LD"), ("sm_52", "LDG")] {
        let [marked, plain] = ["R2.64", "R2"]
            .map(|base| parse(name, &format!("{mnemonic}.E R0, [{base}+0x8]")).unwrap());
        assert_eq!(marked, plain);
        assert!(parse(name, &format!("{mnemonic} R0, [R2.64]")).is_err());
    }
}
