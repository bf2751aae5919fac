//! What an AMD instruction description says, and the text in which it is kept.
//!
//! The learner writes descriptions, the build compiles them to tables, and the decoder, printer and
//! parser of `gpuasm-amdgpu` interpret the same [`Operand`]s and [`Modifier`]s.

pub mod chips;
pub mod encodings;
mod field;
mod items;
pub mod learned;
pub mod rules;

pub use field::Field;
pub use items::{Accepts, Kind, Modifier, Number, Operand, Role, Style};

/// The lines of a description that say something, each with its number.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text
        .lines()
        .map(|line| line.split('#').next().unwrap_or_default().trim());
    (1..).zip(lines).filter(|(_, line)| !line.is_empty())
}

/// Calls `read` on each line, and names the first that it does not understand.
fn read_lines<'t>(
    text: &'t str,
    mut read: impl FnMut(&'t str) -> Option<()>,
) -> Result<(), String> {
    lines(text).try_for_each(|(number, line)| {
        read(line).ok_or_else(|| format!("line {number} is not understood: {line}"))
    })
}

/// A decimal or hexadecimal number.
pub fn number(text: &str) -> Option<u128> {
    match text.strip_prefix("0x") {
        Some(digits) => u128::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Whether `text` matches `pattern`, in which `*` stands for anything.
pub fn matches(pattern: &str, text: &str) -> bool {
    fn rest_matches(pattern: &[u8], text: &[u8]) -> bool {
        let same = pattern
            .iter()
            .zip(text)
            .take_while(|(a, b)| a == b && **a != b'*')
            .count();
        match (&pattern[same..], &text[same..]) {
            ([], []) | ([b'*'], _) => true,
            ([b'*', later @ ..], text) => {
                (0..text.len()).any(|at| text[at] == later[0] && rest_matches(later, &text[at..]))
            }
            _ => false,
        }
    }
    rest_matches(pattern.as_bytes(), text.as_bytes())
}

/// What follows a mnemonic to choose an encoding, in the order in which they are tried.
pub const SUFFIXES: [&str; 6] = ["", "_e32", "_e64", "_sdwa", "_dpp", "_e64_dpp"];

/// A mnemonic without its suffix, and the suffix's index in [`SUFFIXES`].
#[inline]
pub fn split_suffix(mnemonic: &str) -> (&str, usize) {
    let (length, index) = match mnemonic.as_bytes() {
        [.., b'_', b'e', b'3', b'2'] => (4, 1),
        [.., b'_', b'e', b'6', b'4'] => (4, 2),
        [.., b'_', b's', b'd', b'w', b'a'] => (5, 3),
        [.., b'_', b'e', b'6', b'4', b'_', b'd', b'p', b'p'] => (8, 5),
        [.., b'_', b'd', b'p', b'p'] => (4, 4),
        _ => (0, 0),
    };
    (&mnemonic[..mnemonic.len() - length], index)
}

/// The hash by which the tables find a mnemonic.
#[inline]
pub fn hash_name(name: &str) -> u32 {
    let bytes = name.as_bytes();
    let mix = |hash: u64, word: u64| {
        (hash ^ word)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15)
            .rotate_left(29)
    };
    let start = bytes
        .as_chunks()
        .0
        .iter()
        .fold(0, |hash, word| mix(hash, u64::from_le_bytes(*word)));
    let end = match bytes.last_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => bytes
            .iter()
            .fold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    (mix(mix(start, end), bytes.len() as u64) >> 8) as u32
}
