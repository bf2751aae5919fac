//! Kernel descriptors, and the `.amdhsa_` directives that stand for them.

use gpuasm_amdgpu::Target;
use gpuasm_amdgpu::chips::{ARCHITECTED_SCRATCH, GFX125, SGPR_INIT_BUG, UNIFIED_REGISTERS, XNACK};

pub const SIZE: usize = 64;
/// Where a descriptor holds the distance from itself to its kernel's code.
pub const ENTRY: usize = 16;
/// Kernels start at multiples of this.
pub const CODE_ALIGNMENT: u64 = 256;

/// The words that fill the room between kernels. The second exists from gfx10 on.
pub const S_NOP: u32 = 0xbf80_0000;
const S_CODE_END: u32 = 0xbf9f_0000;

/// What fills the room between functions.
pub const FILLERS: [u32; 3] = [0, S_NOP, S_CODE_END];

/// Whether `bytes` are all [`FILLERS`].
pub fn is_padding(bytes: &[u8]) -> bool {
    let (words, rest) = bytes.as_chunks();
    rest.iter().all(|&byte| byte == 0)
        && words
            .iter()
            .all(|word| FILLERS.contains(&u32::from_le_bytes(*word)))
}

pub type Descriptor = [u32; SIZE / 4];

const RSRC3: usize = 11;
const RSRC1: usize = 12;
const RSRC2: usize = 13;
const PROPERTIES: usize = 14;

/// One directive, without its `.amdhsa_`.
pub struct Setting {
    pub name: &'static str,
    dword: usize,
    shift: u32,
    /// 0 for one that only goes into the register counts.
    width: u32,
    default: u32,
}

impl Setting {
    fn get(&self, descriptor: &Descriptor) -> u32 {
        (u64::from(descriptor[self.dword] >> self.shift) & ((1 << self.width) - 1)) as u32
    }
}

/// The user SGPRs that each of these turns on.
pub const USER_REGISTERS: [(&str, u32); 8] = [
    ("user_sgpr_private_segment_buffer", 4),
    ("user_sgpr_dispatch_ptr", 2),
    ("user_sgpr_queue_ptr", 2),
    ("user_sgpr_kernarg_segment_ptr", 2),
    ("user_sgpr_dispatch_id", 2),
    ("user_sgpr_flat_scratch_init", 2),
    ("user_sgpr_private_segment_size", 1),
    ("user_sgpr_kernarg_preload_length", 1),
];

/// The directives of `target`, in the order in which LLVM prints them.
#[rustfmt::skip]
pub fn settings(target: Target) -> Vec<Setting> {
    let (generation, chip) = (target.generation(), target.chip());
    let (own_scratch, unified, gfx125) = (!chip.has(ARCHITECTED_SCRATCH), chip.has(UNIFIED_REGISTERS), chip.has(GFX125));
    let rows = [
        (true, "group_segment_fixed_size", 0, 0, 32, 0),
        (true, "private_segment_fixed_size", 1, 0, 32, 0),
        (true, "kernarg_size", 2, 0, 32, 0),
        (true, "user_sgpr_count", RSRC2, 1, 5 + u32::from(gfx125), 0),
        (own_scratch, "user_sgpr_private_segment_buffer", PROPERTIES, 0, 1, 0),
        (true, "user_sgpr_dispatch_ptr", PROPERTIES, 1, 1, 0),
        (true, "user_sgpr_queue_ptr", PROPERTIES, 2, 1, 0),
        (true, "user_sgpr_kernarg_segment_ptr", PROPERTIES, 3, 1, 0),
        (true, "user_sgpr_dispatch_id", PROPERTIES, 4, 1, 0),
        (own_scratch, "user_sgpr_flat_scratch_init", PROPERTIES, 5, 1, 0),
        (unified || gfx125, "user_sgpr_kernarg_preload_length", PROPERTIES, 16, 7, 0),
        (unified || gfx125, "user_sgpr_kernarg_preload_offset", PROPERTIES, 23, 9, 0),
        (true, "user_sgpr_private_segment_size", PROPERTIES, 6, 1, 0),
        (generation >= 10, "wavefront_size32", PROPERTIES, 10, 1, u32::from(target.wave_size() == 32)),
        (true, "uses_dynamic_stack", PROPERTIES, 11, 1, 0),
        (own_scratch, "system_sgpr_private_segment_wavefront_offset", RSRC2, 0, 1, 0),
        (!own_scratch, "enable_private_segment", RSRC2, 0, 1, 0),
        (true, "system_sgpr_workgroup_id_x", RSRC2, 7, 1, 1),
        (true, "system_sgpr_workgroup_id_y", RSRC2, 8, 1, 0),
        (true, "system_sgpr_workgroup_id_z", RSRC2, 9, 1, 0),
        (true, "system_sgpr_workgroup_info", RSRC2, 10, 1, 0),
        (true, "system_vgpr_workitem_id", RSRC2, 11, 2, 0),
        (true, "next_free_vgpr", RSRC1, 0, 6, 0),
        (true, "next_free_sgpr", RSRC1, 6, if generation < 10 { 4 } else { 0 }, 0),
        (unified, "accum_offset", RSRC3, 0, 6, 0),
        (gfx125, "named_barrier_count", RSRC3, 14, 3, 0),
        (true, "reserve_vcc", 0, 0, 0, 1),
        (generation >= 7 && own_scratch, "reserve_flat_scratch", 0, 0, 0, 1),
        (generation >= 8, "reserve_xnack_mask", 0, 0, 0, u32::from(uses_xnack(target))),
        (true, "float_round_mode_32", RSRC1, 12, 2, 0),
        (true, "float_round_mode_16_64", RSRC1, 14, 2, 0),
        (true, "float_denorm_mode_32", RSRC1, 16, 2, 0),
        (true, "float_denorm_mode_16_64", RSRC1, 18, 2, 3),
        (generation < 12, "dx10_clamp", RSRC1, 21, 1, 1),
        (generation < 12, "ieee_mode", RSRC1, 23, 1, 1),
        (generation >= 9, "fp16_overflow", RSRC1, 26, 1, 0),
        (unified, "tg_split", RSRC3, 16, 1, 0),
        (generation >= 10 && !gfx125, "workgroup_processor_mode", RSRC1, 29, 1, u32::from(!target.cu_mode)),
        (generation >= 10, "memory_ordered", RSRC1, 30, 1, 1),
        (generation >= 10, "forward_progress", RSRC1, 31, 1, 1),
        ((10..12).contains(&generation), "shared_vgpr_count", RSRC3, 0, 4, 0),
        (generation >= 11, "inst_pref_size", RSRC3, 4, if generation == 11 { 6 } else { 8 }, 0),
        (generation >= 12, "round_robin_scheduling", RSRC1, 21, 1, 0),
        (true, "exception_fp_ieee_invalid_op", RSRC2, 24, 1, 0),
        (true, "exception_fp_denorm_src", RSRC2, 25, 1, 0),
        (true, "exception_fp_ieee_div_zero", RSRC2, 26, 1, 0),
        (true, "exception_fp_ieee_overflow", RSRC2, 27, 1, 0),
        (true, "exception_fp_ieee_underflow", RSRC2, 28, 1, 0),
        (true, "exception_fp_ieee_inexact", RSRC2, 29, 1, 0),
        (true, "exception_int_div_zero", RSRC2, 30, 1, 0),
    ];
    let mut settings = Vec::with_capacity(rows.len());
    for &(_, name, dword, shift, width, default) in rows.iter().filter(|row| row.0) {
        settings.push(Setting { name, dword, shift, width, default });
    }
    settings
}

fn uses_xnack(target: Target) -> bool {
    target.chip().has(XNACK) && target.xnack != Some(false)
}

/// The scalar registers that the hardware puts after a kernel's own.
pub fn extra_scalars(target: Target, vcc: bool, flat_scratch: bool, xnack: bool) -> u32 {
    match target.generation() {
        ..8 if flat_scratch => 4,
        8 | 9 if flat_scratch || target.chip().has(ARCHITECTED_SCRATCH) => 6,
        8 | 9 if xnack => 4,
        _ => 2 * u32::from(vcc),
    }
}

/// The same, for a kernel whose directives are `written`.
pub fn reserved_scalars(target: Target, written: impl Fn(&str) -> Option<u32>) -> u32 {
    let [vcc, flat_scratch] =
        ["reserve_vcc", "reserve_flat_scratch"].map(|name| written(name) != Some(0));
    extra_scalars(target, vcc, flat_scratch, uses_xnack(target))
}

/// Ends a section of code as LLVM does, so that no prefetch reads past it.
pub fn pad_code_end(target: Target, code: &mut Vec<u8>) {
    let (line, bytes, filler) = match target.generation() {
        _ if target.chip().has(UNIFIED_REGISTERS) => (64, 1024, S_NOP),
        ..10 => return,
        10 => (64, 192, S_CODE_END),
        _ => (128, 384, S_CODE_END),
    };
    if !code.ends_with(&filler.to_le_bytes().repeat(bytes / 4)) {
        code.resize(code.len().next_multiple_of(4), 0);
        let padding = code.len().next_multiple_of(line) + bytes - code.len();
        code.extend(filler.to_le_bytes().repeat(padding / 4));
    }
}

/// The scalar registers that a kernel can have besides all of those.
pub fn own_scalars(target: Target) -> u16 {
    let extra = extra_scalars(target, true, true, true) as u16;
    match target.generation() {
        _ if target.chip().has(SGPR_INIT_BUG) => 96 - extra,
        ..8 => target.scalar_registers() - extra,
        _ => target.scalar_registers(),
    }
}

/// What a kernel's accumulation and vector registers count for together.
pub fn all_vectors(target: Target, accumulation: i64, vector: i64) -> i64 {
    match accumulation > 0 && target.chip().has(UNIFIED_REGISTERS) {
        true => (vector.wrapping_add(3) & !3).wrapping_add(accumulation),
        false => accumulation.max(vector),
    }
}

fn vector_granule(target: Target, is_wave32: bool) -> u32 {
    match target.chip() {
        chip if chip.has(UNIFIED_REGISTERS) => 8,
        chip => (4 << u32::from(is_wave32)) << u32::from(chip.has(GFX125)),
    }
}

/// The scalar registers of the kernel with the [`extra_scalars`]. From gfx10 on, every wave has all.
pub fn all_scalars(target: Target, descriptor: &Descriptor) -> Option<u32> {
    (target.generation() < 10).then(|| ((descriptor[RSRC1] >> 6 & 15) + 1) * 8)
}

/// The lanes of the kernel's waves.
pub fn wave_size(descriptor: &Descriptor) -> u32 {
    64 >> (descriptor[PROPERTIES] >> 10 & 1)
}

pub fn from_bytes(bytes: &[u8]) -> Option<Descriptor> {
    let dwords = bytes.first_chunk::<SIZE>()?.as_chunks().0;
    Some(std::array::from_fn(|index| {
        u32::from_le_bytes(dwords[index])
    }))
}

/// The descriptor that the `given` directives make, or the one at fault and why.
pub fn encode(target: Target, given: &[(&str, u32)]) -> Result<Descriptor, (&'static str, String)> {
    let settings = settings(target);
    let written = |name: &str| {
        given
            .iter()
            .find(|setting| setting.0 == name)
            .map(|setting| setting.1)
    };
    let default = |name: &str| {
        settings
            .iter()
            .find(|setting| setting.name == name)
            .map_or(0, |setting| setting.default)
    };
    let value = |name: &str| written(name).unwrap_or_else(|| default(name));
    let implied = USER_REGISTERS.iter().fold(0u32, |sum, (name, count)| {
        sum.saturating_add(value(name).saturating_mul(*count))
    });
    let user_count = written("user_sgpr_count").unwrap_or(implied);
    let (preloaded, vectors) = (
        value("user_sgpr_kernarg_preload_length"),
        value("next_free_vgpr").max(1),
    );
    let vector_blocks =
        vectors.div_ceil(vector_granule(target, value("wavefront_size32") == 1)) - 1;

    let mut descriptor = Descriptor::default();
    for Setting {
        name,
        dword,
        shift,
        width,
        default,
    } in &settings
    {
        let (name, number) = (*name, written(name).unwrap_or(*default));
        let fail = |rule: &str| Err((name, format!("`.amdhsa_{name}` {rule}")));
        let field = match name {
            "next_free_vgpr" | "next_free_sgpr" | "accum_offset" if written(name).is_none() => {
                return fail("is missing");
            }
            "user_sgpr_count" if user_count < implied => {
                return fail(&format!("is below the {implied} that are turned on"));
            }
            "user_sgpr_count" => user_count,
            "user_sgpr_kernarg_preload_length"
                if number > 16 << u32::from(target.chip().has(GFX125)) =>
            {
                return fail("is more than the user SGPRs");
            }
            "user_sgpr_kernarg_preload_offset"
                if preloaded > 0
                    && (1..4 * (u64::from(preloaded) + u64::from(number)))
                        .contains(&value("kernarg_size").into()) =>
            {
                return fail("and its length reach past the kernel's arguments");
            }
            "next_free_vgpr" => vector_blocks,
            "next_free_sgpr" if *width == 0 => 0,
            "next_free_sgpr" => {
                let own = if preloaded > 0 {
                    number.max(user_count)
                } else {
                    number
                };
                let all = own.saturating_add(reserved_scalars(target, written));
                let has_bug = target.chip().has(SGPR_INIT_BUG);
                let limit = if has_bug {
                    96
                } else {
                    target.scalar_registers().into()
                };
                if (if has_bug || target.generation() < 8 {
                    all
                } else {
                    own
                }) > limit
                {
                    return fail(&format!(
                        "passes the {limit} scalar registers of {}",
                        target.chip().name
                    ));
                }
                if has_bug { limit } else { all.max(1) }.div_ceil(8) - 1
            }
            "accum_offset" if number % 4 != 0 || !(4..=256).contains(&number) => {
                return fail("is a multiple of 4 from 4 to 256");
            }
            "accum_offset" if number / 4 > vectors.div_ceil(4) => {
                return fail("lies past `.amdhsa_next_free_vgpr`");
            }
            "accum_offset" => number / 4 - 1,
            "reserve_xnack_mask" if number != *default => {
                return fail("disagrees with the target's xnack setting");
            }
            "shared_vgpr_count" if number > 0 && written("wavefront_size32") == Some(1) => {
                return fail("needs wave64");
            }
            "shared_vgpr_count" if number.saturating_mul(2).saturating_add(vector_blocks) > 63 => {
                return fail("leaves too few registers");
            }
            _ => number,
        };
        if u64::from(field) >> (*width).max(1) != 0 {
            return fail("is too large");
        }
        descriptor[*dword] |= if *width == 0 { 0 } else { field << shift };
    }
    Ok(descriptor)
}

/// The directives that come nearest to `descriptor`, but for those that have their defaults.
pub fn decode(target: Target, descriptor: &Descriptor) -> Vec<(&'static str, u32)> {
    let settings = settings(target);
    let field = |name: &str| {
        settings
            .iter()
            .find(|setting| setting.name == name)
            .map_or(0, |setting| setting.get(descriptor))
    };
    let is_wave32 = target.generation() >= 10 && wave_size(descriptor) == 32;
    let mut given = Vec::new();
    for setting in &settings {
        let value = setting.get(descriptor);
        match setting.name {
            "next_free_vgpr" => given.push((
                setting.name,
                (value + 1) * vector_granule(target, is_wave32),
            )),
            "next_free_sgpr" if setting.width == 0 => given.push((setting.name, 0)),
            "next_free_sgpr" => {
                let own = (value + 1) * 8 - extra_scalars(target, true, true, true);
                given.push((setting.name, own.min(target.scalar_registers().into())));
            }
            "accum_offset" => given.push((setting.name, (value + 1) * 4)),
            "user_sgpr_count"
                if value
                    == USER_REGISTERS
                        .iter()
                        .map(|(name, count)| field(name) * count)
                        .sum() => {}
            "wavefront_size32" | "user_sgpr_count" => given.push((setting.name, value)),
            _ if setting.width > 0 && value != setting.default => given.push((setting.name, value)),
            _ => {}
        }
    }
    given
}
