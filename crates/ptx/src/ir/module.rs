//! Modules and what stands at their top level.

use super::{Comment, Declaration, Function, Immediate, Name, Position, Target, Type, Version};
use crate::names::names;

/// One PTX file.
#[derive(Clone, Debug, PartialEq)]
pub struct Module {
    /// `.version`
    pub version: Version,
    /// The architecture in `.target`.
    pub target: Target,
    /// The other words in `.target`.
    pub options: Vec<TargetOption>,
    /// `.address_size`
    pub address_size: Option<u8>,
    /// The comments among those three directives, each with how many of them come before it.
    pub comments: Vec<(usize, Comment)>,
    /// Everything after them.
    pub items: Vec<Item>,
    /// Where `.version` stands.
    pub position: Position,
}

impl Module {
    /// An empty module with 64-bit addresses.
    pub fn new(version: Version, target: Target) -> Self {
        Self {
            version,
            target,
            options: Vec::new(),
            address_size: Some(64),
            comments: Vec::new(),
            items: Vec::new(),
            position: Position::default(),
        }
    }

    /// The kernels and device functions, defined or declared.
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.items.iter().filter_map(|item| match item {
            Item::Function(function) => Some(&**function),
            _ => None,
        })
    }
}

names! {
    "A word of `.target` that is not an architecture." TargetOption ""
    Debug = "debug", MapF64ToF32 = "map_f64_to_f32", TexmodeIndependent = "texmode_independent",
    TexmodeUnified = "texmode_unified",
}

/// Something at the top level of a module.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    /// Variables.
    Declaration(Box<Declaration>),
    /// A kernel or device function.
    Function(Box<Function>),
    /// `.alias alias, function;`
    Alias {
        /// The second name.
        alias: Name,
        /// The function that it stands for.
        function: Name,
        /// Where the directive starts.
        position: Position,
    },
    /// `.pragma`, with its strings.
    Pragma(Vec<Name>),
    /// `.file`
    File(SourceFile),
    /// `.section`, with its name: debug information.
    Section(Name, Vec<SectionLine>),
    /// `.metadata_section`
    Metadata(Vec<Metadata>),
    /// `.nv_intermediate_source_section`
    IntermediateSource(Vec<CodeBlock>),
    /// A comment.
    Comment(Comment),
    /// An empty line.
    Blank,
}

/// A source file that `.loc` can refer to.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceFile {
    /// Its number.
    pub index: u32,
    /// Its path, without quotes.
    pub path: Name,
    /// Its time of last change and its size, as far as they are given.
    pub stamps: Vec<u64>,
    /// Where the directive starts.
    pub position: Position,
}

/// One line of a debug section.
#[derive(Clone, Debug, PartialEq)]
pub enum SectionLine {
    /// A label.
    Label(Name),
    /// Values of one size.
    Data(Type, Vec<SectionValue>),
    /// A comment.
    Comment(Comment),
}

/// A value in a debug section.
#[derive(Clone, Debug, PartialEq)]
pub enum SectionValue {
    /// A number.
    Number(Immediate),
    /// A label, variable or section, plus an offset.
    Symbol(Name, i64),
    /// One label minus another.
    Difference(Name, Name),
}

/// One line of `.metadata_section`.
#[derive(Clone, Debug, PartialEq)]
pub enum Metadata {
    /// `.metadata_domain`
    Domain(u64),
    /// `.metadata`, with its number.
    Element(u64, Vec<MetadataValue>),
}

/// A value of a metadata element.
#[derive(Clone, Debug, PartialEq)]
pub enum MetadataValue {
    /// A string, without its quotes.
    Text(Name),
    /// `.b32`
    Number(u64),
    /// `.metadata_index`: another element.
    Index(u64),
    /// `.metadata_label`, without its quotes.
    Label(Name),
}

/// Source text in an intermediate language, carried for debuggers.
#[derive(Clone, Debug, PartialEq)]
pub struct CodeBlock {
    /// The language's name, without quotes.
    pub language: Name,
    /// The number of its `.file`.
    pub file: u32,
    /// All that stands between `.source_begin` and `.source_end`.
    pub text: Name,
}
