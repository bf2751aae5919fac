//! Cutting a section of code into regions at its symbols, and those into lines.

use std::ops::Range;

use gpuasm_amdgpu::{Instruction, StencilId, Target};
use gpuasm_elf::consts;

use super::is_code;
use super::plan::{Mark, Plan};
use crate::descriptor::{CODE_ALIGNMENT, FILLERS, S_NOP};

/// What stands for a dword of code in place of a stencil: a line without one starts there, or none does.
pub const NO_STENCIL: StencilId = 0;
pub const NO_LINE: StencilId = StencilId::MAX;

/// The bytes between one symbol's start or end and the next.
#[derive(Clone)]
pub struct Region {
    pub range: Range<usize>,
    pub target: Target,
    /// The function that it is part of.
    pub function: Option<usize>,
    pub is_data: bool,
    /// If a kernel follows: the bytes at its end that only align that, and the dword they repeat.
    pub padding: Option<(usize, u32)>,
}

impl Region {
    /// Where its lines end. Padding is left out.
    pub fn end(&self) -> usize {
        self.range.end - self.padding.map_or(0, |padding| padding.0)
    }

    /// How many bytes at `offset` of the section `code` are not to be taken for an instruction.
    #[inline]
    pub fn data_at(&self, code: &[u8], offset: usize) -> Option<usize> {
        match &code[offset..self.end()] {
            rest if self.is_data || !offset.is_multiple_of(4) || rest.len() < 4 => Some(rest.len()),
            // No compiler writes the instruction that is all zeros.
            rest @ [0, 0, 0, 0, ..] => {
                Some(rest.iter().take_while(|&&byte| byte == 0).count() & !3)
            }
            _ => None,
        }
    }

    pub fn decode(&self, code: &[u8], offset: usize) -> Option<Instruction> {
        self.target.decode(&code[offset..self.end()])
    }
}

pub fn find_regions(plan: &mut Plan) {
    // A function that is not a kernel has the waves of its callers.
    let first_kernel = plan.entries.iter().min().map(|(_, lanes)| *lanes);
    let with_waves =
        |lanes: Option<u32>| lanes.and_then(|lanes| plan.object.target.with_wave_size(lanes));
    let usual = with_waves(first_kernel).unwrap_or(plan.object.target);
    for index in (1..plan.marks.len()).filter(|&index| is_code(&plan.object.elf.sections[index])) {
        let code = plan.section(index).bytes();
        let mut region = Region {
            range: 0..0,
            target: usual,
            function: None,
            is_data: false,
            padding: None,
        };
        let mut regions = Vec::new();
        for (offset, mark) in plan.marks[index]
            .iter()
            .map(|(offset, mark)| (*offset as usize, mark))
            .chain([(code.len(), &Mark::Label)])
        {
            if offset > region.range.start {
                let is_aligned_kernel = plan.entries.contains_key(&(index, offset as u64))
                    && (offset as u64).is_multiple_of(CODE_ALIGNMENT);
                let has_links = plan
                    .links
                    .range((index, region.range.start as u64)..(index, offset as u64))
                    .next()
                    .is_some();
                let room = &code[region.range.start..offset];
                let dwords = room
                    .as_rchunks()
                    .1
                    .iter()
                    .rev()
                    .map(|bytes| u32::from_le_bytes(*bytes));
                let filler = dwords.clone().next().filter(|last| {
                    FILLERS.contains(last) && !has_links && region.function.is_none()
                });
                let count = dwords
                    .take(CODE_ALIGNMENT as usize / 4 - 1)
                    .take_while(|dword| Some(*dword) == filler)
                    .count();
                let padding = (is_aligned_kernel && plan.section(index).align >= CODE_ALIGNMENT)
                    .then_some((4 * count, filler.unwrap_or(S_NOP)));
                regions.push(Region {
                    range: region.range.start..offset,
                    padding,
                    ..region.clone()
                });
                region.range.start = offset;
            }
            match *mark {
                Mark::End(symbol) if region.function == Some(symbol) => {
                    (region.function, region.target) = (None, usual)
                }
                Mark::End(_) => region.is_data = false,
                Mark::Symbol(symbol) => match plan.symbols[symbol].fields.kind {
                    consts::STT_OBJECT => region.is_data = true,
                    kind if kind == consts::STT_FUNC
                        || plan.entries.contains_key(&(index, offset as u64)) =>
                    {
                        let lanes = plan.entries.get(&(index, offset as u64)).copied();
                        (region.function, region.is_data, region.target) =
                            (Some(symbol), false, with_waves(lanes).unwrap_or(usual));
                    }
                    _ => {}
                },
                _ => {}
            }
        }
        plan.regions[index] = regions;
    }
}
