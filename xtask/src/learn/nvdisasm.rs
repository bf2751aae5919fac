//! Asks nvdisasm what words mean, and remembers its answers between runs.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use gpuasm_sass_engine::bits::Pattern;
use rustc_hash::{FxHashMap, FxHashSet};

use super::LAYOUT;
use crate::{cache, nvidia};

/// Batches longer than this are worth a second process.
const LONG_BATCH: usize = 60_000;

/// Up to sm_75, some `ALD` and `AST` words end the whole run with this message.
const AMBIGUOUS: &str = "More than one pattern matched";
/// After so many of them, words that share all their common bits count as refused without being asked about.
const FATAL_EXAMPLES: usize = 8;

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
    /// For each opcode, how many of its words were ambiguous and what they have in common.
    ambiguous: Mutex<FxHashMap<u64, (usize, Pattern)>>,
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
            ambiguous: Mutex::default(),
        })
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
            .filter(|&index| !self.is_surely_fatal(words[index]))
            .collect();
        while !left.is_empty() {
            let mut file = tempfile::NamedTempFile::new()?;
            file.write_all(&wrap(
                left.iter()
                    .flat_map(|&index| words[index].to_le_bytes())
                    .collect(),
            )?)?;
            let output = Command::new(&self.program)
                .args(options)
                .arg(file.path())
                .output()
                .context("cannot run nvdisasm")?;
            if output.status.success() {
                for (address, answer) in parse(&String::from_utf8_lossy(&output.stdout)) {
                    if let Some(&index) = left.get(address as usize / 16) {
                        answers[index] = Some(answer);
                    }
                }
                break;
            }
            let errors = String::from_utf8_lossy(&output.stderr);
            if errors.contains(AMBIGUOUS) {
                for part in self.narrow_down(words, left) {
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
                usize::from_str_radix(line.rsplit_once("at address 0x")?.1.trim(), 16).ok()
            };
            let refused: FxHashSet<usize> = errors
                .lines()
                .filter_map(address)
                .filter_map(|address| left.get(address / 16).copied())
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

    /// The parts in which to look for the ambiguous words among `left`, which nvdisasm does not name.
    fn narrow_down(&self, words: &[u128], mut left: Vec<usize>) -> Vec<Vec<usize>> {
        let mut ambiguous = self.ambiguous.lock().expect("no panic holds this lock");
        let opcode = |index: &usize| LAYOUT.opcode.get(words[*index]);
        if let [index] = left[..] {
            let word = words[index];
            let (count, common) = ambiguous
                .entry(opcode(&index))
                .or_insert((0, Pattern::of(word, u128::MAX)));
            (*count, *common) = (
                *count + 1,
                Pattern::of(word, common.mask & !(common.value ^ word)),
            );
            return Vec::new();
        }
        left.sort_by_key(|index| (ambiguous.contains_key(&opcode(index)), opcode(index)));
        let innocent = left.partition_point(|index| !ambiguous.contains_key(&opcode(index)));
        let second = left.split_off(if (1..left.len()).contains(&innocent) {
            innocent
        } else {
            left.len() / 2
        });
        vec![left, second]
    }

    fn is_surely_fatal(&self, word: u128) -> bool {
        let ambiguous = self.ambiguous.lock().expect("no panic holds this lock");
        ambiguous
            .get(&LAYOUT.opcode.get(word))
            .is_some_and(|(count, common)| *count >= FATAL_EXAMPLES && common.matches(word))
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
