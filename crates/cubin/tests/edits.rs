//! What follows from an edit. The offsets here are those in the fixtures' listings.

mod common;

use common::*;
use gpuasm_cubin::{AssembleOptions, Cubin, KernelInfo, attribute as id};
use gpuasm_elf::Elf;

fn kernel(bytes: &[u8]) -> KernelInfo {
    Cubin::parse(bytes).unwrap().info().kernels.pop().unwrap()
}

fn edited(name: &str, marker: &str, lines: &str) -> Vec<u8> {
    asm(&insert_before(&dis(&fixture(name)), marker, lines))
}

#[test]
fn every_address_follows_its_instruction() {
    let (old, new) = (
        fixture("addresses.sm_80"),
        edited("addresses.sm_80", "S2R", NOP),
    );
    let shifted = |values: Vec<u32>| {
        values
            .into_iter()
            .map(|value| value + 16)
            .collect::<Vec<_>>()
    };
    for id in [
        id::EXIT_INSTR_OFFSETS,
        id::COOP_GROUP_INSTR_OFFSETS,
        id::SYSCALL_OFFSETS,
    ] {
        assert_eq!(
            attribute(&new, KERNEL, id),
            attribute(&old, KERNEL, id).map(shifted)
        );
    }
    assert_eq!(
        attribute(&new, KERNEL, id::INDIRECT_BRANCH_TARGETS).unwrap(),
        [0xe0, 0, 3, 0xf0, 0x110, 0x130]
    );
    assert_eq!(
        words(&new, &format!(".nv.constant2.{KERNEL}")),
        [0xf0, 0x110, 0x130]
    );

    let code = listing(&new, KERNEL);
    let after = |mnemonic: &str| {
        16 * code
            .iter()
            .position(|line| line.starts_with(mnemonic))
            .unwrap()
            + 16
    };
    let moves = |value: usize| {
        code.iter()
            .any(|line| line.starts_with("MOV") && line.ends_with(&format!(", {value:#x}")))
    };
    assert_eq!(code[0xe], "BRXU UR4 -0xf0");
    assert!(moves(after("CALL.REL")) && moves(after("CALL.ABS")) && moves(after("LEPC") - 16));

    let elf = Elf::parse(&new).unwrap();
    let symbols = elf.symbols(&elf.sections[3]).unwrap();
    assert_eq!(
        (symbols[9].value, symbols[9].size, symbols[15].size),
        (0x360, 0x40, 0x500)
    );
    // The second frame description: its start and its range.
    assert_eq!(
        words(&new, ".debug_frame")[0xcc / 4..][..3],
        [0x360, 0, 0x40]
    );
}

#[test]
fn lines_and_relocations_follow_too() {
    let comments = |bytes: &[u8]| {
        let text = dis(bytes);
        let pairs = text
            .lines()
            .zip(text.lines().skip(1))
            .filter(|(label, _)| label.contains(".cu:"));
        pairs
            .map(|(label, next)| {
                format!(
                    "{} {}",
                    label.split("//").last().unwrap(),
                    next.split('`').next().unwrap()
                )
            })
            .collect::<Vec<_>>()
    };
    let name = "addresses-lineinfo.sm_90";
    assert_eq!(
        comments(&edited(name, "VIADD R1", &NOP.repeat(40))),
        comments(&fixture(name))
    );

    let new = edited("addresses-rdc.sm_90", "S2R", NOP);
    // The last entry of each table is for offset 0x110, and the second holds a return address.
    let (before, after) = [&fixture("addresses-rdc.sm_90"), &new]
        .map(|bytes| words(bytes, &format!(".rela.text.{KERNEL}")))
        .into();
    assert_eq!(
        (before[54], before[10], after[54], after[10]),
        (0x110, 0x350, 0x120, 0x360)
    );
}

#[test]
fn counts_rise_and_never_fall() {
    let lines = "[B------:R-:W-:-:S01] MOV R100, RZ ;\n[B------:R-:W-:-:S05] BAR.SYNC 0x3 ;\n[B------:R-:W-:-:S05] @P3 EXIT ;\n";
    for name in ["addresses.sm_70", "addresses.sm_80", "addresses.sm_120"] {
        let new = edited(name, "S2R", lines);
        assert_eq!(
            (
                kernel(&new).registers,
                kernel(&new).barriers,
                kernel(&new).code_size % 128
            ),
            (103, 4, 0)
        );
        assert_eq!(
            attribute(&new, KERNEL, id::EXIT_INSTR_OFFSETS)
                .unwrap()
                .len(),
            3
        );
        assert_eq!(
            kernel(&asm(&dis(&new).replace("R100", "R2"))).registers,
            103
        );
    }
    assert_eq!(
        kernel(&edited("addresses.sm_80", "S2R", ".regcount 64\n")).registers,
        64
    );
    let (bytes, warnings) = try_asm_with(
        &dis(&fixture("addresses.sm_80")).replace(".regcount 24", ".regcount 10"),
        &AssembleOptions::default(),
    )
    .unwrap();
    assert!(
        kernel(&bytes).registers == 10 && warnings.contains("register-count"),
        "{warnings}"
    );
}

#[test]
fn a_kernel_that_sets_its_own_budget_keeps_its_count() {
    let lines = "[B------:R-:W-:-:S01] USETMAXREG.DEALLOC.CTAPOOL 0x18 ;\n[B------:R-:W-:-:S01] MOV R200, RZ ;\n";
    assert_eq!(
        kernel(&edited("addresses-lineinfo.sm_90", "S2R", lines)).registers,
        24
    );
    assert_refused(
        &format!(".target sm_90a\n.kernel k\n{lines}.end"),
        "cannot be derived",
    );
}

#[test]
fn the_second_form_goes_with_any_change() {
    let text = dis(&fixture("addresses.sm_120"));
    for changed in [
        text.replacen(":S01]", ":S02]", 1),
        text.replace(".shared 1280", ".shared 2048"),
    ] {
        let bytes = asm(&changed);
        assert!(
            !Elf::parse(&bytes)
                .unwrap()
                .sections
                .iter()
                .any(|section| section.name.windows(4).any(|word| word == b"merc"))
        );
        // The flags that nvlink gives a file for sm_120 with no second form.
        assert_eq!(Elf::parse(&bytes).unwrap().header.flags & 0xffff, 0x7804);
        assert!(asm(&dis(&bytes)) == bytes);
    }
}

#[test]
fn code_with_an_untraced_address_cannot_move() {
    // Once the return address is a sum, nothing shows that it is one.
    let text = dis(&fixture("addresses-lineinfo.sm_90"))
        .replace("MOV R2, `(.L_190)", "IADD3 R2, R3, 0x190, RZ");
    let pinned = dis(&asm(&text));
    assert!(pinned.contains(".pinned"));
    assert_refused(
        &insert_before(&pinned, "S2R", NOP),
        "the addresses that the RET at 0x3e0 uses could not be traced",
    );
    assert_ne!(asm(&pinned.replacen(":S01]", ":S02]", 1)), asm(&pinned));
}

#[test]
fn calls_that_return_a_fixed_distance_are_padded_alike() {
    let code = ["LEPC R4", "CALL.REL f", "LEPC R4", "CALL.REL f", "EXIT"]
        .map(|line| format!("[B------:R-:W-:-:S05] {line}\n"))
        .concat();
    let text = dis(&asm(&format!(
        ".target sm_80\n.kernel k\n{code}f: [B------:R-:W-:-:S05] RET.ABS R4 0x20\n.end"
    )));
    let expected = [
        "LEPC R4",
        "NOP",
        "CALL.REL 0x70",
        "LEPC R4",
        "NOP",
        "CALL.REL 0x70",
        "EXIT",
        "RET.ABS R4 0x30",
    ];
    assert_eq!(
        listing(&asm(&insert_before(&text, "CALL", NOP)), "k")[..8],
        expected
    );
}

#[test]
fn a_jump_table_that_no_attribute_declares_is_found() {
    let text = dis(&fixture("addresses.sm_80"));
    let lines = text
        .lines()
        .filter(|line| !line.contains("indirect_branch_targets"));
    let undeclared: String = lines
        .flat_map(|line| [line.split(" .targets").next().unwrap(), "\n"])
        .collect();
    let bytes = asm(&insert_before(&dis(&asm(&undeclared)), "S2R", NOP));
    assert_eq!(attribute(&bytes, KERNEL, id::INDIRECT_BRANCH_TARGETS), None);
    assert_eq!(
        words(&bytes, &format!(".nv.constant2.{KERNEL}")),
        [0xf0, 0x110, 0x130]
    );

    let blank = text.replace(
        ".targets .L_e0, .L_100, .L_120",
        &format!(".targets {KERNEL}, {KERNEL}, {KERNEL}"),
    );
    let bytes = asm(&insert_before(&dis(&asm(&blank)), "S2R", NOP));
    assert_eq!(
        attribute(&bytes, KERNEL, id::INDIRECT_BRANCH_TARGETS).unwrap(),
        [0xe0, 0, 3, 0, 0, 0]
    );
    assert_eq!(
        words(&bytes, &format!(".nv.constant2.{KERNEL}")),
        [0xf0, 0x110, 0x130]
    );
}

#[test]
fn a_constant_that_equals_a_return_address_stays_a_number() {
    let text = dis(&fixture("addresses-lineinfo.sm_90"))
        .replace("LOP3.LUT R4, R0, 0x9, RZ, 0x3c, !PT", "MOV R4, 0x190");
    let again = dis(&asm(&text));
    assert!(again.contains("MOV R4, 0x190 ;") && again.contains("MOV R2, `(.L_190)"));
}

#[test]
fn an_access_with_no_descriptor_gets_the_traced_one() {
    let load = "[B------:R-:W2:-:S01] LDG.E R3, [R16.64] ;\n";
    assert!(
        listing(&edited("addresses-lineinfo.sm_90", "STG.E", load), KERNEL)
            .contains(&"LDG.E R3, desc[UR36][R16.64]".into())
    );
    let many = listing(
        &edited("addresses-lineinfo.sm_90", "STG.E", &load.repeat(1000)),
        KERNEL,
    );
    assert_eq!(
        many.iter()
            .filter(|line| line.contains("R3, desc[UR36]"))
            .count(),
        1000
    );
    assert_refused(
        &insert_before(&dis(&fixture("addresses-lineinfo.sm_90")), "S2R", load),
        "no register is known to hold the memory descriptor",
    );
}

#[test]
fn a_patch_gives_what_editing_the_whole_file_gives() {
    for name in FIXTURES {
        let file = fixture(name);
        let text = dis_kernels(&file, &[KERNEL.into()]);
        assert!(patch(&file, &text).unwrap() == file, "{name}");
        assert!(
            patch(&file, &insert_before(&text, "S2R", &"NOP ;\n".repeat(30))).unwrap()
                == edited(name, "S2R", &"NOP ;\n".repeat(30)),
            "{name}"
        );
    }
}

#[test]
fn a_patch_must_fit_its_file() {
    let file = fixture("addresses.sm_80");
    assert!(
        patch(&file, ".target sm_80\n.kernel other\nEXIT\n.end")
            .unwrap_err()
            .contains("no function `other`")
    );
    assert!(
        patch(
            &file,
            &format!(".target sm_86\n.kernel {KERNEL}\nEXIT\n.end")
        )
        .unwrap_err()
        .contains("the file is for sm_80")
    );
    let replaced = patch(
        &file,
        &format!(".target sm_80\n.kernel {KERNEL}\n.param u32 n\nEXIT\n.end"),
    )
    .unwrap();
    assert_eq!(
        (
            listing(&replaced, KERNEL)[0].as_str(),
            kernel(&replaced).parameters.len()
        ),
        ("EXIT", 1)
    );
    assert_refused(&dis_kernels(&file, &[KERNEL.into()]), "constant bank 4");
}

#[test]
fn kernels_can_be_renamed_and_added() {
    let text = dis(&fixture("addresses.sm_80")).replace(KERNEL, "renamed")
        + ".kernel added\n.param u64 p\nEXIT\n.end\n";
    let bytes = asm(&text);
    assert_eq!(
        Cubin::parse(&bytes)
            .unwrap()
            .function_names()
            .collect::<Vec<_>>(),
        [&b"renamed"[..], b"added"]
    );
    assert_eq!(
        listing(&bytes, "renamed"),
        listing(&fixture("addresses.sm_80"), KERNEL)
    );
}
