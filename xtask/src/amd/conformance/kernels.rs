//! Kernels in the short form: read by the vendor's tools, and described as clang describes its own.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gpuasm_amdgpu::Target;

use super::{gpuasm, readers};
use crate::amd::corpus;
use crate::amd::llvm::tool;
use crate::{cache, process, product};

/// Each stores every id, in this order, to a place of its own in LDS.
const IDS: [&str; 6] = [
    "workgroup_id.x",
    "workgroup_id.y",
    "workgroup_id.z",
    "workitem_id.x",
    "workitem_id.y",
    "workitem_id.z",
];
const COMPILED: &str = "tests/kernels/amd/probe.cl";
/// As HIP has them. For OpenCL, clang flushes them on some processors.
const DENORMALS: [&str; 2] = ["-Xclang", "-fdenormal-fp-math-f32=ieee"];
const WRITTEN: &str = ".kernel probe
  .param u32 count
  .param ptr data
  .param f32 scale
  .param f64 wide
  .param b32 four[4], align=16
  .reqntid 8, 4, 2
  .shared tile, 1024, align=16
";

/// Metadata that follows from a kernel's signature.
#[rustfmt::skip]
const SAME_KEYS: [&str; 14] = [
    ".offset", ".size", ".value_kind", ".address_space", ".kernarg_segment_size", ".kernarg_segment_align",
    ".group_segment_fixed_size", ".wavefront_size", ".max_flat_workgroup_size", ".reqd_workgroup_size",
    ".workgroup_processor_mode", ".symbol", "amdhsa.target", "amdhsa.version",
];
/// Settings that follow from the code, or that only clang turns on.
#[rustfmt::skip]
const OWN_SETTINGS: [&str; 6] = [
    "next_free_vgpr", "next_free_sgpr", "accum_offset", "inst_pref_size", "user_sgpr_private_segment_buffer", "user_sgpr_count",
];

pub fn run(quick: bool) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (source, object) = (
        scratch.path().join("kernel.s"),
        scratch.path().join("kernel.co"),
    );
    let mut examples = 0;
    for folder in ["gfx906", "gfx942", "gfx1100"] {
        for example in cache::files_in(&product::root().join("examples/amd").join(folder))? {
            let check = || {
                fs::write(&object, gpuasm("asm -o -", &example)?)?;
                ensure!(
                    readers::by_both(&object)?.1,
                    "comgr does not know the target"
                );
                gpuasm("check", &object)?;
                super::objects::list(&object)
            };
            check().with_context(|| example.display().to_string())?;
            examples += 1;
        }
    }
    println!(
        "{examples} examples: llvm-readelf and comgr read the same metadata, and llvm-objdump the same code"
    );

    let (mut count, mut known) = (0, 0);
    for target in super::targets(quick).filter(|target| target.generation() >= 8) {
        let wide = target
            .with_wave_size(64)
            .filter(|&wide| wide != target && !quick);
        for (target, flags) in [(target, &[][..])]
            .into_iter()
            .chain(wide.map(|wide| (wide, &["-mwavefrontsize64"][..])))
        {
            let stores = IDS.iter().zip(0..).map(|(id, index)| {
                format!(
                    "  v_mov_b32 v9, {id}\n  ds_write_b32 v8, v9 offset:{}\n",
                    4 * index
                )
            });
            let stores: String = stores.collect();
            fs::write(
                &source,
                format!(
                    ".target {target}\n{WRITTEN}  v_mov_b32 v8, tile\n{stores}  s_endpgm\n.end\n"
                ),
            )?;
            let compare = || {
                fs::write(&object, gpuasm("asm -o -", &source)?)?;
                like_compiled(
                    target,
                    &object,
                    &corpus::compiled_from(
                        COMPILED,
                        target.chip().name,
                        &[flags, &DENORMALS].concat(),
                    )?,
                )
            };
            known += usize::from(compare().with_context(|| target.to_string())?);
            count += 1;
        }
    }
    println!(
        "{count} targets and wave sizes: a written kernel has the parameters, the settings and the ids of clang's; comgr reads all, and knows the target of {known}"
    );
    Ok(())
}

/// Returns whether comgr knows the target.
fn like_compiled(target: Target, ours: &Path, theirs: &Path) -> Result<bool> {
    let (mut metadata, is_known) = readers::by_both(ours)?;
    let mut compiled = readers::by_llvm(theirs)?;
    for metadata in [&mut metadata, &mut compiled] {
        metadata.retain(|(key, _)| SAME_KEYS.contains(&&**key));
    }
    ensure!(
        metadata == compiled,
        "the metadata is {metadata:?}\nand clang's {compiled:?}"
    );

    let [(mut settings, ids), (mut wanted, compiled_ids)] = [read_back(ours)?, read_back(theirs)?];
    let users = |settings: &BTreeMap<String, u32>| settings.get("user_sgpr_count").copied();
    let has_buffer = wanted.get("user_sgpr_private_segment_buffer") == Some(&1);
    ensure!(
        has_buffer || users(&settings) == users(&wanted),
        "the counts of user SGPRs differ"
    );
    for settings in [&mut settings, &mut wanted] {
        settings.retain(|name, _| !OWN_SETTINGS.contains(&&**name));
    }
    ensure!(
        settings == wanted,
        "the descriptor is {settings:?}\nand clang's {wanted:?}"
    );
    // Clang's descriptor of scratch memory comes before the ids of the work-group.
    let shift = |(register, first, bits): &Bits| match register
        .strip_prefix('s')
        .and_then(|number| number.parse::<u32>().ok())
    {
        Some(number) if has_buffer => (format!("s{}", number - 4), *first, *bits),
        _ => (register.clone(), *first, *bits),
    };
    let compiled_ids: Vec<_> = compiled_ids.iter().map(shift).collect();
    ensure!(
        ids.len() == IDS.len() && ids == compiled_ids,
        "on {target} the ids are {ids:?}\nand clang's {compiled_ids:?}"
    );
    Ok(is_known)
}

/// Some bits of a register that a kernel starts with: its name, the first bit, and their number.
type Bits = (String, u32, u32);

/// The descriptor of `probe` and the values that it stores to LDS, as llvm-objdump shows them.
fn read_back(file: &Path) -> Result<(BTreeMap<String, u32>, Vec<Bits>)> {
    let text = process::text(
        tool("llvm-objdump")?
            .args(["-D", "--disassemble-symbols=probe,probe.kd"])
            .arg(file),
    )?;
    let (mut settings, mut values, mut stored) =
        (BTreeMap::new(), BTreeMap::<&str, Bits>::new(), Vec::new());
    for statement in text
        .lines()
        .flat_map(|line| line.split("//").take(1))
        .flat_map(|line| line.split("::"))
    {
        let words: Vec<_> = statement
            .split([' ', '\t', ','])
            .filter(|word| !word.is_empty())
            .collect();
        let value = |register: &str| {
            values
                .get(register)
                .cloned()
                .unwrap_or((register.into(), 0, 32))
        };
        let number = |word: &str| {
            word.strip_prefix("0x").map_or(word.parse().ok(), |digits| {
                u32::from_str_radix(digits, 16).ok()
            })
        };
        let field =
            |register, first: u32, bits: u32| (value(register).0, first, bits.min(32 - first));
        let mnemonic = words
            .first()
            .map_or("", |word| word.trim_end_matches("_e32"));
        let new = match (mnemonic, &words[words.len().min(1)..]) {
            (name, [setting]) if name.starts_with(".amdhsa_") => {
                settings.extend(number(setting).map(|setting| (name[8..].to_owned(), setting)));
                continue;
            }
            ("ds_write_b32" | "ds_store_b32", [_, data, ..]) => {
                stored.push(value(data));
                continue;
            }
            ("v_mov_b32" | "v_dual_mov_b32" | "s_mov_b32", [_, from]) => Some(value(from)),
            ("v_and_b32" | "v_dual_and_b32", [_, mask, from]) | ("s_and_b32", [_, from, mask]) => {
                number(mask).map(|mask| field(from, 0, mask.count_ones()))
            }
            ("s_lshr_b32", [_, from, first]) => number(first).map(|first| field(from, first, 32)),
            ("v_bfe_u32", [_, from, first, bits]) => number(first)
                .zip(number(bits))
                .map(|(first, bits)| field(from, first, bits)),
            _ => None,
        };
        values.extend(new.map(|new| (words[1], new)));
    }
    ensure!(
        settings.contains_key("kernarg_size"),
        "llvm-objdump shows no descriptor"
    );
    stored.truncate(IDS.len());
    Ok((settings, stored))
}
