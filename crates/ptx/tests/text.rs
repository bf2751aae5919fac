//! Parsing and printing.

use std::fs;

use gpuasm_ptx::ir::{Immediate, Item, Module, Operand, SpecialRegister, Statement};
use gpuasm_ptx::{check, parse};

const HEADER: &str = ".version 8.0\n.target sm_80\n.address_size 64\n";

fn kernels() -> Vec<(String, String)> {
    let folder = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kernels")).unwrap();
    let read = |path: std::path::PathBuf| {
        (
            path.display().to_string(),
            fs::read_to_string(path).unwrap(),
        )
    };
    let mut kernels: Vec<_> = folder.map(|entry| read(entry.unwrap().path())).collect();
    kernels.sort();
    assert!(kernels.len() >= 5);
    kernels
}

/// The operands of the last instruction in `code`.
fn operands(code: &str) -> Vec<Operand> {
    let module: Module = format!("{HEADER}.entry k() {{ {code} }}").parse().unwrap();
    match module
        .functions()
        .next()
        .unwrap()
        .body
        .as_ref()
        .unwrap()
        .last()
    {
        Some(Statement::Instruction(instruction)) => instruction.operands.clone(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn kernels_validate_and_read_back_as_the_same_module() {
    for (name, text) in kernels() {
        let module = check(&name, &text).unwrap_or_else(|error| panic!("{error}"));
        let printed = module.to_string();
        assert!(
            parse(&name, &printed).unwrap() == module,
            "{name} changed:\n{printed}"
        );
    }
}

#[test]
fn formatting_item_by_item_gives_the_text_of_the_module() {
    let ends = [
        "",
        " // a",
        " /* a */ /* b */\n\n",
        "\n.global .u32 x; // a\n\n// b\n\n",
    ];
    let short = ends.map(|end| HEADER.trim_end().to_owned() + end);
    for text in kernels().into_iter().map(|(_, text)| text).chain(short) {
        let module = parse("k.ptx", &text).unwrap();
        assert_eq!(
            gpuasm_ptx::format("k.ptx", &text).unwrap(),
            module.to_string()
        );
        let mut items = Vec::new();
        let header = gpuasm_ptx::parse_each("k.ptx", &text, |item| items.push(item)).unwrap();
        assert!(header.items.is_empty() && Module { items, ..header } == module);
    }
}

#[test]
fn files_as_windows_saves_them_print_the_same() {
    for (name, text) in kernels() {
        let saved = format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"));
        assert_eq!(
            parse(&name, saved).unwrap().to_string(),
            parse(&name, text).unwrap().to_string()
        );
    }
}

#[test]
fn comments_are_kept_wherever_they_stand() {
    let text = "\
// first
.version 8.0 // version
.target sm_80
.address_size 64


/* two
   lines */
.visible .entry k( // open
  .param .u64 a, // a
  // before b
  .param .u64 b /* b */ )
.maxntid 32 // threads
{ // body
.reg .b32 %r<2>;mov.u32 %r0,/* inside */1; // after
loop:   // größer

bra loop; }
// last";
    let expected = "\
// first
.version 8.0 // version
.target sm_80
.address_size 64

/* two
   lines */
.visible .entry k( // open
\t.param .u64 a, // a
\t// before b
\t.param .u64 b /* b */
)
.maxntid 32 // threads
{ // body
\t.reg .b32 %r<2>;
\tmov.u32 %r0, 1; /* inside */ // after
loop: // größer

\tbra loop;
}
// last
";
    assert_eq!(parse("k.ptx", text).unwrap().to_string(), expected);
    assert_eq!(parse("k.ptx", expected).unwrap().to_string(), expected);
}

#[test]
fn a_comment_between_any_two_words_survives_and_changes_nothing() {
    let (name, text) = kernels()
        .into_iter()
        .find(|(name, _)| name.ends_with("declarations.ptx"))
        .unwrap();
    let bare = |text: &str| {
        let lines = text.lines().map(|line| line.split("//").next().unwrap());
        lines.collect::<Vec<_>>().join("\n")
    };
    let words = |text: &str| bare(text).split_whitespace().collect::<String>();
    let commented = bare(&text).replace(' ', " // note\n");
    let printed = parse(&name, &commented)
        .unwrap_or_else(|error| panic!("{error}"))
        .to_string();
    assert_eq!(
        printed.matches("// note").count(),
        commented.matches("// note").count()
    );
    assert_eq!(
        words(&printed),
        words(&parse(&name, text).unwrap().to_string())
    );
}

#[test]
fn names_are_told_apart_by_their_declarations() {
    let found =
        operands(".reg .b32 x, %clock; .shared .b32 s, %r1; mov.b32 x, s, %r1, %r2, %clock, %pm0;");
    let (register, symbol) = (
        |name: &str| Operand::Register(name.into()),
        |name: &str| Operand::Symbol(name.into()),
    );
    let special = Operand::Special(SpecialRegister::Pm0);
    assert_eq!(
        found,
        [
            register("x"),
            symbol("s"),
            symbol("%r1"),
            register("%r2"),
            register("%clock"),
            special
        ]
    );
}

/// `kernels/constants.ptx` has these too, where ptxas confirms them.
#[test]
fn constants_fold_as_in_ptxas() {
    use Immediate::{F32, F64, Hex, S32, S64, U32, U64};
    for (text, value) in [
        ("(1<<4)+2", S32(18)),
        ("1+2*3-8/2 == 3 ? 010 : 0b11", S32(8)),
        ("(0 ? 1U : -2) >> 1", S32(-1)),
        ("-8>>1", S32(-4)),
        ("-8U>>60", S32(15)),
        ("-1 < 1U", S32(0)),
        ("WARP_SZ*2", S32(64)),
        ("4294967295", U32(u32::MAX)),
        ("-4294967296", S64(-1 << 32)),
        ("18446744073709551615", U64(u64::MAX)),
        ("0xFFU", Hex(255)),
        ("-1.5", F64(0xBFF8 << 48)),
        ("-0.0", F64(1 << 63)),
        (".5e+1", F64(0x4014 << 48)),
        ("0f15AE43FD", F32(0x15AE_43FD)),
        ("0Fff800001", F32(0xFF80_0001)),
        ("0d7FF0000000000001", F64(0x7FF0_0000_0000_0001)),
    ] {
        assert_eq!(
            operands(&format!("mov.b64 d, {text};"))[1],
            value.into(),
            "{text}"
        );
        assert_eq!(
            operands(&format!("mov.b64 d, {value};"))[1],
            value.into(),
            "{value}"
        );
    }
}

/// With `.target debug`, ptxas compiles the two differently.
#[test]
fn an_offset_of_zero_is_kept() {
    for address in ["[%SP+0]", "[%SP]"] {
        assert_eq!(
            operands(&format!("ld.u32 %r1, {address};"))[1].to_string(),
            address
        );
    }
}

#[test]
fn deep_nesting_is_refused() {
    for (before, open) in [
        (".entry k() ", "{"),
        (".entry k() { mov.b32 r, ", "("),
        (".entry k() { mov.b32 r, ", "-"),
        (".entry k() { mov.b32 r, ", "{"),
        (".entry k() { mov.b32 r, ", "a["),
        (".entry k() { mov.b32 r, ", "1?1:"),
        (".global .b8 a = ", "{"),
        (".global .b8 a = ", "1("),
        ("", ".func f() {"),
    ] {
        let error = parse("k.ptx", format!("{HEADER}{before}{}", open.repeat(5000))).unwrap_err();
        assert!(
            error.reports[0].message.contains("levels deep"),
            "{open}: {}",
            error.reports[0].message
        );
    }
}

#[test]
fn damaged_text_gives_an_error_or_a_module_that_reads_back() {
    let mut rng = fastrand::Rng::with_seed(9);
    let pieces = [
        "", ";", "{", "}", "[", "(", ",", ".", ":", "é", "\"", "/*", "@", "%", "-", "0f", "|",
        "\n", "\0", "_",
    ];
    let (mut refused, mut read) = (0, 0);
    for (name, text) in kernels() {
        for _ in 0..150 {
            let start = rng.usize(..text.len() - 3);
            let damaged = [
                &text[..start],
                pieces[rng.usize(..pieces.len())],
                &text[start + rng.usize(..3)..],
            ]
            .concat();
            refused += usize::from(check(&name, &damaged).is_err());
            if let Ok(module) = parse(&name, &damaged) {
                let code = |module: Module| {
                    module
                        .items
                        .iter()
                        .filter(|item| !matches!(item, Item::Blank | Item::Comment(_)))
                        .count()
                };
                assert_eq!(
                    code(parse(&name, module.to_string()).unwrap()),
                    code(module),
                    "{damaged}"
                );
                read += 1;
            }
        }
    }
    assert!(refused > 300 && read > 100, "{refused} {read}");
}

#[test]
fn single_nodes_are_read_from_their_text() {
    use gpuasm_ptx::ir::{Declaration, Directive, Instruction, Item, Operand, SpecialRegister};

    assert_eq!(
        "%tid.x".parse::<Operand>().unwrap(),
        SpecialRegister::Tid.x()
    );
    let nan = Operand::from(f32::from_bits(0x7fc0_0001));
    assert_eq!("0f7FC00001".parse::<Operand>().unwrap(), nan);
    let load: Instruction = "@!p ld.global.f32 x, [a+4];".parse().unwrap();
    assert_eq!(
        (&*load.mnemonic(), load.operands.len()),
        ("ld.global.f32", 2)
    );
    for text in [".param .u64 .ptr .global p", ".extern .shared .b8 s[]"] {
        assert_eq!(text.parse::<Declaration>().unwrap().to_string(), text);
    }
    assert_eq!(
        ".maxntid 256, 1"
            .parse::<Directive>()
            .unwrap()
            .arguments
            .len(),
        2
    );
    assert!(matches!(".extern .func f()".parse(), Ok(Item::Function(_))));
    for text in ["", "ret; exit", "frob.f32", "ret // no end"] {
        assert!(text.parse::<Instruction>().is_err(), "{text}");
    }
    assert!("a b".parse::<Operand>().is_err());
}
