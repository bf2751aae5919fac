//! Fits a field to each register and number of a base.

use gpuasm_sass_engine::bits::Field;
use gpuasm_sass_engine::description::{Count, Item, NumberField, RegisterField, Style};
use gpuasm_sass_engine::float::Format;
use gpuasm_sass_engine::operand::Register;

use super::base::Base;
use super::bit;
use super::reading::{Piece, Reading};

/// The item that prints value `index`, unless no field explains it.
pub fn fit(base: &Base, index: usize) -> Option<Item> {
    let flips: Vec<(u8, &Reading)> = base.flips_of(index).collect();
    let piece = &base.reading.pieces[base.reading.values[index].piece];
    if *piece == Piece::Float {
        let field = Field::of(flips.iter().map(|&(position, _)| position))?;
        let spells = |format: Format, word, reading: &Reading| {
            format
                .spell(field.get(word) << (format.width() - field.width()))
                .as_str()
                == reading.values[index].text
        };
        let fits = |&format: &Format| {
            format.width() >= field.width()
                && flips
                    .iter()
                    .all(|&(position, reading)| spells(format, base.word ^ bit(position), reading))
        };
        let format = Format::ALL.into_iter().find(fits)?;
        return Some(Item::Number(NumberField {
            field,
            style: Style::Float(format),
            shift: (format.width() - field.width()) as u8,
            bias: 0,
            quiet: false,
            short_hex: false,
        }));
    }

    let number = |reading: &Reading| match (piece, base.number(reading, index)) {
        (Piece::Register(file), number) if number == Register::CONSTANT.into() => {
            file.constant_index(flips.len() as u32).into()
        }
        (_, number) => number,
    };
    let weight = |&(position, reading): &(u8, &Reading)| {
        let change = number(reading) - number(&base.reading);
        (
            if base.word & bit(position) == 0 {
                change
            } else {
                -change
            },
            position,
        )
    };
    let mut weights: Vec<(i128, u8)> = flips
        .iter()
        .map(weight)
        .filter(|(weight, _)| weight.unsigned_abs().is_power_of_two())
        .collect();
    weights.sort_by_key(|&(weight, position)| (weight.abs(), weight < 0, position));
    // A bit that swaps operands can seem to have a weight too.
    weights.dedup_by_key(|(weight, _)| weight.abs());
    let inverted = weights.iter().all(|&(weight, _)| weight < 0)
        && (matches!(piece, Piece::Register(_)) || weights.len() > 1);
    let doubles = |low: &(i128, u8), high: &(i128, u8)| {
        (low.0 > 0 || inverted) && high.0.abs() == 2 * low.0.abs()
    };
    let weights = weights.chunk_by(doubles).max_by_key(|run| run.len())?;
    let field = Field::of(weights.iter().map(|&(_, position)| position))?;
    let shift = weights[0].0.trailing_zeros() as u8;
    let is_complement = inverted && *piece != Piece::Integer;
    let counts = |position| (base.word & bit(position) != 0) != is_complement;
    let held: i128 = weights
        .iter()
        .filter(|&&(_, position)| counts(position))
        .map(|&(weight, _)| if is_complement { -weight } else { weight })
        .sum();
    let bias = number(&base.reading) - held;
    let signed = weights[weights.len() - 1].0 < 0 && !inverted;
    Some(match *piece {
        Piece::Register(_) if signed => return None,
        Piece::Register(file) => {
            let bias = u8::try_from(bias).ok()?;
            Item::Register(RegisterField {
                field,
                file,
                shift,
                bias,
                inverted,
                read: true,
                written: false,
                count: Count::always(1),
            })
        }
        _ => {
            let style = match (base.relative[index], signed) {
                (true, _) => Style::Branch,
                _ if inverted => Style::Negative,
                (false, true) => Style::Signed,
                (false, false) => Style::Unsigned,
            };
            Item::Number(NumberField {
                field,
                style,
                shift,
                bias: bias.try_into().ok()?,
                quiet: false,
                short_hex: false,
            })
        }
    })
}
