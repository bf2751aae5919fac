//! Instruction descriptions: the forms of a target, and their text. `docs/descriptions.md` has the syntax.

mod check;
mod parts;
mod read;
mod write;

use std::collections::BTreeMap;

pub use read::read;
pub use write::write;

use crate::bits::{Field, Pattern};

use crate::float::Format;
use crate::framing::Framing;
use crate::operand::File;

/// All the instructions of one architecture.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Description {
    /// Where every word keeps what.
    pub layout: Layout,
    /// The forms of each opcode, or of each mnemonic's [`key`](crate::token::key) where the layout has no
    /// opcode field. A word belongs to the first one that it matches.
    pub opcodes: BTreeMap<u64, Vec<Form>>,
}

/// The fields that all instructions of an architecture share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layout {
    /// How words lie in code.
    pub framing: Framing,
    /// The bits that select a list of forms. None where opcodes vary in length.
    pub opcode: Field,
    /// The bits by which the decoder looks up the forms that a word might have; the opcode if there are none.
    pub dispatch: Field,
    /// The guard predicate and, above it, its negation.
    pub guard: Field,
}

/// A set of words that print alike.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Form {
    /// The text from the mnemonic on.
    pub items: Vec<Item>,
    /// The bits besides the opcode that every word of the form has.
    pub fixed: Pattern,
    /// The file of the guard predicate, if there can be one.
    pub guard: Option<File>,
    /// A uniform register pair with the memory descriptor, which the vendor's text leaves out.
    pub descriptor: Option<Field>,
    /// The scoreboard fields of the control code that it takes notice of, as its latency varies.
    pub scoreboards: u128,
    /// What compilers put into the bits that print nothing.
    pub default: u128,
    /// Combinations that the fields allow and the vendor does not.
    pub rules: Vec<Rule>,
    /// Whether compilers write it. Such a form wins where two share a spelling.
    pub seen: bool,
    /// Whether nvdisasm prints an empty line for it.
    pub unlisted: bool,
    /// Whether it is another spelling, which is parsed but never printed.
    pub alias: bool,
    /// Words that a line must have in just this letter case. Such an alias wins over every other form.
    pub marks: Vec<String>,
}

/// One stretch of a form's text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    /// Always the same.
    Text(String),
    /// One spelling for each valid value of a field.
    Choice(Choice),
    /// A register.
    Register(RegisterField),
    /// A number.
    Number(NumberField),
    /// The next `length` items are left out of words that match `omitted`.
    Optional {
        /// How many items.
        length: usize,
        /// The value that their absence stands for.
        omitted: Pattern,
    },
}

/// A modifier, a sign or a keyword.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Choice {
    /// The bits that select the spelling.
    pub field: Field,
    /// Indexed by the field's value.
    pub spellings: Vec<Option<Spelling>>,
}

/// The text of one value of a choice.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spelling {
    /// The text, perhaps empty.
    pub text: String,
    /// Whether the text stands for another value, which prints the same.
    pub secondary: bool,
}

/// A register operand.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RegisterField {
    /// The bits of the index.
    pub field: Field,
    /// The register file.
    pub file: File,
    /// The index is the field shifted left by this, plus `bias`.
    pub shift: u8,
    /// See `shift`.
    pub bias: u8,
    /// Whether the field holds the complement of the index, so that 0 is `PT`.
    pub inverted: bool,
    /// Whether the instruction reads it.
    pub read: bool,
    /// Whether the instruction writes it.
    pub written: bool,
    /// How many registers it covers.
    pub count: Count,
}

/// A number of registers, which may depend on modifiers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Count {
    /// The bits that it depends on, perhaps none.
    pub field: Field,
    /// Indexed by the field's value.
    pub values: Vec<u8>,
}

impl Count {
    /// A count that depends on nothing.
    pub fn always(count: u8) -> Self {
        Self {
            field: Field::default(),
            values: vec![count],
        }
    }
}

/// A numeric operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NumberField {
    /// The bits of the value.
    pub field: Field,
    /// How they are read.
    pub style: Style,
    /// The value is the field shifted left by this, plus `bias`. A float's field holds its upper bits.
    pub shift: u8,
    /// See `shift`.
    pub bias: i32,
    /// Whether every NaN is printed as a quiet one, as by nvdisasm 12.9.
    pub quiet: bool,
    /// Whether a float's field can be written as a hexadecimal number, as CUDA 4 prints it.
    pub short_hex: bool,
}

/// How the bits of a number are read and printed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Style {
    /// Hexadecimal.
    Unsigned,
    /// Hexadecimal with a sign.
    Signed,
    /// Signed, and added to the instruction's address.
    Branch,
    /// A float.
    Float(Format),
    /// Hexadecimal and not above zero: the field holds the magnitude.
    Negative,
}

impl Style {
    /// Every style, with its name in a description.
    pub const ALL: [(Self, &'static str); 9] = [
        (Self::Unsigned, "unsigned"),
        (Self::Signed, "signed"),
        (Self::Branch, "branch"),
        (Self::Float(Format::F16), "f16"),
        (Self::Float(Format::Bf16), "bf16"),
        (Self::Float(Format::F32), "f32"),
        (Self::Float(Format::F64High), "f64high"),
        (Self::Float(Format::F64), "f64"),
        (Self::Negative, "negative"),
    ];

    pub(crate) fn index(self) -> usize {
        Self::ALL
            .iter()
            .position(|&(style, _)| style == self)
            .expect("every style is listed")
    }
}

/// A condition on the words of a form.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rule {
    /// Whether a word must match one of the patterns (`only`) or none of them (`never`).
    pub required: bool,
    /// The patterns.
    pub patterns: Vec<Pattern>,
}

impl Item {
    /// The field that the item prints.
    pub fn field(&self) -> Option<Field> {
        match self {
            Self::Choice(Choice { field, .. })
            | Self::Register(RegisterField { field, .. })
            | Self::Number(NumberField { field, .. }) => Some(*field),
            Self::Text(_) | Self::Optional { .. } => None,
        }
    }

    /// The bits that the item prints.
    pub fn mask(&self) -> u128 {
        self.field().map_or(0, |field| field.mask())
    }
}

impl Form {
    /// The text before the first modifier or operand.
    pub fn mnemonic(&self) -> &str {
        match self.items.first() {
            Some(Item::Text(text)) => text.split(['.', ' ']).next().unwrap_or_default(),
            _ => "",
        }
    }

    /// The bits that the items print.
    pub fn printed(&self) -> u128 {
        self.items.iter().fold(0, |mask, item| mask | item.mask())
    }

    /// The bits that can change with no trace in the text.
    pub fn hidden(&self, layout: &Layout) -> u128 {
        let guard = self.guard.map_or(0, |_| layout.guard.mask());
        let descriptor = self.descriptor.map_or(0, |field| field.mask());
        !(self.printed()
            | self.fixed.mask
            | layout.opcode.mask()
            | guard
            | descriptor
            | layout.framing.prefix_bits())
            & layout.framing.used_bits()
    }
}

/// One line of the list of targets.
#[derive(Clone, Debug)]
pub struct Architecture<'a> {
    /// The targets that share a description, which is named after the first.
    pub targets: Vec<&'a str>,
    /// The description that it is learned and written against.
    pub parent: Option<&'a str>,
}

impl<'a> Architecture<'a> {
    /// Reads lines of the form `sm_90 sm_90a : sm_89`.
    pub fn list(text: &'a str) -> Vec<Self> {
        let architecture = |line: &'a str| {
            let (targets, parent) = line
                .split_once(':')
                .map_or((line, None), |(targets, parent)| {
                    (targets, Some(parent.trim()))
                });
            Self {
                targets: targets.split_whitespace().collect(),
                parent,
            }
        };
        text.lines()
            .filter(|line| line.starts_with("sm_"))
            .map(architecture)
            .collect()
    }

    /// The name of the description.
    pub fn name(&self) -> &'a str {
        self.targets[0]
    }
}
