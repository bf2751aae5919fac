//! Checks the descriptions and compiles them to tables.

use std::collections::{BTreeMap, HashSet};
use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use gpuasm_sass_engine::compile::Compiler;
use gpuasm_sass_engine::description::{self, Architecture, Description, Item};
use gpuasm_sass_engine::token::{Class, plain_tokens};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=descriptions");
    let load = |name: &str| {
        fs::read_to_string(format!("descriptions/{name}.isa"))
            .map_err(|error| format!("{name}.isa: {error}"))
    };
    let list = fs::read_to_string("descriptions/targets.txt")?;
    let mut compiler = Compiler::default();
    let mut targets = Vec::new();
    let mut vocabulary = Vocabulary::default();
    for (index, architecture) in Architecture::list(&list).iter().enumerate() {
        // The hand-kept forms of an architecture are read as its child, so that no other inherits them.
        let unlisted = fs::read_to_string(format!("descriptions/{}.unlisted", architecture.name()))
            .unwrap_or_default();
        let whole = format!("parent {}\n{unlisted}", architecture.name());
        let description = description::read("unlisted", &|name| {
            if name == "unlisted" {
                Ok(whole.clone())
            } else {
                load(name)
            }
        })?;
        description
            .check()
            .map_err(|fault| format!("{}: {fault}", architecture.name()))?;
        compiler.add(&description);
        vocabulary.add(&description);
        for &name in &architecture.targets {
            targets.push((
                name["sm_".len()..]
                    .trim_end_matches(['a', 'f'])
                    .parse::<u32>()?,
                name,
                index,
            ));
        }
    }
    targets.sort_unstable();
    let mut rows = String::new();
    for (sm, name, index) in targets {
        writeln!(
            rows,
            "Row {{ name: {name:?}, sm: {sm}, architecture: {index} }},"
        )?;
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("words.rs"), vocabulary.constants()?)?;
    fs::write(out.join("targets.rs"), format!("&[{rows}]"))?;
    Ok(fs::write(
        out.join("tables.bin"),
        compiler.tables().to_bytes(),
    )?)
}

/// Every mnemonic, modifier and keyword of any target, by its type and the name of its constant.
#[derive(Default)]
struct Vocabulary {
    words: BTreeMap<(&'static str, String), (String, u64)>,
    read: HashSet<(bool, Item)>,
}

impl Vocabulary {
    fn add(&mut self, description: &Description) {
        for (index, item) in description
            .opcodes
            .values()
            .flatten()
            .flat_map(|form| form.items.iter().enumerate())
        {
            match item {
                _ if !self.read.insert((index == 0, item.clone())) => {}
                Item::Text(text) => self.add_text(text, index == 0),
                Item::Choice(choice) => choice
                    .spellings
                    .iter()
                    .flatten()
                    .for_each(|spelling| self.add_text(&spelling.text, false)),
                _ => {}
            }
        }
    }

    fn add_text(&mut self, text: &str, is_first: bool) {
        for token in plain_tokens(text).unwrap_or_default() {
            let kind = match token.class {
                Class::Word if is_first && token.start == 0 => "Mnemonic",
                Class::Word => "Keyword",
                Class::Modifier => "Modifier",
                _ => continue,
            };
            let spelling = &text[token.span()];
            let name = spelling
                .trim_matches(['.', '}'])
                .replace('{', "SET_")
                .replace(',', "_")
                .to_uppercase();
            let name = if name.starts_with(|letter: char| letter.is_ascii_digit()) {
                format!("_{name}")
            } else {
                name
            };
            self.words
                .insert((kind, name), (spelling.into(), token.key));
        }
    }

    fn constants(&self) -> Result<String, std::fmt::Error> {
        let mut code = String::new();
        for kind in ["Mnemonic", "Modifier", "Keyword"] {
            writeln!(
                code,
                "/// Every [`{kind}`] of any target.\npub mod {} {{",
                kind.to_lowercase()
            )?;
            for ((_, name), (text, key)) in self.words.iter().filter(|((own, _), _)| *own == kind) {
                writeln!(
                    code,
                    "/// `{text}`\npub const {name}: super::{kind} = super::{kind}(super::Word {{ text: {text:?}, key: {key} }});"
                )?;
            }
            code += "}\n";
            let names = self.words.keys().filter(|(own, _)| *own == kind);
            let all: String = names
                .map(|(_, name)| format!("{}::{name},", kind.to_lowercase()))
                .collect();
            writeln!(code, "impl {kind} {{ const EVERY: &[Self] = &[{all}]; }}")?;
        }
        Ok(code)
    }
}
