//! One function, and all that describes it.

use gpuasm_sass::Target;
use gpuasm_sass_hazards::NamedRegister;
use gpuasm_syntax::Span;
use serde::Serialize;

use super::{Item, Label, LabelName, Line};
use crate::format::attribute::Format;
use crate::format::launch;

/// A kernel or a device function: one code section and all that describes it.
#[derive(Debug, Clone)]
pub struct Function {
    /// Its name in the file.
    pub name: Vec<u8>,
    /// Whether the host can launch it.
    pub is_kernel: bool,
    /// A kernel's parameters.
    pub parameters: Vec<Parameter>,
    /// The declared number of registers. It is exact unless it is the [`Original`]'s, which is
    /// raised when the code needs more.
    pub registers: Option<u32>,
    /// A kernel's static shared memory.
    pub shared: Option<Memory>,
    /// The bytes of its stack frame.
    pub local: u32,
    /// The bytes of local memory outside the stack that a new Fermi kernel addresses from zero.
    pub fixed_local: u32,
    /// The bytes of stack that its callees need beyond those known from the program.
    pub call_stack: u32,
    /// Its attributes. A function from scratch gets the usual ones in addition.
    pub attributes: Vec<Attribute>,
    /// The registers that have a name and no number yet; see [`Tag::Named`].
    pub named: Vec<NamedRegister>,
    /// The code.
    pub body: Vec<Item>,
    /// Where code for sm_30 to sm_62 stops having control words.
    ///
    /// With [`Label::START`], on any target before sm_70, the code is exactly its instructions: it
    /// gets no control words, no stack pointer and no padding. After any other label, a group of
    /// eight lines with no scheduling byte has no control word, as long as all lines make whole groups
    /// of one kind or the other and the size of the code stays the same.
    pub bare: Option<Label>,
    /// Its own constant bank: `c[0x2]`, or `c[0x10]` before sm_30.
    pub constants: Option<Data>,
    /// What it was when it was disassembled; `None` for a function from scratch.
    pub original: Option<Original>,
    /// Where it is declared.
    pub span: Span,
    pub(crate) labels: Vec<LabelName>,
}

impl Function {
    /// A kernel with no code.
    pub fn kernel(name: impl Into<Vec<u8>>) -> Self {
        Function {
            name: name.into(),
            is_kernel: true,
            parameters: Vec::new(),
            registers: None,
            shared: None,
            local: 0,
            fixed_local: 0,
            call_stack: 0,
            attributes: Vec::new(),
            named: Vec::new(),
            body: Vec::new(),
            bare: None,
            constants: None,
            original: None,
            span: Span::NONE,
            labels: vec![LabelName::default()],
        }
    }

    /// A device function with no code.
    pub fn device_function(name: impl Into<Vec<u8>>) -> Self {
        Function {
            is_kernel: false,
            ..Function::kernel(name)
        }
    }

    /// A label that [`Item::Label`] or [`Tag::Label`] has yet to place.
    pub fn new_label(&mut self) -> Label {
        self.add_label(LabelName::default())
    }

    pub(crate) fn add_label(&mut self, name: LabelName) -> Label {
        self.labels.push(name);
        Label(self.labels.len() as u32 - 1)
    }

    /// Appends a parameter, placed as ptxas would place it, and returns its index.
    pub fn add_parameter(
        &mut self,
        target: Target,
        name: impl Into<String>,
        size: u32,
        align: u32,
    ) -> usize {
        let base = launch::parameter_base(target.sm(), 0);
        let end = base.saturating_add(launch::parameter_size(&self.parameters));
        let offset = end
            .checked_next_multiple_of(align.max(1))
            .unwrap_or(u32::MAX)
            - base;
        self.parameters.push(Parameter {
            name: name.into(),
            offset,
            size,
            flags: 0,
        });
        self.parameters.len() - 1
    }

    /// Appends a variable to a kernel's shared memory and returns its address, unless it does not fit.
    pub fn add_shared(&mut self, target: Target, size: u32, align: u32) -> Option<u32> {
        let shared = self.shared.unwrap_or(Memory {
            size: launch::reserved_shared(target.sm()),
            align: 1,
        });
        let start = place(shared.size, size, align)?;
        self.shared = Some(Memory {
            size: start + size,
            align: shared.align.max(align),
        });
        Some(start)
    }

    /// Appends a variable to the stack frame and returns its offset from R1, unless it does not fit
    /// or asks for more than the stack's alignment of 16 bytes.
    pub fn add_local(&mut self, size: u32, align: u32) -> Option<u32> {
        let start = place(self.local, size, align).filter(|_| align <= launch::STACK_ALIGNMENT)?;
        self.local = (start + size).next_multiple_of(launch::STACK_ALIGNMENT);
        Some(start)
    }

    /// Where the parameters start in constant bank 0, once all of them have been added.
    pub fn parameter_base(&self, target: Target) -> u32 {
        launch::parameter_base(target.sm(), launch::parameter_size(&self.parameters))
    }

    /// The most registers that it may be given: by `.regcount`, else by `.maxnreg`. The count
    /// that it was disassembled with is no limit.
    pub fn register_limit(&self) -> Option<u32> {
        let original = self
            .original
            .as_ref()
            .and_then(|original| original.registers);
        let stated = self
            .attributes
            .iter()
            .rfind(|attribute| attribute.id == crate::attribute::MAXREG_COUNT);
        let limit = stated.and_then(|stated| match stated.values.as_deref()? {
            [Value::Number(limit)] => Some(*limit),
            _ => None,
        });
        self.registers
            .filter(|&count| Some(count) != original)
            .or(limit)
    }

    /// The instructions, in order. Words that are not understood are left out.
    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.body.iter().filter_map(|item| match item {
            Item::Line(line) => Some(line),
            _ => None,
        })
    }
}

/// Where a variable starts in a memory that has `end` bytes so far.
fn place(end: u32, size: u32, align: u32) -> Option<u32> {
    end.checked_next_multiple_of(align)
        .filter(|start| start.saturating_add(size) <= launch::MAX_MEMORY)
}

/// A kernel parameter.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Parameter {
    /// Its name in source text. Files keep no names.
    #[serde(skip)]
    pub name: String,
    /// Bytes from the first parameter.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// What the compiler noted about a pointer's space and alignment; 0 for nothing.
    #[serde(skip)]
    pub flags: u32,
}

/// An amount of memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Memory {
    /// Bytes.
    pub size: u32,
    /// The alignment of its start.
    pub align: u32,
}

/// What a function was when it was disassembled.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Original {
    /// The bytes of code.
    pub size: u32,
    /// Their CRC-32. Nothing is derived for code that still has it.
    pub checksum: u32,
    /// The register count.
    pub registers: Option<u32>,
    /// Whether its parameters are described first to last, as nvlink does and ptxas does not.
    pub linked: bool,
    /// Why no instruction may move, if a code address could not be traced.
    pub pinned: Option<String>,
}

/// An entry of a function's `.nv.info` section.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Attribute {
    /// Which one, from [`attribute`](crate::attribute).
    pub id: u8,
    /// How the file holds it.
    pub format: Format,
    /// The values, or `None` if they follow from the rest of the function.
    pub values: Option<Vec<Value>>,
}

impl Attribute {
    /// An attribute of numbers, in its usual format.
    pub fn new(id: u8, values: impl IntoIterator<Item = u32>) -> Self {
        Attribute {
            values: Some(values.into_iter().map(Value::Number).collect()),
            ..Attribute::derived(id)
        }
    }

    pub(crate) fn derived(id: u8) -> Self {
        let format =
            crate::format::attribute::describe(id).map_or(Format::Words, |(_, format)| format);
        Attribute {
            id,
            format,
            values: None,
        }
    }
}

/// One value of an attribute.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    /// A number.
    Number(u32),
    /// The offset of a label.
    Label(Label),
    /// The index of a symbol.
    Symbol(Vec<u8>),
}

/// A function's constants.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Data {
    /// The contents.
    pub bytes: Vec<u8>,
    /// The positions of 32-bit words that are the offset of a label, in order.
    pub labels: Vec<(u32, Label)>,
}
