//! Runs the shell sessions in `tests/cli/*.txt`.
//!
//! A line that starts with `$ ` is a command, and one that starts with `#` a comment. The lines
//! after a command are what it prints, and then `[exit N]` unless it succeeds. Each session has a
//! folder of its own with the fixtures in it, and `$ROOT` is the checkout. `UPDATE=1` rewrites the
//! files with what is printed now.
#![cfg(all(unix, feature = "cli"))]

mod shell;

use std::{env, fs};

use rayon::prelude::*;
use shell::{files_in, run};

/// The session with what its commands print now.
fn replay(session: &str) -> String {
    let folder = shell::folder();
    let mut replayed = String::new();
    for line in session.lines() {
        if let Some(command) = line.strip_prefix("$ ") {
            replayed += &format!("{line}\n{}", run(command, folder.path()));
        } else if line.starts_with('#') {
            replayed += &format!("{line}\n");
        }
    }
    replayed
}

#[test]
fn sessions_print_what_their_files_say() {
    let sessions = files_in("tests/cli");
    assert!(!sessions.is_empty());
    sessions.par_iter().for_each(|path| {
        let expected = fs::read_to_string(path).unwrap();
        let found = replay(&expected);
        if env::var_os("UPDATE").is_some() {
            return fs::write(path, found).unwrap();
        }
        for (expected, found) in expected.split("\n$ ").zip(found.split("\n$ ")) {
            assert!(
                expected == found,
                "{}:\n$ {expected}\nbut now:\n$ {found}",
                path.display()
            );
        }
    });
}
