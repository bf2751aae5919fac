//! The listing that `cuobjdump -sass` prints.

use std::io::{self, Write};

use gpuasm_sass::Target;
use rayon::prelude::*;

use super::{TEXT_AT_A_TIME, batches, push_hex, put};
use crate::file::whole_instructions;
use crate::format;
use crate::format::index::Parts;
use crate::layout::{Layout, first_word};
use crate::{Cubin, Error, threads};

/// The column of the address.
const ADDRESS_COLUMN: usize = 8;
/// The column at which a guard ends and a mnemonic starts, after an address of the fewest digits.
const MNEMONIC_COLUMN: usize = 35;
const FEWEST_DIGITS: usize = 4;
/// The listings of targets before this are those of CUDA 11.8, and the others those of later releases.
const FIRST_WITH_NEW_LISTING: u32 = 50;

impl Cubin<'_> {
    /// Writes the listing of `kernels`, or of all functions if there are none.
    pub fn write_listing(&self, kernels: &[String], out: &mut dyn Write) -> Result<(), Error> {
        let (target, functions) = (self.target()?, self.select(kernels)?);
        let codes = functions
            .iter()
            .map(|parts| self.code(target, parts))
            .collect::<Result<Vec<_>, _>>()?;
        let bytes = codes.iter().map(|code| code.len()).sum();
        let is_large = threads::are_worth_it(target.framing().count(bytes));
        let listings: Vec<_> = match is_large {
            false => codes
                .iter()
                .map(|code| Listing::new(target, code))
                .collect(),
            true => codes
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
        let is_old = self.sm() < FIRST_WITH_NEW_LISTING;
        let (gap, flags) = (if is_old { "    " } else { "\t" }, self.header_flags());
        let functions = Vec::from_iter(functions.into_iter().zip(listings));
        let write = |(parts, listing): &(&Parts, Listing), out: &mut dyn Write| {
            writeln!(
                out,
                "\t\tFunction : {}\n\t.headerflags{gap}@\"{flags}\"",
                parts.name(&self.elf).escape_ascii()
            )?;
            listing.write(if is_old { listing.width } else { width }, out)?;
            writeln!(out, "\t\t..........\n\n")
        };
        let batches = batches(&functions, |(_, listing)| listing.code.len());
        Ok(gpuasm_ordered::write(
            batches,
            is_large,
            out,
            |batch, out| batch.iter().try_for_each(|function| write(function, out)),
        )?)
    }

    fn header_flags(&self) -> String {
        /// Where the note about the file holds the target of the PTX that it was compiled from.
        const VIRTUAL_SM_IN_NOTE: usize = 26;
        let header = &self.elf.header;
        if self.sm() < FIRST_WITH_NEW_LISTING {
            return format!("EF_CUDA_SM{0} EF_CUDA_PTX_SM(EF_CUDA_SM{0})", self.sm());
        }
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
                (format::UNIFIED_TEXTURES, "TEXMODE_UNIFIED"),
                (0x200, "TEXMODE_INDEPENDANT"),
                (format::WIDE_ADDRESSES, "64BIT_ADDRESS"),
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
    let listing = Listing::new(target, whole_instructions(target, code, b"the code")?);
    Ok(listing.write(listing.width, out)?)
}

/// The text of some code, before the longest line has decided where the encodings stand.
struct Listing<'c> {
    code: &'c [u8],
    layout: Layout,
    /// The instructions, each ended by a newline.
    text: Vec<u8>,
    /// The length of the longest, with its guard and the digits that its address has beyond the fewest.
    width: usize,
}

/// How far a guard reaches to the left of the mnemonic's column. A uniform one starts there.
fn guard_length(text: &[u8]) -> usize {
    match text {
        [b'@', b'P', ..] | [b'@', b'!', b'P', ..] => text
            .iter()
            .position(|&byte| byte == b' ')
            .map_or(0, |blank| blank + 1),
        _ => 0,
    }
}

fn address_digits(address: u32) -> usize {
    (address | 0x1000).ilog2() as usize / 4 + 1
}

/// Ends the line that started at `line` with 64 bits of encoding in `column`.
fn push_encoding(bits: u64, line: usize, column: usize, page: &mut Vec<u8>) {
    page.resize(page.len().max(line + column), b' ');
    page.extend(b"/* 0x");
    push_hex(bits, 16, page);
    page.extend(b" */\n");
}

impl<'c> Listing<'c> {
    fn new(target: Target, code: &'c [u8]) -> Self {
        let layout = Layout::of_code(target, code);
        let (mut text, mut width) = (Vec::with_capacity(code.len() * 5 / 2), 0);
        let decode = target.decoder();
        layout.words(code).enumerate().for_each(|(index, word)| {
            let (start, address) = (text.len(), layout.address(index));
            match decode(word) {
                Some(instruction) => instruction.write_listing(address.into(), &mut text),
                None => {
                    layout.framing.write_inst(word, &mut text);
                    text.extend(b" ;");
                }
            }
            width = width.max(text.len() - start + address_digits(address) - FEWEST_DIGITS);
            text.push(b'\n');
        });
        Listing {
            code,
            layout,
            text,
            width,
        }
    }

    fn write(&self, width: usize, out: &mut dyn Write) -> io::Result<()> {
        let column = MNEMONIC_COLUMN + width + 2;
        let (mut page, mut start) = (Vec::new(), 0);
        let bits = |offset: u32| first_word(&self.code[offset as usize..]);
        for (index, end) in memchr::memchr_iter(b'\n', &self.text).enumerate() {
            let (address, group) = (self.layout.address(index), self.layout.start(index));
            if group != address {
                push_encoding(bits(group), page.len(), column, &mut page);
            }
            let (text, line, digits) =
                (&self.text[start..end], page.len(), address_digits(address));
            start = end + 1;
            page.resize(line + ADDRESS_COLUMN, b' ');
            // Of some undocumented instructions the vendor shows only the encoding.
            if !text.is_empty() {
                page.extend(b"/*");
                push_hex(address.into(), digits, &mut page);
                page.extend(b"*/");
            }
            let mnemonic = MNEMONIC_COLUMN + digits - FEWEST_DIGITS;
            page.resize(
                page.len()
                    .max(line + mnemonic.saturating_sub(guard_length(text))),
                b' ',
            );
            page.extend_from_slice(text);
            push_encoding(bits(address), line, column, &mut page);
            if self.layout.framing.word_size() > 8 {
                push_encoding(bits(address + 8), page.len(), column, &mut page);
            }
            if page.len() >= TEXT_AT_A_TIME {
                out.write_all(&page)?;
                page.clear();
            }
        }
        out.write_all(&page)
    }
}
