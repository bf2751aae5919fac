//! Control-flow graphs as pictures. Nothing here knows an instruction set.

mod dot;
mod html;

use std::io::{self, Write};

use gpuasm_flow::{Edge, EdgeKind, Graph};

use crate::{Error, Input, Result};

/// Without a kernel's name, a file with more modules than this is a library, and too much to draw.
const MOST_MODULES: usize = 16;

/// The form in which [`draw`](crate::draw) writes a control-flow graph.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Drawing {
    /// Graphviz DOT
    #[default]
    Dot,
    /// One HTML page that needs no other file
    Html,
}

/// One kernel, ready to be drawn.
pub(crate) struct Picture {
    pub name: String,
    /// The target and the file.
    pub place: String,
    pub graph: Graph,
    pub rows: Vec<Row>,
}

/// One instruction.
pub(crate) struct Row {
    pub offset: usize,
    pub text: String,
    pub stall: u32,
    /// The general registers that are live at it.
    pub live: usize,
    pub notes: Vec<Note>,
}

/// A finding at an instruction.
pub(crate) struct Note {
    pub message: String,
    pub help: String,
    /// The row of the instruction that causes it.
    pub cause: Option<usize>,
}

impl Picture {
    /// The blocks that hold code, each with its rows.
    fn blocks(&self) -> impl Iterator<Item = (usize, &[Row])> {
        (0..self.graph.block_count())
            .map(|block| (block, &self.rows[self.graph.range(block)]))
            .filter(|(_, rows)| !rows.is_empty())
    }

    /// A return is not drawn: the edge that resumes after the call stands for it.
    fn edges(&self) -> impl Iterator<Item = &Edge> {
        let edges = self
            .blocks()
            .flat_map(|(block, _)| self.graph.successors(block));
        edges.filter(|edge| edge.kind != EdgeKind::Return)
    }

    fn heading(&self, block: usize) -> String {
        let rows = &self.rows[self.graph.range(block)];
        let unreached = if self.graph.is_reachable(block) {
            ""
        } else {
            ", not reached"
        };
        format!("block {block}: {}{unreached}", figures(rows))
    }
}

fn peak(rows: &[Row]) -> usize {
    rows.iter().map(|row| row.live).max().unwrap_or(0)
}

fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

fn figures(rows: &[Row]) -> String {
    let stalls = rows.iter().map(|row| row.stall as usize).sum();
    format!(
        "{}, {}, up to {}",
        counted(rows.len(), "instruction"),
        counted(stalls, "stall cycle"),
        counted(peak(rows), "live register")
    )
}

/// Refuses to draw all of a file that holds `count` modules, called `what`, if they are too many.
pub(crate) fn require_few(input: &Input, count: usize, what: &str) -> Result<()> {
    if count <= MOST_MODULES {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{} holds {count} {what}: choose what to draw with --kernel",
        input.name()
    )))
}

pub(crate) fn write(pictures: &[Picture], drawing: Drawing, out: &mut dyn Write) -> io::Result<()> {
    match drawing {
        Drawing::Dot => dot::write(pictures, out),
        Drawing::Html => html::write(pictures, out),
    }
}
