//! Each command: open the inputs, call the library, write the output.

use std::io::{self, Write};
use std::path::Path;

use clap::CommandFactory;

use super::arguments::{Asm, Cfg, Check, Command, Dis, Extract, Info, Patch, Wrapping};
use super::output::{self, is_standard};
use super::{FAILURE, SUCCESS, progress, tell};
use crate::{AssembleOptions, DisassembleOptions, Drawing, Error, Format, Input, Report, Result};

pub fn run(command: Command) -> Result<u8> {
    match command {
        Command::Dis(arguments) => dis(arguments)?,
        Command::Asm(arguments) => asm(arguments)?,
        Command::Check(arguments) => return check(arguments),
        Command::Cfg(arguments) => cfg(arguments)?,
        #[cfg(feature = "nvidia")]
        Command::Fmt { file, output } => {
            let input = open(&file)?;
            output::file(&output, None, |out| crate::format_ptx(&input, out))?;
        }
        Command::Info(arguments) => info(arguments)?,
        Command::Extract(arguments) => extract(arguments)?,
        Command::Patch(arguments) => patch(arguments)?,
        #[cfg(feature = "nvidia")]
        Command::Asfermi { arguments } => super::asfermi::run(&arguments)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "gpuasm", &mut script);
            io::stdout().write_all(&script)?;
        }
    }
    Ok(SUCCESS)
}

pub fn open(path: &Path) -> Result<Input<'static>> {
    if is_standard(path) {
        Input::read("<stdin>", io::stdin().lock())
    } else {
        Input::open(path)
    }
}

pub fn warn(warnings: &[Report]) {
    for warning in warnings {
        tell(format_args!("{warning}\n"));
    }
}

fn dis(arguments: Dis) -> Result<()> {
    let mut input = open(&arguments.file)?;
    if !output::is_terminal(&arguments.output) {
        input = progress::show(input);
    }
    let options = DisassembleOptions {
        selection: arguments.selection.into(),
        listing: arguments.listing,
        raw: arguments.raw,
    };
    let write = |out: &mut dyn Write| match arguments.json {
        true => crate::write_trees(&input, &options, out),
        false => crate::disassemble(&input, &options, out),
    };
    warn(&output::file(&arguments.output, None, write)?);
    Ok(())
}

fn asm(arguments: Asm) -> Result<()> {
    let path = &arguments.output;
    refuse_terminal(path)?;
    let ends_in = |ending| {
        path.extension()
            .is_some_and(|e| e.eq_ignore_ascii_case(ending))
    };
    let format = match arguments.format {
        _ if arguments.raw => Format::Raw,
        Some(Wrapping::Fatbin) => Format::Fatbin,
        Some(Wrapping::Object) => Format::Object,
        None if ends_in("fatbin") => Format::Fatbin,
        None if ends_in("o") => Format::Object,
        Some(Wrapping::Plain) | None => Format::Natural,
    };
    let mut options = AssembleOptions {
        format,
        compression: arguments.compress,
        ..arguments.source.into()
    };
    if let Some(symbol) = arguments.symbol.or_else(|| symbol_for(path)) {
        options.object_symbol = symbol;
    }
    let sources = arguments.sources.iter().map(|source| open(source));
    let binary = crate::assemble(&sources.collect::<Result<Vec<_>>>()?, &options)?;
    warn(&binary.warnings);
    output::file(path, None, |out| Ok(out.write_all(&binary.bytes)?))
}

/// `my_kernels_fatbin` for `my-kernels.o`.
fn symbol_for(object: &Path) -> Option<String> {
    let stem = object
        .file_stem()
        .filter(|_| !is_standard(object))?
        .to_string_lossy();
    let name = stem.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let prefix = if name.starts_with(|c: char| c.is_ascii_digit()) {
        "_"
    } else {
        ""
    };
    Some(format!("{prefix}{name}_fatbin"))
}

fn check(arguments: Check) -> Result<u8> {
    let input = progress::show(open(&arguments.file)?);
    let checked = crate::check(&input, &arguments.options.into())?;
    drop(input);
    if arguments.json {
        output::standard(|out| {
            serde_json::to_writer_pretty(&mut *out, &checked).map_err(io::Error::from)?;
            Ok(writeln!(out)?)
        })?;
    } else {
        for finding in checked.findings.iter().chain(&checked.advice) {
            tell(format_args!("{finding}\n"));
        }
        warn(&checked.skipped);
    }
    Ok(if checked.findings.is_empty() {
        SUCCESS
    } else {
        FAILURE
    })
}

fn cfg(arguments: Cfg) -> Result<()> {
    let is_page = arguments.html
        || arguments.output.extension().is_some_and(|ending| {
            ending.eq_ignore_ascii_case("html") || ending.eq_ignore_ascii_case("htm")
        });
    let drawing = arguments
        .format
        .unwrap_or(if is_page { Drawing::Html } else { Drawing::Dot });
    let (input, options) = (open(&arguments.file)?, arguments.options.into());
    output::file(&arguments.output, None, |out| {
        crate::draw(&input, &options, drawing, out)
    })
}

fn info(arguments: Info) -> Result<()> {
    let input = progress::show(open(&arguments.file)?);
    let info = crate::info(&input, &arguments.selection.into())?;
    output::standard(|out| {
        if arguments.json {
            serde_json::to_writer_pretty(&mut *out, &info).map_err(io::Error::from)?;
            return Ok(writeln!(out)?);
        }
        Ok(write!(out, "{info}")?)
    })
}

fn extract(arguments: Extract) -> Result<()> {
    if is_standard(&arguments.output) {
        return Err(Error::Usage(
            "extract writes to a folder, not to standard output".into(),
        ));
    }
    let input = progress::show(open(&arguments.file)?);
    let selection = arguments.selection.into();
    output::folder(&arguments.output, |add| {
        crate::extract(&input, &selection, add)
    })
}

fn patch(arguments: Patch) -> Result<()> {
    refuse_terminal(&arguments.output)?;
    if is_standard(&arguments.file) && is_standard(&arguments.kernels) {
        return Err(Error::Usage(
            "FILE and SOURCE cannot both be standard input".into(),
        ));
    }
    let input = progress::show(open(&arguments.file)?);
    let (source, options) = (open(&arguments.kernels)?, arguments.source.into());
    // A patched program is still executable.
    let model = Some(arguments.file.as_path()).filter(|path| !is_standard(path));
    warn(&output::file(&arguments.output, model, move |out| {
        crate::write_patched(&input, &source, &options, out)
    })?);
    Ok(())
}

pub fn refuse_terminal(path: &Path) -> Result<()> {
    if output::is_terminal(path) {
        return Err(Error::Usage(
            "a binary is not written to a terminal: name a file with -o".into(),
        ));
    }
    Ok(())
}
