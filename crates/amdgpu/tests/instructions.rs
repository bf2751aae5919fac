//! Single instructions. The bytes and the texts in `cases.txt` are those of llvm-mc 22.

use gpuasm_amdgpu::{File, Printer, RegisterUse, Role, Stencils, Target};

fn target(name: &str) -> Target {
    name.parse().unwrap()
}

/// Each case: a target, a line, LLVM's spelling of it, and its bytes.
fn cases() -> impl Iterator<Item = (Target, &'static str, &'static str, Vec<u8>)> {
    include_str!("cases.txt").lines().map(|line| {
        let [name, written, printed, hex] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let bytes = hex
            .split(' ')
            .map(|byte| u8::from_str_radix(byte, 16).unwrap());
        (target(name), written, printed, bytes.collect())
    })
}

fn source(target: Target, bytes: &[u8]) -> Option<(String, usize)> {
    let (instruction, mut text) = (target.decode(bytes)?, Vec::new());
    let is_written = Printer::new(target, false).write(&instruction, &mut text);
    is_written.then(|| (String::from_utf8(text).unwrap(), instruction.bytes().len()))
}

#[test]
fn lines_assemble_and_print_as_in_llvm() {
    for (target, written, printed, bytes) in cases() {
        assert_eq!(
            target.assemble(written).unwrap().bytes(),
            bytes,
            "{written}"
        );
        assert_eq!(
            target
                .assemble(&written.to_ascii_uppercase())
                .unwrap()
                .bytes(),
            bytes,
            "{written}"
        );
        assert_eq!(target.decode(&bytes).unwrap().to_string(), printed);
    }
}

#[test]
fn bits_that_llvm_hides_are_spelled_out() {
    // Newer compilers put 0x80 in an unused source.
    let bytes = [0x00, 0x00, 0x03, 0xd5, 0x01, 0x05, 0x02, 0x02];
    let expected = "v_add_f32_e64 v0, v1, v2 hidden1:0x2000000";
    assert_eq!(
        source(target("gfx1201"), &bytes),
        Some((expected.into(), 8))
    );
    assert_eq!(target("gfx1201").assemble(expected).unwrap().bytes(), bytes);
    assert_eq!(
        source(target("gfx900"), &[0x80, 0, 0x8c, 0xbf]).unwrap().0,
        "s_waitcnt 0x80"
    );
}

#[test]
fn a_flipped_bit_gives_a_source_of_those_bytes_or_none() {
    let mut sources = 0;
    for (target, _, _, bytes) in cases() {
        for bit in 0..8 * bytes.len() {
            let mut flipped = [&bytes[..], &[0x78, 0x56, 0x34, 0x12].repeat(4)].concat();
            flipped[bit / 8] ^= 1 << (bit % 8);
            if let Some((text, size)) = source(target, &flipped) {
                assert_eq!(
                    target.assemble(&text).unwrap().bytes(),
                    &flipped[..size],
                    "{text}"
                );
                sources += 1;
            }
        }
    }
    assert!(sources > 2000, "{sources}");
}

#[test]
fn a_stencil_writes_what_the_printer_writes() {
    let mut seed = 1u64;
    let mut below = |count: usize| {
        seed = seed
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (seed >> 33) as usize % count
    };
    let mut reused = 0;
    for ((target, _, _, bytes), is_listing) in
        cases().flat_map(|case| [(case.clone(), false), (case, true)])
    {
        Stencils::with(target, is_listing, |stencils| {
            let (mut code, mut newest) = (
                [&bytes[..], &[0x78, 0x56, 0x34, 0x12].repeat(4)].concat(),
                0,
            );
            for _ in 0..300 {
                let (before, bit) = (code.clone(), below(8 * bytes.len()));
                code[bit / 8] ^= 1 << (bit % 8);
                let (found, mut ours, mut theirs) = (stencils.find(&code), Vec::new(), Vec::new());
                let Some(found) = found.filter(|found| stencils.write(found.id, &code, &mut ours))
                else {
                    code = before;
                    continue;
                };
                let instruction = target.decode(&code).unwrap();
                assert!(
                    stencils.printer().write(&instruction, &mut theirs),
                    "{instruction}"
                );
                assert_eq!(String::from_utf8(ours), String::from_utf8(theirs));
                assert_eq!(usize::from(found.size), instruction.bytes().len());
                (reused, newest) = (
                    reused + usize::from(found.id <= newest),
                    newest.max(found.id),
                );
            }
        });
    }
    assert!(reused > 10_000, "{reused}");
}

#[test]
fn cut_and_spliced_lines_do_not_panic() {
    let cases: Vec<_> = cases().collect();
    for (pair, (target, written, ..)) in cases.iter().zip(cases.iter().skip(1)) {
        for cut in (written.find(' ').unwrap()..written.len()).step_by(2) {
            let _ = target.assemble(&written[..cut]);
            let _ = target.assemble(&format!("{}é{}", &written[..cut], &written[cut..]));
            let _ = target.assemble(&format!(
                "{}{}",
                &written[..cut],
                &pair.1[cut.min(pair.1.len())..]
            ));
        }
    }
}

#[test]
fn a_refusal_gives_the_rule() {
    for (name, line, rule) in [
        ("gfx900", "v_add_f32 v0, s0, s1", "constant bus"),
        ("gfx1030", "v_fma_f32 v0, s0, s1, s2", "constant bus"),
        ("gfx900", "v_fma_f32 v0, v1, v2, 1.5", "takes no literal"),
        ("gfx1030", "s_add_u32 s0, 100, 200", "only one literal"),
        ("gfx900", "s_mov_b64 s[1:2], 0", "multiple of 2"),
        (
            "gfx90a",
            "v_add_f64 v[1:2], v[2:3], v[4:5]",
            "even register",
        ),
        (
            "gfx1030",
            "global_load_dword v0, v[0:1], off offset:2048",
            "from -2048 to 2047",
        ),
        (
            "gfx1100",
            "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v2, v3",
            "even and the other odd",
        ),
        (
            "gfx1100",
            "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v3, v5",
            "same register bank",
        ),
        (
            "gfx900",
            "v_mfma_f32_4x4x1f32 a[0:3], v0, v1, a[0:3]",
            "it exists on gfx908, gfx90a",
        ),
        ("gfx900", "v_ad_f32 v0, v1, v2", "did you mean `v_add_f32`"),
        ("gfx1030", "v_cmp_eq_f32_e32 vcc, v0, v1", "wave size is 32"),
        ("gfx900", "s_waitcnt vmcnt(64)", "from 0 to 63"),
        (
            "gfx1201",
            "v_fma_f32 v0, v1, v2, v3 hidden1:0x2000000",
            "uses some of these bits",
        ),
    ] {
        let error = target(name).assemble(line).unwrap_err().to_string();
        assert!(error.contains(rule), "{error}");
    }
}

#[test]
fn registers_have_roles_and_widths() {
    let uses = |line| {
        let target = target("gfx90a");
        let uses = target
            .decode(target.assemble(line).unwrap().bytes())
            .unwrap()
            .registers();
        uses.into_iter()
            .map(
                |RegisterUse {
                     file,
                     index,
                     count,
                     role,
                 }| (file, index, count, role),
            )
            .collect::<Vec<_>>()
    };
    let (vector, scalar) = (File::Vector, File::Scalar);
    assert_eq!(
        uses("v_fmac_f64 v[2:3], s[4:5], v[6:7]"),
        [
            (vector, 2, 2, Role::Updated),
            (scalar, 4, 2, Role::Read),
            (vector, 6, 2, Role::Read)
        ]
    );
    assert_eq!(
        uses("buffer_load_dwordx3 a[2:4], off, s[8:11], 0"),
        [
            (File::Accumulation, 2, 3, Role::Written),
            (scalar, 8, 4, Role::Read)
        ]
    );
}

#[test]
fn a_target_has_only_the_settings_of_its_processor() {
    assert_eq!(
        target("amdgcn-amd-amdhsa--GFX90A:xnack-:sramecc+").to_string(),
        "gfx90a:sramecc+:xnack-"
    );
    assert_eq!(target("gfx1100:wavefrontsize64+").wave_size(), 64);
    for name in [
        "gfx1030:xnack+",
        "gfx900:wavefrontsize64-",
        "gfx900:xnack",
        "gfx999",
    ] {
        assert!(name.parse::<Target>().is_err(), "{name}");
    }
}
