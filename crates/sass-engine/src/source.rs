//! Prints an instruction so that the text alone gives back its word.

use std::io::Write;

use crate::bits::{Run, positions};
use crate::control::Control;
use crate::decode::Decoded;
use crate::operand::{Names, NumberKind, OperandId};
use crate::print::Printed;
use crate::schedule::Schedule;
use crate::statement::Extras;
use crate::tables::{InstructionSet, kind};

/// Differing bits this close share one suffix.
const NEAR: u8 = 8;

/// Gives every expression the same value.
struct Always(i64);

impl Names for Always {
    fn value(&mut self, _: &str) -> Result<i64, String> {
        Ok(self.0)
    }
}

/// One statement while it is being written.
struct Line<'a, 't> {
    set: &'t InstructionSet<'a>,
    decoded: &'t Decoded,
    address: u64,
    symbol: Option<(OperandId, &'t str)>,
    start: usize,
    out: &'t mut Vec<u8>,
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
        let mut line = Line {
            set: self,
            decoded,
            address,
            symbol,
            start: out.len(),
            out,
        };
        let printed = line.write(0);
        let in_doubt = printed.inexact
            || self.reading(decoded).ambiguous >> printed.omitted & 1 != 0
            || !self.form(decoded).hidden.matches(decoded.word);
        if in_doubt && line.make_exact(printed.omitted).is_none() {
            line.out.truncate(line.start);
            self.framing().write_inst(decoded.word, out);
            return;
        }
        out.extend_from_slice(b" ;");
    }
}

impl Line<'_, '_> {
    /// Writes the line afresh, with the optional parts in `shown` even where the vendor leaves them out.
    #[inline]
    fn write(&mut self, shown: u32) -> Printed {
        let (set, out, word) = (self.set, &mut *self.out, self.decoded.word);
        let form = set.form(self.decoded);
        out.truncate(self.start);
        if set.framing().has_control_codes() {
            out.extend_from_slice(&Control::of(word).text());
            out.push(b' ');
        } else if let Some(schedule) = Schedule::of(word) {
            out.extend_from_slice(&schedule.text());
            out.push(b' ');
        }
        let printed = set.write_text(self.decoded, self.address, self.symbol, shown, out);
        // The last space of `+INF `.
        if out.ends_with(b" ") {
            out.pop();
        }
        if let Some(item) = set.descriptor(form) {
            out.extend_from_slice(b" ?desc=");
            out.extend_from_slice(set.tables.spelling(item, item.field.get(word)).as_bytes());
        }
        if set.tables.misplaced(form, word).is_some() {
            out.extend_from_slice(b" ?unaligned");
        }
        printed
    }

    /// What the line as it stands assembles to.
    fn parse(&self) -> Option<Decoded> {
        let replaced = self.symbol.and_then(|(id, _)| {
            self.set
                .numbers(self.decoded)
                .find(|number| number.id == id)
        });
        let value = replaced.map_or(0, |number| match number.kind {
            NumberKind::Branch => number.value.wrapping_add_unsigned(self.address),
            _ => number.value,
        });
        // Until its suffixes are complete the line may be another form, whose alignment is beside the point.
        let text = std::str::from_utf8(&self.out[self.start..]).ok()?;
        let extras = Extras {
            unaligned: true,
            ..Extras::default()
        };
        Some(
            self.set
                .parse_with(extras, text, self.address, &mut Always(value))
                .ok()?
                .decoded,
        )
    }

    /// Changes the line until it assembles to its word.
    #[cold]
    fn make_exact(&mut self, omitted: u32) -> Option<()> {
        let (word, hidden) = (self.decoded.word, self.set.form(self.decoded).hidden.mask);
        let is_near = |parsed: &Decoded| (parsed.word ^ word) & !hidden == 0;
        let mut parsed = self.parse();
        // `IADD3 R0, PT, P1` says more plainly than a suffix which operand is missing.
        if omitted != 0 && !parsed.as_ref().is_some_and(is_near) {
            for shown in positions(omitted.into())
                .map(|position| 1 << position)
                .chain([omitted, 0])
            {
                self.write(shown);
                parsed = self.parse();
                if parsed.as_ref().is_some_and(is_near) {
                    break;
                }
            }
        }
        let parsed = parsed?;
        if parsed.word != word {
            self.write_suffixes(parsed.word ^ word, hidden).ok()?;
            self.parse().filter(|parsed| parsed.word == word)?;
        }
        Some(())
    }

    fn write_suffixes(&mut self, mut wrong: u128, hidden: u128) -> std::io::Result<()> {
        // The payload of a NaN reads best as the whole float.
        let items = self.set.tables.items(self.set.form(self.decoded).items);
        let floats =
            items.filter(|item| item.kind == kind::NUMBER && item.role == NumberKind::Float as u8);
        wrong |= floats
            .map(|item| item.mask)
            .filter(|mask| mask & wrong != 0)
            .fold(0, |all, mask| all | mask);
        while let Some(low) = positions(wrong).next() {
            let mut run = Run { low, width: 1 };
            for bit in positions(wrong).skip(1).take_while(|bit| bit - low < 64) {
                // A suffix that spanned an operand would stand in the way of editing it.
                let longer = Run {
                    low,
                    width: bit - low + 1,
                };
                if longer.width - run.width > NEAR || longer.mask() & !(wrong | hidden) != 0 {
                    break;
                }
                run = longer;
            }
            write!(self.out, " ?bits[{run}]={:#x}", run.get(self.decoded.word))?;
            wrong &= !run.mask();
        }
        Ok(())
    }
}
