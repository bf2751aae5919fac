//! The owner of all text: files, and what macros made of them.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;

use crate::limits::MAX_SOURCE_BYTES;
use crate::{Diagnostic, Error, Location, Span};

/// Source files and macro expansions. Text that is added never moves, so slices of it stay valid
/// while more is added.
#[derive(Default)]
pub struct Sources<'t> {
    files: boxcar::Vec<File<'t>>,
    derived: boxcar::Vec<Derived>,
}

pub(crate) struct File<'t> {
    pub name: String,
    pub text: Cow<'t, str>,
    /// The `.include` that first brought this file in.
    included_at: Option<Span>,
    line_starts: OnceLock<Vec<usize>>,
    /// How many characters stand before each multiple of [`BLOCK`] bytes, for columns in long lines.
    characters: OnceLock<Vec<usize>>,
}

/// Text made from other text: a macro's body with its arguments, or a line without its comments.
struct Derived {
    text: Box<str>,
    pieces: Box<[Piece]>,
    call: Option<Span>,
}

/// Says that derived text, from `offset` to the next piece, stands for `origin`.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub offset: usize,
    pub origin: Span,
}

/// A span traced back to the file that it was written in.
pub(crate) struct Traced<'s, 't> {
    pub file: &'s File<'t>,
    pub range: std::ops::Range<usize>,
    /// The macro call or the `.include` through which the text was reached.
    pub reached_by: Option<(Span, &'static str)>,
    /// The line after substitution, where that differs from what the file holds.
    pub expanded: Option<&'s str>,
}

impl<'t> Sources<'t> {
    /// No files yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a UTF-8 file and returns its text, without any byte-order mark.
    ///
    /// `name` is shown in reports, and `.include` searches beside it.
    pub fn add(&self, name: &str, bytes: impl Into<Cow<'t, [u8]>>) -> Result<&str, Error> {
        self.add_file(name, bytes.into(), None)
    }

    /// Reads and adds the file at `path`.
    pub fn read(&self, path: &Path) -> Result<&str, Error> {
        self.read_file(path, None)
    }

    fn add_file(
        &self,
        name: &str,
        bytes: Cow<'t, [u8]>,
        included_at: Option<Span>,
    ) -> Result<&str, Error> {
        if bytes.len() > MAX_SOURCE_BYTES {
            let limit = MAX_SOURCE_BYTES >> 20;
            return Err(Error::message(format!(
                "{name} is past the limit of {limit} MiB"
            )));
        }
        let text = match bytes {
            Cow::Borrowed(bytes) => {
                let text = simdutf8::compat::from_utf8(bytes);
                Cow::Borrowed(text.map_err(|cause| not_utf8(name, bytes, cause.valid_up_to()))?)
            }
            Cow::Owned(bytes) => Cow::Owned(String::from_utf8(bytes).map_err(|cause| {
                not_utf8(name, cause.as_bytes(), cause.utf8_error().valid_up_to())
            })?),
        };
        check_line_ends(name, text.as_bytes())?;
        let file = File {
            name: name.to_owned(),
            text,
            included_at,
            line_starts: OnceLock::new(),
            characters: OnceLock::new(),
        };
        Ok(self.files[self.files.push(file)].content())
    }

    /// The file, line and column where the text of `span` was written.
    pub fn locate(&self, span: impl Into<Span>) -> Option<Location> {
        let traced = self.trace(span.into())?;
        Some(traced.file.locate(traced.range.start))
    }

    /// Gathers diagnostics into one error that no longer needs the sources.
    pub fn error(&self, diagnostics: impl IntoIterator<Item = Diagnostic>) -> Error {
        Error {
            reports: diagnostics
                .into_iter()
                .map(|found| self.report(&found))
                .collect(),
        }
    }

    pub(crate) fn trace(&self, mut span: Span) -> Option<Traced<'_, 't>> {
        let (mut call, mut expanded) = (None, None);
        // Each step leads to text that was added earlier, so this ends.
        let mut newest = self.derived.count();
        loop {
            if let Some((file, range)) = self.find_file(span) {
                let included = file.included_at.map(|at| (at, "included from here"));
                let reached_by = call.map(|at| (at, "in this expansion")).or(included);
                return Some(Traced {
                    file,
                    range,
                    reached_by,
                    expanded,
                });
            }
            let (index, range) = (0..newest)
                .rev()
                .find_map(|index| Some((index, range_in(&self.derived.get(index)?.text, span)?)))?;
            let derived = &self.derived[index];
            if call.is_none() && derived.call.is_some() {
                call = derived.call;
                expanded = Some(line_around(&derived.text, range.start).trim());
            }
            span = derived.origin(range)?;
            newest = index;
        }
    }

    fn find_file(&self, span: Span) -> Option<(&File<'t>, std::ops::Range<usize>)> {
        self.files
            .iter()
            .find_map(|(_, file)| Some((file, range_in(file.content(), span)?)))
    }
}

/// What a reader needs of [`Sources`], free of the lifetime of borrowed files.
pub(crate) trait Store: Sync {
    /// Keeps `text`, which was made from other text by the macro call at `call`, if any.
    fn derive(&self, text: &str, pieces: &[Piece], call: Option<Span>) -> &str;
    fn read_file(&self, path: &Path, included_at: Option<Span>) -> Result<&str, Error>;
    fn file_name(&self, span: Span) -> Option<&str>;
}

impl Store for Sources<'_> {
    fn derive(&self, text: &str, pieces: &[Piece], call: Option<Span>) -> &str {
        let derived = Derived {
            text: text.into(),
            pieces: pieces.into(),
            call,
        };
        &self.derived[self.derived.push(derived)].text
    }

    fn read_file(&self, path: &Path, included_at: Option<Span>) -> Result<&str, Error> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| {
                file.take(MAX_SOURCE_BYTES as u64 + 1)
                    .read_to_end(&mut bytes)
            })
            .map_err(|cause| Error::message(format!("cannot read {name}: {cause}")))?;
        self.add_file(&name, bytes.into(), included_at)
    }

    fn file_name(&self, span: Span) -> Option<&str> {
        Some(&self.find_file(span)?.0.name)
    }
}

impl Derived {
    fn origin(&self, range: std::ops::Range<usize>) -> Option<Span> {
        let piece_at = |offset| {
            let after = self.pieces.partition_point(|piece| piece.offset <= offset);
            let piece = self.pieces.get(after.checked_sub(1)?)?;
            let end = self
                .pieces
                .get(after)
                .map_or(self.text.len(), |next| next.offset);
            let verbatim = end - piece.offset == piece.origin.end - piece.origin.start;
            Some((piece, verbatim))
        };
        let (first, verbatim) = piece_at(range.start)?;
        let start = first.origin.start
            + if verbatim {
                range.start - first.offset
            } else {
                0
            };
        let (last, verbatim) = piece_at(range.end.saturating_sub(1).max(range.start))?;
        let end = if verbatim {
            last.origin.start + range.end - last.offset
        } else {
            last.origin.end
        };
        Some(Span {
            start,
            end: end.max(start),
        })
    }
}

impl File<'_> {
    pub fn content(&self) -> &str {
        self.text.strip_prefix('\u{feff}').unwrap_or(&self.text)
    }

    pub fn locate(&self, offset: usize) -> Location {
        let text = self.content();
        let starts = self.line_starts.get_or_init(|| {
            let after_newlines = memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1);
            std::iter::once(0).chain(after_newlines).collect()
        });
        let line = starts.partition_point(|&start| start <= offset);
        let column = match starts[line - 1] {
            start if offset - start < BLOCK => characters(&text.as_bytes()[start..offset]) + 1,
            start => self.characters_before(offset) - self.characters_before(start) + 1,
        };
        Location {
            file: self.name.clone(),
            line,
            column,
        }
    }

    fn characters_before(&self, offset: usize) -> usize {
        let bytes = self.content().as_bytes();
        let before = self.characters.get_or_init(|| {
            let sums = bytes.chunks(BLOCK).scan(0, |sum, block| {
                *sum += characters(block);
                Some(*sum)
            });
            std::iter::once(0).chain(sums).collect()
        });
        before[offset / BLOCK] + characters(&bytes[offset / BLOCK * BLOCK..offset])
    }
}

/// No report looks further than this to either side of its place.
const BLOCK: usize = 1024;

/// The characters of UTF-8 that start in `bytes`.
fn characters(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte & 0xc0 != 0x80).count()
}

fn range_in(text: &str, span: Span) -> Option<std::ops::Range<usize>> {
    let whole = Span::from(text);
    (whole.start..=whole.end).contains(&span.start).then(|| {
        let start = text.floor_char_boundary(span.start - whole.start);
        start..text.ceil_char_boundary(span.end.min(whole.end) - whole.start)
    })
}

/// The line of `text` that holds `offset`, without its line ending. Of a very long one, a part.
pub(crate) fn line_around(text: &str, offset: usize) -> &str {
    let first = text.floor_char_boundary(offset.saturating_sub(BLOCK));
    let last = text.ceil_char_boundary(offset + BLOCK);
    let start = text[first..offset]
        .rfind('\n')
        .map_or(first, |at| first + at + 1);
    let end = text[offset..last].find('\n').map_or(last, |at| offset + at);
    text[start..end].trim_end_matches('\r')
}

/// Editors show a lone CR as a line end, so a comment before it would hide code unseen.
fn check_line_ends(name: &str, bytes: &[u8]) -> Result<(), Error> {
    let is_lone = |&at: &usize| !matches!(bytes.get(at + 1), None | Some(b'\n' | b'\r'));
    let Some(at) = memchr::memchr_iter(b'\r', bytes).find(is_lone) else {
        return Ok(());
    };
    let line = line_number(bytes, at);
    Err(Error::message(format!(
        "{name}:{line}: a line ends in a lone carriage return; save the file with LF or CRLF line ends"
    )))
}

fn line_number(bytes: &[u8], offset: usize) -> usize {
    memchr::memchr_iter(b'\n', &bytes[..offset]).count() + 1
}

fn not_utf8(name: &str, bytes: &[u8], offset: usize) -> Error {
    let line = line_number(bytes, offset);
    Error::message(format!(
        "{name}:{line}: the text is not UTF-8; save the file as UTF-8"
    ))
}
