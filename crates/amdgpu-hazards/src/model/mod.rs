//! The rules of `rules/`, as they hold for one target.

mod classes;
mod events;
mod pairs;

use gpuasm_amdgpu::Target;
use gpuasm_amdgpu::chips::{XNACK, parse_sets};

pub use classes::{Classes, Subject};
pub use events::{Event, Events, Holds, When};
pub use pairs::{Pair, Pairs, Relation, Selector};

/// A line that holds for the target.
#[derive(Clone, Copy)]
struct Line {
    text: &'static str,
    source: &'static str,
}

impl Line {
    fn fields(self) -> impl Iterator<Item = &'static str> {
        self.text.split('|').map(str::trim)
    }
}

/// Calls `read` on each line of `file` that holds for `target`.
///
/// The files are part of the program, and a test reads them for every target.
fn read_lines(file: &'static str, target: Target, mut read: impl FnMut(Line) -> Option<()>) {
    let (mut holds, mut source) = (true, "");
    for text in file.lines() {
        if let Some(condition) = text.strip_prefix("on ") {
            let mut sets = 0;
            (holds, source) = (true, "");
            for word in condition.split(' ') {
                match word {
                    "xnack" => holds &= target.xnack == Some(true),
                    "maybe-xnack" => {
                        holds &= target.chip().has(XNACK) && target.xnack != Some(false)
                    }
                    "wave64" => holds &= target.wave_size() == 64,
                    _ => sets |= parse_sets(word).expect("the rules name instruction sets"),
                }
            }
            holds &= sets & target.chip().set_mask() != 0;
        } else if let Some(name) = text.strip_prefix("source ") {
            source = name;
        } else if holds && !text.is_empty() && !text.starts_with('#') {
            let is_understood = read(Line { text, source }).is_some();
            assert!(is_understood, "a rule is not understood: {text}");
        }
    }
}

/// The positions of the bits that are set, from the lowest.
#[inline]
pub fn bits(mask: impl Into<u128>) -> impl Iterator<Item = usize> {
    let mut mask = mask.into();
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(bit)
    })
}

/// The set of those `items` for which `test` holds.
pub fn mask_of<T>(items: &[T], test: impl Fn(&T) -> bool) -> u128 {
    let chosen = items.iter().enumerate().filter(|(_, item)| test(item));
    chosen.fold(0, |mask, (index, _)| mask | 1 << index)
}

/// The index of `name` in `names`, to which it is added if it is new.
fn number(names: &mut Vec<&'static str>, name: &'static str) -> usize {
    names
        .iter()
        .position(|known| *known == name)
        .unwrap_or_else(|| {
            names.push(name);
            names.len() - 1
        })
}

/// All that is known of one target.
pub struct Model {
    pub classes: Classes,
    pub events: Events,
    pub pairs: Pairs,
}

impl Model {
    pub fn new(target: Target) -> Self {
        let mut classes = Classes::new(target);
        Self {
            events: Events::new(target, &mut classes),
            pairs: Pairs::new(target, &mut classes),
            classes,
        }
    }
}
