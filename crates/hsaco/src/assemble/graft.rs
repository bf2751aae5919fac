//! Putting the functions of a source into an existing code object.
//!
//! The object is disassembled, and assembled again with a hole for each function that the source
//! has. The source's bytes fill the holes, and its expressions are restated in the object's terms.

use std::fmt::Write;
use std::ops::Range;

use gpuasm_elf::consts;
use gpuasm_syntax::{Diagnostic, LabelId, Place, Result, Sources, Span, Term, unescape_name};
use rustc_hash::{FxHashMap, FxHashSet};

use super::finish::is_temporary;
use super::passes::{Pass, read};
use super::{AssembleOptions, Assembler, Fixup, Later};
use crate::descriptor::{self, S_CODE_END, S_NOP};
use crate::disassemble::{Outline, is_code, section_label};

/// The code object that a source is put into.
pub struct Stock {
    pub outline: Outline,
    pub version: u8,
}

/// Bytes of the source that go into the object.
struct Piece {
    section: u32,
    range: Range<u64>,
    /// Which of the outline's functions it replaces.
    function: Option<usize>,
    /// Its place in the object, once that is known.
    home: Place,
}

/// In the order of their places in the source.
struct Pieces(Vec<Piece>);

impl Pieces {
    /// Where a byte of the source, or the end of a piece, has gone.
    fn home(&self, place: Place) -> Option<Place> {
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
    /// The functions that the source defines, in the order of their places. If it declares none
    /// to be one, they are all its labels in code.
    pub(super) fn functions(&self) -> Vec<(&'a str, Place)> {
        let symbols = self.reader.symbols();
        let labels = symbols
            .labels()
            .filter_map(|label| Some((self.symbol_name(label)?, symbols.place_of(label)?)));
        let mut labels: Vec<_> = labels
            .filter(|(name, place)| {
                !is_temporary(name) && is_code(&self.sections[place.section as usize])
            })
            .collect();
        let kernels: FxHashSet<_> = self.kernel_names().collect();
        let is_declared = |name: &str| {
            let attributes = self
                .attribute_indices
                .get(name)
                .map(|&index| self.attributes[index].1);
            kernels.contains(name) || attributes.is_some_and(|own| own.kind == consts::STT_FUNC)
        };
        if labels.iter().any(|label| is_declared(label.0)) {
            labels.retain(|label| is_declared(label.0));
        }
        labels.sort_by_key(|label| label.1);
        labels
    }

    /// The names of the source's kernels.
    pub(super) fn kernel_names(&self) -> impl Iterator<Item = &'a str> {
        let short = self.shorts.closed.iter().map(|short| short.name());
        self.kernels.iter().map(|kernel| kernel.name).chain(short)
    }

    /// The assembler of `stock` with this source in it, ready to finish.
    pub(super) fn graft(
        mut self,
        sources: &'a Sources,
        stock: &Stock,
    ) -> std::result::Result<Self, Vec<Diagnostic>> {
        if (self.version < 5) != (stock.version < 5) {
            let message = format!(
                "the source has code object version {}, whose hidden parameters are not those of the file's version {}",
                self.version, stock.version
            );
            return Err(vec![Diagnostic::error(Span::NONE, message)]);
        }
        let mut pieces = self.pieces(&stock.outline).map_err(|error| vec![error])?;
        let (text, kept) = self.with_holes(&stock.outline, &pieces);
        let text = sources.add("<the code object>", text.into_bytes());
        let text = text.map_err(|error| vec![Diagnostic::error(Span::NONE, error.to_string())])?;
        let mut object = read(sources, text, &AssembleOptions::default(), Pass::default())?;
        let mut fill = || {
            self.move_bytes(&mut pieces, &mut object)?;
            self.move_descriptors(&mut object)?;
            self.move_attributes(&kept, &mut object)?;
            self.move_fixups(&pieces, &mut object)
        };
        fill().map_err(|error| vec![error])?;
        object
            .warnings
            .extend(self.reader.take_warnings().into_iter().chain(self.warnings));
        Ok(object)
    }

    /// The functions that the object has too, and all else that has a label.
    fn pieces(&self, outline: &Outline) -> Result<Pieces> {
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
            let is_padding = |word: &[u8]| {
                [0, S_NOP, S_CODE_END]
                    .iter()
                    .any(|filler| filler.to_le_bytes() == word)
            };
            // Code after its end goes with it: the source may have helpers there.
            let size = size.map(|size| size as usize).filter(|&size| {
                room.get(size..)
                    .is_some_and(|rest| rest.chunks(4).all(is_padding))
            });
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
            from.offset = end;
        }
        pieces.sort_by_key(|piece| (piece.section, piece.range.start));
        Ok(Pieces(pieces))
    }

    /// The object's source with a hole for each function, and the labels inside those that both have.
    fn with_holes(&self, outline: &Outline, pieces: &Pieces) -> (String, Vec<&'a str>) {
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
    fn move_bytes(&self, pieces: &mut Pieces, object: &mut Self) -> Result<()> {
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

    /// Gives the symbols inside the holes what the source says about them.
    fn move_attributes(&self, kept: &[&'a str], object: &mut Self) -> Result<()> {
        for &name in kept {
            let Some(&index) = self.attribute_indices.get(name) else {
                continue;
            };
            let mut attributes = self.attributes[index].1;
            if let Some(size) = &mut attributes.size {
                let number = self.scope(*size).constant(size.text)?;
                *size = object.later(object.reader.derive(&number.to_string(), size.text));
            }
            *object.attributes(name) = attributes;
        }
        Ok(())
    }

    /// Evaluates each expression of the source where its bytes now are, and leaves to the object
    /// what is not a number then.
    fn move_fixups(&mut self, pieces: &Pieces, object: &mut Self) -> Result<()> {
        // In the source's symbols, the object's sections are numbered after its own.
        let own_sections = self.sections.len() as u32;
        let foreign = |place: Place| Place {
            section: own_sections + place.section,
            ..place
        };
        self.share_labels(pieces, object, foreign);
        for (number, fixup) in self.fixups.iter().enumerate() {
            let is_inside = |size| {
                pieces.home(Place {
                    offset: fixup.place.offset + size,
                    ..fixup.place
                })
            };
            let Some(place) =
                is_inside(0).filter(|_| is_inside(fixup.size.max(1) as u64).is_some())
            else {
                continue;
            };
            let (written, dot) = (
                fixup.value.text,
                pieces.home(fixup.value.dot).unwrap_or(place),
            );
            let scope = self.scope(Later {
                dot: foreign(dot),
                ..fixup.value
            });
            let value = scope.evaluate(written)?;
            if value.minus.is_some()
                && value
                    .symbol
                    .is_none_or(|symbol| Some(symbol) == value.minus)
            {
                return Err(scope.not_constant(value, written));
            }
            let mut name = |term: Term<'a>, role: &str| -> Result<&'a str> {
                let home = scope.place(term).and_then(|place| {
                    match place.section.checked_sub(own_sections) {
                        Some(section) => Some(Place { section, ..place }),
                        None => pieces.home(place),
                    }
                });
                let shared = |label: LabelId| {
                    let symbols = object.reader.symbols();
                    self.symbol_name(label).filter(|name| {
                        symbols.label(name).and_then(|own| symbols.place_of(own)) == home
                    })
                };
                match (term, home) {
                    (Term::Undefined(name), _) => Ok(name),
                    (_, None) => Err(Diagnostic::error(
                        written,
                        "this refers to a part of the source that does not go into the code object",
                    )),
                    // A label that is defined by a symbol still makes a relocation against its section.
                    (Term::Label(label), _)
                        if let Some(name) =
                            shared(label).filter(|_| !written.starts_with(".L")) =>
                    {
                        Ok(name)
                    }
                    (_, Some(home)) => {
                        let name = object
                            .reader
                            .derive(&format!(".Lpatch_{role}{number}"), written);
                        let label = object.reader.define_label(name)?;
                        object
                            .reader
                            .symbols_mut()
                            .place(label, home.section, home.offset);
                        Ok(name)
                    }
                }
            };
            let (symbol, minus) = (
                value.symbol.map(|term| name(term, "plus")).transpose()?,
                value.minus.map(|term| name(term, "minus")).transpose()?,
            );
            let modifier = value
                .modifier
                .map_or(String::new(), |modifier| format!("@{modifier}"));
            let text = match (symbol, minus) {
                (Some(symbol), Some(minus)) => {
                    format!("\"{symbol}\"{modifier} - \"{minus}\" + {:#x}", value.number)
                }
                (Some(symbol), None) => format!("\"{symbol}\"{modifier} + {:#x}", value.number),
                (None, _) => {
                    let name = object
                        .reader
                        .derive(&format!(".Lpatch_number{number}"), written);
                    object.reader.symbols_mut().set(name, value.number);
                    format!("{name}{modifier}")
                }
            };
            let value = Later {
                dot,
                ..object.later(object.reader.derive(&text, written))
            };
            object.fixups.push(Fixup {
                place,
                value,
                ..*fixup
            });
        }
        Ok(())
    }

    /// Moves the source's labels to their homes, and lets it see the object's others.
    fn share_labels(&mut self, pieces: &Pieces, object: &Self, foreign: impl Fn(Place) -> Place) {
        let (symbols, theirs) = (self.reader.symbols_mut(), object.reader.symbols());
        for label in symbols.labels() {
            let namesake = || theirs.place_of(theirs.label(symbols.label_name(label))?);
            let is_descriptor = symbols.label_name(label).ends_with(".kd");
            let home = if is_descriptor {
                namesake()
            } else {
                symbols.place_of(label).and_then(|place| pieces.home(place))
            };
            if let Some(home) = home.map(&foreign) {
                symbols.place(label, home.section, home.offset);
            }
        }
        let labels = theirs
            .labels()
            .filter_map(|label| Some((theirs.label_name(label), theirs.place_of(label)?)));
        let sections = object
            .layout
            .iter()
            .flat_map(|layout| layout.contents.iter().enumerate());
        let starts = sections.filter_map(|(index, section)| {
            let start = Place {
                section: (*section)? as u32,
                offset: 0,
            };
            Some((object.reader.derive(&section_label(index), ""), start))
        });
        for (name, place) in labels.chain(starts) {
            if !symbols.is_defined(name)
                && let Ok(label) = symbols.define_label(name)
            {
                symbols.place(label, foreign(place).section, place.offset);
            }
        }
    }
}

fn hole_label(function: usize) -> String {
    format!(".Lpatch_hole{function}")
}
