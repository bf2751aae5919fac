//! What the source of a code object will say, worked out before any of it is written.

use std::collections::BTreeMap;

use gpuasm_amdgpu::{StencilId, Stencils, write_digits};
use gpuasm_elf::{Section, Symbol, consts};
use gpuasm_syntax::{write_name, write_string};
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{self, Region};
use super::{is_code, trace};
use crate::descriptor::{self, Descriptor, ENTRY, SIZE};
use crate::link::tables::{self, Strings, is_generated};
use crate::link::{ABS64, Entry, KINDS, Link, REL64, RELATIVE64};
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
        let mut plan = Self {
            object,
            symbols: listed.into_iter().map(entry).collect(),
            is_plain: Vec::new(),
            by_name,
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
        let sections = self
            .object
            .elf
            .sections
            .iter()
            .enumerate()
            .filter(|(_, section)| section.flags & u64::from(consts::SHF_ALLOC) != 0);
        let spots = sections.map(|(index, section)| (index, address.wrapping_sub(section.address)));
        spots
            .filter(|&spot| self.is_in_source(spot))
            .min_by_key(|spot| spot.1)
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

    /// Finds out whether the linker would make the file's tables, and reads the relocations.
    fn read_tables(&mut self) {
        let elf = &self.object.elf;
        let links = self.relocations();
        self.strings = Strings::ALL
            .into_iter()
            .map(|strings| strings.0)
            .find(|&strings| {
                let mut again = elf.clone();
                let tables = again
                    .sections
                    .iter_mut()
                    .filter(|section| is_generated(section));
                tables.for_each(|section| section.data = Some(Default::default()));
                links.as_ref().is_some_and(|links| {
                    tables::fill(&mut again, &self.symbols, links, strings).is_ok()
                }) && again
                    .sections
                    .iter()
                    .zip(&elf.sections)
                    .all(|(ours, theirs)| {
                        (ours.name_offset, ours.info) == (theirs.name_offset, theirs.info)
                            && (!is_generated(ours) || ours.data == theirs.data)
                    })
            });
        for link in links
            .into_iter()
            .flatten()
            .filter(|_| self.strings.is_some())
        {
            self.links.insert((link.section, link.offset), link);
        }
        for symbol in self
            .symbols
            .iter_mut()
            .filter(|_| !self.object.is_relocatable())
        {
            let section = elf.sections.get(usize::from(symbol.fields.section));
            symbol.fields.value = symbol
                .fields
                .value
                .wrapping_sub(section.map_or(0, |section| section.address));
        }
    }

    /// The relocations, if source can express them all.
    fn relocations(&self) -> Option<Vec<Link>> {
        let (elf, mut links) = (&self.object.elf, Vec::new());
        let by_rank: FxHashMap<_, _> = self
            .symbols
            .iter()
            .enumerate()
            .map(|(index, symbol)| (symbol.rank, index))
            .collect();
        let is_section = |symbol: &&Entry| symbol.fields.kind == consts::STT_SECTION;
        let section_symbols: FxHashMap<_, _> = self
            .symbols
            .iter()
            .filter(is_section)
            .map(|symbol| (symbol.fields.section, symbol.rank))
            .collect();
        for table in elf
            .sections
            .iter()
            .filter(|section| section.kind == consts::SHT_RELA)
        {
            let symbols = elf.symbols(elf.sections.get(table.link as usize)?).ok()?;
            for relocation in elf.relocations(table).ok()? {
                let (kind, addend, target) = (
                    relocation.kind,
                    relocation.addend?,
                    symbols.get(relocation.symbol as usize)?,
                );
                let symbol = match relocation.symbol {
                    0 => None,
                    rank if target.kind == consts::STT_SECTION => {
                        let is_only = section_symbols.get(&target.section) == Some(&rank)
                            && self.is_in_source((target.section.into(), 0));
                        Some(
                            *by_rank
                                .get(&rank)
                                .filter(|_| is_only && self.object.is_relocatable())?,
                        )
                    }
                    _ => Some((*self.by_name.get(target.name)?)?),
                };
                let (section, offset) = match self.object.is_relocatable() {
                    true => Some((table.info as usize, relocation.offset))
                        .filter(|_| (kind as usize) < KINDS.len())?,
                    false => {
                        let (section, offset) = self.spot_at(relocation.offset)?;
                        let is_replaceable = target.section == 0
                            || target.other & 3 == 0 && target.section != consts::SHN_ABS;
                        let is_pointer = match (kind, symbol) {
                            (RELATIVE64, None) => self.spot_at(addend as u64).is_some(),
                            (kind, symbol) => kind == ABS64 && symbol.is_some() && is_replaceable,
                        };
                        let is_blank = self
                            .section(section)
                            .bytes()
                            .get(offset as usize..)?
                            .starts_with(&[0; 8]);
                        (is_pointer
                            && is_blank
                            && offset % 8 == 0
                            && !is_code(self.section(section)))
                        .then_some((section, offset))?
                    }
                };
                links.push(self.is_in_source((section, offset)).then_some(Link {
                    section,
                    offset,
                    kind,
                    symbol,
                    addend,
                })?);
            }
        }
        let mut spots: Vec<_> = links
            .iter()
            .map(|link| (link.section, link.offset))
            .collect();
        spots.sort_unstable();
        spots
            .windows(2)
            .all(|pair| pair[0] != pair[1])
            .then_some(links)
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

    fn find_kernels(&mut self) {
        for marks in &mut self.marks {
            marks.sort_unstable();
        }
        for index in (0..self.symbols.len())
            .filter(|&index| self.is_plain[index])
            .collect::<Vec<_>>()
        {
            if let Some(kernel) = self.kernel(index) {
                let spot = self.spot_of(index);
                self.links.remove(&(spot.0, spot.1 + ENTRY as u64));
                self.descriptors.insert(spot);
                self.kernels.insert(index, kernel);
            }
        }
    }

    /// The directives for the descriptor that `symbol` names, if it is one and they can stand for it.
    fn kernel(&mut self, symbol: usize) -> Option<Kernel> {
        let (spot, Entry { name, fields, .. }) = (self.spot_of(symbol), &self.symbols[symbol]);
        let function = (*self.by_name.get(name.strip_suffix(b".kd")?)?)
            .filter(|&function| self.is_plain[function])?;
        let (section, code) = (self.section(spot.0), self.spot_of(function));
        let mut stored = descriptor::from_bytes(section.bytes().get(spot.1 as usize..)?)?;
        let is_regular = (fields.kind, fields.size) == (consts::STT_OBJECT, SIZE as u64)
            && spot.1 % SIZE as u64 == 0;
        self.entries.insert(code, descriptor::wave_size(&stored));

        let distance = u64::from(std::mem::take(&mut stored[ENTRY / 4]))
            | u64::from(std::mem::take(&mut stored[ENTRY / 4 + 1])) << 32;
        let address = |spot: Spot| self.section(spot.0).address.wrapping_add(spot.1);
        let links: Vec<_> = self
            .links
            .range(spot..(spot.0, spot.1 + SIZE as u64))
            .map(|(_, link)| link)
            .collect();
        let leads_to_code = match links[..] {
            [] => {
                !self.object.is_relocatable()
                    && distance == address(code).wrapping_sub(address(spot))
            }
            [link] => {
                distance == 0
                    && (link.offset - spot.1, link.kind, link.symbol, link.addend)
                        == (ENTRY as u64, REL64, Some(function), ENTRY as i64)
            }
            _ => false,
        };
        let marks = &self.marks[spot.0];
        let inside = marks.partition_point(|mark| mark.0 < spot.1 + SIZE as u64)
            - marks.partition_point(|mark| mark.0 < spot.1);
        let settings = descriptor::decode(self.object.target, &stored);
        let ours = descriptor::encode(self.object.target, &settings).ok();
        let is_aligned = self.section(code.0).align >= descriptor::CODE_ALIGNMENT;
        let Some(ours) = ours.filter(|_| {
            is_regular && leads_to_code && inside == 1 && is_aligned && !is_code(section)
        }) else {
            // As data, it would keep its old distance to the code.
            self.is_fixed |= links.is_empty();
            return None;
        };
        Some(Kernel {
            function,
            settings,
            hidden: std::array::from_fn(|index| ours[index] ^ stored[index]),
        })
    }

    /// What `link` refers to, with `modifier` after the symbol. `bias` is the part of its addend
    /// that is not an offset from the symbol, and `bias_text` stands for it.
    pub fn referent(
        &mut self,
        link: &Link,
        modifier: &str,
        (bias, bias_text): (i64, &str),
    ) -> String {
        let mut addend = link.addend.wrapping_sub(bias);
        let start = match link.symbol {
            Some(symbol) if self.symbols[symbol].fields.kind != consts::STT_SECTION => {
                return sum(self.operand_name(symbol), modifier, bias_text, addend);
            }
            Some(symbol) => (self.spot_of(symbol).0, addend as u64),
            None if link.kind == RELATIVE64 && !self.object.is_relocatable() => {
                self.spot_at(addend as u64).unwrap_or_default()
            }
            None => return addend.to_string(),
        };
        let spot = if self.can_label(start) {
            start
        } else {
            (start.0, 0)
        };
        self.is_fixed |= spot != start && is_code(self.section(spot.0));
        addend = start.1.wrapping_sub(spot.1) as i64;
        let label = self.label(spot);
        sum(label, modifier, bias_text, addend)
    }

    fn mark_relocations(&mut self) {
        for link in std::mem::take(&mut self.links).into_values() {
            let (spot, value) = (
                (link.section, link.offset),
                self.referent(&link, "", (0, "")),
            );
            match self.object.is_relocatable() {
                true => self.mark(
                    spot,
                    Mark::Relocation(
                        format!("R_AMDGPU_{}, {value}", KINDS[link.kind as usize].0).into(),
                    ),
                ),
                false => self.mark(spot, Mark::Expression(value.into())),
            }
        }
    }
}

fn sum(name: String, modifier: &str, bias: &str, addend: i64) -> String {
    if addend == 0 {
        format!("{name}{modifier}{bias}")
    } else {
        format!("{name}{modifier}{bias}{addend:+}")
    }
}
