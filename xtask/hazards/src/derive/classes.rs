//! What ptxas's code shows of each class, whatever the registers.

use std::collections::BTreeMap;

use gpuasm_sass::Instruction;
use gpuasm_sass_hazards::Kernel;
use gpuasm_sass_hazards::model::{ClassId, Hazard};
use gpuasm_sass_hazards::observe::dependences;
use rustc_hash::FxHashMap;

use super::Counts;

/// The longest gap that is learned between instructions that share no register.
const LONGEST_GAP: usize = 16;
/// The times that a gap must have been seen.
const GAP_PROOFS: u64 = 50;
/// The times that two classes must have been seen to issue together.
const PAIR_PROOFS: u64 = 20;

#[derive(Default)]
struct Signals {
    /// The kernels in which it has results, and those of them in which its queue has scoreboards.
    kernels: u64,
    signalling_kernels: u64,
    signalled: bool,
    /// Whether a result was read by the same class with no wait since.
    forwards: bool,
    /// The same, where that result had a scoreboard.
    forwards_signalled: bool,
    stalls: Counts,
}

/// Which classes have a variable latency, their least stalls, the gaps between them, and which issue together.
pub fn text(corpus: &[Kernel]) -> String {
    let mut classes = BTreeMap::<ClassId, Signals>::new();
    let mut gaps = FxHashMap::<(ClassId, ClassId), Counts>::default();
    let mut pairs = BTreeMap::<(ClassId, ClassId), u64>::new();
    for kernel in corpus {
        dependences(kernel, |dependence| {
            let (class, between) = (
                dependence.first.1.class(),
                dependence.first.0 + 1..=dependence.second.0,
            );
            if dependence.certain
                && dependence.hazard == Hazard::Raw
                && class == dependence.second.1.class()
                && !class.class().variable
            {
                let waits = |instruction: &Instruction| {
                    instruction.control().wait != 0 || instruction.mnemonic() == "DEPBAR"
                };
                let (seen, forwards) = (
                    classes.entry(class).or_default(),
                    !kernel.code[between].iter().flatten().any(waits),
                );
                seen.forwards |= forwards;
                seen.forwards_signalled |= forwards
                    && kernel.code[dependence.first.0]
                        .is_some_and(|first| first.control().write.is_some());
            }
        });
        let (mut recent, mut now) = (Vec::<(ClassId, usize)>::new(), 0);
        let (mut present, mut signalling) = (Vec::new(), [false; 256]);
        let mut paired = None;
        for instruction in kernel.code.iter().flatten() {
            let (class, control) = (ClassId::of(instruction), instruction.control());
            if let Some(first) = paired.take() {
                *pairs.entry((first, class)).or_default() += 1;
            }
            // Code built with -G drains after each instruction, and shows nothing.
            if control.stall == 0 && control.yields {
                recent.clear();
                continue;
            }
            let signals = classes.entry(class).or_default();
            paired = (control.stall == 0).then_some(class);
            signals.stalls.0[usize::from(control.stall.max(1))] += 1;
            signals.signalled |= control.write.is_some();
            signalling[usize::from(class.class().results)] |= control.write.is_some();
            if !class.class().variable
                && !present.contains(&class)
                && instruction.registers().any(|used| used.written)
            {
                present.push(class);
            }
            recent.retain(|&(_, issued)| now - issued <= LONGEST_GAP);
            for &(earlier, issued) in &recent {
                gaps.entry((earlier, class)).or_default().0[now - issued] += 1;
            }
            recent.retain(|&(earlier, _)| earlier != class);
            recent.push((class, now));
            now += usize::from(control.stall);
        }
        for class in present {
            let signals = classes.entry(class).or_default();
            signals.kernels += 1;
            signals.signalling_kernels += u64::from(signalling[usize::from(class.class().results)]);
        }
    }
    let mut text = String::from(
        "\n# fixed|variable CLASS LEAST-STALL [forwards] [optional]  # instructions seen\n",
    );
    for (id, seen) in &classes {
        let is_optional = seen.signalled && seen.signalling_kernels < seen.kernels;
        let is_variable = id.class().variable || seen.signalled && !is_optional;
        let kind = if is_variable { "variable" } else { "fixed" };
        let forwards = if seen.forwards_signalled || is_variable && seen.forwards {
            " forwards"
        } else {
            ""
        };
        let optional = if is_optional { " optional" } else { "" };
        let (name, stall, count) = (
            id.class().name,
            seen.stalls.shortest(),
            seen.stalls.0.iter().sum::<u64>(),
        );
        text += &format!("{kind} {name} {stall}{forwards}{optional}  # {count}\n");
    }
    text.push_str("\n# gap FIRST SECOND CYCLES  # times seen\n");
    for ((first, second), counts) in gaps.into_iter().collect::<BTreeMap<_, _>>() {
        let gap = counts.shortest();
        if gap > classes[&first].stalls.shortest()
            && counts.0[gap] >= GAP_PROOFS
            && counts.0[gap] * 4 >= counts.0[gap + 1]
        {
            text += &format!(
                "gap {} {} {gap}  # {}\n",
                first.class().name,
                second.class().name,
                counts.0[gap]
            );
        }
    }
    pairs.retain(|_, &mut times| times >= PAIR_PROOFS);
    if !pairs.is_empty() {
        text.push_str("\n# pair FIRST SECOND  # times seen\n");
    }
    for ((first, second), times) in pairs {
        text += &format!(
            "pair {} {}  # {times}\n",
            first.class().name,
            second.class().name
        );
    }
    text
}
