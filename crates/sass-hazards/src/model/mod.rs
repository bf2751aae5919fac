//! The latency model: classes of instructions, and the cycles between them on each architecture.
//!
//! It is public for the tool that derives it.

mod classes;
mod tables;

use std::fmt;

use gpuasm_sass::{File, Target};

pub(crate) use classes::{Barrier, CLASS_COUNT, Candidates, Scope, Signal};
pub use classes::{Class, ClassId};
use tables::{FILES, HAZARDS, Outline, Pair, ROLES, Tables};
pub use tables::{LONGEST_LATENCY, SHORTEST_LATENCY};

// `ARCHITECTURES`: the model of each architecture, by the first target that has it.
include!(concat!(env!("OUT_DIR"), "/models.rs"));

const PORTS: usize = CLASS_COUNT * ROLES.len();

/// The order of two accesses to one register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Hazard {
    /// A read after a write.
    Raw,
    /// A write after a write.
    Waw,
    /// A write after a read.
    War,
}

impl Hazard {
    /// Its name in the model.
    pub fn name(self) -> &'static str {
        HAZARDS[self as usize]
    }

    #[inline]
    pub(crate) fn between(first_writes: bool, second_writes: bool) -> Option<Self> {
        match (first_writes, second_writes) {
            (true, false) => Some(Self::Raw),
            (true, true) => Some(Self::Waw),
            (false, true) => Some(Self::War),
            (false, false) => None,
        }
    }
}

/// The operands of one class whose timing can differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Role {
    /// Any other.
    Plain,
    /// The third source, in classes with the trait `addend`.
    Addend,
    /// The upper half of a result or an addend, in classes with the trait `halves`.
    High,
    /// The guard.
    Guard,
    /// The condition code, before sm_70.
    ConditionCode,
}

/// A kind of operand of a class of instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Port(ClassId, Role);

impl Port {
    #[inline]
    pub(crate) fn new(class: ClassId, role: Role) -> Self {
        Self(class, role)
    }

    /// The class.
    #[inline]
    pub fn class(self) -> ClassId {
        self.0
    }

    /// The kind of operand.
    #[inline]
    pub fn role(self) -> Role {
        self.1
    }

    #[inline]
    fn index(self) -> usize {
        self.0.index() * ROLES.len() + self.1 as usize
    }
}

impl fmt::Display for Port {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{}{}",
            self.class().class().name,
            ROLES[self.role() as usize]
        )
    }
}

/// The cycles from one instruction's issue to another's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Latency {
    /// This many are enough. Computed control codes give them.
    pub safe: u8,
    /// Fewer than this are too few, and are reported. 0 where that is not known.
    pub least: u8,
}

impl Latency {
    #[inline]
    fn new([safe, least]: Pair) -> Self {
        Self { safe, least }
    }
}

/// How a class behaves on one architecture.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timing {
    /// Whether its results need a scoreboard.
    pub variable: bool,
    /// Whether its own queue takes its results after a fixed latency all the same. Such code runs
    /// on chips with a fast unit and on chips with a shared slow one.
    pub forwards: bool,
    /// Whether ptxas gives it scoreboards in some kernels only, and stalls in the others.
    pub optional: bool,
    /// Whether the model has seen that, so that the lack of one is reported.
    pub known: bool,
    /// The least stall that it is given.
    pub stall: u8,
}

/// The latencies of one architecture.
pub struct Model(Tables<&'static [Pair]>);

#[inline]
fn index(pair: Pair) -> usize {
    u16::from_le_bytes(pair).into()
}

impl Model {
    /// The model of `target`.
    pub fn of(target: Target) -> &'static Self {
        ARCHITECTURES[Self::position(target.sm())].1
    }

    /// Whether code for `target` also runs on a later GPU on which `class` needs scoreboards.
    pub(crate) fn is_variable_later(target: Target, class: ClassId) -> bool {
        let mut later = ARCHITECTURES[Self::position(target.sm()) + 1..]
            .iter()
            .take_while(|(sm, _)| sm / 10 == target.sm() / 10);
        !target.name().ends_with('a') && later.any(|(_, model)| model.is_variable(class))
    }

    fn position(sm: u32) -> usize {
        ARCHITECTURES
            .partition_point(|&(first, _)| first <= sm)
            .saturating_sub(1)
    }

    /// Reads a model, whose tables are never freed. It panics on text that `cargo xtask latencies` did not write.
    pub fn parse(text: &str) -> Self {
        let outline = |class: &Class| Outline {
            name: class.name,
            variable: class.variable,
            matrix: class.matrix,
        };
        let classes: Vec<_> = ClassId::all().map(ClassId::class).map(outline).collect();
        let tables = Tables::compile(text, &classes).expect("a model");
        Self(tables.map(|table| &*table.leak()))
    }

    /// The cycles between two accesses to a register of `file`.
    #[inline]
    pub(crate) fn latency(&self, hazard: Hazard, file: File, first: Port, second: Port) -> Latency {
        let row = (hazard as usize * FILES.len() + file as usize) * PORTS + first.index();
        Latency::new(self.0.cells[index(self.0.rows[row]) + index(self.0.columns[second.index()])])
    }

    /// The most cycles after an access that another may have to keep away.
    #[inline]
    pub(crate) fn longest(&self, written: bool, file: File, first: Port) -> Latency {
        let kind = usize::from(written) * FILES.len() + file as usize;
        Latency::new(self.0.longest[kind * PORTS + first.index()])
    }

    #[inline]
    pub(crate) fn timing(&self, class: ClassId) -> Timing {
        let [flags, stall] = self.0.timings[class.index()];
        Timing {
            variable: flags & tables::VARIABLE != 0,
            forwards: flags & tables::FORWARDS != 0,
            optional: flags & tables::OPTIONAL != 0,
            known: flags & tables::KNOWN != 0,
            stall,
        }
    }

    /// The classes that ptxas keeps some cycles away from `class`, and those cycles.
    #[inline]
    pub(crate) fn gaps(&self, class: ClassId) -> impl Iterator<Item = (ClassId, u8)> {
        let [start, end] = [0, 1].map(|next| index(self.0.gap_starts[class.index() + next]));
        self.0.gaps[start..end]
            .iter()
            .map(|&[class, cycles]| (ClassId(class), cycles))
    }

    /// Whether ptxas issues instructions of these classes in one cycle.
    #[inline]
    pub(crate) fn pairs(&self, first: ClassId, second: ClassId) -> bool {
        self.0.pairs.binary_search(&[first.0, second.0]).is_ok()
    }

    /// Whether the results of `class` need stalls.
    pub fn is_timed(&self, class: ClassId) -> bool {
        let timing = self.timing(class);
        !timing.variable || timing.forwards || timing.optional
    }

    /// Whether the results of `class` need a scoreboard.
    pub fn is_variable(&self, class: ClassId) -> bool {
        self.timing(class).variable
    }
}
