//! One function as a list of lines.

use std::fmt;

use crate::tree::Tree;
use crate::{Error, Result, vendor};

/// The instructions of a kernel or a device function, as lines of source.
///
/// Labels keep their places through edits. A line is not looked at before the binary is made.
#[derive(Debug, Clone)]
pub struct Kernel {
    pub(super) name: String,
    pub(super) arch: String,
    pub(super) lines: Vec<String>,
    /// The labels and directives before each instruction, and after the last.
    pub(super) gaps: Vec<String>,
    /// What follows the code.
    pub(super) tail: String,
    pub(super) is_changed: bool,
}

/// The tree of one line of source for `arch`, with the registers that it reads and writes.
/// Of a `v_dual` pair it is that of the first half.
pub fn tree_of(line: &str, arch: &str) -> Result<Tree> {
    vendor::of_target(arch)?.tree_of(line, arch)
}

/// The control code that a line of SASS starts with, without its brackets, and the rest of the line.
pub fn split_control(line: &str) -> Option<(&str, &str)> {
    let (control, rest) = line.trim_start().strip_prefix('[')?.split_once(']')?;
    Some((control, rest.trim_start()))
}

impl Kernel {
    /// Its name in the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its target.
    pub fn arch(&self) -> &str {
        &self.arch
    }

    /// Its instructions.
    pub fn lines(&self) -> &[String] {
        &self.lines
    }

    /// The first word of each instruction, less the modifiers of SASS.
    pub fn mnemonics(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().map(|line| {
            let mut words = split_control(line)
                .map_or(&**line, |(_, rest)| rest)
                .split_whitespace();
            let word = words
                .find(|word| !word.starts_with('@'))
                .unwrap_or_default();
            let end = word.match_indices(['.', ';']).find(|&(at, _)| at > 0);
            &word[..end.map_or(word.len(), |(at, _)| at)]
        })
    }

    fn require(&self, index: usize, end: usize) -> Result<()> {
        if index < end {
            return Ok(());
        }
        let (name, count) = (self.name.escape_debug(), self.lines.len());
        Err(Error::usage(format!(
            "{name} has {count} instructions, and none at {index}"
        )))
    }

    /// Replaces an instruction.
    pub fn replace(&mut self, index: usize, line: impl Into<String>) -> Result<()> {
        self.require(index, self.lines.len())?;
        (self.lines[index], self.is_changed) = (line.into(), true);
        Ok(())
    }

    /// Puts an instruction before the one at `index`, and after that one's labels; or at the end.
    pub fn insert(&mut self, index: usize, line: impl Into<String>) -> Result<()> {
        self.require(index, self.lines.len() + 1)?;
        self.gaps.insert(index + 1, String::new());
        self.lines.insert(index, line.into());
        self.is_changed = true;
        Ok(())
    }

    /// Removes an instruction, and returns it. Its labels go to the next.
    pub fn remove(&mut self, index: usize) -> Result<String> {
        self.require(index, self.lines.len())?;
        let after = self.gaps.remove(index + 1);
        self.gaps[index] += &after;
        self.is_changed = true;
        Ok(self.lines.remove(index))
    }

    /// Exchanges two instructions, each with its control code.
    pub fn swap(&mut self, first: usize, second: usize) -> Result<()> {
        self.require(first.max(second), self.lines.len())?;
        self.lines.swap(first, second);
        self.is_changed = true;
        Ok(())
    }

    /// Whether anything, such as a label, stands just before an instruction.
    pub fn has_label(&self, index: usize) -> bool {
        self.gaps
            .get(index)
            .is_some_and(|gap| !gap.trim().is_empty())
    }

    /// Whether the SASS instruction at `index` and the next are known to be independent, so that
    /// they compute the same in either order once they have new control codes.
    pub fn can_swap(&self, index: usize) -> Result<bool> {
        self.require(index, self.lines.len())?;
        match self.lines[index..] {
            [ref first, ref second, ..] if !self.has_label(index + 1) => {
                vendor::of_target(&self.arch)?.are_independent([first, second], &self.arch)
            }
            _ => Ok(false),
        }
    }

    /// Takes the control code and the `.reuse` flags off each line of SASS, so that they are
    /// computed whenever the binary is made.
    pub fn clear_control_codes(&mut self) {
        for line in &mut self.lines {
            if let Some((_, rest)) = split_control(line) {
                (*line, self.is_changed) = (rest.replace(".reuse", ""), true);
            }
        }
    }

    pub(super) fn write(&self, out: &mut String) {
        let mut gaps = self.gaps.iter();
        for (line, gap) in self.lines.iter().zip(&mut gaps) {
            out.extend([gap, "  ", line, "\n"]);
        }
        out.extend(gaps.chain([&self.tail]).map(String::as_str));
    }

    /// How many lines its source has, if it is as it was loaded.
    pub(super) fn line_count(&self) -> usize {
        let others = self.gaps.iter().chain([&self.tail]);
        self.lines.len() + others.map(|text| text.lines().count()).sum::<usize>()
    }
}

/// Its source.
impl fmt::Display for Kernel {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut text = String::new();
        self.write(&mut text);
        out.write_str(&text)
    }
}
