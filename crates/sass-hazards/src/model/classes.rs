//! Instructions that have the same timing, from `model/classes.txt`.

use std::collections::HashMap;
use std::sync::LazyLock;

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

pub(crate) struct Member {
    pub mnemonic: &'static str,
    pub modifiers: Vec<&'static str>,
    pub class: ClassId,
}

pub(crate) struct Classes {
    pub all: Vec<Class>,
    /// Sorted by mnemonic, and otherwise in the order of the file.
    pub members: Vec<Member>,
    pub by_name: HashMap<&'static str, ClassId>,
}

pub(crate) static CLASSES: LazyLock<Classes> = LazyLock::new(|| {
    let unknown = Class {
        name: "unknown",
        variable: true,
        late_uniform: true,
        drains: true,
        orders: Some(Scope::All),
        usual: 100,
        ..Class::default()
    };
    let (mut all, mut members, mut queues) = (vec![unknown], Vec::new(), vec![""]);
    for line in super::lines(include_str!("../../model/classes.txt")) {
        let (head, tail) = line.split_once(':').expect("a class has members");
        let mut words = head.split_ascii_whitespace();
        let mut class = Class {
            name: words.next().expect("a class has a name"),
            usual: 20,
            ..Class::default()
        };
        let mut queue = |name| {
            let known = queues.iter().position(|&queue| queue == name);
            known.unwrap_or_else(|| {
                queues.push(name);
                queues.len() - 1
            }) as u8
        };
        for word in words {
            match word.split_once('=').unwrap_or((word, "")) {
                ("variable", _) => class.variable = true,
                ("reuse", _) => class.reuse = true,
                ("halves", _) => class.halves = true,
                ("addend", _) => class.addend = true,
                ("matrix", _) => (class.matrix, class.addend) = (true, true),
                ("late-uniform", _) => class.late_uniform = true,
                ("switches", _) => class.switches = true,
                ("barrier", "blocking") => class.barrier = Barrier::Blocking,
                ("barrier", "deferred") => class.barrier = Barrier::Deferred,
                ("drains", _) => class.drains = true,
                ("stall", cycles) => class.stall = cycles.parse().expect("a number of cycles"),
                ("memory", "block") => class.memory = Some(Scope::Block),
                ("memory", "far") => class.memory = Some(Scope::All),
                ("orders", "block") => class.orders = Some(Scope::Block),
                ("orders", "all") => class.orders = Some(Scope::All),
                ("signals", "read") => class.signals = Some(Signal::Read),
                ("signals", "write") => class.signals = Some(Signal::Write),
                ("results", name) => class.results = queue(name),
                ("reads", name) => class.reads = queue(name),
                ("usual", cycles) => class.usual = cycles.parse().expect("a number of cycles"),
                _ => panic!("`{word}` is no trait of a class"),
            }
        }
        members.extend(tail.split_ascii_whitespace().map(|member| {
            let (mnemonic, modifiers) = member.split_once('.').unwrap_or((member, ""));
            Member {
                mnemonic,
                modifiers: modifiers.split_terminator('.').collect(),
                class: ClassId(all.len() as u8),
            }
        }));
        all.push(class);
    }
    members.sort_by_key(|member| member.mnemonic);
    let by_name = all
        .iter()
        .zip(0..)
        .map(|(class, index)| (class.name, ClassId(index)))
        .collect();
    Classes {
        all,
        members,
        by_name,
    }
});

impl Classes {
    /// The index of the first member with this mnemonic, if there is one.
    pub fn first_member(&self, mnemonic: &str) -> Option<usize> {
        let first = self
            .members
            .partition_point(|member| member.mnemonic < mnemonic);
        self.members
            .get(first)
            .filter(|member| member.mnemonic == mnemonic)
            .map(|_| first)
    }

    /// The class of the first member from `first` on whose modifiers `instruction` has.
    pub fn matching(&self, first: usize, instruction: &Instruction) -> ClassId {
        let members = &self.members[first..];
        let mut candidates = members
            .iter()
            .take_while(|member| member.mnemonic == members[0].mnemonic);
        let mut modifiers = [""; 8];
        for (slot, modifier) in modifiers.iter_mut().zip(instruction.modifiers()) {
            *slot = modifier;
        }
        let found = candidates.find(|member| {
            member
                .modifiers
                .iter()
                .all(|modifier| modifiers.contains(modifier))
        });
        found.map_or(ClassId::UNKNOWN, |member| member.class)
    }
}

impl ClassId {
    /// The class of instructions that the model does not list.
    pub const UNKNOWN: Self = Self(0);

    /// Every class.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..CLASSES.all.len() as u8).map(Self)
    }

    /// The class of `instruction`.
    pub fn of(instruction: &Instruction) -> Self {
        CLASSES
            .first_member(instruction.mnemonic())
            .map_or(Self::UNKNOWN, |first| CLASSES.matching(first, instruction))
    }

    /// What is known of it.
    #[inline]
    pub fn class(self) -> &'static Class {
        &CLASSES.all[self.index()]
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}
