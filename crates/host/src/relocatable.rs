//! Growing the GPU code of an object file.

use gpuasm_elf::{Elf, consts};

use crate::{NewSection, Result, no_room};

pub(super) fn replace_section(mut elf: Elf, new: NewSection) -> Result<Vec<u8>> {
    let index = new.index_in(&elf)?;
    let class = elf.header.class;
    let old_size = elf.sections[index].size;
    let moved = |offset: u64| match new.moves.get(&offset) {
        Some(place) => Ok(place.offset),
        None if offset == 0 => Ok(0),
        None if offset == old_size => Ok(new.size),
        None => Err(no_room("the object points into the middle of it")),
    };

    let mut tables = Vec::new();
    if let Some((symbols_index, symbol_table)) = elf.section_of_kind(consts::SHT_SYMTAB) {
        let symbols = elf.symbols(symbol_table)?;
        let mut table = Vec::new();
        for mut symbol in symbols.iter().copied() {
            if usize::from(symbol.section) == index {
                let start = moved(symbol.value)?;
                symbol.size = moved(symbol.value.saturating_add(symbol.size))? - start;
                symbol.value = start;
            }
            symbol.write(class, &mut table)?;
        }
        tables.push((symbols_index, table));

        // Without addends, the offsets stand in other sections in a form that each processor has its own of.
        if new.moves.len() > 1 && elf.section_of_kind(consts::SHT_REL).is_some() {
            return Err(no_room("the object has relocations without addends"));
        }
        let sections = elf.sections.iter().enumerate();
        for (table_index, section) in sections.filter(|(_, s)| s.kind == consts::SHT_RELA) {
            let mut table = Vec::new();
            for mut relocation in elf.relocations(section)? {
                let symbol = symbols.get(relocation.symbol as usize);
                if let Some(symbol) = symbol.filter(|symbol| usize::from(symbol.section) == index)
                    && let Some(addend @ 1..) = &mut relocation.addend
                {
                    let target = moved(symbol.value.saturating_add(*addend as u64))?;
                    *addend = (target - moved(symbol.value)?) as i64;
                }
                relocation.write(class, &mut table)?;
            }
            tables.push((table_index, table));
        }
    }
    for (index, data) in tables.into_iter().chain([(index, new.pieces.concat())]) {
        elf.sections[index].data = Some(data.into());
    }
    elf.reflow()?;
    Ok(elf.to_bytes()?)
}
