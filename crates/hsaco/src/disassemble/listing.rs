//! The listing that `llvm-objdump -d` prints.

use std::io::Write;

use gpuasm_amdgpu::{Course, Stencils, Target, write_hex};
use gpuasm_elf::{Symbol, consts};

use gpuasm_syntax::data::hex_digits;

use super::trace::branch_distance;
use super::{Text, is_code};
use crate::{CodeObject, Error};

/// The column of the comment with the address and the encoding.
const COMMENT_COLUMN: usize = 60;

struct Lister<'l, 't> {
    target: Target,
    stencils: &'l mut Stencils,
    text: &'l mut Text<'t>,
    /// The symbols of the section, by address. Of several at one address, the last is shown.
    symbols: Vec<Symbol<'l>>,
}

pub fn write(
    object: &CodeObject,
    stencils: &mut Stencils,
    functions: &[&[u8]],
    text: &mut Text,
) -> Result<(), Error> {
    let mut lister = Lister::new(object.target, stencils, text);
    let mut symbols = object.symbols()?;
    symbols.retain(|symbol| !symbol.name.is_empty() && symbol.kind != consts::STT_SECTION);
    symbols.sort_by_key(|symbol| (symbol.section, symbol.value, symbol.name));
    for (index, section) in object
        .elf
        .sections
        .iter()
        .enumerate()
        .filter(|(_, section)| is_code(section) && section.size > 0)
    {
        let own = &symbols[symbols.partition_point(|symbol| usize::from(symbol.section) < index)..];
        let own = own
            .iter()
            .take_while(|symbol| usize::from(symbol.section) == index);
        let start = Symbol {
            name: &section.name,
            value: section.address,
            kind: consts::STT_FUNC,
            ..Symbol::default()
        };
        let inside = own.filter(|symbol| {
            symbol.value.wrapping_sub(section.address) < section.size
                && symbol.value >= section.address
        });
        lister.symbols = std::iter::once(start).chain(inside.copied()).collect();
        let (mut has_heading, mut is_wanted) = (false, functions.is_empty());
        for position in 0..lister.symbols.len() {
            let symbol = lister.symbols[position];
            let end = lister
                .symbols
                .get(position + 1)
                .map_or(section.size, |next| next.value - section.address);
            let code = &section.bytes()[(symbol.value - section.address) as usize..end as usize];
            if symbol.kind == consts::STT_FUNC && !functions.is_empty() {
                is_wanted = functions.contains(&symbol.name);
            }
            if code.is_empty() || !is_wanted {
                continue;
            }
            if !std::mem::replace(&mut has_heading, true) {
                writeln!(
                    lister.text.bytes,
                    "\nDisassembly of section {}:",
                    section.name.escape_ascii()
                )?;
            }
            writeln!(
                lister.text.bytes,
                "\n{:016x} <{}>:",
                symbol.value,
                symbol.name.escape_ascii()
            )?;
            lister.code(code, symbol.value, true)?;
        }
    }
    lister.text.pass_on()
}

pub fn write_raw(
    target: Target,
    stencils: &mut Stencils,
    code: &[u8],
    text: &mut Text,
) -> Result<(), Error> {
    Lister::new(target, stencils, text).code(code, 0, false)?;
    text.pass_on()
}

/// Appends the last `N` hexadecimal digits of `value`.
#[inline]
fn write_digits<const N: usize>(value: u32, out: &mut Vec<u8>) {
    out.extend_from_slice(&hex_digits(value, b'A')[8 - N..]);
}

impl<'l, 't> Lister<'l, 't> {
    fn new(target: Target, stencils: &'l mut Stencils, text: &'l mut Text<'t>) -> Self {
        Self {
            target,
            stencils,
            text,
            symbols: Vec::new(),
        }
    }

    fn code(&mut self, mut code: &[u8], mut address: u64, skips_zeros: bool) -> Result<(), Error> {
        while !code.is_empty() {
            let size = match code {
                [0, 0, 0, 0, 0, 0, 0, 0, ..] if skips_zeros => {
                    self.text.bytes.extend(b"\t\t...\n");
                    code.iter().take_while(|&&byte| byte == 0).count() & !3
                }
                _ => self.line(code, address)?,
            };
            (code, address) = (&code[size..], address.wrapping_add(size as u64));
            self.text.pass_on_if_full()?;
        }
        Ok(())
    }

    /// Writes the line for the start of `code`, and returns its size.
    #[inline]
    fn line(&mut self, code: &[u8], address: u64) -> Result<usize, Error> {
        let out = &mut self.text.bytes;
        let start = out.len();
        out.push(b'\t');
        let stencil = self.stencils.find(code);
        let stencil = stencil.filter(|stencil| {
            stencil.course != Course::Other && self.stencils.write(stencil.id, code, out)
        });
        let instruction = if stencil.is_some() {
            None
        } else {
            self.target.decode(code)
        };
        let target = match stencil {
            Some(stencil) => (stencil.course == Course::Branch).then(|| branch_distance(code)),
            None => instruction.and_then(|instruction| instruction.branch_distance()),
        };
        let nearest = target
            .map(|distance| address.wrapping_add_signed(distance))
            .and_then(|target| {
                let before = &self.symbols[..self
                    .symbols
                    .partition_point(|symbol| symbol.value <= target)];
                Some((before, target - before.last()?.value))
            });
        let label = nearest
            .filter(|(_, offset)| *offset == 0)
            .and_then(|(before, _)| {
                let here = before.iter().rev().take_while(|symbol| {
                    Some(symbol.value) == before.last().map(|last| last.value)
                });
                here.filter(|symbol| symbol.kind == consts::STT_NOTYPE)
                    .last()
            });
        let size = stencil.map(|stencil| stencil.size.into());
        let size = size
            .or(instruction.map(|own| own.bytes().len()))
            .unwrap_or(code.len().min(4));
        let (printer, name) = (
            self.stencils.printer(),
            label.map(|label| label.name.escape_ascii().to_string()),
        );
        match (&instruction, name, code.first_chunk()) {
            (_, name, _) if let Some(stencil) = stencil => {
                if let Some(name) = name {
                    out.truncate(start + 1);
                    self.stencils.write_branch(stencil.id, out);
                    out.extend(name.bytes());
                }
            }
            (Some(instruction), Some(name), _) => {
                printer.write_with_symbol(instruction, name.as_bytes(), out);
            }
            (Some(instruction), None, _) => drop(printer.write(instruction, out)),
            (None, _, Some(word)) => write!(out, ".long {:#010x}", u32::from_le_bytes(*word))?,
            (None, _, None) => write!(
                out,
                ".byte {}",
                Vec::from_iter(code.iter().map(|byte| format!("{byte:#04x}"))).join(", ")
            )?,
        }
        let length = out.len();
        out.extend_from_slice(&[b' '; COMMENT_COLUMN]);
        out.truncate(length.max(start + COMMENT_COLUMN));
        out.extend_from_slice(b"// ");
        write_digits::<4>((address >> 32) as u32, out);
        write_digits::<8>(address as u32, out);
        out.push(b':');
        let (words, bytes) = code[..size].as_chunks();
        for word in words {
            out.push(b' ');
            write_digits::<8>(u32::from_le_bytes(*word), out);
        }
        bytes
            .iter()
            .try_for_each(|byte| write!(out, " {byte:02X}"))?;
        if let Some((&[.., symbol], offset)) = nearest.filter(|_| label.is_none()) {
            out.extend_from_slice(b" <");
            match symbol
                .name
                .iter()
                .fold(true, |all, byte| all & byte.is_ascii_graphic())
            {
                true => out.extend_from_slice(symbol.name),
                false => out.extend(symbol.name.escape_ascii()),
            }
            if offset != 0 {
                out.push(b'+');
                write_hex(offset, out);
            }
            out.push(b'>');
        }
        out.push(b'\n');
        Ok(size)
    }
}
