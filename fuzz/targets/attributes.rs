//! The attributes of a kernel, in a cubin that is otherwise sound.
#![no_main]

const CUBIN: &[u8] = include_bytes!("../../crates/cubin/tests/fixtures/addresses.sm_80.cubin");

libfuzzer_sys::fuzz_target!(|attributes: &[u8]| {
    let mut elf = gpuasm_elf::Elf::parse(CUBIN).unwrap();
    // The first byte chooses between the attributes of the file and those of each function.
    let Some((&choice, attributes)) = attributes.split_first() else {
        return;
    };
    let mut sections: Vec<_> = (elf.sections.iter_mut())
        .filter(|section| section.name.starts_with(b".nv.info"))
        .collect();
    let chosen = usize::from(choice) % sections.len();
    sections[chosen].data = Some(attributes.into());
    elf.reflow().unwrap();
    gpuasm_fuzz::binary(&elf.to_bytes().unwrap());
});
