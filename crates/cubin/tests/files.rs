//! Real cubins: there and back, listed and summarised.

mod common;

use common::*;
use gpuasm_cubin::{Cubin, Error, write_raw_source};

#[test]
fn text_and_model_give_the_same_bytes() {
    for name in FIXTURES {
        let bytes = fixture(name);
        let text = dis(&bytes);
        assert!(
            !text.contains(".inst") && !text.contains(".pinned"),
            "{name}"
        );
        assert!(asm(&text) == bytes, "{name}");
        assert!(
            asm(&format!(
                "\u{feff}{}",
                text.replace("\n  ", "\n\t")
                    .replace('\n', "\r\n")
                    .trim_end()
            )) == bytes,
            "{name}"
        );
        assert!(
            Cubin::parse(&bytes)
                .unwrap()
                .to_program()
                .unwrap()
                .to_cubin()
                .unwrap()
                == bytes,
            "{name}"
        );
    }
}

#[test]
fn nothing_is_added_to_a_file_with_no_functions() {
    let text = ".target sm_90\n.elf executable, abi=7, os_abi=0x33, names=1, section_table=0x80\n\
        .section 1, .shstrtab, strtab, size=0x20\n.section 2, .symtab, symtab, link=1, size=24\n.symbol 0, \"\", notype, local";
    let bytes = asm(text);
    assert_eq!(bytes.len(), 0x80 + 3 * 64);
    assert!(asm(&dis(&bytes)) == bytes);
}

#[test]
fn listings_are_those_of_cuobjdump() {
    for name in FIXTURES {
        let mut listing = Vec::new();
        Cubin::parse(&fixture(name))
            .unwrap()
            .write_listing(&[], &mut listing)
            .unwrap();
        let expected = read(&format!("tests/fixtures/{name}.txt"));
        assert_eq!(
            String::from_utf8(listing).unwrap(),
            String::from_utf8(expected).unwrap(),
            "{name}"
        );
    }
}

#[test]
fn info_agrees_with_cuobjdump() {
    // `cuobjdump -res-usage`: REG:24 STACK:8 SHARED:256 CONSTANT[2]:12 CONSTANT[0]:364.
    let bytes = fixture("addresses.sm_80");
    let info = Cubin::parse(&bytes).unwrap().info();
    let kernel = &info.kernels[0];
    assert_eq!(
        (&*info.arch, kernel.demangled.as_deref()),
        ("sm_80", Some("addresses(int*, int)"))
    );
    assert_eq!(
        (
            kernel.registers,
            kernel.local_memory,
            kernel.shared_memory,
            kernel.constant_memory
        ),
        (24, 8, 256, 376)
    );
    assert_eq!(
        kernel
            .parameters
            .iter()
            .map(|parameter| (parameter.offset, parameter.size))
            .collect::<Vec<_>>(),
        [(0, 8), (8, 4)]
    );
    // Version 7 of the format keeps the barrier count elsewhere.
    assert_eq!(
        Cubin::parse(&fixture("addresses.sm_70"))
            .unwrap()
            .info()
            .kernels[0]
            .barriers,
        1
    );
}

#[test]
fn source_names_declarations_parameters_and_lines() {
    let text = dis(&fixture("addresses-lineinfo.sm_90"));
    for expected in [
        "// addresses(int*, int)\n.kernel",
        "// triple(int)\n",
        ";  // param1\n",
        ":  // addresses.cu:9\n",
        ".attribute externs, vprintf",
    ] {
        assert!(text.contains(expected), "{expected}");
    }
}

#[test]
fn kernels_are_selected_by_any_of_their_names() {
    let bytes = fixture("addresses-rdc.sm_90");
    for selector in ["triple", "triple(int)", "_Z6triplei"] {
        let text = dis_kernels(&bytes, &[selector.into()]);
        assert!(
            text.contains(".function _Z6triplei")
                && !text.contains(".kernel")
                && !text.contains(".elf")
        );
    }
    let missing = Cubin::parse(&bytes)
        .unwrap()
        .write_source(&["_Z6triplej".into()], &mut Vec::new());
    assert!(
        matches!(missing, Err(Error::NoSuchKernel { nearest: Some(name), .. }) if name == "_Z6triplei")
    );
}

#[test]
fn a_damaged_file_is_refused_or_rebuilds() {
    for name in ["addresses.sm_35", "addresses.sm_52", "addresses.sm_80"] {
        damage(&fixture(name));
    }
}

fn damage(bytes: &[u8]) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut rebuilt_files = 0;
    for _ in 0..200 {
        let mut damaged = bytes.to_vec();
        let at = random.usize(..bytes.len());
        damaged[at] ^= 1 << random.u32(..8);
        let mut text = Vec::new();
        if let Ok(cubin) = Cubin::parse(&damaged)
            && cubin.write_source(&[], &mut text).is_ok()
        {
            cubin.info();
            let text = String::from_utf8(text).unwrap();
            match try_asm(&text) {
                Ok((rebuilt, _)) => assert!(rebuilt == damaged, "byte {at:#x}"),
                Err(error) => panic!("byte {at:#x}: {error}"),
            }
            rebuilt_files += 1;
            // This may be refused, but must not panic.
            let _ = try_asm(&text.replacen("\n  [", "\n  NOP ;\n  [", 1));
        }
    }
    assert!(rebuilt_files > 150);
}

#[test]
fn any_bare_code_survives() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut code: Vec<u8> = words(&fixture("addresses.sm_80"), &format!(".text.{KERNEL}"))
        .into_iter()
        .flat_map(u32::to_le_bytes)
        .collect();
    code.extend(code.clone().into_iter().map(|byte| {
        if random.u8(..16) == 0 {
            random.u8(..)
        } else {
            byte
        }
    }));
    assert!(try_asm_raw(&dis_raw("sm_80", &code)).unwrap() == code);
    let target = "sm_80".parse().unwrap();
    assert!(
        write_raw_source(target, &code[..17], &mut Vec::new())
            .unwrap_err()
            .to_string()
            .contains("17 bytes")
    );
}

#[test]
fn a_relocated_move_with_a_mask_of_lanes_comes_back() {
    let source = ".target sm_90\n.variable g, global\n.long 0\n.end\n.kernel k\n\
        MOV R2, 0x0, 0x0 ; .reloc abs32_hi_32, g\nEXIT ;\n.end";
    let bytes = asm(source);
    assert!(asm(&dis(&bytes)) == bytes);
}
