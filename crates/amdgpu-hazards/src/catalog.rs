//! What the analyses need to know of each instruction, worked out once for each distinct word.

use gpuasm_amdgpu::effects::EXEC;
use gpuasm_amdgpu::{Flow, Instruction, Target};
use gpuasm_amdgpu_description::split_suffix;
use rustc_hash::FxHashMap;

use crate::facts::{self, A0, Facts, SETTINGS, Tags, Use, V0};
use crate::model::{Model, Selector, Subject, When, class, mask_of};
use crate::waits::Waits;

/// The words that are remembered.
const SLOTS: usize = 1 << 15;
/// Past this many operations, the next kernel starts with none.
const MOST_OPS: usize = 1 << 16;
/// The operation that stands for a word that is no instruction.
pub const UNKNOWN: u32 = 0;

/// The instructions that the code here knows by name.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Special {
    #[default]
    No,
    Unknown,
    Nop,
    Clause,
    Delay,
    HighBits,
    ReadsPc,
    /// It changes the flow of control. Distances are those of the first such instruction.
    Transfer(Flow),
}

/// What instructions with the same mnemonic and the same sorts of operands share.
pub struct Kind {
    /// With no suffix.
    pub mnemonic: &'static str,
    pub classes: u128,
    pub facts: Facts,
    pub special: Special,
    pub waits: Waits,
    pub is_wait: bool,
    /// What it adds to a distance, in each unit.
    pub steps: [u8; 3],
    /// The pairs of which it may be the first, those of which it may be the second, and those that it ends.
    pub first: u128,
    pub second: u128,
    pub ends: u128,
    /// The events that it starts, and those that it ends other than by a count.
    pub events: u32,
    pub retires: u32,
    /// The events that must end before it, for each [`When`].
    pub fenced: [u32; 4],
}

/// One instruction, but for its literal.
#[derive(Clone, Copy)]
pub struct Op {
    /// A bit for each few registers that it touches, to rule out overlaps quickly.
    pub footprint: u128,
    first_use: u32,
    kind: u32,
    /// One more than its highest vector, accumulation and numbered scalar register.
    pub highest: [u16; 3],
    pub immediate: u16,
    uses: u8,
    pub size: u8,
}

#[derive(PartialEq, Eq, Hash)]
struct KindKey {
    /// Where the tables hold the mnemonic and the name of the encoding.
    form: (usize, usize),
    facts: Facts,
    /// The tags of all that it reads, and of all that it writes.
    tags: [Tags; 2],
    /// The operand of a wait or a NOP.
    count: u32,
}

/// The operations of one target.
pub struct Catalog {
    pub target: Target,
    pub model: Model,

    kinds: Vec<Kind>,
    kind_indices: FxHashMap<KindKey, u32>,
    subjects: FxHashMap<(usize, usize), Subject>,
    ops: Vec<Op>,
    uses: Vec<Use>,
    /// The bits that decide an operation, and that operation.
    recent: Vec<(u64, u32, u32)>,
}

/// The bits of [`Op::footprint`] for these registers.
#[inline]
pub fn footprint(first: u16, end: u16) -> u128 {
    let run = |low: u16, high: u16| u64::MAX >> 63_u16.saturating_sub(high - low);
    match first {
        _ if end <= first => 0,
        _ if first < V0 && end > V0 => u128::MAX,
        ..V0 => run(first / 2, (end - 1) / 2)
            .rotate_left((first / 2).into())
            .into(),
        _ => u128::from(run(first / 2, (end - 1) / 2).rotate_left((first / 2).into())) << 64,
    }
}

impl Catalog {
    pub fn new(target: Target) -> Self {
        let model = Model::new(target);

        let unknown = Kind {
            mnemonic: ".inst",
            classes: 0,
            facts: Facts::default(),
            special: Special::Unknown,
            waits: Waits::NONE,
            is_wait: false,
            steps: [1, 0, 0],
            first: 0,
            second: 0,
            ends: 0,
            events: 0,
            retires: 0,
            fenced: [0; 4],
        };
        let op = Op {
            footprint: 0,
            first_use: 0,
            kind: 0,
            highest: [0; 3],
            immediate: 0,
            uses: 0,
            size: 4,
        };
        Self {
            target,
            model,

            kinds: vec![unknown],
            kind_indices: FxHashMap::default(),
            subjects: FxHashMap::default(),
            ops: vec![op],
            uses: Vec::new(),
            recent: Vec::new(),
        }
    }

    /// Gets ready for a kernel of `bytes`. The operations of earlier kernels may be forgotten.
    pub fn prepare(&mut self, bytes: usize) {
        let slots = (bytes / 4 + 2 * self.ops.len())
            .next_power_of_two()
            .min(SLOTS);
        if self.ops.len() > MOST_OPS {
            self.ops.truncate(1);
            self.uses.clear();
            self.recent.clear();
        }
        if slots > self.recent.len() {
            self.recent = vec![(0, 0, UNKNOWN); slots];
        }
    }

    #[inline]
    pub fn op(&self, op: u32) -> &Op {
        &self.ops[op as usize]
    }

    #[inline]
    pub fn kind(&self, op: &Op) -> &Kind {
        &self.kinds[op.kind as usize]
    }

    #[inline]
    pub fn uses(&self, op: &Op) -> &[Use] {
        &self.uses[op.first_use as usize..][..op.uses.into()]
    }

    /// The operation that `bytes` start with. `mode` is that of `s_set_vgpr_msb`.
    #[inline]
    pub fn read(&mut self, bytes: &[u8], mode: u8) -> u32 {
        let Some(window) = bytes.first_chunk::<12>() else {
            return self.add(bytes, mode).0;
        };
        let dword = |index: usize| u32::from_le_bytes(window.as_chunks().0[index]);
        // The long encodings start with two ones; SDWA and DPP put their own codes in the first source.
        let is_long = dword(0) >> 30 == 3 || matches!(dword(0) & 0x8000_01ef, 0xe9 | 0xea);
        let is_longer = self.target.generation() >= 12 && matches!(dword(0) >> 26, 0x31 | 0x3b);
        let key = (
            u64::from(dword(0))
                | if is_long {
                    u64::from(dword(1)) << 32
                } else {
                    0
                },
            if is_longer { dword(2) } else { 0 },
        );
        let hash = (key.0 ^ u64::from(key.1) << 20).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = (hash >> 48) as usize & (self.recent.len() - 1);
        let (low, high, op) = self.recent[slot];
        if (low, high) == key
            && op != UNKNOWN
            && mode == 0
            && usize::from(self.op(op).size) <= bytes.len()
        {
            return op;
        }
        let (op, deciding) = self.add(bytes, mode);
        if mode == 0 && (deciding <= 4 << u8::from(is_long) || is_longer) {
            self.recent[slot] = (key.0, key.1, op);
        }
        op
    }

    /// A new operation, and the number of bytes that decide it.
    fn add(&mut self, bytes: &[u8], mode: u8) -> (u32, usize) {
        let Some(instruction) = self.target.decode(bytes) else {
            return (UNKNOWN, usize::MAX);
        };
        let (first_use, mut facts) = (self.uses.len(), Facts::default());
        facts::list_uses(&instruction, mode, &mut self.uses, &mut facts);
        let mnemonic = instruction.mnemonic();
        let (mut immediate, mut count) = (0, 0);
        // SOPK, SOP1, SOPC and SOPP.
        if bytes[3] >> 4 == 0xb {
            self.uses.extend(facts::setting(&instruction, &mut facts));
            immediate = instruction.immediate().unwrap_or(0);
            if mnemonic.starts_with("s_wait") || mnemonic == "s_nop" {
                count = u32::from_le_bytes(*bytes.first_chunk().unwrap_or(&[0; 4]));
            }
        } else if mnemonic.starts_with("v_interp") {
            count = instruction.modifier("wait_exp").unwrap_or(0);
        }
        let uses = &self.uses[first_use..];
        facts.add_operands(uses);
        facts.add_modifiers(&instruction, uses);

        let (mut tags, mut highest, mut all) = ([Tags::default(); 2], [0; 3], 0);
        for used in uses {
            for (tags, role) in tags.iter_mut().zip([Tags::READ, Tags::WRITTEN]) {
                if used.tags.has(role) {
                    *tags |= Tags(used.tags.0 & !(Tags::READ.0 | Tags::WRITTEN.0) | role.0);
                }
            }
            let (file, base) = match used.first {
                SETTINGS.. => continue,
                A0.. => (1, A0),
                V0.. => (0, V0),
                first if first < self.target.scalar_registers() => (2, 0),
                EXEC if !used.tags.has(Tags::SCALAR) => continue,
                _ => (2, used.end),
            };
            highest[file] = highest[file].max(used.end - base);
            all |= footprint(used.first, used.end);
        }
        let form = (
            mnemonic.as_ptr().addr(),
            instruction.encoding().as_ptr().addr(),
        );
        let (uses, size) = (uses.len() as u8, instruction.bytes().len());
        let kind = self.kind_index(
            KindKey {
                form,
                facts,
                tags,
                count,
            },
            &instruction,
        );
        self.ops.push(Op {
            footprint: all,
            first_use: first_use as u32,
            kind,
            highest,
            immediate: immediate as u16,
            uses,
            size: size as u8,
        });
        let deciding = match size {
            _ if instruction.may_be_prefix() => usize::MAX,
            8 | 12 if instruction.literal().is_some() => size - 4,
            _ => size,
        };
        (self.ops.len() as u32 - 1, deciding)
    }

    #[inline]
    fn kind_index(&mut self, key: KindKey, instruction: &Instruction) -> u32 {
        if let Some(&index) = self.kind_indices.get(&key) {
            return index;
        }
        let kind = self.new_kind(&key, instruction);
        self.kinds.push(kind);
        let index = self.kinds.len() as u32 - 1;
        self.kind_indices.insert(key, index);
        index
    }

    #[cold]
    fn new_kind(&mut self, key: &KindKey, instruction: &Instruction) -> Kind {
        let Model {
            classes,
            events,
            pairs,
        } = &self.model;
        let (mnemonic, waits) = (
            split_suffix(instruction.mnemonic()).0,
            Waits::of(instruction),
        );
        let mut facts = key.facts;
        facts.add_waits(waits);
        let named = self.subjects.entry(key.form);
        let named = named.or_insert_with(|| Subject::new(instruction.encoding(), mnemonic));
        let subject = classes.classify(*named, facts);
        let may_have = |operands: Option<Selector>| {
            operands.is_none_or(|Selector { wanted, .. }| {
                key.tags.iter().any(|tags| tags.0 & wanted.0 == wanted.0)
            })
        };
        let fenced = |when: When| {
            let fences = events.fences.iter();
            let fences = fences.filter(|fence| fence.when == when && fence.before.holds(&subject));
            fences.fold(0, |events, fence| events | fence.events)
        };
        let special = match mnemonic {
            "s_nop" => Special::Nop,
            "s_clause" => Special::Clause,
            "s_delay_alu" => Special::Delay,
            "s_set_vgpr_msb" => Special::HighBits,
            "s_getpc_b64" | "s_get_pc_i64" => Special::ReadsPc,
            _ if instruction.flow() != Flow::Next => Special::Transfer(instruction.flow()),
            _ => Special::No,
        };
        let states = match special {
            Special::Nop => (key.count as u8 & (self.longest_nop() - 1)) + 1,
            _ => 1,
        };
        let is = |wanted: u128| u8::from(subject.classes & wanted != 0);
        let first = mask_of(&pairs.pairs, |pair| {
            subject.classes & pair.first_classes == pair.first_classes
                && may_have(pair.first.operands)
                && pair.first.is.holds(&subject)
        });
        Kind {
            mnemonic,
            classes: subject.classes,
            facts,
            special,
            waits,
            is_wait: waits != Waits::NONE,
            steps: [states, is(class::VALU), is(class::TRANS)],
            first: first & !pairs.led,
            second: mask_of(&pairs.pairs, |pair| {
                may_have(pair.second.operands) && pair.second.is.holds(&subject)
            }),
            ends: mask_of(&pairs.pairs, |pair| pair.until.holds(&subject)),
            events: events.such_that(|event| event.of.holds(&subject)),
            retires: events.such_that(|event| event.until.holds(&subject)),
            fenced: [
                When::Always,
                When::Advised,
                When::UnlessWritten,
                When::IfSplit,
            ]
            .map(fenced),
        }
    }

    /// The most wait states of one `s_nop`. Higher bits of its operand are ignored.
    pub fn longest_nop(&self) -> u8 {
        if self.target.generation() < 12 {
            16
        } else {
            128
        }
    }
}
