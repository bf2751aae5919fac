//! The rules of `rules/`, as they hold for one target. The build compiles those of all targets.

mod classes;
mod events;
mod pairs;
mod rule;

use gpuasm_amdgpu::Target;
use gpuasm_amdgpu::chips::XNACK;

pub use classes::Classes;
pub use compiled::class;
pub use events::Events;
pub use pairs::Pairs;
use rule::{Condition, Text};
pub use rule::{Event, Holds, Pair, Relation, Selector, Subject, When};

mod compiled {
    use super::rule::{Holds::*, Relation::*, When::*, *};
    use crate::vocabulary::{Counter::*, Tags};

    include!(concat!(env!("OUT_DIR"), "/rules.rs"));
}

impl Text {
    #[inline]
    pub fn as_str(self) -> &'static str {
        &compiled::TEXT[self.0.into()..self.1.into()]
    }
}

impl Condition {
    /// `set` is the instruction set of `target`.
    fn holds(self, target: Target, set: u32) -> bool {
        self.sets & set != 0
            && (!self.xnack || target.xnack == Some(true))
            && (!self.maybe_xnack || target.chip().has(XNACK) && target.xnack != Some(false))
            && (!self.wave64 || target.wave_size() == 64)
    }
}

/// Those of `rules` that are for `target`.
fn chosen<T: Copy>(rules: &[(Condition, T)], target: Target) -> impl Iterator<Item = T> {
    let set = target.chip().set_mask();
    let holding = rules.iter().filter(move |rule| rule.0.holds(target, set));
    holding.map(|rule| rule.1)
}

/// The positions of the bits that are set, from the lowest.
#[inline]
pub fn bits(mask: impl Into<u128>) -> impl Iterator<Item = usize> {
    let mut mask = mask.into();
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(bit)
    })
}

/// The set of those `items` for which `test` holds.
pub fn mask_of<T>(items: &[T], test: impl Fn(&T) -> bool) -> u128 {
    let chosen = items.iter().enumerate().filter(|(_, item)| test(item));
    chosen.fold(0, |mask, (index, _)| mask | 1 << index)
}

/// All that is known of one target.
pub struct Model {
    pub classes: Classes,
    pub events: Events,
    pub pairs: Pairs,
}

impl Model {
    pub fn new(target: Target) -> Self {
        Self {
            classes: Classes::new(target),
            events: Events::new(target),
            pairs: Pairs::new(target),
        }
    }
}
