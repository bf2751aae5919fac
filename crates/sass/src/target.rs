//! The targets, and their tables.

use std::fmt;
use std::num::NonZeroU8;
use std::str::FromStr;
use std::sync::LazyLock;

use gpuasm_sass_engine::Parsed;
use gpuasm_sass_engine::tables::{InstructionSet, Tables};

use crate::{Framing, Instruction, Names, ParseError};

#[repr(align(16))]
struct Aligned<Bytes: ?Sized>(Bytes);

static BYTES: &Aligned<[u8]> = &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/tables.bin")));
/// Only cuts the bytes into slices.
static TABLES: LazyLock<Tables> = LazyLock::new(|| Tables::from_bytes(&BYTES.0));

struct Row {
    name: &'static str,
    sm: u32,
    architecture: usize,
}

static ROWS: &[Row] = include!(concat!(env!("OUT_DIR"), "/targets.rs"));

/// A GPU that code is for, such as `sm_90a`. Parse one from its name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target(NonZeroU8);

/// A parsed line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Statement {
    /// Its instruction. With no control code written, it holds [`Control::UNSCHEDULED`](crate::Control::UNSCHEDULED).
    pub instruction: Instruction,
    /// Whether a control code or a scheduling byte was written.
    pub has_control: bool,
}

impl Target {
    /// Every target, oldest first.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        (0..ROWS.len() as u8).map(|index| Self(NonZeroU8::MIN.saturating_add(index)))
    }

    #[inline]
    fn row(self) -> &'static Row {
        &ROWS[usize::from(self.0.get()) - 1]
    }

    #[inline]
    pub(crate) fn set(self) -> InstructionSet<'static> {
        TABLES.set(self.row().architecture)
    }

    /// Its name, such as `sm_90a`.
    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// The number in its name.
    #[inline]
    pub fn sm(self) -> u32 {
        self.row().sm
    }

    /// How its instructions lie in code.
    #[inline]
    pub fn framing(self) -> Framing {
        self.set().framing()
    }

    /// Its mnemonics, sorted.
    pub fn mnemonics(self) -> Vec<&'static str> {
        let mut mnemonics: Vec<_> = self.set().mnemonics().collect();
        mnemonics.sort_unstable();
        mnemonics.dedup();
        mnemonics
    }

    /// The instruction that `word` is, if it is one. [`Framing`] makes such words of 64-bit code.
    #[inline]
    pub fn decode(self, word: u128) -> Option<Instruction> {
        Some(Instruction::new(self, self.set().decode(word)?))
    }

    /// [`decode`](Self::decode) as a closure, which is quicker for many words.
    #[inline(always)]
    pub fn decoder(self) -> impl Fn(u128) -> Option<Instruction> + Copy {
        let decode = self.set().decoder();
        #[inline(always)]
        move |word| Some(Instruction::new(self, decode(word)?))
    }

    /// Parses one statement that stands at `address`, with no label or comment in it:
    /// `[B------:R-:W2:-:S01] @P0 LDG.E R2, desc[UR4][R2.64] ;`. The control code and the `;` may be left out.
    #[inline]
    pub fn parse(
        self,
        text: &str,
        address: u64,
        names: &mut impl Names,
    ) -> Result<Statement, ParseError> {
        self.statement(self.set().parse(text, address, names), text)
    }

    /// What the engine made of `text`.
    #[inline(always)]
    pub(crate) fn statement(
        self,
        outcome: Result<Parsed, ParseError>,
        text: &str,
    ) -> Result<Statement, ParseError> {
        match outcome {
            Ok(parsed) => Ok(Statement {
                instruction: Instruction::new(self, parsed.decoded),
                has_control: parsed.has_control,
            }),
            Err(error) => Err(self.name_other_targets(error, text)),
        }
    }

    /// Where this target lacks an instruction or a modifier that others have, says so.
    #[cold]
    pub(crate) fn name_other_targets(self, error: ParseError, text: &str) -> ParseError {
        let plain = Self::all().filter(|other| !other.name().ends_with(['a', 'f']));
        let verdicts: Vec<(Self, bool)> = plain
            .map(|other| (other, other.set().accepts(text)))
            .collect();
        let span = |run: &[(Self, bool)]| match run {
            [(_, false), ..] | [] => None,
            [(only, _)] => Some(only.to_string()),
            [(first, _), (second, _)] => Some(format!("{first}, {second}")),
            [(first, _), .., (last, _)] => Some(format!("{first} to {last}")),
        };
        let others: Vec<String> = verdicts
            .chunk_by(|a, b| a.1 == b.1)
            .filter_map(span)
            .collect();
        if others.is_empty() || self.set().accepts(text) {
            return error;
        }
        let elsewhere = format!(
            "this is an instruction of {}, but not of {self}",
            others.join(", ")
        );
        ParseError {
            help: Some(
                error
                    .help
                    .iter()
                    .fold(elsewhere, |first, second| format!("{first}; {second}")),
            ),
            ..error
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that is no [`Target`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownTarget(String);

impl fmt::Display for UnknownTarget {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let known: Vec<&str> = Target::all().map(Target::name).collect();
        write!(
            f,
            "unknown target `{}`; the NVIDIA targets are {}",
            self.0,
            known.join(", ")
        )
    }
}

impl std::error::Error for UnknownTarget {}

impl FromStr for Target {
    type Err = UnknownTarget;

    fn from_str(name: &str) -> Result<Self, UnknownTarget> {
        Self::all()
            .find(|target| target.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| UnknownTarget(name.into()))
    }
}
