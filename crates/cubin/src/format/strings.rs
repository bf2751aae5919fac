//! String tables that keep what they hold and add what is missing.

use gpuasm_elf::string_at;
use rustc_hash::FxHashMap;

/// A string table in which names can be looked up.
pub struct Strings {
    pub bytes: Vec<u8>,
    offsets: FxHashMap<Vec<u8>, u32>,
}

impl Strings {
    /// A table that starts with `bytes`, or with the empty string if there are none.
    pub fn new(bytes: &[u8]) -> Self {
        let bytes = if bytes.is_empty() {
            vec![0]
        } else {
            bytes.to_vec()
        };
        let (mut offsets, mut start) = (FxHashMap::default(), 0);
        for end in memchr::memchr_iter(0, &bytes) {
            offsets
                .entry(bytes[start..end].to_vec())
                .or_insert(start as u32);
            start = end + 1;
        }
        Strings { bytes, offsets }
    }

    /// The offset of the first entry that is `name`.
    pub fn find(&self, name: &[u8]) -> Option<u32> {
        self.offsets.get(name).copied()
    }

    /// An offset of `name`: `hint` if it is one, else the first, else that of a new entry.
    pub fn offset(&mut self, name: &[u8], hint: Option<u32>) -> u32 {
        let hint = hint.filter(|&hint| string_at(&self.bytes, hint).unwrap_or_default() == name);
        hint.or_else(|| self.find(name)).unwrap_or_else(|| {
            let offset = self.bytes.len() as u32;
            self.bytes.extend_from_slice(name);
            self.bytes.push(0);
            self.offsets.insert(name.to_vec(), offset);
            offset
        })
    }
}
