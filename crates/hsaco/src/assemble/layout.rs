//! `.elf_layout`: the bookkeeping with which a disassembled file is rebuilt byte for byte.

use gpuasm_elf::{Class, Elf, Header, Section, Segment, Stray, Symbol, consts};
use gpuasm_syntax::arguments::Arguments;
use gpuasm_syntax::limits::MAX_ALIGNMENT;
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
            let is = |name: &str| word.eq_ignore_ascii_case(name);
            match Strings::ALL.iter().find(|strings| is(strings.1)) {
                Some(strings) => layout.strings = strings.0,
                None if is("fixed") => layout.is_fixed = true,
                None if is("tables") => (layout.has_tables, layout.is_fixed) = (true, true),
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
                    self.layout_line(&mut layout, name, arguments)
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

    fn layout_line(&self, layout: &mut Layout<'a>, name: &'a str, text: &'a str) -> Result<()> {
        let (elf, arguments) = (
            &mut layout.elf,
            &mut Arguments::new(text, self.reader.scope()),
        );
        match name.to_ascii_lowercase().as_str() {
            ".elf_header" => read_header(arguments, elf)?,
            ".elf_section" => {
                let (section, unique) = read_section(arguments)?;
                let source = self.section_indices.get(&(section.name.to_vec(), unique));
                layout.contents.push(source.copied());
                elf.sections.push(section);
            }
            ".elf_segment" => {
                let mut values = [0; _];
                for (value, given) in values
                    .iter_mut()
                    .zip(arguments.bare_options(Segment::FIELDS)?)
                {
                    *value = given.value()?;
                }
                let segment = Segment::from_values(values);
                elf.segments
                    .push(segment.map_err(|error| Diagnostic::error(text, error.to_string()))?);
            }
            ".elf_bytes" => elf.strays.push(Stray {
                offset: arguments.number()?,
                data: arguments.comma()?.cursor.string()?.into(),
            }),
            ".elf_symbol" => layout.symbols.push(self.read_symbol(arguments)?),
            _ => {
                return Err(Diagnostic::error(
                    name,
                    "this does not belong in `.elf_layout`",
                ));
            }
        }
        arguments.cursor.end()
    }

    fn read_symbol(&self, arguments: &mut Arguments<'_, 'a>) -> Result<Listed<'a>> {
        let (name, rank) = (arguments.cursor.name()?, arguments.comma()?.number()?);
        let mut own = None;
        if arguments.cursor.eat(b',') {
            let value = self.expression(&mut arguments.cursor)?;
            let [section, kind, binding, other, size] =
                arguments.options(["section", "type", "binding", "other", "size"])?;
            let fields = Symbol {
                section: section.value()?,
                kind: kind.value()?,
                binding: binding.value()?,
                other: other.value()?,
                size: size.value()?,
                ..Symbol::default()
            };
            own = Some((fields, value));
        }
        Ok(Listed { name, rank, own })
    }
}

fn read_header(arguments: &mut Arguments, elf: &mut Elf) -> Result<()> {
    #[rustfmt::skip]
    let [kind, os_abi, abi_version, flags, entry, segments, segment_size, sections, names, size] =
        arguments.bare_options([
            "type", "os_abi", "abi_version", "flags", "entry", "segments", "segment_size", "sections", "names", "size",
        ])?;
    elf.size = size.value()?;
    elf.header = Header {
        os_abi: os_abi.value()?,
        abi_version: abi_version.value()?,
        flags: flags.value()?,
        entry: entry.value()?,
        segment_table: segments.value()?,
        segment_entry_size: segment_size.value()?,
        section_table: sections.value()?,
        names_section: names.value()?,
        ..Header::new(Class::Elf64, kind.value()?, consts::EM_AMDGPU)
    };
    Ok(())
}

/// The header of a section, and its `unique` number.
fn read_section(arguments: &mut Arguments) -> Result<(Section<'static>, i64)> {
    let name = arguments.cursor.string()?.into();
    #[rustfmt::skip]
    let [kind, flags, address, offset, size, link, info, align, entry_size, unique, name_offset] =
        arguments.options([
            "type", "flags", "address", "offset", "size", "link", "info", "align", "entry_size", "unique", "name",
        ])?;
    if let Some(text) = align.text
        && align.value::<u64>()? > MAX_ALIGNMENT
    {
        let message = format!("an alignment is at most {MAX_ALIGNMENT} bytes");
        return Err(Diagnostic::error(text, message));
    }
    let section = Section {
        name,
        name_offset: name_offset.value()?,
        kind: kind.value()?,
        flags: flags.value()?,
        address: address.value()?,
        offset: offset.value()?,
        size: size.value()?,
        link: link.value()?,
        info: info.value()?,
        align: align.value()?,
        entry_size: entry_size.value()?,
        data: None,
    };
    Ok((section, unique.value()?))
}
