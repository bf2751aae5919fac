//! Writing `.elf_layout`: all of a file that is not the contents of its sections.

use std::io::Write;

use gpuasm_elf::{Class, Header, Section, Segment};
use gpuasm_syntax::limits::MAX_ALIGNMENT;
use gpuasm_syntax::{write_name, write_string};

use super::Text;
use super::plan::Plan;
use crate::Error;
use crate::link::tables::Strings;

/// What tells a section from earlier ones of the same name, or 0.
pub fn unique_number(plan: &Plan, index: usize) -> usize {
    if plan.repeats_name[index] { index } else { 0 }
}

/// Ends a line with `name=value` for each value that is not 0.
fn fields(mut separator: &str, fields: &[(&str, u64)], out: &mut Vec<u8>) -> std::io::Result<()> {
    for (name, value) in fields.iter().filter(|field| field.1 != 0) {
        if *value < 100 {
            write!(out, "{separator}{name}={value}")
        } else {
            write!(out, "{separator}{name}={value:#x}")
        }?;
        separator = ", ";
    }
    writeln!(out)
}

pub fn write(plan: &Plan, text: &mut Text) -> Result<(), Error> {
    let (elf, header, out) = (&plan.object.elf, &plan.object.elf.header, &mut text.bytes);
    let usual = Header::new(Class::Elf64, 0, 0);
    let is_usual = (header.version, header.padding, header.section_entry_size)
        == (usual.version, usual.padding, usual.section_entry_size);
    if !is_usual
        || elf
            .sections
            .first()
            .is_none_or(|first| first.header() != Section::default())
    {
        return Err(Error::Invalid(
            "no source gives this ELF header or this first section; try --listing".into(),
        ));
    }
    if elf
        .sections
        .iter()
        .any(|section| section.align > MAX_ALIGNMENT)
    {
        return Err(Error::Invalid(format!(
            "a section is aligned to more than {MAX_ALIGNMENT} bytes"
        )));
    }
    let strings = Strings::ALL
        .iter()
        .find(|strings| Some(strings.0) == plan.strings)
        .map_or("tables", |strings| strings.1);
    writeln!(
        out,
        "\n// Where things were. If a size changes, the file is laid out afresh."
    )?;
    write!(
        out,
        ".elf_layout {strings}{}\n  .elf_header",
        if plan.is_fixed { ", fixed" } else { "" }
    )?;
    let values = [
        ("type", header.kind.into()),
        ("os_abi", header.os_abi.into()),
        ("abi_version", header.abi_version.into()),
        ("flags", header.flags.into()),
        ("entry", header.entry),
        ("segments", header.segment_table),
        ("segment_size", header.segment_entry_size.into()),
        ("sections", header.section_table),
        ("names", header.names_section.into()),
        ("size", elf.size),
    ];
    fields(" ", &values, out)?;
    for (index, section) in elf.sections.iter().enumerate().skip(1) {
        out.extend(b"  .elf_section ");
        write_string(&section.name, out);
        let values = [
            ("unique", unique_number(plan, index) as u64),
            ("type", section.kind.into()),
            ("flags", section.flags),
            ("address", section.address),
            ("offset", section.offset),
            ("size", section.size),
            ("link", section.link.into()),
            ("info", section.info.into()),
            ("align", section.align),
            ("entry_size", section.entry_size),
            (
                "name",
                if plan.strings.is_none() {
                    section.name_offset.into()
                } else {
                    0
                },
            ),
        ];
        fields(", ", &values, out)?;
    }
    for segment in &elf.segments {
        out.extend(b"  .elf_segment");
        let values: Vec<_> = Segment::FIELDS.into_iter().zip(segment.values()).collect();
        fields(" ", &values, out)?;
    }
    for stray in &elf.strays {
        write!(out, "  .elf_bytes {:#x}, ", stray.offset)?;
        write_string(&stray.data, out);
        out.push(b'\n');
    }
    for (index, symbol) in plan
        .symbols
        .iter()
        .enumerate()
        .filter(|_| plan.strings.is_some())
    {
        let (out, spot, own) = (&mut text.bytes, plan.spot_of(index), symbol.fields);
        out.extend(b"  .elf_symbol ");
        write_name(&symbol.name, out);
        out.extend(b", ");
        gpuasm_amdgpu::write_decimal(symbol.rank.into(), out);
        if plan.is_plain[index] {
            out.push(b'\n');
        } else {
            out.extend(b", ");
            if plan.can_label(spot) {
                plan.write_label(spot, out)
            } else {
                write!(out, "{}", spot.1)?
            }
            let values = [
                ("section", own.section.into()),
                ("type", own.kind.into()),
                ("binding", own.binding.into()),
                ("other", own.other.into()),
                ("size", own.size),
            ];
            fields(", ", &values, out)?;
        }
        text.pass_on_if_full()?;
    }
    Ok(writeln!(text.bytes, ".end_elf_layout")?)
}
