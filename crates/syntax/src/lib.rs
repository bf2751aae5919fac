//! The front end that every source language of gpuasm shares.
//!
//! All text lives in [`Sources`], and a place in the text is simply a slice of it. A
//! [`Diagnostic`] points at such a slice, and [`Sources::report`] finds its file, line and column.

mod diagnostic;
pub mod limits;
mod report;
#[allow(dead_code)]
mod sources;

pub use diagnostic::{Diagnostic, Result, Severity, Span, nearest};
pub use report::{Error, Location, Report};
pub use sources::Sources;
