//! A file with some of its bytes replaced.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use crate::{Result, no_room};

/// Bytes in a row, of which some are new and some are those of the old file.
pub(crate) type Pieces<'a> = Vec<Cow<'a, [u8]>>;

/// A file with some ranges replaced. It holds only the new bytes, so a library need not be in memory.
#[derive(Debug, Clone)]
pub struct Patched<'a> {
    old: &'a [u8],
    /// By its start, the end of each range of `old` that is replaced, and its new bytes.
    changes: BTreeMap<usize, (usize, Pieces<'a>)>,
}

impl<'a> Patched<'a> {
    /// `old` with no change.
    pub fn new(old: &'a [u8]) -> Self {
        let changes = BTreeMap::new();
        Self { old, changes }
    }

    /// Puts `bytes` in the place of a `range` of the old file that no other change touches.
    pub fn replace(&mut self, range: Range<usize>, bytes: Vec<u8>) -> Result<()> {
        self.splice(range, vec![bytes.into()])
    }

    pub(crate) fn splice(&mut self, range: Range<usize>, pieces: Pieces<'a>) -> Result<()> {
        let before = self.changes.range(..range.end).next_back();
        if before.is_some_and(|(_, &(end, _))| end > range.start) {
            return Err(no_room("the parts of the file overlap"));
        }
        self.changes.insert(range.start, (range.end, pieces));
        Ok(())
    }

    pub(crate) fn old(&self) -> &'a [u8] {
        self.old
    }

    /// What stands for a `range` of the old file so far. The range may then be replaced again.
    pub(crate) fn take(&mut self, range: Range<usize>) -> Vec<u8> {
        let change = self.changes.remove(&range.start);
        change.map_or_else(|| self.old[range].to_vec(), |(_, pieces)| pieces.concat())
    }

    /// The new file: old and new bytes in turn.
    pub fn pieces(&self) -> Vec<&[u8]> {
        let (mut pieces, mut kept) = (Vec::new(), 0);
        for (&start, (end, new)) in &self.changes {
            pieces.push(&self.old[kept..start]);
            pieces.extend(new.iter().map(|piece| &**piece));
            kept = *end;
        }
        pieces.push(&self.old[kept..]);
        pieces
    }

    /// The new file in one piece.
    pub fn into_bytes(self) -> Vec<u8> {
        self.pieces().concat()
    }
}

impl From<Vec<u8>> for Patched<'_> {
    /// A file that is all new.
    fn from(bytes: Vec<u8>) -> Self {
        let changes = BTreeMap::from([(0, (0, vec![bytes.into()]))]);
        Self { old: &[], changes }
    }
}
