//! A reading that notes which statement makes which bytes, and inserts waits on its way.

use gpuasm_amdgpu_hazards::Edit;
use gpuasm_syntax::{Place, Result};

use super::Assembler;
use crate::disassemble::is_code;

/// A statement that has put bytes into a section of code.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    /// Its number among the instructions and directives.
    pub number: usize,
    pub place: Place,
    pub text: &'a str,
}

/// The edits to make while reading, and the statements that have been read.
#[derive(Default)]
pub struct Trail<'a> {
    /// Each with the number of its statement, the next one last.
    edits: Vec<(usize, Edit)>,
    count: usize,
    pub steps: Vec<Step<'a>>,
    /// The bytes that have been inserted since the last `s_getpc_b64`, while no branch has followed it.
    since_counter: Option<usize>,
}

impl Trail<'_> {
    /// One that carries out `edits`, each of which has the number of its statement. They are in order.
    pub fn with_edits(edits: &[(usize, Edit)]) -> Self {
        Self {
            edits: edits.iter().rev().cloned().collect(),
            ..Self::default()
        }
    }
}

impl<'a> Assembler<'a> {
    /// Carries out a statement by `run`, after any edit that is due, and notes where its bytes went.
    pub(super) fn follow(
        &mut self,
        text: &'a str,
        run: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        // A statement that another one makes is part of that.
        let Some(mut trail) = self.trail.take() else {
            return run(self);
        };
        let (number, place, fixups) = (trail.count, self.here(), self.fixups.len());
        trail.count += 1;
        let edit = trail
            .edits
            .pop_if(|edit| edit.0 == number)
            .map(|edit| edit.1);
        for instruction in edit.iter().flat_map(|edit| &edit.inserted) {
            self.data().extend_from_slice(instruction.bytes());
        }
        let start = self.here();
        trail.since_counter = trail
            .since_counter
            .map(|bytes| bytes + (start.offset - place.offset) as usize);
        self.reader.set_dot(start);
        let result = if edit.is_some_and(|edit| edit.removes) {
            Ok(())
        } else {
            run(self)
        };

        let section = &self.sections[place.section as usize];
        if is_code(section) && section.bytes().len() as u64 > place.offset {
            trail.steps.push(Step {
                number,
                place,
                text,
            });
            let bytes = &section.bytes()[start.offset as usize..];
            // All that matters here is scalar, and has `10` in its top bits.
            let scalar = self
                .target
                .filter(|_| bytes.get(3).is_some_and(|top| top >> 6 == 2));
            match scalar.and_then(|target| target.decode(bytes)) {
                Some(made) if matches!(made.mnemonic(), "s_getpc_b64" | "s_get_pc_i64") => {
                    trail.since_counter = Some(0)
                }
                Some(made) if made.flow() != gpuasm_amdgpu::Flow::Next => {
                    trail.since_counter = None
                }
                Some(_) => self.allow_for(trail.since_counter.unwrap_or(0), fixups),
                None => {}
            }
        }
        self.trail = Some(trail);
        result
    }

    /// In `symbol@rel32@lo+4`, the number is the distance from the `s_getpc_b64` before. This adds
    /// `inserted` to it in the fixups from `first` on, unless a difference of labels gives it.
    fn allow_for(&mut self, inserted: usize, first: usize) {
        for fixup in self.fixups[first..].iter_mut().filter(|_| inserted != 0) {
            let Some((_, rest)) = fixup.value.text.split_once('@') else {
                continue;
            };
            let rest = rest.to_ascii_lowercase();
            if rest.contains("rel") && !rest.contains('.') {
                fixup.value.text = self.reader.derive(
                    &format!("{}+{inserted}", fixup.value.text),
                    fixup.value.text,
                );
            }
        }
    }
}
