//! RDNA 4's rule for scalar registers: once a vector instruction has read one of a pair, each later
//! value of that pair needs an `s_wait_alu` before it is read.
//!
//! The rule is in the manual's "Data Dependency Resolution". What else ends the hazard is from
//! LLVM 22, AMDGPUWaitSGPRHazards.cpp.

use gpuasm_amdgpu::chips::GFX125;
use gpuasm_amdgpu::effects::VCC;
use gpuasm_flow::{ByBlock, Edge, EdgeKind, Forward, solve};

use crate::code::{Exit, Purpose, View};
use crate::facts::{Facts, Tags, Use};
use crate::model::class;
use crate::{Finding, Rule};

const SOURCE: &str = "AMD's RDNA 4 manual, \"Data Dependency Resolution\"";
const VCC_BITS: u128 = 3 << VCC;
/// `null`, `m0` and `exec` are free of the hazard.
const FIRST_FREE: u16 = 124;
/// So many `ds_nop` in a row, for each 32 lanes, make the hardware forget what was read.
const FORGETTING: u32 = 4;

/// Sets of scalar registers.
#[derive(Clone, Copy, Default, PartialEq)]
struct State {
    read_by_valu: u128,
    from_salu: u128,
    from_valu: u128,
}

impl State {
    /// The registers that `s_wait_alu` waits for with each of its counters.
    fn counted(&self) -> [(u128, Facts, &'static str); 3] {
        [
            (self.from_salu, Facts::SA_SDST, "sa_sdst"),
            (self.from_valu & !VCC_BITS, Facts::VA_SDST, "va_sdst"),
            (self.from_valu & VCC_BITS, Facts::VA_VCC, "va_vcc"),
        ]
    }

    #[inline]
    fn wait(&mut self, counters: Facts) {
        let cleared = |counter, registers: u128| if counters.has(counter) { registers } else { 0 };
        self.from_salu &= !cleared(Facts::SA_SDST, u128::MAX);
        self.from_valu &= !(cleared(Facts::VA_SDST, !VCC_BITS) | cleared(Facts::VA_VCC, VCC_BITS));
    }
}

/// A missing `s_wait_alu`.
pub struct Gap {
    pub at: usize,
    before: State,
    /// The registers that are read too soon.
    registers: u128,
}

impl Gap {
    pub fn statement(&self) -> String {
        let needed = self
            .before
            .counted()
            .into_iter()
            .filter(|counted| counted.0 & self.registers != 0);
        needed.fold("s_wait_alu".to_owned(), |text, (.., name)| {
            format!("{text} depctr_{name}(0)")
        })
    }

    pub fn finding(&self, view: View) -> Finding {
        let first = self.registers.trailing_zeros() as u16;
        let register = Use {
            first,
            end: first + 1,
            tags: Tags::default(),
        };
        let message = format!(
            "`{}` is read with no `s_wait_alu` after its write, though a vector instruction has read its pair before",
            register.name(view.catalog.target)
        );
        let finding = Finding::mended_by(
            Rule::MissingSeparator,
            self.at,
            message,
            &[self.statement()],
            SOURCE,
        );
        let writes = |&at: &usize| {
            view.uses(at)
                .iter()
                .any(|used| used.tags.has(Tags::WRITTEN) && used.overlaps(register))
        };
        let block = view.code.graph.range(view.code.graph.block_at(self.at));
        match (block.start..self.at).rev().take(256).find(writes) {
            Some(cause) => finding.caused_by(cause, "this writes it"),
            None => finding,
        }
    }
}

/// The scalar registers that operands read, and those that they write.
pub fn scalar_sets(uses: &[Use]) -> [u128; 2] {
    let mut sets = [0; 2];
    for used in uses.iter().filter(|used| used.end <= FIRST_FREE) {
        let registers = (1 << used.end) - (1 << used.first);
        sets[0] |= if used.tags.has(Tags(Tags::READ.0 | Tags::KEPT.0)) {
            registers
        } else {
            0
        };
        sets[1] |= if used.tags.has(Tags::WRITTEN) {
            registers
        } else {
            0
        };
    }
    sets
}

struct Analysis<'a> {
    view: View<'a>,
    purpose: Purpose,
    gaps: ByBlock<Gap>,
}

/// The missing waits, in the order of the code.
pub fn find(view: View, purpose: Purpose) -> Vec<Gap> {
    let target = view.catalog.target;
    if target.generation() != 12 || target.chip().has(GFX125) {
        return Vec::new();
    }
    let is_called = purpose == Purpose::Mend && view.is_function();
    let entry = State {
        read_by_valu: if is_called { u128::MAX } else { 0 },
        ..State::default()
    };
    let mut analysis = Analysis {
        view,
        purpose,
        gaps: ByBlock::new(&view.code.graph),
    };
    solve(&view.code.graph, &mut analysis, entry);
    analysis.gaps.into_list()
}

impl Forward for Analysis<'_> {
    type State = State;

    fn run(&mut self, block: usize, state: &mut State) {
        const EVEN: u128 = u128::MAX / 3;
        let (View { catalog, code }, gaps) = (self.view, self.gaps.visit(block));
        let mut idle = 0;
        for at in code.graph.range(block) {
            let op = self.view.op(at);
            let kind = catalog.kind(op);
            if kind.classes & (class::VALU | class::SALU) == 0 {
                idle = if kind.mnemonic == "ds_nop" {
                    idle + 1
                } else {
                    0
                };
                if idle >= FORGETTING * catalog.target.wave_size() / 32 {
                    state.read_by_valu = 0;
                }
                if kind.classes & class::COMMITS_SCALARS != 0 {
                    (state.from_salu, state.from_valu) = (0, 0);
                }
                continue;
            }
            idle = 0;
            state.wait(kind.facts);
            if op.footprint as u64 == 0 {
                continue;
            }
            let (is_valu, [read, written]) = (
                kind.classes & class::VALU != 0,
                scalar_sets(catalog.uses(op)),
            );
            let exit = code.exit(at, kind);
            let exit = exit.filter(|_| self.purpose == Purpose::Mend);
            if !is_valu {
                // A scalar instruction waits for the vector ones by itself.
                state.from_valu &= if read & VCC_BITS != 0 {
                    !VCC_BITS
                } else {
                    u128::MAX
                };
                state.from_valu &= if read & !VCC_BITS != 0 {
                    VCC_BITS
                } else {
                    u128::MAX
                };
            }
            let registers =
                (state.from_salu | state.from_valu) & if exit.is_some() { u128::MAX } else { read };
            if registers != 0 {
                gaps.push(Gap {
                    at,
                    before: *state,
                    registers,
                });
                for (counted, counter, _) in state.counted() {
                    if counted & registers != 0 {
                        state.wait(counter);
                    }
                }
            }
            if is_valu {
                state.read_by_valu |= ((read | read >> 1) & EVEN) * 3;
            } else if exit == Some(Exit::Call) {
                state.read_by_valu = u128::MAX;
            }
            let written = written & state.read_by_valu;
            if written & VCC_BITS != 0 {
                (state.from_salu, state.from_valu) =
                    (state.from_salu & !VCC_BITS, state.from_valu & !VCC_BITS);
            }
            *(if is_valu {
                &mut state.from_valu
            } else {
                &mut state.from_salu
            }) |= written;
        }
    }

    fn join(&mut self, edge: &Edge, from: &State, into: &mut State) -> bool {
        let before = *into;
        if edge.kind != EdgeKind::Resume {
            into.read_by_valu |= from.read_by_valu;
            into.from_salu |= from.from_salu;
            into.from_valu |= from.from_valu;
        }
        before != *into
    }
}
