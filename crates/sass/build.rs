//! Checks the descriptions and compiles them to tables.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use gpuasm_sass_engine::compile::Compiler;
use gpuasm_sass_engine::description::{self, Architecture};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=descriptions");
    let load = |name: &str| {
        fs::read_to_string(format!("descriptions/{name}.isa"))
            .map_err(|error| format!("{name}.isa: {error}"))
    };
    let list = fs::read_to_string("descriptions/targets.txt")?;
    let mut compiler = Compiler::default();
    let mut targets = Vec::new();
    for (index, architecture) in Architecture::list(&list).iter().enumerate() {
        // The hand-kept forms of an architecture are read as its child, so that no other inherits them.
        let unlisted = fs::read_to_string(format!("descriptions/{}.unlisted", architecture.name()))
            .unwrap_or_default();
        let whole = format!("parent {}\n{unlisted}", architecture.name());
        let description = description::read("unlisted", &|name| {
            if name == "unlisted" {
                Ok(whole.clone())
            } else {
                load(name)
            }
        })?;
        description
            .check()
            .map_err(|fault| format!("{}: {fault}", architecture.name()))?;
        compiler.add(&description);
        for &name in &architecture.targets {
            targets.push((
                name["sm_".len()..]
                    .trim_end_matches(['a', 'f'])
                    .parse::<u32>()?,
                name,
                index,
            ));
        }
    }
    targets.sort_unstable();
    let mut rows = String::new();
    for (sm, name, index) in targets {
        writeln!(
            rows,
            "Row {{ name: {name:?}, sm: {sm}, architecture: {index} }},"
        )?;
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("targets.rs"), format!("&[{rows}]"))?;
    Ok(fs::write(
        out.join("tables.bin"),
        compiler.tables().to_bytes(),
    )?)
}
