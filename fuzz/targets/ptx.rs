//! PTX. What parses must print as text that prints the same again.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let message = |error: gpuasm::ptx::Error| error.to_string();
    let refusal = gpuasm::ptx::check("input.ptx", text).err().map(message);
    let streamed = gpuasm::ptx::validate("input.ptx", text).err().map(message);
    assert_eq!(streamed, refusal);
    let Ok(module) = gpuasm::ptx::parse("input.ptx", text) else {
        return;
    };
    let printed = module.to_string();
    assert_eq!(gpuasm::ptx::format("input.ptx", text).unwrap(), printed);
    let read = if refusal.is_none() {
        gpuasm::ptx::check
    } else {
        gpuasm::ptx::parse
    };
    match read("printed.ptx", &printed) {
        Ok(again) => assert_eq!(again.to_string(), printed),
        Err(error) => panic!("the printed text is refused: {error}"),
    }
});
