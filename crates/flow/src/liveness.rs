//! Where each register holds a value that may still be read.

use std::ops::Range;

use crate::{EdgeKind, Graph};

/// Points in the code, in order and apart. The instruction at position `n` reads at point `2n` and
/// writes at point `2n + 1`.
pub type LiveRange = Vec<Range<usize>>;

/// No machine has room for more live registers than this, and to follow them all would take time
/// in proportion to their number times the length of the code.
pub const MOST_LIVE: usize = 2048;

/// Sorts the stretches of `range`, and joins those that touch.
pub fn tidy(range: &mut LiveRange) {
    range.sort_by_key(|points| points.start);
    range.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
}

/// What a predicated instruction depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition {
    /// Equal for two instructions of a block only if they test the same value.
    pub value: u32,
    /// Whether the instruction runs where that value is false.
    pub negated: bool,
}

/// One read or write of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// When; see [`LiveRange`].
    pub point: u32,
    /// Whether it is a write.
    pub written: bool,
    /// When it happens, unless always.
    condition: Option<Condition>,
}

impl Access {
    /// A read by the instruction at `position`.
    pub fn read(position: usize) -> Self {
        Self {
            point: 2 * position as u32,
            written: false,
            condition: None,
        }
    }

    /// A write by the instruction at `position`, after all its reads.
    pub fn write(position: usize) -> Self {
        Self {
            point: 2 * position as u32 + 1,
            written: true,
            condition: None,
        }
    }

    /// The write of a value that the code is entered with.
    pub const ENTRY: Self = Self {
        point: 0,
        written: true,
        condition: None,
    };

    /// The same access, made only where `condition` holds if there is one.
    pub fn under(self, condition: Option<Condition>) -> Self {
        Self { condition, ..self }
    }

    #[inline]
    fn point(&self) -> usize {
        self.point as usize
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
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    #[default]
    Dead,
    /// Live for the sake of a caller, and so not on the way from other callers.
    ForCaller,
    Live,
}

/// What the search for one register has noted of a block.
#[derive(Clone, Default)]
struct Mark {
    at_start: Reach,
    at_end: Reach,
    /// Which of the register's accesses are in it.
    own: Range<usize>,
}

struct Search<'g> {
    graph: &'g Graph,
    earliest: Vec<usize>,
    /// The block of each instruction.
    blocks: Vec<u32>,
    marks: Vec<Mark>,
    /// The blocks that have marks, each once.
    touched: Vec<usize>,
    stack: Vec<(usize, Reach)>,
    /// For each block, how many of the registers so far are live at its start.
    live: Vec<usize>,
    is_crowded: bool,
}

/// The live range of each register, given its accesses in the order of their points.
///
/// A write that nothing reads is live for its own point. A register is not live before a write can
/// have reached it, unless it has none: to give it a value on entry, add [`Access::ENTRY`].
///
/// Once more than [`MOST_LIVE`] are live at one point, the rest are not followed from block to block.
pub fn live_ranges(
    graph: &Graph,
    registers: impl IntoIterator<Item = impl AsRef<[Access]>>,
) -> Vec<LiveRange> {
    let mut blocks = Vec::with_capacity(graph.length());
    for block in 0..graph.block_count() {
        blocks.resize(graph.range(block).end, block as u32);
    }
    let mut search = Search {
        graph,
        earliest: graph.earliest_after(),
        blocks,
        marks: vec![Mark::default(); graph.block_count()],
        touched: Vec::new(),
        stack: Vec::new(),
        live: vec![0; graph.block_count()],
        is_crowded: false,
    };
    registers
        .into_iter()
        .map(|accesses| search.range(accesses.as_ref()))
        .collect()
}

/// Whether the value from before `accesses` is read, by them or by those that come `after`.
fn is_read(accesses: &[Access], after: Readers) -> bool {
    accesses.iter().rfold(after, Readers::before) != Readers::None
}

impl Search<'_> {
    fn range(&mut self, accesses: &[Access]) -> LiveRange {
        let first_written = self.mark(accesses).unwrap_or(0);
        self.spread(accesses, first_written);
        self.collect(accesses, first_written)
    }

    /// Marks the blocks that have accesses. Returns the first point that a write can reach.
    fn mark(&mut self, accesses: &[Access]) -> Option<usize> {
        let (mut start, mut first_written) = (0, None);
        while let Some(first) = accesses.get(start) {
            let block = self.blocks[first.point() / 2] as usize;
            let end = 2 * self.graph.range(block).end;
            let count = accesses[start..]
                .iter()
                .take_while(|access| access.point() < end)
                .count();
            let own = &accesses[start..][..count];
            self.marks[block].own = start..start + count;
            start += count;
            self.touched.push(block);
            if !self.is_crowded && is_read(own, Readers::None) {
                self.stack.push((block, Reach::Live));
            }
            if let Some(write) = own.iter().find(|access| access.written) {
                let reached = self.earliest[block].saturating_mul(2).min(write.point());
                first_written = Some(reached.min(first_written.unwrap_or(reached)));
            }
        }
        first_written
    }

    /// Goes back from the reads to the writes.
    fn spread(&mut self, accesses: &[Access], first_written: usize) {
        while let Some((block, reach)) = self.stack.pop() {
            let (range, at_start) = (self.graph.range(block), &mut self.marks[block].at_start);
            if *at_start >= reach || 2 * range.start < first_written {
                continue;
            }
            if std::mem::replace(at_start, reach) == Reach::Dead && !range.is_empty() {
                self.live[block] += 1;
                self.is_crowded |= self.live[block] > MOST_LIVE;
            }
            for edge in self.graph.predecessors(block) {
                let reach = match edge.kind {
                    EdgeKind::Call if reach == Reach::ForCaller => continue,
                    EdgeKind::Return => Reach::ForCaller,
                    _ => reach,
                };
                let mark = &mut self.marks[edge.from];
                if mark.at_end < reach {
                    if mark.at_end == Reach::Dead && mark.own.is_empty() {
                        self.touched.push(edge.from);
                    }
                    mark.at_end = reach;
                    if is_read(&accesses[mark.own.clone()], Readers::All) {
                        self.stack.push((edge.from, reach));
                    }
                }
            }
        }
    }

    /// Turns the marks into a range, and clears them.
    fn collect(&mut self, accesses: &[Access], first_written: usize) -> LiveRange {
        // The blocks come in long runs, which this sort makes use of.
        self.touched.sort();
        let mut backwards = LiveRange::new();
        let mut add = |points: Range<usize>| match backwards.last_mut() {
            _ if points.is_empty() => {}
            Some(last) if last.start <= points.end => last.start = last.start.min(points.start),
            _ => backwards.push(points),
        };
        while let Some(block) = self.touched.pop() {
            let (range, mark) = (
                self.graph.range(block),
                std::mem::take(&mut self.marks[block]),
            );
            let mut readers = match mark.at_end {
                Reach::Dead => Readers::None,
                _ => Readers::All,
            };
            let mut end = 2 * range.end;
            for access in accesses[mark.own].iter().rev() {
                let point = access.point();
                if readers != Readers::None {
                    add(point.max(first_written)..end);
                }
                add(point..point + 1);
                (readers, end) = (readers.before(access), point);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Transfer, TransferKind};

    #[test]
    fn more_registers_than_any_machine_has_are_not_followed() {
        let jump = |at| Transfer {
            at,
            kind: TransferKind::Jump(vec![at + 1]),
            conditional: false,
        };
        let graph = Graph::new(3, &[jump(0), jump(1)]);
        let ranges = live_ranges(
            &graph,
            vec![[Access::write(0), Access::read(2)]; MOST_LIVE + 2],
        );
        let whole = LiveRange::from_iter(Some(1..5));
        assert_eq!(ranges[MOST_LIVE..], [whole, vec![1..2, 4..5]]);
    }
}
