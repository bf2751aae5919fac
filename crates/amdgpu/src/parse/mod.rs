//! From text to bytes: read the line once, then try the forms of its mnemonic in order.

mod demands;
mod encode;
mod explain;
mod line;
mod operands;
mod rules;

use std::borrow::Cow;

use gpuasm_amdgpu_description::split_suffix;
use gpuasm_syntax::{Cursor, Diagnostic, Error, Result, Scope, Sources, Symbols};

use crate::decode::LONGEST;
use crate::tables::{Choice, Form, LAYOUTS};
use crate::{Demands, Names, Target};
use encode::Encoder;
use explain::Refusal;
use line::Line;
use operands::Reader;

/// An assembled instruction.
#[derive(Clone, Debug)]
pub struct Encoded<'a> {
    bytes: [u8; LONGEST + 4],
    size: u8,
    free_bits: u128,
    /// The operand whose value was not known yet. Zeros hold its place.
    pub reference: Option<Reference<'a>>,
    /// One more than the highest vector register that it names.
    pub vector_registers: u16,
    /// One more than the highest numbered scalar register that it names.
    pub scalar_registers: u16,
    /// What could not be encoded exactly, though LLVM lets it pass.
    pub warning: Option<Diagnostic>,
}

/// An operand that depends on a label or on a symbol that is defined later.
#[derive(Clone, Copy, Debug)]
pub struct Reference<'a> {
    /// The operand as it is written.
    pub expression: &'a str,
    /// Where its value belongs, in bytes from the start of the instruction.
    pub offset: usize,
    /// The bytes of its value: 4 or 8 for a literal. A branch target has 2, which count dwords
    /// from the end of the instruction.
    pub size: usize,
}

impl Encoded<'_> {
    /// Its bytes, with any literal.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.size.into()]
    }

    pub(crate) fn padded_bytes(&self) -> &[u8; LONGEST + 4] {
        &self.bytes
    }

    /// The bits that its text says nothing about.
    pub(crate) fn free_bits(&self) -> u128 {
        self.free_bits
    }
}

/// The forms that a mnemonic may mean on one target.
#[derive(Clone, Copy)]
struct Forms<I> {
    choices: I,
    target: Target,
    suffix: usize,
}

impl<I: Iterator<Item = Choice>> Iterator for Forms<I> {
    type Item = Form;

    #[inline]
    fn next(&mut self) -> Option<Form> {
        let (target, wanted) = (self.target, self.suffix);
        let choice = self.choices.find(|choice| {
            // `_e32` only rules out the long encodings.
            choice.sets() & target.set != 0
                && (wanted == 0
                    || wanted == choice.suffix()
                    || matches!((wanted, choice.suffix()), (1, 0)))
                && choice.form().signature().modes & target.other_wave() == 0
        });
        choice.map(Choice::form)
    }
}

impl Target {
    /// Assembles one instruction that uses no symbols of its own.
    pub fn assemble(self, text: &str) -> std::result::Result<Encoded<'static>, Error> {
        let (sources, mut symbols) = (Sources::new(), Symbols::default());
        let text = sources.add("instruction", text.as_bytes())?;
        self.define_symbols(&mut symbols);
        let scope = symbols.at(symbols.moment());
        let encoded = self
            .parse(text.trim(), scope)
            .map_err(|error| sources.error([error]))?;
        if let Some(Reference { expression, .. }) = encoded.reference {
            scope
                .constant(expression)
                .map_err(|error| sources.error([error]))?;
        }
        Ok(Encoded {
            reference: None,
            ..encoded
        })
    }

    /// Assembles one statement that has no label or comment.
    pub fn parse<'a>(self, text: &'a str, scope: Scope<'_, 'a>) -> Result<Encoded<'a>> {
        self.encode(text, scope, None, None)
    }

    /// The same, where `names` stand for registers. If one has no place yet, only the size of the
    /// bytes is right. `demands` is set to what the line asks of those places.
    pub fn parse_named<'a>(
        self,
        text: &'a str,
        scope: Scope<'_, 'a>,
        names: &Names,
        demands: Option<&mut Demands>,
    ) -> Result<Encoded<'a>> {
        self.encode(text, scope, Some(names), demands)
    }

    fn encode<'a>(
        self,
        text: &'a str,
        scope: Scope<'_, 'a>,
        names: Option<&Names>,
        demands: Option<&mut Demands>,
    ) -> Result<Encoded<'a>> {
        let scope = scope.without_distances();
        let reader = Reader {
            target: self,
            scope,
            names,
        };
        let mut cursor = Cursor::new(text);
        let (mut line, mut second_line) = (Line::default(), Line::default());
        let forms = self.read(&mut cursor, reader, &mut line)?;
        let second_forms = match cursor.rest().strip_prefix("::") {
            Some(rest) => {
                cursor = Cursor::new(rest);
                Some(self.read(&mut cursor, reader, &mut second_line)?)
            }
            None => None,
        };
        cursor.end()?;

        let mut best: Option<Refusal> = None;
        let mut keep = |refusal: Refusal<'a>| {
            if best
                .as_ref()
                .is_none_or(|best| refusal.progress > best.progress)
            {
                best = Some(refusal);
            }
        };
        for form in forms {
            let partner = form
                .signature()
                .layout()
                .partner
                .map(|index| &LAYOUTS[index]);
            match (partner, second_forms.clone()) {
                (None, None) if !form.signature().layout().name.ends_with("_Y") => {
                    match Encoder::new(self, scope).single(form, &line) {
                        Ok(encoded) => {
                            if let Some(demands) = demands {
                                demands.set(self, &[(form, &line)]);
                            }
                            return Ok(encoded);
                        }
                        Err(refusal) => keep(refusal),
                    }
                }
                (Some(partner), Some(second_forms)) => {
                    for second in second_forms
                        .filter(|second| std::ptr::eq(second.signature().layout(), partner))
                    {
                        match Encoder::new(self, scope).pair([form, second], [&line, &second_line])
                        {
                            Ok(encoded) => {
                                if let Some(demands) = demands {
                                    demands.set(self, &[(form, &line), (second, &second_line)]);
                                }
                                return Ok(encoded);
                            }
                            Err(refusal) => keep(refusal),
                        }
                    }
                }
                _ => {}
            }
        }
        Err(match (best, second_forms) {
            (Some(refusal), _) => refusal.explain(self),
            (None, None) => {
                Diagnostic::error(text, "this is half of a pair: write `v_dual_… :: v_dual_…`")
            }
            (None, Some(_)) => Diagnostic::error(
                text,
                "these two instructions cannot be a pair, in this order",
            ),
        })
    }

    /// Reads a mnemonic and what follows it into `line`.
    #[inline]
    fn read<'a>(
        self,
        cursor: &mut Cursor<'a>,
        reader: Reader<'_, 'a>,
        line: &mut Line<'a>,
    ) -> Result<impl Iterator<Item = Form> + Clone + use<>> {
        let word = cursor
            .word()
            .ok_or_else(|| cursor.expected("an instruction"))?;
        let find = |mnemonic: &str| {
            let (name, suffix) = split_suffix(mnemonic);
            let mut forms = Forms {
                choices: Choice::all(name),
                target: self,
                suffix,
            };
            let first = forms.next()?;
            Some(std::iter::once(first).chain(forms))
        };
        let forms = find(word).or_else(|| find(&word.to_ascii_lowercase()));
        let forms = forms.ok_or_else(|| self.unknown_mnemonic(word))?;
        line.mnemonic = word;
        line.read(reader, forms.clone(), cursor)?;
        Ok(forms)
    }
}

/// `word` in lower case, which it nearly always is.
#[inline]
fn lower_case(word: &str) -> Cow<'_, str> {
    if word.bytes().any(|byte| byte.is_ascii_uppercase()) {
        word.to_ascii_lowercase().into()
    } else {
        word.into()
    }
}
