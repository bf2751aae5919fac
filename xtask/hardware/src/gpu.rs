//! The GPU, through a driver that is loaded at run time.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaContext, CudaModule, LaunchConfig, PushKernelArg, sys};
use cudarc::nvrtc::Ptx;

pub struct Gpu(Arc<CudaContext>);

/// An argument of a kernel.
pub enum Argument<'a> {
    /// Passed as a pointer to a copy, and updated from that afterwards.
    Buffer(&'a mut [u32]),
}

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

    /// Runs one block of `threads` threads to its end.
    pub fn launch(
        &self,
        module: &Arc<CudaModule>,
        kernel: &str,
        threads: u32,
        arguments: &mut [Argument],
    ) -> Result<()> {
        let stream = self.0.default_stream();
        let function = module.load_function(kernel)?;
        let mut buffers = Vec::new();
        for Argument::Buffer(words) in &*arguments {
            buffers.push(stream.clone_htod(&**words)?);
        }
        let mut launch = stream.launch_builder(&function);
        for buffer in &mut buffers {
            launch.arg(buffer);
        }
        let shape = LaunchConfig {
            grid_dim: (1, 1, 1),
            block_dim: (threads, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: the kernels are the project's own and take these arguments. If one is assembled
        // wrongly, the harm is to this process, which runs nothing else.
        unsafe { launch.launch(shape) }?;
        self.0.synchronize()?;
        for (Argument::Buffer(words), buffer) in arguments.iter_mut().zip(&buffers) {
            stream.memcpy_dtoh(buffer, &mut **words)?;
        }
        Ok(())
    }
}
