//! Turns a whole statement into a word.

use crate::control::Control;
use crate::decode::{Decoded, guard_bits};
use crate::encode::register_bits;
use crate::extras::{CONTROL_CODES, Extras, SCHEDULES, whole};
use crate::lexer::plain_tokens;
use crate::operand::{Names, ParseError};

use crate::tables::{Form, InstructionSet};
use crate::token::{Class, Token, Tokens};

/// Offsets into a statement are 32 bits wide, and no real one comes near this.
const LONGEST_STATEMENT: usize = 1 << 20;

/// A parsed statement.
#[derive(Clone, Copy, Debug)]
pub struct Parsed {
    /// Its instruction.
    pub decoded: Decoded,
    /// Whether a control code was written.
    pub has_control: bool,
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

    /// The same, adding to `extras`.
    pub(crate) fn parse_with(
        &self,
        mut extras: Extras,
        text: &str,
        address: u64,
        names: &mut dyn Names,
    ) -> Result<Parsed, ParseError> {
        let at = extras.read_prefixes(text, names).map_err(|error| {
            match text.trim_start().starts_with('[')
                && self.framing().has_schedules()
                && extras.schedule.is_none()
            {
                true => ParseError::new(error.span, "expected a scheduling byte").help(SCHEDULES),
                false => error,
            }
        })?;
        self.parse_from(at, &mut extras, text, address, names)
    }

    /// Parses the rest of a statement whose mnemonic starts at `at`.
    #[inline(always)]
    pub(crate) fn parse_from(
        &self,
        at: usize,
        extras: &mut Extras,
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
        if let Some(decoded) = self.assemble_by_template(text, at, address, extras, names) {
            return Ok(extras.parsed(decoded));
        }
        let mut tokens = Tokens::new();
        let end = self
            .lex(text, at, names, &mut tokens)
            .map_err(|error| self.explain_name(error, &tokens, text))?;
        extras.read_suffixes(text, end, names)?;
        if tokens
            .first()
            .is_none_or(|token| token.class != Class::Word)
        {
            return Err(ParseError::new(at..end, "expected an instruction"));
        }
        let decoded = self.assemble(&tokens, text, address, extras, names)?;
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
            self.encode_by_template(text, at, address, self.start(prefixes, at).ok()?, names)?;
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
        let read = Extras::default()
            .read_prefixes(text, &mut ())
            .and_then(|at| self.lex(text, at, &mut (), &mut tokens));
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
        if extras.opens_pair {
            extras.check_pair(framing, mnemonic)?;
        }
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
