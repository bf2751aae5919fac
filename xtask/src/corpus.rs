//! NVIDIA's libraries, and the cubins that cuobjdump finds in them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::package::Package;
use crate::{cache, nvidia, process};

/// A shared library that holds GPU code.
pub struct Library {
    /// The library and its version.
    pub name: &'static str,
    package: Package,
    file: &'static str,
    /// A target whose cuobjdump reads the whole library. Later ones refuse any that holds sm_30.
    pub tools: u32,
}

/// cuRAND of CUDA 13: sm_75 and later.
pub const CURAND: Library = Library {
    name: "curand-10.4.5.76",
    package: Package::Pip {
        folder: "nvidia-curand",
        pins: &["nvidia-curand==10.4.5.76"],
    },
    file: "nvidia/cu13/lib/libcurand.so.10",
    tools: nvidia::NEWEST,
};

/// cuRAND of CUDA 12: sm_50 and later, in both ELF ABI versions.
pub const CURAND_12: Library = Library {
    name: "curand-10.3.10.19",
    package: Package::Pip {
        folder: "nvidia-curand-cu12",
        pins: &["nvidia-curand-cu12==10.3.10.19"],
    },
    file: "nvidia/curand/lib/libcurand.so.10",
    tools: nvidia::NEWEST,
};

const CUBLAS_PACKAGE: Package = Package::Pip {
    folder: "nvidia-cublas",
    pins: &["nvidia-cublas==13.11.0.59"],
};

/// cuBLAS.
pub const CUBLAS: Library = Library {
    name: "cublas-13.11.0.59",
    package: CUBLAS_PACKAGE,
    file: "nvidia/cu13/lib/libcublas.so.13",
    tools: nvidia::NEWEST,
};

/// cuBLASLt, 500 MB, which holds the tensor-core kernels.
pub const CUBLAS_LT: Library = Library {
    name: "cublasLt-13.11.0.59",
    package: CUBLAS_PACKAGE,
    file: "nvidia/cu13/lib/libcublasLt.so.13",
    tools: nvidia::NEWEST,
};

const CUDA_9: Package = Package::Conda {
    folder: "cudatoolkit-9.2",
    pins: &["cudatoolkit=9.2.148"],
};

/// cuRAND of CUDA 9: sm_30 to sm_70.
pub const CURAND_9: Library = Library {
    name: "curand-9.2.148",
    package: CUDA_9,
    file: "lib/libcurand.so.9.2.148",
    tools: 35,
};

/// cuBLAS of CUDA 9: sm_30 to sm_70.
pub const CUBLAS_9: Library = Library {
    name: "cublas-9.2.148",
    package: CUDA_9,
    file: "lib/libcublas.so.9.2.148",
    tools: 35,
};

/// cuSPARSELt, which no conformance step rebuilds.
pub const CUSPARSE_LT: Library = Library {
    name: "cusparseLt-0.10.0",
    package: Package::Pip {
        folder: "nvidia-cusparselt-cu13",
        pins: &["nvidia-cusparselt-cu13==0.10.0"],
    },
    file: "nvidia/cu13/lib/libcusparseLt.so.0",
    tools: nvidia::NEWEST,
};

/// Libraries that only the latency models learn from, for targets that the others hold little of.
pub const FOR_LATENCIES: [&Library; 2] = [
    &CUSPARSE_LT,
    &Library {
        name: "nccl-2.32.7",
        package: Package::Pip {
            folder: "nvidia-nccl-cu13",
            pins: &["nvidia-nccl-cu13==2.32.7"],
        },
        file: "nvidia/nccl/lib/libnccl.so.2",
        tools: nvidia::NEWEST,
    },
];

/// Every library, with the largest last.
pub const LIBRARIES: [&Library; 6] = [
    &CURAND, &CURAND_12, &CUBLAS, &CURAND_9, &CUBLAS_9, &CUBLAS_LT,
];

/// A cubin on disk.
#[derive(Clone)]
pub struct Cubin {
    pub path: PathBuf,
    /// The number of its target: 90 for sm_90 and sm_90a.
    pub sm: u32,
}

impl Cubin {
    /// Takes the target from a name that ends like `.sm_90a.cubin`.
    pub fn named(path: PathBuf) -> Result<Self> {
        let arch = path.file_stem().map(Path::new).and_then(Path::extension);
        let arch = arch.with_context(|| format!("{} names no target", path.display()))?;
        let sm = nvidia::sm_number(&arch.to_string_lossy())?;
        Ok(Self { path, sm })
    }
}

impl Library {
    /// The shared library.
    pub fn path(&self) -> Result<PathBuf> {
        self.package.file(self.file)
    }

    /// The library's cubins, sorted by name.
    pub fn cubins(&self) -> Result<Vec<Cubin>> {
        let folder = cache::folder(&format!("cubins/{}", self.name), |empty| {
            let mut cuobjdump = nvidia::command("cuobjdump", self.tools)?;
            cuobjdump.args(["-xelf", "all"]).arg(self.path()?);
            process::output(cuobjdump.current_dir(empty)).map(drop)
        })?;
        cache::files_in(&folder)?
            .into_iter()
            .map(Cubin::named)
            .collect()
    }
}

/// The cubins of all libraries for one target number, its `a` and `f` variants included.
pub fn cubins(sm: u32) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for library in LIBRARIES {
        let matching = library.cubins()?.into_iter().filter(|cubin| cubin.sm == sm);
        paths.extend(matching.map(|cubin| cubin.path));
    }
    Ok(paths)
}
