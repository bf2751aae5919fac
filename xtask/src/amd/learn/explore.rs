//! Finding the forms of an instruction set with the disassembler.

use anyhow::{Result, bail};
use gpuasm_amdgpu_description::encodings::{Encoding, Pattern};
use gpuasm_amdgpu_description::learned::{HALVES, WAVE32, WAVE64, WHOLE};
use gpuasm_amdgpu_description::{Accepts, Field, Kind, Number, Operand, matches};

use super::Mode;
use super::draft::{Draft, LITERAL, explain};
use super::text::{Register, Text};
use crate::amd::llvm::Disassembler;

/// A register number for each slot: all different, aligned for any tuple and below 102.
const PROBES: [u32; 7] = [8, 48, 64, 88, 24, 96, 36];

/// More forms than this for one opcode show that a field is missing from its encoding.
const MOST_FORMS: usize = 24;

/// Every form of `encodings`, each with the index of a mode that has it.
pub fn explore<'e>(encodings: &[&'e Encoding], modes: &[Mode]) -> Result<Vec<(usize, Draft<'e>)>> {
    let disassemblers = modes.iter().map(|mode| Disassembler::new(&mode.processor));
    let disassemblers: Vec<_> = disassemblers.collect::<Result<_>>()?;
    let mut all: Vec<(usize, Draft)> = Vec::new();
    for &encoding in encodings {
        let probers: Vec<_> = disassemblers
            .iter()
            .map(|disassembler| Prober {
                encoding,
                disassembler,
            })
            .collect();
        for opcode in encoding.opcodes.clone() {
            let word = encoding
                .other_half
                .apply(encoding.opcode.set(encoding.fixed.bits, opcode));
            let mut found: Vec<(usize, Draft)> = Vec::new();
            for (index, (mode, prober)) in modes.iter().zip(&probers).enumerate() {
                let mut drafts = Vec::new();
                for (_, draft) in &mut found {
                    if prober.agrees(draft) {
                        draft.signature.modes |= mode.limits;
                        drafts.push(draft.clone());
                    }
                }
                let known = drafts.len();
                prober.forms(word, &mut drafts)?;
                found.extend(drafts.drain(known..).map(|mut draft| {
                    draft.signature.modes = mode.limits;
                    (index, draft)
                }));
            }
            let everywhere = modes.iter().fold(0, |all, mode| all | mode.limits);
            for (_, draft) in &mut found {
                for choice in [WAVE32 | WAVE64, HALVES | WHOLE] {
                    if draft.signature.modes & choice == everywhere & choice {
                        draft.signature.modes &= !choice;
                    }
                }
            }
            all.extend(found);
        }
    }
    Ok(all)
}

struct Prober<'e, 'd> {
    encoding: &'e Encoding,
    disassembler: &'d Disassembler,
}

impl<'e> Prober<'e, '_> {
    /// The text of `word` and of the other half of its pair, if it has the encoding's size.
    fn halves(&self, word: u128) -> Option<(String, String)> {
        let size = usize::from(self.encoding.size);
        let bytes = [&word.to_le_bytes()[..size], &LITERAL.to_le_bytes(), &[0; 8]].concat();
        let (text, length) = self.disassembler.decode(&bytes)?;
        if length != size && (length < size || !text.contains("5678")) {
            return None;
        }
        Some(match text.split_once(" :: ") {
            Some((first, second)) if self.encoding.is_second_half() => {
                (second.into(), first.into())
            }
            Some((first, second)) => (first.into(), second.into()),
            None => (text, String::new()),
        })
    }

    fn text(&self, word: u128) -> Option<String> {
        self.halves(word).map(|(text, _)| text)
    }

    /// The text of `word`, unless LLVM remarks that something in it is invalid.
    fn valid_text(&self, word: u128) -> Option<String> {
        self.text(word).filter(|text| !text.contains("/*"))
    }

    /// Whether this mode prints `draft` as its own does, but for the width of lane masks, which
    /// are then marked as such.
    fn agrees(&self, draft: &mut Draft) -> bool {
        let Some(text) = self.valid_text(draft.word) else {
            return false;
        };
        let (ours, theirs) = (Text::new(&text), Text::new(&draft.text));
        let mut operands = draft.signature.operands.clone();
        let pairs = ours.operands.iter().zip(&theirs.operands);
        for (operand, _) in operands
            .iter_mut()
            .zip(pairs)
            .filter(|(_, (ours, theirs))| ours != theirs)
        {
            if operand.kind != Kind::Vcc && operand.accepts != Accepts::SGPR {
                return false;
            }
            operand.width = 0;
        }
        let agrees = (ours.mnemonic, &ours.modifiers, ours.operands.len())
            == (theirs.mnemonic, &theirs.modifiers, operands.len());
        if agrees {
            draft.signature.operands = operands;
        }
        agrees
    }

    /// Adds the forms of one opcode that `drafts` lacks.
    fn forms(&self, word: u128, drafts: &mut Vec<Draft<'e>>) -> Result<()> {
        for variant in std::iter::once(&Pattern::default()).chain(&self.encoding.variants) {
            let Some((start, ignored)) =
                self.start(variant.apply(self.encoding.always.apply(word)))
            else {
                continue;
            };
            let mut queue = std::collections::VecDeque::from([start]);
            while let Some(word) = queue.pop_front() {
                let is_known = |word| {
                    drafts
                        .iter()
                        .any(|draft| draft.covers(word) && draft.operand_bits() & variant.mask == 0)
                };
                if is_known(word) {
                    continue;
                }
                let Some(mut draft) = self
                    .fill_slots(word, variant.mask)
                    .filter(|draft| !is_known(draft.word))
                else {
                    continue;
                };
                let elsewhere = self.flip_bits(&mut draft, variant.mask | ignored);
                draft.signature.ignored |= ignored & !draft.operand_bits();
                let blank = draft.word & !draft.operand_bits() | start & draft.operand_bits();
                queue.extend(elsewhere.into_iter().map(|bit| blank ^ 1 << bit));
                self.probe_widths(&mut draft);
                drafts.push(draft);
                if drafts.len() > MOST_FORMS {
                    let texts: Vec<_> = drafts
                        .iter()
                        .map(|draft| format!("{:#x} {}", draft.word, draft.text))
                        .collect();
                    bail!(
                        "the slots of {} do not explain these:\n{}",
                        self.encoding.name,
                        texts.join("\n")
                    );
                }
            }
        }
        Ok(())
    }

    /// The plainest valid word for an opcode, and the bits of it that only LLVM cares about.
    fn start(&self, mut word: u128) -> Option<(u128, u128)> {
        // A wide operand cannot be a scalar register, which is what zero means.
        for (slot, probe) in self.encoding.slots.iter().zip(PROBES) {
            if slot.kind == Kind::Coded {
                word = slot.field.set(word, 256 + probe);
            }
        }
        let mut best = self.text(word).map(|text| (text.len(), word));
        for start in &self.encoding.starts {
            let word = start.pattern.apply(word);
            let Some(text) = self.text(word) else {
                continue;
            };
            match start.mnemonics {
                Some(pattern) if matches(pattern, Text::new(&text).mnemonic) => {
                    return Some((word, if start.ignored { start.pattern.mask } else { 0 }));
                }
                None if best.is_none_or(|(length, _)| text.len() < length) => {
                    best = Some((text.len(), word))
                }
                _ => {}
            }
        }
        best.map(|(_, word)| (word, 0))
    }

    /// Gives each slot that is an operand its probe value.
    fn fill_slots(&self, mut word: u128, held: u128) -> Option<Draft<'e>> {
        let mut filled = held;
        for (slot, probe) in self.encoding.slots.iter().zip(PROBES) {
            let values = match slot.kind {
                Kind::Coded if self.is_lane_mask(slot.field, word, probe) => vec![probe],
                Kind::Coded => vec![256 + probe, probe],
                Kind::Vector | Kind::Paired | Kind::ImageData | Kind::ImageAddress => {
                    vec![probe >> slot.shift]
                }
                _ => vec![1],
            };
            for value in values {
                if slot.field.mask() & filled != 0
                    || slot.field.mask() & self.encoding.size_mask() == 0
                {
                    break;
                }
                let probed = slot.field.set(word, value);
                let Some(text) = self.text(probed) else {
                    continue;
                };
                let operands = explain(self.encoding, probed, &Text::new(&text));
                if operands
                    .iter()
                    .flatten()
                    .any(|operand| operand.name == slot.name)
                {
                    (word, filled) = (probed, filled | slot.field.mask());
                }
            }
        }
        let (text, other_half) = self.halves(word).filter(|(text, _)| !text.contains("/*"))?;
        Draft::new(self.encoding, word, text, other_half)
    }

    /// Whether `field` takes scalar registers and no constants. LLVM prints a vector register in
    /// such an operand without a remark.
    fn is_lane_mask(&self, field: Field, word: u128, scalar: u32) -> bool {
        let remarks = |code| {
            self.text(field.set(word, code))
                .map(|text| text.matches("/*").count())
        };
        let with_vector = remarks(256 + scalar);
        // A wide operand cannot even be printed as a scalar register, so that is tried last.
        remarks(129) > with_vector
            && self.is_narrow(field, word, scalar)
            && remarks(scalar).is_some_and(|count| Some(count) <= with_vector)
    }

    fn is_narrow(&self, field: Field, word: u128, index: u32) -> bool {
        let text = self.text(field.set(word, 256 + index)).unwrap_or_default();
        let mut registers = Text::new(&text)
            .operands
            .into_iter()
            .filter_map(Register::new);
        registers.any(|register| register.index == index && register.width <= 2)
    }

    /// Finds what each remaining bit does. Returns those that lead to other forms.
    fn flip_bits(&self, draft: &mut Draft, held: u128) -> Vec<u8> {
        let encoding = self.encoding;
        let mut known =
            encoding.fixed.mask | encoding.opcode.mask() | encoding.other_half.mask | held;
        known |= draft.operand_bits() | draft.modifier_bits();
        // In the short encodings, the eighth bit of a 16-bit register's number selects its half.
        let tokens = Text::new(&draft.text).operands;
        for (operand, _) in draft
            .signature
            .operands
            .iter()
            .zip(tokens)
            .filter(|(_, token)| token.ends_with(".l"))
        {
            let bit = operand.field.0[0].0 + 7;
            if self
                .text(draft.word ^ 1 << bit)
                .is_some_and(|text| text.contains(".h"))
            {
                known &= !(1 << bit);
            }
        }
        draft.signature.ignored = encoding.other_half.mask;
        for bit in (0..encoding.size * 8).filter(|bit| known >> bit & 1 == 0) {
            match self.valid_text(draft.word ^ 1 << bit) {
                Some(text) if text == draft.text => draft.signature.ignored |= 1 << bit,
                // Where no form with halves fits, LLVM falls back on one with whole registers.
                Some(text)
                    if draft.text.contains(".l")
                        && !text.contains(".l")
                        && !text.contains(".h") => {}
                Some(text) => drop(draft.flips.insert(bit, text)),
                None => {}
            }
        }
        let elsewhere = draft.interpret_flips();

        let mut fullest = draft.word;
        for modifier in &draft.signature.modifiers {
            let before = Text::new(&draft.fullest).modifiers.len();
            let flips = modifier
                .field
                .positions()
                .filter(|&bit| bit != Field::HOLE && !elsewhere.contains(&bit));
            let mut flips = flips.map(|bit| 1 << bit).filter_map(|bits: u128| {
                let text = self.valid_text(fullest ^ bits)?;
                (Text::new(&text).modifiers.len() > before).then_some((fullest ^ bits, text))
            });
            if let Some(fuller) = flips.next() {
                (fullest, draft.fullest) = fuller;
            }
        }
        draft.sort_modifiers();
        elsewhere
    }

    /// Finds which operands are 16-bit integers, and how wide an image address is.
    fn probe_widths(&self, draft: &mut Draft) {
        let modifiers = &draft.signature.modifiers;
        let field = |name| {
            modifiers
                .iter()
                .find(|found| found.name == name)
                .map(|found| found.field)
        };
        let (dim, a16) = (
            field("dim").unwrap_or_default(),
            field("a16").unwrap_or_default(),
        );
        for (index, operand) in draft.signature.operands.iter_mut().enumerate() {
            let token = |word| {
                Some(
                    Text::new(&self.text(word)?)
                        .operands
                        .get(index)?
                        .to_string(),
                )
            };
            let Operand {
                kind,
                field,
                scalar,
                ..
            } = *operand;
            if kind == Kind::ImageAddress {
                let count = if field.width() > 8 { 16 } else { 1 };
                let words = (0..count).map(|case| a16.set(dim.set(draft.word, case % 8), case / 8));
                let words = words.map(|word| if count == 1 { draft.word } else { word });
                let width = |word| Some(Register::new(&token(word)?)?.width as u8);
                draft.signature.address_widths =
                    words.map(|word| width(word).unwrap_or(0)).collect();
            } else if operand.width == 1
                && (kind == Kind::Coded && field.width() >= 8 || scalar.is_some())
            {
                // LLVM prints the inline constant 0.5 in a 16-bit integer as the bits of a half.
                let word = field.set(draft.word, 240) | scalar.map_or(0, |bit| 1 << bit);
                if token(word).is_some_and(|token| token == "0x3800") {
                    operand.number = Number::I16;
                }
            }
        }
    }
}
