//! Asks nvdisasm what words mean, and remembers its answers between runs.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use gpuasm_sass_engine::framing::Framing;
use rustc_hash::{FxHashMap, FxHashSet};

use super::generation::Generation;
use crate::{cache, nvidia};

/// Batches longer than this are worth a second process.
const LONG_BATCH: usize = 60_000;

/// Some words end the whole run with this message, which does not say where they are.
const AMBIGUOUS: &str = "More than one pattern matched";

/// Makes the file to disassemble out of bare code.
type Wrap<'a> = &'a dyn Fn(Vec<u8>) -> Result<Vec<u8>>;

/// What nvdisasm printed for a word that it did not refuse.
#[derive(Clone, Debug)]
pub struct Printed {
    /// The instruction, through its `;`.
    pub text: Arc<str>,
    /// Where the word stood, which branch targets depend on.
    pub address: u32,
}

impl Printed {
    /// Whether every field has a value with a name.
    pub fn is_valid(&self) -> bool {
        is_valid(&self.text)
    }
}

/// Whether `text` is free of what nvdisasm prints for a value with no name.
pub fn is_valid(text: &str) -> bool {
    !text.contains("INVALID") && !text.contains("???")
}

/// `None` for a word that nvdisasm refuses.
pub type Answer = Option<Printed>;

/// nvdisasm, set to one target.
pub struct Nvdisasm {
    program: PathBuf,
    target: String,
    sm: u32,
    /// That of the target.
    pub generation: &'static Generation,
}

impl Nvdisasm {
    /// The reference version for `target`, such as `sm_90a`.
    pub fn new(target: &str) -> Result<Self> {
        let sm = nvidia::sm_number(target)?;
        // The newest version reads sm_101 under that name too, though no compiler of its age writes it.
        let program = nvidia::tool("nvdisasm", if sm == 101 { nvidia::NEWEST } else { sm })?;
        Ok(Self {
            program,
            target: target.replace("sm_", "SM"),
            sm,
            generation: Generation::of(sm),
        })
    }

    /// How words are laid out for it. It knows Kepler's control words by their content, and needs none.
    pub fn framing(&self) -> Framing {
        match self.generation.layout.framing {
            Framing::Kepler => Framing::Bare,
            framing => framing,
        }
    }

    /// One answer for each word.
    pub fn read(&self, words: &[u128]) -> Result<Vec<Answer>> {
        if words.len() <= LONG_BATCH {
            return self.read_batch(words);
        }
        let (first, second) = words.split_at(words.len() / 2);
        let (first, second) = rayon::join(|| self.read(first), || self.read(second));
        Ok([first?, second?].concat())
    }

    fn read_batch(&self, words: &[u128]) -> Result<Vec<Answer>> {
        let parse = |listing: &str| {
            listing
                .lines()
                .filter_map(instruction)
                .map(|(address, text)| {
                    (
                        address,
                        Printed {
                            text: text.into(),
                            address,
                        },
                    )
                })
                .collect()
        };
        self.run(words, &["-raw", "-ndf", "-b", &self.target], &Ok, &parse)
    }

    /// Runs nvdisasm on the file that `wrap` makes of the code; `parse` finds what it said at each address.
    /// One refused word suppresses all output, so those are dropped and the rest is read again.
    pub fn run<T: Clone>(
        &self,
        words: &[u128],
        options: &[&str],
        wrap: Wrap,
        parse: &dyn Fn(&str) -> Vec<(u32, T)>,
    ) -> Result<Vec<Option<T>>> {
        let mut answers = vec![None; words.len()];
        let mut left: Vec<usize> = (0..words.len())
            .filter(|&index| !self.spoils_run(words[index]))
            .collect();
        while !left.is_empty() {
            let mut file = tempfile::NamedTempFile::new()?;
            let framing = self.framing();
            // An `EXIT` ends the code, and more of them fill its last group.
            let exits = std::iter::repeat(self.generation.exit);
            let count = (left.len() + 1).next_multiple_of(framing.group().max(1));
            let mut code = Vec::new();
            framing.write(
                left.iter()
                    .map(|&index| words[index])
                    .chain(exits)
                    .take(count),
                &mut code,
            );
            file.write_all(&wrap(code)?)?;
            let word_at = |address: u64| left.get(framing.index(address)?).copied();
            let output = Command::new(&self.program)
                .args(options)
                .arg(file.path())
                .output()
                .context("cannot run nvdisasm")?;
            if output.status.success() {
                for (address, answer) in parse(&String::from_utf8_lossy(&output.stdout)) {
                    if let Some(index) = word_at(address.into()) {
                        answers[index] = Some(answer);
                    }
                }
                break;
            }
            let errors = String::from_utf8_lossy(&output.stderr);
            // Neither that message nor a crash says which word is at fault.
            if errors.contains(AMBIGUOUS) || output.status.code().is_none() {
                left.sort_by_key(|&index| self.generation.selector().get(words[index]));
                for part in left
                    .chunks(left.len().div_ceil(2))
                    .filter(|_| left.len() > 1)
                {
                    let read = self.run(
                        &part.iter().map(|&index| words[index]).collect::<Vec<_>>(),
                        options,
                        wrap,
                        parse,
                    )?;
                    part.iter()
                        .zip(read)
                        .for_each(|(&index, answer)| answers[index] = answer);
                }
                break;
            }
            let address = |line: &str| {
                u64::from_str_radix(line.rsplit_once("at address 0x")?.1.trim(), 16).ok()
            };
            let refused: FxHashSet<usize> = errors
                .lines()
                .filter_map(address)
                .filter_map(word_at)
                .collect();
            ensure!(
                !refused.is_empty(),
                "nvdisasm failed for {}: {errors:.500}",
                self.target
            );
            left.retain(|index| !refused.contains(index));
        }
        Ok(answers)
    }

    /// Whether `word` is known to end a run with a message that has no address.
    fn spoils_run(&self, word: u128) -> bool {
        match self.sm {
            // A control word out of its place.
            35 | 37 => word as u64 >> 59 == 1 && word & 3 == 0,
            // [`AMBIGUOUS`]: a 32-bit `ALD` or `AST` with `.P`, `.PHYS` and an address register.
            70..=75 => {
                matches!(word & 0xfff, 0x321 | 0x322)
                    && word >> 74 & 0xf == 0xc
                    && word >> 24 & 0xff != 0xff
            }
            _ => false,
        }
    }
}

/// The address and the text of a line such as `/*0010*/ NOP ;`.
pub fn instruction(line: &str) -> Option<(u32, &str)> {
    let (address, rest) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
    Some((
        u32::from_str_radix(address, 16).ok()?,
        rest[..=rest.find(';')?].trim_start(),
    ))
}

/// nvdisasm with a file of all its answers, which makes learning again take seconds.
pub struct Remembering {
    nvdisasm: Nvdisasm,
    answers: FxHashMap<u128, Answer>,
    log: BufWriter<File>,
}

impl Remembering {
    /// Reads what was asked before.
    pub fn new(target: &str) -> Result<Self> {
        let nvdisasm = Nvdisasm::new(target)?;
        let version = crate::process::output(Command::new(&nvdisasm.program).arg("--version"))?;
        let version = gpuasm_sass_engine::token::key(&String::from_utf8_lossy(&version));
        let path =
            cache::folder("probes", |_| Ok(()))?.join(format!("{target}-{version:016x}.txt"));
        let log = File::options().create(true).append(true).open(&path)?;
        let mut answers = FxHashMap::default();
        let text = fs::read_to_string(&path)?;
        // A run that was stopped leaves half a line.
        let whole = &text[..text.rfind('\n').map_or(0, |end| end + 1)];
        log.set_len(whole.len() as u64)?;
        for line in whole.lines() {
            let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
            let printed = instruction(rest).map(|(address, text)| Printed {
                text: text.into(),
                address,
            });
            answers.insert(u128::from_str_radix(word, 16)?, printed);
        }
        Ok(Self {
            nvdisasm,
            answers,
            log: BufWriter::new(log),
        })
    }

    /// The answer for `word`, if it has been asked.
    pub fn get(&self, word: u128) -> Option<&Answer> {
        self.answers.get(&word)
    }

    /// Asks about those of `words` that are new.
    pub fn ask(&mut self, mut words: Vec<u128>) -> Result<()> {
        words.retain(|word| !self.answers.contains_key(word));
        words.sort_unstable();
        words.dedup();
        for (&word, answer) in words.iter().zip(self.nvdisasm.read(&words)?) {
            match &answer {
                Some(Printed { text, address }) => {
                    writeln!(self.log, "{word:x} /*{address:x}*/{text}")?
                }
                None => writeln!(self.log, "{word:x}")?,
            }
            self.answers.insert(word, answer);
        }
        Ok(self.log.flush()?)
    }
}
