//! The hand-kept descriptions of sm_20 and sm_30 agree with what there is of NVIDIA's output.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gpuasm_sass_engine::compile::Compiler;
use gpuasm_sass_engine::description::Form;
use gpuasm_sass_engine::tables::InstructionSet;
use object::{Object, ObjectSection};
use rayon::prelude::*;

use super::listing::vendor_listing;
use super::{Options, sample, show};
use crate::corpus::{self, Cubin};
use crate::learn;

/// Whether a shift wraps its count. CUDA 4 does not show it on `SHL`.
const WRAPS: u64 = 1 << 9;
/// So many instructions in a row must name the same registers on both targets.
const STRETCH: usize = 9;
/// Two instructions with the same registers may change places, so one in so many of an operation may differ.
const CHANCE: usize = 100;

pub fn run(options: &Options) -> Result<()> {
    let mut failed = 0;
    for name in ["sm_20", "sm_30"] {
        let description = learn::load(name)?;
        let mut compiler = Compiler::default();
        compiler.add(&description);
        let tables = compiler.tables();
        let forms: Vec<&Form> = description.opcodes.values().flatten().collect();
        match &options.vectors {
            Some(folder) => {
                failed += rows(&folder.join(format!("{name}.tsv")), tables.set(0), &forms)?
            }
            None => println!("{name}: no rows are checked without --vectors"),
        }
        if name == "sm_30" {
            for library in [&corpus::CURAND_9, &corpus::CUBLAS_9] {
                failed += twins(library, tables.set(0), options)?;
            }
        }
    }
    ensure!(failed == 0, "{failed} failures");
    Ok(())
}

fn listing(set: InstructionSet, word: u64, address: u64) -> Option<String> {
    let mut text = Vec::new();
    set.write_listing(&set.decode(word.into())?, address, &mut text);
    Some(
        String::from_utf8_lossy(&text)
            .trim_end_matches([' ', ';'])
            .into(),
    )
}

/// Checks a file of addresses, words and texts, and returns the number of failures.
fn rows(path: &Path, set: InstructionSet, forms: &[&Form]) -> Result<usize> {
    let file =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let row = |line| {
        let mut columns = str::splitn(line, 3, '\t');
        let mut number = || u64::from_str_radix(columns.next()?, 16).ok();
        Some((number()?, number()?, columns.next()?))
    };
    let rows: Vec<(u64, u64, &str)> = (file.lines().skip(1))
        .map(|line| row(line).with_context(|| format!("{}: `{line}` is no row", path.display())))
        .collect::<Result<_>>()?;
    ensure!(!rows.is_empty(), "{} has no rows", path.display());
    let known: HashSet<(u64, &str)> = rows.iter().map(|&(_, word, text)| (word, text)).collect();
    let plain = |text: &str| text.to_uppercase().replace(' ', "").replace('_', ".");

    let (mut alike, mut encoded, mut unshown, mut failures) = (0, 0, 0, Vec::new());
    for &(address, word, text) in &rows {
        let printed = listing(set, word, address);
        let own = set
            .parse(text, address, &mut ())
            .map(|parsed| parsed.decoded.word as u64);
        let is_seen = set
            .decode(word.into())
            .is_some_and(|decoded| forms[decoded.reading as usize].seen);
        alike += usize::from(printed.as_deref().map(plain) == Some(plain(text)));
        // Where the spellings differ, the row's text must at least lead to a word that prints as its own does.
        match own {
            Ok(own) if is_seen && listing(set, own, address) == printed => {
                if known.contains(&(own, text)) {
                    encoded += 1;
                } else if own ^ word == WRAPS && text.contains("SHL ") {
                    unshown += 1;
                } else {
                    failures.push(format!("{word:016x} `{text}` assembles to {own:016x}"));
                }
            }
            own => failures.push(format!(
                "{word:016x} `{text}` prints {printed:?}, assembles to {own:x?}, and `seen` is {is_seen}"
            )),
        }
    }
    println!(
        "{}: of {} rows, {alike} print as the row but for letter case and spaces; {encoded} assemble to a word \
         with their text, and {unshown} to one that differs in the bit of SHL which the text does not show",
        path.display(),
        rows.len()
    );
    Ok(show(&failures))
}

/// The instructions of each function, without the scheduling words.
fn functions(cubin: &Cubin) -> Result<HashMap<String, Vec<u64>>> {
    let bytes = fs::read(&cubin.path)?;
    let mut functions = HashMap::new();
    for section in object::File::parse(&*bytes)?.sections() {
        if let Some(name) = section.name()?.strip_prefix(".text.") {
            let groups = section.data()?.as_chunks().0.chunks(8);
            let words = groups
                .flat_map(|group| &group[1..])
                .map(|&word| u64::from_le_bytes(word));
            functions.insert(name.into(), words.collect());
        }
    }
    Ok(functions)
}

/// An instruction's guard and registers, and apart from them its mnemonic with all modifiers.
fn split(text: &str) -> (Vec<&str>, &str) {
    let is_register = |word: &&str| {
        let index = word.trim_start_matches(['@', '!']).strip_prefix(['R', 'P']);
        index.is_some_and(|index| index.parse::<u8>().is_ok())
    };
    let words = text.split([' ', ',', '.', ';', '[', ']', '+', '-', '~', '|']);
    let operation = text.split([' ', ';']).find(|word| !word.starts_with('@'));
    (
        words.filter(is_register).collect(),
        operation.unwrap_or_default(),
    )
}

/// Pairs the instructions in the middle of stretches that name the same registers, and occur once on either side.
fn align<'a>(ours: &'a [Vec<&'a str>], theirs: &'a [Vec<&'a str>]) -> Vec<(usize, usize)> {
    let [ours, theirs] = [ours, theirs].map(|registers| {
        let mut middles = HashMap::new();
        for (start, stretch) in registers.windows(STRETCH).enumerate() {
            (middles.entry(stretch))
                .and_modify(|middle| *middle = None)
                .or_insert(Some(start + STRETCH / 2));
        }
        middles
    });
    let pair = |(stretch, middle): (_, Option<usize>)| Some((middle?, (*theirs.get(stretch)?)?));
    // An instruction with no registers could be any such.
    let names_register = |stretch: &[Vec<&str>]| {
        stretch[STRETCH / 2]
            .iter()
            .any(|word| !word.starts_with('@'))
    };
    ours.into_iter()
        .filter(|(stretch, _)| names_register(stretch))
        .filter_map(pair)
        .collect()
}

/// Our operation and nvdisasm's, for the instructions that can be paired with no look at them.
fn paired(set: InstructionSet, cubin: &Cubin, twin: &Cubin) -> Result<Vec<(String, String)>> {
    let (functions, mut operations) = (functions(cubin)?, Vec::new());
    for function in vendor_listing(twin)?.split("Function : ").skip(1) {
        let theirs: Vec<&str> = (function.lines())
            .filter_map(|line| Some(line.split_once("*/")?.1.split_once(';')?.0.trim()))
            .collect();
        let Some(words) = function
            .lines()
            .next()
            .and_then(|name| functions.get(name.trim()))
        else {
            continue;
        };
        let ours: Vec<String> = words
            .iter()
            .filter_map(|&word| listing(set, word, 0))
            .collect();
        let (own_registers, own): (Vec<_>, Vec<_>) = ours.iter().map(|text| split(text)).unzip();
        let (their_registers, their): (Vec<_>, Vec<_>) = theirs.into_iter().map(split).unzip();
        let pairs = align(&own_registers, &their_registers).into_iter();
        operations.extend(pairs.map(|(index, twin)| (own[index].into(), their[twin].into())));
    }
    Ok(operations)
}

/// Checks the sm_30 code of a library, and returns the number of failures.
fn twins(library: &corpus::Library, set: InstructionSet, options: &Options) -> Result<usize> {
    let all = library.cubins()?;
    let cubins: Vec<Cubin> = all.iter().filter(|cubin| cubin.sm == 30).cloned().collect();
    let (mut count, mut failures) = (0, Vec::new());
    for cubin in &cubins {
        for word in functions(cubin)?.into_values().flatten() {
            count += 1;
            if set.decode(word.into()).is_none() {
                failures.push(format!(
                    "{}: {word:016x} does not decode",
                    cubin.path.display()
                ));
            }
        }
    }
    println!(
        "{}: {} of {count} sm_30 instructions decode",
        library.name,
        count - failures.len()
    );

    // cuobjdump numbers the cubins of a library, and each one's twin is the next.
    let twin = |cubin: &Cubin| {
        let stem = cubin.path.with_extension("").with_extension("");
        let number: u32 = stem.extension()?.to_str()?.parse().ok()?;
        let path = stem.with_extension(format!("{}.sm_35.cubin", number + 1));
        all.iter().find(|twin| twin.path == path)
    };
    let megabytes = options
        .sample
        .unwrap_or(if options.quick { 1.0 } else { 6.0 });
    let chosen = sample(cubins, (megabytes * 1e6) as u64, false)?;
    let pairs = (chosen.par_iter())
        .filter_map(|cubin| Some(paired(set, cubin, twin(cubin)?)))
        .collect::<Result<Vec<_>>>()?;
    let (mut same, mut newer, mut others) = (0, 0, 0);
    let mut by_operation = BTreeMap::<_, (usize, Vec<_>)>::new();
    for (own, their) in pairs.iter().flatten() {
        let (count, rivals) = by_operation.entry(own).or_default();
        *count += 1;
        match (own.split('.').next(), their.get(..5)) {
            _ if own == their => same += 1,
            // The compiler spreads shifts over a second unit, which sm_30 lacks.
            (Some("SHL"), Some("SHF.L")) | (Some("SHR"), Some("SHF.R")) => newer += 1,
            // It also adds this hint to some loads.
            _ if *own == their.replace(".U.", ".") && own.starts_with("LD.") => newer += 1,
            _ => {
                others += 1;
                rivals.push(their);
            }
        }
    }
    println!(
        "{}: of {} instructions that line up with sm_35's, {same} have the same mnemonic and modifiers, \
         {newer} are SHF or LD.U there, and {others} differ",
        library.name,
        same + newer + others
    );
    ensure!(same > 0, "nothing in {} lines up with sm_35", library.name);
    for (own, (count, rivals)) in by_operation {
        if rivals.len() > count / CHANCE {
            failures.push(format!(
                "{} of {count} {own} are something else on sm_35, such as {}",
                rivals.len(),
                rivals[0]
            ));
        }
    }
    Ok(show(&failures))
}
