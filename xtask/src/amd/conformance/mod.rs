//! Agreement with LLVM on its own test cases, and on real code objects.

mod cases;
mod objects;

use anyhow::Result;

use crate::conformance::Options;

pub fn cases(options: &Options) -> Result<()> {
    cases::run(options.quick)
}

pub fn objects(options: &Options) -> Result<()> {
    objects::compiled(options.quick)?;
    objects::libraries(options.quick)
}
