//! Restating the expressions of a source in the terms of the code object that it goes into.

use gpuasm_syntax::{Diagnostic, LabelId, Place, Result, Term};

use super::pieces::Pieces;
use crate::assemble::{Assembler, Fixup, Later};
use crate::disassemble::section_label;

impl<'a> Assembler<'a> {
    /// Evaluates each expression of the source where its bytes now are, and leaves to the object
    /// what is not a number then.
    pub(super) fn move_fixups(&mut self, pieces: &Pieces, object: &mut Self) -> Result<()> {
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
