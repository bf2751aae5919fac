//! `rules/pairs.txt`.

use gpuasm_amdgpu::Target;

use super::compiled::PAIRS;
use super::rule::{Pair, Selector, Side};
use super::{chosen, mask_of};
use crate::facts::Tags;

/// No rule asks for a distance as long as this.
const FARTHEST: usize = 32;

impl Selector {
    /// Whether all that it selects is in a footprint, as hardware registers and the mask of the lanes are not.
    fn is_marked(self) -> bool {
        let marked = [
            Tags::VECTOR,
            Tags::VGPR,
            Tags::AGPR,
            Tags::SCALAR,
            Tags::ACCUMULATOR,
            Tags::WRITTEN,
            Tags::DATA,
        ];
        !self.wanted.has(Tags::SETTING) && marked.into_iter().any(|tag| self.wanted.has(tag))
    }

    #[inline]
    pub fn selects(self, tags: Tags) -> bool {
        tags.0 & (self.wanted.0 | self.unwanted.0) == self.wanted.0
    }
}

/// The pairs of one target.
pub struct Pairs {
    pub pairs: Vec<Pair>,
    /// For each unit and distance: the pairs for which it is not enough.
    too_near: [[u128; FARTHEST]; 3],
    /// Those whose first instruction is found by the pair before.
    pub led: u128,
    pub doubted: u128,
    /// Those that can hold for instructions whose footprints lie apart.
    pub unmarked: u128,
}

impl Pairs {
    pub fn new(target: Target) -> Self {
        let pairs: Vec<_> = chosen(&PAIRS, target).collect();
        let too_near = |unit: usize, distance: usize| {
            mask_of(&pairs, |pair| {
                pair.distance[unit].is_none_or(|enough| distance < enough.into())
            })
        };
        Self {
            too_near: [0, 1, 2]
                .map(|unit| std::array::from_fn(|distance| too_near(unit, distance))),
            led: mask_of(&pairs, |pair| pair.leads) << 1,
            doubted: mask_of(&pairs, |pair| pair.doubted),
            unmarked: mask_of(&pairs, |pair| {
                let is_marked = |side: &Side| side.operands.is_some_and(Selector::is_marked);
                !is_marked(&pair.first) || !is_marked(&pair.second)
            }),
            pairs,
        }
    }

    /// The pairs for which these distances are not enough.
    #[inline]
    pub fn too_near(&self, distances: [u8; 3]) -> u128 {
        let of = |unit: usize| self.too_near[unit][usize::from(distances[unit]).min(FARTHEST - 1)];
        of(0) & of(1) & of(2)
    }
}
