//! Graphviz DOT.

use std::borrow::Cow;
use std::io::{self, Write};

use gpuasm_flow::EdgeKind;

use super::Picture;

/// Text for a quoted string, in which Graphviz also reads HTML entities.
fn escaped(text: &str) -> Cow<'_, str> {
    if !text.bytes().any(|byte| matches!(byte, b'\\' | b'"' | b'&')) {
        return text.into();
    }
    text.replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('&', "&amp;")
        .into()
}

pub fn write(pictures: &[Picture], out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "digraph kernels {{\n  node [shape=box, fontname=monospace, fontsize=10];"
    )?;
    for (index, picture) in pictures.iter().enumerate() {
        writeln!(
            out,
            "  subgraph cluster_{index} {{\n    label=\"{}\\n{}\";",
            escaped(&picture.name),
            escaped(&picture.place)
        )?;
        for (block, rows) in picture.blocks() {
            let has_findings = rows.iter().any(|row| !row.notes.is_empty());
            let style = if has_findings {
                "color=red, "
            } else if picture.graph.is_reachable(block) {
                ""
            } else {
                "color=gray, fontcolor=gray, "
            };
            write!(
                out,
                "    k{index}b{block} [{style}label=\"{}\\l\"",
                picture.heading(block)
            )?;
            // A string for each line, as Graphviz limits the length of one.
            for row in rows {
                write!(
                    out,
                    "\n      + \"{:04x}  {}\\l\"",
                    row.offset,
                    escaped(&row.text)
                )?;
                for note in &row.notes {
                    write!(out, "\n      + \"      ! {}\\l\"", escaped(&note.message))?;
                }
            }
            writeln!(out, "];")?;
        }
        for edge in picture.edges() {
            let style = match edge.kind {
                EdgeKind::Jump => " [color=blue]",
                EdgeKind::Call => " [style=dashed, label=call]",
                EdgeKind::Resume => " [style=dotted]",
                _ => "",
            };
            writeln!(
                out,
                "    k{index}b{} -> k{index}b{}{style};",
                edge.from, edge.to
            )?;
        }
        writeln!(out, "  }}")?;
    }
    writeln!(out, "}}")
}
