//! Writing source text and listings.

mod code;
mod container;
mod function;
mod listing;

use std::io::Write;

use gpuasm_sass::Target;
use rayon::prelude::*;

use crate::file::whole_instructions;
use crate::{Cubin, Error, lift};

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

/// The bytes of code that one thread turns into text before the text is written out.
const BATCH: u64 = 1 << 17;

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
        let size = |index: usize| self.elf.sections[functions[index].code].size;
        in_order(functions.len(), size, out, |index, text, room| {
            let lifted = self.lift(target, functions[index], &outside, std::mem::take(room))?;
            function::write(target, &lifted, text);
            *room = lifted.code;
            Ok(())
        })?;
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
    Ok(function::write_raw(target, &lifted, out)?)
}

/// Makes the text of `count` jobs in parallel and writes it in order, holding little at a time.
/// Each thread keeps an `S` from one job to the next.
fn in_order<S: Clone + Default + Send>(
    count: usize,
    size: impl Fn(usize) -> u64,
    out: &mut dyn Write,
    make: impl Fn(usize, &mut Vec<u8>, &mut S) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let mut batches = Vec::new();
    let (mut start, mut bytes) = (0, 0);
    for index in 0..count {
        bytes += size(index);
        if bytes >= BATCH || index + 1 == count {
            batches.push(start..index + 1);
            (start, bytes) = (index + 1, 0);
        }
    }
    let fill = |((text, kept), batch): (&mut (Vec<u8>, S), &std::ops::Range<usize>)| {
        text.clear();
        batch.clone().try_for_each(|index| make(index, text, kept))
    };
    let words = (0..count).map(&size).sum::<u64>() / 16;
    let threads = if crate::threads::are_worth_it(words as usize) {
        rayon::current_num_threads()
    } else {
        1
    };
    let mut texts = vec![Default::default(); threads];
    for round in batches.chunks(threads) {
        match round {
            [batch] => fill((&mut texts[0], batch))?,
            _ => texts.par_iter_mut().zip(round).try_for_each(fill)?,
        }
        texts[..round.len()]
            .iter()
            .try_for_each(|(text, _)| out.write_all(text))?;
    }
    Ok(())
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
