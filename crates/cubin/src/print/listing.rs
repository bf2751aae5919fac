//! The listing that `cuobjdump -sass` prints.

use std::io::{self, Write};

use gpuasm_sass::Target;
use rayon::prelude::*;

use super::{BATCH, push_hex, put};
use crate::file::whole_instructions;
use crate::format::{self, WORD};
use crate::{Cubin, Error};

/// The column of the address, and that at which a guard ends and a mnemonic starts.
const ADDRESS_COLUMN: usize = 8;
const MNEMONIC_COLUMN: usize = 35;

impl Cubin<'_> {
    /// Writes the listing of `kernels`, or of all functions if there are none.
    pub fn write_listing(&self, kernels: &[String], out: &mut dyn Write) -> Result<(), Error> {
        let (target, functions) = (self.target()?, self.select(kernels)?);
        let codes = functions
            .iter()
            .map(|parts| self.code(parts))
            .collect::<Result<Vec<_>, _>>()?;
        let listings: Vec<_> = match codes.iter().map(|code| code.len() as u64).sum::<u64>() {
            ..BATCH => codes
                .iter()
                .map(|code| Listing::new(target, code))
                .collect(),
            _ => codes
                .par_iter()
                .map(|code| Listing::new(target, code))
                .collect(),
        };
        let width = listings
            .iter()
            .map(|listing| listing.width)
            .max()
            .unwrap_or(0);

        let arch = self.arch();
        writeln!(out, "\n\tcode for {arch}")?;
        if self.elf.header.os_abi == format::OS_ABI_8 {
            writeln!(out, "\t.target\t{arch}\n")?;
        }
        let flags = self.header_flags();
        for (parts, listing) in functions.iter().zip(listings) {
            writeln!(
                out,
                "\t\tFunction : {}\n\t.headerflags\t@\"{flags}\"",
                parts.name(&self.elf).escape_ascii()
            )?;
            listing.write(width, out)?;
            writeln!(out, "\t\t..........\n\n")?;
        }
        Ok(())
    }

    fn header_flags(&self) -> String {
        /// Where the note about the file holds the target of the PTX that it was compiled from.
        const VIRTUAL_SM_IN_NOTE: usize = 26;
        let header = &self.elf.header;
        let mut flags = Vec::new();
        let virtual_sm = if header.os_abi == format::OS_ABI_8 {
            let note = self
                .elf
                .section_named(".note.nv.cuinfo")
                .or(self.elf.section_named(".note.nv.cuver"));
            note.and_then(|(_, note)| note.bytes().get(VIRTUAL_SM_IN_NOTE))
                .map_or(self.sm(), |&sm| sm.into())
        } else {
            for (bit, name) in [
                (0x100, "TEXMODE_UNIFIED"),
                (0x200, "TEXMODE_INDEPENDANT"),
                (0x400, "64BIT_ADDRESS"),
            ] {
                if header.flags & bit != 0 {
                    put!(&mut flags, "EF_CUDA_{name} ");
                }
            }
            header.flags >> 16 & 0xff
        };
        let accelerators = if format::is_accelerated(&self.elf) {
            "EF_CUDA_ACCELERATORS "
        } else {
            ""
        };
        format!(
            "{}{accelerators}EF_CUDA_SM{} EF_CUDA_VIRTUAL_SM(EF_CUDA_SM{virtual_sm})",
            flags.escape_ascii(),
            self.sm()
        )
    }
}

/// Writes the listing of bare code.
pub fn write_raw_listing(target: Target, code: &[u8], out: &mut dyn Write) -> Result<(), Error> {
    let listing = Listing::new(target, whole_instructions(code, b"the code")?);
    Ok(listing.write(listing.width, out)?)
}

/// The text of some code, before the longest line has decided where the encodings stand.
struct Listing<'c> {
    code: &'c [u8],
    /// The instructions, each ended by a newline.
    text: Vec<u8>,
    /// The most that one of them reaches past the start of its mnemonic.
    width: usize,
}

/// How far a guard reaches to the left of the mnemonic.
fn guard_length(text: &[u8]) -> usize {
    match text {
        [b'@', ..] => text
            .iter()
            .position(|&byte| byte == b' ')
            .map_or(0, |blank| blank + 1),
        _ => 0,
    }
}

impl<'c> Listing<'c> {
    fn new(target: Target, code: &'c [u8]) -> Self {
        let (mut text, mut width) = (Vec::with_capacity(code.len() * 5 / 2), 0);
        for (word, address) in format::code_words(code).zip((0..).step_by(WORD as usize)) {
            let start = text.len();
            match target.decode(word) {
                Some(instruction) => instruction.write_listing(address, &mut text),
                None => put!(&mut text, ".inst {word:#034x} ;"),
            }
            width = width.max(text.len() - start - guard_length(&text[start..]));
            text.push(b'\n');
        }
        Listing { code, text, width }
    }

    fn write(&self, width: usize, out: &mut dyn Write) -> io::Result<()> {
        let encoding_column = MNEMONIC_COLUMN + width + 2;
        let (mut page, mut start) = (Vec::new(), 0);
        let lines = format::code_words(self.code).zip(memchr::memchr_iter(b'\n', &self.text));
        for ((word, end), address) in lines.zip((0u64..).step_by(WORD as usize)) {
            let (text, line) = (&self.text[start..end], page.len());
            start = end + 1;
            page.resize(line + ADDRESS_COLUMN, b' ');
            // Of some undocumented instructions the vendor shows only the encoding.
            if !text.is_empty() {
                page.extend(b"/*");
                push_hex(
                    address,
                    (address | 0x1000).ilog2() as usize / 4 + 1,
                    &mut page,
                );
                page.extend(b"*/");
            }
            page.resize(
                page.len()
                    .max(line + MNEMONIC_COLUMN.saturating_sub(guard_length(text))),
                b' ',
            );
            page.extend_from_slice(text);
            let mut column = line + encoding_column;
            for half in [word as u64, (word >> 64) as u64] {
                page.resize(page.len().max(column), b' ');
                page.extend(b"/* 0x");
                push_hex(half, 16, &mut page);
                page.extend(b" */\n");
                column = page.len() + encoding_column;
            }
            if page.len() > 1 << 16 {
                out.write_all(&page)?;
                page.clear();
            }
        }
        out.write_all(&page)
    }
}
