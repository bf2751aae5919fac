//! An erratum of gfx11 in wave64: a vector instruction gets a wrong operand if one of its sources
//! was written just before a scalar write of `exec`, and another just after.
//!
//! The distances are from LLVM 22, GCNHazardRecognizer.cpp. The manuals do not have the rule, so it
//! is kept to and not reported.

use crate::code::View;
use crate::facts::{Facts, Tags, Use};
use crate::model::class;

/// What ends the hazard.
pub const CURE: &str = "s_waitcnt_depctr depctr_va_vdst(0)";
/// The most vector instructions between the later write and the reader, and between the two writes.
const AFTER: u8 = 4;
const BETWEEN: u8 = 2;
/// The instructions that one search looks at before it takes the hazard to be there.
const MOST_STEPS: u32 = 256;

/// What a search has met on its way back. Distances are in vector instructions.
#[derive(Clone, Copy, Default)]
struct Met {
    distance: u8,
    later_write: Option<u8>,
    exec_write: bool,
    /// The sources whose last write has been met.
    written: u32,
}

struct Search<'s> {
    view: View<'s>,
    sources: &'s [Use],
    /// Where the last cure goes.
    cured: Option<usize>,
    steps: u32,
}

impl Search<'_> {
    fn finds(&mut self, block: usize, end: usize, mut met: Met) -> bool {
        let graph = &self.view.code.graph;
        for at in (graph.range(block).start..end).rev() {
            let (kind, farthest) = (
                self.view.kind(at),
                met.later_write.map_or(AFTER, |later| later + 1 + BETWEEN),
            );
            if met.distance > farthest
                || kind.classes & class::MEMORY != 0
                || kind.facts.has(Facts::VA_VDST)
            {
                return false;
            }
            self.steps = self.steps.saturating_sub(1);
            let mut writes = self
                .view
                .uses(at)
                .iter()
                .filter(|used| used.tags.has(Tags::WRITTEN));
            if kind.classes & class::VALU != 0 {
                let sources = (0..)
                    .zip(self.sources)
                    .filter(|(_, source)| writes.clone().any(|used| used.overlaps(**source)));
                let written = sources.fold(0, |set, (index, _)| set | 1 << index);
                if written & !met.written != 0 {
                    if met.exec_write {
                        return true;
                    }
                    met.later_write = met.later_write.or(Some(met.distance));
                }
                (met.written, met.distance) = (met.written | written, met.distance + 1);
            } else {
                met.exec_write |=
                    met.later_write.is_some() && writes.any(|used| used.tags.has(Tags::EXEC));
            }
            if self.cured == Some(at) || self.steps == 0 {
                return self.steps == 0 && met.later_write.is_some();
            }
        }
        let mut predecessors = graph.predecessors(block).iter();
        predecessors
            .any(|edge| self.steps > 0 && self.finds(edge.from, graph.range(edge.from).end, met))
    }
}

/// The positions of the instructions that need the cure before them.
pub fn find(view: View) -> Vec<usize> {
    let (target, graph, mut found) = (view.catalog.target, &view.code.graph, Vec::new());
    if target.generation() != 11 || target.wave_size() != 64 {
        return found;
    }
    let mut sources = Vec::new();
    for at in (0..view.code.ops.len()).filter(|&at| view.kind(at).classes & class::VALU != 0) {
        sources.clear();
        sources.extend(
            view.uses(at)
                .iter()
                .filter(|used| used.tags.has(Tags::VGPR) && used.tags.has(Tags::READ)),
        );
        let mut search = Search {
            view,
            sources: &sources,
            cured: found.last().copied(),
            steps: MOST_STEPS,
        };
        if sources.len() > 1 && search.finds(graph.block_at(at), at, Met::default()) {
            found.push(at);
        }
    }
    found
}
