//! `.elf` and all that follows it: the file around the functions, as it was laid out.

use gpuasm_elf::{Class, Elf, Header, Section, Segment, Stray, Symbol, consts, cuda};
use gpuasm_sass::Target;
use gpuasm_syntax::{Diagnostic, Result};
use rustc_hash::FxHashMap;

use super::arguments::Arguments;
use super::attributes;
use super::variables::Total;
use crate::Value;
use crate::file::COUNTS;
use crate::format::attribute::{self, Record};
use crate::format::strings::Strings;
use crate::format::{self, section};
use crate::print::{FILE_KINDS, SECTION_KINDS, SEGMENT_KINDS, SYMBOL_BINDINGS, SYMBOL_KINDS};
use crate::program::Container;

/// What a `.section` says beyond its header.
#[derive(Default)]
struct Extra<'a> {
    directive: &'a str,
    name_offset: Option<u32>,
    same_as: Option<usize>,
    /// Each with its name and the offset that the name is to have.
    symbols: Vec<(Symbol<'static>, Vec<u8>, Option<u32>)>,
}

pub struct ContainerReader<'a> {
    directive: &'a str,
    elf: Elf<'static>,
    extras: Vec<Extra<'a>>,
    second_form: Option<u32>,
    /// Where the sections so far ended in the file.
    end: u64,
    /// Whether data goes to the last stray bytes, and not to the last section.
    in_stray: bool,
    total: Total,
}

impl<'a> ContainerReader<'a> {
    pub fn new(
        target: Target,
        directive: &'a str,
        arguments: &mut Arguments<'_, 'a>,
    ) -> Result<Self> {
        let kind = arguments.keyword_or_number(FILE_KINDS, "a type of file")?;
        let [
            class,
            abi,
            os_abi,
            version,
            flags,
            entry,
            padding,
            names,
            section_table,
            segment_table,
            section_entry_size,
            segment_entry_size,
            size,
        ] = arguments.options([
            "class",
            "abi",
            "os_abi",
            "version",
            "flags",
            "entry",
            "padding",
            "names",
            "section_table",
            "segment_table",
            "section_entry_size",
            "segment_entry_size",
            "size",
        ])?;
        let class = match class.get::<u8>()? {
            Some(32) => Class::Elf32,
            None | Some(64) => Class::Elf64,
            _ => {
                return Err(Diagnostic::error(
                    class.text.unwrap_or(directive),
                    "the class is 32 or 64",
                ));
            }
        };
        let usual = Header::new(class, kind, format::MACHINE);
        let [padding @ .., _] = padding.value::<u64>()?.to_le_bytes();
        let mut header = Header {
            os_abi: os_abi.value()?,
            abi_version: abi.value()?,
            padding,
            version: version.value()?,
            entry: entry.value()?,
            flags: flags.value()?,
            segment_table: segment_table.value()?,
            segment_entry_size: segment_entry_size
                .get()?
                .unwrap_or(usual.segment_entry_size),
            section_table: section_table.value()?,
            section_entry_size: section_entry_size
                .get()?
                .unwrap_or(usual.section_entry_size),
            names_section: names.value()?,
            ..usual
        };
        header.flags |= target.sm() << format::sm_shift(&header);
        let elf = Elf {
            header,
            size: size.value()?,
            ..Elf::default()
        };
        Ok(ContainerReader {
            directive,
            elf,
            extras: Vec::new(),
            second_form: None,
            end: class.header_size(),
            in_stray: false,
            total: Total::default(),
        })
    }

    /// Carries out a directive. Returns `false` if it is none of these.
    pub fn directive(
        &mut self,
        kind: &str,
        name: &'a str,
        mut arguments: Arguments<'_, 'a>,
    ) -> Result<bool> {
        let arguments = &mut arguments;
        match kind {
            ".second_form" => self.second_form = Some(arguments.number()?),
            ".section" => self.section(name, arguments)?,
            ".symbol" => self.symbol(name, arguments)?,
            ".segment" => self.elf.segments.push(segment(arguments)?),
            ".stray" => {
                self.elf.strays.push(Stray {
                    offset: arguments.number()?,
                    data: Default::default(),
                });
                self.in_stray = true;
            }
            ".attribute" => {
                let attribute = attributes::attribute(arguments, |arguments| {
                    arguments.number().map(Value::Number)
                })?;
                let mut values: Vec<_> = attribute
                    .values
                    .iter()
                    .flatten()
                    .map(|value| {
                        if let Value::Number(number) = value {
                            *number
                        } else {
                            0
                        }
                    })
                    .collect();
                // The function supplies the count.
                values.extend((values.len() == 1 && COUNTS.contains(&attribute.id)).then_some(0));
                let bytes =
                    attribute::write(&[Record::new(attribute.id, attribute.format, values)])
                        .map_err(|_| {
                            Diagnostic::error(name, "an attribute holds less than 64 KiB")
                        })?;
                open_data(&mut self.elf, self.in_stray, name)?.extend(bytes);
            }
            _ => {
                let (mut fixups, text) = (Vec::new(), arguments.cursor.rest());
                let data = open_data(&mut self.elf, self.in_stray, name)?;
                let known = self
                    .total
                    .emit(name, text, arguments.scope, data, &mut fixups)?;
                return fixups.first().map_or(Ok(known), |fixup| {
                    arguments.scope.constant(fixup.expression).map(|_| known)
                });
            }
        }
        arguments.cursor.end().map(|()| true)
    }

    fn section(&mut self, directive: &'a str, arguments: &mut Arguments<'_, 'a>) -> Result<()> {
        let (text, index) = (arguments.cursor.token(), arguments.number()?);
        if index == 1 && self.elf.sections.is_empty() {
            self.elf.sections.push(Section::default());
            self.extras.push(Extra::default());
        }
        in_sequence(text, index, self.elf.sections.len(), "section")?;
        let name = arguments.comma()?.name()?;
        let kind = arguments
            .comma()?
            .keyword_or_number(SECTION_KINDS, "a type of section")?;
        let [
            flags,
            link,
            info,
            align,
            entry_size,
            address,
            size,
            offset,
            name_offset,
            same_as,
        ] = arguments.options([
            "flags",
            "link",
            "info",
            "align",
            "entry_size",
            "address",
            "size",
            "offset",
            "name_offset",
            "same_as",
        ])?;
        let has_bytes =
            !matches!(kind, consts::SHT_NULL | consts::SHT_NOBITS) && !cuda::is_nobits(kind);
        let align: u64 = align.value()?;
        let section = Section {
            name: name.into(),
            name_offset: 0,
            kind,
            flags: flags.value()?,
            address: address.value()?,
            offset: offset
                .get()?
                .or(self.end.checked_next_multiple_of(align.max(1)))
                .unwrap_or(u64::MAX),
            size: size.value()?,
            link: link.value()?,
            info: info.value()?,
            align,
            entry_size: entry_size.value()?,
            data: has_bytes.then(Default::default),
        };
        if section.file_size() > 0 {
            self.end = self.end.max(section.offset.saturating_add(section.size));
        }
        if self.end > gpuasm_syntax::limits::MAX_OUTPUT_BYTES as u64 {
            self.end = 0;
            return Err(Diagnostic::error(
                directive,
                "the output would pass the limit of 1 GiB",
            ));
        }
        self.extras.push(Extra {
            directive,
            name_offset: name_offset.get()?,
            same_as: same_as.get()?,
            symbols: Vec::new(),
        });
        self.elf.sections.push(section);
        self.in_stray = false;
        Ok(())
    }

    fn symbol(&mut self, directive: &'a str, arguments: &mut Arguments<'_, 'a>) -> Result<()> {
        let is_table = self.elf.sections.last().is_some_and(|table| {
            matches!(
                table.kind,
                consts::SHT_SYMTAB | section::SECOND_FORM_SYMBOLS
            )
        });
        let Some(extra) = self.extras.last_mut().filter(|_| is_table) else {
            return Err(Diagnostic::error(
                directive,
                "a symbol must follow the `.section` of a symbol table",
            ));
        };
        in_sequence(
            arguments.cursor.token(),
            arguments.number()?,
            extra.symbols.len(),
            "symbol",
        )?;
        let name = arguments.comma()?.name()?;
        let kind = arguments
            .comma()?
            .keyword_or_number(SYMBOL_KINDS, "a type of symbol")?;
        let binding = arguments
            .comma()?
            .keyword_or_number(SYMBOL_BINDINGS, "a binding")?;
        if kind.max(binding) > 15 {
            return Err(Diagnostic::error(
                directive,
                "the type and the binding of a symbol are 0 to 15",
            ));
        }
        let [section, value, size, other, name_offset] =
            arguments.options(["section", "value", "size", "other", "name_offset"])?;
        let symbol = Symbol {
            kind,
            binding,
            other: other.value()?,
            section: section.value()?,
            value: value.value()?,
            size: size.value()?,
            ..Symbol::default()
        };
        extra.symbols.push((symbol, name, name_offset.get()?));
        Ok(())
    }

    /// Builds the string and symbol tables.
    pub fn finish(self) -> Result<Container> {
        let ContainerReader {
            directive,
            mut elf,
            extras,
            second_form,
            ..
        } = self;
        // The string tables are taken out while the other sections are changed.
        let is_table = |(_, table): &(u32, &mut Section)| table.kind == consts::SHT_STRTAB;
        let given: Vec<_> = ((0..).zip(&mut elf.sections).filter(is_table))
            .map(|(index, table)| (index, table.data.take().unwrap_or_default()))
            .collect();
        let mut tables: FxHashMap<_, _> = (given.iter())
            .map(|(index, bytes)| (*index, (Strings::new(bytes), false)))
            .collect();
        let mut offset =
            |table: u32, name: &[u8], hint: Option<u32>, user: &str| match tables.get_mut(&table) {
                Some((strings, used)) => {
                    *used = true;
                    Ok(strings.offset(name, hint))
                }
                None if name.is_empty() => Ok(hint.unwrap_or(0)),
                None => Err(Diagnostic::error(
                    user,
                    format!("section {table} is not a string table"),
                )),
            };
        for (section, extra) in elf.sections.iter_mut().zip(&extras) {
            section.name_offset = offset(
                elf.header.names_section,
                &section.name,
                extra.name_offset,
                directive,
            )?;
        }
        for (section, extra) in elf.sections.iter_mut().zip(&extras) {
            for (symbol, name, hint) in &extra.symbols {
                let symbol = Symbol {
                    name_offset: offset(section.link, name, *hint, extra.directive)?,
                    ..*symbol
                };
                symbol
                    .write(
                        elf.header.class,
                        section.data.get_or_insert_default().to_mut(),
                    )
                    .map_err(|error| Diagnostic::error(extra.directive, error.to_string()))?;
            }
        }
        let has_prototypes = elf
            .section_of_kind(section::PROTOTYPES)
            .is_some_and(|(_, section)| section.size > 0);
        let mut grown: FxHashMap<_, _> = (tables.into_iter().filter(|(_, (_, used))| *used))
            .map(|(index, (strings, _))| (index, strings.into_grown()))
            .collect();
        for (index, given) in given {
            let (table, grown) = (&mut elf.sections[index as usize], grown.remove(&index));
            let Some(mut grown) = grown else {
                table.data = Some(given);
                continue;
            };
            if given.is_empty() {
                let bytes = grown.get_or_insert(vec![0]);
                bytes.resize(bytes.len().max(table.size as usize), 0);
            } else if has_prototypes && given.len() as u64 != table.size {
                let error = Diagnostic::error(
                    extras[index as usize].directive,
                    "`.nv.prototype` holds offsets into the strings, so they cannot move",
                );
                return Err(error
                    .with_help("leave the strings as they were; a new name is added after them"));
            }
            table.data = Some(grown.map_or(given, Into::into));
        }
        for (index, extra) in extras.iter().enumerate() {
            if let Some(twin) = extra.same_as {
                let twin = elf.sections[..index].get(twin).ok_or_else(|| {
                    Diagnostic::error(extra.directive, "`same_as` must name an earlier section")
                })?;
                elf.sections[index].data = twin.data.clone();
            }
        }
        Ok(Container { elf, second_form })
    }
}

/// The contents of the last stray bytes, or else of the last section.
fn open_data<'e>(elf: &'e mut Elf<'static>, in_stray: bool, user: &str) -> Result<&'e mut Vec<u8>> {
    let data = match in_stray {
        true => elf.strays.last_mut().map(|stray| &mut stray.data),
        false => elf
            .sections
            .last_mut()
            .and_then(|section| section.data.as_mut()),
    };
    let closed = || {
        let cause = "no section that has contents is open";
        Diagnostic::error(
            user,
            format!("`{user}` is not a directive that can stand here: {cause}"),
        )
    };
    Ok(data.ok_or_else(closed)?.to_mut())
}

/// Other parts of the file refer to sections and symbols by number, so numbers must not shift.
fn in_sequence(text: &str, index: usize, expected: usize, what: &str) -> Result<()> {
    if index == expected {
        return Ok(());
    }
    Err(
        Diagnostic::error(text, format!("expected {what} {expected}")).with_help(format!(
            "the file refers to each {what} by its number, so add new ones at the end"
        )),
    )
}

fn segment(arguments: &mut Arguments) -> Result<Segment> {
    let text = arguments.cursor.rest();
    let mut values = [0; Segment::FIELDS.len()];
    values[0] = arguments
        .keyword_or_number(SEGMENT_KINDS, "a type of segment")?
        .into();
    let [_, options @ ..] = Segment::FIELDS;
    for (value, setting) in values[1..].iter_mut().zip(arguments.options(options)?) {
        *value = setting.value()?;
    }
    Segment::from_values(values).map_err(|error| Diagnostic::error(text, error.to_string()))
}
