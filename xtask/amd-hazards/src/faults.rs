//! Faults that are certain, planted in the source of compiled code.
//!
//! Each is made within straight-line code, from the ISA manuals and with none of the checker's rules.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::Result;
use fastrand::Rng;
use gpuasm_amdgpu::{File, Instruction, RegisterUse, Role, Target};

use crate::source::{Source, build, is_wait, mnemonic};

/// The lines that one fault may span.
const WINDOW: usize = 48;
/// The lines between two faults of one function, so that neither hides the other.
const SPACING: usize = 300;
const MOST_ROUNDS: usize = 400;

pub struct Planted {
    pub kind: &'static str,
    /// The lines that were changed, if it was not found.
    pub missed: Option<String>,
}

/// Lines to replace, each with one or more, and the line of the window at which the rule must be reported.
struct Fault {
    changes: Vec<(usize, String)>,
    at: usize,
    rule: &'static str,
}

/// Instructions that follow each other with no label between.
struct Window {
    target: Target,
    code: Vec<Instruction>,
}

type Maker = fn(&Window) -> Option<Fault>;

/// Each kind of fault, and its weight.
const KINDS: [(&str, Maker, usize); 11] = [
    (
        "the waits before a use are removed",
        Window::remove_waits,
        6,
    ),
    ("a wait is one too weak", Window::weaken_wait, 4),
    (
        "a result is overwritten before it arrives",
        Window::overwrite,
        2,
    ),
    (
        "a load reads a scalar that a vector instruction has just written",
        Window::scalar_to_memory,
        1,
    ),
    (
        "DPP reads what has just been written",
        Window::write_to_dpp,
        1,
    ),
    (
        "v_div_fmas follows a write of vcc",
        Window::compare_to_divide,
        1,
    ),
    (
        "the data of a wide store is overwritten",
        Window::overwrite_store,
        1,
    ),
    ("a matrix result is read at once", Window::read_matrix, 1),
    ("a clause holds a scalar move", Window::split_clause, 1),
    (
        "a delay is before the wrong instruction",
        Window::move_delay,
        1,
    ),
    (
        "a register is past the descriptor's count",
        Window::high_register,
        1,
    ),
];

pub fn overlap(first: &RegisterUse, second: &RegisterUse) -> bool {
    first.file == second.file
        && first.index < second.index + u16::from(second.count)
        && second.index < first.index + u16::from(first.count)
}

impl Window {
    fn name(&self, at: usize) -> &'static str {
        self.code[at].mnemonic()
    }

    fn before(&self, at: usize, line: &str, rule: &'static str) -> Option<Fault> {
        Some(Fault {
            changes: vec![(at, format!("  {line}\n  {}", self.code[at]))],
            at,
            rule,
        })
    }

    fn after(&self, at: usize, line: &str, rule: &'static str) -> Option<Fault> {
        Some(Fault {
            changes: vec![(at, format!("  {}\n  {line}", self.code[at]))],
            at,
            rule,
        })
    }

    fn operand(&self, at: usize, name: &str) -> Option<RegisterUse> {
        Some(
            self.code[at]
                .accesses()
                .find(|access| access.operand == name)?
                .registers,
        )
    }

    /// What the first instruction loads, if it is a load.
    fn loaded(&self) -> Option<RegisterUse> {
        let is_load = self.name(0).contains("_load") || self.name(0).starts_with("ds_read");
        self.code[0]
            .registers()
            .first()
            .copied()
            .filter(|used| is_load && used.role == Role::Written)
    }

    /// The first instruction that touches what the first loads, if that reads it.
    fn reader(&self) -> Option<usize> {
        let loaded = self.loaded()?;
        let touching = |at: usize| {
            self.code[at]
                .registers()
                .into_iter()
                .filter(move |used| overlap(used, &loaded))
        };
        let at = (1..self.code.len()).find(|&at| touching(at).next().is_some())?;
        touching(at)
            .any(|used| used.role == Role::Read)
            .then_some(at)
    }

    fn remove_waits(&self) -> Option<Fault> {
        let at = self.reader()?;
        let changes = (1..at)
            .filter(|&at| is_wait(self.name(at)))
            .map(|at| (at, "  s_nop 0".to_owned()));
        Some(Fault {
            changes: changes.collect(),
            at,
            rule: "missing-wait",
        })
    }

    /// Lets one more operation be unfinished than have been issued after the load.
    fn weaken_wait(&self) -> Option<Fault> {
        let mut fault = self.remove_waits()?;
        let is_lds = self.name(0).starts_with("ds_");
        let is_like = |at: usize| match self.code[at].encoding() {
            "DS" => is_lds,
            "SMEM" => is_lds && self.target.generation() < 12,
            "FLAT" | "MUBUF" | "MTBUF" | "VBUFFER" => !is_lds || self.name(at).starts_with("flat_"),
            _ => false,
        };
        let (last, line) = fault
            .changes
            .last_mut()
            .filter(|_| is_like(0) && !self.name(0).starts_with("flat_"))?;
        let count =
            Some((0..*last).filter(|&at| is_like(at)).count()).filter(|&count| count < 15)?;
        *line = match (self.target.generation() < 12, is_lds) {
            (true, true) => format!("  s_waitcnt lgkmcnt({count})"),
            (true, false) => format!("  s_waitcnt vmcnt({count})"),
            (false, true) => format!("  s_wait_dscnt {count}"),
            (false, false) => format!("  s_wait_loadcnt {count}"),
        };
        Some(fault)
    }

    fn overwrite(&self) -> Option<Fault> {
        let line = match self.loaded()? {
            RegisterUse {
                file: File::Vector,
                index,
                count,
                ..
            } => format!("v_mov_b32 v{}, 0", index + u16::from(count) - 1),
            RegisterUse {
                file: File::Scalar,
                index: index @ ..100,
                ..
            } => format!("s_mov_b32 s{index}, 0"),
            _ => return None,
        };
        self.after(0, &line, "missing-wait")
    }

    fn gcn(&self) -> Option<()> {
        (self.target.generation() < 10).then_some(())
    }

    fn scalar_to_memory(&self) -> Option<Fault> {
        let base = self
            .gcn()
            .and(self.operand(0, "srsrc").or(self.operand(0, "saddr")))?;
        self.before(
            0,
            &format!(
                "v_readfirstlane_b32 s{}, v0",
                Some(base.index).filter(|&index| index < 100)?
            ),
            "wait-states",
        )
    }

    fn write_to_dpp(&self) -> Option<Fault> {
        let source = self
            .gcn()
            .and(self.operand(0, "src0"))
            .filter(|_| self.name(0).ends_with("_dpp"))?;
        self.before(
            0,
            &format!("v_mov_b32 v{}, 0\n  s_nop 0", source.index),
            "wait-states",
        )
    }

    fn compare_to_divide(&self) -> Option<Fault> {
        self.gcn()
            .filter(|()| self.name(0).starts_with("v_div_fmas"))?;
        self.before(0, "v_cmp_eq_u32 vcc, 0, v0\n  s_nop 2", "wait-states")
    }

    fn overwrite_store(&self) -> Option<Fault> {
        let is_store = self.code[0].encoding() == "FLAT" && self.name(0).contains("_store_");
        let data = self
            .gcn()
            .and(self.operand(0, "vdata"))
            .filter(|data| is_store && data.count > 2 && data.file == File::Vector)?;
        self.after(
            0,
            &format!("v_mov_b32 v{}, 0", data.index + 1),
            "wait-states",
        )
    }

    fn read_matrix(&self) -> Option<Fault> {
        let line = match self
            .operand(0, "vdst")
            .filter(|_| self.name(0).starts_with("v_mfma"))?
        {
            RegisterUse {
                file: File::Vector,
                index,
                ..
            } => format!("s_nop 1\n  v_mov_b32 v0, v{index}"),
            RegisterUse { index, .. } => format!("s_nop 1\n  v_accvgpr_read_b32 v0, a{index}"),
        };
        self.after(0, &line, "wait-states")
    }

    fn split_clause(&self) -> Option<Fault> {
        let fault = self.after(
            (self.name(0) == "s_clause" && self.code.len() > 1).then_some(1)?,
            "s_mov_b32 m0, 0",
            "stale-clause",
        )?;
        Some(Fault { at: 0, ..fault })
    }

    fn move_delay(&self) -> Option<Fault> {
        let waits_for_vector =
            self.name(0) == "s_delay_alu" && (1..=7).contains(&(self.code[0].immediate()? & 15));
        self.after(
            waits_for_vector.then_some(0)?,
            "s_mov_b32 m0, 0",
            "stale-delay",
        )
    }

    fn high_register(&self) -> Option<Fault> {
        self.name(0)
            .starts_with("v_mov_b32")
            .then(|| self.before(0, "v_mov_b32 v255, 0", "register-count"))?
    }
}

/// The labels of the kernels that have fewer than 256 vector registers.
fn with_room(source: &Source) -> HashSet<String> {
    let (mut name, mut labels) = ("", HashSet::new());
    for line in &source.lines {
        name = line.strip_prefix(".amdhsa_kernel ").unwrap_or(name);
        let count = line
            .strip_prefix("  .amdhsa_next_free_vgpr ")
            .and_then(|count| count.parse::<u32>().ok());
        labels.extend(
            count
                .filter(|&count| count < 256)
                .map(|_| format!("{name}:")),
        );
    }
    labels
}

/// A fault of the kind that `make` makes, somewhere in `lines`, and the line of its window.
fn find_place(
    source: &Source,
    (lines, target): (Range<usize>, Target),
    make: Maker,
    random: &mut Rng,
) -> Option<(usize, Fault)> {
    let start = random.usize(lines.clone());
    for first in (start..lines.end).chain(lines.start..start) {
        // Only loads need what follows them.
        let length = match mnemonic(&source.lines[first]) {
            name if name.contains("_load") || name.starts_with("ds_read") => WINDOW,
            "s_clause" => 2,
            _ => 1,
        };
        let window = (first..lines.end)
            .take(length)
            .map_while(|at| source.instruction(target, at));
        let code: Vec<_> = window
            .take_while(|instruction| instruction.flow() == gpuasm_amdgpu::Flow::Next)
            .collect();
        if let Some(fault) = (!code.is_empty())
            .then(|| make(&Window { target, code }))
            .flatten()
        {
            return Some((first, fault));
        }
    }
    None
}

/// Plants `count` faults, many at a time, and looks for each.
pub fn plant(source: &Source, count: usize, seed: u64) -> Result<Vec<Planted>> {
    let (mut random, mut planted, mut used) = (Rng::with_seed(seed), Vec::new(), HashSet::new());
    let kinds: Vec<_> = KINDS
        .iter()
        .flat_map(|kind| std::iter::repeat_n(kind, kind.2))
        .collect();
    let (mut stretches, with_room) = (Vec::new(), with_room(source));
    for (function, (lines, _)) in source.functions.iter().enumerate() {
        let starts = lines.clone().step_by(2 * SPACING);
        stretches.extend(starts.map(|start| (function, start..lines.end.min(start + SPACING))));
    }
    for _ in 0..MOST_ROUNDS {
        let (mut faults, mut with_register) = (Vec::new(), HashSet::new());
        random.shuffle(&mut stretches);
        for (function, lines) in &stretches {
            if planted.len() + faults.len() >= count {
                break;
            }
            let (&&(kind, make, _), (whole, target)) = (
                &kinds[random.usize(..kinds.len())],
                &source.functions[*function],
            );
            let Some((first, fault)) =
                find_place(source, (lines.clone(), *target), make, &mut random)
            else {
                continue;
            };
            // Only the highest register of a kernel is reported.
            let is_possible = fault.rule != "register-count"
                || with_room.contains(mnemonic(&source.lines[whole.start - 1]))
                    && with_register.insert(function);
            if is_possible && used.insert((kind, first)) {
                faults.push((kind, first, fault));
            }
        }
        if !faults.is_empty() {
            planted.extend(look_for(source, &faults)?);
        }
        if planted.len() >= count {
            break;
        }
    }
    Ok(planted)
}

fn look_for(source: &Source, faults: &[(&'static str, usize, Fault)]) -> Result<Vec<Planted>> {
    let mut lines: Vec<_> = source.lines.iter().map(String::as_str).collect();
    for (_, first, fault) in faults {
        fault
            .changes
            .iter()
            .for_each(|(at, text)| lines[first + at] = text);
    }
    let origins: Vec<_> = lines
        .iter()
        .enumerate()
        .flat_map(|(at, text)| text.split('\n').map(move |_| at))
        .collect();
    let hazards = build(lines.iter().copied(), false)?.hazards;
    let reported = hazards.iter().filter_map(|hazard| {
        Some((
            origins[hazard.report.location.as_ref()?.line - 1],
            hazard.report.code?,
        ))
    });
    let reported: HashSet<_> = reported.collect();
    let judge = |&(kind, first, ref fault): &(&'static str, usize, Fault)| {
        // Removed waits may fail an earlier instruction, and what mends that one mends the later ones too.
        let start = if fault.rule == "missing-wait" {
            fault.changes.first().map_or(fault.at, |change| change.0)
        } else {
            fault.at
        };
        let is_found = (start..=fault.at).any(|at| reported.contains(&(first + at, fault.rule)));
        Planted {
            kind,
            missed: (!is_found).then(|| lines[first..=first + fault.at].join("\n")),
        }
    };
    Ok(faults.iter().map(judge).collect())
}
