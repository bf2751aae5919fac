//! What compilers write: seeds for learning, and the values of the bits that text does not settle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gpuasm_sass_engine::bits::positions;
use gpuasm_sass_engine::compile::Compiler;
use gpuasm_sass_engine::control;
use gpuasm_sass_engine::description::{Description, Form, Layout};
use gpuasm_sass_engine::framing::Framing;
use object::{Object, ObjectSection, SectionKind};

use super::bit;
use super::generation::Generation;
use super::synonyms::Uses;
use crate::nvidia::OLDEST_FOR_NVCC;
use crate::{cache, corpus, kernels, nvidia, product};

/// Every word in the code of a cubin.
pub fn words_of(path: &Path, framing: Framing) -> Result<Vec<u128>> {
    let bytes = std::fs::read(path)?;
    let file = object::File::parse(&*bytes).with_context(|| path.display().to_string())?;
    let mut words = Vec::new();
    for section in file
        .sections()
        .filter(|section| section.kind() == SectionKind::Text)
    {
        words.extend(framing.words(section.data()?));
    }
    Ok(words)
}

/// The libraries' cubins for `targets`, and the project's kernels compiled for the richest of them.
pub fn cubins(targets: &[&str]) -> Result<Vec<PathBuf>> {
    let numbers: BTreeSet<u32> = targets
        .iter()
        .map(|target| nvidia::sm_number(target))
        .collect::<Result<_>>()?;
    let mut paths = Vec::new();
    for &sm in &numbers {
        paths.extend(corpus::cubins(sm)?);
    }
    if numbers.first() < Some(&OLDEST_FOR_NVCC) {
        paths.extend(through_ptx(targets[0])?);
    } else {
        let richest = targets
            .iter()
            .find(|target| target.ends_with('a'))
            .unwrap_or(&targets[0]);
        paths.extend(
            kernels::for_targets(&[richest], true)?
                .into_iter()
                .map(|cubin| cubin.path),
        );
    }
    Ok(paths)
}

/// Those of the project's kernels that the older ptxas compiles for `target` from nvcc's oldest PTX.
fn through_ptx(target: &str) -> Result<Vec<PathBuf>> {
    let version = if nvidia::sm_number(target)? < 50 {
        "7.8"
    } else {
        "8.8"
    };
    let mut paths = Vec::new();
    for source in cache::files_in(&product::root().join("tests/kernels"))? {
        let Ok(ptx) = kernels::nvcc(
            &source,
            &["-ptx", "-arch", &format!("compute_{OLDEST_FOR_NVCC}")],
            "kernel.ptx",
        ) else {
            continue;
        };
        let text = std::fs::read_to_string(&ptx)?;
        let Some((_, body)) = text.split_once(".address_size") else {
            continue;
        };
        let (older, cubin) = (
            ptx.with_file_name(format!("{target}.ptx")),
            ptx.with_file_name(format!("{target}.cubin")),
        );
        std::fs::write(
            &older,
            format!(".version {version}\n.target {target}\n.address_size{body}"),
        )?;
        let mut ptxas = nvidia::command("ptxas", nvidia::sm_number(target)?)?;
        if cubin.exists()
            || ptxas
                .args(["-arch", target, "-o"])
                .args([&cubin, &older])
                .output()?
                .status
                .success()
        {
            paths.push(cubin);
        }
    }
    Ok(paths)
}

/// The distinct words of the libraries and the project's kernels, without guard and control code.
pub struct RealCode {
    generation: &'static Generation,
    words: Vec<u128>,
}

impl RealCode {
    /// The code for any of `targets`.
    pub fn load(targets: &[&str]) -> Result<Self> {
        let generation = Generation::of(nvidia::sm_number(targets[0])?);
        // Zeros in the guard's place stay, as they are the habit for instructions that have none.
        let plain = |word| match generation.layout.guard.get(word) {
            0 => generation.with_usual_control(word),
            _ => generation.normalise(word),
        };
        let mut words = Vec::new();
        for path in cubins(targets)? {
            let mut own: Vec<u128> = words_of(&path, generation.layout.framing)?
                .into_iter()
                .map(plain)
                .collect();
            own.sort_unstable();
            own.dedup();
            words.extend(own);
        }
        words.sort_unstable();
        words.dedup();
        Ok(Self { generation, words })
    }

    /// Up to `most` words for each opcode, with as many different modifiers as there are.
    pub fn examples(&self, most: usize) -> BTreeMap<u64, Vec<u128>> {
        let mut examples: BTreeMap<u64, BTreeMap<u128, u128>> = BTreeMap::new();
        for word in self
            .words
            .iter()
            .map(|&word| self.generation.normalise(word) & !control::REUSE.mask())
        {
            examples
                .entry(self.generation.selector().get(word))
                .or_default()
                .entry(word >> self.generation.modifiers_from)
                .or_insert(word);
        }
        let spread = |words: BTreeMap<u128, u128>| {
            words
                .values()
                .copied()
                .step_by(words.len().div_ceil(most))
                .collect()
        };
        examples
            .into_iter()
            .map(|(opcode, words)| (opcode, spread(words)))
            .collect()
    }

    /// Marks the forms that compilers use, and makes their habits the defaults. Where this
    /// target's code says nothing, `parent` does. Returns the words that no form takes.
    pub fn set_defaults(
        &self,
        description: &mut Description,
        parent: Option<&Description>,
    ) -> Vec<u128> {
        let mut compiler = Compiler::default();
        compiler.add(description);
        let tables = compiler.tables();
        let mut by_form = vec![Vec::new(); description.opcodes.values().map(Vec::len).sum()];
        let mut unknown = Vec::new();
        for &word in &self.words {
            tables
                .set(0)
                .decode(word)
                .map_or(&mut unknown, |decoded| {
                    &mut by_form[decoded.reading as usize]
                })
                .push(word);
        }
        let set = tables.set(0);
        let is_unaligned = |&&word: &&u128| {
            set.decode(word)
                .is_some_and(|decoded| set.is_misplaced(&decoded))
        };
        for word in by_form
            .iter()
            .filter_map(|words| words.iter().find(is_unaligned))
        {
            println!(
                "a real word seems to have a misaligned register, so a width is wrong: {word:032x}"
            );
        }

        let mut uses = Uses::default();
        let inherited = || {
            parent
                .iter()
                .flat_map(|parent| &parent.opcodes)
                .flat_map(|(&opcode, forms)| forms.iter().map(move |form| (opcode, form)))
        };
        inherited().for_each(|(opcode, form)| uses.inherit(opcode, form));
        let layout = description.layout;
        let forms = description
            .opcodes
            .iter_mut()
            .flat_map(|(&opcode, forms)| forms.iter_mut().map(move |form| (opcode, form)));
        for ((opcode, form), words) in forms.zip(&by_form) {
            let hidden = form.hidden(&layout) & !control::REUSE.mask();
            let mut counts: BTreeMap<u128, usize> = BTreeMap::new();
            words
                .iter()
                .for_each(|word| *counts.entry(word & hidden).or_default() += 1);
            if let Some((&default, _)) = counts.iter().max_by_key(|(_, count)| **count) {
                (form.default, form.seen) = (default, true);
            }
            uses.count(opcode, form, words);
        }

        let own = description
            .opcodes
            .iter()
            .flat_map(|(&opcode, forms)| forms.iter().map(move |form| (opcode, form)));
        let witnesses: Vec<(u64, Form)> = own
            .chain(inherited())
            .filter(|(_, form)| form.seen)
            .map(|(opcode, form)| (opcode, form.clone()))
            .collect();
        for (&opcode, forms) in &mut description.opcodes {
            for form in forms {
                if !form.seen {
                    borrow_defaults(&layout, opcode, form, &witnesses);
                }
                uses.rank(opcode, form);
            }
        }
        unknown
    }
}

/// Gives each hidden bit of a form that no code uses the value that it has in the most similar form that code does use.
fn borrow_defaults(layout: &Layout, opcode: u64, form: &mut Form, witnesses: &[(u64, Form)]) {
    let mut kin: Vec<&(u64, Form)> = witnesses
        .iter()
        .filter(|(other, witness)| {
            (other ^ opcode) & 0x1ff == 0 && witness.mnemonic() == form.mnemonic()
        })
        .collect();
    let distance = |witness: &Form| {
        ((witness.fixed.value ^ form.fixed.value)
            | (witness.fixed.mask ^ form.fixed.mask)
            | (witness.printed() ^ form.printed()))
        .count_ones()
    };
    kin.sort_by_key(|(other, witness)| (*other != opcode, distance(witness)));
    form.seen = kin
        .first()
        .is_some_and(|(other, witness)| *other == opcode && distance(witness) == 0);
    let default = |position| {
        kin.iter()
            .find(|(_, witness)| witness.hidden(layout) & bit(position) != 0)
            .map(|(_, witness)| witness.default & bit(position))
    };
    form.default = positions(form.hidden(layout)).filter_map(default).sum();
}
