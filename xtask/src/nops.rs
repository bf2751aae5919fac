//! The edit that moves all code and changes no result.

/// Disassembled SASS with a NOP after every third instruction.
pub fn insert(source: &str) -> String {
    let mut edited = String::new();
    let mut instructions = 0;
    for line in source.split_inclusive('\n') {
        edited.push_str(line);
        if is_instruction(line) {
            instructions += 1;
            if instructions % 3 == 0 {
                edited.push_str("[B------:R-:W-:-:S01] NOP ;\n");
            }
        }
    }
    edited
}

/// Whether a line of disassembled SASS is an instruction.
pub fn is_instruction(line: &str) -> bool {
    line.trim_start().starts_with("[B")
}
