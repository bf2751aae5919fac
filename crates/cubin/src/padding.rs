//! The `NOP`s that changed code gets: at its end, and where a pair would straddle two groups.

use gpuasm_sass::{Framing, Schedule, Target};
use gpuasm_syntax::Result;

use crate::complete::written;
use crate::{Function, Item, Line};

/// The alignment of a code section.
pub fn alignment(sm: u32) -> u64 {
    match sm {
        ..30 => 4,
        30..50 => 64,
        50..70 => 32,
        70.. => 128,
    }
}

/// Ends the code as ptxas does: a branch to itself, and `NOP`s for the prefetcher to read. For
/// Fermi it adds nothing.
pub fn end(target: Target, function: &Function, code: &mut Vec<u8>) -> Result<()> {
    let framing = target.framing();
    let (stop, filler, unit) = match framing {
        Framing::Bare => return Ok(()),
        Framing::Schi | Framing::Kepler => ("[0x00]", "[0x00]", 64),
        Framing::Maxwell => ("[B------:R-:W-:-:S15]", "[B------:R-:W-:Y:S00]", 64),
        Framing::Volta => ("[B------:R-:W-:Y:S00]", "[B------:R-:W-:Y:S00]", 128),
    };
    let word = |text: String| written(target, &text).map(|line| line.instruction.word());
    let filler = word(format!("{filler} NOP"))?;
    let mut count = framing.count(code.len());
    let last = framing.words(code).rposition(|word| word != filler);
    let mut end = last.map_or(0, |last| last + 1);
    let mut added = Vec::new();
    if function.original.is_none() {
        let stop = word(format!("{stop} BRA 0x0"))?;
        if last.and_then(|last| framing.word(code, last)) != Some(stop) {
            added.push(stop);
            count += 1;
            end = count;
        }
    }
    let prefetched = if target.sm() >= 80 { unit } else { 0 };
    let size = (framing.size(end) + prefetched).max(framing.size(count));
    let missing = framing.count(size.next_multiple_of(unit)) - count;
    added.extend(std::iter::repeat_n(filler, missing));

    // The last group is written again, since its control word governs what is added.
    let open = code.split_off(code.len() - code.len() % framing.group_size());
    framing.write(framing.words(&open).chain(added), code);
    Ok(())
}

/// `function` with a `NOP` before each dual-issued pair that would start in the last place of a
/// Kepler group, where ptxas never starts one. `None` if there is no such pair.
///
/// Each `NOP` moves the rest of the code towards the grouping that it was scheduled for.
pub fn keep_pairs(target: Target, function: &Function) -> Result<Option<Function>> {
    let framing = target.framing();
    if !framing.has_schedules() {
        return Ok(None);
    }
    // Where in the body each NOP goes: before the labels of the pair, so that branches skip it.
    let (mut places, mut count, mut place) = (Vec::new(), 0, 0);
    for (index, item) in function.body.iter().enumerate() {
        if let Some(word) = item.word() {
            count += 1;
            if count % framing.group() == 0 && Schedule::of(word) == Some(Schedule::DUAL_ISSUE) {
                places.push(place);
                count += 1;
            }
        }
        if !matches!(item, Item::Label(_)) {
            place = index + 1;
        }
    }
    if places.is_empty() {
        return Ok(None);
    }
    let nop = Item::Line(Line {
        span: function.span,
        ..written(target, "[S00] NOP")?
    });
    let mut padded = function.clone();
    let mut places = places.into_iter().peekable();
    for (index, item) in std::mem::take(&mut padded.body).into_iter().enumerate() {
        padded
            .body
            .extend(places.next_if_eq(&index).map(|_| nop.clone()));
        padded.body.push(item);
    }
    Ok(Some(padded))
}
