//! String tables that keep what they hold and add what is missing.

use std::borrow::Cow;
use std::hash::BuildHasher;

use gpuasm_elf::string_at;
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// A string table in which names can be looked up.
pub struct Strings<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// The hash, the offset and the length of each different entry. Mangled names are too long to copy.
    entries: HashTable<(u64, u32, u32)>,
}

impl<'a> Strings<'a> {
    /// A table that starts with `bytes`, or with the empty string if there are none.
    pub fn new(bytes: &'a [u8]) -> Self {
        let bytes = if bytes.is_empty() { &[0] } else { bytes };
        let mut strings = Strings {
            bytes: bytes.into(),
            entries: HashTable::new(),
        };
        let mut start = 0;
        for end in memchr::memchr_iter(0, bytes) {
            strings.find_or(&bytes[start..end], start);
            start = end + 1;
        }
        strings
    }

    /// The offset of the first entry that is `name`.
    pub fn find(&self, name: &[u8]) -> Option<u32> {
        self.find_hashed(FxBuildHasher.hash_one(name), name)
    }

    fn find_hashed(&self, hash: u64, name: &[u8]) -> Option<u32> {
        let is_it = |&(_, offset, length): &(u64, u32, u32)| {
            self.bytes[offset as usize..][..length as usize] == *name
        };
        Some(self.entries.find(hash, is_it)?.1)
    }

    /// The same. If there is none, `name` is noted as standing at `offset`.
    fn find_or(&mut self, name: &[u8], offset: usize) -> Option<u32> {
        let hash = FxBuildHasher.hash_one(name);
        let found = self.find_hashed(hash, name);
        if found.is_none() {
            let entry = (hash, offset as u32, name.len() as u32);
            self.entries.insert_unique(hash, entry, |entry| entry.0);
        }
        found
    }

    /// Its bytes, if an entry was added.
    pub fn into_grown(self) -> Option<Vec<u8>> {
        match self.bytes {
            Cow::Borrowed(_) => None,
            Cow::Owned(bytes) => Some(bytes),
        }
    }

    /// An offset of `name`: `hint` if it is one, else the first, else that of a new entry.
    pub fn offset(&mut self, name: &[u8], hint: Option<u32>) -> u32 {
        let hint = hint.filter(|&hint| string_at(&self.bytes, hint).unwrap_or_default() == name);
        let end = self.bytes.len();
        hint.or_else(|| self.find_or(name, end)).unwrap_or_else(|| {
            let bytes = self.bytes.to_mut();
            bytes.extend_from_slice(name);
            bytes.push(0);
            end as u32
        })
    }
}
