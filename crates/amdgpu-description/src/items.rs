//! Operands and modifiers: all that an instruction's text has after its mnemonic.

use std::fmt;

use crate::{Field, number};

/// Declares an enumeration whose variants have names in descriptions.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name { $($(#[$meta])* $variant,)* }

        impl $name {
            /// Every variant.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in descriptions.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text),* }
            }

            /// The variant of that name.
            pub fn named(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.name() == name)
            }
        }
    };
}

named! {
    /// How an operand is written and encoded.
    Kind {
        /// A vector register by its number.
        #[default]
        Vector = "vector",
        /// A source code: below 128 a scalar register, then constants, from 256 a vector register.
        Coded = "coded",
        /// The second destination of a VOPD pair, whose parity is opposite to the first's.
        Paired = "paired",
        /// `vcc` or `vcc_lo`, which takes no bits.
        Vcc = "vcc",
        /// `off`, which takes no bits.
        Off = "off",
        /// `null`, which takes no bits.
        Null = "null",
        /// A constant that always follows the instruction.
        Literal = "literal",
        /// A number, printed in decimal up to 64.
        Integer = "integer",
        /// A number, printed in hexadecimal.
        Hex = "hex",
        /// A signed number, printed in hexadecimal.
        Offset = "offset",
        /// A number that is left out when it is zero.
        Optional = "optional",
        /// A distance in dwords from the next instruction.
        Branch = "branch",
        /// `vmcnt(0) lgkmcnt(0)`
        Waitcnt = "waitcnt",
        /// `depctr_va_vdst(0)`
        Depctr = "depctr",
        /// `instid0(VALU_DEP_1) | instskip(NEXT)`
        Delay = "delay",
        /// `hwreg(HW_REG_MODE, 0, 4)`
        Hwreg = "hwreg",
        /// `sendmsg(MSG_INTERRUPT)`
        Message = "message",
        /// `gpr_idx(SRC0,DST)`
        GprIdx = "gpr_idx",
        /// `UC_VERSION_GFX12|UC_VERSION_W32_BIT`
        Version = "version",
        /// `attr0.x`
        Attribute = "attribute",
        /// `p10`, `p20` or `p0`
        Parameter = "parameter",
        /// `mrt0`, `pos1` and so on
        ExportTarget = "export_target",
        /// Vector registers as many as `dmask`, `d16` and `tfe` ask for. Its width is the least
        /// without `d16`, and is 4 for a gather.
        ImageData = "image_data",
        /// Vector registers as many as `dim` and `a16` ask for. The field has a byte for each
        /// register that can be named on its own.
        ImageAddress = "image_address",
    }
}

named! {
    /// How a constant is read.
    Number {
        /// 32 bits, integer or float.
        #[default]
        B32 = "b32",
        /// A 16-bit integer.
        I16 = "i16",
        /// A half float.
        F16 = "f16",
        /// A bfloat.
        Bf16 = "bf16",
        /// Two half floats.
        PackedF16 = "f16x2",
        /// Two half floats that an inline constant both fills.
        SplatF16 = "f16_splat",
        /// Two bfloats.
        PackedBf16 = "bf16x2",
        /// A 64-bit integer.
        I64 = "i64",
        /// A double, of which a 32-bit literal is the high half.
        F64 = "f64",
    }
}

named! {
    /// What an instruction does with a register operand.
    Role {
        /// It reads it.
        #[default]
        Read = "read",
        /// It writes it.
        Written = "written",
        /// It reads and then writes it.
        Updated = "updated",
    }
}

named! {
    /// How a modifier is written.
    Style {
        /// `glc`
        #[default]
        Flag = "flag",
        /// `offset:16`
        Decimal = "decimal",
        /// `offset:-16`
        Signed = "signed",
        /// `dmask:0xf`
        Hex = "hex",
        /// `offset:-0x10`
        SignedHex = "signed_hex",
        /// Decimal up to 10, then hexadecimal.
        Table = "table",
        /// `op_sel:[0,1]`
        List = "list",
        /// `mul:2`, `mul:4` or `div:2`
        Omod = "omod",
        /// `th:TH_LOAD_NT`
        LoadHint = "load_hint",
        /// `th:TH_STORE_NT`
        StoreHint = "store_hint",
        /// `th:TH_ATOMIC_NT`
        AtomicHint = "atomic_hint",
        /// `offset:swizzle(SWAP,1)`
        Swizzle = "swizzle",
        /// `format:[BUF_FMT_32_FLOAT]`
        Format = "format",
        /// `row_shl:1` and the other DPP controls
        Dpp = "dpp",
        /// The one DPP control that double-precision units have
        DppShare = "dpp_share",
        /// `dpp8:[0,1,2,3,4,5,6,7]`
        Dpp8 = "dpp8",
        /// `fi:1` beside `dpp8`, which is encoded as 2, and its absence as 1
        Dpp8Fi = "dpp8_fi",
        /// `dst_sel:WORD_1`
        Select = "select",
        /// `dst_unused:UNUSED_PAD`
        Unused = "unused",
        /// `scope:SCOPE_SYS`
        Scope = "scope",
        /// `dim:SQ_RSRC_IMG_2D`
        Dim = "dim",
        /// `matrix_a_fmt:MATRIX_FMT_FP4`
        MatrixFormat = "matrix_format",
        /// `matrix_a_scale:MATRIX_SCALE_ROW1`
        MatrixScale = "matrix_scale",
        /// `matrix_a_scale_fmt:MATRIX_SCALE_FMT_E4M3`
        ScaleFormat = "scale_format",
    }
}

impl Style {
    /// For a style that names its values: what the names start with, and how each goes on.
    pub fn names(self) -> Option<(&'static str, &'static [&'static str])> {
        Some(match self {
            Self::Select => (
                "",
                &[
                    "BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD",
                ],
            ),
            Self::Unused => ("UNUSED_", &["PAD", "SEXT", "PRESERVE"]),
            Self::Scope => ("SCOPE_", &["CU", "SE", "DEV", "SYS"]),
            Self::Dim => (
                "SQ_RSRC_IMG_",
                &[
                    "1D",
                    "2D",
                    "3D",
                    "CUBE",
                    "1D_ARRAY",
                    "2D_ARRAY",
                    "2D_MSAA",
                    "2D_MSAA_ARRAY",
                ],
            ),
            Self::MatrixFormat => ("MATRIX_FMT_", &["FP8", "BF8", "FP6", "BF6", "FP4"]),
            Self::MatrixScale => ("MATRIX_SCALE_", &["ROW0", "ROW1"]),
            Self::ScaleFormat => ("MATRIX_SCALE_FMT_", &["E8", "E5M3", "E4M3"]),
            _ => return None,
        })
    }

    /// The value that `text` names.
    pub fn value_named(self, text: &str) -> Option<u32> {
        let (prefix, names) = self.names()?;
        let text = text
            .strip_prefix(prefix)
            .or((self == Self::Dim).then_some(text))?;
        names
            .iter()
            .position(|name| *name == text)
            .map(|index| index as u32)
    }
}

/// What the assembler takes for an operand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Accepts(pub u16);

impl Accepts {
    /// Vector registers.
    pub const VGPR: Self = Self(1);
    /// Accumulation registers.
    pub const AGPR: Self = Self(1 << 1);
    /// Vector registers from 128 on; for a number, values with the top bit set.
    pub const HIGH: Self = Self(1 << 2);
    /// Vector registers that start at an odd number.
    pub const ODD: Self = Self(1 << 3);
    /// Scalar registers, with `vcc` and the trap registers.
    pub const SGPR: Self = Self(1 << 4);
    /// `m0`
    pub const M0: Self = Self(1 << 5);
    /// `exec` or `exec_lo`
    pub const EXEC: Self = Self(1 << 6);
    /// `exec_hi`
    pub const EXEC_HI: Self = Self(1 << 7);
    /// `null`
    pub const NULL: Self = Self(1 << 8);
    /// The values that read like registers, such as `src_scc`.
    pub const STATE: Self = Self(1 << 9);
    /// `src_lds_direct`
    pub const LDS: Self = Self(1 << 10);
    /// Inline constants.
    pub const INLINE: Self = Self(1 << 11);
    /// Literal constants.
    pub const LITERAL: Self = Self(1 << 12);
    /// For a number, values below zero.
    pub const NEGATIVE: Self = Self(1 << 13);
    /// Nothing at all: the operand may be left out.
    pub const OMITTED: Self = Self(1 << 14);

    #[rustfmt::skip]
    const NAMES: [&str; 15] = [
        "v", "a", "high", "odd", "s", "m0", "exec", "exec_hi", "null", "state", "lds", "inline",
        "literal", "negative", "omitted",
    ];

    /// Whether any of `other` is accepted.
    #[inline]
    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// One operand of a form.
///
/// It is written as its name, kind and field, and then what differs from the default:
/// `src0 coded 32:9 takes=v+s+inline type=f16 neg=61 abs=8`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Operand {
    /// The name of its field in AMD's manuals.
    pub name: &'static str,
    /// How it is written and encoded.
    pub kind: Kind,
    /// Where it is encoded.
    pub field: Field,
    /// The low bits of a register's number that the field leaves out.
    pub shift: u8,
    /// Its registers, or 0 for a lane mask, which has one for each 32 lanes.
    pub width: u8,
    /// Whether it is read or written.
    pub role: Role,
    /// What the assembler takes.
    pub accepts: Accepts,
    /// How it reads a constant.
    pub number: Number,
    /// The bit that negates it.
    pub neg: Option<u8>,
    /// The bit that takes its absolute value.
    pub abs: Option<u8>,
    /// The bit that extends its sign.
    pub sext: Option<u8>,
    /// The bit that makes its vector register an accumulation register.
    pub acc: Option<u8>,
    /// The bit that selects the high half. A vector register is then written with `.l` or `.h`.
    pub half: Option<u8>,
    /// The bit that makes its field a source code.
    pub scalar: Option<u8>,
    /// The bit without which it is `off`.
    pub enable: Option<u8>,
    /// For a matrix, the field that holds the format on which its width depends. For an image
    /// address, the field that counts the extra dwords of registers that are named one by one.
    pub sized_by: Field,
}

impl Operand {
    /// The bits that change its meaning, each with its name.
    pub fn switches(&mut self) -> [(&'static str, &mut Option<u8>); 7] {
        let Self {
            neg,
            abs,
            sext,
            acc,
            half,
            scalar,
            enable,
            ..
        } = self;
        [
            ("neg", neg),
            ("abs", abs),
            ("sext", sext),
            ("acc", acc),
            ("half", half),
            ("scalar", scalar),
            ("enable", enable),
        ]
    }

    /// All bits that it covers.
    pub fn mask(mut self) -> u128 {
        let field = self.field.mask() | self.sized_by.mask();
        self.switches()
            .iter()
            .filter_map(|(_, bit)| **bit)
            .fold(field, |mask, bit| mask | 1 << bit)
    }

    /// Reads an operand as it is written.
    pub fn parse(text: &'static str) -> Option<Self> {
        let mut words = text.split_whitespace();
        let (name, kind) = (words.next()?, Kind::named(words.next()?)?);
        let mut operand = Self {
            name,
            kind,
            width: 1,
            ..Self::default()
        };
        for word in words {
            match word.split_once('=') {
                None => match Role::named(word) {
                    Some(role) => operand.role = role,
                    None => operand.field = Field::parse(word)?,
                },
                Some(("shift", shift)) => operand.shift = shift.parse().ok()?,
                Some(("width", "wave")) => operand.width = 0,
                Some(("width", width)) => operand.width = width.parse().ok()?,
                Some(("type", name)) => operand.number = Number::named(name)?,
                Some(("sized_by", field)) => operand.sized_by = Field::parse(field)?,
                Some(("takes", names)) => {
                    for name in names.split('+') {
                        operand.accepts.0 |=
                            1 << Accepts::NAMES.iter().position(|known| *known == name)?;
                    }
                }
                Some((name, bit)) => {
                    let (_, switch) = operand
                        .switches()
                        .into_iter()
                        .find(|(known, _)| *known == name)?;
                    *switch = Some(bit.parse().ok()?);
                }
            }
        }
        Some(operand)
    }
}

/// Writes a blank and `text` if `wanted`.
fn optional(out: &mut fmt::Formatter, wanted: bool, text: impl fmt::Display) -> fmt::Result {
    if wanted {
        write!(out, " {text}")
    } else {
        Ok(())
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let taken = (0..)
            .zip(Accepts::NAMES)
            .filter(|(bit, _)| self.accepts.0 >> bit & 1 != 0);
        let taken: Vec<_> = taken.map(|(_, name)| name).collect();
        write!(out, "{} {}", self.name, self.kind.name())?;
        optional(out, self.field.width() > 0, self.field)?;
        optional(out, self.shift > 0, format_args!("shift={}", self.shift))?;
        optional(out, self.width == 0, "width=wave")?;
        optional(out, self.width > 1, format_args!("width={}", self.width))?;
        optional(out, self.role != Role::Read, self.role.name())?;
        optional(
            out,
            !taken.is_empty(),
            format_args!("takes={}", taken.join("+")),
        )?;
        optional(
            out,
            self.number != Number::B32,
            format_args!("type={}", self.number.name()),
        )?;
        for (name, bit) in { *self }.switches() {
            optional(
                out,
                bit.is_some(),
                format_args!("{name}={}", bit.unwrap_or(0)),
            )?;
        }
        optional(
            out,
            self.sized_by.width() > 0,
            format_args!("sized_by={}", self.sized_by),
        )
    }
}

/// One modifier of a form, written like `offset signed 0:13 refuses=0x1000`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Modifier {
    /// Its name in the text.
    pub name: &'static str,
    /// How its value is written.
    pub style: Style,
    /// Where it is encoded. A flag that is part of its form has no field.
    pub field: Field,
    /// Whether it is printed even with its default value.
    pub shown: bool,
    /// Whether it must be written.
    pub required: bool,
    /// The bits of the value that the assembler does not let differ from the default.
    pub refuses: u32,
}

impl Modifier {
    /// Reads a modifier as it is written.
    pub fn parse(text: &'static str) -> Option<Self> {
        let mut words = text.split_whitespace();
        let (name, style) = (words.next()?, Style::named(words.next()?)?);
        let mut modifier = Self {
            name,
            style,
            ..Self::default()
        };
        for word in words {
            match (word, word.strip_prefix("refuses=")) {
                ("shown", _) => modifier.shown = true,
                ("required", _) => (modifier.shown, modifier.required) = (true, true),
                (_, Some(bits)) => modifier.refuses = number(bits)? as u32,
                _ => modifier.field = Field::parse(word)?,
            }
        }
        Some(modifier)
    }
}

impl fmt::Display for Modifier {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}", self.name, self.style.name())?;
        optional(out, self.field.width() > 0, self.field)?;
        optional(
            out,
            self.shown,
            if self.required { "required" } else { "shown" },
        )?;
        optional(
            out,
            self.refuses != 0,
            format_args!("refuses={:#x}", self.refuses),
        )
    }
}
