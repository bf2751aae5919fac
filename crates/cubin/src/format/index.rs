//! Which sections and symbols belong to each function.

use gpuasm_elf::{Elf, Symbol, consts};
use rustc_hash::FxHashMap;

use super::{is_attributes, is_relocations, is_second_form, launch, section};

/// The indices of a code section and of what goes with it.
#[derive(Debug, Clone, Default)]
pub struct Parts {
    pub code: usize,
    /// The symbol of the function that the section starts with.
    pub symbol: Option<usize>,
    /// All symbols in the section but the section's own.
    pub symbols: Vec<usize>,
    pub attributes: Option<usize>,
    /// Constant bank 0.
    pub parameters: Option<usize>,
    /// The symbol of that section.
    pub parameters_symbol: Option<usize>,
    /// The function's own constant bank.
    pub constants: Option<usize>,
    pub shared: Option<usize>,
    /// Local memory outside the stack.
    pub local: Option<usize>,
    pub relocations: Vec<usize>,
}

impl Parts {
    /// The name of the function: that of the section, less `.text.`.
    pub fn name<'e>(&self, elf: &'e Elf) -> &'e [u8] {
        let name = &*elf.sections[self.code].name;
        name.strip_prefix(b".text.").unwrap_or(name)
    }

    /// Whether a relocation that has no addend goes into a table that holds none.
    pub fn prefers_no_addends(&self, elf: &Elf) -> bool {
        super::sm(&elf.header) < 90
            || self
                .relocations
                .iter()
                .any(|&table| elf.sections[table].kind == consts::SHT_REL)
    }
}

/// The bits of a code section's `sh_info` that name its symbol. The register count is above them.
pub const SYMBOL_BITS: u32 = 24;
/// Where old files keep the barrier count in a code section's flags.
pub const BARRIER_SHIFT: u32 = 20;
/// The mask of that count.
pub const BARRIER_MASK: u64 = 0x7f;

/// The parts of each code section, in the order of the sections.
pub fn functions(elf: &Elf, symbols: &[Symbol]) -> Vec<Parts> {
    let mut functions = Vec::new();
    for (code, section) in elf.sections.iter().enumerate() {
        let executable = section.flags & u64::from(consts::SHF_EXECINSTR) != 0;
        if executable && section.kind == consts::SHT_PROGBITS && !is_second_form(section) {
            functions.push(Parts {
                code,
                ..Parts::default()
            });
        }
    }
    let position = |functions: &[Parts], code: usize| {
        functions.binary_search_by_key(&code, |parts| parts.code)
    };
    for (index, symbol) in symbols
        .iter()
        .enumerate()
        .filter(|(_, symbol)| symbol.kind != consts::STT_SECTION)
    {
        let Ok(at) = position(&functions, symbol.section.into()) else {
            continue;
        };
        let parts = &mut functions[at];
        parts.symbols.push(index);
        let named = elf.sections[parts.code].info & ((1 << SYMBOL_BITS) - 1);
        if named as usize == index || (parts.symbol.is_none() && symbol.value == 0) {
            parts.symbol = Some(index);
        }
    }
    let own_bank = format!(
        ".nv.constant{}.",
        launch::function_bank(super::sm(&elf.header))
    );
    for (index, section) in elf.sections.iter().enumerate() {
        let Ok(at) = position(&functions, section.info as usize) else {
            continue;
        };
        let parts = &mut functions[at];
        let holds_data = section.kind == consts::SHT_PROGBITS
            || (section::CONSTANT..section::CONSTANT + 18).contains(&section.kind);
        let slot = match &*section.name {
            _ if section.flags & u64::from(consts::SHF_EXECINSTR) != 0 => continue,
            _ if is_relocations(section) => {
                parts.relocations.push(index);
                continue;
            }
            _ if is_attributes(section) => &mut parts.attributes,
            name if holds_data && name.starts_with(b".nv.constant0.") => &mut parts.parameters,
            name if holds_data && name.starts_with(own_bank.as_bytes()) => &mut parts.constants,
            name if name.starts_with(b".nv.shared.") => &mut parts.shared,
            name if name.starts_with(b".nv.local.") => &mut parts.local,
            _ => continue,
        };
        slot.get_or_insert(index);
    }
    let banks = || {
        functions
            .iter()
            .enumerate()
            .filter_map(|(at, parts)| Some((parts.parameters?, at)))
    };
    let by_section: FxHashMap<_, _> = banks().collect();
    let by_name: FxHashMap<_, _> = banks()
        .map(|(section, at)| (&*elf.sections[section].name, at))
        .collect();
    for (index, symbol) in symbols.iter().enumerate() {
        let owner = match (symbol.kind, symbol.section) {
            (consts::STT_SECTION, section) => by_section.get(&section.into()),
            // Hand-written kernels use an undefined symbol with the section's name.
            (_, consts::SHN_UNDEF) => by_name.get(symbol.name),
            _ => None,
        };
        if let Some(&at) = owner {
            functions[at].parameters_symbol = Some(index);
        }
    }
    functions
}

/// The `.nv.info` section that belongs to no single function.
pub fn file_attributes(elf: &Elf) -> Option<usize> {
    elf.sections
        .iter()
        .position(|section| is_attributes(section) && section.info == 0)
}
