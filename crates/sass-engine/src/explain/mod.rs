//! Says why a statement is no instruction, and finds the nearest one that is.

mod usage;
mod values;
mod words;

use std::ops::Range;

use self::values::explain_value;
use crate::control;
use crate::encode::{Fault, Matcher, Observer};
use crate::operand::{Hex, ParseError};
use crate::tables::{Form, InstructionSet, Item, Variant, kind};
use crate::token::{Class, Token, key};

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
            kind::NUMBER => Hex(item.number(word).into()).to_string(),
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
}
