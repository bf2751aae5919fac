//! Whole code objects: rebuilt from text, listed as llvm-objdump lists them, assembled as llvm-mc
//! assembles them.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection};

use super::{gpuasm, readers};
use crate::amd::corpus;
use crate::amd::llvm::tool;
use crate::{cache, process, product};

/// Requires that the source of `file` is all instructions and labels, and gives the file back.
fn rebuild(file: &Path) -> Result<()> {
    let source = tempfile::NamedTempFile::with_suffix(".s")?;
    let text = String::from_utf8(gpuasm("dis", file)?)?;
    let is_opaque = |line: &&str| line.starts_with("  .inst") || line.starts_with(".pinned");
    ensure!(
        !text.contains("\n  .inst") && !text.contains("\n.pinned"),
        "its source has `{}`",
        text.lines().find(is_opaque).unwrap_or_default()
    );
    fs::write(&source, text)?;
    ensure!(
        gpuasm("asm --no-check -o -", source.path())? == fs::read(file)?,
        "its source gives other bytes"
    );
    Ok(())
}

/// The instruction lines of a listing, by their addresses.
fn instructions(listing: &str) -> HashMap<&str, &str> {
    listing
        .lines()
        .filter_map(|line| Some((line.split_once("// ")?.1.get(..12)?, line)))
        .collect()
}

/// Requires each line of llvm-objdump's listing, but for what it cannot decode. Returns their number.
pub fn list(file: &Path) -> Result<usize> {
    let theirs = process::text(tool("llvm-objdump")?.arg("-d").arg(file))?;
    let ours = String::from_utf8(gpuasm("dis --listing", file)?)?;
    let ours = instructions(&ours);
    let (mut count, mut is_lost) = (0, false);
    for (address, line) in theirs
        .lines()
        .filter_map(|line| Some((line.split_once("// ")?.1.get(..12)?, line)))
    {
        // After a word that it cannot decode, LLVM reads the rest of that instruction as others.
        is_lost = line.starts_with("\t.long")
            || line.contains("/*Invalid")
            || is_lost && !ours.contains_key(address);
        let line = line.split(" ; ").next().unwrap_or(line);
        ensure!(
            is_lost || ours.get(address) == Some(&line),
            "llvm-objdump has\n{line}\nand gpuasm\n{}",
            ours.get(address).unwrap_or(&"")
        );
        count += usize::from(!is_lost);
    }
    Ok(count)
}

/// Requires that `source` assembles to the header flags, sections and relocations that llvm-mc gives.
fn assemble(processor: &str, features: &str, source: &Path) -> Result<()> {
    let mut mc = tool("llvm-mc")?;
    mc.args([
        "-triple=amdgcn-amd-amdhsa",
        "-filetype=obj",
        &format!("-mcpu={processor}"),
        &format!("-mattr={features}"),
    ]);
    let files = [
        process::output(mc.arg(source))?,
        gpuasm("asm --no-check -c -o -", source)?,
    ];
    let [theirs, ours] = [
        object::File::parse(&*files[0])?,
        object::File::parse(&*files[1])?,
    ];
    ensure!(theirs.flags() == ours.flags(), "the header flags differ");
    for name in [".text", ".rodata", ".data", ".note"] {
        let contents = |file: &object::File| {
            let section = file.section_by_name(name)?;
            let relocations: Vec<_> = section
                .relocations()
                .map(|(offset, relocation)| (offset, relocation.flags()))
                .collect();
            Some((section.data().ok()?.to_vec(), relocations))
        };
        ensure!(
            contents(&theirs) == contents(&ours),
            "{name} differs from llvm-mc's"
        );
    }
    // The loadable file must pass LLVM's reader without a warning.
    let loadable = tempfile::NamedTempFile::new()?;
    fs::write(&loadable, gpuasm("asm --no-check -o -", source)?)?;
    readers::by_llvm(loadable.path())?;
    rebuild(loadable.path())
}

pub fn compiled(quick: bool) -> Result<()> {
    let targets: Vec<_> = super::targets(quick).collect();
    let (mut objects, mut lines) = (0, 0);
    for target in &targets {
        let name = target.chip().name;
        let mut builds = vec![(&[][..], "")];
        if name == target.chip().instruction_set && !quick {
            // Unoptimised code needs flat addresses, which gfx6 lacks.
            builds.extend((target.generation() > 6).then_some((&["-O0", "-g"][..], "-")));
            builds.extend(
                (target.generation() >= 10 && target.with_wave_size(64).is_some())
                    .then_some((&["-mwavefrontsize64"][..], "+wavefrontsize64")),
            );
            builds.extend(
                [
                    &["-mcode-object-version=4"][..],
                    &["-mcode-object-version=5"],
                ]
                .map(|flags| (flags, ""))
                .iter()
                .filter(|_| !name.ends_with("generic")),
            );
        }
        for (flags, features) in builds {
            let with = |more: &[&str]| corpus::compiled(name, &[flags, more].concat());
            let mut check = || {
                for file in [with(&[])?, with(&["-c"])?] {
                    rebuild(&file)?;
                    objects += 1;
                    lines += if target.generation() >= 8 {
                        list(&file)?
                    } else {
                        0
                    };
                }
                // Debug information is made by directives that gpuasm passes over.
                if features == "-" {
                    Ok(())
                } else {
                    assemble(name, features, &with(&["-S"])?)
                }
            };
            check().with_context(|| format!("{name} {}", flags.join(" ")))?;
        }
    }
    println!(
        "clang, {} targets: {objects} objects rebuilt, {lines} lines listed alike, its assembly assembled alike",
        targets.len()
    );
    Ok(())
}

pub fn libraries(quick: bool) -> Result<()> {
    for library in corpus::libraries(quick)? {
        let folder = tempfile::tempdir()?;
        process::output(
            product::command()?
                .arg("extract")
                .arg(&library)
                .arg("-o")
                .arg(folder.path()),
        )?;
        let files = cache::files_in(folder.path())?;
        // llvm-objdump is the slow part, so it sees about 20 MB of each library.
        let stride = (fs::metadata(&library)?.len() / 20_000_000 + 1) as usize;
        let mut lines = 0;
        for (index, file) in files.iter().enumerate() {
            let listed = rebuild(file).and_then(|()| {
                if index % stride == 0 {
                    list(file)
                } else {
                    Ok(0)
                }
            });
            lines += listed
                .with_context(|| file.file_name().unwrap_or_default().display().to_string())?;
        }
        ensure!(lines > 0, "{} has no instructions", library.display());
        println!(
            "{}: {} code objects rebuilt, {lines} lines listed alike",
            library.file_prefix().unwrap_or_default().display(),
            files.len()
        );
    }
    Ok(())
}
