//! Splits a line into its values and the rest, in one quick pass with no tokens.

use std::ops::Range;

use arrayvec::ArrayVec;

pub(crate) const MOST_VALUES: usize = 10;
const ONES: u64 = u64::MAX / 255;

/// A line up to its `;` or its suffixes.
#[derive(Default)]
pub(crate) struct Skeleton {
    /// Of all its text but the digits after `R`, `P` and `0x`.
    pub hash: u64,
    /// What those digits say, and where they end.
    pub values: ArrayVec<(u64, usize), MOST_VALUES>,
    pub end: usize,
}

/// The value of each hexadecimal digit, then 16 for the other bytes of a word, and 17 for the rest.
/// A dot counts as part of a word, so that `.64` and `.P0` hold no value.
static DIGITS: [u8; 256] = {
    let mut table = [17; 256];
    let mut byte = 0u8;
    while byte < 128 {
        if let Some(digit) = (byte as char).to_digit(16) {
            table[byte as usize] = digit as u8;
        } else if byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'$' | b'.') {
            table[byte as usize] = 16;
        }
        byte += 1;
    }
    table
};

/// Where the name stands in a line that ends in `` `(name) ``, as nvdisasm writes a branch.
#[inline]
pub(crate) fn closing_label(text: &[u8]) -> Option<Range<usize>> {
    let inside = text.strip_suffix(b")")?;
    let start = 1 + inside
        .iter()
        .rposition(|&byte| DIGITS[usize::from(byte)] > 16)?;
    (start < inside.len() && inside[..start].ends_with(b" `(")).then_some(start..inside.len())
}

impl Skeleton {
    /// Reads `text` from `at` on, starting with the hash in place. Fails for too many values or digits.
    #[inline(always)]
    pub fn read(&mut self, text: &[u8], mut at: usize) -> Option<()> {
        let last = u64::from_le_bytes(*text.last_chunk()?);
        let digit = |at: usize| text.get(at).map_or(17, |&byte| DIGITS[usize::from(byte)]);
        let lower = |at: usize| text.get(at).map_or(0, |byte| byte | 0x20);
        let mut hash = self.hash;
        let mut absorb = |bytes: u64| {
            let product = u128::from(hash ^ bytes) * 0x9e37_79b9_7f4a_7c15;
            hash = (product >> 64) as u64 ^ product as u64;
        };
        loop {
            let chunk = match text.get(at..at + 8) {
                Some(chunk) => u64::from_le_bytes(chunk.try_into().ok()?),
                None => {
                    let left = 8 * (text.len() - at) as u32;
                    last.unbounded_shr(64 - left) | u64::from(b';') << left
                }
            };
            // Digits, `;` and `?` all have 3 in their upper half.
            let upper = chunk & (0xf0 * ONES) ^ (0x30 * ONES);
            let found = upper.wrapping_sub(ONES) & !upper & (0x80 * ONES);
            if found == 0 {
                absorb(chunk);
                at += 8;
                continue;
            }
            let length = found.trailing_zeros() / 8;
            let (byte, before) = (
                (chunk >> (8 * length)) as u8,
                chunk & !(u64::MAX << (8 * length)),
            );
            at += length as usize;
            let back = |count: usize| at.wrapping_sub(count);
            let (radix, most, first) = match byte {
                b';' | b'?' => {
                    absorb(before | 1 << 56);
                    (self.hash, self.end) = (hash, at);
                    return Some(());
                }
                b'0'..=b'9'
                    if matches!(lower(back(1)), b'r' | b'p')
                        && (digit(back(2)) > 16
                            || (lower(back(2)) == b'u' && digit(back(3)) > 16)) =>
                {
                    (10, 3, at)
                }
                b'0' if lower(at + 1) == b'x' && digit(back(1)) > 16 => (16, 15, at + 2),
                _ => {
                    absorb(before | u64::from(byte) << 56);
                    at += 1;
                    continue;
                }
            };
            absorb(before | u64::from(radix) << 56);
            let mut value = 0u64;
            at = first;
            while digit(at) < radix {
                value = value
                    .wrapping_mul(radix.into())
                    .wrapping_add(digit(at).into());
                at += 1;
            }
            (1..=most).contains(&(at - first)).then_some(())?;
            self.values.try_push((value, at)).ok()?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> (u64, Vec<u64>, usize) {
        let mut skeleton = Skeleton::default();
        skeleton.read(text.as_bytes(), 0).unwrap();
        let values = skeleton.values.iter().map(|value| value.0).collect();
        (skeleton.hash, values, skeleton.end)
    }

    #[test]
    fn lines_share_a_skeleton_if_only_their_values_differ() {
        let (hash, values, end) = read("LDG.E.64 R2, desc[UR4][R10.64+-0x1f] ?unaligned ;");
        assert_eq!((values, end), (vec![2, 4, 10, 0x1f], 37));
        assert_eq!(read("LDG.E.64 R200, desc[UR16][R0.64+-0xABC] ").0, hash);
        for other in [
            "LDG.E.32 R2, desc[UR4][R10.64+-0x1f] ;",
            "LDG.E.64 R2, desc[UR4][R10.64+0x1f] ;",
            "LDG.E.64 R2, desc[UR4][RZ.64+-0x1f] ;",
            "LDG.E.64 R2, desc[UR4][R10.64+-31] ;",
        ] {
            assert_ne!(read(other).0, hash, "{other}");
        }
        assert_eq!(read("IDP.2A.P0 SR1, xR2, 1.5, a0x1").1, []);
    }
}
