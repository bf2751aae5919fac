//! Compiles `descriptions/` into enums and static tables, so that nothing is parsed at start-up.

mod availability;
mod forms;
mod names;
mod operands;

use std::collections::{BTreeSet, HashMap};
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

type Result<T> = std::result::Result<T, String>;

/// The generated source, and what is known of the names in it.
#[derive(Default)]
struct Tables {
    source: String,
    constants: HashMap<String, String>,
    modifiers: BTreeSet<String>,
}

impl Tables {
    /// Names an expression once, however many forms use it, which keeps the source small.
    fn constant(&mut self, ty: &str, expression: String) -> String {
        let next = self.constants.len();
        let entry = self.constants.entry(format!("{ty} = {expression}"));
        let name = entry.or_insert_with_key(|definition| {
            let _ = writeln!(self.source, "const C{next}: {definition};");
            format!("C{next}")
        });
        name.clone()
    }

    fn slice(&mut self, ty: &str, items: &[String]) -> String {
        self.constant(&format!("&[{ty}]"), format!("&[{}]", items.join(", ")))
    }

    /// The set written `a|b|c`.
    fn set(&mut self, text: &str) -> String {
        self.modifiers.extend(text.split('|').map(String::from));
        let variant = |name| format!("Modifier::{}", names::variant(name));
        self.slice(
            "Modifier",
            &text.split('|').map(variant).collect::<Vec<_>>(),
        )
    }
}

/// One line of a description that is neither blank nor a comment.
struct Line {
    place: String,
    text: String,
}

impl Line {
    /// Stops the build, naming this line, if `result` is an error.
    fn check<T>(&self, result: Result<T>) -> T {
        result.unwrap_or_else(|message| panic!("{}: {message}", self.place))
    }
}

fn read(name: &str) -> Vec<Line> {
    let path = format!("descriptions/{name}");
    let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
    (text.lines().zip(1..))
        .filter(|(text, _)| !text.trim().is_empty() && !text.trim().starts_with('#'))
        .map(|(text, number)| Line {
            place: format!("{path}:{number}"),
            text: text.trim_end().into(),
        })
        .collect()
}

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=descriptions");
    let mut files = Vec::new();
    for entry in fs::read_dir("descriptions")? {
        files.extend(entry?.file_name().into_string().ok());
    }
    files.retain(|name| name.ends_with(".forms"));
    files.sort();
    let lines = files.iter().flat_map(|name| read(name)).collect();

    let mut tables = Tables::default();
    let opcodes = forms::compile(lines, &mut tables);
    let targets = names::targets(&read("targets.txt"), &mut tables);
    let specials = names::special_registers(&read("special_registers.txt"), &mut tables);
    names::types(&read("types.txt"), &mut tables);
    names::opcodes_and_modifiers(&opcodes, &mut tables);
    let learned = read("learned/availability.txt");
    availability::compile(&learned, &opcodes, &specials, &targets, &mut tables);

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    fs::write(out.join("tables.rs"), tables.source)
}
