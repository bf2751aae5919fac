//! From a cubin to the program model, with a label for every code address.

mod addresses;
mod attributes;
mod lifter;
mod relocations;
mod tables;

use std::borrow::Cow;

use gpuasm_elf::{Elf, Section, Stray};
use gpuasm_sass::{OperandId, Target};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::lifter::Word;
use self::lifter::{Lifter, instruction};
use crate::debug::{self, Address};
use crate::format;
use crate::format::attribute::id;
use crate::format::index::Parts;
use crate::layout::Layout;
use crate::program::Container;
use crate::{Cubin, Data, Error, Function, Item, Label, Line, Memory, Original, Program, Tag};

/// What the rest of a file says about the code of each function, by code section.
#[derive(Default)]
pub(crate) struct Outside {
    addresses: FxHashMap<usize, Vec<(u64, Option<String>)>>,
    /// Why the code of all functions is pinned, if it is.
    unreadable: Option<String>,
    /// The sections that code in other sections points into the middle of.
    entered: FxHashSet<usize>,
}

impl debug::Visitor for Outside {
    fn moved(&mut self, address: Address) -> u64 {
        self.addresses
            .entry(address.section)
            .or_default()
            .push((address.offset, None));
        address.offset
    }

    fn source_line(&mut self, address: Address, file: &[u8], line: u64) {
        let comment = format!("{}:{line}", String::from_utf8_lossy(file));
        self.addresses
            .entry(address.section)
            .or_default()
            .push((address.offset, Some(comment)));
    }
}

impl Cubin<'_> {
    /// Decodes the whole file. [`Program::to_cubin`] gives the same bytes until it is changed.
    pub fn to_program(&self) -> Result<Program, Error> {
        if let Some(damage) = self.elf.damage() {
            return Err(Error::Invalid(damage));
        }
        let (target, outside) = (self.target()?, self.outside());
        let functions = self
            .functions
            .par_iter()
            .map(|parts| {
                self.lift(target, parts, &outside, Vec::new())
                    .map(Lifted::into_function)
            })
            .collect::<Result<_, _>>()?;
        let container = Container {
            elf: owned(&self.elf),
            second_form: format::first_form_checksum(&self.elf),
        };
        let program = Program {
            relocatable: self.is_relocatable(),
            address_bits: 8 * self.elf.header.class.word_size() as u32,
            functions,
            container: Some(container),
            ..Program::new(target)
        };
        if let Some(irregularity) = self.irregularity() {
            self.require_same(program.to_cubin().ok(), &irregularity)?;
        }
        Ok(program)
    }

    pub(crate) fn outside(&self) -> Outside {
        let mut outside = Outside::default();
        outside.unreadable =
            debug::walk(&self.elf, &self.symbols, &self.functions, &mut outside).err();
        if self.elf.sections.len() >= gpuasm_elf::consts::SHN_LORESERVE.into() {
            outside.unreadable =
                Some("the file has too many sections for its symbols to be followed".into());
        }
        for parts in &self.functions {
            for relocation in parts
                .relocations
                .iter()
                .flat_map(|&table| self.elf.relocations(&self.elf.sections[table]))
                .flatten()
            {
                let section = self
                    .symbols
                    .get(relocation.symbol as usize)
                    .map(|symbol| usize::from(symbol.section));
                outside.entered.extend(section.filter(|&section| {
                    section != parts.code && relocation.addend.unwrap_or(0) != 0
                }));
            }
        }
        outside
    }

    /// Decodes one function. Its instructions take the place of what is in `room`.
    pub(crate) fn lift(
        &self,
        target: Target,
        parts: &Parts,
        outside: &Outside,
        room: Vec<Word>,
    ) -> Result<Lifted, Error> {
        let code = self.code(target, parts)?;
        let mut lifter = Lifter::new(target, code, Function::kernel(parts.name(&self.elf)), room);
        if let Some(reason) = &outside.unreadable {
            lifter.pin(|| reason.clone());
        }
        if outside.entered.contains(&parts.code) {
            lifter.pin(|| "another function holds an address inside it".into());
        }
        let mut entries = Vec::new();
        for &index in parts
            .symbols
            .iter()
            .filter(|&&index| Some(index) != parts.symbol)
        {
            let symbol = &self.symbols[index];
            lifter.anchor(symbol.value.saturating_add(symbol.size));
            if let Some(label) = lifter
                .anchor(symbol.value)
                .filter(|&label| label != Label::START)
            {
                // Other names could be taken for those of functions or registers, and only a name
                // such as `.L_28` tells that a label skips a control word.
                let label = &mut lifter.function.labels[label.index()];
                let name = self
                    .unique_name(index)
                    .filter(|name| name.starts_with(b"$") && !label.skips_control_word);
                label.texts_mut().symbol = name.map(Vec::from);
                entries.extend(lifter.position(symbol.value as i64));
            }
        }
        if let Some(symbol) = parts.symbol.map(|index| &self.symbols[index]) {
            lifter.anchor(symbol.value.saturating_add(symbol.size));
        }
        for (offset, comment) in outside.addresses.get(&parts.code).into_iter().flatten() {
            match comment {
                None => _ = lifter.anchor(*offset),
                Some(comment) => {
                    if let Some(label) = lifter.label(*offset as i64) {
                        lifter.function.labels[label.index()].texts_mut().comment =
                            Some(comment.clone());
                    }
                }
            }
        }

        let section = |index: usize| &self.elf.sections[index];
        let function = &mut lifter.function;
        function.is_kernel = self.is_kernel(parts);
        function.registers = self.registers(parts);
        function.shared = parts.shared.map(section).and_then(|shared| {
            Some(Memory {
                size: shared.size.try_into().ok()?,
                align: shared.align.try_into().ok()?,
            })
        });
        function.local = self.count(parts, id::FRAME_SIZE).unwrap_or(0);
        function.call_stack =
            self.count(parts, id::MIN_STACK_SIZE)
                .map_or(0, |stack| match stack {
                    u32::MAX => stack,
                    _ => stack.wrapping_sub(function.local),
                });
        function.constants = parts.constants.map(|index| Data {
            bytes: section(index).bytes().into(),
            labels: Vec::new(),
        });

        attributes::lift(&mut lifter, self, parts);
        relocations::lift(&mut lifter, self, parts)?;
        addresses::trace(&mut lifter, &entries, self.elf.header.class);
        let original = Original {
            size: code.len() as u32,
            checksum: crc32fast::hash(code),
            registers: lifter.function.registers,
            linked: lifter.linked,
            pinned: lifter.pinned.take(),
        };
        if original.pinned.is_some() {
            // The assembler sees by these that nothing has moved.
            for at in 0..lifter.code.len() {
                lifter.label(lifter.layout.start(at).into());
            }
        }
        lifter.function.original = Some(original);
        Ok(lifter.finish())
    }
}

/// Decodes bare code. Only branch targets become labels.
pub(crate) fn lift_raw(target: Target, code: &[u8]) -> Lifted {
    let mut lifter = Lifter::new(target, code, Function::kernel(""), Vec::new());
    for at in std::mem::take(&mut lifter.branches) {
        lifter.label_branch(at);
    }
    lifter.finish()
}

fn owned(elf: &Elf) -> Elf<'static> {
    let own = |bytes: &[u8]| Cow::Owned(bytes.to_vec());
    let section = |section: &Section| Section {
        name: own(&section.name),
        data: section.data.as_deref().map(own),
        ..section.header()
    };
    Elf {
        header: elf.header.clone(),
        sections: elf.sections.iter().map(section).collect(),
        segments: elf.segments.clone(),
        strays: elf
            .strays
            .iter()
            .map(|stray| Stray {
                offset: stray.offset,
                data: own(&stray.data),
            })
            .collect(),
        size: elf.size,
    }
}

/// A decoded function whose labels and tags stand beside its instructions, and not yet between them.
pub(crate) struct Lifted {
    /// All but its body.
    pub function: Function,
    pub layout: Layout,
    pub code: Vec<Word>,
    /// Each with the position of its instruction, in order.
    pub labels: Vec<(usize, Label)>,
    pub tags: Vec<(usize, Tag)>,
    pub references: Vec<(usize, (OperandId, Label))>,
    /// The indirect branches whose targets no attribute lists, with the positions of those.
    pub undeclared: Vec<(usize, Vec<usize>)>,
}

impl Lifted {
    pub fn into_function(self) -> Function {
        let mut body = Vec::with_capacity(self.code.len() + self.labels.len() + self.tags.len());
        let (mut labels, mut tags) = (
            self.labels.into_iter().peekable(),
            self.tags.into_iter().peekable(),
        );
        let mut references = self.references.into_iter().peekable();
        for (at, word) in self.code.into_iter().enumerate() {
            while let Some((_, label)) = labels.next_if(|label| label.0 == at) {
                body.push(Item::Label(label));
            }
            let reference = references.next_if(|reference| reference.0 == at);
            body.push(word.map_or_else(Item::Word, |instruction| {
                Item::Line(Line {
                    has_control: true,
                    reference: reference.map(|reference| reference.1),
                    ..Line::new(instruction)
                })
            }));
            while let Some((_, tag)) = tags.next_if(|tag| tag.0 == at) {
                body.push(tag.into());
            }
        }
        body.extend(labels.map(|(_, label)| Item::Label(label)));
        Function {
            body,
            ..self.function
        }
    }
}
