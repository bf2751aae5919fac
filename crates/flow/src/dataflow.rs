//! Facts that flow forward through a graph until they settle.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::{Edge, Graph};

/// After this many sweeps, every other one goes backward. Facts that climb a chain of back edges
/// then do so all at once, and not a block a sweep.
const FORWARD_SWEEPS: usize = 8;

/// An analysis in the direction of execution.
pub trait Forward {
    /// What is known at one place. The default is what holds where no path leads.
    type State: Clone + Default;

    /// Changes the state at the start of `block` into that at its end. The last call for a block
    /// has its final state.
    fn run(&mut self, block: usize, state: &mut Self::State);

    /// Adds the state at the start of `edge` to that at its end, and tells whether that grew. It
    /// must be unable to grow without end.
    fn join(&mut self, edge: &Edge, from: &Self::State, into: &mut Self::State) -> bool;
}

/// What an analysis finds in each block. The last visit of a block replaces what earlier ones found.
pub struct ByBlock<T>(Vec<Vec<T>>);

impl<T> ByBlock<T> {
    /// Nothing yet.
    pub fn new(graph: &Graph) -> Self {
        Self(Vec::from_iter((0..graph.block_count()).map(|_| Vec::new())))
    }

    /// The list of `block`, emptied.
    #[inline]
    pub fn visit(&mut self, block: usize) -> &mut Vec<T> {
        self.0[block].clear();
        &mut self.0[block]
    }

    /// In the order of the code.
    pub fn into_list(self) -> Vec<T> {
        self.0.into_iter().flatten().collect()
    }
}

/// Runs `analysis` over every block, reachable or not, and returns the state at the start of each.
pub fn solve<A: Forward>(graph: &Graph, analysis: &mut A, entry: A::State) -> Vec<A::State> {
    let order = graph.order();
    let mut states = vec![A::State::default(); order.len()];
    if let Some(first) = states.first_mut() {
        *first = entry;
    }
    let mut ranks = vec![0; order.len()];
    for (rank, &block) in order.iter().enumerate() {
        ranks[block] = rank;
    }
    // Sweeps in order. What a back edge changes waits for the next sweep, so that many loops in a
    // row cost no more sweeps than one.
    let is_backward = |sweep: usize| sweep >= FORWARD_SWEEPS && sweep % 2 == 1;
    let turn = |sweep: usize, rank: usize| if is_backward(sweep) { !rank } else { rank };
    // The first sweep takes every block, and needs no queue.
    let (mut first, mut queue) = ((0..order.len()).map(|rank| (0, rank)), BinaryHeap::new());
    let mut queued = vec![true; order.len()];
    let mut state = A::State::default();
    while let Some((sweep, now)) = first
        .next()
        .or_else(|| queue.pop().map(|Reverse(next)| next))
    {
        let block = order[turn(sweep, now)];
        queued[block] = false;
        state.clone_from(&states[block]);
        analysis.run(block, &mut state);
        for edge in graph.successors(block) {
            if analysis.join(edge, &state, &mut states[edge.to])
                && !std::mem::replace(&mut queued[edge.to], true)
            {
                let rank = ranks[edge.to];
                let sweep = if turn(sweep, rank) <= now {
                    sweep + 1
                } else {
                    sweep
                };
                queue.push(Reverse((sweep, turn(sweep, rank))));
            }
        }
    }
    states
}
