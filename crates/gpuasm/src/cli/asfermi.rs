//! `gpuasm asfermi`, whose flags have one dash and so are not clap's.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use gpuasm_asfermi::{Options, TARGETS};

use super::commands::{open, refuse_terminal, warn};
use super::output;
use crate::{Error, Input, Result};

pub const USAGE: &str = "\
gpuasm asfermi SOURCE -o OUT [-sm_20|-sm_21|-sm_30] [-32|-64]
       gpuasm asfermi SOURCE -r CUBIN SECTION OFFSET
       gpuasm asfermi -I INSTRUCTION -r CUBIN SECTION OFFSET";

pub const FLAGS: &str = "\
asfermi's flags:
  -I INSTRUCTION           Take this in place of a source file
  -o OUT                   Write a cubin
  -r CUBIN SECTION OFFSET  Overwrite instructions in CUBIN, as in `-r k.cubin .text.k 0x10`
  -sm_20, -sm_21, -sm_30   The target of a new cubin [default: -sm_20]
  -32, -64                 The size of its addresses [default: -32]";

enum Source<'a> {
    File(&'a Path),
    Instruction(&'a OsStr),
}

enum Destination<'a> {
    New(&'a Path),
    Existing {
        cubin: &'a Path,
        section: String,
        offset: u64,
    },
}

pub fn run(arguments: &[OsString]) -> Result<()> {
    let (source, destination, options) = read(arguments)?;
    let source = match (source, &destination) {
        (Source::File(path), _) => open(path)?,
        (Source::Instruction(text), Destination::Existing { .. }) => {
            Input::new("-I", text.as_encoded_bytes())
        }
        (Source::Instruction(_), Destination::New(_)) => {
            return Err(misuse(
                "-I makes no kernel, so it goes with -r and not with -o",
            ));
        }
    };
    let (name, text) = (source.name(), source.bytes());
    let (path, assembled) = match destination {
        Destination::New(path) => {
            refuse_terminal(path)?;
            (path, gpuasm_asfermi::assemble(name, text, &options)?)
        }
        Destination::Existing {
            cubin,
            section,
            offset,
        } => {
            refuse_terminal(cubin)?;
            (
                cubin,
                gpuasm_asfermi::replace(name, text, open(cubin)?.bytes(), &section, offset)?,
            )
        }
    };
    warn(&assembled.warnings);
    output::file(path, None, |out| Ok(out.write_all(&assembled.bytes)?))
}

fn misuse(message: impl std::fmt::Display) -> Error {
    Error::usage(format!("{message}\n\nUsage: {USAGE}"))
}

fn read(mut arguments: &[OsString]) -> Result<(Source<'_>, Destination<'_>, Options)> {
    let (mut sources, mut destinations, mut options) = (Vec::new(), Vec::new(), Options::default());
    while let Some(argument) = arguments.split_off_first() {
        let flag = argument.to_string_lossy();
        let mut value = |what| {
            arguments
                .split_off_first()
                .ok_or_else(|| misuse(format!("{flag} needs {what}")))
        };
        match &*flag {
            "-I" => sources.push(Source::Instruction(value("an instruction")?)),
            "-o" => destinations.push(Destination::New(value("a file")?.as_ref())),
            "-r" => destinations.push(Destination::Existing {
                cubin: value("a cubin, a section and an offset")?.as_ref(),
                section: value("a section and an offset")?.to_string_lossy().into(),
                offset: offset(&value("an offset")?.to_string_lossy())?,
            }),
            "-32" => options.address_bits = 32,
            "-64" => options.address_bits = 64,
            "-SelfDebug" => {
                return Err(Error::usage(
                    "-SelfDebug is not supported: it debugs asfermi itself",
                ));
            }
            _ => match flag.strip_prefix('-').filter(|name| !name.is_empty()) {
                Some(name) if TARGETS.contains(&name) => {
                    options.target = name.parse().map_err(misuse)?
                }
                Some(_) => return Err(misuse(format!("unknown flag `{flag}`"))),
                None => sources.push(Source::File(argument.as_ref())),
            },
        }
    }
    let [source] = sources
        .try_into()
        .map_err(|_| misuse("give one source file, or -I"))?;
    let [destination] = destinations
        .try_into()
        .map_err(|_| misuse("give one of -o and -r"))?;
    Ok((source, destination, options))
}

/// As in asfermi, digits alone are refused, since they could be meant in either base.
fn offset(text: &str) -> Result<u64> {
    let digits = text
        .strip_prefix("0x")
        .or(text.strip_prefix("0X"))
        .or((text == "0").then_some(text));
    digits
        .and_then(|digits| u64::from_str_radix(digits, 16).ok())
        .ok_or_else(|| {
            misuse(format!(
                "the offset is hexadecimal, as in 0x10, and not `{text}`"
            ))
        })
}
