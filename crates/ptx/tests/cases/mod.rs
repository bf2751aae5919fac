//! The cases in `verdicts.txt`, which `cargo xtask conformance` confirms with ptxas.

/// A small module and what ptxas says of it.
pub struct Case {
    /// The line that it is written on.
    pub line: &'static str,
    /// The whole module.
    pub text: String,
    /// If ptxas refuses it, words that gpuasm's error must have.
    pub refusal: Option<&'static str>,
}

const HEADER: &str = ".version 9.5\n.target sm_107a\n.address_size 64\n";
const REGISTERS: &str =
    ".reg .pred p; .reg .b16 h; .reg .b32 r; .reg .b64 d; .reg .f32 f; .reg .u32 u;";

/// Every case.
pub fn all() -> Vec<Case> {
    let case = |line: &'static str| {
        let (case, refusal) = line
            .split_once(" => ")
            .map_or((line, None), |(case, why)| (case, Some(why)));
        let text = match case.split_once(' ')? {
            ("file", text) => format!("{text}\n"),
            ("module", text) => format!("{HEADER}{text}\n"),
            ("kernel", text) => format!("{HEADER}.entry k() {{\n{text}\n}}\n"),
            ("code", text) => format!("{HEADER}.entry k() {{\n{REGISTERS}\n{text}\n}}\n"),
            (kind, _) => return (kind != "#").then(|| panic!("{line}")),
        };
        Some(Case {
            line,
            text: text.replace("\\n", "\n"),
            refusal,
        })
    };
    include_str!("verdicts.txt")
        .lines()
        .filter_map(case)
        .collect()
}
