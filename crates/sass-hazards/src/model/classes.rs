//! Instructions that have the same timing, from `model/classes.txt`.

use gpuasm_sass::Instruction;

/// Instructions that have the same timing.
#[derive(Clone, Debug, Default)]
pub struct Class {
    /// Its name in the model.
    pub name: &'static str,
    /// Whether its latency is variable, on targets whose model does not say.
    pub variable: bool,
    /// Whether it runs on the tensor cores.
    pub matrix: bool,
    pub(crate) reuse: bool,
    pub(crate) halves: bool,
    pub(crate) addend: bool,
    pub(crate) late_uniform: bool,
    pub(crate) switches: bool,
    pub(crate) drains: bool,
    pub(crate) texture: bool,
    pub(crate) prompt: bool,
    pub(crate) barrier: Barrier,
    /// The least stall that it is given, for the sake of effects that no register shows.
    pub stall: u8,
    /// The least [`orders`](Self::orders) that waits for it.
    pub(crate) memory: Option<Scope>,
    pub(crate) orders: Option<Scope>,
    pub(crate) signals: Option<Signal>,
    /// Instructions of one queue deliver their results in order. 0 is no queue.
    pub results: u8,
    /// Instructions of one queue read their operands in order.
    pub(crate) reads: u8,
    /// Cycles that its result usually takes, if that is variable. Only speed depends on it.
    pub(crate) usual: u32,
}

/// Whether an instruction waits for other warps, and from when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Barrier {
    #[default]
    None,
    Blocking,
    Deferred,
}

/// Which memory accesses a barrier or fence waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    /// Those that the threads of a block exchange data by.
    Block,
    /// Prefetches too, and all else that is pending.
    All,
}

/// The scoreboard by which an instruction tells that it is done, even if it has no operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    Read,
    Write,
}

/// The index of a [`Class`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClassId(pub(crate) u8);

/// The instructions of one mnemonic that have certain modifiers.
struct Member {
    mnemonic: &'static str,
    modifiers: &'static [&'static str],
    /// The last target on which they are in this class.
    last_sm: u32,
    class: ClassId,
}

// `CLASSES`, and `MEMBERS`: sorted by mnemonic, and otherwise in the order of the file.
include!(concat!(env!("OUT_DIR"), "/classes.rs"));

/// The number of classes.
pub(crate) const CLASS_COUNT: usize = CLASSES.len();

impl Class {
    const PLAIN: Self = Self {
        name: "",
        variable: false,
        matrix: false,
        reuse: false,
        halves: false,
        addend: false,
        late_uniform: false,
        switches: false,
        drains: false,
        texture: false,
        prompt: false,
        barrier: Barrier::None,
        stall: 0,
        memory: None,
        orders: None,
        signals: None,
        results: 0,
        reads: 0,
        usual: 20,
    };
}

/// The classes that instructions of one mnemonic can be in.
#[derive(Clone, Copy)]
pub(crate) struct Candidates(&'static [Member]);

impl Candidates {
    pub fn of(instruction: &Instruction) -> Self {
        let (mnemonic, sm) = (instruction.mnemonic(), instruction.target().sm());
        let from = &MEMBERS[MEMBERS.partition_point(|member| member.mnemonic < mnemonic)..];
        let count = from.iter().take_while(|member| member.mnemonic == mnemonic);
        let all = &from[..count.count()];
        // Members for old targets stand first.
        Self(&all[all.iter().take_while(|member| member.last_sm < sm).count()..])
    }

    /// The class, unless it depends on modifiers.
    pub fn only(self) -> Option<ClassId> {
        match self.0.first() {
            Some(first) => first.modifiers.is_empty().then_some(first.class),
            None => Some(ClassId::UNKNOWN),
        }
    }

    /// The class of the first member whose modifiers `instruction` has.
    pub fn class(self, instruction: &Instruction) -> ClassId {
        if let Some(class) = self.only() {
            return class;
        }
        let mut modifiers = [""; 8];
        for (slot, modifier) in modifiers.iter_mut().zip(instruction.modifiers()) {
            *slot = modifier;
        }
        let fits = |member: &&Member| member.modifiers.iter().all(|own| modifiers.contains(own));
        self.0
            .iter()
            .find(fits)
            .map_or(ClassId::UNKNOWN, |member| member.class)
    }
}

impl ClassId {
    /// The class of instructions that the model does not list.
    pub const UNKNOWN: Self = Self(0);

    /// Every class.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..CLASS_COUNT as u8).map(Self)
    }

    /// The class of `instruction`.
    pub fn of(instruction: &Instruction) -> Self {
        Candidates::of(instruction).class(instruction)
    }

    /// What is known of it.
    #[inline]
    pub fn class(self) -> &'static Class {
        &CLASSES[self.index()]
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}
