//! The registers that a kernel starts with, and the code that makes them alike on all processors.

use gpuasm_amdgpu::chips::{ARCHITECTED_SCRATCH, UNIFIED_REGISTERS};
use gpuasm_amdgpu::{File, NamedRegister, Target};

use crate::descriptor::USER_REGISTERS;

/// Each name, its registers, and the setting that makes the hardware supply it.
#[rustfmt::skip]
const VALUES: [(&str, File, u8, &str); 11] = [
    ("kernarg", File::Scalar, 2, "user_sgpr_kernarg_segment_ptr"),
    ("workgroup_id.x", File::Scalar, 1, "system_sgpr_workgroup_id_x"),
    ("workgroup_id.y", File::Scalar, 1, "system_sgpr_workgroup_id_y"),
    ("workgroup_id.z", File::Scalar, 1, "system_sgpr_workgroup_id_z"),
    ("workitem_id.x", File::Vector, 1, WORKITEM_IDS),
    ("workitem_id.y", File::Vector, 1, WORKITEM_IDS),
    ("workitem_id.z", File::Vector, 1, WORKITEM_IDS),
    ("dispatch_ptr", File::Scalar, 2, "user_sgpr_dispatch_ptr"),
    ("queue_ptr", File::Scalar, 2, "user_sgpr_queue_ptr"),
    ("dispatch_id", File::Scalar, 2, "user_sgpr_dispatch_id"),
    ("scratch_buffer", File::Scalar, 4, SCRATCH_BUFFER),
];
const WORKGROUP: usize = 1;
const WORKITEM: usize = 4;
const WORKITEM_IDS: &str = "system_vgpr_workitem_id";
const SCRATCH_BUFFER: &str = "user_sgpr_private_segment_buffer";
const FLAT_SCRATCH: &str = "user_sgpr_flat_scratch_init";
const WAVE_OFFSET: &str = "system_sgpr_private_segment_wavefront_offset";

/// In wave32 these must start with 16 scalar registers, so clang pads the user registers.
const NEED_SIXTEEN_SCALARS: [&str; 3] = ["gfx1100", "gfx1102", "gfx11-generic"];

/// The names that every kernel of `target` has, before its own.
pub fn names(target: Target) -> impl Iterator<Item = (&'static str, NamedRegister)> {
    let has_buffer = !target.chip().has(ARCHITECTED_SCRATCH);
    let existing = VALUES
        .into_iter()
        .filter(move |value| has_buffer || value.3 != SCRATCH_BUFFER);
    existing.map(|(name, file, element, _)| {
        (
            name,
            NamedRegister {
                file,
                element,
                elements: None,
                first: None,
            },
        )
    })
}

/// What a kernel needs at its start.
pub struct Needs<'n> {
    /// Whether it uses each of the [`names`].
    pub is_used: &'n [bool],
    pub has_scratch: bool,
    pub has_scratch_instructions: bool,
}

/// How a kernel starts.
#[derive(Default)]
pub struct Entry {
    /// The directives of its descriptor, without `.amdhsa_`: its own, and those that follow.
    pub settings: Vec<(&'static str, u32)>,
    /// Where each of the [`names`] is.
    pub firsts: Vec<u16>,
    /// The vector and the scalar registers, from 0 up, that have values.
    pub vectors: u16,
    pub scalars: u16,
    /// Scalar registers below `scalars` that only pad.
    pub padding: std::ops::Range<u16>,
    /// The instructions before its first.
    pub code: Vec<String>,
}

impl Entry {
    /// `written` are the kernel's own settings. An error is the one that stands against a need.
    pub fn new(
        target: Target,
        written: Vec<(&'static str, u32)>,
        needs: &Needs,
    ) -> Result<Self, &'static str> {
        let mut entry = Self {
            settings: written,
            ..Self::default()
        };
        let used = VALUES
            .iter()
            .enumerate()
            .filter(|(index, _)| needs.is_used.get(*index) == Some(&true));
        for (index, (.., setting)) in used.rev() {
            entry.require(
                setting,
                if *setting == WORKITEM_IDS {
                    (index - WORKITEM) as u32
                } else {
                    1
                },
            )?;
        }
        let uses_buffer = needs.is_used.get(VALUES.len() - 1) == Some(&true);
        let sets_flat_scratch = needs.has_scratch
            && needs.has_scratch_instructions
            && !target.chip().has(ARCHITECTED_SCRATCH);
        if target.chip().has(ARCHITECTED_SCRATCH) && needs.has_scratch {
            entry.require("enable_private_segment", 1)?;
        } else if needs.has_scratch || uses_buffer {
            // The runtime looks at this bit to see whether scratch memory is needed.
            entry.require(SCRATCH_BUFFER, 1)?;
            entry.require(WAVE_OFFSET, 1)?;
        }
        if sets_flat_scratch {
            entry.require(FLAT_SCRATCH, 1)?;
        }
        entry.prefer(VALUES[0].3, 1);
        entry.prefer(VALUES[WORKGROUP].3, 1);
        let places = entry.lay_out(target);
        let place = |setting: &str| {
            places
                .iter()
                .find(|place| place.0 == setting)
                .map_or(0, |place| place.1)
        };
        entry.firsts = (0..names(target).count())
            .map(|index| match VALUES[index] {
                (_, File::Scalar, _, setting) => place(setting),
                _ => (index - WORKITEM) as u16,
            })
            .collect();
        if uses_buffer {
            entry.add_wave_offset(["s0", "s1"].map(String::from), 0, place(WAVE_OFFSET));
        }
        if sets_flat_scratch {
            entry.set_flat_scratch(target, place(FLAT_SCRATCH), place(WAVE_OFFSET));
        }
        entry.unpack_ids(target, needs.is_used);
        Ok(entry)
    }

    pub fn setting(&self, name: &str) -> Option<u32> {
        self.settings
            .iter()
            .find(|setting| setting.0 == name)
            .map(|setting| setting.1)
    }

    /// Sets what the kernel has not set itself, and returns the value.
    pub fn prefer(&mut self, name: &'static str, value: u32) -> u32 {
        self.setting(name).unwrap_or_else(|| {
            self.settings.push((name, value));
            value
        })
    }

    fn require(&mut self, name: &'static str, least: u32) -> Result<(), &'static str> {
        if self.prefer(name, least) < least {
            Err(name)
        } else {
            Ok(())
        }
    }

    /// Counts the registers, and returns the first scalar one of each setting.
    fn lay_out(&mut self, target: Target) -> Vec<(&'static str, u16)> {
        // A value that is too large is refused with the descriptor.
        let value = |entry: &Self, name| entry.setting(name).unwrap_or(0).min(64) as u16;
        let mut places = Vec::new();
        for (setting, count) in USER_REGISTERS {
            places.push((setting, self.scalars));
            self.scalars += value(self, setting) * count as u16;
        }
        let system = [
            VALUES[WORKGROUP].3,
            VALUES[WORKGROUP + 1].3,
            VALUES[WORKGROUP + 2].3,
            "system_sgpr_workgroup_info",
            WAVE_OFFSET,
        ];
        if NEED_SIXTEEN_SCALARS.contains(&target.chip().name) && target.wave_size() == 32 {
            let rest = 16u16.saturating_sub(system.iter().map(|name| value(self, name)).sum());
            self.prefer("user_sgpr_count", rest.max(self.scalars).into());
        }
        self.padding = self.scalars..value(self, "user_sgpr_count");
        self.scalars = self.scalars.max(self.padding.end);
        for setting in system {
            places.push((setting, self.scalars));
            self.scalars += value(self, setting);
        }
        self.vectors = value(self, WORKITEM_IDS) + 1;
        places
    }

    /// Adds the wave's offset in scratch memory to the address in the scalar pair `base`.
    fn add_wave_offset(&mut self, [low, high]: [String; 2], base: u16, offset: u16) {
        self.code
            .push(format!("s_add_u32 {low}, s{base}, s{offset}"));
        self.code
            .push(format!("s_addc_u32 {high}, s{}, 0", base + 1));
    }

    fn set_flat_scratch(&mut self, target: Target, base: u16, offset: u16) {
        if target.generation() < 10 {
            return self.add_wave_offset(
                ["lo", "hi"].map(|half| format!("flat_scratch_{half}")),
                base,
                offset,
            );
        }
        self.add_wave_offset(
            [base, base + 1].map(|half| format!("s{half}")),
            base,
            offset,
        );
        self.code
            .push(format!("s_setreg_b32 hwreg(HW_REG_FLAT_SCR_LO), s{base}"));
        self.code.push(format!(
            "s_setreg_b32 hwreg(HW_REG_FLAT_SCR_HI), s{}",
            base + 1
        ));
    }

    /// Gives each id that is used a register of its own, where the hardware does not.
    fn unpack_ids(&mut self, target: Target, is_used: &[bool]) {
        let is_packed =
            self.vectors > 1 && (target.generation() >= 11 || target.chip().has(UNIFIED_REGISTERS));
        for index in (WORKGROUP..WORKITEM + 3)
            .rev()
            .filter(|&index| is_used[index])
        {
            let register = self.firsts[index];
            self.code.push(match index - WORKGROUP {
                // A kernel cannot write the trap handler's registers, so even this one is copied.
                0 if target.generation() >= 12 => format!("s_mov_b32 s{register}, ttmp9"),
                1 if target.generation() >= 12 => format!("s_and_b32 s{register}, ttmp7, 0xffff"),
                2 if target.generation() >= 12 => format!("s_lshr_b32 s{register}, ttmp7, 16"),
                3.. if is_packed => format!("v_bfe_u32 v{register}, v0, {}, 10", 10 * register),
                _ => continue,
            });
        }
    }
}
