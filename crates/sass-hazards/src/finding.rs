//! What the checker reports.

use gpuasm_sass::Control;

/// The kind of a [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rule {
    /// A result of variable latency is read or overwritten with no wait.
    MissingWait,
    /// An operand is overwritten while it may still be read.
    OperandOverwritten,
    /// Stalls are too short for a fixed latency.
    ShortStall,
    /// The reuse cache would give an old value.
    WrongReuse,
    /// A register is past the declared count.
    RegisterCount,
    /// A register is past the budget that `USETMAXREG` set.
    RegisterBudget,
    /// A register is touched while a warpgroup matrix instruction uses it.
    MatrixInFlight,
    /// A warpgroup matrix instruction lacks its `WARPGROUP.ARRIVE`.
    MissingArrive,
    /// A `DEPBAR` waits for a scoreboard that nothing signals.
    IdleDepbar,
    /// Execution can leave the code.
    RunsOffEnd,
    /// Advice: too many operands are in one register bank.
    BankConflict,
}

impl Rule {
    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::MissingWait => "missing-wait",
            Self::OperandOverwritten => "operand-overwritten",
            Self::ShortStall => "short-stall",
            Self::WrongReuse => "wrong-reuse",
            Self::RegisterCount => "register-count",
            Self::RegisterBudget => "register-budget",
            Self::MatrixInFlight => "matrix-in-flight",
            Self::MissingArrive => "missing-arrive",
            Self::IdleDepbar => "idle-depbar",
            Self::RunsOffEnd => "runs-off-end",
            Self::BankConflict => "bank-conflict",
        }
    }
}

/// A hazard or a mistake.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Its kind.
    pub rule: Rule,
    /// The position of the instruction that goes wrong.
    pub at: usize,
    /// What is wrong.
    pub message: String,
    /// The other instruction that takes part, and how.
    pub cause: Option<(usize, String)>,
    /// The change that mends it.
    pub help: String,
    /// The same change as new control codes, where those are enough.
    pub mend: Vec<(usize, Control)>,
}

impl Finding {
    pub(crate) fn new(
        rule: Rule,
        at: usize,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Self {
        Self {
            rule,
            at,
            message: message.into(),
            cause: None,
            help: help.into(),
            mend: Vec::new(),
        }
    }

    pub(crate) fn caused_by(self, at: usize, how: impl Into<String>) -> Self {
        Self {
            cause: Some((at, how.into())),
            ..self
        }
    }
}
