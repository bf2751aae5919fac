//! Whether the linker would make the tables of a file, and the relocations in them.

use gpuasm_elf::consts;
use rustc_hash::FxHashMap;

use super::{Mark, Plan};
use crate::disassemble::is_code;
use crate::link::tables::{self, Strings, is_generated};
use crate::link::{ABS64, Entry, KINDS, Link, RELATIVE64};

impl Plan<'_> {
    /// Finds out whether the linker would make the file's tables, and reads the relocations.
    pub(super) fn read_tables(&mut self) {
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

    pub(super) fn mark_relocations(&mut self) {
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
