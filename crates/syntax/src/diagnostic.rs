//! Errors and warnings while their source text is still at hand.

use serde::Serialize;

/// The result of reading source text.
pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// A stretch of text held by [`Sources`](crate::Sources), known by its address in memory.
///
/// Any slice of such text converts to a span, so parsers carry no offsets. A slice of other text
/// gives a span that has no place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub(crate) start: usize,
    pub(crate) end: usize,
}

impl Span {
    /// No place in any file.
    pub const NONE: Self = Self { start: 0, end: 0 };

    /// From the start of this span to the end of `last`, in the same text.
    pub fn to(self, last: impl Into<Span>) -> Self {
        Self {
            start: self.start,
            end: last.into().end.max(self.start),
        }
    }
}

impl From<&str> for Span {
    fn from(text: &str) -> Self {
        let start = text.as_ptr().addr();
        Self {
            start,
            end: start + text.len(),
        }
    }
}

/// Whether a diagnostic stops the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// No output can be made.
    Error,
    /// The output is made, but may not be what was meant.
    Warning,
}

/// An error or a warning about a span. One word wide, so that results stay small.
#[derive(Clone, Debug)]
pub struct Diagnostic(pub(crate) Box<Details>);

#[derive(Clone, Debug)]
pub(crate) struct Details {
    pub severity: Severity,
    pub span: Span,
    pub message: String,
    pub code: Option<&'static str>,
    pub help: Option<String>,
    pub labels: Vec<(Span, String)>,
}

impl Diagnostic {
    /// An error at `at`.
    #[cold]
    pub fn error(at: impl Into<Span>, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            severity: Severity::Error,
            span: at.into(),
            message: message.into(),
            code: None,
            help: None,
            labels: Vec::new(),
        }))
    }

    /// A warning at `at`.
    #[cold]
    pub fn warning(at: impl Into<Span>, message: impl Into<String>) -> Self {
        let mut warning = Self::error(at, message);
        warning.0.severity = Severity::Warning;
        warning
    }

    /// Says what to do about it.
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Points at another place that explains it.
    pub fn with_label(mut self, at: impl Into<Span>, label: impl Into<String>) -> Self {
        self.0.labels.push((at.into(), label.into()));
        self
    }

    /// Names the rule that was broken, for programs that sort reports.
    pub fn with_code(mut self, code: &'static str) -> Self {
        self.0.code = Some(code);
        self
    }

    /// Suggests the candidate that `word` is most likely a misspelling of, if there is one.
    pub fn with_nearest<S: AsRef<str>>(
        self,
        word: &str,
        candidates: impl IntoIterator<Item = S>,
    ) -> Self {
        match nearest(word, candidates) {
            Some(name) => self.with_help(format!("did you mean `{}`?", name.as_ref())),
            None => self,
        }
    }

    /// Error or warning.
    pub fn severity(&self) -> Severity {
        self.0.severity
    }

    /// Where it is.
    pub fn span(&self) -> Span {
        self.0.span
    }

    /// What is wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to do about it.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }
}

/// The candidate nearest to `word` in spelling, if one is near enough to be a likely slip.
pub fn nearest<S: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    // Edit distance is quadratic, and nobody misspells a name this long by hand.
    const LONGEST_WORD: usize = 256;
    if word.len() > LONGEST_WORD {
        return None;
    }
    let word = word.to_ascii_lowercase();
    let allowed = word.len().div_ceil(3).min(4);
    candidates
        .into_iter()
        .filter(|name| name.as_ref().len().abs_diff(word.len()) <= allowed)
        .map(|name| {
            (
                strsim::osa_distance(&word, &name.as_ref().to_ascii_lowercase()),
                name,
            )
        })
        .filter(|(distance, _)| *distance <= allowed && *distance < word.len())
        .min_by(|a, b| (a.0, a.1.as_ref()).cmp(&(b.0, b.1.as_ref())))
        .map(|(_, name)| name)
}
