//! Files keep their layout through reading, writing and resizing.

use gpuasm_elf::{Class, Elf, Error, Header, Relocation, Section, Segment, Stray, Symbol, consts};
use object::{Object, ObjectSection, ObjectSymbol};

fn section(name: &'static str, kind: u32, align: u64, data: &[u8]) -> Section<'static> {
    Section {
        name: name.as_bytes().into(),
        kind,
        align,
        data: Some(data.to_vec().into()),
        ..Section::default()
    }
}

/// A file with two sections on the same bytes, a segment, stray bytes and trailing zeros.
fn sample(class: Class) -> Elf<'static> {
    let mut symbols = Vec::new();
    let main = Symbol {
        name_offset: 1,
        kind: consts::STT_FUNC,
        section: 4,
        value: 8,
        size: 24,
        ..Symbol::default()
    };
    for symbol in [Symbol::default(), main] {
        symbol.write(class, &mut symbols).unwrap();
    }
    let mut file = Elf {
        header: Header {
            names_section: 1,
            ..Header::new(class, consts::ET_EXEC, 190)
        },
        sections: vec![
            Section::default(),
            section(".shstrtab", consts::SHT_STRTAB, 1, b""),
            section(".strtab", consts::SHT_STRTAB, 1, b"\0main\0"),
            Section {
                link: 2,
                ..section(".symtab", consts::SHT_SYMTAB, 8, &symbols)
            },
            section(".text", consts::SHT_PROGBITS, 128, &[7; 32]),
            section(".data", consts::SHT_PROGBITS, 16, b"data"),
            section(".twin", consts::SHT_PROGBITS, 16, b"data"),
        ],
        segments: vec![Segment::default()],
        ..Elf::default()
    };
    file.name_sections();
    file.lay_out().unwrap();
    let stray = file.sections[6].offset;
    file.sections[6].offset = file.sections[5].offset;
    file.strays.push(Stray {
        offset: stray,
        data: b"xy"[..].into(),
    });
    file.segments[0] = Segment {
        offset: file.sections[4].offset,
        file_size: 36,
        memory_size: 40,
        ..Segment::default()
    };
    file.size += 3;
    file
}

#[test]
fn written_files_read_back_and_satisfy_another_reader() {
    for class in [Class::Elf32, Class::Elf64] {
        let file = sample(class);
        let bytes = file.to_bytes().unwrap();
        assert_eq!(Elf::parse(&bytes).unwrap(), file);
        assert_eq!(file.symbols(&file.sections[3]).unwrap()[1].name, b"main");
        let other = object::File::parse(&*bytes).unwrap();
        assert_eq!(
            other.section_by_name(".twin").unwrap().data().unwrap(),
            b"data"
        );
        let main = other.symbol_by_name("main").unwrap();
        assert_eq!((main.address(), main.size()), (8, 24));
    }
}

#[test]
fn reflow_keeps_twins_strays_and_segments() {
    let mut file = sample(Class::Elf64);
    file.sections[4].data = Some(vec![9; 200].into());
    assert!(file.to_bytes().is_err());
    file.reflow().unwrap();
    let bytes = file.to_bytes().unwrap();
    let file = Elf::parse(&bytes).unwrap();
    assert_eq!(file.sections[5].offset, file.sections[4].offset + 208);
    assert_eq!(file.sections[6].offset, file.sections[5].offset);
    assert_eq!(
        (file.segments[0].file_size, file.segments[0].memory_size),
        (212, 216)
    );
    assert_eq!(&*file.strays[0].data, b"xy");
    assert_eq!(file.size, file.content_end() + 3);
}

#[test]
fn overlapping_sections_must_agree() {
    let mut file = sample(Class::Elf64);
    file.sections[6].data = Some(b"date"[..].into());
    assert!(
        file.to_bytes()
            .unwrap_err()
            .to_string()
            .starts_with(".data and .twin overlap")
    );
}

#[test]
fn relocations_read_back() {
    for class in [Class::Elf32, Class::Elf64] {
        for (kind, addend) in [(consts::SHT_REL, None), (consts::SHT_RELA, Some(-4))] {
            let relocation = Relocation {
                offset: 16,
                kind: 2,
                symbol: 1,
                addend,
            };
            let mut bytes = Vec::new();
            relocation.write(class, &mut bytes).unwrap();
            assert_eq!(
                sample(class)
                    .relocations(&section("", kind, 8, &bytes))
                    .unwrap(),
                [relocation]
            );
        }
    }
}

#[test]
fn damaged_files_are_refused_or_kept() {
    let bytes = sample(Class::Elf64).to_bytes().unwrap();
    for size in 4..bytes.len() - 3 {
        assert!(matches!(
            Elf::parse(&bytes[..size]),
            Err(Error::Truncated { .. })
        ));
    }
    for index in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[index] ^= 0x81;
        if let Ok(file) = Elf::parse(&damaged) {
            assert_eq!(file.to_bytes().unwrap(), damaged, "byte {index}");
        }
    }
}

#[test]
fn numbers_that_would_not_be_written_back_are_refused() {
    const NAMES_INDEX: usize = 62;
    for index in [consts::SHN_XINDEX, consts::SHN_LORESERVE] {
        let mut bytes = sample(Class::Elf64).to_bytes().unwrap();
        bytes[NAMES_INDEX..][..2].copy_from_slice(&index.to_le_bytes());
        let message = Elf::parse(&bytes).unwrap_err().to_string();
        assert!(message.contains("header is damaged"), "{message}");
    }
}

#[test]
fn a_section_with_a_size_but_no_type_is_damage() {
    let mut file = sample(Class::Elf64);
    assert_eq!(file.damage(), None);
    (file.sections[1].kind, file.sections[1].size) = (consts::SHT_NULL, 8);
    assert!(
        file.damage()
            .unwrap()
            .contains("section 1 has a size but no type")
    );
}

#[test]
fn parts_that_overlap_many_times_over_are_damage() {
    let mut file = sample(Class::Elf64);
    let whole = Section {
        size: file.size,
        ..section("", consts::SHT_PROGBITS, 1, b"")
    };
    file.sections.extend(vec![whole; 20]);
    assert!(file.damage().unwrap().contains("its sections claim"));

    let mut file = sample(Class::Elf64);
    file.sections[2].data = Some([&[b'x'; 1000][..], b"\0"].concat().into());
    file.sections[3].data = Some(vec![0; 24 * 1000].into());
    let error = file.symbols(&file.sections[3]).unwrap_err();
    assert!(error.to_string().contains("its names overlap"));
}

#[test]
fn tables_that_no_linker_writes_are_irregular() {
    let changed = |change: fn(&mut Elf)| {
        let mut file = sample(Class::Elf64);
        change(&mut file);
        file.irregularity().unwrap_or_default()
    };
    assert_eq!(changed(|_| {}), "");
    assert!(changed(|file| file.sections.clear()).contains("names of the sections"));
    assert!(changed(|file| file.sections[0].flags = 4).contains("section 0"));
    assert!(changed(|file| file.sections[2].data = None).contains("end with a zero"));
    assert!(changed(|file| file.sections[3].link = 4).contains("no string table"));
    assert!(changed(|file| file.sections[5].kind = consts::SHT_SYMTAB).contains("second"));
}
