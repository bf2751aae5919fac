//! The enums of names: opcodes, modifiers, types, special registers and targets.

use std::fmt::Write;

use crate::{Line, Result, Tables};

/// The Rust spelling of a PTX name: `L2::cache_hint` is `L2CacheHint`, `2d` is `_2d`.
pub fn variant(name: &str) -> String {
    let mut variant = String::new();
    for word in name.split(|c: char| !c.is_ascii_alphanumeric()) {
        let Some(first) = word.chars().next() else {
            continue;
        };
        if first.is_ascii_digit() && variant.chars().last().is_none_or(|c| c.is_ascii_digit()) {
            variant.push('_');
        }
        variant.push(first.to_ascii_uppercase());
        variant.push_str(&word[1..]);
    }
    variant
}

/// The expression for the version written `8.6`.
pub fn version(text: &str) -> Result<String> {
    let (major, minor) = text.split_once('.').ok_or("expected a version")?;
    Ok(format!("Version::new({major}, {minor})"))
}

/// Writes an enum of sorted `names`, each shown after `prefix`.
fn enumeration(ty: &str, doc: &str, prefix: &str, names: &[String], tables: &mut Tables) {
    assert!(names.is_sorted(), "{ty} is looked up by binary search");
    let variants = names
        .iter()
        .map(|name| format!("{} = {name:?}", variant(name)));
    let variants = variants.collect::<Vec<_>>().join(", ");
    let _ = writeln!(
        tables.source,
        "names! {{ {doc:?} {ty} {prefix:?} {variants} }}"
    );
}

/// Writes a table with one row for each variant of an enum.
pub fn table(name: &str, ty: &str, rows: impl Iterator<Item = String>, tables: &mut Tables) {
    let rows = rows.collect::<Vec<_>>().join(",\n");
    let _ = writeln!(
        tables.source,
        "pub(crate) static {name}: &[{ty}] = &[{rows}];"
    );
}

pub fn opcodes_and_modifiers(opcodes: &[String], tables: &mut Tables) {
    let doc = "An instruction's name: the words whose order is fixed, as in `cp.async.bulk`.";
    enumeration("Opcode", doc, "", opcodes, tables);
    let modifiers: Vec<String> = tables.modifiers.iter().cloned().collect();
    let doc = "A word after an instruction's name: a type, state space, rounding mode and so on.";
    enumeration("Modifier", doc, ".", &modifiers, tables);
}

/// Writes `Type`, whose names are all modifiers too. Comes after the last use of a modifier.
pub fn types(lines: &[Line], tables: &mut Tables) {
    let mut types = Vec::new();
    for line in lines {
        let mut words = line.text.split_whitespace();
        let kind = words.next().unwrap_or_default();
        for word in words {
            let (name, bits) = line.check(word.split_once(':').ok_or("expected name:bits".into()));
            let row = format!("(TypeKind::{kind}, {bits}, Modifier::{})", variant(name));
            types.push((name.to_string(), row));
        }
    }
    types.sort();
    let (names, rows): (Vec<_>, Vec<_>) = types.into_iter().unzip();
    enumeration(
        "Type",
        "The type of a variable or operand.",
        ".",
        &names,
        tables,
    );
    table(
        "TYPES",
        "(TypeKind, u16, Modifier)",
        rows.into_iter(),
        tables,
    );
    tables.modifiers.extend(names.iter().cloned());
    let row = |name| match names.contains(name) {
        true => format!("Some(Type::{})", variant(name)),
        false => "None".into(),
    };
    let rows: Vec<String> = tables.modifiers.iter().map(row).collect();
    table("MODIFIER_TYPES", "Option<Type>", rows.into_iter(), tables);
}

/// Writes `SpecialRegister` and returns its names.
pub fn special_registers(lines: &[Line], tables: &mut Tables) -> Vec<String> {
    let mut registers = Vec::new();
    for line in lines {
        let mut words = line.text.split_whitespace();
        let ty = words.next().unwrap_or_default();
        let scalar = ty.trim_end_matches(".v4");
        let row = format!("(Type::{}, {})", variant(scalar), scalar != ty);
        for word in words {
            let Some((stem, count)) = word.trim_end_matches('>').split_once('<') else {
                registers.push((word.to_string(), row.clone()));
                continue;
            };
            let count: u32 = line.check(count.parse().map_err(|_| "expected <count>".into()));
            registers.extend((0..count).map(|index| (format!("{stem}{index}"), row.clone())));
        }
    }
    registers.sort();
    let (names, rows): (Vec<_>, Vec<_>) = registers.into_iter().unzip();
    enumeration(
        "SpecialRegister",
        "A predefined, read-only register.",
        "",
        &names,
        tables,
    );
    table(
        "SPECIAL_REGISTERS",
        "(Type, bool)",
        rows.into_iter(),
        tables,
    );
    names
}

/// Writes `Target` and returns its names, each with its number.
pub fn targets(lines: &[Line], tables: &mut Tables) -> Vec<(String, u32)> {
    let mut targets = Vec::new();
    for line in lines {
        let (name, first) = line.text.split_once(' ').unwrap_or_default();
        let digits = name.trim_matches(|c: char| !c.is_ascii_digit());
        let number: u32 = line.check(digits.parse().map_err(|_| "expected sm_N".into()));
        let row = format!("({number}, {})", line.check(version(first)));
        targets.push(((name.to_string(), number), row));
    }
    targets.sort();
    let (targets, rows): (Vec<_>, Vec<_>) = targets.into_iter().unzip();
    let names: Vec<String> = targets.iter().map(|(name, _)| name.clone()).collect();
    enumeration(
        "Target",
        "An architecture that `.target` can name.",
        "",
        &names,
        tables,
    );
    table("TARGETS", "(u32, Version)", rows.into_iter(), tables);
    targets
}
