//! Every line of the vendor's listings parses with no target named, and prints back the same.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use super::listing::vendor_listing;
use super::{Options, sample};
use crate::corpus::Cubin;
use crate::{cache, kernels, nvidia, process, product};

pub fn run(options: &Options) -> Result<()> {
    let mut failed = false;
    for name in ["sm_20.tsv", "sm_30.tsv"] {
        match &options.vectors {
            Some(folder) => failed |= fails(name, &[folder.join(name)], false, rows)?,
            None => println!("{name}: no rows are read without --vectors"),
        }
    }
    let megabytes = options
        .sample
        .unwrap_or(if options.quick { 0.1 } else { 1.0 });
    let mut sets = vec![("tests/kernels", kernels::cubins(options.quick)?)];
    for library in options.libraries() {
        sets.push((library.name, library.cubins()?));
    }
    for (name, mut cubins) in sets {
        cubins.retain(|cubin| options.takes(cubin.sm));
        let listed: Vec<_> = cubins
            .iter()
            .filter(|cubin| cubin.sm >= nvidia::OLDEST)
            .cloned()
            .collect();
        let some = sample(listed, (megabytes * 1e6) as u64, false)?;
        failed |= fails(
            &format!("{name} by cuobjdump"),
            &some,
            true,
            named(vendor_listing),
        )?;

        failed |= fails(&format!("{name} by nvdisasm"), &some, true, named(nvdisasm))?;
        if !options.quick {
            // cuobjdump takes half an hour for all of them. The `listing` step compares the two.
            product::command()?;
            failed |= fails(
                &format!("all of {name} by gpuasm"),
                &cubins,
                false,
                named(own),
            )?;
        }
    }
    ensure!(!failed, "some lines fail");
    Ok(())
}

/// It has labels, data, annotations and the braces of dual issue, which cuobjdump leaves out.
fn nvdisasm(cubin: &Cubin) -> Result<String> {
    let mut nvdisasm = nvidia::command("nvdisasm", cubin.sm)?;
    let key = cache::key((fs::read(&cubin.path)?, nvdisasm.get_program()));
    cache::text(&format!("listings/{key}.zst"), || {
        process::output(nvdisasm.arg("--print-line-info").arg(&cubin.path))
    })
}

fn own(cubin: &Cubin) -> Result<String> {
    process::text(
        product::command()?
            .args(["dis", "--listing"])
            .arg(&cubin.path),
    )
}

/// Hands the listings to the reader, and returns whether it finds fault with them.
fn fails<Item: Sync>(
    name: &str,
    items: &[Item],
    as_a_whole: bool,
    list: impl Fn(&Item) -> Result<String> + Sync,
) -> Result<bool> {
    if items.is_empty() {
        return Ok(false);
    }
    let program = product::build(product::cargo("quick").args(["--package", "xtask-listings"]))?;
    let mut reader = Command::new(program);
    reader.args(as_a_whole.then_some("--whole"));
    let mut reader = reader
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let input = Mutex::new(reader.stdin.take().context("the reader has no input")?);
    items.par_iter().try_for_each(|item| -> Result<()> {
        let listing = list(item)? + "\0";
        let mut input = input.lock().ok().context("another thread panicked")?;
        Ok(input.write_all(listing.as_bytes())?)
    })?;
    drop(input);
    let verdict = reader.wait_with_output()?;
    print!("{name}: {}", String::from_utf8_lossy(&verdict.stdout));
    Ok(!verdict.status.success())
}

fn named(list: fn(&Cubin) -> Result<String>) -> impl Fn(&Cubin) -> Result<String> + Sync {
    move |cubin| Ok(format!("{}\n{}", cubin.path.display(), list(cubin)?))
}

/// The texts of a file of vectors, as a listing.
fn rows(path: &PathBuf) -> Result<String> {
    let rows = fs::read_to_string(path).with_context(|| path.display().to_string())?;
    let texts = rows
        .lines()
        .skip(1)
        .filter_map(|row| row.rsplit('\t').next());
    Ok(texts.map(|text| format!("\n/*0000*/ {text}")).collect())
}
