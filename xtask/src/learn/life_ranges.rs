//! Asks nvdisasm which registers an instruction reads and writes. It tells only for code in a cubin.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};
use gpuasm_sass_engine::operand::File;
use object::elf::{FileHeader64, SHF_EXECINSTR, SHT_SYMTAB, STT_FUNC, SectionHeader64, Sym64};
use object::{LittleEndian as LE, from_bytes, slice_from_bytes_mut};

use super::nvdisasm::{Nvdisasm, instruction};
use crate::{nvidia, process};

/// The time for a kernel grows faster than its length.
const MOST_WORDS: usize = 15_000;
const COLUMNS: [(&str, File); 4] = [
    ("GPR", File::General),
    ("UGPR", File::Uniform),
    ("PRED", File::Predicate),
    ("UPRED", File::UniformPredicate),
];

/// For each register of each file, `v` if it is read, `^` if written, `x` if both.
#[derive(Clone, Default)]
pub struct Marks(BTreeMap<File, Vec<u8>>);

impl Marks {
    /// How many registers from `index` on are read, or else written.
    pub fn run(&self, file: File, index: usize, read: bool) -> usize {
        let marks = self
            .0
            .get(&file)
            .and_then(|marks| marks.get(index..))
            .unwrap_or_default();
        marks
            .iter()
            .take_while(|&&mark| mark == b'x' || mark == if read { b'v' } else { b'^' })
            .count()
    }
}

/// nvdisasm, and an empty kernel to put words into.
pub struct LifeRanges {
    nvdisasm: Nvdisasm,
    cubin: Vec<u8>,
}

impl LifeRanges {
    /// Compiles the kernel for `target`.
    pub fn new(target: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        fs::write(
            folder.path().join("empty.ptx"),
            format!(
                ".version 7.0\n.target sm_{}\n.address_size 64\n.visible .entry empty() {{ ret; }}\n",
                nvidia::sm_number(target)?.min(70)
            ),
        )?;
        let mut ptxas = nvidia::command("ptxas", nvidia::sm_number(target)?)?;
        process::output(ptxas.current_dir(folder.path()).args([
            "-arch",
            target,
            "empty.ptx",
            "-o",
            "empty.cubin",
        ]))?;
        Ok(Self {
            nvdisasm: Nvdisasm::new(target)?,
            cubin: fs::read(folder.path().join("empty.cubin"))?,
        })
    }

    /// The marks of each word, none of which may change the flow of control.
    pub fn read(&self, words: &[u128]) -> Result<Vec<Option<Marks>>> {
        use rayon::prelude::*;
        let join = self.nvdisasm.generation.join;
        let words: Vec<u128> = words.iter().map(|word| word & !join).collect();
        let read = |words| {
            self.nvdisasm.run(
                words,
                &["-c", "-plr", "-lrm", "narrow"],
                &|code| self.cubin_with(code),
                &parse,
            )
        };
        Ok(words
            .par_chunks(MOST_WORDS)
            .map(read)
            .collect::<Result<Vec<_>>>()?
            .concat())
    }

    /// The cubin with its code replaced.
    fn cubin_with(&self, code: Vec<u8>) -> Result<Vec<u8>> {
        let malformed = |()| anyhow::anyhow!("ptxas wrote a malformed cubin");

        let mut cubin = self.cubin.clone();
        cubin.resize(cubin.len().next_multiple_of(128), 0);
        let end = cubin.len() as u64;
        let header: FileHeader64<LE> = *from_bytes(&cubin).map_err(malformed)?.0;
        let (sections, _) = slice_from_bytes_mut::<SectionHeader64<LE>>(
            &mut cubin[header.e_shoff.get(LE) as usize..],
            header.e_shnum.get(LE).into(),
        )
        .map_err(malformed)?;
        let symbols = *sections
            .iter()
            .find(|section| section.sh_type.get(LE) == SHT_SYMTAB)
            .context("no symbols")?;
        let text = sections
            .iter_mut()
            .find(|section| section.sh_flags.get(LE) & u64::from(SHF_EXECINSTR) != 0)
            .context("no code")?;
        text.sh_offset.set(LE, end);
        text.sh_size.set(LE, code.len() as u64);
        let count = symbols.sh_size.get(LE) as usize / size_of::<Sym64<LE>>();
        let (symbols, _) = slice_from_bytes_mut::<Sym64<LE>>(
            &mut cubin[symbols.sh_offset.get(LE) as usize..],
            count,
        )
        .map_err(malformed)?;
        symbols
            .iter_mut()
            .filter(|symbol| symbol.st_type() == STT_FUNC)
            .for_each(|symbol| symbol.st_size.set(LE, code.len() as u64));
        cubin.extend(code);
        Ok(cubin)
    }
}

/// Reads the table to the right of the code. In its head, `#` stands two places before register 0.
fn parse(listing: &str) -> Vec<(u32, Marks)> {
    let rows = || {
        listing
            .lines()
            .filter_map(|line| Some((line, line.split_once("// |")?.1.split('|'))))
    };
    let head = |mark: &str| {
        rows()
            .find(|(line, _)| line.contains(mark))
            .into_iter()
            .flat_map(|(_, cells)| cells)
    };
    let column = |(name, numbers): (&str, &str)| {
        Some((
            COLUMNS.iter().find(|(known, _)| *known == name.trim())?.1,
            numbers.find('#')? + 2,
        ))
    };
    let titles = COLUMNS
        .iter()
        .map(|(name, _)| head(name).collect::<Vec<_>>())
        .find(|titles| !titles.is_empty())
        .unwrap_or_default();
    let columns: Vec<Option<(File, usize)>> =
        titles.into_iter().zip(head(" # ")).map(column).collect();
    let marks = |cells: std::str::Split<char>| {
        let cell = |(column, cell): (&Option<(File, usize)>, &str)| {
            column.map(|(file, start)| (file, cell.as_bytes()[start..].to_vec()))
        };
        Marks(columns.iter().zip(cells).filter_map(cell).collect())
    };
    rows()
        .filter_map(|(line, cells)| Some((instruction(line)?.0, marks(cells))))
        .collect()
}
