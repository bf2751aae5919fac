//! Offload bundles, and the host files that embed them.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| gpuasm_fuzz::binary(bytes));
