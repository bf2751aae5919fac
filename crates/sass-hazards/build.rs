//! Compiles the classes and the latency models in `model/` to tables.

#[path = "src/model/tables.rs"]
mod tables;

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use tables::{Outline, Tables, lines};

/// The class of instructions that no line lists.
const UNKNOWN: &str = "unknown variable late-uniform drains orders=all usual=100 :";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=model");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let text = fs::read_to_string("model/classes.txt")?;
    let (code, outlines) = classes(&text)?;
    fs::write(out.join("classes.rs"), code)?;

    let (mut code, mut targets) = (String::new(), Vec::new());
    for entry in fs::read_dir("model")? {
        let path = entry?.path();
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let Some(sm) = stem.strip_prefix("sm_") else {
            continue;
        };
        let text = fs::read_to_string(&path)?;
        let twin = lines(&text).find_map(|line| line.strip_prefix("like sm_"));
        targets.push((
            sm.parse::<u32>()?,
            Literal(format!("&SM_{}", twin.unwrap_or(sm))),
        ));
        if twin.is_none() {
            let tables = Tables::compile(&text, &outlines)
                .map_err(|fault| format!("{}: {fault}", path.display()))?;
            // Byte strings compile far quicker than arrays do.
            let tables = tables.map(|table| {
                let bytes = table.as_flattened().escape_ascii();
                Literal(format!("b\"{bytes}\".as_chunks().0"))
            });
            writeln!(code, "static SM_{sm}: Model = Model({tables:?});")?;
        }
    }
    targets.sort_by_key(|target| target.0);
    writeln!(
        code,
        "static ARCHITECTURES: &[(u32, &Model)] = &{targets:?};"
    )?;
    Ok(fs::write(out.join("models.rs"), code)?)
}

/// Rust code, which `Debug` prints as it is.
struct Literal(String);

impl std::fmt::Debug for Literal {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

/// The statics `CLASSES` and `MEMBERS`, and what the models need of each class.
fn classes(text: &str) -> Result<(String, Vec<Outline<'_>>), Box<dyn Error>> {
    let (mut code, mut outlines, mut members) = (String::new(), Vec::new(), Vec::new());
    let mut queues = vec![""];
    for (index, line) in [UNKNOWN].into_iter().chain(lines(text)).enumerate() {
        let (head, tail) = line
            .split_once(':')
            .ok_or(format!("`{line}` has no members"))?;
        let words: Vec<_> = head.split_ascii_whitespace().collect();
        let (&name, traits) = words.split_first().ok_or("a class has no name")?;
        let mut last_sm = u32::MAX;
        write!(code, "Class {{ name: {name:?}, ")?;
        for word in traits {
            let (key, value) = word.split_once('=').unwrap_or((word, ""));
            let value = match (key, value) {
                ("until", sm) => {
                    last_sm = sm.parse()?;
                    continue;
                }
                ("matrix", "") => "true, addend: true".into(),
                (_, "") => "true".into(),
                ("barrier", "blocking") => "Barrier::Blocking".into(),
                ("barrier", "deferred") => "Barrier::Deferred".into(),
                ("memory" | "orders", "block") => "Some(Scope::Block)".into(),
                ("memory", "far") | ("orders", "all") => "Some(Scope::All)".into(),
                ("signals", "read") => "Some(Signal::Read)".into(),
                ("signals", "write") => "Some(Signal::Write)".into(),
                ("results" | "reads", queue) => {
                    let known = queues.iter().position(|&known| known == queue);
                    queues.extend(known.is_none().then_some(queue));
                    known.unwrap_or(queues.len() - 1).to_string()
                }
                ("stall" | "usual", cycles) => cycles.parse::<u32>()?.to_string(),
                _ => return Err(format!("`{word}` is no trait of a class").into()),
            };
            write!(code, "{}: {value}, ", key.replace('-', "_"))?;
        }
        code += "..Class::PLAIN },\n";
        outlines.push(Outline {
            name,
            variable: traits.contains(&"variable"),
            matrix: traits.contains(&"matrix"),
        });
        for member in tail.split_ascii_whitespace() {
            let (mnemonic, modifiers) = member.split_once('.').unwrap_or((member, ""));
            let modifiers: Vec<_> = modifiers.split_terminator('.').collect();
            let fields = format!(
                "mnemonic: {mnemonic:?}, modifiers: &{modifiers:?}, last_sm: {last_sm}, class: ClassId({index})"
            );
            members.push((mnemonic, format!("Member {{ {fields} }},\n")));
        }
    }
    members.sort_by_key(|member| member.0);
    let members: String = members.into_iter().map(|member| member.1).collect();
    let code = format!(
        "static CLASSES: [Class; {}] = [\n{code}];\nstatic MEMBERS: &[Member] = &[\n{members}];\n",
        outlines.len()
    );
    Ok((code, outlines))
}
