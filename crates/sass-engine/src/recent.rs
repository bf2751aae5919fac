//! Prints and parses many lines, and does the work once for those that come again.
//!
//! Compiled code repeats itself: with the control codes set aside, half or more of a cubin's lines
//! stood a few thousand lines before.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::decode::Decoded;
use crate::extras::Extras;
use crate::framing::Framing;
use crate::operand::{Named, Names, ParseError};
use crate::prefix::append_start;
use crate::statement::Parsed;
use crate::tables::InstructionSet;

const LONGEST_TEXT: usize = 59;
/// More would not stay in the processor's cache.
const MOST_LINES: usize = 1 << 12;
/// Fresh memory is dear, so a short program gets a short table.
const INSTRUCTIONS_PER_LINE: usize = 8;

/// A word, and its text after the control code.
#[derive(Clone, Copy)]
struct Line {
    /// With only those bits of the control code that matter to some form.
    word: u128,
    reading: u32,
    length: u8,
    text: [u8; LONGEST_TEXT],
}

impl Line {
    /// No word has this reading, and no text this length.
    const VACANT: Self = Self {
        word: 0,
        reading: u32::MAX,
        length: u8::MAX,
        text: [0; _],
    };

    #[inline(always)]
    fn replace(&mut self, word: u128, reading: u32, text: &[u8]) {
        if let Some(room) = self.text.get_mut(..text.len()) {
            room.copy_from_slice(text);
            (self.word, self.reading, self.length) = (word, reading, text.len() as u8);
        }
    }
}

/// Each line has one place, which it keeps until another wants it.
struct Recent<'a> {
    set: InstructionSet<'a>,
    framing: Framing,
    /// The bits that a line keeps of its word.
    heeded: u128,
    lines: Box<[Line]>,
}

impl<'a> Recent<'a> {
    fn new(set: InstructionSet<'a>, instructions: usize) -> Self {
        let count = (instructions / INSTRUCTIONS_PER_LINE).min(MOST_LINES);
        Self {
            set,
            framing: set.framing(),
            heeded: !set.architecture.ignored,
            lines: vec![Line::VACANT; count.next_power_of_two()].into(),
        }
    }

    #[inline(always)]
    fn place(&self, key: impl std::hash::Hash) -> usize {
        FxBuildHasher.hash_one(key) as usize & (self.lines.len() - 1)
    }
}

/// [`InstructionSet::write_source`] for many instructions.
pub struct Printer<'a>(Recent<'a>);

impl<'a> Printer<'a> {
    /// For about so many `instructions`.
    pub fn new(set: InstructionSet<'a>, instructions: usize) -> Self {
        Self(Recent::new(set, instructions))
    }

    /// Appends the statement of an instruction that stands at `address`.
    #[inline(always)]
    pub fn write_source(
        &mut self,
        decoded: &Decoded,
        address: impl FnOnce() -> u64,
        out: &mut Vec<u8>,
    ) {
        let (recent, start) = (&mut self.0, out.len());
        recent.framing.write_prefix(decoded.word, out);
        let word = decoded.word & recent.heeded;
        let line = &mut recent.lines[recent.place(word)];
        if line.word == word && line.reading == decoded.reading {
            append_start(&line.text, line.length.into(), out);
        } else if let Some(text) = recent
            .set
            .finish_source(decoded, address(), None, start, out)
        {
            line.replace(word, decoded.reading, text);
        }
    }
}

/// [`InstructionSet::parse`] for many statements.
pub struct Parser<'a>(Recent<'a>);

impl<'a> Parser<'a> {
    /// For about so many `statements`.
    pub fn new(set: InstructionSet<'a>, statements: usize) -> Self {
        Self(Recent::new(set, statements))
    }

    /// Parses one statement that stands at `address`.
    #[inline(always)]
    pub fn parse(
        &mut self,
        text: &str,
        address: u64,
        names: &mut dyn Names,
    ) -> Result<Parsed, ParseError> {
        let recent = &mut self.0;
        let Some((prefix, at)) = recent.framing.read_printed_prefix(text.as_bytes()) else {
            return recent.set.parse(text, address, names);
        };
        let (rest, heeded) = (&text.as_bytes()[at..], prefix & recent.heeded);
        let line = &mut recent.lines[recent.place((rest, heeded))];
        if line.word & recent.framing.prefix_bits() == heeded
            && line.text.get(..line.length.into()) == Some(rest)
        {
            let decoded = Decoded {
                word: line.word | prefix,
                reading: line.reading,
            };
            return Ok(Parsed {
                decoded,
                has_control: true,
            });
        }
        let (decoded, is_fixed) = recent.set.parse_after(prefix, at, text, address, names)?;
        if is_fixed {
            line.replace(decoded.word & recent.heeded, decoded.reading, rest);
        }
        Ok(Parsed {
            decoded,
            has_control: true,
        })
    }
}

impl InstructionSet<'_> {
    /// Parses what follows a control code that has the bits `prefix` and ends at `at`. Also tells
    /// whether that text means the same wherever it stands.
    #[inline(never)]
    fn parse_after(
        &self,
        prefix: u128,
        at: usize,
        text: &str,
        address: u64,
        names: &mut dyn Names,
    ) -> Result<(Decoded, bool), ParseError> {
        let mut extras = Extras::with_prefix(self.framing(), prefix);
        let mut names = Watched {
            names,
            is_used: false,
        };
        let mnemonic = extras.read_guard(text, at, &mut names)?;
        let decoded = self
            .parse_from(mnemonic, &mut extras, text, address, &mut names)?
            .decoded;
        // The `{` of a pair is right only after some control codes.
        let is_fixed = !names.is_used && !extras.opens_pair && self.form(&decoded).branch == 0;
        Ok((decoded, is_fixed))
    }
}

/// Notes whether a line depends on its source's names.
struct Watched<'n> {
    names: &'n mut dyn Names,
    is_used: bool,
}

impl Names for Watched<'_> {
    fn value(&mut self, expression: &str) -> Result<i64, String> {
        self.is_used = true;
        self.names.value(expression)
    }

    fn operand(&mut self, name: &str) -> Option<Named> {
        self.is_used = true;
        self.names.operand(name)
    }

    fn descriptor(&mut self) -> Result<u8, String> {
        self.is_used = true;
        self.names.descriptor()
    }
}
