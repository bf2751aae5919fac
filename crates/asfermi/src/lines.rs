//! Takes the comments out of a source.

use gpuasm_syntax::{Diagnostic, Result};

/// The stretches of text between line ends and comments, trimmed. As in asfermi, a comment ends a statement.
pub fn lines(mut rest: &str) -> impl Iterator<Item = Result<&str>> {
    let next = move || {
        let bytes = rest.as_bytes();
        let ends_here = |&at: &usize| matches!(bytes[at..], [b'\n', ..] | [b'/', b'/' | b'*', ..]);
        let end = (0..bytes.len()).find(ends_here).unwrap_or(bytes.len());
        let (line, after) = rest.split_at(end);
        if rest.is_empty() {
            return None;
        }
        if let Some(comment) = after.strip_prefix("/*") {
            let Some((_, after_comment)) = comment.split_once("*/") else {
                rest = "";
                return Some(Err(Diagnostic::error(
                    &after[..2],
                    "this comment is not closed",
                )));
            };
            rest = after_comment;
        } else {
            rest = after.split_once('\n').map_or("", |(_, next)| next);
        }
        Some(Ok(line.trim()))
    };
    std::iter::from_fn(next).filter(|line| !matches!(line, Ok("")))
}
