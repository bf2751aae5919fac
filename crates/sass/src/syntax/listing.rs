//! Finds the statements among the lines of a listing.

use std::collections::VecDeque;
use std::fmt;

use gpuasm_sass_engine::Extras;
use gpuasm_sass_engine::token::untargeted_tokens;

use super::operands::Cursor;
use super::{Anywhere, Paired, Statement};
use crate::ParseError;

/// Why a line of a listing is no instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListingError {
    /// The line, from 1.
    pub line: usize,
    /// The character in it, from 1.
    pub column: usize,
    /// What is wrong.
    pub message: String,
}

impl fmt::Display for ListingError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "line {}, column {}: {}",
            self.line, self.column, self.message
        )
    }
}

impl std::error::Error for ListingError {}

/// The statements of one line, which must be code: two for a dual-issue pair, and else one.
pub fn parse_line(line: &str) -> Result<Vec<Statement>, ListingError> {
    let mut reader = Reader::default();
    reader.line(1, line, true)?;
    if reader.statements.is_empty() {
        return Err(ListingError {
            line: 1,
            column: 1,
            message: "expected an instruction".into(),
        });
    }
    Ok(reader.statements.into())
}

/// The statements of a whole listing. A line is code if it starts with an address or has a `;`;
/// headers, directives and data are passed over.
pub fn parse_listing(text: &str) -> Result<Vec<Statement>, ListingError> {
    statements(text).collect()
}

/// The same one at a time, for listings whose trees would not fit into memory. A line that cannot
/// be read gives an error, and the reading goes on after it.
pub fn statements(text: &str) -> impl Iterator<Item = Result<Statement, ListingError>> {
    let mut lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    let mut reader = Reader::default();
    std::iter::from_fn(move || {
        while reader.statements.is_empty() {
            let (number, line) = lines.next()?;
            if let Err(error) = reader.line(number, line, false) {
                return Some(Err(error));
            }
        }
        reader.statements.pop_front().map(Ok)
    })
}

#[derive(Default)]
struct Reader {
    statements: VecDeque<Statement>,
    function: Option<String>,
    labels: Vec<String>,
    /// The place that the next statement has in a pair.
    paired: Option<Paired>,
}

/// `line` with its comments blanked out, so that places stay, and the address in the first of them.
fn without_comments(line: &str) -> (String, Option<u64>) {
    let (mut code, mut address, mut rest) = (String::with_capacity(line.len()), None, line);
    while let Some(start) = rest
        .as_bytes()
        .windows(2)
        .position(|pair| pair == b"/*" || pair == b"//")
    {
        let (before, comment) = rest.split_at(start);
        code += before;
        let block = comment
            .strip_prefix("/*")
            .and_then(|inside| inside.split_once("*/"));
        let Some((inside, after)) = block else {
            return (code, address);
        };
        if code.trim().is_empty() {
            address = address.or(u64::from_str_radix(inside, 16).ok());
        }
        code.extend(std::iter::repeat_n(' ', inside.len() + 4));
        rest = after;
    }
    (code + rest, address)
}

impl Reader {
    fn line(&mut self, number: usize, line: &str, must_be_code: bool) -> Result<(), ListingError> {
        let (code, mut address) = without_comments(line);
        let mut rest = code.trim_start();
        if let Some(name) = rest.strip_prefix("Function :") {
            self.function = Some(name.trim().into());
            return Ok(());
        }
        while let Some((label, after)) = rest
            .split_once(':')
            .filter(|(label, _)| !label.is_empty() && !label.contains([' ', '\t', '[', '"']))
        {
            match label.strip_prefix(".text.") {
                Some(name) => (self.function, self.labels) = (Some(name.into()), Vec::new()),
                None => self.labels.push(label.into()),
            }
            rest = after.trim_start();
        }
        if rest.starts_with('.') {
            // The labels so far were those of data.
            self.labels
                .retain(|_| address.is_none() && !rest.starts_with(".section"));
            return Ok(());
        } else if !(must_be_code || address.is_some() || rest.contains(';')) {
            return Ok(());
        }
        while !rest.is_empty() && !rest.starts_with('.') {
            if let Some(after) = rest.strip_prefix(['{', '}', ';']) {
                match rest.as_bytes()[0] {
                    b'{' => self.paired = Some(Paired::First),
                    b'}' => self.paired = None,
                    _ => {}
                }
                rest = after.trim_start();
                continue;
            }
            let length = self.statement(rest, address.take()).map_err(|error| {
                let offset = code.len() - rest.len() + error.span.start;
                ListingError {
                    line: number,
                    column: 1 + line[..line.floor_char_boundary(offset)].chars().count(),
                    message: error.message,
                }
            })?;
            rest = &rest[length..];
        }
        Ok(())
    }

    /// Reads the statement that `text` starts with, and returns its length.
    fn statement(&mut self, text: &str, address: Option<u64>) -> Result<usize, ParseError> {
        let mut extras = Extras::default();
        let start = extras.read_prefixes(text, &mut ())?;
        let (tokens, end) = untargeted_tokens(text, start, &mut Anywhere)?;
        // Braces in a trailer, as in `&req={0}`, come in pairs.
        let mut depth = 0;
        let ends = |letter| {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            letter == ';' || depth < 0
        };
        let length = text[end..]
            .find(ends)
            .map_or(text.len(), |length| end + length);
        let closes_pair = text[length..]
            .trim_start_matches([';', ' ', '\t'])
            .starts_with('}');
        let mut statement = Statement {
            function: self.function.clone(),
            labels: std::mem::take(&mut self.labels),
            address,
            control: extras.control,
            schedule: extras.schedule,
            guard: extras.guard.map(|(guard, _)| guard),
            trailer: text[end..length].trim().into(),
            paired: self.paired.or(closes_pair.then_some(Paired::Second)),
            ..Statement::default()
        };
        Cursor {
            text: &text[..end],
            tokens: &tokens,
        }
        .instruction(&mut statement)?;
        self.paired = (self.paired == Some(Paired::First)).then_some(Paired::Second);
        self.statements.push_back(statement);
        Ok(length)
    }
}
