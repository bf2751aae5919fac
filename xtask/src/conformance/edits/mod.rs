//! With a NOP after every third instruction, every code address still names its instruction.
//!
//! nvdisasm reads the file before and after. From its first reading this works out, without any
//! help from gpuasm, what the second one must say.

mod check;
mod reading;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use self::check::Check;
use self::reading::Reading;
use super::{Options, show};
use crate::corpus::Cubin;
use crate::{cache, nops, nvidia, process, product};

/// The share of library kernels that must be editable.
const EDITABLE: f64 = 0.999;

pub fn run(options: &Options) -> Result<()> {
    let mut failed = 0;
    product::command()?;
    let (mut kernels, mut refused) = (0, 0);
    for (name, cubins) in options.cubins(if options.quick { 1.5 } else { f64::INFINITY })? {
        let outcomes = cubins.par_iter().map(|cubin| {
            edit(cubin)
                .map(|edit| (edit.functions, edit.pinned))
                .with_context(|| cubin.path.display().to_string())
        });
        let (mut total, mut pinned, mut failures) = (0, Vec::new(), Vec::new());
        for outcome in outcomes.collect::<Vec<_>>() {
            match outcome {
                Ok((functions, reasons)) => {
                    total += functions;
                    pinned.extend(reasons);
                }
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        println!(
            "{name}: {} of {total} functions can be edited",
            total - pinned.len()
        );
        (kernels, refused) = (kernels + total, refused + show(&pinned));
        failed += show(&failures);
    }
    for (name, mut cubins) in options.cubins(if options.quick { 0.2 } else { 2.0 })? {
        cubins.retain(|cubin| {
            cubin.sm >= nvidia::OLDEST
                && fs::read(&cubin.path)
                    .map_or(true, |bytes| has_section(&bytes, ".text.").unwrap_or(true))
        });
        if options.quick {
            let has_addresses = |cubin: &Cubin| {
                ["addresses", "control"]
                    .iter()
                    .any(|name| cubin.path.to_string_lossy().contains(name))
            };
            cubins.retain(|cubin| {
                has_addresses(cubin)
                    || (name != "tests/kernels" && matches!(cubin.sm, 35 | 50 | 75 | 80 | 90 | 120))
            });
        }
        let outcomes: Vec<_> = cubins
            .par_iter()
            .map(|cubin| read_back(cubin).with_context(|| cubin.path.display().to_string()))
            .collect();
        let addresses: usize = outcomes.iter().flatten().sum();
        let failures: Vec<_> = outcomes
            .into_iter()
            .filter_map(Result::err)
            .map(|error| format!("{error:#}"))
            .collect();
        println!(
            "{name}: {} of {} cubins read back right, with {addresses} addresses",
            cubins.len() - failures.len(),
            cubins.len()
        );
        failed += show(&failures);
    }
    ensure!(failed == 0, "{failed} failures");
    ensure!(
        (kernels - refused) as f64 >= EDITABLE * kernels as f64,
        "{refused} of {kernels} functions are refused"
    );
    Ok(())
}

struct Edit {
    functions: usize,
    pinned: Vec<String>,
    /// The edited cubin, unless the edit was refused as it must be.
    bytes: Option<Vec<u8>>,
}

fn edit(cubin: &Cubin) -> Result<Edit> {
    let text = process::text(product::command()?.arg("dis").arg(&cubin.path))?;
    let pinned: Vec<_> = text
        .lines()
        .filter_map(|line| line.strip_prefix("  .pinned "))
        .map(|reason| format!("{}: {reason}", cubin.path.display()))
        .collect();
    let source = tempfile::NamedTempFile::new()?;
    fs::write(&source, nops::insert(&text))?;
    let bytes = match (
        process::output(
            product::command()?
                .args(["asm", "--no-check", "-o", "-"])
                .arg(source.path()),
        ),
        pinned.is_empty(),
    ) {
        (bytes, true) => Some(bytes?),
        (Err(error), false) if format!("{error:#}").contains("cannot move") => None,
        _ => bail!("an edit of a pinned function was not refused"),
    };
    Ok(Edit {
        functions: text.lines().filter(|line| *line == ".end").count(),
        pinned,
        bytes,
    })
}

/// What a vendor's tool prints for a cubin. It is slow, so that is kept.
fn vendor(tool: &str, flag: &str, sm: u32, path: &Path) -> Result<String> {
    let mut command = nvidia::command(tool, sm)?;
    let key = cache::key((fs::read(path)?, command.get_program(), flag));
    cache::text(&format!("readings/{key}.zst"), || {
        process::output(command.arg(flag).arg(path))
    })
}

/// Returns how many addresses were compared.
fn read_back(cubin: &Cubin) -> Result<usize> {
    let Some(bytes) = edit(cubin)?.bytes else {
        return Ok(0);
    };
    let edited = tempfile::NamedTempFile::new()?;
    fs::write(&edited, &bytes)?;
    ensure!(
        !has_section(&bytes, "merc.")?,
        "a stale second form is left"
    );
    let [old, new] =
        [&cubin.path, edited.path()].map(|path| vendor("nvdisasm", "-g", cubin.sm, path));
    let (old, new) = (old?, new?);
    let (mut old, new) = (
        Reading::new(&old, cubin.sm, &fs::read(&cubin.path)?)?,
        Reading::new(&new, cubin.sm, &bytes)?,
    );
    for (before, after) in old.functions.iter_mut().zip(&new.functions) {
        before.pad_calls();
        before.find_pair_padding(after);
    }
    let mut check = Check {
        old: &old,
        new: &new,
        addresses: 0,
    };
    ensure!(
        old.functions.len() == new.functions.len(),
        "the number of functions differs"
    );
    for (before, after) in old.functions.iter().zip(&new.functions) {
        check
            .function(before, after)
            .with_context(|| format!("in {}", before.name))?;
    }
    check.data()?;
    let [old_frames, new_frames] =
        [&cubin.path, edited.path()].map(|path| vendor("cuobjdump", "-elf", cubin.sm, path));
    check.frames(&old_frames?, &new_frames?)?;
    Ok(check.addresses)
}

/// Whether the name of some section has `part` in it.
fn has_section(bytes: &[u8], part: &str) -> Result<bool> {
    use object::{Object, ObjectSection};
    let file = object::File::parse(bytes)?;
    Ok(file
        .sections()
        .any(|section| section.name().is_ok_and(|name| name.contains(part))))
}
