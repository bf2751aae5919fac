//! The front end as an assembler uses it. Expected values are those of llvm-mc 22.

use gpuasm_syntax::{Cursor, Dialect, Error, Options, Reader, Sources, Statement, data};

/// The instructions and the data of `text`.
fn read(dialect: Dialect, text: &str) -> Result<(Vec<String>, Vec<u8>), Error> {
    let sources = Sources::new();
    let text = sources.add("test.s", text.as_bytes())?;
    let options = Options {
        symbols: vec![("GIVEN".into(), 7)],
        ..Options::default()
    };
    let mut reader = Reader::new(&sources, text, dialect, &options);
    let (mut instructions, mut bytes, mut fixups) = (Vec::new(), Vec::new(), Vec::new());
    let mut run = || {
        while let Some(statement) = reader.next_statement()? {
            match statement {
                Statement::Label { id, .. } => {
                    reader.symbols_mut().place(id, 0, bytes.len() as u64)
                }
                Statement::Instruction(text) => instructions.push(text.to_owned()),
                Statement::Directive {
                    name: ".kernel", ..
                } => reader.open_label_scope(),
                Statement::Directive { name: ".end", .. } => reader.close_label_scope(),
                Statement::Directive { name, arguments } => {
                    match data::alignment(name, arguments, reader.scope())? {
                        Some(alignment) => alignment.pad(&mut bytes),
                        None => assert!(data::emit(
                            name,
                            arguments,
                            reader.scope(),
                            &mut bytes,
                            &mut fixups
                        )?),
                    }
                }
            }
        }
        fixups.iter().try_for_each(|fixup| {
            fixup.store(
                reader
                    .symbols()
                    .at(fixup.moment)
                    .constant(fixup.expression)?,
                &mut bytes,
            )
        })
    };
    run().map_err(|error| sources.error([error]))?;
    Ok((instructions, bytes))
}

fn instructions(text: &str) -> String {
    read(Dialect::AMD, text).unwrap().0.join(" / ")
}

fn bytes(text: &str) -> Vec<u8> {
    read(Dialect::AMD, text).unwrap().1
}

fn refusal(text: &str) -> String {
    read(Dialect::AMD, text).unwrap_err().to_string()
}

#[test]
fn a_lone_carriage_return_is_named() {
    let message = refusal("a\r\n// comment\rb\n");
    assert!(message.contains("test.s:2: a line ends in a lone carriage return"));
    assert_eq!(instructions("a\r\r\nb\r"), "a / b");
}

#[test]
fn comments_and_separators_follow_the_dialect() {
    assert_eq!(
        instructions("\u{feff}a 1 ; b\r\n# é\n/* x\n */ c/* y */2 // d\nl: e 4/2"),
        "a 1 / c 2 / e 4/2"
    );
    let sass = read(
        Dialect::SASS,
        "/*0*/ [B-:R-:W2:-:S01] A R0 ; /* 0x1 */\nl: @P0 B; C // ;",
    )
    .unwrap();
    assert_eq!(sass.0, ["[B-:R-:W2:-:S01] A R0", "@P0 B", "C"]);
    assert_eq!(bytes(".ascii \"a;//\\\"\" ; c\n.byte ';'"), b"a;//\";");
}

#[test]
fn operators_bind_as_in_the_gnu_assembler() {
    let text = ".byte 1+2&2, 1<<2+1, 2==2, 3&&4, -7/2, -1>>60, 010, 0b11, !0, 'a', max(1, GIVEN)";
    assert_eq!(bytes(text), [3, 5, 255, 1, 253, 15, 8, 3, 1, 97, 7]);
}

#[test]
fn late_expressions_see_symbols_as_they_were() {
    let text = "n = 1\na: .byte (b - a) * n, 1f - a, late\nn = 2\n1: .byte 1b - a\nb: 1:\n.set late, size\nsize = b - a";
    assert_eq!(bytes(text), [4, 3, 4, 3]);
}

#[test]
fn macros_take_arguments_in_every_way() {
    let define = ".macro .m a, b=5 c:vararg\nx \\a\\()_\\b \\c \\@\n.endm\n";
    let calls = ".m 1\n.m 1 + 2 (3, 4), 6, 7\n.m b=\"p q\", a=0";
    assert_eq!(
        instructions(&format!("{define}{calls}")),
        "x 1_5  0 / x 1+2_(3, 4) 6, 7 1 / x 0_p q  2"
    );
    assert_eq!(
        instructions(".altmacro\n.macro m n\nv\\n n\n.endm\nm %GIVEN+1\nm <a, b>"),
        "v8 8 / va, b a, b"
    );
    let countdown = ".macro m n\n.if \\n == 0\n.exitm\n.endif\nx\nm (\\n-1)\n.endm\nm 2\ny";
    assert_eq!(instructions(countdown), "x / x / y");
}

#[test]
fn repetitions_nest() {
    assert_eq!(
        instructions(".REPT 2\n.irpc c, ab\nx\\c\n.endr\n.endr\n.rept 0\nno\n.endr"),
        "xa / xb / xa / xb"
    );
    assert_eq!(
        instructions(".rept 2\nx\\+\n.endr\n.irp r, s0, s1\ny \\r\n.endr"),
        "x0 / x1 / y s0 / y s1"
    );
}

#[test]
fn one_branch_of_a_condition_is_taken() {
    let text = ".if 0\n.if nonsense\na\n.else\nb\n.endif\n.elseif GIVEN\nc\n.else\nd\n.endif\n\
                .ifndef no\n.ifc a b, a b\n.ifb\n.ifnes \"a\", \"b\"\n.iflt -1\ne\n.endif\n.endif\n.endif\n.endif\n.endif";
    assert_eq!(instructions(text), "c / e");
}

#[test]
fn data_and_padding() {
    let text = ".short -2\n.p2alignw 3, 0x1234\n.fill 2, 2, 7\n.float 1.5, -0x1p1\n.zero 1, 9\n.asciz \"\\101\\x42\"";
    let expected = b"\xfe\xff\x34\x12\x34\x12\x34\x12\x07\0\x07\0\0\0\xc0\x3f\0\0\0\xc0\x09AB\0";
    assert_eq!(bytes(text), expected);
    assert!(refusal(".byte 256").contains("256 does not fit in 8 bits"));
}

#[test]
fn written_data_and_names_read_back() {
    let mut original = b"a string\n\0\x01".to_vec();
    original.extend([0; 41].into_iter().chain(0..=255));
    let mut text = Vec::new();
    data::write(&original, &mut text);
    assert_eq!(bytes(str::from_utf8(&text).unwrap()), original);
    for name in [&original[..], b"", b"1b", b".", b"plain.name$"] {
        let mut text = Vec::new();
        gpuasm_syntax::write_name(name, &mut text);
        let text = String::from_utf8(text).unwrap();
        assert_eq!(
            gpuasm_syntax::unescape_name(Cursor::new(&text).name().unwrap()),
            name
        );
        assert_eq!(
            bytes(&format!("start: .byte 0\n{text}: .byte {text} - start")),
            [0, 1]
        );
    }
}

#[test]
fn an_error_in_a_macro_shows_the_chain() {
    let text = ".macro inner v\n  .byte 1, \\v\n.endm\n.macro outer\n  inner GIVN\n.endm\nouter";
    let error = read(Dialect::AMD, text).unwrap_err();
    let report = &error.reports[0];
    assert_eq!(report.location.as_ref().unwrap().to_string(), "test.s:2:12");
    assert_eq!(
        report
            .related
            .iter()
            .map(|(at, _)| at.line)
            .collect::<Vec<_>>(),
        [5, 7]
    );
    assert_eq!(report.help.as_deref(), Some("did you mean `GIVEN`?"));
    assert!(error.to_string().contains("expands to `.byte 1, GIVN`"));
}

#[test]
fn runaways_and_unclosed_blocks_are_refused() {
    for (text, cause) in [
        (".macro m\nm\nm\n.endm\nm", "more than 256 deep"),
        (".rept 1<<40\n.endr", "pass the limit"),
        (
            ".rept 9999\n.rept 9999\n.rept 9999999\n.endr\n.endr\n.endr",
            "pass the limit",
        ),
        (".zero 1<<40", "pass the limit"),
        (
            &format!(
                ".macro m {}\n.endm",
                String::from_iter((0..9999).map(|n| format!("p{n} ")))
            ),
            "limit of 1024 parameters",
        ),
        ("a = b\nb = a\n.byte a", "nests more than"),
        (&format!(".byte {}", "(".repeat(9999)), "nests more than"),
        (".if 1", "no `.endif`"),
        (".macro m", "no `.endm`"),
        ("/* é", "no closing"),
        ("a:\na:", "already defined"),
        (".byte 1/0", "division by zero"),
        (".include \"absent.s\"", "cannot find"),
    ] {
        assert!(refusal(text).contains(cause), "{text}: {}", refusal(text));
    }
}

#[test]
fn a_label_scope_hides_its_labels() {
    let kernel = ".kernel\n.byte l - start\nl:\n.end\n";
    assert_eq!(bytes(&format!("start:\n{kernel}{kernel}")), [1, 2]);
    assert!(refusal(&format!("{kernel}start: .byte l")).contains("`l` is not defined"));
}
