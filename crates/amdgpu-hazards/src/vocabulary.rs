//! What the rules have words for, besides classes. The build script shares this file.

/// Declares a set of flags that have names in the rules.
macro_rules! flags {
    ($(#[$doc:meta])* $set:ident { $($(#[$meta:meta])* $flag:ident = $name:literal $bit:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $set(pub u32);

        impl $set {
            $($(#[$meta])* pub const $flag: Self = Self(1 << $bit);)*

            #[allow(dead_code, reason = "only the build script reads tags")]
            pub fn named(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$flag),)* _ => None }
            }

            /// Whether any of `flags` is set.
            #[inline]
            pub fn has(self, flags: Self) -> bool {
                self.0 & flags.0 != 0
            }

            #[inline]
            pub fn add(&mut self, flags: Self, holds: bool) {
                self.0 |= flags.0 * u32::from(holds);
            }
        }

        impl std::ops::BitOrAssign for $set {
            #[inline]
            fn bitor_assign(&mut self, other: Self) {
                self.0 |= other.0;
            }
        }
    };
}

flags! {
    /// What holds for one operand.
    Tags {
        READ = "read" 0,
        WRITTEN = "written" 1,
        /// Written in part.
        KEPT = "kept" 2,
        /// A vector or accumulation register.
        VECTOR = "vector" 3,
        VGPR = "vgpr" 4,
        AGPR = "agpr" 5,
        /// A scalar register, but not `scc`, nor `exec` where it only masks the lanes.
        SCALAR = "scalar" 6,
        EXEC = "exec" 7,
        VCC = "vcc" 8,
        M0 = "m0" 9,
        /// `vccz` or `execz`.
        ZERO_FLAG = "zero-flag" 10,
        /// A hardware register of `s_setreg` and `s_getreg`.
        SETTING = "setting" 11,
        /// It stands in the text.
        NAMED = "named" 12,
        DST = "dst" 13,
        SRC0 = "src0" 14,
        SRC1 = "src1" 15,
        /// What a store or an atomic sends.
        DATA = "data" 16,
        /// A scalar in the place of a lane mask or a carry.
        MASK = "mask" 17,
        /// What a product is added to.
        ACCUMULATOR = "accumulator" 18,
        /// The scales of a matrix.
        SCALE = "scale" 19,
        /// A 16-bit register, written with `.l` or `.h`.
        LOW = "low" 20,
        HIGH = "high" 21,
    }
}

flags! {
    /// What holds for an instruction.
    Facts {
        /// It writes a register that it names.
        RETURNS = "returns" 0,
        LDS = "lds" 1,
        GDS = "gds" 2,
        /// It sends more than two dwords.
        WIDE_DATA = "wide-data" 3,
        /// A register gives the scalar offset of a buffer access.
        REGISTER_OFFSET = "register-offset" 4,
        /// `dst_sel` or `op_sel` moves its result within the register.
        SHIFTED = "shifted" 5,
        /// One of its matrices has 8 bits an element.
        WIDE_FORMAT = "wide-format" 6,
        /// It is to be seen beyond the compute unit.
        SCOPED = "scoped" 7,
        /// It has 16 bytes or more.
        LONG = "long" 8,
        /// Bit 1 or 2 of its offset is set.
        ODD_OFFSET = "odd-offset" 9,
        /// It writes a register that another of its operands reads.
        OWN_SOURCE = "own-source" 10,
        /// It gets STATUS or, on gfx12, STATE_PRIV.
        GETS_STATUS = "gets-status" 11,
        WRITES_SCALAR = "writes-scalar" 12,
        /// It reads `src_lds_direct`.
        LDS_OPERAND = "lds-operand" 13,
        /// It exports a position, or a parameter.
        POSITION = "position" 14,
        PARAMETER = "parameter" 15,
        /// It sets the MODE register, or little more of it than its `vskip` bit.
        SETS_MODE = "sets-mode" 16,
        SETS_VSKIP = "sets-vskip" 17,
        /// It waits until these counters are zero: all of `s_waitcnt`, `lgkmcnt`, `vscnt`.
        IDLE = "idle" 18,
        NO_LGKM = "no-lgkm" 19,
        NO_STORES = "no-stores" 20,
        /// It waits until this dependency counter is zero.
        VA_VDST = "va-vdst" 21,
        VA_SDST = "va-sdst" 22,
        VA_VCC = "va-vcc" 23,
        VM_VSRC = "vm-vsrc" 24,
        SA_SDST = "sa-sdst" 25,
        /// A parameter load that waits for no vector instruction.
        NO_VALU_WAIT = "no-valu-wait" 26,
        /// It waits until `kmcnt` is zero.
        NO_KM = "no-km" 27,
        /// `dst_sel` cuts its result down, whether or not it moves it.
        NARROWED = "narrowed" 28,
        /// It sends `MSG_DEALLOC_VGPRS`.
        FREES_REGISTERS = "frees-registers" 29,
    }
}

/// A counter of unfinished operations. Before gfx12, `Load` is `vmcnt`, `Store` is `vscnt`, and
/// `Ds` is `lgkmcnt`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    Load,
    Export,
    Ds,
    Store,
    Sample,
    Bvh,
    Km,
    X,
    Async,
    Tensor,
}

/// Each counter with its name in the rules, before gfx12, and from gfx12 on.
pub const COUNTERS: [(Counter, [&str; 3]); 10] = [
    (Counter::Load, ["load", "vmcnt", "loadcnt"]),
    (Counter::Export, ["export", "expcnt", "expcnt"]),
    (Counter::Ds, ["ds", "lgkmcnt", "dscnt"]),
    (Counter::Store, ["store", "vscnt", "storecnt"]),
    (Counter::Sample, ["sample", "", "samplecnt"]),
    (Counter::Bvh, ["bvh", "", "bvhcnt"]),
    (Counter::Km, ["km", "", "kmcnt"]),
    (Counter::X, ["x", "", "xcnt"]),
    (Counter::Async, ["async", "", "asynccnt"]),
    (Counter::Tensor, ["tensor", "", "tensorcnt"]),
];

impl Counter {
    /// The counter that the rules or an instruction call `name`.
    pub fn named(name: &str) -> Option<Self> {
        let (counter, _) = COUNTERS.iter().find(|(_, names)| names.contains(&name))?;
        Some(*counter)
    }
}
