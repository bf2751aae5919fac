//! From source to sections, symbols and relocations.

mod directives;
mod finish;
mod graft;
mod hazards;
mod kernel;
mod layout;
mod passes;
mod recent;
mod short;
mod target;
mod trail;

use std::borrow::Cow;

use gpuasm_amdgpu::{Reference, Target};
use gpuasm_elf::{Section, consts};
use gpuasm_syntax::limits::MAX_OUTPUT_BYTES;
use gpuasm_syntax::{Diagnostic, LabelId, Moment, Place, Reader, Result, Span, Statement};
use rustc_hash::FxHashMap;

pub use self::passes::{AssembleOptions, Assembled, Output, Survey, assemble, survey};
pub(crate) use self::short::entry_names;

/// What the source says about a symbol besides its value.
#[derive(Clone, Copy, Default)]
struct Attributes<'a> {
    binding: Option<u8>,
    visibility: Option<u8>,
    kind: u8,
    size: Option<Later<'a>>,
    /// The size and alignment of a variable in LDS that the linker places.
    lds: Option<(u64, u64)>,
}

/// An expression that is evaluated when all is known.
#[derive(Clone, Copy)]
struct Later<'a> {
    text: &'a str,
    moment: Moment,
    dot: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Branch,
    Literal,
    Data,
    /// `.reloc`, which is kept as it is.
    Relocation(u32),
}

/// Bytes that await the value of an expression.
struct Fixup<'a> {
    place: Place,
    size: usize,
    used_as: Use,
    value: Later<'a>,
}

const COUNTERS: [&str; 2] = [".amdgcn.next_free_vgpr", ".amdgcn.next_free_sgpr"];

struct Assembler<'a> {
    reader: Reader<'a>,
    text: &'a str,
    target: Option<Target>,
    version: u8,
    output: Output,
    /// Whether its functions go into an existing code object.
    is_patch: bool,
    /// Every section has its contents here, even one that will have none in the file.
    sections: Vec<Section<'static>>,
    /// The index of each section by its name and its `unique` number.
    section_indices: FxHashMap<(Vec<u8>, i64), usize>,
    /// The present and the previous section, and those that `.pushsection` saved.
    selected: (usize, usize),
    saved: Vec<(usize, usize)>,
    /// In the order of their first mention.
    attributes: Vec<(&'a str, Attributes<'a>)>,
    attribute_indices: FxHashMap<&'a str, usize>,
    fixups: Vec<Fixup<'a>>,
    kernels: Vec<kernel::Kernel<'a>>,
    shorts: short::Shorts<'a>,
    trail: Option<Box<trail::Trail<'a>>>,
    /// What the metadata is to say about each short kernel.
    derived_metadata: Vec<rmpv::Value>,
    /// The values of [`COUNTERS`], and the count of assignments up to which they hold.
    counters: ([i64; 2], u32),
    recent: recent::Recent<'a>,
    /// What directives have added to all sections.
    data_bytes: usize,
    layout: Option<layout::Layout<'a>>,
    warnings: Vec<Diagnostic>,
}

impl<'a> Assembler<'a> {
    fn new(mut reader: Reader<'a>, text: &'a str, output: Output) -> Self {
        COUNTERS
            .into_iter()
            .for_each(|name| reader.symbols_mut().set(name, 0));
        let mut assembler = Self {
            reader,
            text,
            target: None,
            version: crate::header::DEFAULT_VERSION,
            output,
            is_patch: false,
            sections: Vec::new(),
            section_indices: FxHashMap::default(),
            selected: (0, 0),
            saved: Vec::new(),
            attributes: Vec::new(),
            attribute_indices: FxHashMap::default(),
            fixups: Vec::new(),
            kernels: Vec::new(),
            shorts: short::Shorts::default(),
            trail: None,
            derived_metadata: Vec::new(),
            counters: ([0; 2], 0),
            recent: recent::Recent::new(text.len()),
            data_bytes: 0,
            layout: None,
            warnings: Vec::new(),
        };
        assembler.section(b".text", 0);
        assembler
    }

    /// Carries out one statement. Returns whether there was one.
    #[inline]
    fn step(&mut self) -> Result<bool> {
        let here = self.here();
        self.reader.set_dot(here);
        match self.reader.next_statement()? {
            None => return Ok(false),
            Some(Statement::Label { id, .. }) => self.place_label(id),
            Some(Statement::Directive { name, arguments }) => {
                // The instructions that open a short kernel are followed one by one.
                if name.eq_ignore_ascii_case(".kernel") {
                    self.directive(name, arguments)?;
                } else {
                    self.follow(name, |assembler| assembler.directive(name, arguments))?;
                }
                self.data_bytes +=
                    self.sections[here.section as usize].bytes().len() - here.offset as usize;
                if self.data_bytes > MAX_OUTPUT_BYTES {
                    self.reader.stop();
                    return Err(Diagnostic::error(
                        name,
                        format!(
                            "the output would pass the limit of {} MiB",
                            MAX_OUTPUT_BYTES >> 20
                        ),
                    ));
                }
            }
            Some(Statement::Instruction(text)) => self.instruction(text, here)?,
        }
        Ok(true)
    }

    #[inline]
    fn instruction(&mut self, text: &'a str, here: Place) -> Result<()> {
        match self.trail {
            None => self.encode(text, here),
            Some(_) => self.follow(text, |assembler| assembler.encode(text, assembler.here())),
        }
    }

    #[inline]
    fn encode(&mut self, text: &'a str, here: Place) -> Result<()> {
        let target = self.target(text)?;
        let data = self.sections[self.selected.0]
            .data
            .get_or_insert_default()
            .to_mut();
        let scope = self.reader.scope();
        let assembled = match self.shorts.encode(text, scope, here) {
            Some(encoded) => recent::Assembled::New(encoded?),
            None => self.recent.assemble(target, text, scope)?,
        };
        let (used, reference) = match assembled {
            recent::Assembled::Known(known) => {
                known.append_to(data);
                (known.registers, None)
            }
            recent::Assembled::Branch(known, expression) => {
                known.append_to(data);
                (
                    known.registers,
                    Some(Reference {
                        expression,
                        offset: 0,
                        size: 2,
                    }),
                )
            }
            recent::Assembled::New(encoded) => {
                data.extend_from_slice(encoded.bytes());
                self.warnings.extend(encoded.warning);
                (
                    [encoded.vector_registers, encoded.scalar_registers],
                    encoded.reference,
                )
            }
        };
        if let Some(Reference {
            expression,
            offset,
            size,
        }) = reference
        {
            self.fixups.push(Fixup {
                place: Place {
                    offset: here.offset + offset as u64,
                    ..here
                },
                size,
                used_as: if size == 2 { Use::Branch } else { Use::Literal },
                value: Later {
                    text: expression,
                    moment: self.reader.moment(),
                    dot: here,
                },
            });
        }
        self.count_registers(used);
        Ok(())
    }

    /// Raises [`COUNTERS`] to what an instruction uses.
    #[inline]
    fn count_registers(&mut self, used: [u16; 2]) {
        if self.counters.1 != self.reader.scope().assignments() {
            self.counters.0 = COUNTERS.map(|name| self.reader.scope().constant(name).unwrap_or(0));
        }
        for (index, used) in used.into_iter().enumerate() {
            if i64::from(used) > self.counters.0[index] {
                self.counters.0[index] = used.into();
                self.reader.symbols_mut().set(COUNTERS[index], used.into());
            }
        }
        self.counters.1 = self.reader.scope().assignments();
    }

    /// The target, which the statement `at` needs.
    #[inline]
    fn target(&mut self, at: impl Into<Span>) -> Result<Target> {
        self.target.ok_or_else(|| {
            self.reader.stop();
            Diagnostic::error(at, "the target is not known")
                .with_help("give `--arch gfx942`, or start the source with `.amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"`")
        })
    }

    #[inline]
    fn here(&self) -> Place {
        Place {
            section: self.selected.0 as u32,
            offset: self.sections[self.selected.0].bytes().len() as u64,
        }
    }

    #[inline]
    fn place_label(&mut self, label: LabelId) {
        let here = self.here();
        let symbols = self.reader.symbols_mut();
        symbols.place(label, here.section, here.offset);
    }

    fn later(&self, text: &'a str) -> Later<'a> {
        Later {
            text,
            moment: self.reader.moment(),
            dot: self.here(),
        }
    }

    /// The contents of the present section.
    #[inline]
    fn data(&mut self) -> &mut Vec<u8> {
        self.sections[self.selected.0]
            .data
            .get_or_insert_default()
            .to_mut()
    }

    /// The index of a section. A new one has the type and the flags that its name suggests.
    fn section(&mut self, name: &[u8], unique: i64) -> usize {
        *self
            .section_indices
            .entry((name.to_vec(), unique))
            .or_insert_with(|| {
                let is = |stem: &[u8]| {
                    name.strip_prefix(stem)
                        .is_some_and(|rest| matches!(rest, [] | [b'.', ..]))
                };
                let (kind, flags) = match () {
                    () if is(b".text") => (
                        consts::SHT_PROGBITS,
                        consts::SHF_ALLOC | consts::SHF_EXECINSTR,
                    ),
                    () if is(b".data") => {
                        (consts::SHT_PROGBITS, consts::SHF_ALLOC | consts::SHF_WRITE)
                    }
                    () if is(b".bss") => {
                        (consts::SHT_NOBITS, consts::SHF_ALLOC | consts::SHF_WRITE)
                    }
                    () if is(b".rodata") => (consts::SHT_PROGBITS, consts::SHF_ALLOC),
                    () if is(b".note") => (consts::SHT_NOTE, 0),
                    () => (consts::SHT_PROGBITS, 0),
                };
                let (name, align) = (name.to_vec().into(), if is(b".text") { 4 } else { 1 });
                self.sections.push(Section {
                    name,
                    kind,
                    flags: flags.into(),
                    align,
                    data: Some(Cow::default()),
                    ..Section::default()
                });
                self.sections.len() - 1
            })
    }

    fn attributes(&mut self, name: &'a str) -> &mut Attributes<'a> {
        let index = *self.attribute_indices.entry(name).or_insert_with(|| {
            self.attributes.push((name, Attributes::default()));
            self.attributes.len() - 1
        });
        &mut self.attributes[index].1
    }
}
