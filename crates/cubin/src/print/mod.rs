//! Writing source text and listings.

mod code;
mod container;
mod function;
mod listing;

use std::io::{self, Write};

use gpuasm_ordered::Spare;
use gpuasm_sass::{Printer, Target};

use crate::file::whole_instructions;
use crate::format::index::Parts;

use crate::{Cubin, Error, lift, threads};

pub(crate) use container::{
    FILE_KINDS, SECTION_KINDS, SEGMENT_KINDS, SYMBOL_BINDINGS, SYMBOL_KINDS,
};
pub use listing::write_raw_listing;

/// `write!` to a vector, which cannot fail.
macro_rules! put {
    ($out:expr, $($arguments:tt)*) => {{
        let _ = std::io::Write::write_fmt(&mut *$out, format_args!($($arguments)*));
    }};
}
use put;

/// The bytes of code that a thread takes at a time.
const BATCH_BYTES: usize = 1 << 18;
/// The bytes of text that are worth a write, and stay in the cache.
const TEXT_AT_A_TIME: usize = 1 << 16;

impl Cubin<'_> {
    /// Writes source text. With no `kernels` it is the whole file, and assembles to the same bytes.
    /// Otherwise it has only those kernels, which is what [`patch`](Self::patch) takes.
    pub fn write_source(&self, kernels: &[String], out: &mut dyn Write) -> Result<(), Error> {
        if let Some(damage) = self.elf.damage() {
            return Err(Error::Invalid(damage));
        }
        let Some(irregularity) = kernels.is_empty().then(|| self.irregularity()).flatten() else {
            return self.write_untried(kernels, out);
        };
        let mut source = Vec::new();
        self.write_untried(kernels, &mut source)?;
        self.try_source(&source, &irregularity)?;
        Ok(out.write_all(&source)?)
    }

    fn write_untried(&self, kernels: &[String], out: &mut dyn Write) -> Result<(), Error> {
        let (target, functions) = (self.target()?, self.select(kernels)?);
        functions
            .iter()
            .try_for_each(|parts| self.code(target, parts).map(drop))?;
        let outside = self.outside();
        writeln!(out, ".target {target}")?;
        let size = |parts: &&Parts| self.elf.sections[parts.code].bytes().len();
        let count = target.framing().count(functions.iter().map(size).sum());
        let rooms = Spare::default();
        let fresh = || (Vec::new(), Vec::new(), Printer::new(target, count));
        let write = |batch: &[&Parts], out: &mut dyn Write| {
            let (mut code, mut bytes, mut lines) = rooms.take().unwrap_or_else(fresh);
            let mut text = Text {
                bytes: &mut bytes,
                out,
            };
            for parts in batch {
                let lifted = self.lift(target, parts, &outside, code)?;
                function::write(target, &lifted, &mut lines, &mut text)?;
                code = lifted.code;
            }
            text.drain()?;
            rooms.keep((code, bytes, lines));
            Ok::<_, Error>(())
        };
        gpuasm_ordered::write(
            batches(&functions, size),
            threads::are_worth_it(count),
            out,
            write,
        )?;
        if kernels.is_empty() {
            container::write(self, out)?;
        }
        Ok(())
    }
}

/// Writes source text for bare code.
pub fn write_raw_source(target: Target, code: &[u8], out: &mut dyn Write) -> Result<(), Error> {
    let lifted = lift::lift_raw(target, whole_instructions(target, code, b"the code")?);
    writeln!(out, ".target {target}")?;
    let mut text = Text {
        bytes: &mut Vec::new(),
        out,
    };
    let lines = &mut Printer::new(target, lifted.code.len());
    function::write_raw(target, &lifted, lines, &mut text)?;
    Ok(text.drain()?)
}

/// Text on its way out.
struct Text<'t> {
    bytes: &'t mut Vec<u8>,
    out: &'t mut dyn Write,
}

impl Text<'_> {
    fn drain(&mut self) -> io::Result<()> {
        self.out.write_all(self.bytes)?;
        self.bytes.clear();
        Ok(())
    }

    fn drain_if_full(&mut self) -> io::Result<()> {
        if self.bytes.len() < TEXT_AT_A_TIME {
            Ok(())
        } else {
            self.drain()
        }
    }
}

/// `functions` in runs that are each worth handing to a thread, by the `size` of their code.
fn batches<F: Sync>(
    functions: &[F],
    size: impl Fn(&F) -> usize + Send,
) -> impl Iterator<Item = &[F]> + Send {
    let mut bytes = 0;
    functions.split_inclusive(move |function| {
        bytes += size(function);
        let is_full = bytes >= BATCH_BYTES;
        if is_full {
            bytes = 0;
        }
        is_full
    })
}

/// Appends the low 1 to 16 hexadecimal `digits` of `value`.
#[inline]
fn push_hex(value: u64, digits: usize, out: &mut Vec<u8>) {
    let text = |half: u32| gpuasm_syntax::data::hex_digits(half, b'a');
    let (value, end) = (value << (64 - 4 * digits), out.len() + digits);
    out.extend_from_slice(&text((value >> 32) as u32));
    if digits > 8 {
        out.extend_from_slice(&text(value as u32));
    }
    out.truncate(end);
}

/// Appends the hexadecimal digits of `value`, with no zeros before them.
#[inline]
fn push_short_hex(value: impl Into<u64>, out: &mut Vec<u8>) {
    let value = value.into();
    push_hex(value, (value | 1).ilog2() as usize / 4 + 1, out);
}

/// Appends `text` and then `value`. There are several for each section and symbol, too many to format.
fn push_decimal(text: &str, value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(text.as_bytes());
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// Appends ` // text`, such that no text from a file can end the comment.
fn push_comment(text: &str, out: &mut Vec<u8>) {
    out.extend(b"// ");
    out.extend(
        text.bytes()
            .map(|byte| if byte.is_ascii_control() { b'?' } else { byte }),
    );
}

/// Appends the name that `names` gives `value`, or the number.
fn push_named<T: Copy + PartialEq + std::fmt::LowerHex>(
    value: T,
    names: &[(T, &str)],
    out: &mut Vec<u8>,
) {
    match names.iter().find(|entry| entry.0 == value) {
        Some((_, name)) => out.extend(name.as_bytes()),
        None => put!(out, "{value:#x}"),
    }
}
