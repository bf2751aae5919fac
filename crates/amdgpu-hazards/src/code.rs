//! A list of operations and the ways through it.

use gpuasm_flow::{Graph, Transfer};
use rustc_hash::FxHashMap;

use crate::Entry;
use crate::catalog::{Catalog, Kind, Op, Special};
use crate::facts::Use;

/// A transfer to code that the graph does not have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// A call of a function, which by LLVM's convention waits for all when it starts and when it ends.
    Call,
    /// A call of one of several subroutines of this code.
    LocalCall,
    /// A jump to a computed address, such as a return.
    Computed,
    /// A branch to a place outside.
    Branch,
}

#[derive(Clone)]
pub struct Code {
    pub entry: Entry,
    pub ops: Vec<u32>,
    pub transfers: Vec<Transfer>,
    pub exits: FxHashMap<usize, Exit>,
    pub graph: Graph,
}

impl Code {
    /// How the instruction at `at`, which is of `kind`, leaves the code.
    #[inline]
    pub fn exit(&self, at: usize, kind: &Kind) -> Option<Exit> {
        match kind.special {
            Special::Transfer(_) => self.exits.get(&at).copied(),
            _ => None,
        }
    }
}

/// Code, and what its operations mean.
#[derive(Clone, Copy)]
pub struct View<'v> {
    pub catalog: &'v Catalog,
    pub code: &'v Code,
}

impl<'v> View<'v> {
    #[inline]
    pub fn op(self, at: usize) -> &'v Op {
        self.catalog.op(self.code.ops[at])
    }

    #[inline]
    pub fn kind(self, at: usize) -> &'v Kind {
        self.catalog.kind(self.op(at))
    }

    #[inline]
    pub fn uses(self, at: usize) -> &'v [Use] {
        self.catalog.uses(self.op(at))
    }

    /// Whether other code calls this code and gets control back.
    pub fn is_function(self) -> bool {
        self.code.entry == Entry::Unknown
            && self.code.exits.values().any(|exit| *exit == Exit::Computed)
    }
}

/// Whether an analysis reports what is certain, or makes sure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Check,
    Mend,
}
