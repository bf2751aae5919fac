//! The functions of a code object, and what is wrong with them.

mod resources;

use gpuasm_amdgpu::Target;
use gpuasm_amdgpu_hazards::{Checker, Finding, Kernel};
use gpuasm_elf::consts;
use gpuasm_syntax::limits::MAX_FINDINGS;
use gpuasm_syntax::{Diagnostic, Report, Sources, Span};
use rustc_hash::FxHashMap;

use self::resources::Resources;
use crate::descriptor::{self, Descriptor};
use crate::disassemble::is_code;
use crate::{CodeObject, Error};

/// A kernel or another function, or code that no such symbol stands before.
pub struct Function<'a> {
    /// The name of its symbol, or else of its section.
    pub name: &'a [u8],
    /// What it is made for, with its wave size.
    pub target: Target,
    /// Its bytes.
    pub code: &'a [u8],
    /// The address of its first byte.
    pub address: u64,
    /// The index of its section, and where it starts there.
    pub(crate) place: (usize, usize),
    pub(crate) resources: Option<Resources>,
}

/// A finding, with its place in a text.
#[derive(Debug, Clone)]
pub struct Hazard {
    /// What is wrong, where, and how to mend it.
    pub report: Report,
    /// Whether correct code may be like this.
    pub is_advice: bool,
    /// The name of the function.
    pub function: Vec<u8>,
    /// The offset and the text of the instruction that goes wrong, and then of the one that causes it.
    pub instructions: Vec<(usize, String)>,
}

/// A checker for each target that has been met. They get quicker with use.
#[derive(Default)]
pub struct Checkers(FxHashMap<Target, Option<Checker>>);

impl Checkers {
    /// The decoded code of `function`, unless it is for gfx6 or gfx7.
    pub fn read<'k>(&'k mut self, function: &Function<'k>) -> Option<Kernel<'k>> {
        let checker = self
            .0
            .entry(function.target)
            .or_insert_with(|| Checker::new(function.target));
        let entry = function
            .resources
            .as_ref()
            .map_or(gpuasm_amdgpu_hazards::Entry::Unknown, Resources::entry);
        Some(checker.as_mut()?.read(function.code, entry))
    }
}

impl<'a> Function<'a> {
    /// Code that is in no file.
    pub fn bare(target: Target, code: &'a [u8]) -> Self {
        Self {
            name: b".text",
            target,
            code,
            address: 0,
            place: (0, 0),
            resources: None,
        }
    }

    /// What is wrong with its descriptor and its metadata, and then the hazards of `kernel`, which is its code.
    pub fn check(&self, kernel: &Kernel) -> Vec<Finding> {
        let mut findings = self
            .resources
            .as_ref()
            .map(|resources| resources.check(self.target, kernel))
            .unwrap_or_default();
        findings.extend(kernel.check());
        findings
    }

    /// The reports of `findings`. `span` gives the place of an instruction, or that of a finding about the whole kernel.
    pub fn hazards(
        &self,
        kernel: &Kernel,
        findings: &[Finding],
        sources: &Sources,
        span: impl Fn(Option<usize>) -> Span,
    ) -> Vec<Hazard> {
        let hazard =
            |diagnostic: Diagnostic, finding: &Finding, positions: &[Option<usize>]| Hazard {
                report: sources.report(&diagnostic),
                is_advice: finding.rule.is_advice(),
                function: self.name.to_vec(),
                instructions: Vec::from_iter(
                    positions
                        .iter()
                        .flatten()
                        .map(|&at| (kernel.offsets()[at] as usize, kernel.statement(at))),
                ),
            };
        let mut hazards = Vec::new();
        for finding in findings.iter().take(MAX_FINDINGS) {
            let at =
                Some(finding.at).filter(|_| finding.rule != gpuasm_amdgpu_hazards::Rule::Metadata);
            let mut warning = Diagnostic::warning(span(at), &finding.message)
                .with_code(finding.rule.name())
                .with_help(&finding.help);
            if let Some((cause, how)) = &finding.cause {
                warning = warning.with_label(span(Some(*cause)), how);
            }
            hazards.push(hazard(
                warning,
                finding,
                &[at, finding.cause.as_ref().map(|cause| cause.0)],
            ));
        }
        let rest = findings.get(MAX_FINDINGS..).unwrap_or_default();
        if let Some(next) = rest.iter().min_by_key(|finding| finding.rule.is_advice()) {
            let message = format!("{} more findings from here on are not shown", rest.len());
            hazards.push(hazard(
                Diagnostic::warning(span(Some(next.at)), message),
                next,
                &[],
            ));
        }
        hazards
    }
}

impl CodeObject<'_> {
    /// All its code, in the order of the file.
    pub fn functions(&self) -> Result<Vec<Function<'_>>, Error> {
        self.functions_for(self.target)
    }

    /// `target` gives the wave size of code that has no descriptor, unless all descriptors have the other.
    pub(crate) fn functions_for(&self, target: Target) -> Result<Vec<Function<'_>>, Error> {
        let (sections, symbols) = (&self.elf.sections, self.symbols()?);
        let place_of = |symbol: &gpuasm_elf::Symbol| {
            let section = sections
                .get(usize::from(symbol.section))
                .filter(|_| symbol.section != 0)?;
            let base = if self.is_relocatable() {
                0
            } else {
                section.address
            };
            let offset = usize::try_from(symbol.value.checked_sub(base)?).ok()?;
            (offset <= section.bytes().len()).then_some((usize::from(symbol.section), offset))
        };
        let descriptors: FxHashMap<&[u8], Descriptor> =
            FxHashMap::from_iter(symbols.iter().filter_map(|symbol| {
                let (name, (section, offset)) =
                    (symbol.name.strip_suffix(b".kd")?, place_of(symbol)?);
                Some((
                    name,
                    descriptor::from_bytes(&sections[section].bytes()[offset..])?,
                ))
            }));
        let stated = resources::stated(self)?;
        let sized = |descriptor: &Descriptor| {
            target
                .with_wave_size(descriptor::wave_size(descriptor))
                .unwrap_or(target)
        };
        let is_usual = descriptors
            .values()
            .any(|descriptor| sized(descriptor) == target);
        let usual = descriptors
            .values()
            .next()
            .filter(|_| !is_usual)
            .map_or(target, sized);

        // Where several start at one place, a kernel comes first and a section last.
        let mut starts = Vec::new();
        for symbol in &symbols {
            let descriptor = descriptors.get(symbol.name);
            let place = place_of(symbol).filter(|place| is_code(&sections[place.0]));
            if let Some(place) =
                place.filter(|_| descriptor.is_some() || symbol.kind == consts::STT_FUNC)
            {
                starts.push((
                    place,
                    u8::from(descriptor.is_none()),
                    symbol.name,
                    symbol.size,
                    descriptor,
                ));
            }
        }
        for (index, section) in sections
            .iter()
            .enumerate()
            .filter(|(_, section)| is_code(section))
        {
            starts.push(((index, 0), 2, &section.name, 0, None));
        }
        starts.sort_by_key(|start| (start.0, start.1));
        starts.dedup_by_key(|start| start.0);

        let mut functions = Vec::with_capacity(starts.len());
        for (index, &(place, _, name, size, descriptor)) in starts.iter().enumerate() {
            let bytes = sections[place.0].bytes();
            let next = starts.get(index + 1).filter(|next| next.0.0 == place.0);
            let code = &bytes[place.1..next.map_or(bytes.len(), |next| next.0.1)];
            // A size that was typed may be out of date, so it cuts off nothing but padding.
            let cut = code
                .split_at_checked(size as usize)
                .filter(|(_, rest)| size != 0 && descriptor::is_padding(rest));
            if !code.is_empty() || descriptor.is_some() {
                functions.push(Function {
                    address: sections[place.0].address.wrapping_add(place.1 as u64),
                    name,
                    target: descriptor.map_or(usual, sized),
                    code: cut.map_or(code, |(code, _)| code),
                    place,
                    resources: descriptor.map(|descriptor| {
                        Resources::new(
                            target,
                            descriptor,
                            stated.as_ref().map(|all| all.get(name).copied()),
                        )
                    }),
                });
            }
        }
        Ok(functions)
    }
}
