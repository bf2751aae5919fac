//! The tasks for AMD targets, all of which use LLVM 22.

pub mod bench;
pub mod conformance;
mod corpus;
pub mod learn;
mod llvm;
