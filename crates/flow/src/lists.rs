//! Many short lists in one allocation.

/// A list for each key from 0 up.
#[derive(Clone, Debug)]
pub struct Lists<T> {
    items: Vec<T>,
    /// Where each list starts, and where the last one ends.
    starts: Vec<usize>,
}

impl<T: Copy> Lists<T> {
    /// Groups `entries` by their key, which is below `keys`. Those of one key keep their order.
    pub fn new(keys: usize, entries: impl DoubleEndedIterator<Item = (usize, T)> + Clone) -> Self {
        let mut starts = vec![0; keys + 1];
        for entry in entries.clone() {
            starts[entry.0] += 1;
        }
        for key in 0..keys {
            starts[key + 1] += starts[key];
        }
        let mut items: Vec<T> = entries.clone().map(|entry| entry.1).collect();
        for (key, item) in entries.rev() {
            starts[key] -= 1;
            items[starts[key]] = item;
        }
        Self { items, starts }
    }

    /// The list of `key`.
    #[inline]
    pub fn of(&self, key: usize) -> &[T] {
        &self.items[self.starts[key]..self.starts[key + 1]]
    }

    /// Every list, in the order of the keys.
    pub fn iter(&self) -> impl Iterator<Item = &[T]> {
        (0..self.starts.len() - 1).map(|key| self.of(key))
    }
}
