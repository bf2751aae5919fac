//! AMD code objects.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| gpuasm_fuzz::binary(bytes));
