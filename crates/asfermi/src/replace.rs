//! Overwrites instructions in a cubin.

use gpuasm_cubin::{Assembled, Cubin, Target};
use gpuasm_elf::{Elf, Section};
use gpuasm_sass::Instruction;
use gpuasm_syntax::{Diagnostic, Error, Sources, Span};

use crate::code::Code;
use crate::program::registers_needed;
use crate::source::{self, Output};
use crate::{Notes, Options, check_target};

/// `cubin` with the instructions of `source` at `offset` in the section called `section`, as
/// `asfermi SOURCE -r CUBIN SECTION OFFSET` leaves it. No other byte changes. The target is the cubin's.
pub fn replace(
    name: &str,
    source: &[u8],
    cubin: &[u8],
    section: &str,
    offset: u64,
) -> Result<Assembled, Error> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        Error::message(format!("cannot write into the cubin: {cause}"))
    };
    let arch = Cubin::parse(cubin)
        .map_err(|error| unreadable(&error))?
        .arch();
    let target = check_target(&arch).map_err(|message| unreadable(&message))?;
    let elf = Elf::parse(cubin).map_err(|error| unreadable(&error))?;
    let (sources, mut notes) = (Sources::new(), Notes::default());
    let found = find(&elf, section).map_err(|error| sources.error([error]))?;
    let old = usize::try_from(offset)
        .ok()
        .and_then(|offset| found.bytes().get(offset..));
    let size = found.bytes().len();
    let old = old.ok_or_else(|| {
        Error::message(format!(
            "{offset:#x} is past the {size:#x} bytes of `{section}`"
        ))
    })?;

    let text = sources.add(name, source)?;
    let options = Options {
        target,
        ..Options::default()
    };
    let code = source::read(text, &options, Output::Code, &mut notes).loose;
    let new = code.encode(target, offset, &mut notes);
    let step = if new.len() == 4 { 4 } else { 8 };
    let mut refuse = |span, message| notes.add(Diagnostic::error(span, message));
    if new.is_empty() {
        refuse(
            Span::from(&text[..0]),
            "the source has no instruction".into(),
        );
    } else if !offset.is_multiple_of(step) {
        refuse(
            Span::NONE,
            format!("{offset:#x} is inside an instruction: it is no multiple of {step}"),
        );
    } else if new.len() > old.len() {
        let first_past = code
            .places()
            .take_while(|&(start, _)| start <= old.len())
            .last();
        let span = first_past.map_or(Span::NONE, |(_, text)| text.into());
        refuse(
            span,
            format!("this would lie past the {size:#x} bytes of `{section}`"),
        );
    }
    warn(&code, target, found, old, &new, &mut notes);
    let warnings = notes.finish(&sources)?;

    let mut bytes = cubin.to_vec();
    bytes[(found.offset + offset) as usize..][..new.len()].copy_from_slice(&new);
    Ok(Assembled {
        bytes,
        target,
        warnings,
    })
}

fn find<'e, 'b>(elf: &'e Elf<'b>, name: &str) -> Result<&'e Section<'b>, Diagnostic> {
    let (_, section) = elf.section_named(name).ok_or_else(|| {
        let error = Diagnostic::error(Span::NONE, format!("the cubin has no section `{name}`"));
        if elf.section_named(format!(".text.{name}")).is_some() {
            return error.with_help(format!("the code of this kernel is in `.text.{name}`"));
        }
        error.with_nearest(
            name,
            elf.sections
                .iter()
                .map(|section| String::from_utf8_lossy(&section.name)),
        )
    })?;
    Ok(section)
}

/// Warns of what the new code needs besides its bytes, since nothing else in the file changes.
fn warn(code: &Code, target: Target, section: &Section, old: &[u8], new: &[u8], notes: &mut Notes) {
    let registers = section.info >> 24;
    for (offset, text) in code.places() {
        let decode = |code: &[u8]| {
            target.decode(u64::from_le_bytes(*code.get(offset..)?.first_chunk()?).into())
        };
        let Some(instruction) = decode(new).filter(|_| offset % 8 == 0) else {
            continue;
        };
        let needed = registers_needed(&instruction);
        if needed > registers {
            let message = format!("this needs {needed} registers, and the kernel has {registers}");
            notes.add(Diagnostic::warning(text, message));
        }
        let schedules = |instruction: Instruction| instruction.mnemonic() == "SCHI";
        if decode(old).is_some_and(schedules) && !schedules(instruction) {
            notes.add(Diagnostic::warning(
                text,
                "this takes the place of a scheduling word, `SCHI`",
            ));
        }
    }
}
