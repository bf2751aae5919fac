//! Every architecture prints what nvdisasm printed for one word of each opcode, and assembles that text.

use std::fs;
use std::path::Path;

use gpuasm_sass::{Framing, Instruction, Target};

fn listing(instruction: Instruction, address: u64) -> String {
    let mut text = Vec::new();
    instruction.write_listing(address, &mut text);
    String::from_utf8(text).unwrap()
}

#[test]
fn words_read_as_nvdisasm_reads_them() {
    let mut checked = 0;
    for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/nvdisasm")).unwrap()
    {
        let path = file.unwrap().path();
        let target: Target = path.file_stem().unwrap().to_str().unwrap().parse().unwrap();
        // Kepler's words were read with no control words between them.
        let framing = match target.framing() {
            Framing::Kepler => Framing::Bare,
            framing => framing,
        };
        for (index, line) in fs::read_to_string(&path).unwrap().lines().enumerate() {
            let address = framing.address(index);
            let (word, text) = line.split_once(' ').unwrap();
            let decoded = target.decode(u128::from_str_radix(word, 16).unwrap());
            assert_eq!(
                decoded.map(|decoded| listing(decoded, address)).as_deref(),
                Some(text),
                "{target} {word}"
            );

            let prefix = if framing.has_control_codes() {
                "[B------:R-:W-:-:S01]"
            } else {
                ""
            };
            let statement = format!("{prefix} {} ?unaligned", text.trim_end_matches(';'));
            for statement in [statement.to_lowercase(), statement] {
                let parsed = target
                    .parse(&statement, address, &mut ())
                    .unwrap_or_else(|error| panic!("{target} {statement}: {error}"));
                assert_eq!(listing(parsed.instruction, address), text, "{target}");
            }
            checked += 1;
        }
    }
    assert!(checked > 1000, "only {checked} words were checked");
}
