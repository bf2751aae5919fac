//! Where host files keep their fatbins.

use std::ops::Range;

use gpuasm_elf::Elf;
use object::read::archive::ArchiveFile;
use object::{FileKind, Object, ObjectSection};

use crate::{Error, Result, is_fatbin};

/// The kind of file that holds the fatbins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// One fatbin, or several in a row.
    Fatbin,
    /// An ELF executable, shared library or object.
    Elf,
    /// A Windows executable, library or object.
    Pe,
    /// A static archive of objects.
    Archive,
}

impl Format {
    /// Recognises a file by its first bytes.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        if is_fatbin(bytes) {
            return Some(Self::Fatbin);
        }
        if bytes.starts_with(&object::elf::ELFMAG) {
            return Some(Self::Elf);
        }
        match FileKind::parse(bytes).ok()? {
            FileKind::Archive => Some(Self::Archive),
            FileKind::Pe32 | FileKind::Pe64 | FileKind::Coff | FileKind::CoffBig => Some(Self::Pe),
            _ => None,
        }
    }
}

/// A run of fatbins.
#[derive(Debug, Clone)]
pub(crate) struct Region {
    pub range: Range<usize>,
    /// The bytes of the file, or of the archive's member, that the region is a section of.
    pub owner: Range<usize>,
    /// The name of that member.
    pub member: Option<String>,
    /// Whether it was found among other data, so that what points at it is not known.
    pub is_loose: bool,
}

/// Linked code, and else code that is yet to be linked. PE keeps eight bytes of a section's name.
const SECTION_NAMES: [[&[u8]; 2]; 2] = [
    [b".nv_fatbin", b".nv_fatb"],
    [b"__nv_relfatbin", b"__nv_rel"],
];

pub(crate) fn regions(bytes: &[u8], format: Format) -> Result<Vec<Region>> {
    if format != Format::Archive {
        return regions_of_part(bytes, 0..bytes.len(), None);
    }
    let archive = ArchiveFile::parse(bytes)?;
    if archive.is_thin() {
        let reason = "a thin archive holds only the names of its objects: name those instead";
        return Err(Error::Refused(reason.into()));
    }
    let mut regions = Vec::new();
    for member in archive.members() {
        let member = member?;
        let start = member.file_range().0 as usize;
        let owner = start..start + member.data(bytes)?.len();
        let name = String::from_utf8_lossy(member.name()).into_owned();
        regions.extend(regions_of_part(bytes, owner, Some(name))?);
    }
    Ok(regions)
}

fn regions_of_part(
    file: &[u8],
    owner: Range<usize>,
    member: Option<String>,
) -> Result<Vec<Region>> {
    let bytes = &file[owner.clone()];
    let ranges = match Format::of(bytes) {
        Some(Format::Fatbin) => std::iter::once(0..bytes.len()).collect(),
        Some(Format::Elf) => {
            let elf = Elf::parse(bytes)?;
            let sections = elf.sections.iter().filter(|section| section.data.is_some());
            let sections = sections.map(|s| (&*s.name, s.offset as usize, s.bytes().len()));
            choose(&sections.collect::<Vec<_>>())
        }
        Some(Format::Pe) => {
            let pe = object::File::parse(bytes)?;
            let mut sections = Vec::new();
            for section in pe.sections() {
                if let Some((offset, _)) = section.file_range() {
                    sections.push((
                        section.name_bytes()?,
                        offset as usize,
                        section.data()?.len(),
                    ));
                }
            }
            choose(&sections)
        }
        Some(Format::Archive) | None => Vec::new(),
    };
    let regions = ranges.into_iter().map(|range| Region {
        range: owner.start + range.start..owner.start + range.end,
        owner: owner.clone(),
        member: member.clone(),
        is_loose: false,
    });
    Ok(regions.collect())
}

/// Of sections given by name, offset and size, those that cuobjdump reads.
fn choose(sections: &[(&[u8], usize, usize)]) -> Vec<Range<usize>> {
    let named = |names: [&[u8]; 2]| {
        let matching = sections
            .iter()
            .filter(|(name, _, size)| names.contains(name) && *size > 0);
        matching
            .map(|&(_, offset, size)| offset..offset + size)
            .collect::<Vec<_>>()
    };
    SECTION_NAMES
        .into_iter()
        .map(named)
        .find(|found| !found.is_empty())
        .unwrap_or_default()
}
