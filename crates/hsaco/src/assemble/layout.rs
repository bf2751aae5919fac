//! `.elf_layout`: the bookkeeping with which a disassembled file is rebuilt byte for byte.

use gpuasm_elf::{Class, Elf, Header, Section, Segment, Stray, Symbol, consts};
use gpuasm_syntax::{Cursor, Diagnostic, Result, Statement};

use super::{Assembler, Later};
use crate::link::tables::Strings;

/// A symbol of the layout.
pub struct Listed<'a> {
    pub name: &'a str,
    pub rank: u32,
    /// For one that the rest of the source does not define: its fields, and its value.
    pub own: Option<(Symbol<'static>, Later<'a>)>,
}

pub struct Layout<'a> {
    pub opener: &'a str,
    /// The headers as they were. Sections have no contents.
    pub elf: Elf<'static>,
    /// For each section, the one of the source that has its contents.
    pub contents: Vec<Option<usize>>,
    /// In the order of their names in the file.
    pub symbols: Vec<Listed<'a>>,
    pub strings: Strings,
    /// The source gives the tables too.
    pub has_tables: bool,
    /// No section may change its size.
    pub is_fixed: bool,
}

impl<'a> Assembler<'a> {
    /// Reads `name=number` pairs. Those that are left out are 0.
    fn fields<const N: usize>(
        &self,
        cursor: &mut Cursor<'a>,
        names: [&str; N],
    ) -> Result<[u64; N]> {
        let mut values = [0; N];
        while !cursor.is_empty() {
            let name = cursor.name()?;
            let index = names
                .iter()
                .position(|known| known.eq_ignore_ascii_case(name));
            let index = index.ok_or_else(|| {
                Diagnostic::error(name, format!("expected one of {}", names.join(", ")))
            })?;
            cursor.expect(b'=')?;
            values[index] = cursor.constant(self.reader.scope())? as u64;
            cursor.eat(b',');
        }
        Ok(values)
    }

    pub(super) fn layout(&mut self, opener: &'a str, cursor: &mut Cursor<'a>) -> Result<()> {
        let elf = Elf {
            sections: vec![Section::default()],
            ..Elf::default()
        };
        let (contents, symbols, strings) = (vec![None], Vec::new(), Strings::default());
        let mut layout = Layout {
            opener,
            elf,
            contents,
            symbols,
            strings,
            has_tables: false,
            is_fixed: false,
        };
        while let Some(word) = cursor.word() {
            match Strings::ALL.iter().find(|strings| strings.1 == word) {
                Some(strings) => layout.strings = strings.0,
                None if word == "fixed" => layout.is_fixed = true,
                None if word == "tables" => (layout.has_tables, layout.is_fixed) = (true, true),
                None => {
                    return Err(Diagnostic::error(
                        word,
                        "expected one of plain, shared, merged, fixed, tables",
                    ));
                }
            }
            cursor.eat(b',');
        }
        loop {
            match self.reader.next_statement()? {
                Some(Statement::Directive { name, .. })
                    if name.eq_ignore_ascii_case(".end_elf_layout") =>
                {
                    break;
                }
                Some(Statement::Directive { name, arguments }) => {
                    self.layout_line(&mut layout, name, Cursor::new(arguments))
                        .inspect_err(|_| self.reader.stop())?;
                }
                _ => {
                    return Err(Diagnostic::error(
                        opener,
                        "this has no `.end_elf_layout` after its directives",
                    ));
                }
            }
        }
        self.layout.replace(layout).map_or(Ok(()), |first| {
            Err(Diagnostic::error(opener, "a source holds one code object")
                .with_label(first.opener, "the first ends here"))
        })
    }

    fn layout_line(
        &mut self,
        layout: &mut Layout<'a>,
        name: &'a str,
        mut cursor: Cursor<'a>,
    ) -> Result<()> {
        let (elf, cursor) = (&mut layout.elf, &mut cursor);
        match name.to_ascii_lowercase().as_str() {
            ".elf_header" => {
                let names = [
                    "type",
                    "os_abi",
                    "abi_version",
                    "flags",
                    "entry",
                    "segments",
                    "sections",
                    "names",
                    "size",
                    "segment_size",
                ];
                let [
                    kind,
                    os_abi,
                    abi_version,
                    flags,
                    entry,
                    segment_table,
                    section_table,
                    names,
                    size,
                    segment_size,
                ] = self.fields(cursor, names)?;
                let standard = Header::new(Class::Elf64, kind as u16, consts::EM_AMDGPU);
                elf.size = size;
                elf.header = Header {
                    os_abi: os_abi as u8,
                    abi_version: abi_version as u8,
                    flags: flags as u32,
                    entry,
                    segment_table,
                    section_table,
                    segment_entry_size: segment_size as u16,
                    names_section: names as u32,
                    ..standard
                };
            }
            ".elf_section" => {
                let name = cursor.string()?;
                cursor.eat(b',');
                let names = [
                    "type",
                    "flags",
                    "address",
                    "offset",
                    "size",
                    "link",
                    "info",
                    "align",
                    "entry_size",
                    "unique",
                    "name",
                ];
                let [
                    kind,
                    flags,
                    address,
                    offset,
                    size,
                    link,
                    info,
                    align,
                    entry_size,
                    unique,
                    name_offset,
                ] = self.fields(cursor, names)?;
                if align > gpuasm_syntax::limits::MAX_ALIGNMENT {
                    return Err(Diagnostic::error(
                        layout.opener,
                        "the alignment of a section is too large",
                    ));
                }
                layout.contents.push(
                    self.section_indices
                        .get(&(name.clone(), unique as i64))
                        .copied(),
                );
                let (kind, link, info, name_offset) =
                    (kind as u32, link as u32, info as u32, name_offset as u32);
                let name = name.into();
                elf.sections.push(Section {
                    name,
                    name_offset,
                    kind,
                    flags,
                    address,
                    offset,
                    size,
                    link,
                    info,
                    align,
                    entry_size,
                    data: None,
                });
            }
            ".elf_segment" => {
                let text = cursor.rest();
                let segment = Segment::from_values(self.fields(cursor, Segment::FIELDS)?);
                elf.segments
                    .push(segment.map_err(|error| Diagnostic::error(text, error.to_string()))?);
            }
            ".elf_bytes" => {
                let offset = cursor.constant(self.reader.scope())? as u64;
                cursor.expect(b',')?;
                elf.strays.push(Stray {
                    offset,
                    data: cursor.string()?.into(),
                });
            }
            ".elf_symbol" => {
                let name = cursor.name()?;
                cursor.expect(b',')?;
                let mut listed = Listed {
                    name,
                    rank: cursor.constant(self.reader.scope())? as u32,
                    own: None,
                };
                if cursor.eat(b',') {
                    let value = self.expression(cursor)?;
                    cursor.eat(b',');
                    let [section, kind, binding, other, size] =
                        self.fields(cursor, ["section", "type", "binding", "other", "size"])?;
                    let (section, kind, binding, other) =
                        (section as u16, kind as u8, binding as u8, other as u8);
                    listed.own = Some((
                        Symbol {
                            section,
                            kind,
                            binding,
                            other,
                            size,
                            ..Symbol::default()
                        },
                        value,
                    ));
                }
                layout.symbols.push(listed);
            }
            _ => {
                return Err(Diagnostic::error(
                    name,
                    "this does not belong in `.elf_layout`",
                ));
            }
        }
        cursor.end()
    }
}
