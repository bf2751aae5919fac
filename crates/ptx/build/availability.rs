//! Reads the learned versions and targets: `NAME FEATURE... : VERSION TARGET..., VERSION TARGET...`.

use std::collections::HashMap;

use crate::{Line, Result, Tables, names};

pub fn compile(
    lines: &[Line],
    opcodes: &[String],
    special_registers: &[String],
    targets: &[(String, u32)],
    tables: &mut Tables,
) {
    let mut gates: HashMap<&str, Vec<String>> = HashMap::new();
    for line in lines {
        let (subject, clauses) =
            line.check(line.text.split_once(" : ").ok_or("expected ` : `".into()));
        let mut words = subject.split_whitespace();
        let name = words.next().unwrap_or_default();
        // A line about a modifier that is no longer described waits for the next learning run.
        let Some(features) = words
            .map(|word| feature(word, tables))
            .collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        let clauses = clauses
            .split(',')
            .map(|text| line.check(clause(text, targets)));
        let clauses = tables.slice("Clause", &clauses.collect::<Vec<_>>());
        let features = features.join(", ");
        let gate = format!("Gate {{ features: &[{features}], clauses: {clauses} }}");
        gates.entry(name).or_default().push(gate);
    }
    for (table, names) in [
        ("OPCODE_GATES", opcodes),
        ("REGISTER_GATES", special_registers),
    ] {
        let row =
            |name: &String| tables.slice("Gate", gates.get(&**name).map_or(&[], |gates| gates));
        let rows: Vec<String> = names.iter().map(row).collect();
        names::table(table, "&[Gate]", rows.into_iter(), tables);
    }
}

fn feature(word: &str, tables: &Tables) -> Option<String> {
    let known = |name: &str| {
        tables
            .modifiers
            .contains(name)
            .then(|| names::variant(name))
    };
    let feature = match word.split_once('=') {
        Some(("operands", count)) => format!("Operands({count})"),
        Some((position, ty)) => format!("Type({}, Type::{})", position.get(1..)?, known(ty)?),
        None if word == "_" => "Sink".into(),
        None if word == "|" => "Pair".into(),
        None => match word.strip_prefix('!') {
            Some(absent) => format!("Without(Modifier::{})", known(absent)?),
            None => format!("With(Modifier::{})", known(word)?),
        },
    };
    Some(format!("Feature::{feature}"))
}

/// A version and the targets that have the feature from then on. `sm_80+` is sm_80 and all later.
fn clause(text: &str, targets: &[(String, u32)]) -> Result<String> {
    let mut words = text.split_whitespace();
    let version = names::version(words.next().unwrap_or_default())?;
    let mut mask = 0_u64;
    for word in words {
        let named = targets
            .iter()
            .find(|(name, _)| name == word.trim_end_matches('+'));
        let (_, least) = named.ok_or(format!("{word} is not a target"))?;
        for (index, (name, number)) in targets.iter().enumerate() {
            mask |= u64::from(name == word || word.ends_with('+') && number >= least) << index;
        }
    }
    Ok(format!(
        "Clause {{ version: {version}, targets: TargetSet({mask:#x}) }}"
    ))
}
