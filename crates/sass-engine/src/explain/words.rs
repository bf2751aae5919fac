//! Mnemonics, keywords and modifiers that are misspelled or misplaced.

use crate::operand::{File, ParseError};
use crate::tables::{InstructionSet, Item, kind};
use crate::token::{Class, Token, plain_tokens};

use super::{Furthest, MOST_LISTED};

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

impl<'a> InstructionSet<'a> {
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

    pub(super) fn unknown_mnemonic(&self, token: &Token, text: &str) -> Option<ParseError> {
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

    pub(super) fn explain_modifier(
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
}
