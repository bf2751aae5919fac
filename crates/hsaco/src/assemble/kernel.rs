//! `.amdhsa_kernel`: a kernel descriptor.

use gpuasm_amdgpu::Target;
use gpuasm_elf::consts;
use gpuasm_syntax::{Cursor, Diagnostic, Place, Result, Statement};

use super::{Assembler, Attributes, Fixup, Later, Use};
use crate::descriptor::{self, CODE_ALIGNMENT, Descriptor, ENTRY, SIZE};
use crate::link::REL64;

/// A descriptor whose values may depend on symbols that are defined later.
#[derive(Clone)]
pub struct Kernel<'a> {
    pub name: &'a str,
    /// The name of the descriptor's own symbol.
    pub symbol: &'a str,
    pub place: Place,
    pub target: Target,
    /// Each directive as it is written, its name without `.amdhsa_`, and its value.
    pub settings: Vec<(&'a str, &'static str, Later<'a>)>,
    /// Each dword that has bits which no directive sets, and those bits.
    hidden: Vec<(usize, u32)>,
    /// What a patch puts in its place.
    pub replacement: Option<Descriptor>,
}

impl<'a> Kernel<'a> {
    /// Where the value of `setting` is written, or else the kernel's name.
    pub fn written(&self, setting: &str) -> &'a str {
        let found = self.settings.iter().find(|own| own.1 == setting);
        found.map_or(self.name, |own| own.2.text)
    }
}

impl<'a> Assembler<'a> {
    pub(super) fn new_descriptor(&mut self, opener: &'a str, name: &'a str) -> Result<Kernel<'a>> {
        Ok(Kernel {
            name,
            symbol: self.reader.derive(&format!("{name}.kd"), name),
            place: self.here(),
            target: self.target(opener)?,
            settings: Vec::new(),
            hidden: Vec::new(),
            replacement: None,
        })
    }

    pub(super) fn kernel(&mut self, opener: &'a str, name: &'a str) -> Result<()> {
        let mut kernel = self.new_descriptor(opener, name)?;
        let mut first_error = None;
        loop {
            let read = match self.reader.next_statement()? {
                Some(Statement::Directive { name, .. })
                    if name.eq_ignore_ascii_case(".end_amdhsa_kernel") =>
                {
                    break;
                }
                Some(Statement::Directive { name, arguments }) => {
                    self.setting(&mut kernel, name, arguments)
                }
                _ => Err(Diagnostic::error(
                    opener,
                    "this has no `.end_amdhsa_kernel` after its directives",
                ))?,
            };
            first_error = first_error.or(read.err());
        }
        self.place_descriptor(kernel)?;
        first_error.map_or(Ok(()), Err)
    }

    /// Makes room for a descriptor here.
    pub(super) fn place_descriptor(&mut self, kernel: Kernel<'a>) -> Result<()> {
        let (name, place) = (kernel.name, self.here());
        let label = self.reader.define_label(kernel.symbol)?;
        self.place_label(label);
        self.data().extend([0; SIZE]);
        let entry = Place {
            offset: place.offset + ENTRY as u64,
            ..place
        };
        let value = self.later(self.reader.derive(&format!("\"{name}\" + {ENTRY}"), name));
        self.fixups.push(Fixup {
            place: entry,
            size: 8,
            used_as: Use::Relocation(REL64),
            value,
        });
        self.kernels.push(Kernel { place, ..kernel });
        Ok(())
    }

    pub(super) fn setting(
        &mut self,
        kernel: &mut Kernel<'a>,
        name: &'a str,
        arguments: &'a str,
    ) -> Result<()> {
        let lower = name.to_ascii_lowercase();
        let mut cursor = Cursor::new(arguments);
        if lower == ".amdhsa_hidden_bits" {
            let dword = usize::try_from(cursor.constant(self.reader.scope())?)
                .ok()
                .filter(|dword| *dword < SIZE / 4);
            cursor.expect(b',')?;
            let hidden = dword.zip(u32::try_from(cursor.constant(self.reader.scope())?).ok());
            kernel.hidden.push(hidden.ok_or_else(|| {
                Diagnostic::error(arguments, "expected a dword from 0 to 15, and 32 bits")
            })?);
            return cursor.end();
        }
        let known = descriptor::settings(kernel.target);
        let known = known.iter().map(|setting| setting.name);
        let Some(short) = known
            .clone()
            .find(|known| lower.strip_prefix(".amdhsa_") == Some(known))
        else {
            return Err(Diagnostic::error(
                name,
                format!(
                    "a kernel descriptor of {} has no `{name}`",
                    kernel.target.chip().name
                ),
            )
            .with_nearest(name, known.map(|known| format!(".amdhsa_{known}"))));
        };
        if let Some((first, ..)) = kernel.settings.iter().find(|setting| setting.1 == short) {
            return Err(Diagnostic::error(name, "this is given twice")
                .with_label(*first, "first given here"));
        }
        kernel
            .settings
            .push((name, short, self.expression(&mut cursor)?));
        cursor.end()
    }

    /// The values of the settings of `kernel`.
    pub(super) fn values(&self, kernel: &Kernel<'a>) -> Result<Vec<(&'static str, u32)>> {
        let values = kernel.settings.iter().map(|&(_, name, value)| {
            let number = u32::try_from(self.scope(value).constant(value.text)?);
            Ok((
                name,
                number
                    .map_err(|_| Diagnostic::error(value.text, "this is negative or too large"))?,
            ))
        });
        values.collect()
    }

    /// The value that the source gives to the directive `name` of `kernel`.
    pub(super) fn declared(&self, kernel: &Kernel<'a>, name: &str) -> Option<u32> {
        let &(.., value) = kernel.settings.iter().find(|setting| setting.1 == name)?;
        self.scope(value).constant(value.text).ok()?.try_into().ok()
    }

    /// What the directives of `kernel` make, but for the distance to its code.
    pub(super) fn descriptor(&self, kernel: &Kernel<'a>) -> Result<Descriptor> {
        let mut dwords = descriptor::encode(kernel.target, &self.values(kernel)?)
            .map_err(|(culprit, message)| Diagnostic::error(kernel.written(culprit), message))?;
        kernel
            .hidden
            .iter()
            .for_each(|&(dword, bits)| dwords[dword] ^= bits);
        Ok(dwords)
    }

    /// Fills in a descriptor, and gives its symbol the attributes of the kernel's.
    pub(super) fn finish_kernel(&mut self, kernel: &Kernel<'a>) -> Result<()> {
        let dwords = kernel
            .replacement
            .map_or_else(|| self.descriptor(kernel), Ok)?;
        let section = self.sections[kernel.place.section as usize]
            .data
            .get_or_insert_default()
            .to_mut();
        section[kernel.place.offset as usize..][..SIZE]
            .copy_from_slice(dwords.map(u32::to_le_bytes).as_flattened());

        let size = Some(self.later("64"));
        // A disassembled source spells out the attributes of both.
        let code = if self.layout.is_none() {
            *self.attributes(kernel.name)
        } else {
            Attributes::default()
        };
        let own = self.attributes(kernel.symbol);
        let (binding, visibility) = (
            own.binding.or(code.binding),
            own.visibility.or(code.visibility),
        );
        *own = Attributes {
            binding,
            visibility,
            kind: consts::STT_OBJECT,
            size,
            lds: None,
        };
        if self.layout.is_none() {
            // The descriptor holds the distance to this very code, so no other may replace it.
            self.attributes(kernel.name)
                .visibility
                .get_or_insert(consts::STV_PROTECTED);
        }
        let symbols = self.reader.symbols();
        let entry = symbols
            .label(kernel.name)
            .and_then(|label| symbols.place_of(label));
        for (place, alignment, what) in [
            (entry, CODE_ALIGNMENT, "code"),
            (Some(kernel.place), SIZE as u64, "descriptor"),
        ] {
            let Some(place) = place.filter(|_| self.layout.is_none() || what == "code") else {
                continue;
            };
            let section = &mut self.sections[place.section as usize];
            section.align = section.align.max(alignment);
            if place.offset % alignment != 0 {
                let message = format!(
                    "the {what} of this kernel must start at a multiple of {alignment} bytes"
                );
                self.warnings.push(
                    Diagnostic::warning(kernel.name, message)
                        .with_help(format!("put `.p2align {}` before it", alignment.ilog2())),
                );
            }
        }
        Ok(())
    }
}
