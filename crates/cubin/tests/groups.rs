//! Code whose instructions share control words: sm_30 to sm_62.

mod common;

use common::*;
use gpuasm_cubin::attribute as id;
use gpuasm_elf::Elf;

/// The fixtures, each with the bytes of a group.
const GROUPED: [(&str, u32); 3] = [
    ("addresses.sm_35", 64),
    ("addresses-rdc.sm_35", 64),
    ("addresses.sm_52", 32),
];

fn code(bytes: &[u8]) -> Vec<u64> {
    let halves = words(bytes, &format!(".text.{KERNEL}"));
    let join = |&[low, high]: &[u32; 2]| u64::from(high) << 32 | u64::from(low);
    halves.as_chunks().0.iter().map(join).collect()
}

fn bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Every code address in the kernel, as the number of instructions before it that are no `NOP`.
fn addresses(file: &[u8], group: u32) -> Vec<usize> {
    let listing = addressed_listing(file, KERNEL);
    let rank = |offset: u32| {
        listing
            .iter()
            .filter(|(address, text)| *address < offset && text != "NOP")
            .count()
    };
    let target = |offset: u32| {
        assert_ne!(offset % group, 8, "{offset:#x} skips a control word");
        rank(offset)
    };
    let listed = |offset: u32| {
        assert_ne!(offset % group, 0, "{offset:#x} is a control word");
        rank(offset)
    };
    let mut found = Vec::new();
    for (address, text) in &listing {
        let words: Vec<_> = text
            .split(' ')
            .filter(|word| !word.starts_with('@'))
            .collect();
        match words[..] {
            ["BRA" | "CAL" | "SSY" | "PRET", offset] => {
                found.push(target(u32::from_str_radix(&offset[2..], 16).unwrap()))
            }
            ["BRX", _, base] => assert_eq!(base, format!("-{:#x}", address + 8)),
            _ => {}
        }
    }
    found.extend(
        words(file, &format!(".nv.constant2.{KERNEL}"))
            .into_iter()
            .map(target),
    );
    for id in [
        id::EXIT_INSTR_OFFSETS,
        id::COOP_GROUP_INSTR_OFFSETS,
        id::SYSCALL_OFFSETS,
    ] {
        found.extend(
            attribute(file, KERNEL, id)
                .into_iter()
                .flatten()
                .map(listed),
        );
    }
    let branches = attribute(file, KERNEL, id::INDIRECT_BRANCH_TARGETS).unwrap_or_default();
    let mut branches = &branches[..];
    while let [branch, kind, count, rest @ ..] = branches {
        found.extend([listed(*branch), *kind as usize]);
        found.extend(rest[..*count as usize].iter().copied().map(target));
        branches = &rest[*count as usize..];
    }
    let elf = Elf::parse_with(file, gpuasm_elf::cuda::is_nobits).unwrap();
    if let Some((_, table)) = elf.section_named(format!(".rel.text.{KERNEL}")) {
        let relocations = elf.relocations(table).unwrap();
        found.extend(relocations.iter().map(|entry| listed(entry.offset as u32)));
    }
    let symbols = elf.symbols(&elf.sections[3]).unwrap();
    let subroutines = symbols
        .iter()
        .filter(|symbol| symbol.name.ends_with(b"$_Z6triplei"));
    found.extend(subroutines.map(|symbol| target(symbol.value as u32)));
    found
}

#[test]
fn addresses_follow_their_instruction_to_any_place_in_a_group() {
    for (name, group) in GROUPED {
        let old = fixture(name);
        let (whole, block) = (dis(&old), dis_kernels(&old, &[KERNEL.into()]));
        let expected = addresses(&old, group);
        assert!(expected.len() >= 12, "{name}");
        for count in 1..=7 {
            let nops = "NOP ;\n".repeat(count);
            let new = asm(&insert_before(&whole, "S2R", &nops));
            assert_eq!(addresses(&new, group), expected, "{name} with {count}");
            assert_eq!(code(&new).len() % 8, 0, "{name} with {count}");
            assert!(patch(&old, &insert_before(&block, "S2R", &nops)).unwrap() == new);
            let again = dis(&new);
            assert!(
                !again.contains(".pinned") && asm(&again) == new,
                "{name} with {count}"
            );
        }
    }
}

#[test]
fn control_codes_move_with_their_instructions_and_pairs_stay_in_one_group() {
    let prefixed = |text: &str| {
        let lines = text
            .lines()
            .filter(|line| line.starts_with("  [") && !line.contains("NOP ;"));
        lines
            .map(|line| line.split(['`', ';']).next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    for name in ["addresses.sm_35", "addresses.sm_52"] {
        let text = dis(&fixture(name));
        let nop = if name.ends_with("35") {
            "[S00] NOP ;\n"
        } else {
            NOP
        };
        for count in 1..=7 {
            let new = asm(&insert_before(&text, "MOV R1,", &nop.repeat(count)));
            assert!(
                prefixed(&dis(&new)).starts_with(&prefixed(&text)),
                "{name} with {count}"
            );
            let starts_pair_last = |word: &u64| word >> 50 & 0xff == 4;
            assert!(name.ends_with("52") || !code(&new).iter().step_by(8).any(starts_pair_last));
        }
    }
}

#[test]
fn the_last_group_has_no_control_word_only_while_it_is_padding() {
    let old = fixture("addresses.sm_35");
    let text = dis(&old);
    assert!(
        text.contains(
            ".bare  // a group with no scheduling bytes has no control word\n.L_180:\n  BRA `(.L_180) ;\n  NOP ;"
        )
    );
    let replaced = asm(&text.replace("MOV32I R0, 0x7", "MOV32I R0, 0x9"));
    assert_eq!(code(&replaced)[0x180 / 8..], code(&old)[0x180 / 8..]);

    // A NOP of the padding makes room for a line, which pushes RET into the last group.
    let shorter = text.replacen("\n  NOP ;", "", 1);
    let new = asm(&insert_before(&shorter, "RET", "[S00] NOP ;\n"));
    assert!(code(&new).iter().step_by(8).all(|word| word >> 58 == 2));
    assert!(addressed_listing(&new, KERNEL).contains(&(0x188, "RET".into())));
}

#[test]
fn a_branch_may_name_the_control_word_or_the_instruction() {
    let source = |label: &str, nops: usize| {
        let nops = "NOP ;\n".repeat(nops);
        format!(".target sm_50\n.kernel k\nBRA {label} ;\n{nops}{label}:\nEXIT ;\n.end")
    };
    for (label, nops, expected) in [
        ("done", 2, "BRA 0x20"),
        (".L_20", 2, "BRA 0x20"),
        (".L_28", 2, "BRA 0x28"),
        (".L_28", 3, "BRA 0x30"),
        (".L_28", 5, "BRA 0x48"),
    ] {
        let file = asm(&source(label, nops));
        assert_eq!(listing(&file, "k")[0], expected);
        assert!(asm(&dis(&file)) == file);
    }
}

#[test]
fn any_stream_of_words_survives() {
    let mut random = fastrand::Rng::with_seed(3);
    let sm_30 = try_asm_raw(&format!(
        ".target sm_30\n{}",
        "[S03] IADD R1, R2, R3\n[D] BRA .\n".repeat(21)
    ))
    .unwrap();
    let sm_30: Vec<_> = sm_30
        .as_chunks()
        .0
        .iter()
        .map(|&word| u64::from_le_bytes(word))
        .collect();
    for (target, real) in [
        ("sm_20", sm_30.clone()),
        ("sm_30", sm_30),
        ("sm_35", code(&fixture("addresses.sm_35"))),
        ("sm_52", code(&fixture("addresses.sm_52"))),
    ] {
        for length in 0..=real.len() {
            for flips in [0, 1, 8, 1000] {
                let mut words = real[..length].to_vec();
                for _ in 0..flips.min(64 * length) {
                    words[random.usize(..length)] ^= 1 << random.u32(..64);
                }
                let text = dis_raw(target, &bytes(&words));
                assert_eq!(try_asm_raw(&text), Ok(bytes(&words)), "{text}");
            }
        }
    }
}

#[test]
fn a_spare_bit_stays_with_its_group() {
    let mut words = code(&fixture("addresses.sm_52"));
    words[4] |= 1 << 63;
    let text = dis_raw("sm_52", &bytes(&words[..8]));
    assert!(text.contains("0x1e ; .spare 0x8000000000000000") && !text.contains(".inst"));
    let moved = try_asm_raw(&insert_before(&text, "MOV R1,", &NOP.repeat(3))).unwrap();
    assert_eq!(moved[32..], bytes(&words[..8]));
}

#[test]
fn code_for_sm_30_has_control_words_unless_it_says_otherwise() {
    const NOP: u64 = 0x4000_0000_0000_1de4;
    assert_eq!(
        try_asm_raw(".target sm_30\nNOP\nNOP"),
        Ok(bytes(&[NOP, NOP]))
    );
    assert_eq!(
        try_asm_raw(".target sm_30\n[S03] NOP"),
        Ok(bytes(&[0x2000_0000_0000_0237, NOP]))
    );
    assert!(
        try_asm_raw(".target sm_30\nNOP\n[S03] NOP")
            .unwrap_err()
            .contains("no control words")
    );

    let size = |body: &str| {
        let file = asm(&format!(".target sm_30\n.kernel k\n{body}\n.end"));
        assert!(asm(&dis(&file)) == file);
        4 * words(&file, ".text.k").len()
    };
    const SCHI: &str = "SCHI 0x0, 0x0, 0x0, 0x0, 0x0, 0x0, 0x0";
    assert_eq!(size("NOP\nEXIT"), 64);
    assert_eq!(size(".bare\nNOP\nEXIT"), 16);
    assert_eq!(size(&format!("{SCHI}\nNOP\nEXIT")), 24);
    assert_refused(
        &format!(".target sm_30\n.kernel k\nNOP\n{SCHI}\nEXIT\n.end"),
        "SCHI is a control word",
    );
    assert_refused(
        ".target sm_80\n.kernel k\n.bare\nEXIT\n.end",
        "no control words",
    );
    assert_refused(
        ".target sm_35\n.kernel k\n.inst 0x0, 0x100\n.end",
        "must be 0 to 255",
    );
}

#[test]
fn counts_and_lists_follow_new_lines() {
    let lines = "MOV R100, RZ ;\nBAR.SYNC 0x3 ;\nS2R R99, SR_CTAID.Z ;\n@P3 EXIT ;\n";
    for name in ["addresses.sm_35", "addresses.sm_52"] {
        let new = asm(&insert_before(&dis(&fixture(name)), "S2R", lines));
        let info = gpuasm_cubin::Cubin::parse(&new).unwrap().info();
        assert_eq!(
            (info.kernels[0].registers, info.kernels[0].barriers),
            (101, 4)
        );
        let of = |part: &str| {
            let lines = addressed_listing(&new, KERNEL).into_iter();
            Some(
                lines
                    .filter(|line| line.1.contains(part))
                    .map(|line| line.0)
                    .collect(),
            )
        };
        assert_eq!(attribute(&new, KERNEL, id::EXIT_INSTR_OFFSETS), of("EXIT"));
        assert_eq!(
            attribute(&new, KERNEL, id::S2RCTAID_INSTR_OFFSETS),
            of("SR_CTAID")
        );
        assert!(attribute(&new, KERNEL, id::CTAIDZ_USED).is_some());
    }
}

#[test]
fn the_checker_gets_the_targets_of_a_table_that_the_file_does_not_declare() {
    let file = fixture("addresses.sm_35");
    let cubin = gpuasm_cubin::Cubin::parse(&file).unwrap();
    let (_, decode) = &cubin.kernels(&[]).unwrap()[0];
    // The BRX at 0x78 goes to 0x80, 0x98 and 0xa8.
    assert_eq!(decode().indirect, [(13, vec![14, 16, 18])]);
    assert!(dis(&file).contains("; .targets .L_80, .L_98, .L_a8"));
}

#[test]
fn groups_with_and_without_a_control_word_can_alternate() {
    let (bare, scheduled) = ("MOV R2, R3 ;\n".repeat(8), "[S03] MOV R4, R5 ;\n".repeat(6));
    let source = format!(
        ".target sm_35\n.bare\n{bare}.L_48:\n{scheduled}[S05] @P0 BRA .L_48 ;\n{bare}{scheduled}[S14] EXIT ;"
    );
    let stream = try_asm_raw(&source).unwrap();
    let has_control_word = |group: &[u8]| group[7] >> 2 == 2;
    assert_eq!(
        stream.chunks(64).map(has_control_word).collect::<Vec<_>>(),
        [false, true, false, true]
    );
    let text = dis_raw("sm_35", &stream);
    assert!(
        text.contains(".L_48:\n  [S03] MOV")
            && text.contains("BRA `(.L_48)")
            && !text.contains(".inst")
    );
    assert_eq!(try_asm_raw(&text).unwrap(), stream);

    // One more line, and all groups get a control word.
    let moved = try_asm_raw(&insert_before(&text, "MOV R2", "NOP ;\n")).unwrap();
    assert!(moved.chunks(64).all(has_control_word));
    assert!(dis_raw("sm_35", &moved).contains(".L_58:\n  [S03] MOV"));
}
