//! Checks that listings parse, and that each distinct line prints back the same.
//!
//! Standard input holds the listings, each after a line with its name and ended by a zero byte.
//! With the argument `--whole`, each is also read in one go.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead};
use std::process::ExitCode;

use gpuasm_sass::syntax::{Paired, Statement, parse_line, parse_listing};

const SHOWN: usize = 8;

#[derive(Default)]
struct Tally {
    hasher: RandomState,
    seen: HashSet<u64>,
    lines: usize,
    pairs: usize,
    failures: Vec<String>,
}

fn main() -> io::Result<ExitCode> {
    let as_a_whole = std::env::args().any(|argument| argument == "--whole");
    let mut tally = Tally::default();
    for listing in io::stdin().lock().split(0) {
        let listing = listing?;
        let listing = String::from_utf8_lossy(&listing);
        let (name, listing) = listing.split_once('\n').unwrap_or_default();
        let lines: Vec<&str> = listing.lines().filter_map(instruction_in).collect();
        lines.iter().for_each(|line| tally.line(line));
        let problem = match as_a_whole.then(|| parse_listing(listing)) {
            Some(Ok(read)) => tally.whole(&read, &lines),
            Some(Err(error)) => Some(error.to_string()),
            None => None,
        };
        tally
            .failures
            .extend(problem.map(|problem| format!("{name}: {problem}")));
    }
    let Tally {
        lines,
        pairs,
        seen,
        failures,
        ..
    } = tally;
    let (distinct, failed) = (seen.len(), failures.len());
    println!(
        "{lines} lines, {pairs} pairs in braces, {distinct} distinct lines, {failed} failures"
    );
    failures
        .iter()
        .take(SHOWN)
        .for_each(|failure| println!("  {failure}"));
    Ok(u8::from(lines == 0 || failed > 0).into())
}

/// What stands between the address and the encoding, if that is an instruction.
fn instruction_in(line: &str) -> Option<&str> {
    let (address, rest) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
    let text = rest
        .split_once("/* 0x")
        .map_or(rest, |(text, _)| text)
        .trim();
    let is_address = address.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_address && !text.is_empty() && !text.starts_with('.')).then_some(text)
}

/// Text less what printing may add or drop: blanks, the `;`, and the quotes of labels.
fn essence(text: &str) -> impl Iterator<Item = u8> {
    let kept = text.bytes().filter(|byte| !b" \t;`()".contains(byte));
    kept.map(|byte| byte.to_ascii_uppercase())
}

impl Tally {
    fn line(&mut self, line: &str) {
        self.lines += 1;
        if !self.seen.insert(self.hasher.hash_one(line)) {
            return;
        }
        let problem = match parse_line(line).as_deref() {
            Ok([one]) if essence(&one.to_string()).eq(essence(line)) => return,
            Ok([one]) => format!("prints as `{one}`"),
            Ok(_) => "gives several statements".into(),
            Err(error) => error.to_string(),
        };
        self.failures.push(format!("`{line}`: {problem}"));
    }

    /// What is wrong with the statements of a listing that has these instructions.
    fn whole(&mut self, read: &[Statement], lines: &[&str]) -> Option<String> {
        if read.len() != lines.len() {
            return Some(format!(
                "{} statements for {} lines",
                read.len(),
                lines.len()
            ));
        }
        let mut is_second = false;
        for (statement, line) in read.iter().zip(lines) {
            let expected = match line.starts_with('{') {
                true => Some(Paired::First),
                false => is_second.then_some(Paired::Second),
            };
            is_second = expected == Some(Paired::First);
            self.pairs += usize::from(is_second);
            if statement.paired != expected || statement.function.is_none() {
                return Some(format!("`{line}` has the wrong pairing, or no function"));
            }
        }
        None
    }
}
