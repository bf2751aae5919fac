//! One HTML page with no script: the code in its own order, and its branches as arcs beside it.
//!
//! Unlike a drawn graph, that stays readable at ten thousand instructions.

use std::borrow::Cow;
use std::io::{self, Write};

use gpuasm_flow::EdgeKind;

use super::{Picture, Row, counted, figures, peak};

/// The height of a line in `page.css`, and the distance between arcs, in pixels.
const LINE: usize = 18;
const LANE: usize = 7;
/// Arcs past this many side by side share the outermost lane.
const LANES: usize = 24;
/// The most bars in the chart of a kernel.
const BARS: usize = 400;
/// The stall that fills its bar.
const FULL_STALL: u32 = 15;

/// A note takes one line for what is wrong, and one for what mends it.
fn note_lines(row: &Row) -> usize {
    2 * row.notes.len()
}

fn escaped(text: &str) -> Cow<'_, str> {
    if !text
        .bytes()
        .any(|byte| matches!(byte, b'&' | b'<' | b'>' | b'"'))
    {
        return text.into();
    }
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .into()
}

pub fn write(pictures: &[Picture], out: &mut dyn Write) -> io::Result<()> {
    let title = match pictures {
        [only] => escaped(&only.name),
        _ => counted(pictures.len(), "kernel").into(),
    };
    writeln!(
        out,
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<meta name=\"viewport\" content=\"width=device-width\">"
    )?;
    writeln!(
        out,
        "<title>{title}</title>\n<style>\n{}</style>",
        include_str!("page.css")
    )?;
    if pictures.len() > 1 {
        let links = pictures.iter().enumerate().map(|(index, picture)| {
            format!(
                "<li><a href=\"#k{index}\">{}</a></li>\n",
                escaped(&picture.name)
            )
        });
        writeln!(out, "<ul>\n{}</ul>", links.collect::<String>())?;
    }
    for (index, picture) in pictures.iter().enumerate() {
        write_summary(index, picture, out)?;
        write_chart(index, picture, out)?;
        writeln!(out, "<div class=\"kernel\">")?;
        write_arcs(index, picture, out)?;
        write_rows(index, picture, out)?;
        writeln!(out, "</div>")?;
    }
    writeln!(out, "</html>")
}

fn write_summary(index: usize, picture: &Picture, out: &mut dyn Write) -> io::Result<()> {
    let rows = picture.rows.iter().enumerate();
    let notes: Vec<_> = rows
        .flat_map(|(at, row)| row.notes.iter().map(move |note| (at, row.offset, note)))
        .collect();
    let (blocks, findings) = (
        counted(picture.blocks().count(), "block"),
        counted(notes.len(), "finding"),
    );
    writeln!(out, "<h1 id=\"k{index}\">{}</h1>", escaped(&picture.name))?;
    writeln!(
        out,
        "<p>{}: {blocks}, {}, {findings}</p>\n<ul>",
        escaped(&picture.place),
        figures(&picture.rows)
    )?;
    for (at, offset, note) in notes {
        writeln!(
            out,
            "<li><a href=\"#k{index}r{at}\">{offset:04x}</a> {}</li>",
            escaped(&note.message)
        )?;
    }
    writeln!(out, "</ul>")
}

fn write_chart(index: usize, picture: &Picture, out: &mut dyn Write) -> io::Result<()> {
    let (step, top) = (
        picture.rows.len().div_ceil(BARS).max(1),
        peak(&picture.rows) + 1,
    );
    let bars = picture.rows.chunks(step);
    writeln!(
        out,
        "<p class=\"dim\">Live registers along the code; click to go there. Arcs: blue jumps forward, orange back, dashed calls.</p>"
    )?;
    writeln!(
        out,
        "<svg class=\"chart\" viewBox=\"0 0 {} {top}\" preserveAspectRatio=\"none\" shape-rendering=\"crispEdges\">",
        bars.len().max(1)
    )?;
    for (bar, rows) in bars.enumerate() {
        let (live, class) = (
            peak(rows),
            if rows.iter().any(|row| !row.notes.is_empty()) {
                " class=\"bad\""
            } else {
                ""
            },
        );
        let shape = format!(
            "<rect{class} x=\"{bar}\" y=\"{}\" width=\"1\" height=\"{}\"/>",
            top - live - 1,
            live + 1
        );
        writeln!(
            out,
            "<a href=\"#k{index}r{}\"><title>{:04x}: {live}</title>{shape}</a>",
            bar * step,
            rows[0].offset
        )?;
    }
    writeln!(out, "</svg>")
}

fn write_arcs(index: usize, picture: &Picture, out: &mut dyn Write) -> io::Result<()> {
    // The lines of each block's heading and last instruction. Line 0 names the columns.
    let (mut lines, mut line) = (Vec::new(), 1);
    for (_, rows) in picture.blocks() {
        let end = line + 1 + rows.iter().map(|row| 1 + note_lines(row)).sum::<usize>();
        lines.push((line, end - 1 - rows.last().map_or(0, note_lines)));
        line = end;
    }
    let jumps = picture
        .edges()
        .filter(|edge| matches!(edge.kind, EdgeKind::Jump | EdgeKind::Call));
    let mut arcs: Vec<_> = jumps
        .map(|edge| (edge, lines[edge.from].1, lines[edge.to].0, 0))
        .collect();
    // In the order of their ends, inner arcs come first and take the inner lanes.
    arcs.sort_by_key(|&(_, from, to, _)| (from.max(to), from.abs_diff(to)));
    let mut taken_until = [0; LANES];
    for (_, from, to, lane) in &mut arcs {
        *lane = taken_until
            .iter()
            .position(|&until| until < (*from).min(*to))
            .unwrap_or(LANES - 1);
        taken_until[*lane] = (*from).max(*to);
    }
    let width = LANE * (arcs.iter().map(|arc| arc.3).max().unwrap_or(0) + 3);
    writeln!(
        out,
        "<svg class=\"edges\" width=\"{width}\" height=\"{}\">",
        line * LINE
    )?;
    for (edge, from, to, lane) in arcs {
        let class = if edge.kind == EdgeKind::Call {
            "call"
        } else if to <= from {
            "loop"
        } else {
            "jump"
        };
        let ([from, to], side) = (
            [from, to].map(|line| line * LINE + LINE / 2),
            width - LANE * (lane + 2),
        );
        let path = format!(
            "<path class=\"{class}\" d=\"M{width} {from}H{side}V{to}H{width}m-5-3l5 3l-5 3\"/>"
        );
        writeln!(
            out,
            "<a href=\"#k{index}b{}\"><title>block {} to {0}</title>{path}</a>",
            edge.to, edge.from
        )?;
    }
    writeln!(out, "</svg>")
}

fn write_rows(index: usize, picture: &Picture, out: &mut dyn Write) -> io::Result<()> {
    let top = peak(&picture.rows).max(1);
    writeln!(
        out,
        "<div class=\"rows\">\n<div class=\"dim\"> offset <i>stall</i><b>live</b>instruction</div>"
    )?;
    for (block, rows) in picture.blocks() {
        let next = picture
            .graph
            .successors(block)
            .iter()
            .filter(|edge| edge.kind != EdgeKind::Return);
        let links: String = next
            .map(|edge| format!(" <a href=\"#k{index}b{0}\">&rarr;{0}</a>", edge.to))
            .collect();
        writeln!(
            out,
            "<div class=\"head\" id=\"k{index}b{block}\"> {} {links}</div>",
            picture.heading(block)
        )?;
        let class = if picture.graph.is_reachable(block) {
            ""
        } else {
            " class=\"unreached\""
        };
        for (at, row) in picture.graph.range(block).zip(rows) {
            let stall = format!(
                "<i style=\"--n:{}%\">{}</i>",
                100 * row.stall / FULL_STALL,
                row.stall
            );
            let live = format!(
                "<b style=\"--n:{}%\">{}</b>",
                100 * row.live / top,
                row.live
            );
            writeln!(
                out,
                "<div{class} id=\"k{index}r{at}\"> {:>6} {stall}{live}{}</div>",
                format!("{:04x}", row.offset),
                escaped(&row.text)
            )?;
            for note in &row.notes {
                let cause = note.cause.map(|cause| {
                    format!(
                        " (<a href=\"#k{index}r{cause}\">{:04x}</a>)",
                        picture.rows[cause].offset
                    )
                });
                writeln!(
                    out,
                    "<div class=\"note\">{}{}</div>\n<div class=\"mend\">{}</div>",
                    escaped(&note.message),
                    cause.unwrap_or_default(),
                    escaped(&note.help)
                )?;
            }
        }
    }
    writeln!(out, "</div>")
}
