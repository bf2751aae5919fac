//! What one rule says. The build script shares this file, and writes the rules as Rust with `Debug`.
//!
//! No rule holds a pointer, which every run of the program would have to relocate.

use crate::vocabulary::{Counter, Tags};

/// A range of the text that all rules share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Text(pub u16, pub u16);

/// The targets that a rule is for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Condition {
    pub sets: u32,
    pub xnack: bool,
    pub maybe_xnack: bool,
    pub wave64: bool,
}

/// A set of instructions, as a range of all [`Alternative`]s.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expression(pub u16, pub u16);

/// What an instruction must be and must not be, all at once.
#[derive(Debug, Default)]
pub struct Alternative {
    pub wanted: Subject,
    pub unwanted: Subject,
}

/// All that expressions can ask about an instruction, as sets of bits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Subject {
    pub classes: u128,
    pub patterns: [u64; 3],
    pub facts: u32,
}

/// The registers that an event keeps from other instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holds {
    Nothing,
    Results,
    Sources,
    Addresses,
}

/// Something that a counter counts from its issue to its end.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub name: Text,
    pub source: Text,
    pub of: Expression,
    pub counter: Counter,
    /// The events that end in order with it, itself included, unless it may end at any time.
    pub in_order_with: u32,
    pub holds: Holds,
    /// The events whose results it may overwrite without a wait.
    pub overwrites: u32,
    pub until: Expression,
    /// Whether it happens only where flat addresses can lead to LDS, or only where they cannot.
    pub needs_lds: Option<bool>,
}

/// When a [`Fence`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Always,
    Advised,
    UnlessWritten,
    IfSplit,
}

/// Events that must be over before some instructions, though no register says so.
#[derive(Clone, Copy, Debug)]
pub struct Fence {
    pub before: Expression,
    pub events: u32,
    pub when: When,
}

/// The operands that have some tags and lack others.
#[derive(Clone, Copy, Debug, Default)]
pub struct Selector {
    pub wanted: Tags,
    pub unwanted: Tags,
}

/// One of the two instructions of a rule.
#[derive(Clone, Copy, Debug)]
pub struct Side {
    pub is: Expression,
    pub operands: Option<Selector>,
}

/// How the two operands lie to each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Overlapping,
    Same,
    Partly,
}

/// Two instructions that must be kept apart.
#[derive(Clone, Copy, Debug)]
pub struct Pair {
    pub source: Text,
    pub first: Side,
    /// The classes that the first must be in besides.
    pub first_classes: u128,
    pub second: Side,
    /// In wait states, vector and transcendental instructions, the distance that is enough.
    pub distance: [Option<u8>; 3],
    pub relation: Relation,
    pub other_opcode: bool,
    pub apart: bool,
    pub until: Expression,
    pub cure: Option<Text>,
    pub leads: bool,
    pub doubted: bool,
}
