//! `.kernel` to `.end`: a kernel whose registers are allocated, and whose descriptor and metadata
//! are derived.
//!
//! A source with such kernels is read twice. The first reading is a draft in which names have no
//! places yet, and gives each kernel its [`Placement`]. The second writes the code.

mod allocate;
mod banks;
mod body;
mod declare;
mod describe;
mod entry;
mod lifetimes;

use std::ops::Range;

use gpuasm_amdgpu::{Demands, Encoded, NamedRegister, Names, Target};
use gpuasm_elf::consts;
use gpuasm_syntax::arguments::Arguments;
use gpuasm_syntax::limits::{MAX_FUNCTIONS, MAX_REGISTER_USES};
use gpuasm_syntax::{Diagnostic, Place, Result, Scope};

pub use self::allocate::Placement;
pub use self::declare::DIRECTIVES;
pub use self::entry::names as entry_names;
use super::kernel::Kernel;
use super::{Assembler, Output};
use crate::frame::Frame;

/// One kernel, as far as it has been read.
pub struct Short<'a> {
    opener: &'a str,
    /// Holds its name, its target, and the `.amdhsa_` directives that it gives itself.
    descriptor: Kernel<'a>,
    start: Place,
    end: u64,
    frame: Frame,
    names: Names,
    /// Where each of `names` is declared.
    declarations: Vec<&'a str>,
    /// What the draft found. It is `None` in the draft.
    placement: Option<&'a Placement>,
    /// In the draft: its instructions, and what they all demand.
    lines: Vec<Drafted<'a>>,
    demands: Demands,
    /// The registers that it has declared, and those of each operand.
    register_uses: usize,
}

/// An instruction of a draft.
struct Drafted<'a> {
    text: &'a str,
    bytes: Range<u64>,
    /// Its share of [`Short::demands`].
    mentions: Range<usize>,
}

/// The short kernels of a source.
#[derive(Default)]
pub struct Shorts<'a> {
    /// One for each kernel, unless this reading is the draft.
    pub placements: &'a [Placement],
    pub open: Option<Box<Short<'a>>>,
    pub closed: Vec<Short<'a>>,
    scratch: Demands,
}

impl<'a> Shorts<'a> {
    /// Encodes an instruction, if a kernel is open.
    #[inline]
    pub fn encode(
        &mut self,
        text: &'a str,
        scope: Scope<'_, 'a>,
        here: Place,
    ) -> Option<Result<Encoded<'a>>> {
        let short = self.open.as_mut()?;
        Some(short.encode(text, scope, here, &mut self.scratch))
    }
}

impl<'a> Short<'a> {
    pub fn name(&self) -> &'a str {
        self.descriptor.name
    }

    fn target(&self) -> Target {
        self.descriptor.target
    }

    fn encode(
        &mut self,
        text: &'a str,
        scope: Scope<'_, 'a>,
        here: Place,
        scratch: &mut Demands,
    ) -> Result<Encoded<'a>> {
        self.require_own_section(here, text)?;
        if self.placement.is_some() {
            return self.target().parse_named(text, scope, &self.names, None);
        }
        let encoded = self
            .target()
            .parse_named(text, scope, &self.names, Some(scratch));
        let encoded =
            encoded.map_err(|error| self.names.explain(self.target(), error, text, scope))?;
        let used = scratch
            .mentions
            .iter()
            .map(|used| usize::from(used.tuple.count));
        self.count_uses(used.sum(), text)?;
        let first = self.demands.mentions.len();
        self.demands.mentions.append(&mut scratch.mentions);
        self.demands.apart.append(&mut scratch.apart);
        self.lines.push(Drafted {
            text,
            bytes: here.offset..here.offset + encoded.bytes().len() as u64,
            mentions: first..self.demands.mentions.len(),
        });
        Ok(encoded)
    }

    fn count_uses(&mut self, registers: usize, at: &str) -> Result<()> {
        self.register_uses += registers;
        if self.register_uses <= MAX_REGISTER_USES {
            return Ok(());
        }
        Err(Diagnostic::error(
            at,
            format!(
                "the kernel passes the limit of {MAX_REGISTER_USES} registers in declarations and operands"
            ),
        ))
    }

    fn require_own_section(&self, here: Place, at: &str) -> Result<()> {
        if here.section == self.start.section {
            return Ok(());
        }
        Err(
            Diagnostic::error(at, "this is not in the section of its kernel")
                .with_label(self.opener, "the kernel starts here"),
        )
    }

    fn declare(&mut self, name: &str, at: &'a str, mut register: NamedRegister) -> Result<()> {
        if let Some(placement) = self.placement {
            let first = placement.firsts.get(self.declarations.len());
            register.first = Some(*first.ok_or_else(|| unsettled(at))?);
        }
        self.count_uses(register.count().into(), at)?;
        let declared = self.names.declare(self.target(), name, register);
        declared.map_err(|message| Diagnostic::error(at, message))?;
        self.declarations.push(at);
        Ok(())
    }
}

/// The error for a statement that the draft did not have.
fn unsettled(at: &str) -> Diagnostic {
    Diagnostic::error(
        at,
        "whether this is read depends on where registers are allocated",
    )
}

impl<'a> Assembler<'a> {
    /// Carries out `.kernel NAME`.
    pub(super) fn open_kernel(&mut self, opener: &'a str, name: &'a str) -> Result<()> {
        self.require_closed_kernel()
            .inspect_err(|_| self.reader.stop())?;
        if self.shorts.closed.len() == MAX_FUNCTIONS {
            self.reader.stop();
            let message = format!("the source passes the limit of {MAX_FUNCTIONS} functions");
            return Err(Diagnostic::error(opener, message));
        }
        let descriptor = self.new_descriptor(opener, name)?;
        let placement = match self.shorts.placements {
            [] => None,
            all => Some(
                all.get(self.shorts.closed.len())
                    .ok_or_else(|| unsettled(opener))?,
            ),
        };
        if self.sections[self.selected.0].flags & u64::from(consts::SHF_EXECINSTR) == 0 {
            self.directive(".text", "")?;
        }
        self.directive(".p2align", "8")?;
        let label = self.reader.define_label(name);
        let label = label.inspect_err(|_| self.reader.stop())?;
        self.place_label(label);
        let mut short = Short {
            opener,
            start: self.here(),
            end: 0,
            frame: Frame::default(),
            names: Names::default(),
            declarations: Vec::new(),
            placement,
            lines: Vec::new(),
            demands: Demands::default(),
            register_uses: 0,
            descriptor,
        };
        for (entry, register) in entry::names(short.target()) {
            short.declare(entry, name, register)?;
        }
        short.names.end_given();
        self.reader.open_label_scope();
        self.shorts.open = Some(Box::new(short));
        for line in placement.iter().flat_map(|placement| &placement.entry.code) {
            self.instruction(self.reader.derive(line, name), self.here())?;
        }
        Ok(())
    }

    pub(super) fn require_closed_kernel(&mut self) -> Result<()> {
        self.shorts.open.take().map_or(Ok(()), |open| {
            Err(Diagnostic::error(open.opener, "this kernel has no `.end`"))
        })
    }

    /// Carries out a directive of an open kernel. Returns `false` if it is none.
    pub(super) fn kernel_directive(
        &mut self,
        kind: &str,
        name: &'a str,
        text: &'a str,
    ) -> Result<bool> {
        let Some(mut short) = self.shorts.open.take() else {
            return Ok(false);
        };
        if kind == ".end" {
            self.close_kernel(*short, name)?;
            return Arguments::new(text, self.reader.scope())
                .cursor
                .end()
                .map(|()| true);
        }
        let outcome = match kind {
            ".kernel" => Ok(false),
            ".wavefront_size" | ".amdhsa_kernel" | ".amdhsa_code_object_version" => {
                Err(Diagnostic::error(
                    name,
                    format!("`{name}` cannot stand between `.kernel` and `.end`"),
                ))
            }
            _ if kind
                .strip_prefix(".amdhsa_")
                .is_some_and(describe::is_derived) =>
            {
                Err(
                    Diagnostic::error(name, "this is derived from the kernel").with_help(
                        "see `.param`, `.shared`, `.local`, `.regcount` and `.wavefront_size`",
                    ),
                )
            }
            _ if kind.starts_with(".amdhsa_") => self
                .setting(&mut short.descriptor, name, text)
                .map(|()| true),
            _ => self.declaration(&mut short, kind, name, text),
        };
        self.shorts.open = Some(short);
        outcome
    }

    fn close_kernel(&mut self, mut short: Short<'a>, closer: &'a str) -> Result<()> {
        self.reader.close_label_scope();
        short.require_own_section(self.here(), closer)?;
        short.end = self.here().offset;
        let (name, symbol) = (short.descriptor.name, short.descriptor.symbol);
        if short.end == short.start.offset {
            return Err(Diagnostic::error(name, "this kernel has no instructions"));
        }
        let size = self.later(self.reader.derive(&format!(". - \"{name}\""), name));
        for name in [name, symbol] {
            let attributes = self.attributes(name);
            attributes.binding.get_or_insert(consts::STB_GLOBAL);
            attributes.visibility.get_or_insert(consts::STV_PROTECTED);
        }
        let attributes = self.attributes(name);
        (attributes.kind, attributes.size) = (consts::STT_FUNC, Some(size));
        if let Some(placement) = short.placement {
            self.warnings.extend(placement.warnings.iter().cloned());
            if self.output != Output::Raw {
                self.describe(&short, placement)?;
            }
        }
        self.shorts.closed.push(short);
        Ok(())
    }
}
