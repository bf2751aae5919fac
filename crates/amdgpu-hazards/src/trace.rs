//! Where each branch, call and computed jump leads.

use gpuasm_amdgpu::{Flow, Instruction};
use gpuasm_flow::{Transfer, TransferKind};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::catalog::{Catalog, Special};
use crate::code::Exit;
use crate::facts::{Tags, Use};

/// How many instructions may lie between the steps from `s_getpc_b64` to a jump.
const REACH: usize = 64;
/// A jump with more possible targets than this is not followed.
const MOST_TARGETS: usize = 64;

/// Decoded code whose graph is not known yet.
pub struct Tracer<'t> {
    pub catalog: &'t Catalog,
    pub bytes: &'t [u8],
    pub ops: &'t [u32],
    pub offsets: &'t [u32],
}

/// How control can pass through the code.
pub struct Traced {
    pub transfers: Vec<Transfer>,
    pub exits: FxHashMap<usize, Exit>,
    /// Each instruction that completes an address in this code, and that address.
    pub addresses: Vec<(usize, usize)>,
}

/// A code address that has been put into a pair of registers.
struct Address {
    /// The instruction that completes its low half.
    at: usize,
    register: u16,
    /// `None` is outside this code.
    target: Option<usize>,
}

impl Tracer<'_> {
    fn instruction(&self, at: usize) -> Option<Instruction> {
        self.catalog
            .target
            .decode(&self.bytes[self.offsets[at] as usize..])
    }

    fn uses(&self, at: usize) -> &[Use] {
        self.catalog.uses(self.catalog.op(self.ops[at]))
    }

    /// The first named register that the instruction has with `role`.
    fn register(&self, at: usize, role: Tags) -> Option<u16> {
        let mut uses = self.uses(at).iter();
        Some(
            uses.find(|used| used.tags.has(role) && used.tags.has(Tags::NAMED))?
                .first,
        )
    }

    fn touches(&self, at: usize, register: u16, role: Tags) -> bool {
        let mut uses = self.uses(at).iter();
        uses.any(|used| used.tags.has(role) && (used.first..used.end).contains(&register))
    }

    /// The instruction that starts `distance` bytes after the one at `at`.
    fn position(&self, at: usize, distance: i64) -> Option<usize> {
        let offset = u32::try_from(i64::from(self.offsets[at]).checked_add(distance)?).ok()?;
        // Instructions have four bytes or more, so the target is no farther than this.
        let reach = (distance.unsigned_abs() / 4) as usize;
        let start = if distance < 0 {
            at.saturating_sub(reach)
        } else {
            at
        };
        let near = &self.offsets[start..self.offsets.len().min(start + reach + 1)];
        Some(start + near.binary_search(&offset).ok()?)
    }

    /// The sum of the constants of a scalar addition.
    fn constant(&self, at: usize) -> Option<i64> {
        let instruction = self.instruction(at)?;
        let inline = instruction.bytes()[..2]
            .iter()
            .filter_map(|&code| match code {
                128..=192 => Some(i64::from(code) - 128),
                193..=208 => Some(192 - i64::from(code)),
                _ => None,
            });
        // A linker has yet to fill in a literal of zero.
        let literal = instruction.literal().filter(|&literal| literal != 0);
        inline
            .chain(literal.map(|literal| (literal as i32).into()))
            .reduce(|sum, term| sum + term)
    }

    /// The address that is made from the `s_getpc_b64` at `start`.
    fn address(&self, start: usize) -> Option<Address> {
        let counter = self.register(start, Tags::WRITTEN)?;
        // Tensile first puts the distance into another register, and subtracts its absolute value if it is negative.
        let mut staged = None;
        for at in (start + 1..self.ops.len()).take(REACH) {
            let reads = |register| self.touches(at, register, Tags::READ);
            let sign = match self.catalog.kind(self.catalog.op(self.ops[at])).mnemonic {
                "s_add_u32" | "s_add_i32" | "s_add_co_u32" | "s_add_co_i32" | "s_add_nc_u64" => 1,
                "s_sub_u32" | "s_sub_i32" | "s_sub_co_u32" | "s_sub_co_i32" => -1,
                _ if self.touches(at, counter, Tags::WRITTEN) => return None,
                _ => continue,
            };
            let register = self.register(at, Tags::WRITTEN)?;
            if !reads(counter) {
                let is_constant = self.register(at, Tags::READ).is_none() && sign == 1;
                staged = self
                    .constant(at)
                    .filter(|_| is_constant)
                    .map(|distance| (register, distance))
                    .or(staged);
                continue;
            }
            let distance = match staged.filter(|&(register, _)| reads(register)) {
                Some((_, distance)) => Some(distance),
                None => self.constant(at).map(|distance| sign * distance),
            };
            let target = distance.and_then(|distance| self.position(start, distance + 4));
            return Some(Address {
                at,
                register,
                target,
            });
        }
        None
    }

    /// The index of the address that `register` has got just before `at`.
    fn recent(&self, addresses: &[Address], at: usize, register: u16) -> Option<usize> {
        let earlier = addresses[..addresses.partition_point(|address| address.at < at)].iter();
        let mut near = earlier
            .enumerate()
            .rev()
            .take_while(|(_, address)| at - address.at <= REACH);
        let (index, address) = near.find(|(_, address)| address.register == register)?;
        let replaces = |at| {
            self.touches(at, register, Tags::WRITTEN) && !self.touches(at, register, Tags::READ)
        };
        (!(address.at + 1..at).any(replaces)).then_some(index)
    }

    /// Follows the code, given the positions of the instructions that are [`Special::Transfer`] or [`Special::ReadsPc`].
    pub fn trace(&self, positions: &[usize]) -> Traced {
        let (mut addresses, mut flows) = (Vec::new(), Vec::with_capacity(positions.len()));
        for &at in positions {
            let op = self.catalog.op(self.ops[at]);
            match self.catalog.kind(op).special {
                Special::Transfer(flow) => {
                    flows.push((at, flow, 4 + 4 * i64::from(op.immediate as i16)))
                }
                _ => addresses.extend(self.address(at)),
            }
        }
        addresses.sort_by_key(|address| address.at);

        // First the computed transfers whose address is made right before them.
        let (mut direct, mut is_taken) = (FxHashMap::default(), vec![false; addresses.len()]);
        for &(at, flow, _) in &flows {
            let (Flow::Indirect { .. } | Flow::Call { distance: None }) = flow else {
                continue;
            };
            if self.catalog.kind(self.catalog.op(self.ops[at])).mnemonic == "s_add_pc_i64" {
                let size = i64::from(self.catalog.op(self.ops[at]).size);
                let distance = self
                    .instruction(at)
                    .and_then(|instruction| instruction.literal());
                direct.insert(
                    at,
                    distance
                        .and_then(|distance| self.position(at, size + i64::from(distance as i32))),
                );
            } else if let Some(index) = self
                .register(at, Tags::READ)
                .and_then(|register| self.recent(&addresses, at, register))
            {
                is_taken[index] = true;
                direct.insert(at, addresses[index].target);
            }
        }
        let mut stored = FxHashMap::<u16, Vec<usize>>::default();
        for (address, _) in addresses
            .iter()
            .zip(is_taken)
            .filter(|(_, is_taken)| !is_taken)
        {
            stored
                .entry(address.register)
                .or_default()
                .extend(address.target);
        }
        let targets = |at: usize| match direct.get(&at) {
            Some(target) => target.as_slice(),
            None => self
                .register(at, Tags::READ)
                .and_then(|register| stored.get(&register))
                .map_or(&[][..], Vec::as_slice),
        };
        // A call of the entry is one of a function, which keeps to the convention.
        let callee = |at: usize, flow: Flow, distance: i64| match (flow, targets(at)) {
            (Flow::Call { distance: Some(_) }, _) => {
                self.position(at, distance).filter(|&to| to != 0)
            }
            (Flow::Call { .. }, &[to]) if to != 0 => Some(to),
            _ => None,
        };
        let calls = flows.iter().filter(|&&(at, flow, distance)| {
            matches!(flow, Flow::Call { .. }) && callee(at, flow, distance).is_some()
        });
        let links: FxHashSet<_> = calls
            .filter_map(|&(at, ..)| self.register(at, Tags::WRITTEN))
            .collect();

        let (mut transfers, mut exits) = (Vec::with_capacity(flows.len()), FxHashMap::default());
        for &(at, flow, distance) in &flows {
            let mut leave = |exit| {
                exits.insert(at, exit);
                TransferKind::Stop
            };
            let (kind, conditional) = match flow {
                Flow::Jump { conditional, .. } => {
                    let target = self.position(at, distance);
                    (
                        target
                            .map_or_else(|| leave(Exit::Branch), |to| TransferKind::Jump(vec![to])),
                        conditional,
                    )
                }
                Flow::Call { .. } => match callee(at, flow, distance) {
                    Some(to) => (TransferKind::Call(to), false),
                    None => {
                        leave(if targets(at).len() > 1 {
                            Exit::LocalCall
                        } else {
                            Exit::Call
                        });
                        continue;
                    }
                },
                Flow::Indirect { conditional } => {
                    let is_linked = || {
                        self.register(at, Tags::READ)
                            .is_some_and(|register| links.contains(&register))
                    };
                    let kind = match targets(at) {
                        _ if !direct.contains_key(&at) && is_linked() => TransferKind::Return,
                        targets if (1..=MOST_TARGETS).contains(&targets.len()) => {
                            TransferKind::Jump(targets.to_vec())
                        }
                        _ => leave(Exit::Computed),
                    };
                    (kind, conditional)
                }
                Flow::Stop | Flow::Next => (TransferKind::Stop, false),
            };
            transfers.push(Transfer {
                at,
                kind,
                conditional,
            });
        }
        let addresses = addresses
            .iter()
            .filter_map(|address| Some((address.at, address.target?)));
        Traced {
            transfers,
            exits,
            addresses: addresses.collect(),
        }
    }
}
