//! NVIDIA SASS kernels: hazards, computed control codes and named registers.

mod named;

pub use named::{Binding, NamedRegister, Place, StandIns};
