//! `rules/counters.txt`.

use gpuasm_amdgpu::Target;

use super::classes::{Classes, Expression};
use super::{Line, mask_of, number, read_lines};
use crate::waits::Counter;

/// The registers that an event keeps from other instructions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    Nothing,
    Results,
    Sources,
    Addresses,
}

/// Something that a counter counts from its issue to its end.
pub struct Event {
    name: &'static str,
    pub source: &'static str,
    pub of: Expression,
    pub counter: Counter,
    /// The events that end in order with it, itself included, unless it may end at any time.
    pub in_order_with: u32,
    pub holds: Holds,
    /// The events whose results it may overwrite without a wait.
    pub overwrites: u32,
    pub until: Expression,
    /// Whether it happens only where flat addresses can lead to LDS, or only where they cannot.
    pub needs_lds: Option<bool>,
}

/// When a [`Fence`] holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum When {
    Always,
    Advised,
    UnlessWritten,
    IfSplit,
}

/// Events that must be over before some instructions, though no register says so.
pub struct Fence {
    pub before: Expression,
    pub events: u32,
    pub when: When,
}

/// The events and fences of one target.
#[derive(Default)]
pub struct Events {
    pub events: Vec<Event>,
    pub fences: Vec<Fence>,
}

impl Events {
    pub fn new(target: Target, classes: &mut Classes) -> Self {
        let (mut all, mut names, mut groups) = (Self::default(), Vec::new(), Vec::new());
        read_lines(include_str!("../../rules/counters.txt"), target, |line| {
            let line = Some(line).filter(|line| !line.source.is_empty())?;
            if line.text.starts_with("before ") {
                return all.read_fence(line, classes);
            }
            let (event, order, family) = read_event(line, classes)?;
            groups.push([order, family].map(|name| name.map(|name| number(&mut names, name))));
            all.events.push(event);
            (all.events.len() <= 32).then_some(())
        });
        for (event, own) in all.events.iter_mut().zip(&groups) {
            let [order, family] = [0, 1].map(|kind| {
                mask_of(&groups, |other| {
                    own[kind].is_some() && other[kind] == own[kind]
                }) as u32
            });
            event.in_order_with = order;
            event.overwrites &= family;
        }
        all
    }

    fn read_fence(&mut self, line: Line, classes: &mut Classes) -> Option<()> {
        let mut fields = line.fields();
        let before = classes.expression(fields.next()?.strip_prefix("before ")?)?;
        let events = self.named(fields.next()?);
        let when = match fields.next() {
            None => When::Always,
            Some("advised") => When::Advised,
            Some("unless-written") => When::UnlessWritten,
            Some("if-split") => When::IfSplit,
            Some(_) => return None,
        };
        self.fences.push(Fence {
            before,
            events,
            when,
        });
        Some(())
    }

    /// The events that have one of `names`.
    pub fn named(&self, names: &str) -> u32 {
        self.such_that(|event| names.split(' ').any(|name| name == event.name))
    }

    pub fn such_that(&self, test: impl Fn(&Event) -> bool) -> u32 {
        mask_of(&self.events, test) as u32
    }
}

/// An event, and the names of its order and of its family.
fn read_event(
    line: Line,
    classes: &mut Classes,
) -> Option<(Event, Option<&'static str>, Option<&'static str>)> {
    let mut fields = line.fields();
    let mut event = Event {
        name: fields.next()?.strip_prefix("event ")?,
        source: line.source,
        of: classes.expression(fields.next()?)?,
        counter: Counter::named(fields.next()?)?,
        in_order_with: 0,
        holds: Holds::Nothing,
        overwrites: 0,
        until: Expression::default(),
        needs_lds: None,
    };
    let (order, mut family) = (fields.next()?, None);
    for option in fields {
        match option {
            "results" => event.holds = Holds::Results,
            "sources" => event.holds = Holds::Sources,
            "addresses" => event.holds = Holds::Addresses,
            "if-lds" => event.needs_lds = Some(true),
            "unless-lds" => event.needs_lds = Some(false),
            _ => match option.split_once(' ')? {
                ("overwrites", name) => (event.overwrites, family) = (u32::MAX, Some(name)),
                ("yields", name) => family = Some(name),
                ("until", ends) => event.until = classes.expression(ends)?,
                _ => return None,
            },
        }
    }
    Some((event, Some(order).filter(|order| *order != "none"), family))
}
