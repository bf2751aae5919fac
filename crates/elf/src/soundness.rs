//! What shows that a file is damaged, although it can be read.

use crate::{Elf, Section, consts};

/// Two sections may be the same bytes. Many more would make work that grows faster than the file.
const MOST_CLAIMS_ON_A_BYTE: u64 = 4;

impl Elf<'_> {
    /// What is so wrong with the section table that no source should be written of the file.
    pub fn damage(&self) -> Option<String> {
        let is_void = |section: &Section| section.kind == consts::SHT_NULL && section.size > 0;
        if let Some(index) = self.sections.iter().skip(1).position(is_void) {
            return Some(format!(
                "the file is damaged: section {} has a size but no type",
                index + 1
            ));
        }
        let sizes = self.sections.iter().map(Section::file_size);
        let claimed = sizes.fold(0, u64::saturating_add);
        let size = self.size.max(self.content_end());
        (claimed / MOST_CLAIMS_ON_A_BYTE > size).then(|| {
            format!("the file is damaged: its sections claim {claimed} of its {size} bytes")
        })
    }

    /// The first thing in the null section and the tables of names and symbols that no compiler or
    /// linker writes. A disassembler that rebuilds these tables may rely on there being none.
    pub fn irregularity(&self) -> Option<String> {
        let is_strings = |index: u32| {
            let section = self.sections.get(index as usize);
            section.is_some_and(|section| section.kind == consts::SHT_STRTAB)
        };
        if !is_strings(self.header.names_section) {
            return Some("the names of the sections are in no string table".into());
        }
        let mut null = self.sections[0].header();
        if self.has_many_sections() {
            (null.size, null.link) = (0, 0);
        }
        if null != Section::default() {
            return Some("section 0 is not empty".into());
        }
        let mut has_symbols = false;
        self.sections
            .iter()
            .enumerate()
            .find_map(|(index, section)| {
                let problem = match section.kind {
                    consts::SHT_STRTAB if !matches!(section.bytes(), [0] | [0, .., 0]) => {
                        "is a string table that does not start and end with a zero"
                    }
                    consts::SHT_SYMTAB if std::mem::replace(&mut has_symbols, true) => {
                        "is a second symbol table"
                    }
                    consts::SHT_SYMTAB if !is_strings(section.link) => {
                        "is a symbol table whose names are in no string table"
                    }
                    _ => return None,
                };
                Some(format!("section {index} {problem}"))
            })
    }
}
