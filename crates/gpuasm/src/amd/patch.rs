//! Puts the functions of a source into a code object, a bundle or a host file.

use std::collections::{BTreeMap, BTreeSet};

use gpuasm_host::Patched;
use gpuasm_hsaco::{self as hsaco, CodeObject, Survey, Target, bundle};
use gpuasm_syntax::{Cursor, Sources, nearest};

use super::library::{Found, Home, visit};
use super::{failure, own_options, source_text};
use crate::info::distinct_targets;
use crate::{AssembleOptions, Error, Input, Report, Result, Selection};

/// The source for one code object, or for each copy of its functions.
struct Part<'s> {
    text: &'s str,
    /// The index of the bundle that it names.
    bundle: Option<usize>,
}

pub(super) fn patch<'i>(
    input: &'i Input,
    source: &Input,
    options: &AssembleOptions,
) -> Result<(Patched<'i>, Vec<Report>)> {
    if options.archs.len() > 1 {
        return Err(Error::usage("a patch is assembled for one target"));
    }
    let (sources, mut options) = (Sources::new(), own_options(options)?);
    let parts = parts(source_text(&sources, source)?);
    let mut targets = Vec::new();
    visit(input, &Selection::default(), |found| {
        targets.push((found.home, found.object.target()));
        Ok(())
    })?;
    if let [(_, only), others @ ..] = &targets[..]
        && others.iter().all(|other| other.1 == *only)
    {
        options.target = options.target.or(Some(*only));
    }

    let (mut new, mut warnings) = (BTreeMap::<Home, Vec<u8>>::new(), Vec::new());
    for part in &parts {
        let survey = hsaco::survey(&sources, part.text, &options)?;
        if survey.functions.is_empty() && survey.kernels.is_empty() {
            return Err(source.error("there is no kernel in it"));
        }
        let homes = homes(input, &survey, part.bundle, parts.len() == 1)?;
        visit_target(input, survey.target, |found| {
            if homes.contains(&found.home) {
                let bytes = new.get(&found.home).map_or(found.bytes, Vec::as_slice);
                let object = CodeObject::parse(bytes).map_err(|cause| failure(input, cause))?;
                let mut patched = object.patch(&sources, part.text, &options)?;
                let reports = patched.take_reports();
                // Copies would repeat them.
                warnings.extend(
                    reports
                        .into_iter()
                        .filter(|_| homes.first() == Some(&found.home)),
                );
                if patched.bytes != bytes {
                    new.insert(found.home, patched.bytes);
                }
            }
            Ok(())
        })?;
    }
    warnings.extend(
        rivals(&targets, &new)
            .into_iter()
            .map(|note| input.warning(note)),
    );
    let patched = replace(input.bytes(), new).map_err(|cause| input.error(cause))?;
    Ok((patched, warnings))
}

/// Cuts a source before each `.bundle` but the first.
fn parts(text: &str) -> Vec<Part<'_>> {
    let (mut starts, mut offset) = (Vec::new(), 0);
    for line in text.split_inclusive('\n') {
        let mut cursor = Cursor::new(line);
        if cursor
            .word()
            .is_some_and(|word| word.eq_ignore_ascii_case(".bundle"))
        {
            let number = cursor
                .word()
                .and_then(|number| number.parse::<usize>().ok());
            starts.push((
                if starts.is_empty() { 0 } else { offset },
                number.map(|number| number.wrapping_sub(1)),
            ));
        }
        offset += line.len();
    }
    starts.resize(starts.len().max(1), (0, None));
    let ends = starts.iter().skip(1).map(|next| next.0).chain([text.len()]);
    let parts = starts.iter().zip(ends).map(|(&(start, bundle), end)| Part {
        text: &text[start..end],
        bundle,
    });
    parts.collect()
}

fn visit_target(
    input: &Input,
    target: Target,
    each: impl FnMut(Found) -> Result<()>,
) -> Result<usize> {
    visit(
        input,
        &Selection {
            arch: Some(target.id()),
            kernels: Vec::new(),
        },
        each,
    )
}

/// The code objects that a source goes into. If `may_search`, a `bundle` that holds none of its
/// functions is passed over: the source may come from another file.
fn homes(
    input: &Input,
    survey: &Survey,
    bundle: Option<usize>,
    may_search: bool,
) -> Result<BTreeSet<Home>> {
    let wanted: BTreeSet<_> = survey
        .functions
        .iter()
        .chain(&survey.kernels)
        .map(Vec::as_slice)
        .collect();
    let first = String::from_utf8_lossy(
        survey
            .kernels
            .first()
            .or(survey.functions.first())
            .map_or(&[], Vec::as_slice),
    );
    let (mut missing, mut near_names) = (BTreeSet::from_iter(&survey.kernels), Vec::new());
    // For each candidate: whether it is in the named bundle, whether its target is the very same, and its functions that the source has.
    let mut candidates = BTreeMap::new();
    visit_target(input, survey.target, |found| {
        let names = found
            .object
            .function_names()
            .map_err(|cause| failure(input, cause))?;
        let shared: BTreeSet<_> = names
            .iter()
            .copied()
            .filter(|name| wanted.contains(name))
            .collect();
        missing.retain(|kernel| !shared.contains(&kernel[..]));
        if shared.is_empty() {
            near_names.extend(
                nearest(
                    &first,
                    names.iter().map(|name| String::from_utf8_lossy(name)),
                )
                .map(String::from),
            );
        } else if survey.is_whole
            || survey
                .kernels
                .iter()
                .all(|kernel| shared.contains(&kernel[..]))
        {
            let rank = (
                Some(found.home.bundle) == bundle,
                found.object.target().id() == survey.target.id(),
                shared.len(),
            );
            candidates.insert(found.home, rank);
        }
        Ok(())
    })?;
    let target = survey.target.id();
    let best = candidates.values().copied().max();
    let problem = match (best, bundle, missing.first()) {
        (Some((false, ..)), Some(bundle), _) if !may_search => {
            format!(
                "its bundle {} does not have these functions for {target}",
                bundle.wrapping_add(1)
            )
        }
        (Some(best), ..) => {
            let homes = candidates
                .into_iter()
                .filter(|candidate| candidate.1 == best)
                .map(|candidate| candidate.0);
            let homes = homes.collect();
            return require_copies(input, survey, &homes).map(|()| homes);
        }
        (None, _, None) if !survey.kernels.is_empty() => {
            format!("no one code object for {target} holds all kernels of the source")
        }
        (None, _, missing) => {
            let name = missing.map_or(first, |kernel| String::from_utf8_lossy(kernel));
            let advice = nearest(&name, &near_names)
                .map_or("`gpuasm info` lists the kernels".into(), |near| {
                    format!("did you mean `{}`?", near.escape_debug())
                });
            format!(
                "there is no kernel `{}` for {target}; {advice}",
                name.escape_debug()
            )
        }
    };
    Err(input.error(problem))
}

/// Copies of one function are all replaced, but functions that share only their name are not.
fn require_copies(input: &Input, survey: &Survey, homes: &BTreeSet<Home>) -> Result<()> {
    let mut versions = BTreeSet::new();
    let compare = |found: Found| {
        if !homes.contains(&found.home) {
            return Ok(());
        }
        let (mut text, names) = (Vec::new(), survey.functions.iter().chain(&survey.kernels));
        let names: Vec<_> = names
            .map(Vec::as_slice)
            .filter(|_| !survey.is_whole)
            .collect();
        found
            .object
            .write_source(&names, &mut text)
            .map_err(|cause| failure(input, cause))?;
        // Labels are named for their addresses, so number them as they come.
        let (text, mut labels) = (String::from_utf8_lossy(&text), BTreeMap::new());
        let words = text
            .split(|letter: char| !letter.is_ascii() || !gpuasm_syntax::is_name_byte(letter as u8));
        let words = words.map(|word| match (word.starts_with(".L"), labels.len()) {
            (true, next) => labels.entry(word).or_insert(next).to_string(),
            (false, _) => word.to_owned(),
        });
        versions.insert((
            words.collect::<Vec<_>>(),
            text.replace(|letter: char| letter.is_alphanumeric(), ""),
        ));
        Ok(())
    };
    if homes.len() > 1 {
        visit_target(input, survey.target, compare)?;
    }
    if versions.len() < 2 {
        return Ok(());
    }
    Err(input.error(format_args!(
        "{} code objects for {} hold kernels of this name, and they differ; start from `gpuasm dis --arch A --kernel K` of this file, which says where each kernel belongs",
        homes.len(),
        survey.target.id()
    )))
}

/// Says what the runtime may load in place of the `patched` code objects.
fn rivals(targets: &[(Home, Target)], patched: &BTreeMap<Home, Vec<u8>>) -> BTreeSet<String> {
    let mut notes = BTreeSet::new();
    for bundle in targets.chunk_by(|a, b| a.0.bundle == b.0.bundle) {
        for (_, target) in bundle.iter().filter(|own| patched.contains_key(&own.0)) {
            let others = bundle
                .iter()
                .filter(|other| !patched.contains_key(&other.0) && other.1.chip() == target.chip());
            let others = distinct_targets(others.map(|other| other.1.id())).join(", ");
            notes.extend((!others.is_empty()).then(|| {
                format!("the bundle with the patched {target} code also holds unpatched code for {others}, which the runtime may choose on the same GPU")
            }));
        }
    }
    notes
}

/// `file` with `new` code objects.
fn replace(file: &[u8], mut new: BTreeMap<Home, Vec<u8>>) -> Result<Patched<'_>, hsaco::Error> {
    if hsaco::is_code_object(file) {
        return Ok(new
            .pop_first()
            .map_or_else(|| Patched::new(file), |only| only.1.into()));
    }
    let mut by_bundle = BTreeMap::<usize, BTreeMap<_, _>>::new();
    for (home, bytes) in new {
        by_bundle
            .entry(home.bundle)
            .or_default()
            .insert(home.place, bytes);
    }
    let bundles = bundle::find(file)?;
    let repacked = by_bundle
        .into_iter()
        .map(|(index, objects)| Ok((index, bundles[index].with_code_objects(objects)?)));
    bundle::replace(
        file,
        &bundles,
        &repacked.collect::<Result<_, hsaco::Error>>()?,
    )
}
