//! What ptxas and gpuasm say of single instructions, many to a run.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use gpuasm_ptx::ir::{Target, Type, TypeKind, Version};

use crate::nvidia;

/// The complaints about one instruction; none if it is accepted.
pub type Verdict = Vec<String>;

/// How many registers of each type an instruction may use.
pub const REGISTERS: usize = 256;
/// The lines before the first instruction.
const HEADER_LINES: usize = 4;
/// Instructions in one run of ptxas.
const CHECKED_AT_ONCE: usize = 4000;
const COMPILED_AT_ONCE: usize = 64;

/// The version and target of the module that instructions are tried in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Setting {
    pub version: Version,
    pub target: Target,
}

/// The value of `-arch` under which ptxas 13.5 takes a module for `target`.
pub fn architecture(target: Target) -> String {
    match target.sm() {
        ..75 => "sm_75".into(),
        82 => "sm_86".into(),
        _ => target.name().replace("101", "110"),
    }
}

impl Setting {
    pub fn latest(target: Target) -> Self {
        Self {
            version: Version::LATEST,
            target,
        }
    }

    /// A module with each instruction on a line of its own: all in one kernel, or each `apart`.
    fn module(self, lines: &[&str], apart: bool) -> String {
        let Self { version, target } = self;
        let mut locals =
            String::from(".local .b64 local[8]; .reg .v2 .b32 %v2; .reg .v4 .f32 %v4;");
        for ty in Type::ALL {
            let exists = match ty {
                Type::F16x2 => version >= Version::new(4, 2) && target.sm() >= 53,
                Type::B128 => version >= Version::new(8, 3) && target.sm() >= 70,
                _ => !matches!(ty.kind(), TypeKind::Packed | TypeKind::Opaque),
            };
            if exists {
                let _ = write!(locals, " .reg {ty} %{}_<{REGISTERS}>;", ty.name());
            }
        }
        // Two special registers can be read only with this directive.
        let reserved = if version >= Version::new(9, 4) && target.sm() >= 80 {
            ".minperctamemory 16"
        } else {
            ""
        };
        let open = |index| {
            format!(
                ".entry k{index}(.param .b64 param) {reserved} {{ {locals} here: table: .branchtargets here;"
            )
        };
        let mut text = format!(".version {version}\n.target {target}\n");
        text += if version >= Version::new(2, 3) {
            ".address_size 64\n"
        } else {
            "\n"
        };
        text += ".global .b64 global[8]; .const .b64 const[8]; .shared .align 16 .b64 shared[8]; ";
        text += ".global .texref texref; .global .surfref surfref; ";
        text += ".func (.reg .b32 y) function(.reg .b32 x) { mov.b32 y, x; ret; } ";
        text += &if apart { "\n".into() } else { open(0) + "\n" };
        for (index, line) in lines.iter().enumerate() {
            let _ = match apart {
                true => writeln!(text, "{} {line} }}", open(index)),
                false => writeln!(text, "{line}"),
            };
        }
        text + if apart { "" } else { "}\n" }
    }

    /// What `gpuasm check` says.
    pub fn ours(self, lines: &[&str]) -> Result<Vec<Verdict>> {
        in_batches(lines, CHECKED_AT_ONCE, |lines| {
            let mut verdicts = vec![Verdict::new(); lines.len()];
            let error = gpuasm_ptx::check("batch.ptx", self.module(lines, false)).err();
            for report in error.into_iter().flat_map(|error| error.reports) {
                let index = report
                    .location
                    .as_ref()
                    .and_then(|at| at.line.checked_sub(HEADER_LINES + 1));
                let verdict = index.and_then(|index| verdicts.get_mut(index));
                verdict
                    .with_context(|| format!("gpuasm refuses the frame:\n{report}"))?
                    .push(report.message);
            }
            Ok(verdicts)
        })
    }

    /// What ptxas says when it only reads the text, which takes it microseconds an instruction.
    pub fn front_end(self, lines: &[&str]) -> Result<Vec<Verdict>> {
        in_batches(lines, CHECKED_AT_ONCE, |lines| self.settle(lines, false))
    }

    /// What ptxas says when it makes a cubin, each instruction in a kernel of its own.
    pub fn compiled(self, lines: &[&str]) -> Result<Vec<Verdict>> {
        let mut verdicts = self.front_end(lines)?;
        let passed: Vec<&str> = (lines.iter().zip(&verdicts))
            .filter(|(_, it)| it.is_empty())
            .map(|(line, _)| *line)
            .collect();
        let compiled = in_batches(&passed, COMPILED_AT_ONCE, |lines| self.settle(lines, true))?;
        for (verdict, compiled) in verdicts.iter_mut().filter(|it| it.is_empty()).zip(compiled) {
            *verdict = compiled;
        }
        Ok(verdicts)
    }

    /// Runs ptxas until each line has a verdict. A fatal error hides the lines after it, and a
    /// crash or an error with no line number is traced by halving.
    fn settle(self, lines: &[&str], compile: bool) -> Result<Vec<Verdict>> {
        let Run {
            mut complaints,
            stopped,
        } = self.run(lines, compile)?;
        let mut verdicts: Vec<Verdict> = (0..lines.len())
            .map(|index| complaints.remove(&index).unwrap_or_default())
            .collect();
        let open: Vec<usize> = (0..lines.len())
            .filter(|&index| verdicts[index].is_empty())
            .collect();
        let is_settled = stopped.is_none() && (!compile || open.len() == lines.len());
        if is_settled || open.is_empty() {
            return Ok(verdicts);
        }
        if lines.len() == 1 {
            return Ok(vec![stopped.into_iter().collect()]);
        }
        for half in open.chunks(open.len().div_ceil(2)) {
            let again: Vec<&str> = half.iter().map(|&index| lines[index]).collect();
            for (&index, verdict) in half.iter().zip(self.settle(&again, compile)?) {
                verdicts[index] = verdict;
            }
        }
        Ok(verdicts)
    }

    fn run(self, lines: &[&str], compile: bool) -> Result<Run> {
        let scratch = tempfile::tempdir()?;
        fs::write(
            scratch.path().join("batch.ptx"),
            self.module(lines, compile),
        )?;
        let arch = architecture(self.target).replace("sm", if compile { "sm" } else { "compute" });
        // Some malformed instructions make ptxas grow without end. That counts as a refusal.
        let mut ptxas = Command::new("sh");
        ptxas.args([
            "-c",
            r#"ulimit -v 500000 && ulimit -t 20 && exec "$0" "$@""#,
        ]);
        ptxas.arg(nvidia::tool("ptxas", nvidia::NEWEST)?);
        let output = ptxas
            .args(["-w", "-arch", &arch, "batch.ptx"])
            .current_dir(&scratch)
            .output()?;
        let mut run = Run {
            complaints: BTreeMap::new(),
            stopped: None,
        };
        let mut is_explained = output.status.success();
        for line in String::from_utf8_lossy(&output.stderr).lines() {
            let Some((place, message)) = line
                .split_once(": ")
                .filter(|(place, _)| place.contains("error") || place.contains("fatal"))
            else {
                continue;
            };
            let number = place
                .split_once("batch.ptx, line ")
                .and_then(|(_, rest)| rest.split(';').next()?.parse::<usize>().ok());
            match number.map(|number| number.checked_sub(HEADER_LINES + 1)) {
                // Versions from before the frame's own features still say what each line needs.
                Some(None) if !place.contains("fatal") => is_explained = true,
                Some(Some(index)) if index < lines.len() => {
                    run.complaints
                        .entry(index)
                        .or_default()
                        .push(message.trim().into());
                    run.stopped = run
                        .stopped
                        .or(place.contains("fatal").then(|| message.into()));
                    is_explained = true;
                }
                _ if message.contains("aborted due to errors") => {}
                _ => run.stopped = Some(message.trim().into()),
            }
        }
        if !is_explained || output.status.code().is_none() {
            run.stopped
                .get_or_insert(format!("ptxas ended with {}", output.status));
        }
        Ok(run)
    }
}

struct Run {
    /// By the index of the instruction.
    complaints: BTreeMap<usize, Verdict>,
    /// Why ptxas did not get to the end, if it did not.
    stopped: Option<String>,
}

/// Judges `lines` at most `size` at a time. A kernel may use only one `.cta_group`.
fn in_batches(
    lines: &[&str],
    size: usize,
    judge: impl Fn(&[&str]) -> Result<Vec<Verdict>>,
) -> Result<Vec<Verdict>> {
    let mut verdicts = vec![Verdict::new(); lines.len()];
    let (paired, single): (Vec<usize>, _) =
        (0..lines.len()).partition(|&index| lines[index].contains("cta_group::2"));
    for batch in single.chunks(size).chain(paired.chunks(size)) {
        let batch_lines: Vec<&str> = batch.iter().map(|&index| lines[index]).collect();
        for (&index, verdict) in batch.iter().zip(judge(&batch_lines)?) {
            verdicts[index] = verdict;
        }
    }
    Ok(verdicts)
}
