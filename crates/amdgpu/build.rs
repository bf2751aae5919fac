//! Checks the descriptions and compiles them to the tables of `src/tables.rs`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::{Debug, Write};
use std::hash::Hash;
use std::path::PathBuf;

use gpuasm_amdgpu_description::encodings::{self, Encoding};
use gpuasm_amdgpu_description::learned::{
    self, Fact, HALVES, LISTING, Signature, WAVE32, WAVE64, WHOLE,
};
use gpuasm_amdgpu_description::rules::{Extras, Rules};
use gpuasm_amdgpu_description::{Field, Kind, Style, hash_name, split_suffix};

const GENERATIONS: std::ops::RangeInclusive<u8> = 6..=12;
/// The slots of the table of mnemonics: a power of two, and at least twice their number.
const NAME_SLOTS: usize = 1 << 14;

struct Form {
    encoding: usize,
    opcode: u32,
    mnemonic: String,
    signature: Signature,
    extras: Extras,
    sets: u32,
    fixed: u128,
}

/// Gives equal things one index.
struct Pool<T>(HashMap<T, usize>, Vec<T>);

impl<T: Clone + Eq + Hash> Pool<T> {
    fn new() -> Self {
        Self(HashMap::new(), Vec::new())
    }

    fn index(&mut self, item: &T) -> usize {
        *self.0.entry(item.clone()).or_insert_with(|| {
            self.1.push(item.clone());
            self.1.len() - 1
        })
    }
}

fn read<T>(name: &str, parse: impl Fn(&'static str) -> Result<T, String>) -> T {
    let path = format!("descriptions/{name}");
    let text = std::fs::read_to_string(&path).map_err(|error| error.to_string());
    text.and_then(|text| parse(text.leak()))
        .unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn write(name: &str, contents: impl AsRef<[u8]>) {
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    std::fs::write(folder.join(name), contents).expect("OUT_DIR is writable");
}

fn write_words(name: &str, words: impl IntoIterator<Item = u32>) {
    write(
        name,
        words
            .into_iter()
            .flat_map(u32::to_le_bytes)
            .collect::<Vec<_>>(),
    );
}

fn main() {
    println!("cargo::rerun-if-changed=descriptions");
    let mut encodings = read("encodings.txt", encodings::parse);
    // Where two encodings match a word, the one that fixes more of it is meant.
    encodings.sort_by_key(|encoding| std::cmp::Reverse(encoding.fixed.mask.count_ones()));
    assert!(
        encodings.len() <= 128,
        "a set of encodings is a mask of 128 bits"
    );
    let rules = read("rules.txt", Rules::parse).and(read("roles.txt", Rules::parse));

    let (mut forms, mut aliases, mut names) = (Vec::new(), Vec::new(), BTreeMap::new());
    for generation in GENERATIONS {
        for (fact, sets) in read(&format!("learned/gfx{generation}.txt"), learned::parse) {
            match fact {
                Fact::Name(table, value, name) => {
                    *names.entry((table, value, name)).or_insert(0) |= sets
                }
                Fact::Alias(alias, name) => aliases.push((alias, name, sets)),
                Fact::Form(mut signature, opcode, mnemonic) => {
                    let is_meant = |encoding: &Encoding| {
                        encoding.name == signature.encoding
                            && encoding.generations.contains(&generation)
                    };
                    let encoding = encodings
                        .iter()
                        .position(is_meant)
                        .expect("encodings.txt has the encoding");
                    let extras = rules.apply(&mnemonic, &mut signature);
                    let fixed = fixed_bits(&encodings[encoding], &signature, &mnemonic);
                    forms.push(Form {
                        encoding,
                        opcode,
                        mnemonic,
                        signature,
                        extras,
                        sets,
                        fixed,
                    });
                }
            }
        }
    }
    forms.sort_by_key(|form| {
        (
            form.encoding,
            form.opcode,
            std::cmp::Reverse(form.fixed.count_ones()),
        )
    });
    check_readings(&forms);

    let mut code = String::new();
    let names: Vec<_> = names
        .into_iter()
        .map(|((table, value, name), sets)| (table, value, name, sets))
        .collect();
    declare(&mut code, "VALUE_NAMES", "(&str, u32, &str, u32)", &names);
    write_decoder(&encodings, &forms, &mut code);
    write_forms(&encodings, &forms, &aliases, &mut code);
    write("tables.rs", code);
    write_constants(&forms, &aliases);
}

/// Writes the constants of `src/words.rs`.
fn write_constants(forms: &[Form], aliases: &[(String, String, u32)]) {
    #[rustfmt::skip]
    const DPP_CONTROLS: &[&str] = &[
        "quad_perm", "row_shl", "row_shr", "row_ror", "row_mirror", "row_half_mirror", "row_bcast",
        "row_newbcast", "row_share", "row_xmask", "wave_shl", "wave_rol", "wave_shr", "wave_ror",
    ];
    let mnemonics = (forms.iter().map(|form| &form.mnemonic))
        .chain(aliases.iter().map(|alias| &alias.0))
        .map(|mnemonic| split_suffix(mnemonic).0);
    let modifiers = forms.iter().flat_map(|form| &form.signature.modifiers);
    let modifiers = modifiers.flat_map(|modifier| match modifier.style {
        Style::Omod => &["mul", "div"],
        Style::Dpp | Style::DppShare => DPP_CONTROLS,
        _ => std::slice::from_ref(&modifier.name),
    });
    let modifiers = BTreeSet::from_iter(modifiers.copied());
    let mut code = format!(
        "const MODIFIER_NAMES: [&str; {}] = {:?};\n",
        modifiers.len(),
        Vec::from_iter(&modifiers)
    );
    for (kind, constructor, names) in [
        ("Mnemonic", "Mnemonic::new", BTreeSet::from_iter(mnemonics)),
        ("Modifier", "Modifier", modifiers),
    ] {
        let module = kind.to_ascii_lowercase();
        let _ = writeln!(
            code,
            "/// Each {module} of any target, in upper case.\npub mod {module} {{ use super::{kind};"
        );
        for name in names {
            let upper = name.to_ascii_uppercase();
            let _ = writeln!(
                code,
                "/// `{name}`\npub const {upper}: {kind} = {constructor}({name:?});"
            );
        }
        code.push_str("}\n");
    }
    write("words.rs", code);
}

fn declare(code: &mut String, name: &str, kind: &str, items: &[impl Debug]) {
    let _ = writeln!(
        code,
        "pub static {name}: [{kind}; {}] = {items:?};",
        items.len()
    );
}

/// The bits that tell a form from others of its opcode. Checks that no bit has two meanings.
fn fixed_bits(encoding: &Encoding, signature: &Signature, mnemonic: &str) -> u128 {
    let frame = encoding.fixed.mask | encoding.opcode.mask();
    let modifiers = signature.modifiers.iter().map(|modifier| modifier.field);
    let mut fields: Vec<Field> = signature
        .operands
        .iter()
        .map(|operand| operand.field)
        .chain(modifiers)
        .collect();
    // A compressed export names each register twice.
    fields.dedup();
    let mut used = frame | signature.ignored;
    for field in fields {
        assert!(
            used & field.mask() == 0,
            "{mnemonic}: the field {field} overlaps another"
        );
        used |= field.mask();
    }
    let used = signature
        .operands
        .iter()
        .fold(used, |used, operand| used | operand.mask());
    encoding.size_mask() & !used | signature.held
}

/// Checks that of two forms that match a word, one is a special case of the other.
fn check_readings(forms: &[Form]) {
    for forms in forms.chunk_by(|a, b| (a.encoding, a.opcode) == (b.encoding, b.opcode)) {
        for (index, first) in forms.iter().enumerate() {
            for second in &forms[index + 1..] {
                let modes = first.signature.modes | second.signature.modes;
                let apart = first.sets & second.sets == 0
                    || [WAVE32 | WAVE64, HALVES | WHOLE]
                        .iter()
                        .any(|both| modes & both == *both)
                    || (first.signature.default ^ second.signature.default)
                        & first.fixed
                        & second.fixed
                        != 0;
                let special = first.fixed.count_ones() > second.fixed.count_ones();
                assert!(
                    apart || special,
                    "a word can be both {} and {}",
                    first.mnemonic,
                    second.mnemonic
                );
            }
        }
    }
}

/// Writes the tables that lead from a word to its forms.
fn write_decoder(encodings: &[Encoding], forms: &[Form], code: &mut String) {
    let (mut starts, mut layouts) = (Vec::new(), Vec::new());
    for (index, encoding) in encodings.iter().enumerate() {
        let is_partner = |other: &Encoding| {
            other.fixed == encoding.fixed && other.is_second_half() && encoding.other_half.mask != 0
        };
        let partner = encodings
            .iter()
            .position(is_partner)
            .filter(|_| !encoding.is_second_half());
        layouts.push(format!(
            "Layout {{ name: {:?}, size: {}, fixed: {:?}, opcode: {:?}, first_opcode: {}, partner: {partner:?} }}",
            encoding.name, encoding.size, encoding.fixed, encoding.opcode, starts.len(),
        ));
        let start = |opcode| {
            forms.partition_point(|form| (form.encoding, form.opcode) < (index, opcode)) as u32
        };
        starts.extend((0..=1 << encoding.opcode.width()).map(start));
    }
    let _ = writeln!(
        code,
        "pub static LAYOUTS: [Layout; {}] = [{}];",
        layouts.len(),
        layouts.join(",\n")
    );
    write_words("opcodes.bin", starts);

    let mut prefixes = Vec::new();
    for (generation, prefix) in
        GENERATIONS.flat_map(|generation| (0..512u128).map(move |top| (generation, top << 23)))
    {
        let matching = encodings.iter().enumerate().filter(|(_, encoding)| {
            (prefix ^ encoding.fixed.bits) & encoding.fixed.mask & 0x1ff << 23 == 0
                && encoding.generations.contains(&generation)
                && !encoding.is_second_half()
        });
        prefixes.extend(
            matching
                .fold(0u128, |mask, (index, _)| mask | 1 << index)
                .to_le_bytes(),
        );
    }
    write("prefixes.bin", prefixes);
}

/// Writes the forms, their signatures, and the tables that lead from a mnemonic to them.
fn write_forms(
    encodings: &[Encoding],
    forms: &[Form],
    aliases: &[(String, String, u32)],
    code: &mut String,
) {
    let (mut operands, mut modifiers, mut shapes, mut signatures) =
        (Pool::new(), Pool::new(), Pool::new(), Pool::new());
    let (mut text, mut offsets) = (String::new(), HashMap::new());
    let mut name = |name: &str| {
        *offsets.entry(name.to_owned()).or_insert_with(|| {
            text.push_str(name);
            ((text.len() - name.len()) << 8 | name.len()) as u32
        })
    };
    let (mut items, mut lists, mut records) = (Vec::<u16>::new(), HashMap::new(), Vec::new());
    let mut candidates: BTreeMap<&str, Vec<(usize, u32)>> = BTreeMap::new();
    for (index, form) in forms.iter().enumerate() {
        let Form {
            signature,
            extras,
            encoding,
            fixed,
            ..
        } = form;
        let mut list = |list: Vec<u16>| {
            *lists.entry(list.clone()).or_insert_with(|| {
                items.extend(&list);
                (items.len() - list.len(), items.len())
            })
        };
        let signature = signatures.index(&format!(
            "Signature {{ layout: {encoding}, modes: {}, traits: {}, implied: {}, operands: {:?}, modifiers: {:?}, shape: {}, \
             default: {:#x}, fixed: {fixed:#x}, ignored: {:#x} }}",
            signature.modes,
            extras.traits,
            extras.implied,
            list(signature.operands.iter().map(|operand| operands.index(operand) as u16).collect()),
            list(signature.modifiers.iter().map(|modifier| modifiers.index(modifier) as u16).collect()),
            shapes.index(&(signature.address_widths.clone(), extras.groups.clone())),
            signature.default,
            signature.ignored,
        ));
        records.extend([
            form.sets,
            (signature as u32) << 16 | form.opcode,
            name(&form.mnemonic),
        ]);
        if form.signature.modes & LISTING == 0 {
            candidates
                .entry(split_suffix(&form.mnemonic).0)
                .or_default()
                .push((index, form.sets));
        }
    }
    for (alias, mnemonic, sets) in aliases {
        let (mnemonic, suffix) = split_suffix(mnemonic);
        let meant = candidates.get(mnemonic).into_iter().flatten();
        let meant = meant
            .filter(|(index, _)| suffix == 0 || encodings[forms[*index].encoding].suffix == suffix);
        let meant: Vec<_> = meant
            .map(|&(index, own)| (index, own & sets))
            .filter(|form| form.1 != 0)
            .collect();
        candidates.entry(alias).or_default().extend(meant);
    }

    assert!(
        candidates.len() <= NAME_SLOTS / 2
            && signatures.1.len() <= 1 << 16
            && items.len() < 1 << 16
    );
    let (mut slots, mut choices) = (vec![[0; 3]; NAME_SLOTS], Vec::new());
    for (mnemonic, mut candidates) in candidates {
        // The order in which the assembler tries them: the shortest and plainest first.
        candidates.sort_by_key(|&(index, _)| {
            let Form {
                encoding,
                signature,
                ..
            } = &forms[index];
            let has_literal = signature
                .operands
                .iter()
                .any(|operand| operand.kind == Kind::Literal);
            let required = signature
                .modifiers
                .iter()
                .filter(|modifier| modifier.shown)
                .count();
            (
                encodings[*encoding].suffix,
                encodings[*encoding].size,
                has_literal,
                required,
            )
        });
        let start = hash_name(mnemonic) as usize;
        let slot = (start..)
            .map(|slot| slot % NAME_SLOTS)
            .find(|&slot| slots[slot][0] == 0)
            .expect("there is room");
        slots[slot] = [
            name(mnemonic),
            choices.len() as u32 / 2,
            candidates.len() as u32,
        ];
        for (index, sets) in candidates {
            choices.extend([
                sets,
                (index << 8 | encodings[forms[index].encoding].suffix) as u32,
            ]);
        }
    }

    let rust = |items: String| {
        let prefixed = [
            ("kind", "Kind"),
            ("role", "Role"),
            ("number", "Number"),
            ("style", "Style"),
        ];
        prefixed.iter().fold(items, |items, (field, kind)| {
            items.replace(&format!("{field}: "), &format!("{field}: {kind}::"))
        })
    };
    let mut declarations = String::new();
    declare(&mut declarations, "OPERANDS", "Operand", &operands.1);
    declare(&mut declarations, "MODIFIERS", "Modifier", &modifiers.1);
    code.push_str(&rust(declarations));
    let shapes: Vec<_> = shapes
        .1
        .iter()
        .map(|(widths, groups)| format!("(&{widths:?}, &{groups:?})"))
        .collect();
    let _ = writeln!(
        code,
        "static SHAPES: [(&[u8], &[u8]); {}] = [{}];",
        shapes.len(),
        shapes.join(", ")
    );
    let _ = writeln!(
        code,
        "static SIGNATURES: [Signature; {}] = [{}];",
        signatures.1.len(),
        signatures.1.join(",\n")
    );
    write(
        "items.bin",
        items
            .into_iter()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    write("names.txt", text);
    write_words("forms.bin", records);
    write_words("slots.bin", slots.into_iter().flatten());
    write_words("choices.bin", choices);
}
