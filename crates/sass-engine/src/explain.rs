//! Says why a statement is no instruction, and finds the nearest one that is.

use std::ops::Range;

use crate::control;
use crate::description::Style;
use crate::encode::{Fault, Matcher, Observer, field_range, origin};
use crate::float::{Format, Unfit};
use crate::operand::{File, NumberKind, ParseError, Register};
use crate::tables::{Form, InstructionSet, Item, NUMBER_KINDS, Variant, kind};
use crate::token::{Class, Token, key, plain_tokens};

/// Longer lists of modifiers or forms are cut short.
const MOST_LISTED: usize = 12;

/// The dead ends that got furthest into the statement.
#[derive(Default)]
struct Furthest<'a> {
    token: usize,
    faults: Vec<(&'a Variant, Option<&'a Item>, Fault)>,
    variant: Option<&'a Variant>,
}

impl<'a> Observer<'a> for Furthest<'a> {
    fn fault(&mut self, token: usize, item: Option<&'a Item>, fault: Fault) {
        if token > self.token {
            self.token = token;
            self.faults.clear();
        }
        if token == self.token {
            self.faults
                .extend(self.variant.map(|variant| (variant, item, fault)));
        }
    }
}

/// The candidates in order of their likeness to `written`, each with its distance.
fn by_likeness<'a>(
    written: &str,
    candidates: impl Iterator<Item = &'a str>,
) -> Vec<(usize, &'a str)> {
    let written: String = written
        .chars()
        .take(64)
        .map(|letter| letter.to_ascii_uppercase())
        .collect();
    let mut ranked: Vec<_> = candidates
        .map(|name| {
            (
                strsim::osa_distance(&written, &name.to_ascii_uppercase()),
                name,
            )
        })
        .collect();
    ranked.sort_unstable();
    ranked.dedup();
    ranked
}

fn nearest<'a>(written: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    by_likeness(written, candidates)
        .first()
        .filter(|(distance, _)| *distance <= written.len() / 3)
        .map(|&(_, name)| name)
}

fn hex(value: i128) -> String {
    format!(
        "{}{:#x}",
        if value < 0 { "-" } else { "" },
        value.unsigned_abs()
    )
}

impl<'a> InstructionSet<'a> {
    fn variants_of(
        &self,
        mnemonic: u64,
    ) -> impl Iterator<Item = (&'a Variant, &'a Form)> + use<'a> {
        let tables = self.tables;
        let variants = self.architecture.variants.of(tables.variants).iter();
        variants
            .map(move |variant| (variant, &tables.forms[variant.form as usize]))
            .filter(move |(_, form)| key(tables.str(form.mnemonic)) == mnemonic)
    }

    /// Every word, modifier and mark that `item` can print.
    fn vocabulary(&self, item: &'a Item) -> impl Iterator<Item = &'a str> + use<'a> {
        let tables = self.tables;
        let alternatives = if item.kind == kind::CHOICE {
            item.list.of(tables.alternatives)
        } else {
            &[]
        };
        alternatives.iter().flat_map(move |alternative| {
            let text = tables.spelling(item, alternative.value.into());
            plain_tokens(text)
                .unwrap_or_default()
                .into_iter()
                .map(move |token| &text[token.span()])
        })
    }

    fn unknown_mnemonic(&self, token: &Token, text: &str) -> Option<ParseError> {
        let name = &text[token.span()];
        let error = self
            .variants_of(token.key)
            .next()
            .is_none()
            .then(|| ParseError::new(token.span(), format!("unknown instruction `{name}`")))?;
        Some(ParseError {
            help: nearest(name, self.mnemonics()).map(|name| format!("did you mean `{name}`?")),
            ..error
        })
    }

    /// Adds to an error about a name what the instruction knows of it.
    #[cold]
    pub(crate) fn explain_name(
        &self,
        error: ParseError,
        tokens: &[Token],
        text: &str,
    ) -> ParseError {
        let Some(mnemonic) = tokens.first().filter(|token| token.class == Class::Word) else {
            return error;
        };
        if let Some(unknown) = self.unknown_mnemonic(mnemonic, text) {
            return unknown;
        }
        let name = text[error.span.clone()]
            .split('.')
            .next()
            .unwrap_or_default();
        let prefix = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
        if prefix != name
            && File::ALL
                .iter()
                .any(|file| file.prefix().eq_ignore_ascii_case(prefix))
        {
            return ParseError::new(error.span, format!("there is no register `{name}`"))
                .help("general registers are `R0` to `R254`, and `RZ`");
        }
        let items = self
            .variants_of(mnemonic.key)
            .flat_map(|(_, form)| self.tables.items(form.items));
        let words = items
            .flat_map(|item| self.vocabulary(item))
            .filter(|word| word.len() > 2 && !word.starts_with('.'));
        ParseError {
            help: nearest(name, words).map(|name| format!("did you mean `{name}`?")),
            ..error
        }
    }

    /// Why no form takes `tokens`.
    #[cold]
    pub(crate) fn explain(
        &self,
        tokens: &[Token],
        text: &str,
        address: u64,
        start: u128,
    ) -> ParseError {
        let Some((mnemonic, last)) = tokens.first().zip(tokens.last()) else {
            return ParseError::new(0..0, "expected an instruction");
        };
        if let Some(unknown) = self.unknown_mnemonic(mnemonic, text) {
            return unknown;
        }
        let mut furthest = Furthest::default();
        for (variant, form) in self.variants_of(mnemonic.key) {
            furthest.variant = Some(variant);
            Matcher {
                tables: self.tables,
                form,
                tokens,
                text,
                address,
                observer: &mut furthest,
            }
            .run(variant.omitted, start);
        }
        let name = text[mnemonic.span()].to_ascii_uppercase();
        let token = tokens.get(furthest.token);
        let faults = || {
            furthest
                .faults
                .iter()
                .filter(|(_, _, fault)| *fault != Fault::Unexpected)
        };
        // Of several fields that are too small, the widest tells the most.
        match (
            faults().max_by_key(|(_, item, _)| item.map(|item| item.width)),
            token,
        ) {
            (Some(&(variant, _, Fault::Rule(word))), _) => {
                self.explain_rule(variant, word, mnemonic.span().start..last.span().end)
            }
            (Some(&(_, Some(item), fault)), Some(token)) => {
                explain_value(item, fault, token, text, address)
            }
            (_, Some(token)) if token.class == Class::Modifier => {
                self.explain_modifier(&furthest, tokens, text, &name, address, start)
            }
            (_, Some(token)) => ParseError::new(
                token.span(),
                format!("`{name}` does not take `{}` here", &text[token.span()]),
            )
            .help(self.usages(&furthest, tokens)),
            (_, None) => ParseError::new(last.span(), format!("`{name}` needs more after this"))
                .help(self.usages(&furthest, tokens)),
        }
    }

    fn explain_modifier(
        &self,
        furthest: &Furthest<'a>,
        tokens: &[Token],
        text: &str,
        name: &str,
        address: u64,
        start: u128,
    ) -> ParseError {
        let at = furthest.token;
        let written = &text[tokens[at].span()];
        let first = tokens[..at]
            .iter()
            .rposition(|token| token.class != Class::Modifier)
            .map_or(0, |owner| owner + 1);
        let end = at
            + tokens[at..]
                .iter()
                .take_while(|token| token.class == Class::Modifier)
                .count();
        let encodes = |tokens: &[Token]| self.encode(tokens, text, address, start).is_some();
        for (from, to) in (first..end).flat_map(|from| (first..end).map(move |to| (from, to))) {
            let mut moved = tokens.to_vec();
            let modifier = moved.remove(from);
            moved.insert(to, modifier);
            if encodes(&moved) {
                let order: String = moved[first..end]
                    .iter()
                    .map(|token| &text[token.span()])
                    .collect();
                let span = tokens[first].span().start..tokens[end - 1].span().end;
                return ParseError::new(span, "these modifiers are in the wrong order")
                    .help(format!("write `{order}`"));
            }
        }
        let items = furthest.faults.iter().filter_map(|(_, item, _)| *item);
        let candidates = by_likeness(
            written,
            items
                .flat_map(|item| self.vocabulary(item))
                .filter(|word| word.starts_with('.') && !word.eq_ignore_ascii_case(written)),
        );
        let fits = |modifier: &&str| {
            let mut changed = tokens.to_vec();
            changed[at] = Token::spelled(modifier, tokens[at].span());
            encodes(&changed)
        };
        let fitting: Vec<&str> = candidates
            .iter()
            .map(|&(_, modifier)| modifier)
            .filter(fits)
            .collect();
        let error = ParseError::new(
            tokens[at].span(),
            format!("`{name}` does not take `{written}` here"),
        );
        match nearest(written, fitting.iter().copied()) {
            Some(modifier) => error.help(format!("did you mean `{modifier}`?")),
            None if fitting.is_empty() => error.help(self.usages(furthest, tokens)),
            None => error.help(format!(
                "it takes {}",
                fitting[..fitting.len().min(MOST_LISTED)].join(" ")
            )),
        }
    }

    fn explain_rule(&self, variant: &Variant, word: u128, span: Range<usize>) -> ParseError {
        let (tables, form) = (self.tables, &self.tables.forms[variant.form as usize]);
        let name = tables.str(form.mnemonic);
        let patterns = tables
            .broken_rule(form, word)
            .map_or(&[][..], |rule| rule.patterns.of(tables.patterns));
        let involved = patterns.iter().fold(0, |mask, pattern| mask | pattern.mask);
        let parts = [
            (control::WRITE, "have a write scoreboard", "W-"),
            (control::READ, "have a read scoreboard", "R-"),
            (control::WAIT, "wait for a scoreboard", "B------"),
        ];
        for (run, what, blank) in parts {
            if involved == run.mask() {
                return ParseError::new(span, format!("`{name}` cannot {what}"))
                    .help(format!("write `{blank}` in the control code"));
            }
        }
        let items = || {
            tables
                .items(form.items)
                .filter(|item| item.mask & involved != 0)
        };
        let spell = |item: &Item, word| match item.kind {
            kind::NUMBER => hex(item.number(word).into()),
            _ => tables
                .spelling(item, item.field.get(word))
                .trim_matches([',', ' '])
                .to_owned(),
        };
        let parts: Vec<String> = items()
            .map(|item| spell(item, word))
            .filter(|text| !text.is_empty())
            .map(|text| format!("`{text}`"))
            .collect();
        let mut changes = items()
            .filter(|item| item.kind == kind::CHOICE)
            .flat_map(|item| {
                item.list
                    .of(tables.alternatives)
                    .iter()
                    .map(move |alternative| item.field.set(word, alternative.value.into()))
            });
        let mended = changes
            .find(|&word| tables.broken_rule(form, word).is_none())
            .and_then(|word| self.decode(word));
        let help = mended.map(|decoded| {
            let mut text = Vec::new();
            self.write_text(&decoded, 0, &mut text);
            format!(
                "the nearest valid form is `{}`",
                String::from_utf8_lossy(&text)
            )
        });
        ParseError {
            span,
            message: format!(
                "`{name}` does not allow {} in this combination",
                parts.join(" with ")
            ),
            help,
        }
    }

    /// Why the register operand `item` cannot start where it does.
    #[cold]
    pub(crate) fn explain_placement(
        &self,
        item: &Item,
        word: u128,
        tokens: &[Token],
        whole: Range<usize>,
    ) -> ParseError {
        let (register, count) = (item.register(word), self.tables.count(item, word));
        let key = Token::register(register, 0..0).key;
        let span = tokens
            .iter()
            .find(|token| token.key == key)
            .map_or(whole, Token::span);
        let alignment = Register::alignment(count);
        let highest = item.constant.saturating_sub(count.into()) as u8;
        let nearest = Register {
            index: register.index.min(highest) / alignment * alignment,
            ..register
        };
        let rule = if register.index % alignment == 0 {
            "runs past the last one".into()
        } else {
            format!("must start at a multiple of {alignment}")
        };
        ParseError::new(
            span,
            format!("`{register}` stands for {count} registers here, and {rule}"),
        )
        .help(format!("the nearest that fits is `{nearest}`"))
    }

    /// The forms that got furthest, those with about as many operands as were written first.
    fn usages(&self, furthest: &Furthest<'a>, tokens: &[Token]) -> String {
        let commas = tokens.iter().filter(|token| token.key == key(",")).count();
        let mut usages: Vec<String> = furthest
            .faults
            .iter()
            .map(|(variant, ..)| self.usage(variant, tokens))
            .collect();
        usages.sort_by_cached_key(|usage| {
            (
                usage.matches(',').count().abs_diff(commas),
                usage.len(),
                usage.clone(),
            )
        });
        usages.dedup();
        usages.truncate(MOST_LISTED / 2);
        match &usages[..] {
            [only] => format!("the nearest form is `{only}`"),
            _ => format!("the nearest forms are:\n  {}", usages.join("\n  ")),
        }
    }

    /// A variant with the modifiers that were written or are needed, and the kind of each operand.
    fn usage(&self, variant: &Variant, tokens: &[Token]) -> String {
        let tables = self.tables;
        let (mut text, mut omitted) = (String::new(), variant.omitted);
        let mut items = tables.items(tables.forms[variant.form as usize].items);
        while let Some(item) = items.next() {
            match item.kind {
                kind::OPTIONAL => {
                    items
                        .by_ref()
                        .take(if omitted & 1 != 0 {
                            item.class.into()
                        } else {
                            0
                        })
                        .for_each(drop);
                    omitted >>= 1;
                }
                kind::REGISTER => text += &format!("{}n", item.file().prefix()),
                kind::NUMBER => {
                    text += match NUMBER_KINDS[usize::from(item.role)] {
                        NumberKind::Integer => "integer",
                        NumberKind::Float => "float",
                        NumberKind::Branch => "label",
                        NumberKind::Bank => "bank",
                        NumberKind::ConstantOffset | NumberKind::AddressOffset => "offset",
                    }
                }
                _ => {
                    let alternatives = item.list.of(tables.alternatives);
                    let head = || {
                        tokens
                            .iter()
                            .skip(1)
                            .take_while(|token| token.class == Class::Modifier)
                    };
                    let written = alternatives.iter().find(|alternative| {
                        alternative.length == 1
                            && !text.contains(' ')
                            && head().any(|token| token.key == alternative.first_key)
                    });
                    let shortest = alternatives
                        .iter()
                        .min_by_key(|alternative| alternative.length);
                    text += written.or(shortest).map_or("", |alternative| {
                        tables.spelling(item, alternative.value.into())
                    });
                }
            }
        }
        text
    }
}

fn explain_value(item: &Item, fault: Fault, token: &Token, text: &str, address: u64) -> ParseError {
    let written = &text[token.span()];
    let error = |message: &str| ParseError::new(token.span(), format!("`{written}` {message}"));
    match fault {
        Fault::Inconsistent => {
            error("must be the same as an earlier operand, with which it shares its bits")
        }
        Fault::NotInteger => {
            let help = Format::F32
                .parse(written)
                .ok()
                .map(|bits| format!("its bits in single precision are {bits:#x}"));
            ParseError {
                help,
                ..error("is not an integer")
            }
        }
        Fault::ComputedFloat => error("could be a float's value or its bits")
            .help("write the value in decimal, or the bits in hexadecimal"),
        Fault::Float(Unfit::Inexact(bits)) => {
            let format = match item.style() {
                Style::Float(format) => format,
                _ => Format::F64High,
            };
            let whole = match format {
                Format::F16 | Format::Bf16 => "half",
                Format::F32 => "single",
                _ => "double",
            };
            error(&format!(
                "does not fit: only the upper {} bits of a {whole} are stored",
                item.width
            ))
            .help(format!(
                "the nearest that fits is {}",
                format.spell(bits).trim_end()
            ))
        }
        Fault::Float(Unfit::Malformed) => {
            error("is not a number").help("give the bits of a NaN in hexadecimal")
        }
        Fault::Float(Unfit::OutOfRange) => error(&format!(
            "is out of the range of a {}-bit float",
            item.width + u32::from(item.shift)
        )),
        _ if item.kind == kind::REGISTER => {
            let name =
                |value: u64| item.register(item.field.place(value ^ u64::from(item.inversion)));
            let last = (0..1u64 << item.width)
                .rev()
                .map(name)
                .find(|register| !register.is_constant())
                .unwrap_or(name(0));
            let step = if item.shift == 0 {
                String::new()
            } else {
                format!(" in steps of {}", 1 << item.shift)
            };
            error("is out of range")
                .help(format!("this operand is `{}` to `{last}`{step}", name(0)))
        }
        _ => {
            let (origin, (least, greatest)) = (origin(item, address), field_range(item));
            let (least, greatest) = (
                origin + (least << item.shift),
                origin + (greatest << item.shift),
            );
            if (least..=greatest).contains(&token.value()) {
                let nearest = origin + ((token.value() - origin) >> item.shift << item.shift);
                error(&format!("is not a multiple of {}", 1u64 << item.shift))
                    .help(format!("the nearest that fits is {}", hex(nearest)))
            } else {
                let what = if item.style() == Style::Branch {
                    "reaches"
                } else {
                    "holds"
                };
                error("is out of range").help(format!(
                    "this operand {what} {} to {}",
                    hex(least),
                    hex(greatest)
                ))
            }
        }
    }
}
