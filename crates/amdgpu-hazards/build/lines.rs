//! The lines of a file of rules, each with the `on` and the `source` that it stands under.

use gpuasm_amdgpu_description::chips::parse_sets;

use crate::rule::Condition;

#[derive(Clone, Copy)]
pub struct Line {
    pub text: &'static str,
    pub source: &'static str,
    pub condition: Condition,
}

impl Line {
    pub fn fields(self) -> impl Iterator<Item = &'static str> {
        self.text.split('|').map(str::trim)
    }
}

/// Calls `read` on each rule of `file`, and fails the build at one that it does not understand.
pub fn read_lines(file: &str, mut read: impl FnMut(Line) -> Option<()>) {
    let path = format!("rules/{file}");
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
    let (mut condition, mut source) = (
        Condition {
            sets: u32::MAX,
            ..Condition::default()
        },
        "",
    );
    for (number, text) in (1..).zip(text.leak().lines()) {
        let understood = if let Some(words) = text.strip_prefix("on ") {
            source = "";
            read_condition(words).map(|own| condition = own)
        } else if let Some(name) = text.strip_prefix("source ") {
            source = name;
            continue;
        } else if text.is_empty() || text.starts_with('#') {
            continue;
        } else {
            read(Line {
                text,
                source,
                condition,
            })
        };
        assert!(
            understood.is_some(),
            "{path}:{number} is not understood: {text}"
        );
    }
}

fn read_condition(words: &str) -> Option<Condition> {
    let mut condition = Condition::default();
    for word in words.split(' ') {
        match word {
            "xnack" => condition.xnack = true,
            "maybe-xnack" => condition.maybe_xnack = true,
            "wave64" => condition.wave64 = true,
            _ => condition.sets |= parse_sets(word)?,
        }
    }
    Some(condition)
}
