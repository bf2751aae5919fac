//! `rules/counters.txt`.

use gpuasm_amdgpu::Target;

use super::compiled::{EVENTS, FENCES};
use super::rule::{Event, Fence};
use super::{chosen, mask_of};

/// The events and fences of one target.
pub struct Events {
    pub events: Vec<Event>,
    pub fences: Vec<Fence>,
}

impl Events {
    pub fn new(target: Target) -> Self {
        // The tables have sets of the events of all targets, and here these are numbered afresh.
        let rows: Vec<_> = chosen(&EVENTS, target).collect();
        let own = |all: u128| mask_of(&rows, |(number, ..)| all >> number & 1 != 0) as u32;
        let events = rows.iter().map(|&(_, event, order, family)| Event {
            in_order_with: own(order),
            overwrites: event.overwrites & own(family),
            ..event
        });
        let fences = chosen(&FENCES, target).map(|(fence, events)| Fence {
            events: own(events),
            ..fence
        });
        Self {
            events: events.collect(),
            fences: fences.collect(),
        }
    }

    /// The events of this name.
    pub fn named(&self, name: &str) -> u32 {
        self.such_that(|event| event.name.as_str() == name)
    }

    pub fn such_that(&self, test: impl Fn(&Event) -> bool) -> u32 {
        mask_of(&self.events, test) as u32
    }
}
