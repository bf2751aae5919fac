//! AMD GCN, CDNA and RDNA instructions, one at a time: decode, print, parse and encode.
//!
//! Each form of each instruction is described once, in `descriptions/`. The build compiles those
//! files to tables, which everything here interprets.
//!
//! ```
//! use gpuasm_amdgpu::Target;
//!
//! let target: Target = "gfx942".parse().unwrap();
//! let encoded = target.assemble("v_add_f32 v0, 1.0, v1").unwrap();
//! assert_eq!(encoded.bytes(), [0xf2, 0x02, 0x00, 0x02]);
//! assert_eq!(target.decode(encoded.bytes()).unwrap().to_string(), "v_add_f32_e32 v0, 1.0, v1");
//! ```

mod constants;
mod decode;

pub mod effects;
mod image;
mod modifiers;
mod named;
mod parse;
mod print;
mod registers;
mod source;
mod stencil;
mod symbolic;
pub mod syntax;
mod tables;
mod target;
pub mod words;

pub use decode::{Instruction, RegisterUse};

pub use effects::{Access, Flow};
pub use gpuasm_amdgpu_description::Role;
pub use gpuasm_amdgpu_description::chips;
pub use named::{Demands, Mention, NamedRegister, Names, Tuple, is_plain_name};
pub use parse::{Encoded, Reference};
pub use print::{write_decimal, write_digits, write_hex};
pub use registers::File;
pub use source::Printer;
pub use stencil::{Course, Found, StencilId, Stencils};
pub use target::{Target, TargetError};
