//! What the checker reports.

/// The kind of a [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rule {
    /// What a memory instruction writes is read or overwritten before the wait that covers it.
    MissingWait,
    /// An operand is overwritten while it may still be read.
    OperandOverwritten,
    /// Too few instructions lie between two that the hardware does not keep apart.
    WaitStates,
    /// Two instructions need one of a certain kind between them, such as `s_wait_alu`.
    MissingSeparator,
    /// An `s_delay_alu` names a dependency that is not there.
    StaleDelay,
    /// An `s_clause` spans what cannot be in one clause.
    StaleClause,
    /// A register is past the declared count.
    RegisterCount,
    /// A kernel's descriptor and its metadata disagree.
    Metadata,
    /// Execution can leave the code.
    RunsOffEnd,
    /// Advice: a write to LDS may be unfinished at a barrier.
    UnfinishedAtBarrier,
}

impl Rule {
    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::MissingWait => "missing-wait",
            Self::OperandOverwritten => "operand-overwritten",
            Self::WaitStates => "wait-states",
            Self::MissingSeparator => "missing-separator",
            Self::StaleDelay => "stale-delay",
            Self::StaleClause => "stale-clause",
            Self::RegisterCount => "register-count",
            Self::Metadata => "metadata",
            Self::RunsOffEnd => "runs-off-end",
            Self::UnfinishedAtBarrier => "unfinished-at-barrier",
        }
    }

    /// Whether correct code may break it.
    pub fn is_advice(self) -> bool {
        self == Self::UnfinishedAtBarrier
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
}

impl Finding {
    /// One that is about a single instruction.
    pub fn new(rule: Rule, at: usize, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self {
            rule,
            at,
            message: message.into(),
            cause: None,
            help: help.into(),
        }
    }

    /// One that `statements` mend, by a rule from `source`.
    pub(crate) fn mended_by(
        rule: Rule,
        at: usize,
        message: String,
        statements: &[String],
        source: &str,
    ) -> Self {
        let mut runs: Vec<_> = Vec::new();
        for run in statements.chunk_by(|first, second| first == second) {
            runs.push(match run.len() {
                1 => format!("`{}`", run[0]),
                count => format!("{count} times `{}`", run[0]),
            });
        }
        Self::new(
            rule,
            at,
            message,
            format!("put {} before it ({source})", runs.join(" and ")),
        )
    }

    pub(crate) fn caused_by(self, at: usize, how: impl Into<String>) -> Self {
        Self {
            cause: Some((at, how.into())),
            ..self
        }
    }
}
