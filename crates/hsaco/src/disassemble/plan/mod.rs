//! What the source of a code object will say, worked out before any of it is written.

mod kernels;
mod tables;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpuasm_amdgpu::{StencilId, Stencils, write_digits};
use gpuasm_elf::{Section, Symbol, consts};
use gpuasm_syntax::{write_name, write_string};
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{self, Region};
use super::{is_code, trace};
use crate::descriptor::{Descriptor, SIZE};
use crate::link::tables::{Strings, is_generated};
use crate::link::{Entry, Link};
use crate::{CodeObject, Error};

/// A section and an offset in it.
pub type Spot = (usize, u64);

/// What the source says at one offset besides the bytes, in the order in which it is written.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    /// The function with this index ends.
    End(usize),
    Label,
    Symbol(usize),
    /// The arguments of a `.reloc` after its place.
    Relocation(Vec<u8>),
    /// The expression for the branch target or literal of the instruction that starts here, or
    /// for the eight bytes of data here.
    Expression(Vec<u8>),
}

/// A kernel descriptor that its directives give back.
pub struct Kernel {
    pub function: usize,
    pub settings: Vec<(&'static str, u32)>,
    pub hidden: Descriptor,
}

pub struct Plan<'p> {
    pub object: &'p CodeObject<'p>,
    /// In the order of their names in the file. Their values are offsets in their sections.
    pub symbols: Vec<Entry<'p>>,
    /// For each symbol, whether a label and the usual directives define it.
    pub is_plain: Vec<bool>,
    by_name: FxHashMap<&'p [u8], Option<usize>>,
    /// The address and the index of each section that is loaded, in order.
    loaded: Vec<(u64, Reverse<usize>)>,
    /// How the linker makes the same tables, or `None` if the source must give them as data.
    pub strings: Option<Strings>,
    /// The file holds a code address that could not be traced.
    pub is_fixed: bool,
    /// By the index of the descriptor's symbol.
    pub kernels: FxHashMap<usize, Kernel>,
    descriptors: FxHashSet<Spot>,
    /// The wave size of each kernel, by the spot of its code.
    pub entries: FxHashMap<Spot, u32>,
    /// For each section: its regions if it is code, and its marks in order.
    pub regions: Vec<Vec<Region>>,
    pub marks: Vec<Vec<(u64, Mark)>>,
    /// For each section of code: the stencil of the line that starts at each dword.
    pub lines: Vec<Vec<StencilId>>,
    /// For each section, whether an earlier one has its name.
    pub repeats_name: Vec<bool>,
    /// The relocations that nothing has taken care of yet.
    pub links: BTreeMap<Spot, Link>,
}

/// Whether the source can use `name` for a symbol of its own.
fn is_usable(name: &[u8]) -> bool {
    let is_reserved = [&b".L"[..], b".amdgcn.", b".option.", b"UC_VERSION_"]
        .iter()
        .any(|prefix| name.starts_with(prefix));
    !is_reserved && !matches!(name, [] | [b'.'] | [b'0'..=b'9', ..])
}

impl<'p> Plan<'p> {
    pub fn new(object: &'p CodeObject<'p>, stencils: &mut Stencils) -> Result<Self, Error> {
        let mut listed: Vec<_> = (0..).zip(object.symbols()?).skip(1).collect();
        listed.sort_by_key(|(_, symbol)| symbol.name_offset);
        let mut by_name = FxHashMap::default();
        for (index, (_, symbol)) in listed.iter().enumerate() {
            by_name
                .entry(symbol.name)
                .and_modify(|twice| *twice = None)
                .or_insert(is_usable(symbol.name).then_some(index));
        }
        let entry = |(rank, symbol): (u32, Symbol<'p>)| Entry {
            name: symbol.name.into(),
            fields: symbol.with_name(b""),
            rank,
        };
        let (count, mut names) = (object.elf.sections.len(), FxHashSet::default());
        let sections = object.elf.sections.iter().enumerate();
        let loaded =
            sections.filter(|(_, section)| section.flags & u64::from(consts::SHF_ALLOC) != 0);
        let mut loaded =
            Vec::from_iter(loaded.map(|(index, section)| (section.address, Reverse(index))));
        loaded.sort_unstable();
        let mut plan = Self {
            object,
            symbols: listed.into_iter().map(entry).collect(),
            is_plain: Vec::new(),
            by_name,
            loaded,
            strings: None,
            is_fixed: object.elf.section_of_kind(consts::SHT_REL).is_some(),
            kernels: FxHashMap::default(),
            descriptors: FxHashSet::default(),
            entries: FxHashMap::default(),
            regions: vec![Vec::new(); count],
            marks: vec![Vec::new(); count],
            lines: vec![Vec::new(); count],
            repeats_name: object
                .elf
                .sections
                .iter()
                .map(|section| !names.insert(&section.name))
                .collect(),
            links: BTreeMap::new(),
        };
        plan.read_tables();
        plan.mark_symbols();
        plan.find_kernels();
        code::find_regions(&mut plan);
        trace::trace(&mut plan, stencils);
        plan.mark_relocations();
        for index in (0..plan.symbols.len())
            .filter(|&index| !plan.is_plain[index])
            .collect::<Vec<_>>()
        {
            let spot = plan.spot_of(index);
            if plan.can_label(spot) {
                plan.mark(spot, Mark::Label);
            }
        }
        for marks in &mut plan.marks {
            // They come in a few sorted runs, which this sort only merges.
            marks.sort();
            marks.dedup_by(|next, previous| next == previous && next.1 == Mark::Label);
        }
        Ok(plan)
    }

    pub fn section(&self, index: usize) -> &'p Section<'p> {
        &self.object.elf.sections[index]
    }

    pub fn spot_of(&self, symbol: usize) -> Spot {
        (
            self.symbols[symbol].fields.section.into(),
            self.symbols[symbol].fields.value,
        )
    }

    pub fn mark(&mut self, spot: Spot, mark: Mark) {
        self.marks[spot.0].push((spot.1, mark));
    }

    /// Whether `spot` lies in or at the end of a section whose contents the source gives.
    fn is_in_source(&self, spot: Spot) -> bool {
        let section = self.object.elf.sections.get(spot.0).filter(|_| spot.0 > 0);
        section.is_some_and(|section| !is_generated(section) && spot.1 <= section.size)
    }

    /// Whether a label can stand at `spot`: not inside an instruction or a descriptor.
    pub fn can_label(&self, spot: Spot) -> bool {
        let is_inside_descriptor = || {
            let start = spot.1 - spot.1 % SIZE as u64;
            start != spot.1 && self.descriptors.contains(&(spot.0, start))
        };
        self.is_in_source(spot)
            && match self.lines[spot.0].get(spot.1 as usize / 4) {
                Some(&line) => line != code::NO_LINE && spot.1.is_multiple_of(4),
                None => !is_inside_descriptor(),
            }
    }

    pub fn is_descriptor(&self, spot: Spot) -> bool {
        self.descriptors.contains(&spot)
    }

    /// The spot of a loadable file's `address`.
    pub fn spot_at(&self, address: u64) -> Option<Spot> {
        // Empty sections may share the address of the one that is meant.
        const MOST_TRIED: usize = 8;
        let after = self.loaded.partition_point(|section| section.0 <= address);
        let nearest = self.loaded[..after].iter().rev().take(MOST_TRIED);
        let mut spots = nearest.map(|&(start, Reverse(index))| (index, address - start));
        spots.find(|&spot| self.is_in_source(spot))
    }

    pub fn write_label(&self, spot: Spot, out: &mut Vec<u8>) {
        let section = self.section(spot.0);
        out.extend_from_slice(b".L");
        if *section.name != *b".text" || self.repeats_name[spot.0] {
            gpuasm_amdgpu::write_decimal(spot.0 as i64, out);
        }
        out.push(b'_');
        write_digits(section.address.wrapping_add(spot.1), out);
    }

    /// The name of a new label at `spot`.
    pub fn label(&mut self, spot: Spot) -> String {
        self.mark(spot, Mark::Label);
        let mut name = Vec::new();
        self.write_label(spot, &mut name);
        String::from_utf8_lossy(&name).into_owned()
    }

    /// A symbol's name, in quotes if an operand could take it for a register or a modifier.
    pub fn operand_name(&self, symbol: usize) -> String {
        let (name, mut text) = (&self.symbols[symbol].name, Vec::new());
        if name.len() < 28 && !name.starts_with(b"_") {
            write_string(name, &mut text)
        } else {
            write_name(name, &mut text)
        }
        String::from_utf8_lossy(&text).into_owned()
    }

    fn mark_symbols(&mut self) {
        for index in 0..self.symbols.len() {
            let (spot, Entry { name, fields, .. }) = (self.spot_of(index), &self.symbols[index]);
            let is_hidden = matches!(fields.other, consts::STV_HIDDEN | consts::STV_INTERNAL)
                && !self.object.is_relocatable();
            let is_plain = self.by_name[&**name].is_some()
                && self.is_in_source(spot)
                && fields.kind.max(fields.binding) <= 2
                && fields.other <= 3
                && (!is_hidden || fields.binding == consts::STB_LOCAL);
            self.is_plain.push(is_plain);
            if is_plain {
                let end = self.end_of(index);
                self.mark(spot, Mark::Symbol(index));
                end.into_iter()
                    .for_each(|end| self.mark((spot.0, end), Mark::End(index)));
            }
        }
    }

    /// Where a plain symbol ends, if its size follows its code.
    pub fn end_of(&self, symbol: usize) -> Option<u64> {
        let (spot, fields) = (self.spot_of(symbol), self.symbols[symbol].fields);
        let end = spot
            .1
            .checked_add(fields.size)
            .filter(|&end| self.is_in_source((spot.0, end)));
        end.filter(|_| fields.size > 0 && is_code(self.section(spot.0)))
    }
}
