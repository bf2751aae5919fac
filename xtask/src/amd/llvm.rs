//! LLVM 22's assembler and disassembler, as oracles.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::Write as _;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use libloading::Library;

use crate::cache;

const INSTALL: &str = "install Debian's llvm-22, lld-22 and clang-22";

/// The command for one of LLVM 22's programs.
pub fn tool(name: &str) -> Result<Command> {
    let program = format!("{name}-22");
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).any(|folder| folder.join(&program).exists());
    ensure!(found, "{program} is not on PATH: {INSTALL}");
    Ok(Command::new(program))
}

/// A processor and LLVM's `-mattr` for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Processor {
    pub name: String,
    pub features: String,
}

/// What llvm-mc makes of one line: its own spelling and the bytes, or its error.
pub type Answer = Result<(String, Vec<u8>), String>;

impl Processor {
    /// llvm-mc, set to this processor.
    pub fn mc(&self) -> Result<Command> {
        let mut command = tool("llvm-mc")?;
        command.args(["-triple=amdgcn-amd-amdhsa", &format!("-mcpu={}", self.name)]);
        command.arg(format!("-mattr={}", self.features));
        Ok(command)
    }

    /// Assembles each line. A line that makes no instruction has an empty error.
    pub fn assemble(&self, lines: &[&str]) -> Result<Vec<Answer>> {
        let folder = tempfile::tempdir()?;
        let [input, output, errors] = ["in", "out", "errors"].map(|name| folder.path().join(name));
        // The label ties output to input. The accent spares llvm-mc from drawing a caret under an
        // error, which it does with one system call for each column. The empty line is for an
        // error that swallows the end of its own.
        let mut source = String::new();
        for (index, line) in lines.iter().enumerate() {
            writeln!(source, "_{index}: {line} ; é\n")?;
        }
        fs::write(&input, source)?;
        let mut command = self.mc()?;
        command
            .arg("-show-encoding")
            .arg(&input)
            .env("LLVM_DISABLE_SYMBOLIZATION", "1");
        let status = command
            .stdout(File::create(&output)?)
            .stderr(File::create(&errors)?)
            .status()?;
        if status.code().is_none() {
            let (first, second) = lines.split_at(lines.len() / 2);
            return Ok(match first {
                [] => vec![Err("llvm-mc crashed".to_owned())],
                _ => [self.assemble(first)?, self.assemble(second)?].concat(),
            });
        }
        let mut answers = vec![Err(String::new()); lines.len()];
        let mut index = 0;
        for line in fs::read_to_string(output)?.lines() {
            if let Some(number) = line.strip_prefix('_').and_then(|rest| rest.split_once(':')) {
                index = number.0.parse().unwrap_or(index);
            } else if let Some((text, bytes)) = line.split_once("; encoding: [") {
                // The bytes of a fixup are letters.
                let byte =
                    |text: &str| u8::from_str_radix(text.get(2..).unwrap_or(""), 16).unwrap_or(0);
                let bytes = bytes.trim_end_matches(']').split(',').map(byte).collect();
                answers[index] = Ok((text.trim().to_owned(), bytes));
            }
        }
        let prefix = format!("{}:", input.display());
        for line in fs::read_to_string(errors)?.lines().rev() {
            if let Some((place, message)) = line.split_once(": error: ")
                && let Some((number, _)) = place
                    .strip_prefix(&prefix)
                    .and_then(|at| at.split_once(':'))
                && let Some(answer) = answers.get_mut((number.parse::<usize>()? - 1) / 2)
            {
                *answer = Err(message.to_owned());
            }
        }
        Ok(answers)
    }
}

/// llvm-mc's answers for one processor, asked in batches and remembered on disk.
pub struct Assembler {
    processor: Processor,
    file: PathBuf,
    answers: HashMap<String, Answer>,
    pending: BTreeSet<String>,
}

impl Assembler {
    pub fn new(processor: &Processor) -> Result<Self> {
        let folder = cache::folder("llvm-mc-22-answers", |_| Ok(()))?;
        let file = folder.join(format!("{}{}", processor.name, processor.features));
        let remembered = fs::read_to_string(&file).unwrap_or_default();
        let read = |line: &str| {
            let (question, answer) = line.split_once('\t')?;
            let answer = match answer.split_once('\t') {
                Some((text, hex)) => Ok((text.to_owned(), from_hex(hex)?)),
                None => Err(answer.to_owned()),
            };
            Some((question.to_owned(), answer))
        };
        let answers = remembered.lines().filter_map(read).collect();
        Ok(Self {
            processor: processor.clone(),
            file,
            answers,
            pending: BTreeSet::new(),
        })
    }

    /// The answer for `line`, or `None` until [`settle`](Self::settle) has asked for it.
    pub fn ask(&mut self, line: &str) -> Option<Answer> {
        let answer = self.answers.get(line).cloned();
        if answer.is_none() {
            self.pending.insert(line.to_owned());
        }
        answer
    }

    /// Repeats `work` until it has asked nothing new, and returns its last result.
    pub fn settle<T>(&mut self, mut work: impl FnMut(&mut Self) -> T) -> Result<T> {
        loop {
            let result = work(self);
            let pending = std::mem::take(&mut self.pending);
            if pending.is_empty() {
                return Ok(result);
            }
            let lines: Vec<_> = pending.iter().map(String::as_str).collect();
            let mut record = String::new();
            for batch in lines.chunks(20_000) {
                for (line, answer) in batch.iter().zip(self.processor.assemble(batch)?) {
                    match &answer {
                        Ok((text, bytes)) => writeln!(record, "{line}\t{text}\t{}", to_hex(bytes))?,
                        Err(message) => writeln!(record, "{line}\t{message}")?,
                    }
                    self.answers.insert((*line).to_owned(), answer);
                }
            }
            File::options()
                .create(true)
                .append(true)
                .open(&self.file)?
                .write_all(record.as_bytes())?;
        }
    }
}

pub fn to_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn from_hex(hex: &str) -> Option<Vec<u8>> {
    (0..hex.len() / 2)
        .map(|at| u8::from_str_radix(hex.get(2 * at..2 * at + 2)?, 16).ok())
        .collect()
}

type Text = *const c_char;
type Opaque = *mut c_void;
type Create = unsafe extern "C" fn(Text, Text, Text, Opaque, c_int, Opaque, Opaque) -> Opaque;
type Decode = unsafe extern "C" fn(Opaque, *const u8, u64, u64, *mut c_char, usize) -> usize;

/// The disassembler behind llvm-mc and llvm-objdump, through LLVM's C interface. Each answer then
/// takes a microsecond, and the next probe can depend on it.
pub struct Disassembler {
    context: Opaque,
    decode: Decode,
}

fn library() -> Result<&'static Library> {
    static LIBRARY: OnceLock<Result<Library, libloading::Error>> = OnceLock::new();
    // SAFETY: these functions of llvm-c/Target.h take no arguments and return nothing.
    let library = LIBRARY.get_or_init(|| unsafe {
        let library = Library::new("libLLVM.so.22.1")?;
        for part in ["TargetInfo", "TargetMC", "Disassembler"] {
            library
                .get::<unsafe extern "C" fn()>(format!("LLVMInitializeAMDGPU{part}").as_bytes())?(
            );
        }
        Ok(library)
    });
    library
        .as_ref()
        .map_err(|error| anyhow!("{error}: {INSTALL}"))
}

impl Disassembler {
    pub fn new(processor: &Processor) -> Result<Self> {
        let name = CString::new(processor.name.as_str())?;
        let features = CString::new(processor.features.as_str())?;
        let none = std::ptr::null_mut();
        // SAFETY: the types are those of llvm-c/Disassembler.h, and the library is never unloaded.
        let (context, decode) = unsafe {
            let create = library()?.get::<Create>(b"LLVMCreateDisasmCPUFeatures")?;
            let triple = c"amdgcn-amd-amdhsa".as_ptr();
            let context = create(
                triple,
                name.as_ptr(),
                features.as_ptr(),
                none,
                0,
                none,
                none,
            );
            (
                context,
                *library()?.get::<Decode>(b"LLVMDisasmInstruction")?,
            )
        };
        (!context.is_null())
            .then_some(Self { context, decode })
            .context("LLVM has no disassembler for it")
    }

    /// The text and the size of the instruction that starts `bytes`.
    pub fn decode(&self, bytes: &[u8]) -> Option<(String, usize)> {
        let mut text = [0u8; 512];
        // SAFETY: both buffers are as long as stated.
        let size = unsafe {
            (self.decode)(
                self.context,
                bytes.as_ptr(),
                bytes.len() as u64,
                0,
                text.as_mut_ptr().cast(),
                text.len(),
            )
        };
        let text = CStr::from_bytes_until_nul(&text).ok()?.to_str().ok()?;
        (size > 0).then(|| {
            (
                text.split(';')
                    .next()
                    .unwrap_or_default()
                    .trim()
                    .replace("  ", " "),
                size,
            )
        })
    }
}
