//! Writing an object file that puts a fatbin into a program.

use gpuasm_elf::{Class, Elf, Header, Relocation, Section, StringTable, Symbol, consts};

use crate::patch::{WRAPPER_MAGIC, WRAPPER_POINTER};
use crate::{ALIGNMENT, Result};

/// The processor that a host object is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Machine {
    /// x86-64.
    X86_64,
    /// 64-bit Arm.
    Aarch64,
}

impl Default for Machine {
    /// The processor that this program runs on.
    fn default() -> Self {
        if cfg!(target_arch = "aarch64") {
            Self::Aarch64
        } else {
            Self::X86_64
        }
    }
}

// The sections, in the order in which they are written.
const FATBIN: u16 = 1;
const WRAPPER: u16 = 2;
const SYMBOLS: u32 = 5;
const SYMBOL_NAMES: u32 = 6;
const SECTION_NAMES: u32 = 7;

/// An ELF object whose `.nv_fatbin` section holds `fatbin`.
///
/// It defines `extern const void *const symbol`, a pointer to the fatbin that `cuModuleLoadData`
/// and `cudaLibraryLoadData` take. The pointer lies in a wrapper like those of nvcc, so that a
/// patch can move the fatbin once the object is linked.
pub fn host_object(fatbin: &[u8], symbol: &str, machine: Machine) -> Result<Vec<u8>> {
    let class = Class::Elf64;
    let (machine, absolute_64) = match machine {
        Machine::X86_64 => (consts::EM_X86_64, consts::R_X86_64_64),
        Machine::Aarch64 => (consts::EM_AARCH64, consts::R_AARCH64_ABS64),
    };
    let mut names = StringTable::new();
    let section_symbol = Symbol {
        kind: consts::STT_SECTION,
        section: FATBIN,
        ..Symbol::default()
    };
    let pointer = Symbol {
        name_offset: names.add(symbol.as_bytes()),
        kind: consts::STT_OBJECT,
        binding: consts::STB_GLOBAL,
        section: WRAPPER,
        value: WRAPPER_POINTER as u64,
        size: 8,
        ..Symbol::default()
    };
    let mut symbols = Vec::new();
    for symbol in [Symbol::default(), section_symbol, pointer] {
        symbol.write(class, &mut symbols)?;
    }
    let mut relocations = Vec::new();
    let to_fatbin = Relocation {
        offset: WRAPPER_POINTER as u64,
        kind: absolute_64,
        symbol: 1,
        addend: Some(0),
    };
    to_fatbin.write(class, &mut relocations)?;
    let wrapper = [&WRAPPER_MAGIC[..], &1_u32.to_le_bytes(), &[0; 16]].concat();

    let (alloc, write) = (consts::SHF_ALLOC, consts::SHF_WRITE);
    let sections = vec![
        Section::default(),
        section(".nv_fatbin", consts::SHT_PROGBITS, alloc, fatbin.to_vec()),
        section(
            ".nvFatBinSegment",
            consts::SHT_PROGBITS,
            alloc | write,
            wrapper,
        ),
        Section {
            link: SYMBOLS,
            info: WRAPPER.into(),
            entry_size: class.relocation_size(true),
            ..section(
                ".rela.nvFatBinSegment",
                consts::SHT_RELA,
                consts::SHF_INFO_LINK,
                relocations,
            )
        },
        // Without this, linkers make the program's stack executable.
        section(".note.GNU-stack", consts::SHT_PROGBITS, 0, Vec::new()),
        Section {
            link: SYMBOL_NAMES,
            info: 2,
            entry_size: class.symbol_size(),
            ..section(".symtab", consts::SHT_SYMTAB, 0, symbols)
        },
        section(".strtab", consts::SHT_STRTAB, 0, names.into_bytes()),
        section(".shstrtab", consts::SHT_STRTAB, 0, Vec::new()),
    ];
    let mut elf = Elf {
        header: Header {
            names_section: SECTION_NAMES,
            ..Header::new(class, consts::ET_REL, machine)
        },
        sections,
        ..Elf::default()
    };
    elf.name_sections();
    elf.lay_out()?;
    Ok(elf.to_bytes()?)
}

fn section(name: &'static str, kind: u32, flags: u32, data: Vec<u8>) -> Section<'static> {
    Section {
        name: name.as_bytes().into(),
        kind,
        flags: flags.into(),
        align: ALIGNMENT as u64,
        data: Some(data.into()),
        ..Section::default()
    }
}
