//! The compiled descriptions: flat arrays that are used in place, with nothing to build at start-up.

use bytemuck::{Pod, Zeroable};

use crate::bits::{Field, Pattern};
use crate::description::Style;
use crate::framing::Framing;
use crate::operand::{File, NumberKind, Register};

/// A stretch of one of the arrays.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub(crate) struct Slice {
    pub start: u32,
    pub length: u32,
}

impl Slice {
    #[inline]
    pub fn of<T>(self, array: &[T]) -> &[T] {
        &array[self.start as usize..][..self.length as usize]
    }
}

/// One architecture.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(crate) struct Architecture {
    /// The bits of the control code or the scheduling byte that change neither the form of any word nor the rest of its text.
    pub ignored: u128,
    pub dispatch: Field,
    pub guard: Field,
    /// The position of its [`Framing`] among all.
    pub framing: u32,
    pub padding: u32,
    /// Differs between architectures, also of different tables.
    pub identity: u64,
    /// In `ids`: where the candidates of each value of `dispatch` start, and where the last ones end.
    pub starts: Slice,
    /// In `ids`: pairs of a position in `readings` and the form there.
    pub candidates: Slice,
    pub readings: Slice,
    /// In `ids`: where the variants of each bucket of signatures start, and where the last ones end.
    pub buckets: Slice,
    pub variants: Slice,
    /// In `keys`, sorted.
    pub keywords: Slice,
}

/// There are `1 << BUCKET_BITS` buckets of signatures.
pub(crate) const BUCKET_BITS: u32 = 12;

/// A form, as the decoder of one architecture meets it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(crate) struct Reading {
    pub form: u32,
    /// Bit `n` is set if, with the optional parts in `n` left out, the text might parse as another word.
    pub ambiguous: u32,
}

/// A form with certain optional parts left out, as the parser meets it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(crate) struct Variant {
    pub signature: u64,
    pub form: u32,
    pub omitted: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(crate) struct Form {
    /// `fixed`, with the rules that allow just one pattern.
    pub required: Pattern,
    /// The first of the words that `never` rules and the invalid values of small choices exclude.
    pub excluded: Pattern,
    /// In `patterns`: the rest of those.
    pub forbidden: Slice,
    /// 1 if these three do not say all.
    pub is_intricate: u32,
    /// One more than the hidden descriptor's item; 0 for none.
    pub descriptor: u32,
    /// Includes the opcode.
    pub fixed: Pattern,
    /// The bits that print nothing, and their defaults.
    pub hidden: Pattern,
    /// In `ids`: all its items.
    pub items: Slice,
    pub steps: Slice,
    /// In `ids`: the choices that have many invalid values.
    pub partial: Slice,
    /// In `ids`: the registers that can be wider than one.
    pub wide: Slice,
    pub rules: Slice,

    /// In `text`.
    pub mnemonic: Slice,
    /// One more than the guard's file; 0 for none.
    pub guard: u32,
    /// One more than the branch target's item; 0 for none.
    pub branch: u32,
    /// The scoreboard fields that it takes notice of, as bits of the control code.
    pub scoreboards: u32,
    /// 1 if nvdisasm prints an empty line for it.
    pub unlisted: u32,
    /// In `text`: the words that a line must have in just this letter case, with spaces between.
    pub marks: Slice,

    /// In `ids`: its registers and its descriptor, each as its item times 256 and its [`OperandId`](crate::operand::OperandId).
    pub registers: Slice,
}

impl Form {
    #[inline]
    pub fn guard(&self) -> Option<File> {
        File::ALL.get(self.guard.wrapping_sub(1) as usize).copied()
    }
}

/// The values of [`Item::kind`]. Fixed text is a choice of one.
pub(crate) mod kind {
    pub const CHOICE: u8 = 0;
    pub const REGISTER: u8 = 1;
    pub const NUMBER: u8 = 2;
    pub const OPTIONAL: u8 = 3;
}

pub(crate) const READ: u8 = 1;
pub(crate) const WRITTEN: u8 = 2;
pub(crate) const NUMBER_KINDS: [NumberKind; 6] = [
    NumberKind::Integer,
    NumberKind::Float,
    NumberKind::Branch,
    NumberKind::Bank,
    NumberKind::ConstantOffset,
    NumberKind::AddressOffset,
];

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub(crate) struct Item {
    /// The bits of `field`, in place.
    pub mask: u128,
    pub field: Field,
    /// The bits that a register's count depends on.
    pub count_field: Field,
    pub kind: u8,
    /// A register's file, a number's style, or the number of items in an optional part.
    pub class: u8,
    /// A register's access, or a number's kind.
    pub role: u8,
    pub shift: u8,
    pub width: u32,
    pub bias: i32,
    /// The first of the `entries` of a choice or a register, or the pattern of an optional part.
    pub first: u32,
    /// A choice's `alternatives`, or a register's `counts`.
    pub list: Slice,
    /// The index of a register field's constant register.
    pub constant: u16,
    /// What a register's field is XORed with.
    pub inversion: u16,
    /// One more than the `.reuse` flag of a register; 0 for none.
    pub reuse: u16,
    /// 1 if a float prints every NaN as a quiet one.
    pub quiet: u8,
    /// 1 if a float's field can be written as a hexadecimal number.
    pub short_hex: u8,
}

impl Item {
    #[inline]
    pub fn file(&self) -> File {
        File::ALL[usize::from(self.class)]
    }

    #[inline]
    pub fn style(&self) -> Style {
        Style::ALL[usize::from(self.class)].0
    }

    /// The register that the item names in `word`.
    #[inline]
    pub fn register(&self, word: u128) -> Register {
        let index =
            ((self.field.get(word) as u16 ^ self.inversion) << self.shift) + self.bias as u16;
        Register {
            file: self.file(),
            index: if index == self.constant {
                Register::CONSTANT
            } else {
                index as u8
            },
        }
    }

    /// The number that the item holds in `word`; for a branch, the distance from its own address.
    #[inline]
    pub fn number(&self, word: u128) -> i64 {
        let mut value = self.field.get(word) as i64;
        if matches!(self.style(), Style::Signed | Style::Branch) {
            value = value << (64 - self.width) >> (64 - self.width);
        } else if self.style() == Style::Negative {
            value = value.wrapping_neg();
        }
        (value << self.shift).wrapping_add(self.bias.into())
    }
}

/// The text of one value of a field.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(crate) struct Entry {
    /// The text if it fits, and else where it starts in `text`.
    pub bytes: [u8; Entry::INLINE],
    pub length: u8,
    pub flags: u8,
}

/// One stretch of a form's text, as the printer meets it.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub(crate) struct Step {
    /// The first entry of a table, or else the item.
    pub first: u32,
    /// The bits that index a table, shifted down; or else the item's position in its form.
    pub mask: u16,
    /// The byte of the word in which those bits start, or the number of steps in an optional part.
    pub low: u8,
    /// The bit in that byte; from 8 on, one of [`step`].
    pub kind: u8,
}

/// The steps other than one or more items whose text is inline in one table.
pub(crate) mod step {
    pub const NUMBER: u8 = 8;
    pub const OPTIONAL: u8 = 9;
    /// A choice or a register with long text or scattered bits.
    pub const SPELLING: u8 = 10;
}

impl Entry {
    pub const INLINE: usize = 14;
    pub const INVALID: u8 = 1;
    /// The text stands for another value.
    pub const SECONDARY: u8 = 2;

    #[inline]
    pub fn is_inline(&self) -> bool {
        usize::from(self.length) <= Self::INLINE
    }
}

/// The tokens of one value of a choice.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(crate) struct Alternative {
    /// The value, in place.
    pub bits: u128,
    /// The first key, repeated here to spare most mismatches a look into `keys`.
    pub first_key: u64,
    pub keys: u32,
    pub length: u16,
    pub value: u16,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(crate) struct Rule {
    pub patterns: Slice,
    pub required: u32,
}

macro_rules! arrays {
    ($($name:ident: $element:ty),*) => {
        /// The compiled descriptions of any number of architectures.
        #[derive(Clone, Copy)]
        pub struct Tables<'a> {
            $(pub(crate) $name: &'a [$element],)*
            pub(crate) text: &'a str,
        }

        /// The same arrays while they grow.
        #[derive(Default)]
        pub(crate) struct Arrays {
            $(pub $name: Vec<$element>,)*
            pub text: String,
        }

        impl Arrays {
            pub fn tables(&self) -> Tables<'_> {
                Tables { $($name: &self.$name,)* text: &self.text }
            }
        }

        impl<'a> Tables<'a> {
            /// All lengths, then all arrays, each aligned to 16 bytes, and then the text.
            pub fn to_bytes(&self) -> Vec<u8> {
                let mut bytes = Vec::new();
                $(bytes.extend((size_of_val(self.$name) as u128).to_le_bytes());)*
                $(
                    bytes.extend(bytemuck::cast_slice::<_, u8>(self.$name));
                    bytes.resize(bytes.len().next_multiple_of(16), 0);
                )*
                bytes.extend(self.text.as_bytes());
                bytes
            }

            /// Views what [`Tables::to_bytes`] wrote. The bytes must be aligned to 16.
            pub fn from_bytes(bytes: &'a [u8]) -> Self {
                let (lengths, mut rest) = bytes.split_at(16 * [$(stringify!($name)),*].len());
                let mut lengths = bytemuck::cast_slice::<_, u128>(lengths).iter();
                let mut next = || {
                    let length = lengths.next().map_or(0, |&length| length as usize);
                    let array = &rest[..length];
                    rest = &rest[length.next_multiple_of(16)..];
                    array
                };
                Self {
                    $($name: bytemuck::cast_slice(next()),)*
                    text: str::from_utf8(rest).expect("descriptions are text"),
                }
            }
        }
    };
}

arrays! {
    architectures: Architecture, readings: Reading, variants: Variant, forms: Form, items: Item, steps: Step, ids: u32, entries: Entry,
    alternatives: Alternative, keys: u64, rules: Rule, patterns: Pattern, counts: u8
}

/// The instructions of one architecture.
#[derive(Clone, Copy)]
pub struct InstructionSet<'a> {
    pub(crate) tables: &'a Tables<'a>,
    pub(crate) architecture: &'a Architecture,
}

impl InstructionSet<'_> {
    /// How its words lie in code.
    #[inline]
    pub fn framing(&self) -> Framing {
        Framing::ALL[self.architecture.framing as usize].0
    }
}

impl<'a> Tables<'a> {
    /// The architecture that was compiled `index`th.
    #[inline]
    pub fn set(&'a self, index: usize) -> InstructionSet<'a> {
        InstructionSet {
            tables: self,
            architecture: &self.architectures[index],
        }
    }

    #[inline]
    pub(crate) fn items(&self, ids: Slice) -> impl Iterator<Item = &'a Item> + Clone + use<'a> {
        let items = self.items;
        ids.of(self.ids).iter().map(move |&id| &items[id as usize])
    }

    /// The text of one value of a choice or a register.
    #[inline]
    pub(crate) fn entry(&self, item: &Item, value: u64) -> &'a Entry {
        &self.entries[item.first as usize + value as usize]
    }

    #[inline]
    pub(crate) fn str(&self, text: Slice) -> &'a str {
        &self.text[text.start as usize..][..text.length as usize]
    }

    pub(crate) fn spelling(&self, item: &Item, value: u64) -> &'a str {
        std::str::from_utf8(self.entry_text(self.entry(item, value)))
            .expect("descriptions are text")
    }

    pub(crate) fn entry_text(&self, entry: &'a Entry) -> &'a [u8] {
        let text = if entry.is_inline() {
            &entry.bytes
        } else {
            &self.text.as_bytes()[bytemuck::pod_read_unaligned::<u32>(&entry.bytes[..4]) as usize..]
        };
        &text[..entry.length.into()]
    }

    /// How many registers the operand covers in `word`.
    #[inline]
    pub(crate) fn count(&self, item: &Item, word: u128) -> u8 {
        self.counts[item.list.start as usize + item.count_field.get(word) as usize]
    }

    /// Whether `word` is one of the form's words, leaving aside earlier forms.
    #[inline(always)]
    pub(crate) fn takes(&self, form: &Form, word: u128) -> bool {
        form.required.matches(word) & !form.excluded.matches(word)
            && (form.forbidden.length | form.is_intricate == 0
                || self.passes_intricacies(form, word))
    }

    fn passes_intricacies(&self, form: &Form, word: u128) -> bool {
        let is_valid =
            |item: &Item| self.entry(item, item.field.get(word)).flags & Entry::INVALID == 0;
        let mut forbidden = form.forbidden.of(self.patterns).iter();
        !forbidden.any(|pattern| pattern.matches(word))
            && (form.is_intricate == 0
                || self.items(form.partial).all(is_valid) && self.broken_rule(form, word).is_none())
    }

    /// The first rule of the form that `word` breaks.
    #[inline]
    pub(crate) fn broken_rule(&self, form: &Form, word: u128) -> Option<&'a Rule> {
        form.rules.of(self.rules).iter().find(|rule| {
            rule.patterns
                .of(self.patterns)
                .iter()
                .any(|pattern| pattern.matches(word))
                != (rule.required != 0)
        })
    }

    /// The first operand that is misaligned or runs past the end of its file.
    #[inline]
    pub(crate) fn misplaced(&self, form: &Form, word: u128) -> Option<&'a Item> {
        if form.wide.length == 0 {
            return None;
        }
        self.items(form.wide)
            .find(|item| self.is_misplaced(item, word))
    }

    #[inline(always)]
    pub(crate) fn is_misplaced(&self, item: &Item, word: u128) -> bool {
        let (register, count) = (item.register(word), self.count(item, word));
        let past_end = u16::from(register.index) + u16::from(count) > item.constant;
        !register.is_constant()
            & ((register.index & (Register::alignment(count) - 1) != 0) | past_end)
    }
}
