//! Finding the forms of gfx6 and gfx7, for which LLVM has an assembler only, by assembling the
//! texts of gfx8.

use gpuasm_amdgpu_description::encodings::Encoding;
use gpuasm_amdgpu_description::{Field, Kind, Modifier, Style, split_suffix};

use super::draft::Draft;
use super::text::{Register, Text};
use super::word_of;
use crate::amd::llvm::Assembler;

/// The forms that the texts of `donors` give, as they are and with one or two rewrites.
pub fn borrow<'e>(
    encodings: &[&'e Encoding],
    donors: &[(usize, Draft)],
    rewrites: &[(&str, &str)],
    assembler: &mut Assembler,
) -> Vec<(usize, Draft<'e>)> {
    let mut drafts: Vec<Draft> = Vec::new();
    for (_, donor) in donors
        .iter()
        .filter(|(_, donor)| donor.encoding.suffix <= 2)
    {
        let rewrites = [("", "")].iter().chain(
            rewrites
                .iter()
                .filter(|(from, _)| donor.text.contains(from)),
        );
        let rewrites: Vec<_> = rewrites.collect();
        for (first, second) in (0..rewrites.len())
            .flat_map(|second| (0..second.max(1)).map(move |first| (first, second)))
        {
            // Several instructions that need 64 bits on gfx8 fit in 32 before it.
            let suffixes =
                &["", "_e32", "_e64"][donor.encoding.suffix.min(1)..=donor.encoding.suffix];
            for suffix in suffixes {
                let adapt = |text: &str| {
                    let text = [first, second]
                        .iter()
                        .fold(text.to_owned(), |text, &index| {
                            text.replacen(rewrites[index].0, rewrites[index].1, 1)
                        });
                    let (mnemonic, rest) = text.split_at(text.find(' ').unwrap_or(text.len()));
                    format!("{}{suffix}{rest}", split_suffix(mnemonic).0)
                };
                let Some(draft) = translate(encodings, donor, adapt, assembler) else {
                    continue;
                };
                let is_same = |known: &&mut Draft| {
                    std::ptr::eq(known.encoding, draft.encoding)
                        && known.covers(draft.word)
                        && Text::new(&known.text).operands.len()
                            == Text::new(&draft.text).operands.len()
                        && known.text.contains("5678") == draft.text.contains("5678")
                };
                match drafts.iter_mut().find(is_same) {
                    Some(known) if known.flips.len() < draft.flips.len() => *known = draft,
                    Some(_) => {}
                    None => drafts.push(draft),
                }
            }
        }
    }
    drafts.into_iter().map(|draft| (0, draft)).collect()
}

fn translate<'e>(
    encodings: &[&'e Encoding],
    donor: &Draft,
    adapt: impl Fn(&str) -> String,
    assembler: &mut Assembler,
) -> Option<Draft<'e>> {
    let (text, bytes) = assembler.ask(&adapt(&donor.text))?.ok()?;
    let fitting = encodings.iter().filter(|encoding| {
        let word = word_of(&bytes);
        encoding.fixed.matches(word) && encoding.opcodes.contains(&encoding.opcode.get(word))
    });
    let encoding = *fitting.max_by_key(|encoding| encoding.fixed.mask.count_ones())?;
    let word = word_of(&bytes) & encoding.size_mask();
    let mut draft = Draft::new(encoding, word, text, String::new())?;

    // Modifiers that only the older processors allow on this instruction.
    let base = Text::new(&draft.text);
    let mut extra: Vec<_> = ["clamp", "mul:2", "mul:4", "glc", "slc"]
        .map(|more| format!("{base} {more}"))
        .into();
    for (index, operand) in base
        .operands
        .iter()
        .enumerate()
        .filter(|_| encoding.suffix == 2)
    {
        extra.extend(
            [format!("-{operand}"), format!("|{operand}|")]
                .map(|new| base.with_operand(index, &new)),
        );
    }
    for flipped in donor.flips.values().map(|text| adapt(text)).chain(extra) {
        if let Some(Ok((text, bytes))) = assembler.ask(&flipped) {
            let difference = word_of(&bytes) & encoding.size_mask() ^ word;
            // A source that is `off` loses its register too.
            let difference = if encoding.name == "EXP" {
                difference & 0xffff
            } else {
                difference
            };
            if difference.is_power_of_two() {
                draft.flips.insert(difference.trailing_zeros() as u8, text);
            } else if difference == 0
                && text.ends_with(" clamp")
                && draft.signature.modifiers.is_empty()
            {
                // LLVM takes it where the encoding has no bit for it.
                draft.signature.modifiers.push(Modifier {
                    name: "clamp",
                    ..Modifier::default()
                });
            }
        }
    }
    draft.interpret_flips();
    draft.fullest = adapt(&donor.fullest) + " clamp mul:2";
    draft.sort_modifiers();

    let used = draft.operand_bits() | draft.modifier_bits();
    let unused = encoding
        .slots
        .iter()
        .filter(|slot| slot.field.get(word) == 0 && slot.field.mask() & used == 0);
    let unused = unused.filter(|slot| slot.name != "sdst" || encoding.suffix == 0);
    draft.signature.ignored =
        unused.fold(0, |mask, slot| mask | slot.field.mask()) & encoding.size_mask();
    let operands = draft
        .signature
        .operands
        .iter()
        .zip(Text::new(&draft.text).operands);
    let addresses = operands.filter(|(operand, _)| operand.kind == Kind::ImageAddress);
    draft.signature.address_widths = addresses
        .filter_map(|(_, token)| Some(Register::new(token)?.width as u8))
        .collect();
    for modifier in &mut draft.signature.modifiers {
        // Swizzles that gfx8 prints as something else cannot be flipped through their text.
        if modifier.style == Style::Swizzle {
            modifier.field = Field::new(0, 16);
        }
    }
    Some(draft)
}
