//! The GPU, through a driver that is loaded at run time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cudarc::driver::{
    CudaContext, CudaModule, DevicePtr, DeviceRepr, LaunchConfig, PushKernelArg, sys,
};
use cudarc::nvrtc::Ptx;

pub struct Gpu(Arc<CudaContext>);

/// An argument of a kernel.
pub enum Argument<'a> {
    /// Passed as a pointer to a copy, and updated from that afterwards.
    Buffer(&'a mut [u32]),
    /// Passed as it is.
    Word(u32),
    /// Rows of 64 halves, passed as a tensor map whose box is the whole matrix, swizzled by 128 bytes.
    Matrix(&'a [u32]),
}

#[repr(transparent)]
struct TensorMap(sys::CUtensorMap);

// SAFETY: a tensor map is plain bytes, made to be passed to a kernel.
unsafe impl DeviceRepr for TensorMap {}

impl Gpu {
    pub fn open() -> Result<Self> {
        // SAFETY: this loads NVIDIA's driver library, if there is one, and nothing else.
        let has_driver = unsafe { sys::is_culib_present() };
        ensure!(
            has_driver,
            "there is no NVIDIA driver on this machine, so nothing has run"
        );
        let context =
            CudaContext::new(0).context("there is no usable NVIDIA GPU, so nothing has run")?;
        Ok(Self(context))
    }

    pub fn name(&self) -> Result<String> {
        Ok(self.0.name()?)
    }

    /// The compute capability: 90 for an H100.
    pub fn sm(&self) -> Result<u32> {
        let (major, minor) = self.0.compute_capability()?;
        Ok((major * 10 + minor).try_into()?)
    }

    pub fn load(&self, binary: Vec<u8>) -> Result<Arc<CudaModule>> {
        self.0
            .load_module(Ptx::from_binary(binary))
            .context("the driver refuses the module")
    }

    /// Runs `blocks` blocks, in two dimensions, of `threads` threads to their end.
    pub fn launch(
        &self,
        module: &Arc<CudaModule>,
        kernel: &str,
        shape: ([u32; 2], u32),
        arguments: &mut [Argument],
    ) -> Result<()> {
        self.time(module, kernel, shape, arguments).map(drop)
    }

    /// Does what [`launch`](Self::launch) does, and returns the time from the launch to the kernel's end.
    pub fn time(
        &self,
        module: &Arc<CudaModule>,
        kernel: &str,
        (blocks, threads): ([u32; 2], u32),
        arguments: &mut [Argument],
    ) -> Result<Duration> {
        let stream = self.0.default_stream();
        let function = module.load_function(kernel)?;
        let (mut buffers, mut maps) = (Vec::new(), Vec::new());
        for argument in &*arguments {
            let words = match argument {
                Argument::Buffer(words) => &**words,
                Argument::Matrix(words) => words,
                Argument::Word(word) => std::slice::from_ref(word),
            };
            let buffer = stream.clone_htod(words)?;
            let map = || tensor_map(buffer.device_ptr(&stream).0, words.len() as u32 / 32);
            maps.push(
                matches!(argument, Argument::Matrix(_))
                    .then(map)
                    .transpose()?,
            );
            buffers.push(buffer);
        }
        let mut launch = stream.launch_builder(&function);
        for ((argument, buffer), map) in arguments.iter().zip(&mut buffers).zip(&maps) {
            match (argument, map) {
                (Argument::Word(word), _) => launch.arg(word),
                (_, Some(map)) => launch.arg(map),
                _ => launch.arg(buffer),
            };
        }
        let shape = LaunchConfig {
            grid_dim: (blocks[0], blocks[1], 1),
            block_dim: (threads, 1, 1),
            shared_mem_bytes: 0,
        };
        self.0.synchronize()?;
        let start = Instant::now();
        // SAFETY: the kernels are the project's own and take these arguments. If one is assembled
        // wrongly, the harm is to this process, which runs nothing else.
        unsafe { launch.launch(shape) }?;
        self.0.synchronize()?;
        let time = start.elapsed();
        for (argument, buffer) in arguments.iter_mut().zip(&buffers) {
            if let Argument::Buffer(words) = argument {
                stream.memcpy_dtoh(buffer, &mut **words)?;
            }
        }
        Ok(time)
    }
}

fn tensor_map(address: u64, rows: u32) -> Result<TensorMap> {
    let (size, strides, shape, steps) = ([64, u64::from(rows)], [128], [64, rows], [1, 1]);
    // SAFETY: all zeros are a valid map, and the arrays are as long as two dimensions need.
    unsafe {
        let mut map = TensorMap(std::mem::zeroed());
        sys::cuTensorMapEncodeTiled(
            &mut map.0,
            sys::CUtensorMapDataType::CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
            2,
            address as *mut _,
            size.as_ptr(),
            strides.as_ptr(),
            shape.as_ptr(),
            steps.as_ptr(),
            sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            sys::CUtensorMapSwizzle::CU_TENSOR_MAP_SWIZZLE_128B,
            sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE,
            sys::CUtensorMapFloatOOBfill::CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
        .result()?;
        Ok(map)
    }
}
