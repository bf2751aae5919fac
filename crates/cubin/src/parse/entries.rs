//! The statements of a function that wait for all labels to have their place.

use gpuasm_syntax::Moment;

use crate::Label;

pub struct Entry<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub moment: Moment,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Instruction,
    Word,
    Label(Label),
    LabelTag(Label),
    Listed,
    Targets,
    Return,
    Relocation,
    Spare,
    /// `.attribute`, or the directive of the attribute with this number.
    Attribute(Option<u8>),
}

/// A quarter of the size of an [`Entry`]. Fresh memory would be a tenth of the assembler's time.
#[derive(Clone, Copy)]
enum Packed {
    /// An instruction of the main file, at the moment of the entry before it.
    Instruction {
        start: u32,
        length: u16,
    },
    Label(Label),
    /// The next of the whole entries.
    Whole,
}

#[derive(Default)]
pub struct Entries<'a> {
    /// The text of the main file.
    file: &'a str,
    packed: Vec<Packed>,
    whole: Vec<Entry<'a>>,
}

impl<'a> Entries<'a> {
    pub fn new(file: &'a str) -> Self {
        Entries {
            file,
            ..Entries::default()
        }
    }

    pub fn len(&self) -> usize {
        self.packed.len()
    }

    #[inline(always)]
    pub fn push(&mut self, entry: Entry<'a>) {
        let packed = self.pack(&entry).unwrap_or_else(|| {
            self.whole.push(entry);
            Packed::Whole
        });
        self.packed.push(packed);
    }

    #[inline(always)]
    fn pack(&self, &Entry { kind, text, moment }: &Entry) -> Option<Packed> {
        let start = text.as_ptr().addr().wrapping_sub(self.file.as_ptr().addr());
        match kind {
            Kind::Label(label) => Some(Packed::Label(label)),
            Kind::Instruction if start < self.file.len() && self.whole.last()?.moment == moment => {
                Some(Packed::Instruction {
                    start: start.try_into().ok()?,
                    length: text.len().try_into().ok()?,
                })
            }
            _ => None,
        }
    }

    pub fn start_with(&mut self, label: Label) {
        self.packed.insert(0, Packed::Label(label));
    }

    /// Whether the last is an instruction or one of its tags.
    pub fn end_in_code(&self) -> bool {
        match (self.packed.last(), self.whole.last()) {
            (Some(Packed::Whole), Some(entry)) => !matches!(entry.kind, Kind::Attribute(_)),
            (last, _) => matches!(last, Some(Packed::Instruction { .. })),
        }
    }

    /// All in order. A label has lost its text.
    #[inline]
    pub fn unpack(self) -> impl Iterator<Item = Entry<'a>> {
        let (mut whole, mut moment) = (self.whole.into_iter(), Moment::default());
        self.packed.into_iter().filter_map(move |packed| {
            let (kind, text) = match packed {
                Packed::Instruction { start, length } => (
                    Kind::Instruction,
                    &self.file[start as usize..][..length.into()],
                ),
                Packed::Label(label) => (Kind::Label(label), ""),
                Packed::Whole => return whole.next().inspect(|entry| moment = entry.moment),
            };
            Some(Entry { kind, text, moment })
        })
    }
}
