//! Prints an instruction so that the text alone gives back its word.

use std::io::Write;

use crate::bits::{Run, positions};
use crate::control::Control;
use crate::decode::Decoded;
use crate::operand::{Names, NumberKind, OperandId};
use crate::tables::InstructionSet;

/// Differing bits this close share one suffix.
const NEAR: u8 = 8;

/// Gives every expression the same value.
struct Always(i64);

impl Names for Always {
    fn value(&mut self, _: &str) -> Result<i64, String> {
        Ok(self.0)
    }
}

impl InstructionSet<'_> {
    /// Appends a statement that parses to the same word: the control code, the vendor's text with
    /// `symbol` in place of one integer, suffixes for what that text hides, and ` ;`.
    #[inline]
    pub fn write_source(
        &self,
        decoded: &Decoded,
        address: u64,
        symbol: Option<(OperandId, &str)>,
        out: &mut Vec<u8>,
    ) {
        let (form, word, start) = (self.form(decoded), decoded.word, out.len());
        out.extend_from_slice(&Control::of(word).text());
        out.push(b' ');
        let printed = self.write_text(decoded, address, symbol, out);
        // The last space of `+INF `.
        if out.ends_with(b" ") {
            out.pop();
        }
        if let Some(item) = self.descriptor(form) {
            out.extend_from_slice(b" ?desc=");
            out.extend_from_slice(self.tables.spelling(item, item.field.get(word)).as_bytes());
        }
        if self.tables.misplaced(form, word).is_some() {
            out.extend_from_slice(b" ?unaligned");
        }
        let in_doubt = printed.inexact
            || self.reading(decoded).ambiguous >> printed.omitted & 1 != 0
            || !form.hidden.matches(word);
        if in_doubt
            && self
                .spell_hidden_bits(decoded, address, symbol.map(|(id, _)| id), start, out)
                .is_none()
        {
            out.truncate(start);
            write!(out, ".inst {word:#034x}").expect("a vector takes any write");
            return;
        }
        out.extend_from_slice(b" ;");
    }

    /// Parses the statement at `start` and adds suffixes for the bits that come out wrong.
    #[cold]
    fn spell_hidden_bits(
        &self,
        decoded: &Decoded,
        address: u64,
        symbol: Option<OperandId>,
        start: usize,
        out: &mut Vec<u8>,
    ) -> Option<()> {
        let value = self
            .numbers(decoded)
            .find(|number| Some(number.id) == symbol)
            .map_or(0, |number| match number.kind {
                NumberKind::Branch => number.value.wrapping_add_unsigned(address),
                _ => number.value,
            });
        let parse = |out: &[u8]| {
            self.parse(
                std::str::from_utf8(&out[start..]).ok()?,
                address,
                &mut Always(value),
            )
            .ok()
        };
        let plain = parse(out)?.decoded;
        let mut wrong = plain.word ^ decoded.word;
        if wrong == 0 {
            return Some(());
        }
        let hidden = self.form(&plain).hidden.mask;
        while let Some(low) = positions(wrong).next() {
            let mut run = Run { low, width: 1 };
            for bit in positions(wrong).skip(1).take_while(|bit| bit - low < 64) {
                // A suffix that spanned an operand would stand in the way of editing it.
                let longer = Run {
                    low,
                    width: bit - low + 1,
                };
                let gap = longer.mask() & !wrong;
                let is_hidden = hidden >> low & 1 != 0;
                if longer.width - run.width > NEAR
                    || (is_hidden && gap & !hidden != 0)
                    || longer.mask() & crate::control::CODE.mask() != 0
                {
                    break;
                }
                run = longer;
            }
            write!(out, " ?bits[{run}]={:#x}", run.get(decoded.word)).ok()?;
            wrong &= !run.mask();
        }
        (parse(out)?.decoded.word == decoded.word).then_some(())
    }
}
