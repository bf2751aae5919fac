//! The pieces of a source that go into a code object, and the holes that they fill.

use std::fmt::Write;
use std::ops::Range;

use gpuasm_elf::consts;
use gpuasm_syntax::{Diagnostic, Place, Result, Span, unescape_name};
use rustc_hash::FxHashMap;

use crate::assemble::Assembler;
use crate::assemble::finish::is_temporary;
use crate::descriptor;
use crate::disassemble::{Outline, is_code};

/// Bytes of the source that go into the object.
pub struct Piece {
    pub section: u32,
    pub range: Range<u64>,
    /// Which of the outline's functions it replaces.
    pub function: Option<usize>,
    /// Its place in the object, once that is known.
    pub home: Place,
}

/// In the order of their places in the source.
pub struct Pieces(Vec<Piece>);

impl Pieces {
    /// Where a byte of the source, or the end of a piece, has gone.
    pub fn home(&self, place: Place) -> Option<Place> {
        let after = self.0.partition_point(|piece| {
            (piece.section, piece.range.start) <= (place.section, place.offset)
        });
        let piece = self.0[..after]
            .last()
            .filter(|piece| piece.section == place.section && place.offset <= piece.range.end)?;
        Some(Place {
            offset: piece.home.offset + place.offset - piece.range.start,
            ..piece.home
        })
    }
}

impl<'a> Assembler<'a> {
    /// The functions that the object has too, and all else that has a label.
    pub(super) fn pieces(&self, outline: &Outline) -> Result<Pieces> {
        let numbers: FxHashMap<_, _> = outline
            .functions
            .iter()
            .map(|function| &function.name[..])
            .zip(0..)
            .collect();
        let functions = self
            .functions()
            .into_iter()
            .filter_map(|(name, place)| Some((name, place, *numbers.get(&*unescape_name(name))?)));
        let functions: Vec<_> = functions.collect();
        if functions.is_empty() && self.kernels.is_empty() {
            return Err(Diagnostic::error(
                Span::NONE,
                "the source has none of the functions of the code object",
            ));
        }
        // What is spoken for, up to the next such thing.
        let mut taken = Vec::from_iter(
            self.kernels
                .iter()
                .map(|kernel| (kernel.place, kernel.place.offset + descriptor::SIZE as u64)),
        );
        let mut pieces = Vec::new();
        for (index, &(name, place, number)) in functions.iter().enumerate() {
            let code = self.sections[place.section as usize].bytes();
            let next = functions
                .get(index + 1)
                .filter(|next| next.1.section == place.section);
            let room = &code
                [place.offset as usize..next.map_or(code.len(), |next| next.1.offset as usize)];
            let size = self
                .attribute_indices
                .get(name)
                .and_then(|&index| self.attributes[index].1.size);
            let size = size
                .map(|size| self.scope(size).constant(size.text))
                .transpose()?;

            // Code after its end goes with it: the source may have helpers there.
            let size = size
                .map(|size| size as usize)
                .filter(|&size| room.get(size..).is_some_and(descriptor::is_padding));
            let range = place.offset..place.offset + size.unwrap_or(room.len()) as u64;
            if range.is_empty() {
                return Err(Diagnostic::error(name, "this function has no instructions"));
            }
            taken.push((place, place.offset + room.len() as u64));
            pieces.push(Piece {
                section: place.section,
                range,
                function: Some(number),
                home: place,
            });
        }
        let symbols = self.reader.symbols();
        let mut labels: Vec<_> = symbols
            .labels()
            .filter_map(|label| symbols.place_of(label))
            .collect();
        labels.sort_unstable();
        let loaded = (0..)
            .zip(&self.sections)
            .filter(|(_, section)| section.flags & u64::from(consts::SHF_ALLOC) != 0);
        taken.extend(loaded.map(|(section, contents)| {
            (
                Place {
                    section,
                    offset: contents.bytes().len() as u64,
                },
                0,
            )
        }));
        taken.sort_unstable_by_key(|&(start, end)| (start, end == 0));
        let mut from = Place {
            section: 0,
            offset: 0,
        };
        for (until, end) in taken {
            from.offset = if from.section == until.section {
                from.offset
            } else {
                0
            };
            from.section = until.section;
            if labels
                .get(labels.partition_point(|&label| label < from))
                .is_some_and(|&label| label < until)
            {
                pieces.push(Piece {
                    section: from.section,
                    range: from.offset..until.offset,
                    function: None,
                    home: from,
                });
            }
            from.offset = from.offset.max(end);
        }
        pieces.sort_by_key(|piece| (piece.section, piece.range.start));
        Ok(Pieces(pieces))
    }

    /// The object's source with a hole for each function, and the labels inside those that both have.
    pub(super) fn with_holes(&self, outline: &Outline, pieces: &Pieces) -> (String, Vec<&'a str>) {
        let mut holes: Vec<_> = pieces
            .0
            .iter()
            .filter_map(|piece| Some((piece.function?, piece)))
            .collect();
        holes.sort_by_key(|hole| hole.0);
        let symbols = self.reader.symbols();
        let (mut text, mut end, mut kept) =
            (String::with_capacity(outline.text.len()), 0, Vec::new());
        for (number, piece) in holes {
            let body = outline.functions[number].body.clone();
            text.push_str(&outline.text[end..body.start]);
            end = body.end;
            // The rest of the object may point into the function.
            let (mut labels, mut pin) = (Vec::new(), "");
            for line in outline.text[body]
                .lines()
                .filter(|line| !line.starts_with(' '))
            {
                let Some(name) = line.strip_suffix(':') else {
                    pin = if line.starts_with(".pinned") {
                        line
                    } else {
                        pin
                    };
                    continue;
                };
                let own = symbols.label(
                    name.strip_prefix('"')
                        .and_then(|name| name.strip_suffix('"'))
                        .unwrap_or(name),
                );
                let (place, pin) = (
                    own.and_then(|label| symbols.place_of(label)),
                    std::mem::take(&mut pin),
                );
                if let Some(place) = place.filter(|place| {
                    place.section == piece.section
                        && (piece.range.start..=piece.range.end).contains(&place.offset)
                }) {
                    labels.push((place.offset, pin, line));
                    kept.extend(own.map(|label| symbols.label_name(label)));
                }
            }
            labels.sort_by_key(|label| label.0);
            let _ = writeln!(text, "{}:", hole_label(number));
            let mut offset = piece.range.start;
            for (next, pin, line) in labels.into_iter().chain([(piece.range.end, "", "")]) {
                let _ = writeln!(
                    text,
                    "  .zero {}\n{pin}\n{line}",
                    next - std::mem::replace(&mut offset, next)
                );
            }
        }
        text.push_str(&outline.text[end..]);
        (text, kept)
    }

    /// Copies each piece into its hole, or else to the end of the object's section of its name.
    pub(super) fn move_bytes(&self, pieces: &mut Pieces, object: &mut Self) -> Result<()> {
        for piece in &mut pieces.0 {
            let section = &self.sections[piece.section as usize];
            let bytes = &section.bytes()[piece.range.start as usize..piece.range.end as usize];
            let symbols = object.reader.symbols();
            let hole = piece
                .function
                .and_then(|number| symbols.place_of(symbols.label(&hole_label(number))?));
            piece.home = hole.unwrap_or_else(|| {
                let index = object.section(&section.name, 0);
                let own = &mut object.sections[index];
                (own.flags, own.align) = (own.flags | section.flags, own.align.max(section.align));
                let start = (own.bytes().len() as u64).next_multiple_of(section.align)
                    + piece.range.start % section.align;
                own.data
                    .get_or_insert_default()
                    .to_mut()
                    .resize(start as usize + bytes.len(), 0);
                Place {
                    section: index as u32,
                    offset: start,
                }
            });
            let home = object.sections[piece.home.section as usize]
                .data
                .get_or_insert_default();
            home.to_mut()[piece.home.offset as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        let target = object.target(Span::NONE)?;
        for piece in &pieces.0 {
            let section = &mut object.sections[piece.home.section as usize];
            let is_last = piece.home.offset + piece.range.end - piece.range.start
                == section.bytes().len() as u64;
            if is_code(section)
                && is_last
                && (piece.function.is_none() || !self.shorts.closed.is_empty())
            {
                descriptor::pad_code_end(target, section.data.get_or_insert_default().to_mut());
            }
        }
        let symbols = self.reader.symbols();
        for name in symbols
            .labels()
            .filter_map(|label| self.symbol_name(label))
            .filter(|name| !is_temporary(name))
        {
            let place = symbols
                .label(name)
                .and_then(|label| symbols.place_of(label));
            let is_variable =
                place.is_some_and(|place| !is_code(&self.sections[place.section as usize]));
            if is_variable
                && !name.ends_with(".kd")
                && object.reader.symbols().label(name).is_some()
            {
                return Err(Diagnostic::error(
                    name,
                    "the code object has this variable, and a patch replaces only functions",
                )
                .with_help(
                    "leave its definition out, or edit the source of the whole code object",
                ));
            }
        }
        Ok(())
    }
}

fn hole_label(function: usize) -> String {
    format!(".Lpatch_hole{function}")
}
