//! What the fuzz targets ask of gpuasm besides not panicking, hanging or running out of memory.

use std::io;
use std::sync::Once;

use gpuasm::{AssembleOptions, CheckOptions, DisassembleOptions, Drawing, Input, Selection};

/// Keeps all work on the calling thread, so that an input always takes the same path.
fn use_one_thread() {
    static POOL: Once = Once::new();
    POOL.call_once(|| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1);
        pool.use_current_thread().build_global().unwrap();
    });
}

/// Whether a source could read a file or start ptxas, which would make a run depend on the machine.
pub fn reaches_outside(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text).to_ascii_lowercase();
    [".include", ".incbin", ".version"]
        .iter()
        .any(|directive| text.contains(directive))
}

/// Assembles a source. What comes out must disassemble, and assemble to the same bytes.
pub fn source(name: &str, text: &[u8]) {
    use_one_thread();
    if reaches_outside(text) {
        return;
    }
    match gpuasm::assemble(&[Input::new(name, text)], &AssembleOptions::default()) {
        Ok(binary) => rebuild(&binary.bytes),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
}

/// Gives a binary to every command that reads one.
pub fn binary(bytes: &[u8]) {
    use_one_thread();
    let (input, all) = (Input::new("input", bytes), Selection::default());
    let (checking, mut out) = (CheckOptions::default(), io::sink());
    let _ = gpuasm::info(&input, &all).map(|info| info.to_string());
    let _ = gpuasm::check(&input, &checking);
    let _ = gpuasm::draw(&input, &checking, Drawing::Html, &mut out);
    let _ = gpuasm::extract(&input, &all, &|name, _| {
        assert!(name.starts_with("input.") && !name.contains(['/', '\\']));
        Ok(())
    });
    let listing = DisassembleOptions {
        listing: true,
        ..DisassembleOptions::default()
    };
    let _ = gpuasm::disassemble(&input, &listing, &mut out);
    rebuild(bytes);
}

/// If a cubin, fatbin or code object disassembles, its source must give the same bytes.
pub fn rebuild(bytes: &[u8]) {
    use_one_thread();
    let mut text = Vec::new();
    let options = DisassembleOptions::default();
    let is_disassembled = gpuasm::disassemble(&Input::new("input", bytes), &options, &mut text);
    let is_lossless = gpuasm::cubin::is_cubin(bytes)
        || gpuasm::fatbin::is_fatbin(bytes)
        || gpuasm::hsaco::is_code_object(bytes);
    if is_disassembled.is_err() || !is_lossless {
        return;
    }
    let unchecked = AssembleOptions {
        check: false,
        ..AssembleOptions::default()
    };
    match gpuasm::assemble(&[Input::new("source", &text)], &unchecked) {
        Ok(again) => assert!(again.bytes == bytes, "the source gives other bytes"),
        Err(error) => panic!("the source does not assemble: {error}"),
    }
}
