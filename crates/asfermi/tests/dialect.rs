//! Sources in asfermi's dialect give the code and the cubins that its manual describes.

use gpuasm_asfermi::{Error, Options, assemble, encode, replace};
use gpuasm_elf::Elf;

const EXIT: u64 = 0x8000_0000_0000_1de7;
const NOP: u64 = 0x4000_0000_0000_1de4;

const SUM: &str = "\
!Constant2 0x20
!Constant mixed 0x4 table
0x1001, F-1.5, , FH2,
H4294967296
!EndConstant
!Kernel sum // of a constant and a parameter
!Param 4
!Param 8 2
!Shared 0x100;
!Local 64
!MinStack 32
!MinFrame 16
!BarCount 3
  MOV R4_total, c [0x2] [0x4]; /* a comment, café,
  of two lines */ LD.64 R8, [R4]
!Label again
  BAR.RED.POPC RZ, R2
  @P0 BRA !again; EXIT
!EndKernel
";

fn words(bytes: &[u8]) -> Vec<u64> {
    let words = bytes.as_chunks().0.iter();
    words.map(|&word| u64::from_le_bytes(word)).collect()
}

fn code(source: &str) -> Vec<u64> {
    let encoded = encode("a.s", source.as_bytes(), &Options::default());
    words(&encoded.unwrap_or_else(|error| panic!("{error}")).bytes)
}

fn cubin(source: &str) -> Vec<u8> {
    let assembled = assemble("a.s", source.as_bytes(), &Options::default());
    assembled.unwrap_or_else(|error| panic!("{error}")).bytes
}

fn section<'b>(cubin: &'b [u8], name: &str) -> gpuasm_elf::Section<'b> {
    let elf = Elf::parse(cubin).unwrap();
    elf.section_named(name).unwrap().1.clone()
}

fn first_line<T>(result: Result<T, Error>) -> String {
    let error = result.err().expect("an error").to_string();
    let place = error
        .split_once("a.s:")
        .map(|(_, rest)| rest.lines().next().unwrap());
    let message = error.lines().next().unwrap().trim_start_matches("error: ");
    format!("{} {message}", place.unwrap_or("-"))
}

#[test]
fn instructions_have_the_words_of_asfermis_manual() {
    for line in include_str!("words.txt").lines() {
        let (word, text) = line.split_once(' ').unwrap();
        let word = u64::from_str_radix(word, 16).unwrap();
        assert_eq!(code(text), [word], "{text}");
        assert_eq!(code(&text.to_lowercase()), [word], "{text}");
    }
}

#[test]
fn a_double_takes_its_upper_bits_from_fh() {
    assert_eq!(code("DMUL R2, R4, FH-1"), code("DMUL R2, R4, 0xbff00"));
}

#[test]
fn labels_count_raw_words_and_alignment() {
    let source = "BRA !end\n!RawInstruction 0x1\n!RawInstruction 0x2\n!Align 0\n!Align 8\n!Label end\nJMP !end;;EXIT";
    let (branch, jump) = (0x4000_0000_0000_1de7 | 0x10 << 26, 0x1de7 | 0x18 << 26);
    assert_eq!(code(source), [branch, 0x2_0000_0001, NOP, jump, EXIT]);
    let odd = cubin("!Kernel k\n!RawInstruction 0x9000001f\n!EndKernel");
    assert_eq!(words(section(&odd, ".text.k").bytes()), [0x1c08_9000_001f]);
}

#[test]
fn directives_reach_their_sections() {
    let file = cubin(SUM);
    let text = section(&file, ".text.sum");
    assert_eq!((text.size, text.info >> 24, text.flags >> 20), (40, 10, 3));
    let sizes = ["shared", "local", "constant0"]
        .map(|name| section(&file, &format!(".nv.{name}.sum")).size);
    assert_eq!(sizes, [0x100, 64, 0x20 + 20]);
    assert_eq!(
        words(section(&file, ".nv.constant2").bytes()),
        [0x1001 << 32, 0xbfc0_0000, 0x1_4000_0000, 0]
    );
    // The frame and the stack, each after its attribute and the kernel's symbol.
    let info = section(&file, ".nv.info");
    let sizes: Vec<_> = info
        .bytes()
        .chunks(12)
        .map(|entry| (entry[1], entry[8]))
        .collect();
    assert_eq!(sizes, [(0x11, 16), (0x12, 32)]);

    let declared =
        |count| section(&cubin(&SUM.replace("!BarCount 3", count)), ".text.sum").info >> 24;
    assert_eq!(
        [declared("!RegCount 0x20"), declared("!RegCount 2")],
        [32, 10]
    );
}

#[test]
fn constants_have_five_types() {
    let file = cubin(
        "!Constant2 32\n!Constant int 0\n-1\n!EndConstant\n!Constant float 4\n0.5f\n!EndConstant\n\
         !Constant long 8\n-2, 5000000000\n!EndConstant\n!Constant double 24\n1e0\n!EndConstant\n!Kernel k\n!EndKernel",
    );
    assert_eq!(
        words(section(&file, ".nv.constant2").bytes()),
        [
            0x3f00_0000_ffff_ffff,
            -2i64 as u64,
            5_000_000_000,
            1f64.to_bits()
        ]
    );
}

#[test]
fn arch_and_machine_win_over_the_options_wherever_they_stand() {
    let source =
        "!Kernel k\nMOV R0, c[0x3][0x0]\n!EndKernel\n!Constant2 4\n!Arch sm_30\n!Machine 64;";
    let assembled = assemble("a.s", source.as_bytes(), &Options::default()).unwrap();
    assert_eq!((assembled.target.name(), assembled.bytes[4]), ("sm_30", 2));
    assert_eq!(section(&assembled.bytes, ".text.k").size, 8);
    assert_eq!(section(&assembled.bytes, ".nv.constant3").size, 4);
    assert_eq!(cubin(SUM)[4], 1);
}

#[test]
fn a_source_as_people_save_it_gives_the_same_file() {
    let saved = format!(
        "\u{feff}{}",
        SUM.trim_end().replace('\n', "\r\n").replace(' ', "\t")
    );
    assert_eq!(cubin(&saved), cubin(SUM));
    assert_eq!(cubin(&SUM.to_lowercase()), cubin(SUM));
}

#[test]
fn mistakes_are_named_with_their_place() {
    for (lines, expected) in [
        (
            "!SelfDebug On",
            "2:1 `!SelfDebug` is not supported: it debugs asfermi itself",
        ),
        ("!Parm 4", "2:2 unknown directive `!Parm`"),
        ("!Param", "2:1 expected `!Param BYTES [COUNT]`"),
        (
            "!Param 6",
            "2:8 a parameter has 4, 8, 12 or more bytes, in steps of 4",
        ),
        (
            "!Param 8 33",
            "2:8 the parameters pass the limit of 256 bytes",
        ),
        ("!RegCount 64", "2:11 this must be from 0 to 63"),
        (
            "!Arch sm_35",
            "2:7 asfermi's targets are sm_20, sm_21 and sm_30, not `sm_35`",
        ),
        ("!Kernel j", "2:1 expected `!EndKernel` before this"),
        ("!EndKernel\nEXIT", "3:1 this stands outside any kernel"),
        ("!Label a\n!Label a", "3:8 the label `a` is defined twice"),
        ("BRA !nowhere", "2:5 there is no label `nowhere`"),
        (
            "!Constant2 4\n!Constant int 0\n1, 2",
            "4:4 this lies past the 0x4 bytes of `!Constant2`",
        ),
        (
            "!Constant2 4\n!Constant int 0\n1.5",
            "4:1 expected a value of type `int`",
        ),
        ("MOV R100, R0", "2:5 `R100` is out of range"),
        (
            "MOV32I R0, 0x123456789",
            "2:12 this does not fit in 32 bits",
        ),
        ("MOV R0, 0x100000", "2:9 `0x100000` is out of range"),
        (
            "MOV R0, R1+4",
            "2:11 expected a comma: asfermi's operands hold no expressions",
        ),
        ("FADD R0, R0, F1e39", "2:14 this is too large for a float"),
        (
            "FADD R0, R0, FL1",
            "2:14 half of a 64-bit number needs an instruction with a 32-bit immediate",
        ),
        ("EXIT /* and", "2:6 this comment is not closed"),
        (
            "!EndKernel\n!Kernel j\n!Constant2 4\n!Constant int 0\n!EndKernel\n//",
            "6:1 expected `!EndConstant` before this",
        ),
    ] {
        let source = format!("!Kernel k\n{lines}\n!EndKernel");
        let result = assemble("a.s", source.as_bytes(), &Options::default());
        assert_eq!(first_line(result), expected);
    }
}

#[test]
fn what_asfermi_does_in_silence_gets_a_warning() {
    for (text, expected) in [
        ("FMUL R0, R0, F0.1", "this becomes 0.0999755859375"),
        ("DMUL R0, R0, F1", "this becomes 0.0078125"),
        ("IADD R0, -R1, -R2", "`.PO`"),
    ] {
        let warnings = encode("a.s", text.as_bytes(), &Options::default())
            .unwrap()
            .warnings;
        assert!(warnings[0].to_string().contains(expected), "{warnings:?}");
    }
}

#[test]
fn replacing_changes_only_those_instructions() {
    for machine in ["!Machine 32", "!Machine 64"] {
        let old = cubin(&format!("{machine}\n{SUM}"));
        let new = replace("a.s", b"NOP; EXIT", &old, ".text.sum", 0x18).unwrap();
        let expected = cubin(&format!(
            "{machine}\n{}",
            SUM.replace("@P0 BRA !again", "NOP")
        ));
        assert_eq!((new.bytes, new.warnings.len()), (expected, 0));
    }
}

#[test]
fn replacing_stays_inside_the_section() {
    let old = cubin(SUM);
    for (source, section, offset, expected) in [
        (
            "NOP\nEXIT",
            ".text.sum",
            0x20,
            "2:1 this would lie past the 0x28 bytes of `.text.sum`",
        ),
        (
            "NOP",
            ".text.sum",
            u64::MAX,
            "- 0xffffffffffffffff is past the 0x28 bytes of `.text.sum`",
        ),
        (
            "NOP",
            ".text.sum",
            4,
            "- 0x4 is inside an instruction: it is no multiple of 8",
        ),
        (
            "NOP",
            ".nv.shared.sum",
            0,
            "1:1 this would lie past the 0x0 bytes of `.nv.shared.sum`",
        ),
        ("NOP", "sum", 0, "- the cubin has no section `sum`"),
        (
            "!Kernel k",
            ".text.sum",
            0,
            "1:1 only instructions can be written into a cubin that exists",
        ),
    ] {
        assert_eq!(
            first_line(replace("a.s", source.as_bytes(), &old, section, offset)),
            expected
        );
    }
}

#[test]
fn replacing_counts_targets_as_asfermi_does() {
    let old = cubin(SUM);
    let at_0x10 = |source: &str| {
        let new = replace("a.s", source.as_bytes(), &old, ".text.sum", 0x10).unwrap();
        (
            words(section(&new.bytes, ".text.sum").bytes())[2],
            new.warnings.len(),
        )
    };
    assert_eq!(at_0x10("BRA 0x8"), (0x4000_0000_0000_1de7, 1));
    assert_eq!(
        at_0x10("BRA !next\n!Label next"),
        (0x4000_0000_0000_1de7, 0)
    );
    assert_eq!(at_0x10("JMP !next\n!Label next"), (0x1de7 | 0x18 << 26, 0));
    assert_eq!(at_0x10("MOV R10, RZ").1, 1);
}

#[test]
fn damaged_input_never_panics() {
    let instructions: String = (include_str!("words.txt").lines())
        .map(|line| format!("{}\n", &line[17..]))
        .collect();
    let source: Vec<char> = SUM
        .replace("!Label again", &format!("!Label again\n{instructions}"))
        .chars()
        .collect();
    let pieces = [
        "",
        " ",
        "\n",
        ",",
        "!",
        "[",
        "]",
        "-",
        "|",
        ".",
        "é",
        "F",
        "H",
        "0x",
        "99999999999",
        "/*",
        "@",
        ";",
    ];
    let (mut random, mut errors) = (fastrand::Rng::with_seed(20), 0);
    let file = cubin(SUM);
    for _ in 0..500 {
        let mut text = source.clone();
        for _ in 0..3 {
            let start = random.usize(..text.len() - 3);
            text.splice(
                start..start + random.usize(..3),
                pieces[random.usize(..pieces.len())].chars(),
            );
        }
        errors += usize::from(
            assemble(
                "a.s",
                String::from_iter(text).as_bytes(),
                &Options::default(),
            )
            .is_err(),
        );
        let mut damaged = file.clone();
        damaged[random.usize(..file.len())] = random.u8(..);
        if let Ok(new) = replace("a.s", b"EXIT", &damaged, ".text.sum", 8) {
            assert_eq!(new.bytes.len(), file.len());
        }
    }
    assert!(errors > 250, "only {errors} sources were refused");
}
