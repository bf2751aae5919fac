//! NVIDIA's tools. For each target the reference is the newest release that knows it.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::package::Package;

/// The number to pass where the target does not matter, to get the newest tools.
pub const NEWEST: u32 = u32::MAX;
/// The oldest target that a pinned nvdisasm, cuobjdump or ptxas knows.
pub const OLDEST: u32 = 35;
/// The oldest target that the pinned nvcc knows.
pub const OLDEST_FOR_NVCC: u32 = 75;

const CUDA_13: Package = Package::Pip {
    folder: "cuda-13.5",
    pins: &[
        "nvidia-cuda-nvdisasm==13.5.76",
        "nvidia-cuda-cuobjdump==13.5.76",
        "nvidia-cuda-nvcc==13.5.79.post1",
        "nvidia-cuda-crt==13.5.79",
        "nvidia-cuda-runtime==13.5.76",
        "nvidia-cuda-cccl==13.3.5.0.6",
        "nvidia-nvvm==13.5.79",
    ],
};

const CUDA_12: Package = Package::Conda {
    folder: "cuda-12.9",
    pins: &["cuda-nvdisasm=12.9.88", "cuda-cuobjdump=12.9.82"],
};

const PTXAS_12: Package = Package::Pip {
    folder: "nvidia-cuda-nvcc-cu12",
    pins: &["nvidia-cuda-nvcc-cu12==12.9.86"],
};

/// The last release that knows sm_35 and sm_37.
const CUDA_11: Package = Package::Debian {
    folder: "cuda-11.8",
    pins: &["nvidia-cuda-toolkit=11.8.89~11.8.0-5~deb12u1"],
};

/// The path of `nvdisasm`, `cuobjdump`, `ptxas`, `nvcc`, `nvlink` or `fatbinary` for a target.
pub fn tool(name: &str, sm: u32) -> Result<PathBuf> {
    // CUDA 13 calls sm_101 sm_110.
    let needs_cuda_12 = matches!(sm, 50..75 | 101);
    match name {
        "nvdisasm" | "cuobjdump" if needs_cuda_12 => CUDA_12.file(&format!("bin/{name}")),
        "ptxas" if needs_cuda_12 => PTXAS_12.file("nvidia/cuda_nvcc/bin/ptxas"),
        "nvdisasm" | "cuobjdump" | "ptxas" | "nvlink" | "fatbinary" if matches!(sm, 35 | 37) => {
            CUDA_11.file(&format!("usr/bin/{name}"))
        }
        _ if needs_cuda_12 || sm < 50 => bail!("no {name} is pinned for sm_{sm}"),
        _ => CUDA_13.file(&format!("nvidia/cu13/bin/{name}")),
    }
}

/// A command that runs [`tool`] and lets it find the other tools of its release.
pub fn command(name: &str, sm: u32) -> Result<Command> {
    let tool = tool(name, sm)?;
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let siblings = tool.parent().map(PathBuf::from);
    let path = std::env::join_paths(
        siblings
            .into_iter()
            .chain(std::env::split_paths(&inherited)),
    )?;
    let mut command = Command::new(tool);
    command.env("PATH", path);
    Ok(command)
}

/// The number in a target's name: 90 for `sm_90a`.
pub fn sm_number(arch: &str) -> Result<u32> {
    arch.strip_prefix("sm_")
        .and_then(|rest| rest.trim_end_matches(['a', 'f']).parse().ok())
        .with_context(|| format!("`{arch}` is not a target such as sm_90a"))
}
