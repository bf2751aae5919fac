//! Whole files. The fixtures are `tests/kernels/amd/kernels.cl` from clang 22, and
//! `examples/amd/scale.s` from llvm-mc 22 with its listing by llvm-objdump.

mod common;

use common::{load, make, section, source};
use gpuasm_hsaco::{CodeObject, Output, bundle};

const LOADABLE: &[u8] = include_bytes!("fixtures/kernels.gfx1201.co");
const RELOCATABLE: &[u8] = include_bytes!("fixtures/kernels.gfx700.o");
const SCALE_OBJECT: &[u8] = include_bytes!("fixtures/scale.o");
const BUNDLE: &[u8] = include_bytes!("fixtures/kernels.hipfb");
const SCALE: &str = include_str!("../../../examples/amd/scale.s");

#[test]
fn files_are_rebuilt_from_instructions_and_labels() {
    for bytes in [LOADABLE, RELOCATABLE, SCALE_OBJECT, &load(SCALE)] {
        let text = source(bytes).unwrap();
        assert!(text.contains(".amdhsa_kernel") && text.contains(".amdgpu_metadata"));
        assert!(!text.contains(".inst ") && !text.contains(".pinned"));
        assert!(load(&text) == bytes);
    }
}

#[test]
fn a_source_assembles_and_lists_as_in_llvm() {
    let ours = make(SCALE, Output::Relocatable).unwrap();
    for name in [".text", ".rodata", ".note"] {
        assert_eq!(section(&ours, name), section(SCALE_OBJECT, name), "{name}");
    }
    let mut listing = Vec::new();
    CodeObject::parse(&ours)
        .unwrap()
        .write_listing(&[], &mut listing)
        .unwrap();
    assert_eq!(
        String::from_utf8(listing).unwrap(),
        include_str!("fixtures/scale.listing")
    );
}

#[test]
fn a_source_as_people_save_it_gives_the_same_file() {
    let saved = format!(
        "\u{feff}; café\n{}",
        SCALE.trim_end().replace("\n  s_", "\n\tS_")
    )
    .replace('\n', "\r\n");
    assert!(load(&saved) == load(SCALE));
}

#[test]
fn addresses_follow_code_that_grows() {
    let grown = source(&load(SCALE))
        .unwrap()
        .replace("\n  s_", "\n  s_nop 0\n  s_")
        .replace("\n  v_", "\n  .rept 300\n  s_nop 0\n  .endr\n  v_");
    let bytes = load(&grown);
    let ((code_address, code), (data_address, data)) =
        (section(&bytes, ".text"), section(&bytes, ".rodata"));
    let dword = |at: usize| i32::from_le_bytes(*code[at..].first_chunk().unwrap());
    let find = |word: u32, mask: u32| {
        (0..code.len())
            .step_by(4)
            .find(|&at| dword(at) as u32 & mask == word)
            .unwrap()
    };

    let entry = i64::from_le_bytes(*data[16..].first_chunk().unwrap());
    assert_eq!(data_address.wrapping_add_signed(entry), code_address);
    let (after_getpc, add) = (find(0xbe84_1c00, !0) + 4, find(0x8004_ff04, !0));
    let factor = (code_address + after_getpc as u64).wrapping_add_signed(dword(add + 4).into())
        - data_address;
    assert_eq!(data[factor as usize..], 2.5f32.to_le_bytes());
    let branch = find(0xbf88_0000, !0xffff);
    assert_eq!(
        branch + 4 + 4 * (dword(branch) as usize & 0xffff),
        code.len() - 8
    );
    assert_eq!(
        CodeObject::parse(&bytes).unwrap().info().unwrap().kernels[0].code_size,
        code.len() as u64
    );
}

#[test]
fn a_distance_that_is_staged_in_a_register_is_traced() {
    let jump = "s_getpc_b64 s[8:9]\ns_add_i32 s10, .Ldone, 4\ns_add_u32 s8, s8, s10\ns_addc_u32 s9, s9, 0\ns_setpc_b64 s[8:9]\n";
    let original = SCALE.replace("s_cbranch_execz .Ldone", jump);
    let grow = |text: &str| {
        section(
            &load(&text.replace("  s_waitcnt vm", "  s_nop 0\n  s_waitcnt vm")),
            ".text",
        )
        .1
    };
    assert_eq!(grow(&source(&load(&original)).unwrap()), grow(&original));
}

#[test]
fn code_with_an_untraced_address_may_not_move() {
    let text = source(&load(&SCALE.replace(
        "s_add_u32 s4, s4, factor@rel32@lo+4",
        "s_add_u32 s4, s4, s6",
    )))
    .unwrap();
    assert!(load(&text.replace("v_mul_f32", "v_add_f32")) != load(&text));
    let error = make(
        &text.replace("  s_endpgm", "  s_nop 0\n  s_endpgm"),
        Output::Loadable,
    )
    .unwrap_err();
    assert!(error.contains("could not be traced"), "{error}");
}

#[test]
fn a_strange_name_stays_a_name() {
    let name = "\"a\\n.error \\\"x\\\" ; b\"";
    let bytes = load(&format!(
        "{SCALE}\n.text\n.globl {name}\n{name}:\n s_branch {name}\n"
    ));
    assert!(load(&source(&bytes).unwrap()) == bytes);
}

#[test]
fn mistakes_are_explained() {
    for (from, to, cause) in [
        ("execz .Ldone", "execz .Ldnoe", "did you mean `.Ldone`"),
        (
            "factor@rel32@lo",
            "facter@rel32@lo",
            "`facter` is not defined",
        ),
        (".Ldone:", ".zero 1 << 18\n.Ldone:", "reaches only 128 KiB"),
        ("accum_offset 4", "accum_offset 6", "multiple of 4"),
        (
            ".amdhsa_kernarg_size",
            ".amdhsa_wavefront_size32",
            "gfx942 has no",
        ),
        ("    .vgpr_count: 2\n", "", "lacks the key `.vgpr_count`"),
        ("[1, 2]", "[1, 2", "in the metadata"),
        (".amdgcn_target", "// ", "the target is not known"),
    ] {
        let error = make(&SCALE.replace(from, to), Output::Loadable).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_compressed_bundle_holds_its_code_object() {
    let bundles = bundle::find(BUNDLE).unwrap();
    assert!(bundles[0].unpack().unwrap().code_objects().eq([LOADABLE]));
    assert!(bundle::find(&BUNDLE[..BUNDLE.len() / 2]).is_err());
}

#[test]
fn a_damaged_file_is_refused_or_rebuilt() {
    let (mut rebuilt, mut wrong) = (0, Vec::new());
    for original in [SCALE_OBJECT, &load(SCALE)] {
        for at in (0..original.len()).step_by(3) {
            let mut bytes = original.to_vec();
            bytes[at] ^= 1 << (at % 8);
            if let Some(text) = source(&bytes) {
                match make(&text, Output::Loadable) {
                    Ok(again) if again == bytes => rebuilt += 1,
                    other => wrong.push(format!("byte {at} of {}: {:?}", bytes.len(), other.err())),
                }
            }
        }
    }
    assert!(rebuilt > 500 && wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_old_version_symbols_have_values_and_are_not_defined() {
    let text = ".target gfx90a\n.ifdef .option.machine_version_major\n.err\n.endif
        s_nop .option.machine_version_stepping\n.set .option.machine_version_minor, 7
        s_nop .option.machine_version_minor";
    let code = make(text, Output::Raw).unwrap();
    assert_eq!(code, [10, 0, 0x80, 0xbf, 7, 0, 0x80, 0xbf]);
}

#[test]
fn a_section_with_a_size_and_no_type_is_refused() {
    let mut bytes = SCALE_OBJECT.to_vec();
    // The type of the last section, whose header ends the file.
    let kind = bytes.len() - 60;
    bytes[kind..][..4].fill(0);
    let object = CodeObject::parse(&bytes).unwrap();
    let error = object.write_source(&[], &mut Vec::new()).unwrap_err();
    assert!(error.to_string().contains("no type"), "{error}");
}

#[test]
fn letter_case_and_comments_change_no_byte() {
    let text = ".target gfx1100
.if .amdgcn.gfx_generation_number == 11
k:
v_cmp_eq_u32_e32 vcc, v0, v1
v_add_f32_e64 v0, v1, v2 hidden1:0x2000000
s_waitcnt vmcnt_sat(99)
s_mov_b32 s0, far@abs32@hi
.endif
.set far, 5 << 32
.reloc k, R_AMDGPU_NONE
.section .rodata, \"a\", @progbits, unique, 1
.amdhsa_kernel k
.amdhsa_next_free_vgpr 4
.amdhsa_next_free_sgpr 4
.amdhsa_wavefront_size32 0
.end_amdhsa_kernel";
    let expected = make(text, Output::Relocatable).unwrap();
    let words = [
        ".target",
        ".if",
        "hidden1",
        "_sat",
        "abs32@hi",
        "unique",
        ".amdhsa_wavefront_size32",
    ];
    let changes = words.map(|word| (word, word.to_ascii_uppercase()));
    let others = [
        ("R_AMDGPU_NONE", "r_amdgpu_none"),
        ("\nk:", "\n; .amdhsa_wavefront_size32 1\nk:"),
        ("\nk:", "\n// .wavefront_size 32\nk:"),
    ];
    for (from, to) in changes
        .into_iter()
        .chain(others.map(|(from, to)| (from, to.into())))
    {
        let changed = make(&text.replace(from, &to), Output::Relocatable);
        assert!(
            changed.as_ref() == Ok(&expected),
            "{to}: {:?}",
            changed.err()
        );
    }
}

#[test]
fn nothing_in_a_layout_or_the_metadata_is_dropped() {
    let text = source(SCALE_OBJECT).unwrap();
    for (from, to, cause) in [
        (
            "os_abi=64",
            "os_abi=320",
            "not an unsigned number of 8 bits",
        ),
        ("os_abi=64", "os_abi=1, os_abi=64", "given twice"),
        ("\n...\n", "\n---\nmore\n", "second document"),
    ] {
        let error = make(&text.replace(from, to), Output::Loadable).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    let huge = "-18446744073709551615";
    let noted = load(&SCALE.replace("amdhsa.version", &format!("low: {huge}\namdhsa.version")));
    assert!(source(&noted).unwrap().contains(huge));
}

#[test]
fn a_section_too_large_for_any_source_is_refused() {
    let mut bytes = make(&format!("{SCALE}\n.bss\n.zero 0x1234"), Output::Relocatable).unwrap();
    let size = bytes
        .windows(8)
        .rposition(|field| field == 0x1234u64.to_le_bytes());
    bytes[size.unwrap() + 6] = 0x80;
    let object = CodeObject::parse(&bytes).unwrap();
    let error = object.write_source(&[], &mut Vec::new()).unwrap_err();
    assert!(error.to_string().contains("limit of 1024 MiB"), "{error}");
    object.write_source(&[b"scale"], &mut Vec::new()).unwrap();
}
