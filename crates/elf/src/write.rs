//! Model to bytes.

use object::elf;

use crate::{Class, Elf, Error};

/// The largest file written. Offsets can come from a user's text, and a slip there must not
/// exhaust memory.
const MAX_FILE_SIZE: u64 = 1 << 32;

/// Appends the fields of ELF structures.
pub(crate) struct Fields<'o> {
    pub class: Class,
    pub out: &'o mut Vec<u8>,
}

impl Fields<'_> {
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.out.extend_from_slice(bytes);
        self
    }

    pub fn half(&mut self, value: u16) -> &mut Self {
        self.bytes(&value.to_le_bytes())
    }

    pub fn word(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_le_bytes())
    }

    /// A field as wide as an address.
    pub fn wide(&mut self, value: u64) -> Result<&mut Self, Error> {
        match (self.class, u32::try_from(value)) {
            (Class::Elf64, _) => Ok(self.bytes(&value.to_le_bytes())),
            (Class::Elf32, Ok(value)) => Ok(self.word(value)),
            (Class::Elf32, Err(_)) => Err(Error::Invalid(format!(
                "{value:#x} does not fit a field of a 32-bit ELF file"
            ))),
        }
    }
}

impl Elf<'_> {
    /// Writes every part at the offset that the model gives it.
    ///
    /// It is an error if a section's contents do not have its `size`, or if parts that share
    /// bytes disagree about them.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let size = self.size.max(self.content_end());
        if size > MAX_FILE_SIZE {
            return Err(Error::Invalid(format!(
                "the file would have {size} bytes; the limit is 4 GiB"
            )));
        }
        let (header, sections, segments) = (
            self.file_header()?,
            self.section_headers()?,
            self.segment_headers()?,
        );
        let mut parts: Vec<(u64, &[u8], &[u8])> = vec![
            (0, &header, b"the ELF header"),
            (self.header.section_table, &sections, b"the section headers"),
            (self.header.segment_table, &segments, b"the program headers"),
        ];
        for section in &self.sections {
            if section.bytes().len() as u64 != section.file_size() {
                return Err(Error::Invalid(format!(
                    "{} has {} bytes but room for {}",
                    section.name.escape_ascii(),
                    section.bytes().len(),
                    section.size
                )));
            }
            parts.push((section.offset, section.bytes(), &section.name));
        }
        parts.extend(
            self.strays
                .iter()
                .map(|stray| (stray.offset, &*stray.data, &b"stray bytes"[..])),
        );
        parts.retain(|(_, data, _)| !data.is_empty());
        parts.sort_by_key(|&(offset, ..)| offset);

        let mut out = Vec::with_capacity(size as usize);
        let mut last: &[u8] = b"";
        for (offset, data, name) in parts {
            let offset = offset as usize;
            out.resize(out.len().max(offset), 0);
            let (shared, fresh) = data.split_at(data.len().min(out.len() - offset));
            if out[offset..offset + shared.len()] != *shared {
                return Err(Error::Invalid(format!(
                    "{} and {} overlap at offset {offset:#x} and differ there",
                    last.escape_ascii(),
                    name.escape_ascii()
                )));
            }
            if !fresh.is_empty() {
                out.extend_from_slice(fresh);
                last = name;
            }
        }
        out.resize(size as usize, 0);
        Ok(out)
    }

    pub(crate) fn has_many_sections(&self) -> bool {
        self.sections.len() >= elf::SHN_LORESERVE.into()
    }

    fn short_names_index(&self) -> Option<u16> {
        u16::try_from(self.header.names_section)
            .ok()
            .filter(|&index| index < elf::SHN_LORESERVE)
    }

    /// The bytes of the file header.
    pub fn file_header(&self) -> Result<Vec<u8>, Error> {
        let header = &self.header;
        let class = header.class;
        let segments = u16::try_from(self.segments.len())
            .map_err(|_| Error::Invalid("too many program headers".into()))?;
        let class_byte = if class == Class::Elf64 {
            elf::ELFCLASS64
        } else {
            elf::ELFCLASS32
        };
        let mut out = Vec::new();
        Fields {
            class,
            out: &mut out,
        }
        .bytes(&elf::ELFMAG)
        .bytes(&[
            class_byte,
            elf::ELFDATA2LSB,
            elf::EV_CURRENT,
            header.os_abi,
            header.abi_version,
        ])
        .bytes(&header.padding)
        .half(header.kind)
        .half(header.machine)
        .word(header.version)
        .wide(header.entry)?
        .wide(header.segment_table)?
        .wide(header.section_table)?
        .word(header.flags)
        .half(class.header_size() as u16)
        .half(header.segment_entry_size)
        .half(segments)
        .half(header.section_entry_size)
        .half(if self.has_many_sections() {
            0
        } else {
            self.sections.len() as u16
        })
        .half(self.short_names_index().unwrap_or(elf::SHN_XINDEX));
        Ok(out)
    }

    /// The bytes of the section header table.
    pub fn section_headers(&self) -> Result<Vec<u8>, Error> {
        let mut out = Vec::with_capacity(self.section_table_size() as usize);
        for (index, section) in self.sections.iter().enumerate() {
            let (mut size, mut link) = (section.size, section.link);
            if index == 0 && self.has_many_sections() {
                size = self.sections.len() as u64;
            }
            if index == 0 && self.short_names_index().is_none() {
                link = self.header.names_section;
            }
            Fields {
                class: self.header.class,
                out: &mut out,
            }
            .word(section.name_offset)
            .word(section.kind)
            .wide(section.flags)?
            .wide(section.address)?
            .wide(section.offset)?
            .wide(size)?
            .word(link)
            .word(section.info)
            .wide(section.align)?
            .wide(section.entry_size)?;
        }
        Ok(out)
    }

    /// The bytes of the program header table.
    pub fn segment_headers(&self) -> Result<Vec<u8>, Error> {
        let class = self.header.class;
        let mut out = Vec::new();
        let mut fields = Fields {
            class,
            out: &mut out,
        };
        for segment in &self.segments {
            fields.word(segment.kind);
            if class == Class::Elf64 {
                fields.word(segment.flags);
            }
            for value in [
                segment.offset,
                segment.address,
                segment.physical_address,
                segment.file_size,
                segment.memory_size,
            ] {
                fields.wide(value)?;
            }
            if class == Class::Elf32 {
                fields.word(segment.flags);
            }
            fields.wide(segment.align)?;
        }
        Ok(out)
    }
}
