//! Whole modules: they validate, and printed again they are the same to ptxas.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpuasm_ptx::ir::Target;
use rayon::prelude::*;

use super::verdicts::architecture;
use crate::corpus::Library;
use crate::{cache, conformance, kernels, nvidia, process, product};

/// The cubin that ptxas makes of `text`. It is relocatable, so calls may stay unresolved.
pub fn compile(text: &str, target: Target) -> Result<Vec<u8>> {
    let scratch = tempfile::tempdir()?;
    fs::write(scratch.path().join("module.ptx"), text)?;
    let mut ptxas = nvidia::command("ptxas", nvidia::NEWEST)?;
    ptxas.args([
        "-w",
        "-c",
        "-arch",
        &architecture(target),
        "module.ptx",
        "-o",
        "module.cubin",
    ]);
    process::output(ptxas.current_dir(&scratch))?;
    Ok(fs::read(scratch.path().join("module.cubin"))?)
}

/// The PTX modules that cuobjdump finds in a library.
pub fn ptx_files(library: &Library) -> Result<Vec<PathBuf>> {
    cache::files_in(&cache::folder(&format!("ptx/{}", library.name), |empty| {
        let mut cuobjdump = nvidia::command("cuobjdump", library.tools)?;
        cuobjdump.args(["-xptx", "all"]).arg(library.path()?);
        process::output(cuobjdump.current_dir(empty)).map(drop)
    })?)
}

/// Confirms that the verdicts which `cargo test` expects are those of ptxas.
pub fn cases() -> Result<()> {
    let cases = super::cases::all();
    let differs = |case: &&super::cases::Case| {
        let named =
            tokens(&case.text).find_map(|token| Target::from_name(&token.replace("compute", "sm")));
        compile(&case.text, named.unwrap_or(Target::Sm75)).is_ok() != case.refusal.is_none()
    };
    let wrong: Vec<_> = cases
        .par_iter()
        .filter(differs)
        .map(|case| case.line)
        .collect();
    println!(
        "{} recorded verdicts, {} differ from ptxas",
        cases.len(),
        wrong.len()
    );
    ensure!(
        wrong.is_empty(),
        "ptxas judges these otherwise:\n{}",
        wrong.join("\n")
    );
    Ok(())
}

/// The project's kernels: those written in PTX, and what nvcc makes of the others.
pub fn own(quick: bool) -> Result<()> {
    let mut files = cache::files_in(&product::root().join("crates/ptx/tests/kernels"))?;
    for source in cache::files_in(&product::root().join("tests/kernels"))? {
        let stem = source.file_stem().unwrap_or_default().display();
        let builds: &[&str] = if quick {
            &["-O3"]
        } else {
            &["-O3", "-lineinfo", "-G"]
        };
        for flag in builds
            .iter()
            .filter(|_| source.extension().is_some_and(|ending| ending == "cu"))
        {
            files.push(kernels::nvcc(
                &source,
                &["-ptx", "-arch=sm_90a", flag],
                &format!("{stem}{flag}.ptx"),
            )?);
        }
    }
    round_trip("own kernels", &files, u64::MAX)
}

pub fn libraries(options: &conformance::Options) -> Result<()> {
    for library in options.libraries() {
        round_trip(
            library.name,
            &ptx_files(library)?,
            if options.quick { 60_000 } else { 400_000 },
        )?;
    }
    Ok(())
}

/// Checks and prints each file. Those whose tokens change are compiled before and after, and so
/// are others, in a fixed shuffled order, as far as they fit into `budget` bytes.
pub fn round_trip(name: &str, files: &[PathBuf], mut budget: u64) -> Result<()> {
    let mut files = files.to_vec();
    files.sort_by_cached_key(|path| cache::key(path.file_name()));
    let (mut jobs, mut bytes) = (Vec::new(), 0);
    for path in &files {
        let size = fs::metadata(path)?.len();
        let is_sampled = size <= budget;
        budget -= if is_sampled { size } else { 0 };
        bytes += size;
        jobs.push((path, is_sampled));
    }
    let one = |&(path, is_sampled): &(&PathBuf, bool)| {
        file(path, is_sampled).with_context(|| path.display().to_string())
    };
    let outcomes = jobs.par_iter().map(one).collect::<Result<Vec<_>>>()?;
    let same_tokens = outcomes
        .iter()
        .filter(|(same_tokens, _)| *same_tokens)
        .count();
    let compiled = outcomes.iter().filter(|(_, compiled)| *compiled).count();
    println!(
        "{name}: {} modules, {:.1} MB, all valid; printed again, {same_tokens} have the same tokens and {compiled} were compiled, all to the same code",
        files.len(),
        bytes as f64 / 1e6
    );
    Ok(())
}

/// Whether the printed module has the same tokens, and whether it was compiled.
fn file(path: &Path, is_sampled: bool) -> Result<(bool, bool)> {
    let text = fs::read_to_string(path)?;
    let module = gpuasm_ptx::check(&path.to_string_lossy(), &text)?;
    let printed = module.to_string();
    let same_tokens = tokens(&text).eq(tokens(&printed));
    if is_sampled || !same_tokens {
        let (before, after) = (
            compile(&text, module.target)?,
            compile(&printed, module.target)?,
        );
        ensure!(
            code_and_data(&before)? == code_and_data(&after)?,
            "printed again, it compiles to other code"
        );
    }
    Ok((same_tokens, is_sampled || !same_tokens))
}

/// A cubin's sections, but for debug information: that holds the PTX text and its line numbers.
fn code_and_data(cubin: &[u8]) -> Result<Vec<(String, Vec<u8>)>> {
    use object::{Object, ObjectSection};
    let mut sections = Vec::new();
    for section in object::File::parse(cubin)?.sections() {
        let name = section.name()?;
        let describes_text = [
            "nv_debug_ptx_txt",
            "nv_debug_line_sass",
            "nv_debug_line_ptx",
        ]
        .iter()
        .any(|part| name.contains(part));
        let names_those =
            name.ends_with("strtab") || name.ends_with("symtab") || name == ".nv.prototype";
        if !describes_text && !names_those {
            // Memory that is only reserved has a size but no bytes in the file.
            let is_reserved = name.contains(".shared") || name.ends_with(".nv.global");
            let size = section.size().to_le_bytes();
            let bytes = if is_reserved { &size } else { section.data()? };
            sections.push((name.into(), bytes.into()));
        }
    }
    Ok(sections)
}

/// The words and punctuation of PTX, without comments, found without the help of its parser. A
/// hexadecimal integer is given in decimal.
fn tokens(text: &str) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
    let mut rest = text;
    std::iter::from_fn(move || {
        loop {
            rest = rest.trim_start();
            let skipped = match rest.as_bytes() {
                [b'/', b'/', ..] => rest.find('\n').unwrap_or(rest.len()),
                [b'/', b'*', ..] => rest.find("*/")? + 2,
                _ => break,
            };
            rest = &rest[skipped..];
        }
        let first = rest.chars().next()?;
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '$';
        let length = match first {
            '"' => rest[1..].find('"')? + 2,
            _ if is_word(first) || first == '%' || first == '.' => rest[1..]
                .find(|c| !is_word(c))
                .map_or(rest.len(), |end| end + 1),
            _ => first.len_utf8(),
        };
        let token;
        (token, rest) = rest.split_at(length);
        let hexadecimal = token
            .strip_prefix("0x")
            .and_then(|digits| u64::from_str_radix(digits.trim_end_matches('U'), 16).ok());
        Some(hexadecimal.map_or(token.into(), |value| value.to_string().into()))
    })
}
