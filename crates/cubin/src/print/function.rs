//! The source text of one function.

use std::io;

use gpuasm_sass::{Framing, Instruction, OperandId, Target};
use gpuasm_syntax::{data, write_name, write_string};

use rustc_hash::FxHashSet;

use super::{push_comment, push_hex, push_named, put};
use crate::demangle::demangle;
use crate::format::attribute::{self, Format};
use crate::format::launch;
use crate::format::relocation::{self, Half};
use crate::forms::Role;
use crate::layout::Layout;
use crate::lift::Lifted;
use crate::{
    Addend, Attribute, Data, Function, Item, Label, Line, Relocation, SymbolRef, Tag, Value, trace,
};

/// More bytes than the average instruction takes.
const USUAL_LINE: usize = 72;

const BARE: &[u8] = b"\n  .bare  // no control words from here on";

/// Appends the hexadecimal digits of `value`, with no zeros before them.
#[inline]
fn push_short_hex(value: u32, out: &mut Vec<u8>) {
    push_hex(value.into(), (value | 1).ilog2() as usize / 4 + 1, out);
}

/// Writes a `.kernel` or `.function` block.
pub fn write(target: Target, lifted: &Lifted, out: &mut Vec<u8>) {
    let (mut printer, function) = (Printer::new(target, lifted), &lifted.function);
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
    out.reserve(lifted.code.len() * USUAL_LINE);
    printer.code(&lifted.code, out);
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
}

/// Writes the code alone.
pub fn write_raw(target: Target, lifted: &Lifted, out: &mut dyn io::Write) -> io::Result<()> {
    let (mut printer, function) = (Printer::new(target, lifted), &lifted.function);
    // For sm_30 the first line says so, by having no scheduling byte.
    if function.bare == Some(Label::START) && target.framing() != Framing::Schi {
        out.write_all(BARE)?;
    }
    let mut text = Vec::new();
    for items in lifted.code.chunks(1024) {
        text.clear();
        printer.code(items, &mut text);
        out.write_all(&text)?;
    }
    writeln!(out)
}

/// Each element starts its own line, so that tags and comments can follow on that line.
struct Printer<'f> {
    target: Target,
    function: &'f Function,
    layout: Layout,
    /// The instructions so far.
    count: usize,
    parameter_base: u32,
    /// The labels and the tags that are still to come.
    labels: &'f [(usize, Label)],
    tags: &'f [(usize, Tag)],
    /// The labels that are named after a symbol.
    symbols: FxHashSet<&'f [u8]>,
    scratch: Vec<u8>,
    /// Whether an instruction that refers to a label had to be written as bits.
    lost_label: bool,
}

impl<'f> Printer<'f> {
    fn new(target: Target, lifted: &'f Lifted) -> Self {
        let function = &lifted.function;
        let parameter_base = function.parameter_base(target);
        Printer {
            target,
            function,
            layout: lifted.layout,
            count: 0,
            parameter_base,
            labels: &lifted.labels,
            tags: &lifted.tags,
            symbols: function
                .labels
                .iter()
                .filter_map(|label| label.symbol.as_deref())
                .collect(),
            scratch: Vec::new(),
            lost_label: false,
        }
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

    fn label(&self, label: Label, out: &mut Vec<u8>) {
        let name = &self.function.labels[label.index()];
        match (&name.symbol, name.origin) {
            _ if label == Label::START => write_name(&self.function.name, out),
            (Some(symbol), _) => write_name(symbol, out),
            (None, Some(origin)) => {
                out.extend_from_slice(b".L_");
                push_short_hex(origin, out);
            }
            (None, None) => put!(out, ".Lpc{}", label.index()),
        }
    }

    /// Writes the next instructions, and the labels up to their end.
    fn code(&mut self, items: &[Item], out: &mut Vec<u8>) {
        self.definitions(out);
        for item in items {
            out.extend_from_slice(b"\n  ");
            match item {
                Item::Line(line) => {
                    self.line(line, out);
                    self.tags(Some(line), out);
                    if let Role::Constant(bank, offset) = Role::of(&line.instruction) {
                        self.name_parameter(&line.instruction, bank, offset, out);
                    }
                }
                _ => {
                    let word = item.word().unwrap_or_default();
                    match self.layout.keeps_control(self.count) {
                        true => self.layout.framing.write_inst(word, out),
                        false => Framing::BARE.write_inst((word as u64).into(), out),
                    }
                    self.tags(None, out);
                }
            }
            self.count += 1;
            self.definitions(out);
        }
    }

    #[inline]
    fn definitions(&mut self, out: &mut Vec<u8>) {
        while let [(at, label), rest @ ..] = self.labels
            && *at == self.count
        {
            self.labels = rest;
            match self.function.bare {
                Some(bare) if bare == *label => out.extend(BARE),
                _ => self.definition(*label, out),
            }
        }
    }

    #[inline]
    fn tags(&mut self, line: Option<&Line>, out: &mut Vec<u8>) {
        while let [(at, tag), rest @ ..] = self.tags
            && *at == self.count
        {
            self.tags = rest;
            match (tag, line) {
                (Tag::Relocation(relocation), Some(line))
                    if self.inline_relocation(line, relocation, out) => {}
                _ => self.tag(tag, out),
            }
        }
    }

    fn definition(&self, label: Label, out: &mut Vec<u8>) {
        let name = &self.function.labels[label.index()];
        if let Some(symbol) = &name.symbol {
            out.push(b'\n');
            // A subroutine is called `$kernel$function`.
            if let Some(declaration) = symbol
                .rsplit(|&byte| byte == b'$')
                .next()
                .and_then(demangle)
            {
                out.push(b'\n');
                push_comment(&declaration, out);
            }
        }
        out.push(b'\n');
        self.label(label, out);
        out.push(b':');
        if let Some(comment) = &name.comment {
            out.extend(b"  ");
            push_comment(comment, out);
        }
    }

    #[inline]
    fn line(&mut self, line: &Line, out: &mut Vec<u8>) {
        let address = self.layout.address(self.count).into();
        let Some((number, label)) = line.reference else {
            return line.instruction.write_source(address, None, out);
        };
        let (mut name, start) = (std::mem::take(&mut self.scratch), out.len());
        name.clear();
        self.label(label, &mut name);
        line.instruction.write_source(
            address,
            str::from_utf8(&name).ok().map(|name| (number, name)),
            out,
        );
        self.scratch = name;
        self.lost_label |= out[start..].starts_with(b".inst");
    }

    /// Appends a comment if the constant that `instruction` reads is in a parameter.
    fn name_parameter(
        &self,
        instruction: &Instruction,
        bank: OperandId,
        offset: OperandId,
        out: &mut Vec<u8>,
    ) -> Option<()> {
        instruction.number(bank).filter(|&bank| bank == 0)?;
        let offset = u32::try_from(instruction.number(offset)?)
            .ok()?
            .checked_sub(self.parameter_base)?;
        let parameters = &self.function.parameters;
        let parameter = parameters
            [..parameters.partition_point(|parameter| parameter.offset <= offset)]
            .last()?;
        let offset = offset
            .checked_sub(parameter.offset)
            .filter(|&offset| offset < parameter.size)?;
        out.extend_from_slice(b"  // ");
        out.extend_from_slice(parameter.name.as_bytes());
        if offset > 0 {
            out.extend_from_slice(b"+0x");
            push_short_hex(offset, out);
        }
        Some(())
    }

    /// Writes a relocation as nvdisasm does, in place of the zero that ends `out`, if it can be.
    fn inline_relocation(&self, line: &Line, relocation: &Relocation, out: &mut Vec<u8>) -> bool {
        let (is_call, sm) = (trace::is_absolute_call(&line.instruction), self.target.sm());
        let is_move = match line.instruction.mnemonic() {
            "MOV" | "UMOV" => sm >= 70,
            mnemonic => mnemonic == "MOV32I",
        };
        let (SymbolRef::Name(name), 0, true) = (
            &relocation.symbol,
            relocation.offset,
            out.ends_with(b" 0x0 ;"),
        ) else {
            return false;
        };
        let opening = match (relocation.kind, relocation.addend) {
            (_, Some(Addend::Number(_))) => return false,
            // Such a name would be read as the label that it also is.
            _ if self.symbols.contains(&**name) => {
                return false;
            }
            (_, Some(Addend::Label(_))) if *name != self.function.name => return false,
            (kind, _) if is_move && kind == Half::Low.kind(sm) => "32@lo(",
            (kind, _) if is_move && kind == Half::High.kind(sm) => "32@hi(",
            (kind, None) if is_call && kind == relocation::call(sm) => "`(",
            _ => return false,
        };
        if !name.iter().all(|&byte| gpuasm_syntax::is_name_byte(byte))
            || name[0].is_ascii_digit()
            || name[0] == b'.'
        {
            return false;
        }
        out.truncate(out.len() - b"0x0 ;".len());
        out.extend(opening.as_bytes());
        match relocation.addend {
            Some(Addend::Label(label)) => self.label(label, out),
            _ => out.extend(name),
        }
        out.extend(b") ;");
        true
    }

    fn tag(&self, tag: &Tag, out: &mut Vec<u8>) {
        if !out.ends_with(b";") {
            out.extend(b" ;");
        }
        match tag {
            Tag::Label(label) => {
                out.extend(b" .label ");
                self.label(*label, out);
            }
            Tag::Listed { attribute, values } => {
                out.extend_from_slice(b" .tag ");
                out.extend_from_slice(
                    attribute::list_of(*attribute)
                        .map_or("", |list| list.tag)
                        .as_bytes(),
                );
                for &value in values {
                    out.extend_from_slice(b", 0x");
                    push_short_hex(value, out);
                }
            }
            Tag::Return(None) => out.extend(b" .return"),
            Tag::Return(Some(label)) => {
                out.extend(b" .return ");
                self.label(*label, out);
            }
            Tag::Targets(targets) => {
                out.extend(b" .targets");
                for (index, &target) in targets.iter().enumerate() {
                    out.extend(if index == 0 { &b" "[..] } else { b", " });
                    self.label(target, out);
                }
            }
            Tag::Relocation(Relocation {
                kind,
                offset,
                symbol,
                addend,
            }) => {
                out.extend(b" .reloc ");
                push_named(*kind, relocation::NAMES, out);
                out.extend(b", ");
                match symbol {
                    SymbolRef::Name(name) => write_name(name, out),
                    SymbolRef::Index(index) => put!(out, "{index}"),
                }
                match addend {
                    Some(Addend::Number(number)) => put!(out, ", addend={number}"),
                    Some(Addend::Label(label)) => {
                        out.extend(b", addend=");
                        self.label(*label, out);
                    }
                    None => {}
                }
                if *offset != 0 {
                    put!(out, ", offset={offset}");
                }
            }
            Tag::Spare(bits) => put!(out, " .spare {bits:#x}"),
            Tag::DefaultDescriptor | Tag::Named(_) => {}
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
        let directive = attribute::DIRECTIVES.iter().find(|entry| {
            usual && entry.0 == attribute.id && values.map(<[_]>::len) == Some(entry.2)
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
