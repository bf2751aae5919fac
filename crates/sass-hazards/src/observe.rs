//! What scheduled code shows of its GPU, for the tools that derive and test the model.

use crate::Kernel;
pub use crate::distances::Dependence;
use crate::distances::{Visitor, cycles, walk};
use crate::model::LONGEST_LATENCY;
use crate::summary::{Summary, Use};

/// The horizons for results and for operands outside the tensor cores.
const RESULT_HORIZON: u8 = 24;
const OPERAND_HORIZON: u8 = 8;

struct Observer<'s, F> {
    summary: &'s Summary,
    found: F,
}

impl<F: FnMut(&Dependence)> Visitor for Observer<'_, F> {
    fn horizon(&self, used: &Use) -> u8 {
        let class = used.port.class();
        match used.written {
            false if class.class().variable && used.file == gpuasm_sass::File::General => 0,
            true if class.class().variable => 2 * OPERAND_HORIZON,
            _ if class.class().matrix => LONGEST_LATENCY,
            true => RESULT_HORIZON,
            false => OPERAND_HORIZON,
        }
    }

    fn stall(&self, at: usize) -> u32 {
        cycles(self.summary.ops[at].control)
    }

    fn visit(&mut self, dependence: &Dependence) -> u32 {
        (self.found)(dependence);
        0
    }
}

/// Calls `found` for the accesses of fixed latency that lie near each other. Those of one later
/// instruction within a block come in a row.
pub fn dependences(kernel: &Kernel, found: impl FnMut(&Dependence)) {
    let summary = Summary::new(kernel);
    walk(
        &summary,
        &mut Observer {
            summary: &summary,
            found,
        },
    );
}
