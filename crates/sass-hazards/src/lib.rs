//! NVIDIA SASS kernels: hazards, computed control codes and named registers.
//!
//! ```
//! use gpuasm_sass::Target;
//! use gpuasm_sass_hazards::{Kernel, Rule};
//!
//! let target: Target = "sm_90".parse()?;
//! let lines = ["[B------:R-:W0:-:S02] LDS R0, [R2]", "[B------:R-:W-:Y:S05] STS [R3], R0", "EXIT"];
//! let code = lines.map(|line| target.parse(line, 0, &mut ()).unwrap().instruction);
//! let mut kernel = Kernel::new(target, code);
//! assert_eq!(kernel.check()[0].rule, Rule::MissingWait);
//!
//! kernel.schedule(&[true; 3]);
//! assert_eq!(kernel.check(), []);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod allocate;
mod check;
mod distances;
mod finding;
mod flight;
mod independent;
mod kernel;
mod machine;
pub mod model;
mod named;
pub mod observe;
mod registers;
mod schedule;
mod summary;

pub use allocate::AllocationError;
pub use finding::{Finding, Rule};
pub use independent::are_independent;
pub use kernel::Kernel;
pub use named::{Binding, NamedRegister, Place, StandIns};
pub use schedule::Padding;
