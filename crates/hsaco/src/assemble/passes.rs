//! The readings that a source takes: a draft, the real one, and one more to insert waits.

use gpuasm_amdgpu::Target;
use gpuasm_syntax::limits::MAX_ERRORS;
use gpuasm_syntax::{Diagnostic, Dialect, Error, Reader, Report, Sources, Span, unescape_name};

use super::graft::Stock;
use super::short::Placement;
use super::trail::Trail;
use super::{Assembler, target};
use crate::CodeObject;

/// What [`assemble`] makes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Output {
    /// A loadable code object, or whatever a disassembled source came from.
    #[default]
    Loadable,
    /// An object for a linker.
    Relocatable,
    /// The bytes of the code alone.
    Raw,
}

/// What a source does not say itself.
#[derive(Clone, Debug, Default)]
pub struct AssembleOptions {
    /// The target, which must then agree with any `.amdgcn_target`.
    pub target: Option<Target>,
    /// The folders and symbols of the command line.
    pub syntax: gpuasm_syntax::Options,
    /// The kind of file to make.
    pub output: Output,
    /// Whether to look for hazards.
    pub check: bool,
    /// Whether to add the waits and NOPs that the code lacks, and renew stale spans.
    pub insert_waits: bool,
}

/// An assembled file.
pub struct Assembled {
    /// Its contents.
    pub bytes: Vec<u8>,
    /// What may not be as meant.
    pub warnings: Vec<Report>,
    /// What the check has found, if one was asked for.
    pub hazards: Vec<crate::Hazard>,
}

impl Assembled {
    /// Takes the warnings, and the hazards that are more than advice.
    pub fn take_reports(&mut self) -> Vec<Report> {
        let hazards = self.hazards.drain(..).filter(|hazard| !hazard.is_advice);
        let hazards = hazards.map(|hazard| hazard.report);
        self.warnings.drain(..).chain(hazards).collect()
    }
}

/// Assembles `text`, which `sources` holds.
pub fn assemble(
    sources: &Sources,
    text: &str,
    options: &AssembleOptions,
) -> std::result::Result<Assembled, Error> {
    run(sources, text, options, None)
}

/// What a source offers to [`CodeObject::patch`].
pub struct Survey {
    /// What it is for.
    pub target: Target,
    /// The names of its functions, and of those that are kernels.
    pub functions: Vec<Vec<u8>>,
    /// See `functions`.
    pub kernels: Vec<Vec<u8>>,
    /// Whether it is the source of a whole code object, as [`CodeObject::write_source`] gives it.
    pub is_whole: bool,
}

/// Reads `text` to find out which code objects it is a patch for.
pub fn survey(
    sources: &Sources,
    text: &str,
    options: &AssembleOptions,
) -> std::result::Result<Survey, Error> {
    let fail = |errors| sources.error(errors);
    let pass = Pass {
        patched_version: Some(crate::header::DEFAULT_VERSION),
        ..Pass::default()
    };
    let mut assembler = read(sources, text, options, pass).map_err(fail)?;
    let owned = |name| unescape_name(name).into_owned();
    Ok(Survey {
        target: assembler
            .target(Span::NONE)
            .map_err(|error| fail(vec![error]))?,
        functions: assembler
            .functions()
            .into_iter()
            .map(|function| owned(function.0))
            .collect(),
        kernels: assembler.kernel_names().map(owned).collect(),
        is_whole: assembler.layout.is_some(),
    })
}

impl CodeObject<'_> {
    /// This file with the functions and the descriptors that `text` has in place of its own. They
    /// may refer to all that it defines. Only they are checked, and given waits.
    pub fn patch(
        &self,
        sources: &Sources,
        text: &str,
        options: &AssembleOptions,
    ) -> std::result::Result<Assembled, Error> {
        let target = options
            .target
            .map_or(self.target, |given| self.target.with_settings_of(given));
        let options = AssembleOptions {
            target: Some(target),
            output: Output::Loadable,
            ..options.clone()
        };
        if survey(sources, text, &options)?.is_whole {
            return run(sources, text, &options, None);
        }
        let outline = self
            .outline()
            .map_err(|cause| Error::message(cause.to_string()))?;
        let version = crate::header::version_of(&self.elf.header);
        run(sources, text, &options, Some(&Stock { outline, version }))
    }
}

fn run(
    sources: &Sources,
    text: &str,
    options: &AssembleOptions,
    stock: Option<&Stock>,
) -> std::result::Result<Assembled, Error> {
    let fail = |errors| sources.error(errors);
    let placed;
    let patched_version = stock.map(|stock| stock.version);
    let read = |placements, trail| {
        read(
            sources,
            text,
            options,
            Pass {
                placements,
                trail,
                patched_version,
            },
        )
        .map_err(fail)
    };
    let finish = |assembler| match stock {
        Some(stock) => Assembler::graft(assembler, sources, stock)
            .and_then(Assembler::finish)
            .map_err(fail),
        None => assembler.finish().map_err(fail),
    };
    let new_trail = || options.insert_waits.then(Trail::default);
    let mut placements = &[][..];
    let mut assembler = read(placements, new_trail())?;
    if !assembler.shorts.closed.is_empty() {
        placed = assembler.place_registers().map_err(fail)?;
        placements = &placed;
        drop(assembler);
        assembler = read(placements, new_trail())?;
    }
    let again = |trail| read(placements, Some(trail));
    let mut origins = assembler.origins();
    let (mut bytes, mut warnings) = finish(assembler)?;
    if options.insert_waits {
        let refuse = |error| fail(vec![error]);
        let mending = origins.mending(&bytes).map_err(refuse)?;
        if !mending.is_empty() {
            let mut assembler = again(mending.trail())?;
            origins = assembler.origins();
            (bytes, warnings) = finish(assembler)?;
            origins
                .require_same_jumps(&bytes, &mending)
                .map_err(refuse)?;
        }
    }
    let mut hazards = Vec::new();
    // Most code has no hazard, so the places of its statements are noted only once one is found.
    if options.check && origins.has_hazards(&bytes) {
        if !options.insert_waits {
            origins = again(Trail::default())?.origins();
        }
        match origins.hazards(sources, &bytes) {
            Ok(found) => hazards = found,
            Err(warning) => warnings.push(warning),
        }
    }
    Ok(Assembled {
        bytes,
        warnings: warnings
            .iter()
            .take(MAX_ERRORS)
            .map(|warning| sources.report(warning))
            .collect(),
        hazards,
    })
}

/// What tells one reading of a source from another.
#[derive(Default)]
pub(super) struct Pass<'a> {
    /// Without them, short kernels are only drafted.
    placements: &'a [Placement],
    trail: Option<Trail<'a>>,
    /// For a patch, the version of the code object that it goes into.
    patched_version: Option<u8>,
}

/// Reads the whole source.
pub(super) fn read<'a>(
    sources: &'a Sources,
    text: &'a str,
    options: &AssembleOptions,
    pass: Pass<'a>,
) -> std::result::Result<Assembler<'a>, Vec<Diagnostic>> {
    let reader = Reader::new(sources, text, Dialect::AMD, &options.syntax);
    let mut assembler = Assembler::new(reader, text, options.output);
    assembler.shorts.placements = pass.placements;
    assembler.trail = pass.trail.map(Box::new);
    assembler.is_patch = pass.patched_version.is_some();
    assembler.version = pass.patched_version.unwrap_or(assembler.version);
    if let Some(target) = options.target.or_else(|| target::first_target(text)) {
        assembler.set_target(target);
    }
    let mut errors = Vec::new();
    while errors.len() < MAX_ERRORS {
        match assembler.step() {
            Ok(true) => {}
            Ok(false) => break,
            Err(error) => errors.push(error),
        }
    }
    if errors.is_empty() {
        errors.extend(assembler.require_closed_kernel().err());
    }
    if errors.is_empty() {
        Ok(assembler)
    } else {
        Err(errors)
    }
}
