//! Missing waits and wait states in code for AMD's gfx8 to gfx12: finding them, and adding them.
//!
//! The rules are the text files in `rules/`, each with its source.
//!
//! ```
//! use gpuasm_amdgpu::Target;
//! use gpuasm_amdgpu_hazards::{Checker, Entry, Rule};
//!
//! let target: Target = "gfx942".parse().unwrap();
//! let lines = ["global_load_dword v1, v0, s[0:1]", "v_add_f32 v1, v1, v1", "s_endpgm"];
//! let code = lines.map(|line| target.assemble(line).unwrap().bytes().to_vec()).concat();
//!
//! let mut checker = Checker::new(target).unwrap();
//! let kernel = checker.read(&code, Entry::Unknown);
//! assert_eq!(kernel.check()[0].rule, Rule::MissingWait);
//! let edits = kernel.mend();
//! assert_eq!((edits[0].offset, edits[0].inserted[0].to_string()), (8, "s_waitcnt vmcnt(0)".into()));
//! ```

mod catalog;
mod code;
mod counters;
mod facts;
mod finding;
mod forwarding;
mod kernel;
mod mend;
mod model;
mod pairs;
mod scalars;
mod spans;
mod trace;
mod vocabulary;
mod waits;

pub use finding::{Finding, Rule};
pub use kernel::{Checker, Entry, Kernel, Usage};
pub use mend::Edit;
