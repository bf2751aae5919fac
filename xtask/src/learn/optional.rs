//! Finds the operands that vanish from the text when they have their default value.

use std::ops::Range;

use gpuasm_sass_engine::bits::Pattern;
use gpuasm_sass_engine::description::Item;
use gpuasm_sass_engine::operand::File;

use super::base::Base;
use super::prober::{Evidence, all};
use super::reading::Reading;

/// Numbers up to this wide are tried at every value; wider ones at zero and all ones.
const NARROW: u32 = 5;
const MOST_OPTIONAL: usize = 5;

/// An item, and the pieces of the base's text that it prints.
pub type Part = (Range<usize>, Item);

/// The items of `parts`, with the optional ones marked and neighbouring texts joined.
pub async fn mark(evidence: &Evidence<'_>, base: &Base, parts: Vec<Part>) -> Vec<Item> {
    let operands = (0..parts.len())
        .filter(|&index| matches!(parts[index].1, Item::Register(_) | Item::Number(_)));
    let vanishing = all(operands.map(|index| ways_to_vanish(evidence, base, &parts, index))).await;
    // Two operands cannot both take the separator between them. The later one has the first pick.
    let mut optional: Vec<(Range<usize>, Pattern)> = Vec::new();
    for ways in vanishing.into_iter().rev() {
        let is_free = |(run, _): &(Range<usize>, Pattern)| {
            optional
                .last()
                .is_none_or(|(later, _)| run.end <= later.start)
        };
        let way = ways
            .into_iter()
            .find(is_free)
            .filter(|_| optional.len() < MOST_OPTIONAL);
        optional.extend(way);
    }
    let (mut items, mut done) = (Vec::new(), 0);
    for (run, omitted) in optional.into_iter().rev() {
        items.extend(join_texts(&parts[done..run.start]));
        let inner = join_texts(&parts[run.clone()]);
        items.push(Item::Optional {
            length: inner.len(),
            omitted,
        });
        items.extend(inner);
        done = run.end;
    }
    items.extend(join_texts(&parts[done..]));
    items
}

fn join_texts(parts: &[Part]) -> Vec<Item> {
    let mut items = Vec::new();
    for (_, item) in parts {
        match (items.last_mut(), item) {
            (Some(Item::Text(text)), Item::Text(more)) => *text += more,
            _ => items.push(item.clone()),
        }
    }
    items
}

fn ends_operand(item: &Item) -> bool {
    match item {
        Item::Text(text) => text.contains([',', ' ', '[', ']', '+']),
        Item::Choice(choice) => choice
            .spellings
            .iter()
            .flatten()
            .any(|spelling| spelling.text.contains([',', ' ', '+'])),
        _ => true,
    }
}

/// The runs of parts around the value at `index` that can vanish, and when they do.
async fn ways_to_vanish(
    evidence: &Evidence<'_>,
    base: &Base,
    parts: &[Part],
    index: usize,
) -> Vec<(Range<usize>, Pattern)> {
    let start = (0..index)
        .rfind(|&other| ends_operand(&parts[other].1))
        .map_or(0, |before| before + 1);
    let end = (index + 1..parts.len())
        .find(|&other| ends_operand(&parts[other].1))
        .unwrap_or(parts.len());
    let is_predicate = matches!(&parts[index].1, Item::Register(register) if matches!(register.file, File::Predicate | File::UniformPredicate));
    let mut defaults = vec![Pattern::default()];
    for (_, item) in &parts[start..end] {
        let (field, values): (_, Vec<u64>) = match item {
            Item::Register(register) => (
                register.field,
                vec![if register.inverted { 0 } else { u64::MAX }],
            ),
            Item::Number(number) if number.field.width() <= NARROW => {
                (number.field, (0..1 << number.field.width()).collect())
            }
            Item::Number(number) => (number.field, vec![0, u64::MAX]),
            Item::Choice(choice) => {
                let mut values: Vec<u64> = (0..)
                    .zip(&choice.spellings)
                    .filter(|(_, spelling)| spelling.is_some())
                    .map(|(value, _)| value)
                    .collect();
                values.sort_by_key(|&value| {
                    choice.spellings[value as usize]
                        .as_ref()
                        .is_some_and(|spelling| !spelling.text.is_empty())
                });
                // Some predicates default to `!PT`.
                values.truncate(if is_predicate { 2 } else { 1 });
                (choice.field, values)
            }
            _ => continue,
        };
        let extend = |pattern: &Pattern, value| Pattern {
            mask: pattern.mask | field.mask(),
            value: field.set(pattern.value, value),
        };
        defaults = defaults
            .iter()
            .flat_map(|pattern| values.iter().map(|&value| extend(pattern, value)))
            .collect();
    }
    let words: Vec<u128> = defaults
        .iter()
        .map(|pattern| pattern.force(base.word))
        .collect();
    let readings: Vec<Option<Reading>> =
        evidence.ask(&words).await.iter().map(Reading::of).collect();

    let is = |index: usize, separators: &[&str]| matches!(parts.get(index), Some((_, Item::Text(text))) if separators.contains(&text.as_str()));
    let before = start.saturating_sub(1);
    let runs = [
        is(before, &[", ", "+"]).then_some(before..end),
        is(end, &[", ", "+"]).then_some(start..end + 1),
        is(before, &[" "]).then_some(before..end),
    ];
    let default_of = |run: Range<usize>| {
        let pieces = &base.reading.pieces;
        let rest = [
            &pieces[..parts[run.start].0.start],
            &pieces[parts[run.end - 1].0.end..],
        ]
        .concat();
        let found = readings.iter().position(|reading| {
            reading
                .as_ref()
                .is_some_and(|reading| reading.pieces == rest)
        })?;
        Some((run, defaults[found]))
    };
    runs.into_iter().flatten().filter_map(default_of).collect()
}
