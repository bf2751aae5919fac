//! Listings parse with no target, and print back.

use std::fs;
use std::path::Path;

use gpuasm_sass::syntax::{Paired, Value, parse_line, parse_listing};
use gpuasm_sass::{File, Register, Target};

#[test]
fn the_vendors_text_prints_back_as_the_same_instruction() {
    for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/nvdisasm")).unwrap()
    {
        let path = file.unwrap().path();
        let target: Target = path.file_stem().unwrap().to_str().unwrap().parse().unwrap();
        for line in fs::read_to_string(&path).unwrap().lines() {
            let text = line[33..].replace(';', " ?unaligned ;");
            let tree = parse_line(&text)
                .unwrap_or_else(|error| panic!("{text}: {error}"))
                .remove(0);
            assert_eq!(
                tree.instruction(target),
                Ok(target.parse(&text, 0, &mut ()).expect(&text).instruction),
                "{text}"
            );
            assert_eq!(parse_line(&tree.to_string()).unwrap(), [tree]);
        }
    }
}

const LISTING: &str = "\u{feff}\tcode for sm_52\r
\t\tFunction : first
\t.headerflags    @\"EF_CUDA_SM52 EF_CUDA_PTX_SM(EF_CUDA_SM52)\"
                                                          /* 0x001fc400fe2007f6 */
        /*0008*/    /*0x00005de428004404*/ MOV R1, c [0x1] [0x100];
        /*0010*/         {         IADD R2.CC, -R0.reuse, ~R1 ;   /* 0x4c10800005070002 */
        /*0018*/              @!P1 S2R R0, SR_CTAID.X         }   /* 0xf0c8000002570000 */
.text.second:
.L_x_1:
        /*0028*/                   FADD.FTZ R0, -|R1|.H1, -INF  &req={0} ?trans1 ;  // é
        /*0030*/                   MOV32I R4, 32@lo(table) ;
        /*0038*/                   RET.REL.NODEC R20 `(second) (*\"x\"*);
        /*0040*/                   LD.E R0, desc[UR4][R2.64+-0xc] ;
\t.section\t.nv.constant0.second
data:
        /*0000*/ \t.byte\t0x00
";

#[test]
fn a_listing_of_any_age_gives_its_statements() {
    let statements = parse_listing(LISTING).unwrap();
    let texts: Vec<String> = statements.iter().map(ToString::to_string).collect();
    assert_eq!(
        texts,
        [
            "MOV R1, c[0x1][0x100] ;",
            "{ IADD R2.CC, -R0.reuse, ~R1 ;",
            "@!P1 S2R R0, SR_CTAID.X }",
            "FADD.FTZ R0, -|R1|.H1, -INF &req={0} ?trans1 ;",
            "MOV32I R4, `(32@lo(table)) ;",
            "RET.REL.NODEC R20 `(second) (*\"x\"*) ;",
            "LD.E R0, desc[UR4][R2.64+-0xc] ;",
        ]
    );
    let [mov, add, read, float, _, _, load] = &statements[..] else {
        unreachable!()
    };
    assert_eq!(
        (mov.address, mov.function.as_deref(), mov.paired),
        (Some(8), Some("first"), None)
    );
    assert_eq!(
        (add.paired, read.paired, float.paired),
        (Some(Paired::First), Some(Paired::Second), None)
    );
    assert_eq!(add.operands[0].modifiers, ["CC"]);
    assert_eq!(read.operands[1].value, Value::Special("SR_CTAID.X".into()));
    assert_eq!(
        (float.function.as_deref(), &float.labels[..]),
        (Some("second"), &[".L_x_1".to_owned()][..])
    );
    let Value::Memory {
        descriptor: Some(descriptor),
        terms,
        ..
    } = &load.operands[1].value
    else {
        panic!("{load:?}")
    };
    assert_eq!(
        descriptor.value,
        Value::Register(Register {
            file: File::Uniform,
            index: 4
        })
    );
    assert_eq!(terms[1].value, Value::Integer(-12));
}

#[test]
fn a_damaged_line_is_an_error_with_its_place() {
    let error = parse_listing("NOP ;\n/*0010*/ LD R0, [R2 R3] ;").unwrap_err();
    assert_eq!((error.line, error.column), (2, 21));
    for end in (0..LISTING.len()).filter(|&end| LISTING.is_char_boundary(end)) {
        assert!(
            parse_listing(&LISTING[..end])
                .err()
                .is_none_or(|error| error.line == LISTING[..end].lines().count())
        );
    }
}

#[test]
fn what_would_print_as_something_else_is_refused_or_kept() {
    for line in [
        "BRA (a, R1 ;",
        "BRA `(a)b) ;",
        "SUATOM.D .TRAP P0, R2 ;",
        "FADD R0, .A.B ;",
        "FADD R0, R1, 2 .5 ;",
        "FADD R0, R1, 2 . ;",
        "FADD R0, !-R1, R2 ;",
        "STS [.A+0x10], R0 ;",
        "BRA .A &wr=0x1 ;",
    ] {
        assert!(parse_line(line).is_err(), "{line}");
    }
    for line in ["BRA !UPT7, 0x10 ;", "PRMT R0, !0x3, ~c[0x0][0x8] ;"] {
        assert_eq!(parse_line(line).unwrap()[0].to_string(), line);
    }
}
