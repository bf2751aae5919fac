//! The first pass over a function: declarations, and the place of each statement.

use gpuasm_sass::{Framing, Target};
use gpuasm_syntax::data::Fixup;
use gpuasm_syntax::limits::MAX_OUTPUT_BYTES;
use gpuasm_syntax::{Cursor, Diagnostic, LabelId, Place, Reader, Result, unescape_name};
use rustc_hash::FxHashMap;

use super::arguments::{Arguments, lookup};
use super::entries::{Entries, Entry, Kind};
use super::registers;

use crate::format::{attribute, launch};
use crate::layout::Layout;
use crate::program::LabelName;
use crate::{Data, Function, Label, Original};

/// The directives that stand inside functions.
pub const DIRECTIVES: &[&str] = &[
    ".param",
    ".reg",
    ".reg64",
    ".reg128",
    ".ureg",
    ".ureg64",
    ".ureg128",
    ".pred",
    ".upred",
    ".barrier",
    ".regcount",
    ".shared",
    ".dynamic_shared",
    ".local",
    ".call_stack",
    ".maxntid",
    ".reqntid",
    ".cluster",
    ".maxclusterrank",
    ".maxnreg",
    ".inst",
    ".bare",
    ".spare",
    ".tag",
    ".targets",
    ".return",
    ".reloc",
    ".label",
    ".constants",
    ".attribute",
    ".original",
    ".pinned",
];

/// What a name that a function declares stands for.
#[derive(Clone, Copy)]
pub enum Declared {
    Parameter(usize),
    /// One of the named registers, with the registers in each of its elements.
    Register {
        index: u32,
        element: u8,
    },
    /// An offset in the stack frame.
    Local(u32),
    /// An offset in the kernel's shared memory.
    Shared(u32),
    /// The shared memory after that.
    DynamicShared,
}

/// A function after the first pass.
pub struct Draft<'a> {
    pub target: Target,
    pub function: Function,
    /// The section of its labels' places.
    pub number: u32,
    pub entries: Entries<'a>,
    /// The reader's first label in it, and what that and those after it are here.
    labels: (usize, Vec<Option<Label>>),
    pub names: FxHashMap<&'a str, Declared>,
    /// The values of `.regcount`.
    pub counts: Vec<(u32, &'a str)>,
    /// What is still unknown in its constants.
    pub fixups: Vec<Fixup<'a>>,
    pub layout: Layout,
    /// The instructions so far.
    pub count: usize,
    pub relocatable: bool,
    raw: bool,
}

impl<'a> Draft<'a> {
    pub fn new(
        target: Target,
        function: Function,
        number: u32,
        file: &'a str,
        relocatable: bool,
        raw: bool,
    ) -> Self {
        let (labels, names) = Default::default();
        Draft {
            target,
            function,
            number,
            entries: Entries::new(file),
            labels,
            names,
            counts: Vec::new(),
            fixups: Vec::new(),
            layout: Layout::usual(target),
            count: 0,
            relocatable,
            raw,
        }
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, text: &'a str, reader: &Reader) {
        self.entries.push(Entry {
            kind,
            text,
            moment: reader.moment(),
        });
    }

    #[inline(always)]
    fn push_code(&mut self, kind: Kind, text: &'a str, reader: &mut Reader) -> Result<()> {
        if self.function.bare.is_some() || self.count == 0 && self.layout.framing == Framing::Schi {
            self.notice_bare_code(kind, text);
        }
        let size = self.layout.start(self.count + 1);
        if size as usize > MAX_OUTPUT_BYTES {
            reader.stop();
            return Err(Diagnostic::error(
                text,
                "the code would pass the limit of 1 GiB",
            ));
        }
        self.push(kind, text, reader);
        self.count += 1;
        reader.set_dot(Place {
            section: self.number,
            offset: size.into(),
        });
        Ok(())
    }

    /// Follows the layout through the next `line`. Code for sm_30 has no control words if its first
    /// line is one itself, or with `--raw` if that line has nothing to go into one.
    #[cold]
    fn notice_bare_code(&mut self, kind: Kind, line: &str) {
        let is_scheduled = match kind {
            Kind::Word => line.contains(','),
            _ => line.starts_with('['),
        };
        let is_control_word = line
            .get(..4)
            .is_some_and(|start| start.eq_ignore_ascii_case("SCHI"));
        if self.function.bare == Some(Label::START)
            && is_scheduled
            && self.layout.framing == Framing::Kepler
        {
            // Only some groups are bare, then.
            let label = self.function.new_label();
            self.function.bare = Some(label);
            self.entries.start_with(label);
        }
        match self.function.bare {
            None if is_control_word || self.raw && !is_scheduled => self.start_bare_code(),
            None | Some(Label::START) => {}
            Some(_) => self.layout.go_on(self.count, !is_scheduled),
        }
    }

    fn start_bare_code(&mut self) {
        (self.function.bare, self.layout) = (Some(Label::START), Layout::bare(self.target));
    }

    /// `.bare`
    fn bare(&mut self, name: &'a str, reader: &Reader) -> Result<()> {
        if self.layout.framing == Framing::Volta {
            return Err(Diagnostic::error(
                name,
                format!("{} has no control words to leave out", self.target),
            ));
        }
        if self.function.bare.is_some() {
            return Err(Diagnostic::error(name, "the code is already bare"));
        }
        if self.count == 0 {
            self.start_bare_code();
            return Ok(());
        }
        let label = self.function.new_label();
        self.function.bare = Some(label);
        self.push(Kind::Label(label), name, reader);
        Ok(())
    }

    #[inline(always)]
    pub fn instruction(&mut self, text: &'a str, reader: &mut Reader) -> Result<()> {
        self.push_code(Kind::Instruction, text, reader)
    }

    fn new_label(&mut self, name: &str, id: LabelId, offset: u32, reader: &mut Reader) -> Label {
        let origin = name
            .strip_prefix(".L_")
            .and_then(|digits| u32::from_str_radix(digits, 16).ok());
        let mut label = LabelName {
            origin,
            skips_control_word: origin.is_some_and(|origin| {
                self.layout.framing.group() > 0
                    && Layout::usual(self.target).follows_control_word(origin)
            }),
            texts: None,
        };
        if name.starts_with('$') {
            label.texts_mut().symbol = Some(unescape_name(name).into());
        }
        let label = self.function.add_label(label);
        let (first, labels) = &mut self.labels;
        if labels.is_empty() {
            *first = id.index();
        }
        labels.resize(id.index() - *first, None);
        labels.push(Some(label));
        reader.symbols_mut().place(id, self.number, offset.into());
        label
    }

    /// The label that `id` is, if this function defines it.
    #[inline]
    pub fn label_of(&self, id: LabelId) -> Option<Label> {
        let (first, labels) = &self.labels;
        *labels.get(id.index().checked_sub(*first)?)?
    }

    pub fn label(&mut self, name: &'a str, id: LabelId, reader: &mut Reader) -> Result<()> {
        let label = self.new_label(name, id, self.layout.start(self.count), reader);
        self.push(Kind::Label(label), name, reader);
        Ok(())
    }

    pub fn declare(&mut self, name: &'a str, meaning: Declared) -> Result<()> {
        if let Some((&first, _)) = self.names.get_key_value(name) {
            return Err(
                Diagnostic::error(name, format!("`{name}` is already declared"))
                    .with_label(first, "first declared here"),
            );
        }
        if super::operands::is_register_name(name) {
            return Err(Diagnostic::error(
                name,
                format!("`{name}` is the name of a register"),
            ));
        }
        self.names.insert(name, meaning);
        Ok(())
    }

    /// Carries out a directive. Returns `false` if it is none of a function's.
    pub fn directive(
        &mut self,
        kind: &str,
        name: &'a str,
        text: &'a str,
        reader: &mut Reader<'a>,
    ) -> Result<bool> {
        if matches!(
            kind,
            ".tag" | ".targets" | ".return" | ".reloc" | ".label" | ".spare"
        ) && !self.entries.end_in_code()
        {
            return Err(Diagnostic::error(
                name,
                format!("`{name}` must follow the instruction that it is about"),
            ));
        }
        let has_own_directive = attribute::DIRECTIVES
            .iter()
            .find(|entry| entry.1 == kind)
            .map(|entry| entry.0);
        if !self.function.is_kernel && matches!(kind, ".param" | ".dynamic_shared") {
            return Err(
                Diagnostic::error(name, format!("only a kernel can have `{name}`"))
                    .with_help("a device function gets its arguments in R4 and up"),
            );
        }
        let mut arguments = Arguments::new(text, reader.scope());
        match kind {
            // A 64-bit word has its share of a control word after it.
            ".inst" if self.layout.framing != Framing::Volta => {
                self.push_code(Kind::Word, text, reader)?
            }
            ".bare" => {
                arguments.cursor.end()?;
                self.bare(name, reader)?;
            }
            ".spare" if self.layout.framing.group() == 0 => {
                return Err(Diagnostic::error(
                    name,
                    format!("{} has no control words", self.target),
                ));
            }
            ".spare" => self.push(Kind::Spare, text, reader),
            ".inst" => {
                let mut cursor = Cursor::new(text);
                self.push_code(Kind::Word, cursor.argument(), reader)?;
                while cursor.eat(b',') {
                    self.push_code(Kind::Word, cursor.argument(), reader)?;
                }
                return Ok(true);
            }
            ".label" => {
                let name = arguments.cursor.name()?;
                arguments.cursor.end()?;
                let id = reader.define_label(name)?;
                let label = self.new_label(name, id, self.layout.address(self.count - 1), reader);
                self.push(Kind::LabelTag(label), name, reader);
                return Ok(true);
            }
            ".tag" => self.push(Kind::Listed, text, reader),
            ".targets" => self.push(Kind::Targets, text, reader),
            ".return" => self.push(Kind::Return, text, reader),
            ".reloc" => self.push(Kind::Relocation, text, reader),
            _ if kind == ".attribute" || has_own_directive.is_some() => {
                self.push(Kind::Attribute(has_own_directive), text, reader)
            }
            _ => {
                return Ok(self.declaration(kind, name, &mut arguments)?
                    || self.data(name, text, reader)?);
            }
        }
        Ok(true)
    }

    fn data(&mut self, name: &'a str, text: &'a str, reader: &Reader<'a>) -> Result<bool> {
        let Some(Data { bytes, .. }) = &mut self.function.constants else {
            return Ok(false);
        };
        let known = super::variables::emit(name, text, reader.scope(), bytes, &mut self.fixups)?;
        if bytes.len() > launch::BANK_SIZE as usize {
            return Err(Diagnostic::error(name, "a constant bank holds 64 KiB"));
        }
        Ok(known)
    }

    fn declaration(
        &mut self,
        kind: &str,
        name: &'a str,
        arguments: &mut Arguments<'_, 'a>,
    ) -> Result<bool> {
        match kind {
            ".param" => self.parameter(arguments)?,
            ".regcount" => {
                let text = arguments.cursor.rest();
                self.counts.push((arguments.number()?, text));
            }
            ".shared" | ".local" => self.memory(kind == ".shared", arguments)?,
            ".dynamic_shared" => {
                self.declare(arguments.cursor.name()?, Declared::DynamicShared)?;
                let [align] = arguments.options(["align"])?;
                let shared = self.start_shared_memory();
                shared.align = shared.align.max(align.alignment()?.unwrap_or(16));
            }
            ".call_stack" => self.function.call_stack = arguments.number()?,
            ".constants" => drop(self.function.constants.get_or_insert_default()),
            ".original" => {
                let [size, checksum, registers, linked] =
                    arguments.bare_options(["size", "checksum", "registers", "linked"])?;
                self.function.original = Some(Original {
                    size: size.value()?,
                    checksum: checksum.value()?,
                    registers: registers.get()?,
                    linked: linked.value::<u8>()? != 0,
                    pinned: None,
                });
            }
            ".pinned" => match &mut self.function.original {
                Some(original) => {
                    original.pinned =
                        Some(String::from_utf8_lossy(&arguments.cursor.string()?).into())
                }
                None => return Err(Diagnostic::error(name, "`.pinned` must follow `.original`")),
            },
            _ => match lookup(registers::DIRECTIVES, kind) {
                Some(class) => self.registers(class, arguments)?,
                None => return Ok(false),
            },
        }
        arguments.cursor.end().map(|()| true)
    }
}
