//! Reading `pairs.txt`.

use crate::expressions::Pool;
use crate::lines::{Line, read_lines};
use crate::rule::{Condition, Expression, Pair, Relation, Selector, Side};
use crate::vocabulary::Tags;

/// What distances are counted in.
const UNITS: [&str; 3] = ["states", "valu", "trans"];

pub fn read(pool: &mut Pool) -> Vec<(Condition, Pair)> {
    let mut pairs = Vec::new();
    read_lines("pairs.txt", |line| {
        let (distances, pair) = (line.fields().nth(2)?, read_pair(line, pool)?);
        let mut add = |distance: [Option<u8>; 3], first_classes| {
            let can_end =
                pair.cure.is_some() || pair.leads || distance[0].or(distance[1]).is_some();
            pairs.push((
                line.condition,
                Pair {
                    distance,
                    first_classes,
                    ..pair
                },
            ));
            can_end.then_some(())
        };
        if !distances.contains('=') {
            return add(read_distance(distances)?, 0);
        }
        distances.split_whitespace().try_for_each(|case| {
            let (class, states) = case.split_once('=')?;
            add([Some(states.parse().ok()?), None, None], pool.class(class)?)
        })
    });
    pairs
}

fn read_distance(text: &str) -> Option<[Option<u8>; 3]> {
    let mut distance = [None; 3];
    for part in text.split(", ").filter(|part| *part != "always") {
        let (count, unit) = part.split_once(' ')?;
        distance[UNITS.iter().position(|known| *known == unit)?] = Some(count.parse().ok()?);
    }
    Some(distance)
}

fn read_side(text: &'static str, pool: &mut Pool) -> Option<Side> {
    let (is, tags) = text.split_once(':').unwrap_or((text, ""));
    let mut operands = None::<Selector>;
    for tag in tags.split_whitespace() {
        let selector = operands.get_or_insert_default();
        match tag.strip_prefix('!') {
            Some(tag) => selector.unwanted |= Tags::named(tag)?,
            None => selector.wanted |= Tags::named(tag)?,
        }
    }
    Some(Side {
        is: pool.expression(is)?,
        operands,
    })
}

/// All of a pair but its distance.
fn read_pair(line: Line, pool: &mut Pool) -> Option<Pair> {
    let mut fields = line.fields();
    let mut pair = Pair {
        source: pool.text(line.source),
        first: read_side(fields.next()?, pool)?,
        first_classes: 0,
        second: read_side(fields.next()?, pool)?,
        distance: [None; 3],
        relation: Relation::Overlapping,
        other_opcode: false,
        apart: false,
        until: Expression::default(),
        cure: None,
        leads: false,
        doubted: false,
    };
    for option in fields.skip(1) {
        match option.split_once(' ').unwrap_or((option, "")) {
            ("same", "") => pair.relation = Relation::Same,
            ("partly", "") => pair.relation = Relation::Partly,
            ("other-opcode", "") => pair.other_opcode = true,
            ("apart", "") => pair.apart = true,
            ("leads", "") => pair.leads = true,
            ("doubted", "") => pair.doubted = true,
            ("until", ends) => pair.until = pool.expression(ends)?,
            ("cure", text) => pair.cure = Some(pool.text(text)),
            _ => return None,
        }
    }
    (!line.source.is_empty()).then_some(pair)
}
