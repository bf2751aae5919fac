//! SASS source, and the source of fatbins.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| gpuasm_fuzz::source("input.sass", text));
