//! Embeds the fatbins that `cargo xtask hardware` has compiled. Any other build embeds none.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let out = env::var_os("OUT_DIR").unwrap_or_default();
    for build in ["OPTIMISED", "DEBUG", "LINEINFO", "TIMED"] {
        let variable = format!("GPUASM_FATBIN_{build}");
        println!("cargo::rerun-if-env-changed={variable}");
        let fatbin = env::var_os(variable).map(fs::read).transpose()?;
        fs::write(Path::new(&out).join(build), fatbin.unwrap_or_default())?;
    }
    Ok(())
}
