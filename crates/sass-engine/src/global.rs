//! Lets one spelling of a global access, `LDG.E R0, [R2.64]`, serve every generation.
//!
//! It is the vendor's from sm_80 to sm_89. Later ones name a descriptor, `desc[UR4][R2.64]`, and
//! earlier ones write `LDG.E.SYS R0, [R2]`, or before sm_70 `LDG.E R0, [R2]`.

use crate::operand::{DEFAULT_DESCRIPTOR, File, ParseError, Register};
use crate::tables::{Form, InstructionSet, Item, kind};
use crate::token::{Class, Token, key};

/// Where the `[` of a 64-bit address with no descriptor is.
fn address(tokens: &[Token]) -> Option<usize> {
    let is_address = |window: &[Token]| {
        window[0].key != key("]") && window[1].key == key("[") && window[3].key == key(".64")
    };
    Some(1 + tokens.windows(4).position(is_address)?)
}

fn with_descriptor(tokens: &[Token], at: usize, index: u8) -> Vec<Token> {
    let span = tokens[at].span();
    let spelled = |text| Token::spelled(text, span.clone());
    let register = Token::register(
        Register {
            file: File::Uniform,
            index,
        },
        span.clone(),
    );
    [
        &tokens[..at],
        &[spelled("desc"), spelled("["), register, spelled("]")],
        &tokens[at..],
    ]
    .concat()
}

/// The spellings in which `.E` alone says that the address is a pair. An ordinary access also has
/// the scope `.SYS` there, but for an ordered one no scope can be assumed.
fn older_spellings(tokens: &[Token], at: usize) -> Vec<Vec<Token>> {
    let head = 1 + tokens[1..]
        .iter()
        .take_while(|token| token.class == Class::Modifier)
        .count();
    let has = |modifier| {
        tokens[..head]
            .iter()
            .any(|token| token.key == key(modifier))
    };
    let plain = [&tokens[..at + 2], &tokens[at + 3..]].concat();
    let scoped = [
        &plain[..head],
        &[Token::spelled(".SYS", tokens[0].span())],
        &plain[head..],
    ]
    .concat();
    match (has(".E"), has(".STRONG") || has(".MMIO")) {
        (false, _) => Vec::new(),
        (true, true) => vec![plain],
        (true, false) => vec![plain, scoped],
    }
}

impl<'a> InstructionSet<'a> {
    /// Whether the form has a descriptor, printed or not.
    pub(crate) fn names_descriptor(&self, form: &Form) -> bool {
        let mut texts = self
            .tables
            .items(form.items)
            .filter(|item| item.kind == kind::CHOICE);
        form.descriptor != 0 || texts.any(|item| self.tables.spelling(item, 0).ends_with("desc["))
    }

    /// Encodes tokens that no form takes as they stand, or says why that cannot be done.
    #[cold]
    pub(crate) fn encode_global(
        &self,
        tokens: &[Token],
        text: &str,
        address: u64,
        start: u128,
        descriptor: &mut dyn FnMut() -> Result<u8, ParseError>,
    ) -> Result<(&'a Form, u128), ParseError> {
        let encode = |tokens: &[Token]| self.encode(tokens, text, address, start);
        let explain = |tokens: &[Token]| self.explain(tokens, text, address, start);
        let Some(at) = self::address(tokens) else {
            return Err(explain(tokens));
        };
        let described = with_descriptor(tokens, at, DEFAULT_DESCRIPTOR);
        if encode(&described).is_some() {
            let tokens = with_descriptor(tokens, at, descriptor()?);
            return encode(&tokens).ok_or_else(|| explain(&tokens));
        }
        let older = older_spellings(tokens, at);
        // Only where the register is indeed a pair, which it is not beside a uniform base.

        let is_pair = |&(form, word): &(&Form, u128)| {
            let opens = |item: &Item| {
                item.kind == kind::CHOICE && self.tables.spelling(item, 0).ends_with('[')
            };
            let mut inside = self
                .tables
                .items(form.items)
                .skip_while(|item| !opens(item));
            let address = inside.find(|item| item.kind == kind::REGISTER);
            tokens[at + 1].class == Class::Register(File::General)
                && address.is_some_and(|item| self.tables.count(item, word) == 2)
        };
        older
            .iter()
            .filter_map(|tokens| encode(tokens))
            .find(is_pair)
            .ok_or_else(|| {
                let errors = older
                    .iter()
                    .map(Vec::as_slice)
                    .chain([&described[..], tokens])
                    .map(explain);
                errors
                    .max_by_key(|error| error.span.start)
                    .expect("there are at least two")
            })
    }
}
