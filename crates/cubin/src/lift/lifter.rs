//! One function while it is being decoded: its instructions, and the labels found so far.

use gpuasm_sass::{Instruction, OperandId, Target};

use rustc_hash::FxHashMap;

use super::Lifted;
use crate::forms::{Relative, Role};
use crate::layout::Layout;
use crate::program::LabelName;
use crate::{Function, Label, Tag};

/// An instruction, or a word that is not understood.
pub type Word = Result<Instruction, u128>;

/// A function while its addresses are being found. Positions count instructions.
pub struct Lifter {
    pub target: Target,
    pub layout: Layout,
    pub function: Function,
    pub code: Vec<Word>,
    /// The numbers that are addresses. Of two for one instruction the later holds.
    references: Vec<(usize, (OperandId, Label))>,
    /// The instructions that have a branch target.
    pub branches: Vec<usize>,
    /// The other instructions that matter to the flow of control.
    pub special: Vec<usize>,
    /// The label at each word of the code and at its end, or [`Label::START`] where there is none.
    pub labels: Vec<Label>,
    /// The words of the function's constants that the symbol of a relocated instruction covers.
    pub constant_symbols: FxHashMap<usize, std::ops::Range<usize>>,
    pub tags: Vec<(usize, Tag)>,
    /// The indirect branches whose targets no attribute lists, with the positions of those.
    pub undeclared: Vec<(usize, Vec<usize>)>,
    pub linked: bool,
    pub pinned: Option<String>,
}

impl Lifter {
    pub fn new(target: Target, bytes: &[u8], mut function: Function, mut code: Vec<Word>) -> Self {
        let layout = Layout::of_code(target, bytes);
        let count = bytes.len() / layout.framing.word_size();
        code.clear();
        code.reserve(count);
        let (mut branches, mut special, mut pinned) = (Vec::new(), Vec::new(), None);

        // A control word that ends Maxwell code is no instruction, whatever it looks like.
        let readable = layout
            .first_bare()
            .filter(|_| layout.framing.has_control_codes());
        let readable = readable.unwrap_or(usize::MAX);
        let decode = target.decoder();
        for words in layout.words_by_run(bytes) {
            code.extend(words.map(
                #[inline(always)]
                |word| decode(word).ok_or(word),
            ));
        }
        for word in code.iter_mut().skip(readable) {
            *word = Err(word.map_or_else(|word| word, |instruction| instruction.word()));
        }
        for (at, word) in code.iter().enumerate() {
            match word.as_ref().map(Role::of) {
                Ok(Role::Branch(_) | Role::Indirect(_)) => branches.push(at),
                Ok(Role::Exit | Role::Absolute) => special.push(at),
                Ok(Role::Plain | Role::Constant(..) | Role::Kill) => {}
                Err(_) => {
                    _ = pinned.get_or_insert_with(|| {
                        format!("the word at {:#x} is not understood", layout.address(at))
                    })
                }
            }
        }
        function.labels.reserve(branches.len());
        let spare = layout.spare_bits(bytes);
        Lifter {
            target,
            layout,
            function,
            code,
            references: Vec::with_capacity(branches.len()),
            branches,
            special,
            labels: vec![Label::START; count + 1],
            constant_symbols: FxHashMap::default(),
            tags: spare
                .into_iter()
                .map(|(at, bits)| (at, Tag::Spare(bits)))
                .collect(),
            undeclared: Vec::new(),
            linked: false,
            pinned,
        }
    }

    pub fn instruction(&self, at: usize) -> Option<&Instruction> {
        instruction(&self.code, at)
    }

    pub fn pin(&mut self, reason: impl FnOnce() -> String) {
        self.pinned.get_or_insert_with(reason);
    }

    /// The position of the instruction at `offset`, or of the end.
    pub fn position(&self, offset: i64) -> Option<usize> {
        self.layout
            .index(offset)
            .filter(|&at| match at.cmp(&self.code.len()) {
                std::cmp::Ordering::Equal => offset == self.layout.start(at).into(),
                order => order.is_lt(),
            })
    }

    /// The address of the instruction at `at`.
    pub fn address(&self, at: usize) -> i64 {
        self.layout.address(at).into()
    }

    /// The position of the instruction whose own address is `offset`.
    pub fn instruction_at(&self, offset: i64) -> Option<usize> {
        self.position(offset)
            .filter(|&at| at < self.code.len() && self.address(at) == offset)
    }

    /// The label for `offset`, if there is such a place.
    pub fn label(&mut self, offset: i64) -> Option<Label> {
        self.position(offset)?;
        let offset = offset as u32;
        let label = &mut self.labels[offset as usize >> self.layout.framing.word_size().ilog2()];
        if *label == Label::START {
            *label = self.function.add_label(LabelName {
                origin: Some(offset),
                skips_control_word: self.layout.follows_control_word(offset),
                ..LabelName::default()
            });
        }
        Some(*label)
    }

    /// A label for the rest of the file to follow. The start and the end need none.
    pub fn anchor(&mut self, offset: u64) -> Option<Label> {
        match offset {
            0 => Some(Label::START),
            _ if offset >= self.layout.start(self.code.len()).into() => None,
            _ => self.label(offset as i64),
        }
    }

    pub fn refer(&mut self, at: usize, number: OperandId, label: Label) {
        self.references.push((at, (number, label)));
    }

    /// Makes the target of the branch at `at` a label, and returns its position.
    pub fn label_branch(&mut self, at: usize) -> Option<usize> {
        let target = Relative::of(self.instruction(at)?).filter(|target| target.origin == 0)?;
        let offset = self.address(at).wrapping_add(target.distance);
        let label = self.label(offset)?;
        self.refer(at, target.id, label);
        self.position(offset)
    }

    pub fn finish(mut self) -> Lifted {
        let (layout, word) = (&self.layout, self.layout.framing.word_size());
        let placed = self
            .labels
            .iter()
            .enumerate()
            .filter(|(_, label)| **label != Label::START);
        let mut labels: Vec<_> = placed
            .filter_map(|(index, &label)| Some((layout.index((index * word) as i64)?, label)))
            .collect();
        self.function.bare = layout.first_bare().map(|at| match at {
            _ if layout.is_all_bare() => Label::START,
            _ => {
                let label = self.function.new_label();
                labels.insert(labels.partition_point(|other| other.0 < at), (at, label));
                label
            }
        });
        self.tags.sort_by_key(|tag| tag.0);
        self.references.reverse();
        self.references.sort_by_key(|reference| reference.0);
        self.references.dedup_by_key(|reference| reference.0);
        Lifted {
            function: self.function,
            layout: self.layout,
            code: self.code,
            references: self.references,
            labels,
            tags: self.tags,
            undeclared: self.undeclared,
        }
    }
}

pub fn instruction(code: &[Word], at: usize) -> Option<&Instruction> {
    code.get(at)?.as_ref().ok()
}
