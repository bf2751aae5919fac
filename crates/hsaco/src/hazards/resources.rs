//! Whether a kernel's code, its descriptor and its metadata agree.
//!
//! The fields are those of LLVM's "User Guide for AMDGPU Backend", Kernel Descriptor and Code Object Metadata.

use gpuasm_amdgpu::chips::UNIFIED_REGISTERS;
use gpuasm_amdgpu::effects::VCC;
use gpuasm_amdgpu::{File, Target};
use gpuasm_amdgpu_hazards::{Entry, Finding, Kernel, Rule};

use rmpv::ValueRef;
use rustc_hash::FxHashMap;

use crate::descriptor::{self, Descriptor};
use crate::metadata::{entry, list, text};
use crate::{CodeObject, Error};

/// What must be the same in both: its key in the metadata, and its directive without `.amdhsa_`.
const SHARED: [(&str, &str); 4] = [
    (".group_segment_fixed_size", "group_segment_fixed_size"),
    (".private_segment_fixed_size", "private_segment_fixed_size"),
    (".kernarg_segment_size", "kernarg_size"),
    (".wavefront_size", "wavefront_size32"),
];
const FLAT_SCRATCH: u16 = 102;

/// What the metadata says about one kernel.
#[derive(Clone, Copy)]
pub struct Stated {
    shared: [Option<u64>; SHARED.len()],
    vectors: Option<u64>,
    scalars: Option<u64>,
    has_aperture: bool,
}

/// What the metadata says about each kernel, by the name of its code, if there is metadata.
pub fn stated(object: &CodeObject) -> Result<Option<FxHashMap<Vec<u8>, Stated>>, Error> {
    let kernels = object.described_kernels(|kernel| {
        let number = |key| entry(kernel, key).and_then(ValueRef::as_u64);
        let is_aperture =
            |argument| entry(argument, ".value_kind").and_then(text) == Some("hidden_shared_base");
        let stated = Stated {
            shared: SHARED.map(|(key, _)| number(key)),
            vectors: number(".vgpr_count"),
            scalars: number(".sgpr_count"),
            has_aperture: object.target.generation() == 8
                && list(kernel, ".args").iter().any(is_aperture),
        };
        let name = entry(kernel, ".symbol")
            .and_then(text)?
            .strip_suffix(".kd")?;
        Some((name.as_bytes().to_vec(), stated))
    })?;
    Ok((!kernels.is_empty()).then(|| kernels.into_iter().flatten().collect()))
}

/// What a kernel is given.
pub struct Resources {
    settings: Vec<(&'static str, u32)>,
    /// The scalar registers, with those that the hardware keeps at their end, where that is not fixed.
    scalars: Option<u32>,
    /// Its entry in the metadata, if there is metadata.
    stated: Option<Option<Stated>>,
    /// `.amdhsa_next_free_vgpr` and `_sgpr` as the source has them, before they are rounded up.
    pub declared: [Option<u32>; 2],
}

impl Resources {
    pub fn new(target: Target, descriptor: &Descriptor, stated: Option<Option<Stated>>) -> Self {
        Self {
            settings: descriptor::decode(target, descriptor),
            scalars: descriptor::all_scalars(target, descriptor),
            stated,
            declared: [None; 2],
        }
    }

    /// The value of a directive whose default is 0.
    fn get(&self, name: &str) -> u32 {
        self.settings
            .iter()
            .find(|setting| setting.0 == name)
            .map_or(0, |setting| setting.1)
    }

    pub fn entry(&self) -> Entry {
        Entry::Kernel {
            tg_split: self.get("tg_split") != 0,
            knows_aperture: self.get("user_sgpr_queue_ptr") != 0
                || self
                    .stated
                    .flatten()
                    .is_some_and(|stated| stated.has_aperture),
        }
    }

    pub fn check(&self, target: Target, kernel: &Kernel) -> Vec<Finding> {
        let mut findings = Vec::new();
        self.check_registers(target, kernel, &mut findings);
        let is_within_descriptor = findings.is_empty();
        match self.stated {
            None => {}
            Some(None) => findings.push(Finding::new(
                Rule::Metadata,
                0,
                "the metadata has no kernel whose `.symbol` is this descriptor",
                "add one: the runtime finds a kernel by its metadata",
            )),
            Some(Some(stated)) => {
                self.check_metadata(target, &stated, &mut findings);
                let counts = [
                    (File::Vector, "v", ".vgpr_count", stated.vectors),
                    (File::Scalar, "s", ".sgpr_count", stated.scalars),
                ];
                for (file, prefix, key, count) in
                    counts.into_iter().filter(|_| is_within_descriptor)
                {
                    if let Some(usage) =
                        count.and_then(|count| kernel.usage_past(file, count.try_into().ok()?))
                    {
                        let message = format!(
                            "`{prefix}{}` is past the metadata's `{key}` of {}",
                            usage.count - 1,
                            count.unwrap_or(0)
                        );
                        findings.push(Finding::new(
                            Rule::RegisterCount,
                            usage.at,
                            message,
                            format!("raise `{key}` to {} or more", usage.count),
                        ));
                    }
                }
            }
        }
        findings
    }

    fn check_registers(&self, target: Target, kernel: &Kernel, findings: &mut Vec<Finding>) {
        let mut require = |file, prefix: &str, allowed: u32, directive: &str, base: u32| {
            if let Some(usage) = kernel.usage_past(file, allowed) {
                let message = format!(
                    "`{prefix}{}` is past the {allowed} such registers that the descriptor gives",
                    usage.count - 1
                );
                let needed = (base + usage.count)
                    .next_multiple_of(if directive == "accum_offset" { 4 } else { 1 });
                findings.push(Finding::new(
                    Rule::RegisterCount,
                    usage.at,
                    message,
                    format!("raise `.amdhsa_{directive}` to {needed}"),
                ));
            }
        };
        let all = self
            .get("next_free_vgpr")
            .min(self.declared[0].unwrap_or(u32::MAX))
            + 8 * self.get("shared_vgpr_count");
        let split = Some(self.get("accum_offset")).filter(|_| target.chip().has(UNIFIED_REGISTERS));
        // The two files are one, so a kernel that has no accumulation registers may use their room.
        let has_accumulation = kernel.usage_past(File::Accumulation, 0).is_some();
        match split.filter(|&split| split < all && has_accumulation) {
            Some(split) => require(File::Vector, "v", split, "accum_offset", 0),
            // Such a kernel asks for more as it runs.
            None if target.generation() >= 12
                && kernel.usage_past(File::Vector, all).is_some()
                && kernel.has("s_alloc_vgpr") => {}
            None => require(File::Vector, "v", all, "next_free_vgpr", 0),
        }
        let base = split.unwrap_or(0);
        require(
            File::Accumulation,
            "a",
            all.saturating_sub(base),
            "next_free_vgpr",
            base,
        );
        // The count that `dis` writes says no more than the descriptor does.
        let declared = self.declared[1].filter(|&count| count != self.get("next_free_sgpr"));
        let own = |all: u32| {
            let fewest = all.saturating_sub(descriptor::extra_scalars(target, true, true, true));
            let touches =
                |pair: u16| kernel.touches_scalar(pair) || kernel.touches_scalar(pair + 1);
            let extra = || {
                descriptor::extra_scalars(
                    target,
                    touches(VCC),
                    touches(FLAT_SCRATCH),
                    target.xnack == Some(true),
                )
            };
            kernel
                .usage_past(File::Scalar, fewest)
                .map_or(fewest, |_| all.saturating_sub(extra()))
        };
        if let Some(allowed) = declared.into_iter().chain(self.scalars.map(own)).min() {
            require(File::Scalar, "s", allowed, "next_free_sgpr", 0);
        }
    }

    fn check_metadata(&self, target: Target, stated: &Stated, findings: &mut Vec<Finding>) {
        let mut disagree = |key: &str, stated: u64, directive: &str, given: u32| {
            let message =
                format!("the metadata has `{key}: {stated}`, and the descriptor gives {given}");
            let help = format!("make `{key}` and `.amdhsa_{directive}` agree");
            findings.push(Finding::new(Rule::Metadata, 0, message, help));
        };
        for ((key, directive), value) in SHARED.into_iter().zip(stated.shared) {
            let given = match (directive, self.get(directive)) {
                ("wavefront_size32", _) => target.wave_size(),
                // The descriptor need not give it.
                ("kernarg_size", 0) => continue,
                (_, given) => given,
            };
            if let Some(value) = value.filter(|&value| value != given.into()) {
                disagree(key, value, directive, given);
            }
        }
        // gfx9 hands out scalar registers 16 at a time.
        let scalars = self
            .scalars
            .map(|all| all.next_multiple_of(if target.generation() == 9 { 16 } else { 8 }));
        // A descriptor may give more than is used, to keep the number of waves down.
        let counts = [
            (
                ".vgpr_count",
                stated.vectors,
                "next_free_vgpr",
                Some(self.get("next_free_vgpr")),
            ),
            (".sgpr_count", stated.scalars, "next_free_sgpr", scalars),
        ];
        for (key, value, directive, given) in counts {
            if let Some((value, given)) = value
                .zip(given)
                .filter(|&(value, given)| value > given.into())
            {
                disagree(key, value, directive, given);
            }
        }
    }
}
