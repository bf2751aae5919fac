//! The sections that follow from the symbols and relocations, built as LLVM and LLD build them.

use gpuasm_elf::{Elf, Error, Relocation, Section, Symbol, consts};
use rustc_hash::FxHashMap;

use super::{Entry, Link, RELATIVE64};

/// How the names of symbols are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strings {
    /// One after another.
    #[default]
    Plain,
    /// Equal names once.
    Shared,
    /// Sorted, with a name that ends another stored in it.
    Merged,
}

impl Strings {
    pub const ALL: [(Self, &str); 3] = [
        (Self::Plain, "plain"),
        (Self::Shared, "shared"),
        (Self::Merged, "merged"),
    ];

    /// The table, and the offset of each name.
    fn build(self, names: &[&[u8]]) -> (Vec<u8>, Vec<u32>) {
        let (mut table, mut offsets) = (vec![0], vec![0; names.len()]);
        table.reserve(names.iter().map(|name| name.len() + 1).sum());
        let mut order: Vec<_> = (0..names.len())
            .filter(|&index| !names[index].is_empty())
            .collect();
        if self == Self::Merged {
            order.sort_by(|&a, &b| names[b].iter().rev().cmp(names[a].iter().rev()));
        }
        let (mut known, mut previous) = (FxHashMap::default(), &[][..]);
        for index in order {
            let (name, end) = (names[index], table.len() as u32);
            offsets[index] = match self {
                Self::Merged if previous.ends_with(name) => end - 1 - name.len() as u32,
                Self::Shared => *known.entry(name).or_insert(end),
                _ => end,
            };
            if offsets[index] == end {
                table.extend_from_slice(name);
                table.push(0);
                previous = name;
            }
        }
        (table, offsets)
    }
}

/// Whether the linker makes the contents of `section`.
pub fn is_generated(section: &Section) -> bool {
    use consts::{
        SHT_DYNAMIC, SHT_DYNSYM, SHT_GNU_HASH, SHT_HASH, SHT_RELA, SHT_STRTAB, SHT_SYMTAB,
    };
    [
        SHT_SYMTAB,
        SHT_STRTAB,
        SHT_RELA,
        SHT_HASH,
        SHT_DYNAMIC,
        SHT_DYNSYM,
        SHT_GNU_HASH,
    ]
    .contains(&section.kind)
}

/// Fills the generated sections of `elf`. Symbols have their final values, and the offsets of a
/// loadable file's relocations are relative to their sections.
pub fn fill(
    elf: &mut Elf,
    symbols: &[Entry],
    links: &[Link],
    strings: Strings,
) -> Result<(), Error> {
    let find = |elf: &Elf, kind| {
        elf.section_of_kind(kind)
            .map(|(index, section)| (index, section.link as usize))
    };
    let names_section = elf.header.names_section as usize;
    let symtab = find(elf, consts::SHT_SYMTAB);
    let section_names: Vec<_> = elf
        .sections
        .iter()
        .map(|section| section.name.to_vec())
        .collect();
    let mut names: Vec<&[u8]> = section_names.iter().map(Vec::as_slice).collect();
    let is_one_table = symtab.is_some_and(|(_, names)| names == names_section);
    names.extend(
        symbols
            .iter()
            .filter(|_| is_one_table)
            .map(|symbol| &*symbol.name),
    );
    // llvm-strip merges the names of the sections.
    let is_stripped = symtab.is_none() && strings == Strings::Merged;
    let (table, offsets) = if is_one_table || is_stripped {
        strings
    } else {
        Strings::Shared
    }
    .build(&names);
    elf.sections
        .iter_mut()
        .zip(&offsets)
        .for_each(|(section, offset)| section.name_offset = *offset);
    put(elf, names_section, table);

    let mut indices = Vec::new();
    if let Some((index, strings_index)) = symtab {
        let offsets = if is_one_table {
            offsets[section_names.len()..].to_vec()
        } else {
            let (table, offsets) =
                strings.build(&Vec::from_iter(symbols.iter().map(|symbol| &*symbol.name)));
            put(elf, strings_index, table);
            offsets
        };
        let mut order: Vec<_> = (0..symbols.len()).zip(offsets).collect();
        order.sort_by_key(|&(index, _)| (!symbols[index].is_local(), symbols[index].rank));
        indices = write_symbols(elf, index, symbols, &order)?;
    }
    if let Some((index, strings_index)) = find(elf, consts::SHT_DYNSYM) {
        indices = write_dynamic_symbols(elf, index, strings_index, symbols)?;
    }
    write_relocations(elf, links, &indices)?;
    if let Some((index, _)) = find(elf, consts::SHT_DYNAMIC) {
        put(elf, index, dynamic_entries(elf, links));
    }
    Ok(())
}

fn put(elf: &mut Elf, index: usize, data: Vec<u8>) {
    if let Some(section) = elf
        .sections
        .get_mut(index)
        .filter(|section| is_generated(section))
    {
        section.data = Some(data.into());
    }
}

/// Writes the symbols in `order`, each with its name's offset. Returns each one's index in the table.
fn write_symbols(
    elf: &mut Elf,
    section: usize,
    symbols: &[Entry],
    order: &[(usize, u32)],
) -> Result<Vec<u32>, Error> {
    let (mut table, mut indices) = (Vec::new(), vec![0; symbols.len()]);
    Symbol::default().write(elf.header.class, &mut table)?;
    for (position, &(index, name_offset)) in (1..).zip(order) {
        Symbol {
            name_offset,
            ..symbols[index].fields
        }
        .write(elf.header.class, &mut table)?;
        indices[index] = position;
    }
    elf.sections[section].info = 1 + order
        .iter()
        .filter(|(index, _)| symbols[*index].is_local())
        .count() as u32;
    put(elf, section, table);
    Ok(indices)
}

fn write_dynamic_symbols(
    elf: &mut Elf,
    section: usize,
    strings: usize,
    symbols: &[Entry],
) -> Result<Vec<u32>, Error> {
    let exported: Vec<_> = (0..symbols.len())
        .filter(|&index| !symbols[index].is_local())
        .collect();
    let (table, offsets) = Strings::Shared.build(&Vec::from_iter(
        exported.iter().map(|&index| &*symbols[index].name),
    ));
    put(elf, strings, table);
    let mut order: Vec<_> = exported.into_iter().zip(offsets).collect();

    if let Some((index, _)) = elf.section_of_kind(consts::SHT_GNU_HASH) {
        let is_defined = |index: usize| symbols[index].fields.section != 0;
        let defined = order.iter().filter(|(index, _)| is_defined(*index)).count();
        let buckets = (defined as u32 / 4).max(1);
        let hash = |index: usize| is_defined(index).then(|| consts::gnu_hash(&symbols[index].name));
        let mut hashed: Vec<_> = order.iter().map(|&entry| (hash(entry.0), entry)).collect();
        hashed.sort_by_key(|(hash, _)| hash.map(|hash| hash % buckets));
        let hashes: Vec<_> = hashed.iter().filter_map(|(hash, _)| *hash).collect();
        order = hashed.into_iter().map(|(_, entry)| entry).collect();
        put(
            elf,
            index,
            gnu_hash_table(&hashes, (order.len() - defined + 1) as u32, buckets),
        );
    }
    if let Some((index, _)) = elf.section_of_kind(consts::SHT_HASH) {
        let count = order.len() + 1;
        let (mut buckets, mut chains) = (vec![0; count], vec![0; count]);
        for (position, &(index, _)) in (1..).zip(&order) {
            let bucket = &mut buckets[consts::hash(&symbols[index].name) as usize % count];
            chains[position] = std::mem::replace(bucket, position as u32);
        }
        put(
            elf,
            index,
            [count as u32; 2]
                .into_iter()
                .chain(buckets)
                .chain(chains)
                .flat_map(u32::to_le_bytes)
                .collect(),
        );
    }
    write_symbols(elf, section, symbols, &order)
}

/// `hashes` are sorted by bucket, and belong to the symbols from `first` on.
fn gnu_hash_table(hashes: &[u32], first: u32, bucket_count: u32) -> Vec<u8> {
    const SHIFT: u32 = 26;
    let mut filter = vec![0u64; (hashes.len() * 12 / 64 + 1).next_power_of_two()];
    let (mut buckets, mut chains, words) =
        (vec![0; bucket_count as usize], Vec::new(), filter.len());
    for (index, &hash) in hashes.iter().enumerate() {
        filter[hash as usize / 64 % words] |= 1 << (hash % 64) | 1 << ((hash >> SHIFT) % 64);
        let bucket = &mut buckets[(hash % bucket_count) as usize];
        if *bucket == 0 {
            *bucket = first + index as u32;
        }
        let is_last = hashes
            .get(index + 1)
            .is_none_or(|next| next % bucket_count != hash % bucket_count);
        chains.push(hash & !1 | u32::from(is_last));
    }
    let header = [bucket_count, first, words as u32, SHIFT]
        .into_iter()
        .flat_map(u32::to_le_bytes);
    let filter = filter.into_iter().flat_map(u64::to_le_bytes);
    header
        .chain(filter)
        .chain(buckets.into_iter().chain(chains).flat_map(u32::to_le_bytes))
        .collect()
}

fn write_relocations(elf: &mut Elf, links: &[Link], indices: &[u32]) -> Result<(), Error> {
    let is_dynamic = elf.header.kind != consts::ET_REL;
    let mut by_section: FxHashMap<usize, Vec<Relocation>> = FxHashMap::default();
    for link in links {
        let symbol = link
            .symbol
            .and_then(|index| indices.get(index))
            .copied()
            .unwrap_or(0);
        let offset = link.offset.wrapping_add(if is_dynamic {
            elf.sections[link.section].address
        } else {
            0
        });
        let relocation = Relocation {
            offset,
            kind: link.kind,
            symbol,
            addend: Some(link.addend),
        };
        by_section
            .entry(if is_dynamic { 0 } else { link.section })
            .or_default()
            .push(relocation);
    }
    for index in 0..elf.sections.len() {
        if elf.sections[index].kind == consts::SHT_RELA {
            let mut relocations = by_section
                .remove(&(elf.sections[index].info as usize))
                .unwrap_or_default();
            relocations.sort_by_key(|entry| {
                (
                    is_dynamic.then_some((entry.kind != RELATIVE64, entry.symbol)),
                    entry.offset,
                )
            });
            let mut table = Vec::new();
            relocations
                .iter()
                .try_for_each(|relocation| relocation.write(elf.header.class, &mut table))?;
            put(elf, index, table);
        }
    }
    Ok(())
}

fn dynamic_entries(elf: &Elf, links: &[Link]) -> Vec<u8> {
    let section = |kind| elf.section_of_kind(kind).map(|(_, section)| section);
    let mut entries = Vec::new();
    if let Some(table) = section(consts::SHT_RELA) {
        entries.extend([
            (consts::DT_RELA, table.address),
            (consts::DT_RELASZ, table.bytes().len() as u64),
            (consts::DT_RELAENT, 24),
        ]);
        let relative = links.iter().filter(|link| link.kind == RELATIVE64).count();
        entries.extend((relative > 0).then_some((consts::DT_RELACOUNT, relative as u64)));
    }
    if let Some(table) = section(consts::SHT_DYNSYM)
        && let Some(names) = elf.sections.get(table.link as usize)
    {
        entries.extend([(consts::DT_SYMTAB, table.address), (consts::DT_SYMENT, 24)]);
        entries.extend([
            (consts::DT_STRTAB, names.address),
            (consts::DT_STRSZ, names.bytes().len() as u64),
        ]);
    }
    entries.extend(section(consts::SHT_GNU_HASH).map(|table| (consts::DT_GNU_HASH, table.address)));
    entries.extend(section(consts::SHT_HASH).map(|table| (consts::DT_HASH, table.address)));
    entries.push((consts::DT_NULL, 0));
    entries
        .into_iter()
        .flat_map(|(tag, value)| [u64::from(tag), value])
        .flat_map(u64::to_le_bytes)
        .collect()
}
