//! The kernels of a binary, as lists of instructions that can be edited.
//!
//! ```
//! use gpuasm::edit::Binary;
//! use gpuasm::{AssembleOptions, Input, Selection};
//!
//! # fn main() -> Result<(), gpuasm::Error> {
//! let source = ".target sm_90\n.kernel k\n  MOV R2, 0x1 ;\n  MOV R3, 0x2 ;\n  EXIT ;\n.end\n";
//! let cubin = gpuasm::assemble(&[Input::new("k.sass", source)], &AssembleOptions::default())?;
//!
//! let (mut binary, _) = Binary::load(&Input::new("k.cubin", &cubin.bytes), &Selection::default())?;
//! let kernel = &mut binary.kernels_mut()[0];
//! assert!(kernel.can_swap(0)?);
//! kernel.swap(0, 1)?;
//! kernel.clear_control_codes();
//! assert!(binary.assemble(true)?.warnings.is_empty());
//! # Ok(()) }
//! ```

mod kernel;
mod outline;

use std::fmt;

pub use self::kernel::{Kernel, split_control, tree_of};
use self::outline::{Outline, Part};
use crate::{AssembleOptions, DisassembleOptions, Input, Output, Report, Result, Selection};

/// A cubin, a code object or a file that holds some, with the source of its kernels.
#[derive(Debug, Clone)]
pub struct Binary {
    name: String,
    bytes: Vec<u8>,
    outline: Outline,
}

impl Binary {
    /// Disassembles the selected kernels. Returns any warnings too.
    pub fn load(input: &Input, selection: &Selection) -> Result<(Self, Vec<Report>)> {
        let options = DisassembleOptions {
            selection: selection.clone(),
            ..DisassembleOptions::default()
        };
        let mut source = Vec::new();
        let warnings = crate::disassemble(input, &options, &mut source)?;
        let outline = Outline::of(&String::from_utf8_lossy(&source));
        if outline.kernels.is_empty() {
            return Err(input.error("there is no kernel of machine code in it"));
        }
        let (name, bytes) = (input.name().into(), input.bytes().into());
        Ok((
            Self {
                name,
                bytes,
                outline,
            },
            warnings,
        ))
    }

    /// The kernels and device functions, in the order of the file.
    pub fn kernels(&self) -> &[Kernel] {
        &self.outline.kernels
    }

    /// The same, to be edited.
    pub fn kernels_mut(&mut self) -> &mut [Kernel] {
        &mut self.outline.kernels
    }

    /// The file with the edits so far. With `check`, the warnings include the hazards of the
    /// kernels that were edited. Places are lines of the source that this value displays as.
    pub fn assemble(&self, check: bool) -> Result<Output> {
        let options = AssembleOptions {
            check,
            ..AssembleOptions::default()
        };
        let Some(source) = self.outline.patch() else {
            return Ok(Output {
                bytes: self.bytes.clone(),
                warnings: Vec::new(),
            });
        };
        let file = Input::new(&self.name, &self.bytes);
        crate::patch(&file, &Input::new("<source>", &source), &options)
    }
}

/// The source, with the edits so far.
impl fmt::Display for Binary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.outline.parts.iter().try_for_each(|part| match part {
            Part::Text(text, _) => out.write_str(text),
            Part::Kernel(index, _) => self.kernels()[*index].fmt(out),
        })
    }
}
