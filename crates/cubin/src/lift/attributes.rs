//! Turns a function's attributes into parameters, tags and labels.
//!
//! An attribute is marked as derived only where deriving it gives the bytes that it has.

use super::Lifter;
use crate::format::attribute::{self, Format, List, Record, id};
use crate::format::index::Parts;
use crate::format::{launch, words};
use crate::{Attribute, Cubin, Label, Tag, Value};

pub(super) fn lift(lifter: &mut Lifter, cubin: &Cubin, parts: &Parts) {
    let Some(records) = cubin.attributes(parts) else {
        return lifter.pin(|| "its attributes cannot be read".into());
    };
    let parameters = launch::parameters(&records);
    let size = launch::parameter_size(&parameters);
    let kind = launch::parameter_attribute(&parameters);
    let first = records.iter().find(|record| record.id == kind);
    lifter.linked = parameters.len() > 1
        && first
            .and_then(|record| record.word(1))
            .is_some_and(|place| place & 0xffff == 0);
    let is_listed = records
        .iter()
        .any(|record| record.id == id::CBANK_PARAM_OFFSETS);
    let described: Vec<_> = launch::describe(kind, &parameters, lifter.linked, is_listed)
        .map(|values| Record::new(kind, Format::Words, values))
        .collect();
    let first_parameter = records
        .iter()
        .position(|record| record.id == kind)
        .unwrap_or(0);
    let end = launch::parameter_base(cubin.sm(), size).saturating_add(size);
    let fit_bank =
        (parts.parameters).is_none_or(|bank| cubin.elf.sections[bank].size >= end.into());
    let parameters_derive = lifter.function.is_kernel
        && fit_bank
        && records[first_parameter..].starts_with(&described)
        && parameters.iter().all(|parameter| {
            parameter.offset + parameter.size <= launch::max_parameter_bytes(cubin.sm())
        });
    let only = |id| {
        let mut all = records.iter().filter(move |record| record.id == id);
        all.next().filter(|_| all.next().is_none())
    };

    let mut masks_derive = false;
    for (index, record) in records.iter().enumerate() {
        let values: Vec<u32> = words(&record.bytes).collect();
        let usual =
            attribute::describe(record.id).is_some_and(|(_, format)| format == record.format);
        let can_derive = usual && only(record.id).is_some();
        let derived = match record.id {
            _ if record.id == kind && parameters_derive && !described.is_empty() => {
                if index > first_parameter {
                    continue;
                }
                true
            }
            id::CBANK_PARAM_SIZE => {
                can_derive && parameters_derive && size > 0 && record.first() == size
            }
            id::CBANK_PARAM_OFFSETS => {
                let offsets = parameters.iter().map(|parameter| &parameter.offset);
                can_derive && parameters_derive && size > 0 && offsets.eq(&values)
            }
            id::PARAM_CBANK => {
                let place = size << 16 | launch::parameter_base(cubin.sm(), size);
                can_derive
                    && parameters_derive
                    && size > 0
                    && parts
                        .parameters_symbol
                        .is_some_and(|symbol| values == [symbol as u32, place])
            }
            id::EXIT_INSTR_OFFSETS => {
                let exits = lifter.special.iter().filter(|&&at| {
                    lifter
                        .instruction(at)
                        .is_some_and(|exit| exit.mnemonic() == "EXIT")
                });
                can_derive
                    && !values.is_empty()
                    && exits
                        .map(|&at| lifter.layout.address(at))
                        .eq(values.iter().copied())
            }
            id::INDIRECT_BRANCH_TARGETS => {
                can_derive && cubin.sm() >= 50 && tag_branches(lifter, &values).is_some()
            }
            id::COOP_GROUP_INSTR_OFFSETS => {
                let masks = only(id::COOP_GROUP_MASK_REGIDS).filter(|masks| {
                    masks.format == Format::Words && masks.bytes.len() == record.bytes.len()
                });
                masks_derive = can_derive
                    && masks.is_some_and(|masks| {
                        tag_list(lifter, record.id, &values, words(&masks.bytes)).is_some()
                    });
                masks_derive
            }
            _ => can_derive && tag_list(lifter, record.id, &values, std::iter::empty()).is_some(),
        };
        let values = (!derived).then(|| match record.format {
            Format::Words => spelled(lifter, cubin, record.id, &values),
            Format::Flag if record.first() == 0 => Vec::new(),
            _ => vec![Value::Number(record.first())],
        });
        lifter.function.attributes.push(Attribute {
            id: record.id,
            format: record.format,
            values,
        });
    }
    for masks in lifter
        .function
        .attributes
        .iter_mut()
        .filter(|attribute| masks_derive && attribute.id == id::COOP_GROUP_MASK_REGIDS)
    {
        masks.values = None;
    }
    if parameters_derive {
        lifter.function.parameters = parameters;
    }
}

/// The positions of the instructions at `offsets`, if there are some and they ascend.
fn ascending(lifter: &Lifter, offsets: impl Iterator<Item = u32>) -> Option<Vec<usize>> {
    let positions: Vec<_> = offsets
        .map(|offset| lifter.instruction_at(offset.into()))
        .collect::<Option<_>>()?;
    (positions.is_sorted() && !positions.is_empty()).then_some(positions)
}

fn entries<'v>(list: &List, values: &'v [u32]) -> Option<std::slice::Chunks<'v, u32>> {
    let mut entries = values.chunks(list.entry_size());
    // `starts_with` would call `memcmp`, which is slow on the many prefixes that are empty.
    entries
        .all(|entry| {
            entry.len() == list.entry_size() && list.prefix.iter().zip(entry).all(|(a, b)| a == b)
        })
        .then(|| values.chunks(list.entry_size()))
}

/// Tags each instruction that the attribute lists. `masks` has one more value for each.
fn tag_list(
    lifter: &mut Lifter,
    attribute: u8,
    values: &[u32],
    mut masks: impl Iterator<Item = u32>,
) -> Option<()> {
    let list = attribute::list_of(attribute)?;
    let entries = entries(list, values)?;
    let positions = ascending(
        lifter,
        entries.clone().map(|entry| entry[list.prefix.len()]),
    )?;
    for (at, entry) in positions.into_iter().zip(entries) {
        let values = entry[list.prefix.len() + 1..]
            .iter()
            .copied()
            .chain(masks.next())
            .collect();
        lifter.tags.push((at, Tag::Listed { attribute, values }));
    }
    Some(())
}

fn tag_branches(lifter: &mut Lifter, values: &[u32]) -> Option<()> {
    let mut branches = Vec::new();
    for (offset, targets) in attribute::indirect_branches(lifter.target.sm(), values)? {
        // Zeros alone are no addresses: the compiler left the list blank.
        let is_blank = targets.iter().all(|&target| target == 0);
        branches.push((
            offset,
            targets
                .iter()
                .map(|&target| {
                    if is_blank {
                        Some(Label::START)
                    } else {
                        lifter.label(target.into())
                    }
                })
                .collect::<Option<_>>()?,
        ));
    }
    let positions = ascending(lifter, branches.iter().map(|branch| branch.0))?;
    lifter.tags.extend(
        positions
            .into_iter()
            .zip(branches)
            .map(|(at, (_, targets))| (at, Tag::Targets(targets))),
    );
    Some(())
}

/// The words of an attribute that is written out, with labels and names where they are known.
fn spelled(lifter: &mut Lifter, cubin: &Cubin, attribute: u8, values: &[u32]) -> Vec<Value> {
    let mut spelled: Vec<_> = values.iter().copied().map(Value::Number).collect();
    let list = attribute::list_of(attribute);
    let offsets = match list {
        Some(list) if entries(list, values).is_some() => {
            Some((list.prefix.len(), list.entry_size()))
        }
        _ => (attribute == id::EXIT_INSTR_OFFSETS).then_some((0, 1)),
    };
    if let Some((first, step)) = offsets {
        for index in (first..values.len()).step_by(step) {
            match lifter.label(values[index].into()) {
                Some(label) => spelled[index] = Value::Label(label),
                None => lifter.pin(|| {
                    format!(
                        "attribute {attribute:#x} lists {:#x}, where no instruction starts",
                        values[index]
                    )
                }),
            }
        }
    } else if attribute == id::EXTERNS {
        for (spelled, &symbol) in spelled.iter_mut().zip(values) {
            if let Some(name) = cubin.unique_name(symbol as usize) {
                *spelled = Value::Symbol(name.into());
            }
        }
    } else if list.is_some()
        || attribute == id::INDIRECT_BRANCH_TARGETS
        || attribute::describe(attribute).is_none()
    {
        let could_be_address = |&value: &u32| value > 0 && lifter.position(value.into()).is_some();
        if values.iter().any(could_be_address) {
            lifter.pin(|| format!("attribute {attribute:#x} may hold code addresses, in a layout that is not known"));
        }
    }
    spelled
}
