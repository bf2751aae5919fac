//! Reading, writing and patching, against files that NVIDIA's tools made.

use std::collections::BTreeMap;

use gpuasm_fatbin::{
    Arch, Attributes, Compression, Container, FatbinWriter, Format, Kind, Machine, host_object,
};

const PLAIN: &[u8] = include_bytes!("fixtures/plain.fatbin");
const LZ4: &[u8] = include_bytes!("fixtures/lz4.fatbin");
const ZSTD: &[u8] = include_bytes!("fixtures/zstd.fatbin");
const CONCAT: &[u8] = include_bytes!("fixtures/concat.fatbin");
const FATBINS: [&[u8]; 4] = [PLAIN, LZ4, ZSTD, CONCAT];
const PTX: &[u8] = include_bytes!("fixtures/sm_80.ptx");
const CUBINS: [(&str, &[u8]); 3] = [
    ("sm_80", include_bytes!("fixtures/sm_80.cubin")),
    ("sm_90a", include_bytes!("fixtures/sm_90a.cubin")),
    ("sm_100f", include_bytes!("fixtures/sm_100f.cubin")),
];

fn arch(name: &str) -> Arch {
    name.parse().unwrap()
}

fn contents(file: &[u8], kind: Kind) -> Vec<(String, Vec<u8>)> {
    let mut found = Vec::new();
    for entry in Container::parse(file).unwrap().entries() {
        let unpacked = entry.unpack().unwrap();
        for image in entry
            .images
            .iter()
            .filter(|image| image.attributes.kind == kind)
        {
            found.push((
                image.attributes.arch.to_string(),
                unpacked.content(image).unwrap().to_vec(),
            ));
        }
    }
    found
}

fn cubins() -> Vec<(String, Vec<u8>)> {
    CUBINS
        .map(|(arch, bytes)| (arch.to_owned(), bytes.to_vec()))
        .into()
}

/// The sm_90a cubin with a section made longer by bytes that do not compress.
fn grown_cubin(extra: usize) -> Vec<u8> {
    let mut elf = gpuasm_elf::Elf::parse(CUBINS[1].1).unwrap();
    let (index, section) = elf.section_named(".text.saxpy").unwrap();
    let mut state = 1_u64;
    let noise = std::iter::repeat_with(|| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        (state >> 56) as u8
    });
    let data: Vec<u8> = section
        .bytes()
        .iter()
        .copied()
        .chain(noise.take(extra))
        .collect();
    elf.sections[index].data = Some(data.into());
    elf.reflow().unwrap();
    elf.to_bytes().unwrap()
}

/// Replaces the second cubin, and checks that the file then holds it and all else as before.
fn patch(file: &[u8], extra: usize) -> Vec<u8> {
    let cubin = grown_cubin(extra);
    let container = Container::parse(file).unwrap();
    let patched = container
        .replace_cubins(&BTreeMap::from([(2, cubin.clone())]))
        .unwrap()
        .into_bytes();
    let mut expected = contents(file, Kind::Cubin);
    expected[1].1 = cubin;
    assert!(contents(&patched, Kind::Cubin) == expected);
    assert_eq!(contents(&patched, Kind::Ptx), contents(file, Kind::Ptx));
    patched
}

#[test]
fn every_storage_gives_back_the_files_that_went_in() {
    for fatbin in FATBINS {
        let found = contents(fatbin, Kind::Cubin);
        assert_eq!(found.len(), CUBINS.len());
        assert!(cubins().iter().all(|cubin| found.contains(cubin)));
        assert_eq!(
            contents(fatbin, Kind::Ptx),
            [("sm_80".to_owned(), PTX.to_vec())]
        );
    }
}

#[test]
fn a_new_fatbin_is_what_fatbinary_makes() {
    let mut writer = FatbinWriter::default();
    for (name, cubin) in CUBINS {
        let attributes = Attributes::for_cubin(arch(name), cubin).unwrap();
        writer.add(&attributes, cubin, Compression::None).unwrap();
    }
    writer
        .add(
            &Attributes::for_ptx(arch("sm_80"), (9, 5)),
            PTX,
            Compression::None,
        )
        .unwrap();
    assert!(writer.finish() == PLAIN);
}

#[test]
fn identifiers_and_options_survive_writing() {
    let container = Container::parse(ZSTD).unwrap();
    let ptx = &container.images().last().unwrap().attributes;
    assert_eq!(ptx.identifier, b"saxpy.cu");
    assert_eq!(ptx.extension.as_deref(), Some(&b"-O2"[..]));
    for compression in [Compression::Zlib, Compression::Lz4, Compression::Zstd] {
        let mut writer = FatbinWriter::default();
        writer.add(ptx, PTX, compression).unwrap();
        let written = writer.finish();
        assert_eq!(
            &Container::parse(&written)
                .unwrap()
                .images()
                .next()
                .unwrap()
                .attributes,
            ptx
        );
        assert_eq!(contents(&written, Kind::Ptx)[0].1, PTX);
    }
}

#[test]
fn a_fatbin_file_grows_as_needed() {
    for fatbin in FATBINS {
        assert!(patch(&[fatbin, PLAIN].concat(), 4096).ends_with(PLAIN));
    }
}

#[test]
fn compression_keeps_grown_code_in_its_place() {
    let object = host_object(PLAIN, "kernels", Machine::Aarch64).unwrap();
    let range = Container::parse(&object).unwrap().fatbins[0].range.clone();
    for extra in [0, 128, 4096] {
        let patched = patch(&object, extra);
        assert_eq!(patched[..range.start], object[..range.start]);
        assert_eq!(patched[range.end..], object[range.end..]);
    }
}

/// A COFF object for x86-64 with one section.
fn coff_object(section: &[u8]) -> Vec<u8> {
    let size = (section.len() as u32).to_le_bytes();
    let header = [&[0x64, 0x86, 1, 0][..], &[0; 16]].concat();
    [
        &header[..],
        b".nv_fatb",
        &[0; 8],
        &size,
        &[60, 0, 0, 0],
        &[0; 12],
        &[0x40, 0, 0, 0x40],
        section,
    ]
    .concat()
}

#[test]
fn windows_files_are_read_and_patched_in_place_only() {
    let object = coff_object(&[LZ4, &[0; 24], PLAIN].concat());
    let container = Container::parse(&object).unwrap();
    assert_eq!((container.format, container.fatbins.len()), (Format::Pe, 2));
    assert_eq!(patch(&coff_object(PLAIN), 128).len(), 60 + PLAIN.len());
    let error = container.replace_cubins(&BTreeMap::from([(2, grown_cubin(1 << 16))]));
    assert!(error.unwrap_err().to_string().contains("only in ELF files"));
}

#[test]
fn the_members_of_a_group_cannot_each_claim_its_whole_header() {
    let container = Container::parse(CONCAT).unwrap();
    let group = container.entries().find(|entry| entry.is_group()).unwrap();
    // It is the last entry of the file.
    let start = CONCAT.len() - group.bytes().len();
    let entry = &CONCAT[start..];
    let word = |at: usize| u32::from_le_bytes(entry[at..at + 4].try_into().unwrap());
    let (header_size, member) = (word(4), word(20) + 8);
    let identifier = [0, header_size - member - 1].map(u32::to_le_bytes);
    let mut damaged = CONCAT.to_vec();
    damaged[start + member as usize + 32..][..8].copy_from_slice(identifier.as_flattened());
    let error = Container::parse(&damaged).err().unwrap().to_string();
    assert!(error.contains("points outside itself"), "{error}");
}

#[test]
fn an_edit_fits_where_nvidia_has_used_lz4() {
    // The section of a COFF object cannot grow.
    assert_eq!(patch(&coff_object(LZ4), 64).len(), 60 + LZ4.len());
}

#[test]
fn fatbins_among_other_data_are_found_and_patched_in_place_only() {
    let mut object = coff_object(&[b"odd", &ZSTD[..12], PLAIN, b"between", LZ4].concat());
    object[20..28].copy_from_slice(b".rdata\0\0");
    assert!(contents(&object, Kind::Cubin) == [cubins(), cubins()].concat());
    assert_eq!(patch(&object, 128).len(), object.len());
    let too_long = BTreeMap::from([(2, grown_cubin(1 << 16))]);
    let error = Container::parse(&object).unwrap().replace_cubins(&too_long);
    assert!(error.unwrap_err().to_string().contains("other data"));
}

#[test]
fn another_version_is_refused() {
    let mut other = ZSTD.to_vec();
    other[4] = 11;
    let error = Container::parse(&other).unwrap_err().to_string();
    assert!(error.contains("unknown version 11"), "{error}");
}

#[test]
fn truncation_is_named() {
    for length in 4..ZSTD.len() {
        let error = Container::parse(&ZSTD[..length]).unwrap_err().to_string();
        assert!(error.contains("truncated"), "{error}");
    }
}

#[test]
fn no_damaged_byte_causes_a_panic() {
    let replacement = BTreeMap::from([(1, CUBINS[0].1.to_vec())]);
    let mut refused = 0;
    for fatbin in [LZ4, CONCAT] {
        let container = Container::parse(fatbin).unwrap();
        let starts = container
            .entries()
            .map(|entry| entry.bytes().as_ptr().addr() - fatbin.as_ptr().addr());
        for at in starts.chain([0]).flat_map(|start| start..start + 200) {
            let mut damaged = fatbin.to_vec();
            damaged[at] ^= 0xc1;
            let result = Container::parse(&damaged).and_then(|container| {
                for entry in container.entries() {
                    let unpacked = entry.unpack()?;
                    entry
                        .images
                        .iter()
                        .try_for_each(|image| unpacked.content(image).map(drop))?;
                }
                container
                    .replace_cubins(&replacement)
                    .map(|patched| patched.into_bytes())
            });
            refused += usize::from(result.is_err());
        }
    }
    assert!(refused > 100);
}

#[test]
fn targets_know_their_gpus() {
    assert!(arch("SM_80").cubin_runs_on(86) && !arch("sm_86").cubin_runs_on(80));
    assert!(!arch("sm_86").cubin_runs_on(90) && arch("sm_86").ptx_runs_on(90));
    assert!(arch("sm_100f").cubin_runs_on(103) && !arch("sm_100a").cubin_runs_on(103));
    assert!("sm_".parse::<Arch>().is_err() && "sm_90x".parse::<Arch>().is_err());
}

/// Links programs with the C compiler that Rust itself links with, and runs them.
#[cfg(target_os = "linux")]
mod linked {
    use std::fs;
    use std::process::Command;

    use super::*;

    const PRINT_BOTH: &str = r#"
        #include <stdio.h>
        extern const void *const first, *const second;
        char zeros[1 << 18];
        static void print(const unsigned long long *fatbin) { fwrite(fatbin, 1, 16 + fatbin[1], stdout); }
        int main(void) { print(first); print(second); return zeros[9]; }"#;

    /// Builds `file`, patches it twice, and checks each time that the program sees the new cubin.
    fn check(build: &str, file: &str, run: &str) {
        let folder = tempfile::tempdir().unwrap();
        let shell = |script: &str| {
            let output = Command::new("sh")
                .args(["-ec", script])
                .current_dir(&folder)
                .output()
                .unwrap();
            assert!(
                output.status.success(),
                "{script}: {}",
                String::from_utf8_lossy(&output.stderr)
            );
            output.stdout
        };
        let write = |name: &str, bytes: &[u8]| fs::write(folder.path().join(name), bytes).unwrap();
        write("main.c", PRINT_BOTH.as_bytes());
        write(
            "first.o",
            &host_object(ZSTD, "first", Machine::default()).unwrap(),
        );
        write(
            "second.o",
            &host_object(LZ4, "second", Machine::default()).unwrap(),
        );
        shell(build);
        assert!(shell(run) == [ZSTD, LZ4].concat());
        for extra in [8192, 128, 16384] {
            let patched = patch(&fs::read(folder.path().join(file)).unwrap(), extra);
            write(file, &patched);
            assert!(contents(&shell(run), Kind::Cubin) == contents(&patched, Kind::Cubin));
        }
    }

    #[test]
    fn a_position_independent_program() {
        check(
            "cc -fPIE -pie main.c first.o second.o -o main",
            "main",
            "./main",
        );
    }

    #[test]
    fn a_program_at_a_fixed_address() {
        check(
            "cc -no-pie main.c first.o second.o -o main",
            "main",
            "./main",
        );
    }

    #[test]
    fn a_shared_library() {
        let build = "cc -shared first.o second.o -o libboth.so; cc main.c ./libboth.so -o main";
        check(build, "libboth.so", "./main");
    }

    #[test]
    fn an_object_with_two_fatbins() {
        let build = "cc -c main.c; ld -r first.o second.o -o both.o";
        check(build, "both.o", "cc main.o both.o -o main; ./main");
    }

    #[test]
    fn a_static_archive() {
        let build = "cc -c main.c; ar rcs libboth.a first.o second.o";
        check(build, "libboth.a", "cc main.o libboth.a -o main; ./main");
    }
}
