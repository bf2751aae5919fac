//! Whether two neighbours can change places.

use gpuasm_sass::Instruction;

use crate::Kernel;
use crate::model::ClassId;
use crate::summary::{Action, Summary};

/// Whether running `second` before `first` is known to compute the same, given new control codes.
///
/// That is so if one of them is plain arithmetic, the other neither steers, orders nor waits for
/// anything, and neither writes a register that the other touches.
pub fn are_independent(first: Instruction, second: Instruction) -> bool {
    let summary = Summary::new(&Kernel::new(first.target(), [first, second]));
    let is_movable = |(at, instruction): (usize, Instruction)| {
        let (op, class) = (&summary.ops[at], summary.ops[at].class.class());
        let tells_its_address = instruction.mnemonic().ends_with("LEPC");
        op.action == Action::None
            && op.class != ClassId::UNKNOWN
            && !(class.switches || class.drains || tells_its_address)
            && class.orders.is_none()
    };
    // The classes with a reuse cache are the ones that only compute.
    let is_arithmetic = summary.ops.iter().any(|op| op.class.class().reuse);
    let conflict = summary.uses(0).iter().any(|one| {
        let mut others = summary.uses(1).iter();
        others.any(|other| (one.written || other.written) && one.overlaps(other))
    });
    [first, second].into_iter().enumerate().all(is_movable) && is_arithmetic && !conflict
}
