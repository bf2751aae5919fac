//! From one instruction and its neighbours, one bit away each, to a first description of its form.

use std::collections::BTreeMap;

use gpuasm_amdgpu_description::encodings::Encoding;
use gpuasm_amdgpu_description::learned::Signature;
use gpuasm_amdgpu_description::{Accepts, Field, Kind, Modifier, Operand, Role, Style, number};

use super::text::{Register, Text, name_of};

/// What follows every probe. Its text shows where a form has a literal.
pub const LITERAL: u64 = 0x1234_5678_0000_5678;

/// A form as far as the disassembler shows it.
#[derive(Clone)]
pub struct Draft<'e> {
    pub encoding: &'e Encoding,
    /// An instance of it, with a different register in each operand.
    pub word: u128,
    pub text: String,
    /// For one half of a pair: the text of the other.
    pub other_half: String,
    /// The text with one bit flipped, for each bit that changes it.
    pub flips: BTreeMap<u8, String>,
    /// The text with as many modifiers as can stand together.
    pub fullest: String,
    pub signature: Signature,
}

/// The operand that each token of `text` is, where the value of a slot in `word` explains it.
pub fn explain(encoding: &Encoding, word: u128, text: &Text) -> Vec<Option<Operand>> {
    let mut operands: Vec<Option<Operand>> = Vec::new();
    for token in &text.operands {
        let constant = |kind| {
            Some(Operand {
                name: "implied",
                kind,
                width: 1,
                ..Operand::default()
            })
        };
        let taken = operands
            .iter()
            .flatten()
            .fold(0, |mask, operand| mask | operand.field.mask());
        let slots = encoding.slots.iter();
        operands.push(match (*token, Register::new(token)) {
            ("off", _) => constant(Kind::Off),
            ("null", _) if encoding.name != "EXP" => constant(Kind::Null),
            ("vcc" | "vcc_lo", _) => {
                let is_source = operands
                    .iter()
                    .flatten()
                    .any(|operand| operand.role == Role::Read);
                let role = if is_source { Role::Read } else { Role::Written };
                constant(Kind::Vcc).map(|vcc| Operand {
                    width: 0,
                    role,
                    ..vcc
                })
            }
            (_, Some(register)) => {
                let holding = slots.filter_map(|slot| register_in(slot, word, register, text));
                holding.min_by_key(|operand| operand.field.mask() & taken != 0)
            }
            _ if token.starts_with("0x") && token.ends_with("5678") => {
                constant(Kind::Literal).map(|literal| Operand {
                    name: "literal",
                    ..literal
                })
            }
            _ => slots
                .filter(|slot| slot.field.mask() & taken == 0 && slot.field.get(word) != 0)
                .find_map(|slot| {
                    Some(Operand {
                        kind: number_in(slot, word, token)?,
                        role: Role::Read,
                        ..*slot
                    })
                }),
        });
    }
    operands
}

fn register_in(slot: &Operand, word: u128, register: Register, text: &Text) -> Option<Operand> {
    let value = slot.field.get(word) << slot.shift;
    let is_scalar = register.file == 's';
    let (kind, index) = match slot.kind {
        Kind::Coded if !is_scalar => (Kind::Coded, value.checked_sub(256)?),
        Kind::Vector | Kind::Coded if is_scalar => (Kind::Coded, value),
        Kind::ImageData if text.modifier("dmask").is_none() => (Kind::Vector, value),
        Kind::Vector | Kind::Paired | Kind::ImageData if !is_scalar => (slot.kind, value),
        Kind::ImageAddress if !is_scalar => (slot.kind, value & 0xff),
        _ => return None,
    };
    let accepts = match register.file {
        's' => Accepts::SGPR,
        'a' => Accepts::AGPR,
        _ => Accepts::VGPR,
    };
    let width = if kind == Kind::ImageAddress {
        1
    } else {
        register.width as u8
    };
    (index == register.index && index != 0).then_some(Operand {
        kind,
        width,
        accepts,
        ..*slot
    })
}

fn number_in(slot: &Operand, word: u128, token: &str) -> Option<Kind> {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| token.starts_with(prefix));
    let kind = match slot.kind {
        Kind::Attribute => return starts(&["attr"]).then_some(slot.kind),
        Kind::Parameter => return (token == "p20").then_some(slot.kind),
        Kind::ExportTarget => return starts(&["mrt"]).then_some(slot.kind),
        Kind::Coded => return None,
        _ if starts(&["vmcnt(", "expcnt("]) => return Some(Kind::Waitcnt),
        _ if starts(&["depctr_"]) => return Some(Kind::Depctr),
        _ if starts(&["instid"]) => return Some(Kind::Delay),
        _ if starts(&["hwreg("]) => return (slot.kind == Kind::Integer).then_some(Kind::Hwreg),
        _ if starts(&["sendmsg("]) => return Some(Kind::Message),
        _ if starts(&["gpr_idx("]) => return Some(Kind::GprIdx),
        Kind::Offset => Kind::Offset,
        _ if starts(&["0x"]) => Kind::Hex,
        _ => Kind::Integer,
    };
    (number(token)? == slot.field.get(word).into()).then_some(kind)
}

impl<'e> Draft<'e> {
    /// The draft for `word`, if its encoding explains all operands of `text`.
    pub fn new(
        encoding: &'e Encoding,
        word: u128,
        text: String,
        other_half: String,
    ) -> Option<Self> {
        let parts = Text::new(&text);
        let operands = explain(encoding, word, &parts)
            .into_iter()
            .collect::<Option<_>>()?;
        let declared = encoding.modifiers.iter().filter_map(|modifier| {
            let shown = parts.modifier(modifier.name).is_some();
            (shown || modifier.style == Style::Dpp8Fi).then_some(Modifier {
                shown: modifier.required,
                ..*modifier
            })
        });
        let signature = Signature {
            encoding: encoding.name,
            operands,
            modifiers: declared.collect(),
            ..Signature::default()
        };
        Some(Self {
            encoding,
            word,
            fullest: text.clone(),
            text,
            other_half,
            flips: BTreeMap::new(),
            signature,
        })
    }

    pub fn operand_bits(&self) -> u128 {
        self.signature
            .operands
            .iter()
            .fold(0, |mask, operand| mask | operand.mask())
    }

    pub fn modifier_bits(&self) -> u128 {
        self.signature
            .modifiers
            .iter()
            .fold(0, |mask, modifier| mask | modifier.field.mask())
    }

    /// The bits that every instance of the form has as `word` has them.
    pub fn fixed(&self) -> u128 {
        self.encoding.size_mask()
            & !(self.operand_bits() | self.modifier_bits() | self.signature.ignored)
            | self.signature.held
    }

    pub fn covers(&self, word: u128) -> bool {
        (self.word ^ word) & self.fixed() == 0
    }

    /// Gives each flip its meaning. Returns the bits that lead to other forms.
    pub fn interpret_flips(&mut self) -> Vec<u8> {
        let base = Text::new(&self.text);
        let mut changes: BTreeMap<&str, Vec<(u8, Option<&str>)>> = BTreeMap::new();
        let mut leading_elsewhere = Vec::new();
        for (&bit, text) in &self.flips {
            let text = Text::new(text);
            let names = text
                .modifiers
                .iter()
                .chain(&base.modifiers)
                .map(|token| name_of(token));
            let mut names: Vec<_> = names
                .filter(|name| token(&text, name) != token(&base, name))
                .collect();
            names.dedup();
            match switched(&self.signature.operands, &base, &text, bit, &names) {
                Some(operands) => self.signature.operands = operands,
                None => {
                    leading_elsewhere.push(bit);
                    // The bit that makes an atomic return is still part of its hint.
                    names.retain(|name| *name == "th");
                    self.signature.held |= u128::from(!names.is_empty()) << bit;
                }
            }
            for name in names {
                let bits = changes.entry(name).or_default();
                if bits.last().is_none_or(|last| last.0 != bit) {
                    bits.push((bit, text.modifier(name)));
                }
            }
        }
        let declared: Vec<_> = self
            .signature
            .modifiers
            .iter()
            .map(|modifier| modifier.name)
            .collect();
        for name in base.modifiers.iter().map(|token| name_of(token)) {
            changes.entry(name).or_default();
        }
        let learned = changes.iter().filter(|(name, _)| !declared.contains(name));
        let learned =
            learned.filter_map(|(name, bits)| modifier(name, base.modifier(name), bits, self.word));
        self.signature.modifiers.extend(learned);
        for operand in &mut self.signature.operands {
            // A matrix depends on all of its format, not only on the bits that were seen to matter.
            let mut formats = self
                .signature
                .modifiers
                .iter()
                .map(|modifier| modifier.field);
            let format = formats.find(|field| field.mask() & operand.sized_by.mask() != 0);
            operand.sized_by = format.unwrap_or(operand.sized_by);
        }
        leading_elsewhere
    }

    /// Puts the modifiers in the order in which the fullest text has them.
    pub fn sort_modifiers(&mut self) {
        let fullest = Text::new(&self.fullest);
        let position = |name| {
            fullest
                .modifiers
                .iter()
                .position(|token| name_of(token) == name)
        };
        self.signature
            .modifiers
            .sort_by_key(|modifier| position(modifier.name).unwrap_or(usize::MAX));
    }
}

fn token<'t>(text: &Text<'t>, name: &str) -> Option<&'t str> {
    text.modifiers
        .iter()
        .copied()
        .find(|token| name_of(token) == name)
}

/// The operands once `bit` is known to turn `base` into `text`, unless that is another form.
fn switched(
    operands: &[Operand],
    base: &Text,
    text: &Text,
    bit: u8,
    modifiers: &[&str],
) -> Option<Vec<Operand>> {
    if text.mnemonic != base.mnemonic || text.operands.len() != operands.len() {
        return None;
    }
    let mut operands = operands.to_vec();
    for (operand, (&before, &after)) in operands
        .iter_mut()
        .zip(base.operands.iter().zip(&text.operands))
    {
        let inside = |open: &str, close: &str| after.strip_prefix(open)?.strip_suffix(close);
        let switch = match (Register::new(before), Register::new(after)) {
            _ if before == after => continue,
            _ if inside("-", "") == Some(before) => &mut operand.neg,
            _ if inside("|", "|") == Some(before) => &mut operand.abs,
            _ if inside("sext(", ")") == Some(before) => &mut operand.sext,
            _ if after == "off" && base.operands[0].starts_with("mrt") => &mut operand.enable,
            (Some(old), Some(new)) if old.index == new.index => match (old.file, new.file) {
                ('v', 'a') => &mut operand.acc,
                ('v', 's') => &mut operand.scalar,
                _ if old.half != new.half => &mut operand.half,
                _ if matches!(operand.kind, Kind::ImageData | Kind::ImageAddress) => continue,
                _ if matches!(
                    modifiers,
                    ["cbsz" | "blgp" | "matrix_a_fmt" | "matrix_b_fmt"]
                ) =>
                {
                    operand.sized_by = Field::new(bit, 1);
                    continue;
                }
                _ => return None,
            },
            _ => return None,
        };
        *switch = Some(bit);
    }
    Some(operands)
}

/// The modifier that has the value `base` in `word`, and these values with these bits flipped.
fn modifier(
    name: &str,
    base: Option<&str>,
    flips: &[(u8, Option<&str>)],
    word: u128,
) -> Option<Modifier> {
    let values = || flips.iter().filter_map(|flip| flip.1).chain(base);
    let any = |prefix: &str| values().any(|value| value.starts_with(prefix));
    let named = Style::ALL
        .iter()
        .find(|style| values().any(|value| style.value_named(value).is_some()));
    let style = match name {
        "omod" => Style::Omod,
        "format" => Style::Format,
        _ if any("TH_LOAD") => Style::LoadHint,
        _ if any("TH_STORE") => Style::StoreHint,
        _ if any("TH_ATOMIC") => Style::AtomicHint,
        _ if any("swizzle") => Style::Swizzle,
        _ if any("[") => Style::List,
        _ if values().all(str::is_empty) => Style::Flag,
        _ if any("-0x") => Style::SignedHex,
        _ if any("-") => Style::Signed,
        _ if values().all(|value| value.starts_with("0x")) => Style::Hex,
        _ if any("0x") => Style::Table,
        _ => named.copied().unwrap_or(Style::Decimal),
    };
    let value = |text: Option<&str>| {
        let text = text.unwrap_or("0");
        style
            .value_named(text)
            .or_else(|| number(text.trim_start_matches('-')).map(|value| value as u32))
    };
    // Each bit's place in the value.
    let mut places: BTreeMap<usize, u8> = BTreeMap::new();
    let mut width = 0;
    for (order, &(bit, text)) in flips.iter().enumerate() {
        let place = match style {
            Style::Flag => Some(0),
            Style::List => text.and_then(|list| {
                let elements: Vec<_> = list.bytes().filter(u8::is_ascii_digit).collect();
                let before: Vec<_> = base
                    .unwrap_or_default()
                    .bytes()
                    .filter(u8::is_ascii_digit)
                    .collect();
                let now = b'1' - (word >> bit & 1) as u8;
                width = elements.len();
                (0..width).find(|&at| elements[at] == now && before.get(at) != Some(&now))
            }),
            Style::Omod | Style::Format | Style::Swizzle => Some(order),
            Style::LoadHint | Style::StoreHint | Style::AtomicHint => Some(order),
            _ => value(text)
                .zip(value(base))
                .map(|(new, old)| (new ^ old).trailing_zeros() as usize),
        };
        if let Some(place) = place.filter(|&place| place < 32) {
            places.entry(place).or_insert(bit);
            width = width.max(place + 1);
        }
    }
    let field = Field::from_positions(
        (0..width).map(|place| places.get(&place).copied().unwrap_or(Field::HOLE)),
    )?;
    let required =
        base.is_some() && (width == 0 || matches!(style, Style::Dim | Style::AtomicHint));
    let shown = required || base.is_some() && style != Style::Flag;
    Some(Modifier {
        name: name.to_owned().leak(),
        style,
        field,
        shown,
        required,
        refuses: 0,
    })
}
