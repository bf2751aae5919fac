//! What the learner must be told about a family of encodings.

use std::sync::LazyLock;

use fastrand::Rng;
use gpuasm_sass_engine::bits::{Field, Run};
use gpuasm_sass_engine::control::{self, CODE, REUSE};
use gpuasm_sass_engine::description::Layout;
use gpuasm_sass_engine::framing::Framing;
use gpuasm_sass_engine::schedule;
use gpuasm_sass_engine::token::key;

use super::bit;

/// `[B------:R-:W-:-:S01]`, under which `.reuse` is printed.
const USUAL_CONTROL: u128 = control::STALL.place(1)
    | control::NO_YIELD.mask()
    | control::WRITE.mask()
    | control::READ.mask();

/// Architectures whose words are laid out alike.
pub struct Generation {
    /// The fields that all words share.
    pub layout: Layout,
    /// The bits of an instruction without its control code.
    pub instruction_bits: u128,
    /// Where most instructions keep registers and predicates. Some forms exist only with `RZ` or `PT` there.
    pub usual_fields: &'static [(u8, u8)],
    /// Most modifiers lie above this bit.
    pub modifiers_from: u8,
    /// Two changes of a word that do not change its text.
    pub idle_flips: [u128; 2],
    /// `EXIT`.
    pub exit: u128,
    /// The bit of `.S`, with which any instruction changes the flow of control. It can crash life ranges.
    pub join: u128,
}

fn field(text: &str) -> Field {
    text.parse().expect("the field is well written")
}

static KEPLER: LazyLock<Generation> = LazyLock::new(|| Generation {
    layout: Layout {
        framing: Framing::Kepler,
        opcode: Field::default(),
        dispatch: field("0:1,53:63"),
        guard: field("18:21"),
    },
    instruction_bits: u64::MAX.into(),
    usual_fields: &[(2, 8), (10, 8), (23, 8), (42, 8), (2, 5)],
    modifiers_from: 42,
    idle_flips: [0x120, 0x121].map(|byte| schedule::BITS.place(byte)),
    exit: 0x1800_0000_001c_003c,
    join: bit(22),
});

static MAXWELL: LazyLock<Generation> = LazyLock::new(|| Generation {
    layout: Layout {
        framing: Framing::Maxwell,
        opcode: Field::default(),
        dispatch: field("51:63"),
        guard: field("16:19"),
    },
    instruction_bits: u64::MAX.into(),
    usual_fields: &[(0, 8), (8, 8), (20, 8), (39, 8), (0, 4)],
    modifiers_from: 39,
    idle_flips: [2, 4].map(|cycles| control::STALL.place(cycles)),
    exit: 0xe300_0000_0007_000f | USUAL_CONTROL,
    join: 0,
});

static VOLTA: LazyLock<Generation> = LazyLock::new(|| Generation {
    layout: Layout {
        framing: Framing::Volta,
        opcode: field("0:11"),
        dispatch: Field::default(),
        guard: field("12:15"),
    },
    instruction_bits: bit(CODE.low) - 1,
    usual_fields: &[
        (16, 8),
        (24, 8),
        (32, 8),
        (64, 8),
        (81, 3),
        (84, 3),
        (87, 3),
    ],
    modifiers_from: 72,
    idle_flips: [1, 2].map(|scoreboards| control::WAIT.place(scoreboards)),
    exit: 0x000f_ea00_0380_0000_0000_0000_0000_794d,
    join: 0,
});

impl Generation {
    /// The generation of a target's number.
    pub fn of(sm: u32) -> &'static Self {
        match sm {
            ..50 => &KEPLER,
            50..70 => &MAXWELL,
            _ => &VOLTA,
        }
    }

    /// Whether opcodes vary in length, so that forms are grouped by mnemonic.
    pub fn goes_by_mnemonic(&self) -> bool {
        self.layout.opcode.width() == 0
    }

    /// The bits that tell most about which instruction a word is.
    pub fn selector(&self) -> Field {
        if self.goes_by_mnemonic() {
            self.layout.dispatch
        } else {
            self.layout.opcode
        }
    }

    /// The key in a description of the forms for `word`, which nvdisasm prints as `text`.
    pub fn opcode(&self, word: u128, text: &str) -> u64 {
        if !self.goes_by_mnemonic() {
            return self.layout.opcode.get(word);
        }
        let mut words = text.split([' ', '.', '[', ';']);
        key(words
            .find(|word| !word.starts_with('@'))
            .unwrap_or_default())
    }

    /// The bits that belong neither to the opcode field, nor to the guard or the control code.
    pub fn free_bits(&self) -> u128 {
        let Layout {
            framing,
            opcode,
            guard,
            ..
        } = self.layout;
        framing.used_bits() & !(opcode.mask() | guard.mask() | framing.prefix_bits())
    }

    /// `word` with the control code that probes have.
    pub fn with_usual_control(&self, word: u128) -> u128 {
        let framing = self.layout.framing;
        let hides_reuse = framing == Framing::Volta && control::NO_YIELD.get(word) == 0;
        let dropped = framing.prefix_bits() | if hides_reuse { REUSE.mask() } else { 0 };
        (word & !dropped | USUAL_CONTROL) & framing.used_bits()
    }

    /// The same, with no guard either.
    pub fn normalise(&self, word: u128) -> u128 {
        self.with_usual_control(self.layout.guard.set(word, 7))
    }

    /// `word` with one to three bits flipped, but for those of a control word.
    pub fn mutate(&self, word: u128, random: &mut Rng) -> u128 {
        let width = 8 * self.layout.framing.word_size() as u8;
        word ^ (0..random.usize(1..=3)).fold(0, |flips, _| flips | bit(random.u8(..width)))
    }

    /// The `index`th filling for a sweep: from empty to half full.
    pub fn filling(&self, index: usize, random: &mut Rng) -> u128 {
        let mut word = (0..=index / 2 % 3)
            .fold(if index < 2 { 0 } else { u128::MAX }, |word, _| {
                word & random.u128(..)
            });
        for &(low, width) in self.usual_fields {
            if index >= 12 && random.bool() {
                word |= Run { low, width }.mask();
            }
        }
        // Bit 91 extends a 128-bit word's opcode.
        let word = word & !bit(91) | (index as u128 & 1) << 91;
        self.normalise(word & self.instruction_bits & !control::UNNAMED.mask() & !bit(104))
    }
}
