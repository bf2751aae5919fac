//! Where a value lies in an instruction.

use std::fmt;

/// Up to four runs of bits, each a first bit and a length, from the value's lowest bits up.
///
/// It is written `59:2,14`, where a single bit needs no length. A run written `-` is a hole: a
/// part of the value that the instruction has no room for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Field(pub [(u8, u8); 4]);

impl Field {
    /// The first bit of a run that is a hole.
    pub const HOLE: u8 = u8::MAX;

    /// One run.
    pub const fn new(start: u8, length: u8) -> Self {
        Self([(start, length), (0, 0), (0, 0), (0, 0)])
    }

    /// The field whose bits lie at `positions`, if they make at most four runs.
    pub fn from_positions(positions: impl IntoIterator<Item = u8>) -> Option<Self> {
        let mut runs: Vec<(u8, u8)> = Vec::new();
        for position in positions {
            match runs.last_mut() {
                Some((start, length)) if start.saturating_add(*length) == position => *length += 1,
                _ => runs.push((position, 1)),
            }
        }
        let mut field = Self::default();
        field.0.get_mut(..runs.len())?.copy_from_slice(&runs);
        Some(field)
    }

    /// Reads a field as it is written.
    pub fn parse(text: &str) -> Option<Self> {
        let mut positions = Vec::new();
        for run in text.split(',') {
            let (start, length) = run.split_once(':').unwrap_or((run, "1"));
            let start = if start == "-" {
                Self::HOLE
            } else {
                start.parse().ok()?
            };
            positions.extend((0..length.parse().ok()?).map(|bit| start.saturating_add(bit)));
        }
        Self::from_positions(positions)
    }

    #[inline]
    fn runs(&self) -> impl Iterator<Item = (u8, u8)> {
        self.0.into_iter().take_while(|run| run.1 > 0)
    }

    /// The position of each bit of the value.
    pub fn positions(&self) -> impl Iterator<Item = u8> {
        self.runs()
            .flat_map(|(start, length)| (0..length).map(move |bit| start.saturating_add(bit)))
    }

    /// The bits of the value, holes included.
    #[inline]
    pub fn width(&self) -> u32 {
        self.0.iter().map(|run| u32::from(run.1)).sum()
    }

    /// The value in `bits`. Holes are zero.
    #[inline]
    pub fn get(&self, bits: u128) -> u32 {
        let run =
            |(start, length): (u8, u8)| bits.unbounded_shr(start.into()) as u64 & low_bits(length);
        if self.0[1].1 == 0 {
            return run(self.0[0]) as u32;
        }
        self.0.into_iter().rev().fold(0, |value: u64, part| {
            value.unbounded_shl(part.1.into()) | run(part)
        }) as u32
    }

    /// An instruction that is zero but for the low bits of `value` in this field.
    #[inline]
    pub fn place(&self, value: u32) -> u128 {
        let (mut bits, mut value) = (0, u64::from(value));
        for (start, length) in self.runs() {
            bits |= u128::from(value & low_bits(length)).unbounded_shl(start.into());
            value = value.unbounded_shr(length.into());
        }
        bits
    }

    /// The bits of an instruction that the field covers.
    #[inline]
    pub fn mask(&self) -> u128 {
        let run = |(start, length): (u8, u8)| {
            (!u128::MAX.unbounded_shl(length.into())).unbounded_shl(start.into())
        };
        self.runs().fold(0, |mask, part| mask | run(part))
    }

    /// `bits` with `value` in this field.
    pub fn set(&self, bits: u128, value: u32) -> u128 {
        bits & !self.mask() | self.place(value)
    }
}

#[inline]
fn low_bits(length: u8) -> u64 {
    !u64::MAX.unbounded_shl(length.into())
}

impl fmt::Display for Field {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (index, (start, length)) in self.runs().enumerate() {
            out.write_str(if index == 0 { "" } else { "," })?;
            if start == Self::HOLE {
                out.write_str("-")
            } else {
                write!(out, "{start}")
            }?;
            if length > 1 {
                write!(out, ":{length}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Field;

    #[test]
    fn runs_and_holes_keep_their_order() {
        let field = Field::parse("59:2,-,14").unwrap();
        assert_eq!(field.to_string(), "59:2,-,14");
        assert_eq!(field.place(0b1110), 1 << 60 | 1 << 14);
        assert_eq!(field.get(u128::MAX), 0b1011);
        assert_eq!(Field::parse("1,3,5,7,9"), None);
    }
}
