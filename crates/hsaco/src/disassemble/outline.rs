//! Where each function and each descriptor stands in the source of a code object.

use std::ops::Range;

use gpuasm_amdgpu::Target;

/// The lines of one function, as offsets in the source.
pub struct FunctionText {
    pub name: Vec<u8>,
    /// With its wave size.
    pub target: Target,
    /// From after its label to before its `.size`.
    pub body: Range<usize>,
}

/// The source of a whole code object.
#[derive(Default)]
pub struct Outline {
    pub text: String,
    /// In the order of the text.
    pub functions: Vec<FunctionText>,
}

/// What a patch calls the start of a section of the code object that it goes into.
pub fn section_label(index: usize) -> String {
    format!(".Lsection{index}")
}
