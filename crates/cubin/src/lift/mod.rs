//! From a cubin to the program model, with a label for every code address.

mod addresses;
mod attributes;
mod relocations;
mod tables;

use std::borrow::Cow;

use gpuasm_elf::{Elf, Section, Stray};
use gpuasm_sass::{Instruction, NumberKind, OperandId, Target};
use gpuasm_syntax::Span;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::debug::{self, Address};
use crate::format;
use crate::format::attribute::id;
use crate::format::index::Parts;
use crate::forms::{Role, Roles};
use crate::layout::Layout;
use crate::program::{Container, LabelName};
use crate::{
    Cubin, Data, Error, Function, Item, Label, Line, Memory, Original, Program, Tag, trace,
};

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
        let (target, outside) = (self.target()?, self.outside());
        let functions = self
            .functions
            .par_iter()
            .map(|parts| self.lift(target, parts, &outside))
            .collect::<Result<_, _>>()?;
        let container = Container {
            elf: owned(&self.elf),
            second_form: format::first_form_checksum(&self.elf),
        };
        Ok(Program {
            relocatable: self.is_relocatable(),
            address_bits: 8 * self.elf.header.class.word_size() as u32,
            functions,
            container: Some(container),
            ..Program::new(target)
        })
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

    /// Decodes one function.
    pub(crate) fn lift(
        &self,
        target: Target,
        parts: &Parts,
        outside: &Outside,
    ) -> Result<Function, Error> {
        let code = self.code(target, parts)?;
        let mut lifter = Lifter::new(target, code, Function::kernel(parts.name(&self.elf)));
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
                label.symbol = name.map(Vec::from);
                entries.extend(lifter.position(symbol.value as i64));
            }
        }
        if let Some(symbol) = parts.symbol.map(|index| &self.symbols[index]) {
            lifter.anchor(symbol.value.saturating_add(symbol.size));
        }
        for (offset, comment) in outside.addresses.get(&parts.code).into_iter().flatten() {
            match comment {
                None => _ = lifter.anchor(*offset),
                Some(_) => {
                    if let Some(label) = lifter.label(*offset as i64) {
                        lifter.function.labels[label.index()]
                            .comment
                            .clone_from(comment);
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
        Ok(Function {
            original: Some(original),
            ..lifter.finish()
        })
    }
}

/// Decodes bare code. Only branch targets become labels.
pub(crate) fn lift_raw(target: Target, code: &[u8]) -> Function {
    let mut lifter = Lifter::new(target, code, Function::kernel(""));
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

/// A function while its addresses are being found. Positions count instructions.
struct Lifter {
    target: Target,
    layout: Layout,
    function: Function,
    /// One item for each word.
    code: Vec<Item>,
    /// The instructions that have a branch target.
    branches: Vec<usize>,
    /// The other instructions that matter to the flow of control.
    special: Vec<usize>,
    /// The labels by their offset.
    labels: FxHashMap<u32, Label>,
    /// The words of the function's constants that the symbol of a relocated instruction covers.
    constant_symbols: FxHashMap<usize, std::ops::Range<usize>>,
    tags: Vec<(usize, Tag)>,
    linked: bool,
    pinned: Option<String>,
}

impl Lifter {
    fn new(target: Target, bytes: &[u8], function: Function) -> Self {
        let layout = Layout::of_code(target, bytes);
        let count = bytes.len() / layout.framing.word_size();
        // Room for the labels and tags that `finish` puts in between.
        let mut code = Vec::with_capacity(count + count / 8 + 16);
        let (mut branches, mut special, mut pinned) = (Vec::new(), Vec::new(), None);
        let mut roles = Roles::new();
        // A control word that ends Maxwell code is no instruction, whatever it looks like.
        let readable = layout
            .first_bare()
            .filter(|_| layout.framing.has_control_codes());
        let readable = readable.unwrap_or(usize::MAX);
        layout.words(bytes).enumerate().for_each(|(at, word)| {
            let Some(instruction) = target.decode(word).filter(|_| at < readable) else {
                pinned.get_or_insert_with(|| {
                    format!("the word at {:#x} is not understood", layout.address(at))
                });
                return code.push(Item::Word(word));
            };
            match roles.of(&instruction) {
                Role::Relative => branches.push(at),
                Role::Exit | Role::Absolute => special.push(at),
                Role::Plain | Role::Constant => {}
            }
            code.push(Item::Line(Line {
                instruction,
                has_control: true,
                reference: None,
                span: Span::NONE,
            }));
        });
        let spare = layout.spare_bits(bytes);
        Lifter {
            target,
            layout,
            function,
            code,
            branches,
            special,
            labels: FxHashMap::default(),
            constant_symbols: FxHashMap::default(),
            tags: spare.map(|(at, bits)| (at, Tag::Spare(bits))).collect(),
            linked: false,
            pinned,
        }
    }

    fn instruction(&self, at: usize) -> Option<&Instruction> {
        instruction(&self.code, at)
    }

    fn pin(&mut self, reason: impl FnOnce() -> String) {
        self.pinned.get_or_insert_with(reason);
    }

    /// The position of the instruction at `offset`, or of the end.
    fn position(&self, offset: i64) -> Option<usize> {
        self.layout
            .index(offset)
            .filter(|&at| match at.cmp(&self.code.len()) {
                std::cmp::Ordering::Equal => offset == self.layout.start(at).into(),
                order => order.is_lt(),
            })
    }

    /// The address of the instruction at `at`.
    fn address(&self, at: usize) -> i64 {
        self.layout.address(at).into()
    }

    /// The position of the instruction whose own address is `offset`.
    fn instruction_at(&self, offset: i64) -> Option<usize> {
        self.position(offset)
            .filter(|&at| at < self.code.len() && self.address(at) == offset)
    }

    /// The label for `offset`, if there is such a place.
    fn label(&mut self, offset: i64) -> Option<Label> {
        self.position(offset)?;
        let offset = offset as u32;
        Some(*self.labels.entry(offset).or_insert_with(|| {
            self.function.add_label(LabelName {
                origin: Some(offset),
                skips_control_word: self.layout.follows_control_word(offset),
                ..LabelName::default()
            })
        }))
    }

    /// A label for the rest of the file to follow. The start and the end need none.
    fn anchor(&mut self, offset: u64) -> Option<Label> {
        match offset {
            0 => Some(Label::START),
            _ if offset >= self.layout.start(self.code.len()).into() => None,
            _ => self.label(offset as i64),
        }
    }

    fn refer(&mut self, at: usize, number: OperandId, label: Label) {
        if let Item::Line(line) = &mut self.code[at] {
            line.reference = Some((number, label));
        }
    }

    /// Makes the target of the branch at `at` a label, and returns its position.
    fn label_branch(&mut self, at: usize) -> Option<usize> {
        let instruction = *self.instruction(at)?;
        let number = trace::number(&instruction, NumberKind::Branch)?;
        let offset = instruction.branch_target(self.address(at) as u64)? as i64;
        let label = self.label(offset)?;
        self.refer(at, number.id, label);
        self.position(offset)
    }

    /// Puts the labels and tags between the instructions.
    fn finish(mut self) -> Function {
        let layout = self.layout;
        let tail = layout.first_bare().filter(|&at| at > 0);
        let tail = tail.map(|at| (at, self.function.new_label()));
        self.function.bare = layout
            .first_bare()
            .map(|_| tail.map_or(Label::START, |tail| tail.1));
        let labels = self.labels.into_iter().filter_map(|(offset, label)| {
            Some((layout.index(offset.into())?, 2 + offset, Item::Label(label)))
        });
        let mut extra: Vec<_> = self
            .tags
            .into_iter()
            .map(|(at, tag)| (at + 1, 0, tag.into()))
            .chain(tail.map(|(at, label)| (at, 1, Item::Label(label))))
            .chain(labels)
            .collect();
        extra.sort_by_key(|&(at, order, _)| (at, order));
        // From the back, so that each instruction moves once and no second list is needed.
        let mut end = self.code.len();
        self.code.resize(end + extra.len(), Item::Word(0));
        while let Some((at, _, item)) = extra.pop() {
            let shift = extra.len() + 1;
            (at..end)
                .rev()
                .for_each(|from| self.code.swap(from, from + shift));
            self.code[at + shift - 1] = item;
            end = at;
        }
        Function {
            body: self.code,
            ..self.function
        }
    }
}

fn instruction(code: &[Item], at: usize) -> Option<&Instruction> {
    match code.get(at)? {
        Item::Line(line) => Some(&line.instruction),
        _ => None,
    }
}
