//! PTX. What parses must print as text that prints the same again.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let is_valid = gpuasm::ptx::check("input.ptx", text)
        .map_err(|error| error.to_string())
        .is_ok();
    let Ok(module) = gpuasm::ptx::parse("input.ptx", text) else {
        return;
    };
    let printed = module.to_string();
    assert_eq!(gpuasm::ptx::format("input.ptx", text).unwrap(), printed);
    let read = if is_valid {
        gpuasm::ptx::check
    } else {
        gpuasm::ptx::parse
    };
    match read("printed.ptx", &printed) {
        Ok(again) => assert_eq!(again.to_string(), printed),
        Err(error) => panic!("the printed text is refused: {error}"),
    }
});
