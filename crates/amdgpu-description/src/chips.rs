//! The processors, and the instruction sets that they share.

/// One processor, or one generic target.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Chip {
    /// Its name, as in `gfx90a`.
    pub name: &'static str,
    /// The first processor that has the same instructions: one of [`INSTRUCTION_SETS`].
    pub instruction_set: &'static str,
    /// The major version: 6 to 12.
    pub generation: u8,
    /// Its number in an ELF header's flags.
    pub machine: u8,
    /// The constants of this module that hold for it.
    pub features: u16,
}

/// It can replay memory accesses after a page fault.
pub const XNACK: u16 = 1;
/// Its SRAM can have error correction.
pub const SRAMECC: u16 = 1 << 1;
/// Every wave must be given 96 scalar registers.
pub const SGPR_INIT_BUG: u16 = 1 << 2;
/// A `d16` image access takes a whole register for each value.
pub const UNPACKED_D16: u16 = 1 << 3;
/// Vector and accumulation registers share one file: gfx90a and its successors.
pub const UNIFIED_REGISTERS: u16 = 1 << 4;
/// Tuples of vector registers start at even numbers.
pub const ALIGNED_TUPLES: u16 = 1 << 5;
/// The hardware sets up `flat_scratch`.
pub const ARCHITECTED_SCRATCH: u16 = 1 << 6;
/// gfx1030 and every later RDNA processor.
pub const RDNA2: u16 = 1 << 7;
/// gfx1250 and its like: 64-bit literals, 1,024 vector registers and no wave64.
pub const GFX125: u16 = 1 << 8;

/// The instruction sets, each named for its first processor. A set of them is a mask of 32 bits.
#[rustfmt::skip]
pub const INSTRUCTION_SETS: [&str; 22] = [
    "gfx600", "gfx700", "gfx801", "gfx810", "gfx9-generic", "gfx900", "gfx904", "gfx906", "gfx908",
    "gfx90a", "gfx9-4-generic", "gfx942", "gfx950", "gfx1010", "gfx1011", "gfx1013", "gfx1030",
    "gfx1100", "gfx1150", "gfx1200", "gfx1250", "gfx1251",
];

const CDNA2: u16 = XNACK | SRAMECC | UNIFIED_REGISTERS | ALIGNED_TUPLES;
const CDNA3: u16 = CDNA2 | ARCHITECTED_SCRATCH;
const RDNA3: u16 = RDNA2 | ARCHITECTED_SCRATCH;

macro_rules! chips {
    ($($set:literal $generation:literal { $($name:literal $machine:literal $features:expr),* })*) => {
        &[$($(Chip {
            name: $name, instruction_set: $set, generation: $generation, machine: $machine, features: $features,
        },)*)*]
    };
}

/// Every processor, grouped by instruction set.
pub const CHIPS: &[Chip] = chips! {
    "gfx600" 6 { "gfx600" 0x20 0, "gfx601" 0x21 0, "gfx602" 0x3a 0 }
    "gfx700" 7 {
        "gfx700" 0x22 0, "gfx701" 0x23 0, "gfx702" 0x24 0, "gfx703" 0x25 0, "gfx704" 0x26 0,
        "gfx705" 0x3b 0
    }
    "gfx801" 8 {
        "gfx801" 0x28 UNPACKED_D16 | XNACK, "gfx802" 0x29 UNPACKED_D16 | SGPR_INIT_BUG,
        "gfx803" 0x2a UNPACKED_D16, "gfx805" 0x3c UNPACKED_D16 | SGPR_INIT_BUG
    }
    "gfx810" 8 { "gfx810" 0x2b XNACK }
    "gfx9-generic" 9 { "gfx9-generic" 0x51 XNACK }
    "gfx900" 9 { "gfx900" 0x2c XNACK, "gfx902" 0x2d XNACK, "gfx909" 0x31 XNACK, "gfx90c" 0x32 XNACK }
    "gfx904" 9 { "gfx904" 0x2e XNACK }
    "gfx906" 9 { "gfx906" 0x2f XNACK | SRAMECC }
    "gfx908" 9 { "gfx908" 0x30 XNACK | SRAMECC }
    "gfx90a" 9 { "gfx90a" 0x3f CDNA2 }
    "gfx9-4-generic" 9 { "gfx9-4-generic" 0x5f CDNA3 }
    "gfx942" 9 { "gfx940" 0x40 CDNA3, "gfx941" 0x4b CDNA3, "gfx942" 0x4c CDNA3 }
    "gfx950" 9 { "gfx950" 0x4f CDNA3 }
    "gfx1010" 10 { "gfx1010" 0x33 XNACK, "gfx10-1-generic" 0x52 XNACK }
    "gfx1011" 10 { "gfx1011" 0x34 XNACK, "gfx1012" 0x35 XNACK }
    "gfx1013" 10 { "gfx1013" 0x42 XNACK }
    "gfx1030" 10 {
        "gfx1030" 0x36 RDNA2, "gfx1031" 0x37 RDNA2, "gfx1032" 0x38 RDNA2, "gfx1033" 0x39 RDNA2,
        "gfx1034" 0x3e RDNA2, "gfx1035" 0x3d RDNA2, "gfx1036" 0x45 RDNA2, "gfx10-3-generic" 0x53 RDNA2
    }
    "gfx1100" 11 {
        "gfx1100" 0x41 RDNA3, "gfx1101" 0x46 RDNA3, "gfx1102" 0x47 RDNA3, "gfx1103" 0x44 RDNA3,
        "gfx11-generic" 0x54 RDNA3
    }
    "gfx1150" 11 { "gfx1150" 0x43 RDNA3, "gfx1151" 0x4a RDNA3, "gfx1152" 0x55 RDNA3, "gfx1153" 0x58 RDNA3 }
    "gfx1200" 12 { "gfx1200" 0x48 RDNA3, "gfx1201" 0x4e RDNA3, "gfx12-generic" 0x59 RDNA3 }
    "gfx1250" 12 { "gfx1250" 0x49 RDNA3 | XNACK | SRAMECC | ALIGNED_TUPLES | GFX125 }
    "gfx1251" 12 { "gfx1251" 0x5a RDNA3 | XNACK | SRAMECC | ALIGNED_TUPLES | GFX125 }
};

impl Chip {
    /// The processor of that name, in either letter case.
    pub fn named(name: &str) -> Option<&'static Self> {
        CHIPS
            .iter()
            .find(|chip| chip.name.eq_ignore_ascii_case(name))
    }

    /// Whether it has one of `features`.
    #[inline]
    pub fn has(&self, features: u16) -> bool {
        self.features & features != 0
    }

    /// Its instruction set, as a mask.
    pub fn set_mask(&self) -> u32 {
        set_mask(self.instruction_set).unwrap_or(0)
    }
}

/// The instruction set of that name, as a mask.
pub fn set_mask(name: &str) -> Option<u32> {
    INSTRUCTION_SETS
        .iter()
        .position(|set| *set == name)
        .map(|index| 1 << index)
}

/// The names of the instruction sets in `mask`, with `first..last` for three or more in a row.
pub fn set_names(mask: u32) -> Vec<String> {
    let (mut names, mut rest) = (Vec::new(), mask);
    while rest != 0 {
        let first = rest.trailing_zeros() as usize;
        let count = Some((rest >> first).trailing_ones() as usize)
            .filter(|&count| count > 2)
            .unwrap_or(1);
        names.push(match &INSTRUCTION_SETS[first..first + count] {
            [first, .., last] => format!("{first}..{last}"),
            sets => sets.concat(),
        });
        rest &= u32::MAX << (first + count);
    }
    names
}

/// Reads one of the names that [`set_names`] gives.
pub fn parse_sets(text: &str) -> Option<u32> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    (set_mask(last)? << 1).checked_sub(set_mask(first)?)
}
