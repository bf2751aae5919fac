//! The names of hardware registers, messages and buffer formats, and other spellings of mnemonics.

use std::collections::{BTreeMap, BTreeSet};

use gpuasm_amdgpu_description::learned::Fact;
use gpuasm_amdgpu_description::split_suffix;

use super::draft::Draft;
use crate::amd::llvm::Assembler;

/// The name that LLVM prints for each value of each table.
pub fn names(generation: u8, assembler: &mut Assembler) -> Vec<Fact> {
    let mut facts = Vec::new();
    let mut learn = |table, value, prefix, lines: &[String]| {
        let printed: Vec<_> = lines
            .iter()
            .filter_map(|line| assembler.ask(line)?.ok())
            .collect();
        facts.extend(printed.iter().find_map(|(text, _)| {
            let name = text[text.find(prefix)?..].split([',', ')', ']']).next()?;
            Some(Fact::Name(table, value, name.to_owned()))
        }));
    };
    for id in 0..64 {
        learn(
            "hwreg",
            id,
            "HW_REG_",
            &[format!("s_getreg_b32 s0, {}", 0xf800 | id)],
        );
    }
    for id in 0..if generation < 11 { 16 } else { 256 } {
        // Some messages are named only together with an operation.
        let operations = if generation < 11 { 0..2 } else { 0..1 };
        let lines: Vec<_> = operations
            .map(|operation| format!("s_sendmsg {}", id | operation << 4))
            .collect();
        learn("message", id, "MSG_", &lines);
    }
    for id in (0..128).filter(|_| generation >= 10) {
        learn(
            "format",
            id,
            "BUF_FMT_",
            &[format!(
                "tbuffer_load_format_x v0, off, s[0:3], s0 format:{id}"
            )],
        );
    }
    facts
}

/// The `candidates` that LLVM takes as spellings of the mnemonics of `drafts`.
pub fn aliases<'d>(
    candidates: &BTreeSet<String>,
    drafts: impl Iterator<Item = &'d Draft<'d>>,
    assembler: &mut Assembler,
) -> Vec<Fact> {
    let mut samples: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for draft in drafts.filter(|draft| draft.encoding.suffix <= 2) {
        let (mnemonic, operands) = draft
            .text
            .split_at(draft.text.find(' ').unwrap_or(draft.text.len()));
        let pair = if draft.other_half.is_empty() {
            String::new()
        } else {
            format!(" :: {}", draft.other_half)
        };
        samples
            .entry(split_suffix(mnemonic).0)
            .or_default()
            .push(format!("{operands}{pair}"));
    }
    let mut facts = Vec::new();
    for alias in candidates
        .iter()
        .filter(|alias| !samples.contains_key(alias.as_str()))
    {
        match assembler.ask(alias) {
            Some(Err(message)) if !message.contains("too few operands") => continue,
            None => continue,
            Some(_) => {}
        }
        // The operands of the right mnemonic are the ones to try, so the likeliest come first.
        let mut nearest: Vec<_> = samples.iter().collect();
        nearest.sort_by_cached_key(|(name, _)| {
            (
                name.get(..2) != alias.get(..2),
                strsim::levenshtein(name, alias),
            )
        });
        let (mut tried, mut unanswered) = (BTreeSet::new(), 0);
        for operands in nearest
            .iter()
            .flat_map(|(_, operands)| operands.iter())
            .filter(|text| tried.insert(*text))
        {
            match assembler.ask(&format!("{alias}{operands}")) {
                Some(Ok((text, _))) if unanswered == 0 => {
                    let mnemonic = split_suffix(text.split(' ').next().unwrap_or_default()).0;
                    let plainest = samples.get(mnemonic).and_then(|operands| operands.first());
                    let [meant, own] = [alias, mnemonic]
                        .map(|name| assembler.ask(&format!("{name}{}", plainest?)));
                    // Some stand only for the long encoding.
                    let suffix = if meant != own && meant.is_some_and(|answer| answer.is_ok()) {
                        "_e64"
                    } else {
                        ""
                    };
                    facts.extend(
                        (mnemonic != alias)
                            .then(|| Fact::Alias(alias.clone(), format!("{mnemonic}{suffix}"))),
                    );
                    break;
                }
                None if unanswered == 15 => break,
                None => unanswered += 1,
                Some(_) => {}
            }
        }
    }
    facts
}
