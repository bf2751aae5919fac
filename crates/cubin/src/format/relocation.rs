//! Relocation types, and which of them fills in which operand.

use gpuasm_sass::{Instruction, Number, NumberKind};

/// Stores a 32-bit address in data.
pub const ABS32: u32 = 1;
/// Stores a 64-bit address in data.
pub const ABS64: u32 = 2;

/// The names that source text uses. The last number in a name is the bit at which the field starts.
pub const NAMES: &[(u32, &str)] = &[
    (ABS32, "abs32"),
    (ABS64, "abs64"),
    (4, "generic64"),
    (5, "abs32_26"),
    (10, "abs32_lo_26"),
    (11, "abs32_hi_26"),
    (12, "abs32_23"),
    (13, "abs32_lo_23"),
    (14, "abs32_hi_23"),
    (15, "abs24_26"),
    (16, "abs24_23"),
    (17, "abs16_26"),
    (18, "abs16_23"),
    (24, "const_field19_28"),
    (25, "const_field19_23"),
    (36, "const_field21_26"),
    (38, "const_field19_26"),
    (39, "const_field21_23"),
    (42, "abs32_20"),
    (43, "abs32_lo_20"),
    (44, "abs32_hi_20"),
    (45, "abs24_20"),
    (46, "abs16_20"),
    (50, "const_field19_20"),
    (54, "const_field21_20"),
    (55, "abs32_32"),
    (56, "abs32_lo_32"),
    (57, "abs32_hi_32"),
    (58, "abs47_34"),
    (59, "abs16_32"),
    (64, "const_field19_40"),
    (66, "const_field21_38"),
    (74, "abs24_40"),
    (75, "abs55_16_34"),
    (115, "const_field22_37"),
];

/// One half of a 64-bit address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Half {
    Low,
    High,
}

impl Half {
    /// How source text opens an operand that is this half.
    pub fn spelling(self) -> &'static str {
        match self {
            Half::Low => "32@lo",
            Half::High => "32@hi",
        }
    }

    /// The type that puts it into a 32-bit immediate.
    pub fn kind(self, sm: u32) -> u32 {
        let low = match sm {
            ..35 => 10,
            35..50 => 13,
            50..70 => 43,
            70.. => 56,
        };
        low + u32::from(self == Half::High)
    }
}

/// The type that fills in the address of `CALL.ABS` or `JCAL`.
pub fn call(sm: u32) -> u32 {
    match sm {
        ..35 => 5,
        35..50 => 12,
        50..70 => 42,
        70..90 => 58,
        90.. => 75,
    }
}

/// The type that puts an address, or a `half` of it, into `number` of `instruction`, if one does.
pub fn for_operand(instruction: &Instruction, number: Number, half: Option<Half>) -> Option<u32> {
    let sm = instruction.target().sm();
    let with = |value| Some(instruction.with_number(number.id, value)?.word());
    // Neither value makes an alias of the instruction, and they differ in the bit of 16 alone.
    let bit = (with(0x7ab0)? ^ with(0x7aa0)?)
        .trailing_zeros()
        .checked_sub(4)?;
    let holds = |value| with(value).is_some();
    // Only the instructions that load constants address them by the byte.
    let by_byte = matches!(instruction.mnemonic(), "LDC" | "ULDC" | "LDCU");
    let kind = match (number.kind, bit) {
        (NumberKind::Integer, _) if !holds(0x7fff_7ab0) => return None,
        (NumberKind::Integer, 26) if sm < 35 => 5,
        (NumberKind::Integer, 23) if (35..50).contains(&sm) => 12,
        (NumberKind::Integer, 20) if (50..70).contains(&sm) => 42,
        (NumberKind::Integer, 32) if sm >= 70 => 55,
        _ if half.is_some() => return None,
        (NumberKind::AddressOffset, _) if !holds(0x7f_7ab0) => return None,
        (NumberKind::AddressOffset, 26) if sm < 35 => 15,
        (NumberKind::AddressOffset, 23) if sm < 50 => 16,
        (NumberKind::AddressOffset, 20) if sm < 70 => 45,
        (NumberKind::AddressOffset, 40) => 74,
        (NumberKind::ConstantOffset, _) => match (by_byte, bit) {
            (true, 26) => 36,
            (true, 23) => 39,
            (true, 20) => 54,
            (true, 38) => 66,
            (true, 37) => 115,
            (false, 26) => 24,
            (false, 21) => 25,
            (false, 18) => 50,
            (false, 38) => 64,
            _ => return None,
        },
        _ => return None,
    };
    Some(half.map_or(kind, |half| half.kind(sm)))
}
