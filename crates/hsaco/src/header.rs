//! The target and the code object version, as an ELF header holds them.

use gpuasm_amdgpu::Target;
use gpuasm_amdgpu::chips::{CHIPS, SRAMECC, XNACK};
use gpuasm_elf::{Class, Header, consts};

use crate::Error;

/// The version of a source that names none.
pub const DEFAULT_VERSION: u8 = 6;

const ELFOSABI_AMDGPU_HSA: u8 = 64;

pub fn version_of(header: &Header) -> u8 {
    header.abi_version.saturating_add(2)
}

pub fn target_of(header: &Header) -> Result<Target, Error> {
    let machine = header.flags as u8;
    let chip = CHIPS.iter().find(|chip| chip.machine == machine);
    let chip = chip
        .ok_or_else(|| Error::Invalid(format!("the processor number {machine:#x} is not known")))?;
    let setting = |feature, position: u32| match version_of(header) {
        _ if !chip.has(feature) => None,
        ..4 => Some(header.flags >> (8 + position) & 1 != 0),
        _ => [None, None, Some(false), Some(true)][header.flags as usize >> (8 + 2 * position) & 3],
    };
    let mut target = Target::new(chip);
    (target.xnack, target.sramecc) = (setting(XNACK, 0), setting(SRAMECC, 1));
    Ok(target)
}

pub fn header_for(target: Target, version: u8, is_loadable: bool) -> Header {
    let chip = target.chip();
    let setting = |feature, value: Option<bool>| {
        if chip.has(feature) {
            value.map_or(1, |on| 2 + u32::from(on))
        } else {
            0
        }
    };
    let generic_version = u32::from(chip.name.ends_with("generic"));
    Header {
        os_abi: ELFOSABI_AMDGPU_HSA,
        abi_version: version.saturating_sub(2),
        flags: u32::from(chip.machine)
            | setting(XNACK, target.xnack) << 8
            | setting(SRAMECC, target.sramecc) << 10
            | generic_version << 24,
        ..Header::new(
            Class::Elf64,
            if is_loadable {
                consts::ET_DYN
            } else {
                consts::ET_REL
            },
            consts::EM_AMDGPU,
        )
    }
}
