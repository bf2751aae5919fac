//! The edit that moves all code and changes no result.

/// Disassembled SASS with a NOP after every third instruction.
pub fn insert(source: &str) -> String {
    let mut edited = String::new();
    let mut instructions = 0;
    let nop = format!("{}NOP ;\n", prefix(source));
    for line in source.split_inclusive('\n') {
        edited.push_str(line);
        if is_instruction(line) {
            instructions += 1;
            if instructions % 3 == 0 {
                edited.push_str(&nop);
            }
        }
    }
    edited
}

/// What stands before an instruction in `source` that waits for nothing and stalls for one cycle.
pub fn prefix(source: &str) -> &'static str {
    let first = source.lines().find(|line| is_instruction(line));
    match first.unwrap_or_default().trim_start().as_bytes() {
        [b'[', b'B', ..] => "[B------:R-:W-:-:S01] ",
        [b'[', ..] => "[S00] ",
        _ => "",
    }
}

/// Whether a line of disassembled SASS is an instruction.
pub fn is_instruction(line: &str) -> bool {
    let is_start = |letter: char| letter.is_ascii_uppercase() || "[@".contains(letter);
    line.strip_prefix("  ")
        .is_some_and(|line| line.starts_with(is_start))
}
