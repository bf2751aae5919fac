//! Calls the API on one file again and again, as a JIT or a search loop would.
//!
//! `repeat disassemble|assemble FILE COUNT`. `cargo xtask bench` times it.

use std::error::Error;
use std::hint::black_box;

use gpuasm::{AssembleOptions, DisassembleOptions, Input};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [function, file, count] = &arguments[..] else {
        return Err("usage: repeat disassemble|assemble FILE COUNT".into());
    };
    let inputs = [Input::open(file)?];
    let unchecked = AssembleOptions {
        check: false,
        ..AssembleOptions::default()
    };
    let mut text = Vec::new();
    for _ in 0..count.parse::<u32>()? {
        if function == "assemble" {
            black_box(gpuasm::assemble(&inputs, &unchecked)?);
        } else {
            text.clear();
            gpuasm::disassemble(&inputs[0], &DisassembleOptions::default(), &mut text)?;
        }
    }
    Ok(())
}
