//! Putting the functions of a source into an existing code object.
//!
//! The object is disassembled, and assembled again with a hole for each function that the source
//! has. The source's bytes fill the holes, and its expressions are restated in the object's terms.

mod descriptors;
mod fixups;
mod pieces;

use gpuasm_elf::consts;
use gpuasm_syntax::{Diagnostic, Place, Result, Sources, Span};
use rustc_hash::FxHashSet;

use super::finish::is_temporary;
use super::passes::{Pass, read};
use super::{AssembleOptions, Assembler};
use crate::disassemble::{Outline, is_code};

/// The code object that a source is put into.
pub struct Stock {
    pub outline: Outline,
    pub version: u8,
}

impl<'a> Assembler<'a> {
    /// The functions that the source defines, in the order of their places. If it declares none
    /// to be one, they are all its labels in code.
    pub(super) fn functions(&self) -> Vec<(&'a str, Place)> {
        let symbols = self.reader.symbols();
        let labels = symbols
            .labels()
            .filter_map(|label| Some((self.symbol_name(label)?, symbols.place_of(label)?)));
        let mut labels: Vec<_> = labels
            .filter(|(name, place)| {
                !is_temporary(name) && is_code(&self.sections[place.section as usize])
            })
            .collect();
        let kernels: FxHashSet<_> = self.kernel_names().collect();
        let is_declared = |name: &str| {
            let attributes = self
                .attribute_indices
                .get(name)
                .map(|&index| self.attributes[index].1);
            kernels.contains(name) || attributes.is_some_and(|own| own.kind == consts::STT_FUNC)
        };
        if labels.iter().any(|label| is_declared(label.0)) {
            labels.retain(|label| is_declared(label.0));
        }
        labels.sort_by_key(|label| label.1);
        labels
    }

    /// The names of the source's kernels.
    pub(super) fn kernel_names(&self) -> impl Iterator<Item = &'a str> {
        let short = self.shorts.closed.iter().map(|short| short.name());
        self.kernels.iter().map(|kernel| kernel.name).chain(short)
    }

    /// The assembler of `stock` with this source in it, ready to finish.
    pub(super) fn graft(
        mut self,
        sources: &'a Sources,
        stock: &Stock,
    ) -> std::result::Result<Self, Vec<Diagnostic>> {
        if (self.version < 5) != (stock.version < 5) {
            let message = format!(
                "the source has code object version {}, whose hidden parameters are not those of the file's version {}",
                self.version, stock.version
            );
            return Err(vec![Diagnostic::error(Span::NONE, message)]);
        }
        let mut pieces = self.pieces(&stock.outline).map_err(|error| vec![error])?;
        let (text, kept) = self.with_holes(&stock.outline, &pieces);
        let text = sources.add("<the code object>", text.into_bytes());
        let text = text.map_err(|error| vec![Diagnostic::error(Span::NONE, error.to_string())])?;
        let mut object = read(sources, text, &AssembleOptions::default(), Pass::default())?;
        let mut fill = || {
            self.move_bytes(&mut pieces, &mut object)?;
            self.move_descriptors(&mut object)?;
            self.move_attributes(&kept, &mut object)?;
            self.move_fixups(&pieces, &mut object)
        };
        fill().map_err(|error| vec![error])?;
        object
            .warnings
            .extend(self.reader.take_warnings().into_iter().chain(self.warnings));
        Ok(object)
    }

    /// Gives the symbols inside the holes what the source says about them.
    fn move_attributes(&self, kept: &[&'a str], object: &mut Self) -> Result<()> {
        for &name in kept {
            let Some(&index) = self.attribute_indices.get(name) else {
                continue;
            };
            let mut attributes = self.attributes[index].1;
            if let Some(size) = &mut attributes.size {
                let number = self.scope(*size).constant(size.text)?;
                *size = object.later(object.reader.derive(&number.to_string(), size.text));
            }
            *object.attributes(name) = attributes;
        }
        Ok(())
    }
}
