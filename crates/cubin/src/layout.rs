//! Where the instructions of one function lie in its code.
//!
//! That is its target's [`Framing`], but for Kepler code that has no control words, or none at its
//! end: ptxas leaves out the last one where it would govern nothing but padding.

use gpuasm_sass::{Framing, Target};

use crate::{Function, Item, Label};

/// The addresses of a function's instructions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Layout {
    pub framing: Framing,
    /// The instructions from this one on are bare: they have no control words.
    framed: usize,
}

impl Layout {
    /// The layout of code that has all its control words.
    pub fn usual(target: Target) -> Self {
        Layout {
            framing: target.framing(),
            framed: usize::MAX,
        }
    }

    /// This layout with no control words from instruction `framed` on, which starts a group.
    pub fn bare_from(self, framed: usize) -> Self {
        Layout { framed, ..self }
    }

    /// The layout that `code` has.
    pub fn of_code(target: Target, code: &[u8]) -> Self {
        let usual = Layout::usual(target);
        let framing = usual.framing;
        if framing.group() == 0 {
            return usual;
        }
        let (mark, shares) = usual.control_word(framing.group());
        let lacks_control = |group: &[u8]| {
            group.len() == framing.word_size()
                || framing.has_schedules() && first_word(group) & !shares != mark
        };
        let mut groups = code.chunks(framing.group_size());
        match groups.position(lacks_control) {
            None => usual,
            Some(last) if groups.len() == 0 => usual.bare_from(last * framing.group()),
            Some(_) => usual.bare_from(0),
        }
    }

    /// The layout that `function` asks for; see [`Function::bare`].
    pub fn of_function(target: Target, function: &Function) -> Self {
        let usual = Layout::usual(target);
        let group = usual.framing.group();
        let Some(label) = function.bare.filter(|_| group > 0) else {
            return usual;
        };
        if label == Label::START {
            return usual.bare_from(0);
        }
        let is_start = |item: &Item| matches!(item, Item::Label(other) if *other == label);
        let Some(start) = function.body.iter().position(is_start) else {
            return usual;
        };
        let (before, tail) = function.body.split_at(start);
        let framed = before.iter().filter_map(Item::word).count();
        let mut tail = tail.iter().filter_map(Item::word);
        if framed % group == 0
            && tail.clone().count() <= group + 1
            && tail.all(|word| usual.is_unscheduled(word))
        {
            usual.bare_from(framed)
        } else {
            usual
        }
    }

    /// The first instruction that lacks the control word that its target would give it.
    pub fn first_bare(self) -> Option<usize> {
        (self.framed != usize::MAX).then_some(self.framed)
    }

    /// The framing of all but the padding at the end.
    pub fn overall(self) -> Framing {
        if self.framed == 0 {
            Framing::BARE
        } else {
            self.framing
        }
    }

    /// Whether the bytes have room for the control code or scheduling byte of instruction `index`.
    #[inline]
    pub fn keeps_control(self, index: usize) -> bool {
        index < self.framed && self.framing != Framing::BARE
    }

    /// Whether a widened word has nothing that needs a control word.
    pub fn is_unscheduled(self, word: u128) -> bool {
        word == self.framing.unscheduled(word as u64)
    }

    /// The address of an instruction.
    #[inline]
    pub fn address(self, index: usize) -> u32 {
        if index < self.framed {
            self.framing.address(index) as u32
        } else {
            self.start(index)
        }
    }

    /// The same, but for the first of a group that of its control word. It is also the size of the
    /// code before the instruction.
    #[inline]
    pub fn start(self, index: usize) -> u32 {
        let framed = index.min(self.framed);
        (self.framing.size(framed) + Framing::BARE.size(index - framed)) as u32
    }

    /// The instruction that has `offset` as its [`address`](Self::address) or its
    /// [`start`](Self::start), in code that is long enough.
    #[inline]
    pub fn index(self, offset: i64) -> Option<usize> {
        let offset = u32::try_from(offset).ok()?;
        let index = self.framing.index(offset.into())?;
        Some(match index {
            _ if index < self.framed => index,
            _ => self.framed + Framing::BARE.count((offset - self.start(self.framed)) as usize),
        })
    }

    /// Whether `offset` is that of an instruction right after its control word.
    #[inline]
    pub fn follows_control_word(self, offset: u32) -> bool {
        self.index(offset.into())
            .is_some_and(|index| self.start(index) != offset)
    }

    /// The part of `code` that has control words, and the rest.
    pub fn split(self, code: &[u8]) -> (&[u8], &[u8]) {
        let framed = self.first_bare().map(|index| self.start(index) as usize);
        code.split_at(framed.unwrap_or(usize::MAX).min(code.len()))
    }

    /// The instructions of `code`, widened.
    #[inline]
    pub fn words(self, code: &[u8]) -> impl Iterator<Item = u128> {
        let (framed, bare) = self.split(code);
        let bare = Framing::BARE.words(bare);
        (self.framing.words(framed))
            .chain(bare.map(move |word| self.framing.unscheduled(word as u64)))
    }

    /// Appends the code of `words` to an empty vector.
    #[inline]
    pub fn write(self, mut words: impl Iterator<Item = u128>, out: &mut Vec<u8>) {
        if let Some(framed) = self.first_bare() {
            self.framing.write(words.by_ref().take(framed), out);
            Framing::BARE.write(words, out);
        } else {
            self.framing.write(words, out);
        }
    }

    /// For a control word of `count` instructions: the bits that belong to none of them as they
    /// usually are, and the mask of the others.
    fn control_word(self, count: usize) -> (u64, u64) {
        let [clear, set] = [0, u32::MAX].map(|share| {
            let mut group = Vec::new();
            let word = self.framing.widen(0, share);
            self.framing
                .write(std::iter::repeat_n(word, count), &mut group);
            first_word(&group)
        });
        (clear, clear ^ set)
    }

    /// The control words of `code` that [`write`](Self::write) would not give back: the first
    /// instruction of each, and the bits that would differ.
    pub fn spare_bits(self, code: &[u8]) -> impl Iterator<Item = (usize, u64)> {
        let (group, size) = (self.framing.group(), self.framing.group_size());
        let code = if group == 0 { &[] } else { self.split(code).0 };
        let whole = (group > 0).then(|| self.control_word(group));
        let differing = code.chunks(size).map(move |bytes| {
            let (usual, shares) = (whole.filter(|_| bytes.len() == size))
                .unwrap_or_else(|| self.control_word(self.framing.count(bytes.len())));
            first_word(bytes) & !shares ^ usual
        });
        (0..)
            .step_by(group.max(1))
            .zip(differing)
            .filter(|&(_, bits)| bits != 0)
    }

    /// Flips those of `bits` that belong to no instruction in the control word that governs `address`.
    pub fn flip_spare_bits(self, code: &mut [u8], address: u32, bits: u64) {
        let (framed, size) = (self.split(code).0.len(), self.framing.group_size());
        let group = code[..framed].chunks_mut(size).nth(address as usize / size);
        if let Some(group) = group.filter(|_| self.framing.group() > 0) {
            let (_, shares) = self.control_word(self.framing.count(group.len()));
            let word = first_word(group) ^ bits & !shares;
            group[..8].copy_from_slice(&word.to_le_bytes());
        }
    }
}

/// The 64 bits that `bytes` start with.
pub fn first_word(bytes: &[u8]) -> u64 {
    bytes
        .first_chunk()
        .map_or(0, |&word| u64::from_le_bytes(word))
}
