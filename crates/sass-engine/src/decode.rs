//! Finds the form of a word, and reads its operands.

use crate::bits::Pattern;
use crate::control;
use crate::description::Style;
use crate::encode::{number_bits, register_bits};
use crate::operand::{Guard, Number, OperandId, Register, RegisterUse};
use crate::tables::{Form, InstructionSet, Item, NUMBER_KINDS, READ, WRITTEN, kind};
use crate::token::{Notation, Token, key};

/// The index of `PT` in a guard, and the bit above it that negates.
const ALWAYS: u64 = 7;
const NEGATED: u64 = 8;

#[inline]
pub(crate) fn guard_bits(guard: Option<Guard>) -> u64 {
    guard.map_or(ALWAYS, |guard| {
        u64::from(guard.register.index) & ALWAYS | if guard.negated { NEGATED } else { 0 }
    })
}

/// A word that belongs to a form. It means something only to the set that decoded it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Decoded {
    /// The word.
    pub word: u128,
    /// The position of its form among all the forms of the set, in the order of the description.
    pub reading: u32,
}

impl<'a> InstructionSet<'a> {
    /// The first form that the word matches.
    #[inline]
    pub fn decode(&self, word: u128) -> Option<Decoded> {
        self.decoder()(word)
    }

    /// [`Self::decode`] for many words: it finds its tables only once.
    #[inline(always)]
    pub fn decoder(&self) -> impl Fn(u128) -> Option<Decoded> + Copy + use<'a> {
        let (tables, architecture) = (self.tables, self.architecture);
        let (starts, candidates) = (
            architecture.starts.of(tables.ids),
            architecture.candidates.of(tables.ids).as_chunks().0,
        );
        let forms = tables.forms;
        #[inline(always)]
        move |word| {
            let starts = &starts[architecture.dispatch.get(word) as usize..];
            for &[reading, form] in &candidates[starts[0] as usize..starts[1] as usize] {
                if tables.takes(&forms[form as usize], word) {
                    return Some(Decoded { word, reading });
                }
            }
            None
        }
    }

    #[inline]
    pub(crate) fn reading(&self, decoded: &Decoded) -> &'a crate::tables::Reading {
        &self.tables.readings[(self.architecture.readings.start + decoded.reading) as usize]
    }

    #[inline]
    pub(crate) fn form(&self, decoded: &Decoded) -> &'a Form {
        &self.tables.forms[self.reading(decoded).form as usize]
    }

    #[inline]
    pub(crate) fn descriptor(&self, form: &Form) -> Option<&'a Item> {
        self.tables
            .items
            .get(form.descriptor.wrapping_sub(1) as usize)
    }

    pub(crate) fn forms(&self) -> impl Iterator<Item = &'a Form> + use<'a> {
        let forms = self.tables.forms;
        self.architecture
            .readings
            .of(self.tables.readings)
            .iter()
            .map(move |reading| &forms[reading.form as usize])
    }

    /// Every mnemonic, once for each of its forms.
    pub fn mnemonics(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let tables = self.tables;
        self.forms().map(move |form| tables.str(form.mnemonic))
    }

    /// For each form, the bits that all its words share, and the defaults of those that print nothing.
    pub fn patterns(&self) -> impl Iterator<Item = (Pattern, Pattern)> + use<'a> {
        self.forms().map(|form| (form.fixed, form.hidden))
    }

    /// The text before the first modifier.
    #[inline]
    pub fn mnemonic(&self, decoded: &Decoded) -> &'a str {
        self.tables.str(self.form(decoded).mnemonic)
    }

    /// The modifiers of the mnemonic, without their dots.
    pub fn modifiers(&self, decoded: &Decoded) -> impl Iterator<Item = &'a str> + use<'a> {
        let (tables, word) = (self.tables, decoded.word);
        let mut ended = false;
        let choices = tables
            .items(self.form(decoded).items)
            .take_while(|item| item.kind == kind::CHOICE);
        let head = choices.map_while(move |item| {
            let text = tables.spelling(item, item.field.get(word));
            let head = (!ended).then(|| text.split(' ').next().unwrap_or_default());
            ended |= text.contains(' ');
            head
        });
        head.flat_map(|text| text.split('.').skip(1))
    }

    /// Whether the text has a keyword, or a modifier with its dot, anywhere.
    #[inline]
    pub fn has_word(&self, decoded: &Decoded, word: &str) -> bool {
        let (tables, key) = (self.tables, key(word));
        let mut omitted = 0;
        tables.items(self.form(decoded).items).any(|item| {
            if omitted > 0 {
                omitted -= 1;
                return false;
            }
            if item.kind == kind::OPTIONAL
                && tables.patterns[item.first as usize].matches(decoded.word)
            {
                omitted = item.class;
            }
            if item.kind != kind::CHOICE {
                return false;
            }
            let value = item.field.get(decoded.word);
            let chosen = item
                .list
                .of(tables.alternatives)
                .iter()
                .find(|alternative| u64::from(alternative.value) == value);
            chosen.is_some_and(|chosen| {
                tables.keys[chosen.keys as usize..][..chosen.length.into()].contains(&key)
            })
        })
    }

    /// The guard, unless the instruction always runs.
    #[inline]
    pub fn guard(&self, decoded: &Decoded) -> Option<Guard> {
        self.guard_in(self.form(decoded), decoded.word)
    }

    #[inline(always)]
    pub(crate) fn guard_in(&self, form: &Form, word: u128) -> Option<Guard> {
        let value = Some(self.architecture.guard.get(word)).filter(|&value| value != ALWAYS)?;
        let file = form.guard()?;
        let index = if value & ALWAYS == ALWAYS {
            Register::CONSTANT
        } else {
            (value & ALWAYS) as u8
        };
        Some(Guard {
            register: Register { file, index },
            negated: value & NEGATED != 0,
        })
    }

    /// The instruction under another guard, if it can have that one.
    pub fn with_guard(&self, decoded: &Decoded, guard: Option<Guard>) -> Option<Decoded> {
        let file = self.form(decoded).guard()?;
        let fits = |guard: Guard| {
            guard.register.file == file
                && (u64::from(guard.register.index) < ALWAYS || guard.register.is_constant())
        };
        guard.is_none_or(fits).then(|| Decoded {
            word: self.architecture.guard.set(decoded.word, guard_bits(guard)),
            ..*decoded
        })
    }

    /// The items of the form and then its hidden descriptor, each with its id.
    #[inline]
    pub(crate) fn operands(
        &self,
        form: &Form,
    ) -> impl Iterator<Item = (OperandId, &'a Item)> + use<'a> {
        (0..)
            .map(OperandId)
            .zip(self.tables.items(form.items).chain(self.descriptor(form)))
    }

    /// The registers that the operands read and write, but for constant ones and the guard.
    #[inline]
    pub fn registers(&self, decoded: &Decoded) -> impl Iterator<Item = RegisterUse> + use<'a> {
        self.registers_with::<0>(decoded)
    }

    /// Those of them that are written.
    #[inline]
    pub fn results(&self, decoded: &Decoded) -> impl Iterator<Item = RegisterUse> + use<'a> {
        self.registers_with::<WRITTEN>(decoded)
    }

    #[inline(always)]
    fn registers_with<const ROLE: u8>(
        &self,
        decoded: &Decoded,
    ) -> impl Iterator<Item = RegisterUse> + use<'a, ROLE> {
        let (tables, word) = (self.tables, decoded.word);
        let mut entries = self.form(decoded).registers.of(tables.ids).iter();
        // Every analysis asks for these, and a chain of adapters took three times as long.
        std::iter::from_fn(
            #[inline(always)]
            move || loop {
                let entry = *entries.next()?;
                let item = &tables.items[entry as usize >> 8];
                if item.role & ROLE != ROLE {
                    continue;
                }
                let register = item.register(word);
                if !register.is_constant()
                    && let count @ 1.. = tables.count(item, word)
                {
                    return Some(RegisterUse {
                        register,
                        count,
                        read: item.role & READ != 0,
                        written: item.role & WRITTEN != 0,
                        operand: OperandId(entry as u8),
                        position: item.mask.trailing_zeros() as u8,
                        reuse_slot: item.reuse.checked_sub(1).map(|slot| slot as u8),
                    });
                }
            },
        )
    }

    /// The bits that choose among its modifiers and keywords.
    pub fn spelling_bits(&self, decoded: &Decoded) -> u128 {
        let items = self.tables.items(self.form(decoded).items);
        let choices = items.filter(|item| item.kind == kind::CHOICE);
        choices.fold(0, |mask, item| mask | item.mask) & !control::REUSE.mask()
    }

    /// The numbers among the operands, also those that the text leaves out for being zero.
    #[inline]
    pub fn numbers(&self, decoded: &Decoded) -> impl Iterator<Item = Number> + use<'a> {
        let word = decoded.word;
        let numbers = self
            .operands(self.form(decoded))
            .filter(|(_, item)| item.kind == kind::NUMBER);
        numbers.map(move |(id, item)| Number {
            id,
            value: item.number(word),
            kind: NUMBER_KINDS[usize::from(item.role)],
        })
    }

    /// The distance from the instruction to its branch target.
    #[inline]
    pub fn branch_distance(&self, decoded: &Decoded) -> Option<i64> {
        let item = self
            .tables
            .items
            .get(self.form(decoded).branch.wrapping_sub(1) as usize)?;
        Some(item.number(decoded.word))
    }

    #[inline]
    fn operand(&self, decoded: &Decoded, id: OperandId, kind: u8) -> Option<&'a Item> {
        let form = self.form(decoded);
        let item = match form.items.of(self.tables.ids).get(usize::from(id.0)) {
            Some(&item) => &self.tables.items[item as usize],
            None => self
                .descriptor(form)
                .filter(|_| u32::from(id.0) == form.items.length)?,
        };
        (item.kind == kind).then_some(item)
    }

    /// The value of one of its numbers.
    #[inline]
    pub fn number(&self, decoded: &Decoded, id: OperandId) -> Option<i64> {
        Some(
            self.operand(decoded, id, kind::NUMBER)?
                .number(decoded.word),
        )
    }

    /// The instruction with another value for one of its numbers, if that fits.
    pub fn with_number(&self, decoded: &Decoded, id: OperandId, value: i64) -> Option<Decoded> {
        let item = self.operand(decoded, id, kind::NUMBER)?;
        let unsigned = item.width + u32::from(item.shift) == 64 && item.style() == Style::Unsigned;
        let value = if unsigned {
            i128::from(value as u64)
        } else {
            value.into()
        };
        let whole = Item {
            short_hex: 0,
            ..*item
        };
        let bits = number_bits(&whole, &Token::integer(value, Notation::Hex, 0..0), "", 0).ok()?;
        self.decode(item.field.set(decoded.word, bits))
    }

    /// The instruction with another index for one of its registers, if that fits and is aligned.
    pub fn with_register(&self, decoded: &Decoded, id: OperandId, index: u8) -> Option<Decoded> {
        self.with_registers(decoded, &[(id, index)])
    }

    /// The same for several registers at once.
    pub fn with_registers(
        &self,
        decoded: &Decoded,
        changes: &[(OperandId, u8)],
    ) -> Option<Decoded> {
        let mut word = decoded.word;
        for &(id, index) in changes {
            let item = self.operand(decoded, id, kind::REGISTER)?;
            word = item.field.set(word, register_bits(item, index).ok()?);
            if self.tables.is_misplaced(item, word) {
                return None;
            }
        }
        self.decode(word)
    }

    /// Whether an operand is misaligned or runs past the end of its file.
    pub fn is_misplaced(&self, decoded: &Decoded) -> bool {
        self.tables
            .misplaced(self.form(decoded), decoded.word)
            .is_some()
    }

    /// The scoreboard fields of the control code that the instruction takes notice of.
    #[inline]
    pub fn scoreboards(&self, decoded: &Decoded) -> u128 {
        control::CODE.place(self.form(decoded).scoreboards.into())
    }

    /// The `.reuse` flags that the instruction's operands can have.
    pub fn reusable(&self, decoded: &Decoded) -> u8 {
        control::REUSE.get(!self.form(decoded).hidden.mask & self.framing().used_bits()) as u8
    }
}
