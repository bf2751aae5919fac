//! A progress bar for long passes over a library.

use std::io::{self, IsTerminal};
use std::sync::Mutex;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::Input;

/// Less than this is done before a bar could be read.
const LARGE_BYTES: u64 = 32 << 20;

/// Shows a bar during each long pass over `input`, if standard error is a terminal.
pub fn show(input: Input) -> Input {
    if !io::stderr().is_terminal() {
        return input;
    }
    let current = Mutex::new(None);
    input.on_progress(move |done, total| {
        let Ok(mut bar) = current.lock() else { return };
        if done == total || total < LARGE_BYTES {
            *bar = None;
        } else {
            bar.get_or_insert_with(|| new_bar(total)).set_position(done);
        }
    })
}

fn new_bar(total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left");
    ProgressBar::new(total)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_finish(ProgressFinish::AndClear)
}
