//! Registers and numbers that their field cannot hold.

use std::ops::Range;

use crate::description::Style;
use crate::encode::{Fault, field_range, origin};
use crate::float::{Format, Unfit};
use crate::operand::{Hex, ParseError, Register};
use crate::tables::{InstructionSet, Item, kind};
use crate::token::Token;

impl InstructionSet<'_> {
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
}

pub(super) fn explain_value(
    item: &Item,
    fault: Fault,
    token: &Token,
    text: &str,
    address: u64,
) -> ParseError {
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
                    .help(format!("the nearest that fits is {}", Hex(nearest)))
            } else {
                let what = if item.style() == Style::Branch {
                    "reaches"
                } else {
                    "holds"
                };
                error("is out of range").help(format!(
                    "this operand {what} {} to {}",
                    Hex(least),
                    Hex(greatest)
                ))
            }
        }
    }
}
