//! Says where the registers run out.

use gpuasm_flow::{LiveRange, MOST_LIVE, pressure};
use gpuasm_sass::File;

use super::{AllocationError, Allocator, Group};

/// The names that an error lists.
const LISTED_NAMES: usize = 12;

impl Allocator<'_> {
    /// The error for a `group` that fits nowhere.
    pub(super) fn out_of_registers(
        &self,
        file: File,
        group: &Group,
        ranges: &[LiveRange],
    ) -> AllocationError {
        let fixed = self.slots(file).filter(|&slot| self.is_available(slot));
        let named = self.named_units(file);
        let live = pressure(
            self.summary.ops.len(),
            fixed.clone().chain(named.clone()).map(|unit| &ranges[unit]),
        );
        let is_live = |unit: usize, at: usize| {
            let range = &ranges[unit];
            range
                .get(range.partition_point(|points| points.end <= 2 * at))
                .is_some_and(|points| points.start <= 2 * at + 1)
        };
        let available = fixed.count();
        let candidates = (0..live.len()).rev().filter(|&at| {
            live[at] > available || group.units.clone().any(|unit| is_live(unit, at))
        });
        let at = candidates.max_by_key(|&at| live[at]).unwrap_or(0);
        let mut names: Vec<_> = named
            .filter(|&unit| is_live(unit, at))
            .map(|unit| format!("`{}`", self.name(unit).name))
            .collect();
        names.dedup();
        if names.len() > LISTED_NAMES {
            let more = format!("and {} more", names.split_off(LISTED_NAMES).len());
            names.push(more);
        }
        let kind = [
            "registers",
            "uniform registers",
            "predicates",
            "uniform predicates",
            "convergence barriers",
        ][file as usize];
        let message = match live[at] {
            peak if peak > available => {
                let all = pressure(live.len(), ranges).into_iter().max();
                let about = if all > Some(MOST_LIVE) {
                    "at least "
                } else {
                    ""
                };
                format!("out of {kind}: {about}{peak} are live here, and there are {available}")
            }
            peak => format!(
                "out of {kind}: {peak} of {available} are live here, and `{}` fits nowhere among them",
                self.name(group.units.start).name
            ),
        };
        AllocationError {
            at,
            message,
            help: format!(
                "nothing is spilled, so keep fewer values at once; live here: {}",
                names.join(", ")
            ),
        }
    }
}
