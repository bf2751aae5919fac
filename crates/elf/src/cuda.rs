//! NVIDIA's section types that take no room in a file, which any reader of a cubin has to know.

/// Global variables with no initial value, in a relocatable file.
pub const GLOBAL: u32 = 0x7000_0007;
/// Local memory, in a relocatable file.
pub const LOCAL: u32 = 0x7000_0009;
/// Shared memory, in a relocatable file.
pub const SHARED: u32 = 0x7000_000a;
const RESERVED_SHARED: u32 = 0x7000_0015;

/// Whether a cubin's sections of this type take no room, for [`Elf::parse_with`](crate::Elf::parse_with).
pub fn is_nobits(kind: u32) -> bool {
    matches!(kind, GLOBAL | LOCAL | SHARED | RESERVED_SHARED)
}
