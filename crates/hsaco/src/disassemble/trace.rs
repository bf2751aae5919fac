//! Finding the code addresses that instructions hold, so that labels can stand for them.

use std::ops::Range;

use gpuasm_amdgpu::{Course, File, Instruction, Printer, Role, StencilId, Stencils};

use super::code::{NO_LINE, NO_STENCIL};
use super::plan::{Mark, Plan, Spot};
use crate::link::KINDS;

/// How many instructions may lie between `s_getpc_b64` and the additions to its result.
const REACH: u32 = 64;

/// An instruction and its offset.
type Placed = (u64, Instruction);

/// A program counter in a pair of registers, and the distance that is added to it.
struct Counter {
    register: u16,
    value: u64,
    age: u32,
    is_subtracted: bool,
    /// The instruction with the low half of the distance, or with all of it.
    low: Option<Placed>,
    /// The instruction with the high half, if that is a literal.
    high: Option<Placed>,
    is_complete: bool,
    /// Tensile first adds a small constant to the distance, in another register: that instruction,
    /// its destination, and the constant.
    staged: Option<(Placed, u16, i64)>,
}

impl Counter {
    fn follow(&mut self, (offset, instruction): Placed) {
        self.age += 1;
        let mnemonic = instruction.mnemonic();
        let reads = |register| {
            let uses = instruction.registers();
            uses.iter().any(|used| {
                (used.file, used.index, used.role) == (File::Scalar, register, Role::Read)
            })
        };
        let with_literal = instruction.literal().map(|_| (offset, instruction));
        match (mnemonic, self.low) {
            ("s_add_i32" | "s_add_co_i32", None) if !reads(self.register) => {
                let constant = instruction.bytes()[..2]
                    .iter()
                    .find(|code| (128..=192).contains(*code));
                let staged = with_literal.zip(
                    instruction
                        .registers()
                        .first()
                        .zip(constant)
                        .map(|(result, code)| (result.index, *code)),
                );
                self.staged = staged
                    .map(|(placed, (register, code))| (placed, register, i64::from(code) - 128));
            }
            ("s_add_u32" | "s_add_co_u32" | "s_sub_u32" | "s_sub_co_u32", None)
                if reads(self.register) && self.staged.is_some_and(|staged| reads(staged.1)) =>
            {
                // It subtracts the absolute value of a negative distance.
                (self.low, self.is_complete) = (self.staged.map(|staged| staged.0), true);
            }
            (
                "s_add_u32" | "s_add_co_u32" | "s_add_i32" | "s_sub_u32" | "s_sub_co_u32"
                | "s_add_nc_u64",
                None,
            ) if reads(self.register) => {
                (self.staged, self.low, self.is_subtracted) =
                    (None, with_literal, mnemonic.starts_with("s_sub"));
                self.is_complete = with_literal.is_none() || mnemonic == "s_add_nc_u64";
            }
            ("s_addc_u32" | "s_add_co_ci_u32" | "s_subb_u32" | "s_sub_co_ci_u32", Some(_))
                if reads(self.register + 1) =>
            {
                (self.high, self.is_complete) = (with_literal, true);
            }
            _ => {}
        }
    }
}

/// What one pass over a section finds.
#[derive(Default)]
struct Found {
    /// The offset of each branch, and its distance.
    branches: Vec<(u64, i64)>,
    counters: Vec<Counter>,
    /// Instructions whose literals have relocations.
    relocated: Vec<Placed>,
}

impl Found {
    /// Goes through `range` as long as its instructions are of known shapes and hold no address but
    /// a branch target, as nearly all are. Returns how far that is.
    #[inline(never)]
    fn run(
        &mut self,
        stencils: &Stencils,
        code: &[u8],
        range: Range<usize>,
        lines: &mut [StencilId],
    ) -> usize {
        let mut offset = range.start;
        while let rest = &code[offset..]
            && !rest.starts_with(&[0; 4])
            && let Some(stencil) = stencils.guess(rest)
            && let next = offset + usize::from(stencil.size)
            && next <= range.end
            && stencil.course != Course::Other
        {
            // Where branches come cannot be predicted, so each line is noted and most are taken back.
            let count = self.branches.len() + usize::from(stencil.course == Course::Branch);
            self.branches.push((offset as u64, branch_distance(rest)));
            self.branches.truncate(count);
            (lines[offset / 4], offset) = (stencil.id, next);
        }
        offset
    }

    /// Takes note of a scalar instruction.
    fn note(&mut self, open: &mut Vec<Counter>, placed @ (offset, instruction): Placed) {
        open.iter_mut().for_each(|counter| counter.follow(placed));
        self.counters
            .extend(open.extract_if(.., |counter| counter.is_complete || counter.age > REACH));
        let counter = |register| Counter {
            register,
            value: offset + instruction.bytes().len() as u64,
            age: 0,
            is_subtracted: false,
            low: None,
            high: None,
            is_complete: false,
            staged: None,
        };
        match instruction.mnemonic() {
            "s_getpc_b64" | "s_get_pc_i64" => open.extend(
                instruction
                    .registers()
                    .first()
                    .map(|result| counter(result.index)),
            ),
            "s_add_pc_i64" => self.counters.push(Counter {
                low: instruction.literal().map(|_| placed),
                ..counter(0)
            }),
            _ => self.branches.extend(
                instruction
                    .branch_distance()
                    .map(|distance| (offset, distance)),
            ),
        }
    }
}

/// Finds the lines of a section, and those among them that hold addresses.
fn scan(plan: &mut Plan, section: usize, stencils: &mut Stencils) -> Found {
    let code = plan.section(section).bytes();
    let (mut found, mut lines) = (Found::default(), vec![NO_LINE; code.len().div_ceil(4)]);
    let links = plan.links.range((section, 0)..(section + 1, 0));
    let mut links = links.map(|(spot, _)| spot.1 as usize).peekable();
    for region in &plan.regions[section] {
        stencils.set_wave_size(region.target.wave_size());
        let (mut open, mut next, end) = (Vec::new(), region.range.start, region.end());
        while next < end {
            let offset = next;
            if let Some(size) = region.data_at(code, offset) {
                next += size;
                lines[offset.div_ceil(4)..next.div_ceil(4)].fill(NO_STENCIL);
                continue;
            }
            let stencil = stencils
                .find(&code[offset..])
                .filter(|stencil| offset + usize::from(stencil.size) <= end);
            let size = match stencil {
                Some(stencil) => stencil.size.into(),
                None => region
                    .decode(code, offset)
                    .map_or(4, |instruction| instruction.bytes().len()),
            };
            (lines[offset / 4], next) = (
                stencil.map_or(NO_STENCIL, |stencil| stencil.id),
                offset + size,
            );
            let decode = || {
                let instruction = region
                    .decode(code, offset)
                    .filter(|instruction| instruction.bytes().len() == size);
                Some((offset as u64, instruction?))
            };
            while let Some(link) = links.next_if(|&link| link < next) {
                let is_noted = found
                    .relocated
                    .last()
                    .is_some_and(|last| last.0 == offset as u64);
                found
                    .relocated
                    .extend((link >= offset + 4 && !is_noted).then(decode).flatten());
            }
            match stencil
                .map(|stencil| stencil.course)
                .filter(|_| open.is_empty())
            {
                Some(Course::Plain) => {}
                Some(Course::Branch) => found
                    .branches
                    .push((offset as u64, branch_distance(&code[offset..]))),
                // All that matters here is scalar, and has `10` in its top bits.
                _ if code[offset + 3] >> 6 != 2 => {}
                _ => decode()
                    .into_iter()
                    .for_each(|placed| found.note(&mut open, placed)),
            }
            if open.is_empty() {
                let stop = links.peek().map_or(end, |&link| link.min(end));
                next = found.run(stencils, code, next..stop, &mut lines);
            }
        }
        found.counters.append(&mut open);
    }
    plan.lines[section] = lines;
    found
}

/// The bytes from the start of a [`Course::Branch`] to its target.
#[inline]
pub fn branch_distance(code: &[u8]) -> i64 {
    4 + 4 * i64::from(i16::from_le_bytes([code[0], code[1]]))
}

pub fn trace(plan: &mut Plan, stencils: &mut Stencils) {
    let sections: Vec<_> = (0..plan.regions.len())
        .filter(|&index| !plan.regions[index].is_empty())
        .collect();
    let found: Vec<_> = sections
        .into_iter()
        .map(|section| (section, scan(plan, section, stencils)))
        .collect();
    let mut tracer = Tracer {
        printer: stencils.printer(),
        plan,
    };
    for (section, found) in found {
        let plan = &mut *tracer.plan;
        let unlinked = found
            .branches
            .iter()
            .filter(|branch| !plan.links.contains_key(&(section, branch.0)));
        let mut targets: Vec<_> = unlinked
            .map(|&(offset, distance)| offset.wrapping_add_signed(distance))
            .collect();
        targets.sort_unstable();
        targets.dedup();
        plan.marks[section].reserve(targets.len());
        for target in targets {
            match plan.can_label((section, target)) {
                true => plan.mark((section, target), Mark::Label),
                false => plan.is_fixed = true,
            }
        }
        for counter in &found.counters {
            if tracer.counter(section, counter).is_none() {
                tracer.plan.is_fixed = true;
            }
        }
        for placed in found.relocated {
            tracer.relocated(section, placed, None);
        }
    }
}

struct Tracer<'t, 'p> {
    plan: &'t mut Plan<'p>,
    printer: &'t Printer,
}

impl Tracer<'_, '_> {
    /// The spot and the size of an instruction's literal, if an expression can stand for it.
    fn literal_of(&mut self, section: usize, (offset, instruction): Placed) -> Option<(Spot, u64)> {
        let size = self
            .printer
            .symbol_size(&instruction)
            .filter(|&size| size >= 4)? as u64;
        Some((
            (section, offset + instruction.bytes().len() as u64 - size),
            size,
        ))
    }

    /// The part of a relocation's addend that makes it relative to `counter`, and text for that.
    fn bias(&mut self, counter: Spot, instruction: u64, literal: Spot) -> (i64, String) {
        let label = self.plan.label(counter);
        (
            literal.1.wrapping_sub(counter.1) as i64,
            format!("+(.+{}-{label})", literal.1 - instruction),
        )
    }

    /// Writes the literal of an instruction as what its relocation refers to.
    fn relocated(&mut self, section: usize, placed: Placed, counter: Option<Spot>) -> Option<()> {
        let (spot, size) = self
            .literal_of(section, placed)
            .filter(|_| placed.1.literal() == Some(0))?;
        let link = *self
            .plan
            .links
            .get(&spot)
            .filter(|link| link.symbol.is_some())?;
        let (_, spelling, _) = Some(KINDS[link.kind as usize])
            .filter(|kind| !kind.1.is_empty() && kind.2 as u64 == size)?;
        let counter = counter.filter(|_| spelling.contains("rel"));
        let (bias, text) = counter
            .map(|counter| self.bias(counter, placed.0, spot))
            .unwrap_or_default();
        let expression = self
            .plan
            .referent(&link, &format!("@{spelling}"), (bias, &text));
        self.plan.links.remove(&spot);
        self.plan
            .mark((section, placed.0), Mark::Expression(expression.into()));
        Some(())
    }

    fn counter(&mut self, section: usize, counter: &Counter) -> Option<()> {
        let (low, from) = (
            counter.low?,
            Some((section, counter.value)).filter(|&from| self.plan.can_label(from))?,
        );
        let (low_spot, size) = self.literal_of(section, low)?;
        if self.plan.links.contains_key(&low_spot) {
            return [counter.low, counter.high]
                .into_iter()
                .flatten()
                .try_for_each(|half| self.relocated(section, half, Some(from)));
        }
        let high = counter
            .high
            .map(|high| self.literal_of(section, high).map(|(spot, _)| (high, spot)));
        let high = high.map_or(Some(None), |high| {
            high.filter(|(_, spot)| !self.plan.links.contains_key(spot))
                .map(Some)
        })?;
        let distance = match (
            low.1.literal()?,
            high.and_then(|(high, _)| high.1.literal()),
        ) {
            (low, Some(high)) => (high << 32 | low) as i64,
            (all, None) if size == 8 => all as i64,
            (low, None) => (low as i32).into(),
        };
        let constant = counter.staged.map_or(0, |staged| staged.2);
        let distance = distance.wrapping_add(constant);
        let offset = counter.value.wrapping_add_signed(if counter.is_subtracted {
            distance.wrapping_neg()
        } else {
            distance
        });
        let elsewhere = || {
            self.plan
                .spot_at(self.plan.section(section).address.wrapping_add(offset))
        };
        let to = if offset < self.plan.section(section).size || self.plan.object.is_relocatable() {
            Some((section, offset))
        } else {
            elsewhere()
        };
        let to = to.filter(|&to| {
            self.plan.can_label(to) && (to.0 == section || !counter.is_subtracted && constant == 0)
        })?;

        let target = self.plan.label(to);
        let halves = [(
            low,
            low_spot,
            if size == 8 {
                ("", "rel64")
            } else {
                ("&0xffffffff", "rel32@lo")
            },
        )];
        for ((offset, _), spot, (operation, modifier)) in halves
            .into_iter()
            .chain(high.map(|(high, spot)| (high, spot, (">>32", "rel32@hi"))))
        {
            let expression = match (to.0 == section, self.plan.label(from)) {
                (true, from) if counter.is_subtracted => format!("({from}-{target}){operation}"),
                (true, from) if constant != 0 => format!("{target}-{from}-{constant}"),
                (true, from) => format!("({target}-{from}){operation}"),
                (false, _) => format!("{target}@{modifier}{}", self.bias(from, offset, spot).1),
            };
            self.plan
                .mark((section, offset), Mark::Expression(expression.into()));
        }
        Some(())
    }
}
