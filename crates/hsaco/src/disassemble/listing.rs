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
        let stencil = self.stencils.find(code).filter(|stencil| {
            stencil.course != Course::Other && self.stencils.write(stencil.id, code, out)
        });
        let (size, distance) = match stencil {
            Some(stencil) => (
                stencil.size.into(),
                (stencil.course == Course::Branch).then(|| branch_distance(code)),
            ),
            None => self.without_stencil(code)?,
        };
        let target =
            distance.and_then(|distance| self.referent(address.wrapping_add_signed(distance)));
        let out = &mut self.text.bytes;
        if let Some(Referent::Label(name)) = target {
            // The target of a branch is its last operand.
            let blank = out[start..].iter().rposition(|&byte| byte == b' ');
            out.truncate(blank.map_or(out.len(), |blank| start + blank + 1));
            write_escaped(name, out);
        }
        write_comment(start, address, &code[..size], out);
        if let Some(Referent::After(name, offset)) = target {
            out.extend_from_slice(b" <");
            write_escaped(name, out);
            if offset != 0 {
                out.push(b'+');
                write_hex(offset, out);
            }
            out.push(b'>');
        }
        out.push(b'\n');
        Ok(size)
    }

    /// Writes the instruction or the data that starts `code`. Returns its size, and its distance if it branches.
    #[cold]
    fn without_stencil(&mut self, code: &[u8]) -> Result<(usize, Option<i64>), Error> {
        let out = &mut self.text.bytes;
        if let Some(instruction) = self.target.decode(code) {
            self.stencils.printer().write(&instruction, out);
            return Ok((instruction.bytes().len(), instruction.branch_distance()));
        }
        match code.first_chunk() {
            Some(word) => write!(out, ".long {:#010x}", u32::from_le_bytes(*word))?,
            None => {
                let bytes = Vec::from_iter(code.iter().map(|byte| format!("{byte:#04x}")));
                write!(out, ".byte {}", bytes.join(", "))?
            }
        }
        Ok((code.len().min(4), None))
    }

    fn referent(&self, target: u64) -> Option<Referent<'l>> {
        let before = &self.symbols[..self
            .symbols
            .partition_point(|symbol| symbol.value <= target)];
        let nearest = before.last()?;
        let here = before
            .iter()
            .rev()
            .take_while(|symbol| symbol.value == target);
        Some(
            match here
                .filter(|symbol| symbol.kind == consts::STT_NOTYPE)
                .last()
            {
                Some(label) => Referent::Label(label.name),
                None => Referent::After(nearest.name, target - nearest.value),
            },
        )
    }
}

/// How the target of a branch is shown.
#[derive(Clone, Copy)]
enum Referent<'l> {
    /// In place of the distance.
    Label(&'l [u8]),
    /// In the comment, as the nearest symbol and an offset from that.
    After(&'l [u8], u64),
}

fn write_escaped(name: &[u8], out: &mut Vec<u8>) {
    // With no early end, this takes many bytes at once.
    match name
        .iter()
        .fold(true, |all, byte| all & byte.is_ascii_graphic())
    {
        true => out.extend_from_slice(name),
        false => out.extend(name.escape_ascii()),
    }
}

/// Ends the line that begins at `start` with its address and its `bytes`.
#[inline]
fn write_comment(start: usize, address: u64, bytes: &[u8], out: &mut Vec<u8>) {
    let length = out.len();
    out.extend_from_slice(&[b' '; COMMENT_COLUMN]);
    out.truncate(length.max(start + COMMENT_COLUMN));
    let mut place = *b"// 000000000000:";
    if address >> 32 != 0 {
        place[3..7].copy_from_slice(&hex_digits((address >> 32) as u32, b'A')[4..]);
    }
    place[7..15].copy_from_slice(&hex_digits(address as u32, b'A'));
    out.extend_from_slice(&place);
    let (words, rest) = bytes.as_chunks();
    for word in words {
        let mut text = [b' '; 9];
        text[1..].copy_from_slice(&hex_digits(u32::from_le_bytes(*word), b'A'));
        out.extend_from_slice(&text);
    }
    for byte in rest {
        out.extend(format!(" {byte:02X}").bytes());
    }
}
