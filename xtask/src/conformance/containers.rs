//! Fatbins and host files: gpuasm finds what cuobjdump finds, and cuobjdump reads what gpuasm writes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::Options;
use super::listing::code_lines;
use crate::{cache, corpus, kernels, nops, nvidia, process, product};

pub fn run(options: &Options) -> Result<()> {
    for library in options.libraries() {
        let count = extract(&library.path()?, library.tools)?;
        println!(
            "{}: the same {count} files as cuobjdump extracts",
            library.name
        );
    }
    own_files()?;
    kepler_fatbins()?;
    let patched: [(_, &[&str]); 3] = [
        (corpus::CURAND, &["sm_90", "sm_75", "sm_120"]),
        (
            corpus::CURAND_12,
            &["sm_60", "sm_50", "sm_75", "sm_90", "sm_120"],
        ),
        (corpus::CURAND_9, &["sm_35", "sm_52"]),
    ];
    for (library, archs) in patched {
        for arch in if options.quick { &archs[..1] } else { archs } {
            let growth = patch_library(&library, arch)?;
            println!(
                "{}: a longer {arch} kernel is read back, and the library loads ({growth:+} bytes)",
                library.name
            );
        }
    }
    Ok(())
}

/// The names of the files in a folder, each with a key that stands for its content.
fn contents(folder: &Path) -> Result<Vec<(PathBuf, String)>> {
    let describe = |path: PathBuf| {
        Ok((
            path.strip_prefix(folder)?.to_owned(),
            cache::key(fs::read(&path)?),
        ))
    };
    cache::files_in(folder)?.into_iter().map(describe).collect()
}

/// What the cuobjdump for the target `tools` extracts.
fn vendor_contents(file: &Path, tools: u32) -> Result<Vec<(PathBuf, String)>> {
    let folder = tempfile::tempdir()?;
    process::output(
        nvidia::command("cuobjdump", tools)?
            .args(["-xelf", "all", "-xptx", "all"])
            .arg(file)
            .current_dir(&folder),
    )?;
    contents(folder.path())
}

/// Checks that `extract` writes what cuobjdump does, and returns the number of files.
fn extract(file: &Path, tools: u32) -> Result<usize> {
    let expected = vendor_contents(file, tools)?;
    let folder = tempfile::tempdir()?;
    process::output(
        product::command()?
            .arg("extract")
            .arg(file)
            .arg("-o")
            .arg(folder.path()),
    )?;
    let found = contents(folder.path())?;
    let difference = expected
        .iter()
        .zip(&found)
        .find(|(expected, found)| expected != found);
    ensure!(
        !expected.is_empty() && expected == found,
        "{}: cuobjdump extracts {} files and gpuasm {}; the first difference is {difference:?}",
        file.display(),
        expected.len(),
        found.len()
    );
    Ok(found.len())
}

/// Fatbins in each storage and host files of each kind, made of the project's own kernel.
fn own_files() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let gpuasm = |arguments: &[&str]| {
        process::output(product::command()?.args(arguments).current_dir(&scratch))
    };
    let source = product::root().join("tests/kernels/addresses.cu");
    let targets = [
        "-gencode=arch=compute_80,code=[sm_80,compute_80]",
        "-gencode=arch=compute_90,code=sm_90",
    ];
    let nvcc = |flags: &[&str], name: &str| {
        let path = scratch.path().join(name);
        fs::copy(
            kernels::nvcc(&source, &[&targets, flags].concat(), name)?,
            &path,
        )?;
        anyhow::Ok(path)
    };

    let storages = [
        "-compress-mode=none",
        "-compress-mode=speed",
        "-compress-mode=size",
        "-concat",
    ];
    for storage in storages {
        let fatbin = nvcc(
            &["-fatbin", &format!("-Xfatbin=-compress-all,{storage}")],
            "k.fatbin",
        )?;
        gpuasm(&["dis", "k.fatbin", "-o", "k.sass"])?;
        ensure!(
            gpuasm(&["asm", "k.sass", "-o", "-"])? == fs::read(&fatbin)?,
            "a fatbin made with {storage} is not rebuilt"
        );
        extract(&fatbin, nvidia::NEWEST)?;
        patch(&fatbin, "sm_90", nvidia::NEWEST, 0)?;
    }
    println!(
        "fatbins in {} storages: extracted, rebuilt and patched",
        storages.len()
    );

    let object = nvcc(&["-c", "-Xcompiler=-fPIC", "-Xfatbin=-compress-all"], "k.o")?;
    let relocatable = nvcc(&["-dc"], "relocatable.o")?;
    gpuasm(&["asm", "k.sass", "-o", "ours.o"])?;
    fs::write(
        scratch.path().join("main.c"),
        "int main(void) { return 0; }",
    )?;
    let script = "ar rcs libk.a k.o && cc -shared k.o -o libk.so && cc main.c ours.o -o program";
    process::output(
        Command::new("sh")
            .args(["-c", script])
            .current_dir(&scratch),
    )?;
    let linked = ["libk.a", "libk.so", "ours.o", "program"].map(|name| scratch.path().join(name));
    for file in [object, relocatable].iter().chain(&linked) {
        extract(file, nvidia::NEWEST)?;
        // So many different instructions that no compression makes room for them.
        let patched = patch(file, "sm_90", nvidia::NEWEST, 8000)?;
        ensure!(
            fs::metadata(&patched)?.len() > fs::metadata(file)?.len(),
            "{} did not grow",
            file.display()
        );
        if file.ends_with("program") {
            process::output(&mut Command::new(&patched))?;
        }
    }
    println!(
        "objects, an archive, a shared library and a program: extracted, and patched with much longer code"
    );
    Ok(())
}

/// Fatbins that the `fatbinary` of CUDA 11.8 makes of the project's own kernel, and one that gpuasm does.
fn kepler_fatbins() -> Result<()> {
    const TOOLS: u32 = 35;
    let scratch = tempfile::tempdir()?;
    let gpuasm = |arguments: &[&str]| {
        process::output(product::command()?.args(arguments).current_dir(&scratch))
    };
    let cubins = kernels::for_targets(&["sm_35"], true)?;
    let cubin = cubins.first().context("there is no kernel")?;
    let fatbin = scratch.path().join("k.fatbin");
    for storage in ["--compress=false", "--compress-all"] {
        let mut fatbinary = nvidia::command("fatbinary", TOOLS)?;
        let image = format!("--image3=kind=elf,sm=35,file={}", cubin.path.display());
        process::output(
            fatbinary
                .args(["-64", storage, &image, "--create"])
                .arg(&fatbin),
        )?;
        gpuasm(&["dis", "k.fatbin", "-o", "k.sass"])?;
        ensure!(
            gpuasm(&["asm", "k.sass", "-o", "-"])? == fs::read(&fatbin)?,
            "a Kepler fatbin made with {storage} is not rebuilt"
        );
        extract(&fatbin, TOOLS)?;
        patch(&fatbin, "sm_35", TOOLS, 100)?;
    }
    let example = product::root().join("examples/nvidia/kepler.sass");
    gpuasm(&[
        "asm",
        &example.to_string_lossy(),
        "--arch=sm_35",
        "-o",
        "ours.fatbin",
    ])?;
    extract(&scratch.path().join("ours.fatbin"), TOOLS)?;
    println!("fatbins for Kepler: extracted, rebuilt, patched and written");
    Ok(())
}

fn patch_library(library: &corpus::Library, arch: &str) -> Result<i64> {
    let (tools, library) = (library.tools, &library.path()?);
    let scratch = tempfile::tempdir()?;
    let link = scratch.path().join("library.so");
    fs::hard_link(library, &link).or_else(|_| fs::copy(library, &link).map(drop))?;
    let patched = patch(&link, arch, tools, 0)?;
    // The loader only warns of a library that it cannot preload.
    let maps = process::text(
        Command::new("cat")
            .arg("/proc/self/maps")
            .env("LD_PRELOAD", &patched),
    )?;
    ensure!(
        maps.contains("patched/library.so"),
        "the patched library does not load"
    );
    Ok(fs::metadata(&patched)?.len() as i64 - fs::metadata(library)?.len() as i64)
}

/// Adds NOPs and `extra` marked instructions, and one more, to a kernel. Checks that cuobjdump shows
/// them all, and that it finds nothing else changed. Returns the path of the patched file.
fn patch(file: &Path, arch: &str, tools: u32, extra: u64) -> Result<PathBuf> {
    let sm = nvidia::sm_number(arch)?;
    let mark = if sm < 70 {
        "@!PT MOV32I RZ, 0x"
    } else {
        "@!PT MOV RZ, 0x"
    };
    let info = process::output(
        product::command()?
            .args(["info", "--json", "--arch", arch])
            .arg(file),
    )?;
    let info: serde_json::Value = serde_json::from_slice(&info)?;
    let modules = info["modules"].as_array().context("no modules")?;
    let mut kernels = modules
        .iter()
        .flat_map(|module| module["kernels"].as_array())
        .flatten();
    let kernel = kernels
        .find(|kernel| kernel["is_entry"] == true)
        .and_then(|kernel| kernel["name"].as_str());
    let kernel = kernel.context("no kernel")?;

    let source = process::text(
        product::command()?
            .args(["dis", "--arch", arch, "--kernel", kernel])
            .arg(file),
    )?;
    let first = source
        .lines()
        .find(|line| nops::is_instruction(line))
        .context("no instruction")?;
    let prefix = nops::prefix(&source);
    let noise = |index: u64| index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 33;
    let marked = (0..=extra).map(|index| format!("{prefix}{mark}{:x} ;\n", noise(index + 1)));
    let edited = nops::insert(&source).replacen(first, &(marked.collect::<String>() + first), 1);
    let folder = file.with_file_name("patched");
    let patched = folder.join(file.file_name().context("no file name")?);
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("edited.sass"), edited)?;
    process::output(
        product::command()?
            .arg("patch")
            .arg(file)
            .arg(folder.join("edited.sass"))
            .arg("-o")
            .arg(&patched),
    )?;

    let (before, after) = (
        vendor_contents(file, tools)?,
        vendor_contents(&patched, tools)?,
    );
    let changed: Vec<_> = after
        .iter()
        .filter(|entry| !before.contains(entry))
        .collect();
    let ([(name, _)], true) = (&changed[..], before.len() == after.len()) else {
        anyhow::bail!("{}: the patch changed {changed:?}", file.display());
    };
    process::output(
        nvidia::command("cuobjdump", tools)?
            .arg("-xelf")
            .arg(name)
            .arg(&patched)
            .current_dir(&folder),
    )?;
    let listing = process::text(
        nvidia::command("cuobjdump", sm)?
            .args(["-sass", "-fun", kernel])
            .arg(folder.join(name)),
    )?;
    let shown = code_lines(&listing)
        .iter()
        .filter(|line| line.contains(mark))
        .count();
    ensure!(
        shown as u64 == extra + 1,
        "{}: cuobjdump shows {shown} new instructions",
        file.display()
    );
    Ok(patched)
}
