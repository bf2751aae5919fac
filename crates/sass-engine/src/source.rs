//! Prints an instruction so that the text alone gives back its word.

use std::io::Write;

use crate::bits::{Run, positions};

use crate::decode::Decoded;
use crate::extras::Extras;
use crate::operand::{Names, NumberKind, OperandId};
use crate::print::{Buffer, Printed};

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
    /// Where it starts in `out`, and where its control code ends.
    start: usize,
    body: usize,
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
        let start = out.len();
        self.framing().write_prefix(decoded.word, out);
        self.finish_source(decoded, address, symbol, start, out);
    }

    /// Appends all after the control code, which was written from `start` on. Returns that text if
    /// the word has it wherever it stands.
    #[inline(never)]
    pub(crate) fn finish_source<'t>(
        &self,
        decoded: &Decoded,
        address: u64,
        symbol: Option<(OperandId, &str)>,
        start: usize,
        out: &'t mut Vec<u8>,
    ) -> Option<&'t [u8]> {
        let body = out.len();
        let mut line = Line {
            set: self,
            decoded,
            address,
            symbol,
            start,
            body,
            out,
        };
        let printed = line.write(0);
        if printed.inexact {
            line.settle(printed.omitted)?;
        }
        (symbol.is_none() && self.form(decoded).branch == 0).then_some(&out[body..])
    }
}

impl Line<'_, '_> {
    /// Writes the line after its control code, with the optional parts in `shown` even where the vendor leaves them out.
    /// Unless it is inexact, and so may need suffixes, it ends in ` ;`.
    #[inline(always)]
    fn write(&mut self, shown: u32) -> Printed {
        let (set, word) = (self.set, self.decoded.word);
        let reading = set.reading(self.decoded);
        let form = &set.tables.forms[reading.form as usize];
        let (replaced, name) = self.symbol.unzip();
        Buffer::append(
            self.out,
            name.unwrap_or_default(),
            #[inline(always)]
            |buffer| {
                let mut printed = set.print(form, word, self.address, replaced, shown, buffer);
                buffer.trim();
                if let Some(item) = set.descriptor(form) {
                    buffer.text(b" ?desc=");
                    buffer.text(
                        set.tables
                            .entry_text(set.tables.entry(item, item.field.get(word))),
                    );
                }
                if set.tables.misplaced(form, word).is_some() {
                    buffer.text(b" ?unaligned");
                }
                printed.inexact |=
                    reading.ambiguous >> printed.omitted & 1 != 0 || !form.hidden.matches(word);
                if !printed.inexact {
                    buffer.text(b" ;");
                }
                printed
            },
        )
    }

    /// Writes the line again, without its end.
    fn rewrite(&mut self, shown: u32) {
        self.out.truncate(self.body);
        if !self.write(shown).inexact {
            self.out.truncate(self.out.len() - b" ;".len());
        }
    }

    /// Ends an inexact line, with what it needs to assemble to its word. If nothing will do, it becomes `.inst`.
    #[cold]
    fn settle(&mut self, omitted: u32) -> Option<()> {
        let settled = self.make_exact(omitted);
        if settled.is_some() {
            self.out.extend_from_slice(b" ;");
        } else {
            self.out.truncate(self.start);
            self.set.framing().write_inst(self.decoded.word, self.out);
        }
        settled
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
                self.rewrite(shown);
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
