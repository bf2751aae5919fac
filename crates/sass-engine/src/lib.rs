//! SASS instruction descriptions, their tables, and the engine that runs on them.
//!
//! This crate knows no instruction. `gpuasm-sass` compiles the descriptions with it at build time
//! and wraps it in the public API; the learner tries its guesses on the same engine.
//!
//! Text becomes a word through `statement`, `lexer` and `encode`, or else `template`. A word becomes text
//! through `decode`, `print` and `source`. Either way is spared for a line that is `recent`.

pub mod bits;
pub mod compile;
pub mod control;
mod decode;
pub mod description;
mod encode;
mod explain;
mod extras;
pub mod float;
pub mod framing;
mod global;
mod lexer;
pub mod operand;
mod prefix;
mod print;
pub mod recent;
pub mod schedule;
mod skeleton;
mod source;
mod statement;
pub mod tables;
mod template;
pub mod token;

pub use decode::Decoded;
pub use extras::Extras;
pub use statement::Parsed;
