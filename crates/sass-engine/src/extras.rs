//! What stands around an instruction in a statement: control code, guard, braces and suffixes.

use std::ops::Range;

use crate::bits::{Pattern, assignment};
use crate::control::{self, Control};
use crate::decode::Decoded;
use crate::framing::Framing;
use crate::lexer::register;
use crate::operand::{DEFAULT_DESCRIPTOR, File, Guard, Named, Names, ParseError, Register};
use crate::schedule::Schedule;
use crate::statement::Parsed;
use crate::token::Token;

pub(crate) const CONTROL_CODES: &str = "a control code looks like `[B0-----:R-:W2:Y:S05]`";
pub(crate) const SCHEDULES: &str = "Kepler takes a stall from `[S00]` to `[S31]`, `[D]` for dual issue, or a byte such as `[0xc2]`";

/// All that a statement says besides its tokens.
#[derive(Clone, Default)]
pub struct Extras {
    /// The control code.
    pub control: Option<Control>,
    /// The scheduling byte.
    pub schedule: Option<Schedule>,
    /// Whether it starts with the `{` of a dual-issue pair.
    pub opens_pair: bool,
    /// The guard, and its place.
    pub guard: Option<(Guard, Range<usize>)>,
    /// `?desc=UR6`.
    pub descriptor: Option<u8>,
    /// `?unaligned`.
    pub unaligned: bool,
    /// `?bits[32:39]=0x6`.
    pub bits: Pattern,
    /// The place of all suffixes.
    pub suffixes: Range<usize>,
}

#[inline]
fn after_blanks(text: &str, at: usize) -> usize {
    text.len() - text.as_bytes()[at..].trim_ascii_start().len()
}

fn word_end(text: &str, at: usize) -> usize {
    at + text.as_bytes()[at..]
        .iter()
        .take_while(|&&byte| !byte.is_ascii_whitespace() && byte != b';')
        .count()
}

pub(crate) fn whole(tokens: &[Token]) -> Range<usize> {
    tokens
        .first()
        .zip(tokens.last())
        .map_or(0..0, |(first, last)| first.span().start..last.span().end)
}

#[inline]
fn named_register(name: &str, names: &mut dyn Names) -> Option<Register> {
    register(name.as_bytes()).or_else(|| match names.operand(name)? {
        Named::Register(register) => Some(register),
        Named::Constant { .. } => None,
    })
}

impl Extras {
    /// With the control code or the scheduling byte in `word`.
    #[inline]
    pub(crate) fn with_prefix(framing: Framing, word: u128) -> Self {
        Self {
            control: framing.has_control_codes().then(|| Control::of(word)),
            schedule: Schedule::of(word),
            ..Self::default()
        }
    }

    #[inline]
    pub(crate) fn parsed(&self, decoded: Decoded) -> Parsed {
        Parsed {
            decoded,
            has_control: self.control.is_some() || self.schedule.is_some(),
        }
    }

    /// A `{` before `mnemonic` must agree with the target, and with a code that is written.
    #[cold]
    pub(crate) fn check_pair(&self, framing: Framing, mnemonic: usize) -> Result<(), ParseError> {
        let is_dual = self
            .control
            .is_none_or(|control| control.stall == 0 && !control.yields)
            && self
                .schedule
                .is_none_or(|schedule| schedule == Schedule::DUAL_ISSUE);
        let message = match framing {
            Framing::Bare | Framing::Volta => "this target has no dual-issue pairs",
            _ if is_dual => return Ok(()),
            Framing::Maxwell => "the first of a dual-issue pair needs a code that ends in `-:S00`",
            _ => "the first of a dual-issue pair needs `[D]`",
        };
        Err(ParseError::new(0..mnemonic, message))
    }

    /// The descriptor of an access that shows none.
    pub(crate) fn descriptor(
        &self,
        tokens: &[Token],
        names: &mut dyn Names,
    ) -> Result<u8, ParseError> {
        // A `?bits` suffix can turn the line into a form with no descriptor, so the source is not asked for one.
        let named = self
            .descriptor
            .or((self.bits.mask != 0).then_some(DEFAULT_DESCRIPTOR));
        named
            .map_or_else(|| names.descriptor(), Ok)
            .map_err(|message| ParseError::new(whole(tokens), message))
    }

    /// Reads the control code and the guard, and returns where the mnemonic starts.
    #[inline]
    pub fn read_prefixes(
        &mut self,
        text: &str,
        names: &mut dyn Names,
    ) -> Result<usize, ParseError> {
        let mut at = self.read_brace(text, 0);
        if let Some(bits) = Control::read_printed(&text.as_bytes()[at..]) {
            self.control = Some(Control::of(bits));
            at = after_blanks(text, at + Control::LENGTH);
        } else if let [b'[', first, ..] = text.as_bytes()[at..]
            && !first.eq_ignore_ascii_case(&b'B')
            && let Some(length) = text.bytes().skip(at + 1).position(|byte| byte == b']')
            && let Some(schedule) = Schedule::read(&text[at + 1..][..length])
        {
            self.schedule = Some(schedule);
            at = after_blanks(text, at + length + 2);
        } else if text[at..].starts_with('[') {
            self.control = Some(Control::read(&text.as_bytes()[at..]).map_err(
                |(offset, expected)| {
                    let span = text.floor_char_boundary(at + offset)
                        ..text.ceil_char_boundary(at + offset + 1);
                    ParseError::new(span, format!("expected {expected} in the control code"))
                        .help(CONTROL_CODES)
                },
            )?);
            at = after_blanks(text, at + Control::LENGTH);
        }
        self.read_guard(text, at, names)
    }

    /// Reads what follows the control code at `at`, and returns where the mnemonic starts.
    #[inline]
    pub(crate) fn read_guard(
        &mut self,
        text: &str,
        at: usize,
        names: &mut dyn Names,
    ) -> Result<usize, ParseError> {
        let mut at = self.read_brace(text, at);
        if text[at..].starts_with('@') {
            let negated = text[at + 1..].starts_with('!');
            let end = word_end(text, at);
            let is_predicate = |register: &Register| {
                matches!(register.file, File::Predicate | File::UniformPredicate)
                    && (register.index < 7 || register.is_constant())
            };
            let register = named_register(&text[at + 1 + usize::from(negated)..end], names)
                .filter(is_predicate);
            let register = register.ok_or_else(|| {
                ParseError::new(at..end, "a guard must be a predicate")
                    .help("write `@P0` to `@P6`, or `@!P0` for the opposite")
            })?;
            self.guard = Some((Guard { register, negated }, at..end));
            at = after_blanks(text, end);
        }
        Ok(at)
    }

    /// Passes over blanks, and over the `{` with which nvdisasm opens a dual-issue pair.
    #[inline(always)]
    fn read_brace(&mut self, text: &str, at: usize) -> usize {
        let at = after_blanks(text, at);
        if text.as_bytes().get(at) != Some(&b'{') || self.opens_pair {
            return at;
        }
        self.opens_pair = true;
        after_blanks(text, at + 1)
    }

    /// Reads the suffixes, the `;` and the `}` of a dual-issue pair from `at` on.
    #[inline]
    pub(crate) fn read_suffixes(
        &mut self,
        text: &str,
        mut at: usize,
        names: &mut dyn Names,
    ) -> Result<(), ParseError> {
        self.suffixes = at..at;
        while text[at..].starts_with('?') {
            let end = word_end(text, at);
            self.read_suffix(&text[at + 1..end], names)
                .map_err(|message| ParseError::new(at..end, message))?;
            self.suffixes.end = end;
            at = after_blanks(text, end);
        }
        for end in [';', '}', ';'] {
            if text[at..].starts_with(end) {
                at = after_blanks(text, at + 1);
            }
        }
        if at < text.len() {
            return Err(
                ParseError::new(at..text.len(), "unexpected text after the instruction")
                    .help("write one instruction a line"),
            );
        }
        Ok(())
    }

    fn read_suffix(&mut self, suffix: &str, names: &mut dyn Names) -> Result<(), String> {
        let (name, value) = suffix.split_once('=').unwrap_or((suffix, ""));
        let (name, run) = name
            .strip_suffix(']')
            .and_then(|name| name.split_once('['))
            .unwrap_or((name, ""));
        if name.eq_ignore_ascii_case("desc") && run.is_empty() {
            let pair =
                named_register(value, names).filter(|register| register.file == File::Uniform);
            self.descriptor = Some(
                pair.ok_or("a descriptor is in a uniform register, as in `?desc=UR4`")?
                    .index,
            );
        } else if suffix.eq_ignore_ascii_case("unaligned") {
            self.unaligned = true;
        } else if name.eq_ignore_ascii_case("bits") {
            let bits = assignment(run, value)?;
            if bits.mask & (control::CODE.mask() | self.bits.mask) != 0 {
                return Err(
                    "these bits are already set by the control code or an earlier suffix".into(),
                );
            }
            self.bits = Pattern {
                mask: self.bits.mask | bits.mask,
                value: self.bits.value | bits.value,
            };
        } else {
            return Err("the suffixes are `?desc=UR4`, `?bits[32:39]=0x1` and `?unaligned`".into());
        }
        Ok(())
    }
}
