//! From a code object to source that gives it back, or to llvm-objdump's listing.

mod code;
mod layout;
mod listing;
mod outline;
mod outside;
mod plan;
mod source;
mod trace;

use std::io::Write;

use gpuasm_amdgpu::{Stencils, Target};
use gpuasm_elf::{Class, Elf, Header, Section, consts};
use gpuasm_syntax::limits::MAX_OUTPUT_BYTES;

use crate::{CodeObject, Error};
pub(crate) use outline::{Outline, section_label};
use plan::Plan;

/// Text on its way out, passed on in large pieces.
struct Text<'w> {
    bytes: Vec<u8>,
    sink: &'w mut dyn Write,
    /// The bytes that `sink` has had.
    passed: usize,
}

impl<'w> Text<'w> {
    const PIECE: usize = 1 << 16;

    fn new(sink: &'w mut dyn Write) -> Self {
        Self {
            bytes: Vec::with_capacity(2 * Self::PIECE),
            sink,
            passed: 0,
        }
    }

    fn position(&self) -> usize {
        self.passed + self.bytes.len()
    }

    #[inline]
    fn pass_on_if_full(&mut self) -> Result<(), Error> {
        if self.bytes.len() >= Self::PIECE {
            self.pass_on()
        } else {
            Ok(())
        }
    }

    fn pass_on(&mut self) -> Result<(), Error> {
        self.sink.write_all(&self.bytes)?;
        self.passed += self.bytes.len();
        self.bytes.clear();
        Ok(())
    }
}

pub(crate) fn is_code(section: &Section) -> bool {
    section.flags & u64::from(consts::SHF_EXECINSTR) != 0 && section.data.is_some()
}

impl CodeObject<'_> {
    /// Writes source from which [`assemble`](crate::assemble) makes the same file. If `functions`
    /// are named, only their code and descriptors are written.
    pub fn write_source(&self, functions: &[&[u8]], out: &mut dyn Write) -> Result<(), Error> {
        self.write_planned(functions, false, out).map(drop)
    }

    fn write_planned(
        &self,
        functions: &[&[u8]],
        is_raw: bool,
        out: &mut dyn Write,
    ) -> Result<Outline, Error> {
        if let Some(damage) = self.elf.damage() {
            return Err(Error::Invalid(damage));
        }
        let sizes = self.elf.sections.iter().map(|section| section.size);
        if functions.is_empty() && sizes.fold(0, u64::saturating_add) > MAX_OUTPUT_BYTES as u64 {
            return Err(Error::Invalid(format!(
                "its sections pass the limit of {} MiB that a source can give; try --kernel or --listing",
                MAX_OUTPUT_BYTES >> 20
            )));
        }
        Stencils::with(self.target, false, |stencils| {
            let plan = Plan::new(self, stencils)?;
            if functions.is_empty() {
                return source::write(&plan, stencils, &[], is_raw, &mut Text::new(out));
            }
            let mut text = Vec::new();
            let outline = source::write(
                &plan,
                stencils,
                functions,
                is_raw,
                &mut Text::new(&mut text),
            )?;
            outside::define_labels(&plan, &mut text)?;
            Ok(out.write_all(&text).map(|()| outline)?)
        })
    }

    /// Its whole source, and where each function stands in that.
    pub(crate) fn outline(&self) -> Result<Outline, Error> {
        let mut text = Vec::new();
        let outline = self.write_planned(&[], false, &mut text)?;
        let text = String::from_utf8(text).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(Outline { text, ..outline })
    }

    /// Writes what `llvm-objdump -d` prints after the file's name, for all code or for `functions`.
    pub fn write_listing(&self, functions: &[&[u8]], out: &mut dyn Write) -> Result<(), Error> {
        Stencils::with(self.target, true, |stencils| {
            listing::write(self, stencils, functions, &mut Text::new(out))
        })
    }
}

/// Writes bare code as source.
pub fn write_raw_source(target: Target, code: &[u8], out: &mut dyn Write) -> Result<(), Error> {
    let (name, flags, size) = (
        b".text".into(),
        consts::SHF_EXECINSTR.into(),
        code.len() as u64,
    );
    let text = Section {
        name,
        kind: consts::SHT_PROGBITS,
        flags,
        size,
        data: Some(code.into()),
        ..Section::default()
    };
    let header = Header::new(Class::Elf64, consts::ET_REL, consts::EM_AMDGPU);
    let object = CodeObject {
        elf: Elf {
            header,
            sections: vec![Section::default(), text],
            ..Elf::default()
        },
        target,
    };
    object.write_planned(&[], true, out).map(drop)
}

/// Writes bare code as llvm-objdump prints instructions.
pub fn write_raw_listing(target: Target, code: &[u8], out: &mut dyn Write) -> Result<(), Error> {
    Stencils::with(target, true, |stencils| {
        listing::write_raw(target, stencils, code, &mut Text::new(out))
    })
}
