//! Subroutines that return a fixed distance past their caller's `LEPC`.
//!
//! Hand-written kernels in cuBLAS call with `LEPC R4; CALL.REL f` and return with `RET.ABS R4 0x20`.
//! That one number serves all callers, so after an edit they must all span the same distance again.

use gpuasm_sass::{NumberKind, Target};
use gpuasm_syntax::{Diagnostic, Result};

use crate::layout::Layout;
use crate::{Function, Item, Line, Tag, complete, encode, trace};

/// The size of an instruction on the targets that have such a `RET`.
const WORD: u32 = 16;

/// A tagged instruction: its index in the body, and for a `LEPC` the distance to its return address.
type Site = (usize, Option<u32>);

fn sites(target: Target, function: &Function) -> Result<Vec<Site>> {
    if !function
        .body
        .iter()
        .any(|item| matches!(item, Item::Tag(tag) if matches!(**tag, Tag::Return(_))))
    {
        return Ok(Vec::new());
    }
    if target.sm() < 70 {
        return Err(Diagnostic::error(
            function.span,
            "`.return` needs RET.ABS, which came with sm_70",
        ));
    }
    let (labels, _) = encode::place_labels(function, &Layout::usual(target))?;
    let (mut sites, mut last, mut end) = (Vec::new(), None, 0);
    for (index, item) in function.body.iter().enumerate() {
        match item {
            Item::Line(line) => (last, end) = (Some((index, line)), end + WORD),
            Item::Word(_) => (last, end) = (None, end + WORD),
            Item::Tag(tag) if let Tag::Return(label) = **tag => {
                let expected = if label.is_some() { "LEPC" } else { "RET" };
                let Some((index, line)) =
                    last.filter(|(_, line)| line.instruction.mnemonic() == expected)
                else {
                    let span = last.map_or(function.span, |(_, line)| line.span);
                    return Err(Diagnostic::error(
                        span,
                        "`.return LABEL` belongs to a LEPC, and `.return` alone to a RET",
                    ));
                };
                let distance = |label: crate::Label| {
                    let offset = labels
                        .get(label.index())
                        .copied()
                        .flatten()
                        .filter(|&offset| offset >= end);
                    offset.map(|offset| offset - end + WORD).ok_or_else(|| {
                        Diagnostic::error(line.span, "the return address must come after this LEPC")
                    })
                };
                sites.push((index, label.map(distance).transpose()?));
            }
            _ => {}
        }
    }
    Ok(sites)
}

fn common_distance(sites: &[Site]) -> Option<u32> {
    sites.iter().filter_map(|site| site.1).max()
}

/// Whether every `RET` leads to its caller's return address.
pub fn agree(target: Target, function: &Function) -> bool {
    let Ok(sites) = sites(target, function) else {
        return false;
    };
    let common = common_distance(&sites);
    sites.iter().all(
        |&(index, distance)| match (distance, &function.body[index]) {
            (None, Item::Line(line)) => {
                common.is_none()
                    || trace::number(&line.instruction, NumberKind::Integer)
                        .map(|number| number.value)
                        == common.map(i64::from)
            }
            _ => distance == common,
        },
    )
}

/// Pads each call with `NOP`s to the longest one, and gives that distance to each `RET`.
pub fn equalise(target: Target, function: &mut Function) -> Result<()> {
    let sites = sites(target, function)?;
    let Some(common) = common_distance(&sites) else {
        return Ok(());
    };
    let nop = complete::written(target, "[B------:R-:W-:-:S01] NOP")?;
    let mut sites = sites.into_iter().peekable();
    let (mut body, mut padding) = (Vec::with_capacity(function.body.len()), 0);
    for (index, mut item) in std::mem::take(&mut function.body).into_iter().enumerate() {
        if !matches!(item, Item::Tag(_)) {
            body.extend(std::iter::repeat_n(
                Item::Line(Line {
                    span: function.span,
                    ..nop
                }),
                std::mem::take(&mut padding),
            ));
        }
        while let (Some((_, distance)), Item::Line(line)) =
            (sites.next_if(|site| site.0 == index), &mut item)
        {
            if let Some(distance) = distance {
                padding = ((common - distance) / WORD) as usize;
                continue;
            }
            let number = trace::number(&line.instruction, NumberKind::Integer);
            let returning =
                number.and_then(|number| line.instruction.with_number(number.id, common.into()));
            line.instruction = returning.ok_or_else(|| {
                Diagnostic::error(line.span, "`.return` needs RET.ABS with an offset")
            })?;
        }
        body.push(item);
        if body.len() + padding > gpuasm_syntax::limits::MAX_OUTPUT_BYTES / WORD as usize {
            return Err(Diagnostic::error(
                function.span,
                "the code would pass the limit of 1 GiB",
            ));
        }
    }
    function.body = body;
    if agree(target, function) {
        Ok(())
    } else {
        Err(Diagnostic::error(
            function.span,
            "one LEPC stands between another and its return address",
        ))
    }
}
