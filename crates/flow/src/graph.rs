//! Basic blocks and the edges between them.

use std::ops::Range;

use crate::Lists;

/// An instruction that may be followed by another than the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// Its position.
    pub at: usize,
    /// Where it goes.
    pub kind: TransferKind,
    /// Whether it may also do nothing.
    pub conditional: bool,
}

/// Where a [`Transfer`] goes. Positions outside the code are ignored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TransferKind {
    /// To one of these positions.
    Jump(Vec<usize>),
    /// To a subroutine in the same code.
    Call(usize),
    /// Back to a caller.
    Return,
    /// Nowhere in this code.
    Stop,
}

/// How control passes along an [`Edge`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EdgeKind {
    /// To the next instruction.
    Next,
    /// By a jump.
    Jump,
    /// Into a subroutine.
    Call,
    /// Out of a subroutine, towards every place that calls it.
    Return,
    /// From a call to the instruction after it. It stands for all that the subroutine does.
    Resume,
}

/// A way from one block to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    /// The block that it leaves.
    pub from: usize,
    /// The block that it enters.
    pub to: usize,
    /// How.
    pub kind: EdgeKind,
}

/// The control-flow graph of one piece of code, which is entered at block 0.
///
/// Blocks are numbered in the order of the code. After them comes one empty block for each
/// subroutine, where its returns meet, so that the edges grow no faster than the code.
#[derive(Clone, Debug)]
pub struct Graph {
    length: usize,
    starts: Vec<usize>,
    successors: Lists<Edge>,
    predecessors: Lists<Edge>,
    routines: Vec<usize>,
    order: Vec<usize>,
    reachable: Vec<bool>,
}

/// `edges`, grouped by one of their ends.
fn adjacency(blocks: usize, edges: &[Edge], end: impl Fn(&Edge) -> usize) -> Lists<Edge> {
    Lists::new(blocks, edges.iter().map(|edge| (end(edge), *edge)))
}

impl Transfer {
    /// The positions that it jumps to or calls.
    pub fn targets(&self) -> &[usize] {
        match &self.kind {
            TransferKind::Jump(targets) => targets,
            TransferKind::Call(target) => std::slice::from_ref(target),
            TransferKind::Return | TransferKind::Stop => &[],
        }
    }
}

impl Graph {
    /// The graph of `length` instructions. `transfers` are in the order of the code.
    pub fn new(length: usize, transfers: &[Transfer]) -> Self {
        let leaders = transfers
            .iter()
            .flat_map(|transfer| transfer.targets().iter().copied().chain([transfer.at + 1]));
        let mut starts: Vec<usize> = leaders.chain([0]).filter(|&at| at < length).collect();
        starts.sort_unstable();
        starts.dedup();
        let count = starts.len();

        let (mut edges, mut calls, mut returns) = (Vec::new(), Vec::new(), Vec::new());
        let mut transfers = transfers.iter().peekable();
        for from in 0..count {
            let end = starts.get(from + 1).copied().unwrap_or(length);
            let transfer = transfers.next_if(|transfer| transfer.at < end);
            if end < length && transfer.is_none_or(|transfer| transfer.conditional) {
                edges.push(Edge {
                    from,
                    to: from + 1,
                    kind: EdgeKind::Next,
                });
            }
            let Some(transfer) = transfer else { continue };
            let targets = transfer
                .targets()
                .iter()
                .filter_map(|target| starts.binary_search(target).ok());
            match transfer.kind {
                TransferKind::Call(_) => calls.extend(targets.map(|to| Edge {
                    from,
                    to,
                    kind: EdgeKind::Call,
                })),
                TransferKind::Return => returns.push(from),
                _ => edges.extend(targets.map(|to| Edge {
                    from,
                    to,
                    kind: EdgeKind::Jump,
                })),
            }
        }
        let routines = link_subroutines(count, &mut edges, &calls, &returns);
        starts.resize(routines.len(), length);
        let mut graph = Self {
            length,
            successors: adjacency(starts.len(), &edges, |edge| edge.from),
            predecessors: adjacency(starts.len(), &edges, |edge| edge.to),
            starts,
            routines,
            order: Vec::new(),
            reachable: Vec::new(),
        };
        graph.find_order();
        graph
    }

    fn find_order(&mut self) {
        let mut seen = vec![false; self.block_count()];
        let (mut order, mut stack) = (Vec::with_capacity(seen.len()), Vec::new());
        for root in 0..seen.len() {
            let first = order.len();
            if !std::mem::replace(&mut seen[root], true) {
                stack.push((root, self.successors(root).iter()));
            }
            while let Some((block, edges)) = stack.last_mut() {
                match edges.next_back() {
                    Some(edge) if !std::mem::replace(&mut seen[edge.to], true) => {
                        stack.push((edge.to, self.successors(edge.to).iter()))
                    }
                    Some(_) => {}
                    None => {
                        order.push(*block);
                        stack.pop();
                    }
                }
            }
            order[first..].reverse();
        }
        let mut reachable = vec![false; seen.len()];
        for &block in &order {
            reachable[block] = block == 0
                || self
                    .predecessors(block)
                    .iter()
                    .any(|edge| reachable[edge.from]);
        }
        (self.order, self.reachable) = (order, reachable);
    }

    /// The number of instructions.
    pub fn length(&self) -> usize {
        self.length
    }

    /// The number of blocks.
    pub fn block_count(&self) -> usize {
        self.starts.len()
    }

    /// The positions of the instructions of `block`.
    #[inline]
    pub fn range(&self, block: usize) -> Range<usize> {
        self.starts[block]..self.starts.get(block + 1).copied().unwrap_or(self.length)
    }

    /// The block of the instruction at `position`.
    pub fn block_at(&self, position: usize) -> usize {
        self.starts.partition_point(|&start| start <= position) - 1
    }

    /// The edges that leave `block`.
    #[inline]
    pub fn successors(&self, block: usize) -> &[Edge] {
        self.successors.of(block)
    }

    /// The edges that enter `block`.
    #[inline]
    pub fn predecessors(&self, block: usize) -> &[Edge] {
        self.predecessors.of(block)
    }

    /// Whether the instruction before `block` can be followed by it.
    pub fn is_entered_in_line(&self, block: usize) -> bool {
        self.predecessors(block)
            .iter()
            .any(|edge| edge.kind == EdgeKind::Next)
    }

    /// The first block of the routine that holds `block`: of all that it is joined to, calls aside.
    pub fn routine(&self, block: usize) -> usize {
        self.routines[block]
    }

    /// Every block, each before its successors unless a loop forbids it.
    pub fn order(&self) -> &[usize] {
        &self.order
    }

    /// Whether a path leads from the entry to `block`.
    pub fn is_reachable(&self, block: usize) -> bool {
        self.reachable[block]
    }

    /// Whether a path leads from the entry to the instruction at `position`.
    pub fn reaches(&self, position: usize) -> bool {
        self.is_reachable(self.block_at(position))
    }

    /// For each block, the first position in the code that can come after it; `usize::MAX` if none can.
    pub fn earliest_after(&self) -> Vec<usize> {
        let mut earliest = vec![usize::MAX; self.block_count()];
        let before = |block| self.predecessors(block).iter().map(|edge| edge.from);
        let mut stack = Vec::new();
        for goal in 0..earliest.len() {
            stack.extend(before(goal));
            while let Some(block) = stack.pop() {
                if earliest[block] == usize::MAX {
                    earliest[block] = self.starts[goal];
                    stack.extend(before(block));
                }
            }
        }
        earliest
    }
}

/// Adds the edges of calls and returns, and gives the routine of each block, the empty ones included.
fn link_subroutines(
    count: usize,
    edges: &mut Vec<Edge>,
    calls: &[Edge],
    returns: &[usize],
) -> Vec<usize> {
    let resumes = calls.iter().filter(|call| call.from + 1 < count);
    let resume = |call: &Edge| Edge {
        from: call.from,
        to: call.from + 1,
        kind: EdgeKind::Resume,
    };
    let mut routines = components(
        count,
        edges.iter().copied().chain(resumes.clone().map(resume)),
    );
    let mut meetings = vec![None; if calls.is_empty() { 0 } else { count }];
    for &from in returns.iter().filter(|_| !calls.is_empty()) {
        let routine = routines[from];
        let to = *meetings[routine].get_or_insert_with(|| {
            routines.push(routine);
            routines.len() - 1
        });
        edges.push(Edge {
            from,
            to,
            kind: EdgeKind::Return,
        });
    }
    edges.extend_from_slice(calls);
    for call in resumes {
        if let Some(from) = meetings[routines[call.to]] {
            edges.extend([
                resume(call),
                Edge {
                    from,
                    to: call.from + 1,
                    kind: EdgeKind::Return,
                },
            ]);
        }
    }
    routines
}

/// For each block, the first of those that `edges` join it to in either direction.
fn components(count: usize, edges: impl Iterator<Item = Edge>) -> Vec<usize> {
    fn root(parents: &mut [usize], mut block: usize) -> usize {
        while parents[block] != block {
            parents[block] = parents[parents[block]];
            block = parents[block];
        }
        block
    }
    let mut parents: Vec<usize> = (0..count).collect();
    for edge in edges {
        let (from, to) = (root(&mut parents, edge.from), root(&mut parents, edge.to));
        parents[from.max(to)] = from.min(to);
    }
    (0..count).map(|block| root(&mut parents, block)).collect()
}
