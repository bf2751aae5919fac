//! Any word that decodes comes back from its text, and no text makes the parser panic.

use fastrand::Rng;
use gpuasm_sass::{Framing, Instruction, Parser, Printer, Target};

/// Random words that are instructions. Some have fields of all zeros or all ones, where aliases are.
fn instructions(target: Target, tries: usize) -> impl Iterator<Item = Instruction> {
    let mut random = Rng::with_seed(target.sm().into());
    (0..tries).filter_map(move |_| {
        let mut word = (0..random.usize(1..4)).fold(u128::MAX, |word, _| word & random.u128(..));
        for (low, width) in [
            (16, 8),
            (24, 8),
            (32, 8),
            (32, 32),
            (40, 24),
            (64, 8),
            (81, 3),
            (84, 3),
            (87, 3),
            (110, 6),
            (4, 6),
            (8, 8),
            (10, 8),
            (20, 8),
        ] {
            let mask = ((1u128 << width) - 1) << low;
            match random.usize(..6) {
                0 => word &= !mask,
                1 | 2 => word |= mask,
                _ => {}
            }
        }
        match target.framing() {
            Framing::Volta => target.decode(word & !0xfff | random.u128(..0x1000)),
            framing => {
                let opcode = random.u64(..) & 0xfff0_0000_0000_000f;
                let (_, share) = framing.split(word);
                target.decode(framing.widen(word as u64 & 0x000f_ffff_ffff_fff0 | opcode, share))
            }
        }
    })
}

fn architectures() -> impl Iterator<Item = Target> {
    Target::all().filter(|target| !target.name().ends_with(['a', 'f']))
}

#[test]
fn every_instruction_comes_back_from_its_text() {
    for target in architectures() {
        let mut count = 0;
        for (address, instruction) in (0..).step_by(16).zip(instructions(target, 100_000)) {
            let mut text = Vec::new();
            instruction.write_source(address, None, &mut text);
            let text = String::from_utf8(text).unwrap();
            let parsed = target.parse(&text, address, &mut ());
            assert_eq!(
                parsed.map(|parsed| parsed.instruction.word()),
                Ok(instruction.word()),
                "{target} {text} {:032x}",
                instruction.word()
            );
            count += 1;
        }
        assert!(count > 1000, "{target} decoded only {count} words");
    }
}

#[test]
fn remembered_lines_are_those_that_are_made_afresh() {
    for target in architectures() {
        let mut random = Rng::with_seed(2);
        let (mut printer, mut parser) = (Printer::new(target, 64), Parser::new(target, 64));
        let (prefix, mut count) = (target.framing().prefix_bits(), 0);
        for first in instructions(target, 5_000) {
            // The same instruction comes again at other addresses, and with other control codes.
            let mut word = first.word();
            let text = format!("{first:#}");
            for address in (0..6).map(|index| index * 16) {
                word ^= random.u128(..) & random.u128(..) & random.u128(..) & prefix & !(1 << 72);
                let mut lines = [Vec::new(), Vec::new()];
                if let Some(instruction) = target.decode(word) {
                    printer.write_source(&instruction, || address, &mut lines[0]);
                    instruction.write_source(address, None, &mut lines[1]);
                }
                let [remembered, fresh] = lines.map(|line| String::from_utf8(line).unwrap());
                assert_eq!(remembered, fresh);
                // This code may not suit the instruction.
                let code = gpuasm_sass::Control::of(word).to_string();
                let unchecked = text.get(code.len()..).map(|rest| code + rest);
                for line in [fresh].into_iter().chain(unchecked) {
                    let afresh = target.parse(&line, address, &mut ());
                    count += usize::from(afresh.is_ok());
                    assert_eq!(parser.parse(&line, address, &mut ()), afresh, "{line}");
                }
            }
        }
        assert!(count > 200, "{target} parsed only {count} lines");
    }
}

#[test]
fn damaged_text_is_an_instruction_or_an_error_with_a_place() {
    let pieces = [
        "",
        " ",
        ",",
        "[",
        "]",
        "-",
        "+",
        "|",
        "!",
        "~",
        ".",
        "?",
        "`(",
        ")",
        "{",
        "@",
        ";",
        "é",
        "\0",
        "R255",
        "0x",
        "1e999",
        "99999999999999999999",
        "?bits[0:127]=1",
        "?desc=URZ",
        ".64",
        "\"\\",
    ];
    let mut random = Rng::with_seed(1);
    let mut errors = 0;
    for name in ["sm_80", "sm_120"] {
        let target: Target = name.parse().unwrap();
        for instruction in instructions(target, 30_000) {
            let mut text = format!("{instruction:#}");
            let earliest = if random.usize(..8) == 0 { 0 } else { 22 };
            let start = random.usize(earliest..text.len());
            let end = (start + random.usize(..4)).min(text.len());
            text.replace_range(start..end, pieces[random.usize(..pieces.len())]);
            if let Err(error) = target.parse(&text, 0, &mut ()) {
                assert!(text.get(error.span.clone()).is_some(), "{text}: {error:?}");
                errors += 1;
            }
        }
    }
    assert!(errors > 500, "only {errors} damaged lines were refused");
}
