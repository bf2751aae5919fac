//! Finds the modifiers, signs and keywords of a form: which bits choose them, and where they stand.

use std::ops::Range;

use gpuasm_sass_engine::bits::{Field, positions};
use gpuasm_sass_engine::control;
use gpuasm_sass_engine::description::{Choice, Spelling};

use super::base::{Base, unbarred};
use super::bit;
use super::nvdisasm::is_valid;
use super::prober::{Evidence, all};
use super::reading::{Edit, Piece, Reading};

/// A choice has at most this many bits. More make further forms.
const MOST_BITS: u32 = 9;
/// Neighbouring bits that seemed to do nothing, or to end the form, are tried with a choice up to this many bits.
const MOST_BITS_ON_TRIAL: u32 = 7;

/// Bits that together choose the text in one span of the base.
#[derive(Clone)]
struct Group {
    mask: u128,
    span: Range<usize>,
}

/// The choices of the base's form in order, each with the pieces that it stands for.
/// `values` has the bits of registers and numbers, and `silent` those whose flips change nothing.
pub async fn find(
    evidence: &Evidence<'_>,
    base: &Base,
    values: u128,
    silent: u128,
) -> Vec<(Range<usize>, Choice)> {
    let pieces = &base.reading.pieces;
    let (mut edits, mut bars, mut scattered) = (Vec::new(), Vec::new(), Vec::new());
    for (position, reading) in base
        .readable_flips()
        .filter(|(position, reading)| bit(*position) & silent == 0 && keeps_values(base, reading))
    {
        let edit = Edit::between(pieces, &reading.pieces);
        let old = &pieces[edit.span.clone()];
        if old.len() == edit.replacement.len() + 2
            && old.iter().any(Piece::is_value)
            && unbarred(reading) == unbarred(&base.reading)
        {
            bars.extend([edit.span.start, edit.span.end - 1].map(|start| Group {
                mask: bit(position),
                span: start..start + 1,
            }));
        } else if old.iter().any(|piece| edit.replacement.contains(piece)) {
            scattered.push(Group {
                mask: bit(position),
                span: edit.span,
            });
        } else if !old.iter().any(|piece| piece.text() == "|") {
            edits.push((position, edit));
        }
    }
    let (mut groups, precedes) = group(evidence, base, &edits).await;
    groups.extend(bars);
    let ahead = |group: &Group| {
        groups
            .iter()
            .filter(|other| {
                precedes
                    .iter()
                    .any(|(a, b)| other.mask & a != 0 && group.mask & b != 0)
            })
            .count()
    };
    let mut groups: Vec<(usize, Group)> = groups
        .iter()
        .map(|group| (ahead(group), group.clone()))
        .collect();
    groups.sort_by_key(|(ahead, group)| (group.span.start, group.span.end, *ahead));
    let groups: Vec<Group> = groups.into_iter().map(|(_, group)| group).collect();

    let taken = groups
        .iter()
        .fold(values | control::REUSE.mask(), |mask, group| {
            mask | group.mask
        });
    let spare = base
        .flips
        .keys()
        .fold(0, |mask, &position| mask | bit(position))
        & !taken;
    let tables = all(groups
        .iter()
        .map(|group| Table::ask(evidence, base, on_trial(base, group, spare, &scattered))))
    .await;
    let mut choices: Vec<(Range<usize>, Choice)> = Vec::new();
    let mut claimed = 0;
    for (index, (group, table)) in groups.iter().zip(tables).enumerate() {
        if is_bar(base, group) {
            let field = Field::of(positions(group.mask)).expect("one bit is a field");
            let spelling = |value| {
                Some(Spelling {
                    text: if value == field.get(base.word) {
                        "|"
                    } else {
                        ""
                    }
                    .into(),
                    secondary: false,
                })
            };
            choices.push((
                group.span.clone(),
                Choice {
                    field,
                    spellings: vec![spelling(0), spelling(1)],
                },
            ));
            continue;
        }
        let earliest = choices.last().map_or(1, |(span, _)| span.end);
        let latest = groups
            .get(index + 1)
            .map_or(pieces.len(), |next| next.span.start);
        if let Some((span, choice)) =
            table.and_then(|table| table.choice(base, group, earliest..latest, claimed, silent))
        {
            claimed |= choice.field.mask();
            choices.push((span, choice));
        }
    }
    choices
}

fn keeps_values(base: &Base, reading: &Reading) -> bool {
    base.changed_values(reading)
        .is_some_and(|changed| changed.is_empty())
}

fn is_bar(base: &Base, group: &Group) -> bool {
    group.span.len() == 1 && base.reading.pieces[group.span.start].text() == "|"
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Joins bits whose edits overlap, or touch and do not add up. Also returns which bit's text comes before which.
async fn group(
    evidence: &Evidence<'_>,
    base: &Base,
    edits: &[(u8, Edit)],
) -> (Vec<Group>, Vec<(u128, u128)>) {
    let pairs = edits
        .iter()
        .enumerate()
        .flat_map(|(index, a)| edits[..index].iter().map(move |b| (a, b)));
    let touching: Vec<_> = pairs
        .filter(|((_, a), (_, b))| a.span.end == b.span.start || b.span.end == a.span.start)
        .collect();
    let words: Vec<u128> = touching
        .iter()
        .map(|((a, _), (b, _))| base.word ^ bit(*a) ^ bit(*b))
        .collect();
    let (mut precedes, mut bound) = (Vec::new(), Vec::new());
    for ((a, b), answer) in touching.into_iter().zip(evidence.ask(&words).await) {
        let (pieces, reading) = (&base.reading.pieces, Reading::of(&answer));
        let adds_up = |(first, second): &(&(u8, Edit), &(u8, Edit))| {
            let ((_, first), (_, second)) = (first, second);
            let both = || {
                [
                    &pieces[..first.span.start],
                    &first.replacement,
                    &second.replacement,
                    &pieces[second.span.end..],
                ]
                .concat()
            };
            first.span.end == second.span.start
                && reading
                    .as_ref()
                    .is_some_and(|reading| reading.pieces == both())
        };
        match [(a, b), (b, a)].into_iter().find(adds_up) {
            Some((first, second)) => precedes.push((bit(first.0), bit(second.0))),
            None if ((bit(a.0) | bit(b.0)) & control::REUSE.mask()).count_ones() == 1 => {}
            None => bound.push(bit(a.0) | bit(b.0)),
        }
    }
    let mut groups: Vec<Group> = Vec::new();
    for (position, edit) in edits {
        let mut joined = Group {
            mask: bit(*position),
            span: edit.span.clone(),
        };
        let belongs = |a: &Group, b: &Group| {
            overlap(&a.span, &b.span)
                || bound
                    .iter()
                    .any(|pair| pair & a.mask != 0 && pair & b.mask != 0)
        };
        while let Some(index) = groups.iter().position(|group| belongs(group, &joined)) {
            let Group { mask, span } = groups.remove(index);
            joined = Group {
                mask: mask | joined.mask,
                span: span.start.min(joined.span.start)..span.end.max(joined.span.end),
            };
        }
        groups.push(joined);
    }
    (groups, precedes)
}

/// The bits to try every value of: the group's own, and spare ones that may be part of its field.
fn on_trial(base: &Base, group: &Group, spare: u128, scattered: &[Group]) -> u128 {
    let mut mask = positions(group.mask)
        .take(MOST_BITS as usize)
        .map(bit)
        .sum::<u128>();
    if mask & control::REUSE.mask() != 0 || is_bar(base, group) {
        return mask;
    }
    let around =
        |other: &&Group| other.span.start <= group.span.end && group.span.start <= other.span.end;
    let scattered: u128 = scattered
        .iter()
        .filter(around)
        .map(|other| other.mask)
        .sum();
    let beside = (mask << 1 | mask >> 1) & spare;
    let beyond = (beside << 1 | beside >> 1) & spare;
    for position in [beside, scattered & spare, beyond]
        .into_iter()
        .flat_map(positions)
    {
        if mask.count_ones() < MOST_BITS_ON_TRIAL {
            mask |= bit(position);
        }
    }
    mask
}

/// The text for every value of some bits.
struct Table {
    field: Field,
    readings: Vec<Option<Reading>>,
}

impl Table {
    async fn ask(evidence: &Evidence<'_>, base: &Base, mask: u128) -> Option<Self> {
        let field = Field::of(positions(mask))?;
        let words: Vec<u128> = (0..1 << field.width())
            .map(|value| field.set(base.word, value))
            .collect();
        Some(Self {
            field,
            readings: evidence.ask(&words).await.iter().map(Reading::of).collect(),
        })
    }

    /// The choice among those values that change nothing outside `room`. Bits in `claimed` stay as they are.
    fn choice(
        &self,
        base: &Base,
        group: &Group,
        room: Range<usize>,
        claimed: u128,
        silent: u128,
    ) -> Option<(Range<usize>, Choice)> {
        let pieces = &base.reading.pieces;
        let is_wall = |index: &usize| pieces[*index].is_frame() || pieces[*index].text() == "|";
        let start = (room.start..group.span.start)
            .rfind(is_wall)
            .map_or(room.start, |wall| wall + 1);
        let end = (group.span.end..room.end).find(is_wall).unwrap_or(room.end);
        let middle = |word: u128| {
            let reading = self.readings[self.field.get(word) as usize]
                .as_ref()
                .filter(|reading| keeps_values(base, reading))?;
            let middle = reading
                .pieces
                .strip_prefix(&pieces[..start])?
                .strip_suffix(&pieces[end..])?;
            middle
                .iter()
                .all(|piece| is_valid(piece.text()) && !piece.is_frame() && piece.text() != "|")
                .then_some(middle)
        };
        let words = |mask: u128| {
            let field = Field::of(positions(mask));
            field.into_iter().flat_map(|field| {
                (0..1 << field.width()).map(move |value| field.set(base.word, value))
            })
        };

        // A bit stays if flipping it leads to a valid text; for a silent one, to a new text.
        let mut mask = self.field.mask() & !claimed;
        for position in positions(mask) {
            let mut flipped = words(mask & !bit(position))
                .map(|word| (middle(word), middle(word ^ bit(position))));
            if !flipped
                .any(|(old, new)| new.is_some() && (silent & bit(position) == 0 || old != new))
            {
                mask &= !bit(position);
            }
        }
        let field = Field::of(positions(mask)).filter(|_| mask != 0)?;
        let middles: Vec<Option<&[Piece]>> = words(mask).map(middle).collect();

        let own = middle(base.word)?;
        let valid = || middles.iter().flatten();
        let head = (0..group.span.start - start)
            .take_while(|&index| valid().all(|middle| middle.get(index) == own.get(index)))
            .count();
        let shares_end = |length: &usize| {
            valid().all(|middle| middle[head..].ends_with(&own[own.len() - length..]))
        };
        let tail = (1..=end - group.span.end).take_while(shares_end).count();
        let texts: Vec<Option<String>> = middles
            .iter()
            .map(|middle| {
                middle.map(|middle| {
                    middle[head..middle.len() - tail]
                        .iter()
                        .map(Piece::text)
                        .collect()
                })
            })
            .collect();
        let spelling = |(value, text): (usize, &Option<String>)| {
            Some(Spelling {
                secondary: texts[..value].contains(text),
                text: text.clone()?,
            })
        };
        Some((
            start + head..end - tail,
            Choice {
                field,
                spellings: texts.iter().enumerate().map(spelling).collect(),
            },
        ))
    }
}
