//! NVIDIA SASS instructions: decode, encode, parse and print.
//!
//! This crate works on one instruction at a time, and knows no files, labels or directives.
//!
//! ```
//! use gpuasm_sass::Target;
//!
//! let target: Target = "sm_90a".parse()?;
//! let load = target.parse("[B------:R-:W2:-:S01] LDG.E R2, desc[UR4][R2.64] ;", 0, &mut ())?.instruction;
//! assert_eq!(load.word(), 0x000ea200_0c1e1900_00000004_02027981);
//! assert_eq!(target.decode(load.word()).unwrap().to_string(), "LDG.E R2, desc[UR4][R2.64] ;");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod build;
mod instruction;
mod many;
pub mod syntax;
mod target;

pub use gpuasm_sass_engine::control::Control;
pub use gpuasm_sass_engine::framing::Framing;
pub use gpuasm_sass_engine::operand::{
    File, Guard, Named, Names, Number, NumberKind, OperandId, ParseError, Register, RegisterUse,
};
pub use gpuasm_sass_engine::schedule::Schedule;
pub use instruction::Instruction;
pub use many::{Parser, Printer};
pub use target::{Statement, Target, UnknownTarget};
