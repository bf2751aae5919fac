//! Diagnostics as people and programs read them.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde::Serialize;

use crate::limits::MAX_EXPANSION_DEPTH;
use crate::sources::{Traced, line_around};
use crate::{Diagnostic, Severity, Sources, Span};

/// A place in a file. Lines and columns count from 1, columns in characters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Location {
    /// The name of the file.
    pub file: String,
    /// The line.
    pub line: usize,
    /// The column.
    pub column: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// A diagnostic that stands on its own. It displays with the source line and a caret.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// Error or warning.
    pub severity: Severity,
    /// What is wrong.
    pub message: String,
    /// The rule that was broken.
    pub code: Option<&'static str>,
    /// Where it is.
    pub location: Option<Location>,
    /// What to do about it.
    pub help: Option<String>,
    /// Other places that explain it, and then the chain of expansions, innermost first.
    pub related: Vec<(Location, String)>,
    #[serde(skip)]
    rendered: String,
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.rendered)
    }
}

/// Why a source was refused.
#[derive(Clone, Debug)]
pub struct Error {
    /// At least one report, in the order found.
    pub reports: Vec<Report>,
}

impl Error {
    /// An error that has no place in a file.
    pub fn message(message: impl Into<String>) -> Self {
        Sources::new().error([Diagnostic::error(Span::NONE, message)])
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let reports: Vec<_> = self
            .reports
            .iter()
            .map(|report| &*report.rendered)
            .collect();
        out.write_str(&reports.join("\n\n"))
    }
}

impl std::error::Error for Error {}

/// The links of a chain of expansions that are shown; a runaway recursion has hundreds.
const SHOWN_LINKS: usize = 8;

impl<'t> Sources<'t> {
    /// Finds the place of `diagnostic` and renders it.
    pub fn report(&self, diagnostic: &Diagnostic) -> Report {
        let details = &*diagnostic.0;
        let primary = self.trace(details.span);
        let labels = details.labels.iter();
        let mut related: Vec<_> = labels
            .filter_map(|(at, label)| Some((self.trace(*at)?, label.as_str())))
            .collect();
        let mut chain = self.chain(primary.as_ref());
        let hidden = chain.len().saturating_sub(SHOWN_LINKS);
        if hidden > 0 {
            chain.drain(SHOWN_LINKS / 2..SHOWN_LINKS / 2 + hidden);
        }
        related.extend(chain);

        let level = match details.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let mut title = level.primary_title(&details.message);
        if let Some(code) = details.code {
            title = title.id(code);
        }
        let mut group = Group::with_title(title);
        if let Some(traced) = &primary {
            group = group.element(snippet(traced, AnnotationKind::Primary, None));
        }
        for (traced, label) in &related {
            group = group.element(snippet(traced, AnnotationKind::Context, Some(label)));
        }
        if hidden > 0 {
            let note = format!("{hidden} expansions in the middle of the chain are not shown");
            group = group.element(Level::NOTE.message(note));
        }
        if let Some(line) = primary.as_ref().and_then(substituted_line) {
            group = group.element(Level::NOTE.message(format!("the line expands to `{line}`")));
        }
        if let Some(help) = &details.help {
            group = group.element(Level::HELP.message(help));
        }

        let locate = |traced: &Traced| traced.file.locate(traced.range.start);
        // The renderer counts columns from the start of what it is shown, which may be part of a line.
        let mut rendered = Renderer::plain().render(&[group]);
        for traced in primary
            .iter()
            .chain(related.iter().map(|(traced, _)| traced))
        {
            let (text, place) = (traced.file.content(), locate(traced));
            let line = line_around(text, traced.range.start);
            let shown = &text[Span::from(line).start - Span::from(text).start..traced.range.start];
            let column = shown.chars().count() + 1;
            if column != place.column {
                let miscounted = Location {
                    column,
                    ..place.clone()
                };
                rendered = rendered.replacen(&format!("{miscounted}\n"), &format!("{place}\n"), 1);
            }
        }
        Report {
            severity: details.severity,
            message: details.message.clone(),
            code: details.code,
            location: primary.as_ref().map(locate),
            help: details.help.clone(),
            rendered,
            related: related
                .iter()
                .map(|(at, label)| (locate(at), label.to_string()))
                .collect(),
        }
    }

    fn chain(&self, start: Option<&Traced>) -> Vec<(Traced<'_, 't>, &'static str)> {
        let mut chain = Vec::new();
        let mut link = start.and_then(|traced| traced.reached_by);
        while let Some((at, label)) = link
            && let Some(traced) = self.trace(at)
            && chain.len() <= MAX_EXPANSION_DEPTH
        {
            link = traced.reached_by;
            chain.push((traced, label));
        }
        chain
    }
}

fn substituted_line<'s>(traced: &Traced<'s, '_>) -> Option<&'s str> {
    let written = line_around(traced.file.content(), traced.range.start).trim();
    let line = traced.expanded.filter(|&line| line != written)?;
    Some(&line[..line.floor_char_boundary(200)])
}

fn snippet<'s>(
    traced: &Traced<'s, '_>,
    kind: AnnotationKind,
    label: Option<&'s str>,
) -> Snippet<'s, annotate_snippets::Annotation<'s>> {
    let text = traced.file.content();
    let line = line_around(text, traced.range.start);
    let line_start = Span::from(line).start - Span::from(text).start;
    let clamp = |offset: usize| (offset - line_start).min(line.len());
    Snippet::source(line)
        .path(&traced.file.name)
        .line_start(traced.file.locate(traced.range.start).line)
        .annotation(
            kind.span(clamp(traced.range.start)..clamp(traced.range.end))
                .label(label),
        )
}
