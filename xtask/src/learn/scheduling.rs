//! Finds which parts of the control code a form allows, and which it takes notice of.

use gpuasm_sass_engine::bits::{Pattern, Run};
use gpuasm_sass_engine::control::{CODE, READ, REUSE, UNNAMED, WAIT, WRITE};
use gpuasm_sass_engine::description::{Form, Rule};

use super::nvdisasm::Answer;

/// The answer can depend on modifiers, so this many words besides the base are tried.
const OTHER_WORDS: usize = 3;
/// Each part, with the value that says nothing.
const PARTS: [(Run, u64); 3] = [(WRITE, 7), (READ, 7), (WAIT, 0)];

/// The base and some `others`, with nothing in the control code but one part at a time.
pub fn tests(base: u128, others: &[u128]) -> Vec<u128> {
    let bare = |word: u128| {
        word & !(CODE.mask() | REUSE.mask() | UNNAMED.mask()) | WRITE.mask() | READ.mask()
    };
    let words = std::iter::once(&base).chain(others.iter().step_by(3).take(OTHER_WORDS));
    words
        .flat_map(|&word| PARTS.map(|(run, _)| bare(word) ^ run.place(1)))
        .collect()
}

/// Whether a space stands before the `;`, besides the one that ends a float such as `+INF `.
fn is_spaced(text: &str) -> bool {
    text.ends_with(" ;")
        && !["INF ;", "NAN ;", "-0.0 ;"]
            .iter()
            .any(|float| text.ends_with(float))
}

/// Takes in the answers to [`tests`].
pub fn apply(form: &mut Form, answers: &[Answer]) {
    if answers.is_empty() {
        return;
    }
    for (index, (run, silent)) in PARTS.into_iter().enumerate() {
        let answers: Vec<_> = answers
            .iter()
            .skip(index)
            .step_by(PARTS.len())
            .flatten()
            .collect();
        if answers.is_empty() {
            form.rules.push(Rule {
                required: true,
                patterns: vec![Pattern::of(run.place(silent), run.mask())],
            });
        } else if run != WAIT && answers.iter().any(|printed| is_spaced(&printed.text)) {
            // With nothing else in the code, a space before the `;` shows that the scoreboard counts.
            form.scoreboards |= run.mask();
        }
    }
}
