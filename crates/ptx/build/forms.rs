//! Reads the `.forms` files: definitions, then blocks of forms and rules.

use std::collections::{BTreeMap, HashMap};

use crate::{Line, Result, Tables, names, operands};

/// Opcodes with the forms and rules written under them.
#[derive(Default)]
struct Block {
    opcodes: Vec<String>,
    /// Each form's slots and operands.
    forms: Vec<(String, String)>,
    /// The modifiers in those slots.
    words: Vec<String>,
    rules: Vec<String>,
    /// Sets of modifiers that ptxas passes over.
    ignored: Vec<String>,
}

/// Writes the forms of every opcode and returns the opcodes, sorted.
pub fn compile(lines: Vec<Line>, tables: &mut Tables) -> Vec<String> {
    let (definitions, lines): (Vec<_>, Vec<_>) =
        (lines.into_iter()).partition(|line| line.text.starts_with(['$', '@']));
    let mut defined = HashMap::new();
    for line in &definitions {
        let (name, text) = line.check(line.text.split_once('=').ok_or("expected `=`".into()));
        let earlier = defined.insert(name.trim(), line.check(expand_ranges(text.trim())));
        assert!(earlier.is_none(), "{}: {name} is defined twice", line.place);
    }

    let repeatable = tables.set(&defined["$repeatable"]);
    let ignored_by_all = substitute("$ignored", &defined).expect("common.forms defines it");
    tables.source += &format!("pub(crate) static REPEATABLE: &[Modifier] = {repeatable};\n");

    let mut blocks: Vec<Block> = Vec::new();
    for line in &lines {
        if !line.text.starts_with(' ') {
            blocks.push(Block {
                opcodes: line.text.split_whitespace().map(String::from).collect(),
                ..Block::default()
            });
            continue;
        }
        let block = line.check(blocks.last_mut().ok_or("expected an opcode".into()));
        let text = line.check(substitute(&line.text, &defined));
        match text.split_once(" :") {
            Some((modifiers, operands)) => {
                let operands = line.check(operands::list(operands, tables));
                block
                    .words
                    .extend(modifiers.split([' ', '|', '?']).map(String::from));
                block.forms.push((slots(modifiers, tables), operands));
            }
            None => match text.trim().strip_prefix("ignores ") {
                Some(set) => block.ignored.push(tables.set(set)),
                None => block.rules.push(line.check(rule(&text, tables))),
            },
        }
    }

    let mut forms: BTreeMap<&String, Vec<String>> = BTreeMap::new();
    for block in blocks.iter().filter(|block| !block.forms.is_empty()) {
        for opcode in &block.opcodes {
            let for_all = |other: &&Block| other.forms.is_empty() && other.opcodes.contains(opcode);
            let sources = [block].into_iter().chain(blocks.iter().filter(for_all));
            let rules: Vec<String> = sources
                .clone()
                .flat_map(|block| block.rules.clone())
                .collect();
            let has = |word: &str| {
                blocks
                    .iter()
                    .any(|it| it.opcodes.contains(opcode) && it.words.iter().any(|own| own == word))
            };
            let foreign: Vec<&str> = ignored_by_all
                .split('|')
                .filter(|word| !has(word))
                .collect();
            let ignored = sources
                .flat_map(|block| block.ignored.clone())
                .chain([tables.set(&foreign.join("|"))]);
            let ignored = tables.slice("&[Modifier]", &ignored.collect::<Vec<_>>());
            let rules = tables.slice("Rule", &rules);
            let form = |(slots, operands): &(String, String)| {
                format!(
                    "Form {{ slots: {slots}, operands: {operands}, rules: {rules}, ignored: {ignored} }}"
                )
            };
            forms
                .entry(opcode)
                .or_default()
                .extend(block.forms.iter().map(form));
        }
    }
    for opcode in blocks.iter().flat_map(|block| &block.opcodes) {
        assert!(forms.contains_key(opcode), "{opcode} has rules but no form");
    }
    let rows: Vec<String> = forms
        .values()
        .map(|forms| tables.slice("Form", forms))
        .collect();
    names::table("FORMS", "&[Form]", rows.into_iter(), tables);
    forms.into_keys().cloned().collect()
}

/// Spells out `m64n<8..24 by 8>k8` as `m64n8k8|m64n16k8|m64n24k8`.
fn expand_ranges(text: &str) -> Result<String> {
    let mut choices = Vec::new();
    for choice in text.split('|') {
        let [before, range, after] = choice.split(['<', '>']).collect::<Vec<_>>()[..] else {
            choices.push(choice.to_string());
            continue;
        };
        let numbers = range.split(['.', ' ']).filter_map(|word| word.parse().ok());
        let [first, last, step] = numbers.collect::<Vec<usize>>()[..] else {
            return Err("expected <first..last by step>".into());
        };
        choices.extend(
            (first..=last)
                .step_by(step)
                .map(|n| format!("{before}{n}{after}")),
        );
    }
    Ok(choices.join("|"))
}

/// Replaces each `$set` and `@operands` by its definition.
fn substitute(text: &str, defined: &HashMap<&str, String>) -> Result<String> {
    let Some(start) = text.find(['$', '@']) else {
        return Ok(text.into());
    };
    let rest = text[start + 1..].trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
    let name = &text[start..text.len() - rest.len()];
    let definition = defined.get(name).ok_or(format!("{name} is not defined"))?;
    substitute(&format!("{}{definition}{rest}", &text[..start]), defined)
}

fn slots(text: &str, tables: &mut Tables) -> String {
    let slot = |word: &str| {
        let choices = tables.set(word.trim_end_matches('?'));
        format!(
            "Slot {{ choices: {choices}, optional: {} }}",
            word.ends_with('?')
        )
    };
    let slots: Vec<String> = text.split_whitespace().map(slot).collect();
    assert!(slots.len() <= 32, "the matcher keeps one bit for each slot");
    tables.slice("Slot", &slots)
}

fn rule(text: &str, tables: &mut Tables) -> Result<String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let [condition @ .., verb @ ("need" | "not"), set] = &words[..] else {
        return Err(
            "expected a form with ` :`, or a rule that ends `need SET` or `not SET`".into(),
        );
    };
    let mut sets = |sets: &[&str]| {
        let sets: Vec<String> = sets.iter().map(|set| tables.set(set)).collect();
        tables.slice("&[Modifier]", &sets)
    };
    let condition = match condition {
        [] => "With(&[])".into(),
        ["with", rest @ ..] => format!("With({})", sets(rest)),
        ["types", rest @ ..] => format!("Types({})", sets(rest)),
        ["from", version, target] => {
            let (version, target) = (names::version(version)?, names::variant(target));
            format!("From({version}, Target::{target})")
        }
        _ => return Err("a rule starts with `with`, `types` or `from`".into()),
    };
    let (needed, set) = (*verb == "need", tables.set(set));
    let rule =
        format!("Rule {{ condition: Condition::{condition}, needed: {needed}, set: {set} }}");
    Ok(tables.constant("Rule", rule))
}
