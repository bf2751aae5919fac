//! What each branch and each PC-relative address of a code object reaches, by llvm-objdump.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use crate::amd::llvm::tool;
use crate::process;

/// What the edit inserts. A compiler's own are passed over as well.
pub const NOP: &str = "s_nop 0";

/// A place, in terms that inserting [`NOP`] does not change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Spot {
    /// A function, and how many other instructions come before in it.
    Code(String, usize),
    /// A section and an offset.
    Data(String, u64),
    Nowhere(u64),
}

/// For each function: its instructions without their distances, each with what it reaches.
pub type Reaches = BTreeMap<String, Vec<(String, Option<Spot>)>>;

struct Line<'t> {
    address: u64,
    text: &'t str,
    /// Its last dword.
    literal: Option<u64>,
    /// llvm-objdump's `symbol+0x10` for a branch.
    target: Option<&'t str>,
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()
}

fn line(text: &str) -> Option<Line<'_>> {
    let (text, comment) = text.split_once("// ")?;
    let (words, target) = comment
        .split_once(" <")
        .map_or((comment, None), |(words, target)| {
            (words, target.strip_suffix('>'))
        });
    let (address, words) = words.split_once(": ")?;
    let literal = words
        .trim()
        .split(' ')
        .skip(1)
        .map_while(hex)
        .enumerate()
        .map(|(index, word)| word << (32 * (index % 2)));
    Some(Line {
        address: hex(address)?,
        text: text.trim(),
        literal: literal.reduce(|low, high| low | high),
        target,
    })
}

/// Also gives the number of [`NOP`]s in the functions.
pub fn read(file: &Path) -> Result<(Reaches, usize)> {
    let (bytes, listing) = (
        std::fs::read(file)?,
        process::text(tool("llvm-objdump")?.arg("-d").arg(file))?,
    );
    let (object, lines) = (
        object::File::parse(&*bytes)?,
        Vec::from_iter(listing.lines().filter_map(line)),
    );
    let symbols: HashMap<_, _> = object
        .symbols()
        .filter_map(|symbol| Some((symbol.name().ok()?, symbol)))
        .collect();
    let (mut functions, mut spots) = (Vec::new(), HashMap::new());
    for (name, symbol) in symbols
        .iter()
        .filter(|(_, symbol)| symbol.kind() == SymbolKind::Text)
        .collect::<BTreeMap<_, _>>()
    {
        let before = |address| lines.partition_point(|line| line.address < address);
        let own = &lines[before(symbol.address())..before(symbol.address() + symbol.size())];
        own.iter().fold(0, |count, line| {
            spots.insert(line.address, Spot::Code(name.to_string(), count));
            count + usize::from(line.text != NOP)
        });
        functions.push((*name, own));
    }
    let spot = |address: u64| {
        let section = object
            .sections()
            .find(|section| address.wrapping_sub(section.address()) < section.size());
        let data = section.and_then(|section| {
            Some(Spot::Data(
                section.name().ok()?.into(),
                address - section.address(),
            ))
        });
        spots
            .get(&address)
            .cloned()
            .or(data)
            .unwrap_or(Spot::Nowhere(address))
    };

    let nops = functions
        .iter()
        .flat_map(|function| function.1)
        .filter(|line| line.text == NOP)
        .count();
    let mut reaches = Reaches::new();
    for (name, own) in functions {
        // The value of each pair of registers that holds an address so far, by its first register.
        let (mut counters, mut found) = (HashMap::<u32, u64>::new(), Vec::new());
        for line in own.iter().filter(|line| line.text != NOP) {
            let (mnemonic, operands) = line.text.split_once(' ').unwrap_or((line.text, ""));
            let digits = operands
                .strip_prefix('s')
                .map(|rest| rest.trim_start_matches('[').split([':', ',']));
            let register = digits
                .and_then(|mut digits| digits.next()?.parse::<u32>().ok())
                .unwrap_or(u32::MAX);
            let (mut text, mut reached) = (mnemonic, None);
            match (mnemonic, line.literal, line.target) {
                (_, _, Some(target)) => {
                    let (symbol, offset) = target.split_once('+').unwrap_or((target, "0"));
                    reached = Some(
                        symbols
                            .get(symbol)
                            .context("a branch names no symbol")?
                            .address()
                            + hex(offset).unwrap_or(0),
                    );
                }
                ("s_getpc_b64" | "s_get_pc_i64", ..) => {
                    counters.insert(register, line.address + 4);
                }
                ("s_add_pc_i64", Some(distance), _)
                    if operands.starts_with("lit64") || distance >> 32 != 0 =>
                {
                    reached = Some((line.address + 12).wrapping_add(distance))
                }
                ("s_add_pc_i64", Some(distance), _) => {
                    reached = Some((line.address + 8).wrapping_add(distance as i32 as u64))
                }
                ("s_add_u32" | "s_add_co_u32", Some(low), _)
                    if let Some(counter) = counters.get_mut(&register) =>
                {
                    *counter += low
                }
                ("s_addc_u32" | "s_add_co_ci_u32", Some(high), _)
                    if let Some(counter) = counters.remove(&register.wrapping_sub(1)) =>
                {
                    reached = Some(counter.wrapping_add(high << 32));
                }
                ("s_add_nc_u64", Some(distance), _)
                    if let Some(counter) = counters.remove(&register) =>
                {
                    reached = Some(counter.wrapping_add(distance))
                }
                _ => text = line.text,
            }
            found.push((text.to_owned(), reached.map(&spot)));
        }
        if let Some(descriptor) = symbols.get(&*format!("{name}.kd")) {
            let stored = object
                .sections()
                .find_map(|section| section.data_range(descriptor.address() + 16, 8).ok()?);
            let distance = u64::from_le_bytes(
                stored
                    .context("a descriptor lies in no section")?
                    .try_into()?,
            );
            found.push((
                "its descriptor".into(),
                Some(spot(descriptor.address().wrapping_add(distance))),
            ));
        }
        reaches.insert(name.into(), found);
    }
    Ok((reaches, nops))
}
