//! Finds where a description and ptxas differ, by trying every small change to samples of each form.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use gpuasm_ptx::description::Form;
use gpuasm_ptx::ir::{Instruction, Modifier, Opcode, Operand, Target, Type};

use super::generate::Generator;
use super::mutate::{place_mut, places, probes, vocabulary};
use super::verdicts::{Setting, Verdict};

/// Between them, these have every instruction.
const TARGETS: [Target; 6] = [
    Target::Sm107a,
    Target::Sm100a,
    Target::Sm90a,
    Target::Sm120a,
    Target::Sm110a,
    Target::Sm60,
];

const ONLY_PTXAS: &str = "only ptxas accepts";

/// For each instruction's text, the kind of change that made it and what was put in.
type Cases = BTreeMap<String, (String, String)>;

/// Prints the differences for `opcodes`, from `samples` instructions of each form.
pub fn run(opcodes: &[Opcode], samples: usize, seed: u64) -> Result<()> {
    let mut generator = Generator::new(seed, false);
    for &opcode in opcodes {
        let mut cases = Cases::new();
        for form in opcode.forms() {
            let combinations = form
                .slots
                .iter()
                .map(|slot| slot.choices.len() + usize::from(slot.optional))
                .product::<usize>();
            for lawless in (0..(2 * combinations).min(400 * samples)).map(|index| index % 2 == 1) {
                let text = generator.instruction(opcode, form, lawless).to_string();
                cases.insert(text, ("as described".into(), String::new()));
            }
        }
        for form in opcode
            .forms()
            .iter()
            .flat_map(|form| std::iter::repeat_n(form, samples))
        {
            let sample = generator.instruction(opcode, form, false);
            modifier_changes(&mut generator, form, &sample, &mut cases);
            operand_changes(&sample, &mut cases);
        }
        report(opcode, &cases)?;
    }
    Ok(())
}

fn modifier_changes(
    generator: &mut Generator,
    form: &Form,
    sample: &Instruction,
    cases: &mut Cases,
) {
    let own = vocabulary(sample.opcode);
    let mut add = |kind: String, new: String, change: &dyn Fn(&mut Vec<Modifier>)| {
        let mut modifiers = sample.modifiers.to_vec();
        change(&mut modifiers);
        let text = generator
            .with_modifiers(sample.opcode, form, &modifiers)
            .to_string();
        cases.entry(text).or_insert((kind, new));
    };
    // The 160 shapes of wgmma are all alike.
    for &new in Modifier::ALL
        .iter()
        .filter(|it| !it.name().starts_with("m64n") || it.name().starts_with("m64n8"))
    {
        let kind = if sample.modifiers.contains(&new) {
            "repeat"
        } else {
            "add"
        };
        add(kind.into(), new.to_string(), &|modifiers| {
            modifiers.push(new)
        });
    }
    for (at, old) in sample.modifiers.iter().enumerate() {
        add("drop".into(), old.to_string(), &|modifiers| {
            _ = modifiers.remove(at)
        });
        add("move last".into(), old.to_string(), &|modifiers| {
            modifiers[at..].rotate_left(1)
        });
        let types = Type::ALL
            .iter()
            .map(|&ty| Modifier::from(ty))
            .filter(|_| old.as_type().is_some());
        for new in types.chain(
            own.iter()
                .copied()
                .filter(|it| it.as_type().is_none() && old.as_type().is_none()),
        ) {
            add("replace".into(), format!("{old}>{new}"), &|modifiers| {
                modifiers[at] = new
            });
        }
    }
}

fn operand_changes(sample: &Instruction, cases: &mut Cases) {
    let mut add = |kind: String, new: String, change: &dyn Fn(&mut Vec<Operand>)| {
        let mut changed = sample.clone();
        change(&mut changed.operands);
        cases.entry(changed.to_string()).or_insert((kind, new));
    };
    // ptxas crashes on so many vector registers that finding which would take most of the time.
    for probe in probes()
        .into_iter()
        .filter(|probe| !probe.to_string().starts_with("%v"))
    {
        add("one more operand".into(), probe.to_string(), &|operands| {
            operands.push(probe.clone())
        });
        for path in places(&sample.operands, false) {
            let mut operands = sample.operands.clone();
            // Only names and constants parse inside another operand.
            if path.len() == 1
                || probe.parts().is_empty()
                    && (probe != Operand::Sink || matches!(operands[path[0]], Operand::Vector(_)))
            {
                let in_pair = path.len() > 1 && matches!(operands[path[0]], Operand::Pair(_));
                if !(in_pair && probe.name().is_none()) {
                    *place_mut(&mut operands, &path) = probe.clone();
                    add(format!("operand {path:?}"), probe.to_string(), &|all| {
                        all.clone_from(&operands)
                    });
                }
            }
        }
    }
    for at in 0..sample.operands.len() {
        add("drop operand".into(), at.to_string(), &|operands| {
            _ = operands.remove(at)
        });
        for length in [1, 2, 3, 4, 8] {
            add(
                format!("length of operand {at}"),
                length.to_string(),
                &|operands| {
                    let last = operands[at].parts().len().saturating_sub(1);
                    let path = if matches!(operands[at], Operand::Tuple(_)) {
                        vec![at, last]
                    } else {
                        vec![at]
                    };
                    if let Operand::Vector(elements) = place_mut(operands, &path) {
                        elements.resize(length, elements[0].clone());
                    }
                },
            );
        }
    }
}

fn is_about_target(message: &str) -> bool {
    message.contains(".target")
        || message.contains("architecture")
        || message.contains("but the target is")
}

/// ptxas's verdict on the first target that has each instruction, with that target.
fn on_any_target(lines: &[&str]) -> Result<Vec<(Verdict, Target)>> {
    let mut verdicts = vec![(vec![".target".to_string()], TARGETS[0]); lines.len()];
    for target in TARGETS {
        let is_open = |verdict: &Verdict| {
            !verdict.is_empty() && verdict.iter().all(|message| is_about_target(message))
        };
        let open: Vec<usize> = (0..lines.len())
            .filter(|&index| is_open(&verdicts[index].0))
            .collect();
        let again: Vec<&str> = open.iter().map(|&index| lines[index]).collect();
        for (index, verdict) in open
            .into_iter()
            .zip(Setting::latest(target).front_end(&again)?)
        {
            verdicts[index] = (verdict, target);
        }
    }
    Ok(verdicts)
}

fn report(opcode: Opcode, cases: &Cases) -> Result<()> {
    let lines: Vec<&str> = cases.keys().map(String::as_str).collect();
    let ours = Setting::latest(TARGETS[0]).ours(&lines)?;
    let mut groups: BTreeMap<_, Vec<(&str, &str, Target)>> = BTreeMap::new();
    for (((line, (kind, new)), (theirs, target)), mut ours) in
        cases.iter().zip(on_any_target(&lines)?).zip(ours)
    {
        if target == Target::Sm60 && theirs.is_empty() {
            ours = Setting::latest(target).ours(&[line])?.concat();
        }
        let why = match (
            theirs.last(),
            ours.iter().all(|message| is_about_target(message)),
        ) {
            (Some(message), true) => format!(
                "ptxas: {}",
                message.replace(|c: char| c.is_ascii_digit(), "")
            ),
            (None, false) => ONLY_PTXAS.into(),
            _ => continue,
        };
        groups
            .entry((kind, why))
            .or_default()
            .push((line, new, target));
    }
    for ((kind, why), members) in groups {
        // The later stages of ptxas refuse some of what its first accepts, so a few are compiled.
        for &(example, _, target) in members.iter().step_by(members.len().div_ceil(3)) {
            if Setting::latest(target).compiled(&[example])?[0].is_empty() == (why == ONLY_PTXAS) {
                let news: BTreeSet<&str> = members.iter().map(|(_, new, _)| *new).collect();
                println!(
                    "{opcode}\t{kind}\t{}\t{why}\t{example}",
                    Vec::from_iter(news).join(" ")
                );
                break;
            }
        }
    }
    Ok(())
}
