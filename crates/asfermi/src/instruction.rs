//! Encodes one instruction, by writing it out as gpuasm spells it.

use std::ops::Range;

use gpuasm_sass::{Instruction, Target};
use gpuasm_syntax::{Diagnostic, Result};

use crate::code::Place;
use crate::number::take;
use crate::operand::{Immediate, Kind, Operand, predicate};
use crate::{Notes, known_target};

/// Twice what any instruction has.
const MOST_PARTS: usize = 16;

/// An instruction in parts.
struct Parts<'t> {
    guard: Option<Operand<'t>>,
    /// The mnemonic and its modifiers as they are written.
    head: &'t str,
    /// In upper case, as are the modifiers, which have no dots.
    mnemonic: String,
    modifiers: Vec<String>,
    operands: Vec<Operand<'t>>,
}

/// The word of the instruction `text`.
pub fn encode(text: &str, place: &Place, notes: &mut Notes) -> Result<u64> {
    let mut parts = Parts::read(text, place, notes)?;
    let target = parts.adapt(place.target);
    if parts.add_one() {
        let message = "two minus signs mean `.PO` to asfermi: the terms are added, plus one";
        notes.add(Diagnostic::warning(text, message));
    }
    if parts.mnemonic == "SCHI" && place.target != target {
        let message = format!(
            "only sm_30 has `SCHI`, and this code is for {}",
            place.target
        );
        notes.add(Diagnostic::warning(parts.head, message));
    }

    // asfermi counts a target that is a number from the first line, even where `-r` puts that elsewhere.
    let has_label = parts
        .operands
        .iter()
        .any(|operand| operand.kind == Kind::Label);
    let address = place.offset + if has_label { place.base } else { 0 };
    let has_choice = parts
        .operands
        .iter()
        .any(|operand| operand.preferred.is_some());
    let preferred = has_choice.then(|| parts.parse(target, address, true).ok());
    let instruction = match preferred.flatten() {
        Some(instruction) => instruction,
        None => parts.parse(target, address, false)?,
    };
    if let Some(reached) = instruction.branch_target(place.base + place.offset)
        && !has_label
        && place.base != 0
    {
        let message = format!(
            "this leads to {reached:#x} in the section, since asfermi counts targets from the first new instruction"
        );
        notes.add(Diagnostic::warning(text, message));
    }
    Ok(instruction.word() as u64)
}

impl<'t> Parts<'t> {
    fn read(text: &'t str, place: &Place, notes: &mut Notes) -> Result<Self> {
        let word = |text| take(text, |letter| !letter.is_whitespace());
        let (mut guard, mut rest) = (None, text);
        if text.starts_with('@') {
            let (written, after) = word(text);
            let (prefix, name) = written.split_at(1 + usize::from(written.starts_with("@!")));
            let spelled = predicate(name).map_or(written.into(), |name| format!("{prefix}{name}"));
            (guard, rest) = (
                Some(Operand::new(written, spelled, Kind::Predicate)),
                after.trim_start(),
            );
        }
        // Blanks may stand before a modifier.
        let mut operands = word(rest).1;
        while operands.trim_start().starts_with('.') {
            operands = word(operands.trim_start()).1;
        }
        let head = &rest[..rest.len() - operands.len()];
        let operands = operands.trim();
        if head.split('.').count().max(operands.split(',').count()) > MOST_PARTS {
            return Err(Diagnostic::error(
                head,
                "too many modifiers or operands for any instruction",
            ));
        }
        let mut names = head.split('.').map(|name| name.trim().to_ascii_uppercase());
        let mnemonic = names.next().unwrap_or_default();
        let immediate = match &*mnemonic {
            "SCHI" => Immediate::Schedule,
            name if name.ends_with("32I") => Immediate::Long,
            name if name.starts_with('D') => Immediate::ShortDouble,
            _ => Immediate::Short,
        };
        let operands = (operands.split_terminator(',').map(str::trim))
            .map(|written| Operand::read(written, immediate, place, notes))
            .collect::<Result<_>>()?;
        Ok(Self {
            guard,
            head,
            mnemonic,
            modifiers: names.collect(),
            operands,
        })
    }

    /// Fills in what asfermi lets a source leave out, and returns the target whose spelling is asfermi's.
    ///
    /// That is another only where asfermi writes the same word for all targets.
    fn adapt(&mut self, target: Target) -> Target {
        let always = || Operand::new(self.head, "PT", Kind::Predicate);
        match &*self.mnemonic {
            "FSETP" | "DSETP" | "ISETP"
                if self
                    .operands
                    .get(1)
                    .is_some_and(|second| second.kind != Kind::Predicate) =>
            {
                self.operands.insert(1, always());
            }
            "PSET" | "PSETP" => {
                let results = 1 + usize::from(self.mnemonic == "PSETP");
                if self.operands.len() == results + 2 {
                    self.operands.push(always());
                }
                if let Some(sources) = self.operands.get_mut(results..) {
                    sources.reverse();
                }
                self.fill(&["AND", "OR", "XOR"], &["BF"], ["AND", "AND"]);
            }
            "I2I" => {
                self.fill(&INTEGER_TYPES, &[], ["U32", "U32"]);
            }
            "VADD" => {
                let second = self.fill(&INTEGER_TYPES, &["UD"], ["S32", "S32"]) + 1;
                if self
                    .operands
                    .get(2)
                    .is_some_and(|source| source.kind == Kind::Immediate)
                {
                    self.modifiers[second].replace_range(1.., "16");
                }
            }
            "SHL" | "SHR" => {
                if self.mnemonic == "SHL" {
                    self.modifiers.retain(|name| name != "U32");
                }
                for name in self.modifiers.iter_mut().filter(|name| *name == "W") {
                    *name = "WRAP".into();
                }
            }
            "SCHI" => return known_target(30),
            "BAR" if self.modifiers.first().is_some_and(|first| first == "RED") => {
                return known_target(20);
            }
            _ => {}
        }
        target
    }

    /// Writes `.PO` in place of a minus sign on both terms of a sum, and says whether it did.
    fn add_one(&mut self) -> bool {
        let terms = match &*self.mnemonic {
            "IADD" | "ISCADD" | "VADD" => [1, 2],
            "IMAD" => [1, 3],
            _ => return false,
        };
        let is_negative = |term: &&mut Operand| term.text.starts_with('-');
        let Some(terms) = (self.operands.get_disjoint_mut(terms).ok())
            .filter(|terms| terms.iter().all(is_negative))
        else {
            return false;
        };
        for term in terms {
            term.text.remove(0);
            term.preferred = None;
        }
        let precedes = |name: &&String| {
            INTEGER_TYPES.contains(&name.as_str()) || ["UD", "HI"].contains(&name.as_str())
        };
        let position = self.modifiers.iter().take_while(precedes).count();
        self.modifiers.insert(position, "PO".into());
        true
    }

    /// Completes a pair of modifiers from `choices`, which only those in `before` precede. Returns its position.
    fn fill(&mut self, choices: &[&str], before: &[&str], defaults: [&str; 2]) -> usize {
        let first = self
            .modifiers
            .iter()
            .take_while(|name| before.contains(&name.as_str()))
            .count();
        for (position, default) in (first..).zip(defaults) {
            if self
                .modifiers
                .get(position)
                .is_none_or(|name| !choices.contains(&name.as_str()))
            {
                self.modifiers.insert(position, default.into());
            }
        }
        first
    }

    fn parse(&self, target: Target, address: u64, prefer: bool) -> Result<Instruction> {
        let (mut text, mut origins) = (String::new(), Vec::<(Range<usize>, &str)>::new());
        let mut add = |before: &str, spelled: &str, written| {
            text += before;
            origins.push((text.len()..text.len() + spelled.len(), written));
            text += spelled;
        };
        if let Some(guard) = &self.guard {
            add("", &guard.text, guard.written);
        }
        add(" ", &self.mnemonic, self.head);
        self.modifiers
            .iter()
            .for_each(|modifier| add(".", modifier, self.head));
        for (index, operand) in self.operands.iter().enumerate() {
            let spelled = operand
                .preferred
                .as_ref()
                .filter(|_| prefer)
                .unwrap_or(&operand.text);
            add(
                if index == 0 { " " } else { ", " },
                spelled,
                operand.written,
            );
        }
        let error = match target.parse(&text, address, &mut ()) {
            Ok(statement) => return Ok(statement.instruction),
            Err(error) => error,
        };
        let origin = origins
            .iter()
            .find(|(range, _)| range.end > error.span.start);
        let written = origin
            .or(origins.last())
            .map_or(self.head, |&(_, written)| written);
        Err(error.help.into_iter().fold(
            Diagnostic::error(written, error.message),
            Diagnostic::with_help,
        ))
    }
}

const INTEGER_TYPES: [&str; 8] = ["U8", "U16", "U32", "U64", "S8", "S16", "S32", "S64"];
