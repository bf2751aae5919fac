//! The sections and symbols of new functions and variables, as ptxas makes them.

use std::borrow::Cow;

use gpuasm_elf::{Section, Symbol, consts};
use gpuasm_syntax::limits::MAX_OUTPUT_BYTES;
use gpuasm_syntax::{Diagnostic, Result, Span};

use super::editor::{Editor, info_link};
use super::{Unit, dynamic_shared_symbol, install, shared_symbol};
use crate::format::{launch, section, symbol};
use crate::{Program, Space, SymbolRef, Tag, Variable, padding};

const ALLOC: u64 = consts::SHF_ALLOC as u64;
const WRITE: u64 = consts::SHF_WRITE as u64;

/// The section of a bank of the file.
pub fn bank_name(bank: u32) -> String {
    format!(".nv.constant{bank}")
}

/// A section that holds `bytes`.
pub fn data_section(kind: u32, flags: u64, align: u64, bytes: Vec<u8>) -> Section<'static> {
    Section {
        kind,
        flags,
        align,
        data: Some(bytes.into()),
        ..Section::default()
    }
}

/// The type of a section: relocatable files have a `special` one where others have a `plain` one.
fn kind(editor: &Editor, special: u32, plain: u32) -> u32 {
    if editor.is_relocatable() {
        special
    } else {
        plain
    }
}

/// A constant bank of the function in section `code`, or of the file.
pub fn bank(editor: &Editor, number: u32, code: usize) -> Section<'static> {
    let flags = if code == 0 {
        ALLOC
    } else {
        ALLOC | info_link(&editor.elf.header)
    };
    Section {
        info: code as u32,
        ..data_section(
            kind(editor, section::CONSTANT + number, consts::SHT_PROGBITS),
            flags,
            4,
            Vec::new(),
        )
    }
}

/// Adds all that `program` has and the file lacks.
pub(super) fn missing(editor: &mut Editor, program: &Program, units: &mut [Unit]) -> Result<()> {
    let is_new_file = program.container.is_none() && editor.symbols.len() == 1;
    // Local symbols come first, so all sections do.
    for unit in units.iter_mut() {
        sections(editor, unit)?;
    }
    let mut homes = [None; 3];
    let places = program
        .variables
        .iter()
        .map(|variable| place(editor, variable, program.constant_bank, &mut homes))
        .collect::<Result<Vec<_>>>()?;
    // Only now is it known that the values fit.
    for (variable, &(section, start)) in program.variables.iter().zip(&places) {
        if let Some(bytes) = &variable.bytes
            && let Some(data) = &mut editor.elf.sections[section].data
        {
            data.to_mut().resize(start as usize, 0);
            data.to_mut().extend(bytes);
        }
    }
    if is_new_file {
        editor.elf.sections[editor.symbol_table].info = editor.symbols.len() as u32;
    }

    for unit in units.iter_mut().filter(|unit| unit.is_new) {
        let function = unit.function;
        let other = if function.is_kernel { symbol::ENTRY } else { 0 };
        let symbol = Symbol {
            kind: consts::STT_FUNC,
            other,
            section: unit.parts.code as u16,
            size: unit.encoded.code.len() as u64,
            ..Symbol::default()
        };
        let index = define(editor, &function.name, symbol, function.span)?;
        editor.elf.sections[unit.parts.code].info = index as u32;
        unit.parts.symbol = Some(index);
    }
    for (variable, &(section, value)) in program.variables.iter().zip(&places) {
        if variable.bytes.is_none() && editor.find_symbol(&variable.name).is_some() {
            continue;
        }
        if variable.bytes.is_none() && variable.space != Space::Code && !editor.is_relocatable() {
            return Err(Diagnostic::error(
                variable.span,
                "only a relocatable cubin can use a variable of another file",
            )
            .with_help("assemble with -c and link with nvlink"));
        }
        let size = variable
            .bytes
            .as_ref()
            .map_or(0, |bytes| bytes.len() as u64);
        define(
            editor,
            &variable.name,
            Symbol {
                section: section as u16,
                value,
                size,
                ..variable_symbol(editor, variable.space)
            },
            variable.span,
        )?;
    }
    let uses_dynamic = |unit: &Unit| {
        let is_dynamic = |symbol: &SymbolRef| matches!(symbol, SymbolRef::Name(name) if name == dynamic_shared_symbol());
        unit.encoded.tags.iter().any(|(.., tag)| matches!(tag, Tag::Relocation(relocation) if is_dynamic(&relocation.symbol)))
    };
    if editor.find_symbol(dynamic_shared_symbol()).is_none() && units.iter().any(uses_dynamic) {
        editor.add_symbol(
            dynamic_shared_symbol(),
            Symbol {
                binding: consts::STB_GLOBAL,
                value: 16,
                ..variable_symbol(editor, Space::Shared)
            },
        )?;
    }
    if is_new_file && editor.target.sm() >= 90 {
        reserved_shared_memory(editor)?;
    }
    for (variable, (section, start)) in program
        .variables
        .iter()
        .zip(places)
        .filter(|(variable, _)| !variable.relocations.is_empty())
    {
        install::data_relocations(editor, variable, section, start)?;
    }
    Ok(())
}

fn define<'b>(
    editor: &mut Editor<'b>,
    name: &[u8],
    symbol: Symbol<'b>,
    span: Span,
) -> Result<usize> {
    if name.is_empty() || editor.find_symbol(name).is_some() {
        return Err(Diagnostic::error(
            span,
            format!("the name `{}` is already taken", name.escape_ascii()),
        ));
    }
    editor.add_symbol(
        name,
        Symbol {
            binding: consts::STB_GLOBAL,
            ..symbol
        },
    )
}

fn variable_symbol(editor: &Editor, space: Space) -> Symbol<'static> {
    let (kind, other) = match space {
        Space::Code => (consts::STT_FUNC, 0),
        _ if !editor.is_relocatable() => (consts::STT_OBJECT, 0),
        Space::Global => (symbol::VARIABLE, symbol::GLOBAL),
        Space::Constant => (symbol::VARIABLE, symbol::CONSTANT),
        Space::Shared => (symbol::VARIABLE, symbol::SHARED),
    };
    Symbol {
        kind,
        other,
        ..Symbol::default()
    }
}

/// Adds the sections that a function needs and does not have.
fn sections(editor: &mut Editor, unit: &mut Unit) -> Result<()> {
    let (function, parts) = (unit.function, &mut unit.parts);
    let name = &function.name;
    if unit.is_new {
        let flags = ALLOC | u64::from(consts::SHF_EXECINSTR);
        let code = data_section(
            consts::SHT_PROGBITS,
            flags,
            padding::alignment(editor.target.sm()),
            Vec::new(),
        );
        parts.code = editor.add_section(
            ".text.",
            name,
            Section {
                link: editor.symbol_table as u32,
                ..code
            },
        )?;
        editor.add_section_symbol(parts.code)?;
        if function.is_kernel {
            let section =
                editor.add_section(".nv.constant0.", name, bank(editor, 0, parts.code))?;
            (parts.parameters, parts.parameters_symbol) =
                (Some(section), Some(editor.add_section_symbol(section)?));
        }
    }
    if parts.constants.is_none() && function.constants.is_some() {
        let number = launch::function_bank(editor.target.sm());
        let section = editor.add_section(
            &(bank_name(number) + "."),
            name,
            bank(editor, number, parts.code),
        )?;
        editor.add_section_symbol(section)?;
        parts.constants = Some(section);
    }
    if parts.local.is_none() && function.fixed_local > 0 {
        let local = Section {
            kind: kind(editor, section::LOCAL, consts::SHT_NOBITS),
            flags: WRITE | ALLOC | info_link(&editor.elf.header),
            info: parts.code as u32,
            size: function.fixed_local.into(),
            align: 4,
            ..Section::default()
        };
        let section = editor.add_section(".nv.local.", name, local)?;
        editor.add_section_symbol(section)?;
        parts.local = Some(section);
    }
    if let (None, Some(shared)) = (parts.shared, function.shared) {
        let kind = kind(editor, section::SHARED, consts::SHT_NOBITS);
        let section = editor.add_section(
            ".nv.shared.",
            name,
            Section {
                kind,
                flags: WRITE | ALLOC | info_link(&editor.elf.header),
                info: parts.code as u32,
                ..Section::default()
            },
        )?;
        editor.add_section_symbol(section)?;
        parts.shared = Some(section);
        if editor.is_relocatable() && shared.size > 0 {
            // Until it is linked, the value of a shared variable is its alignment.
            let symbol = Symbol {
                section: section as u16,
                value: shared.align.into(),
                size: shared.size.into(),
                ..variable_symbol(editor, Space::Shared)
            };
            editor.add_symbol(&shared_symbol(name), symbol)?;
        }
    }
    Ok(())
}

/// Finds room for a variable at the end of its section. Returns that section and the offset in it. `homes` remembers
/// the sections of constants, of globals with a value, and of globals without.
fn place(
    editor: &mut Editor,
    variable: &Variable,
    constant_bank: u32,
    homes: &mut [Option<usize>; 3],
) -> Result<(usize, u64)> {
    let Some(bytes) = &variable.bytes else {
        return Ok((0, 0));
    };
    let is_zero = variable.relocations.is_empty() && bytes.iter().all(|&byte| byte == 0);
    let global = |kind, data| Section {
        kind,
        flags: WRITE | ALLOC,
        data,
        ..Section::default()
    };
    let constants = bank_name(constant_bank);
    let (home, name, empty) = match variable.space {
        Space::Constant => (0, &*constants, bank(editor, constant_bank, 0)),
        Space::Global if is_zero => (
            1,
            ".nv.global",
            global(kind(editor, section::GLOBAL, consts::SHT_NOBITS), None),
        ),
        Space::Global => (
            2,
            ".nv.global.init",
            global(
                kind(editor, section::GLOBAL_INIT, consts::SHT_PROGBITS),
                Some(Cow::default()),
            ),
        ),
        space => {
            return Err(Diagnostic::error(
                variable.span,
                format!("a variable in the space `{space}` cannot have a value"),
            ));
        }
    };
    let index = match homes[home].or_else(|| Some(editor.elf.section_named(name)?.0)) {
        Some(index) => index,
        None => {
            let index = editor.add_section(name, b"", empty)?;
            editor.add_section_symbol(index)?;
            index
        }
    };
    let is_first = homes[home].replace(index).is_none();
    editor.is_reshaped = true;
    let section = &mut editor.elf.sections[index];
    let align = u64::from(variable.align.max(1));
    section.align = section.align.max(align);
    let stored = section.data.as_ref().filter(|_| is_first);
    let end = stored.map_or(section.size, |data| data.len() as u64);
    let start = end.saturating_add(align - 1) / align * align;
    section.size = start.saturating_add(bytes.len() as u64);
    if variable.space == Space::Constant && section.size > launch::BANK_SIZE.into() {
        return Err(Diagnostic::error(
            variable.span,
            "the constant variables pass the limit of 64 KiB",
        ));
    }
    if section.data.is_some() && section.size > MAX_OUTPUT_BYTES as u64 {
        return Err(Diagnostic::error(
            variable.span,
            "the output would pass the limit of 1 GiB",
        ));
    }

    Ok((index, start))
}

/// From sm_90 on the driver keeps the start of shared memory, and these say what lies there.
fn reserved_shared_memory(editor: &mut Editor) -> Result<()> {
    let sm = editor.target.sm();
    let offset = if sm >= 100 { 0x40 } else { 0 };
    let weak = Symbol {
        kind: consts::STT_OBJECT,
        binding: consts::STB_WEAK,
        value: offset,
        size: 4,
        ..Symbol::default()
    };
    editor.add_symbol(b".nv.reservedSmem.offset0", weak)?;
    if editor.is_relocatable() {
        return Ok(());
    }
    let extra = if matches!(sm, 101 | 110) { 0x80 } else { 0 };
    let reserved = Section {
        kind: consts::SHT_NOBITS,
        flags: WRITE | ALLOC,
        size: offset + extra,
        align: if extra > 0 { 16 } else { 1 },
        ..Section::default()
    };
    let section = editor.add_section(".nv.shared.reserved.0", b"", reserved)? as u16;
    editor.add_symbol(
        b"__nv_reservedSMEM_offset_0_alias",
        Symbol {
            kind: consts::STT_NOTYPE,
            other: 0xa0,
            section,
            size: 0,
            ..weak
        },
    )?;
    if extra > 0 {
        editor.add_symbol(
            b"__nv_reservedSMEM_gb10b_war_var",
            Symbol {
                section,
                size: extra,
                ..weak
            },
        )?;
    }
    Ok(())
}
