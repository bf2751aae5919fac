//! The source dialect of asfermi, for sm_20, sm_21 and sm_30.
//!
//! It is only a reader: [`gpuasm_sass`] encodes the instructions and [`gpuasm_cubin`] writes the file.
//!
//! ```
//! use gpuasm_asfermi::{Options, assemble, replace};
//!
//! let source = "!Kernel fill\n!Param 4\nMOV R0, c [0x0] [0x20]\nMOV32I R2, F1.5\nST [R0], R2; EXIT\n!EndKernel";
//! let cubin = assemble("fill.s", source.as_bytes(), &Options::default())?.bytes;
//! let changed = replace("-I", b"MOV32I R2, F2.5", &cubin, ".text.fill", 0x8)?.bytes;
//! assert_eq!(changed.len(), cubin.len());
//! # Ok::<(), gpuasm_asfermi::Error>(())
//! ```

mod code;
mod constants;
mod instruction;
mod lines;
mod number;
mod operand;
mod program;
mod replace;
mod source;

use gpuasm_syntax::{Diagnostic, Severity, limits};

pub use gpuasm_cubin::{Assembled, Program, Target};
pub use gpuasm_syntax::{Error, Report, Sources};
pub use replace::replace;

/// The targets that asfermi knows.
pub const TARGETS: [&str; 3] = ["sm_20", "sm_21", "sm_30"];

/// What asfermi's flags say. `!Arch` and `!Machine` in a source take precedence.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// One of [`TARGETS`]; sm_20 by default.
    pub target: Target,
    /// 32, the default, or 64.
    pub address_bits: u32,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            target: known_target(20),
            address_bits: 32,
        }
    }
}

fn known_target(sm: u32) -> Target {
    let found = Target::all().find(|target| target.sm() == sm);
    found.expect("asfermi's targets have descriptions")
}

fn check_target(name: &str) -> Result<Target, String> {
    let known = name.parse().ok();
    known
        .filter(|target: &Target| TARGETS.contains(&target.name()))
        .ok_or_else(|| format!("asfermi's targets are sm_20, sm_21 and sm_30, not `{name}`"))
}

/// Reads `text`, which `sources` holds, into a program. Returns it with its warnings.
pub fn parse(
    sources: &Sources,
    text: &str,
    options: &Options,
) -> Result<(Program, Vec<Report>), Error> {
    let mut notes = Notes::default();
    let source = source::read(text, options, source::Output::Cubin, &mut notes);
    let program = program::build(source, &mut notes);
    Ok((program, notes.finish(sources)?))
}

/// Assembles a source with kernels into a cubin, as `asfermi SOURCE -o OUT` does. Reports call it `name`.
pub fn assemble(name: &str, source: &[u8], options: &Options) -> Result<Assembled, Error> {
    let sources = Sources::new();
    let (program, warnings) = parse(&sources, sources.add(name, source)?, options)?;
    Ok(Assembled {
        bytes: program.to_cubin_in(&sources)?,
        target: program.target,
        warnings,
    })
}

/// Assembles instructions that stand in no kernel into bare code.
pub fn encode(name: &str, source: &[u8], options: &Options) -> Result<Assembled, Error> {
    let (sources, mut notes) = (Sources::new(), Notes::default());
    let text = sources.add(name, source)?;
    let source = source::read(text, options, source::Output::Code, &mut notes);
    Ok(Assembled {
        bytes: source.loose.encode(source.options.target, 0, &mut notes),
        target: source.options.target,
        warnings: notes.finish(&sources)?,
    })
}

/// The errors and warnings so far, each up to the limit.
#[derive(Default)]
struct Notes {
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
}

impl Notes {
    fn add(&mut self, note: Diagnostic) {
        let list = match note.severity() {
            Severity::Error => &mut self.errors,
            _ => &mut self.warnings,
        };
        if list.len() < limits::MAX_ERRORS {
            list.push(note);
        }
    }

    /// The value, or else `None` once the error is noted.
    fn keep<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|error| self.add(error)).ok()
    }

    fn is_full(&self) -> bool {
        self.errors.len() == limits::MAX_ERRORS
    }

    fn finish(mut self, sources: &Sources) -> Result<Vec<Report>, Error> {
        if !self.errors.is_empty() {
            let place = |error: &Diagnostic| sources.locate(error.span()).map(|place| place.line);
            self.errors.sort_by_cached_key(place);
            return Err(sources.error(self.errors));
        }
        let warnings = self.warnings.iter();
        Ok(warnings.map(|warning| sources.report(warning)).collect())
    }
}
