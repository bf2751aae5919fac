//! Nested scopes of names, with PTX's numbered declarations such as `%r<16>`.

use rustc_hash::FxHashMap;

/// What each visible name stands for.
pub(crate) struct Scopes<'a, T> {
    /// Outermost first; never empty.
    frames: Vec<Frame<'a, T>>,
    /// The scopes around them, which outlive their names.
    outer: Option<&'a Self>,
}

struct Frame<'a, T> {
    names: FxHashMap<&'a str, T>,
    /// `stem<count>`
    ranges: FxHashMap<&'a str, (u32, T)>,
    /// For each stem, the name with the lowest number: what a later range would collide with.
    lowest: FxHashMap<&'a str, (u32, T)>,
}

/// `%r12` as `%r` and 12.
pub(crate) fn split_number(name: &str) -> Option<(&str, u32)> {
    let digits = name.bytes().rev().take_while(u8::is_ascii_digit).count();
    let (stem, number) = name.split_at(name.len() - digits);
    Some((stem, number.parse().ok()?))
}

impl<T: Copy> Frame<'_, T> {
    fn get(&self, name: &str, numbered: Option<(&str, u32)>) -> Option<T> {
        let in_range = numbered.and_then(|(stem, number)| {
            self.ranges
                .get(stem)
                .filter(|(count, _)| number < *count)
                .map(|(_, value)| value)
        });
        in_range.or_else(|| self.names.get(name)).copied()
    }
}

impl<'a, T: Copy> Scopes<'a, T> {
    /// One empty scope, perhaps inside others.
    pub fn new(outer: Option<&'a Self>) -> Self {
        let mut scopes = Self {
            frames: Vec::new(),
            outer,
        };
        scopes.open();
        scopes
    }

    /// Innermost first.
    fn all_frames(&self) -> impl Iterator<Item = &Frame<'a, T>> {
        let chain = std::iter::successors(Some(self), |scopes| scopes.outer);
        chain.flat_map(|scopes| scopes.frames.iter().rev())
    }

    pub fn open(&mut self) {
        let (names, ranges, lowest) = Default::default();
        self.frames.push(Frame {
            names,
            ranges,
            lowest,
        });
    }

    pub fn close(&mut self) {
        self.frames.pop();
    }

    /// Declares `name`, or `name<count>`. Returns what it collides with in the same scope.
    pub fn declare(&mut self, name: &'a str, count: Option<u32>, value: T) -> Option<T> {
        let frame = self.frames.last_mut()?;
        if let Some(count) = count {
            let single = frame
                .lowest
                .get(name)
                .filter(|(number, _)| *number < count)
                .copied();
            return frame
                .ranges
                .insert(name, (count, value))
                .or(single)
                .map(|(_, value)| value);
        }
        let numbered = split_number(name);
        let earlier = frame.get(name, numbered);
        if let Some((stem, number)) = numbered {
            let lowest = frame.lowest.entry(stem).or_insert((number, value));
            if number < lowest.0 {
                *lowest = (number, value);
            }
        }
        frame.names.insert(name, value);
        earlier
    }

    pub fn get(&self, name: &str) -> Option<T> {
        let numbered = split_number(name);
        self.all_frames()
            .find_map(|frame| frame.get(name, numbered))
    }

    /// The N of the innermost `stem<N>`, and what it stands for.
    pub fn range(&self, stem: &str) -> Option<(u32, T)> {
        self.all_frames()
            .find_map(|frame| frame.ranges.get(stem).copied())
    }

    /// Every visible name that is declared by itself, sorted.
    pub fn names(&self) -> Vec<&'a str> {
        let mut names: Vec<_> = self
            .all_frames()
            .flat_map(|frame| frame.names.keys())
            .copied()
            .collect();
        names.sort_unstable();
        names
    }
}
