//! The records of `.nv.info` sections.

use std::borrow::Cow;

use super::{word_bytes, words};
use crate::Value;

/// How a record holds its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// No value.
    Flag = 1,
    /// Eight bits.
    Byte,
    /// Sixteen bits.
    Half,
    /// Any number of bytes, nearly always 32-bit words.
    Words,
}

impl Format {
    pub(crate) const NAMES: &[(Format, &str)] = &[
        (Format::Flag, "flag"),
        (Format::Byte, "byte"),
        (Format::Half, "half"),
        (Format::Words, "words"),
    ];
}

/// One attribute as the file holds it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record<'a> {
    pub id: u8,
    pub format: Format,
    /// Two bytes, unless the format is `Words`.
    pub bytes: Cow<'a, [u8]>,
}

impl Record<'_> {
    /// A record of `values`; a short format takes the first.
    pub fn new(id: u8, format: Format, values: impl IntoIterator<Item = u32>) -> Self {
        let mut bytes = word_bytes(values);
        if format != Format::Words {
            bytes.resize(2, 0);
        }
        Record {
            id,
            format,
            bytes: bytes.into(),
        }
    }

    pub fn word(&self, index: usize) -> Option<u32> {
        words(&self.bytes).nth(index)
    }

    /// The short value or the first word.
    pub fn first(&self) -> u32 {
        match *self.bytes {
            [low, high] => u16::from_le_bytes([low, high]).into(),
            _ => self.word(0).unwrap_or(0),
        }
    }
}

/// The records of a section, or `None` if it does not consist of records of whole words.
pub fn read(mut bytes: &[u8]) -> Option<Vec<Record<'_>>> {
    let mut records = Vec::new();
    while let Some((head, rest)) = bytes.split_first_chunk::<4>() {
        let format = Format::NAMES.get(usize::from(head[0]).checked_sub(1)?)?.0;
        let value;
        (value, bytes) = match format {
            Format::Words if head[2] % 4 != 0 => return None,
            Format::Words => {
                rest.split_at_checked(u16::from_le_bytes([head[2], head[3]]).into())?
            }
            _ => (&head[2..], rest),
        };
        records.push(Record {
            id: head[1],
            format,
            bytes: value.into(),
        });
    }
    bytes.is_empty().then_some(records)
}

/// The bytes of a section, or the record that is too long for the format.
pub fn write<'r, 'a>(records: &'r [Record<'a>]) -> Result<Vec<u8>, &'r Record<'a>> {
    let mut out = Vec::new();
    for record in records {
        out.extend([record.format as u8, record.id]);
        if record.format == Format::Words {
            out.extend(
                u16::try_from(record.bytes.len())
                    .map_err(|_| record)?
                    .to_le_bytes(),
            );
        }
        out.extend_from_slice(&record.bytes);
    }
    Ok(out)
}

macro_rules! attributes {
    ($($number:literal $name:ident $format:ident,)*) => {
        /// The numbers of attributes, named as cuobjdump names them after `EIATTR_`.
        pub mod id {
            $(#[doc = concat!("`EIATTR_", stringify!($name), "`.")] pub const $name: u8 = $number;)*
        }

        const KNOWN: &[(u8, &str, Format)] = &[$(($number, stringify!($name), Format::$format),)*];
    };
}

attributes! {
    0x02 IMAGE_SLOT Words,
    0x04 CTAIDZ_USED Flag,
    0x05 MAX_THREADS Words,
    0x07 IMAGE_SIZE Words,
    0x0a PARAM_CBANK Words,
    0x0c CBANK_PARAM_OFFSETS Words,
    0x0d SYNC_STACK Words,
    0x0f EXTERNS Words,
    0x10 REQNTID Words,
    0x11 FRAME_SIZE Words,
    0x12 MIN_STACK_SIZE Words,
    0x15 BINDLESS_TEXTURE_BANK Byte,
    0x16 BINDLESS_SURFACE_BANK Byte,
    0x17 KPARAM_INFO Words,
    0x19 CBANK_PARAM_SIZE Half,
    0x1b MAXREG_COUNT Half,
    0x1c EXIT_INSTR_OFFSETS Words,
    0x1d S2RCTAID_INSTR_OFFSETS Words,
    0x1e CRS_STACK_SIZE Words,
    0x1f NEED_CNP_WRAPPER Flag,
    0x20 NEED_CNP_PATCH Flag,
    0x21 EXPLICIT_CACHING Flag,
    0x23 MAX_STACK_SIZE Words,
    0x24 SUQ_USED Flag,
    0x25 LD_CACHEMOD_INSTR_OFFSETS Words,
    0x27 ATOM_SYS_INSTR_OFFSETS Words,
    0x28 COOP_GROUP_INSTR_OFFSETS Words,
    0x29 COOP_GROUP_MASK_REGIDS Words,
    0x2a SW1850030_WAR Flag,
    0x2b WMMA_USED Flag,
    0x2d ATOMF16_EMUL_INSTR_OFFSETS Words,
    0x2e ATOM16_EMUL_INSTR_REG_MAP Words,
    0x2f REGCOUNT Words,
    0x30 SW2393858_WAR Flag,
    0x31 INT_WARP_WIDE_INSTR_OFFSETS Words,
    0x32 SHARED_SCRATCH Words,
    0x34 INDIRECT_BRANCH_TARGETS Words,
    0x36 SW_WAR Words,
    0x37 CUDA_API_VERSION Words,
    0x38 NUM_MBARRIERS Half,
    0x39 MBARRIER_INSTR_OFFSETS Words,
    0x3d CTA_PER_CLUSTER Words,
    0x3e EXPLICIT_CLUSTER Flag,
    0x3f MAX_CLUSTER_RANK Words,
    0x40 INSTR_REG_MAP Words,
    0x41 RESERVED_SMEM_USED Flag,
    0x42 RESERVED_SMEM_0_SIZE Words,
    0x44 UNUSED_LOAD_BYTE_OFFSET Words,
    0x45 KPARAM_INFO_V2 Words,
    0x46 SYSCALL_OFFSETS Words,
    0x4a VRC_CTA_INIT_COUNT Byte,
    0x4c NUM_BARRIERS Byte,
    0x4f AT_ENTRY_FRAGMENTS Words,
    0x50 SPARSE_MMA_MASK Half,
    0x51 TCGEN05_1CTA_USED Flag,
    0x52 TCGEN05_2CTA_USED Flag,
    0x53 GEN_ERRBAR_AT_EXIT Flag,
    0x54 REG_RECONFIG Flag,
    0x55 ANNOTATIONS Words,
    0x57 STACK_CANARY_TRAP_OFFSETS Words,
    0x59 LOCAL_CTA_ASYNC_STORE_OFFSETS Words,
    0x5b BLOCKS_ARE_CLUSTERS Flag,
    0x62 CLUSTER_LAUNCH_CONTROL_USED Flag,
    0x65 IGNOREOOB_CP_ASYNC_BULK_INSTR_OFFSETS Words,
    0x66 LANGUAGE Words,
    0x6b NVSAL_SW_WAR Half,
    0x6d PREEXIT_USED Byte,
}

/// The name, in capitals, and the usual format of an attribute that has a name.
pub fn describe(id: u8) -> Option<(&'static str, Format)> {
    let index = KNOWN.binary_search_by_key(&id, |known| known.0).ok()?;
    Some((KNOWN[index].1, KNOWN[index].2))
}

/// The number and the name of each attribute that has a name.
pub fn names() -> impl Iterator<Item = (u8, &'static str)> + Clone {
    KNOWN.iter().map(|&(id, name, _)| (id, name))
}

/// Attributes that have a directive of their own, with the number of values that it takes.
pub const DIRECTIVES: &[(u8, &str, usize)] = &[
    (id::MAX_THREADS, ".maxntid", 3),
    (id::REQNTID, ".reqntid", 3),
    (id::CTA_PER_CLUSTER, ".cluster", 3),
    (id::MAX_CLUSTER_RANK, ".maxclusterrank", 1),
    (id::MAXREG_COUNT, ".maxnreg", 1),
];

/// Says why the directive of attribute `id` cannot have these values, if it cannot. `.attribute`
/// takes any.
pub fn directive_problem(id: u8, sm: u32, values: &[Value]) -> Option<String> {
    const MAX_THREADS: u32 = 1024;
    let threads = values.iter().fold(1u32, |threads, size| match size {
        Value::Number(size) => threads.saturating_mul(*size),
        _ => threads,
    });
    match id {
        id::CTA_PER_CLUSTER | id::MAX_CLUSTER_RANK if sm < 90 => {
            Some(format!("sm_{sm} has no clusters; they need sm_90 or later"))
        }
        id::REQNTID if !(1..=MAX_THREADS).contains(&threads) => Some(format!(
            "a block has 1 to {MAX_THREADS} threads, not {threads}"
        )),
        _ => None,
    }
}

/// An attribute that lists instructions. In source text each of them carries a `.tag`.
#[derive(Debug, Clone, Copy)]
pub struct List {
    pub id: u8,
    /// The name after `.tag`.
    pub tag: &'static str,
    /// The words that start every entry, before the instruction's offset.
    pub prefix: &'static [u32],
    /// How many words follow the offset.
    pub values: usize,
}

impl List {
    pub fn entry_size(&self) -> usize {
        self.prefix.len() + 1 + self.values
    }

    /// How many values a `.tag` has. That of `coop_group` lies in `coop_group_mask_regids`.
    pub fn tag_values(&self) -> usize {
        self.values + usize::from(self.id == id::COOP_GROUP_INSTR_OFFSETS)
    }
}

const fn list(id: u8, tag: &'static str, values: usize) -> List {
    List {
        id,
        tag,
        prefix: &[],
        values,
    }
}

pub const LISTS: &[List] = &[
    list(id::S2RCTAID_INSTR_OFFSETS, "s2rctaid", 0),
    list(id::LD_CACHEMOD_INSTR_OFFSETS, "ld_cachemod", 0),
    list(id::ATOM_SYS_INSTR_OFFSETS, "atom_sys", 0),
    list(id::COOP_GROUP_INSTR_OFFSETS, "coop_group", 0),
    list(id::ATOMF16_EMUL_INSTR_OFFSETS, "atomf16_emul", 0),
    list(id::ATOM16_EMUL_INSTR_REG_MAP, "atom16_emul", 1),
    list(id::INT_WARP_WIDE_INSTR_OFFSETS, "warp_wide", 0),
    list(id::MBARRIER_INSTR_OFFSETS, "mbarrier", 3),
    list(id::INSTR_REG_MAP, "reg_map", 2),
    list(id::UNUSED_LOAD_BYTE_OFFSET, "unused_load_bytes", 1),
    list(id::SYSCALL_OFFSETS, "syscall", 0),
    List {
        id: id::ANNOTATIONS,
        tag: "spill",
        prefix: &[1],
        values: 0,
    },
    list(id::STACK_CANARY_TRAP_OFFSETS, "stack_canary_trap", 0),
    list(
        id::LOCAL_CTA_ASYNC_STORE_OFFSETS,
        "local_cta_async_store",
        0,
    ),
    list(
        id::IGNOREOOB_CP_ASYNC_BULK_INSTR_OFFSETS,
        "ignoreoob_cp_async_bulk",
        0,
    ),
];

/// The list that attribute `id` is, if it is one.
pub fn list_of(id: u8) -> Option<&'static List> {
    LISTS.iter().find(|list| list.id == id)
}

/// Whether the assembler can work out the value of attribute `id` of a function.
pub fn is_derivable(id: u8) -> bool {
    use id::*;
    list_of(id).is_some()
        || matches!(
            id,
            PARAM_CBANK
                | KPARAM_INFO
                | KPARAM_INFO_V2
                | CBANK_PARAM_SIZE
                | CBANK_PARAM_OFFSETS
                | EXIT_INSTR_OFFSETS
                | COOP_GROUP_MASK_REGIDS
                | INDIRECT_BRANCH_TARGETS
        )
}

/// The kind of an entry of `indirect_branch_targets`. Before sm_70 one with no targets is a call.
pub fn branch_kind(sm: u32, targets: usize) -> u32 {
    (sm < 70 && targets == 0).into()
}

/// The offset of each indirect branch and those of its targets. Each entry of the attribute is the
/// offset of a branch, its [`branch_kind`], the number of its targets, and their offsets.
pub fn indirect_branches(sm: u32, mut values: &[u32]) -> Option<Vec<(u32, &[u32])>> {
    let mut branches = Vec::new();
    while let [offset, kind, count, rest @ ..] = values
        && *kind == branch_kind(sm, *count as usize)
    {
        let targets;
        (targets, values) = rest.split_at_checked(*count as usize)?;
        branches.push((*offset, targets));
    }
    values.is_empty().then_some(branches)
}
