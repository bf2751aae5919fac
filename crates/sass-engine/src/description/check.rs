//! What a description must satisfy before it is compiled.

use super::{Description, Form, Item, Layout, Style};

use crate::token::plain_tokens;

/// An instruction's omitted operands are a number below 32.
const MOST_OPTIONALS: usize = 5;
const MOST_DISPATCH_BITS: u32 = 16;
/// With a control code, a guard and suffixes, a line stays within the printer's 255 bytes.
const LONGEST_TEXT: usize = 200;

impl Description {
    /// Checks that no fields overlap and that each form has words of its own.
    pub fn check(&self) -> Result<(), String> {
        if self.layout.dispatch.width() > MOST_DISPATCH_BITS {
            return Err(format!("more than {MOST_DISPATCH_BITS} dispatch bits"));
        }
        for (opcode, forms) in &self.opcodes {
            for (index, form) in forms.iter().enumerate() {
                let place = |fault| {
                    format!(
                        "opcode {opcode:#x}, form {} ({}): {fault}",
                        index + 1,
                        form.mnemonic()
                    )
                };
                form.check(&self.layout).map_err(place)?;
                if !form.alias
                    && forms[..index]
                        .iter()
                        .any(|earlier| earlier.takes_all_of(form))
                {
                    return Err(place("an earlier form takes all its words".into()));
                }
            }
        }
        self.check_mnemonics_apart()
    }

    /// With no opcode field to keep them apart, the forms of two mnemonics must not share words.
    fn check_mnemonics_apart(&self) -> Result<(), String> {
        if self.layout.opcode.width() != 0 {
            return Ok(());
        }
        let plain: Vec<(u64, &Form)> = self
            .opcodes
            .iter()
            .flat_map(|(&opcode, forms)| forms.iter().map(move |form| (opcode, form)))
            .filter(|(_, form)| !form.alias)
            .collect();
        for (index, &(opcode, form)) in plain.iter().enumerate() {
            for &(_, other) in plain[..index].iter().filter(|(other, _)| *other != opcode) {
                if let Some(word) = form.shared_word(other) {
                    return Err(format!(
                        "{word:#x} is both {} and {}",
                        form.mnemonic(),
                        other.mnemonic()
                    ));
                }
            }
        }
        Ok(())
    }
}

impl Form {
    /// The lowest word with the fixed bits of both forms, if both take it.
    fn shared_word(&self, other: &Self) -> Option<u128> {
        let word = self.fixed.force(other.fixed.value);
        let takes = |form: &Self| {
            let is_gap = |item: &Item| matches!(item, Item::Choice(choice) if choice.spellings[choice.field.get(word) as usize].is_none());
            form.fixed.matches(word)
                && !form.items.iter().any(is_gap)
                && form.rules.iter().all(|rule| {
                    rule.required == rule.patterns.iter().any(|pattern| pattern.matches(word))
                })
        };
        (takes(other) && takes(self)).then_some(word)
    }

    /// Checks one form by itself.
    pub fn check(&self, layout: &Layout) -> Result<(), String> {
        if self.mnemonic().is_empty() {
            return Err("it does not start with a mnemonic".into());
        }
        let framing = layout.framing;
        let mut masks = vec![
            layout.opcode.mask(),
            framing.prefix_bits(),
            !framing.used_bits(),
            self.fixed.mask,
        ];
        masks.extend(self.guard.map(|_| layout.guard.mask()));
        masks.extend(self.descriptor.map(|field| field.mask()));
        // One field may print twice, as the bars of `|R0|` do.
        let mut fields: Vec<u128> = self.items.iter().map(Item::mask).collect();
        fields.sort_unstable();
        fields.dedup();
        let mut taken = 0;
        for mask in masks.into_iter().chain(fields) {
            if taken & mask != 0 {
                return Err(format!(
                    "two fields hold bit {}",
                    (taken & mask).trailing_zeros()
                ));
            }
            taken |= mask;
        }
        if self.items.iter().map(longest_text).sum::<usize>() > LONGEST_TEXT {
            return Err(format!("its text can be longer than {LONGEST_TEXT} bytes"));
        }
        if self.default & taken != 0 {
            return Err("a default is given for a bit that is not hidden".into());
        }
        if self
            .items
            .iter()
            .filter(|item| matches!(item, Item::Optional { .. }))
            .count()
            > MOST_OPTIONALS
        {
            return Err(format!("more than {MOST_OPTIONALS} parts are optional"));
        }
        self.items
            .iter()
            .enumerate()
            .try_for_each(|(index, item)| check_item(item, &self.items[index + 1..]))
    }

    /// Whether no word is left for `later` if this form stands before it.
    pub fn takes_all_of(&self, later: &Form) -> bool {
        let has_gaps =
            |item: &Item| matches!(item, Item::Choice(choice) if choice.spellings.contains(&None));
        !self.alias
            && self.rules.is_empty()
            && !self.items.iter().any(has_gaps)
            && self.fixed.mask & !later.fixed.mask == 0
            && self.fixed.matches(later.fixed.value)
    }
}

fn longest_text(item: &Item) -> usize {
    match item {
        Item::Text(text) => text.len(),
        Item::Choice(choice) => choice
            .spellings
            .iter()
            .flatten()
            .map(|spelling| spelling.text.len())
            .max()
            .unwrap_or(0),
        Item::Register(_) => "UR255".len(),
        Item::Number(number) => match number.style {
            Style::Float(_) => "-1.00000000000000000000e+100".len(),
            Style::Branch => "-0x".len() + 16,
            // A bias can add a digit.
            _ => {
                "-0x".len()
                    + (number.field.width() as usize + usize::from(number.shift))
                        .div_ceil(4)
                        .max(if number.bias == 0 { 0 } else { 16 })
            }
        },
        Item::Optional { .. } => 0,
    }
}

fn check_item(item: &Item, following: &[Item]) -> Result<(), String> {
    let fault = match item {
        Item::Text(text) => {
            return plain_tokens(text)
                .map(drop)
                .map_err(|error| format!("`{text}`: {error}"));
        }
        Item::Choice(choice) if choice.spellings.len() as u128 != 1 << choice.field.width() => {
            "a choice lacks a spelling for each value"
        }
        Item::Choice(choice) => {
            let is_plain = |text: &str| {
                plain_tokens(text)
                    .is_ok_and(|tokens| tokens.iter().all(|token| token.shape().is_none()))
            };
            if choice
                .spellings
                .iter()
                .flatten()
                .all(|spelling| is_plain(&spelling.text))
            {
                return Ok(());
            }
            "a choice holds a register, a number or an address"
        }
        Item::Register(register)
            if register.count.values.len() as u128 != 1 << register.count.field.width() =>
        {
            "a register lacks a count for each value"
        }
        Item::Register(register) if register.field.width() + u32::from(register.shift) > 8 => {
            "a register's index does not fit in 8 bits"
        }
        Item::Number(number) if number.field.width() + u32::from(number.shift) > 64 => {
            "a number is wider than 64 bits"
        }
        Item::Number(number) if matches!(number.style, Style::Float(format) if format.width() != number.field.width() + u32::from(number.shift)) => {
            "a float's field is wider than its format"
        }
        Item::Optional { length, omitted } => match following.get(..*length) {
            Some(inner)
                if inner.iter().all(|item| {
                    !matches!(item, Item::Optional { .. }) && item.mask() & !omitted.mask == 0
                }) =>
            {
                return Ok(());
            }
            _ => "an optional part is nested, or its absence does not settle all its fields",
        },
        _ => return Ok(()),
    };
    Err(fault.into())
}
