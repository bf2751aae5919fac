//! The labels that chosen functions use and do not hold.
//!
//! A label's name is its address, which a patch changes. So each is defined by what stays.

use std::io::Write;

use gpuasm_elf::consts;
use gpuasm_syntax::is_name_byte;
use rustc_hash::FxHashSet;

use super::plan::{Mark, Plan};
use super::{is_code, section_label};

/// Appends a `.set` for each label that `source` mentions and does not define.
pub fn define_labels(plan: &Plan, source: &mut Vec<u8>) -> std::io::Result<()> {
    let (mut used, mut defined) = (FxHashSet::default(), FxHashSet::default());
    for start in memchr::memmem::find_iter(source, ".L") {
        let (name, rest) = source[start..].split_at(
            source[start..]
                .iter()
                .take_while(|&&byte| is_name_byte(byte))
                .count(),
        );
        if rest.starts_with(b":") {
            &mut defined
        } else {
            &mut used
        }
        .insert(name);
    }
    let (mut out, mut name) = (Vec::new(), Vec::new());
    for (section, marks) in plan
        .marks
        .iter()
        .enumerate()
        .filter(|_| !used.is_subset(&defined))
    {
        let function = |(offset, mark): &(u64, Mark)| match *mark {
            Mark::Symbol(symbol) if plan.symbols[symbol].fields.kind == consts::STT_FUNC => {
                Some((*offset, symbol))
            }
            _ => None,
        };
        let functions: Vec<_> = marks.iter().filter_map(function).collect();
        for &(offset, _) in marks.iter().filter(|mark| mark.1 == Mark::Label) {
            name.clear();
            plan.write_label((section, offset), &mut name);
            if !used.contains(&name[..]) || defined.contains(&name[..]) {
                continue;
            }
            let (start, base) = match functions.binary_search_by_key(&offset, |function| function.0)
            {
                Ok(index) => (offset, plan.operand_name(functions[index].1)),
                // Code before it may grow, so it is known only by its own name.
                Err(_) if is_code(plan.section(section)) => continue,
                Err(_) => (0, section_label(section)),
            };
            write!(out, ".set {}, {base}", name.escape_ascii())?;
            if offset == start {
                writeln!(out)
            } else {
                writeln!(out, " + {:#x}", offset - start)
            }?;
        }
    }
    if !out.is_empty() {
        source.extend(
            b"\n// What `gpuasm patch` finds in the rest of the file.\n"
                .iter()
                .chain(&out),
        );
    }
    Ok(())
}
