//! ELF files. What parses must be written back as it was.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(mut elf) = gpuasm_elf::Elf::parse(bytes) else {
        return;
    };
    for section in &elf.sections {
        let _ = (elf.symbols(section), elf.relocations(section));
    }
    assert!(elf.to_bytes().unwrap() == bytes);
    let middle = elf.sections.len() / 2;
    if let Some(data) = elf
        .sections
        .get_mut(middle)
        .and_then(|section| section.data.as_mut())
    {
        data.to_mut().extend([1; 24]);
        let _ = elf.reflow();
    }
});
