//! What `gpuasm info` says about a code object.

use std::fmt;

use gpuasm_hsaco as hsaco;
use gpuasm_syntax::demangle::demangle;

use crate::info::escaped;

/// Prints a code object's part of `gpuasm info`.
pub(crate) fn describe(info: &hsaco::Info, out: &mut fmt::Formatter) -> fmt::Result {
    writeln!(
        out,
        "  version {}{}",
        info.code_object_version,
        if info.relocatable {
            ", relocatable"
        } else {
            ""
        }
    )?;
    for kernel in &info.kernels {
        writeln!(out, "  kernel {}", escaped(&kernel.name))?;
        if let Some(declaration) = demangle(kernel.name.as_bytes()) {
            writeln!(out, "    {}", escaped(&declaration))?;
        }
        let hsaco::KernelInfo {
            code_size,
            vgprs,
            agprs,
            sgprs,
            wave_size,
            max_threads,
            ..
        } = kernel;
        writeln!(
            out,
            "    {code_size} bytes of code, {vgprs} VGPRs, {agprs} AGPRs, {sgprs} SGPRs, wave{wave_size}"
        )?;
        writeln!(
            out,
            "    {} bytes of LDS, {} of scratch, at most {max_threads} work-items",
            kernel.shared_memory, kernel.local_memory
        )?;
        for parameter in kernel
            .parameters
            .iter()
            .filter(|parameter| !parameter.kind.starts_with("hidden_"))
        {
            writeln!(
                out,
                "    parameter at {}: {} bytes, {}",
                parameter.offset,
                parameter.size,
                escaped(&parameter.kind)
            )?;
        }
    }
    Ok(())
}
