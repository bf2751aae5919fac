//! Checks the files of `rules/` and compiles them to the tables of `src/model`.

mod events;
mod expressions;
mod lines;
mod pairs;
#[expect(dead_code, reason = "most fields are only printed")]
#[path = "../src/model/rule.rs"]
mod rule;
#[expect(dead_code, reason = "only the names are needed here")]
#[path = "../src/vocabulary.rs"]
mod vocabulary;

use std::fmt::Debug;
use std::path::PathBuf;

use gpuasm_amdgpu_description::chips::INSTRUCTION_SETS;

use self::expressions::Pool;
use self::rule::Condition;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=rules");
    let mut pool = Pool::default();
    let classes = pool.read_classes();
    let (events, fences) = events::read(&mut pool);
    let pairs = pairs::read(&mut pool);
    require_at_most(32, &events, "events");
    require_at_most(128, &pairs, "pairs");
    let code = [
        format!("pub static TEXT: &str = {:?};\n", pool.text),
        table("PATTERNS", "(Option<Text>, Text)", &pool.patterns),
        table("ALTERNATIVES", "Alternative", &pool.alternatives),
        table("CLASSES", "(Condition, (u8, Expression))", &classes),
        table("EVENTS", "(Condition, (u8, Event, u128, u128))", &events),
        table("FENCES", "(Condition, (Fence, u128))", &fences),
        table("PAIRS", "(Condition, Pair)", &pairs),
        class_constants(&pool.classes),
    ];
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    std::fs::write(folder.join("rules.rs"), code.concat())
}

/// The analyses keep sets of a target's rules as masks.
fn require_at_most<T>(most: usize, rules: &[(Condition, T)], what: &str) {
    for (bit, name) in INSTRUCTION_SETS.iter().enumerate() {
        let own = rules.iter().filter(|rule| rule.0.sets >> bit & 1 != 0);
        assert!(own.count() <= most, "{name} has more than {most} {what}");
    }
}

fn table(name: &str, kind: &str, rows: &[impl Debug]) -> String {
    format!("pub static {name}: [{kind}; {}] = {rows:?};\n", rows.len())
}

/// The bit of each class, and `CLAUSE_TYPES` for all that start with `clause-`.
fn class_constants(names: &[&str]) -> String {
    let (mut code, mut clauses) = (String::new(), 0u128);
    for (bit, name) in names.iter().enumerate() {
        clauses |= u128::from(name.starts_with("clause-")) << bit;
        if name.starts_with(char::is_alphabetic) {
            let name = name.to_ascii_uppercase().replace('-', "_");
            code += &format!("pub const {name}: u128 = 1 << {bit};\n");
        }
    }
    format!(
        "#[allow(dead_code)]\npub mod class {{\n{code}pub const CLAUSE_TYPES: u128 = {clauses};\n}}\n"
    )
}
