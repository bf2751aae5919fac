//! Makes symbols and debug information follow code that has moved.

use gpuasm_syntax::{Diagnostic, Result};
use rustc_hash::FxHashMap;

use super::Unit;
use super::editor::Editor;
use crate::debug::{self, Address};
use crate::format::index::Parts;

/// Old and new offsets in one function, in order of the old ones, from its start to its end.
struct Anchors(Vec<(u64, u64)>);

impl Anchors {
    /// An offset whose label was deleted keeps its distance from the one before, as far as it can.
    fn moved(&self, offset: u64) -> u64 {
        let next = self.0.partition_point(|anchor| anchor.0 <= offset);
        let (old, new) = self.0[next - 1];
        let moved = new.saturating_add(offset - old);
        self.0
            .get(next)
            .map_or(moved, |limit| moved.min(limit.1.max(new)))
    }
}

struct Moves(FxHashMap<usize, Anchors>);

impl debug::Visitor for Moves {
    fn moved(&mut self, address: Address) -> u64 {
        self.0
            .get(&address.section)
            .map_or(address.offset, |anchors| anchors.moved(address.offset))
    }
}

fn anchors(editor: &Editor, unit: &Unit) -> Anchors {
    let section = &editor.base.sections[unit.parts.code];
    // The names of labels tell offsets in the code that was disassembled, and in no other.
    let same_code = unit.function.original.as_ref().is_some_and(|original| {
        u64::from(original.size) == section.size
            && (section.bytes().is_empty() || crc32fast::hash(section.bytes()) == original.checksum)
    });
    // A label has the name of a symbol only if that is the first of its name.
    let symbols: FxHashMap<_, _> = unit
        .parts
        .symbols
        .iter()
        .rev()
        .map(|&index| (editor.symbols[index].name, editor.symbols[index].value))
        .collect();
    let labels = unit
        .function
        .labels
        .iter()
        .zip(&unit.encoded.labels)
        .filter_map(|(name, offset)| {
            let symbol = name
                .symbol()
                .and_then(|symbol| symbols.get(symbol).copied());
            Some((
                symbol.or(name.origin.filter(|_| same_code).map(u64::from))?,
                u64::from((*offset)?),
            ))
        });
    let mut anchors: Vec<_> = labels
        .filter(|anchor| (1..section.size).contains(&anchor.0))
        .collect();
    anchors.extend([(0, 0), (section.size, unit.encoded.code.len() as u64)]);
    anchors.sort_by_key(|anchor| anchor.0);
    Anchors(anchors)
}

pub(super) fn follow(editor: &mut Editor, existing: &[Parts], units: &[Unit]) -> Result<()> {
    let mut moves = Moves(FxHashMap::default());
    let mut first = None;
    for unit in units.iter().filter(|unit| !unit.is_new) {
        let anchors = anchors(editor, unit);
        if anchors.0.iter().any(|(old, new)| old != new) {
            first.get_or_insert(unit.function);
            moves.0.insert(unit.parts.code, anchors);
        }
    }
    let Some(first) = first else { return Ok(()) };
    let refuse = |reason| {
        Diagnostic::error(
            first.span,
            format!(
                "the code of `{}` cannot move, because {reason}",
                first.name.escape_ascii()
            ),
        )
    };
    for (section, bytes) in
        debug::walk(editor.base, &editor.symbols, existing, &mut moves).map_err(refuse)?
    {
        editor.set(section, bytes);
    }
    for symbol in &mut editor.symbols {
        if let Some(anchors) = moves.0.get(&symbol.section.into()) {
            let (start, end) = (
                anchors.moved(symbol.value),
                anchors.moved(symbol.value.saturating_add(symbol.size)),
            );
            (symbol.value, symbol.size) = (start, end.saturating_sub(start));
        }
    }
    Ok(())
}
