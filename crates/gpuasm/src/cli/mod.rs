//! The command line. It is part of the library so that the Python package can install it too.

mod arguments;
#[cfg(feature = "nvidia")]
mod asfermi;
mod commands;
mod output;
mod progress;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::Parser;

use crate::Error;

const SUCCESS: u8 = 0;
/// Bad input, or findings.
const FAILURE: u8 = 1;
const BAD_USAGE: u8 = 2;

/// Runs a command line, the program's name included, and returns the exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let error = match commands::run(arguments::Command::parse_from(arguments)) {
        Ok(status) => return status,
        Err(error) => error,
    };
    match &error {
        Error::Write(cause) if cause.kind() == io::ErrorKind::BrokenPipe => return SUCCESS,
        Error::Source(reports) => tell(reports),
        _ => tell(format_args!("error: {error}")),
    }
    match error {
        Error::Usage(_) => BAD_USAGE,
        _ => FAILURE,
    }
}

/// Prints to standard error. Unlike `eprintln!`, it does not panic if that is closed.
fn tell(message: impl std::fmt::Display) {
    let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
}
