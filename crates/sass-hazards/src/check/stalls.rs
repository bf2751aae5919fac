//! Stalls that are too short for a fixed latency.

use gpuasm_sass::Control;

use crate::distances::{Dependence, LONGEST_STALL, Visitor, cycles, stalling, walk};
use crate::model::Hazard;
use crate::summary::{Summary, Use, name};
use crate::{Finding, Kernel, Rule};

struct Stalls<'s> {
    summary: &'s Summary,
    short: Vec<(Dependence, u32)>,
}

/// Whether a load is issued and waited for between the two, which takes longer than arithmetic does.
fn awaits_load(summary: &Summary, dependence: &Dependence) -> bool {
    let (first, second) = (dependence.first.0, dependence.second.0);
    let mut loading = 0;
    dependence.entered == second
        && dependence.last + 1 == second
        && !dependence.first.1.class().class().matrix
        && summary.ops[first + 1..=second].iter().any(|op| {
            let waits = op.control.wait & loading != 0;
            let signalled = op
                .control
                .write
                .filter(|_| op.class.class().memory.is_some());
            loading |= signalled.map_or(0, |index| 1 << index);
            waits
        })
}

impl Visitor for Stalls<'_> {
    #[inline]
    fn horizon(&self, used: &Use) -> u8 {
        self.summary
            .model
            .longest(used.written, used.file, used.port)
            .least
    }

    #[inline]
    fn stall(&self, at: usize) -> u32 {
        cycles(self.summary.ops[at].control)
    }

    #[inline]
    fn visit(&mut self, dependence: &Dependence) -> u32 {
        let latency = dependence.latency(self.summary.model);
        if dependence.distance < latency.least.into() && !awaits_load(self.summary, dependence) {
            self.short.push((*dependence, latency.safe.into()));
        }
        0
    }
}

pub fn check(kernel: &Kernel, summary: &Summary, findings: &mut Vec<Finding>) {
    let mut stalls = Stalls {
        summary,
        short: Vec::new(),
    };
    walk(summary, &mut stalls);
    stalls.short.sort_by_key(|(dependence, needed)| {
        (
            dependence.second.0,
            std::cmp::Reverse(needed - dependence.distance),
        )
    });
    findings.extend(
        stalls
            .short
            .iter()
            .map(|(dependence, needed)| describe(kernel, summary, dependence, *needed)),
    );
}

fn describe(kernel: &Kernel, summary: &Summary, dependence: &Dependence, needed: u32) -> Finding {
    let &Dependence {
        hazard,
        register,
        first: (from, _),
        second: (at, _),
        distance,
        last,
        ..
    } = dependence;
    let (first, second) = (kernel.mnemonic(from), kernel.mnemonic(at));
    let (does, did, done) = match hazard {
        Hazard::Raw => ("reads", "writes", "written"),
        Hazard::Waw => ("overwrites", "writes", "written"),
        Hazard::War => ("overwrites", "reads", "read"),
    };
    let register = name(register);
    let plural = if distance == 1 { "" } else { "s" };
    let message = format!(
        "{second} {does} {register} {distance} cycle{plural} after {first} {did} it, but needs {needed}"
    );

    let (mut missing, mut mend) = (needed - distance, Vec::<(usize, Control)>::new());
    for position in (from..=last).rev() {
        let control = summary.ops[position].control;
        let more = missing.min(LONGEST_STALL.saturating_sub(cycles(control)));
        if more > 0 {
            mend.push((position, stalling(control, cycles(control) + more)));
            missing -= more;
        }
    }
    let steps = mend.iter().map(|&(position, control)| {
        let place = if position == from {
            ""
        } else {
            " between them"
        };
        format!(
            "change the code of the {}{place} to `{control}`",
            kernel.mnemonic(position)
        )
    });
    let padding =
        (missing > 0).then(|| format!("put `NOP`s that stall for {missing} cycles between them"));
    let help = steps.chain(padding).collect::<Vec<_>>().join(", and ");
    if missing > 0 {
        mend.clear();
    }
    Finding {
        mend,
        ..Finding::new(Rule::ShortStall, at, message, help)
            .caused_by(from, format!("{register} is {done} here"))
    }
}
