//! Checking what a source assembles to, and reading it again with the waits that it lacks.
//!
//! Both work on the finished bytes. A reading with a [`Trail`] tells which statement made which.

use std::borrow::Cow;

use gpuasm_amdgpu::Target;
use gpuasm_amdgpu_hazards::{Edit, Kernel};
use gpuasm_syntax::{Diagnostic, Place, Result, Sources, Span, unescape_name};
use rustc_hash::FxHashMap;

use super::trail::{Step, Trail};
use super::{Assembler, Output};
use crate::CodeObject;
use crate::disassemble::is_code;
use crate::hazards::{Checkers, Function, Hazard};

/// What the checks need to know of a source besides its bytes.
pub struct Origins<'a> {
    target: Option<Target>,
    output: Output,
    /// The index, the name and the size of each section that has code.
    sections: Vec<(u32, Vec<u8>, usize)>,
    /// The name in each `.amdhsa_kernel`, and its counts of vector and of scalar registers.
    kernels: FxHashMap<&'a str, [Option<u32>; 2]>,
    /// For a patch, where each of its functions starts. The output's others are not its concern.
    patched: Option<FxHashMap<Cow<'a, [u8]>, Place>>,
    /// In the order of their places.
    steps: Vec<Step<'a>>,
}

/// A branch, as the number of its statement, and twice that of the statement that it leads to, plus
/// one if it leads into the middle of that.
type Jump = (usize, usize);

/// The edits that a source needs.
#[derive(Default)]
pub struct Mending {
    edits: Vec<(usize, Edit)>,
    jumps: Vec<Jump>,
}

impl Mending {
    pub fn is_empty(&self) -> bool {
        self.edits.is_empty()
    }

    /// What makes a reading carry them out.
    pub fn trail<'a>(&self) -> Trail<'a> {
        Trail::with_edits(&self.edits)
    }
}

impl<'a> Assembler<'a> {
    /// Takes the trail, if there is one.
    pub(super) fn origins(&mut self) -> Origins<'a> {
        let sections = (0..)
            .zip(&self.sections)
            .filter(|(_, section)| is_code(section) && !section.bytes().is_empty());
        let mut steps = self
            .trail
            .take()
            .map(|trail| trail.steps)
            .unwrap_or_default();
        steps.sort_by_key(|step| (step.place.section, step.place.offset));
        Origins {
            target: self.target,
            output: self.output,
            sections: sections
                .map(|(index, section)| (index, section.name.to_vec(), section.bytes().len()))
                .collect(),
            kernels: self
                .kernels
                .iter()
                .map(|kernel| {
                    (
                        kernel.name,
                        ["next_free_vgpr", "next_free_sgpr"]
                            .map(|name| self.declared(kernel, name)),
                    )
                })
                .collect(),
            patched: self.is_patch.then(|| {
                let functions = self.functions().into_iter();
                functions
                    .map(|(name, place)| (unescape_name(name), place))
                    .collect()
            }),
            steps,
        }
    }
}

impl<'a> Origins<'a> {
    /// Calls `each` on every function in `bytes`, with its place in the source's sections, until that fails.
    fn each_function(
        &self,
        bytes: &[u8],
        mut each: impl FnMut(&Function, Kernel, Place) -> Result<()>,
    ) -> Result<()> {
        let Some(target) = self.target else {
            return Ok(());
        };
        let mut checkers = Checkers::default();
        let mut visit = |function: &Function, start: Place| match checkers.read(function) {
            Some(kernel) => each(function, kernel, start),
            None => Ok(()),
        };
        if self.output == Output::Raw {
            let mut rest = bytes;
            for &(section, _, size) in &self.sections {
                visit(
                    &Function::bare(target, rest.split_off(..size).unwrap_or_default()),
                    Place { section, offset: 0 },
                )?;
            }
            return Ok(());
        }
        // A layout that was typed can describe a file that cannot be read again.
        let unreadable = |cause: crate::Error| {
            Diagnostic::warning(Span::NONE, format!("the output cannot be checked: {cause}"))
        };
        let object = CodeObject::parse(bytes).map_err(unreadable)?;
        // Sections of one name keep their order.
        let mut sources = FxHashMap::<&[u8], Vec<u32>>::default();
        for (index, name, _) in self.sections.iter().rev() {
            sources.entry(name).or_default().push(*index);
        }
        let placed = object.elf.sections.iter().map(|section| {
            sources
                .get_mut(&*section.name)
                .filter(|_| !section.bytes().is_empty())?
                .pop()
        });
        let placed: Vec<_> = placed.collect();
        for mut function in object.functions_for(target).map_err(unreadable)? {
            let name = std::str::from_utf8(function.name).unwrap_or_default();
            if let Some(resources) = &mut function.resources {
                resources.declared = self.kernels.get(name).copied().unwrap_or_default();
            }
            let offset = function.place.1 as u64;
            let start = match &self.patched {
                Some(patched) => patched.get(function.name).copied(),
                None => placed[function.place.0].map(|section| Place { section, offset }),
            };
            if let Some(start) = start {
                visit(&function, start)?;
            }
        }
        Ok(())
    }

    /// The statement that has made the byte `offset` bytes after `start`, and whether that is its first.
    fn step(&self, start: Place, offset: u32) -> Option<(&Step<'a>, bool)> {
        let wanted = (start.section, start.offset + u64::from(offset));
        let after = self
            .steps
            .partition_point(|step| (step.place.section, step.place.offset) <= wanted);
        let step = self.steps[..after].last()?;
        Some((step, step.place.offset == wanted.1))
    }

    /// Whether there is anything to report about `bytes`.
    pub fn has_hazards(&self, bytes: &[u8]) -> bool {
        let stop = || Diagnostic::warning(Span::NONE, "");
        self.each_function(bytes, |function, kernel, _| {
            function
                .check(&kernel)
                .is_empty()
                .then_some(())
                .ok_or_else(stop)
        })
        .is_err()
    }

    /// The hazards in `bytes`, or the warning that they cannot be looked for.
    pub fn hazards(&self, sources: &Sources, bytes: &[u8]) -> Result<Vec<Hazard>> {
        let mut hazards = Vec::new();
        self.each_function(bytes, |function, kernel, start| {
            let name = std::str::from_utf8(function.name)
                .ok()
                .and_then(|name| self.kernels.get_key_value(name));
            let span = |at: Option<usize>| match (at, name) {
                (None, Some((name, _))) => Span::from(*name),
                _ => {
                    let offset = kernel.offsets().get(at.unwrap_or(0));
                    offset
                        .and_then(|&offset| self.step(start, offset))
                        .map_or(Span::NONE, |(step, _)| step.text.into())
                }
            };
            hazards.extend(function.hazards(&kernel, &function.check(&kernel), sources, span));
            Ok(())
        })?;
        Ok(hazards)
    }

    fn jumps(&self, kernel: &Kernel, start: Place) -> Vec<Jump> {
        let step = |at: usize| self.step(start, kernel.offsets()[at]);
        // Padding comes and goes as the code moves, so a jump to it counts as one to what follows.
        let is_padding = |step: &Step| {
            step.text.starts_with('.') && step.text.to_ascii_lowercase().contains("align")
        };
        let beyond_padding = |(step, is_start): (&Step<'a>, bool)| {
            let index = self.steps.element_offset(step)?;
            let next = self.steps[index..].iter().find(|step| !is_padding(step))?;
            Some((next, is_start || is_padding(step)))
        };
        let jumps = kernel
            .jumps()
            .filter_map(|(from, to)| step(from).zip(beyond_padding(step(to)?)));
        jumps
            .map(|((from, _), (to, is_start))| {
                (from.number, 2 * to.number + usize::from(!is_start))
            })
            .collect()
    }

    /// The edits that `bytes` need.
    pub fn mending(&self, bytes: &[u8]) -> Result<Mending> {
        if let Some(target) = self.target.filter(|target| target.generation() < 8) {
            let message = format!(
                "waits can be inserted from gfx8 on, and not for {}",
                target.chip().name
            );
            return Err(Diagnostic::error(Span::NONE, message));
        }
        let mut mending = Mending::default();
        self.each_function(bytes, |_, kernel, start| {
            mending.jumps.extend(self.jumps(&kernel, start));
            for edit in kernel.mend() {
                let Some((step, is_start)) = self.step(start, edit.offset as u32) else {
                    continue;
                };
                let is_alone = || {
                    self.step(start, edit.offset as u32 + 4)
                        .is_some_and(|(next, _)| next.number != step.number)
                };
                if !is_start || edit.removes && !is_alone() {
                    let needed = edit
                        .inserted
                        .first()
                        .map_or("a change".to_owned(), |first| format!("`{first}`"));
                    return Err(Diagnostic::error(
                        step.text,
                        format!("{needed} is needed between the words of this statement"),
                    )
                    .with_help("write them as instructions, or one instruction to a line"));
                }
                mending.edits.push((step.number, edit));
            }
            Ok(())
        })?;
        mending.edits.sort_by_key(|edit| edit.0);
        Ok(mending)
    }

    /// Requires that each branch in the mended `bytes` still leads to the statement that it led to.
    pub fn require_same_jumps(&self, bytes: &[u8], mending: &Mending) -> Result<()> {
        let mut jumps = rustc_hash::FxHashSet::default();
        self.each_function(bytes, |_, kernel, start| {
            jumps.extend(self.jumps(&kernel, start));
            Ok(())
        })?;
        let by_number: FxHashMap<_, _> = self
            .steps
            .iter()
            .map(|step| (step.number, step.text))
            .collect();
        // A statement that has been removed stands for the next one.
        let mut numbers: Vec<_> = by_number.keys().copied().collect();
        numbers.sort_unstable();
        let now = |to: usize| {
            numbers
                .get(numbers.partition_point(|&number| number < to / 2))
                .map(|number| 2 * number + to % 2)
        };
        match mending
            .jumps
            .iter()
            .find(|&&(from, to)| now(to).is_none_or(|to| !jumps.contains(&(from, to))))
        {
            None => Ok(()),
            Some((from, _)) => Err(Diagnostic::error(
                by_number
                    .get(from)
                    .map_or(Span::NONE, |text| Span::from(*text)),
                "with waits inserted, this would lead elsewhere",
            )
            .with_help("give its target as a label, not as a number")),
        }
    }
}
