//! The source text of a function's instructions, labels and tags.

use gpuasm_sass::{Framing, Instruction, OperandId, Target};
use gpuasm_syntax::write_name;
use rustc_hash::FxHashSet;

use super::{push_comment, push_named, push_short_hex, put};
use crate::demangle::demangle;
use crate::format::attribute;
use crate::format::relocation::{self, Half};
use crate::forms::Role;
use crate::layout::Layout;
use crate::lift::{Lifted, Word};
use crate::{Addend, Function, Label, Relocation, SymbolRef, Tag, trace};

pub const BARE: &[u8] = b"\n  .bare  // a group with no scheduling bytes has no control word";

/// Each element starts its own line, so that tags and comments can follow on that line.
pub struct Printer<'f> {
    pub target: Target,
    pub function: &'f Function,
    layout: &'f Layout,
    /// The instructions so far.
    count: usize,
    pub parameter_base: u32,
    /// The labels, the tags and the references that are still to come.
    labels: &'f [(usize, Label)],
    tags: &'f [(usize, Tag)],
    references: &'f [(usize, (OperandId, Label))],
    /// The labels that are named after a symbol.
    symbols: FxHashSet<&'f [u8]>,
    scratch: Vec<u8>,
    lines: &'f mut gpuasm_sass::Printer,
    /// Whether an instruction that refers to a label had to be written as bits.
    pub lost_label: bool,
}

impl<'f> Printer<'f> {
    pub fn new(target: Target, lifted: &'f Lifted, lines: &'f mut gpuasm_sass::Printer) -> Self {
        let function = &lifted.function;
        let parameter_base = function.parameter_base(target);
        Printer {
            target,
            function,
            layout: &lifted.layout,
            count: 0,
            parameter_base,
            labels: &lifted.labels,
            tags: &lifted.tags,
            references: &lifted.references,
            symbols: function
                .labels
                .iter()
                .filter_map(|label| label.symbol())
                .collect(),
            scratch: Vec::new(),
            lines,
            lost_label: false,
        }
    }

    pub fn label(&self, label: Label, out: &mut Vec<u8>) {
        let name = &self.function.labels[label.index()];
        match (name.symbol(), name.origin) {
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
    pub fn code(&mut self, words: &[Word], out: &mut Vec<u8>) {
        self.definitions(out);
        let mut next = self.next_event();
        for word in words {
            out.extend_from_slice(b"\n  ");
            match word {
                Ok(instruction) if self.count < next => {
                    self.plain(instruction, out);
                    self.name_parameter(instruction, out);
                    self.count += 1;
                }
                _ => {
                    self.eventful(word, out);
                    next = self.next_event();
                }
            }
        }
    }

    /// The next instruction that has a reference or a tag, or a label after it.
    fn next_event(&self) -> usize {
        let label = self.labels.first().map_or(usize::MAX, |label| label.0 - 1);
        let tag = self.tags.first().map_or(usize::MAX, |tag| tag.0);
        label.min(tag).min(
            self.references
                .first()
                .map_or(usize::MAX, |reference| reference.0),
        )
    }

    #[inline(never)]
    fn eventful(&mut self, word: &Word, out: &mut Vec<u8>) {
        match word {
            Ok(instruction) => {
                self.line(instruction, out);
                self.tags(Some(instruction), out);
                self.name_parameter(instruction, out);
            }
            &Err(word) => {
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

    #[inline(always)]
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

    #[inline(always)]
    fn tags(&mut self, line: Option<&Instruction>, out: &mut Vec<u8>) {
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

    #[inline(never)]
    fn definition(&self, label: Label, out: &mut Vec<u8>) {
        let name = &self.function.labels[label.index()];
        if let Some(symbol) = name.symbol() {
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
        if let Some(comment) = name.comment() {
            out.extend(b"  ");
            push_comment(comment, out);
        }
    }

    #[inline(always)]
    fn plain(&mut self, instruction: &Instruction, out: &mut Vec<u8>) {
        let address = || self.layout.address(self.count).into();
        self.lines.write_source(instruction, address, out);
    }

    #[inline]
    fn line(&mut self, instruction: &Instruction, out: &mut Vec<u8>) {
        let (number, label) = match self.references {
            [(at, reference), rest @ ..] if *at == self.count => {
                self.references = rest;
                *reference
            }
            _ => return self.plain(instruction, out),
        };
        let (mut name, start) = (std::mem::take(&mut self.scratch), out.len());
        name.clear();
        self.label(label, &mut name);
        instruction.write_source(
            self.layout.address(self.count).into(),
            str::from_utf8(&name).ok().map(|name| (number, name)),
            out,
        );
        self.scratch = name;
        self.lost_label |= out[start..].starts_with(b".inst");
    }

    /// Appends a comment if `instruction` reads a parameter.
    #[inline(always)]
    fn name_parameter(&self, instruction: &Instruction, out: &mut Vec<u8>) {
        if let Role::Constant(bank, offset) = Role::of(instruction) {
            self.name_constant(instruction, bank, offset, out);
        }
    }

    #[inline(never)]
    fn name_constant(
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
    #[cold]
    fn inline_relocation(
        &self,
        instruction: &Instruction,
        relocation: &Relocation,
        out: &mut Vec<u8>,
    ) -> bool {
        let (is_call, sm) = (trace::is_absolute_call(instruction), self.target.sm());
        // A third operand is a mask of lanes.
        let is_plain = || {
            out.iter()
                .rev()
                .take_while(|&&byte| byte != b'\n')
                .filter(|&&byte| byte == b',')
                .count()
                == 1
        };
        let is_move = match instruction.mnemonic() {
            "MOV" | "UMOV" => sm >= 70,
            mnemonic => mnemonic == "MOV32I",
        } && is_plain();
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

    #[inline(never)]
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
}
