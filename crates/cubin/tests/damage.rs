//! Whatever is wrong with the tables of a cubin, its source rebuilds it or it is refused.

mod common;

use std::fmt::Debug;
use std::ops::Range;

use common::*;
use fastrand::Rng;
use gpuasm_cubin::Cubin;
use gpuasm_elf::{Elf, consts, cuda};

fn source(bytes: &[u8]) -> Result<String, String> {
    let mut text = Vec::new();
    let written = Cubin::parse(bytes).and_then(|cubin| cubin.write_source(&[], &mut text));
    written.map_err(|error| error.to_string())?;
    Ok(String::from_utf8(text).unwrap())
}

/// Whether the file has a source, which must then give the same bytes.
fn is_rebuilt(bytes: &[u8], case: impl Debug) -> bool {
    let Ok(text) = source(bytes) else {
        return false;
    };
    let is_same = try_asm(&text).map(|(again, _)| again == bytes);
    assert_eq!(is_same, Ok(true), "{case:?}");
    true
}

fn changed(name: &str, change: impl FnOnce(&mut Elf)) -> Vec<u8> {
    let bytes = fixture(name);
    let mut elf = Elf::parse_with(&bytes, cuda::is_nobits).unwrap();
    change(&mut elf);
    elf.reflow().unwrap();
    elf.to_bytes().unwrap()
}

/// The section table, and each section of symbols, strings, relocations or attributes, with the size
/// of its entries.
fn tables(bytes: &[u8]) -> Vec<(Range<usize>, usize)> {
    let elf = Elf::parse_with(bytes, cuda::is_nobits).unwrap();
    let range = |offset: u64, size: u64| offset as usize..(offset + size) as usize;
    let headers = range(elf.header.section_table, elf.section_table_size());
    let mut tables = vec![(headers, 64); 4];
    for section in &elf.sections {
        if section.kind != consts::SHT_PROGBITS && section.file_size() >= 4 {
            let entry = section.entry_size.max(4) as usize;
            tables.push((range(section.offset, section.size), entry));
        }
    }
    tables
}

/// Changes one byte or word of one entry, often to what another entry has there.
fn damage(bytes: &mut [u8], (table, entry): &(Range<usize>, usize), random: &mut Rng) {
    let width = [1, 4][random.usize(..2)];
    let field = random.usize(..entry / width) * width;
    let mut place = || table.start + random.usize(..table.len() / entry) * entry + field;
    let (to, from) = (place(), place());
    let value = match random.u8(..6) {
        0 => 0,
        1 => u32::MAX,
        2 => random.u32(..24),
        3 => random.u32(..),
        _ => return bytes.copy_within(from..from + width, to),
    };
    bytes[to..to + width].copy_from_slice(&value.to_le_bytes()[..width]);
}

#[test]
fn damaged_tables_are_rebuilt_or_refused() {
    let (mut random, mut rebuilt) = (Rng::with_seed(1), 0);
    for name in FIXTURES {
        let (sound, tables) = (fixture(name), tables(&fixture(name)));
        for round in 0..50 {
            let mut bytes = sound.clone();
            for _ in 0..random.usize(1..8) {
                damage(
                    &mut bytes,
                    &tables[random.usize(..tables.len())],
                    &mut random,
                );
            }
            rebuilt += usize::from(is_rebuilt(&bytes, (name, round)));
        }
    }
    assert!(rebuilt > 150, "{rebuilt}");
}

#[test]
fn a_section_in_the_role_of_another_is_rebuilt_or_refused() {
    const HEADER: usize = 64;
    // The name, the type, both, the offset and size, the links, and all.
    let fields = [0..4, 4..8, 0..8, 24..40, 40..48, 0..HEADER];
    let sound = fixture("addresses-rdc.sm_35");
    let elf = Elf::parse_with(&sound, cuda::is_nobits).unwrap();
    let headers = (elf.header.section_table as usize..).step_by(HEADER);
    let headers = Vec::from_iter(headers.take(elf.sections.len()));
    let mut rebuilt = 0;
    for (to, from) in headers
        .iter()
        .flat_map(|&to| headers.iter().map(move |&from| (to, from)))
    {
        for field in fields.clone() {
            let mut bytes = sound.clone();
            bytes.copy_within(from + field.start..from + field.end, to + field.start);
            rebuilt += usize::from(is_rebuilt(&bytes, (to, from, field)));
        }
    }
    assert!(rebuilt > 500, "{rebuilt}");
}

#[test]
fn an_irregular_file_is_refused_only_if_it_would_be_lost() {
    let harmless = changed("addresses.sm_80", |elf| elf.sections[0].flags = 1);
    assert!(asm(&source(&harmless).unwrap()) == harmless);

    let lost = changed("addresses.sm_80", |elf| {
        let (index, _) = elf.section_named(".nv.info").unwrap();
        // A register count that has a symbol and no value.
        elf.sections[index].data = Some([4, 0x2f, 4, 0, 1, 0, 0, 0][..].into());
    });
    let error = source(&lost).unwrap_err();
    assert!(error.contains("malformed attribute 0x2f"), "{error}");
    let cubin = Cubin::parse(&lost).unwrap();
    cubin.write_listing(&[], &mut Vec::new()).unwrap();
}

#[test]
fn launch_attributes_that_their_directives_refuse_come_back() {
    for attribute in ["reqntid, 0, 0, 0", "cta_per_cluster, 2, 1, 1"] {
        let bytes = asm(&format!(
            ".target sm_80\n.kernel k\n.attribute {attribute}\nEXIT ;\n.end"
        ));
        assert!(asm(&dis(&bytes)) == bytes, "{attribute}");
    }
}

#[test]
fn the_output_limit_holds_for_any_layout() {
    let text = dis(&fixture("addresses.sm_80"));
    let huge = text.replace(", section_table=", ", size=0x7fffffff, section_table=");
    assert_refused(&huge, "limit of 1 GiB");
}
