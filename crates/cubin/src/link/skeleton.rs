//! A new file, before it has functions or variables.

use gpuasm_elf::{Class, Elf, Header, Section, consts};
use gpuasm_syntax::Result;

use super::declare::data_section;
use super::editor::{INFO_LINK, attribute_section};
use super::error;
use crate::Program;
use crate::format::attribute::{self, Format, Record};
use crate::format::{self, section, word_bytes};

/// The oldest CUDA release, as 10 times its number, that has the target and today's file format.
/// Drivers and nvlink refuse files from releases after their own.
pub fn release(sm: u32) -> u32 {
    match sm {
        ..35 => 92,
        // The last drivers for Kepler are those of CUDA 11.4.
        35..70 => 114,
        70..75 | 101 => 129,
        107 => 135,
        _ => 130,
    }
}

fn note(kind: u32, contents: &[u8]) -> Vec<u8> {
    let mut note = word_bytes([12, contents.len().next_multiple_of(4) as u32, kind]);
    note.extend(b"NVIDIA Corp\0".iter().chain(contents));
    note.resize(note.len().next_multiple_of(4), 0);
    note
}

/// A file that has no functions or variables yet.
pub fn empty_file(program: &Program) -> Result<Elf<'static>> {
    const SYMBOL_TABLE: u32 = 3;
    const TOOL_NOTE: u32 = 4;
    const FILE_NOTE: u32 = 5;
    const COMPAT: u32 = 6;
    let sm = program.target.sm();
    program.check_address_bits().map_err(error)?;
    if sm < 30 && program.relocatable {
        return Err(error(format!(
            "cubins for {} are written as by CUDA 4, which has no relocatable ones",
            program.target
        )));
    }
    let (class, addresses) = match program.address_bits {
        32 => (Class::Elf32, 0),
        _ => (Class::Elf64, format::WIDE_ADDRESSES),
    };
    let named = |name: &'static str, section| Section {
        name: name.as_bytes().into(),
        ..section
    };
    let mut header = Header::new(
        class,
        if program.relocatable {
            consts::ET_REL
        } else {
            consts::ET_EXEC
        },
        format::MACHINE,
    );
    header.names_section = 1;
    let mut sections = vec![
        Section::default(),
        named(
            ".shstrtab",
            data_section(consts::SHT_STRTAB, 0, 1, Vec::new()),
        ),
        named(".strtab", data_section(consts::SHT_STRTAB, 0, 1, vec![0])),
        named(
            ".symtab",
            Section {
                link: 2,
                entry_size: class.symbol_size(),
                ..data_section(
                    consts::SHT_SYMTAB,
                    0,
                    class.word_size(),
                    vec![0; class.symbol_size() as usize],
                )
            },
        ),
    ];
    if sm < 75 {
        header.os_abi = format::OS_ABI_7;
        (header.abi_version, header.version) = match sm {
            ..30 => (format::FERMI_ABI, 1),
            _ => (7, release(sm)),
        };
        // The PTX has the same target as the code.
        header.flags = sm << 16 | format::UNIFIED_TEXTURES | addresses | sm;
    } else {
        // The top byte is the section of the note about the file.
        (header.os_abi, header.abi_version, header.flags) = (
            format::OS_ABI_8,
            8,
            FILE_NOTE << 24 | sm << 8 | format::CODE_ONLY,
        );
        // The version of the note, then offsets of the input's name and the tool's name, version, branch and arguments.
        let mut tool = word_bytes([2, 0, 1, 8, 0, 0]);
        tool.extend(concat!("\0gpuasm\0", env!("CARGO_PKG_VERSION"), "\0").bytes());
        sections.push(named(
            ".note.nv.tkinfo",
            data_section(consts::SHT_NOTE, 0x200_0000, 4, note(2000, &tool)),
        ));
        let file = data_section(
            consts::SHT_NOTE,
            0x100_0000,
            4,
            note(1000, &word_bytes([sm << 16 | 2, release(sm)])),
        );
        let (flags, info) = if sm >= 90 {
            (file.flags | INFO_LINK, COMPAT)
        } else {
            (file.flags, 0)
        };
        sections.push(named(
            ".note.nv.cuinfo",
            Section {
                link: TOOL_NOTE,
                flags,
                info,
                ..file
            },
        ));
    }
    if sm >= 90 {
        let accelerated = program.target.name().ends_with('a');
        // After the mark of an `a` target: no internal target, the base class of instructions, and no first-version tensor maps.
        let records = [
            (format::COMPAT_ACCELERATOR, accelerated.into()),
            (0xc, 0),
            (2, 1),
            (3, 0),
        ]
        .map(|(id, value)| Record::new(id, Format::Byte, [value]));
        sections.push(named(
            ".nv.compat",
            data_section(
                section::COMPAT,
                0,
                4,
                attribute::write(&records).unwrap_or_default(),
            ),
        ));
    }
    sections.push(named(
        ".nv.info",
        attribute_section(&header, SYMBOL_TABLE, 0),
    ));
    // For Kepler only nvlink reads the call graph, and knows three of its lists.
    if sm >= 50 || program.relocatable {
        let count = if sm < 50 { 3 } else { 4 };
        let lists = word_bytes((1..=count).flat_map(|list| [0, 0u32.wrapping_sub(list)]));
        sections.push(named(
            ".nv.callgraph",
            Section {
                link: SYMBOL_TABLE,
                entry_size: 8,
                ..data_section(section::CALL_GRAPH, 0, 4, lists)
            },
        ));
    }
    // The layout makes the program headers of a file that has any.
    let segments = if program.relocatable {
        Vec::new()
    } else {
        vec![Default::default()]
    };
    let mut elf = Elf {
        header,
        sections,
        segments,
        ..Elf::default()
    };
    elf.name_sections();
    elf.lay_out().map_err(error)?;
    Ok(elf)
}
