//! Replacing cubins in a container.
//!
//! A changed fatbin stays where it is if compression can make it fit, and then no other byte of
//! the file changes. Otherwise its section is written anew, and all that points into it follows.

mod archive;
mod linked;
mod relocatable;
mod repack;

use std::collections::BTreeMap;

use gpuasm_elf::{Elf, consts};

use self::repack::Repacker;
use crate::host::Region;
use crate::{Compression, Container, Entry, Error, Format, Kind, Result};

/// nvcc refers to each fatbin through a wrapper: this number, a 32-bit version and two pointers.
pub(crate) const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();
/// Where in a wrapper the pointer to the fatbin is.
pub(crate) const WRAPPER_POINTER: usize = 8;

/// The new contents of a section of fatbins.
struct NewSection {
    /// Where the old contents start in their ELF file.
    old_offset: u64,
    data: Vec<u8>,
    /// Where each fatbin went, by its old offset in the section.
    moves: BTreeMap<u64, Move>,
}

struct Move {
    offset: u64,
    is_changed: bool,
}

impl NewSection {
    fn index_in(&self, elf: &Elf) -> Result<usize> {
        let is_it = |s: &gpuasm_elf::Section| s.offset == self.old_offset && s.file_size() > 0;
        let index = elf.sections.iter().position(is_it);
        index.ok_or_else(|| no_room("it lies in no section"))
    }
}

fn no_room(reason: &str) -> Error {
    Error::Refused(format!(
        "the new code does not fit where the old was, and the fatbin cannot be moved: {reason}"
    ))
}

impl Container<'_> {
    /// The file with some cubins replaced. They are given by their [numbers](crate::Image::number).
    pub fn replace_cubins(&self, cubins: &BTreeMap<usize, Vec<u8>>) -> Result<Vec<u8>> {
        let count = self
            .images()
            .filter(|image| image.attributes.kind == Kind::Cubin)
            .count();
        if let Some(number) = cubins.keys().find(|&&number| number == 0 || number > count) {
            return Err(Error::Refused(format!(
                "there is no cubin {number}: the file has {count}"
            )));
        }
        // A driver that runs this file reads the compression that the file already uses.
        let strongest = self.entries().filter_map(Entry::compression).max();
        let repacker = Repacker {
            cubins,
            strongest: strongest.unwrap_or_default().max(Compression::Lz4),
        };
        let mut out = self.bytes.to_vec();
        // From the end, since a region that grows shifts those after it.
        for (index, region) in self.regions.iter().enumerate().rev() {
            self.patch_region(index, region, &repacker, &mut out)?;
        }
        Ok(out)
    }

    fn patch_region(
        &self,
        index: usize,
        region: &Region,
        repacker: &Repacker,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let first = self.fatbins.partition_point(|fatbin| fatbin.region < index);
        let fatbins = &self.fatbins[first..self.fatbins.partition_point(|f| f.region <= index)];
        if !fatbins.iter().any(|fatbin| repacker.changes(fatbin)) {
            return Ok(());
        }
        let owner_format = Format::of(&self.bytes[region.owner.clone()]);
        let is_free_to_grow = owner_format == Some(Format::Fatbin) && !region.is_loose;
        let mut changed = BTreeMap::new();
        let mut all_fit = true;
        for fatbin in fatbins.iter().filter(|fatbin| repacker.changes(fatbin)) {
            let room = (!is_free_to_grow).then_some(fatbin.range.len());
            let bytes = repacker.repack(fatbin, room)?;
            all_fit &= bytes.len() == fatbin.range.len();
            changed.insert(fatbin.range.start, bytes);
        }
        let is_elf = owner_format == Some(Format::Elf);
        // After an earlier move, only a fatbin that a wrapper leads to is read from its new place.
        let was_moved =
            is_elf && linked::was_moved(&Elf::parse(&self.bytes[region.owner.clone()])?);
        if all_fit && !was_moved {
            for (start, bytes) in changed {
                out[start..start + bytes.len()].copy_from_slice(&bytes);
            }
            return Ok(());
        }
        if region.is_loose {
            return Err(no_room("it lies among the file's other data"));
        }

        let mut section = NewSection {
            old_offset: (region.range.start - region.owner.start) as u64,
            data: Vec::new(),
            moves: BTreeMap::new(),
        };
        let mut end = region.range.start;
        for fatbin in fatbins {
            section.data.extend(&self.bytes[end..fatbin.range.start]);
            end = fatbin.range.end;
            let new = changed.get(&fatbin.range.start);
            let place = Move {
                offset: section.data.len() as u64,
                is_changed: new.is_some(),
            };
            section
                .moves
                .insert((fatbin.range.start - region.range.start) as u64, place);
            section
                .data
                .extend(new.map_or(&self.bytes[fatbin.range.clone()], Vec::as_slice));
        }
        section.data.extend(&self.bytes[end..region.range.end]);

        if self
            .regions
            .iter()
            .filter(|other| other.owner == region.owner)
            .count()
            > 1
        {
            return Err(no_room("the file has several sections of fatbins"));
        }
        let owner = match owner_format {
            Some(Format::Fatbin) => section.data,
            Some(Format::Elf) => {
                let elf = Elf::parse(&self.bytes[region.owner.clone()])?;
                match elf.header.kind {
                    consts::ET_REL => relocatable::replace_section(elf, section)?,
                    _ => linked::replace_section(elf, section)?,
                }
            }
            _ => return Err(no_room("that is done only in ELF files")),
        };
        match self.format {
            Format::Archive => archive::replace_member(out, region.owner.clone(), owner)?,
            _ => *out = owner,
        }
        Ok(())
    }
}
