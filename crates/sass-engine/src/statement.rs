//! Parses a whole statement: control code, guard, instruction and suffixes.

use std::ops::Range;

use crate::bits::{Pattern, assignment};
use crate::control::{self, Control};
use crate::decode::{Decoded, guard_bits};
use crate::encode::register_bits;
use crate::lexer::{Lexer, plain_tokens, register};
use crate::operand::{DEFAULT_DESCRIPTOR, File, Guard, Named, Names, ParseError, Register};
use crate::schedule::Schedule;
use crate::tables::{Form, InstructionSet};
use crate::token::{Class, Token, Tokens};

/// Offsets into a statement are 32 bits wide, and no real one comes near this.
const LONGEST_STATEMENT: usize = 1 << 20;

const CONTROL_CODES: &str = "a control code looks like `[B0-----:R-:W2:Y:S05]`";
const SCHEDULES: &str = "Kepler takes a stall from `[S00]` to `[S31]`, `[D]` for dual issue, or a byte such as `[0xc2]`";

/// A parsed statement.
#[derive(Clone, Copy, Debug)]
pub struct Parsed {
    /// Its instruction.
    pub decoded: Decoded,
    /// Whether a control code was written.
    pub has_control: bool,
}

/// All that a statement says besides its tokens.
#[derive(Clone, Default)]
pub struct Extras {
    /// The control code.
    pub control: Option<Control>,
    /// The scheduling byte.
    pub schedule: Option<Schedule>,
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

fn whole(tokens: &[Token]) -> Range<usize> {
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
    #[inline]
    fn parsed(&self, decoded: Decoded) -> Parsed {
        Parsed {
            decoded,
            has_control: self.control.is_some() || self.schedule.is_some(),
        }
    }

    /// The descriptor of an access that shows none.
    fn descriptor(&self, tokens: &[Token], names: &mut dyn Names) -> Result<u8, ParseError> {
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
        let mut at = after_blanks(text, 0);
        if let Some(control) = Control::read_printed(&text.as_bytes()[at..]) {
            self.control = Some(control);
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

    /// Reads the suffixes and the `;` from `at` on.
    #[inline]
    fn read_suffixes(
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
        if text[at..].starts_with(';') {
            at = after_blanks(text, at + 1);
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

impl<'a> InstructionSet<'a> {
    /// Parses one statement that stands at `address`.
    pub fn parse(
        &self,
        text: &str,
        address: u64,
        names: &mut dyn Names,
    ) -> Result<Parsed, ParseError> {
        self.parse_with(Extras::default(), text, address, names)
    }

    #[inline]
    pub(crate) fn parse_with(
        &self,
        mut extras: Extras,
        text: &str,
        address: u64,
        names: &mut dyn Names,
    ) -> Result<Parsed, ParseError> {
        if text.len() > LONGEST_STATEMENT {
            return Err(ParseError::new(
                0..0,
                format!("an instruction is at most {LONGEST_STATEMENT} bytes long"),
            ));
        }

        let at = extras.read_prefixes(text, names).map_err(|error| {
            match text.trim_start().starts_with('[')
                && self.framing().has_schedules()
                && extras.schedule.is_none()
            {
                true => ParseError::new(error.span, "expected a scheduling byte").help(SCHEDULES),
                false => error,
            }
        })?;
        if let Some(decoded) = self.assemble_by_template(text, at, address, &extras, names) {
            return Ok(extras.parsed(decoded));
        }
        let mut tokens = Tokens::new();
        let keywords = Some(self.architecture.keywords.of(self.tables.keys));
        let end = Lexer {
            text,
            at,
            tokens: &mut tokens,
            names,
            keywords,
        }
        .run()
        .map_err(|error| self.explain_name(error, &tokens, text))?;
        extras.read_suffixes(text, end, names)?;
        if tokens
            .first()
            .is_none_or(|token| token.class != Class::Word)
        {
            return Err(ParseError::new(at..end, "expected an instruction"));
        }
        let decoded = self.assemble(&tokens, text, address, &extras, names)?;
        Ok(extras.parsed(decoded))
    }

    /// The instruction whose mnemonic starts at `at`, if a template has it and nothing is wrong.
    #[inline]
    fn assemble_by_template(
        &self,
        text: &str,
        at: usize,
        address: u64,
        prefixes: &Extras,
        names: &mut dyn Names,
    ) -> Option<Decoded> {
        let (form, word, end) =
            self.encode_by_template(text, at, address, self.start(prefixes, at).ok()?)?;
        if matches!(text.as_bytes()[end..], [] | [b';']) {
            return self
                .complete(form, word, &[], address, prefixes, names)
                .ok();
        }
        let mut extras = prefixes.clone();
        extras.read_suffixes(text, end, names).ok()?;
        (extras.descriptor.is_none() || form.descriptor != 0).then_some(())?;
        self.complete(form, word, &[], address, &extras, names).ok()
    }

    /// Whether a statement with no names in it has the operands of some form. Much quicker to say no than [`Self::parse`].
    pub fn accepts(&self, text: &str) -> bool {
        let mut tokens = Tokens::new();
        let keywords = Some(self.architecture.keywords.of(self.tables.keys));
        let read = Extras::default()
            .read_prefixes(text, &mut ())
            .and_then(|at| {
                Lexer {
                    text,
                    at,
                    tokens: &mut tokens,
                    names: &mut (),
                    keywords,
                }
                .run()
            });
        read.is_ok()
            && self
                .encode(
                    &tokens,
                    text,
                    0,
                    Control::UNSCHEDULED.apply(0) & self.framing().used_bits(),
                )
                .is_some()
    }

    /// Encodes `tokens`, which start with the mnemonic. Their spans are places in `text`.
    #[inline]
    pub fn assemble(
        &self,
        tokens: &[Token],
        text: &str,
        address: u64,
        extras: &Extras,
        names: &mut dyn Names,
    ) -> Result<Decoded, ParseError> {
        let start = self.start(extras, whole(tokens).start)?;
        let mut descriptor = || extras.descriptor(tokens, names);
        let no_descriptor = || {
            ParseError::new(
                extras.suffixes.clone(),
                "this instruction has no hidden descriptor",
            )
        };
        let (form, word) = match self.encode(tokens, text, address, start) {
            Some((form, _)) if extras.descriptor.is_some() && form.descriptor == 0 => {
                let described =
                    self.encode_among(tokens, text, address, start, |form| form.descriptor != 0);
                described.ok_or_else(no_descriptor)?
            }
            Some(found) => found,
            None => match self.encode_global(tokens, text, address, start, &mut descriptor)? {
                (form, _) if extras.descriptor.is_some() && !self.names_descriptor(form) => {
                    return Err(no_descriptor());
                }
                found => found,
            },
        };
        self.complete(form, word, tokens, address, extras, names)
    }

    /// Adds what the suffixes say to a word of `form`, and checks the whole.
    #[inline(always)]
    fn complete(
        &self,
        form: &Form,
        mut word: u128,
        tokens: &[Token],
        address: u64,
        extras: &Extras,
        names: &mut dyn Names,
    ) -> Result<Decoded, ParseError> {
        if let Some(item) = self.descriptor(form) {
            let value = register_bits(item, extras.descriptor(tokens, names)?).map_err(|_| {
                ParseError::new(whole(tokens), "the descriptor's register does not exist")
            })?;
            word = item.field.set(word, value);
        }
        if let Some((guard, span)) = &extras.guard
            && form.guard() != Some(guard.register.file)
        {
            let wanted = form.guard().map_or("no guard".into(), |file| {
                format!("a guard from `@{0}0` to `@{0}6`", file.prefix())
            });
            return Err(ParseError::new(
                span.clone(),
                format!("`{}` takes {wanted}", self.tables.str(form.mnemonic)),
            ));
        }

        let decoded = self.decode(word).ok_or_else(|| {
            ParseError::new(
                whole(tokens),
                "no instruction has this combination of operands",
            )
        })?;
        let decoded = if extras.bits.mask == 0 {
            decoded
        } else {
            self.with_hidden_bits(decoded, tokens, address, extras)?
        };
        match self.tables.misplaced(self.form(&decoded), decoded.word) {
            Some(item) if !extras.unaligned => {
                Err(self.explain_placement(item, decoded.word, tokens, whole(tokens)))
            }
            _ => Ok(decoded),
        }
    }

    /// The bits of all that stands before `mnemonic`: the control code or the scheduling byte, and the guard.
    #[inline(always)]
    fn start(&self, extras: &Extras, mnemonic: usize) -> Result<u128, ParseError> {
        let guard = self
            .architecture
            .guard
            .place(guard_bits(extras.guard.as_ref().map(|(guard, _)| *guard)));
        let framing = self.framing();
        let help = match (extras.control, extras.schedule) {
            (control, None) if framing.has_control_codes() => {
                return Ok(control.unwrap_or(Control::UNSCHEDULED).apply(guard));
            }
            (None, Some(schedule)) if framing.has_schedules() => return Ok(schedule.apply(guard)),
            (None, None) => return Ok(guard),
            _ if framing.has_control_codes() => CONTROL_CODES,
            _ if framing.has_schedules() => SCHEDULES,
            _ => "Fermi needs none: leave it out",
        };
        Err(ParseError::new(0..mnemonic, "this target has no such control code").help(help))
    }

    /// Sets the bits of `?bits` suffixes, which must not change what the statement says.
    fn with_hidden_bits(
        &self,
        plain: Decoded,
        tokens: &[Token],
        address: u64,
        extras: &Extras,
    ) -> Result<Decoded, ParseError> {
        let fault = |message: String| {
            ParseError::new(extras.suffixes.clone(), message)
                .help("remove the suffix if the instruction has been edited")
        };
        let decoded = self
            .decode(extras.bits.force(plain.word))
            .filter(|_| extras.bits.mask & self.framing().prefix_bits() == 0)
            .ok_or_else(|| fault("with these bits the word is no instruction".into()))?;
        if decoded.reading == plain.reading
            && extras.bits.mask & !self.form(&plain).hidden.mask == 0
        {
            return Ok(decoded);
        }
        let [written, meant] = [plain, decoded].map(|decoded| {
            let mut text = Vec::new();
            self.write_text(&decoded, address, &mut text);
            text
        });
        let descriptor = |decoded: &Decoded| {
            self.descriptor(self.form(decoded))
                .map(|item| item.register(decoded.word))
        };
        // `plain` may be an alias that prints otherwise than the line was written.
        let is_as_written = || {
            let text = String::from_utf8_lossy(&meant);
            let unguarded = text
                .strip_prefix('@')
                .and_then(|text| text.split_once(' '))
                .map_or(&*text, |(_, rest)| rest);
            plain_tokens(unguarded).is_ok_and(|own| {
                own.iter()
                    .map(|token| token.key)
                    .eq(tokens.iter().map(|token| token.key))
            })
        };
        if (written != meant && !is_as_written())
            || (extras.descriptor.is_some() && descriptor(&plain) != descriptor(&decoded))
        {
            return Err(fault(format!(
                "these bits are not hidden: they make the instruction `{}`",
                String::from_utf8_lossy(&meant)
            )));
        }
        Ok(decoded)
    }
}
