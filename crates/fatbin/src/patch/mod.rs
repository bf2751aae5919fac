//! Replacing cubins in a container.
//!
//! A changed fatbin stays where it is if compression can make it fit, and then no other byte of
//! the file changes. Otherwise its section is written anew, and all that points into it follows.

mod repack;

use std::collections::BTreeMap;

pub(crate) use gpuasm_host::WRAPPER_POINTER;
use gpuasm_host::{Embedding, Module, Patched};

use self::repack::Repacker;
use crate::host::Region;
use crate::{Compression, Container, Entry, Error, Format, Kind, Result};

/// nvcc refers to each fatbin through a wrapper: this number, a 32-bit version and two pointers.
pub(crate) const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();

const EMBEDDING: Embedding = Embedding {
    section: ".nv_fatbin",
    wrapper_section: ".nvFatBinSegment",
    wrapper_magic: WRAPPER_MAGIC,
    alignment: crate::ALIGNMENT as u64,
};

impl From<gpuasm_host::Error> for Error {
    fn from(error: gpuasm_host::Error) -> Self {
        match error {
            gpuasm_host::Error::Elf(cause) => cause.into(),
            gpuasm_host::Error::Archive(cause) => cause.into(),
            gpuasm_host::Error::NoRoom(reason) => no_room(&reason),
        }
    }
}

fn no_room(reason: &str) -> Error {
    Error::Refused(format!(
        "the new code does not fit where the old was, and the fatbin cannot be moved: {reason}"
    ))
}

impl<'a> Container<'a> {
    /// The file with some cubins replaced. They are given by their [numbers](crate::Image::number).
    pub fn replace_cubins(&self, cubins: &BTreeMap<usize, Vec<u8>>) -> Result<Patched<'a>> {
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
        let mut out = Patched::new(self.bytes);
        // From the end, as `rewrite` needs.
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
        out: &mut Patched,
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
        if all_fit && !EMBEDDING.was_moved(&self.bytes[region.owner.clone()])? {
            for (start, bytes) in changed {
                out.replace(start..start + bytes.len(), bytes)?;
            }
            return Ok(());
        }
        if region.is_loose {
            return Err(no_room("it lies among the file's other data"));
        }
        if self
            .regions
            .iter()
            .filter(|other| other.owner == region.owner)
            .count()
            > 1
        {
            return Err(no_room("the file has several sections of fatbins"));
        }
        let modules = fatbins.iter().map(|fatbin| Module {
            range: fatbin.range.clone(),
            new: changed.get(&fatbin.range.start).map(Vec::as_slice),
        });
        let ranges = [region.owner.clone(), region.range.clone()];
        Ok(EMBEDDING.rewrite(ranges, modules, out)?)
    }
}
