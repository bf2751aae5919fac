//! The compiled descriptions. `build.rs` writes them.

use gpuasm_amdgpu_description::encodings::Pattern;
use gpuasm_amdgpu_description::{
    Accepts, Field, Kind, Modifier, Number, Operand, Role, Style, hash_name,
};

include!(concat!(env!("OUT_DIR"), "/tables.rs"));

macro_rules! records {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name))
            .as_chunks()
            .0
    };
}

/// For each generation and each value of a word's top nine bits: a mask of layouts.
static PREFIXES: &[[u8; 16]] = records!("prefixes.bin");
/// For each layout and opcode: its first form.
static OPCODES: &[[u8; 4]] = records!("opcodes.bin");
/// For each form: its instruction sets, its signature and opcode, and its name.
static FORMS: &[[u8; 12]] = records!("forms.bin");
/// A hash table of mnemonics: a name, its first choice, and the number of its choices.
static SLOTS: &[[u8; 12]] = records!("slots.bin");
/// The forms of each mnemonic: instruction sets, and a form with its suffix.
static CHOICES: &[[u8; 8]] = records!("choices.bin");
/// Lists of indices into `OPERANDS` and `MODIFIERS`.
static ITEMS: &[[u8; 2]] = records!("items.bin");
static NAMES: &str = include_str!(concat!(env!("OUT_DIR"), "/names.txt"));

#[inline]
fn word(record: &[u8], index: usize) -> u32 {
    u32::from_le_bytes(record.as_chunks().0[index])
}

#[inline]
fn name(reference: u32) -> &'static str {
    &NAMES[reference as usize >> 8..][..reference as usize & 0xff]
}

/// What the forms of one encoding share.
pub struct Layout {
    pub name: &'static str,
    pub size: u8,
    pub fixed: Pattern,
    pub opcode: Field,
    first_opcode: usize,
    /// For the first half of a pair: the layout of the second.
    pub partner: Option<usize>,
}

impl Layout {
    /// The layouts that a word of `generation` has the fixed bits of, the likeliest first.
    #[inline]
    pub fn matching(generation: u8, bits: u128) -> impl Iterator<Item = &'static Self> {
        let prefix = usize::from(generation - 6) << 9 | (bits as u32 >> 23) as usize;
        let mut mask = u128::from_le_bytes(PREFIXES[prefix]);
        let layouts = std::iter::from_fn(move || {
            let layout = LAYOUTS.get(mask.trailing_zeros() as usize)?;
            mask &= mask - 1;
            Some(layout)
        });
        layouts.filter(move |layout| layout.fixed.matches(bits))
    }

    /// The forms of the instruction set `set` that have the opcode in `bits`, the most special first.
    #[inline]
    pub fn forms(&self, set: u32, bits: u128) -> impl Iterator<Item = Form> {
        let index = self.first_opcode + self.opcode.get(bits) as usize;
        let range = word(&OPCODES[index], 0) as usize..word(&OPCODES[index + 1], 0) as usize;
        FORMS[range]
            .iter()
            .filter(move |record| word(*record, 0) & set != 0)
            .map(Form)
    }
}

/// All of a form but its opcode and its mnemonic.
pub struct Signature {
    layout: u8,
    pub modes: u8,
    pub traits: u16,
    pub implied: u16,
    operands: (u16, u16),
    modifiers: (u16, u16),
    shape: u16,
    pub default: u128,
    pub fixed: u128,
    pub ignored: u128,
}

#[inline]
fn items<T>(
    range: (u16, u16),
    all: &'static [T],
) -> impl ExactSizeIterator<Item = &'static T> + Clone {
    ITEMS[range.0.into()..range.1.into()]
        .iter()
        .map(|index| &all[usize::from(u16::from_le_bytes(*index))])
}

impl Signature {
    #[inline]
    pub fn layout(&self) -> &'static Layout {
        &LAYOUTS[usize::from(self.layout)]
    }

    #[inline]
    pub fn operands(&self) -> impl ExactSizeIterator<Item = &'static Operand> + Clone + use<> {
        items(self.operands, &OPERANDS)
    }

    #[inline]
    pub fn modifiers(&self) -> impl ExactSizeIterator<Item = &'static Modifier> + Clone + use<> {
        items(self.modifiers, &MODIFIERS)
    }

    /// The value in `bits` of the modifier `name`, if the form has one.
    pub fn modifier(&self, name: &str, bits: u128) -> Option<u32> {
        let modifier = self.modifiers().find(|modifier| modifier.name == name)?;
        Some(if modifier.field.width() == 0 {
            1
        } else {
            modifier.field.get(bits)
        })
    }

    /// The widths of an image address, and those of the parts in which it is named.
    pub fn address_shape(&self) -> (&'static [u8], &'static [u8]) {
        SHAPES[usize::from(self.shape)]
    }

    #[inline]
    pub fn has(&self, traits: u16) -> bool {
        self.traits & traits != 0
    }
}

/// One form of one instruction.
#[derive(Clone, Copy)]
pub struct Form(&'static [u8; 12]);

impl Form {
    #[inline]
    pub fn signature(self) -> &'static Signature {
        &SIGNATURES[word(self.0, 1) as usize >> 16]
    }

    /// As it is printed, with any suffix.
    #[inline]
    pub fn mnemonic(self) -> &'static str {
        name(word(self.0, 2))
    }

    /// The instruction before any operand or modifier is put in.
    #[inline]
    pub fn blank(self) -> u128 {
        let signature = self.signature();
        let layout = signature.layout();
        signature.default | layout.fixed.bits | layout.opcode.place(word(self.0, 1) & 0xffff)
    }
}

/// A form that a mnemonic may mean.
#[derive(Clone, Copy)]
pub struct Choice(&'static [u8; 8]);

impl Choice {
    /// The choices for a mnemonic without its suffix, in the order in which to try them.
    #[inline]
    pub fn all(mnemonic: &str) -> impl Iterator<Item = Self> + Clone + use<> {
        let record = Self::slot(mnemonic);
        CHOICES[word(record, 1) as usize..][..word(record, 2) as usize]
            .iter()
            .map(Self)
    }

    /// The table's own copy of a mnemonic without its suffix, if it is one.
    pub fn spelling(mnemonic: &str) -> Option<&'static str> {
        Some(name(word(Self::slot(mnemonic), 0))).filter(|name| !name.is_empty())
    }

    #[inline]
    fn slot(mnemonic: &str) -> &'static [u8; 12] {
        let mut slot = hash_name(mnemonic) as usize;
        loop {
            let record = &SLOTS[slot % SLOTS.len()];
            if word(record, 0) == 0 || name(word(record, 0)) == mnemonic {
                return record;
            }
            slot += 1;
        }
    }

    #[inline]
    pub fn sets(self) -> u32 {
        word(self.0, 0)
    }

    #[inline]
    pub fn suffix(self) -> usize {
        word(self.0, 1) as usize & 0xff
    }

    #[inline]
    pub fn form(self) -> Form {
        Form(&FORMS[word(self.0, 1) as usize >> 8])
    }
}

/// The mnemonics of the instruction set `set`, with its aliases.
pub fn mnemonics(set: u32) -> impl Iterator<Item = &'static str> {
    let names = SLOTS
        .iter()
        .map(|record| name(word(record, 0)))
        .filter(|name| !name.is_empty());
    names.filter(move |name| Choice::all(name).any(|choice| choice.sets() & set != 0))
}

/// The values that `table` names on the instruction set `set`.
pub fn value_names(table: &str, set: u32) -> impl Iterator<Item = (u32, &'static str)> + Clone {
    VALUE_NAMES
        .iter()
        .filter(move |entry| entry.3 & set != 0 && entry.0 == table)
        .map(|entry| (entry.1, entry.2))
}

/// The name of `value` in `table`.
pub fn value_name(table: &str, set: u32, value: u32) -> Option<&'static str> {
    value_names(table, set)
        .find(|entry| entry.0 == value)
        .map(|entry| entry.1)
}
