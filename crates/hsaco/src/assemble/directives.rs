//! The directives for sections, symbols and data.

use gpuasm_elf::consts;
use gpuasm_syntax::{Cursor, Diagnostic, Place, Result, data, unescape_name};
use memchr::memmem;

use super::target::target_word;
use super::{Assembler, Fixup, Later, Use, short};
use crate::link::KINDS;
use crate::{descriptor, metadata};

/// The letters of a section's flags.
const FLAGS: [(u8, u32); 9] = [
    (b'a', consts::SHF_ALLOC),
    (b'w', consts::SHF_WRITE),
    (b'x', consts::SHF_EXECINSTR),
    (b'M', consts::SHF_MERGE),
    (b'S', consts::SHF_STRINGS),
    (b'e', consts::SHF_EXCLUDE),
    (b'R', 1 << 21),
    // Groups matter only where several objects are linked, and no group section is written.
    (b'G', 0),
    (b'o', 0),
];

/// Directives that only describe the source to a debugger or to LLVM.
const IGNORED: [&str; 7] = [
    ".file",
    ".loc",
    ".ident",
    ".addrsig",
    ".addrsig_sym",
    ".amd_amdgpu_isa",
    ".cg_profile",
];
#[rustfmt::skip]
const KNOWN: [&str; 33] = [
    ".target", ".kernel", ".end",
    ".amdgcn_target", ".amdhsa_code_object_version", ".amdhsa_kernel", ".amdgpu_metadata", ".amdgpu_lds",
    ".wavefront_size", ".text", ".data", ".rodata", ".section", ".globl", ".global", ".weak", ".protected",
    ".hidden", ".type", ".size", ".p2align", ".byte", ".short", ".long", ".quad", ".fill", ".zero", ".ascii",
    ".macro", ".endm", ".include", ".endif", ".rept",
];

impl<'a> Assembler<'a> {
    pub(super) fn directive(&mut self, name: &'a str, arguments: &'a str) -> Result<()> {
        let mut cursor = Cursor::new(arguments);
        let kind = name.to_ascii_lowercase();
        if self.kernel_directive(&kind, name, arguments)? {
            return Ok(());
        }
        match kind.as_str() {
            ".amdgcn_target" => self.declare_target(cursor.quoted()?)?,
            ".target" => self.declare_target(cursor.take(target_word(cursor.rest()).len()))?,
            ".kernel" => self.open_kernel(name, cursor.name()?)?,
            _ if short::DIRECTIVES.contains(&&*kind) => {
                return Err(Diagnostic::error(
                    name,
                    "this belongs between `.kernel` and `.end`",
                ));
            }
            ".amdhsa_code_object_version" => {
                let version = u8::try_from(cursor.constant(self.reader.scope())?)
                    .ok()
                    .filter(|version| (4..=6).contains(version));
                self.version = version.ok_or_else(|| {
                    Diagnostic::error(arguments, "the code object versions are 4, 5 and 6")
                })?;
            }
            ".wavefront_size" => {
                let (target, lanes) = (self.target(name)?, cursor.constant(self.reader.scope())?);
                let changed = u32::try_from(lanes)
                    .ok()
                    .and_then(|lanes| target.with_wave_size(lanes));
                let message = || format!("{} has no waves of {lanes} lanes", target.chip().name);
                self.target = Some(changed.ok_or_else(|| Diagnostic::error(arguments, message()))?);
            }
            ".amdhsa_kernel" => self.kernel(name, cursor.name()?)?,
            ".amdgpu_metadata" => self.metadata(name)?,
            ".elf_layout" => self.layout(name, &mut cursor)?,
            ".text" | ".data" | ".rodata" | ".bss" => {
                self.selected = (self.section(kind.as_bytes(), 0), self.selected.0)
            }
            ".section" | ".pushsection" => {
                self.saved
                    .extend((kind == ".pushsection").then_some(self.selected));
                self.select_section(&mut cursor)?;
            }
            ".popsection" => {
                self.selected = self
                    .saved
                    .pop()
                    .ok_or_else(|| Diagnostic::error(name, "this has no `.pushsection`"))?
            }
            ".previous" => self.selected = (self.selected.1, self.selected.0),
            ".globl" | ".global" | ".weak" | ".local" | ".protected" | ".hidden" | ".internal" => {
                loop {
                    let attributes = self.attributes(cursor.name()?);
                    match kind.as_str() {
                        ".weak" => attributes.binding = Some(consts::STB_WEAK),
                        ".local" => attributes.binding = Some(consts::STB_LOCAL),
                        ".protected" => attributes.visibility = Some(consts::STV_PROTECTED),
                        ".hidden" => attributes.visibility = Some(consts::STV_HIDDEN),
                        ".internal" => attributes.visibility = Some(consts::STV_INTERNAL),
                        _ => attributes.binding = Some(consts::STB_GLOBAL),
                    }
                    if !cursor.eat(b',') {
                        break;
                    }
                }
            }
            ".type" => {
                let symbol = cursor.name()?;
                cursor.eat(b',');
                self.attributes(symbol).kind = type_name(
                    &mut cursor,
                    &[("function", 2), ("object", 1), ("notype", 0)],
                )? as u8;
            }
            ".size" => {
                let symbol = cursor.name()?;
                cursor.expect(b',')?;
                self.attributes(symbol).size = Some(self.expression(&mut cursor)?);
            }
            ".amdgpu_lds" | ".comm" | ".lcomm" => self.variable(&kind, &mut cursor)?,
            ".reloc" => self.relocation(&mut cursor)?,
            ".pinned" => {
                let offset = cursor.constant(self.reader.scope())?;
                // The code object that a patch goes into has the same pins.
                if offset as u64 != self.here().offset && !self.is_patch {
                    return Err(Diagnostic::error(name, format!("this has moved from {offset:#x} to {:#x}", self.here().offset))
                        .with_help("the file holds an address that could not be traced, so its code must keep its place"));
                }
            }
            // Says where in a library a patch goes.
            ".bundle" => drop(cursor.constant(self.reader.scope())?),
            ".end" => self.reader.stop(),
            _ if IGNORED.contains(&&*kind) || kind.starts_with(".cfi_") => return Ok(()),
            _ => {
                return self
                    .data_directive(if kind == ".inst" { ".long" } else { name }, arguments);
            }
        }
        cursor.end()
    }

    /// Takes an expression, to be evaluated later.
    pub(super) fn expression(&self, cursor: &mut Cursor<'a>) -> Result<Later<'a>> {
        let start = *cursor;
        cursor.value(self.reader.scope())?;
        Ok(self.later(cursor.since(start)))
    }

    /// Reads `name, "flags", @type, entry size, group, comdat, unique, number`.
    fn select_section(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let name = if cursor.peek() == Some(b'"') {
            cursor.string()?
        } else {
            cursor.argument().as_bytes().to_vec()
        };
        let (mut flags, mut kind, mut entry_size, mut unique) = (0, None, 0, 0);
        while cursor.eat(b',') {
            match cursor.peek() {
                Some(b'"') if kind.is_none() => {
                    let letters = cursor.quoted()?;
                    let flag = |letter| {
                        FLAGS
                            .iter()
                            .find(|flag| flag.0 == letter)
                            .map(|flag| flag.1)
                    };
                    let all = letters
                        .bytes()
                        .try_fold(0, |all, letter| Some(all | flag(letter)?));
                    flags = all.ok_or_else(|| {
                        Diagnostic::error(
                            letters,
                            "the flags of a section are a, w, x, M, S, e, R, G and o",
                        )
                    })?;
                }
                Some(b'#') => {
                    flags |= type_name(cursor, &[("alloc", 2), ("write", 1), ("execinstr", 4)])?
                }
                Some(b'@' | b'%') => {
                    kind = Some(type_name(
                        cursor,
                        &[
                            ("progbits", 1),
                            ("note", 7),
                            ("nobits", 8),
                            ("init_array", 14),
                            ("fini_array", 15),
                        ],
                    )?)
                }
                _ if flags & consts::SHF_MERGE != 0 && entry_size == 0 => {
                    entry_size = cursor.constant(self.reader.scope())? as u64
                }
                _ if cursor.name()?.eq_ignore_ascii_case("unique") && cursor.eat(b',') => {
                    unique = cursor.constant(self.reader.scope())?
                }
                _ => {}
            }
        }
        self.selected = (self.section(&name, unique), self.selected.0);
        let section = &mut self.sections[self.selected.0];
        section.flags |= u64::from(flags);
        (section.kind, section.entry_size) = (
            kind.unwrap_or(section.kind),
            entry_size.max(section.entry_size),
        );
        Ok(())
    }

    /// Reads `name, size, alignment`.
    fn variable(&mut self, kind: &str, cursor: &mut Cursor<'a>) -> Result<()> {
        let name = cursor.name()?;
        cursor.expect(b',')?;
        let size = cursor.argument();
        let alignment = if cursor.eat(b',') {
            cursor.argument()
        } else {
            "4"
        };
        if kind == ".amdgpu_lds" {
            let number = |text| {
                self.reader
                    .scope()
                    .constant(text)
                    .map(|number| number as u64)
            };
            let lds = Some((number(size)?, number(alignment)?))
                .filter(|(size, alignment)| *size <= 1 << 19 && alignment.is_power_of_two());
            let lds = lds.ok_or_else(|| {
                Diagnostic::error(
                    name,
                    "this needs a size that fits in LDS, and a power of two to align to",
                )
            })?;
            let attributes = self.attributes(name);
            (attributes.lds, attributes.kind) = (Some(lds), consts::STT_OBJECT);
            return Ok(());
        }
        let bss = self.section(b".bss", 0);
        let selected = std::mem::replace(&mut self.selected.0, bss);
        let defined = self.data_directive(".balign", alignment).and_then(|()| {
            let label = self.reader.symbols_mut().define_label(name)?;
            self.place_label(label);
            self.data_directive(".zero", size)
        });
        let size = Some(self.later(size));
        self.selected.0 = selected;
        let attributes = self.attributes(name);
        (attributes.size, attributes.kind) = (size, consts::STT_OBJECT);
        attributes.binding = attributes
            .binding
            .or((kind == ".comm").then_some(consts::STB_GLOBAL));
        defined
    }

    /// Reads `place, R_AMDGPU_KIND, value`.
    fn relocation(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let (section, offset) = self.reader.scope().address(cursor.argument())?;
        cursor.expect(b',')?;
        let name = cursor.name()?;
        let upper = name.to_ascii_uppercase();
        let kind = KINDS
            .iter()
            .position(|kind| upper.strip_prefix("R_AMDGPU_") == Some(kind.0));
        let kind = kind.ok_or_else(|| Diagnostic::error(name, "unknown kind of relocation"))?;
        let value = if cursor.eat(b',') {
            self.expression(cursor)?
        } else {
            self.later("0")
        };
        let place = Place {
            section: section.unwrap_or(self.here().section),
            offset: offset as u64,
        };
        self.fixups.push(Fixup {
            place,
            size: 0,
            used_as: Use::Relocation(kind as u32),
            value,
        });
        Ok(())
    }

    fn is_disassembled(&self) -> bool {
        let mut ends = [".end_elf_layout", ".END_ELF_LAYOUT"].into_iter();
        ends.any(|end| memmem::rfind(self.text.as_bytes(), end.as_bytes()).is_some())
    }

    fn metadata(&mut self, opener: &'a str) -> Result<()> {
        let yaml = self.reader.raw_until(opener, ".end_amdgpu_metadata")?;
        let note =
            metadata::from_yaml(yaml, true).or_else(|error| match self.is_disassembled() {
                // A file comes back as it was, even if it lacks what the runtime needs.
                true => metadata::from_yaml(yaml, false),
                false => Err(error),
            })?;
        let index = self.note_section();
        self.sections[index]
            .data
            .get_or_insert_default()
            .to_mut()
            .extend(note);
        Ok(())
    }

    fn data_directive(&mut self, name: &'a str, arguments: &'a str) -> Result<()> {
        let (scope, here) = (self.reader.scope(), self.here());
        let section = &mut self.sections[self.selected.0];
        let bytes = section.data.get_or_insert_default().to_mut();
        if let Some(mut alignment) = data::alignment(name, arguments, scope)? {
            if section.flags & u64::from(consts::SHF_EXECINSTR) != 0
                && matches!(alignment.fill, None | Some((0, 1)))
            {
                alignment.fill = Some((descriptor::S_NOP.into(), 4));
            }
            alignment.pad(bytes);
            section.align = section.align.max(alignment.bytes);
            return Ok(());
        }
        let mut fixups = Vec::new();
        if !data::emit(name, arguments, scope, bytes, &mut fixups)? {
            let unknown = Diagnostic::error(
                name,
                format!("unknown directive `{}`", unescape_name(name).escape_ascii()),
            );
            return Err(match name.to_ascii_lowercase().as_str() {
                ".amd_kernel_code_t"
                | ".amdgpu_hsa_kernel"
                | ".hsa_code_object_version"
                | ".hsa_code_object_isa" => {
                    self.reader.stop();
                    unknown.with_help("this belongs to code object version 2; later versions use `.amdhsa_kernel`")
                }
                ".sreg" | ".sgpr" | ".vreg" | ".vgpr" | ".agpr" => unknown.with_help(
                    "`.reg`, `.ureg` and `.areg` declare vector, scalar and accumulation registers",
                ),
                _ => unknown.with_nearest(name, KNOWN.into_iter().chain(short::DIRECTIVES)),
            });
        }
        self.fixups.extend(fixups.into_iter().map(|fixup| {
            let place = Place {
                offset: fixup.offset as u64,
                ..here
            };
            let value = Later {
                text: fixup.expression,
                moment: fixup.moment,
                dot: place,
            };
            Fixup {
                place,
                size: fixup.size.into(),
                used_as: Use::Data,
                value,
            }
        }));
        Ok(())
    }
}

/// Takes one of `names` after any `@`, `%` or `#`, and returns its number.
fn type_name(cursor: &mut Cursor, names: &[(&str, u32)]) -> Result<u32> {
    let _ = cursor.eat(b'@') || cursor.eat(b'%') || cursor.eat(b'#');
    let (start, word) = (*cursor, cursor.name()?.to_ascii_lowercase());
    let word = if word == "stt_func" {
        "function"
    } else {
        word.trim_start_matches("stt_")
    };
    let known = || {
        names
            .iter()
            .map(|name| name.0)
            .collect::<Vec<_>>()
            .join(", ")
    };
    names
        .iter()
        .find(|name| name.0 == word)
        .map(|name| name.1)
        .ok_or_else(|| start.expected(&format!("one of {}", known())))
}
