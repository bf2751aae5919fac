//! Debug information and metadata.

use std::fmt::{self, Display, Formatter};

use super::{Commas, Plus, Quoted};
use crate::ir::{
    CodeBlock, Inlining, Location, Metadata, MetadataValue, SectionLine, SectionValue, SourceFile,
};

impl Display for SourceFile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, ".file {} {}", self.index, Quoted(&self.path))?;
        self.stamps
            .iter()
            .try_for_each(|stamp| write!(f, ", {stamp}"))
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.file, self.line, self.column)
    }
}

impl Display for Inlining {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "function_name {}, inlined_at {}",
            self.function_name, self.at
        )
    }
}

impl Display for SectionLine {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label(name) => write!(f, "{name}:"),
            Self::Data(ty, values) => write!(f, "{ty} {}", Commas(values)),
            Self::Comment(comment) => comment.fmt(f),
        }
    }
}

impl Display for SectionValue {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(value) => value.fmt(f),
            Self::Symbol(name, offset) => write!(f, "{name}{}", Plus(*offset)),
            Self::Difference(end, start) => write!(f, "{end}-{start}"),
        }
    }
}

impl Display for Metadata {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Domain(domain) => write!(f, ".metadata_domain {domain}"),
            Self::Element(index, values) => write!(f, ".metadata {index} {{{}}}", Commas(values)),
        }
    }
}

impl Display for MetadataValue {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => Quoted(text).fmt(f),
            Self::Number(number) => write!(f, ".b32 {number}"),
            Self::Index(index) => write!(f, ".metadata_index {index}"),
            Self::Label(label) => write!(f, ".metadata_label {}", Quoted(label)),
        }
    }
}

impl Display for CodeBlock {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self {
            language,
            file,
            text,
        } = self;
        let language = Quoted(language);
        let line_break = if text.ends_with('\n') { "" } else { "\n" };
        write!(
            f,
            ".code_block {{\n\t\t.ir_name: {language}\n\t\t.sourceFileName: {file}\n"
        )?;
        write!(
            f,
            "\t\t.source_begin{text}{line_break}\t\t.source_end\n\t}}"
        )
    }
}
