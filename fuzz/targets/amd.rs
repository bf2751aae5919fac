//! AMD source, with its metadata.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| gpuasm_fuzz::source("input.s", text));
