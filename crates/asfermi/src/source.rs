//! Sorts the lines of a source into kernels, and carries out the directives.

use gpuasm_cubin::{Attribute, Function, Memory, attribute};
use gpuasm_syntax::{Diagnostic, Result, Span};

use crate::code::Code;
use crate::constants::{Block, Constants};
use crate::lines::lines;
use crate::number::count;
use crate::{Notes, Options, check_target};

const MOST_PARAMETER_BYTES: u32 = 256;
const MOST_CONSTANT_BYTES: u32 = 1 << 16;
/// Shared and local addresses have 24 bits.
const MOST_MEMORY_BYTES: u32 = 1 << 24;
const MOST_REGISTERS: u32 = 63;
/// A block has 16 barriers, but the field in a cubin holds more.
const MOST_BARRIERS: u32 = 127;

/// Each directive, and its arguments.
const DIRECTIVES: [(&str, &str); 17] = [
    ("Align", " 0|8"),
    ("Arch", " sm_20|sm_21|sm_30"),
    ("BarCount", " COUNT"),
    ("Constant", " TYPE OFFSET [NAME]"),
    ("Constant2", " BYTES"),
    ("EndConstant", ""),
    ("EndKernel", ""),
    ("Kernel", " NAME"),
    ("Label", " NAME"),
    ("Local", " BYTES"),
    ("Machine", " 32|64"),
    ("MinFrame", " BYTES"),
    ("MinStack", " BYTES"),
    ("Param", " BYTES [COUNT]"),
    ("RawInstruction", " LOW [HIGH]"),
    ("RegCount", " COUNT"),
    ("Shared", " BYTES"),
];

/// What a source is assembled to.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Cubin,
    Code,
}

/// A kernel whose code is still text, since an `!Arch` may follow it.
pub struct Kernel<'t> {
    pub function: Function,
    pub parameter_sizes: Vec<u32>,
    pub stack: u32,
    pub code: Code<'t>,
}

/// All that a source says.
pub struct Source<'t> {
    pub options: Options,
    pub kernels: Vec<Kernel<'t>>,
    /// The instructions of a source with no kernels.
    pub loose: Code<'t>,
    pub constants: Option<Constants<'t>>,
    output: Output,
    open_kernel: Option<Kernel<'t>>,
    open_block: Option<Block>,
}

pub fn read<'t>(text: &'t str, options: &Options, output: Output, notes: &mut Notes) -> Source<'t> {
    let mut source = Source {
        options: *options,
        kernels: Vec::new(),
        loose: Code::default(),
        constants: None,
        output,
        open_kernel: None,
        open_block: None,
    };
    let target = check_target(options.target.name());
    notes.keep(target.map_err(|message| Diagnostic::error(Span::NONE, message)));
    for line in lines(text) {
        notes.keep(line.and_then(|line| source.line(line)));
        if notes.is_full() {
            break;
        }
    }
    // What is still open may only follow from an earlier error.
    if !notes.errors.is_empty() {
        return source;
    }
    if let Some(block) = &source.open_block {
        notes.add(Diagnostic::error(
            block.span,
            "this `!Constant` has no `!EndConstant`",
        ));
    } else if let Some(kernel) = &source.open_kernel {
        notes.add(Diagnostic::error(
            kernel.function.span,
            "this kernel has no `!EndKernel`",
        ));
    } else if output == Output::Cubin && source.kernels.is_empty() {
        notes.add(Diagnostic::error(&text[..0], "the source has no `!Kernel`"));
    }
    source
}

impl<'t> Source<'t> {
    fn line(&mut self, line: &'t str) -> Result<()> {
        if let Some(directive) = line.strip_prefix('!') {
            let words: Vec<&str> = directive
                .trim_end_matches(';')
                .split_whitespace()
                .take(5)
                .collect();
            let (name, arguments) = words.split_first().unwrap_or((&directive, &[]));
            return self.directive(line, name, arguments);
        }
        if let Some((block, constants)) = self.open_block.as_mut().zip(self.constants.as_mut()) {
            return block.fill(line, &mut constants.bytes);
        }
        let mut statements = line
            .split(';')
            .map(str::trim)
            .filter(|text| !text.is_empty());
        statements.try_for_each(|text| self.code(text)?.add_instruction(text))
    }

    /// Where the instruction `text` goes.
    fn code(&mut self, text: &str) -> Result<&mut Code<'t>> {
        match (&mut self.open_kernel, self.output) {
            (Some(kernel), _) => Ok(&mut kernel.code),
            (None, Output::Code) => Ok(&mut self.loose),
            (None, Output::Cubin) => Err(Diagnostic::error(text, "this stands outside any kernel")
                .with_help("put it between `!Kernel NAME` and `!EndKernel`")),
        }
    }

    fn kernel(&mut self, line: &str) -> Result<&mut Kernel<'t>> {
        let outside = || Diagnostic::error(line, "this belongs between `!Kernel` and `!EndKernel`");
        self.open_kernel.as_mut().ok_or_else(outside)
    }

    fn directive(&mut self, line: &'t str, written: &str, arguments: &[&'t str]) -> Result<()> {
        let error = |message: &str| Err(Diagnostic::error(line, message));
        if written.eq_ignore_ascii_case("SelfDebug") {
            return error("`!SelfDebug` is not supported: it debugs asfermi itself");
        }
        let known = DIRECTIVES
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(written));
        let &(name, usage) = known.ok_or_else(|| {
            Diagnostic::error(written, format!("unknown directive `!{written}`"))
                .with_nearest(written, DIRECTIVES.map(|(name, _)| name))
        })?;
        if self.open_block.take().is_some() != (name == "EndConstant") {
            return error(match name {
                "EndConstant" => "there is no `!Constant` to end",
                _ => "expected `!EndConstant` before this",
            });
        }
        let memory = |bytes| count(bytes, MOST_MEMORY_BYTES);
        match (name, arguments) {
            ("Kernel" | "Constant2", _) if self.output == Output::Code => {
                return error("only instructions can be written into a cubin that exists");
            }
            ("Kernel", _) if self.open_kernel.is_some() => {
                return error("expected `!EndKernel` before this");
            }
            ("Kernel", [name]) => {
                let mut function = Function::kernel(*name);
                function.span = (*name).into();
                self.open_kernel = Some(Kernel {
                    function,
                    parameter_sizes: Vec::new(),
                    stack: 0,
                    code: Code::default(),
                });
            }
            ("EndKernel", []) => match self.open_kernel.take() {
                Some(kernel) => self.kernels.push(kernel),
                None => return error("there is no `!Kernel` to end"),
            },
            ("Param", [size]) => self.kernel(line)?.add_parameters(size, 1)?,
            ("Param", [size, times]) => {
                let times = count(times, MOST_PARAMETER_BYTES)?;
                self.kernel(line)?.add_parameters(size, times)?;
            }
            ("Shared", [bytes]) => {
                let size = memory(bytes)?;
                self.kernel(line)?.function.shared =
                    (size > 0).then_some(Memory { size, align: 4 });
            }
            ("Local", [bytes]) => self.kernel(line)?.function.fixed_local = memory(bytes)?,
            ("MinFrame", [bytes]) => self.kernel(line)?.function.local = memory(bytes)?,
            ("MinStack", [bytes]) => self.kernel(line)?.stack = memory(bytes)?,
            ("RegCount", [registers]) => {
                self.kernel(line)?.function.registers = Some(count(registers, MOST_REGISTERS)?);
            }
            ("BarCount", [barriers]) => {
                let stated =
                    Attribute::new(attribute::NUM_BARRIERS, [count(barriers, MOST_BARRIERS)?]);
                self.kernel(line)?.function.attributes = vec![stated];
            }
            ("Label", [name]) => self.code(line)?.add_label(name)?,
            ("Align", ["0"]) => self.code(line)?.align(0, line)?,
            ("Align", ["8"]) => self.code(line)?.align(8, line)?,
            ("RawInstruction", [_] | [_, _]) => {
                for word in arguments {
                    self.code(line)?.add_word(count(word, u32::MAX)?, word)?;
                }
            }
            ("Arch", [name]) => {
                self.options.target =
                    check_target(name).map_err(|message| Diagnostic::error(*name, message))?;
            }
            ("Machine", ["32"]) => self.options.address_bits = 32,
            ("Machine", ["64"]) => self.options.address_bits = 64,
            ("Constant2", _) if self.constants.is_some() => {
                return error("a source has one `!Constant2` at most");
            }
            ("Constant2", [bytes]) => {
                self.constants = Some(Constants {
                    bytes: vec![0; count(bytes, MOST_CONSTANT_BYTES)? as usize],
                    names: Vec::new(),
                    span: line.into(),
                });
            }
            ("Constant", [kind, offset, name @ ..]) if name.len() <= 1 => {
                let Some(constants) = &mut self.constants else {
                    return error("`!Constant2 BYTES` must come before this");
                };
                let offset = count(offset, constants.bytes.len() as u32)? as usize;
                self.open_block = Some(Block::new(kind, offset, line.into())?);
                constants
                    .names
                    .extend(name.iter().map(|&name| (offset, name)));
            }
            ("EndConstant", []) => {}
            _ => return error(&format!("expected `!{name}{usage}`")),
        }
        Ok(())
    }
}

impl Kernel<'_> {
    fn add_parameters(&mut self, written: &str, times: u32) -> Result<()> {
        let size = count(written, MOST_PARAMETER_BYTES)?;
        if size == 0 || size % 4 != 0 {
            return Err(Diagnostic::error(
                written,
                "a parameter has 4, 8, 12 or more bytes, in steps of 4",
            ));
        }
        if self.parameter_sizes.iter().sum::<u32>() + size * times > MOST_PARAMETER_BYTES {
            let message = format!("the parameters pass the limit of {MOST_PARAMETER_BYTES} bytes");
            return Err(Diagnostic::error(written, message));
        }
        self.parameter_sizes.extend((0..times).map(|_| size));
        Ok(())
    }
}
