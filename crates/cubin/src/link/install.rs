//! Fills the sections of one function.

use std::cell::LazyCell;

use gpuasm_elf::{Relocation, consts};
use gpuasm_sass::{NumberKind, Target};
use gpuasm_syntax::{Diagnostic, Result};

use super::calls::Budget;
use super::declare::bank_name;
use super::editor::Editor;
use super::{Unit, attributes, error};
use crate::format::attribute::{self, id};
use crate::format::index::{BARRIER_MASK, BARRIER_SHIFT, SYMBOL_BITS};
use crate::format::launch;
use crate::layout::first_word;
use crate::{Addend, Tag, Variable, trace};

pub(super) fn function(editor: &mut Editor, unit: &mut Unit, mut budget: Budget) -> Result<()> {
    let function = unit.function;
    if unit.is_new && function.original.is_some() {
        require_banks(editor, unit)?;
    }
    // Old files keep the barrier count in the section's flags.
    let flags = &mut editor.elf.sections[unit.parts.code].flags;
    let in_flags = *flags >> BARRIER_SHIFT & BARRIER_MASK;
    if editor.elf.header.abi_version < 8 || in_flags > 0 {
        budget.barriers = budget
            .barriers
            .max(attributes::stated_barriers(editor.target, function));
        *flags += u64::from(std::mem::take(&mut budget.barriers)).saturating_sub(in_flags)
            << BARRIER_SHIFT;
    }
    describe(editor, unit, budget)?;
    relocations(editor, unit)?;
    memory(editor, unit)?;
    if let Some(symbol) = unit.parts.symbol {
        let is_changed = unit.is_new || unit.encoded.needs.is_some();
        let old = editor.count(id::REGCOUNT, symbol);
        counts(editor, symbol, unit.parts.code, budget, unit.is_new);
        // The header and the attribute of a file that was not edited may disagree.
        let is_as_read = function
            .original
            .as_ref()
            .is_some_and(|original| original.registers == budget.registers);
        if !is_changed && is_as_read && (old == Some(0) || old == budget.registers) {
            editor.elf.sections[unit.parts.code].info = editor.base.sections[unit.parts.code].info;
        }
        editor.set_count(
            id::FRAME_SIZE,
            symbol,
            function.local,
            unit.is_new || function.local > 0,
        );
        if unit.is_new && editor.is_relocatable() {
            editor.set_count(id::MAX_STACK_SIZE, symbol, 0, true);
        }
        let needs_stack = function.is_kernel
            && !editor.is_relocatable()
            && (unit.is_new || (is_changed && budget.stack > 0));
        editor.set_count(id::MIN_STACK_SIZE, symbol, budget.stack, needs_stack);
    }
    editor.set(unit.parts.code, std::mem::take(&mut unit.encoded.code));
    Ok(())
}

/// Stores the register count and the stack of the function at `symbol`, in section `code`.
pub fn counts(editor: &mut Editor, symbol: usize, code: usize, budget: Budget, is_new: bool) {
    editor.set_count(id::MIN_STACK_SIZE, symbol, budget.stack, false);
    let Some(registers) = budget.registers else {
        return;
    };
    // The attribute is younger than the last release for sm_30.
    editor.set_count(
        id::REGCOUNT,
        symbol,
        registers,
        is_new && editor.target.sm() > 30,
    );
    let in_header = is_new && editor.target.sm() < 90;
    if let Some(code) = editor
        .elf
        .sections
        .get_mut(code)
        .filter(|code| in_header || code.info >> SYMBOL_BITS != 0)
    {
        code.info = registers.min(0xff) << SYMBOL_BITS | code.info & ((1 << SYMBOL_BITS) - 1);
    }
}

/// A disassembled kernel can be put into another file only if it leaves no constants behind.
fn require_banks(editor: &Editor, unit: &Unit) -> Result<()> {
    let sm = editor.target.sm();
    let of_file = [launch::variable_bank(sm), launch::address_bank(sm)].map(i64::from);
    let lacked = of_file.map(|bank| {
        LazyCell::new(move || editor.elf.section_named(bank_name(bank as u32)).is_none())
    });
    let words = unit.encoded.layout.words(&unit.encoded.code);
    for instruction in words.filter_map(|word| editor.target.decode(word)) {
        let Some(bank) = trace::number(&instruction, NumberKind::Bank).map(|bank| bank.value)
        else {
            continue;
        };
        if (0..of_file.len()).any(|index| of_file[index] == bank && *lacked[index]) {
            let error = Diagnostic::error(
                unit.function.span,
                format!(
                    "`{instruction}` reads constant bank {bank} of the file that it came from, which the source does not have"
                ),
            );
            return Err(error.with_help(
                "put the kernel back with `gpuasm patch`, or disassemble the whole file",
            ));
        }
    }
    Ok(())
}

fn describe(editor: &mut Editor, unit: &mut Unit, budget: Budget) -> Result<()> {
    let function = unit.function;
    let is_unreadable = unit
        .parts
        .attributes
        .is_some_and(|index| attribute::read(editor.elf.sections[index].bytes()).is_none());
    if is_unreadable && function.original.is_some() {
        return Ok(());
    }
    let records = attributes::records(editor, unit, budget)?;
    let too_long = |record: &attribute::Record| {
        Diagnostic::error(
            function.span,
            format!(
                "attribute {:#x} would pass the format's limit of 64 KiB",
                record.id
            ),
        )
    };
    let bytes = attribute::write(&records).map_err(too_long)?;
    let section = match unit.parts.attributes {
        Some(section) => section,
        None if bytes.is_empty() => return Ok(()),
        None => editor.add_section(
            ".nv.info.",
            &function.name,
            editor.attribute_section(unit.parts.code),
        )?,
    };
    editor.set(section, bytes);
    Ok(())
}

/// The constant banks and shared memory.
fn memory(editor: &mut Editor, unit: &Unit) -> Result<()> {
    let (function, parts) = (unit.function, &unit.parts);
    let is_spelled = function
        .attributes
        .iter()
        .any(|attribute| attribute.id == id::PARAM_CBANK && attribute.values.is_some());
    let is_from_scratch = unit.is_new || function.original.is_none();
    if let Some(section) = parts
        .parameters
        .filter(|_| is_from_scratch || !(is_spelled || function.parameters.is_empty()))
    {
        let size = (function.parameter_base(editor.target)
            + launch::parameter_size(&function.parameters)) as usize;
        // A compiler may keep more there, after the parameters.
        if is_from_scratch || editor.elf.sections[section].bytes().len() < size {
            editor.contents(section).resize(size, 0);
        }
    }
    match (parts.constants, &function.constants) {
        (Some(section), Some(constants)) => {
            let mut bytes = constants.bytes.clone();
            for &(position, label) in &constants.labels {
                let word = bytes
                    .get_mut(position as usize..)
                    .and_then(<[u8]>::first_chunk_mut);
                *word.ok_or_else(|| {
                    Diagnostic::error(function.span, "a label lies outside the constants")
                })? = unit.encoded.offset(label, function.span)?.to_le_bytes();
            }
            fill_relative_tables(editor.target, unit, &mut bytes)?;
            editor.set(section, bytes);
        }
        (Some(section), None) => editor.set(section, Vec::new()),
        _ => {}
    }
    if function.constants.is_none() {
        fill_relative_tables(editor.target, unit, &mut [])?;
    }
    if let (Some(section), Some(shared)) = (parts.shared, function.shared) {
        let (size, align) = (shared.size.into(), shared.align.into());
        let section = &mut editor.elf.sections[section];
        editor.is_reshaped |= (section.size, section.align) != (size, align);
        if let Some(data) = section.data.as_mut().filter(|_| section.size != size) {
            data.to_mut().resize(
                size.min(gpuasm_syntax::limits::MAX_OUTPUT_BYTES as u64) as usize,
                0,
            );
        }
        (section.size, section.align) = (size, align);
    }
    Ok(())
}

/// Writes the targets of each branch such as `BRX c[0x10][R4]` into its table, as distances from the
/// instruction after it.
fn fill_relative_tables(target: Target, unit: &Unit, constants: &mut [u8]) -> Result<()> {
    let encoded = &unit.encoded;
    for &(address, span, ref tag) in encoded.tags.iter().filter(|_| target.sm() < 70) {
        let Tag::Targets(targets) = tag else {
            continue;
        };
        let word = first_word(&encoded.code[address as usize..]);
        let branch = target.decode(target.framing().unscheduled(word));
        let branch = branch.filter(|branch| branch.mnemonic() == "BRX");
        let Some(start) = branch.as_ref().and_then(trace::own_constant) else {
            continue;
        };
        let origin = address + target.framing().word_size() as u32;
        let table = constants
            .as_chunks_mut()
            .0
            .get_mut(start..start + targets.len());
        let table = table.ok_or_else(|| {
            Diagnostic::error(
                span,
                "the table of this branch passes the end of the function's constants",
            )
            .with_help("make room for it after `.constants`, with 4 bytes for each target")
        })?;
        for (entry, &label) in table.iter_mut().zip(targets) {
            *entry = encoded
                .offset(label, span)?
                .wrapping_sub(origin)
                .to_le_bytes();
        }
    }
    Ok(())
}

fn relocations(editor: &mut Editor, unit: &Unit) -> Result<()> {
    let in_place = unit.parts.prefers_no_addends(&editor.elf);
    let mut entries = Vec::new();
    for &(offset, span, ref tag) in unit.encoded.tags.iter().rev() {
        let Tag::Relocation(relocation) = tag else {
            continue;
        };
        let symbol = editor.symbol(&relocation.symbol, span)?;
        let addend = match relocation.addend {
            None => (!in_place).then_some(0),
            Some(Addend::Number(number)) => Some(number),
            Some(Addend::Label(_))
                if usize::from(editor.symbols[symbol].section) != unit.parts.code =>
            {
                return Err(Diagnostic::error(
                    span,
                    "a label can be added only to a symbol of its own function",
                ));
            }
            Some(Addend::Label(label)) => Some(
                i64::from(unit.encoded.offset(label, span)?)
                    .wrapping_sub_unsigned(editor.symbols[symbol].value),
            ),
        };
        entries.push(Relocation {
            offset: u64::from(offset) + u64::from(relocation.offset),
            kind: relocation.kind,
            symbol: symbol as u32,
            addend,
        });
    }
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.offset));

    for with_addends in [true, false] {
        let entries: Vec<_> = entries
            .iter()
            .copied()
            .filter(|entry| entry.addend.is_some() == with_addends)
            .collect();
        let tables: Vec<_> = unit
            .parts
            .relocations
            .iter()
            .copied()
            .filter(|&table| (editor.elf.sections[table].kind == consts::SHT_RELA) == with_addends)
            .collect();
        // Tables that hold the same entries keep their order.
        let sorted = |mut entries: Vec<Relocation>| {
            entries.sort_unstable_by_key(|entry| {
                (entry.offset, entry.kind, entry.symbol, entry.addend)
            });
            entries
        };
        let old = tables
            .iter()
            .flat_map(|&table| editor.elf.relocations(&editor.elf.sections[table]))
            .flatten();
        if sorted(old.collect()) == sorted(entries.clone()) {
            continue;
        }
        tables
            .iter()
            .for_each(|&table| editor.set(table, Vec::new()));
        let table = tables.first().map_or_else(
            || editor.add_relocation_section(unit.parts.code, with_addends),
            |&table| Ok(table),
        )?;
        append(editor, table, &entries)?;
    }
    Ok(())
}

fn append(editor: &mut Editor, table: usize, entries: &[Relocation]) -> Result<()> {
    let class = editor.elf.header.class;
    entries
        .iter()
        .try_for_each(|entry| entry.write(class, editor.contents(table)))
        .map_err(error)
}

/// Adds the addresses in a variable that lies at `start` in `section`.
pub fn data_relocations(
    editor: &mut Editor,
    variable: &Variable,
    section: usize,
    start: u64,
) -> Result<()> {
    let is_its_table = |table: &gpuasm_elf::Section| {
        table.kind == consts::SHT_RELA && table.info as usize == section
    };
    let table = editor
        .elf
        .sections
        .iter()
        .rposition(is_its_table)
        .map_or_else(|| editor.add_relocation_section(section, true), Ok)?;
    for relocation in &variable.relocations {
        let addend = match relocation.addend {
            None => 0,
            Some(Addend::Number(number)) => number,
            Some(Addend::Label(_)) => {
                return Err(Diagnostic::error(
                    variable.span,
                    "a variable cannot hold the address of a label",
                ));
            }
        };
        let symbol = editor.symbol(&relocation.symbol, variable.span)? as u32;
        append(
            editor,
            table,
            &[Relocation {
                offset: start + u64::from(relocation.offset),
                kind: relocation.kind,
                symbol,
                addend: Some(addend),
            }],
        )?;
    }
    Ok(())
}
