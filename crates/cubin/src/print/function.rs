//! The source text of one function.

use std::io;

use gpuasm_sass::{Framing, Target};
use gpuasm_syntax::{data, write_name, write_string};

use super::code::{BARE, Printer};
use super::{Text, push_comment, put};
use crate::demangle::demangle;
use crate::format::attribute::{self, Format};
use crate::format::launch;
use crate::lift::Lifted;
use crate::{Attribute, Data, Label, Value};

/// Text is offered for writing out after so many instructions.
const LINES_AT_A_TIME: usize = 256;

/// Writes a `.kernel` or `.function` block.
pub fn write(
    target: Target,
    lifted: &Lifted,
    lines: &mut gpuasm_sass::Printer,
    text: &mut Text,
) -> io::Result<()> {
    let (mut printer, function) = (Printer::new(target, lifted, lines), &lifted.function);
    let out = &mut *text.bytes;
    out.push(b'\n');
    if let Some(declaration) = demangle(&function.name) {
        push_comment(&declaration, out);
        out.push(b'\n');
    }
    out.extend(if function.is_kernel {
        &b".kernel "[..]
    } else {
        b".function "
    });
    write_name(&function.name, out);
    printer.declarations(out);
    out.push(b'\n');
    if function.bare == Some(Label::START) {
        out.extend(BARE);
    }
    printer.all_code(lifted, text)?;
    let out = &mut *text.bytes;
    if let Some(constants) = &function.constants {
        printer.constants(constants, out);
    }
    out.push(b'\n');
    if let Some(original) = &function.original {
        put!(
            out,
            "\n  .original size={:#x}, checksum={:#010x}",
            original.size,
            original.checksum
        );
        original
            .registers
            .inspect(|count| put!(out, ", registers={count}"));
        if original.linked {
            out.extend(b", linked=1");
        }
        let lost = printer
            .lost_label
            .then_some("an instruction that holds an address has no spelling");
        if let Some(reason) = original.pinned.as_deref().or(lost) {
            out.extend(b"\n  .pinned ");
            write_string(reason.as_bytes(), out);
        }
    }
    function
        .attributes
        .iter()
        .for_each(|attribute| printer.attribute(attribute, out));
    out.extend(b"\n.end\n");
    Ok(())
}

/// Writes the code alone.
pub fn write_raw(
    target: Target,
    lifted: &Lifted,
    lines: &mut gpuasm_sass::Printer,
    text: &mut Text,
) -> io::Result<()> {
    let (mut printer, function) = (Printer::new(target, lifted, lines), &lifted.function);
    // For sm_30 the first line says so, by having no scheduling byte.
    if function.bare == Some(Label::START) && target.framing() != Framing::Schi {
        text.bytes.extend(BARE);
    }
    printer.all_code(lifted, text)?;
    text.bytes.push(b'\n');
    Ok(())
}

impl Printer<'_> {
    fn all_code(&mut self, lifted: &Lifted, text: &mut Text) -> io::Result<()> {
        self.code(&[], text.bytes);
        lifted.code.chunks(LINES_AT_A_TIME).try_for_each(|words| {
            self.code(words, text.bytes);
            text.drain_if_full()
        })
    }

    fn declarations(&self, out: &mut Vec<u8>) {
        let function = self.function;
        let base = launch::parameter_base(self.target.sm(), 0);
        let mut end = base;
        for parameter in &function.parameters {
            let (name, size, start) = (&parameter.name, parameter.size, base + parameter.offset);
            let scalar = matches!(size, 1 | 2 | 4 | 8 | 16);
            match scalar && start % size == 0 {
                true => put!(out, "\n  .param b{} {name}", size * 8),
                false => put!(out, "\n  .param b8 {name}[{size}]"),
            }
            let natural = if scalar && start % size == 0 { size } else { 1 };
            match (0..8)
                .map(|power| natural << power)
                .find(|&align| end.next_multiple_of(align) == start)
            {
                Some(align) if align == natural => {}
                Some(align) => put!(out, ", align={align}"),
                None => put!(out, ", offset={:#x}", parameter.offset),
            }
            if parameter.flags != 0 {
                put!(out, ", flags={:#x}", parameter.flags);
            }
            put!(
                out,
                "  // c[0x0][{:#x}]",
                self.parameter_base + parameter.offset
            );
            end = start + size;
        }
        function
            .registers
            .inspect(|count| put!(out, "\n  .regcount {count}"));
        function
            .shared
            .inspect(|shared| put!(out, "\n  .shared {}, align={}", shared.size, shared.align));
        if function.local != 0 {
            put!(out, "\n  .local {}", function.local);
        }
        if function.call_stack != 0 {
            put!(out, "\n  .call_stack {:#x}", function.call_stack);
        }
    }

    fn constants(&self, constants: &Data, out: &mut Vec<u8>) {
        put!(
            out,
            "\n\n  .constants  // c[{:#x}]\n",
            launch::function_bank(self.target.sm())
        );
        let mut done = 0;
        for run in constants
            .labels
            .chunk_by(|a, b| a.0 + 4 == b.0)
            .flat_map(|run| run.chunks(8))
        {
            data::write(&constants.bytes[done..run[0].0 as usize], out);
            for (index, &(position, label)) in run.iter().enumerate() {
                out.extend(if index == 0 { &b"  .long "[..] } else { b", " });
                self.label(label, out);
                done = position as usize + 4;
            }
            out.push(b'\n');
        }
        data::write(&constants.bytes[done..], out);
        out.pop();
    }

    fn attribute(&self, attribute: &Attribute, out: &mut Vec<u8>) {
        let values = attribute.values.as_deref();
        let usual =
            attribute::describe(attribute.id).is_some_and(|(_, format)| format == attribute.format);
        let directive = attribute::DIRECTIVES.iter().find(|&&(id, _, count)| {
            let fits = |values: &[Value]| {
                values.len() == count
                    && attribute::directive_problem(id, self.target.sm(), values).is_none()
            };
            usual && id == attribute.id && values.is_some_and(fits)
        });
        match directive {
            Some((_, directive, _)) => put!(out, "\n  {directive}"),
            None => attribute_head(
                attribute.id,
                attribute.format,
                values.is_some_and(<[_]>::is_empty),
                out,
            ),
        }
        for (index, value) in values.into_iter().flatten().enumerate() {
            out.extend(if index == 0 && directive.is_some() {
                &b" "[..]
            } else {
                b", "
            });
            match value {
                Value::Number(number) if directive.is_some() || *number < 10 => {
                    put!(out, "{number}")
                }
                Value::Number(number) => put!(out, "{number:#x}"),
                Value::Label(label) => self.label(*label, out),
                Value::Symbol(name) => write_name(name, out),
            }
        }
    }
}

/// Starts an `.attribute` line. The format is stated if it is not the usual one, and to tell an
/// empty list from a derived one.
pub fn attribute_head(id: u8, format: Format, is_empty: bool, out: &mut Vec<u8>) {
    out.extend(b"\n  .attribute ");
    let known = attribute::describe(id);
    match known {
        Some((name, _)) => out.extend(name.bytes().map(|byte| byte.to_ascii_lowercase())),
        None => put!(out, "{id:#x}"),
    }
    if known.is_none_or(|(_, usual)| usual != format) || (is_empty && format != Format::Flag) {
        put!(out, ", {}", Format::NAMES[format as usize - 1].1);
    }
}
