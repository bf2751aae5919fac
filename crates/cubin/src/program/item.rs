//! What the code of a function is made of.

use gpuasm_sass::{Instruction, OperandId};
use gpuasm_sass_hazards::Binding;
use gpuasm_syntax::Span;

/// A place in the code of one function.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Label(pub(crate) u32);

impl Label {
    /// The start of the function, before all that is inserted.
    pub const START: Label = Label(0);

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// What ties a label to the rest of the file.
#[derive(Debug, Clone, Default)]
pub(crate) struct LabelName {
    /// The offset that it had. Symbols and debug information follow it from there.
    pub origin: Option<u32>,
    /// Whether it names the first instruction of a group itself, and not its control word.
    pub skips_control_word: bool,
    /// Few labels have any, and compiled code has so many labels that their size matters.
    pub texts: Option<Box<LabelTexts>>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct LabelTexts {
    /// The symbol that follows the label.
    pub symbol: Option<Vec<u8>>,
    /// The line of source code that starts there.
    pub comment: Option<String>,
}

impl LabelName {
    pub fn symbol(&self) -> Option<&[u8]> {
        self.texts.as_ref()?.symbol.as_deref()
    }

    pub fn comment(&self) -> Option<&str> {
        self.texts.as_ref()?.comment.as_deref()
    }

    pub fn texts_mut(&mut self) -> &mut LabelTexts {
        self.texts.get_or_insert_default()
    }
}

/// One element of a function's code.
#[derive(Debug, Clone)]
pub enum Item {
    /// Places a label at the next instruction.
    Label(Label),
    /// An instruction.
    Line(Line),
    /// An instruction that is given as bits, widened as its [`Framing`](gpuasm_sass::Framing) says.
    Word(u128),
    /// A fact about the instruction before it.
    Tag(Box<Tag>),
}

impl Item {
    /// The bits of an instruction, before its label is resolved.
    #[inline]
    pub(crate) fn word(&self) -> Option<u128> {
        match self {
            Item::Line(line) => Some(line.instruction.word()),
            Item::Word(word) => Some(*word),
            Item::Label(_) | Item::Tag(_) => None,
        }
    }
}

impl From<Tag> for Item {
    fn from(tag: Tag) -> Self {
        Item::Tag(Box::new(tag))
    }
}

/// An instruction in a function.
#[derive(Debug, Clone, Copy)]
pub struct Line {
    /// The instruction.
    pub instruction: Instruction,
    /// Whether its control code is to be kept. Otherwise it is computed.
    pub has_control: bool,
    /// A number in it that is the address of a label.
    pub reference: Option<(OperandId, Label)>,
    /// Where it is written.
    pub span: Span,
}

impl Line {
    /// An instruction that refers to no label, and whose control code is to be computed.
    pub fn new(instruction: Instruction) -> Self {
        Line {
            instruction,
            has_control: false,
            reference: None,
            span: Span::NONE,
        }
    }
}

/// A fact about one instruction, which moves with it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Tag {
    /// The instruction has this label.
    Label(Label),
    /// The instruction is listed in an attribute.
    Listed {
        /// The attribute, from [`attribute`](crate::attribute).
        attribute: u8,
        /// What the list says of it.
        values: Vec<u32>,
    },
    /// An indirect branch goes to one of these. If its operand is a table in the function's
    /// constants, as in `BRX c[0x10][R4]`, the assembler fills that table.
    Targets(Vec<Label>),
    /// On a `LEPC`, where the call after it returns to. With no label, on a `RET.ABS`: its offset
    /// is the distance from such a `LEPC` to its label, which the assembler makes the same for all.
    Return(Option<Label>),
    /// The linker or the driver puts an address into the instruction.
    Relocation(Relocation),
    /// The instruction names no memory descriptor, and is to get the default one.
    DefaultDescriptor,
    /// One of its registers only stands in for one of [`Function::named`].
    Named(Binding),
    /// These bits of its control word, which belong to no instruction, are not as usual.
    Spare(u64),
}

/// An address that is filled in after assembly.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Relocation {
    /// The `R_CUDA_` type.
    pub kind: u32,
    /// Bytes from the start of the instruction or the data.
    pub offset: u32,
    /// Whose address it is.
    pub symbol: SymbolRef,
    /// What is added to the address.
    pub addend: Option<Addend>,
}

/// What a relocation adds to its symbol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Addend {
    /// This many bytes.
    Number(i64),
    /// The distance to this label of the function that holds the relocation.
    Label(Label),
}

/// An entry of the symbol table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SymbolRef {
    /// The first of this name.
    Name(Vec<u8>),
    /// One that has no name of its own.
    Index(u32),
}
