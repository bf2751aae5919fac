//! Placing the sections of a loadable file, and describing them in segments.

use gpuasm_elf::consts::{self, PF_R, PF_W, PF_X};
use gpuasm_elf::{Elf, Section, Segment};

const PAGE: u64 = 0x1000;

/// The permissions of a section in memory, or `None` if it is not loaded.
fn permissions(section: &Section) -> Option<u32> {
    let flag = |flag: u32, permission| {
        if section.flags & u64::from(flag) != 0 {
            permission
        } else {
            0
        }
    };
    Some(
        flag(consts::SHF_ALLOC, PF_R)
            | flag(consts::SHF_WRITE, PF_W)
            | flag(consts::SHF_EXECINSTR, PF_X),
    )
    .filter(|all| all & PF_R != 0)
}

/// Where a section comes in a loadable file: read-only data, code, writable data, and the rest.
pub fn rank(section: &Section) -> impl Ord + use<> {
    let is_table = super::tables::is_generated(section);
    (
        permissions(section).unwrap_or(u32::MAX),
        section.data.is_none(),
        section.kind != consts::SHT_NOTE,
        !is_table,
    )
}

fn covering(kind: u32, section: &Section) -> Segment {
    Segment {
        kind,
        flags: permissions(section).unwrap_or(0),
        offset: section.offset,
        address: section.address,
        physical_address: section.address,
        file_size: section.file_size(),
        memory_size: section.size,
        align: section.align.max(1),
    }
}

/// Gives every section an offset and an address, whatever the order of their headers.
pub fn place(elf: &mut Elf) {
    let mut order: Vec<_> = (1..elf.sections.len()).collect();
    order.sort_by_key(|&index| rank(&elf.sections[index]));
    let own_segment = |section: &Section| match section.kind {
        consts::SHT_DYNAMIC => Some(consts::PT_DYNAMIC),
        consts::SHT_NOTE => permissions(section).map(|_| consts::PT_NOTE),
        _ => None,
    };
    // The headers are loaded with the read-only data.
    let mut kinds: Vec<_> = [PF_R]
        .into_iter()
        .chain(
            order
                .iter()
                .filter_map(|&index| permissions(&elf.sections[index])),
        )
        .collect();
    kinds.dedup();
    let class = elf.header.class;
    let count = 1 + kinds.len() + elf.sections.iter().filter_map(own_segment).count();
    let (start, size) = (
        class.header_size(),
        count as u64 * class.segment_header_size(),
    );
    let headers = |kind, offset, size, align| Segment {
        kind,
        flags: PF_R,
        offset,
        address: offset,
        physical_address: offset,
        file_size: size,
        memory_size: size,
        align,
    };
    let mut segments = vec![headers(consts::PT_PHDR, start, size, 8)];
    let mut load = headers(consts::PT_LOAD, 0, start + size, PAGE);
    let mut end = start + size;
    for index in order {
        let section = &mut elf.sections[index];
        let align = section.align.max(1);
        (section.offset, section.address) = (end.next_multiple_of(align), 0);
        if let Some(flags) = permissions(section) {
            let memory_end = load.address + load.memory_size;
            if flags != load.flags {
                section.address =
                    memory_end.next_multiple_of(PAGE.max(align)) + section.offset % PAGE;
                segments.push(std::mem::replace(
                    &mut load,
                    Segment {
                        align: PAGE,
                        ..covering(consts::PT_LOAD, section)
                    },
                ));
            } else {
                section.address = memory_end.next_multiple_of(align);
                section.offset = if section.data.is_some() {
                    load.offset + section.address - load.address
                } else {
                    end
                };
            }
            load.memory_size = section.address + section.size - load.address;
            load.file_size = if section.data.is_some() {
                load.memory_size
            } else {
                load.file_size
            };
        }
        end = section.offset + section.file_size();
    }
    segments.push(load);
    segments.extend(
        elf.sections
            .iter()
            .filter_map(|section| Some(covering(own_segment(section)?, section))),
    );
    (
        elf.segments,
        elf.header.segment_table,
        elf.header.section_table,
    ) = (segments, start, end.next_multiple_of(8));
    elf.strays.clear();
    elf.size = elf.content_end();
}
