//! Reading `counters.txt`.

use crate::expressions::Pool;
use crate::lines::{Line, read_lines};
use crate::rule::{Condition, Event, Expression, Fence, Holds, When};
use crate::vocabulary::Counter;

/// An event's number, the event, and the sets of those that have its order and its family.
type Numbered = (usize, Event, u128, u128);
/// A fence, and the set of its events.
type Fenced = (Fence, u128);

fn set_of<T>(items: &[T], test: impl Fn(&T) -> bool) -> u128 {
    items
        .iter()
        .rfold(0, |set, item| set << 1 | u128::from(test(item)))
}

#[expect(clippy::type_complexity)]
pub fn read(pool: &mut Pool) -> (Vec<(Condition, Numbered)>, Vec<(Condition, Fenced)>) {
    let (mut events, mut fences) = (Vec::<(_, Event, _, _)>::new(), Vec::new());
    read_lines("counters.txt", |line| {
        let line = Some(line).filter(|line| !line.source.is_empty())?;
        if line.text.starts_with("before ") {
            let names = line.fields().nth(1)?.split(' ');
            let names: Vec<_> = names.map(|name| pool.text(name)).collect();
            let fenced = set_of(&events, |(_, event, ..)| names.contains(&event.name));
            fences.push((line.condition, (read_fence(line, pool)?, fenced)));
        } else {
            let (event, order, family) = read_event(line, pool)?;
            events.push((line.condition, event, order, family));
        }
        (events.len() <= 128).then_some(())
    });
    let numbered = (0..)
        .zip(&events)
        .map(|(number, &(condition, event, order, family))| {
            let order = set_of(&events, |other| order.is_some() && other.2 == order);
            let family = set_of(&events, |other| family.is_some() && other.3 == family);
            (condition, (number, event, order, family))
        });
    (numbered.collect(), fences)
}

fn read_fence(line: Line, pool: &mut Pool) -> Option<Fence> {
    let mut fields = line.fields();
    let before = pool.expression(fields.next()?.strip_prefix("before ")?)?;
    let when = match fields.nth(1) {
        None => When::Always,
        Some("advised") => When::Advised,
        Some("unless-written") => When::UnlessWritten,
        Some("if-split") => When::IfSplit,
        Some(_) => return None,
    };
    Some(Fence {
        before,
        events: 0,
        when,
    })
}

/// An event, and the names of its order and of its family.
fn read_event(
    line: Line,
    pool: &mut Pool,
) -> Option<(Event, Option<&'static str>, Option<&'static str>)> {
    let mut fields = line.fields();
    let mut event = Event {
        name: pool.text(fields.next()?.strip_prefix("event ")?),
        source: pool.text(line.source),
        of: pool.expression(fields.next()?)?,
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
                ("until", ends) => event.until = pool.expression(ends)?,
                _ => return None,
            },
        }
    }
    Some((event, Some(order).filter(|order| *order != "none"), family))
}
