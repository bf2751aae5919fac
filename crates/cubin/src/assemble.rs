//! The way from text or a program to bytes.

use gpuasm_sass::Target;
use gpuasm_syntax::{Diagnostic, Error, Report, Sources};
use rayon::prelude::*;

use crate::parse::Digest;
use crate::{Cubin, Function, Program, complete, encode, link, threads};

/// How to assemble.
#[derive(Debug, Clone)]
pub struct AssembleOptions {
    /// The target, for a source that names none.
    pub target: Option<Target>,
    /// Include folders and predefined symbols.
    pub syntax: gpuasm_syntax::Options,
    /// Whether to warn of hazards.
    pub check: bool,
    /// Whether to write a cubin for nvlink.
    pub relocatable: bool,
}

impl Default for AssembleOptions {
    fn default() -> Self {
        AssembleOptions {
            target: None,
            syntax: Default::default(),
            check: true,
            relocatable: false,
        }
    }
}

/// What the assembler made.
#[derive(Debug, Clone)]
pub struct Assembled {
    /// The cubin, or the bare code.
    pub bytes: Vec<u8>,
    /// The GPU that it is for.
    pub target: Target,
    /// What may not be as it was meant.
    pub warnings: Vec<Report>,
}

/// Reads `text`, which `sources` holds, into a program that is ready to encode. Returns it with
/// its warnings.
pub fn parse(
    sources: &Sources,
    text: &str,
    options: &AssembleOptions,
) -> Result<(Program, Vec<Report>), Error> {
    let (program, _, warnings) = read(sources, text, options, false, |_, _: &mut Function| Ok(()))?;
    Ok((program, warnings))
}

/// Assembles `text`, which `sources` holds, into a cubin.
pub fn assemble(
    sources: &Sources,
    text: &str,
    options: &AssembleOptions,
) -> Result<Assembled, Error> {
    // A function's items are four times its code, so each one's go as soon as they are encoded.
    let encode = |target, function: &mut Function| {
        let encoded = encode::function(target, function);
        function.body.clear();
        encoded
    };
    let (program, code, warnings) = read(sources, text, options, false, encode)?;
    Ok(Assembled {
        bytes: link::program(&program, code).map_err(|error| sources.error([error]))?,
        target: program.target,
        warnings,
    })
}

/// Assembles `text`, which `sources` holds, into bare code with no padding.
pub fn assemble_raw(
    sources: &Sources,
    text: &str,
    options: &AssembleOptions,
) -> Result<Assembled, Error> {
    let (program, code, warnings) = read(
        sources,
        text,
        options,
        true,
        |target, function: &mut Function| encode::raw(target, function),
    )?;
    Ok(Assembled {
        bytes: code.concat(),
        target: program.target,
        warnings,
    })
}

fn read<T: Send>(
    sources: &Sources,
    text: &str,
    options: &AssembleOptions,
    raw: bool,
    digest: impl Digest<T>,
) -> Result<(Program, Vec<T>, Vec<Report>), Error> {
    let (program, digests, warnings) = crate::parse::program(sources, text, options, raw, digest)
        .map_err(|errors| sources.error(errors))?;
    Ok((
        program,
        digests,
        warnings
            .iter()
            .map(|warning| sources.report(warning))
            .collect(),
    ))
}

/// Does `work` on each of `functions`, in parallel if that is worth it, and gathers all errors.
pub(crate) fn each<'f, T: Send>(
    functions: &'f [Function],
    work: impl Fn(&'f Function) -> Result<T, Diagnostic> + Sync + Send,
) -> Result<Vec<T>, Vec<Diagnostic>> {
    let items = functions.iter().map(|function| function.body.len()).sum();
    let results: Vec<_> = if threads::are_worth_it(items) {
        functions.par_iter().map(work).collect()
    } else {
        functions.iter().map(work).collect()
    };
    if results.iter().all(Result::is_ok) {
        return Ok(results.into_iter().flatten().collect());
    }
    Err(results
        .into_iter()
        .filter_map(Result::err)
        .take(gpuasm_syntax::limits::MAX_ERRORS)
        .collect())
}

impl Program {
    /// Fills in what the functions leave open: the stack pointer, memory descriptors and control
    /// codes. [`parse`] has done that already, and [`to_cubin`](Self::to_cubin) does it on a copy.
    pub fn complete(&mut self) -> Result<(), Error> {
        let target = self.target;
        let result = self
            .functions
            .iter_mut()
            .try_for_each(|function| complete::function(target, function, false).map(drop));
        result.map_err(|error| Sources::new().error([error]))
    }

    /// The cubin.
    pub fn to_cubin(&self) -> Result<Vec<u8>, Error> {
        self.to_cubin_in(&Sources::new())
    }

    /// The cubin of a program that was parsed from `sources`, so that errors show their line.
    pub fn to_cubin_in(&self, sources: &Sources) -> Result<Vec<u8>, Error> {
        let code = link::encode_all(self).map_err(|errors| sources.error(errors))?;
        link::program(self, code).map_err(|error| sources.error([error]))
    }
}

impl Cubin<'_> {
    /// This file with its functions replaced by those of the same name in `program`.
    pub fn patch(&self, program: &Program) -> Result<Vec<u8>, Error> {
        self.patch_in(program, &Sources::new())
    }

    /// [`patch`](Self::patch) for a program that was parsed from `sources`, so that errors show their line.
    pub fn patch_in(&self, program: &Program, sources: &Sources) -> Result<Vec<u8>, Error> {
        link::patch(self, program).map_err(|errors| sources.error(errors))
    }
}
