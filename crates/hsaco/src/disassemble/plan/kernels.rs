//! The kernel descriptors that directives can stand for.

use gpuasm_elf::consts;

use super::{Kernel, Plan, Spot};
use crate::descriptor::{self, ENTRY, SIZE};
use crate::disassemble::is_code;
use crate::link::{Entry, REL64};

impl Plan<'_> {
    pub(super) fn find_kernels(&mut self) {
        for marks in &mut self.marks {
            marks.sort_unstable();
        }
        for index in (0..self.symbols.len())
            .filter(|&index| self.is_plain[index])
            .collect::<Vec<_>>()
        {
            if let Some(kernel) = self.kernel(index) {
                let spot = self.spot_of(index);
                self.links.remove(&(spot.0, spot.1 + ENTRY as u64));
                self.descriptors.insert(spot);
                self.kernels.insert(index, kernel);
            }
        }
    }

    /// The directives for the descriptor that `symbol` names, if it is one and they can stand for it.
    fn kernel(&mut self, symbol: usize) -> Option<Kernel> {
        let (spot, Entry { name, fields, .. }) = (self.spot_of(symbol), &self.symbols[symbol]);
        let function = (*self.by_name.get(name.strip_suffix(b".kd")?)?)
            .filter(|&function| self.is_plain[function])?;
        let (section, code) = (self.section(spot.0), self.spot_of(function));
        let mut stored = descriptor::from_bytes(section.bytes().get(spot.1 as usize..)?)?;
        let is_regular = (fields.kind, fields.size) == (consts::STT_OBJECT, SIZE as u64)
            && spot.1 % SIZE as u64 == 0;
        self.entries.insert(code, descriptor::wave_size(&stored));

        let distance = u64::from(std::mem::take(&mut stored[ENTRY / 4]))
            | u64::from(std::mem::take(&mut stored[ENTRY / 4 + 1])) << 32;
        let address = |spot: Spot| self.section(spot.0).address.wrapping_add(spot.1);
        let links: Vec<_> = self
            .links
            .range(spot..(spot.0, spot.1 + SIZE as u64))
            .map(|(_, link)| link)
            .collect();
        let leads_to_code = match links[..] {
            [] => {
                !self.object.is_relocatable()
                    && distance == address(code).wrapping_sub(address(spot))
            }
            [link] => {
                distance == 0
                    && (link.offset - spot.1, link.kind, link.symbol, link.addend)
                        == (ENTRY as u64, REL64, Some(function), ENTRY as i64)
            }
            _ => false,
        };
        let marks = &self.marks[spot.0];
        let inside = marks.partition_point(|mark| mark.0 < spot.1 + SIZE as u64)
            - marks.partition_point(|mark| mark.0 < spot.1);
        let settings = descriptor::decode(self.object.target, &stored);
        let ours = descriptor::encode(self.object.target, &settings).ok();
        let is_aligned = self.section(code.0).align >= descriptor::CODE_ALIGNMENT;
        let Some(ours) = ours.filter(|_| {
            is_regular && leads_to_code && inside == 1 && is_aligned && !is_code(section)
        }) else {
            // As data, it would keep its old distance to the code.
            self.is_fixed |= links.is_empty();
            return None;
        };
        Some(Kernel {
            function,
            settings,
            hidden: std::array::from_fn(|index| ours[index] ^ stored[index]),
        })
    }
}
