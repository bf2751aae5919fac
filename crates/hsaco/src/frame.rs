//! What a kernel declares besides its registers: parameters, memory and launch bounds.

use gpuasm_amdgpu::Target;
use gpuasm_amdgpu::chips::{GFX125, UNIFIED_REGISTERS};

/// The most work-items in a work-group.
pub const MOST_WORK_ITEMS: u32 = 1024;
/// What an offset of a scalar load reaches on every processor from gfx8 on.
const MOST_PARAMETER_BYTES: u32 = 1 << 20;

/// The arguments that the runtime adds from code object version 5 on: each name after `hidden_`,
/// its offset and its size.
#[rustfmt::skip]
const IMPLICIT_PARAMETERS: [(&str, u32, u32); 13] = [
    ("block_count_x", 0, 4), ("block_count_y", 4, 4), ("block_count_z", 8, 4),
    ("group_size_x", 12, 2), ("group_size_y", 14, 2), ("group_size_z", 16, 2),
    ("remainder_x", 18, 2), ("remainder_y", 20, 2), ("remainder_z", 22, 2),
    ("global_offset_x", 40, 8), ("global_offset_y", 48, 8), ("global_offset_z", 56, 8),
    ("grid_dims", 64, 2),
];
const IMPLICIT_BYTES: u32 = 256;

/// What the runtime takes a parameter for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    Value,
    Pointer,
    /// It supplies the value itself, by the parameter's name.
    Implicit,
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub offset: u32,
    pub size: u32,
    pub passing: Passing,
}

/// The methods return an offset, or why there is none.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub parameters: Vec<Parameter>,
    pub parameter_bytes: u32,
    pub parameter_alignment: u32,
    pub shared_bytes: u32,
    has_dynamic_shared: bool,
    pub local_bytes: u32,
    /// `.maxntid` as a product, and `.reqntid`.
    pub most_work_items: Option<u32>,
    pub required_size: Option<[u32; 3]>,
    /// `.maxnreg` and `.regcount`.
    pub most_registers: Option<u16>,
    pub least_registers: u16,
}

/// The bytes that the offset of a scalar load counts.
pub fn parameter_unit(target: Target) -> u32 {
    if target.generation() < 8 { 4 } else { 1 }
}

/// Reserves `size` bytes after `used`, unless that passes `limit`.
fn reserve(used: &mut u32, size: u32, align: u32, limit: u32, what: &str) -> Result<u32, String> {
    if !align.is_power_of_two() {
        return Err("an alignment is a power of two".into());
    }
    let start = u64::from(*used).next_multiple_of(align.into());
    *used = u32::try_from(start + u64::from(size))
        .ok()
        .filter(|&end| end <= limit)
        .ok_or_else(|| format!("this passes the limit of {limit} bytes of {what}"))?;
    Ok(start as u32)
}

impl Frame {
    pub fn add_parameter(
        &mut self,
        target: Target,
        name: &str,
        size: u32,
        align: u32,
        passing: Passing,
    ) -> Result<u32, String> {
        if size == 0 {
            return Err("a parameter has at least one byte".into());
        }
        let offset = self.reserve_parameter(size, align)?;
        if offset % parameter_unit(target) != 0 {
            return Err("before gfx8, a parameter must start at a multiple of 4 bytes".into());
        }
        self.parameters.push(Parameter {
            name: name.into(),
            offset,
            size,
            passing,
        });
        Ok(offset)
    }

    /// Returns the parameters that it has added.
    pub fn add_implicit_parameters(&mut self) -> Result<&[Parameter], String> {
        let (start, first) = (
            self.reserve_parameter(IMPLICIT_BYTES, 8)?,
            self.parameters.len(),
        );
        self.parameters
            .extend(IMPLICIT_PARAMETERS.map(|(name, offset, size)| Parameter {
                name: format!("hidden_{name}"),
                offset: start + offset,
                size,
                passing: Passing::Implicit,
            }));
        Ok(&self.parameters[first..])
    }

    pub fn has_implicit_parameters(&self) -> bool {
        self.parameters
            .last()
            .is_some_and(|last| last.passing == Passing::Implicit)
    }

    fn reserve_parameter(&mut self, size: u32, align: u32) -> Result<u32, String> {
        if self.has_implicit_parameters() {
            return Err("no parameter can follow the implicit ones".into());
        }
        let offset = reserve(
            &mut self.parameter_bytes,
            size,
            align,
            MOST_PARAMETER_BYTES,
            "parameters",
        )?;
        self.parameter_alignment = self.parameter_alignment.max(align);
        Ok(offset)
    }

    /// With no `size`, it is the LDS that the launch adds.
    pub fn add_shared(
        &mut self,
        target: Target,
        size: Option<u32>,
        align: u32,
    ) -> Result<u32, String> {
        if self.has_dynamic_shared {
            return Err("no shared memory can follow the dynamic part".into());
        }
        let kibibytes = match target.chip() {
            chip if chip.generation == 6 => 32,
            chip if chip.name == "gfx950" => 160,
            chip if chip.has(GFX125) => 320,
            _ => 64,
        };
        let offset = reserve(
            &mut self.shared_bytes,
            size.unwrap_or(0),
            align,
            kibibytes << 10,
            "LDS",
        )?;
        self.has_dynamic_shared = size.is_none();
        Ok(offset)
    }

    pub fn add_local(&mut self, target: Target, size: u32, align: u32) -> Result<u32, String> {
        // The field that holds a wave's scratch size: its bits, and the bytes that it counts.
        let (bits, unit) = match target.generation() {
            ..11 => (13, 1024),
            11 => (15, 256),
            _ => (18, 256),
        };
        let limit = ((1 << bits) - 1) * unit / target.wave_size();
        reserve(&mut self.local_bytes, size, align, limit, "scratch memory")
    }

    /// The largest work-group that the kernel is declared for.
    pub fn work_items(&self) -> Option<u32> {
        self.required_size
            .map(|size| size.iter().product())
            .or(self.most_work_items)
    }
}

/// The vector registers that each wave can have when `waves` share one SIMD.
pub fn registers_for_waves(target: Target, waves: u32) -> u32 {
    const LARGER_FILES: [&str; 5] = ["gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201"];
    let chip = target.chip();
    let (file, granule) = match chip.generation {
        _ if chip.has(UNIFIED_REGISTERS) => (512, 8),
        ..10 => (256, 4),
        _ if LARGER_FILES.contains(&chip.name) => {
            (1536 * 32 / target.wave_size(), 24 * 32 / target.wave_size())
        }
        _ => (1024 * 32 / target.wave_size(), 16 * 32 / target.wave_size()),
    };
    file / waves / granule * granule
}

/// The same for the waves of a work-group of `work_items`.
pub fn registers_for_group(target: Target, work_items: u32, is_in_one_unit: bool) -> u32 {
    let simds = if target.generation() >= 10 && is_in_one_unit {
        2
    } else {
        4
    };
    registers_for_waves(
        target,
        work_items.div_ceil(target.wave_size()).div_ceil(simds),
    )
}
