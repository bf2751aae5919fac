//! Replacing the GPU code in a host object, library or archive.
//!
//! nvcc and clang embed code alike: one section holds a fatbin or a bundle for each module, and
//! the program reaches each through a wrapper in another section.

mod archive;
mod linked;
mod patched;
mod relocatable;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use gpuasm_elf::{Elf, consts};
use object::archive::MAGIC;
use object::read::archive::ArchiveFile;
pub use patched::Patched;
use patched::Pieces;

/// Where in a wrapper the pointer to its module is. A magic number and a version come before.
pub const WRAPPER_POINTER: usize = 8;

/// Why a section cannot be written anew.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An ELF file is damaged or cut short.
    #[error(transparent)]
    Elf(#[from] gpuasm_elf::Error),
    /// An archive is damaged or cut short.
    #[error("the file is truncated or damaged: {0}")]
    Archive(#[from] object::Error),
    /// The section cannot be moved; the text says why.
    #[error("{0}")]
    NoRoom(String),
}

type Result<T, E = Error> = std::result::Result<T, E>;

fn no_room(reason: impl Into<String>) -> Error {
    Error::NoRoom(reason.into())
}

/// How one vendor's compiler embeds code.
#[derive(Clone, Copy, Debug)]
pub struct Embedding {
    /// The section of the modules in a linked file.
    pub section: &'static str,
    /// The section of the wrappers.
    pub wrapper_section: &'static str,
    /// What each wrapper starts with.
    pub wrapper_magic: [u8; 4],
    /// What the address of the section is to be a multiple of.
    pub alignment: u64,
}

/// One fatbin or bundle.
#[derive(Clone, Debug)]
pub struct Module<'a> {
    /// Its bytes in the file.
    pub range: Range<usize>,
    /// What is to take their place.
    pub new: Option<&'a [u8]>,
}

/// The new contents of a section of modules.
struct NewSection<'a> {
    /// Where the old contents start in their ELF file.
    old_offset: u64,
    pieces: Pieces<'a>,
    size: u64,
    /// Where each module went, by its old offset in the section.
    moves: BTreeMap<u64, Move>,
}

struct Move {
    offset: u64,
    is_changed: bool,
}

impl<'a> NewSection<'a> {
    fn push(&mut self, piece: impl Into<Cow<'a, [u8]>>) {
        let piece = piece.into();
        self.size += piece.len() as u64;
        self.pieces.push(piece);
    }

    fn index_in(&self, elf: &Elf) -> Result<usize> {
        let is_it = |s: &gpuasm_elf::Section| s.offset == self.old_offset && s.file_size() > 0;
        let index = elf.sections.iter().position(is_it);
        index.ok_or_else(|| no_room("it lies in no section"))
    }
}

/// The bytes of each member of an archive, or of the whole of any other file.
pub fn members(file: &[u8]) -> Result<Vec<Range<usize>>> {
    if !file.starts_with(&MAGIC) {
        return Ok(Vec::from_iter(Some(0..file.len())));
    }
    let ranges = ArchiveFile::parse(file)?.members().map(|member| {
        let member = member?;
        let start = member.file_range().0 as usize;
        Ok(start..start + member.data(file)?.len())
    });
    ranges.collect()
}

impl Embedding {
    /// Whether `member` is a linked file whose section an earlier patch has moved. Only a module
    /// that a wrapper leads to is then read from its new place.
    pub fn was_moved(&self, member: &[u8]) -> Result<bool> {
        Ok(member.starts_with(&consts::ELFMAG)
            && linked::added_segment(&Elf::parse(member)?, self).is_some())
    }

    /// Writes the `section` of a `member` of the old file anew with its `modules`, and makes all that
    /// points into it follow. A member that is all section is no host file, and simply grows.
    ///
    /// The members of an archive are to be taken from the last to the first.
    pub fn rewrite<'m>(
        &self,
        [member, section]: [Range<usize>; 2],
        modules: impl IntoIterator<Item = Module<'m>>,
        out: &mut Patched,
    ) -> Result<()> {
        let file = out.old();
        let mut new = NewSection {
            old_offset: (section.start - member.start) as u64,
            pieces: Vec::new(),
            size: 0,
            moves: BTreeMap::new(),
        };
        let mut end = section.start;
        for module in modules {
            new.push(&file[end..module.range.start]);
            end = module.range.end;
            let place = Move {
                offset: new.size,
                is_changed: module.new.is_some(),
            };
            new.moves
                .insert((module.range.start - section.start) as u64, place);
            match module.new {
                Some(bytes) => new.push(bytes.to_vec()),
                None => new.push(&file[module.range]),
            }
        }
        new.push(&file[end..section.end]);

        let patched = match &file[member.clone()] {
            old if member == section => {
                let mut patched = Patched::new(old);
                patched.splice(0..old.len(), new.pieces)?;
                patched
            }
            old if old.starts_with(&consts::ELFMAG) => match Elf::parse(old)? {
                elf if elf.header.kind == consts::ET_REL => {
                    relocatable::replace_section(elf, new)?.into()
                }
                elf => linked::replace_section(old, elf, new, self)?,
            },
            _ => return Err(no_room("that is done only in ELF files")),
        };
        if file.starts_with(&MAGIC) {
            return archive::replace_member(out, member, patched.into_bytes());
        }
        *out = patched;
        Ok(())
    }
}
