//! The counters, and the instructions that wait for them.

use gpuasm_amdgpu::{Instruction, Target};

use crate::vocabulary::COUNTERS;
pub use crate::vocabulary::Counter;

impl Counter {
    pub fn name(self, target: Target) -> &'static str {
        COUNTERS[self as usize].1[if target.generation() < 12 { 1 } else { 2 }]
    }

    /// The most that it holds. To wait for that is not to wait.
    pub fn most(self, target: Target) -> u8 {
        match (self, target.generation()) {
            (Self::Export | Self::Bvh, _) => 7,
            (Self::Load, ..9) | (Self::Ds, ..10) => 15,
            (Self::Km, _) => 31,
            _ => 63,
        }
    }
}

/// For each counter, the count that is waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Waits([u8; COUNTERS.len()]);

impl Waits {
    pub const NONE: Self = Self([u8::MAX; COUNTERS.len()]);

    /// What `instruction` waits for.
    pub fn of(instruction: &Instruction) -> Self {
        let mut waits = Self::NONE;
        let mut add = |name: &str, count: u32| {
            if let Some(counter) = Counter::named(name) {
                waits.add(
                    counter,
                    count.min(counter.most(instruction.target()).into()) as u8,
                );
            }
        };
        let (mnemonic, count) = (instruction.mnemonic(), instruction.immediate().unwrap_or(0));
        match mnemonic {
            "s_wait_idle" => return Self([0; COUNTERS.len()]),
            "s_wait_alu" | "s_waitcnt_depctr" | "s_wait_event" => {}
            // On gfx12 the old instruction waits for everything, whatever its operand.
            "s_waitcnt" if instruction.target().generation() >= 12 => {
                return Self([0; COUNTERS.len()]);
            }
            "s_waitcnt" => instruction
                .counts()
                .for_each(|(name, count)| add(name, count)),
            "s_wait_loadcnt_dscnt" | "s_wait_storecnt_dscnt" => {
                add(
                    &mnemonic["s_wait_".len()..mnemonic.len() - "_dscnt".len()],
                    count >> 8 & 63,
                );
                add("dscnt", count & 63);
            }
            _ => {
                // A register other than `null` adds a count that is not known here.
                let is_known = || {
                    instruction
                        .accesses()
                        .all(|access| access.registers.index & !1 == 124)
                };
                let old = mnemonic.strip_prefix("s_waitcnt_").filter(|_| is_known());
                if let Some(name) = old.or(mnemonic.strip_prefix("s_wait_")) {
                    add(name, count);
                } else if let Some(count) = instruction.modifier("wait_exp") {
                    add("expcnt", count);
                }
            }
        }
        waits
    }

    #[inline]
    pub fn get(&self, counter: Counter) -> Option<u8> {
        Some(self.0[counter as usize]).filter(|&count| count != u8::MAX)
    }

    /// Waits for `count` too.
    #[inline]
    pub fn add(&mut self, counter: Counter, count: u8) {
        self.0[counter as usize] = self.0[counter as usize].min(count);
    }

    /// The fewest instructions that wait for this.
    pub fn statements(mut self, target: Target) -> Vec<String> {
        let mut statements = Vec::new();
        let mut take = |counter: Counter| {
            Some(std::mem::replace(&mut self.0[counter as usize], u8::MAX))
                .filter(|&count| count != u8::MAX)
        };
        if target.generation() < 12 {
            let parts = [Counter::Load, Counter::Export, Counter::Ds].into_iter();
            let parts: String = parts
                .filter_map(|counter| {
                    Some(format!(" {}({})", counter.name(target), take(counter)?))
                })
                .collect();
            statements.extend((!parts.is_empty()).then(|| format!("s_waitcnt{parts}")));
            statements
                .extend(take(Counter::Store).map(|count| format!("s_waitcnt_vscnt null, {count}")));
            return statements;
        }
        if let Some(ds) = take(Counter::Ds) {
            let mut partners = [Counter::Load, Counter::Store].into_iter();
            statements.push(
                match partners.find_map(|counter| Some((counter, take(counter)?))) {
                    Some((counter, count)) => {
                        format!(
                            "s_wait_{}_dscnt {:#x}",
                            counter.name(target),
                            u16::from_be_bytes([count, ds])
                        )
                    }
                    None => format!("s_wait_dscnt {ds}"),
                },
            );
        }
        let others = COUNTERS.iter().filter_map(|&(counter, _)| {
            Some(format!(
                "s_wait_{} {}",
                counter.name(target),
                take(counter)?
            ))
        });
        statements.extend(others);
        statements
    }
}
