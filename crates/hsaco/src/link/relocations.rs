//! Relocations: those that are applied here, and those that are left to a linker or the loader.

use std::borrow::Cow;

use gpuasm_elf::Symbol;
use gpuasm_elf::consts::{self, SHF_ALLOC, SHF_WRITE};
use gpuasm_syntax::{Diagnostic, Result};

use super::{
    ABS32, ABS32_HI, ABS32_LO, ABS64, Entry, GOTPCREL, GOTPCREL32_HI, GOTPCREL32_LO, GOTPCREL64,
    KINDS, Link, NONE, REL16, REL32, REL32_HI, REL32_LO, REL64, RELATIVE64, Referent, Request,
    Unit, branch,
};

impl Unit<'_> {
    /// The relocations of a relocatable file, each with what its addend is relative to.
    pub(super) fn static_links(&mut self) -> Vec<(Link, Referent)> {
        let mut section_symbols = rustc_hash::FxHashMap::default();
        for (index, symbol) in self
            .symbols
            .iter()
            .enumerate()
            .filter(|(_, symbol)| symbol.fields.kind == consts::STT_SECTION)
        {
            section_symbols.insert(usize::from(symbol.fields.section), index);
        }
        let mut links = Vec::new();
        for Request {
            section,
            offset,
            kind,
            referent,
            addend,
            ..
        } in std::mem::take(&mut self.requests)
        {
            let symbol = match referent {
                Referent::Symbol(index) => Some(index),
                Referent::Nothing => None,
                Referent::Section(index) => {
                    Some(*section_symbols.entry(index).or_insert_with(|| {
                        let fields = Symbol {
                            kind: consts::STT_SECTION,
                            section: index as u16,
                            ..Symbol::default()
                        };
                        self.symbols.push(Entry {
                            name: Cow::default(),
                            fields,
                            rank: u32::MAX,
                        });
                        self.symbols.len() - 1
                    }))
                }
            };
            links.push((
                Link {
                    section,
                    offset,
                    kind,
                    symbol,
                    addend,
                },
                Referent::Nothing,
            ));
        }
        links
    }

    /// The relocations that are left to the loader, and those that are applied here.
    #[expect(clippy::type_complexity)]
    pub(super) fn dynamic_links(&mut self) -> Result<(Vec<(Link, Referent)>, Vec<Request>)> {
        let (mut links, mut direct, mut slots) =
            (Vec::new(), Vec::new(), rustc_hash::FxHashMap::default());
        for mut request in std::mem::take(&mut self.requests) {
            let symbol = if let Referent::Symbol(index) = request.referent {
                Some((index, &self.symbols[index]))
            } else {
                None
            };
            let is_undefined = symbol.is_some_and(|(_, symbol)| symbol.fields.section == 0);
            let is_absolute =
                symbol.is_some_and(|(_, symbol)| symbol.fields.section == consts::SHN_ABS);
            let replaceable = symbol
                .filter(|(_, symbol)| {
                    is_undefined || !symbol.is_local() && symbol.fields.other & 3 == 0
                })
                .map(|symbol| symbol.0);
            let Request { referent, at, .. } = request;
            let mut pointer = |section, offset, addend| {
                let link = Link {
                    section,
                    offset,
                    kind: ABS64,
                    symbol: replaceable,
                    addend,
                };
                links.push(if replaceable.is_some() {
                    (link, Referent::Nothing)
                } else {
                    (
                        Link {
                            kind: RELATIVE64,
                            ..link
                        },
                        referent,
                    )
                });
            };
            let is_loaded = self.elf.sections[request.section].flags & u64::from(SHF_ALLOC) != 0;
            match request.kind {
                ABS64 if is_loaded && !is_absolute => {
                    pointer(request.section, request.offset, request.addend)
                }
                GOTPCREL | GOTPCREL32_LO | GOTPCREL32_HI | GOTPCREL64 => {
                    let table =
                        self.section(".got", consts::SHT_PROGBITS, SHF_ALLOC | SHF_WRITE, 8, 0);
                    let data = self.elf.sections[table]
                        .data
                        .get_or_insert_default()
                        .to_mut();
                    let slot = *slots.entry(referent).or_insert_with(|| {
                        pointer(table, data.len() as u64, 0);
                        data.extend([0; 8]);
                        data.len() as i64 - 8
                    });
                    request.kind = match request.kind {
                        GOTPCREL => REL32,
                        GOTPCREL32_LO => REL32_LO,
                        GOTPCREL32_HI => REL32_HI,
                        _ => REL64,
                    };
                    direct.push(Request {
                        referent: Referent::Section(table),
                        addend: request.addend.wrapping_add(slot),
                        ..request
                    });
                }
                _ if is_undefined => {
                    let names = self
                        .symbols
                        .iter()
                        .filter(|symbol| symbol.fields.section != 0);
                    let name =
                        String::from_utf8_lossy(symbol.map_or(&[][..], |symbol| &symbol.1.name));
                    return Err(Diagnostic::error(at, format!("`{name}` is not defined"))
                        .with_help("`-c` writes an object in which a linker can define it")
                        .with_nearest(
                            &name,
                            names.map(|symbol| String::from_utf8_lossy(&symbol.name)),
                        ));
                }
                ABS32_LO | ABS32_HI | ABS32 if is_loaded && !is_absolute => {
                    return Err(Diagnostic::error(
                        at,
                        "a code object is loaded at any address, so it cannot hold half of one",
                    )
                    .with_help("use `s_getpc_b64` with `@rel32@lo` and `@rel32@hi`"));
                }
                _ => direct.push(request),
            }
        }
        Ok((links, direct))
    }

    pub(super) fn apply(&mut self, request: &Request) -> Result<()> {
        let value = (self.address(request.referent) as i64).wrapping_add(request.addend);
        let section = &mut self.elf.sections[request.section];
        let distance = value.wrapping_sub(section.address.wrapping_add(request.offset) as i64);
        let value = match request.kind {
            NONE | ABS32_LO | ABS32 | ABS64 => value,
            ABS32_HI => value >> 32,
            REL32 | REL32_LO | REL64 => distance,
            REL32_HI => distance >> 32,
            REL16 => branch(distance, request.at)?,
            _ => {
                return Err(Diagnostic::error(
                    request.at,
                    "this relocation is for the loader alone",
                ));
            }
        };
        let size = KINDS[request.kind as usize].2;
        let field = section.data.as_mut().and_then(|data| {
            data.to_mut()
                .get_mut(request.offset as usize..)?
                .get_mut(..size)
        });
        let field = field.ok_or_else(|| {
            Diagnostic::error(request.at, "this lies outside its section's bytes")
        })?;
        field.copy_from_slice(&value.to_le_bytes()[..size]);
        Ok(())
    }
}
