//! The program in memory, whether it was parsed, decoded or built.

mod function;
mod item;

use gpuasm_elf::Elf;
use gpuasm_sass::Target;
use gpuasm_syntax::Span;
use serde::Serialize;

use crate::format::launch;

pub use function::{Attribute, Data, Function, Memory, Original, Parameter, Value};
pub(crate) use item::LabelName;
pub use item::{Addend, Item, Label, Line, Relocation, SymbolRef, Tag};

/// The functions and variables of one cubin.
#[derive(Debug, Clone)]
pub struct Program {
    /// The GPU that it is for.
    pub target: Target,
    /// Whether the cubin is for nvlink, and so may refer to what it does not define.
    pub relocatable: bool,
    /// The size of an address in a new file: 64, or 32 for a target before sm_70.
    pub address_bits: u32,
    /// The bank of its constant variables: 3, or 2 before sm_30.
    pub constant_bank: u32,
    /// The kernels and device functions.
    pub functions: Vec<Function>,
    /// The variables that it adds to those of the file it came from.
    pub variables: Vec<Variable>,
    /// The rest of the file that it came from.
    pub(crate) container: Option<Container>,
}

/// All of a disassembled file that its functions do not hold.
#[derive(Debug, Clone)]
pub(crate) struct Container {
    /// The file as it was laid out. Sections that functions supply may be empty.
    pub elf: Elf<'static>,
    /// The checksum of what the second form was made from.
    pub second_form: Option<u32>,
}

impl Program {
    /// A program with nothing in it.
    pub fn new(target: Target) -> Self {
        Program {
            target,
            relocatable: false,
            address_bits: 64,
            constant_bank: launch::variable_bank(target.sm()),
            functions: Vec::new(),
            variables: Vec::new(),
            container: None,
        }
    }

    /// Says why the target cannot have such addresses, if it cannot.
    pub(crate) fn check_address_bits(&self) -> Result<(), String> {
        match self.address_bits {
            64 => Ok(()),
            32 if self.target.sm() < 70 => Ok(()),
            32 => Err(format!("addresses have 64 bits on {}", self.target)),
            bits => Err(format!("an address has 32 or 64 bits, not {bits}")),
        }
    }

    /// The names of the kernels and device functions.
    pub fn kernel_names(&self) -> impl Iterator<Item = &[u8]> {
        self.functions.iter().map(|function| &*function.name)
    }
}

/// Where a variable lives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Space {
    /// Global memory.
    Global,
    /// The file's constant bank; see [`Program::constant_bank`].
    Constant,
    /// Shared memory that is sized at launch.
    Shared,
    /// Code: the name is that of a function in another file, or in the driver.
    Code,
}

impl Space {
    pub(crate) const NAMES: &[(Space, &str)] = &[
        (Space::Global, "global"),
        (Space::Constant, "constant"),
        (Space::Shared, "shared"),
        (Space::Code, "function"),
    ];
}

impl std::fmt::Display for Space {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.pad(Space::NAMES[*self as usize].1)
    }
}

/// A variable, or the name of something that another file defines.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Variable {
    /// Its name in the file.
    pub name: Vec<u8>,
    /// Where it lives.
    pub space: Space,
    /// The alignment of its start.
    pub align: u32,
    /// Its initial value, or `None` if it is defined elsewhere.
    pub bytes: Option<Vec<u8>>,
    /// The addresses in that value.
    pub relocations: Vec<Relocation>,
    /// Where it is declared.
    pub span: Span,
}
