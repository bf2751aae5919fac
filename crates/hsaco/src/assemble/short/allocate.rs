//! From the draft of a kernel to the places of its names.

use gpuasm_amdgpu::chips::UNIFIED_REGISTERS;
use gpuasm_amdgpu::{File, Mention, Role, Target, Tuple};

use gpuasm_flow::{Allocation, LiveRange, Variable};
use gpuasm_syntax::limits::MAX_ERRORS;
use gpuasm_syntax::{Diagnostic, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::body::{self, Body};
use super::entry::{self, Entry, Needs};
use super::lifetimes::Row;
use super::{Short, banks};
use crate::assemble::{Assembler, Use};
use crate::disassemble::is_code;
use crate::frame::{registers_for_group, registers_for_waves};

const FILES: [File; 3] = [File::Vector, File::Accumulation, File::Scalar];

/// What the draft of a kernel has decided.
pub struct Placement {
    /// The first register of each name.
    pub firsts: Vec<u16>,
    pub entry: Entry,
    /// How many registers it needs of each of the [`FILES`].
    pub counts: [u16; 3],
    pub warnings: Vec<Diagnostic>,
}

impl<'a> Assembler<'a> {
    /// Allocates the registers of each kernel of a draft.
    pub(in crate::assemble) fn place_registers(
        &self,
    ) -> std::result::Result<Vec<Placement>, Vec<Diagnostic>> {
        let branches = self
            .fixups
            .iter()
            .filter(|fixup| fixup.used_as == Use::Branch);
        let branches: FxHashMap<_, _> = branches.map(|fixup| (fixup.place, fixup.value)).collect();
        let (mut placements, mut errors, mut callees) = (Vec::new(), Vec::new(), None);
        for short in &self.shorts.closed {
            let branch_at = |offset| {
                let value = *branches.get(&gpuasm_syntax::Place {
                    offset,
                    ..short.start
                })?;
                Some(match self.scope(value).address(value.text) {
                    Ok((Some(section), to)) if section == short.start.section => to as u64,
                    _ => u64::MAX,
                })
            };
            let body = Body::new(
                short,
                self.sections[short.start.section as usize].bytes(),
                branch_at,
            );
            let outside = match body.has_calls {
                true => {
                    &callees.get_or_insert_with(|| self.registers_of_functions(short.target()))[..]
                }
                false => &[],
            };
            let placed = self
                .values(&short.descriptor)
                .and_then(|written| short.place(body, written, outside));
            match placed {
                Ok(placement) => placements.push(placement),
                Err(error) if errors.len() < MAX_ERRORS => errors.push(error),
                Err(_) => break,
            }
        }
        if errors.is_empty() {
            Ok(placements)
        } else {
            Err(errors)
        }
    }

    /// The registers of all code that is no kernel's, which a call may reach.
    fn registers_of_functions(&self, target: Target) -> Vec<Tuple> {
        let symbols = self.reader.symbols();
        let long = self.kernels.iter().filter_map(|kernel| {
            let start = symbols.place_of(symbols.label(kernel.name)?)?;
            let size = self.attributes[*self.attribute_indices.get(kernel.name)?]
                .1
                .size?;
            Some((start, self.scope(size).constant(size.text).ok()? as u64))
        });
        let short = self
            .shorts
            .closed
            .iter()
            .map(|short| (short.start, short.end - short.start.offset));
        let kernels: FxHashMap<_, _> = long.chain(short).collect();
        let mut tuples = FxHashSet::default();
        for (section, contents) in (0..).zip(&self.sections) {
            let mut offset = 0u64;
            while let Some(rest @ [_, ..]) = contents
                .bytes()
                .get(offset as usize..)
                .filter(|_| is_code(contents))
            {
                if let Some(&size @ 1..) = kernels.get(&gpuasm_syntax::Place { section, offset }) {
                    offset = offset.saturating_add(size);
                    continue;
                }
                let instruction = target.decode(rest);
                tuples.extend(
                    instruction
                        .iter()
                        .flat_map(body::mentions)
                        .map(|used| used.tuple),
                );
                offset += instruction.map_or(4, |instruction| instruction.bytes().len() as u64);
            }
        }
        tuples
            .into_iter()
            .filter(|&tuple| body::is_allocatable(target, tuple))
            .collect()
    }
}

impl<'a> Short<'a> {
    fn place(
        &self,
        mut body: Body<'a>,
        written: Vec<(&'static str, u32)>,
        outside: &[Tuple],
    ) -> Result<Placement> {
        let registers = self.names.registers();
        let mut alignments = vec![0; registers.len()];
        for used in &body.uses {
            if let Some(name) = used.tuple.name {
                alignments[name as usize] =
                    usize::from(used.alignment).max(alignments[name as usize]);
            }
        }
        let given = entry::names(self.target()).count();
        let needs = Needs {
            is_used: &Vec::from_iter(alignments[..given].iter().map(|&alignment| alignment > 0)),
            has_scratch: self.frame.local_bytes > 0,
            has_scratch_instructions: body.has_scratch_instructions,
        };
        let entry = Entry::new(self.target(), written, &needs).map_err(|setting| {
            Diagnostic::error(
                self.descriptor.written(setting),
                "this turns off what the kernel uses",
            )
        })?;
        let pin = |tuple: &mut Tuple| {
            if let Some(first) = tuple.name.and_then(|name| entry.firsts.get(name as usize)) {
                (tuple.name, tuple.index) = (None, tuple.index + first);
            }
        };
        body.uses.iter_mut().for_each(|used| pin(&mut used.tuple));
        let mut apart = self.demands.apart.clone();
        apart.iter_mut().flat_map(|rule| &mut rule.0).for_each(pin);
        alignments[..given].fill(0);
        let banks = banks::choose(&apart, &alignments).map_err(|name| {
            Diagnostic::error(
                self.declarations[name],
                "no register bank was found that suits all `v_dual_` pairs of this name",
            )
            .with_help("write one of the pairs as two instructions")
        })?;

        let mut placement = Placement {
            firsts: entry.firsts.clone(),
            counts: [entry.vectors, 0, entry.scalars],
            entry,
            warnings: Vec::new(),
        };
        placement.firsts.resize(registers.len(), 0);
        for tuple in body
            .uses
            .iter()
            .map(|used| &used.tuple)
            .chain(outside)
            .filter(|tuple| tuple.name.is_none())
        {
            let count = &mut placement.counts[tuple.file as usize];
            *count = (*count).max(tuple.index + u16::from(tuple.count));
        }
        let mut allocator = Allocator {
            short: self,
            body: &body,
            outside,
            alignments,
            banks,
            placement,
        };
        // Accumulation registers go first, since they may take their room from the vector registers.
        for file in [FILES[1], FILES[0], FILES[2]] {
            allocator.allocate(file)?;
        }
        Ok(allocator.placement)
    }
}

struct Allocator<'k, 'a> {
    short: &'k Short<'a>,
    body: &'k Body<'a>,
    outside: &'k [Tuple],
    /// That of each name, or 0 for one that needs no place.
    alignments: Vec<usize>,
    banks: Vec<Option<u16>>,
    placement: Placement,
}

impl Allocator<'_, '_> {
    /// The registers that a file has for this kernel, and those that it can use at full occupancy.
    fn room(&self, file: File) -> (usize, usize) {
        let (target, frame) = (self.short.target(), &self.short.frame);
        if file == File::Scalar {
            let room = usize::from(crate::descriptor::own_scalars(target));
            return (
                room,
                [42, 74, room][usize::from(target.generation().min(10) - 6) / 2],
            );
        }
        let is_unified = target.chip().has(UNIFIED_REGISTERS);
        let others = if is_unified {
            u32::from(self.placement.counts[File::Accumulation as usize])
        } else {
            0
        };
        let own = |all: u32| {
            if file == File::Vector {
                all.saturating_sub(others) & !3
            } else {
                all
            }
        };
        let allowed = frame.work_items().map(|items| {
            own(registers_for_group(
                target,
                items,
                self.placement.entry.is_in_one_unit(target),
            ))
        });
        let limit = frame
            .most_registers
            .filter(|_| file == File::Vector)
            .map(u32::from);
        let room = allowed.into_iter().chain(limit).fold(256, u32::min);
        let waves = match target.generation() {
            _ if is_unified => 8,
            ..10 => 10,
            _ => 16,
        };
        (
            room as usize,
            room.min(own(registers_for_waves(target, waves))) as usize,
        )
    }

    fn allocate(&mut self, file: File) -> Result<()> {
        let (registers, body) = (self.short.names.registers(), self.body);
        let (room, free_room) = self.room(file);
        let mut row = Row {
            file,
            numbered: 256,
            starts: vec![None; registers.len()],
            length: 256,
        };
        let names: Vec<_> = (0..registers.len())
            .filter(|&name| registers[name].file == file && self.alignments[name] > 0)
            .collect();
        for &name in &names {
            row.starts[name] = Some(row.length);
            row.length += usize::from(registers[name].count());
        }
        let accesses = row.accesses(body);
        self.warn_of_unwritten(&row, &accesses);
        let always = || LiveRange::from_iter(Some(0..2 * body.steps.len()));
        let apart = || {
            let is_taken = |slot: usize| slot >= row.numbered || accesses[slot].len() > 1;
            let mut ranges: Vec<_> = (0..row.length)
                .map(|slot| if is_taken(slot) { always() } else { Vec::new() })
                .collect();
            for &tuple in self.outside {
                ranges[row.slots(&Mention {
                    tuple,
                    operand: "",
                    role: Role::Updated,
                    alignment: 1,
                })]
                .fill(always());
            }
            ranges
        };
        // Names that share no register cannot meet in a hazard, so they share only to save waves.
        let attempt = |ranges, room| self.solve(&row, &names, ranges, room);
        let firsts = match body.is_opaque {
            true => attempt(apart(), room),
            false => attempt(apart(), free_room)
                .or_else(|_| attempt(row.lifetimes(body, &accesses, true), room))
                .or_else(|_| attempt(row.lifetimes(body, &accesses, false), room)),
        };
        let firsts = firsts.map_err(|variable| {
            let name = self.short.declarations[names[variable]];
            let kind = ["vector", "accumulation", "scalar"][file as usize];
            let error = Diagnostic::error(name, format!("there is no room for `{name}` in {room} {kind} registers"));
            error.with_help(match body.is_opaque {
                true => "in a kernel with calls, indexed registers or unknown words, no two names share a register",
                false => "nothing is spilled: keep fewer values alive at once",
            })
        })?;
        for (name, first) in names.into_iter().zip(firsts) {
            self.placement.firsts[name] = first as u16;
            let count = &mut self.placement.counts[file as usize];
            *count = (*count).max(first as u16 + registers[name].count());
        }
        Ok(())
    }

    fn solve(
        &self,
        row: &Row,
        names: &[usize],
        mut ranges: Vec<LiveRange>,
        room: usize,
    ) -> std::result::Result<Vec<usize>, usize> {
        let parts = ranges.split_off(row.numbered);
        ranges.truncate(room);
        let variables = names.iter().map(|&name| Variable {
            parts: &parts[row.starts[name].map_or(0, |start| start - row.numbered)..]
                [..self.short.names.registers()[name].count().into()],
            alignment: self.banks[name].map_or(self.alignments[name], |_| banks::BANKS.into()),
            remainder: self.banks[name].unwrap_or(0).into(),
        });
        Allocation {
            taken: ranges,
            variables: variables.collect(),
            ..Allocation::default()
        }
        .solve()
    }

    /// Warns of reading a register that neither the launch nor any instruction writes.
    fn warn_of_unwritten(&mut self, row: &Row, accesses: &[Vec<gpuasm_flow::Access>]) {
        let (entry, body) = (&self.placement.entry, self.body);
        let is_written = |slot: usize| {
            accesses[slot]
                .iter()
                .any(|access| access.written && access.point > 1)
                || slot < [entry.vectors, 0, entry.scalars][row.file as usize].into()
                    && !(row.file == File::Scalar && entry.padding.contains(&(slot as u16)))
        };
        let mut is_known: Vec<_> = (0..row.length)
            .map(|slot| body.is_opaque || is_written(slot))
            .collect();
        for step in &body.steps {
            // An address or a descriptor may be wider than what the instruction needs of it.
            for used in body.uses[step.uses.clone()]
                .iter()
                .filter(|used| !row.slots(used).is_empty())
            {
                if !is_known[row.slots(used)].contains(&true) {
                    is_known[row.slots(used)].fill(true);
                    let name = match used.tuple.name {
                        Some(name) => self.short.declarations[name as usize].into(),
                        None => {
                            format!("{}{}", row.file.prefix(), used.tuple.index)
                        }
                    };
                    let warning = Diagnostic::warning(
                        step.text,
                        format!("this reads `{name}` where nothing ever writes it"),
                    );
                    self.placement
                        .warnings
                        .push(warning.with_code("unwritten-register"));
                }
            }
        }
    }
}
