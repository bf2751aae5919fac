//! Where the instructions of one function lie in its code.
//!
//! That is its target's [`Framing`], but for Kepler, where a group can hold an eighth instruction in
//! place of its control word. ptxas does that with padding, and hand-written kernels outside their loops.

use gpuasm_sass::{Framing, Target};

use crate::{Function, Item, Label};

/// The addresses of a function's instructions.
#[derive(Clone)]
pub struct Layout {
    pub framing: Framing,
    /// The instructions before this one all have control words.
    framed: usize,
    /// From there on, stretches that are bare and stretches that are not, in turn.
    runs: Vec<Run>,
}

/// Groups that all have a control word, or all lack it. The last run has no end.
#[derive(Clone, Copy)]
struct Run {
    first: usize,
    offset: usize,
    framing: Framing,
}

impl Layout {
    /// The layout of code that has all its control words.
    pub fn usual(target: Target) -> Self {
        Layout {
            framing: target.framing(),
            framed: usize::MAX,
            runs: Vec::new(),
        }
    }

    /// The layout of code that has none.
    pub fn bare(target: Target) -> Self {
        let mut layout = Layout::usual(target);
        layout.go_on(0, true);
        layout
    }

    /// If instruction `index` starts a group, says whether the code is bare from there on.
    pub fn go_on(&mut self, index: usize, is_bare: bool) {
        let framing = if is_bare { Framing::BARE } else { self.framing };
        let offset = self.start(index) as usize;
        if framing != self.run(index).framing && offset.is_multiple_of(self.framing.group_size()) {
            self.framed = self.framed.min(index);
            self.runs.push(Run {
                first: index,
                offset,
                framing,
            });
        }
    }

    /// The layout that `code` has.
    pub fn of_code(target: Target, code: &[u8]) -> Self {
        let mut layout = Layout::usual(target);
        let framing = layout.framing;
        if framing.group() == 0 {
            return layout;
        }
        let (mark, shares) = layout.control_word(framing.group());
        let mut index = 0;
        for group in code.chunks(framing.group_size()) {
            // On sm_30 the control words of such code can be written as instructions.
            if framing == Framing::Schi && layout.first_bare().is_some() {
                return Layout::bare(target);
            }
            let is_bare = group.len() == framing.word_size()
                || framing.has_schedules() && first_word(group) & !shares != mark;
            layout.go_on(index, is_bare);
            index += framing.group() + usize::from(is_bare);
        }
        layout
    }

    /// The layout that `function` asks for; see [`Function::bare`].
    pub fn of_function(target: Target, function: &Function) -> Self {
        let mut layout = Layout::usual(target);
        let label = match function.bare.filter(|_| layout.framing.group() > 0) {
            None => return layout,
            Some(Label::START) => return Layout::bare(target),
            Some(label) => label,
        };
        let is_start = |item: &Item| matches!(item, Item::Label(other) if *other == label);
        let start = function.body.iter().position(is_start);
        let (before, after) = function.body.split_at(start.unwrap_or(function.body.len()));
        let first = before.iter().filter_map(Item::word).count();
        for (index, word) in (first..).zip(after.iter().filter_map(Item::word)) {
            let is_bare = layout.is_unscheduled(word);
            layout.go_on(index, is_bare);
            if is_bare == layout.keeps_control(index) {
                return Layout::usual(target);
            }
        }
        layout
    }

    /// The run of all that comes before the first bare instruction.
    #[inline]
    fn first_run(&self) -> Run {
        Run {
            first: 0,
            offset: 0,
            framing: self.framing,
        }
    }

    #[inline]
    fn run(&self, index: usize) -> Run {
        if index < self.framed {
            return self.first_run();
        }
        self.runs[self.runs.partition_point(|run| run.first <= index) - 1]
    }

    /// The first instruction that lacks the control word that its target would give it.
    pub fn first_bare(&self) -> Option<usize> {
        Some(self.runs.first()?.first)
    }

    /// Whether no instruction has the control word that its target would give it.
    pub fn is_all_bare(&self) -> bool {
        self.framed == 0 && !self.is_mixed()
    }

    /// Whether control words come again after bare code.
    pub fn is_mixed(&self) -> bool {
        self.runs.len() > 1
    }

    /// The framing of all but the padding at the end, unless the layout [`is_mixed`](Self::is_mixed).
    pub fn overall(&self) -> Framing {
        if self.is_all_bare() {
            Framing::BARE
        } else {
            self.framing
        }
    }

    /// Whether the bytes have room for the control code or scheduling byte of instruction `index`.
    #[inline]
    pub fn keeps_control(&self, index: usize) -> bool {
        self.run(index).framing != Framing::BARE
    }

    /// Whether a widened word has nothing that needs a control word.
    pub fn is_unscheduled(&self, word: u128) -> bool {
        word == self.framing.unscheduled(word as u64)
    }

    /// The address of an instruction.
    #[inline]
    pub fn address(&self, index: usize) -> u32 {
        let run = self.run(index);
        run.offset as u32 + run.framing.address(index - run.first) as u32
    }

    /// The same, but for the first of a group that of its control word. It is also the size of the
    /// code before the instruction.
    #[inline]
    pub fn start(&self, index: usize) -> u32 {
        let run = self.run(index);
        (run.offset + run.framing.size(index - run.first)) as u32
    }

    /// The instruction that has `offset` as its [`address`](Self::address) or its
    /// [`start`](Self::start), in code that is long enough.
    #[inline]
    pub fn index(&self, offset: i64) -> Option<usize> {
        let offset = u32::try_from(offset).ok()? as usize;
        let before = &self.runs[..self.runs.partition_point(|run| run.offset <= offset)];
        let run = before.last().copied().unwrap_or(self.first_run());
        Some(run.first + run.framing.index((offset - run.offset) as u64)?)
    }

    /// Whether `offset` is that of an instruction right after its control word.
    #[inline]
    pub fn follows_control_word(&self, offset: u32) -> bool {
        self.index(offset.into())
            .is_some_and(|index| self.start(index) != offset)
    }

    /// Each run with the one after it.
    fn stretches(&self) -> impl Iterator<Item = (Run, Option<Run>)> {
        let runs = std::iter::once(self.first_run()).chain(self.runs.iter().copied());
        runs.zip(self.runs.iter().copied().map(Some).chain([None]))
    }

    /// Each run with its part of `code`.
    fn parts<'c>(&self, code: &'c [u8]) -> impl Iterator<Item = (Run, &'c [u8])> {
        self.stretches().map(|(run, next)| {
            (
                run,
                &code[run.offset..next.map_or(code.len(), |next| next.offset)],
            )
        })
    }

    /// The instructions of `code`, widened.
    #[inline]
    pub fn words<'c>(&self, code: &'c [u8]) -> impl Iterator<Item = u128> + use<'c> {
        self.words_by_run(code).flatten()
    }

    /// The same in stretches whose length is known.
    #[inline]
    pub fn words_by_run<'c>(
        &self,
        code: &'c [u8],
    ) -> impl Iterator<Item = impl Iterator<Item = u128> + use<'c>> + use<'c> {
        let (framing, parts) = (self.framing, Vec::from_iter(self.parts(code)));
        parts.into_iter().map(move |(run, bytes)| {
            let blank = if run.framing == framing {
                0
            } else {
                framing.unscheduled(0)
            };
            run.framing.words(bytes).map(move |word| word | blank)
        })
    }

    /// Appends the code of `words` to an empty vector.
    #[inline]
    pub fn write(&self, mut words: impl Iterator<Item = u128>, out: &mut Vec<u8>) {
        if self.runs.is_empty() {
            return self.framing.write(words, out);
        }
        for (run, next) in self.stretches() {
            let count = next.map_or(usize::MAX, |next| next.first - run.first);
            run.framing.write(words.by_ref().take(count), out);
        }
    }

    /// For a control word of `count` instructions: the bits that belong to none of them as they
    /// usually are, and the mask of the others.
    fn control_word(&self, count: usize) -> (u64, u64) {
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
    pub fn spare_bits(&self, code: &[u8]) -> Vec<(usize, u64)> {
        let (group, size) = (self.framing.group(), self.framing.group_size());
        let mut found = Vec::new();
        for (run, bytes) in self.parts(code).filter(|(run, _)| run.framing.group() > 0) {
            let whole = self.control_word(group);
            for (index, bytes) in (run.first..).step_by(group).zip(bytes.chunks(size)) {
                let (usual, shares) = match bytes.len() {
                    length if length == size => whole,
                    length => self.control_word(self.framing.count(length)),
                };
                let bits = first_word(bytes) & !shares ^ usual;
                found.extend((bits != 0).then_some((index, bits)));
            }
        }
        found
    }

    /// Flips those of `bits` that belong to no instruction in the control word that governs `address`.
    pub fn flip_spare_bits(&self, code: &mut [u8], address: u32, bits: u64) {
        let size = self.framing.group_size();
        let has_word =
            (self.index(address.into())).is_some_and(|index| self.run(index).framing.group() > 0);
        if let Some(group) = code
            .chunks_mut(size)
            .nth(address as usize / size)
            .filter(|_| has_word)
        {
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
