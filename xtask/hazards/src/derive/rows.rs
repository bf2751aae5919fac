//! Turns the distances that were seen into latencies.

use std::collections::BTreeMap;

use gpuasm_sass::File;
use gpuasm_sass_hazards::model::{Hazard, LONGEST_LATENCY, Model, Port, Role, SHORTEST_LATENCY};

use super::PROOFS;

/// The proofs that leave no doubt, where few may be a habit of one release of ptxas.
const AMPLE_PROOFS: u64 = 100;

/// What was seen of the distance from one port to another.
pub struct Seen {
    pub second: Port,
    pub shortest: usize,
    pub usual: usize,
    /// What ptxas mostly leaves where the second follows the first at once. 0 if that is rare.
    pub habit: usize,
    pub times: u64,
    pub proofs: u64,
    /// What others have measured, and who.
    pub published: Option<(usize, &'static str)>,
}

impl Seen {
    /// The cycles by which a distance may fall short of ptxas's shortest and not be reported.
    fn slack(&self, first: Port, file: File) -> usize {
        let is_matrix = first.class().class().matrix || self.second.class().class().matrix;
        match self.second.role() {
            // A wide addend is read late. Hand-scheduled code in cuDNN counts on that.
            Role::High if !is_matrix => 2,
            Role::Addend if !is_matrix => 1,
            // Releases of ptxas differ by a cycle here.
            Role::Plain if file != File::General => 1,
            Role::Guard if file == File::UniformPredicate => 1,
            _ => 0,
        }
    }

    /// `safe`, or a published figure if that is longer, and the comment that says where it is from.
    fn with_origin(&self, safe: usize) -> (usize, String) {
        let origin = format!("  # {} {}", self.times, self.proofs);
        match self.published {
            Some((cycles, source)) => (safe.max(cycles), format!("{origin}; {cycles} in {source}")),
            None => (safe, origin),
        }
    }

    fn is_proved(&self) -> bool {
        self.times > 0
            && (self.proofs >= PROOFS
                || self
                    .published
                    .is_some_and(|(cycles, _)| cycles >= self.shortest))
    }
}

pub fn write(model: &Model, rows: &BTreeMap<(Hazard, File, Port), Vec<Seen>>, text: &mut String) {
    let longest_proved = |row: &[Seen]| {
        row.iter()
            .filter(|seen| seen.is_proved())
            .map(|seen| seen.usual)
            .max()
    };
    let is_matrix = |port: Port, file| port.class().class().matrix && file == File::General;
    // The soonest that any unit takes a result. Before sm_70, those with a queue read late.
    let results = rows.iter().filter(|(key, _)| {
        (key.0, key.1) == (Hazard::Raw, File::General) && !model.is_variable(key.2.class())
    });
    let earliest = results
        .flat_map(|(_, row)| row)
        .filter(|seen| seen.proofs >= AMPLE_PROOFS && model.is_variable(seen.second.class()))
        .fold(4, |earliest, seen| seen.shortest.min(earliest));
    text.push_str("\n# HAZARD FILE FIRST SECOND SAFE LEAST  # times seen at the shortest distance, kernels that stall for it\n");
    for (&(hazard, file, first), row) in rows {
        if !model.is_timed(first.class()) && (hazard != Hazard::War || file == File::General) {
            if hazard == Hazard::Raw {
                let overwrites = rows.get(&(Hazard::Waw, file, first));
                write_signalled(
                    file,
                    first,
                    row,
                    overwrites.map_or(&[], Vec::as_slice),
                    text,
                );
            }
            continue;
        }
        // For a pair that was never seen: more than any result of this kind was seen to need.
        let results = rows.iter().filter(|((kind, other_file, other), _)| {
            (*kind, *other_file) == (Hazard::Raw, file)
                && !is_matrix(*other, file)
                && model.is_timed(other.class())
        });
        let any_result = results
            .filter_map(|(_, row)| longest_proved(row))
            .max()
            .unwrap_or(15);
        let own_result = rows
            .get(&(Hazard::Raw, file, first))
            .and_then(|row| longest_proved(row));
        let default = match (hazard, is_matrix(first, file)) {
            (Hazard::War, true) => longest_proved(row).unwrap_or(0).max(15),
            (Hazard::War, false) => longest_proved(row).unwrap_or(0).clamp(2, 4),
            (_, true) => own_result.map_or(LONGEST_LATENCY.into(), |cycles| cycles + 8),
            (_, false) => own_result
                .map_or(15, |cycles| cycles + 2)
                .min(15)
                .max(any_result)
                .max(own_result.unwrap_or(0)),
        }
        .min(LONGEST_LATENCY.into());

        // Only a read that comes too soon is reported, and on the tensor cores also a write.
        let is_reported = (hazard == Hazard::Raw
            || hazard == Hazard::Waw && is_matrix(first, file))
            && file != File::Barrier;
        let floor = |role: Option<Role>| {
            let is_alike = |seen: &&Seen| {
                if role == Some(Role::Guard) {
                    seen.second.role() == Role::Guard
                } else {
                    true
                }
            };
            let alike = || row.iter().filter(is_alike);
            let shortest = alike()
                .map(|seen| seen.shortest)
                .min()
                .filter(|_| is_reported && alike().any(Seen::is_proved))
                .unwrap_or(0);
            match role {
                // Some uniform instructions test their guard later than others.
                Some(Role::Guard) if file == File::UniformPredicate => shortest / 2,
                Some(Role::Guard) => shortest.saturating_sub(1),
                Some(Role::High | Role::Addend) if !is_matrix(first, file) => shortest.min(2),
                _ if is_matrix(first, file) => shortest / 2,
                _ => row
                    .iter()
                    .filter(|seen| seen.second.role() != Role::High)
                    .map(|seen| seen.shortest)
                    .min()
                    .unwrap_or(0)
                    .min(if shortest == 0 { 0 } else { earliest }),
            }
        };
        // A rare pair that seems far slower than the common ones was stalled for something else.
        let believable = |role: Role| {
            let alike = || {
                row.iter()
                    .filter(|seen| (seen.second.role() == Role::Guard) == (role == Role::Guard))
            };
            let most_proofs = alike().map(|seen| seen.proofs).max().unwrap_or(0);
            let common = alike().filter(|seen| seen.proofs * 10 >= most_proofs);
            match common.map(|seen| seen.shortest).max() {
                Some(cycles) if role == Role::Guard => cycles,
                Some(cycles) if file == File::General && !is_matrix(first, file) => cycles + 1,
                _ => usize::MAX,
            }
        };
        let is_vector_result = hazard == Hazard::Raw
            && matches!(file, File::General | File::Predicate)
            && !model.is_variable(first.class());
        let floor = |role| {
            floor(role).max(if is_vector_result {
                SHORTEST_LATENCY.into()
            } else {
                0
            })
        };
        let mut line = |second: &str, safe: usize, least: usize, origin: &str| {
            *text += &format!(
                "{} {} {first} {second} {safe} {least}{origin}\n",
                hazard.name(),
                file.prefix()
            );
        };
        for (second, role) in [
            ("*", None),
            ("*.high", Some(Role::High)),
            ("*.addend", Some(Role::Addend)),
            ("*.guard", Some(Role::Guard)),
        ] {
            if role.is_none()
                || floor(role) != floor(None)
                    && (role == Some(Role::Guard))
                        == matches!(file, File::Predicate | File::UniformPredicate)
            {
                line(second, default, floor(role), "");
            }
        }
        let mut row: Vec<&Seen> = row
            .iter()
            .filter(|seen| {
                seen.is_proved() && is_reported
                    || seen.usual < default
                    || seen.shortest < floor(Some(seen.second.role()))
                    || seen.proofs > 0 && seen.usual > default && hazard == Hazard::Raw
            })
            .collect();
        row.sort_by_key(|seen| seen.second);
        for seen in row {
            // A stall before a shared unit or a change of flow often has another reason.
            let is_doubtful = file == File::General
                && !is_matrix(first, file)
                && (seen.second.class().class().stall > 0
                    || model.is_variable(seen.second.class()) && seen.proofs < AMPLE_PROOFS);
            let least = if seen.is_proved() && is_reported && !is_doubtful {
                let least = seen.shortest.saturating_sub(seen.slack(first, file));
                least
                    .max(floor(Some(seen.second.role())))
                    .min(seen.shortest)
                    .min(believable(seen.second.role()))
            } else {
                floor(Some(seen.second.role())).min(seen.shortest)
            };
            let habit = if seen.second.class().class().stall == 0 {
                seen.habit
            } else {
                0
            };
            let (safe, origin) = seen.with_origin(if seen.times == 0 {
                default
            } else {
                seen.usual.max(habit)
            });
            line(&seen.second.to_string(), safe, least, &origin);
        }
    }
}

/// Writes the stalls that ptxas leaves after a result that has a scoreboard.
///
/// Doubles, halves and matrices have a fixed latency on some chips, which may ignore the
/// scoreboard. So for those a pair that was never seen gets the longest stall of any.
fn write_signalled(
    file: File,
    first: Port,
    reads: &[Seen],
    overwrites: &[Seen],
    text: &mut String,
) {
    let is_stalled = |seen: &Seen| seen.is_proved() && seen.usual > 2;
    let stalls = reads.iter().filter(|seen| is_stalled(seen));
    let Some(longest) = stalls.map(|seen| seen.usual).max() else {
        return;
    };
    let default = if first.class().class().variable {
        0
    } else {
        longest
    };
    let rows = [(Hazard::Raw, reads), (Hazard::Waw, overwrites)];
    for (hazard, row) in rows.into_iter().take(if default == 0 { 1 } else { 2 }) {
        let start = format!("{} {} {first}", hazard.name(), file.prefix());
        *text += &format!("{start} * {default} 0\n");
        let mut row: Vec<_> = row.iter().collect();
        row.retain(|seen| is_stalled(seen) || seen.usual < default);
        row.sort_by_key(|seen| seen.second);
        for seen in row {
            let (safe, origin) = seen.with_origin(seen.usual);
            *text += &format!("{start} {} {safe} 0{origin}\n", seen.second);
        }
    }
}
