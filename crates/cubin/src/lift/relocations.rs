//! Turns the relocations of a function's code into tags.

use gpuasm_elf::consts;
use gpuasm_sass::NumberKind;

use super::Lifter;

use crate::format::index::Parts;
use crate::{Addend, Cubin, Error, Relocation, SymbolRef, Tag, trace};

pub(super) fn lift(lifter: &mut Lifter, cubin: &Cubin, parts: &Parts) -> Result<(), Error> {
    let in_place = parts.prefers_no_addends(&cubin.elf);
    for table in parts
        .relocations
        .iter()
        .map(|&index| &cubin.elf.sections[index])
    {
        // Tables run from the end of the code to its start.
        for entry in cubin.elf.relocations(table)?.into_iter().rev() {
            let word = lifter.layout.framing.word_size() as u64;
            let offset = entry.offset % word;
            let at = lifter.instruction_at((entry.offset - offset) as i64);
            let (Some(at), Some(symbol)) = (at, cubin.symbols.get(entry.symbol as usize)) else {
                let table = table.name.escape_ascii();
                return Err(Error::Invalid(format!(
                    "{table} is damaged: its entry for offset {:#x} is in no instruction or has no symbol",
                    entry.offset
                )));
            };
            if Some(symbol.section.into()) == parts.constants {
                let (start, size) = (symbol.value as usize / 4, symbol.size as usize / 4);
                lifter.constant_symbols.insert(at, start..start + size);
            }
            let mut addend = entry
                .addend
                .filter(|&addend| addend != 0 || in_place)
                .map(Addend::Number);
            if usize::from(symbol.section) == parts.code {
                let holds_number = |instruction| {
                    trace::number(instruction, NumberKind::Integer)
                        .is_some_and(|number| number.value != 0)
                };
                match entry.addend {
                    None if table.kind == consts::SHT_REL
                        && lifter.instruction(at).is_some_and(holds_number) =>
                    {
                        lifter.pin(|| {
                            format!(
                                "the instruction at {:#x} holds a part of a relocated code address",
                                entry.offset
                            )
                        });
                    }
                    None | Some(0) => {}
                    Some(number) => {
                        match lifter.label(number.wrapping_add_unsigned(symbol.value)) {
                            Some(label) => addend = Some(Addend::Label(label)),
                            None => lifter.pin(|| {
                                format!(
                                    "the relocation at {:#x} points at no instruction",
                                    entry.offset
                                )
                            }),
                        }
                    }
                }
            }
            let symbol = cubin
                .unique_name(entry.symbol as usize)
                .map_or(SymbolRef::Index(entry.symbol), |name| {
                    SymbolRef::Name(name.into())
                });

            lifter.tags.push((
                at,
                Tag::Relocation(Relocation {
                    kind: entry.kind,
                    offset: offset as u32,
                    symbol,
                    addend,
                }),
            ));
        }
    }
    Ok(())
}
