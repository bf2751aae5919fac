//! What differs between the generations of GPUs, latencies aside.

use gpuasm_sass::Target;

/// One generation.
pub struct Machine {
    /// Its first target.
    sm: u32,
    /// The highest register count.
    pub max_registers: u32,
    /// A thread's register count includes this many that it cannot name.
    pub hidden_registers: u32,
    /// A general register's bank is its number modulo this. 1 where banks follow no such rule.
    pub banks: usize,
    /// How many registers one bank can give an instruction at once.
    pub ports: usize,
    /// Whether it has a stack of addresses at which threads meet again, and a condition code.
    pub has_flow_stack: bool,
}

const FERMI: Machine = Machine {
    sm: 20,
    max_registers: 63,
    hidden_registers: 0,
    banks: 1,
    ports: 2,
    has_flow_stack: true,
};
const KEPLER_B: Machine = Machine {
    sm: 32,
    max_registers: 255,
    ..FERMI
};
const MAXWELL: Machine = Machine {
    sm: 50,
    banks: 4,
    ports: 1,
    ..KEPLER_B
};
const VOLTA: Machine = Machine {
    sm: 70,
    hidden_registers: 2,
    banks: 2,
    ports: 2,
    has_flow_stack: false,
    ..MAXWELL
};

impl Machine {
    pub fn of(target: Target) -> &'static Self {
        [&VOLTA, &MAXWELL, &KEPLER_B]
            .into_iter()
            .find(|machine| machine.sm <= target.sm())
            .unwrap_or(&FERMI)
    }
}
