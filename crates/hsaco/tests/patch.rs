//! Replacing functions in clang's code objects, and code objects in bundles.

mod common;

use std::collections::BTreeMap;

use common::{lines_of, load, section};
use gpuasm_hsaco::{AssembleOptions, Assembled, CodeObject, bundle};
use gpuasm_syntax::Sources;

const LOADABLE: &[u8] = include_bytes!("fixtures/kernels.gfx1201.co");
const RELOCATABLE: &[u8] = include_bytes!("fixtures/kernels.gfx700.o");
/// `LOADABLE` after llvm-strip, in which a helper has no symbol.
const STRIPPED: &[u8] = include_bytes!("fixtures/stripped.gfx1201.co");
const BUNDLE: &[u8] = include_bytes!("fixtures/kernels.hipfb");

fn patch_with(bytes: &[u8], text: &str, options: &AssembleOptions) -> Result<Assembled, String> {
    let sources = Sources::new();
    let text = sources.add("patch.s", text.as_bytes()).unwrap();
    let patched = CodeObject::parse(bytes)
        .unwrap()
        .patch(&sources, text, options);
    patched.map_err(|error| error.to_string())
}

fn patch(bytes: &[u8], text: &str) -> Vec<u8> {
    let patched = patch_with(bytes, text, &AssembleOptions::default());
    patched.unwrap_or_else(|error| panic!("{error}")).bytes
}

fn source_of(bytes: &[u8], names: &[&[u8]]) -> String {
    let mut text = Vec::new();
    CodeObject::parse(bytes)
        .unwrap()
        .write_source(names, &mut text)
        .unwrap();
    String::from_utf8(text).unwrap()
}

fn longer(text: &str, name: &[u8]) -> String {
    let label = format!("\n{}:\n", name.escape_ascii());
    assert!(text.contains(&label));
    text.replace(&label, &format!("{label}.rept 1100\n  s_sleep 1\n.endr\n"))
}

#[test]
fn a_patch_gives_what_the_same_edit_of_the_whole_source_gives() {
    for bytes in [LOADABLE, RELOCATABLE] {
        let object = CodeObject::parse(bytes).unwrap();
        let (whole, names) = (source_of(bytes, &[]), object.function_names().unwrap());
        assert!(patch(bytes, &source_of(bytes, &names)) == bytes);
        for name in names {
            let own = source_of(bytes, &[name]);
            let grown = patch(bytes, &longer(&own, name));
            assert!(grown == load(&longer(&whole, name)), "{own}");
            // The source still fits the file in which all else has moved.
            assert!(
                section(&patch(&grown, &own), ".text").1.len() == section(bytes, ".text").1.len(),
                "{own}"
            );
            assert!(patch(&grown, &longer(&own, name)) == grown, "{own}");
        }
    }
}

#[test]
fn a_stripped_file_can_grow() {
    let (whole, own) = (source_of(STRIPPED, &[]), source_of(STRIPPED, &[b"calls"]));
    assert!(patch(STRIPPED, &own) == STRIPPED);
    assert!(patch(STRIPPED, &longer(&own, b"calls")) == load(&longer(&whole, b"calls")));
}

#[test]
fn the_metadata_follows_a_changed_descriptor() {
    let own = source_of(LOADABLE, &[b"saxpy"]);
    let own = own.replace(
        ".amdhsa_next_free_vgpr ",
        ".amdhsa_group_segment_fixed_size 512\n.amdhsa_next_free_vgpr 33 + 0 * ",
    );
    let info = CodeObject::parse(&patch(LOADABLE, &own))
        .unwrap()
        .info()
        .unwrap();
    let saxpy = info
        .kernels
        .iter()
        .find(|kernel| kernel.name == "saxpy")
        .unwrap();
    assert_eq!((saxpy.vgprs, saxpy.shared_memory), (33, 512));
}

#[test]
fn a_short_kernel_brings_its_data_and_gets_its_waits() {
    let text = ".rodata\n.p2align 2\ntable: .long 0x12345678
        .kernel saxpy\n.param ptr out\n.ureg64 at\n.ureg value
        s_getpc_b64 at\ns_add_u32 at.lo, at.lo, table@rel32@lo+4\ns_addc_u32 at.hi, at.hi, table@rel32@hi+12
        s_load_b32 value, at, 0\ns_mov_b32 m0, value\ns_endpgm\n.end";
    let check = AssembleOptions {
        check: true,
        ..AssembleOptions::default()
    };
    let reports = patch_with(LOADABLE, text, &check).unwrap().take_reports();
    assert!(
        reports[0].message.contains("other parameters"),
        "{reports:?}"
    );
    assert_eq!(
        (reports.len(), reports[1].location.as_ref().unwrap().line),
        (2, 12)
    );

    let patched = patch_with(
        LOADABLE,
        text,
        &AssembleOptions {
            insert_waits: true,
            ..check
        },
    )
    .unwrap();
    assert!(patched.hazards.is_empty());
    let lines = lines_of(&patched.bytes, "saxpy");
    assert!(lines.contains(&"s_wait_kmcnt 0x0".to_owned()), "{lines:#?}");
    let (address, data) = section(&patched.bytes, ".rodata");
    let table = data
        .windows(4)
        .position(|word| word == 0x1234_5678u32.to_le_bytes());
    let label = format!("_{:x}@rel32@lo", address + table.unwrap() as u64);
    assert!(lines.iter().any(|line| line.contains(&label)), "{lines:#?}");
}

#[test]
fn what_cannot_be_patched_is_refused() {
    for (text, message) in [
        ("other:\ns_endpgm", "none of the functions"),
        ("saxpy:\ns_branch nowhere", "`nowhere` is not defined"),
        (
            ".kernel other\ns_endpgm\n.end",
            "no descriptor of this name",
        ),
        (".target gfx942\nsaxpy:\ns_endpgm", "not the target gfx1201"),
    ] {
        let error = patch_with(LOADABLE, text, &AssembleOptions::default())
            .err()
            .unwrap();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_compressed_bundle_grows_between_its_neighbours() {
    let mut padded = BUNDLE.to_vec();
    padded.resize(BUNDLE.len().next_multiple_of(4096), 0);
    let file = [&padded[..], &padded, BUNDLE].concat();
    let bundles = bundle::find(&file).unwrap();
    let noise = (0..4000u32).map(|index| {
        format!(
            ".long {}\n",
            index.wrapping_mul(index).wrapping_mul(2654435761)
        )
    });
    let large = patch(
        LOADABLE,
        &format!("saxpy:\ns_endpgm\n{}", noise.collect::<String>()),
    );
    for (object, fits) in [(patch(LOADABLE, "saxpy:\ns_endpgm"), true), (large, false)] {
        let repacked = bundles[1]
            .with_code_objects(BTreeMap::from([(0, object.clone())]))
            .unwrap();
        let new = bundle::replace(&file, &bundles, &BTreeMap::from([(1, repacked)]))
            .unwrap()
            .into_bytes();
        assert_eq!(new.len() == file.len(), fits);
        let objects = bundle::find(&new)
            .unwrap()
            .into_iter()
            .map(|bundle| bundle.unpack().unwrap().code_object(0).unwrap().to_vec());
        assert!(objects.eq([LOADABLE.to_vec(), object, LOADABLE.to_vec()]));
    }
}
