//! Compares the readings of a cubin before and after the edit.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use super::reading::{Datum, Function, Reading, hex};

pub struct Check<'r> {
    pub old: &'r Reading<'r>,
    pub new: &'r Reading<'r>,
    pub addresses: usize,
}

impl Check<'_> {
    fn same(&mut self, old: &str, new: &str) -> Result<()> {
        let (expected, found) = (
            self.old.resolve(old, true, &mut self.addresses),
            self.new.resolve(new, false, &mut 0),
        );
        ensure!(expected == found, "expected `{expected}`, found `{found}`");
        Ok(())
    }

    pub fn function(&mut self, old: &Function, new: &Function) -> Result<()> {
        ensure!(
            new.size.is_multiple_of(new.shape.unit),
            "the code is not padded"
        );
        let (shape, mut stored, mut has_unknown_table) = (old.shape, Vec::new(), false);
        for (at, &(ref text, source)) in old.code.iter().enumerate() {
            let (address, place) = (shape.address(at as u64), old.moved(at as u64));
            if old.is_padding(at as u64) && new.is_padding(place) {
                continue;
            }
            let &(ref found, found_source) = new
                .code
                .get(place as usize)
                .context("the code is too short")?;
            let number = text
                .split([' ', ';'])
                .rfind(|word| word.contains("0x"))
                .unwrap_or_default();
            let value = match old.mnemonic(at) {
                "MOV" => hex(number)
                    .filter(|&value| old.holds_address(at, value))
                    .map(|value| format!("{:#x}", old.moved_address(value))),
                "RET.ABS" => old.fixed_returns().and_then(|(distance, mut calls)| {
                    calls.next().map(|at| {
                        format!(
                            "{:#x}",
                            old.moved_address(16 * at + distance) - old.moved_address(16 * at)
                        )
                    })
                }),
                "BRX" | "BRXU" if number.starts_with('-') => {
                    Some(format!("-{:#x}", shape.address(place) + shape.word))
                }
                _ => None,
            };
            self.addresses += usize::from(value.is_some());
            let expected = value.map_or(text.into(), |value| {
                text.replacen(&format!(" {number}"), &format!(" {value}"), 1)
            });
            self.same(&expected, found)
                .with_context(|| format!("at {address:#x}"))?;
            ensure!(
                source == found_source,
                "{address:#x} was at `{source}` and is at `{found_source}`"
            );
            let targets = text
                .split_once("TARGETS")
                .map_or("", |(_, targets)| targets);
            stored.extend(
                targets
                    .split([' ', ',', '"'])
                    .filter_map(|label| Some(self.old.labels.get(label)?.1)),
            );
            has_unknown_table |= shape.word == 8 && old.mnemonic(at) == "BRX" && targets.is_empty();
            if old.mnemonic(at).starts_with("CALL.REL") && text.contains(" R") {
                let subroutines = self.old.labels.iter().filter(|(name, place)| {
                    name.starts_with('$') && self.old.functions[place.0].name == old.name
                });
                stored.extend(subroutines.map(|(_, place)| place.1));
            }
        }
        let words = |reading: &Reading| {
            reading.constants.get(old.name).map_or(Vec::new(), |bytes| {
                bytes
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&word| u32::from_le_bytes(word).into())
                    .collect()
            })
        };
        let (before, after): (Vec<u64>, _) = (words(self.old), words(self.new));
        ensure!(
            before.len() == after.len(),
            "the constants changed their size"
        );
        let stored: Vec<_> = stored.into_iter().map(|at| shape.address(at)).collect();
        for (before, after) in before.into_iter().zip(after) {
            // Where nvdisasm cannot tell a table's entries, all that can be an address must move.
            let is_address = before > 0
                && before < old.size
                && before.is_multiple_of(shape.word)
                && (has_unknown_table || stored.contains(&shape.address(shape.position(before))));
            self.addresses += usize::from(is_address);
            ensure!(
                if is_address {
                    old.leads_on(before, after)
                } else {
                    before == after
                },
                "the constant {before:#x} has become {after:#x}"
            );
        }
        Ok(())
    }

    fn datum(&mut self, old: &Datum, new: &Datum) -> Result<()> {
        let mut expected = old.words();
        let function = old.lists.and_then(|name| self.old.function(name));
        let Some(function) = function.filter(|_| !expected.is_empty()) else {
            return self.same(old.text, new.text);
        };
        for offset in expected.iter_mut().step_by(2) {
            *offset = function.moved_address(*offset);
            self.addresses += 1;
        }
        ensure!(
            new.words() == expected,
            "an attribute of {} had `{}`, and has `{}`",
            function.name,
            old.text,
            new.text
        );
        Ok(())
    }

    pub fn data(&mut self) -> Result<()> {
        ensure!(
            self.old.data.len() == self.new.data.len(),
            "there are {} attribute lines, not {}",
            self.new.data.len(),
            self.old.data.len()
        );
        self.old
            .data
            .iter()
            .zip(&self.new.data)
            .try_for_each(|(old, new)| self.datum(old, new))
    }

    /// The length and the steps of each frame description. [`data`](Self::data) has seen where it starts.
    pub fn frames(&mut self, old: &str, new: &str) -> Result<()> {
        let descriptions = |text| {
            let own = str::split(text, ".section .debug_frame")
                .nth(1)
                .unwrap_or_default()
                .split("\n.section")
                .next()
                .unwrap_or_default();
            own.split("Debug Frame Description Entry").skip(1)
        };
        let values = |text: &str, key: &str| {
            text.lines()
                .filter_map(|line| Some(line.trim().strip_prefix(key)?.trim().to_owned()))
                .collect::<Vec<_>>()
        };

        let mut functions: HashMap<String, (u64, u64)> = HashMap::new();
        for (old, new) in descriptions(old).zip(descriptions(new)) {
            let name = values(old, "function:").pop().unwrap_or_default();
            let Some(function) = self.old.function(&name) else {
                continue;
            };
            // The descriptions of a function's subroutines follow its own, one after the other.
            let start = functions.entry(name.clone()).or_default();
            let size = |text| {
                values(text, "address_range:")
                    .pop()
                    .as_deref()
                    .and_then(hex)
                    .context("a frame has no range")
            };
            let end = start.0 + size(old)?;
            let new_end = start.1 + size(new)?;
            ensure!(
                end >= function.size || function.leads_on(end, new_end),
                "a frame of {name} has the wrong range"
            );
            let (mut before, mut after) = *start;
            for (old, new) in values(old, "DW_CFA_advance_loc4 delta")
                .into_iter()
                .zip(values(new, "DW_CFA_advance_loc4 delta"))
            {
                (before, after) = (
                    before + 4 * old.parse::<u64>()?,
                    after + 4 * new.parse::<u64>()?,
                );
                ensure!(
                    before >= function.size || function.leads_on(before, after),
                    "a frame of {name} steps to {after:#x}, which was {before:#x}"
                );
                self.addresses += 1;
            }
            *start = (end, new_end);
        }
        Ok(())
    }
}
