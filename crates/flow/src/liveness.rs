//! Where each register holds a value that may still be read.

use std::ops::Range;

use crate::{EdgeKind, Graph};

/// Points in the code, in order and apart. The instruction at position `n` reads at point `2n` and
/// writes at point `2n + 1`.
pub type LiveRange = Vec<Range<usize>>;

/// What a predicated instruction depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition {
    /// Equal for two instructions of a block only if they test the same value.
    pub value: usize,
    /// Whether the instruction runs where that value is false.
    pub negated: bool,
}

/// One read or write of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// When; see [`LiveRange`].
    pub point: usize,
    /// Whether it is a write.
    pub written: bool,
    /// When it happens, unless always.
    pub condition: Option<Condition>,
}

impl Access {
    /// A read by the instruction at `position`.
    pub fn read(position: usize) -> Self {
        Self {
            point: 2 * position,
            written: false,
            condition: None,
        }
    }

    /// A write by the instruction at `position`, after all its reads.
    pub fn write(position: usize) -> Self {
        Self {
            point: 2 * position + 1,
            written: true,
            condition: None,
        }
    }
}

/// The threads that will read a value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Readers {
    None,
    Those(Condition),
    All,
}

impl Readers {
    fn before(self, access: &Access) -> Self {
        match (access.written, access.condition, self) {
            (true, None, _) => Self::None,
            (true, Some(condition), Self::Those(readers)) if condition == readers => Self::None,
            (true, Some(condition), Self::All) => Self::Those(Condition {
                negated: !condition.negated,
                ..condition
            }),
            (true, ..) => self,
            (false, Some(condition), Self::None) => Self::Those(condition),
            (false, Some(condition), Self::Those(readers)) if condition == readers => self,
            (false, ..) => Self::All,
        }
    }
}

/// How far a search has come in a block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Dead,
    /// Live for the sake of a caller, and so not on the way from other callers.
    ForCaller,
    Live,
}

struct Search<'g> {
    graph: &'g Graph,
    earliest: Vec<usize>,
    at_start: Vec<Reach>,
    at_end: Vec<Reach>,
    touched: Vec<usize>,
    stack: Vec<(usize, Reach)>,
}

/// The live range of each register, given its accesses in the order of their points.
///
/// A write that nothing reads is live for its own point. A register is not live before a write can
/// have reached it, unless it has none: to give it a value on entry, add a write at point 0.
pub fn live_ranges(
    graph: &Graph,
    registers: impl IntoIterator<Item = impl AsRef<[Access]>>,
) -> Vec<LiveRange> {
    let dead = vec![Reach::Dead; graph.block_count()];
    let mut search = Search {
        graph,
        earliest: graph.earliest_reached(),
        at_start: dead.clone(),
        at_end: dead,
        touched: Vec::new(),
        stack: Vec::new(),
    };
    registers
        .into_iter()
        .map(|accesses| search.range(accesses.as_ref()))
        .collect()
}

impl Search<'_> {
    fn within<'a>(&self, accesses: &'a [Access], block: usize) -> &'a [Access] {
        let range = self.graph.range(block);
        let before =
            |position: usize| accesses.partition_point(|access| access.point < 2 * position);
        &accesses[before(range.start)..before(range.end)]
    }

    fn range(&mut self, accesses: &[Access]) -> LiveRange {
        if accesses.is_empty() {
            return LiveRange::new();
        }
        let graph = self.graph;
        let is_read = |accesses: &[Access], after| {
            accesses.iter().rfold(after, Readers::before) != Readers::None
        };
        let (mut rest, mut first_written) = (accesses, None);
        while let Some(access) = rest.first() {
            let block = graph.block_at(access.point / 2);
            let own = self.within(rest, block);
            rest = &rest[own.len()..];
            self.touched.push(block);
            if is_read(own, Readers::None) {
                self.stack.push((block, Reach::Live));
            }
            if let Some(write) = own.iter().find(|access| access.written) {
                let reached = graph
                    .successors(block)
                    .iter()
                    .map(|edge| 2 * graph.range(self.earliest[edge.to]).start);
                first_written = reached.chain([write.point]).chain(first_written).min();
            }
        }
        let first_written = first_written.unwrap_or(0);

        while let Some((block, reach)) = self.stack.pop() {
            if self.at_start[block] >= reach || 2 * graph.range(block).start < first_written {
                continue;
            }
            self.at_start[block] = reach;
            for edge in graph.predecessors(block) {
                let reach = match edge.kind {
                    EdgeKind::Call if reach == Reach::ForCaller => continue,
                    EdgeKind::Return => Reach::ForCaller,
                    _ => reach,
                };
                if self.at_end[edge.from] < reach {
                    self.at_end[edge.from] = reach;
                    self.touched.push(edge.from);
                    if is_read(self.within(accesses, edge.from), Readers::All) {
                        self.stack.push((edge.from, reach));
                    }
                }
            }
        }
        self.collect(accesses, first_written)
    }

    /// Turns the marks into a range, and clears them.
    fn collect(&mut self, accesses: &[Access], first_written: usize) -> LiveRange {
        self.touched.sort_unstable();
        self.touched.dedup();
        let mut backwards = LiveRange::new();
        let mut add = |points: Range<usize>| match backwards.last_mut() {
            _ if points.is_empty() => {}
            Some(last) if last.start <= points.end => last.start = last.start.min(points.start),
            _ => backwards.push(points),
        };
        while let Some(block) = self.touched.pop() {
            let range = self.graph.range(block);
            self.at_start[block] = Reach::Dead;
            let is_live = std::mem::replace(&mut self.at_end[block], Reach::Dead) != Reach::Dead;
            let (mut readers, mut end) = (
                if is_live { Readers::All } else { Readers::None },
                2 * range.end,
            );
            for access in self.within(accesses, block).iter().rev() {
                if readers != Readers::None {
                    add(access.point.max(first_written)..end);
                }
                add(access.point..access.point + 1);
                (readers, end) = (readers.before(access), access.point);
            }
            if readers != Readers::None {
                add((2 * range.start).max(first_written)..end);
            }
        }
        backwards.reverse();
        backwards
    }
}

/// For each of `length` instructions, the most registers that are live at one of its points.
pub fn pressure<'r>(length: usize, ranges: impl IntoIterator<Item = &'r LiveRange>) -> Vec<usize> {
    let mut changes = vec![0isize; 2 * length + 1];
    for points in ranges.into_iter().flatten() {
        changes[points.start] += 1;
        changes[points.end] -= 1;
    }
    let mut live = 0;
    let each = changes.chunks_exact(2).map(|change| {
        let reading = live + change[0];
        live = reading + change[1];
        reading.max(live).unsigned_abs()
    });
    each.collect()
}
