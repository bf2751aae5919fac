//! One function's code, and what can be asked about it.

use gpuasm_amdgpu::{File, Instruction, Target};
use gpuasm_flow::{Access, Graph, live_ranges, pressure};

use crate::catalog::{Catalog, Special};
use crate::code::{Code, Purpose, View};
use crate::facts::{A0, SETTINGS, Tags, V0};
use crate::trace::{Traced, Tracer};
use crate::{Edit, Finding, Rule, counters, mend, pairs, scalars, spans};

/// How code is entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// It is a kernel.
    Kernel {
        /// Whether the waves of a work-group may run on several compute units of a CDNA processor.
        tg_split: bool,
        /// Whether it is told where LDS lies among flat addresses. From gfx9 on, every kernel is.
        knows_aperture: bool,
    },
    /// It has no descriptor. If it can return, it is taken for a function that keeps to LLVM's convention.
    Unknown,
}

/// The rules for one target, and what has been learned from the code read so far.
pub struct Checker(Catalog);

/// The code of one kernel or function. Positions count its instructions from 0.
pub struct Kernel<'k> {
    catalog: &'k mut Catalog,
    bytes: &'k [u8],
    offsets: Vec<u32>,
    code: Code,
    highest: [u16; 3],
    /// The pairs that both have a first and a second instruction here.
    possible: u128,
    /// The positions of `s_delay_alu` and `s_clause`.
    spans: Vec<usize>,
    addresses: Vec<(usize, usize)>,
    has_data: bool,
}

/// How many registers of one file the code needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    /// One more than the highest.
    pub count: u32,
    /// The first instruction that touches the highest.
    pub at: usize,
}

impl Checker {
    /// The checker for `target`, unless that is older than gfx8.
    pub fn new(target: Target) -> Option<Self> {
        (target.generation() >= 8).then(|| Self(Catalog::new(target)))
    }

    /// Decodes the code of one function, which is entered at its start. Of 4 GiB or more, the rest is left out.
    pub fn read<'k>(&'k mut self, bytes: &'k [u8], entry: Entry) -> Kernel<'k> {
        let (catalog, bytes) = (
            &mut self.0,
            &bytes[..bytes.len().min(u32::MAX as usize) & !3],
        );
        catalog.prepare(bytes.len());
        let (mut ops, mut offsets) = (
            Vec::with_capacity(bytes.len() / 5),
            Vec::with_capacity(bytes.len() / 5),
        );
        let (mut offset, mut mode, mut has_data) = (0, 0, false);
        let (mut positions, mut spans) = (Vec::new(), Vec::new());
        let (mut highest, mut firsts, mut seconds) = ([0; 3], catalog.model.pairs.led, 0);
        while offset < bytes.len() {
            let index = catalog.read(&bytes[offset..], mode);
            let op = catalog.op(index);
            let kind = catalog.kind(op);
            match kind.special {
                Special::No | Special::Nop => {}
                Special::Transfer(_) | Special::ReadsPc => positions.push(ops.len()),
                Special::Clause | Special::Delay => spans.push(ops.len()),
                Special::HighBits => mode = op.immediate as u8,
                Special::Unknown => has_data = true,
            }
            highest = std::array::from_fn(|file| op.highest[file].max(highest[file]));
            (firsts, seconds) = (firsts | kind.first, seconds | kind.second);
            ops.push(index);
            offsets.push(offset as u32);
            offset += usize::from(op.size);
        }
        let Traced {
            transfers,
            exits,
            addresses,
        } = Tracer {
            catalog,
            bytes,
            ops: &ops,
            offsets: &offsets,
        }
        .trace(&positions);
        let graph = Graph::new(ops.len(), &transfers);
        Kernel {
            catalog,
            bytes,
            offsets,
            code: Code {
                entry,
                ops,
                transfers,
                exits,
                graph,
            },
            highest,
            possible: firsts & seconds,
            spans,
            addresses,
            has_data,
        }
    }
}

impl Kernel<'_> {
    fn view(&self) -> View<'_> {
        View {
            catalog: self.catalog,
            code: &self.code,
        }
    }

    /// Its control flow. A computed jump has edges where its address comes from `s_getpc_b64` and constants.
    pub fn graph(&self) -> &Graph {
        &self.code.graph
    }

    /// Where each instruction starts, in bytes.
    pub fn offsets(&self) -> &[u32] {
        &self.offsets
    }

    /// The instruction at `at`, unless the word there is none.
    pub fn instruction(&self, at: usize) -> Option<Instruction> {
        self.catalog
            .target
            .decode(&self.bytes[self.offsets[at] as usize..])
    }

    /// Its text, as a listing has it.
    pub fn statement(&self, at: usize) -> String {
        let word = self.bytes[self.offsets[at] as usize..]
            .first_chunk()
            .copied();
        self.instruction(at).map_or_else(
            || {
                format!(
                    ".inst {:#010x}",
                    u32::from_le_bytes(word.unwrap_or_default())
                )
            },
            |instruction| instruction.to_string(),
        )
    }

    /// The wait states of the instruction at `at` if it is an `s_nop`, or else 0.
    pub fn idle_states(&self, at: usize) -> u32 {
        let kind = self.view().kind(at);
        if kind.special == Special::Nop {
            kind.steps[0].into()
        } else {
            0
        }
    }

    /// The positions of the instructions that lead elsewhere in this code or make an address in it,
    /// each with that place.
    pub fn jumps(&self) -> impl Iterator<Item = (usize, usize)> {
        let jumps = self.code.transfers.iter().flat_map(|transfer| {
            transfer
                .targets()
                .iter()
                .map(|&target| (transfer.at, target))
        });
        jumps.chain(self.addresses.iter().copied())
    }

    /// Among words that are no instructions, what no path reaches is likely to be data as well.
    fn is_code(&self, at: usize) -> bool {
        !self.has_data || self.code.graph.reaches(at)
    }

    /// The numbered registers of `file` that it needs, if they are more than `allowed`.
    pub fn usage_past(&self, file: File, allowed: u32) -> Option<Usage> {
        let file = match file {
            File::Vector => 0,
            File::Accumulation => 1,
            File::Scalar => 2,
        };
        if u32::from(self.highest[file]) <= allowed {
            return None;
        }
        let all = (0..self.offsets.len()).rev().map(|at| Usage {
            count: self.view().op(at).highest[file].into(),
            at,
        });
        all.filter(|usage| usage.count > allowed && self.is_code(usage.at))
            .max_by_key(|usage| usage.count)
    }

    /// Whether it touches the scalar register with the source code `code`.
    pub fn touches_scalar(&self, code: u16) -> bool {
        let mut uses = (0..self.offsets.len()).flat_map(|at| self.view().uses(at));
        uses.any(|used| (used.first..used.end).contains(&code))
    }

    /// Whether it has an instruction with this mnemonic, without a suffix.
    pub fn has(&self, mnemonic: &str) -> bool {
        (0..self.offsets.len()).any(|at| self.view().kind(at).mnemonic == mnemonic)
    }

    /// For each instruction, the vector and accumulation registers that are live at it.
    pub fn pressure(&self) -> Vec<usize> {
        let mut accesses = vec![Vec::new(); usize::from(SETTINGS - V0)];
        for at in 0..self.offsets.len() {
            let reads = Tags(Tags::READ.0 | Tags::KEPT.0);
            for (role, access) in [
                (reads, Access::read(at)),
                (Tags::WRITTEN, Access::write(at)),
            ] {
                let uses = self.view().uses(at).iter();
                for used in uses.filter(|used| used.tags.has(role) && used.tags.has(Tags::VECTOR)) {
                    let end = used.end.min(if used.first < A0 { A0 } else { SETTINGS });
                    (used.first..end)
                        .for_each(|register| accesses[usize::from(register - V0)].push(access));
                }
            }
        }
        accesses.retain(|accesses| !accesses.is_empty());
        pressure(
            self.offsets.len(),
            &live_ranges(&self.code.graph, &accesses),
        )
    }

    /// Its hazards, in the order of the code. Each is reported as if those before it were mended.
    pub fn check(&self) -> Vec<Finding> {
        let view = self.view();
        let mut findings = Vec::new();
        findings.extend(
            counters::find(view, Purpose::Check)
                .iter()
                .map(|gap| gap.finding(view)),
        );
        let reported = self.possible & !self.catalog.model.pairs.doubted;
        findings.extend(
            pairs::find(view, reported)
                .iter()
                .map(|gap| gap.finding(view)),
        );
        findings.extend(
            scalars::find(view, Purpose::Check)
                .iter()
                .map(|gap| gap.finding(view)),
        );
        findings.extend(self.spans.iter().filter_map(|&at| spans::finding(view, at)));
        findings.extend(self.runs_off_end());
        findings.retain(|finding| self.is_code(finding.at));
        findings.sort_by_key(|finding| finding.at);
        findings
    }

    /// A compiler leaves a path open that cannot be taken, so only a kernel with no end at all is reported.
    fn runs_off_end(&self) -> Option<Finding> {
        let Code {
            entry,
            transfers,
            exits,
            ..
        } = &self.code;
        let is_closed = transfers.iter().any(|transfer| !transfer.conditional) || !exits.is_empty();
        if *entry == Entry::Unknown || is_closed || self.has("s_trap") {
            return None;
        }
        let last =
            (0..self.offsets.len()).rfind(|&at| self.view().kind(at).special != Special::Nop)?;
        Some(Finding::new(
            Rule::RunsOffEnd,
            last,
            "the kernel goes on past its end",
            "end it with `s_endpgm`",
        ))
    }

    /// The edits that add the missing waits and wait states and renew the stale spans, in the order
    /// of the code. No wait is removed or weakened.
    pub fn mend(self) -> Vec<Edit> {
        let mut edits = mend::mend(self.catalog, &self.code, &self.offsets);
        edits.retain(|edit| self.is_code(edit.at));
        edits
    }
}
