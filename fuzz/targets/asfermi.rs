//! The source dialect of asfermi.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    match gpuasm::asfermi::assemble("input.s", text, &Default::default()) {
        Ok(cubin) => gpuasm_fuzz::rebuild(&cubin.bytes),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
