//! What nvdisasm prints for a cubin, and where each of its addresses must be once the NOPs are in.

use std::collections::HashMap;

use anyhow::Result;
use object::{Object, ObjectSection};

/// How many instructions before a call its return address may be set.
const REACH: usize = 400;

/// How instructions lie in code. This is not gpuasm's account of that, which is under test.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub word: u64,
    /// The instructions after each control word, or 0.
    group: u64,
    /// What changed code is padded to.
    pub unit: u64,
}

impl Shape {
    fn of(sm: u32) -> Self {
        let (word, group, unit) = match sm {
            ..50 => (8, 7, 64),
            50..70 => (8, 3, 64),
            70.. => (16, 0, 128),
        };
        Shape { word, group, unit }
    }

    /// The address of an instruction.
    pub fn address(self, at: u64) -> u64 {
        self.word * (at + at.checked_div(self.group).map_or(0, |groups| groups + 1))
    }

    /// The instruction at `offset`, or after the control word there.
    pub fn position(self, offset: u64) -> u64 {
        let words = offset / self.word;
        words
            - if self.group == 0 {
                0
            } else {
                words.div_ceil(self.group + 1)
            }
    }
}

#[derive(Default)]
pub struct Function<'t> {
    pub name: &'t str,
    pub shape: Shape,
    /// How many instructions of the file come before it.
    first: u64,
    /// Each with the line of source that it is said to come from.
    pub code: Vec<(String, &'t str)>,
    pub size: u64,
    /// The positions after which gpuasm must add NOPs of its own, and how many.
    padding: Vec<(u64, u64)>,
}

impl Function<'_> {
    /// Which instruction the one at position `at` is once the NOPs are in.
    pub fn moved(&self, at: u64) -> u64 {
        let padding = self.padding.iter().take_while(|padding| padding.0 < at);
        at + (self.first + at) / 3 - self.first / 3 + padding.map(|padding| padding.1).sum::<u64>()
    }

    /// The address that the instruction at `offset` gets.
    pub fn moved_address(&self, offset: u64) -> u64 {
        self.shape.address(self.moved(self.shape.position(offset)))
    }

    /// Whether `new` leads to the instruction that `old` led to, directly or through its control word.
    pub fn leads_on(&self, old: u64, new: u64) -> bool {
        new.is_multiple_of(self.shape.word)
            && self.shape.position(new) == self.moved(self.shape.position(old))
    }

    /// On Kepler a NOP takes the last place of a group where a dual-issued pair would start there.
    /// nvdisasm shows no pairs, so any NOP in that place is taken for one.
    pub fn find_pair_padding(&mut self, after: &Function) {
        for at in (1..self.code.len() as u64).filter(|_| self.shape.group == 7) {
            let place = self.moved(at);
            // A pair can itself start with a NOP, and then the extra one shows only after it.
            let mut nops = (1..=at)
                .rev()
                .take_while(|&earlier| earlier == at || self.is_padding(earlier));
            if !self.is_padding(at)
                && after.is_padding(place)
                && let Some(first) = nops.find(|&earlier| self.moved(earlier) % 7 == 6)
            {
                self.padding.push((first - 1, 1));
            }
        }
    }

    /// The distance that a `RET.ABS` adds to the address of a `LEPC`, if one does, and those `LEPC`s.
    pub fn fixed_returns(&self) -> Option<(u64, impl Iterator<Item = u64>)> {
        let offset = |(text, _): &(String, &str)| {
            text.split([' ', ';'])
                .find_map(hex)
                .filter(|&offset| offset > 0 && text.contains("RET.ABS"))
        };
        Some((
            self.code.iter().find_map(offset)?,
            (0..self.code.len() as u64).filter(|&at| self.mnemonic(at as usize) == "LEPC"),
        ))
    }

    /// One such distance serves all calls, so they must all be made as long as the longest.
    pub fn pad_calls(&mut self) {
        let Some((distance, calls)) = self.fixed_returns() else {
            return;
        };
        let lengths: Vec<_> = calls
            .map(|at| (at, self.moved(at + distance / 16) - self.moved(at)))
            .collect();
        let longest = lengths.iter().map(|call| call.1).max().unwrap_or(0);
        self.padding = lengths
            .into_iter()
            .map(|(at, length)| (at, longest - length))
            .collect();
    }

    /// Whether the instruction at `at` is a NOP that nvdisasm shows only where something leads to it.
    pub fn is_padding(&self, at: u64) -> bool {
        self.shape.group > 0
            && self
                .code
                .get(at as usize)
                .is_none_or(|(text, _)| matches!(&**text, "" | "NOP"))
    }

    pub fn mnemonic(&self, at: usize) -> &str {
        self.code
            .get(at)
            .and_then(|(text, _)| text.split([' ', ';']).find(|word| !word.starts_with('@')))
            .unwrap_or_default()
    }

    /// Whether the `value` that the `MOV` at `at` holds is an address: that after a call to come,
    /// or that of a `LEPC` just before.
    pub fn holds_address(&self, at: usize, value: u64) -> bool {
        let position = (value / 16) as usize;
        let after_lepc =
            |lepc: usize| self.mnemonic(lepc) == "LEPC" && !self.code[lepc].0.contains(',');
        let returns = position > at
            && position <= at + REACH
            && (at..position - 1).all(|between| !self.mnemonic(between).starts_with("CALL.ABS"));
        let call = if returns {
            self.mnemonic(position - 1)
        } else {
            ""
        };
        let follows_lepc = (at.saturating_sub(8)..at).any(after_lepc);
        value.is_multiple_of(16)
            && (call.starts_with("CALL.REL")
                || (follows_lepc
                    && (call.starts_with("CALL.ABS") || (position < at && after_lepc(position)))))
    }
}

/// A line of an attribute, of relocated data or with a symbol's size.
pub struct Datum<'t> {
    pub text: &'t str,
    /// The function whose instruction it lists, for nvdisasm before 13, which prints a plain number.
    pub lists: Option<&'t str>,
}

impl Datum<'_> {
    /// The 32-bit numbers of a `.word` or `.byte` line.
    pub fn words(&self) -> Vec<u64> {
        let numbers: Vec<_> = self.text.split([' ', '\t', ',']).filter_map(hex).collect();
        let size = if self.text.starts_with(".byte") { 4 } else { 1 };
        let join = |parts: &[u64]| parts.iter().rev().fold(0, |word, part| word << 8 | part);
        numbers.chunks(size).map(join).collect()
    }
}

/// The output of nvdisasm.
#[derive(Default)]
pub struct Reading<'t> {
    pub functions: Vec<Function<'t>>,
    /// The function and the position of each label in code.
    pub labels: HashMap<&'t str, (usize, u64)>,
    pub data: Vec<Datum<'t>>,
    /// The constant bank of each function.
    pub constants: HashMap<&'t str, Vec<u8>>,
}

impl<'t> Reading<'t> {
    /// `text` is what nvdisasm printed for `file`.
    pub fn new(text: &'t str, sm: u32, file: &[u8]) -> Result<Self> {
        let file = object::File::parse(file)?;
        let sizes: HashMap<_, _> = file
            .sections()
            .filter_map(|section| Some((section.name().ok()?, section.size())))
            .collect();
        let mut recent = Vec::new();
        let (shape, mut attribute, mut words) = (Shape::of(sm), "", 0);
        let (mut reading, mut section, mut source, mut count) = (Reading::default(), "", "", 0);
        for line in text.lines().map(str::trim) {
            let contents = line
                .strip_prefix("/*")
                .and_then(|line| line.split_once("*/"));
            let address = contents.and_then(|(address, _)| usize::from_str_radix(address, 16).ok());
            let contents = contents.map(|(_, contents)| contents.trim());
            if let Some(header) = line.strip_prefix(".section\t") {
                recent.clear();
                (section, source) = (header.split(',').next().unwrap_or_default(), "");
                if let (Some(name), Some(&size)) =
                    (section.strip_prefix(".text."), sizes.get(section))
                {
                    reading.functions.push(Function {
                        name,
                        shape,
                        size,
                        first: count,
                        ..Function::default()
                    });
                    // Before sm_70 nvdisasm leaves out the padding.
                    count += shape.position(size);
                }
                continue;
            }
            if let Some(name) = line.strip_prefix("//----- nvinfo : EIATTR_") {
                (attribute, words) = (name, 0);
            }
            let last = reading.functions.len().wrapping_sub(1);
            match (
                reading
                    .functions
                    .last_mut()
                    .filter(|_| section.starts_with(".text.")),
                contents,
            ) {
                (Some(function), Some(instruction)) => {
                    // nvdisasm has no line for some undocumented instructions.

                    let address = address.unwrap_or(0) as u64;
                    let shown = function.code.len() as u64;
                    let at = shape.position(address).max(shown);
                    function.code.resize(at as usize, (String::new(), source));
                    // Before sm_70 those are the NOPs that nothing leads to, and have no label.
                    for label in recent.drain(..).filter(|_| shape.group > 0 && shown != at) {
                        reading.labels.insert(label, (last, at));
                    }
                    // A dual-issued pair stands in braces, and its second has no `;`.
                    let instruction = match shape.group {
                        0 => instruction.into(),
                        _ => instruction
                            .replace(['{', '}', ';'], " ")
                            .replace("SLOT 0", "")
                            .replace("SLOT 1", "")
                            .trim()
                            .into(),
                    };
                    function.code.push((instruction, source));
                    // Kepler's last group may have an instruction in place of its control word.
                    count += u64::from(address != shape.address(shape.position(address)));
                }
                (Some(_), None) if line.starts_with("//## File") => source = line,
                (Some(_), None) if line.starts_with(".size") => reading.data.push(Datum {
                    text: line,
                    lists: None,
                }),
                (Some(function), None) if let Some(label) = line.strip_suffix(':') => {
                    reading
                        .labels
                        .insert(label, (last, function.code.len() as u64));
                    recent.push(label);
                }
                (None, Some(contents)) if section.starts_with(".nv.constant2.") => {
                    let bytes = contents
                        .split([' ', '\t', ','])
                        .filter_map(hex)
                        .map(|byte| byte as u8);
                    reading
                        .constants
                        .entry(&section[".nv.constant2.".len()..])
                        .or_default()
                        .extend(bytes);
                }
                (None, Some(contents))
                    if section.starts_with(".nv.info") || contents.starts_with(".dword") =>
                {
                    // nvdisasm 12.9 prints this list as bytes from its first offset on.
                    let is_word = contents.starts_with(".word")
                        || attribute == "ANNOTATIONS" && contents.matches("0x").count() >= 4;
                    let is_offset = attribute.ends_with("INSTR_OFFSETS")
                        || attribute == "SYSCALL_OFFSETS"
                        || attribute == "ANNOTATIONS" && words % 2 == 1
                        || attribute == "UNUSED_LOAD_BYTE_OFFSET" && words % 2 == 0;
                    words += contents.matches(".word").count();
                    let lists = section
                        .strip_prefix(".nv.info.")
                        .filter(|_| sm < 75 && is_word && is_offset);
                    reading
                        .data
                        .extend((!section.contains("merc.")).then_some(Datum {
                            text: contents,
                            lists,
                        }));
                }
                _ => {}
            }
        }
        Ok(reading)
    }

    pub fn function(&self, name: &str) -> Option<&Function<'t>> {
        self.functions.iter().find(|function| function.name == name)
    }

    /// `text` with each label in code replaced by its place, after the edit if it is to be `moved`.
    pub fn resolve(&self, text: &str, moved: bool, count: &mut usize) -> String {
        // The second of a dual-issued pair has no label of its own.
        if let Some((label, distance)) = text
            .split_once('(')
            .and_then(|(_, sum)| sum.strip_suffix(')')?.split_once("@srel + "))
            && let (Some(&(index, at)), Some(distance)) = (self.labels.get(label), hex(distance))
        {
            let function = &self.functions[index];
            let at = function
                .shape
                .position(function.shape.address(at) + distance);
            *count += usize::from(moved);
            return format!(
                ".word<{index}:{:#x}>@srel",
                if moved { function.moved(at) } else { at }
            );
        }
        let is_name = |letter: char| letter.is_ascii_alphanumeric() || "_.$".contains(letter);
        let words = text
            .split_inclusive(|letter| !is_name(letter))
            .map(|piece| {
                let word = piece.trim_end_matches(|letter| !is_name(letter));
                let rest = piece[word.len()..].trim();
                match self
                    .labels
                    .get(word)
                    .map(|&(function, offset)| (function, offset, &self.functions[function]))
                {
                    Some((index, offset, function)) if offset == function.code.len() as u64 => {
                        format!("<{index}:end>{rest}")
                    }
                    Some((index, offset, function)) => {
                        *count += usize::from(moved);
                        format!(
                            "<{index}:{:#x}>{rest}",
                            if moved {
                                function.moved(offset)
                            } else {
                                offset
                            }
                        )
                    }
                    // Other labels only give the lengths of attributes, and are numbered afresh.
                    None if word.starts_with(".L_") => rest.into(),
                    None => format!("{word}{rest}"),
                }
            });
        words.collect()
    }
}

pub fn hex(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()
}
