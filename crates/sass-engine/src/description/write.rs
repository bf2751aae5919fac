//! Writes a description as text.

use std::collections::BTreeMap;

use super::{Description, Form, Item, Spelling, Style};
use crate::bits::Pattern;
use crate::control;
use crate::framing::Framing;
use crate::operand::File;
use crate::token::key;

/// Lists with more entries than this get a name.
const MOST_INLINE_ENTRIES: usize = 4;

/// The text of `description`: only the opcodes in which it differs from its named parent.
pub fn write(description: &Description, parent: Option<(&str, &Description)>) -> String {
    let orphan = Description::default();
    let inherited = parent.map_or(&orphan, |(_, parent)| parent);
    let mut known = Writer::default();
    inherited
        .opcodes
        .values()
        .flatten()
        .for_each(|form| drop(known.form(form)));

    let mut opcodes: Vec<u64> = description
        .opcodes
        .keys()
        .chain(inherited.opcodes.keys())
        .copied()
        .collect();
    let layout = description.layout;
    let name = |opcode: &u64| match layout.opcode.width() {
        0 => {
            let forms = description
                .opcodes
                .get(opcode)
                .or(inherited.opcodes.get(opcode));
            let mut mnemonics = forms.into_iter().flatten().map(Form::mnemonic);
            (
                0,
                mnemonics
                    .find(|mnemonic| key(mnemonic) == *opcode)
                    .unwrap_or_default()
                    .to_owned(),
            )
        }
        // The low nine bits name the operation, so this keeps the variants of one instruction together.
        _ => (opcode & 0x1ff, format!("{opcode:#05x}")),
    };
    opcodes.sort_by_key(name);
    opcodes.dedup();
    let mut writer = Writer::default();
    let mut body = String::new();
    for opcode in opcodes {
        let forms = description.opcodes.get(&opcode);
        if forms != inherited.opcodes.get(&opcode) {
            body += &format!("\nopcode {}\n", name(&opcode).1);
            body.extend(
                forms
                    .into_iter()
                    .flatten()
                    .map(|form| format!("  {}\n", writer.form(form))),
            );
        }
    }

    let mut text = parent.map_or_else(String::new, |(name, _)| format!("parent {name}\n"));
    if layout.framing != inherited.layout.framing {
        text += &format!("control {}\n", Framing::ALL[layout.framing as usize].1);
    }
    for (keyword, own, parents) in [
        ("opcode", layout.opcode, inherited.layout.opcode),
        ("dispatch", layout.dispatch, inherited.layout.dispatch),
        ("guard", layout.guard, inherited.layout.guard),
    ] {
        if own != parents {
            text += &format!("{keyword}-bits {own}\n");
        }
    }
    writer
        .tables
        .retain(|name, entries| known.tables.get(name) != Some(entries));
    text.extend(
        writer
            .tables
            .iter()
            .map(|(name, entries)| format!("table {name} <{entries}>\n")),
    );
    text + &body
}

#[derive(Default)]
struct Writer {
    tables: BTreeMap<String, String>,
}

impl Writer {
    fn form(&mut self, form: &Form) -> String {
        let mut parts = vec![self.items(&form.items)];
        if form.fixed.mask != 0 {
            parts.push(format!("fixed {}", form.fixed));
        }
        if form.guard != Some(File::Predicate) {
            parts.push(format!("guard {}", form.guard.map_or("none", File::prefix)));
        }
        parts.extend(form.descriptor.map(|field| format!("descriptor {field}")));
        match [control::READ, control::WRITE].map(|run| run.get(form.scoreboards) != 0) {
            [true, true] => parts.push("signals both".into()),
            [true, false] => parts.push("signals read".into()),
            [false, true] => parts.push("signals write".into()),
            [false, false] => {}
        }
        if form.default != 0 {
            parts.push(format!(
                "default {}",
                Pattern::of(form.default, form.default)
            ));
        }
        for rule in &form.rules {
            let patterns: Vec<String> = rule.patterns.iter().map(Pattern::to_string).collect();
            parts.push(format!(
                "{} {}",
                if rule.required { "only" } else { "never" },
                patterns.join(" ")
            ));
        }
        parts.extend(form.seen.then(|| "seen".into()));
        parts.extend(form.unlisted.then(|| "unlisted".into()));
        parts.extend(
            form.alias
                .then(|| [&["alias".into()], &form.marks[..]].concat().join(" ")),
        );
        parts.join(" ; ")
    }

    fn items(&mut self, mut items: &[Item]) -> String {
        let mut text = String::new();
        while let Some(item) = items.split_off_first() {
            text += &match item {
                Item::Text(literal) => literal.clone(),
                Item::Choice(choice) => {
                    let spell = |spelling: &Option<Spelling>| match spelling {
                        Some(Spelling { text, secondary }) => {
                            format!("{}{text}", if *secondary { "*" } else { "" })
                        }
                        None => "?".into(),
                    };
                    format!(
                        "<{} {}>",
                        choice.field,
                        self.entries("", choice.spellings.iter().map(spell).collect())
                    )
                }
                Item::Register(register) => {
                    let access = [(register.read, "r"), (register.written, "w")]
                        .map(|(has, letter)| if has { letter } else { "" })
                        .concat();
                    let count = match register.count.values[..] {
                        [1] => String::new(),
                        [count] => format!(" x{count}"),
                        ref counts => format!(
                            " x {} {}",
                            register.count.field,
                            self.entries("count_", counts.iter().map(u8::to_string).collect())
                        ),
                    };
                    let inverted = if register.inverted { " inverted" } else { "" };
                    let kind = format!(
                        "{}{inverted}{} {access}",
                        register.file.prefix(),
                        scaling(register.shift, register.bias.into())
                    );
                    format!("<{} {}{count}>", register.field, kind.trim_end())
                }
                Item::Number(number) => format!(
                    "<{} {}{}{}{}>",
                    number.field,
                    Style::ALL[number.style.index()].1,
                    if number.quiet { " quiet" } else { "" },
                    if number.short_hex { " short-hex" } else { "" },
                    match number.style {
                        Style::Float(_) => String::new(),
                        _ => scaling(number.shift, number.bias),
                    }
                ),
                Item::Optional { length, omitted } => format!(
                    "({} unless {omitted})",
                    self.items(items.split_off(..*length).unwrap_or_default())
                ),
            };
        }
        text
    }

    /// A short list in place, or the name of a long one: its first words and a digest of the whole.
    fn entries(&mut self, prefix: &str, entries: Vec<String>) -> String {
        let text = entries.join("/");
        if entries.len() <= MOST_INLINE_ENTRIES {
            return format!("={text}");
        }
        let mut words: Vec<&str> = text
            .split(|letter: char| !letter.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect();
        words.dedup();
        words.truncate(2);
        let name = format!(
            "{prefix}{}_{:06x}",
            words.join("_").to_lowercase(),
            key(&text) >> 40
        );
        let previous = self.tables.insert(name.clone(), text.clone());
        assert!(
            previous.is_none_or(|previous| previous == text),
            "two tables are both called {name}"
        );
        format!("${name}")
    }
}

fn scaling(shift: u8, bias: i32) -> String {
    let scale = if shift == 0 {
        String::new()
    } else {
        format!(" *{}", 1u64 << shift)
    };
    if bias == 0 {
        scale
    } else {
        format!("{scale} {bias:+}")
    }
}
