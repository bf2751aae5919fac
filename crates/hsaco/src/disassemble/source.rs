//! Writing the sections of a plan as source: code first, bookkeeping last.

use std::io::Write;

use gpuasm_amdgpu::{Course, Instruction, Stencils, Target, write_decimal};
use gpuasm_elf::consts;
use gpuasm_syntax::{data, write_name};

use super::code::Region;
use super::outline::{FunctionText, Outline};
use super::plan::{Kernel, Mark, Plan};
use super::trace::branch_distance;
use super::{Text, is_code, layout};
use crate::link::tables::is_generated;
use crate::{Error, header, metadata};

type Marks<'m> = std::iter::Peekable<std::slice::Iter<'m, (u64, Mark)>>;

struct Writer<'w, 't, 'p> {
    plan: &'w Plan<'p>,
    text: &'w mut Text<'t>,
    stencils: &'w mut Stencils,
    section: usize,
    marks: Marks<'w>,
    wave_size: u32,
    is_raw: bool,
    /// Room for the name of a branch target.
    label: Vec<u8>,
    outline: Outline,
    /// The function whose code is being written, and the one that `outline` ends with.
    function: Option<(usize, Target)>,
    outlined: Option<usize>,
}

pub fn write(
    plan: &Plan,
    stencils: &mut Stencils,
    functions: &[&[u8]],
    is_raw: bool,
    text: &mut Text,
) -> Result<Outline, Error> {
    let (elf, target) = (&plan.object.elf, plan.object.target);
    writeln!(
        text.bytes,
        ".amdgcn_target \"amdgcn-amd-amdhsa--{}\"",
        target.id()
    )?;
    if let version @ 4..=6 = header::version_of(&elf.header) {
        writeln!(text.bytes, ".amdhsa_code_object_version {version}")?;
    }
    // With no directive, the assembler would take the wave size from the descriptors.
    let is_plain = target.generation() < 10
        || target.wave_size() == 32 && plan.entries.values().all(|&lanes| lanes == 32);
    let wave_size = if is_plain { target.wave_size() } else { 0 };
    let mut writer = Writer {
        plan,
        text,
        stencils,
        section: 0,
        marks: [].iter().peekable(),
        wave_size,
        is_raw,
        label: Vec::new(),
        outline: Outline::default(),
        function: None,
        outlined: None,
    };

    let mut order: Vec<_> = (1..elf.sections.len()).collect();
    order.retain(|&index| plan.strings.is_none() || !is_generated(plan.section(index)));
    order.sort_by_key(|&index| {
        let section = plan.section(index);
        (
            !is_code(section),
            section.flags & u64::from(consts::SHF_ALLOC) == 0,
            section.kind == consts::SHT_NOTE,
        )
    });
    let wanted = rustc_hash::FxHashSet::from_iter(functions);
    let is_wanted = |symbol: usize| wanted.contains(&&*plan.symbols[symbol].name);
    for index in order {
        (writer.section, writer.marks) = (index, plan.marks[index].iter().peekable());
        if functions.is_empty() {
            writer.whole_section()?;
            continue;
        }
        let regions = plan.regions[index]
            .iter()
            .filter(|region| region.function.is_some_and(is_wanted));
        for region in regions {
            let is_earlier = |(offset, mark): &(u64, Mark)| {
                (*offset, !matches!(mark, Mark::End(_))) < (region.range.start as u64, true)
            };
            let marks = &plan.marks[index];
            writer.marks = marks[marks.partition_point(is_earlier)..].iter().peekable();
            if plan.spot_of(region.function.unwrap_or(0)).1 == region.range.start as u64 {
                writer.heading()?;
                writer.text.bytes.extend(b".p2align 8\n");
            }
            writer.region(&Region {
                padding: None,
                ..region.clone()
            })?;
        }
        for (_, mark) in &plan.marks[index] {
            if let &Mark::Symbol(symbol) = mark
                && plan
                    .kernels
                    .get(&symbol)
                    .is_some_and(|kernel| is_wanted(kernel.function))
            {
                writer.heading()?;
                writer.symbol(symbol)?;
            }
        }
    }
    if functions.is_empty() && !is_raw {
        layout::write(plan, writer.text)?;
    }
    writer.text.pass_on().map(|()| writer.outline)
}

impl<'w> Writer<'w, '_, '_> {
    fn heading(&mut self) -> Result<(), Error> {
        let (section, out) = (self.plan.section(self.section), &mut self.text.bytes);
        let unique = layout::unique_number(self.plan, self.section);
        if *section.name == *b".text" && unique == 0 {
            out.extend(b"\n.text\n");
            return Ok(());
        }
        out.extend(b"\n.section ");
        write_name(&section.name, out);
        let letters = [
            ('a', consts::SHF_ALLOC),
            ('w', consts::SHF_WRITE),
            ('x', consts::SHF_EXECINSTR),
        ];
        let letters = letters
            .iter()
            .filter(|flag| section.flags & u64::from(flag.1) != 0)
            .map(|flag| flag.0);
        write!(out, ", \"{}\"", letters.collect::<String>())?;
        Ok(if unique == 0 {
            writeln!(out)
        } else {
            writeln!(out, ", @progbits, unique, {unique}")
        }?)
    }

    fn whole_section(&mut self) -> Result<(), Error> {
        let (plan, section) = (self.plan, self.plan.section(self.section));
        self.heading()?;
        if is_code(section) {
            plan.regions[self.section]
                .iter()
                .try_for_each(|region| self.region(region))?;
        } else if *section.name == *b".note"
            && section.data.is_some()
            && self.marks.len() == 0
            && layout::unique_number(plan, self.section) == 0
        {
            for (note, contents) in metadata::notes(section.bytes()) {
                let (start, out) = (self.text.bytes.len(), &mut self.text.bytes);
                out.extend_from_slice(b".amdgpu_metadata\n");
                if contents.is_some_and(|contents| metadata::write_yaml(note, contents, out)) {
                    out.extend_from_slice(b".end_amdgpu_metadata\n");
                } else {
                    out.truncate(start);
                    data::write(note, out);
                }
            }
        } else {
            self.data(0, section.size)?;
        }
        self.marks_before(u64::MAX, section.size).map(drop)
    }

    fn region(&mut self, region: &Region) -> Result<(), Error> {
        if region.target.wave_size()
            != std::mem::replace(&mut self.wave_size, region.target.wave_size())
        {
            writeln!(self.text.bytes, ".wavefront_size {}", self.wave_size)?;
        }
        let code = self.plan.section(self.section).bytes();
        self.function = region.function.map(|function| (function, region.target));
        let (lines, end) = (&self.plan.lines[self.section], region.end());
        let mut offset = region.range.start;
        while offset < end {
            let marked = self
                .marks
                .peek()
                .map_or(end, |mark| end.min(mark.0 as usize));
            if offset.is_multiple_of(4) {
                offset =
                    self.stencils
                        .write_lines(code, lines, (offset, marked), &mut self.text.bytes);
            }
            if offset < end {
                offset += self.line(region, code, offset)?;
            }
            self.text.pass_on_if_full()?;
        }
        let function = self.function.take().map(|function| function.0);
        if let Some(last) = self
            .outline
            .functions
            .last_mut()
            .filter(|_| function == self.outlined)
        {
            last.body.end = self.text.position();
        }
        // A function ends before the next is aligned.
        while let Some((_, Mark::End(symbol))) = self
            .marks
            .next_if(|mark| mark.0 == region.range.end as u64 && matches!(mark.1, Mark::End(_)))
        {
            self.end(*symbol);
        }
        if let Some((_, filler)) = region.padding {
            writeln!(self.text.bytes, "\n.p2alignl 8, {filler:#x}")?;
        }
        Ok(())
    }

    /// Writes the marks at `offset`, or else the line there. Returns the bytes that it has covered.
    #[inline]
    fn line(&mut self, region: &Region, code: &[u8], offset: usize) -> Result<usize, Error> {
        let (plan, here) = (self.plan, offset as u64);
        if let Some(size) = region.data_at(code, offset) {
            return self.data(here, here + size as u64).map(|()| size);
        }
        let stencil = self.stencils.get(plan.lines[self.section][offset / 4]);
        let out = &mut self.text.bytes;
        match (self.marks.peek(), stencil) {
            (Some((at, Mark::Label)), _) if *at == here => {
                plan.write_label((self.section, here), out);
                out.extend_from_slice(b":\n");
                self.marks.next();
                return Ok(0);
            }
            (mark, Some(stencil))
                if stencil.course == Course::Branch
                    && mark.is_none_or(|mark| mark.0 >= here + 4) =>
            {
                let target = (
                    self.section,
                    here.wrapping_add_signed(branch_distance(&code[offset..])),
                );
                if plan.can_label(target) {
                    out.extend_from_slice(b"  ");
                    self.stencils.write_branch(stencil.id, out);
                    plan.write_label(target, out);
                    out.push(b'\n');
                    return Ok(4);
                }
            }
            _ => {}
        }
        let instruction = region.decode(code, offset);
        let size = stencil
            .map(|stencil| stencil.size.into())
            .or(instruction.map(|own| own.bytes().len()))
            .unwrap_or(4);
        match instruction.filter(|instruction| instruction.bytes().len() == size) {
            Some(instruction) => self.instruction(here, &instruction),
            None if self
                .marks
                .peek()
                .is_none_or(|mark| mark.0 >= here + size as u64) =>
            {
                self.words(&code[offset..offset + size])
            }
            None => self.data(here, here + size as u64),
        }?;
        Ok(size)
    }

    fn instruction(&mut self, offset: u64, instruction: &Instruction) -> Result<(), Error> {
        let end = offset + instruction.bytes().len() as u64;
        let is_relocated =
            |mark: &(u64, Mark)| mark.0 == offset && matches!(mark.1, Mark::Relocation(_));
        let is_relocated = self
            .marks
            .clone()
            .take_while(|mark| mark.0 <= offset)
            .any(is_relocated);
        let expression = self.marks_before(end, offset)?;
        let (target, printer) = (
            instruction.branch_distance().filter(|_| !is_relocated),
            self.stencils.printer(),
        );
        let target = target.map(|distance| (self.section, offset.wrapping_add_signed(distance)));
        let out = &mut self.text.bytes;
        let start = out.len();
        out.extend_from_slice(b"  ");
        let is_written = match (
            expression,
            target.filter(|&target| self.plan.can_label(target)),
        ) {
            (Some(expression), _) => printer.write_with_symbol(instruction, expression, out),
            (None, Some(target)) => {
                self.label.clear();
                self.plan.write_label(target, &mut self.label);
                printer.write_with_symbol(instruction, &self.label, out)
            }
            (None, None) => printer.write(instruction, out),
        };
        if is_written {
            out.push(b'\n');
            return Ok(());
        }
        out.truncate(start);
        self.words(instruction.bytes())?;
        self.text.bytes.pop();
        Ok(writeln!(
            self.text.bytes,
            " ; {}",
            instruction.to_string().replace("/*", "").replace("*/", "")
        )?)
    }

    fn words(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let words: Vec<_> = bytes
            .as_chunks()
            .0
            .iter()
            .map(|word| format!("{:#010x}", u32::from_le_bytes(*word)))
            .collect();
        Ok(writeln!(self.text.bytes, "  .inst {}", words.join(", "))?)
    }

    /// Writes the bytes from `offset` to `end` as data, with their marks.
    fn data(&mut self, mut offset: u64, end: u64) -> Result<(), Error> {
        let section = self.plan.section(self.section);
        while offset < end {
            let is_descriptor = self.plan.is_descriptor((self.section, offset));
            match self.marks_before(offset + 1, offset)? {
                _ if is_descriptor => offset += crate::descriptor::SIZE as u64,
                Some(pointer) => {
                    self.text
                        .bytes
                        .extend([b"  .quad ", pointer, b"\n"].concat());
                    offset += 8;
                }
                None => {
                    let next = self.marks.peek().map_or(end, |mark| mark.0.min(end));
                    let rest = section.bytes().get(offset as usize..next as usize);
                    let next = rest.map_or(next, |rest| offset + data_piece(rest) as u64);
                    match &section.data {
                        Some(bytes) => data::write(
                            &bytes[offset as usize..next as usize],
                            &mut self.text.bytes,
                        ),
                        None => writeln!(self.text.bytes, "  .zero {}", next - offset)?,
                    }
                    offset = next;
                }
            }
            self.text.pass_on_if_full()?;
        }
        Ok(())
    }

    /// Writes the marks before `end`, standing at `here`. Returns the expression for what comes next.
    fn marks_before(&mut self, end: u64, here: u64) -> Result<Option<&'w [u8]>, Error> {
        let mut expression = None;
        while let Some((offset, mark)) = self.marks.next_if(|mark| mark.0 < end) {
            let out = &mut self.text.bytes;
            match mark {
                Mark::End(symbol) => self.end(*symbol),
                Mark::Symbol(symbol) if *offset == here => self.symbol(*symbol)?,
                Mark::Label if *offset == here => {
                    self.plan.write_label((self.section, here), out);
                    out.extend(b":\n");
                }
                Mark::Relocation(arguments) => {
                    write!(out, "  .reloc .{:+}, ", offset.wrapping_sub(here) as i64)?;
                    out.extend(arguments.iter().chain(b"\n"));
                }
                Mark::Expression(text) if *offset == here => expression = Some(&text[..]),
                _ => {
                    return Err(Error::Invalid(format!(
                        "a symbol lies inside a pointer, at {offset:#x} in its section"
                    )));
                }
            }
        }
        Ok(expression)
    }

    fn directive(&mut self, name: &str, symbol: usize, rest: &str) {
        let out = &mut self.text.bytes;
        out.extend_from_slice(name.as_bytes());
        out.push(b' ');
        write_name(&self.plan.symbols[symbol].name, out);
        out.extend_from_slice(rest.as_bytes());
        out.push(b'\n');
    }

    /// Says that the size of `symbol` is the distance to here.
    fn end(&mut self, symbol: usize) {
        let (name, out) = (&self.plan.symbols[symbol].name, &mut self.text.bytes);
        for text in [&b".size "[..], b", . - "] {
            out.extend_from_slice(text);
            write_name(name, out);
        }
        out.push(b'\n');
    }

    fn symbol(&mut self, symbol: usize) -> Result<(), Error> {
        let (plan, fields) = (self.plan, self.plan.symbols[symbol].fields);
        self.text.bytes.extend((fields.kind != 0).then_some(b'\n'));
        let binding = ["", ".globl", ".weak"][usize::from(fields.binding)];
        let visibility = ["", ".internal", ".hidden", ".protected"][usize::from(fields.other)];
        for name in [binding, visibility]
            .into_iter()
            .filter(|name| !name.is_empty())
        {
            self.directive(name, symbol, "");
        }
        if let Some(kernel) = plan.kernels.get(&symbol) {
            return self.descriptor(kernel);
        }
        if fields.kind != 0 {
            self.directive(
                ".type",
                symbol,
                if fields.kind == consts::STT_FUNC {
                    ", @function"
                } else {
                    ", @object"
                },
            );
        }
        if fields.size != 0 && plan.end_of(symbol).is_none() {
            self.directive(".size", symbol, &format!(", {}", fields.size));
        }
        if (plan.is_fixed || plan.strings.is_none()) && !self.is_raw {
            writeln!(self.text.bytes, ".pinned {:#x}", fields.value)?;
        }
        write_name(&plan.symbols[symbol].name, &mut self.text.bytes);
        self.text.bytes.extend(b":\n");
        if let Some((_, target)) = self.function.filter(|function| function.0 == symbol) {
            let (name, start) = (plan.symbols[symbol].name.to_vec(), self.text.position());
            self.outline.functions.push(FunctionText {
                name,
                target,
                body: start..start,
            });
            self.outlined = Some(symbol);
        }
        Ok(())
    }

    fn descriptor(&mut self, kernel: &Kernel) -> Result<(), Error> {
        self.text.bytes.extend(
            b".p2align 6\n"
                .iter()
                .filter(|_| self.plan.section(self.section).align >= 64),
        );
        self.directive(".amdhsa_kernel", kernel.function, "");
        let out = &mut self.text.bytes;
        for &(name, value) in &kernel.settings {
            for text in ["  .amdhsa_", name, " "] {
                out.extend_from_slice(text.as_bytes());
            }
            write_decimal(value.into(), out);
            out.push(b'\n');
        }
        for (dword, bits) in kernel
            .hidden
            .iter()
            .enumerate()
            .filter(|(_, bits)| **bits != 0)
        {
            writeln!(out, "  .amdhsa_hidden_bits {dword}, {bits:#x}")?;
        }
        Ok(writeln!(out, ".end_amdhsa_kernel")?)
    }
}

/// How much of `data` to write at once, so that the text of a large section never piles up. A piece
/// is whole dwords, and ends in a zero if it can, which keeps strings whole.
fn data_piece(data: &[u8]) -> usize {
    const LEAST: usize = 1 << 14;
    let Some(rest) = data.get(LEAST..2 * LEAST) else {
        return data.len();
    };
    let mut dwords = rest.as_chunks::<4>().0.iter();
    LEAST
        + 4 * dwords
            .position(|dword| dword[3] == 0)
            .map_or(0, |index| index + 1)
}
